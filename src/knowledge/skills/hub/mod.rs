//! Installing skills from folders, git repositories and hubs, and keeping them up to date.
//!
//! A skill is fetched into memory, checked and scanned, and only then written. Nothing that a person
//! wrote is deleted, and nothing is fetched unless a command asks. The async functions also block on
//! the disk, so they run through `block_on` and never as tasks.

mod command;
mod download;
mod error;
mod git;
mod index;
mod listing;
mod offers;
mod package;
mod placing;
mod review;
mod shelf;
mod source;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};

pub(crate) use command::command;
pub(crate) use download::Download;
pub(crate) use error::HubError;
pub(crate) use listing::State;
pub(crate) use offers::Found;
pub(crate) use shelf::set_aside;

use super::catalogue::Elsewhere;
use super::{Shelf, Skill, Skills, slug};
use crate::config::{Config, Home, lock_folder};
use error::at;
use placing::standing;
use shelf::{Changes, Record};
use source::Source;

/// For reading one source, and again for scanning what it gave.
const TIME_LIMIT: Duration = Duration::from_secs(180);
const HUBS_AT_ONCE: usize = 4;

pub(crate) struct Hub {
    home: Home,
    skills: Arc<Skills>,
    hubs: Vec<String>,
    proxies: Vec<reqwest::Proxy>,
    git: git::Environment,
}

/// What the person has allowed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Leave {
    pub(crate) despite_scan: bool,
    pub(crate) overwrite: bool,
}

/// What `install` is asked for.
pub(crate) struct Wish<'a> {
    /// A source, perhaps with `#NAME`, or a name in a configured hub.
    pub(crate) written: &'a str,
    /// Where a relative folder starts.
    pub(crate) base: &'a Path,
    pub(crate) reference: Option<String>,
    pub(crate) category: Option<&'a str>,
}

async fn in_time<T>(work: impl Future<Output = Result<T, HubError>>) -> Result<T, HubError> {
    tokio::time::timeout(TIME_LIMIT, work).await.unwrap_or(Err(HubError::TimedOut))
}

impl Hub {
    pub(crate) fn from_config(config: &Config, skills: Arc<Skills>) -> Self {
        Self {
            home: config.home().clone(),
            skills,
            hubs: config.get("skills.hubs").unwrap_or_default(),
            proxies: config.proxies(),
            git: git::Environment::from_config(config),
        }
    }

    /// The offers that have all the words, those with them in their name first. Looks in `place`, else in the hubs.
    pub(crate) async fn search(
        &self,
        words: &str,
        place: Option<&str>,
        base: &Path,
    ) -> Result<Found, HubError> {
        let places: Vec<(&str, &Path)> = match place {
            Some(place) => vec![(place, base)],
            None => self.hubs.iter().map(|hub| (hub.as_str(), self.home.path())).collect(),
        };
        if places.is_empty() {
            let advice =
                "no hub is set. Name a source, such as anthropics/skills, or list yours in skills.hubs";
            return Err(HubError::Unclear(advice.to_owned()));
        }
        let read = async |written: &str, base: &Path| {
            let source = Source::parse(written, base)?.ok_or_else(source::unclear)?;
            in_time(self.offers(&source)).await
        };
        let answers = stream::iter(&places).map(|(written, base)| read(written, base)).buffered(HUBS_AT_ONCE);
        let mut found = Found::default();
        for (answer, (written, _)) in answers.collect::<Vec<_>>().await.into_iter().zip(&places) {
            match answer {
                Ok(offers) => found.offers.extend(offers),
                Err(error) if places.len() == 1 => return Err(error),
                Err(error) => found.problems.push(format!("{written} was left out: {error}")),
            }
        }
        if found.problems.len() == places.len() {
            return Err(HubError::Unreachable(found.problems.join("\n")));
        }
        let words = words.to_lowercase();
        let fits = |text: &str| {
            let text = text.to_lowercase();
            words.split_whitespace().all(|word| text.contains(word))
        };
        found.offers.retain(|offer| fits(&format!("{} {}", offer.name, offer.description)));
        found.offers.sort_by_cached_key(|offer| (!fits(&offer.name), slug(&offer.name)));
        Ok(found)
    }

    pub(crate) async fn install(&self, wish: Wish<'_>, leave: Leave) -> Result<String, HubError> {
        let (written, name) = match wish.written.rsplit_once('#') {
            Some((written, name)) if !wish.base.join(wish.written).exists() => (written, Some(name)),
            _ => (wish.written, None),
        };
        let mut source = match Source::parse(written, wish.base)? {
            Some(source) => source,
            None => match self.search("", None, wish.base).await? {
                // The silent hub may be the one that is meant.
                Found { problems, .. } if !problems.is_empty() => {
                    return Err(HubError::Unreachable(format!(
                        "{}\nGive the full source",
                        problems.join("\n")
                    )));
                }
                Found { offers, .. } => offers::choose(offers, Some(written.trim()), "the hubs")?,
            },
        };
        match (&mut source, wish.reference) {
            (Source::Git(repository), Some(reference)) => repository.reference = Some(reference),
            (_, Some(_)) => return Err(HubError::Unclear("--ref is only for a git repository".to_owned())),
            (_, None) => {}
        }
        let fetched = in_time(self.fetch(&source, name)).await?;
        let name = fetched.name()?;
        let catalogue = self.skills.current();
        let namesake = catalogue.skills().find(|skill| slug(&skill.manifest.name) == slug(&name));
        let place = match namesake {
            Some(skill) if skill.shelf == Shelf::Installed => skill.folder.clone(),
            _ => self.new_place(&name, wish.category.unwrap_or_default())?,
        };
        let report = self.put(&fetched, &place, leave)?;
        Ok(match namesake.filter(|skill| skill.shelf != Shelf::Installed) {
            Some(hidden) => {
                format!("{report} It takes the place of the {} skill of that name.", hidden.shelf)
            }
            None => report,
        })
    }

    /// The names of the skills that have a record.
    pub(crate) fn updatable(&self) -> Vec<String> {
        let recorded = |skill: &&Skill| {
            skill.shelf == Shelf::Installed && skill.folder.join(package::RECORD_FILE).exists()
        };
        self.skills.current().skills().filter(recorded).map(|skill| skill.manifest.name.clone()).collect()
    }

    /// Without `leave`, it only says what would change.
    pub(crate) async fn update(&self, name: &str, leave: Option<Leave>) -> Result<String, HubError> {
        let place = self.folder_of(name)?;
        let old = Record::of(&place)?.ok_or_else(|| {
            HubError::Unclear(format!("{name} has no recorded source; install it from one, with --overwrite"))
        })?;
        let fetched = in_time(self.fetch(&old.source, None)).await?;
        let new_name = fetched.name()?;
        let catalogue = self.skills.current();
        // Under another name it could displace a skill that the owner trusts.
        let is_renamed =
            catalogue.skills().any(|it| it.folder == place && slug(&it.manifest.name) != slug(&new_name));
        let is_taken = catalogue.skills().any(|it| slug(&it.manifest.name) == slug(&new_name));
        if fetched.source != old.source || (is_renamed && is_taken) {
            let now = &fetched.source;
            return Err(HubError::Unclear(format!(
                "{name} has become {new_name} at {now}; install that, if you want it"
            )));
        }
        if let Some(leave) = leave {
            return self.put(&fetched, &place, leave);
        }
        standing(name, &old, &Changes::between(&old.files, &fetched.package.digests()), &place)
    }

    pub(crate) fn remove(&self, name: &str) -> Result<String, HubError> {
        let (shelf, place) = (&self.skills.installed, self.folder_of(name)?);
        let _lock = lock_folder(shelf).map_err(at(shelf))?;
        let edits = Record::of(&place).ok().flatten().and_then(|record| record.edits(&place).ok());
        let report = if edits.is_some_and(|edits| edits.is_empty()) {
            shelf::delete(shelf, &place)?;
            format!("Removed {name}.")
        } else {
            let kept = shelf::set_aside(shelf, &place)?;
            format!("Removed {name}. No source has this version, so it is kept in {}.", kept.display())
        };
        self.skills.reload();
        Ok(report)
    }

    /// The name under which a skill is known.
    fn name_of(&self, written: &str) -> Result<String, HubError> {
        self.skills.current().find(written).map(|it| it.manifest.name.clone()).ok_or_else(|| unknown(written))
    }

    /// A skill's name, and what `skills.disabled` must become to turn it on or off.
    pub(crate) fn switched(
        &self,
        config: &Config,
        written: &str,
        on: bool,
    ) -> Result<(String, Vec<String>), HubError> {
        let name = self.name_of(written)?;
        let mut disabled: Vec<String> = config.get("skills.disabled").unwrap_or_default();
        // The list may have it by its folder's name.
        disabled.retain(|other| !self.name_of(other).is_ok_and(|other| other == name));
        disabled.extend((!on).then(|| name.clone()));
        Ok((name, disabled))
    }

    /// Of a skill in the home, even a broken one.
    fn folder_of(&self, name: &str) -> Result<PathBuf, HubError> {
        match self.skills.current().installed(&self.skills.installed, name) {
            Ok((folder, _)) => Ok(folder.to_owned()),
            Err(Elsewhere::On(shelf)) => Err(HubError::Unclear(format!(
                "{name} is {shelf}, not installed; `petasos skills disable {name}` turns it off"
            ))),
            Err(Elsewhere::Nowhere) => Err(unknown(name)),
        }
    }
}

fn unknown(name: &str) -> HubError {
    HubError::Unclear(format!("there is no skill {name:.100?}; `skills list` shows them all"))
}
