//! The task that keeps a turn's previews close to its scene.

use std::sync::Arc;
use std::time::Duration;

use petasos_adapter::{MessageId, Outgoing, SendError, Signal, split};

use super::{DETAIL, Detail, Shared};
use crate::domain::{Origin, SessionId, TurnId};
use crate::gateway::Gateway;
use crate::gateway::link::Link;
use crate::store::{ChatKey, Previews, Turn};

/// A faster answer is a single send.
const FIRST_LOOK: Duration = Duration::from_secs(1);
const LOOK_EVERY: Duration = Duration::from_millis(150);
/// Platforms allow about 20 changes a minute in a group. Long turns slow down to that elsewhere too.
const SLOW_PACE: Duration = Duration::from_secs(3);
const CURSOR: &str = " ▍";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Slot {
    Draft,
    Progress,
}

enum Stroke {
    Write(Slot, String),
    /// The draft turned out to be an aside, or its call failed.
    EraseDraft(MessageId),
}

pub(super) struct Painter {
    gateway: Arc<Gateway>,
    link: Arc<Link>,
    shared: Arc<Shared>,
    turn: TurnId,
    session: SessionId,
    origin: Origin,
    /// What each slot was last given.
    painted: [String; 2],
}

impl Slot {
    fn of(self, previews: &mut Previews) -> &mut Option<MessageId> {
        match self {
            Self::Draft => &mut previews.draft,
            Self::Progress => &mut previews.progress,
        }
    }
}

impl Painter {
    pub(super) fn new(
        gateway: Arc<Gateway>,
        link: Arc<Link>,
        turn: &Turn,
        shared: Arc<Shared>,
    ) -> Option<Self> {
        let (origin, session) = (turn.envelope.origin.clone()?, turn.session.id.clone());
        Some(Self { gateway, link, shared, turn: turn.id, session, origin, painted: Default::default() })
    }

    pub(super) async fn run(mut self) {
        self.paint().await;
    }

    async fn paint(&mut self) -> Option<()> {
        let (over, chat) = (self.shared.over.clone(), ChatKey::from(&self.origin.address));
        over.run_until_cancelled(tokio::time::sleep(FIRST_LOOK)).await?;
        let (session, link) = (self.session.clone(), self.link.clone());
        let chosen =
            self.gateway.store.call(move |store| store.session_value(&session, DETAIL)).await.ok()?;
        let detail = chosen.unwrap_or(self.link.live.detail);
        self.shared.shown.lock().keeps_progress = matches!(detail, Detail::All | Detail::Verbose);
        let mut pace =
            if self.origin.is_group() { SLOW_PACE } else { Duration::ZERO }.max(self.link.live.edit_interval);
        loop {
            let mut rest = LOOK_EVERY;
            // Nothing may pass what waits in the outbox.
            if !self.gateway.chat_lanes.is_working(&chat)
                && self.next_stroke(detail).is_some()
                && let Some(_slot) = over.run_until_cancelled(self.gateway.spare_slot(&link, &chat)).await?
                && let Some(stroke) = self.next_stroke(detail)
            {
                self.begin_stroke()?;
                let outcome = self.apply(stroke).await;
                self.shared.shown.lock().painting = false;
                match outcome {
                    Ok(()) | Err(SendError::NotSent(_)) => {}
                    Err(SendError::RateLimited(wait)) => self.gateway.hold(&chat, wait),
                    Err(_) => return None,
                }
                rest = pace;
                pace = pace.max((pace + pace / 10).min(SLOW_PACE));
            }
            over.run_until_cancelled(tokio::time::sleep(rest)).await?;
        }
    }

    /// Checked under the lock, so that the turn's end either sees the stroke or prevents it.
    fn begin_stroke(&self) -> Option<()> {
        let mut shown = self.shared.shown.lock();
        shown.painting = !self.shared.over.is_cancelled();
        shown.painting.then_some(())
    }

    fn next_stroke(&self, detail: Detail) -> Option<Stroke> {
        let (scene, settings) = (self.shared.scene.lock(), self.link.live);
        let fresh = |slot: Slot, text: Option<String>| {
            text.filter(|text| *text != self.painted[slot as usize]).map(|text| Stroke::Write(slot, text))
        };
        if scene.is_drafting() {
            return fresh(
                Slot::Draft,
                scene.draft(settings.least_length, self.gateway.secrets()).filter(|_| settings.streaming),
            );
        }
        let progress = fresh(Slot::Progress, scene.progress(detail));
        let stale = self.shared.shown.lock().previews.draft.clone().filter(|_| scene.has_called());
        stale.map(Stroke::EraseDraft).or(progress)
    }

    async fn apply(&mut self, stroke: Stroke) -> Result<(), SendError> {
        let (adapter, to) = (&self.link.adapter, &self.origin.address);
        let (slot, text) = match stroke {
            Stroke::Write(slot, text) => (slot, text),
            Stroke::EraseDraft(message) => {
                // From here on it may be gone, so the answer must not be written over it.
                self.change(|previews| previews.spoilt.extend(previews.draft.take())).await;
                self.painted[Slot::Draft as usize].clear();
                adapter.signal(to, &Signal::Delete(message.clone())).await?;
                self.change(|previews| previews.spoilt.retain(|spoilt| *spoilt != message)).await;
                return Ok(());
            }
        };
        let masked = self.gateway.secrets().mask(&text);
        let limit = adapter.capabilities().max_text.saturating_sub(2 * CURSOR.len());
        let mut markdown =
            split(&masked, limit, &|text| adapter.measure(text)).into_iter().next().unwrap_or_default();
        if slot == Slot::Draft && !markdown.ends_with(['`', '|']) {
            markdown.push_str(CURSOR);
        }
        let part = Outgoing {
            markdown,
            reply_to: Some(self.origin.message.clone())
                .filter(|_| self.origin.is_group() && slot == Slot::Draft),
            quiet: slot == Slot::Progress,
            nonce: format!("p{:016x}", rand::random::<u64>()),
            queued_at: chrono::Utc::now().timestamp_millis(),
            ..Outgoing::default()
        };
        let existing = slot.of(&mut self.shared.shown.lock().previews).clone();
        match existing {
            Some(message) => {
                let outcome = adapter.edit(to, &message, &part).await;
                if let Err(SendError::Unconfirmed(_)) = outcome {
                    self.change(|previews| {
                        let doubtful = slot.of(previews).take();
                        previews.spoilt.extend(doubtful);
                    })
                    .await;
                }
                outcome?;
            }
            None => {
                let message = self.send(&part).await?;
                if !self.change(|previews| *slot.of(previews) = Some(message.clone())).await {
                    adapter.signal(to, &Signal::Delete(message)).await?;
                }
            }
        }
        self.painted[slot as usize] = text;
        Ok(())
    }

    /// A preview whose id is never learnt would stay beside the answer for good.
    async fn send(&self, part: &Outgoing) -> Result<MessageId, SendError> {
        let (adapter, to) = (&self.link.adapter, &self.origin.address);
        match adapter.send(to, part).await {
            Err(SendError::Unconfirmed(_)) if adapter.capabilities().read_back => {
                match adapter.find_sent(to, part).await? {
                    Some(message) => Ok(message),
                    None => adapter.send(to, part).await,
                }
            }
            outcome => outcome,
        }
    }

    /// `false` if the turn has ended meanwhile.
    async fn change(&self, change: impl FnOnce(&mut Previews)) -> bool {
        let previews = {
            let mut shown = self.shared.shown.lock();
            if shown.handed_over {
                return false;
            }
            change(&mut shown.previews);
            shown.previews.clone()
        };
        let turn = self.turn;
        if let Err(error) = self.gateway.store.call(move |store| store.set_previews(turn, &previews)).await {
            tracing::warn!("a restart would leave a preview behind: {error}");
        }
        true
    }
}
