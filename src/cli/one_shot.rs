//! `petasos -z`: one turn, and only its answer on stdout.

use std::io::Read;
use std::sync::Arc;

use petasos_adapter::EventKey;
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;

use super::assembly::Assembly;
use super::{Failure, output, runtime};
use crate::agent::{Audience, Control, Halt, TurnExit};
use crate::config::Home;
use crate::conversation::Conversations;
use crate::domain::{Asking, Envelope, Letter, Role, SessionKey};
use crate::store::{Arrival, Claimed, LetterKind, Stops};

const LONGEST_PROMPT: u64 = 4 << 20;

struct Terminal(Asking);

impl Audience for Terminal {
    fn role(&self) -> Option<Role> {
        Some(Role::Owner)
    }

    fn asking(&self) -> Asking {
        self.0
    }
}

pub(super) fn run(home: &Home, prompt: String, yolo: bool) -> Result<(), Failure> {
    let prompt = if prompt == "-" { read_stdin()? } else { prompt };
    if prompt.trim().is_empty() {
        return Err(Failure::Usage("the prompt is empty".to_owned()));
    }
    let mut assembly = Assembly::load_in(
        home,
        Some(
            std::env::current_dir()
                .map_err(|error| Failure::Other(format!("cannot use this folder: {error}")))?,
        ),
    )?;
    assembly.logging.level = LevelFilter::ERROR;
    assembly.logging.start();
    let (workshop, conversations) = (assembly.conversations.workshop.clone(), assembly.conversations);
    workshop.models.main().map_err(|missing| Failure::NotConfigured(missing.to_string()))?;

    let exit = runtime::run(1, async |interrupted| {
        let control = Arc::new(Control::new(&CancellationToken::new()));
        let (stopper, signalled) = (control.clone(), interrupted.clone());
        tokio::spawn(async move {
            signalled.cancelled().await;
            stopper.halt(Halt::Stopped);
        });
        let terminal = Terminal(if yolo { Asking::Waived } else { Asking::Impossible });
        let turn = async {
            interrupted.run_until_cancelled(assembly.mcp.settle()).await;
            let exit =
                tokio::task::spawn_blocking(move || take_turn(&conversations, prompt, &control, &terminal))
                    .await;
            interrupted.run_until_cancelled(workshop.recall.settle()).await;
            exit
        };
        assembly.mcp.run_beside(turn).await.map_err(|error| Failure::Other(error.to_string()))?
    })?;
    exit.answer().map(|answer| output::line(workshop.secrets.mask(answer))).transpose()?;
    match (&exit, exit.problem()) {
        (_, Some(problem)) => Err(Failure::Other(workshop.secrets.mask(&problem).into_owned())),
        (TurnExit::Stopped { .. }, _) => Err(Failure::Other("interrupted".to_owned())),
        (TurnExit::Answered { hit_output_limit: true, .. }, _) => {
            Err(Failure::Other("the answer was cut off at the model's output limit".to_owned()))
        }
        _ => Ok(()),
    }
}

fn read_stdin() -> Result<String, Failure> {
    let mut prompt = String::new();
    match std::io::stdin().take(LONGEST_PROMPT + 1).read_to_string(&mut prompt) {
        Ok(length) if length as u64 <= LONGEST_PROMPT => Ok(prompt),
        Ok(_) => Err(Failure::Usage(
            "the prompt is longer than 4 MiB: save it as a file, and ask about that".to_owned(),
        )),
        Err(error) => Err(Failure::Usage(format!("cannot read the prompt: {error}"))),
    }
}

fn take_turn(
    conversations: &Conversations,
    prompt: String,
    control: &Arc<Control>,
    terminal: &Terminal,
) -> Result<TurnExit, Failure> {
    let lane = SessionKey::new(format_args!("agent:main:cli:dm:{:016x}", rand::random::<u64>()));
    conversations.workshop.store.accept(&[Arrival {
        account: "cli".to_owned(),
        event: EventKey::new(&lane),
        lane: lane.clone(),
        letter: Letter::new(Envelope::terminal(), conversations.workshop.secrets.mask(&prompt)),
        kind: LetterKind::Message,
        stops: Stops::Nothing,
        attended: true,
    }])?;
    let lost = || Failure::Other("the turn was taken over by another process".to_owned());
    let Claimed::Turn(mut turn) = conversations.claim(&lane, true)? else { return Err(lost()) };
    let mut concluded = conversations.run_turn(&mut turn, control, terminal)?.ok_or_else(lost)?;
    conversations.finish(&turn, &mut concluded, &[], None)?;
    conversations.workshop.recall_session_end(&turn.envelope, &turn.session.id);
    Ok(concluded.exit)
}
