//! What a slash command is.

use petasos_adapter::{Button, Post};
use tokio_util::sync::CancellationToken;

use super::{Envelope, Role, SessionKey, Stopped};

type Handler = dyn Fn(&CommandCall) -> Result<Outcome, CommandError> + Send + Sync;

/// One row of the command table.
pub(crate) struct Command {
    pub(crate) name: String,
    pub(crate) aliases: &'static [&'static str],
    /// How the arguments are written in the help, such as `[name]`.
    pub(crate) usage: &'static str,
    pub(crate) summary: String,
    pub(crate) least_role: Role,
    pub(crate) timing: Timing,
    /// Listed by `/help` and in the platform's menu; the rest only by `/commands`.
    pub(crate) featured: bool,
    /// The command line that takes its place before anything runs.
    pub(crate) stands_for: Option<String>,
    pub(crate) run: Box<Handler>,
}

/// When a command runs, if a turn is under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Timing {
    /// After it, in order with the messages.
    InOrder,
    /// Beside it.
    AtOnce,
    /// It stops the turn, then runs in order.
    AfterStopping,
    /// As `AfterStopping`, and the speaker's waiting messages are set aside too.
    AfterStoppingAll,
    /// Its argument is a message for a later turn. The command itself runs only when there is none.
    QueuesArgument,
    /// The same, for the turn that is under way.
    SteersArgument,
}

pub(crate) struct CommandCall<'a> {
    pub(crate) arguments: &'a str,
    pub(crate) envelope: &'a Envelope,
    pub(crate) key: &'a SessionKey,
    pub(crate) stopped: Stopped,
    pub(crate) table: &'a [Command],
    /// For a slow command: from this call on, `/stop` or a shutdown fires the token.
    pub(crate) become_stoppable: &'a dyn Fn() -> CancellationToken,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Outcome {
    /// CommonMark for the speaker.
    Say(String),
    /// As `Say`, but written over the message whose button was pressed, if one was.
    Amend(String),
    /// As `Amend`, with rows of buttons.
    Menu { markdown: String, buttons: Vec<Vec<Button>> },
    /// The chat will show the effect by itself.
    Done,
    /// Becomes a message to the model, in a turn of its own.
    Ask(Post),
}

/// Shown to the speaker as plain text.
pub(crate) type CommandError = Box<dyn std::error::Error + Send + Sync>;

impl Command {
    /// For owners, and in order with the messages, until said otherwise.
    pub(crate) fn new(
        name: &str,
        summary: &str,
        run: impl Fn(&CommandCall) -> Result<Outcome, CommandError> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.to_owned(),
            aliases: &[],
            usage: "",
            summary: summary.to_owned(),
            least_role: Role::Owner,
            timing: Timing::InOrder,
            featured: false,
            stands_for: None,
            run: Box::new(run),
        }
    }

    pub(crate) fn alias(name: &str, summary: &str, line: String) -> Self {
        // It runs only if it was stored before it became an alias.
        let stale = |_: &CommandCall| Err("This command has changed meanwhile. Send it again.".into());
        Self { stands_for: Some(line), ..Self::new(name, summary, stale) }
    }

    pub(crate) fn is_name(name: &str) -> bool {
        (1..=64).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    }

    /// Menus allow no hyphen, so `_` and `-` are the same.
    pub(crate) fn answers_to(&self, name: &str) -> bool {
        let fold = |byte: u8| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
        let is = |known: &str| known.bytes().map(fold).eq(name.bytes().map(fold));
        is(&self.name) || self.aliases.iter().any(|alias| is(alias))
    }

    pub(crate) fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub(crate) fn usage(self, usage: &'static str) -> Self {
        Self { usage, ..self }
    }

    pub(crate) fn role(self, least_role: Role) -> Self {
        Self { least_role, ..self }
    }

    pub(crate) fn timing(self, timing: Timing) -> Self {
        Self { timing, ..self }
    }

    pub(crate) fn featured(self) -> Self {
        Self { featured: true, ..self }
    }
}
