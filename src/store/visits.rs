//! What visits need beyond the inbox: a turn's cost, and leaving nothing behind.

use rusqlite::{Connection, params};

use super::columns::Sql;
use super::{Accepted, Arrival, Commit, Session, Store, StoreError, Turn, inbox, journal, sessions};
use crate::domain::{ExitReason, Scope, SessionId, SessionKey, TurnId};

/// Marks how far the record of spending went.
#[derive(Clone, Copy)]
pub(crate) struct SpendMark(i64);

impl Store {
    /// An attended letter is this process's alone, and is refused while another has work in its lane.
    pub(crate) fn accept_from_visitor(&self, arrival: &Arrival) -> Result<Accepted, StoreError> {
        let attendant = arrival.attended.then(|| self.presence.announce()).transpose()?;
        if arrival.attended {
            self.abandon_orphans()?;
        }
        self.database.write(Commit::Synced, |db| {
            attendant.map_or(Ok(()), |process| ensure_free(db, &arrival.lane, process))?;
            let accepted = inbox::accept(db, arrival)?;
            if let (Accepted::Stored { .. }, Some(process)) = (accepted, attendant) {
                let sql = "UPDATE inbox SET process = ? WHERE account = ? AND event = ?";
                db.run(sql, [process, arrival.account.as_str(), arrival.event.as_str()])?;
            }
            Ok(accepted)
        })
    }

    pub(crate) fn session_in(&self, scope: &Scope, id: &SessionId) -> Result<Option<Session>, StoreError> {
        let sql = "SELECT * FROM sessions WHERE id = ? AND scope = ?";
        self.database.read(|db| db.one(sql, [id.as_str(), scope.as_str()], sessions::read))
    }

    /// The lane whose next message would join `session`.
    pub(crate) fn lane_of(&self, session: &Session) -> Result<Option<SessionKey>, StoreError> {
        let sql = "SELECT key FROM routes WHERE session_id = ?";
        let key: Option<String> = self.database.read(|db| db.value(sql, [session.id.as_str()]))?;
        Ok(key.map(SessionKey::new))
    }

    /// Without what another local gateway attends.
    pub(crate) fn lane_has_work(&self, lane: &SessionKey) -> Result<bool, StoreError> {
        let sql = "SELECT EXISTS (SELECT 1 FROM inbox
                   WHERE lane = ? AND letter IS NOT NULL AND (process IS NULL OR process = ?))";
        Ok(self.database.read(|db| db.count(sql, [lane.as_str(), self.presence.name()]))? > 0)
    }

    /// Fails with [`StoreError::SessionBusy`] if the daemon or another local gateway has work in `lane`.
    pub(crate) fn ensure_lane_free(&self, lane: &SessionKey) -> Result<(), StoreError> {
        self.database.read(|db| ensure_free(db, lane, self.presence.name()))
    }

    pub(crate) fn latest_spend(&self) -> Result<SpendMark, StoreError> {
        let latest = self.database.read(|db| db.value("SELECT ifnull(max(id), 0) FROM usage", []))?;
        Ok(SpendMark(latest.unwrap_or_default()))
    }

    /// Input, cached input and output, and dollars. `claimed` is from the turn's latest claim: the clock
    /// alone cannot tell its first call from the last of the turn before.
    pub(crate) fn spend_of_turn(
        &self,
        turn: &Turn,
        claimed: SpendMark,
    ) -> Result<([u64; 3], Option<f64>), StoreError> {
        let sql = "SELECT total(input), total(cached_input), total(output), sum(usd) FROM usage
                   WHERE session_id IN (?1, ?2) AND purpose = 'turn'
                     AND (id > ?3 OR at > (SELECT started_at FROM turns WHERE id = ?4))";
        // Compression leaves the turn's earlier calls with the parent.
        let parent = turn.session.parent.as_ref().map(SessionId::as_str);
        let sums = self.database.read(|db| {
            db.one(sql, params![turn.session.id.as_str(), parent, claimed.0, turn.id.0], |row| {
                let tokens: [f64; 3] = [row.get(0)?, row.get(1)?, row.get(2)?];
                Ok((tokens.map(|tokens| tokens as u64), row.get(3)?))
            })
        });
        sums.map(Option::unwrap_or_default)
    }

    /// Sets aside this process's letters that wait in `lane`, and returns its turn that must now stop.
    pub(crate) fn withdraw_attended(&self, lane: &SessionKey) -> Result<Option<TurnId>, StoreError> {
        let own = [lane.as_str(), self.presence.name()];
        self.database.write(Commit::Unsynced, |db| {
            db.run(&format!("{SET_ASIDE} AND state = 'waiting'"), own)?;
            let sql = format!("UPDATE turns SET must_stop = 1 WHERE {OPEN_TURN} RETURNING id");
            Ok(db.value(&sql, own)?.map(TurnId))
        })
    }

    /// Closes whatever has not ended by itself since.
    pub(crate) fn abandon_attended(&self, lane: &SessionKey) -> Result<(), StoreError> {
        self.database.write(Commit::Unsynced, |db| abandon(db, [lane.as_str(), self.presence.name()]))
    }

    /// Closes the turns and letters of local gateways that were killed.
    pub(crate) fn abandon_orphans(&self) -> Result<(), StoreError> {
        let sql = "SELECT DISTINCT lane, process FROM inbox INDEXED BY open_letters
                   WHERE letter IS NOT NULL AND process IS NOT NULL";
        let held: Vec<(String, String)> =
            self.database.read(|db| db.all(sql, [], |row| Ok((row.get(0)?, row.get(1)?))))?;
        for (lane, process) in held.iter().filter(|(_, process)| !self.presence.lives(process)) {
            self.database.write(Commit::Unsynced, |db| abandon(db, [lane.as_str(), process.as_str()]))?;
        }
        Ok(())
    }
}

/// Both take a lane and a process.
const SET_ASIDE: &str = "UPDATE inbox SET state = 'set_aside', letter = NULL WHERE lane = ? AND letter IS NOT NULL AND process = ?";
const OPEN_TURN: &str = "lane = ? AND state != 'ended' AND attended AND process = ?";

fn abandon(db: &Connection, lane_and_process: [&str; 2]) -> Result<(), StoreError> {
    let sql = format!("SELECT id, session_id FROM turns WHERE {OPEN_TURN}");
    let open = db.one(&sql, lane_and_process, |row| Ok((row.get(0)?, row.get::<_, String>(1)?)))?;
    if let Some((turn, session)) = open {
        journal::close_turn(db, TurnId(turn), &SessionId::new(session), ExitReason::Abandoned, None)?;
    }
    db.run(SET_ASIDE, lane_and_process).map(drop)
}

fn ensure_free(db: &Connection, lane: &SessionKey, process: &str) -> Result<(), StoreError> {
    let sql =
        "SELECT EXISTS (SELECT 1 FROM inbox WHERE lane = ? AND letter IS NOT NULL AND process IS NOT ?)";
    if db.count(sql, [lane.as_str(), process])? > 0 { Err(StoreError::SessionBusy) } else { Ok(()) }
}
