//! `petasos people`.

use std::io::BufWriter;
use std::path::{Path, PathBuf};

use clap::Subcommand;

use super::ask::confirm;
use super::assembly::{self, Assembly};
use super::{Failure, backup, output, runtime};
use crate::config::{DRAFT_PREFIX, Home};
use crate::domain::{Handle, Role, text};
use crate::gateway::people::{Account, People, PeopleError};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Show each known account, with its role and links
    List {
        #[arg(long)]
        json: bool,
    },
    /// Give an account, such as telegram:7, a role
    Role {
        #[arg(value_parser = account)]
        account: Handle,
        /// With `default`, allowlists and pairing decide again
        #[arg(value_parser = ["owner", "member", "guest", "default"], ignore_case = true)]
        role: String,
    },
    /// Make two accounts one person, with one memory, history and workspace
    Link {
        #[arg(value_parser = account)]
        main: Handle,
        /// What it has is merged into MAIN's
        #[arg(value_parser = account)]
        other: Handle,
    },
    /// Part an account from the person it was linked with
    Unlink {
        #[arg(value_parser = account)]
        account: Handle,
    },
    /// Save all that is one person's in an archive
    Export {
        #[arg(value_parser = account)]
        account: Handle,
        /// Where to write [default: petasos-ACCOUNT-TIME.tar.gz]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Erase all that is one person's, for good
    Forget {
        #[arg(value_parser = account)]
        account: Handle,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
}

impl From<PeopleError> for Failure {
    fn from(error: PeopleError) -> Self {
        Self::Other(error.to_string())
    }
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        let people = || Assembly::load(home).map(|assembly| assembly.into_people(home));
        match self {
            Self::List { json: true } => output::json(&people()?.list()?),
            Self::List { json: false } => output::table(
                ["ACCOUNT", "NAME", "ROLE", "LAST SEEN", "LINKED WITH"],
                people()?.list()?.into_iter().map(row),
                "Nobody is known yet. See `petasos pairing --help`.",
            ),
            Self::Role { account, role } => {
                People::role_change(&account, role.to_lowercase().parse().ok())
                    .save(home, assembly::readers)?;
                show_role(&people()?, &account)
            }
            Self::Link { main, other } => {
                let accounts = people()?.link(&main, &other)?;
                output::line(format_args!("{} are one person now.", listed(&accounts)))
            }
            Self::Unlink { account } => {
                let main = people()?.unlink(&account)?;
                output::line(format_args!(
                    "{account} starts afresh, with its jobs. All else stays with {main}."
                ))
            }
            Self::Export { account, output } => export(people()?, &account, output),
            Self::Forget { account, yes } => forget(people()?, &account, yes),
        }
    }
}

fn account(written: &str) -> Result<Handle, String> {
    let Handle { platform, user } = written.parse()?;
    let user = assembly::user_id(platform.as_str(), user.as_str());
    Ok(Handle { platform: assembly::platform(platform.as_str())?, user })
}

fn listed(accounts: &[Handle]) -> String {
    accounts.iter().map(Handle::to_string).collect::<Vec<_>>().join(", ")
}

fn row(known: Account) -> [String; 5] {
    [
        known.account.to_string(),
        known.name.unwrap_or_default(),
        known.role.map_or_else(|| "none".to_owned(), |role| role.to_string()),
        known.last_seen.map(|at| format!("{} ago", text::span(chrono::Utc::now() - at))).unwrap_or_default(),
        listed(&known.linked_with),
    ]
}

fn show_role(people: &People, account: &Handle) -> Result<(), Failure> {
    let role = people.apply_role(account)?;
    if people.list()?.iter().all(|known| known.role != Some(Role::Owner)) {
        output::note("No account is an owner now, so only this terminal is.");
    }
    match role {
        Some(role) => output::line(format_args!("{account} has the {role} role.")),
        None => output::line(format_args!("{account} is not admitted to a private chat.")),
    }
}

fn on_blocking_pool<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, PeopleError> + Send + 'static,
) -> Result<T, Failure> {
    runtime::until_interrupted(async {
        Ok(tokio::task::spawn_blocking(work).await.map_err(|error| Failure::Other(error.to_string()))??)
    })
}

fn export(people: People, account: &Handle, output: Option<PathBuf>) -> Result<(), Failure> {
    let accounts = people.accounts_of(account)?;
    let name = PathBuf::from(format!("petasos-{}-{}.tar.gz", account.file_name(), backup::stamp()));
    let file = match output {
        Some(folder) if folder.is_dir() => folder.join(name),
        file => file.unwrap_or(name),
    };
    let failed = |error| Failure::Other(format!("cannot write {}: {error}", file.display()));
    if file.symlink_metadata().is_ok() {
        return Err(Failure::Other(format!("{} exists already: name another file", file.display())));
    }
    let folder = file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    // Only its owner can read it, and it takes its name when it is whole.
    let draft = tempfile::NamedTempFile::with_prefix_in(DRAFT_PREFIX, folder).map_err(failed)?;
    let (out, whose) = (BufWriter::new(draft.as_file().try_clone().map_err(failed)?), listed(&accounts));
    let left_out = on_blocking_pool(move || people.export(&accounts, out))?;
    draft.as_file().sync_all().map_err(failed)?;
    draft.persist(&file).map_err(|error| failed(error.error))?;
    output::line(format_args!("Saved the data of {whose} in {}.", file.display()))?;
    incomplete(&left_out, "the archive lacks what is named above")
}

fn forget(people: People, account: &Handle, yes: bool) -> Result<(), Failure> {
    let accounts = match people.accounts_of(account) {
        // An earlier try may have erased all but what a recall service or a free page holds.
        Err(unknown @ PeopleError::Unknown(_)) => {
            output::note(format_args!("warning: {unknown}"));
            vec![account.clone()]
        }
        accounts => accounts?,
    };
    let whose = listed(&accounts);
    if !yes {
        let theirs = people.store.belongings(&accounts)?;
        let (sessions, jobs) = (theirs.sessions.len(), theirs.jobs.len());
        confirm(&format!(
            "Erase {whose} for good, with {sessions} conversation(s), {jobs} job(s), memory and files?"
        ))?;
    }
    let forgotten = on_blocking_pool(move || people.forget(&accounts))?;
    let (sessions, jobs) = (forgotten.erased.sessions.len(), forgotten.erased.jobs.len());
    let remains: String = forgotten.remains.iter().map(|remnant| format!("\n- {remnant}")).collect();
    output::line(format_args!(
        "Erased {whose}: {sessions} conversation(s) and {jobs} job(s).\nNot erased:{remains}"
    ))?;
    incomplete(&forgotten.failures, "what is named above is not erased: mend it, and run this again")
}

fn incomplete(failures: &[PeopleError], advice: &str) -> Result<(), Failure> {
    let lines: String =
        failures.iter().map(|failure| text::one_line(&failure.to_string(), 500) + "\n").collect();
    if lines.is_empty() { Ok(()) } else { Err(Failure::Other(lines + advice)) }
}
