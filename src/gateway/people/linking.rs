//! Making several accounts one person, and parting them again.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use super::{People, PeopleError, at, keep_trying};
use crate::domain::{Handle, Role, Scope};
use crate::gateway::media::gallery_of;
use crate::knowledge::memory;
use crate::store::Merger;

impl People {
    /// Merges what `other` has into the scope of `main`, and returns all their accounts. If it is cut
    /// short, running it again finishes it.
    pub(crate) fn link(&self, main: &Handle, other: &Handle) -> Result<Vec<Handle>, PeopleError> {
        if main == other {
            return Err(PeopleError::Same);
        }
        let mut accounts = self.accounts_of(main)?;
        if !accounts.contains(other) {
            accounts.extend(self.accounts_of(other)?);
        }
        let into = self.shared_scope(&accounts)?;
        let gallery = |scope: &Scope| gallery_of(&self.home, scope);
        let name =
            |scope: &Scope| gallery(scope).file_name().unwrap_or_default().to_string_lossy().into_owned();
        let merger = |from: Scope| Merger { galleries: [name(&from), name(&into)], from, into: into.clone() };
        let mergers: Vec<Merger> =
            accounts.iter().map(Handle::scope).filter(|from| *from != into).map(merger).collect();
        if !keep_trying(|| self.store.link(&accounts, &mergers))? {
            return Err(PeopleError::Busy(other.clone()));
        }
        for account in accounts.iter().filter(|account| account.scope() != into) {
            let from = account.scope();
            move_images(&gallery(&from), &gallery(&into)).map_err(at(&gallery(&from)))?;
            memory::merge(&self.home, &from, &into)?;
            memory::erase(&self.home, &from)?;
            self.end_commands(from.as_str())?;
            let label = format!("from-{}", account.file_name());
            self.sandbox.merge_files(&from, &into, &label).map_err(at(&self.sandbox.folders_of(&from)[0]))?;
        }
        self.store.renew_prompts(&into)?;
        Ok(accounts)
    }

    /// The account starts afresh, with only its jobs. Returns the main account, which keeps the rest.
    pub(crate) fn unlink(&self, account: &Handle) -> Result<Handle, PeopleError> {
        let main = match self.accounts_of(account)?.as_slice() {
            [main, _, ..] if main == account => return Err(PeopleError::Main(account.clone())),
            [main, _, ..] => main.clone(),
            _ => return Err(PeopleError::NotLinked(account.clone())),
        };
        if !keep_trying(|| self.store.unlink(account, &main.scope()))? {
            return Err(PeopleError::Busy(account.clone()));
        }
        self.end_commands(&account.to_string()).map(|()| main)
    }

    fn shared_scope(&self, accounts: &[Handle]) -> Result<Scope, PeopleError> {
        let (mut owner, mut other) = (None, None);
        for account in accounts {
            match self.setup.access.private_role(account)? {
                Some(Role::Owner) => owner = Some(account.clone()),
                _ => other = Some(account.clone()),
            }
        }
        match (owner, other) {
            (Some(owner), Some(other)) => Err(PeopleError::Unequal { owner, other }),
            (Some(_), None) => Ok(Scope::owner()),
            (None, _) => Ok(accounts[0].scope()),
        }
    }
}

/// Their names are random, so none is taken.
fn move_images(from: &Path, into: &Path) -> io::Result<()> {
    if !from.exists() {
        return Ok(());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(into)?;
    for image in from.read_dir()? {
        let image = image?;
        fs::rename(image.path(), into.join(image.file_name()))?;
    }
    fs::remove_dir(from)
}
