//! `petasos cron next`.

use chrono::{SecondsFormat, SubsecRound, Utc};
use clap::Args;

use super::assembly::Assembly;
use super::{Failure, output};
use crate::config::Home;
use crate::cron::{Schedule, ScheduleError};
use crate::domain::Zone;

#[derive(Args)]
pub(super) struct Command {
    /// `0 9 * * MON-FRI`, `@daily`, `every 2h`, `30m`, `tomorrow 9am` or an ISO time
    schedule: String,
    /// Start after this time, instead of now
    #[arg(long, value_name = "ISO")]
    from: Option<String>,
    /// An IANA time zone [default: the `timezone` setting]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<Zone>,
    /// How many times to print
    #[arg(short = 'n', long, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    count: u32,
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        let zone = match self.timezone {
            Some(zone) => zone,
            None => Assembly::load(home)?.conversations.workshop.zone,
        };
        let usage = |error: ScheduleError| Failure::Usage(error.to_string());
        let from = self.from.map(|from| Schedule::instant(&from, zone)).transpose().map_err(usage)?;
        let from = from.unwrap_or_else(|| Utc::now().trunc_subsecs(0));
        let schedule = Schedule::parse(&self.schedule, from, zone).map_err(usage)?;
        schedule.times_after(from, zone).take(self.count as usize).try_for_each(|time| {
            output::line(time.with_timezone(&zone).to_rfc3339_opts(SecondsFormat::Secs, false))
        })
    }
}
