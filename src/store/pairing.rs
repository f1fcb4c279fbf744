//! Strangers' requests to be let in, and those who were.

use chrono::TimeDelta;
use petasos_adapter::{Address, ChatId, Platform, Sender, UserId};
use rusqlite::{Connection, Row, params};
use serde::Serialize;

use super::columns::{Columns, Sql, now};
use super::{Commit, Store, StoreError, outbox};
use crate::domain::{Parcel, Role, Timestamp};

const CODE_LASTS: i64 = TimeDelta::hours(1).num_milliseconds();
const BETWEEN_REQUESTS: i64 = TimeDelta::minutes(10).num_milliseconds();
const LOCKOUT: i64 = TimeDelta::hours(1).num_milliseconds();
const MOST_PENDING: u32 = 3;
const MOST_WRONG_CODES: u32 = 5;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Pairing {
    pub(crate) platform: Platform,
    pub(crate) user_id: UserId,
    pub(crate) user_name: String,
    pub(crate) status: &'static str,
    pub(crate) code: Option<String>,
    pub(crate) role: Option<Role>,
    pub(crate) requested_at: Timestamp,
    pub(crate) approved_at: Option<Timestamp>,
    #[serde(skip)]
    pub(crate) chat: Option<ChatId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum PairingRefused {
    #[error("they asked less than 10 minutes ago")]
    TooSoon,
    #[error(
        "{MOST_PENDING} requests are pending already: approve them, or run `petasos pairing clear-pending`"
    )]
    TooMany,
    #[error(
        "pairing is locked for an hour after {MOST_WRONG_CODES} wrong codes: wait, or run `petasos pairing clear-pending`"
    )]
    LockedOut,
    #[error("no pending request has that code; codes last an hour. See `petasos pairing list`")]
    WrongCode,
}

impl Pairing {
    /// Whether it is a pending request with this code, in any letter case.
    pub(crate) fn awaits(&self, platform: &str, code: &str) -> bool {
        self.platform.as_str().eq_ignore_ascii_case(platform.trim())
            && self.code.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(code.trim()))
    }
}

impl Store {
    pub(crate) fn paired_role(&self, platform: &Platform, user: &UserId) -> Result<Option<Role>, StoreError> {
        let sql = "SELECT role FROM pairings WHERE platform = ? AND user_id = ?";
        let role = self
            .database
            .read(|db| db.one(sql, [platform.as_str(), user.as_str()], |row| row.maybe_name("role")));
        Ok(role?.flatten())
    }

    pub(crate) fn pairings(&self) -> Result<Vec<Pairing>, StoreError> {
        let sql = "SELECT * FROM pairings WHERE role IS NOT NULL OR code IS NOT NULL AND requested_at > ? ORDER BY role IS NOT NULL, requested_at";
        self.database.read(|db| db.all(sql, [now() - CODE_LASTS], read))
    }

    /// Records the request and posts `notices`, unless a limit is in the way.
    pub(crate) fn request_pairing(
        &self,
        from: &Address,
        sender: &Sender,
        code: &str,
        owner_wanted: bool,
        notices: &[Parcel],
    ) -> Result<Result<(), PairingRefused>, StoreError> {
        self.database.write(Commit::Synced, |db| {
            let (platform, user) = (from.platform.as_str(), sender.id.as_str());
            db.run("DELETE FROM pairings WHERE role IS NULL AND requested_at <= ?", [now() - CODE_LASTS])?;
            let recent = "SELECT count(*) FROM pairings WHERE platform = ? AND user_id = ? AND (role IS NOT NULL OR requested_at > ?)";
            let others = "SELECT count(*) FROM pairings WHERE platform = ? AND user_id != ? AND code IS NOT NULL";
            if locked_out(db, platform)? {
                return Ok(Err(PairingRefused::LockedOut));
            } else if db.count(recent, params![platform, user, now() - BETWEEN_REQUESTS])? > 0 {
                return Ok(Err(PairingRefused::TooSoon));
            } else if db.count(others, [platform, user])? >= MOST_PENDING {
                return Ok(Err(PairingRefused::TooMany));
            }
            db.run(
                "INSERT OR REPLACE INTO pairings (platform, user_id, user_name, chat, code, may_own, requested_at)
                 VALUES (?, ?, ?, ?, ?, ?, ?)",
                params![platform, user, sender.name, from.chat.as_str(), code, owner_wanted, now()],
            )?;
            notices.iter().try_for_each(|notice| outbox::post(db, notice).map(drop)).map(Ok)
        }).inspect(|outcome| outcome.iter().for_each(|()| self.news.notify_one()))
    }

    /// Lets in whoever holds `code`, and posts their welcome. The first person ever paired becomes the
    /// owner if both the request and the approval have `owner_wanted`: a shell may not see the gateway's
    /// environment. Nobody inherits the role when that person is revoked.
    pub(crate) fn approve_pairing(
        &self,
        platform: &Platform,
        code: &str,
        owner_wanted: bool,
        welcome: impl FnOnce(&Pairing) -> Option<Parcel>,
    ) -> Result<Result<Pairing, PairingRefused>, StoreError> {
        self.database
            .write(Commit::Synced, |db| {
                let platform = platform.as_str();
                if locked_out(db, platform)? {
                    return Ok(Err(PairingRefused::LockedOut));
                }
                db.run("INSERT OR IGNORE INTO pairing_guards (platform) VALUES (?)", [platform])?;
                let first = db.count("SELECT count(*) FROM pairing_guards WHERE ever_approved", [])? == 0;
                                let approved = db.one(
                    "UPDATE pairings SET role = iif(? AND may_own, 'owner', 'member'), code = NULL, approved_at = ?
                 WHERE platform = ? AND code = upper(?) AND requested_at > ? RETURNING *",
                    params![first && owner_wanted, now(), platform, code.trim(), now() - CODE_LASTS],
                    read,
                )?;
                let Some(pairing) = approved else {
                    db.run(
                        "UPDATE pairing_guards SET wrong_codes = (wrong_codes + 1) % ?1,
                         locked_until = iif(wrong_codes + 1 >= ?1, ?2, 0) WHERE platform = ?3",
                        params![MOST_WRONG_CODES, now() + LOCKOUT, platform],
                    )?;
                    return Ok(Err(PairingRefused::WrongCode));
                };
                db.run(
                    "UPDATE pairing_guards SET wrong_codes = 0, ever_approved = 1 WHERE platform = ?",
                    [platform],
                )?;
                welcome(&pairing).iter().try_for_each(|parcel| outbox::post(db, parcel).map(drop))?;
                Ok(Ok(pairing))
            })
            .inspect(|_| self.news.notify_one())
    }

    /// The request stays on record without its code, so that they cannot ask again at once.
    pub(crate) fn deny_pairing(&self, request: &Pairing) -> Result<(), StoreError> {
        let sql = "UPDATE pairings SET code = NULL WHERE platform = ? AND user_id = ?";
        self.database.write(Commit::Synced, |db| {
            db.run(sql, [request.platform.as_str(), request.user_id.as_str()]).map(drop)
        })
    }

    /// Removes a pairing, approved or pending. `false` if there was none.
    pub(crate) fn revoke_pairing(&self, platform: &Platform, user: &UserId) -> Result<bool, StoreError> {
        let sql = "DELETE FROM pairings WHERE platform = ? AND user_id = ?";
        self.database.write(Commit::Synced, |db| Ok(db.run(sql, [platform.as_str(), user.as_str()])? > 0))
    }

    /// Also lifts lock-outs, since no code is left to guess.
    pub(crate) fn clear_pending_pairings(&self) -> Result<usize, StoreError> {
        self.database.write(Commit::Synced, |db| {
            db.run("UPDATE pairing_guards SET wrong_codes = 0, locked_until = 0", [])?;
            db.run("DELETE FROM pairings WHERE role IS NULL", [])
        })
    }
}

fn locked_out(db: &Connection, platform: &str) -> Result<bool, StoreError> {
    let sql = "SELECT count(*) FROM pairing_guards WHERE platform = ? AND locked_until > ?";
    Ok(db.count(sql, params![platform, now()])? > 0)
}

fn read(row: &Row) -> rusqlite::Result<Pairing> {
    let role: Option<Role> = row.maybe_name("role")?;
    Ok(Pairing {
        platform: Platform::new(row.text("platform")?),
        user_id: UserId::new(row.text("user_id")?),
        user_name: row.get("user_name")?,
        status: if role.is_some() { "approved" } else { "pending" },
        code: row.get("code")?,
        role,
        requested_at: row.time("requested_at")?,
        approved_at: row.maybe_time("approved_at")?,
        chat: row.get::<_, Option<String>>("chat")?.map(ChatId::new),
    })
}
