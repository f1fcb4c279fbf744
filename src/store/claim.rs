//! Handing out a lane's next piece of work, to one process at a time.

use rusqlite::{Connection, params};

use super::columns::{Columns, Json, Sql, now};
use super::{Commit, LetterId, LetterKind, Session, Store, StoreError, inbox, parts, questions, sessions};
use crate::domain::{Envelope, ExitReason, Letter, SessionId, SessionKey, Timestamp, TurnId};

/// A turn that made no progress across this many unclean exits is retried alone; after one more it
/// is hopeless.
const CRASHES_BEFORE_SOLITUDE: u32 = 3;

pub(crate) struct ClaimTerms {
    /// A session that has been silent since before this is over.
    pub(crate) reset_before: Option<Timestamp>,
    /// No other turn runs in this process.
    pub(crate) alone: bool,
}

pub(crate) enum Claimed {
    Turn(Box<Turn>),
    Command(Box<TakenCommand>),
    /// No letter waits, or the turn waits for a person.
    Nothing,
    /// Another lane or process has a turn in the same session, or the next letter waits for its other parts.
    Busy,
    /// The turn may be what kills the process: claim it again with [`ClaimTerms::alone`].
    NeedsSolitude,
}

/// The right to write one turn's journal.
pub(crate) struct Turn {
    pub(crate) id: TurnId,
    /// A later claim raises it, and this holder's writes then fail.
    pub(super) generation: u32,
    pub(crate) lane: SessionKey,
    pub(crate) envelope: Envelope,
    /// As it was before this claim.
    pub(crate) session: Session,
    pub(crate) unread: Vec<(LetterId, Letter)>,
    /// Model calls already stored.
    pub(crate) steps: u32,
    pub(crate) resumed: bool,
    /// The session that the reset policy has just ended.
    pub(crate) after_reset: Option<Session>,
    pub(crate) must_stop: bool,
    pub(crate) hopeless: bool,
}

pub(crate) struct TakenCommand {
    pub(crate) id: LetterId,
    pub(crate) lane: SessionKey,
    pub(crate) letter: Letter,
    /// An earlier process began it, so it may have had its effect.
    pub(crate) cut: bool,
}

struct OpenTurn {
    id: TurnId,
    session: SessionId,
    envelope: Envelope,
    attended: bool,
    process: String,
    /// Neither paused nor suspended.
    running: bool,
    generation: u32,
    crashes: u32,
    steps: u32,
    must_stop: bool,
}

impl Store {
    /// The lane's unfinished turn, else its next letter. One process must not claim a lane twice at once.
    pub(crate) fn claim(&self, lane: &SessionKey, terms: &ClaimTerms) -> Result<Claimed, StoreError> {
        let process = self.presence.announce()?;
        self.database.write(Commit::Unsynced, |db| {
            parts::ripen(db, lane)?;
            if parts::holds_up(db, lane)? {
                return Ok(Claimed::Busy);
            }
            if let Some(open) = open_turn(db, "lane", lane.as_str())? {
                let foreign = open.process != process;
                if (open.running || open.attended) && foreign && self.presence.lives(&open.process) {
                    return Ok(Claimed::Busy);
                } else if open.attended && (open.running || foreign) {
                    abandon(db, &open)?;
                } else if questions::settle(db, open.id, &open.envelope, open.must_stop)? {
                    return resume(db, lane, open, process, terms);
                } else {
                    return Ok(Claimed::Nothing);
                }
            }
            let Some(next) = next_letter(db, lane, process, false)? else { return Ok(Claimed::Nothing) };
            match next.kind {
                LetterKind::Message | LetterKind::Steer | LetterKind::Queued => {
                    self.begin(db, lane, next, process, terms)
                }
                LetterKind::Command | LetterKind::Urgent | LetterKind::Express => {
                    take_command(db, lane, next).map(|command| Claimed::Command(Box::new(command)))
                }
            }
        })
    }

    /// The next command that runs beside the lane.
    pub(crate) fn claim_express(&self, lane: &SessionKey) -> Result<Option<TakenCommand>, StoreError> {
        self.database.write(Commit::Unsynced, |db| {
            next_letter(db, lane, self.presence.name(), true)?
                .map(|next| take_command(db, lane, next))
                .transpose()
        })
    }

    /// Fails with [`StoreError::SessionBusy`] if a turn that will go on is open in the session.
    pub(super) fn ensure_idle(&self, db: &Connection, session: &SessionId) -> Result<(), StoreError> {
        match open_turn(db, "session_id", session.as_str())? {
            Some(open) if open.attended && !self.presence.lives(&open.process) => abandon(db, &open),
            Some(_) => Err(StoreError::SessionBusy),
            None => Ok(()),
        }
    }

    fn begin(
        &self,
        db: &Connection,
        lane: &SessionKey,
        next: NextLetter,
        process: &str,
        terms: &ClaimTerms,
    ) -> Result<Claimed, StoreError> {
        let envelope = next.letter.envelope;
        let current = sessions::routed(db, &envelope.scope, lane)?;
        let after_reset = current.clone().filter(|session| Some(session.active_at) < terms.reset_before);
        let session = match current.filter(|_| after_reset.is_none()) {
            Some(session) => match self.ensure_idle(db, &session.id) {
                Err(StoreError::SessionBusy) => return Ok(Claimed::Busy),
                // Abandoning a turn changes the session.
                outcome => outcome.and_then(|()| sessions::by_id(db, &session.id))?,
            },
            None => sessions::start(db, &envelope, lane)?,
        };
        db.run(
            "INSERT INTO turns (session_id, lane, speaker, envelope, attended, state, process, must_stop, started_at)
             VALUES (?, ?, ?, ?, ?, 'running', ?, ?, ?)",
            params![
                session.id.as_str(),
                lane.as_str(),
                envelope.speaker.handle(),
                Json(&envelope),
                next.attended,
                process,
                next.withdrawn,
                now()
            ],
        )?;
        let id = TurnId(db.last_insert_rowid());
        db.run("UPDATE inbox SET state = 'taken', turn_id = ? WHERE id = ?", [id.0, next.id.0])?;
        Ok(Claimed::Turn(Box::new(Turn {
            id,
            generation: 0,
            lane: lane.clone(),
            envelope,
            session,
            unread: inbox::unread(db, id)?,
            steps: 0,
            resumed: false,
            after_reset,
            must_stop: next.withdrawn,
            hopeless: false,
        })))
    }
}

fn open_turn(db: &Connection, column: &str, value: &str) -> Result<Option<OpenTurn>, StoreError> {
    // There are few open turns, and a session can have many that ended.
    let sql = format!(
        "SELECT id, session_id, envelope, attended, process, state = 'running' AS running,
                generation, crashes, steps, must_stop
         FROM turns INDEXED BY open_turns WHERE {column} = ? AND state != 'ended'"
    );
    db.one(&sql, [value], |row| {
        Ok(OpenTurn {
            id: TurnId(row.get("id")?),
            session: SessionId::new(row.text("session_id")?),
            envelope: row.json("envelope")?,
            attended: row.get("attended")?,
            process: row.get("process")?,
            running: row.get("running")?,
            generation: row.get("generation")?,
            crashes: row.get("crashes")?,
            steps: row.get("steps")?,
            must_stop: row.get("must_stop")?,
        })
    })
}

fn resume(
    db: &Connection,
    lane: &SessionKey,
    open: OpenTurn,
    process: &str,
    terms: &ClaimTerms,
) -> Result<Claimed, StoreError> {
    let crashes = open.crashes + u32::from(open.running);
    if crashes == CRASHES_BEFORE_SOLITUDE && !terms.alone && !open.must_stop {
        return Ok(Claimed::NeedsSolitude);
    }
    let generation = open.generation + 1;
    db.run(
        "UPDATE turns SET state = 'running', process = ?, generation = ?, crashes = ? WHERE id = ?",
        params![process, generation, crashes, open.id.0],
    )?;
    Ok(Claimed::Turn(Box::new(Turn {
        id: open.id,
        generation,
        lane: lane.clone(),
        envelope: open.envelope,
        session: sessions::by_id(db, &open.session)?,
        unread: inbox::unread(db, open.id)?,
        steps: open.steps,
        resumed: true,
        after_reset: None,
        must_stop: open.must_stop,
        hopeless: crashes > CRASHES_BEFORE_SOLITUDE,
    })))
}

fn abandon(db: &Connection, open: &OpenTurn) -> Result<(), StoreError> {
    super::journal::close_turn(db, open.id, &open.session, ExitReason::Abandoned, None)
}

struct NextLetter {
    id: LetterId,
    kind: LetterKind,
    letter: Letter,
    attended: bool,
    taken: bool,
    /// An errand that was stopped while it waited.
    withdrawn: bool,
}

fn next_letter(
    db: &Connection,
    lane: &SessionKey,
    process: &str,
    express: bool,
) -> Result<Option<NextLetter>, StoreError> {
    db.one(
        "SELECT id, kind, letter, attended, state = 'taken' AS taken, state = 'withdrawn' AS withdrawn FROM inbox
         WHERE lane = ? AND letter IS NOT NULL AND (kind = 'express') = ? AND (process IS NULL OR process = ?)
         ORDER BY kind != 'urgent', id LIMIT 1",
        params![lane.as_str(), express, process],
        |row| {
            Ok(NextLetter {
                id: LetterId(row.get("id")?),
                kind: row.maybe_name("kind")?.unwrap_or(LetterKind::Message),
                letter: row.json("letter")?,
                attended: row.get("attended")?,
                taken: row.get("taken")?,
                withdrawn: row.get("withdrawn")?,
            })
        },
    )
}

fn take_command(db: &Connection, lane: &SessionKey, next: NextLetter) -> Result<TakenCommand, StoreError> {
    db.run("UPDATE inbox SET state = 'taken' WHERE id = ?", [next.id.0])?;
    Ok(TakenCommand { id: next.id, lane: lane.clone(), letter: next.letter, cut: next.taken })
}
