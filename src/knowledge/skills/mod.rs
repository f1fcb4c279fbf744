//! Skills: folders of instructions that the model reads when a task calls for them.

mod bundled;
mod catalogue;
mod editing;
mod files;
mod fitness;
pub(crate) mod hub;
mod manifest;
#[cfg(test)]
mod tests;
mod wording;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

pub(crate) use catalogue::{Catalogue, Shelf, Skill};
pub(crate) use editing::Edit;
pub(crate) use fitness::{Unusable, is_keeper};
pub(crate) use manifest::{Flaw, Manifest, parse, slug};
pub(crate) use wording::Means;

use crate::config::{Config, expand_tilde};

pub(crate) const SKILL_FILE: &str = "SKILL.md";
const EXTERNAL: &str = "skills.external_dirs";

/// Reads nothing from the disk until it is asked.
pub(crate) struct Skills {
    /// The home's `skills/`. It may not exist yet.
    pub(crate) installed: PathBuf,
    /// The steps of one turn after which the model is asked to save what it learned.
    pub(crate) nudge_after: Option<u32>,
    /// Fires whenever the folders have been read.
    pub(crate) changed: Notify,
    external: Vec<PathBuf>,
    disabled: Vec<String>,
    /// By platform, or other way in.
    disabled_on: HashMap<String, Vec<String>>,
    /// `skills.config`.
    values: serde_json::Value,
    /// The variables that reach an owner's commands.
    passed: Vec<String>,
    fills_templates: bool,
    in_menu: bool,
    index_bytes: usize,
    catalogue: Mutex<Option<Arc<Catalogue>>>,
}

impl Skills {
    pub(crate) fn from_config(config: &Config) -> Self {
        let names = |key: &str| config.get::<Vec<String>>(key).unwrap_or_default();
        let slugs = |names: Vec<String>| names.iter().map(|name| slug(name)).collect();
        let external = names(EXTERNAL).into_iter().filter_map(|written| {
            let path = config.home().join(expand_tilde(written.trim().as_ref())?);
            if !path.is_dir() {
                config.warn(EXTERNAL, format!("{} is not a folder, so it has no skills yet", path.display()));
            }
            Some(path)
        });
        let plugins = config.plugins().iter().filter(|plugin| plugin.manifest().is_some());
        let external = external.chain(plugins.map(|plugin| plugin.folder.join("skills")));
        let disabled_on = config.node("skills.platform_disabled").entries().into_iter();
        let mut passed = names("terminal.env_passthrough");
        passed.retain(|name| config.var::<String>(name).is_some());
        if config.get("skills.guard_agent_created") == Some(false) {
            config
                .warn("skills.guard_agent_created", "has no effect: what the agent writes is always scanned");
        }
        let nudge_after = config.bounded("skills.creation_nudge_interval", 0..=100_000).unwrap_or(10);
        Self {
            installed: config.home().join("skills"),
            nudge_after: Some(nudge_after as u32).filter(|steps| *steps > 0),
            changed: Notify::new(),
            external: external.collect(),
            disabled: slugs(names("skills.disabled")),
            disabled_on: disabled_on
                .map(|(way, it)| (way.to_lowercase(), slugs(it.value().unwrap_or_default())))
                .collect(),
            values: config.get("skills.config").unwrap_or_default(),
            passed,
            fills_templates: config.get("skills.template_vars").unwrap_or(true),
            in_menu: config.get("skills.in_menu").unwrap_or(true),
            index_bytes: config.bounded("skills.index_bytes", 300..=100_000).unwrap_or(3000) as usize,
            catalogue: Mutex::default(),
        }
    }

    /// As the disk stands now. The folders are walked again only if something in them has changed.
    pub(crate) fn current(&self) -> Arc<Catalogue> {
        self.catalogue_if(Catalogue::is_current)
    }

    pub(crate) fn reload(&self) -> Arc<Catalogue> {
        self.catalogue_if(|_| false)
    }

    fn catalogue_if(&self, will_do: impl Fn(&Catalogue) -> bool) -> Arc<Catalogue> {
        let mut kept = self.catalogue.lock();
        if let Some(catalogue) = kept.as_ref().filter(|catalogue| will_do(catalogue)) {
            return catalogue.clone();
        }
        let fresh = Arc::new(Catalogue::read(&self.installed, &self.external));
        let known = kept.as_ref().map_or(&[][..], |old| &old.broken);
        for broken in fresh.broken.iter().filter(|broken| !known.contains(broken)) {
            tracing::warn!("{broken}");
        }
        self.changed.notify_waiters();
        kept.insert(fresh).clone()
    }
}
