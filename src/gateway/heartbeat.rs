//! The heartbeat: `HEARTBEAT.md` as an errand of the owner's, once in each slot of the active hours.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chrono::{NaiveTime, TimeDelta, Utc};

use super::{Directory, Gateway};
use crate::config::{self, Config};
use crate::cron::Schedule;
use crate::domain::{Envelope, Errand, Letter, Source, Timestamp, Zone, text};
use crate::store::{Started, Store};

const LOOK_EVERY: i64 = 60;
const LONGEST_CHECKLIST: usize = 20_000;
const TASK: &str = "This is a regular check, and nobody asked for a report. Go through the checklist below. \
    Write only what needs the owner's attention now. If nothing does, reply with exactly [SILENT].";

#[derive(Clone)]
pub(super) struct Heartbeat {
    every: TimeDelta,
    /// The same time twice is the whole day.
    hours: (NaiveTime, NaiveTime),
    target: String,
    file: PathBuf,
}

impl Heartbeat {
    /// `None` when it is off. An interval alone turns it on.
    pub(super) fn from_config(config: &Config) -> Option<Self> {
        let section = config.node("heartbeat");
        let every = section.get::<String>("interval").and_then(|written| {
            let text = format!("every {}", written.trim().trim_start_matches("every"));
            let every =
                Schedule::parse(&text, Utc::now(), Zone::UTC).ok().and_then(|schedule| schedule.interval());
            every.filter(|every| *every <= TimeDelta::days(1)).or_else(|| {
                section.reject("interval", "must be from 1m to 24h, with its unit, such as 30m");
                None
            })
        });
        let hours = section.get::<String>("active_hours").and_then(|written| {
            read_hours(&written).or_else(|| {
                section.reject("active_hours", "must be two times of day, such as 08:00-22:00");
                None
            })
        });
        let heartbeat = Self {
            every: every.unwrap_or(TimeDelta::minutes(30)),
            hours: hours.unwrap_or_default(),
            target: section.get("target").unwrap_or_else(|| "origin".to_owned()),
            file: config.home().join("HEARTBEAT.md"),
        };
        section.get("enabled").unwrap_or(every.is_some()).then_some(heartbeat)
    }

    pub(super) async fn run(self, gateway: Arc<Gateway>) {
        let (mut done, mut last_problem) = (None, None);
        loop {
            let slot = self.slot(Utc::now(), gateway.conversations.workshop.zone);
            if let Some(slot) = slot.filter(|slot| done != Some(*slot)) {
                let (heartbeat, directory) = (self.clone(), gateway.setup.directory.clone());
                let beat = gateway.store.call(move |store| Ok(heartbeat.beat(slot, &directory, store))).await;
                let beat = beat.unwrap_or_else(|error| Err(error.into())).map_err(|error| error.to_string());
                done = (beat == Ok(true)).then_some(slot);
                if let Some(problem) = beat.as_ref().err().filter(|new| last_problem.as_ref() != Some(*new)) {
                    tracing::warn!("the heartbeat cannot run: {problem}");
                }
                last_problem = beat.err();
            }
            let rest = LOOK_EVERY - Utc::now().timestamp().rem_euclid(LOOK_EVERY);
            tokio::time::sleep(Duration::from_secs(rest.unsigned_abs())).await;
        }
    }

    /// When the slot around `now` began. Slots count from the start of the active hours.
    fn slot(&self, now: Timestamp, zone: Zone) -> Option<Timestamp> {
        let (from, until) = self.hours;
        let wall = now.with_timezone(&zone).naive_local();
        let day = if wall.time() >= from { wall.date() } else { wall.date().pred_opt()? };
        let last_day = if until > from { day } else { day.succ_opt()? };
        let opened = zone.first_reached(day.and_time(from))?;
        let slots = (now - opened).num_seconds() / self.every.num_seconds();
        (wall < last_day.and_time(until)).then(|| opened + self.every * slots as i32)
    }

    /// Whether the slot is settled. The errand is named after it, so a restart cannot run it again.
    fn beat(
        &self,
        slot: Timestamp,
        directory: &Directory,
        store: &Store,
    ) -> Result<bool, Box<dyn std::error::Error + Send + Sync>> {
        let checklist = config::read_text(&self.file)?.replace("\r\n", "\n");
        if is_empty(&checklist) {
            tracing::debug!("the heartbeat has no checklist");
            return Ok(false);
        }
        if text::shorten(&checklist, LONGEST_CHECKLIST) != checklist {
            return Err(format!("HEARTBEAT.md has over {LONGEST_CHECKLIST} characters; shorten it").into());
        }
        let owner = Envelope::terminal();
        let targets =
            directory.resolve(&self.target, &owner).map_err(|error| format!("heartbeat.target: {error}"))?;
        // An outage would otherwise be reported in every slot.
        let errand = Errand {
            tells_targets_of_failure: false,
            ..Errand::new(Source::Heartbeat, "Heartbeat", targets)
        };
        let letter = Letter::new(errand.on_behalf_of(&owner), format!("{TASK}\n\n{}", checklist.trim()));
        let started = store.start_work(&slot.timestamp().to_string(), letter, 1, |_| None)?;
        if started == Started::Before {
            tracing::debug!("the heartbeat of {slot} has run already");
        }
        Ok(started != Started::NoRoom)
    }
}

fn read_hours(written: &str) -> Option<(NaiveTime, NaiveTime)> {
    let time = |text: &str| match text.trim() {
        "24:00" => Some(NaiveTime::MIN),
        text => NaiveTime::parse_from_str(text, "%H:%M").ok(),
    };
    let (from, until) = written.split_once(['-', '–'])?;
    time(from).zip(time(until))
}

/// Headings, comments and bare bullets are no checklist yet.
fn is_empty(checklist: &str) -> bool {
    let mut pieces = checklist.split("<!--");
    let first = pieces.next();
    let visible =
        first.into_iter().chain(pieces.map(|piece| piece.split_once("-->").map_or("", |cut| cut.1)));
    let is_heading = |line: &str| line.starts_with('#') && line.trim_start_matches('#').starts_with(' ');
    visible.flat_map(str::lines).all(|line| is_heading(line) || !line.contains(char::is_alphanumeric))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_count_from_the_start_of_the_active_hours() {
        for (every, hours, now, expected) in [
            ("45m", "08:00-22:00", "07:59", None),
            ("45m", "08:00-22:00", "08:00", Some("25 08:00")),
            ("45m", "08:00-22:00", "09:29", Some("25 08:45")),
            ("45m", "08:00-22:00", "22:00", None),
            ("24h", "22:00 - 6:00", "05:59", Some("24 22:00")),
            ("24h", "22:00 - 6:00", "06:00", None),
            ("1h", "00:00-24:00", "23:59", Some("25 23:00")),
        ] {
            let yaml = format!("heartbeat: {{interval: {every}, active_hours: '{hours}'}}");
            let heartbeat = Heartbeat::from_config(&Config::for_test(&yaml, "")).unwrap();
            let zone = Zone::named("Europe/Berlin");
            let slot = heartbeat.slot(Schedule::instant(&format!("2026-10-25T{now}"), zone).unwrap(), zone);
            let slot = slot.map(|slot| slot.with_timezone(&zone).format("%d %H:%M").to_string());
            assert_eq!(slot.as_deref(), expected, "{hours} at {now}");
        }
    }

    #[test]
    fn a_skeleton_is_no_checklist() {
        assert!(is_empty("# Heartbeat\n\n<!-- Add\ntasks here -->\n- [ ]\n"));
        assert!(!is_empty("# Heartbeat\n<!-- note --> - Is the disk full?"));
    }
}
