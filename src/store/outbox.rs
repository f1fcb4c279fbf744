//! The outbox: parcels that no platform has confirmed yet.
//!
//! A part is marked as begun before it is sent, so after a crash we know which one may have arrived.

use petasos_adapter::{Address, ChatId, MessageId, Platform};
use rusqlite::{Connection, Row, params};

use super::columns::{Columns, Json, Sql, now};
use super::{Commit, Store, StoreError};
use crate::domain::{Parcel, ParcelId, Replaces, Timestamp, TurnId};

/// A chat with all its threads: platforms keep order and count rates at this level.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ChatKey {
    pub(crate) platform: Platform,
    pub(crate) chat: ChatId,
}

impl From<&Address> for ChatKey {
    fn from(address: &Address) -> Self {
        Self { platform: address.platform.clone(), chat: address.chat.clone() }
    }
}

/// A parcel, and how far it has got.
#[derive(Clone, Debug)]
pub(crate) struct Delivery {
    pub(crate) id: ParcelId,
    pub(crate) parcel: Parcel,
    pub(crate) replaces: Option<MessageId>,
    pub(crate) parts: Option<Vec<String>>,
    pub(crate) parts_sent: u32,
    pub(crate) begun: bool,
    pub(crate) doubtful: bool,
    pub(crate) not_before: Option<Timestamp>,
    pub(crate) created_at: Timestamp,
}

/// A send that will be tried again.
#[derive(Clone, Debug)]
pub(crate) struct Setback {
    pub(crate) error: String,
    pub(crate) doubtful: bool,
    pub(crate) not_before: Option<Timestamp>,
}

impl Store {
    /// A gateway in this process sends it at once.
    pub(crate) fn post(&self, parcel: &Parcel) -> Result<ParcelId, StoreError> {
        self.database.write(Commit::Synced, |db| post(db, parcel)).inspect(|_| self.news.notify_one())
    }

    /// Call once, before any send: what an earlier gateway began may have arrived.
    pub(crate) fn doubt_begun_sends(&self) -> Result<(), StoreError> {
        let sql = "UPDATE outbox SET doubtful = doubtful OR begun, begun = 0 WHERE state = 'waiting'";
        self.database.write(Commit::Unsynced, |db| db.run(sql, []).map(drop))
    }

    pub(crate) fn waiting_chats(&self) -> Result<Vec<ChatKey>, StoreError> {
        self.database.read(|db| {
            db.all("SELECT DISTINCT platform, chat FROM outbox WHERE state = 'waiting'", [], |row| {
                Ok(ChatKey {
                    platform: Platform::new(row.text("platform")?),
                    chat: ChatId::new(row.text("chat")?),
                })
            })
        })
    }

    pub(crate) fn next_delivery(&self, chat: &ChatKey) -> Result<Option<Delivery>, StoreError> {
        self.database.read(|db| {
            db.one(
                "SELECT *, (SELECT message_id FROM outbox AS earlier WHERE id = outbox.parcel ->> '$.replaces.parcel') AS earlier
                 FROM outbox WHERE platform = ? AND chat = ? AND state = 'waiting' ORDER BY id LIMIT 1",
                [chat.platform.as_str(), chat.chat.as_str()],
                |row| {
                    let parcel = self.read_parcel(row)?;
                    Ok(Delivery {
                        id: ParcelId(row.get("id")?),
                        replaces: match &parcel.replaces {
                            Some(Replaces::Message(message)) => Some(message.clone()),
                            _ => row.get::<_, Option<String>>("earlier")?.map(MessageId::new),
                        },
                        parcel,
                        parts: row.maybe_json("parts")?,
                        parts_sent: row.get("parts_sent")?,
                        begun: row.get("begun")?,
                        doubtful: row.get("doubtful")?,
                        not_before: row.maybe_time("not_before")?,
                        created_at: row.time("created_at")?,
                    })
                },
            )
        })
    }

    /// The latest messages that this parcel and those shortly before it have put in its chat.
    pub(crate) fn messages_up_to(&self, id: ParcelId, chat: &ChatKey) -> Result<Vec<MessageId>, StoreError> {
        let sql =
            "SELECT message_id FROM outbox WHERE id BETWEEN ?1 - 10000 AND ?1 AND platform = ?2 AND chat = ?3
                   AND message_id IS NOT NULL ORDER BY id DESC LIMIT 16";
        self.database.read(|db| {
            db.all(sql, params![id.0, chat.platform.as_str(), chat.chat.as_str()], |row| {
                Ok(MessageId::new(row.text("message_id")?))
            })
        })
    }

    pub(super) fn read_parcel(&self, row: &Row) -> rusqlite::Result<Parcel> {
        let mut parcel: Parcel = row.json("parcel")?;
        parcel.to.chat = ChatId::new(row.text("chat")?);
        parcel.files.iter_mut().for_each(|file| file.path = self.locate(&file.path));
        Ok(parcel)
    }

    /// Fixes the split, so that a restart continues at the same place in the text.
    pub(crate) fn save_parts(&self, id: ParcelId, parts: &[String]) -> Result<(), StoreError> {
        let sql = "UPDATE outbox SET parts = ? WHERE id = ?";
        self.database.write(Commit::Synced, |db| db.run(sql, params![Json(parts), id.0]).map(drop))
    }

    /// `false` if the operator has dropped it.
    pub(crate) fn begin_send(&self, id: ParcelId) -> Result<bool, StoreError> {
        let sql = "UPDATE outbox SET begun = 1 WHERE id = ? AND state = 'waiting'";
        self.database.write(Commit::Synced, |db| Ok(db.run(sql, [id.0])? > 0))
    }

    /// If a power loss undoes this, the part counts as doubtful, which is the safe side.
    ///
    /// A message that the part `has_replaced` is forgotten, or a restart would remove it as unused.
    pub(crate) fn part_sent(
        &self,
        id: ParcelId,
        message: &MessageId,
        has_replaced: bool,
    ) -> Result<(), StoreError> {
        let sql = "UPDATE outbox SET parts_sent = parts_sent + 1, message_id = ?, begun = 0, doubtful = 0,
                       error = NULL, not_before = NULL,
                       parcel = iif(?, json_set(parcel, '$.replaces', NULL), parcel) WHERE id = ?";
        self.database.write(Commit::Unsynced, |db| {
            db.run(sql, params![message.as_str(), has_replaced, id.0]).map(drop)
        })
    }

    /// As [`Self::part_sent`], for the last thing that a parcel does.
    pub(crate) fn parcel_sent(&self, id: ParcelId, message: Option<&MessageId>) -> Result<(), StoreError> {
        let sql = "UPDATE outbox SET state = 'sent', parcel = NULL, parts = NULL, error = NULL,
                       message_id = ifnull(?, message_id), ended_at = ? WHERE id = ?";
        self.database.write(Commit::Unsynced, |db| {
            db.run(sql, params![message.map(MessageId::as_str), now(), id.0]).map(drop)
        })
    }

    pub(crate) fn send_failed(&self, id: ParcelId, setback: &Setback) -> Result<(), StoreError> {
        self.database.write(Commit::Unsynced, |db| {
            db.run(
                "UPDATE outbox SET begun = 0, doubtful = ?, error = ?, not_before = ? WHERE id = ?",
                params![
                    setback.doubtful,
                    setback.error,
                    setback.not_before.map(|time| time.timestamp_millis()),
                    id.0
                ],
            )
            .map(drop)
        })
    }

    /// Gives up on a parcel, which stays stored with the reason.
    pub(crate) fn park_parcel(
        &self,
        id: ParcelId,
        reason: &str,
        notice: Option<&Parcel>,
    ) -> Result<(), StoreError> {
        self.database.write(Commit::Synced, |db| {
            let sql = "UPDATE outbox SET state = 'parked', begun = 0, error = ?, ended_at = ? WHERE id = ?";
            db.run(sql, params![reason, now(), id.0])?;
            super::chats::unsay(db, id)?;
            notice.into_iter().try_for_each(|notice| post_unless_waiting(db, notice))
        })
    }

    pub(crate) fn move_chat(&self, from: &ChatKey, to: &ChatId) -> Result<(), StoreError> {
        let sql =
            "UPDATE outbox SET chat = ?, begun = 0 WHERE platform = ? AND chat = ? AND state = 'waiting'";
        let names = [to.as_str(), from.platform.as_str(), from.chat.as_str()];
        self.database
            .write(Commit::Synced, |db| db.run(sql, names).and_then(|_| super::chats::moved(db, names)))
    }
}

pub(super) fn post(db: &Connection, parcel: &Parcel) -> Result<ParcelId, StoreError> {
    insert(db, parcel, None, false)
}

/// For a gateway that is about to send: the first in line is marked as begun, which saves a sync.
pub(super) fn post_begun(db: &Connection, parcel: &Parcel, turn: Option<TurnId>) -> Result<(), StoreError> {
    let first = waiting(db, &parcel.to)? == 0;
    insert(db, parcel, turn, first).map(drop)
}

pub(super) fn waiting(db: &Connection, to: &Address) -> Result<u32, StoreError> {
    let sql = "SELECT count(*) FROM outbox WHERE platform = ? AND chat = ? AND state = 'waiting'";
    db.count(sql, [to.platform.as_str(), to.chat.as_str()])
}

/// For notices that one copy covers.
pub(super) fn post_unless_waiting(db: &Connection, parcel: &Parcel) -> Result<(), StoreError> {
    let copies = db.count(
        "SELECT count(*) FROM outbox WHERE platform = ? AND chat = ? AND state = 'waiting' AND parcel ->> 'markdown' = ?",
        [parcel.to.platform.as_str(), parcel.to.chat.as_str(), &parcel.markdown],
    )?;
    if copies == 0 { post(db, parcel).map(drop) } else { Ok(()) }
}

fn insert(
    db: &Connection,
    parcel: &Parcel,
    turn: Option<TurnId>,
    begun: bool,
) -> Result<ParcelId, StoreError> {
    db.run(
        "INSERT INTO outbox (platform, chat, scope, turn_id, parcel, begun, created_at) VALUES (?, ?, ?, ?, ?, ?, ?)",
        params![
            parcel.to.platform.as_str(),
            parcel.to.chat.as_str(),
            parcel.scope.as_str(),
            turn.map(|turn| turn.0),
            Json(parcel),
            begun,
            now(),
        ],
    )?;
    Ok(ParcelId(db.last_insert_rowid()))
}
