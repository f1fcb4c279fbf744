//! What became of each message of a session: its arrival, its turn, the tools, the end and the delivery.

use std::collections::BTreeMap;

use rusqlite::{Connection, Row, params};
use serde::Serialize;

use super::columns::{Columns, Sql};
use super::listing::Page;
use super::{Session, Store, StoreError};
use crate::domain::{ExitReason, ParcelId, Timestamp, ToolCall, TurnId};

/// Of one turn. Messages that joined it share its trail.
#[derive(Serialize)]
pub(crate) struct Trail {
    turn_id: TurnId,
    speaker: String,
    state: String,
    message_ids: Vec<i64>,
    text: Option<String>,
    /// `None` once the inbox has forgotten it.
    received_at: Option<Timestamp>,
    started_at: Timestamp,
    ended_at: Option<Timestamp>,
    exit_reason: Option<ExitReason>,
    error: Option<String>,
    tools: Vec<ToolUse>,
    deliveries: Vec<Sending>,
}

#[derive(Serialize)]
struct ToolUse {
    id: String,
    name: String,
    arguments: String,
    result: Option<String>,
    called_at: Timestamp,
}

#[derive(Serialize)]
struct Sending {
    id: ParcelId,
    platform: String,
    chat_id: String,
    state: String,
    parts_sent: u32,
    error: Option<String>,
    created_at: Timestamp,
    ended_at: Option<Timestamp>,
}

/// By turn.
type Trails = BTreeMap<i64, Trail>;

impl Store {
    /// The latest first. `excerpt` is given whole texts, so that it can mask them before it cuts them.
    pub(crate) fn trails(
        &self,
        session: &Session,
        before: Option<i64>,
        limit: u32,
        excerpt: &dyn Fn(&str) -> String,
    ) -> Result<Page<Trail, TurnId>, StoreError> {
        let session = session.id.as_str();
        self.database.read(|db| {
            let turns = "SELECT * FROM turns WHERE session_id = ? AND id < ? ORDER BY id DESC LIMIT ? + 1";
            let turns = db.all(turns, params![session, before.unwrap_or(i64::MAX), limit], read_turn)?;
            let Page { data, next } = Page::cut(turns, limit, |trail| trail.turn_id);
            let mut trails: Trails = data.into_iter().map(|trail| (trail.turn_id.0, trail)).collect();
            // The inbox and the outbox have no index by turn, which every turn would pay for. Each is read once.
            let of_page = "IN (SELECT id FROM turns WHERE session_id = ?1 AND id BETWEEN ?2 AND ?3)";
            let messages =
                format!("SELECT * FROM messages WHERE session_id = ?1 AND turn_id {of_page} ORDER BY id");
            fill(db, &messages, session, &mut trails, |trail, row| trail.add_message(row, excerpt))?;
            let letters = format!("SELECT turn_id, received_at FROM inbox WHERE turn_id {of_page} ORDER BY id DESC");
            fill(db, &letters, session, &mut trails, |trail, row| {
                row.maybe_time("received_at").map(|time| trail.received_at = time)
            })?;
            let parcels = format!(
                "SELECT sent.turn_id, id, platform, chat, parts_sent, error, created_at, ended_at,
                        iif(state = 'parked' AND parcel IS NULL, 'dropped', state) AS state
                 FROM (SELECT turn_id, id FROM outbox WHERE turn_id {of_page}
                       UNION SELECT turns.id, value FROM turns JOIN job_runs USING (lane), json_each(job_runs.parcels)
                             WHERE turns.id {of_page}) AS sent
                 CROSS JOIN outbox USING (id) ORDER BY id"
            );
            fill(db, &parcels, session, &mut trails, |trail, row| {
                read_sending(row).map(|sending| trail.deliveries.push(sending))
            })?;
            Ok(Page { data: trails.into_values().rev().collect(), next })
        })
    }
}

/// Adds each row to the trail of its `turn_id`. `sql` takes the session, and the first and last turn.
fn fill(
    db: &Connection,
    sql: &str,
    session: &str,
    trails: &mut Trails,
    add: impl Fn(&mut Trail, &Row) -> rusqlite::Result<()>,
) -> Result<(), StoreError> {
    let (first, last) = (trails.keys().next().copied(), trails.keys().next_back().copied());
    let added = db.all(sql, params![session, first, last], |row| {
        trails.get_mut(&row.get::<_, i64>("turn_id")?).map_or(Ok(()), |trail| add(trail, row))
    });
    added.map(drop)
}

impl Trail {
    fn add_message(&mut self, row: &Row, excerpt: &dyn Fn(&str) -> String) -> rusqlite::Result<()> {
        if let Some(typed) = row.get::<_, Option<String>>("typed")? {
            self.message_ids.push(row.get("id")?);
            self.text.get_or_insert_with(|| excerpt(&typed));
        }
        let called_at = row.time("created_at")?;
        for ToolCall { id, name, arguments } in row.maybe_json::<Vec<_>>("calls")?.unwrap_or_default() {
            self.tools.push(ToolUse { id, name, arguments: excerpt(&arguments), result: None, called_at });
        }
        // Some models use an id again in a later step.
        if let Some(id) = row.get::<_, Option<String>>("call_id")?
            && let Some(tool) = self.tools.iter_mut().rfind(|tool| tool.id == id && tool.result.is_none())
        {
            tool.result = Some(excerpt(row.text("text")?));
        }
        Ok(())
    }
}

fn read_turn(row: &Row) -> rusqlite::Result<Trail> {
    Ok(Trail {
        turn_id: TurnId(row.get("id")?),
        speaker: row.get("speaker")?,
        state: row.get("state")?,
        message_ids: Vec::new(),
        text: None,
        received_at: None,
        started_at: row.time("started_at")?,
        ended_at: row.maybe_time("ended_at")?,
        exit_reason: row.maybe_name("exit_reason")?,
        error: row.get("error")?,
        tools: Vec::new(),
        deliveries: Vec::new(),
    })
}

fn read_sending(row: &Row) -> rusqlite::Result<Sending> {
    Ok(Sending {
        id: ParcelId(row.get("id")?),
        platform: row.get("platform")?,
        chat_id: row.get("chat")?,
        state: row.get("state")?,
        parts_sent: row.get("parts_sent")?,
        error: row.get("error")?,
        created_at: row.time("created_at")?,
        ended_at: row.maybe_time("ended_at")?,
    })
}
