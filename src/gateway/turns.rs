//! Session lanes: one turn or command at a time for each key, in order, on the blocking pool.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use petasos_adapter::{Adapter, Attachment};
use tokio::runtime::Handle;
use tokio::sync::SemaphorePermit;
use tokio_util::sync::CancellationToken;

use super::Gateway;
use super::live::Live;
use crate::agent::{Audience, Control, Event, Halt, ModelNews, TurnExit, Unpacked};
use crate::conversation::Settled;
use crate::domain::{Asking, Backoff, Envelope, Parcel, Replaces, Role, SessionKey, TurnId, text};
use crate::model::Model;
use crate::store::{ChatKey, Claimed, LetterId, StoreError, TakenCommand, Turn};

const BUSY_SESSION_RETRY: Duration = Duration::from_millis(500);
/// The longest that other chats wait for a suspect turn to be alone, and then while it is.
const LONGEST_SOLITUDE: Duration = Duration::from_secs(10);

enum Next {
    Again,
    AgainAlone,
    AgainLater,
    Rest,
}

/// A command that `/stop` can end.
pub(super) struct SlowCommand {
    lane: SessionKey,
    speaker: String,
    pub(super) cancel: CancellationToken,
}

impl Gateway {
    pub(super) fn wake_lane(self: &Arc<Self>, lane: SessionKey) {
        if self.turn_lanes.wake(&lane) {
            let gateway = self.clone();
            self.tasks.spawn(async move {
                gateway.turn_lanes.work(&lane, || gateway.drain_lane(&lane)).await;
                gateway.watchers.nudge(&lane);
            });
        }
    }

    pub(super) fn wake_express(self: &Arc<Self>, lane: SessionKey) {
        if self.express_lanes.wake(&lane) {
            let gateway = self.clone();
            self.tasks.spawn(async move {
                gateway.express_lanes.work(&lane, || gateway.drain_express(&lane)).await;
                gateway.watchers.nudge(&lane);
            });
        }
    }

    /// Works whether or not the lane has got as far as running `turn`.
    pub(super) fn stop_turn(&self, lane: &SessionKey, turn: TurnId) {
        if self.running.get(lane).is_none_or(|running| running.0 <= turn) {
            self.control(lane, turn).halt(Halt::Stopped);
        }
    }

    fn control(&self, lane: &SessionKey, turn: TurnId) -> Arc<Control> {
        let fresh = || (turn, Arc::new(Control::new(&self.shutdown)));
        let mut running = self.running.entry(lane.clone()).or_insert_with(fresh);
        if running.0 < turn {
            *running = fresh();
        }
        if running.0 == turn { running.1.clone() } else { fresh().1 }
    }

    async fn drain_lane(self: &Arc<Self>, lane: &SessionKey) -> Option<()> {
        let _seat = self.shutdown.run_until_cancelled(self.jobs.seat(lane)).await?;
        let (mut backoff, mut alone) = (Backoff::default(), false);
        loop {
            let mut slots = self.shutdown.run_until_cancelled(self.take_slots(alone)).await??;
            let (gateway, key) = (self.latest(), lane.clone());
            let mut work = pin!(self.store.call(move |_| gateway.advance(&key, alone)));
            let next = tokio::select! {
                next = &mut work => next,
                () = tokio::time::sleep(LONGEST_SOLITUDE), if alone => {
                    drop(slots.split(slots.num_permits() - 1));
                    work.await
                }
            };
            drop(slots);
            let control = self.running.get(lane).map(|running| running.1.clone());
            if let Some(control) = control {
                control.sit_out_pause().await;
            }
            alone = matches!(next, Ok(Next::AgainAlone));
            match next {
                Ok(Next::Again | Next::AgainAlone) => backoff = Backoff::default(),
                Ok(Next::AgainLater) => self.pause(BUSY_SESSION_RETRY).await?,
                Ok(Next::Rest) => {
                    self.running.remove(lane);
                    return Some(());
                }
                Err(error) => {
                    tracing::error!(%lane, "{error}");
                    self.pause(backoff.wait()).await?;
                }
            }
        }
    }

    async fn take_slots(&self, alone: bool) -> Option<SemaphorePermit<'_>> {
        if alone
            && let Ok(all) =
                tokio::time::timeout(LONGEST_SOLITUDE, self.turn_slots.acquire_many(self.setup.most_turns))
                    .await
        {
            return all.ok();
        }
        self.turn_slots.acquire().await.ok()
    }

    async fn drain_express(self: &Arc<Self>, lane: &SessionKey) -> Option<()> {
        loop {
            let _slot = self.shutdown.run_until_cancelled(self.express_slots.acquire()).await?.ok()?;
            let (gateway, key) = (self.latest(), lane.clone());
            let ran = self.persistently(move |store| {
                Ok(store.claim_express(&key)?.and_then(|taken| gateway.command(&taken)))
            });
            ran.await??;
        }
    }

    fn advance(self: &Arc<Self>, lane: &SessionKey, alone: bool) -> Result<Next, StoreError> {
        Ok(match self.conversations.claim(lane, alone)? {
            Claimed::Turn(mut turn) => self.turn(&mut turn).map(|()| Next::Again)?,
            Claimed::Command(taken) => self.command(&taken).map_or(Next::Rest, |()| Next::Again),
            Claimed::Nothing => Next::Rest,
            Claimed::Busy => Next::AgainLater,
            Claimed::NeedsSolitude => Next::AgainAlone,
        })
    }

    fn turn(self: &Arc<Self>, turn: &mut Turn) -> Result<(), StoreError> {
        // At the highest level, so that the ids are on every line that is logged at all.
        let _span = tracing::error_span!("turn", session = %turn.session.id, turn = turn.id.0).entered();
        let control = self.control(&turn.lane, turn.id);
        if turn.envelope.errand.is_some() {
            return self.errand(turn, &control);
        } else if turn.envelope.visit.is_some() {
            return self.visitors_turn(turn, &control);
        }
        if let Some(origin) = turn.envelope.origin.as_ref().filter(|_| turn.resumed) {
            // The claim may have settled a question.
            self.wake_chat(ChatKey::from(&origin.address));
        }
        let typing = self.show_typing(&turn.envelope);
        let envelope = &turn.envelope.clone();
        let mut chat = Chat { gateway: self, envelope, live: Live::start(self, turn) };
        let concluded = self.conversations.run_turn(turn, &control, &chat);
        drop(typing);
        chat.live.iter_mut().for_each(Live::stop);
        let Some(mut concluded) = concluded? else { return Ok(()) };

        let mut parcels = self.conversations.parcels(turn, &concluded.exit);
        if let Some(adapter) = chat.adapter() {
            let (role, limit) = (chat.role().unwrap_or(Role::Guest), adapter.capabilities().max_upload);
            self.media.enclose(turn, &control, role, &concluded.exit, limit, &mut parcels);
        }
        if let Some(live) = chat.live.take() {
            live.hand_over(turn, &mut parcels);
        }
        let stored = self.insist(|| self.conversations.finish(turn, &mut concluded, &parcels, None));
        self.vitals.count_turn(concluded.exit.reason());
        self.wake_chats(&parcels);
        self.show_end(&turn.envelope, &concluded.exit);
        if stored.is_some() {
            self.speak_answer(turn, &concluded.exit, &parcels, || chat.role());
        }
        Ok(())
    }

    /// `None` if it could not be closed before shutdown.
    fn command(self: &Arc<Self>, taken: &TakenCommand) -> Option<()> {
        let envelope = &taken.letter.envelope;
        let chat = Chat { gateway: self, envelope, live: None };
        let settled = match envelope.visit.is_none() && chat.is_demoted() {
            true => Settled::Answer(TurnExit::AccessChanged.shown().unwrap_or_default()),
            false => self.run_command(taken),
        };
        self.show_command(taken, &settled);
        let answer = match settled {
            Settled::Answer(answer) => envelope.reply(answer),
            Settled::Amendment(answer, buttons) => {
                let pressed = envelope.origin.as_ref().filter(|_| taken.letter.pressed);
                let replaces = pressed.map(|origin| Replaces::Message(origin.message.clone()));
                envelope.reply(answer).map(|parcel| Parcel { replaces, buttons, ..parcel })
            }
            Settled::Done => None,
            Settled::Message(letter) => {
                self.insist(|| self.store.reword_command(taken.id, &letter))?;
                self.wake_lane(taken.lane.clone());
                return Some(());
            }
        };
        self.insist(|| self.store.close_command(taken.id, answer.as_ref()))?;
        self.wake_chats(answer.as_slice());
        Some(())
    }

    fn run_command(&self, taken: &TakenCommand) -> Settled {
        let (lane, speaker) = (&taken.lane, &taken.letter.envelope.speaker);
        let cancel = self.shutdown.child_token();
        let become_stoppable = || {
            let slow = SlowCommand { lane: lane.clone(), speaker: speaker.handle(), cancel: cancel.clone() };
            self.slow_commands.insert(taken.id, slow);
            cancel.clone()
        };
        let stop_slow_command = || {
            self.stop_slow_commands(lane, &taken.letter.envelope, Some(taken.id));
            self.stopped_commands.remove(&(lane.clone(), speaker.handle())).is_some()
                | self.speaking.stop(lane, speaker)
        };
        let settled = self.conversations.run_command(taken, &become_stoppable, &stop_slow_command);
        self.slow_commands.remove(&taken.id);
        settled
    }

    /// Done as soon as `/stop` arrives, since it may have to wait behind the command that it ends.
    pub(super) fn stop_slow_commands(
        &self,
        lane: &SessionKey,
        Envelope { speaker, .. }: &Envelope,
        before: Option<LetterId>,
    ) {
        self.slow_commands.retain(|letter, slow| {
            // As with turns, only an owner can stop another person's.
            let stops = slow.lane == *lane
                && before.is_none_or(|stop| *letter < stop)
                && (speaker.role == Role::Owner || slow.speaker == speaker.handle());
            if stops {
                self.stopped_commands.insert((lane.clone(), speaker.handle()));
                slow.cancel.cancel();
            }
            !stops
        });
    }

    pub(super) fn wake_chats(self: &Arc<Self>, parcels: &[Parcel]) {
        parcels.iter().for_each(|parcel| self.wake_chat(ChatKey::from(&parcel.to)));
    }

    /// [`Self::persistently`] for a blocking thread that holds work which must not be done again.
    pub(super) fn insist<T>(&self, mut operation: impl FnMut() -> Result<T, StoreError>) -> Option<T> {
        let mut backoff = Backoff::default();
        loop {
            match operation().inspect_err(|error| tracing::error!("{error}")) {
                Ok(value) => return Some(value),
                Err(StoreError::Fenced) => return None,
                Err(_) => Handle::current().block_on(self.pause(backoff.wait()))?,
            }
        }
    }
}

struct Chat<'a> {
    gateway: &'a Arc<Gateway>,
    envelope: &'a Envelope,
    live: Option<Live>,
}

impl Chat<'_> {
    fn adapter(&self) -> Option<&dyn Adapter> {
        Some(self.gateway.link(&self.envelope.origin.as_ref()?.address.platform)?.adapter.as_ref())
    }

    fn is_demoted(&self) -> bool {
        self.role() < Some(self.envelope.speaker.role)
    }
}

impl Audience for Chat<'_> {
    fn role(&self) -> Option<Role> {
        let Envelope { speaker, origin, .. } = self.envelope;
        // Access that a reload takes away ends at once.
        let role = self.gateway.latest().setup.access.role(speaker, origin.as_ref()?);
        // If the store cannot be read, the step that follows fails too.
        role.unwrap_or(Some(speaker.role))
    }

    fn note_model(&self, model: &Model, news: ModelNews) {
        self.gateway.note_model(self.envelope, model, news);
    }

    fn asking(&self) -> Asking {
        let link =
            self.envelope.origin.as_ref().and_then(|origin| self.gateway.link(&origin.address.platform));
        if link.is_some_and(|link| link.is_unattended()) { Asking::Impossible } else { Asking::Possible }
    }

    fn show(&self, event: Event) {
        match event {
            Event::Heard(transcript) if self.gateway.media.echoes_transcripts => {
                self.tell(&format!("🎙️ {}", text::literal(&text::one_line(transcript, 2000))));
            }
            _ => self.live.iter().for_each(|live| live.show(event)),
        }
    }

    fn tell(&self, notice: &str) {
        if let Some(parcel) = self.envelope.reply(notice).map(Parcel::quiet) {
            self.gateway.insist(|| self.gateway.store.post(&parcel));
        }
    }

    fn unpack(&self, attachment: &Attachment, cancel: &CancellationToken) -> Unpacked {
        match self.adapter().filter(|_| !self.is_demoted()) {
            Some(adapter) => self.gateway.media.unpack(adapter, self.envelope, attachment, cancel),
            None => Unpacked::failed("could not be downloaded: access has changed".to_owned()),
        }
    }
}
