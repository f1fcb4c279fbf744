//! What a container sees and changes of this machine.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use crate::config::{Config, expand_tilde};
use crate::sandbox::fence::{Fence, KERNEL_FOLDERS};
use crate::sandbox::paths::{self, Resolved};

const VOLUMES: &str = "terminal.docker_volumes";
/// Options of `docker run` that can open this machine to the container.
const OPENING: &str = "--volume --volumes-from --mount --privileged --pid --device --cap-add --security-opt \
    --env-file --use-api-socket";

/// A file or folder of this machine in the container.
pub(super) struct Mount {
    pub(super) written: String,
    source: Resolved,
    target: PathBuf,
    is_writable: bool,
}

impl Mount {
    /// Those of `volumes` that are not Docker's own named ones. Refuses any that leads to the agent's home.
    pub(super) fn all(config: &Config, fence: &Fence, volumes: &[String]) -> Vec<Self> {
        let read =
            |volume: &String| Self::read(volume).inspect_err(|why| config.reject(VOLUMES, why)).ok()?;
        let mounts: Vec<Self> = volumes.iter().filter_map(read).collect();
        for mount in &mounts {
            let (real, written) = (&mount.source.path, &mount.written);
            if fence.forbids(real) || fence.lies_below(real) {
                let problem = "would show the agent's keys to commands; mount a folder beside its home";
                config.reject(VOLUMES, format!("{written} {problem}"));
            } else if let Some(outer) = mounts.iter().find(|outer| outer.can_redirect(mount)) {
                let problem = format!(
                    "through {}, commands could swap the source of {written} for a link to the agent's keys; \
                     leave one out, or add :ro to the first",
                    outer.written
                );
                config.reject(VOLUMES, problem);
            } else if mount.opens_the_machine() {
                config.warn(VOLUMES, opens_the_machine(written));
            }
        }
        mounts
    }

    fn read(volume: &str) -> Result<Option<Self>, String> {
        let mut parts = volume.split(':');
        let (Some(source), Some(target)) = (parts.next(), parts.next()) else {
            return Err(format!("write {volume:?} as /here:/there"));
        };
        if !source.contains('/') && !source.starts_with(['.', '~']) {
            return Ok(None);
        }
        // The client works in `/`, so `.` would be the whole disk.
        let source = expand_tilde(Path::new(source)).filter(|source| source.is_absolute());
        let source =
            source.ok_or_else(|| format!("{volume:?} must begin with a full path, such as /srv/data"))?;
        Ok(Some(Self {
            written: volume.to_owned(),
            source: paths::resolve(&source).map_err(|error| format!("cannot use {volume}: {error}"))?,
            target: target.into(),
            is_writable: !parts.flat_map(|options| options.split(',')).any(|option| option == "ro"),
        }))
    }

    /// Whether commands can change what `path` leads to.
    pub(super) fn changes(&self, path: &Path) -> bool {
        self.is_writable
            && paths::resolve(path).is_ok_and(|Resolved { path, links }| {
                links.iter().chain([&path]).any(|step| step.starts_with(&self.source.path))
            })
    }

    /// Whether commands can change `folder`, or something in it.
    pub(super) fn changes_part_of(&self, folder: &Path) -> bool {
        let holds_source = paths::resolve(folder).is_ok_and(|real| self.source.path.starts_with(real.path));
        self.changes(folder) || self.is_writable && holds_source
    }

    /// Docker follows a source's links anew at each start of the container.
    fn can_redirect(&self, inner: &Self) -> bool {
        let Resolved { path, links } = &inner.source;
        let mut below =
            links.iter().chain([path]).filter_map(|step| step.strip_prefix(&self.source.path).ok());
        // An entry with a mount on it cannot be renamed.
        let is_pinned = |entry: &Path| {
            links.is_empty() && entry.iter().count() == 1 && self.target.join(entry) == inner.target
        };
        self.is_writable && below.any(|entry| !entry.as_os_str().is_empty() && !is_pinned(entry))
    }

    /// `:ro` does not keep a socket from being used.
    fn opens_the_machine(&self) -> bool {
        let real = &self.source.path;
        let is_socket = |path: &Path| path.metadata().is_ok_and(|file| file.file_type().is_socket());
        KERNEL_FOLDERS.iter().any(|folder| real.starts_with(folder))
            || is_socket(real)
            || is_socket(&real.join("docker.sock"))
    }
}

pub(super) fn review_extra_arguments(config: &Config, arguments: &[String]) {
    for name in arguments.iter().filter_map(|argument| argument.split('=').next()) {
        if name.starts_with("-v") || OPENING.split(' ').any(|option| option == name) {
            config.warn("terminal.docker_extra_args", opens_the_machine(name));
        }
    }
}

fn opens_the_machine(what: &str) -> String {
    format!("{what} may give commands this machine, and so the agent's keys; remove it unless you mean that")
}
