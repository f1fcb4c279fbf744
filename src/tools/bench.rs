//! What the tools that touch files share.

use std::fs::File;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::paid::Paid;
use crate::config::{Config, Secrets};
use crate::domain::{ToolContext, ToolError};
use crate::knowledge::skills::Skills;
use crate::sandbox::{Access, Away, Sandbox, SandboxError, Space};
use crate::store::Store;

/// Of a file that is copied from another machine to be read or sent.
const LARGEST_FETCH: u64 = 100 << 20;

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
    /// With this, `cwd` and all paths are those of another machine.
    pub(crate) away: Option<Away>,
}

impl Bench {
    /// With `folder`, the owner's tools work there instead of in `terminal.cwd`.
    pub(crate) fn from_config(config: &Config, store: Store, folder: Option<PathBuf>) -> Self {
        let skills = Arc::new(Skills::from_config(config));
        let shared = skills.clone();
        let sandbox = Sandbox::from_config(config, folder).sharing(move |envelope| shared.grants(envelope));
        Self { sandbox: Arc::new(sandbox), store, secrets: config.secrets(), skills, paid: Paid::default() }
    }

    /// On this machine: in the session's working directory, or in the workspace if there is none or it is gone.
    pub(crate) fn place(&self, context: &ToolContext) -> Result<Place, ToolError> {
        let space = self.sandbox.space(&context.envelope)?;
        let stored = self.store.cwd(&context.session, context.envelope.speaker.role, None)?;
        let stored = stored.or_else(|| context.envelope.folder().map(Path::to_owned));
        let cwd = stored.filter(|cwd| cwd.is_dir()).unwrap_or_else(|| space.workspace().to_owned());
        Ok(Place { space, cwd, away: None })
    }

    /// Where the speaker's commands run, which for an owner may be another machine.
    pub(crate) fn workplace(&self, context: &ToolContext) -> Result<Place, ToolError> {
        let envelope = &context.envelope;
        let Some(remote) = self.sandbox.remote(envelope.speaker.role) else { return self.place(context) };
        let space = self.sandbox.space(envelope)?;
        let mut away = remote.visit(&space, &context.cancel, context.pulse.clone())?;
        let stored = self.store.cwd(&context.session, envelope.speaker.role, Some(away.name()))?;
        if envelope.scope.is_batch() {
            away.set_apart(&envelope.scope);
            if stored.is_none() {
                away.make_workspace()?;
                self.store.set_cwd(
                    &context.session,
                    envelope.speaker.role,
                    Some(away.name()),
                    &away.workspace,
                )?;
            }
        }
        // A visitor's folder is one on this machine.
        let of_job = envelope.folder().filter(|_| envelope.visit.is_none()).map(Path::to_owned);
        let cwd = stored.or(of_job).unwrap_or_else(|| away.workspace.clone());
        Ok(Place { space, cwd, away: Some(away) })
    }

    /// Where the file at a written path is read. What the gateway keeps for the speaker stays on this machine.
    pub(crate) fn place_of(&self, written: &str, context: &ToolContext) -> Result<Place, ToolError> {
        let is_remote = self.sandbox.remote(context.envelope.speaker.role).is_some();
        if is_remote && !self.sandbox.holds(Path::new(written)) {
            self.workplace(context)
        } else {
            self.place(context)
        }
    }

    /// Opens a file for reading, as the speaker's file tools would.
    pub(crate) fn open(&self, written: &str, context: &ToolContext) -> Result<File, ToolError> {
        let place = self.place_of(written, context)?;
        Ok(place.open(&place.resolve(written))?)
    }

    pub(crate) fn set_cwd(&self, context: &ToolContext, place: &Place, cwd: &Path) -> Result<(), ToolError> {
        let machine = place.away.as_ref().map(Away::name);
        Ok(self.store.set_cwd(&context.session, context.envelope.speaker.role, machine, cwd)?)
    }
}

impl Place {
    /// Opens a regular file for reading.
    pub(crate) fn open(&self, path: &Path) -> Result<File, SandboxError> {
        self.away.as_ref().map_or_else(|| self.space.open(path), |away| away.fetch(path, LARGEST_FETCH))
    }

    /// The path under which a file is changed, if the speaker may.
    pub(crate) fn writable(&self, path: &Path) -> Result<PathBuf, SandboxError> {
        if self.away.is_some() { Ok(path.to_owned()) } else { self.space.locate(path, Access::Write) }
    }

    /// An absolute path without `.` and `..`, read as the shell's `cd` would. `~` is commands' `HOME`.
    pub(crate) fn resolve(&self, written: &str) -> PathBuf {
        let written = Path::new(written);
        let (mut path, rest) = match written.strip_prefix("~") {
            Ok(rest) => {
                let real = std::env::home_dir().filter(|_| !self.space.confined());
                let real = self.away.as_ref().map(|away| away.home.clone()).or(real);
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
