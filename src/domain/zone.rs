//! Time zones for chrono, from jiff's compact tables. Those of chrono-tz hold pointers, which the loader
//! would have to write into a megabyte of memory at each start.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use chrono::{
    DateTime, FixedOffset, MappedLocalTime, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeZone, Utc,
};
use jiff::tz::{self, AmbiguousOffset};
use parking_lot::Mutex;

use super::{Timestamp, text};

static UTC: tz::TimeZone = tz::TimeZone::UTC;
/// Kept for good, so that a [`Zone`] can be copied. There are about 600.
static LOADED: Mutex<BTreeMap<String, Zone>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Zone(&'static tz::TimeZone);

#[derive(Debug, thiserror::Error)]
#[error("must be an IANA time zone, such as {example}")]
pub(crate) struct UnknownZone {
    example: String,
}

impl Zone {
    pub(crate) const UTC: Self = Self(&UTC);

    #[cfg(test)]
    pub(crate) fn named(name: &str) -> Self {
        name.parse().unwrap()
    }

    pub(crate) fn name(self) -> &'static str {
        self.0.iana_name().unwrap_or("UTC")
    }

    /// When its clocks first show `wall`, or jump past it.
    pub(crate) fn first_reached(self, wall: NaiveDateTime) -> Option<Timestamp> {
        if let Some(time) = self.from_local_datetime(&wall).earliest() {
            return Some(time.to_utc());
        }
        let before_gap = self.0.to_ambiguous_timestamp(civil(&wall)).earlier().ok()?;
        DateTime::from_timestamp(self.0.following(before_gap).next()?.timestamp().as_second(), 0)
    }

    fn at(self, instant: jiff::Timestamp) -> ZoneAt {
        ZoneAt { zone: self, instant }
    }
}

/// In any letter case.
impl FromStr for Zone {
    type Err = UnknownZone;

    fn from_str(written: &str) -> Result<Self, UnknownZone> {
        let name = written.trim().to_ascii_lowercase();
        let Some(rules) = tz::db().get(&name).ok().filter(|rules| !rules.is_unknown()) else {
            let names: Vec<String> = tz::db().available().map(|name| name.to_string()).collect();
            let example = text::nearest(written, names.iter().map(String::as_str)).unwrap_or("Europe/Berlin");
            return Err(UnknownZone { example: example.to_owned() });
        };
        let mut loaded = LOADED.lock();
        Ok(*loaded.entry(name).or_insert_with(|| Self(Box::leak(Box::new(rules)))))
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// The offset that a zone has at one moment. It is shown by its short name, such as `CEST`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ZoneAt {
    zone: Zone,
    instant: jiff::Timestamp,
}

impl Offset for ZoneAt {
    fn fix(&self) -> FixedOffset {
        FixedOffset::east_opt(self.zone.0.to_offset(self.instant).seconds()).unwrap_or(Utc.fix())
    }
}

impl fmt::Display for ZoneAt {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.zone.0.to_offset_info(self.instant).abbreviation())
    }
}

impl TimeZone for Zone {
    type Offset = ZoneAt;

    fn from_offset(offset: &ZoneAt) -> Self {
        offset.zone
    }

    fn offset_from_local_datetime(&self, wall: &NaiveDateTime) -> MappedLocalTime<ZoneAt> {
        let with = |offset: tz::Offset| self.at(instant(wall, offset.seconds()));
        match self.0.to_ambiguous_timestamp(civil(wall)).offset() {
            AmbiguousOffset::Unambiguous { offset } => MappedLocalTime::Single(with(offset)),
            AmbiguousOffset::Fold { before, after } => MappedLocalTime::Ambiguous(with(before), with(after)),
            AmbiguousOffset::Gap { .. } => MappedLocalTime::None,
        }
    }

    fn offset_from_utc_datetime(&self, time: &NaiveDateTime) -> ZoneAt {
        self.at(instant(time, 0))
    }

    fn offset_from_local_date(&self, day: &NaiveDate) -> MappedLocalTime<ZoneAt> {
        self.offset_from_local_datetime(&day.and_time(NaiveTime::MIN))
    }

    fn offset_from_utc_date(&self, day: &NaiveDate) -> ZoneAt {
        self.offset_from_utc_datetime(&day.and_time(NaiveTime::MIN))
    }
}

/// Past the year 9999, where jiff ends, its last offset goes on.
fn instant(wall: &NaiveDateTime, offset_seconds: i32) -> jiff::Timestamp {
    let second = wall.and_utc().timestamp() - i64::from(offset_seconds);
    jiff::Timestamp::from_second(second).unwrap_or(jiff::Timestamp::MAX)
}

fn civil(wall: &NaiveDateTime) -> jiff::civil::DateTime {
    tz::Offset::UTC.to_datetime(instant(wall, 0))
}
