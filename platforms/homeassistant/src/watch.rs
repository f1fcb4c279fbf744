//! Which changes of state are worth a turn.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use petasos_adapter::{Cache, Settings};

/// Their states change because a notification was sent.
const OUR_OWN: [&str; 2] = ["persistent_notification", "notify"];
/// A change this soon after a notification may be its effect, through an automation or a template.
const ECHO: Duration = Duration::from_secs(10);
const MOST_ECHOES: u8 = 2;
const HOUR: Duration = Duration::from_secs(3600);

pub(crate) struct Watch {
    domains: Vec<String>,
    entities: Vec<String>,
    ignored: Vec<String>,
    all: bool,
    cooldown: Duration,
    hourly_limit: u64,
    /// By entity: when it was last let through, and how many of those times in a row were echoes.
    passed: Cache<(Instant, u8)>,
    recent: Mutex<Recent>,
}

#[derive(Default)]
struct Recent {
    notified: Option<Instant>,
    hour_began: Option<Instant>,
    this_hour: u64,
}

impl Watch {
    pub fn read(settings: &dyn Settings) -> Self {
        let list = |key| -> Vec<String> {
            let names = settings.list(key, None).into_iter().flatten();
            names.map(|name| name.trim().to_lowercase()).filter(|name| !name.is_empty()).collect()
        };
        Self {
            domains: list("watch_domains"),
            entities: list("watch_entities"),
            ignored: list("ignore_entities"),
            all: settings.flag("watch_all", None).unwrap_or(false),
            cooldown: Duration::from_secs(settings.number("cooldown_seconds", None).unwrap_or(30)),
            hourly_limit: settings.number("max_events_per_hour", None).unwrap_or(120),
            passed: Cache::default(),
            recent: Mutex::default(),
        }
    }

    pub fn is_idle(&self) -> bool {
        !self.all && !self.has_lists()
    }

    pub fn note_notification(&self) {
        self.recent.lock().notified = Some(Instant::now());
    }

    /// Counts the change if it may pass.
    pub fn lets_through(&self, entity: &str) -> bool {
        let before = self.passed.get(entity);
        if !self.covers(entity) || before.is_some_and(|(time, _)| time.elapsed() < self.cooldown) {
            return false;
        }
        let mut recent = self.recent.lock();
        let echoes = match (before, recent.notified) {
            (Some((passed, echoes)), Some(notified)) if notified > passed && notified.elapsed() < ECHO => {
                echoes + 1
            }
            _ => 0,
        };
        if echoes > MOST_ECHOES {
            tracing::warn!(
                "dropped a change of {entity}, which follows each notification. Add it to ignore_entities"
            );
            return false;
        }
        if recent.hour_began.is_none_or(|began| began.elapsed() >= HOUR) {
            (recent.hour_began, recent.this_hour) = (Some(Instant::now()), 0);
        }
        recent.this_hour += 1;
        if recent.this_hour > self.hourly_limit {
            if recent.this_hour - 1 == self.hourly_limit {
                tracing::warn!(
                    "dropping Home Assistant's events for up to an hour. Watch less, or raise max_events_per_hour"
                );
            }
            return false;
        }
        self.passed.put(entity, (Instant::now(), echoes));
        true
    }

    fn covers(&self, entity: &str) -> bool {
        let Some((domain, _)) = entity.split_once('.') else { return false };
        let has = |list: &[String], name: &str| list.iter().any(|listed| listed == name);
        let is_watched = if self.has_lists() {
            has(&self.domains, domain) || has(&self.entities, entity)
        } else {
            self.all
        };
        is_watched && !has(&self.ignored, entity) && !OUR_OWN.contains(&domain)
    }

    fn has_lists(&self) -> bool {
        !self.domains.is_empty() || !self.entities.is_empty()
    }
}
