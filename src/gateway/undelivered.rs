//! What the operator can do with messages that wait or are parked. Every call blocks.

use serde_json::{Value, json};

use super::media::Spool;
use crate::config::Home;
use crate::domain::ParcelId;
use crate::store::{Store, StoreError, Undelivered};

/// Displays as a clause about the message.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("is not in the outbox. See `petasos outbox list`")]
    Unknown,
    #[error("has a file that is no longer kept: drop it, and send the file anew")]
    FileGone,
    #[error("is not parked, and is being tried already")]
    NotParked,
    #[error("has been sent meanwhile")]
    Sent,
}

/// At most `limit` parked and `limit` waiting messages, and how many are left out.
pub(crate) fn list(store: &Store, limit: u32) -> Result<(Vec<Undelivered>, u32), StoreError> {
    let mut messages = store.parked(limit)?;
    messages.extend(store.waiting_parcels(limit)?);
    let queues = store.queues()?;
    let more = (queues.parked + queues.outbox).saturating_sub(messages.len() as u32);
    Ok((messages, more))
}

/// The caller wakes the gateway.
pub(crate) fn retry(store: &Store, id: ParcelId) -> Result<Result<(), Refusal>, StoreError> {
    let Some(message) = store.undelivered(id)? else { return Ok(Err(Refusal::Unknown)) };
    // The files go last and in order, so a missing last one has not been sent.
    if message.parked && message.parcel.files.last().is_some_and(|file| !file.path.exists()) {
        return Ok(Err(Refusal::FileGone));
    }
    Ok(store.retry_parcel(id)?.then_some(()).ok_or(Refusal::NotParked))
}

pub(crate) fn give_up(store: &Store, home: &Home, id: ParcelId) -> Result<Result<(), Refusal>, StoreError> {
    let Some(message) = store.undelivered(id)? else { return Ok(Err(Refusal::Unknown)) };
    let dropped = store.drop_parcel(id)?;
    Spool::new(home).release(&message.parcel.files);
    Ok(dropped.then_some(()).ok_or(Refusal::Sent))
}

pub(crate) fn state(message: &Undelivered) -> &'static str {
    if message.parked { "parked" } else { "waiting" }
}

pub(crate) fn as_json(message: &Undelivered) -> Value {
    let parcel = &message.parcel;
    json!({
        "id": message.id,
        "state": state(message),
        "platform": parcel.to.platform,
        "chat_id": parcel.to.chat,
        "thread_id": parcel.to.thread,
        "text": parcel.markdown,
        "files": parcel.files.iter().map(|file| &file.name).collect::<Vec<_>>(),
        "parts_sent": message.parts_sent,
        "reason": message.reason,
        "created_at": message.created_at,
    })
}
