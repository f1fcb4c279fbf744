//! The settings, and the space that they give each speaker.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::Mode;
use sha2::{Digest, Sha256};

use super::fence::{CHECKPOINTS, Fence, SCOPES, SECRET_FILES, WORKSPACE};
use super::process::Terms;
use super::{Access, Grant, Remote, SandboxError, Space, paths, remote};
use crate::config::{Config, Home};
use crate::domain::{Envelope, Role, Scope};

const CWD: &str = "terminal.cwd";
const READABLE: &str = "terminal.readable_paths";
const WRITABLE: &str = "terminal.writable_paths";

#[derive(PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
enum Switch {
    On,
    Off,
}

pub(crate) struct Sandbox {
    pub(super) home: Home,
    on: bool,
    pub(super) terms: Terms,
    pub(super) owner_workspace: PathBuf,
    /// Resolved once, so that a link planted later leads nowhere.
    owner_extras: Vec<Grant>,
    shared: Box<Shared>,
    remote: Option<Arc<Remote>>,
}

/// More that a speaker may read, as paths without links.
type Shared = dyn Fn(&Envelope) -> Vec<Grant> + Send + Sync;

/// A path that a setting asks for.
struct Wish {
    key: &'static str,
    grant: Grant,
    links: Vec<PathBuf>,
}

impl Sandbox {
    /// With `folder`, the owner's tools work there instead of in `terminal.cwd`.
    pub(crate) fn from_config(config: &Config, folder: Option<PathBuf>) -> Self {
        let on = config.choice("terminal.sandbox") != Some(Switch::Off);
        let fence = Fence::around(config.home());
        let configured = owner_workspace(config);
        let folder = folder.filter(|folder| {
            let forbidden = on && fence.forbids(folder);
            if forbidden {
                config.warn(CWD, "is used instead of the current folder, which is part of the agent's home");
            }
            !forbidden
        });
        let workspace = Wish::new(config, CWD, &folder.unwrap_or(configured), Access::Write);
        let mut extras = Wish::listed(config, READABLE, Access::Read);
        extras.extend(Wish::listed(config, WRITABLE, Access::Write));
        if on {
            let wishes: Vec<&Wish> = extras.iter().chain([&workspace]).collect();
            wishes.iter().for_each(|wish| wish.review(config, &fence, &wishes));
        }
        let here = Self {
            home: config.home().clone(),
            on,
            terms: Terms::from_config(config, &workspace.grant.path),
            remote: None,
            owner_workspace: workspace.grant.path,
            owner_extras: extras.into_iter().map(|wish| wish.grant).collect(),
            shared: Box::new(|_| Vec::new()),
        };
        Self { remote: Remote::from_config(config, &fence, &here).map(Arc::new), ..here }
    }

    pub(crate) fn sharing(self, grants: impl Fn(&Envelope) -> Vec<Grant> + Send + Sync + 'static) -> Self {
        Self { shared: Box::new(grants), ..self }
    }

    /// False with `terminal.sandbox: off`.
    pub(crate) fn is_on(&self) -> bool {
        self.on
    }

    /// The other machine on which speakers of this role work, if there is one.
    pub(crate) fn remote(&self, role: Role) -> Option<&Arc<Remote>> {
        self.remote.as_ref().filter(|_| role == Role::Owner)
    }

    /// Whether `path` names something in the agent's home on this machine, such as a skill or a saved result.
    pub(crate) fn holds(&self, path: &Path) -> bool {
        let lies_in = |home: &Path| path.starts_with(home) && path.exists();
        lies_in(self.home.path()) || self.home.path().canonicalize().is_ok_and(|home| lies_in(&home))
    }

    /// Makes the speaker's folders, and works out the grants as the disk stands now.
    pub(crate) fn space(&self, envelope: &Envelope) -> Result<Space, SandboxError> {
        let is_owner = envelope.speaker.role == Role::Owner;
        let confined = self.on || !is_owner;
        if confined {
            self.refuse_hard_links()?;
        }
        let scopes = self.home.join(SCOPES);
        let scopes = paths::resolve(&scopes).map_err(SandboxError::at(&scopes))?.path;
        let at_home = is_owner && envelope.scope == Scope::owner();
        let name = if at_home { "owner".to_owned() } else { folder_name(&envelope.scope) };
        let base = scopes.join(&name);
        // Whoever writes an owner's dot files runs code with the owner's grants.
        let visiting = is_owner && !at_home;
        let private = if visiting { base.join("owner") } else { base.clone() };
        let (home, tmp) = (private.join("home"), private.join("tmp"));
        let workspace = if at_home { self.owner_workspace.clone() } else { base.join(WORKSPACE) };
        for folder in [&home, &tmp, &workspace] {
            paths::folder(folder, Some(Mode::RWXU)).map_err(SandboxError::at(folder))?;
        }

        let fence = Arc::new(Fence::around(&self.home));
        let writable = |path: &PathBuf| Grant { path: path.clone(), access: Access::Write };
        let mut grants =
            if at_home { fence.split(&workspace, Access::Write) } else { vec![writable(&workspace)] };
        grants.extend([&home, &tmp].map(writable));
        if is_owner {
            grants.extend(self.owner_extras.iter().flat_map(|extra| fence.split(&extra.path, extra.access)));
        }
        grants
            .extend((self.shared)(envelope).iter().flat_map(|grant| fence.split(&grant.path, grant.access)));
        let checkpoints = self.home.join(CHECKPOINTS).join(name);
        let away = self.remote(envelope.speaker.role).is_some();
        Ok(Space { away, workspace, home, tmp, checkpoints, is_owner, visiting, confined, grants, fence })
    }

    /// Whether a confined command, a container or a tool could change what `path` leads to.
    pub(crate) fn lets_the_agent_write(&self, path: &Path) -> bool {
        if self.remote.as_ref().is_some_and(|remote| remote.changes(path)) {
            return true;
        }
        let Some(resolved) = paths::resolve(path).ok().filter(|_| self.on) else { return false };
        let fence = Fence::around(&self.home);
        let mut grants = fence.split(&self.owner_workspace, Access::Write);
        grants.extend(self.owner_extras.iter().flat_map(|extra| fence.split(&extra.path, extra.access)));
        let granted =
            grants.into_iter().filter(|grant| grant.access == Access::Write).map(|grant| grant.path);
        let own = [SCOPES, WORKSPACE, "skills"].map(|name| paths::resolve(&self.home.join(name)));
        let mut open = granted.chain(own.into_iter().flatten().map(|folder| folder.path));
        open.any(|open| resolved.links.iter().chain([&resolved.path]).any(|step| step.starts_with(&open)))
    }

    pub(crate) fn home(&self) -> &Home {
        &self.home
    }

    pub(crate) fn owners_workspace(&self) -> &Path {
        &self.owner_workspace
    }

    fn refuse_hard_links(&self) -> Result<(), SandboxError> {
        let mut secrets = SECRET_FILES.iter().map(|name| self.home.join(name));
        let linked =
            secrets.find(|path| path.metadata().is_ok_and(|file| file.is_file() && file.nlink() > 1));
        linked.map_or(Ok(()), |path| Err(SandboxError::HardLinked(path)))
    }
}

impl Wish {
    fn new(config: &Config, key: &'static str, path: &Path, access: Access) -> Self {
        let paths::Resolved { path, links } = paths::resolve(path).unwrap_or_else(|error| {
            config.reject(key, format!("cannot use {}: {error}", path.display()));
            paths::Resolved { path: path.to_owned(), links: Vec::new() }
        });
        Self { key, grant: Grant { path, access }, links }
    }

    fn listed(config: &Config, key: &'static str, access: Access) -> Vec<Self> {
        let written: Vec<String> = config.get(key).unwrap_or_default();
        let wish = |text: &String| {
            let path = Path::new(text.trim());
            let Some(path) = crate::config::expand_tilde(path).filter(|path| path.is_absolute()) else {
                config.reject(key, format!("{text:?} must be a full path, such as /srv/data or ~/notes"));
                return None;
            };
            if !path.exists() {
                config.warn(key, format!("{} does not exist, so nothing is granted yet", path.display()));
            }
            Some(Self::new(config, key, &path, access))
        };
        written.iter().filter_map(wish).collect()
    }

    fn review(&self, config: &Config, fence: &Fence, all: &[&Self]) {
        let (real, shown) = (&self.grant.path, self.grant.path.display());
        let could_be_planted = |link: &&PathBuf| {
            let mut writable = all.iter().filter(|wish| wish.grant.access == Access::Write);
            !fence.forbids(link)
                && writable.any(|Self { grant, .. }| {
                    fence
                        .split(&grant.path, Access::Write)
                        .iter()
                        .any(|part| part.access == Access::Write && link.starts_with(&part.path))
                })
        };
        if fence.forbids(real) {
            let problem = format!(
                "{shown} is the agent's home or a private part of it, with keys or other people's data; \
                 choose a folder outside it, or its `workspace`"
            );
            config.reject(self.key, problem);
        } else if let Some(link) = self.links.iter().find(could_be_planted) {
            let problem = format!(
                "{} is a link that commands can change; if you mean {shown}, write that",
                link.display()
            );
            config.reject(self.key, problem);
        } else if fence.lies_below(real) {
            let problem = format!(
                "{shown} holds the agent's home, so only its entries are granted, without links and dot \
                 files, and nothing new can be made directly in it; name a folder beside the home to avoid that"
            );
            config.warn(self.key, problem);
        }
    }
}

pub(super) fn owner_workspace(config: &Config) -> PathBuf {
    let written = config.get::<PathBuf>(CWD).filter(|_| !remote::cwd_is_remote(config));
    config.home().join(WORKSPACE).join(written.unwrap_or_default())
}

/// Holds the files of a scope other than the owner's. Only some folders inside it are granted.
pub(crate) fn scope_folder(home: &Home, scope: &Scope) -> PathBuf {
    home.join(SCOPES).join(folder_name(scope))
}

/// Readable for the operator, and made unique by the digest, whatever the id holds.
fn folder_name(scope: &Scope) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let label: String = scope.as_str().chars().take(30).map(plain).collect();
    format!("{label}-{}", hex::encode(&Sha256::digest(scope.as_str())[..10]))
}
