//! Putting a fetched skill in its place, without displacing another or losing an edit unseen.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::error::{HubError, at};
use super::offers::{self, Fetched};
use super::review::Review;
use super::shelf::{Changes, Draft, Record};
use super::{Hub, Leave, State, TIME_LIMIT, package};
use crate::config::lock_folder;
use crate::domain::text;
use crate::knowledge::skills::catalogue::{NOT_SKILLS, SUPPORT_FOLDERS, name_of};
use crate::knowledge::skills::{SKILL_FILE, Skill, parse, slug};

impl Hub {
    pub(super) fn new_place(&self, name: &str, category: &str) -> Result<PathBuf, HubError> {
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

    pub(super) fn put(&self, fetched: &Fetched, place: &Path, leave: Leave) -> Result<String, HubError> {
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
            Some((State::Disabled, _)) => report += " It is off, since skills.disabled names it.",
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
            Some(parse(&text, &name_of(Path::new(folder))).ok()?.0.name)
        };
        let names: Vec<String> = record.files.keys().filter_map(name).collect();
        match names.iter().find(|name| taken.contains(&slug(name))) {
            Some(name) => {
                Err(HubError::Refused(format!("it holds another skill, {name}, and that name is in use")))
            }
            None => Ok(names),
        }
    }
}

/// How an installed skill differs from its source.
pub(super) fn standing(
    name: &str,
    record: &Record,
    news: &Changes,
    place: &Path,
) -> Result<String, HubError> {
    let news = if news.is_empty() { "is up to date".to_owned() } else { format!("has an update: {news}") };
    let edits = record.edits(place)?;
    let edits = if edits.is_empty() { String::new() } else { format!(" Edited here: {edits}.") };
    Ok(format!("{name} {news}.{edits}"))
}

impl Fetched {
    /// Fails for a skill that would not load.
    pub(super) fn name(&self) -> Result<String, HubError> {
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
