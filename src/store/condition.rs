//! How the store is doing: whether it can write, and how much work it holds.

use std::io::Write;

use petasos_adapter::Platform;
use serde::Serialize;

use super::columns::{Columns, Sql};
use super::{Commit, Store, StoreError};
use crate::domain::Timestamp;

/// Small writes succeed now and then on a full disk, so it counts as freed only with this much room.
const ROOM: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Queues {
    /// Messages that no turn has taken yet.
    pub(crate) inbox: u32,
    /// Turns that wait for a person's answer.
    pub(crate) questions: u32,
    pub(crate) outbox: u32,
    pub(crate) parked: u32,
    pub(crate) oldest_in_outbox: Option<Timestamp>,
}

/// All tokens, and their cost, up to a place in the record of spending.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tokens {
    pub(crate) input: i64,
    pub(crate) cached_input: i64,
    pub(crate) output: i64,
    /// Of the priced calls.
    pub(crate) usd: f64,
    pub(crate) priced_calls: i64,
    pub(crate) unpriced_calls: i64,
    up_to: i64,
}

impl Store {
    /// Takes a turn at the writer, and writes nothing.
    pub(crate) fn ping_writer(&self) -> Result<(), StoreError> {
        self.database.write(Commit::Unsynced, |_| Ok(()))
    }

    /// Whether a write has failed for lack of space, with no room found since.
    pub(crate) fn is_full(&self) -> bool {
        *self.database.full.borrow()
    }

    pub(crate) async fn until_full(&self) {
        self.database.full.subscribe().wait_for(|full| *full).await.ok();
    }

    /// By writing, since the free blocks say nothing of quotas and reserves.
    pub(crate) fn look_for_room(&self) {
        let trial = tempfile::tempfile_in(self.database.home.path())
            .and_then(|mut file| (0..ROOM / 4096).try_for_each(|_| file.write_all(&[1; 4096])));
        if trial.is_ok() {
            self.database.full.send_replace(false);
        }
    }

    pub(crate) fn queues(&self) -> Result<Queues, StoreError> {
        let sql = "SELECT
            (SELECT count(*) FROM inbox WHERE letter IS NOT NULL AND state = 'waiting') AS inbox,
            (SELECT count(*) FROM questions WHERE answer IS NULL) AS questions,
            (SELECT count(*) FROM outbox WHERE state = 'parked' AND parcel IS NOT NULL) AS parked,
            count(*) AS outbox, min(created_at) AS oldest
            FROM outbox INDEXED BY waiting_parcels WHERE state = 'waiting'";
        let queues = self.database.read(|db| {
            db.one(sql, [], |row| {
                Ok(Queues {
                    inbox: row.get("inbox")?,
                    questions: row.get("questions")?,
                    outbox: row.get("outbox")?,
                    parked: row.get("parked")?,
                    oldest_in_outbox: row.maybe_time("oldest")?,
                })
            })
        });
        Ok(queues?.unwrap_or_default())
    }

    pub(crate) fn last_delivery(&self, platform: &Platform) -> Result<Option<Timestamp>, StoreError> {
        let sql =
            "SELECT ended_at FROM outbox WHERE platform = ? AND state = 'sent' ORDER BY id DESC LIMIT 1";
        self.database.read(|db| db.one(sql, [platform.as_str()], |row| row.time("ended_at")))
    }

    /// Reads only what was spent after `known`.
    pub(crate) fn tokens(&self, known: Tokens) -> Result<Tokens, StoreError> {
        let sql = "SELECT sum(input), sum(cached_input), sum(output), max(id), total(usd), count(usd),
                   count(*) - count(usd) FROM usage WHERE id > ? HAVING count(*) > 0";
        let tokens = self.database.read(|db| {
            db.one(sql, [known.up_to], |row| {
                Ok(Tokens {
                    input: known.input.saturating_add(row.get(0)?),
                    cached_input: known.cached_input.saturating_add(row.get(1)?),
                    output: known.output.saturating_add(row.get(2)?),
                    up_to: row.get(3)?,
                    usd: known.usd + row.get::<_, f64>(4)?,
                    priced_calls: known.priced_calls.saturating_add(row.get(5)?),
                    unpriced_calls: known.unpriced_calls.saturating_add(row.get(6)?),
                })
            })
        });
        Ok(tokens?.unwrap_or(known))
    }
}
