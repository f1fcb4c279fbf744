//! When a job runs: what people write, and the times that follow from it. No I/O, and no clock.

mod crontab;
#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod tests;
mod words;

use std::fmt;
use std::num::NonZeroU32;

use chrono::{DateTime, Datelike, FixedOffset, SecondsFormat, SubsecRound, TimeDelta};
use serde::{Deserialize, Serialize, Serializer};

use crate::domain::{Timestamp, Zone};
use crontab::Crontab;

const LONGEST_TEXT: usize = 400;
/// Beyond it, a time has no RFC 3339 form.
const LAST_YEAR: i32 = 9999;

/// Stored as Hermes stores it: `kind`, its one field, and `display`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub(crate) struct Schedule(Kind);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Kind {
    Once { run_at: DateTime<FixedOffset> },
    Interval { minutes: NonZeroU32 },
    Cron { expr: String },
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ScheduleError {
    #[error(
        "\"{0}\" is not a schedule. Write `0 9 * * MON-FRI`, `every 2h`, `every day at 9am`, `30m`, \
         `tomorrow 9am` or an ISO time"
    )]
    Unreadable(String),
    #[error("a schedule has at most {LONGEST_TEXT} characters")]
    TooLong,
    #[error("a crontab line has five fields (minute, hour, day, month, weekday), and this one has {0}")]
    FieldCount(usize),
    #[error("\"{written}\" is not a valid {field} field: use {values}, with lists, rising ranges or steps")]
    Field { field: &'static str, written: String, values: &'static str },
    #[error("\"{0}\" is not a valid date or time. Write it as 2030-01-31T09:00")]
    BadDate(String),
    #[error("an interval is a whole number of minutes, and at least one")]
    BadInterval,
    #[error("\"{0}\" never fires: the calendar has no such day")]
    NeverFires(String),
    #[error("{} is in the past. Give a later time", iso(.0))]
    Past(DateTime<FixedOffset>),
    #[error("that is too far ahead: the last year is {LAST_YEAR}")]
    TooFar,
}

impl Schedule {
    /// What parses has a next run after `now`. A time without an offset is read in `zone`.
    pub(crate) fn parse(text: &str, now: Timestamp, zone: Zone) -> Result<Self, ScheduleError> {
        if text.len() > LONGEST_TEXT {
            return Err(ScheduleError::TooLong);
        }
        let words = text.split(|c: char| c.is_whitespace() || c.is_control());
        let text = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        let kind = match words::read(&text, now.trunc_subsecs(0), zone) {
            Some(kind) => kind?,
            None if crontab::is_meant(&text) => Kind::Cron { expr: text },
            None => return Err(ScheduleError::Unreadable(text)),
        };
        if let Kind::Cron { expr } = &kind {
            Crontab::parse(expr)?;
        }
        let schedule = Self(kind);
        match (schedule.next_after(now, zone), &schedule.0) {
            (Some(_), _) => Ok(schedule),
            (None, Kind::Once { run_at }) if *run_at <= now => Err(ScheduleError::Past(*run_at)),
            (None, Kind::Cron { expr }) => Err(ScheduleError::NeverFires(expr.clone())),
            (None, Kind::Once { .. } | Kind::Interval { .. }) => Err(ScheduleError::TooFar),
        }
    }

    /// The first run strictly after `time`. An interval counts from `time`, so pass its last slot.
    pub(super) fn next_after(&self, time: Timestamp, zone: Zone) -> Option<Timestamp> {
        let next = match &self.0 {
            Kind::Once { run_at } => run_at.to_utc(),
            Kind::Interval { minutes } => {
                time.checked_add_signed(TimeDelta::minutes(minutes.get().into()))?
            }
            Kind::Cron { expr } => Crontab::parse(expr).ok()?.next_after(time, zone)?,
        };
        (next > time && next.year() <= LAST_YEAR).then_some(next)
    }

    /// The runs after `time`, in order.
    pub(crate) fn times_after(&self, time: Timestamp, zone: Zone) -> impl Iterator<Item = Timestamp> {
        std::iter::successors(self.next_after(time, zone), move |last| self.next_after(*last, zone))
    }

    pub(crate) fn is_once(&self) -> bool {
        matches!(self.0, Kind::Once { .. })
    }

    pub(crate) fn interval(&self) -> Option<TimeDelta> {
        match self.0 {
            Kind::Interval { minutes } => Some(TimeDelta::minutes(minutes.get().into())),
            Kind::Once { .. } | Kind::Cron { .. } => None,
        }
    }

    /// Reads an ISO date or time, in `zone` unless it has an offset.
    pub(crate) fn instant(text: &str, zone: Zone) -> Result<Timestamp, ScheduleError> {
        words::iso_time(text.trim(), zone)
    }
}

fn iso(time: &DateTime<FixedOffset>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, false)
}

/// Parses back to the same schedule.
impl fmt::Display for Schedule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Once { run_at } => write!(out, "once at {}", iso(run_at)),
            Kind::Interval { minutes } => match minutes.get() {
                minutes if minutes % 1440 == 0 => write!(out, "every {}d", minutes / 1440),
                minutes if minutes % 60 == 0 => write!(out, "every {}h", minutes / 60),
                minutes => write!(out, "every {minutes}m"),
            },
            Kind::Cron { expr } => out.write_str(expr),
        }
    }
}

impl Serialize for Schedule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Stored<'a> {
            #[serde(flatten)]
            kind: &'a Kind,
            display: String,
        }
        Stored { kind: &self.0, display: self.to_string() }.serialize(serializer)
    }
}
