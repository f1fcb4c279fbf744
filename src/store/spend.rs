//! What each model call cost, and for whom.

use chrono::NaiveDate;
use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use super::columns::{Sql, now};
use super::compression::LINE;
use super::{Commit, Session, Store, StoreError, Within, outbox};
use crate::domain::{Envelope, Parcel, SessionId, Timestamp, Usage};

/// The cost of one model call.
#[derive(Clone, Debug)]
pub(crate) struct Spend {
    pub(crate) model: String,
    pub(crate) purpose: Purpose,
    pub(crate) usage: Usage,
    /// The server reported no usage.
    pub(crate) estimated: bool,
    /// `None` if the price is unknown.
    pub(crate) usd: Option<f64>,
    pub(crate) day: NaiveDate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Purpose {
    Turn,
    Title,
    Compression,
    Memory,
    Vision,
    Image,
    Speech,
}

/// What a budget applies to. The names are those under `budgets`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Payer {
    Total,
    PerPerson,
    PerChat,
    PerJob,
}

impl Payer {
    pub(crate) const ALL: [Self; 4] = [Self::Total, Self::PerPerson, Self::PerChat, Self::PerJob];

    /// `None` if the work belongs to no chat, or to no job.
    pub(crate) fn name(self, envelope: &Envelope) -> Option<String> {
        let errand = envelope.errand.as_deref();
        match self {
            Self::Total => Some(String::new()),
            Self::PerPerson => Some(envelope.speaker.handle()),
            Self::PerChat => {
                let address = &envelope.origin.as_ref().or_else(|| errand?.origin.as_ref())?.address;
                Some(format!("{}:{}", address.platform, address.chat))
            }
            Self::PerJob => errand?.job(),
        }
    }

    pub(crate) fn account(self, envelope: &Envelope) -> Option<String> {
        self.name(envelope).map(|name| format!("{self} {name}"))
    }
}

/// What one account has spent, as budgets count it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spent {
    pub(crate) daily_tokens: f64,
    pub(crate) daily_usd: f64,
    pub(crate) monthly_usd: f64,
}

/// The sum of some calls.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) calls: i64,
    pub(crate) input_tokens: i64,
    pub(crate) cached_input_tokens: i64,
    pub(crate) output_tokens: i64,
    /// Of the calls whose price is known; `None` if there are calls and none has one.
    pub(crate) cost_usd: Option<f64>,
    pub(crate) unpriced_calls: i64,
    pub(crate) estimated_calls: i64,
}

/// A way to group calls. Each is a column of `usage`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum By {
    Day,
    Model,
    Purpose,
    Speaker,
    Chat,
    Job,
}

pub(super) const SUMS: &str =
    "count(*), ifnull(sum(input), 0), ifnull(sum(cached_input), 0), ifnull(sum(output), 0),
                    iif(count(*), sum(usd), 0.0), count(*) - count(usd), ifnull(sum(estimated), 0)";
const DAILY_SUMS: &str =
    "ifnull(sum(calls), 0), ifnull(sum(input), 0), ifnull(sum(cached_input), 0), ifnull(sum(output), 0),
                          iif(count(*), sum(usd), 0.0), ifnull(sum(unpriced), 0), ifnull(sum(estimated), 0)";

impl Store {
    /// For model calls that no step of a turn will store.
    pub(crate) fn record_spend(
        &self,
        envelope: &Envelope,
        session: &SessionId,
        spent: &[Spend],
    ) -> Result<(), StoreError> {
        self.database.write(Commit::Unsynced, |db| record(db, envelope, session, spent))
    }

    /// A person's account takes in those that are linked with it. The next two days count as today, since
    /// the zone may have changed. Later ones are from a clock that was wrong.
    pub(crate) fn spent(
        &self,
        account: &str,
        month: NaiveDate,
        today: NaiveDate,
    ) -> Result<Spent, StoreError> {
        let sql =
            "SELECT total(tokens) FILTER (WHERE day >= ?3), total(usd) FILTER (WHERE day >= ?3), total(usd)
                   FROM daily_spend WHERE day BETWEEN ?2 AND date(?3, '+2 days') AND account IN (
                       SELECT ?1 UNION SELECT 'per_person ' || other FROM same_person
                                       WHERE ?1 GLOB 'per_person *' AND handle = substr(?1, 12))";
        let read = |row: &Row| {
            Ok(Spent { daily_tokens: row.get(0)?, daily_usd: row.get(1)?, monthly_usd: row.get(2)? })
        };
        let spent =
            self.database.read(|db| db.one(sql, [account, &month.to_string(), &today.to_string()], read));
        spent.map(Option::unwrap_or_default)
    }

    /// Posts `notice` only the first time that `name` is given before `resets`.
    pub(crate) fn note_used_up_budget(
        &self,
        name: &str,
        resets: Timestamp,
        notice: Option<&Parcel>,
    ) -> Result<(), StoreError> {
        self.database
            .write(Commit::Unsynced, |db| {
                db.run("DELETE FROM budget_notices WHERE resets_at <= ?", [now()])?;
                let sql = "INSERT OR IGNORE INTO budget_notices VALUES (?, ?)";
                let first = db.run(sql, params![name, resets.timestamp_millis()])? > 0;
                notice.filter(|_| first).map(|notice| outbox::post(db, notice)).transpose()
            })?
            .inspect(|_| self.news.notify_one());
        Ok(())
    }

    pub(crate) fn tally(&self, within: Within, since: NaiveDate) -> Result<Tally, StoreError> {
        let (sums, rows) = source(within, By::Day);
        let sql = format!("SELECT {sums} {rows}");
        let tally =
            self.database.read(|db| db.one(&sql, params![since.to_string(), scope(within)], read_tally));
        tally.map(Option::unwrap_or_default)
    }

    /// Days come the latest first, and all else the largest first.
    pub(crate) fn tallies(
        &self,
        within: Within,
        since: NaiveDate,
        by: By,
        most: u32,
    ) -> Result<Vec<(String, Tally)>, StoreError> {
        let order = if by == By::Day { "day" } else { "sum(input + output)" };
        let (sums, rows) = source(within, by);
        let sql = format!(
            "SELECT {sums}, {by} {rows} AND {by} IS NOT NULL GROUP BY {by} ORDER BY {order} DESC LIMIT ?3"
        );
        self.database.read(|db| {
            db.all(&sql, params![since.to_string(), scope(within), most], |row| {
                Ok((row.get(7)?, read_tally(row)?))
            })
        })
    }

    /// With the sessions that were compressed into it.
    pub(crate) fn session_tally(&self, session: &Session) -> Result<Tally, StoreError> {
        let sql = format!("{LINE} SELECT {SUMS} FROM usage WHERE session_id IN line");
        self.database
            .read(|db| db.one(&sql, [session.id.as_str()], read_tally))
            .map(Option::unwrap_or_default)
    }
}

/// The columns of a [`Tally`], and the fewest rows that give them from day 1 on, in scope 2.
fn source(within: Within, by: By) -> (&'static str, &'static str) {
    match (within, by) {
        (Within::AllScopes, By::Day) => (DAILY_SUMS, "FROM daily_usage WHERE day >= ?1 AND ?2 IS NULL"),
        _ => (SUMS, "FROM usage WHERE day >= ?1 AND (?2 IS NULL OR scope = ?2)"),
    }
}

fn scope(within: Within<'_>) -> Option<&str> {
    match within {
        Within::Scope(scope) => Some(scope.as_str()),
        Within::AllScopes => None,
    }
}

pub(super) fn read_tally(row: &Row) -> rusqlite::Result<Tally> {
    Ok(Tally {
        calls: row.get(0)?,
        input_tokens: row.get(1)?,
        cached_input_tokens: row.get(2)?,
        output_tokens: row.get(3)?,
        cost_usd: row.get(4)?,
        unpriced_calls: row.get(5)?,
        estimated_calls: row.get(6)?,
    })
}

pub(super) fn record(
    db: &Connection,
    envelope: &Envelope,
    session: &SessionId,
    spent: &[Spend],
) -> Result<(), StoreError> {
    for Spend { model, purpose, usage, estimated, usd, day } in spent {
        let session = super::delegations::conversation_of(db, session)?;
        let day = day.to_string();
        db.run(
            "INSERT INTO usage (scope, speaker, chat, job, session_id, model, purpose, input, cached_input, output, estimated, usd, day, at)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                envelope.scope.as_str(),
                envelope.speaker.handle(),
                Payer::PerChat.name(envelope),
                Payer::PerJob.name(envelope),
                session.as_str(),
                model,
                purpose.to_string(),
                usage.input,
                usage.cached_input,
                usage.output,
                estimated,
                usd,
                day,
                now(),
            ],
        )?;
        for account in Payer::ALL.iter().filter_map(|payer| payer.account(envelope)) {
            db.run(
                "INSERT INTO daily_spend VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET tokens = tokens + ?3, usd = usd + ?4",
                params![account, day, i64::from(usage.input) + i64::from(usage.output), usd.unwrap_or(0.0)],
            )?;
        }
    }
    Ok(())
}
