//! Taking in another program's conversations, people and chats, and remembering what came.

mod foreign;

use petasos_adapter::{Platform, UserId};
use rusqlite::{Connection, params};
use sha2::{Digest, Sha256};

pub(crate) use foreign::{ForeignDatabase, ForeignError, copy_database};

use super::columns::{Json, Sql};
use super::{Commit, KnownChat, Session, Store, StoreError, sessions};
use crate::domain::{Handle, Message, Role, Scope, SessionId, SessionKey, Timestamp};

pub(crate) struct ImportedSession {
    pub(crate) session: Session,
    /// A person is in no doubt the author of all its requests.
    pub(crate) speaker: Option<String>,
    /// It goes on in a child.
    pub(crate) compressed: bool,
    /// Changes when the original does.
    pub(crate) version: String,
}

pub(crate) struct ImportedMessage {
    pub(crate) message: Message,
    pub(crate) standing: Standing,
    pub(crate) sums_up: bool,
    pub(crate) at: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Live,
    Undone,
    /// A summary in the same session stands for it. Here it moves to a compressed parent.
    Summarised,
}

/// What an import did with one thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Brought,
    /// It has not changed there since it came, or it was deleted here.
    Passed,
    /// It differs here, and stays so.
    Kept,
}

impl Store {
    pub(crate) fn import_mark(&self, item: &str) -> Result<Option<String>, StoreError> {
        self.database.read(|db| mark(db, item))
    }

    pub(crate) fn set_import_mark(&self, item: &str, value: &str) -> Result<(), StoreError> {
        self.database.write(Commit::Unsynced, |db| set_mark(db, item, value))
    }

    pub(crate) fn was_forgotten(&self, account: &Handle) -> Result<bool, StoreError> {
        Ok(self.import_mark(&forgotten(account))?.is_some())
    }

    /// Also if it has been deleted since.
    pub(crate) fn session_came(&self, id: &SessionId) -> Result<bool, StoreError> {
        Ok(self.import_mark(&format!("session {id}"))?.is_some())
    }

    /// All of it or none. One that came before is replaced only while its history here is as it came.
    pub(crate) fn import_session(
        &self,
        imported: &ImportedSession,
        messages: impl Iterator<Item = ImportedMessage>,
    ) -> Result<Fate, StoreError> {
        let id = imported.session.id.as_str();
        let (item, earlier) = (format!("session {id}"), format!("{id}_earlier"));
        self.database.write(Commit::Unsynced, |db| {
            let marked = mark(db, &item)?;
            match (marked.as_deref().and_then(|mark| mark.split_once(' ')), shape(db, id, &earlier)?) {
                (Some((version, _)), _) if version == imported.version => return Ok(Fate::Passed),
                (Some(_), None) => return Ok(Fate::Passed),
                (Some((_, then)), Some(now)) if then == now => {}
                (_, Some(_)) => return Ok(Fate::Kept),
                (None, None) => {}
            }
            db.run("DELETE FROM messages WHERE session_id IN (?, ?)", [id, &earlier])?;
            put_session(db, id, imported, imported.compressed)?;
            let mut has_earlier = false;
            for message in messages {
                let summarised = message.standing == Standing::Summarised;
                if summarised && !std::mem::replace(&mut has_earlier, true) {
                    put_session(db, &earlier, imported, true)?;
                    db.run("UPDATE sessions SET parent_id = ? WHERE id = ?", [&earlier, id])?;
                }
                put_message(db, if summarised { &earlier } else { id }, &message, &imported.speaker)?;
            }
            db.run(
                "UPDATE sessions SET active_at = max(active_at, ifnull(
                     (SELECT max(created_at) FROM messages WHERE session_id = sessions.id), 0))
                 WHERE id IN (?, ?)",
                [id, &earlier],
            )?;
            let shape = shape(db, id, &earlier)?.unwrap_or_default();
            set_mark(db, &item, &format!("{} {shape}", imported.version)).map(|()| Fate::Brought)
        })
    }

    pub(crate) fn imported_session(&self, id: &SessionId) -> Result<Option<Session>, StoreError> {
        self.database.read(|db| {
            match db.count("SELECT count(*) FROM sessions WHERE id = ?", [id.as_str()])? {
                0 => Ok(None),
                _ => sessions::by_id(db, id).map(Some),
            }
        })
    }

    /// Unlike resuming, this is no activity, so `session_reset` counts from the last message.
    pub(crate) fn import_route(
        &self,
        scope: &Scope,
        key: &SessionKey,
        id: &SessionId,
    ) -> Result<(), StoreError> {
        let sql = "INSERT OR REPLACE INTO routes (scope, key, session_id)
                   SELECT scope, ?2, id FROM sessions WHERE scope = ?1 AND id = ?3";
        self.database
            .write(Commit::Unsynced, |db| db.run(sql, [scope.as_str(), key.as_str(), id.as_str()]).map(drop))
    }

    /// As with an approval, the first person ever paired becomes the owner if one is wanted.
    pub(crate) fn import_pairing(
        &self,
        (platform, user): (&Platform, &UserId),
        name: &str,
        approved_at: Timestamp,
        owner_wanted: bool,
    ) -> Result<(), StoreError> {
        self.database.write(Commit::Unsynced, |db| {
            let first = db.count("SELECT count(*) FROM pairing_guards WHERE ever_approved", [])? == 0;
            let role = if first && owner_wanted { Role::Owner } else { Role::Member };
            db.run(
                "INSERT OR REPLACE INTO pairings (platform, user_id, user_name, role, requested_at, approved_at)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?5)",
                params![platform.as_str(), user.as_str(), name, role.to_string(), approved_at.timestamp_millis()],
            )?;
            let sql = "INSERT INTO pairing_guards (platform, ever_approved) VALUES (?, 1)
                       ON CONFLICT DO UPDATE SET ever_approved = 1";
            db.run(sql, [platform.as_str()]).map(drop)
        })
    }

    /// Once only, and not over one that is known.
    pub(crate) fn import_chat(
        &self,
        chat: &KnownChat,
        account: Option<String>,
        first_seen: Timestamp,
    ) -> Result<Fate, StoreError> {
        let (platform, id) = (chat.address.platform.as_str(), chat.address.chat.as_str());
        let item = format!("chat {platform}:{id}");
        self.database.write(Commit::Unsynced, |db| {
            let sql = "INSERT OR IGNORE INTO chats (platform, chat, scope, name, account, first_seen)
                       VALUES (?, ?, ?, ?, ?, ?)";
            let row =
                params![platform, id, chat.scope.as_str(), chat.name, account, first_seen.timestamp_millis()];
            let is_new = mark(db, &item)?.is_none() && db.run(sql, row)? > 0;
            set_mark(db, &item, "").map(|()| if is_new { Fate::Brought } else { Fate::Passed })
        })
    }

    /// Puts all that came before on the disk.
    pub(crate) fn finish_import(&self) -> Result<(), StoreError> {
        self.database.write(Commit::Synced, |db| set_mark(db, "finished", &super::columns::now().to_string()))
    }
}

/// Stops later imports from bringing anything of theirs. A home that never imported keeps no such trace.
pub(super) fn keep_out(db: &Connection, accounts: &[Handle]) -> Result<(), StoreError> {
    if db.count("SELECT EXISTS (SELECT 1 FROM import_marks)", [])? == 0 {
        return Ok(());
    }
    accounts.iter().try_for_each(|account| set_mark(db, &forgotten(account), ""))
}

fn forgotten(account: &Handle) -> String {
    format!("forgotten {account}")
}

fn mark(db: &Connection, item: &str) -> Result<Option<String>, StoreError> {
    db.value("SELECT mark FROM import_marks WHERE item = ?", [&Sha256::digest(item)[..]])
}

fn set_mark(db: &Connection, item: &str, value: &str) -> Result<(), StoreError> {
    let sql = "INSERT OR REPLACE INTO import_marks (item, mark) VALUES (?, ?)";
    db.run(sql, params![&Sha256::digest(item)[..], value]).map(drop)
}

/// Changes with a turn, an undo or a compression. `None` if there is no such session.
fn shape(db: &Connection, id: &str, earlier: &str) -> Result<Option<String>, StoreError> {
    let sql = "SELECT revision || '/' || (SELECT count(*) FROM messages WHERE session_id IN (?1, ?2))
               FROM sessions WHERE id = ?1";
    db.value(sql, [id, earlier])
}

fn put_session(
    db: &Connection,
    id: &str,
    imported: &ImportedSession,
    compressed: bool,
) -> Result<(), StoreError> {
    let Session { scope, key, source, title, parent, started_at, active_at, .. } = &imported.session;
    db.run(
        "INSERT INTO sessions (id, scope, key, source, title, named, parent_id, revision, compressed, started_at, active_at)
         VALUES (?1, ?2, ?3, ?4, ?5, ?5 IS NOT NULL, (SELECT id FROM sessions WHERE id = ?6 AND scope = ?2), 1, ?7, ?8, ?9)
         ON CONFLICT (id) DO UPDATE SET title = ifnull(title, ?5), revision = revision + 1, compressed = ?7",
        params![
            id,
            scope.as_str(),
            key.as_str(),
            source,
            title,
            parent.as_ref().map(SessionId::as_str),
            compressed,
            started_at.timestamp_millis(),
            active_at.timestamp_millis()
        ],
    )
    .map(drop)
}

fn put_message(
    db: &Connection,
    session: &str,
    ImportedMessage { message, standing, sums_up, at }: &ImportedMessage,
    speaker: &Option<String>,
) -> Result<(), StoreError> {
    let (role, text, calls, call_id, tool) = match message {
        Message::User { text, .. } => ("user", text, None, None, None),
        Message::Assistant(reply) => {
            ("assistant", &reply.text, (!reply.calls.is_empty()).then_some(Json(&reply.calls)), None, None)
        }
        Message::ToolResult { call_id, tool, text } => ("tool", text, None, Some(call_id), Some(tool)),
    };
    let (is_typed, undone_in) = (role == "user" && !sums_up, (*standing == Standing::Undone).then_some(1));
    db.run(
        "INSERT INTO messages (session_id, role, text, typed, speaker, opens_turn, calls, call_id, tool, sums_up, undone_in, created_at)
         VALUES (?1, ?2, ?3, iif(?4, ?3, NULL), iif(?4, ?5, NULL), ?4, ?6, ?7, ?8, ?9, ?10, ?11)",
        params![session, role, text, is_typed, speaker, calls, call_id, tool, sums_up, undone_in, at.timestamp_millis()],
    )
    .map(drop)
}
