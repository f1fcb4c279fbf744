//! Who may use a skill, and whether this machine has what it needs.

use std::path::Path;

use super::catalogue::name_of;
use super::{Catalogue, Shelf, Skill, Skills, slug};
use crate::domain::{Envelope, Role, Scope, Source, text};
use crate::sandbox::{Access, Grant, programs};

/// Displays as a clause about the skill.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Unusable {
    #[error("it is not installed{}", .near.as_ref().map(|near| format!(" (did you mean {near}?)")).unwrap_or_default())]
    Unknown { near: Option<String> },
    #[error("it is broken: {0}")]
    Broken(String),
    #[error("it is disabled in config.yaml")]
    Disabled,
    #[error("it is only for {0}")]
    OtherSystem(String),
    #[error("skills are for owners and members")]
    Guest,
}

/// Who changes skills, and reads their dot files. In a group or a webhook, others' words steer the turn.
pub(crate) fn is_keeper(envelope: &Envelope) -> bool {
    envelope.speaker.role == Role::Owner
        && envelope.scope == Scope::owner()
        && envelope.errand.as_ref().is_none_or(|errand| errand.source != Source::Webhook)
}

impl Skills {
    /// A guest gets only what a webhook's route names.
    pub(crate) fn find(&self, name: &str, envelope: &Envelope) -> Result<Skill, Unusable> {
        let route = envelope.errand.as_ref().filter(|errand| errand.source == Source::Webhook);
        if envelope.speaker.role < Role::Member
            && !route.is_some_and(|it| it.skills.iter().any(|it| it == name))
        {
            return Err(Unusable::Guest);
        }
        let catalogue = self.current();
        if let Some(skill) = catalogue.find(name) {
            return self.admits(skill, envelope.source()).map(|()| skill.clone());
        }
        let broken = catalogue.broken.iter().find(|broken| slug(&name_of(&broken.folder)) == slug(name));
        let names = self.usable(&catalogue, envelope).map(|skill| skill.manifest.name.as_str());
        Err(match broken {
            Some(broken) => Unusable::Broken(broken.reason.clone()),
            None => Unusable::Unknown { near: text::nearest(name, names).map(str::to_owned) },
        })
    }

    pub(crate) fn usable<'a>(
        &'a self,
        catalogue: &'a Catalogue,
        envelope: &'a Envelope,
    ) -> impl Iterator<Item = &'a Skill> {
        let may = envelope.speaker.role >= Role::Member;
        catalogue.skills().filter(move |skill| may && self.admits(skill, envelope.source()).is_ok())
    }

    /// What the speaker's commands and file tools may read.
    pub(crate) fn grants(&self, envelope: &Envelope) -> Vec<Grant> {
        let catalogue = self.current();
        let grant = |path: &Path, access| Grant { path: path.to_owned(), access };
        let mut grants = Vec::new();
        for skill in self.usable(&catalogue, envelope).filter(|skill| skill.shelf != Shelf::Bundled) {
            match skill.shared_parts.as_ref().filter(|_| !is_keeper(envelope)) {
                None => grants.push(grant(&skill.folder, Access::Read)),
                Some(parts) => {
                    grants.push(grant(&skill.folder, Access::List));
                    grants.extend(parts.iter().map(|part| grant(part, Access::Read)));
                }
            }
        }
        grants
    }

    /// Commands and their descriptions, for the menu of `platform`.
    pub(crate) fn menu(&self, platform: &str) -> Vec<(String, String)> {
        let catalogue = self.current();
        let shown = catalogue.skills().filter(|skill| {
            self.in_menu
                && skill.shelf != Shelf::Bundled
                && self.admits(skill, platform).is_ok()
                && self.lacks(skill).is_none()
        });
        shown.map(|skill| (slug(&skill.manifest.name), skill.manifest.description.clone())).collect()
    }

    /// The programs and variables that it asks for, and that an owner's commands would not find.
    pub(crate) fn lacks(&self, skill: &Skill) -> Option<String> {
        let commands = skill.manifest.commands.iter().filter(|name| !self.is_program(name));
        let variables = skill.manifest.variables.iter().filter(|name| !self.passed.contains(name));
        let lacking: Vec<String> = (commands.map(|name| format!("the program {name}")))
            .chain(variables.map(|name| format!("{name} in .env and in terminal.env_passthrough")))
            .collect();
        (!lacking.is_empty()).then(|| lacking.join(", "))
    }

    pub(crate) fn admits(&self, skill: &Skill, source: &str) -> Result<(), Unusable> {
        if names_it(&self.disabled, skill)
            || self.disabled_on.get(source).is_some_and(|names| names_it(names, skill))
        {
            return Err(Unusable::Disabled);
        }
        let systems = &skill.manifest.platforms;
        let is_ours = |name: &String| match name.as_str() {
            "darwin" | "mac" | "osx" => std::env::consts::OS == "macos",
            "all" | "any" | "unix" => true,
            name => name == std::env::consts::OS,
        };
        let fits = systems.is_empty() || systems.iter().any(is_ours);
        fits.then_some(()).ok_or_else(|| Unusable::OtherSystem(systems.join(", ")))
    }

    fn is_program(&self, name: &str) -> bool {
        let own = self.installed.with_file_name("scopes/owner/home/.local/bin");
        programs::find(name, programs::for_commands().chain([own])).is_some()
    }
}

fn names_it(slugs: &[String], skill: &Skill) -> bool {
    !slugs.is_empty()
        && [&skill.manifest.name, &name_of(&skill.folder)].iter().any(|it| slugs.contains(&slug(it)))
}
