//! The chats in which admitted people have spoken, and what the agent sends to chats unasked.

use std::collections::BTreeMap;

use petasos_adapter::{Address, ChatId, ChatKind, EventKey, MessageId, Platform};
use rusqlite::{Connection, params};

use super::columns::{Columns, Sql, now};
use super::{Commit, Store, StoreError, outbox, people, talk};
use crate::domain::{Envelope, Handle, Parcel, ParcelId, Scope};

#[derive(Clone, Debug)]
pub(crate) struct KnownChat {
    pub(crate) address: Address,
    pub(crate) scope: Scope,
    pub(crate) name: Option<String>,
}

/// How far a parcel has got.
#[derive(Clone, Debug)]
pub(crate) enum Progress {
    Waiting {
        parts_sent: u32,
        doubtful: bool,
        error: Option<String>,
    },
    /// With its last message.
    Sent(Option<MessageId>),
    Parked {
        parts_sent: u32,
        reason: String,
    },
}

impl Default for Progress {
    fn default() -> Self {
        Self::Waiting { parts_sent: 0, doubtful: false, error: None }
    }
}

impl Progress {
    pub(crate) fn has_ended(&self) -> bool {
        !matches!(self, Self::Waiting { .. })
    }
}

impl Store {
    pub(crate) fn progress(&self, id: ParcelId) -> Result<Progress, StoreError> {
        let sql = "SELECT state, parts_sent, begun OR doubtful AS doubtful, message_id, error FROM outbox WHERE id = ?";
        let progress = self.database.read(|db| {
            db.one(sql, [id.0], |row| {
                let (parts_sent, error): (u32, Option<String>) = (row.get("parts_sent")?, row.get("error")?);
                Ok(match row.text("state")? {
                    "sent" => Progress::Sent(row.get::<_, Option<String>>("message_id")?.map(MessageId::new)),
                    "parked" => Progress::Parked { parts_sent, reason: error.unwrap_or_default() },
                    _ => Progress::Waiting { parts_sent, doubtful: row.get("doubtful")?, error },
                })
            })
        })?;
        // Nobody watches a parcel for as long as it takes to be forgotten.
        Ok(progress.unwrap_or(Progress::Sent(None)))
    }

    /// The oldest first.
    pub(crate) fn chats(&self, platform: &Platform) -> Result<Vec<KnownChat>, StoreError> {
        self.database.read(|db| {
            db.all("SELECT * FROM chats WHERE platform = ? ORDER BY first_seen", [platform.as_str()], |row| {
                let chat = ChatId::new(row.text("chat")?);
                Ok(KnownChat {
                    address: Address { platform: platform.clone(), chat, thread: None },
                    scope: Scope::new(row.text("scope")?),
                    name: row.get("name")?,
                })
            })
        })
    }

    /// The known chats and those in which someone was paired, each private one with its person.
    pub(crate) fn chats_with_people(
        &self,
        platform: &Platform,
        among: Option<&[ChatId]>,
    ) -> Result<BTreeMap<ChatId, Option<Handle>>, StoreError> {
        let ids = among.map(|ids| serde_json::Value::from_iter(ids.iter().map(ChatId::as_str)).to_string());
        let is_wanted =
            if ids.is_some() { "chat IN (SELECT value FROM json_each(?2))" } else { "?2 IS NULL" };
        let sql = format!(
            "SELECT chat, account FROM chats WHERE platform = ?1 AND {is_wanted}
            UNION ALL SELECT chat, platform || ':' || user_id FROM pairings INDEXED BY pairings_by_chat
            WHERE platform = ?1 AND role IS NOT NULL AND chat IS NOT NULL AND {is_wanted}"
        );
        let chats = self.database.read(|db| {
            db.all(&sql, params![platform.as_str(), ids], |row| {
                Ok((ChatId::new(row.text("chat")?), row.maybe_name("account")?))
            })
        });
        Ok(chats?.into_iter().collect())
    }

    /// Posts all or none. Each chat's next turn is told what was sent.
    pub(crate) fn post_unprompted(&self, parcels: &[Parcel]) -> Result<Vec<ParcelId>, StoreError> {
        self.database
            .write(Commit::Synced, |db| parcels.iter().map(|parcel| post_unprompted(db, parcel)).collect())
            .inspect(|_| self.news.notify_one())
    }

    /// The first private chat in which an owner spoke.
    pub(crate) fn first_owner_chat(&self, platform: &Platform) -> Result<Option<Address>, StoreError> {
        self.database.read(|db| first_owner_chat(db, platform))
    }

    /// The same, from a store that a full disk keeps shut.
    pub(crate) fn first_owner_chat_unopened(
        &self,
        platform: &Platform,
    ) -> Result<Option<Address>, StoreError> {
        self.database.glance(|db| first_owner_chat(db, platform))
    }
}

fn first_owner_chat(db: &Connection, platform: &Platform) -> Result<Option<Address>, StoreError> {
    db.one(
        "SELECT chat FROM chats WHERE platform = ? AND scope = ? ORDER BY first_seen LIMIT 1",
        [platform.as_str(), Scope::owner().as_str()],
        |row| Ok(Address { platform: platform.clone(), chat: ChatId::new(row.text("chat")?), thread: None }),
    )
}

/// The caller wakes the gateway once its transaction has committed.
pub(super) fn post_unprompted(db: &Connection, parcel: &Parcel) -> Result<ParcelId, StoreError> {
    let id = outbox::post(db, parcel)?;
    let files = parcel.files.iter().map(|file| format!(" [attached: {}]", file.name));
    let text = parcel.markdown.clone() + &files.collect::<String>();
    let event = Some(&event_of(id));
    talk::add(db, talk::Said { address: &parcel.to, event, lane: None, speaker: None, text: text.trim() })?;
    Ok(id)
}

/// What never arrived was not said.
pub(super) fn unsay(db: &Connection, id: ParcelId) -> Result<(), StoreError> {
    db.run("DELETE FROM talk WHERE event = ? AND speaker IS NULL", [event_of(id).as_str()]).map(drop)
}

/// Or one name would stand for two chats.
pub(super) fn moved(db: &Connection, [to, platform, from]: [&str; 3]) -> Result<(), StoreError> {
    db.run("UPDATE OR IGNORE chats SET chat = ? WHERE platform = ? AND chat = ?", [to, platform, from])?;
    db.run(
        "UPDATE OR REPLACE voice_modes SET chat = ? WHERE platform = ? AND chat = ?",
        [to, platform, from],
    )?;
    db.run("DELETE FROM chats WHERE platform = ? AND chat = ?", [platform, from]).map(drop)
}

fn event_of(id: ParcelId) -> EventKey {
    EventKey::new(format_args!("parcel:{}", id.0))
}

pub(super) fn remember(db: &Connection, envelope: &Envelope) -> Result<(), StoreError> {
    // Its channel must take neither a private thread's name nor its scope.
    let Some(origin) = envelope.origin.as_ref().filter(|origin| origin.kind != ChatKind::PrivateThread)
    else {
        return Ok(());
    };
    if origin.kind == ChatKind::Thread {
        people::open_thread(db, &origin.address)?;
    }
    let name = if origin.is_group() { origin.chat_name.as_ref() } else { Some(&envelope.speaker.name) };
    db.run(
        "INSERT INTO chats (platform, chat, scope, name, account, first_seen) VALUES (?, ?, ?, ?, ?, ?)
         ON CONFLICT DO UPDATE SET scope = excluded.scope, name = excluded.name, account = excluded.account
         WHERE scope != excluded.scope OR name IS NOT excluded.name OR account IS NOT excluded.account",
        params![
            origin.address.platform.as_str(),
            origin.address.chat.as_str(),
            envelope.scope.as_str(),
            name,
            (!origin.is_group()).then(|| envelope.speaker.handle()),
            now()
        ],
    )
    .map(drop)
}
