//! Schedules in words: `30m`, `every 2h`, `tomorrow 9am`, `every weekday at 7`, and ISO times.

use std::num::NonZeroU32;

use chrono::{
    DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, SubsecRound, TimeDelta, Timelike, Weekday,
};

use super::{Kind, LAST_YEAR, ScheduleError};
use crate::domain::{Timestamp, Zone};

/// `None` if `text` has none of these forms.
pub(super) fn read(text: &str, now: Timestamp, zone: Zone) -> Option<Result<Kind, ScheduleError>> {
    let lower = text.to_lowercase();
    let words: Vec<&str> = lower.split(' ').filter(|word| !matches!(*word, "once" | "at" | "on")).collect();
    let time = match words.as_slice() {
        ["every", rest @ ..] => return repeating(rest),
        [date, ..] if year_of(date).is_some() => iso_time(&words.join(" ").to_uppercase(), zone),
        words => match span(words.strip_prefix(&["in"]).unwrap_or(words)) {
            Some(span) => {
                let time = now.checked_add_signed(span).filter(|time| time.year() <= LAST_YEAR);
                time.ok_or(ScheduleError::TooFar)
            }
            // A bare number could be minutes as well as an hour.
            None if is_number(&lower) => return None,
            None => Ok(day_and_time(words, now, zone)?),
        },
    };
    Some(time.and_then(|time| {
        let run_at = time.trunc_subsecs(0).with_timezone(&zone).fixed_offset();
        if run_at.year() > LAST_YEAR { Err(ScheduleError::TooFar) } else { Ok(Kind::Once { run_at }) }
    }))
}

pub(super) fn iso_time(text: &str, zone: Zone) -> Result<Timestamp, ScheduleError> {
    if year_of(text).is_some_and(|year| year.trim_start_matches('0').len() > 4) {
        return Err(ScheduleError::TooFar);
    }
    let joined = text.replacen([' ', 't'], "T", 1);
    let read = |layout: &str| {
        let with_offset = DateTime::parse_from_str(&joined, &format!("{layout}%#z"));
        let local = || zone.first_reached(NaiveDateTime::parse_from_str(&joined, layout).ok()?);
        with_offset.ok().map(|time| time.to_utc()).or_else(local)
    };
    let midnight = || zone.first_reached(text.parse::<NaiveDate>().ok()?.into());
    let time = read("%Y-%m-%dT%H:%M:%S%.f").or_else(|| read("%Y-%m-%dT%H:%M")).or_else(midnight);
    match time.filter(|time| time.year() >= 1) {
        Some(time) if time.year() > LAST_YEAR => Err(ScheduleError::TooFar),
        Some(time) => Ok(time),
        None => Err(ScheduleError::BadDate(text.to_owned())),
    }
}

/// The digits with which an ISO date begins.
fn year_of(date: &str) -> Option<&str> {
    date.split_once('-').map(|(year, _)| year).filter(|year| year.len() >= 4 && is_number(year))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// What follows `every`.
fn repeating(words: &[&str]) -> Option<Result<Kind, ScheduleError>> {
    if let Some(span) = span(words).or_else(|| span(&[&["1"], words].concat()).filter(|_| words.len() == 1)) {
        let minutes = NonZeroU32::new(u32::try_from(span.num_minutes()).unwrap_or(u32::MAX));
        let whole = minutes.filter(|_| span.num_seconds() % 60 == 0);
        return Some(whole.map(|minutes| Kind::Interval { minutes }).ok_or(ScheduleError::BadInterval));
    }
    let (days, time) = words.split_first()?;
    let weekdays = match *days {
        "day" => "*".to_owned(),
        "weekday" => "MON-FRI".to_owned(),
        "weekend" => "SAT,SUN".to_owned(),
        day => day.parse::<Weekday>().ok()?.to_string().to_uppercase(),
    };
    let time = clock(time)?;
    Some(Ok(Kind::Cron { expr: format!("{} {} * * {weekdays}", time.minute(), time.hour()) }))
}

/// `2h`, `1h30m`, `2 hours 5 minutes`, `an hour`.
fn span(words: &[&str]) -> Option<TimeDelta> {
    let words = words.iter().map(|word| if matches!(*word, "a" | "an") { "1" } else { word });
    let text = words.collect::<Vec<&str>>().join(" ");
    let (mut rest, mut seconds) = (text.as_str(), 0_i64);
    loop {
        let (count, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let (unit, after) = after.split_at(after.find(|c: char| c.is_ascii_digit()).unwrap_or(after.len()));
        let unit: i64 = match unit.trim() {
            "s" | "sec" | "secs" | "second" | "seconds" => 1,
            "m" | "min" | "mins" | "minute" | "minutes" => 60,
            "h" | "hr" | "hrs" | "hour" | "hours" => 3600,
            "d" | "day" | "days" => 86_400,
            "w" | "week" | "weeks" => 604_800,
            _ => return None,
        };
        seconds = seconds.checked_add(count.parse::<i64>().ok()?.checked_mul(unit)?)?;
        if after.is_empty() {
            return TimeDelta::try_seconds(seconds);
        }
        rest = after;
    }
}

/// A time of day, with `today`, `tomorrow` or a weekday before or after it. Alone, its next coming.
fn day_and_time(words: &[&str], now: Timestamp, zone: Zone) -> Option<Timestamp> {
    let is_day = |word: &str| matches!(word, "today" | "tomorrow") || word.parse::<Weekday>().is_ok();
    let (day, time) = match words {
        [day, time @ ..] | [time @ .., day] if is_day(day) => (Some(*day), clock(time)?),
        time => (None, clock(time)?),
    };
    let days = now.with_timezone(&zone).date_naive().iter_days().take(8);
    let weekday = day.and_then(|day| day.parse::<Weekday>().ok());
    let mut times = days
        .filter(|date| weekday.is_none_or(|weekday| date.weekday() == weekday))
        .filter_map(|date| zone.first_reached(date.and_time(time)));
    match day {
        Some("today") => times.next(),
        Some("tomorrow") => times.nth(1),
        _ => times.find(|time| *time > now),
    }
}

/// `18:30`, `9am`, `9:15 pm`, `7`, `noon`.
fn clock(words: &[&str]) -> Option<NaiveTime> {
    let text = match words {
        ["noon"] => "12".to_owned(),
        [_] | [_, "am" | "pm"] => words.concat(),
        _ => return None,
    };
    let (digits, half) = text.split_at(text.find(['a', 'p']).unwrap_or(text.len()));
    let (hour, minute) = digits.split_once(':').unwrap_or((digits, "00"));
    let hour = match (hour.parse::<u32>().ok()?, half) {
        (hour, "") => hour,
        (hour @ 1..=12, "am") => hour % 12,
        (hour @ 1..=12, "pm") => hour % 12 + 12,
        _ => return None,
    };
    NaiveTime::from_hms_opt(hour, minute.parse().ok().filter(|_| minute.len() == 2)?, 0)
}
