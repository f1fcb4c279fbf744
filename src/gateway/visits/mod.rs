//! Visits: the one driver behind the terminal, the API, the dashboard, editors, batches and the library.
//!
//! A visitor's words are letters in an ordinary lane, so turns, commands, approvals and bounds are the
//! chats' own. Only the way back differs: happenings in memory, instead of parcels in the outbox.
//!
//! ```text
//! // In the daemon, use its gateway. Elsewhere, inside the runtime:
//! let local = assembly.into_local_gateway();       // derefs to Arc<Gateway>; runs the MCP servers
//! let visit = local.visit(Visitor::new(Door::Cli, Asking::Possible)).await?;
//! visit.say_text("Hello").await?;
//! while let Some(happening) = visit.next().await && happening != Happening::Idle { .. }
//! local.close().await;                             // stops what still runs
//! ```

mod happening;
mod local;
mod turn;
mod watchers;

use std::io::Read;
use std::sync::Arc;

use petasos_adapter::{Attachment, EventKey, Post};

pub(crate) use happening::{Ended, Happening, SharedFile, TurnUsage};
pub(super) use watchers::Watchers;

use super::{Core, Gateway};
use crate::conversation::BusyMode;
use crate::domain::{Asking, Door, Envelope, Letter, SessionId, SessionKey, Wishes};
use crate::store::{Accepted, Arrival, LetterKind, Session, Stops, StoreError};
use watchers::Watcher;

/// In bytes.
const LONGEST_TEXT: usize = 4 << 20;

/// Who comes, and to which conversation.
#[derive(Clone, Debug)]
pub(crate) struct Visitor {
    /// The speaker and the scope. It has no origin.
    pub(crate) envelope: Envelope,
    /// Visits to one lane, in one scope, see the same happenings.
    pub(crate) lane: SessionKey,
    pub(crate) opening: Opening,
    pub(crate) wishes: Wishes,
    /// What a message does while a turn runs.
    pub(crate) busy: BusyMode,
    /// Without it, text that starts with `/` is a message like any other, and waits its turn.
    pub(crate) commands: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Opening {
    /// The lane's conversation, or a new one.
    Lane,
    /// By its whole id, in the visitor's scope. In the daemon, the visit joins the lane that has it, if
    /// that is a lane of the same door, with its running turn. Any other lane that had it starts afresh.
    Session(SessionId),
}

impl Visitor {
    /// The owner, in a new lane.
    pub(crate) fn new(door: Door, asking: Asking) -> Self {
        Self {
            envelope: Envelope::at(door),
            lane: Self::lane_named(door, &format!("{:016x}", rand::random::<u64>())),
            opening: Opening::Lane,
            wishes: Wishes::new(door, asking),
            busy: BusyMode::Steer,
            commands: true,
        }
    }

    /// For coming back to a lane in the daemon.
    pub(crate) fn lane_named(door: Door, name: &str) -> SessionKey {
        SessionKey::new(format_args!("agent:main:{door}:dm:{name}"))
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum VisitError {
    #[error("there is no conversation {0}")]
    NoSession(SessionId),
    #[error("that conversation is in the middle of a turn elsewhere; try again when it has ended")]
    Busy,
    #[error("too many messages are waiting in this conversation; try again later, or send /stop")]
    Full,
    /// The message or the file is the problem.
    #[error("{0}")]
    Unfit(String),
    #[error("the gateway is stopping")]
    Closed,
    #[error(transparent)]
    Store(StoreError),
}

impl From<StoreError> for VisitError {
    fn from(error: StoreError) -> Self {
        if matches!(error, StoreError::SessionBusy) { Self::Busy } else { Self::Store(error) }
    }
}

/// What became of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Taken {
    /// It is stored. `behind_turn` if it waits for a running turn, or joins it.
    Stored { behind_turn: bool },
    /// Its key was used before, so nothing was done.
    Repeat,
}

/// A view of one lane, and the right to speak in it. Dropping it stops nothing. It outlasts reloads.
pub(crate) struct Visit {
    core: Arc<Core>,
    watcher: Arc<Watcher>,
    visitor: Visitor,
}

impl Gateway {
    /// The first happening is the lane's open question if it has one, or `Idle` if it has no work by then.
    pub(crate) async fn visit(self: &Arc<Self>, mut visitor: Visitor) -> Result<Visit, VisitError> {
        self.shutdown.run_until_cancelled(self.ready.cancelled()).await.ok_or(VisitError::Closed)?;
        visitor.envelope.visit = Some(Box::new(visitor.wishes.clone()));
        let gateway = self.latest();
        self.store.call(move |_| Ok(gateway.receive(visitor))).await?
    }

    fn receive(&self, mut visitor: Visitor) -> Result<Visit, VisitError> {
        if self.is_local {
            self.store.abandon_orphans()?;
            self.store.ensure_lane_free(&visitor.lane)?;
        }
        if let Opening::Session(id) = &visitor.opening {
            visitor.lane = self.lane_for(id, &visitor)?;
        }
        let visit = Visit {
            core: self.core.clone(),
            watcher: self.watchers.add(&visitor.lane, &visitor.envelope),
            visitor,
        };
        if let Some(open) = self.open_question(visit.lane(), visit.envelope())? {
            visit.watcher.ask(&open);
        }
        Ok(visit)
    }

    fn lane_for(&self, id: &SessionId, visitor: &Visitor) -> Result<SessionKey, VisitError> {
        let found = self.store.session_in(&visitor.envelope.scope, id)?;
        let session = found.ok_or_else(|| VisitError::NoSession(id.clone()))?;
        let of_door = Visitor::lane_named(visitor.wishes.door, "");
        let may_join = |lane: &SessionKey| {
            *lane == visitor.lane || !self.is_local && lane.as_str().starts_with(of_door.as_str())
        };
        if let Some(lane) = self.store.lane_of(&session)?.filter(may_join) {
            return Ok(lane);
        }
        self.store.resume_session(&session, &visitor.lane)?;
        Ok(visitor.lane.clone())
    }

    fn hear(self: &Arc<Self>, arrival: Arrival) -> Result<Taken, VisitError> {
        let accepted = self.store.accept_from_visitor(&arrival)?;
        self.act_on(accepted, arrival);
        match accepted {
            Accepted::Stored { behind_turn, .. } => Ok(Taken::Stored { behind_turn }),
            Accepted::Repeat => Ok(Taken::Repeat),
            Accepted::Refused => Err(VisitError::Full),
        }
    }
}

impl Visit {
    pub(crate) fn lane(&self) -> &SessionKey {
        &self.visitor.lane
    }

    pub(crate) fn envelope(&self) -> &Envelope {
        &self.visitor.envelope
    }

    /// The lane's conversation. `None` before its first turn, and after `/new`.
    pub(crate) async fn session(&self) -> Result<Option<Session>, StoreError> {
        let (scope, lane) = (self.envelope().scope.clone(), self.lane().clone());
        self.core.store.call(move |store| store.current_session(&scope, &lane)).await
    }

    /// Stores a message or a slash command. Its attachments come from [`Self::upload`]. `key` is unique
    /// within the door and the scope, for 30 days.
    pub(crate) async fn say(&self, post: Post, key: Option<EventKey>) -> Result<Taken, VisitError> {
        self.send(post, key, self.visitor.commands, self.visitor.busy).await
    }

    /// As [`Self::say`], in another mode than the visitor's usual one.
    pub(crate) async fn say_while_busy(&self, post: Post, busy: BusyMode) -> Result<Taken, VisitError> {
        self.send(post, None, self.visitor.commands, busy).await
    }

    pub(crate) async fn say_text(&self, text: &str) -> Result<Taken, VisitError> {
        self.say(Post { text: text.to_owned(), ..Post::default() }, None).await
    }

    /// Says a message in a lane that is idle, and waits for its turn's end. `notice` is given each notice.
    pub(crate) async fn answer(&self, text: &str, notice: impl Fn(&str)) -> Result<Ended, VisitError> {
        self.say_text(text).await?;
        loop {
            match self.next().await {
                Some(Happening::Ended(ended)) => return Ok(ended),
                Some(Happening::Notice { markdown }) => notice(&markdown),
                Some(Happening::Idle) | None => return Err(VisitError::Closed),
                Some(_) => {}
            }
        }
    }

    /// `/stop`, also for a visitor without commands. It is answered with `Said`. A message whose turn has
    /// not begun is set aside, so `Idle` can come without an `Ended`.
    pub(crate) async fn stop(&self) -> Result<(), VisitError> {
        let post = Post { text: "/stop".to_owned(), ..Post::default() };
        self.send(post, None, true, BusyMode::Queue).await.map(drop)
    }

    async fn send(
        &self,
        post: Post,
        key: Option<EventKey>,
        commands: bool,
        busy: BusyMode,
    ) -> Result<Taken, VisitError> {
        if post.text.trim().is_empty() && post.attachments.is_empty() {
            return Err(VisitError::Unfit("the message is empty".to_owned()));
        } else if post.text.len() > LONGEST_TEXT {
            return Err(VisitError::Unfit("the message is longer than 4 MiB: send it as a file".to_owned()));
        }
        let (gateway, envelope, lane) = (self.gateway()?, self.envelope().clone(), self.lane().clone());
        let watcher = self.watcher.clone();
        let key = key.unwrap_or_else(|| EventKey::new(format_args!("{:032x}", rand::random::<u128>())));
        let hear = move |_: &_| {
            let (account, event) =
                (envelope.source().to_owned(), EventKey::new(format_args!("{}:{key}", envelope.scope)));
            let post = Post { text: gateway.masked(&post.text), addressed: true, ..post };
            let mut letter = Letter { post, ..Letter::new(envelope, "") };
            let (kind, stops) = match commands {
                true => gateway.conversations.sort(&mut letter, busy),
                false => (LetterKind::Message, Stops::Nothing),
            };
            let arrival = Arrival { account, event, lane, letter, kind, stops, attended: gateway.is_local };
            let taken = gateway.hear(arrival);
            watcher.nudge();
            Ok(taken)
        };
        self.core.store.call(hear).await?
    }

    /// Copies a file or an image of up to 100 MB, to be said within the hour.
    pub(crate) async fn upload(
        &self,
        name: &str,
        content: impl Read + Send + 'static,
    ) -> Result<Attachment, VisitError> {
        let (gateway, name) = (self.gateway()?, name.to_owned());
        let held = self.core.store.call(move |_| Ok(gateway.media.hold(&name, content)));
        held.await?.map_err(VisitError::Unfit)
    }

    /// `None` at shutdown. Can be dropped in a `select!` at no loss. A slow reader loses pieces, and
    /// never an end.
    pub(crate) async fn next(&self) -> Option<Happening> {
        loop {
            if let Some(happening) = self.watcher.take() {
                return Some(happening);
            } else if self.core.shutdown.is_cancelled() {
                return None;
            }
            match self.watcher.unchecked_nudge() {
                Some(nudge) => {
                    // In this order: a worker shows an end after storing it, and before it retires.
                    let idle = !self.has_work().await && !self.core.is_working_on(self.lane());
                    if self.watcher.checked(nudge) && idle {
                        return Some(Happening::Idle);
                    }
                }
                None => drop(self.core.shutdown.run_until_cancelled(self.watcher.news()).await),
            }
        }
    }

    /// For a lane whose turn has ended, and that nobody comes back to: a local gateway forgets it at once.
    pub(crate) fn end(self) {
        self.core.watchers.remove(self.lane(), &self.watcher, false);
    }

    async fn has_work(&self) -> bool {
        let lane = self.lane().clone();
        // If the store cannot be read, the lane's worker is still at it, or has nothing to do.
        self.core.store.call(move |store| store.lane_has_work(&lane)).await.unwrap_or(false)
    }

    fn gateway(&self) -> Result<Arc<Gateway>, VisitError> {
        self.core.latest.get().filter(|_| !self.core.shutdown.is_cancelled()).ok_or(VisitError::Closed)
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        // A local gateway must remember its lanes, to leave nothing behind in them.
        self.core.watchers.remove(self.lane(), &self.watcher, self.core.is_local);
    }
}

impl Core {
    fn is_working_on(&self, lane: &SessionKey) -> bool {
        self.turn_lanes.is_working(lane) || self.express_lanes.is_working(lane)
    }
}
