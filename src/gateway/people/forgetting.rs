//! Erasing a person. Whatever fails is named, and a second run can still find it.

use std::io::ErrorKind;
use std::path::Path;

use super::{People, PeopleError, at, await_recall, keep_trying};
use crate::domain::Handle;
use crate::gateway::control;
use crate::gateway::media::{gallery_of, is_own_copy};
use crate::sandbox::remove_folder;
use crate::store::Belongings;

pub(crate) struct Forgotten {
    pub(crate) erased: Belongings,
    /// What lies beyond reach, each as a clause.
    pub(crate) remains: Vec<String>,
    /// What should have gone. Forgetting them again retries it.
    pub(crate) failures: Vec<PeopleError>,
}

impl People {
    pub(crate) fn forget(&self, accounts: &[Handle]) -> Result<Forgotten, PeopleError> {
        // A turn that outlasts the wait finds its journal gone, and ends at its next step.
        keep_trying(|| {
            let running = self.store.stop_person(accounts)?;
            control::wake(&self.home);
            Ok(!running)
        })?;
        let mut failures = Vec::new();
        failures.extend(accounts.iter().filter_map(|account| self.end_commands(&account.to_string()).err()));
        // Only the store knows whose these are, so they must go before it forgets.
        self.remove_listed_files(&self.store.belongings(accounts)?)?;
        let erased = self.store.erase_person(accounts)?;
        failures.extend(self.remove_listed_files(&erased).err());

        let mut folders = Vec::new();
        for scope in accounts.iter().map(Handle::scope) {
            folders.extend(self.sandbox.folders_of(&scope));
            folders.push(gallery_of(&self.home, &scope));
            failures.extend(await_recall(self.recall.erase(&scope)).err());
        }
        failures.extend(folders.iter().filter_map(|folder| remove_folder(folder).map_err(at(folder)).err()));
        if failures.is_empty() {
            self.store.erase_links(accounts)?;
        }
        failures.extend(self.store.scrub().err().map(PeopleError::from));
        Ok(Forgotten { remains: self.remains(accounts, &erased), erased, failures })
    }

    fn remove_listed_files(&self, theirs: &Belongings) -> Result<(), PeopleError> {
        for folder in theirs.jobs.iter().map(|job| self.jobs.output_folder(job)) {
            remove_folder(&folder).map_err(at(&folder))?;
        }
        theirs
            .files
            .iter()
            .filter(|file| is_own_copy(&self.home, file))
            .try_for_each(|file| remove_file(file))
    }

    fn remains(&self, accounts: &[Handle], erased: &Belongings) -> Vec<String> {
        let mut remains = vec![
            format!(
                "groups' histories, memory and files, and what owners share; {} message(s) there are theirs \
                 (`petasos sessions delete`)",
                erased.shared_messages
            ),
            format!("the logs in {}, which can name them", self.home.join("logs").display()),
            format!(
                "backups, those in {} among them",
                self.home.join(crate::store::Store::BACKUPS).display()
            ),
            "the chat platform's copy, and whatever the model's provider keeps".to_owned(),
        ];
        for account in accounts {
            if let Some(role) = self.setup.access.configured_role(&account.platform, &account.user) {
                remains.push(format!("the {role} role of {account}, in an allowlist or access.roles"));
            }
        }
        remains
    }
}

fn remove_file(file: &Path) -> Result<(), PeopleError> {
    match std::fs::remove_file(file) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(at(file)(error)),
        _ => Ok(()),
    }
}
