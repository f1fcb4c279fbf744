//! Albums, and texts that a platform split: their parts become one letter.
//!
//! Only a letter with `due_at` takes parts, and no turn reads one. Both are decided in a write, so a
//! part cannot join a letter that is being read.

use chrono::TimeDelta;
use rusqlite::{Connection, params};

use super::columns::{Columns, Json, Sql, now};
use super::{Arrival, Commit, LetterKind, Store, StoreError};
use crate::domain::{Letter, SessionKey};

/// In milliseconds after the latest part.
const ALBUM_WAIT: i64 = 1000;
const TEXT_WAIT: i64 = 2000;
const LOOSE_PARTS_LAST: i64 = 60_000;
/// By the platform's clock, so that it also holds in a backlog.
const LONGEST_GAP: TimeDelta = TimeDelta::seconds(3);
const MOST_FILES: usize = 30;
const MOST_TEXT: usize = 400_000;

impl Store {
    /// For a group's message that was not for the agent. `true` if it is part of one that was.
    pub(crate) fn overhear_part(&self, arrival: &Arrival) -> Result<bool, StoreError> {
        let Arrival { account, event, lane, letter, .. } = arrival;
        if wait_after(letter).is_none() && !self.database.read(|db| is_gathering(db, lane))? {
            return Ok(false);
        }
        self.database.write(Commit::Synced, |db| {
            let known = "SELECT count(*) FROM inbox WHERE account = ? AND event = ?";
            if db.count(known, [account, event.as_str()])? > 0 || join(db, arrival)? {
                return Ok(true);
            }
            db.run("DELETE FROM loose_parts WHERE at < ?", [now() - LOOSE_PARTS_LAST])?;
            db.run(
                "INSERT OR IGNORE INTO loose_parts (account, event, lane, speaker, letter, at) VALUES (?, ?, ?, ?, ?, ?)",
                params![account, event.as_str(), lane.as_str(), letter.envelope.speaker.handle(), Json(letter), now()],
            )?;
            Ok(false)
        })
    }

    /// Call at the start: the other parts may be in the platform's backlog.
    pub(crate) fn await_parts_anew(&self) -> Result<(), StoreError> {
        let sql = "UPDATE inbox SET due_at = ? WHERE due_at IS NOT NULL";
        self.database.write(Commit::Unsynced, |db| db.run(sql, [now() + TEXT_WAIT]).map(drop))
    }
}

fn wait_after(letter: &Letter) -> Option<i64> {
    match letter.post.album {
        _ if letter.post.edited => None,
        Some(_) => Some(ALBUM_WAIT),
        None => letter.cut_short.then_some(TEXT_WAIT),
    }
}

fn continues(next: &Letter, so_far: &Letter) -> bool {
    let fits = so_far.post.attachments.len() < MOST_FILES && so_far.post.text.len() < MOST_TEXT;
    let follows = so_far.post.album.is_some() || (next.sent_at - so_far.sent_at).abs() <= LONGEST_GAP;
    wait_after(so_far).is_some()
        && !next.post.edited
        && next.post.album == so_far.post.album
        && fits
        && follows
}

fn joined(mut so_far: Letter, next: Letter) -> Letter {
    let post = &mut so_far.post;
    if !post.text.is_empty() && !next.post.text.is_empty() {
        post.text.push('\n');
    }
    post.text.push_str(&next.post.text);
    post.attachments.extend(next.post.attachments);
    post.quote = post.quote.take().or(next.post.quote);
    Letter { sent_at: next.sent_at, cut_short: next.cut_short, ..so_far }
}

/// Adds the arrival to the letter that it continues, if one waits.
pub(super) fn join(db: &Connection, arrival: &Arrival) -> Result<bool, StoreError> {
    let Arrival { account, event, lane, letter, kind, .. } = arrival;
    if !matches!(kind, LetterKind::Message | LetterKind::Steer) {
        return Ok(false);
    }
    let gathering = db.all(
        "SELECT id, letter FROM inbox INDEXED BY gathering_letters
         WHERE lane = ? AND due_at IS NOT NULL AND letter IS NOT NULL AND account = ? AND speaker = ?
         ORDER BY id DESC LIMIT 4",
        [lane.as_str(), account, &letter.envelope.speaker.handle()],
        |row| Ok((row.get::<_, i64>("id")?, row.json::<Letter>("letter")?)),
    )?;
    let Some((id, so_far)) = gathering.into_iter().find(|(_, so_far)| continues(letter, so_far)) else {
        return Ok(false);
    };
    store(db, id, &joined(so_far, letter.clone()))?;
    leave_receipt(db, id, event.as_str()).map(|()| true)
}

/// For a letter that was just stored as `id`: takes in the parts that came before it, and waits for more.
pub(super) fn gather(db: &Connection, id: i64, arrival: &Arrival) -> Result<(), StoreError> {
    let Arrival { account, lane, letter, kind, .. } = arrival;
    let Some(origin) = letter.envelope.origin.as_ref() else { return Ok(()) };
    if !matches!(kind, LetterKind::Message | LetterKind::Steer | LetterKind::Queued) {
        return Ok(());
    }
    let loose = db.all(
        "SELECT event, letter FROM loose_parts WHERE account = ? AND lane = ? AND speaker = ? ORDER BY id DESC LIMIT 100",
        [account, lane.as_str(), &letter.envelope.speaker.handle()],
        |row| Ok((row.get::<_, String>("event")?, row.json::<Letter>("letter")?)),
    )?;
    if loose.is_empty() && wait_after(letter).is_none() {
        return Ok(());
    }
    let mut parts = vec![letter.clone()];
    for (event, earlier) in loose {
        if parts.len() == MOST_FILES || !parts.last().is_some_and(|next| continues(next, &earlier)) {
            break;
        }
        db.run("DELETE FROM loose_parts WHERE account = ? AND event = ?", [account, &event])?;
        db.run("DELETE FROM talk WHERE address = ? AND event = ?", [&origin.address.to_string(), &event])?;
        leave_receipt(db, id, &event)?;
        parts.push(earlier);
    }
    let whole = parts.into_iter().rev().reduce(joined);
    whole.map_or(Ok(()), |whole| store(db, id, &Letter { envelope: letter.envelope.clone(), ..whole }))
}

fn store(db: &Connection, id: i64, letter: &Letter) -> Result<(), StoreError> {
    let due = wait_after(letter).map(|wait| now() + wait);
    db.run("UPDATE inbox SET letter = ?, due_at = ? WHERE id = ?", params![Json(letter), due, id]).map(drop)
}

/// So that a repeat of `event`, which is now part of letter `id`, does nothing.
fn leave_receipt(db: &Connection, id: i64, event: &str) -> Result<(), StoreError> {
    let sql = "INSERT OR IGNORE INTO inbox (account, event, lane, scope, speaker, kind, attended, state, received_at)
               SELECT account, ?, lane, scope, speaker, kind, attended, 'done', ? FROM inbox WHERE id = ?";
    db.run(sql, params![event, now(), id]).map(drop)
}

pub(super) fn is_gathering(db: &Connection, lane: &SessionKey) -> Result<bool, StoreError> {
    Ok(db.count("SELECT count(*) FROM inbox WHERE lane = ? AND due_at IS NOT NULL", [lane.as_str()])? > 0)
}

/// Ends the waits that are over, and those that a clock which was set back would stretch.
pub(super) fn ripen(db: &Connection, lane: &SessionKey) -> Result<(), StoreError> {
    let sql = "UPDATE inbox SET due_at = NULL WHERE lane = ?1 AND due_at IS NOT NULL AND due_at NOT BETWEEN ?2 AND ?2 + ?3";
    db.run(sql, params![lane.as_str(), now(), 2 * TEXT_WAIT]).map(drop)
}

/// Whether what the lane would take up next still waits for parts: its first letter, or the reply to
/// its question.
pub(super) fn holds_up(db: &Connection, lane: &SessionKey) -> Result<bool, StoreError> {
    let sql = "SELECT count(*) FROM inbox WHERE lane = ?1 AND due_at IS NOT NULL AND letter IS NOT NULL AND (
                   id IN (SELECT reply_id FROM questions CROSS JOIN turns ON turns.id = turn_id WHERE lane = ?1 AND NOT must_stop)
                   OR NOT EXISTS (SELECT 1 FROM turns WHERE lane = ?1 AND state != 'ended')
                      AND id = (SELECT id FROM inbox WHERE lane = ?1 AND letter IS NOT NULL AND kind != 'express'
                                ORDER BY kind != 'urgent', id LIMIT 1))";
    Ok(db.count(sql, [lane.as_str()])? > 0)
}
