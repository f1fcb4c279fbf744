//! Five-field crontab lines.
//!
//! croner finds the matching wall-clock times and never sees a zone: inside a repeated hour it would
//! answer with a time that has passed. Clock changes are handled here, by the rule of Debian's cron.

use chrono::{Month, NaiveDateTime, Offset, TimeDelta, TimeZone, Timelike, Weekday};
use croner::Cron;

use super::ScheduleError;
use crate::domain::{Timestamp, Zone};

/// Each field's name, and its values.
const FIELDS: [(&str, &str); 5] = [
    ("minute", "0-59"),
    ("hour", "0-23"),
    ("day", "1-31 or L"),
    ("month", "1-12 or JAN-DEC"),
    ("weekday", "0-7 or SUN-SAT"),
];

/// More minutes than clocks skip in three years. A line that names only those would be tried for millennia.
const MOST_SKIPPED: usize = 5000;

pub(super) struct Crontab {
    cron: Cron,
    /// The minute or the hour starts with `*`: the job keeps its pace through a clock change.
    paced: bool,
}

/// Whether the writer of `text` had a crontab line in mind.
pub(super) fn is_meant(text: &str) -> bool {
    let fields = text.split(' ').count();
    fields >= 3 && (text.contains('*') || text.starts_with(|c: char| c.is_ascii_digit()) && fields >= 5)
        || fields == 1 && expand_nickname(text) != text
}

fn expand_nickname(text: &str) -> &str {
    match text.to_ascii_lowercase().as_str() {
        "@hourly" => "0 * * * *",
        "@daily" | "@midnight" => "0 0 * * *",
        "@weekly" => "0 0 * * 0",
        "@monthly" => "0 0 1 * *",
        "@yearly" | "@annually" => "0 0 1 1 *",
        _ => text,
    }
}

/// `written` in croner's spelling, unless it is something that croner would take and misread:
/// an empty item, a sign, or a name in another field than its own.
fn spell(field: &str, written: &str) -> Option<String> {
    let mut spelt = String::new();
    for piece in written.split_inclusive([',', '-', '/', '#']) {
        let word = piece.trim_end_matches([',', '-', '/', '#']);
        let stem = word.trim_end_matches(['L', 'l']);
        match field {
            _ if word.starts_with('+') => return None,
            _ if word == "*" || word.parse::<u8>().is_ok() => spelt.push_str(word),
            "day" | "weekday" if word == "?" => spelt.push('*'),
            "day" if stem.is_empty() || word.trim_end_matches(['W', 'w']).parse::<u8>().is_ok() => {
                spelt.push_str(Some(word).filter(|word| !word.is_empty())?);
            }
            "month" => spelt.push_str(&word.parse::<Month>().ok()?.number_from_month().to_string()),
            "weekday" if stem.parse::<u8>().is_ok() || stem.is_empty() && spelt.ends_with('#') => {
                spelt.push_str(word);
            }
            "weekday" => {
                // Sunday ends the week of `SAT-SUN`, but `SUN-SUN` is one day.
                let ends_week = spelt.ends_with('-') && !spelt.ends_with("0-");
                let day = word.parse::<Weekday>().ok()?;
                let number = if ends_week { day.number_from_monday() } else { day.num_days_from_sunday() };
                spelt.push_str(&number.to_string());
            }
            _ => return None,
        }
        spelt.push_str(&piece[word.len()..]);
    }
    (!spelt.ends_with(',')).then_some(spelt)
}

impl Crontab {
    pub(super) fn parse(text: &str) -> Result<Self, ScheduleError> {
        let written: Vec<&str> = expand_nickname(text).split_whitespace().collect();
        if written.len() != FIELDS.len() {
            return Err(ScheduleError::FieldCount(written.len()));
        }
        let fault = |at: usize| {
            let (field, values) = FIELDS[at];
            ScheduleError::Field { field, written: written[at].to_owned(), values }
        };
        let spelt = (0..FIELDS.len()).map(|at| spell(FIELDS[at].0, written[at]).ok_or_else(|| fault(at)));
        let spelt = spelt.collect::<Result<Vec<String>, _>>()?;
        // croner's errors name no field, so each is tried alone.
        let fails_alone = |at: &usize| {
            let mut line = ["*"; 5];
            line[*at] = &spelt[*at];
            line.join(" ").parse::<Cron>().is_err()
        };
        let cron = spelt.join(" ").parse().map_err(|_| fault((0..4).find(fails_alone).unwrap_or(4)))?;
        Ok(Self { cron, paced: written[..2].iter().any(|field| field.starts_with('*')) })
    }

    pub(super) fn next_after(&self, time: Timestamp, zone: Zone) -> Option<Timestamp> {
        let time = time.with_nanosecond(0)?;
        let wall = time.with_timezone(&zone).naive_local();
        if !self.paced {
            let mut times = self.walls_after(wall).filter_map(|wall| zone.first_reached(wall));
            return times.find(|next| *next > time);
        }
        let first_shown = |from: NaiveDateTime| {
            self.walls_after(from).take(MOST_SKIPPED).find_map(|wall| {
                let shown = zone.from_local_datetime(&wall);
                let passes = [shown.earliest(), shown.latest()].into_iter().flatten();
                passes.map(|pass| pass.to_utc()).find(|next| *next > time)
            })
        };
        // In the first pass of a repeated hour, the wall times that have just gone by will come again.
        let second_pass = zone.from_local_datetime(&wall).latest()?;
        let set_back = TimeDelta::seconds(second_pass.offset().fix().local_minus_utc().into());
        let again = (second_pass > time).then(|| first_shown(time.naive_utc() + set_back)).flatten();
        first_shown(wall).into_iter().chain(again).min()
    }

    fn walls_after(&self, wall: NaiveDateTime) -> impl Iterator<Item = NaiveDateTime> {
        let next = |last: &NaiveDateTime| {
            self.cron.find_next_occurrence(&last.and_utc(), false).ok().map(|next| next.naive_utc())
        };
        std::iter::successors(next(&wall), next)
    }
}
