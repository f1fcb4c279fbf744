//! Grants, and the places that no grant may cover.

use std::path::{Path, PathBuf};

use super::paths;
use crate::config::Home;

pub(super) const WORKSPACE: &str = "workspace";
pub(crate) const SCOPES: &str = "scopes";
pub(super) const CHECKPOINTS: &str = "checkpoints";
pub(super) const SECRET_FILES: [&str; 7] = [
    ".env",
    "logins.json",
    "config.yaml",
    "petasos.db",
    "webhook_subscriptions.json",
    "dashboard.token",
    "honcho.json",
];
/// The folders of a home that may be granted.
const OPEN_FOLDERS: [&str; 2] = [WORKSPACE, "skills"];
/// These show the gateway's own environment, and the raw disk.
pub(super) const KERNEL_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];

/// Each includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub(crate) enum Access {
    List,
    Read,
    Write,
}

/// A file, or a folder and all below it. The path held no link when it was granted.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Grant {
    pub(crate) path: PathBuf,
    pub(crate) access: Access,
}

/// The root home and its profiles, wherever their links lead.
#[derive(Default)]
pub(super) struct Fence {
    homes: Vec<PathBuf>,
    /// The homes, their private parts, and each link on the way to either.
    guarded: Vec<PathBuf>,
    /// Plugins' skills, which are guarded but may be read.
    readable: Vec<PathBuf>,
}

impl Fence {
    pub(super) fn around(home: &Home) -> Self {
        let root = home.profile().and(home.path().ancestors().nth(2)).unwrap_or(home.path());
        let profiles = root.join("profiles").read_dir().into_iter().flatten().flatten();
        let homes = profiles.map(|entry| entry.path()).chain([root.to_owned(), home.path().to_owned()]);
        let mut fence = Self::default();
        for home in homes {
            let Some(home) = fence.guard(&home) else { continue };
            for part in SECRET_FILES.iter().chain(&[
                SCOPES,
                CHECKPOINTS,
                "memories",
                "hooks",
                "agent-hooks",
                "plugins",
                "spool",
                "backups",
                "images",
            ]) {
                fence.guard(&home.join(part));
            }
            // What these hold runs unconfined, also where one is a link to a folder elsewhere.
            for kind in ["hooks", "plugins"] {
                for entry in home.join(kind).read_dir().into_iter().flatten().flatten() {
                    let real = fence.guard(&entry.path()).filter(|_| kind == "plugins");
                    fence.readable.extend(real.map(|real| real.join("skills")));
                }
            }
            fence.homes.push(home);
        }
        fence
    }

    fn guard(&mut self, path: &Path) -> Option<PathBuf> {
        let resolved = paths::resolve(path).ok()?;
        self.guarded.extend(resolved.links);
        self.guarded.push(resolved.path.clone());
        Some(resolved.path)
    }

    pub(super) fn forbids(&self, real: &Path) -> bool {
        let is_open_in = |home: &PathBuf| OPEN_FOLDERS.iter().any(|open| real.starts_with(home.join(open)));
        let innermost = self.guarded.iter().filter(|guarded| real.starts_with(guarded)).max();
        innermost.is_some_and(|guarded| !(self.homes.contains(guarded) && is_open_in(guarded)))
    }

    pub(super) fn lies_below(&self, real: &Path) -> bool {
        self.guarded.iter().any(|guarded| guarded.starts_with(real))
    }

    /// A right on a folder reaches all below it. So each level above a home is only listed, and its
    /// other entries get the right, except links and dot entries such as `.ssh`.
    pub(super) fn split(&self, real: &Path, access: Access) -> Vec<Grant> {
        let is_readable = access < Access::Write && self.readable.iter().any(|open| real.starts_with(open));
        if self.forbids(real) && !is_readable {
            return Vec::new();
        }
        if !self.lies_below(real) {
            return vec![Grant { path: real.to_owned(), access }];
        }
        let mut grants = vec![Grant { path: real.to_owned(), access: Access::List }];
        for entry in real.read_dir().into_iter().flatten().flatten() {
            let path = entry.path();
            let left_out = entry.file_name().as_encoded_bytes().starts_with(b".")
                || entry.file_type().map_or(true, |kind| kind.is_symlink())
                || KERNEL_FOLDERS.iter().any(|kernel| path == Path::new(kernel));
            if !left_out {
                grants.extend(self.split(&path, access));
            }
        }
        grants
    }
}
