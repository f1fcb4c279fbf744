//! Turns that wait for a person. They hold no thread, and a restart means nothing to them.

use rusqlite::{Connection, params};

use super::columns::{Columns, Json, Sql, now};
use super::{CallState, Commit, Store, StoreError, Turn, outbox, permits};
use crate::domain::{
    Answer, Envelope, Letter, Need, Parcel, ParcelId, Question, Replaces, Scope, SessionId, SessionKey,
    Timestamp, TurnId,
};

/// A question that nobody has answered yet.
pub(crate) struct OpenQuestion {
    pub(crate) turn: TurnId,
    pub(crate) lane: SessionKey,
    pub(crate) session: SessionId,
    /// Of the turn that asks.
    pub(crate) envelope: Envelope,
    pub(crate) question: Question,
    pub(crate) expires: Timestamp,
}

impl Store {
    /// Lets go of the turn until the call at `position` has its answer.
    pub(crate) fn suspend_turn(
        &self,
        turn: &Turn,
        position: usize,
        question: &Question,
    ) -> Result<(), StoreError> {
        let parcel = turn
            .envelope
            .reply(&question.markdown)
            .map(|parcel| Parcel { buttons: question.buttons.clone(), ..parcel });
        self.journal(turn, Commit::Synced, |db| {
            let parcel = parcel.map(|parcel| outbox::post(db, &parcel)).transpose()?;
            db.run(
                "INSERT INTO questions (turn_id, position, question, parcel_id, expires_at) VALUES (?, ?, ?, ?, ?)",
                params![
                    turn.id.0,
                    position as i64,
                    Json(question),
                    parcel.map(|parcel| parcel.0),
                    now() + question.patience.as_millis() as i64,
                ],
            )?;
            db.run("UPDATE turns SET state = 'suspended' WHERE id = ?", [turn.id.0])
        })?;
        self.news.notify_one();
        Ok(())
    }

    /// Oldest first.
    pub(crate) fn open_questions(&self, scope: &Scope) -> Result<Vec<OpenQuestion>, StoreError> {
        self.database.read(|db| {
            db.all(
                "SELECT turn_id, lane, session_id, envelope, question, expires_at FROM questions CROSS JOIN turns ON turns.id = turn_id
                 WHERE envelope ->> 'scope' = ? AND answer IS NULL AND reply_id IS NULL AND NOT must_stop AND expires_at > ?
                 ORDER BY turn_id",
                params![scope.as_str(), now()],
                |row| {
                    Ok(OpenQuestion {
                        turn: TurnId(row.get("turn_id")?),
                        lane: SessionKey::new(row.text("lane")?),
                        session: SessionId::new(row.text("session_id")?),
                        envelope: row.json("envelope")?,
                        question: row.json("question")?,
 expires: row.time("expires_at")?,
})
                },
            )
        })
    }

    /// `false` if it was settled otherwise meanwhile; `permit` is then not granted either.
    pub(crate) fn answer_question(
        &self,
        open: &OpenQuestion,
        answer: &Answer,
        permit: Option<&permits::Permit>,
    ) -> Result<bool, StoreError> {
        let answered = self.database.write(Commit::Synced, |db| {
            let answered = db.run(
                "UPDATE questions SET answer = ?
                 WHERE turn_id = ? AND question ->> 'token' = ? AND answer IS NULL AND expires_at > ?",
                params![Json(answer), open.turn.0, open.question.token, now()],
            )? > 0;
            permit.filter(|_| answered).map_or(Ok(()), |permit| permits::grant(db, permit))?;
            Ok(answered)
        });
        answered.inspect(|_| self.news.notify_one())
    }

    pub(crate) fn next_expiry(&self) -> Result<Option<Timestamp>, StoreError> {
        let sql = "SELECT expires_at FROM questions WHERE expires_at > ? ORDER BY expires_at LIMIT 1";
        self.database.read(|db| db.one(sql, [now()], |row| row.time("expires_at")))
    }
}

/// Hands the answer to the turn's call, and takes the buttons away. `false` while there is none.
pub(super) fn settle(
    db: &Connection,
    turn: TurnId,
    envelope: &Envelope,
    must_stop: bool,
) -> Result<bool, StoreError> {
    let found = db.one(
        "SELECT questions.*, expires_at <= ? AS expired, letter, kind IS 'command' AS is_command
         FROM questions LEFT JOIN inbox ON inbox.id = reply_id WHERE questions.turn_id = ?",
        [now(), turn.0],
        |row| {
            let (question, reply): (Question, Option<Letter>) =
                (row.json("question")?, row.maybe_json("letter")?);
            let answer = match (row.maybe_json("answer")?, reply) {
                _ if must_stop => Some(Answer::Stopped),
                (Some(answer), _) => Some(answer),
                (None, Some(_)) if row.get("is_command")? => Some(Answer::Overtaken),
                (None, Some(Letter { post, .. }))
                    if matches!(question.need, Need::Answer { .. }) && post.attachments.is_empty() =>
                {
                    return Ok((
                        question,
                        Some(Answer::Text(post.text)),
                        row.get("reply_id")?,
                        row.get("parcel_id")?,
                    ));
                }
                (None, Some(_)) => Some(Answer::Overtaken),
                (None, None) => row.get::<_, bool>("expired")?.then_some(Answer::Expired),
            };
            Ok((question, answer, None::<i64>, row.get::<_, Option<i64>>("parcel_id")?))
        },
    )?;
    let Some((question, answer, used_letter, parcel)) = found else { return Ok(true) };
    let Some(answer) = answer else { return Ok(false) };

    db.run("UPDATE inbox SET state = 'read', turn_id = ? WHERE id = ?", params![turn.0, used_letter])?;
    if let Some(settled) = envelope.reply(question.settled(&answer)) {
        let replaces = parcel.map(|id| Replaces::Parcel(ParcelId(id)));
        outbox::post(db, &Parcel { replaces, ..settled.quiet() })?;
    }
    db.run(
        "UPDATE calls SET state = ?1 WHERE turn_id = ?2 AND position = (SELECT position FROM questions WHERE turn_id = ?2)",
        params![Json(CallState::Answered(question.need, answer)), turn.0],
    )?;
    db.run("DELETE FROM questions WHERE turn_id = ?", [turn.0]).map(|_| true)
}
