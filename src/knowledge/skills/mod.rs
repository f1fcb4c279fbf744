//! Skills: folders of instructions that the model reads when a task calls for them.

mod bundled;
mod catalogue;
pub(crate) mod hub;
mod manifest;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

pub(crate) use catalogue::{Broken, Catalogue, Shelf, Skill};
pub(crate) use manifest::{Flaw, Manifest, parse, slug};

use crate::config::{Config, expand_tilde};

pub(crate) const SKILL_FILE: &str = "SKILL.md";

/// Reads nothing from the disk until it is asked.
pub(crate) struct Skills {
    /// The home's `skills/`. It may not exist yet.
    pub(crate) installed: PathBuf,
    external: Vec<PathBuf>,
    disabled: Vec<String>,
    catalogue: Mutex<Option<Arc<Catalogue>>>,
}

impl Skills {
    pub(crate) fn from_config(config: &Config) -> Self {
        let names = |key: &str| config.get::<Vec<String>>(key).unwrap_or_default();
        let external = names("skills.external_dirs");
        let external = external.iter().filter_map(|path| expand_tilde(path.trim().as_ref()));
        Self {
            installed: config.home().join("skills"),
            external: external.map(|path| config.home().join(path)).collect(),
            disabled: names("skills.disabled").iter().map(|name| slug(name)).collect(),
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

    pub(crate) fn is_disabled(&self, skill: &Skill) -> bool {
        self.disabled.contains(&slug(&skill.manifest.name))
    }

    fn catalogue_if(&self, will_do: impl Fn(&Catalogue) -> bool) -> Arc<Catalogue> {
        let mut kept = self.catalogue.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(catalogue) = kept.as_ref().filter(|catalogue| will_do(catalogue)) {
            return catalogue.clone();
        }
        let fresh = Arc::new(Catalogue::read(&self.installed, &self.external));
        let known = kept.as_ref().map_or(&[][..], |old| &old.broken);
        for broken in fresh.broken.iter().filter(|broken| !known.contains(broken)) {
            tracing::warn!("{broken}");
        }
        kept.insert(fresh).clone()
    }
}
