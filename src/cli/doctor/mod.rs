//! `petasos doctor`: tries what this home is configured to use, and nothing else.

mod files;
mod services;

use std::fmt::Display;
use std::sync::Arc;

use clap::Args;
use serde::Serialize;

use super::assembly::Assembly;
use super::{Failure, output, runtime};
use crate::config::{Config, Home, Secrets, User};
use crate::domain::text::one_line;

#[derive(Args)]
pub(super) struct Command {
    /// Mend the search index, the modes of files and, as root, their owners
    #[arg(long)]
    fix: bool,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

/// In the order of the report.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Status {
    Fail,
    Warn,
    Fixed,
    Ok,
}

#[derive(Serialize)]
struct Verdict {
    check: String,
    status: Status,
    /// For a fault, also what to do.
    detail: String,
}

impl Status {
    fn of(self, check: impl Display, detail: impl Display) -> Verdict {
        Verdict { check: check.to_string(), status: self, detail: detail.to_string() }
    }
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        // Only root can mend an owner. All else is tried with the rights that the gateway has.
        let user = User::of(home);
        let mut verdicts =
            user.as_ref().map(|user| files::ownership(home, user, self.fix)).unwrap_or_default();
        home.become_its_user()?;
        verdicts.extend(files::privacy(home, self.fix));
        verdicts.extend(files::search_index(home, self.fix));
        verdicts.extend(
            [files::disk(home), files::database(home), user.as_ref().and_then(files::lingering)]
                .into_iter()
                .flatten(),
        );

        let secrets = Secrets::default();
        let loaded = Config::load(home).map(Arc::new).and_then(|config| {
            let assembly = Assembly::build(config.clone(), None);
            secrets.absorb(&config.secrets());
            Ok((assembly?, config))
        });
        match loaded {
            Ok((assembly, config)) => {
                verdicts.extend(assembly.warnings.iter().map(|warning| Status::Warn.of("settings", warning)));
                verdicts.push(Status::Ok.of("settings", home.path().display()));
                verdicts.extend(files::skills(assembly.conversations.workshop.tools.skills()));
                verdicts.extend(runtime::until_interrupted(async {
                    Ok(services::all(&assembly, &config).await)
                })?);
            }
            Err(errors) => {
                verdicts.extend(errors.to_string().lines().map(|error| Status::Fail.of("settings", error)));
                let skipped =
                    "the model, platforms, sandbox and MCP servers are tried once the settings can be read";
                verdicts.push(Status::Warn.of("settings", skipped));
            }
        }
        verdicts.sort_by_key(|verdict| verdict.status);
        verdicts
            .iter_mut()
            .for_each(|verdict| verdict.detail = one_line(&secrets.mask(&verdict.detail), 1000));

        let printed = if self.json { output::json(&verdicts) } else { print(&verdicts) };
        match verdicts.iter().filter(|verdict| verdict.status == Status::Fail).count() {
            0 => printed,
            count => Err(Failure::Other(format!("{count} check(s) failed"))),
        }
    }
}

fn print(verdicts: &[Verdict]) -> Result<(), Failure> {
    let width = verdicts.iter().map(|verdict| verdict.check.chars().count()).max().unwrap_or(0);
    verdicts.iter().try_for_each(|Verdict { check, status, detail }| {
        output::line(format_args!("{status:5}  {check:width$}  {detail}"))
    })
}
