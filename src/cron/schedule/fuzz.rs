//! The fuzz target for schedules.

use chrono::{Datelike, TimeDelta, Timelike};

use super::{Kind, Schedule};
use crate::domain::{Timestamp, Zone};

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "every ", "in ", "at ", "tomorrow ", "weekday ", "friday ", "noon", "9am", "2:30", "90m", "2h", "1d", " ",
    "0 ", "* ", "*/7 ", "30 2 ", "* * *", "1-5", "0", "2", "9", "31", ",", "-", "/", "#", "L", "W", "?", "SUN", "FEB", "@daily",
    "2029-03-25T02:30", "9999-12-31T23:59", "2029-03-25", ":60", ":00.5", "+", "Z", "+05:30", "-12",
];
/// With a moment shortly before its clocks change, if they do.
const ZONES: [(&str, &str); 6] = [
    ("UTC", "2028-02-28T12:00:00Z"),
    ("Europe/Berlin", "2026-03-29T00:00:00Z"),
    ("Europe/Berlin", "2026-10-24T23:30:00Z"),
    ("America/Santiago", "2026-09-06T03:00:00Z"),
    ("Australia/Lord_Howe", "2026-04-04T14:00:00Z"),
    ("Pacific/Kiritimati", "2026-12-31T09:00:00Z"),
];

/// A second reading of a crontab field. `None` unless it has only numbers, ranges, `*`, and steps over those two.
fn takes(field: &str, value: u32, lowest: u32) -> Option<bool> {
    field.split(',').try_fold(false, |taken, item| {
        let (range, step) = item.split_once('/').map_or((item, None), |(range, step)| (range, Some(step)));
        let (from, to): (u32, u32) = match range.split_once('-') {
            Some((from, to)) => (from.parse().ok()?, to.parse().ok()?),
            None if range == "*" => (lowest, u32::MAX),
            None => range.parse().ok().filter(|_| step.is_none()).map(|only| (only, only))?,
        };
        let step: u32 = step.unwrap_or("1").parse().ok()?;
        Some(taken || (from..=to).contains(&value) && (value - from).is_multiple_of(step))
    })
}

fn is_due(line: &str, time: Timestamp) -> Option<bool> {
    let [minute, hour, day, month, weekday] = Vec::from_iter(line.split(' '))[..] else { return None };
    let number = time.weekday().num_days_from_sunday();
    let by_weekday = takes(weekday, number, 0)? || number == 0 && takes(weekday, 7, 0)?;
    let by_day = takes(day, time.day(), 1)?;
    let on_day = if day == "*" || weekday == "*" { by_day && by_weekday } else { by_day || by_weekday };
    Some(
        on_day
            & takes(minute, time.minute(), 0)?
            & takes(hour, time.hour(), 0)?
            & takes(month, time.month(), 1)?,
    )
}

#[test]
fn schedules() {
    crate::fuzz::run(WORDS, |choice, text| {
        let (zone, start) = ZONES[usize::from(choice) % ZONES.len()];
        let (zone, start) = (Zone::named(zone), start.parse::<Timestamp>().unwrap());
        let now = start + TimeDelta::milliseconds(i64::from(choice) * 41_300);
        let Ok(schedule) = Schedule::parse(text, now, zone) else { return };
        assert_eq!(Schedule::parse(&schedule.to_string(), now, zone).as_ref(), Ok(&schedule));
        let stored = serde_json::to_string(&schedule).unwrap();
        assert_eq!(serde_json::from_str::<Schedule>(&stored).unwrap(), schedule);

        let runs: Vec<Timestamp> = [now].into_iter().chain(schedule.times_after(now, zone).take(3)).collect();
        assert!(runs.len() > 1 && runs.is_sorted_by(|a, b| a < b), "{runs:?}");
        let Kind::Cron { expr } = &schedule.0 else { return };
        for pair in runs.windows(2) {
            let between = pair[0] + (pair[1] - pair[0]) / 2;
            assert_eq!(schedule.next_after(between, zone), Some(pair[1]), "asked at {between}");
            if zone.name() == "UTC" {
                assert_ne!(is_due(expr, pair[1]), Some(false), "{} is not due", pair[1]);
                let earlier = [1, 60, 1440, 10_080].map(|minutes| pair[1] - TimeDelta::minutes(minutes));
                let missed =
                    earlier.into_iter().find(|time| *time > pair[0] && is_due(expr, *time) == Some(true));
                assert_eq!(missed, None, "a run is missed");
            }
        }
    });
}
