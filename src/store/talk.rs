//! What was lately said in a chat outside a conversation: others' talk in a group, and whatever the
//! agent sent there unasked.

use petasos_adapter::{Address, EventKey};
use rusqlite::{Connection, params};

use super::columns::{Columns, Sql, now};
use super::{Commit, Store, StoreError, Turn};
use crate::domain::{Envelope, Letter, SessionKey, Speaker, Timestamp, text};

/// For each chat or thread.
const MOST_REMARKS: u32 = 30;
const LONGEST_REMARK: usize = 4000;

#[derive(Clone, Debug)]
pub(crate) struct Remark {
    id: i64,
    /// `None` is the agent.
    pub(crate) name: Option<String>,
    pub(crate) text: String,
    pub(crate) at: Timestamp,
}

pub(super) struct Said<'a> {
    pub(super) address: &'a Address,
    pub(super) event: Option<&'a EventKey>,
    pub(super) lane: Option<&'a SessionKey>,
    pub(super) speaker: Option<&'a Speaker>,
    pub(super) text: &'a str,
}

impl Store {
    /// Keeps a group's message that was not for the agent.
    pub(crate) fn overhear(&self, event: &EventKey, letter: &Letter) -> Result<(), StoreError> {
        self.database.write(Commit::Unsynced, |db| hear(db, event, None, letter))
    }

    pub(crate) fn was_overheard(&self, address: &Address, event: &EventKey) -> Result<bool, StoreError> {
        let sql = "SELECT count(*) FROM talk WHERE address = ? AND event = ? AND lane IS NULL";
        self.database.read(|db| Ok(db.count(sql, [&address.to_string(), event.as_str()])? > 0))
    }

    /// What the turn's lane has not been told yet, oldest first. A thread's first turn also gets the
    /// talk of its channel.
    pub(crate) fn unheard_talk(&self, turn: &Turn) -> Result<Vec<Remark>, StoreError> {
        let Some(origin) = &turn.envelope.origin else { return Ok(Vec::new()) };
        let channel = Address { thread: None, ..origin.address.clone() };
        let channel = (origin.kind == petasos_adapter::ChatKind::Thread
            || origin.kind == petasos_adapter::ChatKind::Channel)
            .then(|| channel.to_string())
            .filter(|_| turn.session.revision == 0);
        self.database.read(|db| {
            db.all(
                "SELECT * FROM talk WHERE address IN (?1, ?2) AND lane IS NOT ?3
                   AND id > ifnull((SELECT up_to FROM talk_read WHERE lane = ?3), 0) ORDER BY id",
                params![origin.address.to_string(), channel, turn.lane.as_str()],
                |row| {
                    Ok(Remark {
                        id: row.get("id")?,
                        name: row.get("name")?,
                        text: row.get("text")?,
                        at: row.time("at")?,
                    })
                },
            )
        })
    }

    /// Whether a conversation has been opened under `lane`, or is about to be.
    pub(crate) fn lane_is_known(&self, envelope: &Envelope, lane: &SessionKey) -> Result<bool, StoreError> {
        let sql = "SELECT EXISTS (SELECT 1 FROM routes WHERE scope = ?1 AND key = ?2)
                       OR EXISTS (SELECT 1 FROM inbox WHERE lane = ?2 AND letter IS NOT NULL)
                       OR EXISTS (SELECT 1 FROM sessions WHERE scope IN (?1, ?3) AND key = ?2)";
        // An imported thread is still in a scope of its own.
        let thread = envelope.origin.as_ref().map(|origin| crate::domain::Scope::thread(&origin.address));
        let names =
            params![envelope.scope.as_str(), lane.as_str(), thread.as_ref().map(|scope| scope.as_str())];
        self.database.read(|db| Ok(db.count(sql, names)? > 0))
    }
}

pub(super) fn hear(
    db: &Connection,
    event: &EventKey,
    lane: Option<&SessionKey>,
    letter: &Letter,
) -> Result<(), StoreError> {
    let Some(origin) = letter.envelope.origin.as_ref().filter(|origin| origin.is_group()) else {
        return Ok(());
    };
    let files = letter.post.attachments.iter().map(|attachment| format!(" [attached: {}]", attachment.name));
    let text = letter.post.text.clone() + &files.collect::<String>();
    add(
        db,
        Said {
            address: &origin.address,
            event: Some(event),
            lane,
            speaker: Some(&letter.envelope.speaker),
            text: &text,
        },
    )
}

pub(super) fn add(db: &Connection, said: Said) -> Result<(), StoreError> {
    let address = said.address.to_string();
    db.run(
        "INSERT OR IGNORE INTO talk (address, event, lane, speaker, name, text, at) VALUES (?, ?, ?, ?, ?, ?, ?)",
        params![
            address,
            said.event.map(EventKey::as_str),
            said.lane.map(SessionKey::as_str),
            said.speaker.map(Speaker::handle),
            said.speaker.map(|speaker| &speaker.name),
            text::shorten(said.text, LONGEST_REMARK),
            now(),
        ],
    )?;
    let trim = "DELETE FROM talk WHERE id IN (SELECT id FROM talk WHERE address = ? ORDER BY id DESC LIMIT -1 OFFSET ?)";
    db.run(trim, params![address, MOST_REMARKS]).map(drop)
}

pub(super) fn mark_heard(db: &Connection, lane: &SessionKey, heard: &[Remark]) -> Result<(), StoreError> {
    let sql = "INSERT OR REPLACE INTO talk_read (lane, up_to) VALUES (?, ?)";
    heard.last().map_or(Ok(()), |last| db.run(sql, params![lane.as_str(), last.id]).map(drop))
}
