//! The chat without its screen: the visit, and what the store knows about its conversation.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use petasos_adapter::{Attachment, Post};

use super::Options;
use super::commands::Table;
use super::question::Asked;
use crate::agent::Workshop;
use crate::cli::Failure;
use crate::cli::assembly::Assembly;
use crate::cli::output::harmless;
use crate::config::{Config, expand_tilde};
use crate::conversation::BusyMode;
use crate::domain::{Asking, Door, ExitReason, Need, Scope, text};
use crate::gateway::Gateway;
use crate::gateway::visits::{Ended, Happening, Opening, Taken, Visit, VisitError, Visitor};
use crate::store::{Session, SessionFilter, StoreError, Within};

const LISTED: u32 = 500;
const MOST_ATTACHMENTS: usize = 10;

/// The flags, checked.
pub(super) struct Plan {
    visitor: Visitor,
    /// The conversation is yet to be picked.
    pub(super) picks: bool,
    yolo: bool,
    pub(super) folder: PathBuf,
    pub(super) table: Table,
    pub(super) workshop: Arc<Workshop>,
    pub(super) config: Arc<Config>,
}

pub(super) struct Talk {
    pub(super) plan: Plan,
    pub(super) visit: Visit,
    pub(super) busy: BusyMode,
    /// For the next message.
    pub(super) attachments: Vec<Attachment>,
    pub(super) asked: Option<Asked>,
    pub(super) is_working: bool,
    /// The conversation may come from a run in another folder.
    is_resumed: bool,
}

#[derive(Default)]
pub(super) struct Status {
    pub(super) model: String,
    pub(super) used: usize,
    pub(super) window: Option<usize>,
    pub(super) cost: Option<f64>,
}

/// One message that was typed or answered.
pub(super) struct Spoken {
    pub(super) is_own: bool,
    pub(super) text: String,
}

pub(super) fn busy_mode(config: &Config) -> BusyMode {
    config.choice("display.busy_input_mode").unwrap_or(BusyMode::Steer)
}

/// Why a script should not trust this turn.
pub(super) fn fault(ended: &Ended) -> Option<String> {
    let stopped = matches!(ended.reason, ExitReason::StoppedBetweenCalls | ExitReason::StoppedDuringCall);
    let cut = ended.cut_off.then_some("the answer was cut off at the model's output limit");
    ended.problem.as_deref().or(stopped.then_some("interrupted")).or(cut).map(harmless)
}

impl Plan {
    pub(super) fn new(
        assembly: &Assembly,
        config: Arc<Config>,
        options: &Options,
        folder: &Path,
        is_attended: bool,
    ) -> Result<Self, Failure> {
        let workshop = assembly.conversations.workshop.clone();
        let asking = match (is_attended, options.yolo) {
            (true, _) => Asking::Possible,
            (false, true) => Asking::Waived,
            (false, false) => Asking::Impossible,
        };
        let mut visitor = Visitor::new(Door::Cli, asking);
        let wanted = workshop.models.wanted(options.provider.as_deref(), options.model.as_deref());
        workshop.models.select(&wanted).map_err(|missing| {
            let way_out =
                if wanted.names_model() { "" } else { "\n`petasos setup` connects a model, and checks it." };
            Failure::NotConfigured(format!("{missing}{way_out}"))
        })?;
        (visitor.wishes.provider, visitor.wishes.model) = (wanted.provider, wanted.name);
        let names = |given: &[String]| -> Vec<String> {
            given.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
        };
        if !options.toolsets.is_empty() {
            let toolsets =
                workshop.tools.check_toolsets(&names(&options.toolsets)).map_err(Failure::Usage)?;
            visitor.wishes.toolsets = Some(toolsets.into_iter().collect());
        }
        visitor.wishes.skills = names(&options.skills);
        for name in &visitor.wishes.skills {
            let found = workshop.tools.skills().find(name, &visitor.envelope);
            found.map_err(|why| Failure::Usage(harmless(&format!("cannot use the skill {name}: {why}"))))?;
        }
        visitor.wishes.folder = Some(folder.to_owned());
        let picks = options.resume.as_deref() == Some("");
        if let Some(name) = options.resume.as_ref().or(options.latest.as_ref()).filter(|_| !picks) {
            visitor.opening = Opening::Session(find(&workshop, name.trim())?.id);
        }
        let table = Table::new(&assembly.conversations, &visitor.envelope);
        Ok(Self { visitor, picks, yolo: options.yolo, folder: folder.to_owned(), table, workshop, config })
    }

    /// For `-z`, whose prompt may be anybody's text.
    pub(super) fn take_no_commands(&mut self) {
        (self.visitor.commands, self.table) = (false, Table::default());
    }
}

/// Without a name, the terminal's latest.
fn find(workshop: &Workshop, name: &str) -> Result<Session, Failure> {
    let filter = match name {
        "" => SessionFilter { source: Some("cli"), ..SessionFilter::default() },
        name => SessionFilter { name: Some(name), ..SessionFilter::default() },
    };
    let mut found = workshop
        .store
        .sessions(Within::Scope(&Scope::owner()), SessionFilter { limit: Some(1), ..filter })?;
    found.pop().ok_or_else(|| {
        Failure::Other(match name {
            "" => "there is no earlier chat; start one with `petasos`".to_owned(),
            name => format!("you have no conversation \"{}\"; `petasos -r` lists yours", text::title(name)),
        })
    })
}

impl Talk {
    pub(super) async fn open(gateway: &Arc<Gateway>, plan: Plan) -> Result<Self, Failure> {
        let visit = gateway.visit(plan.visitor.clone()).await?;
        let wishes = &plan.visitor.wishes;
        // A flag is a later choice than a resumed conversation's `/model`.
        if (wishes.model.is_some() || wishes.provider.is_some()) && visit.session().await?.is_some() {
            let mut preferences = plan.workshop.preferences_at(visit.envelope(), visit.lane())?;
            (preferences.model.provider, preferences.model.name) = (None, None);
            plan.workshop.prefer(visit.envelope(), visit.lane(), &preferences)?;
        }
        Ok(Self {
            busy: busy_mode(&plan.config),
            plan,
            visit,
            attachments: Vec::new(),
            asked: None,
            is_working: false,
            is_resumed: true,
        })
    }

    /// A message, a command of the common table, or the answer to the open question.
    pub(super) async fn say(&mut self, words: &str) -> Result<Taken, VisitError> {
        if std::mem::replace(&mut self.is_resumed, words.starts_with("/resume ")) {
            self.come_to_folder()?;
        }
        let words = self.asked.as_ref().and_then(|asked| asked.command_for(words)).unwrap_or(words);
        let is_command = self.plan.table.is_command(words);
        let attachments = if is_command { Vec::new() } else { self.attachments.clone() };
        let post = Post { text: words.to_owned(), attachments, ..Post::default() };
        let busy = if self.asked.is_some() { BusyMode::Steer } else { self.busy };
        let taken = self.visit.say_while_busy(post, busy).await?;
        self.attachments.retain(|_| is_command);
        self.is_working = true;
        Ok(taken)
    }

    /// Takes back an earlier run's `cd` to a place outside this run's folder.
    fn come_to_folder(&self) -> Result<(), StoreError> {
        let Some(session) = self.session()? else { return Ok(()) };
        self.plan.workshop.store.bring_cwd_into(
            &session.id,
            self.visit.envelope().speaker.role,
            &self.plan.folder,
        )
    }

    /// Keeps track of `happening`. False if there is nothing to show of it.
    pub(super) async fn note(&mut self, happening: &Happening) -> Result<bool, VisitError> {
        match happening {
            Happening::Question { token, need: Need::Command(command), .. }
                if self.plan.yolo && !command.unconfined =>
            {
                return self.visit.say_text(&format!("/approve #{token} once")).await.map(|_| false);
            }
            Happening::Question { token, buttons, expires, need, .. } => {
                self.asked = Some(Asked::new(token, buttons, *expires, need));
            }
            Happening::Settled { token, .. } => {
                return Ok(self.asked.take_if(|asked| asked.token == *token).is_some());
            }
            Happening::Idle => (self.is_working, self.asked) = (false, None),
            _ => {}
        }
        Ok(true)
    }

    pub(super) async fn attach(&mut self, path: &Path) -> Result<(), String> {
        let path = expand_tilde(path).unwrap_or_else(|| path.to_owned());
        let failed = |why: String| format!("cannot attach {}: {why}", path.display());
        // Opening a pipe would wait for good.
        if !path.metadata().map_err(|error| failed(error.to_string()))?.is_file() {
            return Err(failed("it is not a file".to_owned()));
        }
        let file = File::open(&path).map_err(|error| failed(error.to_string()))?;
        self.attach_content(&path.file_name().unwrap_or_default().to_string_lossy(), file)
            .await
            .map_err(failed)
    }

    pub(super) async fn attach_content(
        &mut self,
        name: &str,
        content: impl Read + Send + 'static,
    ) -> Result<(), String> {
        if self.attachments.len() >= MOST_ATTACHMENTS {
            return Err(format!("a message takes at most {MOST_ATTACHMENTS} files"));
        }
        self.attachments.push(self.visit.upload(name, content).await.map_err(|error| error.to_string())?);
        Ok(())
    }

    pub(super) fn status(&self) -> Result<Status, StoreError> {
        let (workshop, envelope) = (&self.plan.workshop, self.visit.envelope());
        let mut status = Status::default();
        if let Ok(model) = workshop.model_in(envelope, &workshop.preferences_at(envelope, self.visit.lane())?)
        {
            (status.model, status.window) = (model.name().to_owned(), workshop.window(&model));
        }
        if let Some(session) = self.session()? {
            status.used = workshop.store.session_health(&session)?.input_tokens.unwrap_or(0) as usize;
            status.cost = workshop.store.session_tally(&session)?.cost_usd;
        }
        Ok(status)
    }

    pub(super) fn session(&self) -> Result<Option<Session>, StoreError> {
        self.plan.workshop.store.current_session(&self.visit.envelope().scope, self.visit.lane())
    }

    pub(super) fn sessions(&self) -> Result<Vec<Session>, StoreError> {
        let filter = SessionFilter { limit: Some(LISTED), without_errands: true, ..SessionFilter::default() };
        self.plan.workshop.store.sessions(Within::Scope(&self.visit.envelope().scope), filter)
    }

    pub(super) fn spoken(&self) -> Result<Vec<Spoken>, StoreError> {
        let Some(session) = self.session()? else { return Ok(Vec::new()) };
        let workshop = &self.plan.workshop;
        let words = workshop.store.transcript(session)?.into_dialogue();
        Ok(words
            .map(|(is_own, text)| Spoken { is_own, text: workshop.secrets.mask(&text).into_owned() })
            .collect())
    }
}
