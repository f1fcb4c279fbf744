//! `budgets`: limits on spending, checked against what is already spent before every model call.

mod billing;
mod treasury;

use std::fmt;

use chrono::{Datelike, Days, Months, NaiveDate, Utc};
use petasos_adapter::Address;

pub(super) use self::billing::Meter;
use super::Workshop;
use super::routing::Routing;
use crate::config::Config;
use crate::domain::{Envelope, Parcel, Role, Scope, Source, Timestamp, Zone, text};
use crate::model::{Model, Models, Task};
use crate::store::{Payer, Spent, StoreError};

/// Finds the chat in which the owner hears of a used-up budget.
pub(crate) type OwnerChat = Box<dyn Fn() -> Result<Option<Address>, StoreError> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
enum Measure {
    DailyTokens,
    DailyUsd,
    MonthlyUsd,
}

#[derive(Clone, Copy, Debug)]
struct Limit {
    payer: Payer,
    measure: Measure,
    most: f64,
}

pub(super) struct Budgets {
    limits: Vec<Limit>,
    owner_chat: OwnerChat,
}

/// How far one limit is used.
#[derive(Clone, Debug)]
pub(crate) struct Standing {
    limit: Limit,
    spent: f64,
    resets: chrono::DateTime<Zone>,
}

/// A limit that is reached.
#[derive(Clone, Debug)]
pub(crate) struct Overrun(Standing);

impl Budgets {
    pub(super) fn from_config(
        config: &Config,
        models: &Models,
        routing: Option<&Routing>,
        owner_chat: OwnerChat,
    ) -> Self {
        let side_models = [Task::Title, Task::Compression, Task::Vision]
            .into_iter()
            .filter_map(|task| models.auxiliary(task));
        let unpriced = models
            .main()
            .into_iter()
            .chain(side_models)
            .chain(models.fallbacks().iter().cloned())
            .chain(routing.map(|routing| routing.model.clone()))
            .find(|model| model.price().is_none());
        let mut limits = Vec::new();
        for payer in Payer::ALL {
            for measure in [Measure::DailyTokens, Measure::DailyUsd, Measure::MonthlyUsd] {
                let key = format!("budgets.{payer}.{measure}");
                let most = match measure {
                    Measure::DailyTokens => config.bounded(&key, 0..=1 << 50).map(|tokens| tokens as f64),
                    Measure::DailyUsd | Measure::MonthlyUsd => config.get::<f64>(&key),
                };
                let Some(most) = most else { continue };
                if most < 0.0 {
                    config.reject(&key, "must be an amount in dollars, such as 2.50");
                } else if let Some(model) = unpriced.as_ref().filter(|_| measure != Measure::DailyTokens) {
                    let name = model.name();
                    config.warn(&key, format!("cannot count the calls to {name}, whose price is unknown: set its price, or daily_tokens"));
                }
                limits.push(Limit { payer, measure, most });
            }
        }
        Self { limits, owner_chat }
    }
}

impl Measure {
    fn of(self, spent: Spent) -> f64 {
        match self {
            Self::DailyTokens => spent.daily_tokens,
            Self::DailyUsd => spent.daily_usd,
            Self::MonthlyUsd => spent.monthly_usd,
        }
    }

    fn shown(self, amount: f64) -> String {
        if self == Self::DailyTokens {
            format!("{} tokens", text::count(amount as i64))
        } else {
            text::dollars(amount)
        }
    }

    fn resets(self, today: NaiveDate, zone: Zone) -> chrono::DateTime<Zone> {
        let day = if self == Self::MonthlyUsd {
            first_of_month(today) + Months::new(1)
        } else {
            today + Days::new(1)
        };
        let midnight = day.and_time(chrono::NaiveTime::MIN);
        zone.first_reached(midnight).unwrap_or(midnight.and_utc()).with_timezone(&zone)
    }
}

fn first_of_month(day: NaiveDate) -> NaiveDate {
    day - Days::new(day.day0().into())
}

impl Workshop {
    pub(crate) fn today(&self) -> NaiveDate {
        Utc::now().with_timezone(&self.zone).date_naive()
    }

    /// Whether calls to `model` would slip past a limit in dollars.
    pub(crate) fn escapes_budget(&self, model: &Model) -> bool {
        self.budgets.limits.iter().any(|limit| limit.measure != Measure::DailyTokens)
            && model.price().is_none()
    }

    /// Each limit that applies to this work. Without any, nothing is read.
    pub(crate) fn standings(&self, envelope: &Envelope) -> Result<Vec<Standing>, StoreError> {
        let mut standings = Vec::new();
        for limits in self.budgets.limits.chunk_by(|one, other| one.payer == other.payer) {
            let Some(account) = limits[0].payer.account(envelope) else { continue };
            let today = self.today();
            let spent = self.store.spent(&account, first_of_month(today), today)?;
            standings.extend(limits.iter().map(|&limit| Standing {
                limit,
                spent: limit.measure.of(spent),
                resets: limit.measure.resets(today, self.zone),
            }));
        }
        Ok(standings)
    }

    /// Of several, the one that lasts longest.
    pub(super) fn overrun(&self, envelope: &Envelope) -> Result<Option<Overrun>, StoreError> {
        // Sums of binary fractions fall a hair short.
        let reached = self
            .standings(envelope)?
            .into_iter()
            .filter(|standing| standing.spent + 1e-9 >= standing.limit.most);
        Ok(reached.min_by_key(|standing| std::cmp::Reverse(standing.resets)).map(Overrun))
    }

    /// As [`Self::overrun`], for a caller that will stop and say why. Tells the owner, once.
    pub(super) fn stop_for_budget(&self, envelope: &Envelope) -> Result<Option<Overrun>, StoreError> {
        let Some(overrun) = self.overrun(envelope)? else { return Ok(None) };
        let Standing { limit: Limit { payer, measure, most }, resets, .. } = overrun.0;
        // An owner who was stopped is told anyway, and so is one whose job or background task was.
        let knows = envelope.speaker.role == Role::Owner
            && envelope
                .errand
                .as_ref()
                .is_none_or(|errand| matches!(errand.source, Source::Cron | Source::Background));
        let notice = match knows {
            true => None,
            false => {
                let Some(chat) = (self.budgets.owner_chat)()? else { return Ok(Some(overrun)) };
                let who = match &envelope.errand {
                    Some(errand) if envelope.scope == Scope::owner() => format!("\"{}\"", errand.label),
                    _ => format!(
                        "{} ({})",
                        text::one_line(&envelope.speaker.name, 64),
                        envelope.speaker.handle()
                    ),
                };
                let words =
                    format!("⚠️ I stopped work for {who}: {overrun}. The limit is {}.", measure.shown(most));
                Some(Parcel::new(chat, Scope::owner(), text::literal(&words)))
            }
        };
        let name = format!("{} {measure} {most}", payer.account(envelope).unwrap_or_default());
        let resets: Timestamp = resets.to_utc();
        self.store.note_used_up_budget(&name, resets, notice.as_ref())?;
        Ok(Some(overrun))
    }
}

impl Standing {
    /// The whole home's spending is for owners to see.
    pub(crate) fn is_total(&self) -> bool {
        self.limit.payer == Payer::Total
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Limit { payer, measure, most } = self.limit;
        write!(out, "budgets.{payer}.{measure}: {} of {}", measure.shown(self.spent), measure.shown(most))
    }
}

/// A plain clause.
impl fmt::Display for Overrun {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Standing { limit: Limit { payer, measure, .. }, resets, .. } = self.0;
        let period = if measure == Measure::MonthlyUsd { "this month's" } else { "today's" };
        let (at, wait) = (resets.format("%-d %b at %H:%M %Z"), text::span(resets.to_utc() - Utc::now()));
        write!(out, "{period} budget is used up (budgets.{payer}.{measure}), and resets on {at}, in {wait}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn budgets_reset_when_the_local_day_or_month_begins() {
        for (measure, today, zone, resets) in [
            (Measure::DailyUsd, "2026-06-10", Zone::named("Europe/Berlin"), "2026-06-10T22:00:00Z"),
            (Measure::MonthlyUsd, "2026-12-31", Zone::UTC, "2027-01-01T00:00:00Z"),
            (Measure::MonthlyUsd, "2026-01-31", Zone::UTC, "2026-02-01T00:00:00Z"),
            (Measure::DailyTokens, "2023-09-02", Zone::named("America/Santiago"), "2023-09-03T04:00:00Z"),
        ] {
            let found = measure.resets(today.parse().unwrap(), zone).to_utc();
            assert_eq!(found, resets.parse::<Timestamp>().unwrap(), "{today}");
        }
    }
}
