//! Typing and receipts: traffic that may be dropped, and so never crowds out a reply.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use petasos_adapter::{Address, MessageId, SendError, Signal, Stage};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::Gateway;
use super::link::Link;
use crate::agent::TurnExit;
use crate::domain::{Envelope, Origin, Parcel};
use crate::store::ChatKey;

/// A faster answer needs no announcement.
const TYPING_DELAY: Duration = Duration::from_millis(300);
const BETWEEN_SIGNS: Duration = Duration::from_millis(100);
/// A sign that would come later than this is dropped.
const LONGEST_DELAY: Duration = Duration::from_secs(3);
const SIGNS_AT_ONCE: usize = 8;

/// Spreads one platform's signs out in time.
pub(super) struct Pacer {
    next_slot: Mutex<Instant>,
    in_flight: Semaphore,
}

impl Default for Pacer {
    fn default() -> Self {
        Self { next_slot: Mutex::new(Instant::now()), in_flight: Semaphore::new(SIGNS_AT_ONCE) }
    }
}

impl Pacer {
    fn reserve(&self) -> Option<Instant> {
        let mut next = self.next_slot.lock();
        let slot = Some(Instant::now().max(*next)).filter(|slot| *slot < Instant::now() + LONGEST_DELAY)?;
        *next = slot + BETWEEN_SIGNS;
        Some(slot)
    }
}

impl Gateway {
    /// Shows typing until the handle is dropped.
    pub(super) fn show_typing(self: &Arc<Self>, envelope: &Envelope) -> Option<AbortOnDropHandle<()>> {
        let Origin { address: to, message, .. } = envelope.origin.clone()?;
        let (gateway, link) = (self.clone(), self.link(&to.platform)?.clone());
        Some(AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(TYPING_DELAY).await;
            if link.adapter.capabilities().shows_stages {
                gateway.sign(&link, &to, &Signal::Stage(message, Stage::Working)).await.ok();
            }
            let Some(renew_every) = link.adapter.capabilities().typing_lasts.map(|lasts| lasts.mul_f64(0.8))
            else {
                return;
            };
            while !matches!(
                gateway.sign(&link, &to, &Signal::Typing).await,
                Err(SendError::Unauthorized(_) | SendError::Refused(_))
            ) {
                tokio::time::sleep(renew_every).await;
            }
        })))
    }

    /// Shows that a message which has to wait was received.
    pub(super) fn show_receipt(self: &Arc<Self>, envelope: &Envelope) {
        self.react(
            envelope,
            Signal::Seen,
            envelope.reply("Got it; I will come to this shortly.").map(Parcel::quiet),
        );
    }

    /// A message that gets no answer is at least marked as read.
    pub(super) fn show_end(self: &Arc<Self>, envelope: &Envelope, exit: &TurnExit) {
        let Some(origin) = &envelope.origin else { return };
        if self.link(&origin.address.platform).is_some_and(|link| link.adapter.capabilities().shows_stages) {
            let stage = if exit.problem().is_some() { Stage::Failed } else { Stage::Done };
            self.react(envelope, |message| Signal::Stage(message, stage), None);
        } else if matches!(exit, TurnExit::NothingToSay(_)) {
            self.react(envelope, Signal::Seen, None);
        }
    }

    fn react(
        self: &Arc<Self>,
        envelope: &Envelope,
        signal: impl FnOnce(MessageId) -> Signal,
        otherwise: Option<Parcel>,
    ) {
        let Some(origin) = envelope.origin.clone() else { return };
        let Some(link) = self.link(&origin.address.platform).cloned() else { return };
        let (gateway, signal) = (self.clone(), signal(origin.message));
        self.in_background(async move {
            let outcome = gateway.sign(&link, &origin.address, &signal).await;
            if let (Err(SendError::Refused(_)), Some(parcel)) = (outcome, otherwise) {
                gateway.persistently(move |store| store.post(&parcel)).await;
            }
        });
    }

    /// Leave to make one request that could be dropped.
    pub(super) async fn spare_slot<'a>(&self, link: &'a Link, chat: &ChatKey) -> Option<SemaphorePermit<'a>> {
        tokio::time::sleep_until(link.connection.pacer.reserve()?).await;
        link.connection
            .pacer
            .in_flight
            .try_acquire()
            .ok()
            .filter(|_| !link.is_rejected() && self.held_until(chat).is_none())
    }

    /// A sign that is dropped counts as sent.
    async fn sign(&self, link: &Link, to: &Address, signal: &Signal) -> Result<(), SendError> {
        let chat = ChatKey::from(to);
        let Some(_slot) = self.spare_slot(link, &chat).await else { return Ok(()) };
        link.adapter.signal(to, signal).await.inspect_err(|error| match error {
            SendError::RateLimited(wait) => self.hold(&chat, *wait),
            SendError::Unauthorized(problem) => link.note_error(problem.clone()),
            _ => tracing::debug!("{}: a sign was not shown: {error}", link.platform),
        })
    }
}
