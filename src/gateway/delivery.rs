//! Chat lanes: each drains its part of the outbox in order, and delays only itself.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use petasos_adapter::{Address, ChatId, MessageId, Outgoing, SendError, Signal, split};
use tokio::time::Instant;

use super::Gateway;
use super::connection::State;
use super::link::{LONGEST_HOLD, Link};
use crate::domain::{Backoff, Parcel, text};
use crate::store::{ChatKey, Delivery, Setback};

const GIVE_UP_AFTER: Duration = Duration::from_secs(24 * 3600);
/// A proxy in between can refuse what the platform would take.
const MOST_REFUSALS: u32 = 3;
const REPEAT_MARK: &str = "_(may be a repeat)_\n\n";
const UNDELIVERED: &str = "⚠️ I could not deliver all of my answer";

/// Why a part was not sent, for good.
enum Dead {
    /// It may have arrived, and must not be repeated.
    Doubted,
    Parked(String),
    Moved(ChatId),
    Dropped,
}

/// The waits between one part's tries so far. Time while we were down or locked out does not count.
#[derive(Default)]
struct Patience(Duration);

impl Patience {
    /// A wait counts only once it is over, so a try follows even the longest.
    fn allows(&mut self, wait: Duration) -> bool {
        let waited = self.0;
        self.0 += wait;
        waited < GIVE_UP_AFTER
    }
}

impl Gateway {
    pub(super) fn wake_chat(self: &Arc<Self>, chat: ChatKey) {
        if self.chat_lanes.wake(&chat) {
            let gateway = self.clone();
            self.tasks
                .spawn(async move { gateway.chat_lanes.work(&chat, || gateway.drain_chat(&chat)).await });
        }
    }

    /// Parcels for a platform that is not configured stay in the outbox until it is.
    async fn drain_chat(self: &Arc<Self>, chat: &ChatKey) -> Option<()> {
        loop {
            let key = chat.clone();
            let delivery = self.persistently(move |store| store.next_delivery(&key)).await??;
            if self.last_parcel.get().is_some_and(|last| delivery.id.0 > last.0) {
                return Some(());
            }
            let gateway = self.latest();
            gateway.deliver(gateway.link(&chat.platform)?, chat, delivery).await?;
        }
    }

    /// `None` at shutdown, and when a reload has replaced the adapter.
    async fn deliver(self: &Arc<Self>, link: &Link, chat: &ChatKey, mut delivery: Delivery) -> Option<()> {
        let id = delivery.id;
        link.fit(&mut delivery.parcel);
        let texts = match delivery.parts.take() {
            Some(texts) => texts,
            None => self.split(link, &delivery).await?,
        };
        let parts = parts(&delivery, texts);
        let wait = delivery.not_before.and_then(|time| (time - Utc::now()).to_std().ok());
        // A longer one was stored while the clock was wrong.
        if let Some(wait) = wait.filter(|wait| *wait <= LONGEST_HOLD) {
            self.hold(chat, wait);
        }
        let mut last = None;
        for (index, part) in parts.iter().enumerate().skip(delivery.parts_sent as usize) {
            let message = match self.send_part(link, chat, &mut delivery, part).await? {
                Ok(message) => message,
                Err(Dead::Parked(reason)) => return self.park(&delivery, reason).await,
                Err(Dead::Doubted) => break,
                Err(Dead::Dropped) => return Some(()),
                Err(Dead::Moved(to)) => {
                    let (from, moved) = (chat.clone(), ChatKey { chat: to.clone(), ..chat.clone() });
                    self.persistently(move |store| store.move_chat(&from, &to)).await?;
                    self.wake_chat(moved);
                    return Some(());
                }
            };
            let has_replaced = delivery.replaces.as_ref() == Some(&message);
            let unused = delivery.replaces.take().filter(|_| !has_replaced);
            // Where nothing can be edited, a settled question stays as it was.
            delivery.parcel.removes.extend(unused.filter(|_| link.adapter.capabilities().edits));
            if index + 1 < parts.len() || !delivery.parcel.removes.is_empty() {
                self.persistently(move |store| store.part_sent(id, &message, has_replaced)).await?;
                (delivery.parts_sent, delivery.begun, delivery.doubtful) =
                    (delivery.parts_sent + 1, false, false);
            } else {
                last = Some(message);
            }
        }
        delivery.parcel.removes.extend(delivery.replaces.take().filter(|_| parts.is_empty()));
        for message in &delivery.parcel.removes {
            self.remove(link, &delivery.parcel.to, message).await?;
        }
        self.persistently(move |store| store.parcel_sent(id, last.as_ref())).await?;
        self.release_files(&delivery.parcel).await
    }

    async fn release_files(&self, parcel: &Parcel) -> Option<()> {
        if parcel.files.is_empty() {
            return Some(());
        }
        let (spool, files) = (self.media.spool.clone(), parcel.files.clone());
        tokio::task::spawn_blocking(move || spool.release(&files)).await.ok()
    }

    /// A leftover is not worth holding up the chat for long.
    async fn remove(&self, link: &Link, from: &Address, message: &MessageId) -> Option<()> {
        let (chat, mut backoff) = (ChatKey::from(from), Backoff::default());
        for _ in 0..MOST_REFUSALS {
            self.shutdown.run_until_cancelled(self.until_clear(link, &chat)).await??;
            match link.adapter.signal(from, &Signal::Delete(message.clone())).await {
                Err(SendError::RateLimited(wait)) => self.hold(&chat, wait),
                Err(SendError::NotSent(_) | SendError::Unconfirmed(_)) => self.pause(backoff.wait()).await?,
                Ok(()) | Err(SendError::Refused(_) | SendError::Unauthorized(_) | SendError::Moved(_)) => {
                    break;
                }
            }
        }
        Some(())
    }

    async fn split(&self, link: &Link, delivery: &Delivery) -> Option<Vec<String>> {
        let markdown = self.conversations.workshop.secrets.mask(&delivery.parcel.markdown).into_owned();
        let limit = link.adapter.capabilities().max_text.saturating_sub(REPEAT_MARK.len());
        let (id, adapter) = (delivery.id, link.adapter.clone());
        if markdown.len() <= limit / 4 {
            return Some(split(&markdown, limit, &|text| adapter.measure(text)));
        }
        self.persistently(move |store| {
            let texts = split(&markdown, limit, &|text| adapter.measure(text));
            if texts.len() > 1 {
                store.save_parts(id, &texts)?;
            }
            Ok(texts)
        })
        .await
    }

    /// Tries until the part has arrived or never will. `None` at shutdown.
    async fn send_part(
        &self,
        link: &Link,
        chat: &ChatKey,
        delivery: &mut Delivery,
        part: &Outgoing,
    ) -> Option<Result<MessageId, Dead>> {
        let (id, mut backoff, mut refusals) = (delivery.id, Backoff::default(), 0);
        let mut patience = Patience::default();
        loop {
            if delivery.doubtful && delivery.parcel.at_most_once && !link.adapter.capabilities().read_back {
                return Some(Err(Dead::Doubted));
            }
            // What is marked as begun goes out even at shutdown, or it would come back marked as a repeat.
            if !delivery.begun || link.is_rejected() || self.held_until(chat).is_some() {
                self.shutdown.run_until_cancelled(self.until_clear(link, chat)).await??;
            }
            if !delivery.begun && !self.persistently(move |store| store.begin_send(id)).await? {
                return Some(Err(Dead::Dropped));
            }
            let mut follows = Vec::new();
            if delivery.doubtful {
                let chat = chat.clone();
                follows = self.persistently(move |store| store.messages_up_to(id, &chat)).await?;
            }
            let outcome = attempt(link, delivery, part, follows).await;
            link.connection.count_send(outcome.as_ref().err());
            let error = match outcome {
                Ok(message) => return Some(Ok(message)),
                Err(error) => error,
            };
            let mut wait = backoff.wait();
            let mut setback = Setback {
                error: link.without_private_ids(error.to_string()),
                doubtful: delivery.doubtful,
                not_before: None,
            };
            match error {
                SendError::RateLimited(asked) => {
                    wait = wait.max(asked.min(LONGEST_HOLD));
                    setback.not_before = Some(Utc::now() + wait);
                    self.hold(chat, wait);
                }
                SendError::NotSent(_) => {}
                SendError::Unconfirmed(_) => setback.doubtful = true,
                SendError::Unauthorized(problem) => link.reject(problem),
                SendError::Moved(to) if to != chat.chat => return Some(Err(Dead::Moved(to))),
                SendError::Refused(_) | SendError::Moved(_) => refusals += 1,
            }
            if refusals == MOST_REFUSALS || !patience.allows(wait) {
                return Some(Err(Dead::Parked(setback.error)));
            }
            tracing::warn!(
                parcel = id.0,
                "{}: a send is tried again in {wait:.1?}: {}",
                link.platform,
                setback.error
            );
            link.note_error(format!("a send failed: {}", setback.error));
            (delivery.begun, delivery.doubtful) = (false, setback.doubtful);
            self.persistently(move |store| store.send_failed(id, &setback)).await?;
            self.pause(wait).await?;
        }
    }

    async fn park(&self, delivery: &Delivery, reason: String) -> Option<()> {
        let Delivery { id, parcel, .. } = delivery;
        tracing::error!(parcel = id.0, "{}: a message is parked: {reason}", parcel.to.platform);
        self.link(&parcel.to.platform)?.note_error(format!("a message is parked: {reason}"));
        let notice = format!("{UNDELIVERED} ({}).", text::literal(&text::one_line(&reason, 200)));
        let notice = (!parcel.markdown.starts_with(UNDELIVERED))
            .then(|| Parcel::new(parcel.to.clone(), parcel.scope.clone(), notice));
        let id = *id;
        self.persistently(move |store| store.park_parcel(id, &reason, notice.as_ref())).await?;
        let (jobs, parcel) = (self.jobs.clone(), parcel.clone());
        self.persistently(move |_| jobs.undelivered(id, &parcel)).await
    }

    pub(super) fn hold(&self, chat: &ChatKey, length: Duration) {
        let until = Instant::now() + length.min(LONGEST_HOLD);
        self.holds.entry(chat.clone()).and_modify(|held| *held = until.max(*held)).or_insert(until);
    }

    pub(super) fn held_until(&self, chat: &ChatKey) -> Option<Instant> {
        self.holds.get(chat).map(|until| *until).filter(|until| *until > Instant::now())
    }

    /// `None` once a reload has replaced the adapter.
    async fn until_clear(&self, link: &Link, chat: &ChatKey) -> Option<()> {
        let clear = async {
            link.connection.until(|state| state != State::Rejected).await;
            while let Some(until) = self.held_until(chat) {
                tokio::time::sleep_until(until).await;
            }
        };
        link.connection.retired.run_until_cancelled(clear).await
    }
}

async fn attempt(
    link: &Link,
    delivery: &Delivery,
    part: &Outgoing,
    follows: Vec<MessageId>,
) -> Result<MessageId, SendError> {
    let (adapter, to) = (&link.adapter, &delivery.parcel.to);
    if let Some(message) = delivery
        .replaces
        .as_ref()
        .filter(|_| delivery.parts_sent == 0 && part.file.is_none() && adapter.capabilities().edits)
    {
        // An edit can be repeated freely.
        match adapter.edit(to, message, part).await {
            Err(SendError::Refused(_)) => {}
            outcome => return outcome.map(|()| message.clone()),
        }
    }
    let mut may_repeat = delivery.doubtful;
    if may_repeat && adapter.capabilities().read_back {
        match adapter.find_sent(to, &Outgoing { follows, ..part.clone() }).await {
            Ok(Some(message)) => return Ok(message),
            Ok(None) => may_repeat = false,
            // The bot may be allowed to write where it cannot read.
            Err(SendError::Refused(_)) if !delivery.parcel.at_most_once => {}
            Err(error) => return Err(error),
        }
    }
    if may_repeat {
        return adapter
            .send(to, &Outgoing { markdown: format!("{REPEAT_MARK}{}", part.markdown), ..part.clone() })
            .await;
    }
    adapter.send(to, part).await
}

fn parts(delivery: &Delivery, texts: Vec<String>) -> Vec<Outgoing> {
    let Delivery { id, parcel, created_at, .. } = delivery;
    let mut parts: Vec<Outgoing> =
        texts.into_iter().map(|markdown| Outgoing { markdown, ..Outgoing::default() }).collect();
    if let Some(last) = parts.last_mut() {
        last.buttons = parcel.buttons.clone();
    }
    parts
        .extend(parcel.files.iter().map(|file| Outgoing { file: Some(file.clone()), ..Outgoing::default() }));
    for (index, part) in parts.iter_mut().enumerate() {
        part.reply_to = parcel.reply_to.clone().filter(|_| index == 0);
        // One answer rings once.
        part.quiet = parcel.quiet || index > 0;
        part.nonce = format!("{:x}-{:x}-{index:x}", created_at.timestamp(), id.0);
        part.queued_at = created_at.timestamp_millis();
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_given_up_at_its_first_failure_after_24_hours() {
        // The waits that each failure calls for, in seconds, and how many of them are sat out.
        for (waits, allowed) in [([86_399, 1, 1], 2), ([86_400, 1, 1], 1), ([1, 86_400, 1], 2)] {
            let mut patience = Patience::default();
            let allows = |wait: &&u64| patience.allows(Duration::from_secs(**wait));
            assert_eq!(waits.iter().take_while(allows).count(), allowed, "{waits:?}");
        }
    }
}
