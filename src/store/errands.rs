//! Errands: letters that nobody sent, each in a lane of its own.

use petasos_adapter::EventKey;
use rusqlite::Connection;

use super::columns::Sql;
use super::{
    Accepted, Arrival, Commit, LetterKind, RunEnd, Stops, Store, StoreError, Turn, chats, inbox, job_runs,
    journal, outbox,
};
use crate::domain::{Errand, ExitReason, Letter, Parcel, ParcelId, SessionKey};

impl Store {
    /// Ends an errand that called no model. It had no conversation, so none is kept.
    pub(crate) fn dismiss_errand(
        &self,
        turn: &Turn,
        parcels: &[Parcel],
        run: Option<&RunEnd>,
    ) -> Result<(), StoreError> {
        self.journal(turn, Commit::Synced, |db| {
            journal::close_turn(db, turn.id, &turn.session.id, ExitReason::NothingToSay, None)?;
            db.run("DELETE FROM sessions WHERE id = ?", [turn.session.id.as_str()])?;
            turn.envelope.errand.iter().try_for_each(|errand| finish(db, turn, errand, parcels, run))
        })
    }
}

/// `letter` has an envelope from [`Errand::on_behalf_of`]. `name` is unique within the errand's source,
/// so a repeat within 30 days gives `None`; else this is its lane.
///
/// The caller wakes the gateway once its transaction has committed.
pub(super) fn start(db: &Connection, name: &str, letter: Letter) -> Result<Option<SessionKey>, StoreError> {
    let account = letter.envelope.source().to_owned();
    let lane = SessionKey::new(format_args!("agent:main:{account}:{name}"));
    let (event, kind, stops) = (EventKey::new(name), LetterKind::Queued, Stops::Nothing);
    let arrival = Arrival { account, event, lane, letter, kind, stops, attended: false };
    Ok(matches!(inbox::accept(db, &arrival)?, Accepted::Stored { .. }).then_some(arrival.lane))
}

/// Part of the transaction that finishes the errand's turn.
pub(super) fn finish(
    db: &Connection,
    turn: &Turn,
    errand: &Errand,
    parcels: &[Parcel],
    run: Option<&RunEnd>,
) -> Result<(), StoreError> {
    db.run("DELETE FROM routes WHERE session_id = ?", [turn.session.id.as_str()])?;
    // No later turn shares its prefix, and it is most of what a run stores.
    db.run("DELETE FROM prompts WHERE session_id = ?", [turn.session.id.as_str()])?;
    let post = if errand.mirrored { chats::post_unprompted } else { outbox::post };
    let sent: Vec<ParcelId> = parcels.iter().map(|parcel| post(db, parcel)).collect::<Result<_, _>>()?;
    run.map_or(Ok(()), |run| job_runs::end(db, turn, run, &sent))
}
