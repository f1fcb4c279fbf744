//! Sessions and messages a page at a time, for whoever runs the machine. Nothing here is masked.

use petasos_adapter::Post;
use rusqlite::{Row, params};
use serde::Serialize;

use super::columns::{Columns, Sql};
use super::{Session, Store, StoreError, sessions};
use crate::domain::{Scope, Timestamp, ToolCall, TurnId};

#[derive(Serialize)]
pub(crate) struct Page<T, Cursor> {
    pub(crate) data: Vec<T>,
    /// `None` on the last page.
    pub(crate) next: Option<Cursor>,
}

#[derive(Default)]
pub(crate) struct SessionQuery {
    pub(crate) scope: Option<Scope>,
    pub(crate) source: Option<String>,
    /// Part of a title, or the start of an id.
    pub(crate) title: Option<String>,
    pub(crate) offset: u32,
    pub(crate) limit: u32,
}

#[derive(Serialize)]
pub(crate) struct ListedMessage {
    pub(crate) id: i64,
    /// `None` if it was imported, or copied from another session.
    pub(crate) turn_id: Option<TurnId>,
    pub(crate) role: String,
    /// As a person wrote it, if one did.
    pub(crate) content: String,
    pub(crate) speaker: Option<String>,
    /// The names of the files that came with it.
    pub(crate) attachments: Vec<String>,
    pub(crate) tool_calls: Option<Vec<ToolCall>>,
    pub(crate) tool_call_id: Option<String>,
    pub(crate) tool_name: Option<String>,
    /// It stands for messages of the session's parent.
    pub(crate) summary: bool,
    pub(crate) timestamp: Timestamp,
}

impl<T, Cursor> Page<T, Cursor> {
    /// `rows` were read with a limit of one more, which tells whether a page follows.
    pub(super) fn cut(mut rows: Vec<T>, limit: u32, cursor: impl FnOnce(&T) -> Cursor) -> Self {
        let more = rows.len() > limit as usize;
        rows.truncate(limit as usize);
        Self { next: rows.last().filter(|_| more).map(cursor), data: rows }
    }
}

impl Store {
    /// By its whole id, in any scope. Never for a tool or a chat command.
    pub(crate) fn session_named(&self, id: &str) -> Result<Option<Session>, StoreError> {
        self.database.read(|db| db.one("SELECT * FROM sessions WHERE id = ?", [id], sessions::read))
    }

    /// Each scope that has a conversation or a chat, with the chat's name. The owner's comes first.
    pub(crate) fn scopes(&self) -> Result<Vec<(Scope, Option<String>)>, StoreError> {
        let sql = "SELECT scope, max(name) AS name FROM (
                SELECT ?1 AS scope, NULL AS name
                UNION ALL SELECT DISTINCT scope, NULL FROM sessions
                UNION ALL SELECT scope, name FROM chats WHERE scope != ?1)
            GROUP BY scope ORDER BY scope != ?1, scope";
        let read = |row: &Row| Ok((Scope::new(row.text("scope")?), row.get("name")?));
        self.database.read(|db| db.all(sql, [Scope::owner().as_str()], read))
    }

    /// The latest first. The next page is named by its offset.
    pub(crate) fn session_page(&self, query: &SessionQuery) -> Result<Page<Session, u32>, StoreError> {
        // The inner query reads the index alone unless a title is asked for, so an offset is cheap.
        let sql = "SELECT * FROM sessions WHERE rowid IN (
                SELECT rowid FROM sessions INDEXED BY sessions_by_activity
                WHERE (?1 IS NULL OR scope = ?1) AND ifnull(source = ?2, source != 'subagent' OR id IS ?3)
                  AND (?3 IS NULL OR instr(id, ?3) = 1 OR instr(lower(title), lower(?3)))
                ORDER BY active_at DESC, id DESC LIMIT ?4 + 1 OFFSET ?5)
            ORDER BY active_at DESC, id DESC";
        let SessionQuery { scope, source, title, offset, limit } = query;
        let scope = scope.as_ref().map(Scope::as_str);
        let values = params![scope, source, title, limit, offset];
        let rows = self.database.read(|db| db.all(sql, values, sessions::read))?;
        Ok(Page::cut(rows, *limit, |_| offset.saturating_add(*limit)))
    }

    /// The latest of the history before the message `before`, in the order in which they were written.
    pub(crate) fn message_page(
        &self,
        session: &Session,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Page<ListedMessage, i64>, StoreError> {
        let sql = "SELECT id, turn_id, role, ifnull(typed, text) AS content, speaker, post, calls, call_id, tool,
                          sums_up, created_at
                   FROM messages WHERE session_id = ? AND id < ? AND undone_in IS NULL ORDER BY id DESC LIMIT ? + 1";
        let values = params![session.id.as_str(), before.unwrap_or(i64::MAX), limit];
        let rows = self.database.read(|db| db.all(sql, values, read_message))?;
        let mut page = Page::cut(rows, limit, |message| message.id);
        page.data.reverse();
        Ok(page)
    }
}

fn read_message(row: &Row) -> rusqlite::Result<ListedMessage> {
    let post: Post = row.maybe_json("post")?.unwrap_or_default();
    Ok(ListedMessage {
        id: row.get("id")?,
        turn_id: row.get::<_, Option<i64>>("turn_id")?.map(TurnId),
        role: row.get("role")?,
        content: row.get("content")?,
        speaker: row.get("speaker")?,
        attachments: post.attachments.into_iter().map(|file| file.name).collect(),
        tool_calls: row.maybe_json("calls")?,
        tool_call_id: row.get("call_id")?,
        tool_name: row.get("tool")?,
        summary: row.get("sums_up")?,
        timestamp: row.time("created_at")?,
    })
}
