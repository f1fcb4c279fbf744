//! The outbox as the operator sees it: what waits, what is parked, and changing either.

use rusqlite::Row;

use super::columns::{Columns, Sql, now};
use super::{Commit, Store, StoreError, chats};
use crate::domain::{Parcel, ParcelId, Timestamp};

const PARKED: &str = "SELECT * FROM outbox WHERE state = 'parked' AND parcel IS NOT NULL";

pub(crate) struct Undelivered {
    pub(crate) id: ParcelId,
    pub(crate) parcel: Parcel,
    pub(crate) parked: bool,
    pub(crate) parts_sent: u32,
    /// Why it is parked, or why its latest attempt failed.
    pub(crate) reason: Option<String>,
    pub(crate) created_at: Timestamp,
}

impl Store {
    /// The newest first.
    pub(crate) fn parked(&self, most: u32) -> Result<Vec<Undelivered>, StoreError> {
        self.database
            .read(|db| db.all(&format!("{PARKED} ORDER BY id DESC LIMIT ?"), [most], |row| read(self, row)))
    }

    /// The oldest first, since they hold up the rest.
    pub(crate) fn waiting_parcels(&self, most: u32) -> Result<Vec<Undelivered>, StoreError> {
        let sql = "SELECT * FROM outbox WHERE id IN (
            SELECT id FROM outbox INDEXED BY waiting_parcels WHERE state = 'waiting' ORDER BY id LIMIT ?)";
        self.database.read(|db| db.all(sql, [most], |row| read(self, row)))
    }

    pub(crate) fn parked_ids(&self) -> Result<Vec<ParcelId>, StoreError> {
        let sql = format!("SELECT id FROM ({PARKED}) ORDER BY id");
        self.database.read(|db| db.all(&sql, [], |row| row.get(0).map(ParcelId)))
    }

    pub(crate) fn undelivered(&self, id: ParcelId) -> Result<Option<Undelivered>, StoreError> {
        let sql = "SELECT * FROM outbox WHERE id = ? AND parcel IS NOT NULL";
        self.database.read(|db| db.one(sql, [id.0], |row| read(self, row)))
    }

    /// It goes on from the part that failed. `false` if it is not parked.
    pub(crate) fn retry_parcel(&self, id: ParcelId) -> Result<bool, StoreError> {
        let sql = "UPDATE outbox SET state = 'waiting', error = NULL, not_before = NULL,
                       ended_at = NULL WHERE id = ? AND state = 'parked' AND parcel IS NOT NULL";
        self.database.write(Commit::Synced, |db| Ok(db.run(sql, [id.0])? > 0))
    }

    /// `false` if it has been sent or dropped.
    pub(crate) fn drop_parcel(&self, id: ParcelId) -> Result<bool, StoreError> {
        let sql = "UPDATE outbox SET state = 'parked', parcel = NULL, parts = NULL, ended_at = ?,
                       error = 'dropped by the operator' WHERE id = ? AND parcel IS NOT NULL";
        self.database.write(Commit::Synced, |db| {
            let dropped = db.run(sql, [now(), id.0])? > 0;
            if dropped {
                chats::unsay(db, id)?;
            }
            Ok(dropped)
        })
    }
}

fn read(store: &Store, row: &Row) -> rusqlite::Result<Undelivered> {
    Ok(Undelivered {
        id: ParcelId(row.get("id")?),
        parcel: store.read_parcel(row)?,
        parked: row.text("state")? == "parked",
        parts_sent: row.get("parts_sent")?,
        reason: row.get("error")?,
        created_at: row.time("created_at")?,
    })
}
