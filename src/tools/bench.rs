//! What the tools that touch files share.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::paid::Paid;
use crate::config::{Config, Secrets};
use crate::domain::{ToolContext, ToolError};
use crate::knowledge::skills::Skills;
use crate::sandbox::{Sandbox, Space};
use crate::store::Store;

#[derive(Clone)]
pub(crate) struct Bench {
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) store: Store,
    pub(crate) secrets: Secrets,
    pub(crate) skills: Arc<Skills>,
    pub(crate) paid: Paid,
}

/// Where one call works.
pub(crate) struct Place {
    pub(crate) space: Space,
    pub(crate) cwd: PathBuf,
}

impl Bench {
    /// With `folder`, the owner's tools work there instead of in `terminal.cwd`.
    pub(crate) fn from_config(config: &Config, store: Store, folder: Option<PathBuf>) -> Self {
        let skills = Arc::new(Skills::from_config(config));
        let shared = skills.clone();
        let sandbox = Sandbox::from_config(config, folder).sharing(move |envelope| shared.grants(envelope));
        Self { sandbox: Arc::new(sandbox), store, secrets: config.secrets(), skills, paid: Paid::default() }
    }

    /// In the session's working directory, or in the workspace if there is none or it is gone.
    pub(crate) fn place(&self, context: &ToolContext) -> Result<Place, ToolError> {
        let space = self.sandbox.space(&context.envelope)?;
        let stored: Option<PathBuf> = self.store.session_value(&context.session, &cwd_name(context))?;
        let stored = stored.or_else(|| context.envelope.folder().map(Path::to_owned));
        let cwd = stored.filter(|cwd| cwd.is_dir()).unwrap_or_else(|| space.workspace().to_owned());
        Ok(Place { space, cwd })
    }

    pub(crate) fn set_cwd(&self, context: &ToolContext, cwd: &Path) -> Result<(), ToolError> {
        Ok(self.store.set_session_value(&context.session, &cwd_name(context), &cwd.to_string_lossy())?)
    }
}

/// One for each role, so that in a shared session a member cannot move the owner's next command.
fn cwd_name(context: &ToolContext) -> String {
    format!("cwd.{}", context.envelope.speaker.role)
}

impl Place {
    /// An absolute path without `.` and `..`, read as the shell's `cd` would. `~` is commands' `HOME`.
    pub(crate) fn resolve(&self, written: &str) -> PathBuf {
        let written = Path::new(written);
        let (mut path, rest) = match written.strip_prefix("~") {
            Ok(rest) => {
                let real = std::env::home_dir().filter(|_| !self.space.confined());
                (real.unwrap_or_else(|| self.space.home().to_owned()), rest)
            }
            Err(_) => (self.cwd.clone(), written),
        };
        for component in rest.components() {
            match component {
                Component::ParentDir => drop(path.pop()),
                Component::CurDir => {}
                other => path.push(other),
            }
        }
        path
    }
}
