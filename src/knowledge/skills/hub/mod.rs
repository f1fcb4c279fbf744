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
mod offers;
mod package;
mod review;
mod shelf;
mod source;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use serde::Serialize;

pub(crate) use command::command;
pub(crate) use error::HubError;
pub(crate) use offers::Found;
pub(crate) use shelf::set_aside;

use super::catalogue::{Elsewhere, NOT_SKILLS, SUPPORT_FOLDERS, name_of};
use super::{SKILL_FILE, Shelf, Skill, Skills, Unusable, slug};
use crate::config::{Config, Home, lock_folder};
use crate::domain::text;
use error::at;
use offers::Fetched;
use review::Review;
use shelf::{Changes, Draft, Record};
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

/// A row of the list of skills.
#[derive(Default, Serialize)]
pub(crate) struct Listed {
    pub(crate) name: String,
    pub(crate) description: String,
    category: String,
    pub(crate) state: &'static str,
    /// Why it is `broken`, `unavailable` or `not set up`, or that its record is damaged.
    pub(crate) problem: Option<String>,
    /// Where it was installed from, else `local`, `external` or `bundled`.
    pub(crate) source: String,
    revision: Option<String>,
    pub(crate) edited: bool,
    folder: Option<String>,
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

    /// On the platform `source`, with a sentence on what this machine lacks for it.
    fn state(&self, skill: &Skill, source: &str) -> (&'static str, Option<String>) {
        let name = &skill.manifest.name;
        match (self.skills.admits(skill, source), self.skills.lacks(skill)) {
            (Err(Unusable::Disabled), _) => ("disabled", None),
            (Err(why), _) => ("unavailable", Some(format!("{name} cannot be used: {why}."))),
            (Ok(()), Some(lacking)) => ("not set up", Some(format!("{name} needs {lacking}."))),
            (Ok(()), None) => ("enabled", None),
        }
    }

    pub(crate) fn list(&self) -> Vec<Listed> {
        let catalogue = self.skills.current();
        let loaded = catalogue.skills().map(|skill| {
            let record = if skill.shelf == Shelf::Installed { Record::of(&skill.folder) } else { Ok(None) };
            let (problem, record) = (record.as_ref().err().map(ToString::to_string), record.ok().flatten());
            let (state, obstacle) = self.state(skill, "");
            Listed {
                name: skill.manifest.name.clone(),
                description: skill.manifest.description.clone(),
                category: skill.category.clone(),
                state,
                problem: problem.or(obstacle),
                source: match (&record, skill.shelf) {
                    (Some(record), _) => record.source.to_string(),
                    (None, Shelf::Installed) => "local".to_owned(),
                    (None, shelf) => shelf.to_string(),
                },
                edited: record
                    .as_ref()
                    .is_some_and(|it| !it.edits(&skill.folder).is_ok_and(|it| it.is_empty())),
                revision: record.map(|record| record.revision),
                folder: (skill.shelf != Shelf::Bundled).then(|| skill.folder.display().to_string()),
            }
        });
        let broken = catalogue.broken.iter().map(|broken| Listed {
            name: name_of(&broken.folder),
            state: "broken",
            problem: Some(broken.to_string()),
            folder: Some(broken.folder.display().to_string()),
            ..Listed::default()
        });
        loaded.chain(broken).collect()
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

    fn new_place(&self, name: &str, category: &str) -> Result<PathBuf, HubError> {
        // A folder of some names is never searched for skills.
        let folder = |name: &str| match slug(name) {
            name if NOT_SKILLS.contains(&name.as_str()) => format!("{name}-skill"),
            name => name,
        };
        let parent = self.skills.installed.join(folder(category));
        let place = parent.join(folder(name));
        let real = |folder: &Path| folder.canonicalize().ok();
        let catalogue = self.skills.current();
        let is_in_the_way = |skill: &Skill| {
            real(&place).is_some_and(|place| skill.folder.starts_with(place))
                || real(&parent).is_some_and(|parent| skill.folder == parent)
        };
        if catalogue.skills().any(is_in_the_way) || (!slug(category).is_empty() && parent.is_symlink()) {
            let place = place.display();
            return Err(HubError::Unclear(format!(
                "{place} belongs to other skills; choose another --category"
            )));
        }
        Ok(place)
    }

    fn put(&self, fetched: &Fetched, place: &Path, leave: Leave) -> Result<String, HubError> {
        let (name, record) = (fetched.name()?, fetched.record());
        let old = Record::of(place).ok().flatten().filter(|old| old.source.is_same_skill(&record.source));
        let changes =
            Changes::between(old.as_ref().map_or(&Default::default(), |old| &old.files), &record.files);
        let is_current = changes.is_empty() && old.as_ref().is_some_and(|old| old.source == record.source);
        if let Some(old) = old.as_ref().filter(|_| is_current && !leave.overwrite) {
            return standing(&name, old, &changes, place);
        }
        let inner = self.inner_skills(fetched, &record, place)?;
        // What has not changed was accepted before.
        let review = Review::of(&fetched.package, changes.paths(), Instant::now() + TIME_LIMIT)?;
        if !review.findings.is_empty() && !leave.despite_scan {
            return Err(HubError::Scan { name, review });
        }
        self.home.create().map_err(|error| HubError::Unreachable(error.to_string()))?;
        let shelf = &self.skills.installed;
        let draft = Draft::write(shelf, &fetched.package, &record)?;
        let _lock = lock_folder(shelf).map_err(at(shelf))?;
        let objection = match &old {
            Some(old) => Some(old.edits(place)?)
                .filter(|edits| !edits.is_empty())
                .map(|edits| HubError::Edited { name: name.clone(), edits }),
            None => place.symlink_metadata().is_ok().then(|| HubError::Taken(name.clone())),
        };
        let kept = match objection {
            Some(objection) if !leave.overwrite => return Err(objection),
            objection => draft.put(shelf, place, objection.is_some())?,
        };
        let catalogue = self.skills.reload();
        let revision = text::shorten(record.revision.trim_start_matches("sha256:"), 12);
        let mut report = match old {
            None => format!("Installed {name} from {} ({revision}).", record.source),
            Some(_) if changes.is_empty() => format!("{name} now matches {} ({revision}).", record.source),
            Some(_) => format!("Updated {name} ({revision}): {changes}."),
        };
        report.extend(kept.map(|kept| format!(" The old folder is now {}.", kept.display())));
        match catalogue.find(&name).map(|skill| self.state(skill, "")) {
            Some(("disabled", _)) => report += " It is off, since skills.disabled names it.",
            Some((_, Some(obstacle))) => report += &format!(" {obstacle}"),
            _ => {}
        }
        if !inner.is_empty() {
            report += &format!(" It holds more skills: {}.", text::one_line(&inner.join(", "), 500));
        }
        if review.unread > 0 {
            report += &format!(" Files that are not text, and so not scanned: {}.", review.unread);
        }
        if !review.findings.is_empty() {
            report += &format!(" Accepted despite the scan:\n{review}");
        }
        Ok(report)
    }

    /// The skills in a skill's folders load too, so none of them may displace another unseen.
    fn inner_skills(
        &self,
        fetched: &Fetched,
        record: &Record,
        place: &Path,
    ) -> Result<Vec<String>, HubError> {
        let catalogue = self.skills.current();
        let elsewhere = catalogue.skills().filter(|skill| !skill.folder.starts_with(place));
        let taken: HashSet<String> = elsewhere.map(|skill| slug(&skill.manifest.name)).collect();
        let name = |path: &String| {
            let folder = offers::skill_folder(path).filter(|folder| !folder.is_empty())?;
            let mut parts = folder.split('/');
            let is_unsearched = SUPPORT_FOLDERS.contains(&parts.clone().next()?)
                || parts.any(|part| part.starts_with('.') || NOT_SKILLS.contains(&part));
            let text = String::from_utf8_lossy(fetched.package.get(path).filter(|_| !is_unsearched)?);
            Some(super::parse(&text, &name_of(Path::new(folder))).ok()?.0.name)
        };
        let names: Vec<String> = record.files.keys().filter_map(name).collect();
        match names.iter().find(|name| taken.contains(&slug(name))) {
            Some(name) => {
                Err(HubError::Refused(format!("it holds another skill, {name}, and that name is in use")))
            }
            None => Ok(names),
        }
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

/// How an installed skill differs from its source.
fn standing(name: &str, record: &Record, news: &Changes, place: &Path) -> Result<String, HubError> {
    let news = if news.is_empty() { "is up to date".to_owned() } else { format!("has an update: {news}") };
    let edits = record.edits(place)?;
    let edits = if edits.is_empty() { String::new() } else { format!(" Edited here: {edits}.") };
    Ok(format!("{name} {news}.{edits}"))
}

fn unknown(name: &str) -> HubError {
    HubError::Unclear(format!("there is no skill {name:.100?}; `skills list` shows them all"))
}

impl Fetched {
    /// Fails for a skill that would not load.
    fn name(&self) -> Result<String, HubError> {
        let refuse =
            |problem: String| HubError::Refused(format!("{SKILL_FILE} of {}: {problem}", self.source));
        let main = self.package.get(SKILL_FILE).ok_or_else(|| refuse("it is missing".to_owned()))?;
        if main.contains(&0) || str::from_utf8(main).is_err() {
            return Err(refuse("it is not UTF-8; save it as UTF-8".to_owned()));
        }
        self.source.manifest(main).map(|manifest| manifest.name).map_err(|flaw| refuse(flaw.to_string()))
    }

    fn record(&self) -> Record {
        let files = self.package.digests();
        let listing = || files.iter().map(|(path, digest)| format!("{path}\0{digest}\n")).collect::<String>();
        let revision = self.commit.clone().unwrap_or_else(|| package::digest(listing().as_bytes()));
        Record { source: self.source.clone(), revision, installed_at: chrono::Utc::now(), files }
    }
}
