//! Managing people, for whoever runs the machine. It works beside a running gateway.
//!
//! Every call blocks. Those that reach the recall provider need a thread of a runtime's blocking pool.

mod export;
mod forgetting;
mod linking;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use petasos_adapter::Platform;
use serde::Serialize;

use super::Setup;
use super::control::{self, ControlError};
use crate::config::{Change, Home};
use crate::cron::Jobs;
use crate::domain::{Handle, Role, Scope, Timestamp};
use crate::knowledge::memory::FileError;
use crate::knowledge::recall::{Recall, RecallError};
use crate::sandbox::Sandbox;
use crate::store::{Store, StoreError};

/// For work to end.
const PATIENCE: Duration = Duration::from_secs(15);

pub(crate) struct People {
    pub(crate) home: Home,
    pub(crate) store: Store,
    pub(crate) setup: Setup,
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) jobs: Arc<Jobs>,
    pub(crate) recall: Recall,
}

#[derive(Serialize)]
pub(crate) struct Account {
    pub(crate) account: Handle,
    pub(crate) name: Option<String>,
    /// In a private chat. `None` if only a group or a server's role admits them, or nothing does.
    pub(crate) role: Option<Role>,
    pub(crate) scope: Scope,
    pub(crate) linked_with: Vec<Handle>,
    pub(crate) last_seen: Option<Timestamp>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum PeopleError {
    #[error("nothing is known of {0}. See `petasos people list`")]
    Unknown(Handle),
    #[error(
        "{owner} is an owner and {other} is not, and a link never changes a role. If both are one person's, \
         first run `petasos people role {other} owner`"
    )]
    Unequal { owner: Handle, other: Handle },
    #[error("{0} is not linked with another account")]
    NotLinked(Handle),
    #[error("{0} is the main account, which keeps the shared data: unlink the others instead")]
    Main(Handle),
    #[error("name two different accounts")]
    Same,
    #[error("{0} has work under way, so nothing was changed. Try again when it has ended, or after /stop")]
    Busy(Handle),
    #[error("cannot use {path}: {source}. Mend that, and run this again")]
    File { path: PathBuf, source: io::Error },
    #[error("the recall provider failed: {0}")]
    Recall(RecallError),
    #[error(transparent)]
    Memory(#[from] FileError),
    #[error(transparent)]
    Gateway(#[from] ControlError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

fn at(path: &Path) -> impl Fn(io::Error) -> PeopleError {
    move |source| PeopleError::File { path: path.to_owned(), source }
}

impl Setup {
    /// Everyone whom the settings name or the store knows, the highest role first.
    pub(crate) fn accounts(&self) -> Result<Vec<Account>, StoreError> {
        let access = &self.access;
        let in_use = |account: &Handle| self.platforms().any(|platform| *platform == account.platform);
        let mut known: BTreeMap<Handle, _> =
            access.named().filter(in_use).map(|account| (account, (None, None))).collect();
        for seen in access.store.accounts_seen()? {
            let account = seen.handle.parse().ok().filter(|account: &Handle| access.knows(&account.platform));
            known.extend(account.map(|account| (account, (seen.name, seen.at))));
        }
        let mut accounts = Vec::new();
        for (account, (name, last_seen)) in known {
            let role = access.private_role(&account)?;
            let mut linked_with = access.store.accounts_of(&account)?;
            let scope = if role == Some(Role::Owner) { Scope::owner() } else { linked_with[0].scope() };
            linked_with.retain(|other| *other != account);
            accounts.push(Account { account, name, role, scope, linked_with, last_seen });
        }
        accounts.sort_by_key(|account| std::cmp::Reverse(account.role));
        Ok(accounts)
    }

    /// Whether there is such a platform, in use or not.
    pub(crate) fn knows(&self, platform: &Platform) -> bool {
        self.access.knows(platform)
    }
}

impl People {
    pub(crate) fn list(&self) -> Result<Vec<Account>, StoreError> {
        self.setup.accounts()
    }

    /// The change to the settings that gives the role. With `None`, allowlists and pairing decide again.
    pub(crate) fn role_change(account: &Handle, role: Option<Role>) -> Change {
        let key = format!("access.roles.{}", account.to_string().replace('.', "\\."));
        let mut change = Change::default();
        match role {
            Some(role) => change.set(&key, role.to_string()),
            None => change.unset(&key),
        };
        change
    }

    /// Call it on settings that hold a [`Self::role_change`]. Returns the role that the account has now.
    pub(crate) fn apply_role(&self, account: &Handle) -> Result<Option<Role>, PeopleError> {
        let role = self.setup.access.private_role(account)?;
        self.setup.access.release_former_owners()?;
        if_running(control::reload(&self.home).map(drop)).map(|()| role)
    }

    /// All the accounts of the person who has this one, the main one first.
    pub(crate) fn accounts_of(&self, account: &Handle) -> Result<Vec<Handle>, PeopleError> {
        let has_files = self.sandbox.folders_of(&account.scope())[0].exists();
        if !has_files && self.list()?.iter().all(|known| known.account != *account) {
            return Err(PeopleError::Unknown(account.clone()));
        }
        Ok(self.store.accounts_of(account)?)
    }

    /// Ends the background commands of an account, or of a scope.
    fn end_commands(&self, whose: &str) -> Result<(), PeopleError> {
        if_running(control::dismiss(&self.home, whose))
    }
}

fn await_recall<T>(answer: impl Future<Output = Result<T, RecallError>>) -> Result<T, PeopleError> {
    tokio::runtime::Handle::current().block_on(answer).map_err(PeopleError::Recall)
}

fn if_running(outcome: Result<(), ControlError>) -> Result<(), PeopleError> {
    match outcome {
        Err(ControlError::NotRunning) => Ok(()),
        outcome => Ok(outcome?),
    }
}

/// Whether `attempt` succeeded in time.
fn keep_trying(mut attempt: impl FnMut() -> Result<bool, StoreError>) -> Result<bool, StoreError> {
    let deadline = Instant::now() + PATIENCE;
    while !attempt()? {
        if Instant::now() > deadline {
            return Ok(false);
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(true)
}
