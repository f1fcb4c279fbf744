//! `session_reset`: when silence ends a conversation.

use chrono::{Days, TimeDelta};

use crate::config::Config;
use crate::domain::{Timestamp, Zone};

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
enum Mode {
    None,
    Off,
    Idle,
    Daily,
    Both,
}

pub(super) struct ResetPolicy {
    idle: Option<TimeDelta>,
    at_hour: Option<u32>,
    pub(super) notify: bool,
}

impl ResetPolicy {
    pub(super) fn from_config(config: &Config) -> Self {
        let mode = config.choice("session_reset.mode").unwrap_or(Mode::None);
        let minutes = config.bounded("session_reset.idle_minutes", 1..=5_000_000).unwrap_or(1440);
        let hour = config.bounded("session_reset.at_hour", 0..=23).unwrap_or(4);
        Self {
            idle: matches!(mode, Mode::Idle | Mode::Both).then(|| TimeDelta::minutes(minutes as i64)),
            at_hour: matches!(mode, Mode::Daily | Mode::Both).then_some(hour as u32),
            notify: config.get("session_reset.notify").unwrap_or(true),
        }
    }

    /// A session that was last active before this is over.
    pub(super) fn cutoff(&self, now: Timestamp, zone: Zone) -> Option<Timestamp> {
        let daily = self.at_hour.and_then(|hour| {
            (0..2).find_map(|days_ago| {
                let local =
                    (now.with_timezone(&zone).date_naive() - Days::new(days_ago)).and_hms_opt(hour, 0, 0)?;
                zone.first_reached(local).filter(|instant| *instant <= now)
            })
        });
        daily.max(self.idle.map(|idle| now - idle))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cutoff_is_the_later_of_the_two_rules() {
        for (settings, now, expected) in [
            ("{}", "2026-06-10T12:00:00Z", None),
            ("{mode: off}", "2026-06-10T12:00:00Z", None),
            ("{mode: idle, idle_minutes: 30}", "2026-06-10T12:00:00Z", Some("2026-06-10T11:30:00Z")),
            ("{mode: daily}", "2026-06-10T12:00:00Z", Some("2026-06-10T02:00:00Z")),
            ("{mode: daily}", "2026-06-10T01:59:00Z", Some("2026-06-09T02:00:00Z")),
            ("{mode: daily, at_hour: 2}", "2026-03-29T12:00:00Z", Some("2026-03-29T01:00:00Z")),
            ("{mode: both, idle_minutes: 60}", "2026-06-10T02:30:00Z", Some("2026-06-10T02:00:00Z")),
        ] {
            let policy =
                ResetPolicy::from_config(&Config::for_test(&format!("session_reset: {settings}"), ""));
            let cutoff = policy.cutoff(now.parse().unwrap(), Zone::named("Europe/Berlin"));
            assert_eq!(cutoff, expected.map(|time| time.parse().unwrap()), "{settings} at {now}");
        }
    }
}
