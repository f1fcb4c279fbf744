//! `send_message`: the model writes to another chat.

use std::fmt::Write;
use std::time::{Duration, Instant};

use petasos_adapter::Address;
use serde::Deserialize;
use serde_json::{Value, json};

use super::courier::{self, LOOK_EVERY};
use super::{Courier, DeliveryLock, Draft, Receipt, TargetError};
use crate::agent::privacy;
use crate::config::Config;
use crate::domain::{Role, Tool, ToolContext, ToolError, ToolSpec, text};
use crate::store::Progress;
use crate::tools::Bench;

/// Each target counts.
const MOST_SENDS_PER_TURN: usize = 20;
const SENDS: &str = "messaging.sends";
const MOST_LISTED: usize = 100;
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct SendMessage {
    courier: Courier,
    bench: Bench,
    redacts: bool,
}

#[derive(Deserialize)]
struct Arguments {
    #[serde(default)]
    action: Action,
    #[serde(default)]
    target: String,
    #[serde(default)]
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    #[default]
    Send,
    List,
}

impl Tool for SendMessage {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "send_message".to_owned(),
            description:
                "Send a message to another chat, or list the chats. Your own answer needs no sending."
                    .to_owned(),
            parameters: json!({"type": "object", "properties": {
                "action": {"type": "string", "enum": ["send", "list"], "description": "Default: send"},
                "target": {"type": "string", "description":
                    "A comma list of: PLATFORM (this chat if it is there, else the home channel), \
                     PLATFORM:CHAT[:THREAD], #NAME, all (the home channels)"},
                "message": {"type": "string", "description": "Markdown. MEDIA:<path> on a line attaches a file"},
            }}),
        }
    }

    fn toolset(&self) -> &str {
        "messaging"
    }

    fn least_role(&self) -> Role {
        Role::Member
    }

    fn missing(&self) -> Option<String> {
        self.courier.directory.links.is_empty().then(|| "set up a chat platform".to_owned())
    }

    fn run(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        let Arguments { action, target, message } = Arguments::deserialize(arguments)?;
        let veil = Veil(self.redacts.then(|| privacy::salt(&self.bench.store)).transpose()?);
        match action {
            Action::List => self.list(context, &veil),
            Action::Send => self.send(target, &message, context, &veil),
        }
    }
}

impl SendMessage {
    pub(crate) fn new(config: &Config, courier: Courier, bench: Bench) -> Self {
        Self { courier, bench, redacts: config.get("privacy.redact_pii").unwrap_or(false) }
    }

    fn list(&self, context: &ToolContext, veil: &Veil) -> Result<String, ToolError> {
        let chats = self.courier.directory.list(&context.envelope)?;
        let mut lines = "Target, and the name that its people chose:\n".to_owned();
        for chat in chats.iter().take(MOST_LISTED) {
            let name =
                veil.text(&text::one_line(chat.name.as_deref().unwrap_or_default(), 64), &chat.address);
            let home = if chat.is_home { " (home)" } else { "" };
            writeln!(lines, "{} {}{home}", veil.address(&chat.address), Value::from(name)).ok();
        }
        Ok(match chats.len() {
            0 => "No chat is known yet. One is, once someone has written to you there.".to_owned(),
            1..=MOST_LISTED => lines,
            count => format!("{lines}({} more, which #NAME reaches too)", count - MOST_LISTED),
        })
    }

    fn send(
        &self,
        mut target: String,
        message: &str,
        context: &ToolContext,
        veil: &Veil,
    ) -> Result<String, ToolError> {
        let (directory, store) = (&self.courier.directory, &self.bench.store);
        if self.redacts {
            for chat in directory.list(&context.envelope)? {
                target = target.replace(&veil.address(&chat.address), &chat.address.to_string());
            }
        }
        let targets = directory.resolve(&target, &context.envelope).map_err(|error| veil.refusal(error))?;
        let earlier: Option<(i64, usize)> = store.session_value(&context.session, SENDS)?;
        let sends =
            targets.len() + earlier.filter(|(turn, _)| *turn == context.turn.0).map_or(0, |(_, sends)| sends);
        if sends > MOST_SENDS_PER_TURN {
            return Err(ToolError::Denied(format!(
                "not sent: one turn can send {MOST_SENDS_PER_TURN} messages. Tell the user what is left"
            )));
        }
        store.set_session_value(&context.session, SENDS, &(context.turn.0, sends))?;

        let open = |path: &str| self.bench.open(path, context).map_err(|error| error.to_string());
        let draft = Draft { markdown: message, has_tags: true, files: &[], open: &open };
        let mut receipts =
            self.courier.post(&targets, &draft).map_err(|error| ToolError::Failed(error.to_string()))?;

        let delivering = DeliveryLock::open(&self.courier.home).is_ok_and(|lock| !lock.try_take());
        let deadline = Instant::now() + PATIENCE;
        // The message is stored, so an error here must not invite a second send.
        while matches!(courier::follow(store, &mut receipts), Ok(false))
            && delivering
            && Instant::now() < deadline
            && !context.cancel.is_cancelled()
        {
            std::thread::sleep(LOOK_EVERY);
        }
        Ok(receipts.iter().map(|receipt| report(receipt, delivering, veil)).collect::<Vec<_>>().join("\n"))
    }
}

fn report(Receipt { to, progress, .. }: &Receipt, delivering: bool, veil: &Veil) -> String {
    let fate = match progress {
        Progress::Sent(_) => "sent".to_owned(),
        Progress::Parked { reason, .. } => format!("failed: {}", veil.text(reason, to)),
        Progress::Waiting { .. } if delivering => {
            "not confirmed yet. It is retried, so do not send it again".to_owned()
        }
        Progress::Waiting { .. } => "queued until the gateway runs. Do not send it again".to_owned(),
    };
    format!("{}: {fate}", veil.address(to))
}

/// Has the salt under `privacy.redact_pii`, and then shows no id.
struct Veil(Option<u64>);

impl Veil {
    fn address(&self, address: &Address) -> String {
        match self.0 {
            Some(salt) => format!("{}:{}", address.platform, privacy::alias(&address.to_string(), salt)),
            None => address.to_string(),
        }
    }

    fn text(&self, text: &str, about: &Address) -> String {
        self.0.map_or_else(|| text.to_owned(), |salt| privacy::redact(text, about.chat.as_str(), salt))
    }

    fn refusal(&self, error: TargetError) -> ToolError {
        ToolError::Denied(match (&error, self.0) {
            (TargetError::Ambiguous { chats, .. }, Some(_)) => {
                let chats: Vec<String> = chats.iter().map(|chat| self.address(chat)).collect();
                format!("several chats have that name: {}", chats.join(", "))
            }
            (_, Some(salt)) => privacy::redact(&error.to_string(), "", salt),
            (_, None) => error.to_string(),
        })
    }
}
