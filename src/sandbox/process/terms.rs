//! The terms on which a speaker's programs run: confinement, limits and environment.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use tokio::time::timeout;

use super::wire::{Confinement, Ending, LaunchError, Limits, Rights};
use super::{Launch, system};
use crate::config::Config;
use crate::sandbox::{Sandbox, Space, programs};

/// Later ABIs add nothing that we use.
const NEWEST_ABI: u64 = 9;
const LONGEST_TRIAL: Duration = Duration::from_secs(60);

pub(in crate::sandbox) struct Terms {
    limits: Limits,
    newest_abi: i32,
    /// `terminal.env_passthrough`, for owners.
    passed: Vec<(String, SecretString)>,
    owners_workspace: PathBuf,
}

impl Terms {
    pub(in crate::sandbox) fn from_config(config: &Config, owners_workspace: &Path) -> Self {
        let bytes = |key: &str, least: u64| config.bounded(key, least..=1 << 32).map(|mb| mb << 20);
        let names: Vec<String> = config.get("terminal.env_passthrough").unwrap_or_default();
        let with_value = |name: String| config.var::<String>(&name).map(|value| (name, value.into()));
        Self {
            limits: Limits {
                memory_bytes: bytes("terminal.max_memory_mb", 16),
                tasks: config.bounded("terminal.max_processes", 8..=1 << 20).unwrap_or(2048),
                file_bytes: bytes("terminal.max_file_mb", 1).unwrap_or(64 << 30),
                free_disk_bytes: bytes("terminal.min_free_disk_mb", 0).unwrap_or(256 << 20),
            },
            newest_abi: config.bounded("terminal.landlock_abi", 0..=NEWEST_ABI).unwrap_or(NEWEST_ABI) as i32,
            passed: names.into_iter().filter_map(with_value).collect(),
            owners_workspace: owners_workspace.to_owned(),
        }
    }

    fn confine(
        &self,
        mut launch: Launch,
        rules: Vec<(PathBuf, Rights)>,
        network: bool,
        disk: &Path,
    ) -> Launch {
        launch.plan.confinement = Some(Confinement {
            rules: rules.into_iter().map(|(path, rights)| (path.into(), rights)).collect(),
            network,
            disk: disk.into(),
            limits: self.limits,
            newest_abi: self.newest_abi,
        });
        launch
    }

    fn for_owner(&self, launch: Launch) -> Launch {
        launch.envs(self.passed.iter().map(|(name, value)| (name, value.expose_secret())))
    }
}

impl Sandbox {
    /// A program on behalf of the speaker of `space`, confined to it unless the sandbox is off. Blocks
    /// while it looks at the disk.
    pub(crate) fn launch(&self, space: &Space, program: impl Into<OsString>) -> Launch {
        if !space.confined() {
            return self.launch_unconfined(program).folder(space.workspace());
        }
        let rules = system::rules(space, &self.terms.owners_workspace);
        let mut launch = Launch::new(program).folder(space.workspace()).envs([
            ("PATH", search_path(&rules, space.home())),
            ("HOME", space.home().into()),
            ("TMPDIR", space.tmp().into()),
            // As root, tar would hand files to their archived owners, which takes a capability.
            ("TAR_OPTIONS", "--no-same-owner".into()),
        ]);
        if space.is_owner() {
            launch = self.terms.for_owner(launch);
        }
        self.terms.confine(launch, rules, space.is_owner(), space.workspace())
    }

    /// For an owner only: [`Launch::new`], with the variables of `terminal.env_passthrough`.
    pub(crate) fn launch_unconfined(&self, program: impl Into<OsString>) -> Launch {
        self.terms.for_owner(Launch::new(program))
    }

    /// Confines a trivial command, to learn whether commands will be refused here. `Ok` with the sandbox off.
    pub(crate) async fn probe(&self) -> Result<(), LaunchError> {
        if !self.is_on() {
            return Ok(());
        }
        let (trial, root) = (Launch::new("/bin/sh").args(["-c", ":"]), Path::new("/"));
        let trial = self.terms.confine(trial, vec![(root.to_owned(), Rights::Read)], false, root);
        match timeout(LONGEST_TRIAL, trial.spawn().await?.wait()).await.unwrap_or(Ending::Lost) {
            Ending::Exited { code: 0, .. } => Ok(()),
            ending => Err(LaunchError::CannotConfine(format!("a trial command ended: {ending}"))),
        }
    }
}

/// Our `PATH` without the folders that `rules` leave out: the shell would pick a program there, and fail.
fn search_path(rules: &[(PathBuf, Rights)], home: &Path) -> OsString {
    let can_run = |real: PathBuf| {
        rules
            .iter()
            .any(|(path, rights)| matches!(rights, Rights::Read | Rights::Write) && real.starts_with(path))
    };
    let mut folders = Vec::new();
    for folder in programs::for_commands() {
        if !folders.contains(&folder) && folder.canonicalize().is_ok_and(can_run) {
            folders.push(folder);
        }
    }
    folders.push(home.join(".local/bin"));
    folders.into_iter().map(OsString::from).collect::<Vec<_>>().join(":".as_ref())
}
