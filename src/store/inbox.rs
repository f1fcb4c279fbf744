//! The inbox: letters that have been acknowledged, and are owed an answer.

use petasos_adapter::EventKey;
use rusqlite::{Connection, params};

use super::columns::{Columns, Json, Sql, now};
use super::{Commit, Store, StoreError, chats, outbox, parts, talk};
use crate::domain::{Letter, Parcel, Role, SessionKey, Stopped, TurnId};

/// Per lane. Past it the sender is told, and further letters are refused.
const MOST_WAITING: u32 = 1000;
const OVERFLOW_NOTICE: &str = "1,000 messages are waiting here, which is the limit, so I did not take your latest. \
    Send it again when I have caught up, or /stop to clear the rest.";
const BACKLOG_NOTICE: &str = "Too many answers are waiting for this chat, so I left some out.";
const SET_ASIDE_NOTICE: &str =
    "What you added to the stopped task is set aside. Send it again if you still want it.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) struct LetterId(pub(super) i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum LetterKind {
    /// Gets a turn of its own.
    Message,
    /// Joins its speaker's turn, if one is under way.
    Steer,
    /// As `Message`, but its speaker lets later letters pass it.
    Queued,
    Command,
    /// A command that goes before all that waits.
    Urgent,
    /// A command that runs beside the lane.
    Express,
}

/// What a letter does to the work ahead of it. Only an owner can stop another person's turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stops {
    Nothing,
    Turn,
    TurnAndWaiting,
}

#[derive(Clone, Debug)]
pub(crate) struct Arrival {
    /// Event keys are unique within it.
    pub(crate) account: String,
    pub(crate) event: EventKey,
    pub(crate) lane: SessionKey,
    pub(crate) letter: Letter,
    pub(crate) kind: LetterKind,
    pub(crate) stops: Stops,
    /// Its entrance runs it, so the gateway must not.
    pub(crate) attended: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Accepted {
    Stored {
        kind: LetterKind,
        behind_turn: bool,
        stopped: Option<TurnId>,
    },
    Repeat,
    /// The lane is full, and a notice is in the outbox.
    Refused,
}

impl Store {
    /// Once this returns, the platform may be told that the letters arrived.
    pub(crate) fn accept(&self, arrivals: &[Arrival]) -> Result<Vec<Accepted>, StoreError> {
        self.database.write(Commit::Synced, |db| {
            let mut refused: Option<&Arrival> = None;
            let each = arrivals.iter().map(|arrival| {
                // Counting a full lane again for each letter of a flood would keep other chats from the writer.
                let still_full = arrival.stops == Stops::Nothing
                    && refused.is_some_and(|last| last.lane == arrival.lane && last.kind == arrival.kind);
                let accepted = place(db, arrival, still_full)?;
                refused = (accepted == Accepted::Refused).then_some(arrival);
                Ok(accepted)
            });
            each.collect()
        })
    }

    /// Closes a command, with its answer.
    pub(crate) fn close_command(&self, id: LetterId, answer: Option<&Parcel>) -> Result<(), StoreError> {
        self.database.write(Commit::Synced, |db| {
            db.run("UPDATE inbox SET state = 'done', letter = NULL WHERE id = ?", [id.0])?;
            let Some(answer) = answer else { return Ok(()) };
            if outbox::waiting(db, &answer.to)? < MOST_WAITING {
                outbox::post_begun(db, answer, None)
            } else {
                outbox::post_unless_waiting(
                    db,
                    &Parcel::new(answer.to.clone(), answer.scope.clone(), BACKLOG_NOTICE),
                )
            }
        })
    }

    /// Turns a command into a message for the model, in the same place in line.
    pub(crate) fn reword_command(&self, id: LetterId, letter: &Letter) -> Result<(), StoreError> {
        let sql = "UPDATE inbox SET state = 'waiting', kind = 'queued', letter = ? WHERE id = ?";
        self.database.write(Commit::Synced, |db| db.run(sql, params![Json(letter), id.0]).map(drop))
    }

    /// The lanes in which the gateway has work, oldest first.
    pub(crate) fn unfinished_lanes(&self) -> Result<Vec<SessionKey>, StoreError> {
        self.database.read(|db| {
            db.all(
                "SELECT lane FROM inbox WHERE letter IS NOT NULL AND NOT attended GROUP BY lane ORDER BY min(id)",
                [],
                |row| row.text("lane").map(SessionKey::new),
            )
        })
    }

    pub(crate) fn waiting_letters(&self, lane: &SessionKey) -> Result<u32, StoreError> {
        self.database.read(|db| waiting(db, lane, false))
    }
}

pub(super) fn accept(db: &Connection, arrival: &Arrival) -> Result<Accepted, StoreError> {
    place(db, arrival, false)
}

fn place(db: &Connection, arrival: &Arrival, known_full: bool) -> Result<Accepted, StoreError> {
    let Arrival { account, event, lane, letter, stops, .. } = arrival;
    if db.count("SELECT count(*) FROM inbox WHERE account = ? AND event = ?", [account, event.as_str()])? > 0
    {
        return Ok(Accepted::Repeat);
    }
    if parts::join(db, arrival)? {
        talk::hear(db, event, Some(lane), letter)?;
        return Ok(Accepted::Stored { kind: arrival.kind, behind_turn: false, stopped: None });
    }
    let envelope = &letter.envelope;
    let speaker = envelope.speaker.handle();
    let open = db.one(
        "SELECT id, speaker = ? AS own FROM turns WHERE lane = ? AND state != 'ended'",
        [&speaker, lane.as_str()],
        |row| Ok((TurnId(row.get("id")?), row.get::<_, bool>("own")?)),
    )?;
    let own_turn = open.is_some_and(|(_, own)| own);

    // Whatever the busy mode, the next thing that a person writes is their reply to an open question.
    let plain = matches!(arrival.kind, LetterKind::Message | LetterKind::Steer);
    let asked = "SELECT count(*) FROM questions WHERE turn_id = ? AND answer IS NULL AND reply_id IS NULL";
    // A command that waits its turn would otherwise wait until the question expires.
    let in_line = arrival.kind == LetterKind::Command && *stops == Stops::Nothing;
    let replies = (plain || in_line) && own_turn && db.count(asked, [open.map(|(id, _)| id.0)])? > 0;

    let overrules = envelope.speaker.role == Role::Owner && arrival.kind != LetterKind::Message;
    let to_stop =
        open.filter(|_| *stops != Stops::Nothing && !replies && (own_turn || overrules)).map(|(id, _)| id);
    let mut stopped = Stopped { turn: to_stop.is_some(), waiting_messages: 0 };
    if *stops == Stops::TurnAndWaiting {
        stopped.waiting_messages = set_aside(db, lane, &speaker, "'message', 'steer', 'queued', 'command'")?;
    } else if stopped.turn
        && arrival.kind == LetterKind::Command
        && set_aside(db, lane, &speaker, "'steer'")? > 0
    {
        envelope
            .reply(SET_ASIDE_NOTICE)
            .iter()
            .try_for_each(|notice| outbox::post_unless_waiting(db, notice))?;
    }
    let kind = match arrival.kind {
        _ if replies && plain => LetterKind::Steer,
        LetterKind::Steer if !own_turn => LetterKind::Message,
        // With nothing to wait for, it need not wait behind someone else's turn.
        LetterKind::Urgent if !stopped.turn => LetterKind::Express,
        kind => kind,
    };

    let refused = kind != LetterKind::Urgent
        && (known_full || waiting(db, lane, kind == LetterKind::Express)? >= MOST_WAITING);
    db.run(
        "INSERT INTO inbox (account, event, lane, scope, speaker, kind, attended, state, letter, received_at)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            account,
            event.as_str(),
            lane.as_str(),
            envelope.scope.as_str(),
            speaker,
            <&str>::from(kind),
            arrival.attended,
            if refused { "refused" } else { "waiting" },
            (!refused).then(|| Json(Letter { stopped, ..letter.clone() })),
            now(),
        ],
    )?;
    if refused {
        envelope
            .reply(OVERFLOW_NOTICE)
            .iter()
            .try_for_each(|notice| outbox::post_unless_waiting(db, notice))?;
        return Ok(Accepted::Refused);
    }
    let id = db.last_insert_rowid();
    parts::gather(db, id, arrival)?;
    if replies {
        db.run("UPDATE questions SET reply_id = ? WHERE turn_id = ?", params![id, open.map(|(id, _)| id.0)])?;
    }
    if let Some(turn) = to_stop {
        db.run("UPDATE turns SET must_stop = 1 WHERE id = ?", [turn.0])?;
    }
    if plain {
        talk::hear(db, event, Some(lane), letter)?;
    }
    chats::remember(db, envelope)?;
    Ok(Accepted::Stored { kind, behind_turn: open.is_some() && !stopped.turn && !replies, stopped: to_stop })
}

fn set_aside(
    db: &Connection,
    lane: &SessionKey,
    speaker: &str,
    kinds: &'static str,
) -> Result<usize, StoreError> {
    let sql = format!(
        "UPDATE inbox SET state = 'set_aside', letter = NULL
         WHERE lane = ? AND letter IS NOT NULL AND speaker = ? AND state = 'waiting' AND kind IN ({kinds})"
    );
    db.run(&sql, [lane.as_str(), speaker])
}

fn waiting(db: &Connection, lane: &SessionKey, express: bool) -> Result<u32, StoreError> {
    db.count(
        "SELECT count(*) FROM inbox
         WHERE lane = ? AND letter IS NOT NULL AND state = 'waiting' AND (kind = 'express') = ?",
        params![lane.as_str(), express],
    )
}

/// The letters that the model of `turn` should see next: the one that opened it, then its speaker's
/// steering. Steering passes neither a command nor an earlier message of that speaker.
pub(super) fn unread(db: &Connection, turn: TurnId) -> Result<Vec<(LetterId, Letter)>, StoreError> {
    db.all(
        "SELECT inbox.id, letter FROM turns JOIN inbox USING (lane)
         WHERE turns.id = ?1 AND letter IS NOT NULL AND (
             inbox.state = 'taken' AND turn_id = turns.id
             OR inbox.state = 'waiting' AND kind = 'steer' AND inbox.speaker = turns.speaker AND NOT must_stop
                AND scope = envelope ->> 'scope' AND inbox.due_at IS NULL
                AND (inbox.id < (
                    SELECT min(barrier.id) FROM turns AS own JOIN inbox AS barrier USING (lane)
                    WHERE own.id = ?1 AND barrier.letter IS NOT NULL AND barrier.state = 'waiting'
                      AND (barrier.kind = 'command' OR barrier.speaker = own.speaker
                           AND (barrier.kind = 'message' OR barrier.kind = 'steer' AND barrier.due_at IS NOT NULL))
                )) IS NOT false)
         ORDER BY inbox.id",
        [turn.0],
        |row| Ok((LetterId(row.get("id")?), row.json("letter")?)),
    )
}
