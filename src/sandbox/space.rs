//! One speaker's folders and grants.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::fence::{Fence, KERNEL_FOLDERS};
use super::{Access, Grant, SandboxError, paths};

#[derive(Clone)]
pub(crate) struct Space {
    pub(super) workspace: PathBuf,
    pub(super) home: PathBuf,
    pub(super) tmp: PathBuf,
    pub(super) checkpoints: PathBuf,
    pub(super) is_owner: bool,
    /// An owner in a scope that is shared with others.
    pub(super) visiting: bool,
    pub(super) confined: bool,
    /// The speaker's commands and file tools work on another machine.
    pub(super) away: bool,
    pub(super) grants: Vec<Grant>,
    pub(super) fence: Arc<Fence>,
}

impl Space {
    /// For the gateway's own work on files that must stay beneath `folder`, a path without links.
    pub(crate) fn within(folder: &Path, access: Access) -> Self {
        Self {
            workspace: folder.into(),
            home: folder.into(),
            tmp: folder.into(),
            checkpoints: PathBuf::new(),
            is_owner: false,
            visiting: false,
            confined: true,
            away: false,
            grants: vec![Grant { path: folder.into(), access }],
            fence: Arc::default(),
        }
    }

    /// Only the folder for temporary files, on a member's terms. The fence stays, since the agent's home
    /// may lie in a system folder.
    pub(crate) fn scratch(&self) -> Self {
        Self { fence: self.fence.clone(), ..Self::within(&self.tmp, Access::Write) }
    }

    pub(crate) fn workspace(&self) -> &Path {
        &self.workspace
    }

    pub(crate) fn home(&self) -> &Path {
        &self.home
    }

    pub(crate) fn tmp(&self) -> &Path {
        &self.tmp
    }

    /// The scope's folder for checkpoints, outside every grant. It may not exist yet.
    pub(crate) fn checkpoints(&self) -> &Path {
        &self.checkpoints
    }

    pub(crate) fn is_owner(&self) -> bool {
        self.is_owner
    }

    /// An owner in a group, whose workspace others can write.
    pub(crate) fn is_visiting(&self) -> bool {
        self.visiting
    }

    /// False only for an owner, with the sandbox off.
    pub(crate) fn confined(&self) -> bool {
        self.confined
    }

    /// Without system paths. A configured path may be missing.
    pub(crate) fn grants(&self) -> &[Grant] {
        &self.grants
    }

    /// Grants for `path`, or what it links to, that leave out every home.
    pub(crate) fn split(&self, path: &Path, access: Access) -> Vec<Grant> {
        paths::resolve(path).map(|real| self.fence.split(&real.path, access)).unwrap_or_default()
    }

    /// Opens a regular file for reading. Links are followed while they end beneath a grant.
    pub(crate) fn open(&self, path: &Path) -> Result<File, SandboxError> {
        let real = self.locate(path, Access::Read)?;
        let (above, name) = paths::parent(&real, None).map_err(SandboxError::at(path))?;
        paths::regular_file(above, name, path)
    }

    /// Where `path` leads, if the speaker has `access` there. Open the result only through this module.
    pub(crate) fn locate(&self, path: &Path, access: Access) -> Result<PathBuf, SandboxError> {
        let paths::Resolved { path: real, links } = paths::resolve(path).map_err(SandboxError::at(path))?;
        let is_shared = |path: &PathBuf| path.starts_with(&self.workspace);
        if self.visiting && links.iter().any(is_shared) && !is_shared(&real) {
            let advice = "it is a link out of the shared workspace, which a member may have made".to_owned();
            return Err(SandboxError::Denied { verb: "follow", path: path.to_owned(), advice });
        }
        if self.allows(&real, access) { Ok(real) } else { Err(self.denial(path, &real, access)) }
    }

    /// `real` is a path without links.
    pub(crate) fn allows(&self, real: &Path, access: Access) -> bool {
        let covers = |grant: &Grant| match grant.access {
            Access::List => real == grant.path,
            Access::Read | Access::Write => real.starts_with(&grant.path),
        };
        !self.confined
            || (!is_kernel(real) && self.grants.iter().any(|grant| grant.access >= access && covers(grant)))
    }

    pub(super) fn denial(&self, path: &Path, real: &Path, access: Access) -> SandboxError {
        let (verb, key) = match access {
            Access::List | Access::Read => ("read", "terminal.readable_paths"),
            Access::Write => ("write", "terminal.writable_paths"),
        };
        let remedy = if !self.is_owner {
            "Only owners can be granted other paths; an owner can copy a file into the workspace".to_owned()
        } else if self.fence.forbids(real) || is_kernel(real) {
            "The agent's own settings and data, and the kernel's folders, cannot be granted".to_owned()
        } else if real.parent().is_some_and(|above| self.allows(above, Access::List))
            && !real.parent().is_some_and(|above| self.allows(above, Access::Read))
        {
            format!(
                "Its folder holds the agent's home, so new entries and dot files there are not granted. \
                 The owner can add this very path to `{key}` in config.yaml, and restart"
            )
        } else {
            format!("The owner can add it, or its folder, to `{key}` in config.yaml, and restart")
        };
        let advice =
            format!("it leads outside what is granted. Work in {}. {remedy}", self.workspace.display());
        SandboxError::Denied { verb, path: path.to_owned(), advice }
    }
}

/// The file tools run inside the gateway, where `/proc/self` is the gateway's own.
fn is_kernel(real: &Path) -> bool {
    KERNEL_FOLDERS.iter().any(|kernel| real.starts_with(kernel)) && !real.starts_with("/dev/shm")
}
