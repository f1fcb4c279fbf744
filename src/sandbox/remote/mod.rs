//! Other machines, on which owners' commands and file tools work when `terminal.backend` names one.
//!
//! A back end is a client program whose arguments lead to a POSIX shell over there, and perhaps more
//! arguments that bring the place up. Commands and files are scripts for that shell, the same for all.
//! Nothing here falls back to this machine.

mod backends;
mod files;
mod job;
mod link;
mod mounts;
mod settings;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use secrecy::SecretString;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, OnceCell};
use tokio_util::sync::CancellationToken;

use self::backends::Client;
pub(crate) use self::files::Edit;
pub(crate) use self::job::{Job, Order};
use self::link::quote;
use self::mounts::Mount;
pub(super) use self::settings::cwd_is_remote;
use super::{SandboxError, Space};
use crate::domain::Scope;

const PULSE: Duration = Duration::from_millis(250);

pub(crate) struct Remote {
    client: Client,
    mounts: Vec<Mount>,
    /// As written: it may be relative to the home over there, or begin with `~`.
    cwd: String,
    /// What the owner has chosen for commands to see.
    variables: Vec<(String, SecretString)>,
    layout: OnceCell<Layout>,
    /// Held while the place is brought up.
    raising: Mutex<()>,
}

struct Layout {
    home: PathBuf,
    workspace: PathBuf,
}

/// One call's use of the other machine. Its methods block, and end when the call is stopped.
pub(crate) struct Away {
    remote: Arc<Remote>,
    pub(crate) home: PathBuf,
    pub(crate) workspace: PathBuf,
    /// A folder on this machine, for what is fetched.
    scratch: PathBuf,
    cancel: CancellationToken,
    pulse: Arc<dyn Fn() + Send + Sync>,
}

impl Remote {
    /// Such as `ssh ada@build`.
    pub(crate) fn name(&self) -> &str {
        &self.client.name
    }

    /// Whether commands over there can change what `path` leads to on this machine.
    pub(super) fn changes(&self, path: &Path) -> bool {
        self.mounts.iter().any(|mount| mount.changes(path))
    }

    /// For the system prompt.
    pub(crate) fn briefing(&self, scope: &Scope) -> String {
        let start = if scope.is_batch() { "a folder of your own" } else { &self.cwd };
        format!(
            "terminal, process and the file tools work on another machine ({}), starting in {}. No sandbox \
             applies there, and /rollback cannot undo edits. MEDIA: takes its paths. Skills' folders and files that \
             other tools save stay on the gateway: read_file and MEDIA: reach them by their full path, commands do not. \
             Other tools run on the gateway.",
            self.name(),
            start
        )
    }

    /// Brings the place up if need be, and returns the folder in which work starts.
    pub(crate) async fn check(&self) -> Result<&Path, SandboxError> {
        Ok(&self.layout().await?.workspace)
    }

    /// Only the first call connects.
    pub(crate) fn visit(
        self: &Arc<Self>,
        space: &Space,
        cancel: &CancellationToken,
        pulse: Arc<dyn Fn() + Send + Sync>,
    ) -> Result<Away, SandboxError> {
        let Layout { home, workspace } = wait(cancel, &*pulse, self.layout())?;
        Ok(Away {
            remote: self.clone(),
            home: home.clone(),
            workspace: workspace.clone(),
            scratch: space.tmp().to_owned(),
            cancel: cancel.clone(),
            pulse,
        })
    }

    async fn layout(&self) -> Result<&Layout, SandboxError> {
        let ask = async || {
            let folder = match self.cwd.strip_prefix('~') {
                Some(rest) if rest.is_empty() || rest.starts_with('/') => format!(".{rest}"),
                _ => Path::new(".").join(&self.cwd).to_string_lossy().into_owned(),
            };
            let script = format!(
                r#"cd 2>/dev/null; printf '%s\0' "$PWD"; mkdir -p {0} && cd {0} && printf '%s\0' "$(pwd -P)""#,
                quote(&folder)
            );
            let mut output = Vec::new();
            let reply = self.exchange(&script, &mut std::io::empty(), &mut output, 16 << 10).await?;
            match String::from_utf8_lossy(&output).split('\0').collect::<Vec<_>>()[..] {
                [home, workspace, ""] => Ok(Layout { home: home.into(), workspace: workspace.into() }),
                _ => Err(self.failure(format_args!("cannot work in terminal.cwd: {}", reply.complaint()))),
            }
        };
        self.layout.get_or_try_init(ask).await
    }

    fn failure(&self, problem: impl std::fmt::Display) -> SandboxError {
        SandboxError::Remote(format!("on {}: {problem}", self.name()))
    }
}

impl Away {
    pub(crate) fn name(&self) -> &str {
        self.remote.name()
    }

    /// Makes the workspace a folder below it, so that a batch's prompts do not write over each other.
    pub(crate) fn set_apart(&mut self, scope: &Scope) {
        self.workspace.extend(scope.as_str().split(':'));
    }

    pub(crate) fn make_workspace(&self) -> Result<(), SandboxError> {
        let script = format!("mkdir -p {} && echo", quote(&self.workspace.to_string_lossy()));
        let (mut nothing, mut output) = (std::io::empty(), Vec::new());
        let reply = self.wait(self.remote.exchange(&script, &mut nothing, &mut output, 16 << 10))?;
        if output.is_empty() {
            return Err(self.remote.failure(format_args!("cannot make a folder: {}", reply.complaint())));
        }
        Ok(())
    }

    fn wait<T>(&self, work: impl Future<Output = Result<T, SandboxError>>) -> Result<T, SandboxError> {
        wait(&self.cancel, &*self.pulse, work)
    }
}

/// Shows meanwhile that the call is alive, since pulling an image takes minutes.
fn wait<T>(
    cancel: &CancellationToken,
    pulse: &(dyn Fn() + Send + Sync),
    work: impl Future<Output = Result<T, SandboxError>>,
) -> Result<T, SandboxError> {
    Handle::current().block_on(async {
        let stopped = async {
            while tokio::time::timeout(PULSE, cancel.cancelled()).await.is_err() {
                pulse();
            }
        };
        tokio::select! {
            biased;
            () = stopped => Err(SandboxError::Stopped),
            outcome = work => outcome,
        }
    })
}
