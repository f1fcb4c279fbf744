//! A session's history and its frozen prompt.

use petasos_adapter::Post;
use rusqlite::{Connection, Row, params};
use serde::Serialize;

use super::columns::{Columns, Json, Sql, now};
use super::{Commit, Session, Store, StoreError};
use crate::domain::{ExitReason, Image, Message, Reply, SessionId, Speaker, Timestamp, ToolCall, TurnId};

pub(super) struct Typed<'a> {
    pub(super) speaker: String,
    pub(super) post: &'a Post,
    pub(super) opens_turn: bool,
}

/// What `/undo` took out of the history.
#[derive(Debug, Default)]
pub(crate) struct Undone {
    pub(crate) requests: Vec<Post>,
    pub(crate) tools: Vec<String>,
}

/// A session with all that happened in it, under Hermes's field names.
#[derive(Serialize)]
pub(crate) struct Transcript {
    #[serde(flatten)]
    session: Session,
    pub(crate) messages: Vec<TranscriptMessage>,
    turns: Vec<TranscriptTurn>,
}

#[derive(Serialize)]
pub(crate) struct TranscriptMessage {
    pub(crate) role: String,
    pub(crate) content: String,
    /// A person wrote it.
    #[serde(skip)]
    pub(crate) typed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tool_calls: Option<Vec<ToolCall>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tool_call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_name: Option<String>,
    pub(crate) active: bool,
    timestamp: Timestamp,
}

#[derive(Serialize)]
struct TranscriptTurn {
    id: TurnId,
    speaker: String,
    exit_reason: Option<ExitReason>,
    error: Option<String>,
    started_at: Timestamp,
    ended_at: Option<Timestamp>,
}

impl Transcript {
    /// What was typed and answered, without tools. `true` marks a person's words.
    pub(crate) fn into_dialogue(self) -> impl Iterator<Item = (bool, String)> {
        let is_said = |message: &TranscriptMessage| {
            message.active && message.tool_call_id.is_none() && !message.content.trim().is_empty()
        };
        self.messages.into_iter().filter(is_said).map(|message| (message.role == "user", message.content))
    }
}

impl Store {
    pub(crate) fn history(&self, session: &Session) -> Result<Vec<Message>, StoreError> {
        self.database.read(|db| {
            db.all(
                "SELECT role, text, images, calls, opaque, call_id, tool FROM messages
                 WHERE session_id = ? AND undone_in IS NULL ORDER BY id",
                [session.id.as_str()],
                |row| self.read_message(row),
            )
        })
    }

    pub(crate) fn prompt(&self, session: &Session, signature: &[u8]) -> Result<Option<String>, StoreError> {
        let sql = "SELECT text FROM prompts WHERE session_id = ? AND signature = ?";
        self.database.read(|db| db.value(sql, params![session.id.as_str(), signature]))
    }

    pub(crate) fn freeze_prompt(
        &self,
        session: &Session,
        signature: &[u8],
        text: &str,
    ) -> Result<(), StoreError> {
        let sql = "INSERT OR REPLACE INTO prompts (session_id, signature, text) VALUES (?, ?, ?)";
        self.database.write(Commit::Unsynced, |db| {
            db.run(sql, params![session.id.as_str(), signature, text]).map(drop)
        })
    }

    /// Takes the last `turns` out of the history, and keeps them for [`Self::redo`]. With `only_of`, it
    /// stops at anyone else's turn. It always stops at a summary, which cannot be taken apart.
    pub(crate) fn undo(
        &self,
        session: &Session,
        turns: u32,
        only_of: Option<&Speaker>,
    ) -> Result<Undone, StoreError> {
        self.database.write(Commit::Synced, |db| {
            self.ensure_idle(db, &session.id)?;
            let openers = db.all(
                "SELECT id, speaker FROM messages WHERE session_id = ?1 AND undone_in IS NULL AND opens_turn
                   AND id > (SELECT ifnull(max(id), 0) FROM messages WHERE session_id = ?1 AND sums_up)
                 ORDER BY id DESC LIMIT ?2",
                params![session.id.as_str(), turns],
                |row| Ok((row.get::<_, i64>("id")?, row.get::<_, Option<String>>("speaker")?)),
            )?;
            let allowed = openers
                .into_iter()
                .take_while(|(_, speaker)| only_of.is_none_or(|own| *speaker == Some(own.handle())));
            let Some((first, _)) = allowed.last() else { return Ok(Undone::default()) };
            let range = params![session.id.as_str(), first];
            let tail = "FROM messages WHERE session_id = ? AND id >= ? AND undone_in IS NULL";
            let undone = Undone {
                requests: db.all(
                    &format!("SELECT typed, post {tail} AND typed IS NOT NULL ORDER BY id"),
                    range,
                    |row| Ok(Post { text: row.get("typed")?, ..row.maybe_json("post")?.unwrap_or_default() }),
                )?,
                tools: db.all(
                    &format!("SELECT DISTINCT tool {tail} AND tool IS NOT NULL"),
                    range,
                    |row| row.get(0),
                )?,
            };
            let revision = revise(db, &session.id)?;
            db.run(
                "UPDATE messages SET undone_in = ? WHERE session_id = ? AND id >= ? AND undone_in IS NULL",
                params![revision, session.id.as_str(), first],
            )?;
            Ok(undone)
        })
    }

    /// Reverses the last undo, unless the conversation has gone on since.
    pub(crate) fn redo(&self, session: &Session) -> Result<bool, StoreError> {
        self.database.write(Commit::Synced, |db| {
            self.ensure_idle(db, &session.id)?;
            revise(db, &session.id)?;
            let restored = db.run(
                "UPDATE messages SET undone_in = NULL WHERE session_id = ?1 AND undone_in = (
                     SELECT max(undone_in) FROM messages WHERE session_id = ?1 AND id > (
                         SELECT ifnull(max(id), 0) FROM messages WHERE session_id = ?1 AND undone_in IS NULL))",
                [session.id.as_str()],
            )?;
            Ok(restored > 0)
        })
    }

    pub(crate) fn transcript(&self, session: Session) -> Result<Transcript, StoreError> {
        self.database.read(|db| {
            let id = [session.id.as_str()];
            let messages = db.all("SELECT * FROM messages WHERE session_id = ? ORDER BY id", id, |row| {
                Ok(TranscriptMessage {
                    role: row.get("role")?,
                    content: row.get::<_, Option<String>>("typed")?.map_or_else(|| row.get("text"), Ok)?,
                    typed: row.get_ref("typed")?.as_str_or_null()?.is_some(),
                    tool_calls: row.maybe_json("calls")?,
                    tool_call_id: row.get("call_id")?,
                    tool_name: row.get("tool")?,
                    active: row.get::<_, Option<i64>>("undone_in")?.is_none(),
                    timestamp: row.time("created_at")?,
                })
            })?;
            let turns = db.all("SELECT * FROM turns WHERE session_id = ? ORDER BY id", id, |row| {
                Ok(TranscriptTurn {
                    id: TurnId(row.get("id")?),
                    speaker: row.get("speaker")?,
                    exit_reason: row.maybe_name("exit_reason")?,
                    error: row.get("error")?,
                    started_at: row.time("started_at")?,
                    ended_at: row.maybe_time("ended_at")?,
                })
            })?;
            Ok(Transcript { session, messages, turns })
        })
    }

    pub(super) fn read_message(&self, row: &Row) -> rusqlite::Result<Message> {
        let text = row.get("text")?;
        Ok(match row.text("role")? {
            "user" => {
                let mut images: Vec<Image> = row.maybe_json("images")?.unwrap_or_default();
                images.iter_mut().for_each(|image| image.path = self.locate(&image.path));
                Message::User { text, images }
            }
            "tool" => Message::ToolResult { call_id: row.get("call_id")?, tool: row.get("tool")?, text },
            _ => Message::Assistant(Reply {
                text,
                calls: row.maybe_json("calls")?.unwrap_or_default(),
                opaque: row.maybe_json("opaque")?,
            }),
        })
    }
}

fn revise(db: &Connection, session: &SessionId) -> Result<u32, StoreError> {
    db.count(
        "UPDATE sessions SET revision = revision + 1 WHERE id = ? RETURNING revision",
        [session.as_str()],
    )
}

pub(super) fn append(
    db: &Connection,
    session: &SessionId,
    turn: TurnId,
    message: &Message,
    typed: Option<Typed>,
) -> Result<(), StoreError> {
    let (role, text, images, call_id, tool) = match message {
        Message::Assistant(reply) => return append_reply(db, session, turn, reply),
        Message::User { text, images } => {
            ("user", text, (!images.is_empty()).then_some(Json(images)), None, None)
        }
        Message::ToolResult { call_id, tool, text } => ("tool", text, None, Some(call_id), Some(tool)),
    };
    let post = typed.as_ref().map(|typed| typed.post);
    let opens_turn = typed.as_ref().is_some_and(|typed| typed.opens_turn);
    db.run(
        "INSERT INTO messages (session_id, turn_id, role, text, images, typed, speaker, post, opens_turn, call_id, tool, created_at)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            session.as_str(),
            turn.0,
            role,
            text,
            images,
            post.map(|post| &post.text),
            typed.as_ref().map(|typed| &typed.speaker),
            post.filter(|post| post.quote.is_some() || !post.attachments.is_empty()).map(Json),
            opens_turn,
            call_id,
            tool,
            now()
        ],
    )
    .map(drop)
}

pub(super) fn append_reply(
    db: &Connection,
    session: &SessionId,
    turn: TurnId,
    reply: &Reply,
) -> Result<(), StoreError> {
    let calls = (!reply.calls.is_empty()).then_some(Json(&reply.calls));
    db.run(
        "INSERT INTO messages (session_id, turn_id, role, text, calls, opaque, created_at)
         VALUES (?, ?, 'assistant', ?, ?, ?, ?)",
        params![session.as_str(), turn.0, reply.text, calls, reply.opaque.as_ref().map(Json), now()],
    )
    .map(drop)
}
