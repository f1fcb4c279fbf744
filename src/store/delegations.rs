//! Sub-agents' turns. Each has a session of its own and no letter or route, so no lane ever takes it up:
//! it is run by the turn that began it, and closed with that turn at the latest.

use chrono::Utc;
use petasos_adapter::Post;
use rusqlite::{Connection, params};

use super::columns::{Columns, Json, Sql, now};
use super::messages::{self, Typed};
use super::{Commit, Ending, Session, Store, StoreError, Turn, journal, sessions, spend};
use crate::domain::{Envelope, ExitReason, Message, SessionId, SessionKey, TurnId, text};

const SOURCE: &str = "subagent";
/// A session value: the conversation at the top, whose spending and approvals are the sub-agent's too.
const WORKS_FOR: &str = "works_for";
const TITLE_LENGTH: usize = 60;

/// One task of one `delegate_task` call.
pub(crate) struct Assignment<'a> {
    pub(crate) parent: &'a Turn,
    pub(crate) envelope: &'a Envelope,
    /// Of the call, in its step.
    pub(crate) position: usize,
    pub(crate) index: usize,
    pub(crate) goal: &'a str,
    pub(crate) brief: &'a Message,
}

/// What a sub-agent came to.
pub(crate) struct Delegated {
    pub(crate) index: usize,
    /// `None` if it never began.
    pub(crate) session: Option<SessionId>,
    pub(crate) reason: ExitReason,
    pub(crate) summary: Option<String>,
    pub(crate) error: Option<String>,
}

impl Session {
    pub(crate) fn is_delegated(&self) -> bool {
        self.source == SOURCE
    }
}

impl Store {
    pub(crate) fn begin_delegated(&self, task: &Assignment) -> Result<Turn, StoreError> {
        let Assignment { parent, envelope, .. } = *task;
        let (process, id) = (self.presence.announce()?, SessionId::generate(Utc::now()));
        let (ids, speaker) = ([id.as_str(), parent.session.id.as_str()], envelope.speaker.handle());
        self.journal(parent, Commit::Unsynced, |db| {
            let lane = format!("{}{}", lanes_of_call(db, parent.id, task.position)?, task.index);
            let title = text::one_line(task.goal, TITLE_LENGTH);
            db.run(
                "INSERT INTO sessions (id, parent_id, scope, key, source, title, started_at, active_at)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7)",
                params![ids[0], ids[1], envelope.scope.as_str(), lane, SOURCE, title, now()],
            )?;
            super::folders::copy(db, &parent.session.id, &id)?;
            let top = conversation_of(db, &parent.session.id)?;
            db.run(
                "INSERT INTO session_values VALUES (?, ?, ?)",
                params![ids[0], WORKS_FOR, Json(top.as_str())],
            )?;
            db.run(
                "INSERT INTO turns (session_id, lane, speaker, envelope, attended, state, process, started_at)
                 VALUES (?, ?, ?, ?, 1, 'running', ?, ?)",
                params![ids[0], lane, speaker, Json(envelope), process, now()],
            )?;
            let turn = TurnId(db.last_insert_rowid());
            // As a typed request, so that compression keeps it.
            let post = Post { text: task.goal.to_owned(), ..Post::default() };
            let typed = Typed { speaker: speaker.clone(), post: &post, opens_turn: true };
            messages::append(db, &id, turn, task.brief, Some(typed))?;
            Ok(Turn {
                id: turn,
                generation: 0,
                lane: SessionKey::new(lane),
                envelope: envelope.clone(),
                session: sessions::by_id(db, &id)?,
                unread: Vec::new(),
                steps: 0,
                resumed: false,
                after_reset: None,
                must_stop: false,
                hopeless: false,
            })
        })
    }

    /// Fenced by the parent's claim, since a shutdown has paused the sub-agent's own.
    pub(crate) fn finish_delegated(
        &self,
        parent: &Turn,
        turn: &Turn,
        ending: &Ending,
    ) -> Result<(), StoreError> {
        let session = &turn.session.id;
        self.journal(parent, Commit::Synced, |db| {
            journal::close_turn(db, turn.id, session, ending.reason, ending.error)?;
            messages::append_reply(db, session, turn.id, ending.last_word)?;
            db.run("DELETE FROM prompts WHERE session_id = ?", [session.as_str()])?;
            spend::record(db, &turn.envelope, session, ending.spent)
        })
    }

    /// After a crash: closes the sub-agents that were at work, and tells what those of one call came to.
    pub(crate) fn recover_delegated(
        &self,
        parent: &Turn,
        position: usize,
    ) -> Result<Vec<Delegated>, StoreError> {
        self.journal(parent, Commit::Unsynced, |db| {
            abandon(db, parent.id)?;
            db.all(
                "SELECT CAST(substr(lane, length(?2) + 1) AS INTEGER) AS task, session_id, exit_reason, error,
                        (SELECT text FROM messages WHERE session_id = turns.session_id
                             AND exit_reason IN ('answered', 'out_of_steps') ORDER BY id DESC LIMIT 1) AS summary
                 FROM turns WHERE id > ?1 AND instr(lane, ?2) = 1 ORDER BY task",
                params![parent.id.0, lanes_of_call(db, parent.id, position)?],
                |row| {
                    Ok(Delegated {
                        index: row.get::<_, u32>("task")? as usize,
                        session: Some(SessionId::new(row.text("session_id")?)),
                        reason: row.maybe_name("exit_reason")?.unwrap_or(ExitReason::Abandoned),
                        summary: row.get("summary")?,
                        error: row.get("error")?,
                    })
                },
            )
        })
    }

    /// `session` itself, unless it is a sub-agent's.
    pub(crate) fn conversation_of(&self, session: &SessionId) -> Result<SessionId, StoreError> {
        self.database.read(|db| conversation_of(db, session))
    }
}

pub(super) fn conversation_of(db: &Connection, session: &SessionId) -> Result<SessionId, StoreError> {
    let sql = "SELECT value ->> '$' FROM session_values WHERE session_id = ? AND name = ?";
    let top: Option<String> = db.value(sql, [session.as_str(), WORKS_FOR])?;
    Ok(top.map_or_else(|| session.clone(), SessionId::new))
}

/// Closes the open turns of `parent`'s sub-agents, and so of theirs.
pub(super) fn abandon(db: &Connection, parent: TurnId) -> Result<(), StoreError> {
    let sql = "SELECT id, session_id FROM turns INDEXED BY open_turns
               WHERE state != 'ended' AND lane > ?1 || ':' AND lane < ?1 || ';'";
    let open: Vec<(i64, String)> = db.all(sql, [lanes_of(parent)], |row| Ok((row.get(0)?, row.get(1)?)))?;
    open.into_iter().try_for_each(|(turn, session)| {
        journal::close_turn(db, TurnId(turn), &SessionId::new(session), ExitReason::Abandoned, None)
    })
}

/// Deletes the sessions of those that worked for `session`.
pub(super) fn delete(db: &Connection, session: &SessionId) -> Result<(), StoreError> {
    let sql = "WITH RECURSIVE below (id) AS (
                   SELECT id FROM sessions WHERE parent_id = ?1 AND source = ?2 AND part = 1
                   UNION SELECT sessions.id FROM below JOIN sessions ON parent_id = below.id WHERE source = ?2)
               DELETE FROM sessions WHERE id IN below";
    db.run(sql, [session.as_str(), SOURCE]).map(drop)
}

fn lanes_of(parent: TurnId) -> String {
    format!("agent:main:{SOURCE}:{}", parent.0)
}

/// What they all begin with. A task's index follows.
fn lanes_of_call(db: &Connection, parent: TurnId, position: usize) -> Result<String, StoreError> {
    let step = db.count("SELECT steps FROM turns WHERE id = ?", [parent.0])?;
    Ok(format!("{}:{step}:{position}:", lanes_of(parent)))
}
