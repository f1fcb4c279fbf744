//! A turn's steps, each stored before its effects. Every write is fenced by the claim.

use petasos_adapter::Post;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::columns::{Columns, Json, Sql, now};
use super::messages::{self, Typed};
use super::{
    Commit, LetterId, Remark, RunEnd, Spend, Store, StoreError, Turn, errands, inbox, outbox, parts, spend,
    talk,
};
use crate::domain::{
    Answer, ExitReason, Letter, Message, Need, Parcel, Reply, SessionId, ToolCall, TurnId, text,
};

const TITLE_LENGTH: usize = 60;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CallState {
    Proposed,
    /// A person was asked about it.
    Answered(Need, Answer),
    /// Found after a crash, its outcome is unknown and it must not run again.
    Started,
    Done(String),
}

pub(crate) struct Ending<'a> {
    pub(crate) reason: ExitReason,
    pub(crate) error: Option<&'a str>,
    /// The turn's last message in the history.
    pub(crate) last_word: &'a Reply,
    pub(crate) spent: &'a [Spend],
    pub(crate) parcels: &'a [Parcel],
    /// If the turn is a job's run.
    pub(crate) run: Option<&'a RunEnd>,
}

impl Store {
    pub(crate) fn unread(&self, turn: &Turn) -> Result<Vec<(LetterId, Letter)>, StoreError> {
        if self.database.read(|db| parts::is_gathering(db, &turn.lane))? {
            self.database.write(Commit::Unsynced, |db| parts::ripen(db, &turn.lane))?;
        }
        self.database.read(|db| inbox::unread(db, turn.id))
    }

    /// Moves a letter into the history. `false` if it has been set aside meanwhile.
    pub(crate) fn record_letter(
        &self,
        turn: &Turn,
        id: LetterId,
        post: &Post,
        message: &Message,
        heard: &[Remark],
    ) -> Result<bool, StoreError> {
        self.journal(turn, Commit::Unsynced, |db| {
            let state = "SELECT state = 'taken' FROM inbox WHERE id = ? AND letter IS NOT NULL";
            let Some(opens_turn) = db.value(state, [id.0])? else { return Ok(false) };
            db.run("UPDATE inbox SET state = 'read', turn_id = ? WHERE id = ?", [turn.id.0, id.0])?;
            messages::append(
                db,
                &turn.session.id,
                turn.id,
                message,
                Some(Typed { speaker: turn.envelope.speaker.handle(), post, opens_turn }),
            )?;
            talk::mark_heard(db, &turn.lane, heard)?;
            if turn.session.title.is_none() {
                db.run(
                    "UPDATE sessions SET title = nullif(?, '') WHERE id = ? AND title IS NULL",
                    [&text::one_line(&post.text, TITLE_LENGTH), turn.session.id.as_str()],
                )?;
            }
            Ok(true)
        })
    }

    /// Adds a message that the gateway wrote for the model.
    pub(crate) fn record_note(&self, turn: &Turn, note: &Message) -> Result<(), StoreError> {
        self.journal(turn, Commit::Unsynced, |db| messages::append(db, &turn.session.id, turn.id, note, None))
    }

    /// Stores a reply that calls tools, with each call as proposed.
    pub(crate) fn record_step(&self, turn: &Turn, reply: &Reply, spent: &[Spend]) -> Result<(), StoreError> {
        self.journal(turn, Commit::Unsynced, |db| {
            messages::append_reply(db, &turn.session.id, turn.id, reply)?;
            for (position, call) in (0u32..).zip(&reply.calls) {
                db.run(
                    "INSERT INTO calls (turn_id, position, call, state) VALUES (?, ?, ?, ?)",
                    params![turn.id.0, position, Json(call), Json(CallState::Proposed)],
                )?;
            }
            db.run("UPDATE turns SET steps = steps + 1, crashes = 0 WHERE id = ?", [turn.id.0])?;
            spend::record(db, &turn.envelope, &turn.session.id, spent)
        })
    }

    /// The calls of the step that is under way, in order.
    pub(crate) fn open_calls(&self, turn: &Turn) -> Result<Vec<(ToolCall, CallState)>, StoreError> {
        self.database.read(|db| open_calls(db, turn.id))
    }

    pub(crate) fn record_call(
        &self,
        turn: &Turn,
        position: usize,
        state: &CallState,
    ) -> Result<(), StoreError> {
        self.journal(turn, Commit::Synced, |db| {
            let sql = "UPDATE calls SET state = ? WHERE turn_id = ? AND position = ?";
            db.run(sql, params![Json(state), turn.id.0, position as i64]).map(drop)
        })
    }

    /// Ends the step: its results join the history.
    pub(crate) fn record_results(&self, turn: &Turn, results: &[Message]) -> Result<(), StoreError> {
        self.journal(turn, Commit::Unsynced, |db| {
            db.run("DELETE FROM calls WHERE turn_id = ?", [turn.id.0])?;
            results
                .iter()
                .try_for_each(|result| messages::append(db, &turn.session.id, turn.id, result, None))
        })
    }

    /// Lets go of the turn at a clean stop, so that the next start does not count a crash.
    pub(crate) fn pause_turn(&self, turn: &Turn, spent: &[Spend]) -> Result<(), StoreError> {
        self.journal(turn, Commit::Synced, |db| {
            db.run("UPDATE turns SET state = 'paused' WHERE id = ?", [turn.id.0])?;
            spend::record(db, &turn.envelope, &turn.session.id, spent)
        })
    }

    /// Ends the turn, closes its letters and fills the outbox, all or nothing.
    pub(crate) fn finish_turn(&self, turn: &Turn, ending: &Ending) -> Result<(), StoreError> {
        self.journal(turn, Commit::Synced, |db| {
            close_turn(db, turn.id, &turn.session.id, ending.reason, ending.error)?;
            messages::append_reply(db, &turn.session.id, turn.id, ending.last_word)?;
            spend::record(db, &turn.envelope, &turn.session.id, ending.spent)?;
            if let Some(errand) = &turn.envelope.errand {
                return errands::finish(db, turn, errand, ending.parcels, ending.run);
            }
            if let Some(origin) = turn
                .envelope
                .origin
                .as_ref()
                .filter(|origin| origin.is_group() && ending.reason == ExitReason::Answered)
            {
                let (address, text) = (&origin.address, &ending.last_word.text);
                talk::add(
                    db,
                    talk::Said { address, event: None, lane: Some(&turn.lane), speaker: None, text },
                )?;
            }
            ending.parcels.iter().try_for_each(|parcel| outbox::post_begun(db, parcel, Some(turn.id)))
        })
    }

    pub(super) fn journal<T>(
        &self,
        turn: &Turn,
        commit: Commit,
        operation: impl FnOnce(&Connection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.database.write(commit, |db| {
            let held = "SELECT count(*) FROM turns WHERE id = ? AND generation = ? AND state = 'running'";
            if db.count(held, params![turn.id.0, turn.generation])? == 0 {
                return Err(StoreError::Fenced);
            }
            operation(db)
        })
    }
}

fn open_calls(db: &Connection, turn: TurnId) -> Result<Vec<(ToolCall, CallState)>, StoreError> {
    db.all("SELECT call, state FROM calls WHERE turn_id = ? ORDER BY position", [turn.0], |row| {
        Ok((row.json("call")?, row.json("state")?))
    })
}

pub(super) fn close_turn(
    db: &Connection,
    turn: TurnId,
    session: &SessionId,
    reason: ExitReason,
    error: Option<&str>,
) -> Result<(), StoreError> {
    super::delegations::abandon(db, turn)?;
    // A turn that ends inside a step keeps the results that it has.
    for (call, state) in open_calls(db, turn)? {
        if let CallState::Done(text) = state {
            let result = Message::ToolResult { call_id: call.id, tool: call.name, text };
            messages::append(db, session, turn, &result, None)?;
        }
    }
    db.run("DELETE FROM calls WHERE turn_id = ?", [turn.0])?;
    db.run("DELETE FROM questions WHERE turn_id = ?", [turn.0])?;
    db.run("DELETE FROM previews WHERE turn_id = ?", [turn.0])?;
    db.run(
        "UPDATE inbox SET state = 'done', letter = NULL
         WHERE lane = (SELECT lane FROM turns WHERE id = ?1) AND letter IS NOT NULL AND turn_id = ?1",
        [turn.0],
    )?;
    db.run(
        "UPDATE turns SET state = 'ended', exit_reason = ?, error = ?, ended_at = ? WHERE id = ?",
        params![reason.to_string(), error, now(), turn.0],
    )?;
    let touch = "UPDATE sessions SET revision = revision + 1, active_at = ? WHERE id = ?";
    db.run(touch, params![now(), session.as_str()]).map(drop)
}
