//! What an import tells its user.

use std::fmt::Display;

use super::Failure;
use crate::cli::output;
use crate::config::{Finding, Home};
use crate::domain::text::one_line;
use crate::store::Fate;

const MOST_LINES: usize = 50;

pub(super) struct Report {
    source: Home,
    target: Home,
    /// Where the work was done, which in a dry run is not the target.
    work: Home,
    brought: Vec<(&'static str, usize)>,
    roles: Lines,
    notes: Lines,
    kept: Lines,
    left: Lines,
    warnings: Lines,
    damaged: Lines,
    unloadable: Lines,
}

#[derive(Default)]
struct Lines {
    shown: Vec<String>,
    more: usize,
}

impl Lines {
    fn add(&mut self, line: impl Display) {
        match self.shown.len() < MOST_LINES {
            true => self.shown.push(one_line(&line.to_string(), 1000)),
            false => self.more += 1,
        }
    }

    fn under(&self, heading: &str) -> String {
        let more = (self.more > 0).then(|| format!("and {} more", self.more));
        let lines: String = self.shown.iter().chain(&more).map(|line| format!("  {line}\n")).collect();
        if lines.is_empty() { lines } else { format!("{heading}:\n{lines}") }
    }
}

impl Report {
    pub(super) fn new(source: &Home, target: &Home, work: &Home) -> Self {
        Self {
            source: source.clone(),
            target: target.clone(),
            work: work.clone(),
            brought: Vec::new(),
            roles: Lines::default(),
            notes: Lines::default(),
            kept: Lines::default(),
            left: Lines::default(),
            warnings: Lines::default(),
            damaged: Lines::default(),
            unloadable: Lines::default(),
        }
    }

    /// `kind` is a plural.
    pub(super) fn count(&mut self, kind: &'static str, number: usize) {
        match self.brought.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, count)) => *count += number,
            None if number > 0 => self.brought.push((kind, number)),
            None => {}
        }
    }

    pub(super) fn tell(&mut self, kind: &'static str, name: impl Display, fate: Fate) {
        match fate {
            Fate::Brought => self.count(kind, 1),
            Fate::Passed => {}
            Fate::Kept => self.kept.add(name),
        }
    }

    pub(super) fn role(&mut self, line: impl Display) {
        self.roles.add(line);
    }

    pub(super) fn note(&mut self, line: impl Display) {
        self.notes.add(line);
    }

    pub(super) fn left(&mut self, line: impl Display) {
        self.left.add(line);
    }

    pub(super) fn damaged(&mut self, name: impl Display, problem: impl Display) {
        self.damaged.add(format_args!("{name}: {problem}"));
    }

    pub(super) fn has_damage(&self) -> bool {
        !self.damaged.shown.is_empty()
    }

    pub(super) fn warnings(&mut self, findings: &[Finding]) {
        findings.iter().for_each(|finding| self.warnings.add(finding));
    }

    pub(super) fn unloadable(&mut self, problem: &Failure) {
        problem.to_string().lines().for_each(|line| self.unloadable.add(line));
    }

    pub(super) fn text(&self, dry_run: bool) -> String {
        let [source, target, work] =
            [&self.source, &self.target, &self.work].map(|home| home.path().to_string_lossy());
        let mut counts = Lines::default();
        self.brought.iter().for_each(|(kind, count)| counts.add(format_args!("{kind}: {count}")));
        if self.brought.is_empty() {
            counts.add("nothing new");
        }
        let sections = [
            counts.under(if dry_run { "Would bring" } else { "Brought" }),
            self.roles.under("Roles"),
            self.notes.under("Notes"),
            self.kept.under("Different here, and kept as it is here"),
            self.left.under("Left behind"),
            self.warnings.under("Warnings about the settings"),
            self.damaged.under("Damaged"),
            self.unloadable
                .under("The settings do not load, so facts, people, conversations and jobs wait. Change"),
        ];
        format!(
            "Profile {}: {source} → {target}\n{}",
            self.target.name(),
            sections.concat().replace(&*work, &target)
        )
    }
}

pub(super) fn conclude(reports: &[Report], dry_run: bool) -> Result<(), Failure> {
    output::line(match dry_run {
        true => "This was a dry run: nothing was changed.",
        false => {
            "Stop Hermes before you start petasos, or both will answer and fire jobs. Next: petasos doctor"
        }
    })?;
    if reports.iter().any(|report| !report.unloadable.shown.is_empty()) {
        Err(Failure::NotConfigured(
            "the settings do not load: change the lines named above, and import again".to_owned(),
        ))
    } else if reports.iter().any(|report| !report.damaged.shown.is_empty()) {
        Err(Failure::Other("what is listed as damaged could not be read; all the rest could".to_owned()))
    } else {
        Ok(())
    }
}
