//! Hermes's `terminal.*` keys and `TERMINAL_*` variables for back ends. The key beats the variable.

use std::path::PathBuf;

use secrecy::SecretString;
use serde_json::Value;
use strum::VariantNames;

use super::Remote;
use super::mounts::{self, Mount};
use crate::config::{Config, Home, Setting};
use crate::sandbox::Sandbox;
use crate::sandbox::fence::Fence;

const USUAL_IMAGE: &str = "nikolaik/python-nodejs:python3.11-nodejs20";
pub(super) const CONTAINER_WORKSPACE: &str = "/workspace";

#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub(super) enum Kind {
    Local,
    Ssh,
    Docker,
    Singularity,
    Modal,
    Daytona,
}

pub(super) struct Settings {
    pub(super) home: Home,
    pub(super) program: Option<String>,
    pub(super) ssh: Ssh,
    pub(super) docker: Docker,
    pub(super) image: String,
    pub(super) cpus: Option<f64>,
    pub(super) memory_mb: Option<u64>,
    pub(super) disk_mb: Option<u64>,
    pub(super) persistent: bool,
    pub(super) idle_seconds: u64,
}

pub(super) struct Ssh {
    pub(super) host: String,
    pub(super) user: Option<String>,
    pub(super) port: Option<u64>,
    pub(super) key: Option<PathBuf>,
}

pub(super) struct Docker {
    pub(super) volumes: Vec<String>,
    pub(super) extra_arguments: Vec<String>,
    pub(super) network: bool,
    pub(super) as_host_user: bool,
}

fn read<T: Setting>(config: &Config, name: &str) -> Option<T> {
    let variable = config.var(&format!("TERMINAL_{}", name.to_uppercase()));
    config.get(&format!("terminal.{name}")).or(variable)
}

fn kind(config: &Config) -> Kind {
    let variable = config.var::<String>("TERMINAL_ENV").and_then(|name| {
        let refuse =
            |_: &_| config.reject("TERMINAL_ENV", format!("must be one of {}", Kind::VARIANTS.join(", ")));
        name.trim().parse().inspect_err(refuse).ok()
    });
    config.choice("terminal.backend").or(variable).unwrap_or(Kind::Local)
}

fn mounts_cwd(config: &Config) -> bool {
    read(config, "docker_mount_cwd_to_workspace") == Some(true) && kind(config) == Kind::Docker
}

/// Whether `terminal.cwd` names a folder on the other machine.
pub(in crate::sandbox) fn cwd_is_remote(config: &Config) -> bool {
    !mounts_cwd(config) && kind(config) != Kind::Local
}

impl Remote {
    /// `here` is this machine's sandbox. Starts nothing.
    pub(in crate::sandbox) fn from_config(config: &Config, fence: &Fence, here: &Sandbox) -> Option<Self> {
        // All are read, so that the keys of a back end that is not in use count as known.
        let kind = kind(config);
        let (mut settings, mut variables) = (Settings::read(config, kind), docker_variables(config));
        let mut names: Vec<String> = read(config, "docker_forward_env").unwrap_or_default();
        if kind == Kind::Local {
            return None;
        }
        if kind != Kind::Docker {
            (variables, names, settings.docker.volumes, settings.docker.extra_arguments) = Default::default();
        }
        if mounts_cwd(config) {
            settings
                .docker
                .volumes
                .push(format!("{}:{CONTAINER_WORKSPACE}", here.owners_workspace().display()));
        }
        settings.review(config, kind);
        let mounts = Mount::all(config, fence, &settings.docker.volumes);
        mounts::review_extra_arguments(config, &settings.docker.extra_arguments);
        let mut client = settings.client(kind, config)?;
        client.keep_out_of_reach(config, here, &mounts);
        names.extend(config.get::<Vec<String>>("terminal.env_passthrough").unwrap_or_default());
        variables.extend(names.into_iter().filter_map(|name| config.var(&name).map(|value| (name, value))));
        for (name, _) in variables.iter().filter(|(name, _)| !is_variable_name(name)) {
            config
                .reject("terminal.backend", format!("a shell cannot take the variable {name:?}; rename it"));
        }
        let written = cwd_is_remote(config).then(|| read::<String>(config, "cwd")).flatten();
        let usual = if matches!(kind, Kind::Ssh | Kind::Daytona) { "~" } else { CONTAINER_WORKSPACE };
        Some(Self {
            client,
            mounts,
            cwd: written.filter(|cwd| cwd != ".").unwrap_or_else(|| usual.to_owned()),
            variables: variables.into_iter().map(|(name, value)| (name, SecretString::from(value))).collect(),
            layout: Default::default(),
            raising: Default::default(),
        })
    }
}

impl Settings {
    fn read(config: &Config, kind: Kind) -> Self {
        let text = |name: &str| read::<String>(config, name).map(|text| text.trim().to_owned());
        let amount = |name: &str| read::<u64>(config, name).filter(|amount| *amount > 0);
        let images = [Kind::Docker, Kind::Singularity, Kind::Modal, Kind::Daytona]
            .map(|other| text(&format!("{other}_image")).filter(|_| other == kind));
        let scheme = if kind == Kind::Singularity { "docker://" } else { "" };
        Self {
            home: config.home().clone(),
            program: config.get::<PathBuf>("terminal.client").map(|path| path.to_string_lossy().into_owned()),
            ssh: Ssh {
                host: text("ssh_host").unwrap_or_default(),
                user: text("ssh_user"),
                port: read(config, "ssh_port"),
                key: read::<PathBuf>(config, "ssh_key").map(|key| config.home().join(key)),
            },
            docker: Docker {
                volumes: read(config, "docker_volumes").unwrap_or_default(),
                extra_arguments: read(config, "docker_extra_args").unwrap_or_default(),
                network: read(config, "docker_network").unwrap_or(true),
                as_host_user: read(config, "docker_run_as_host_user").unwrap_or(false),
            },
            image: images.into_iter().flatten().next().unwrap_or_else(|| format!("{scheme}{USUAL_IMAGE}")),
            cpus: read::<f64>(config, "container_cpu").filter(|cpus| *cpus > 0.0),
            memory_mb: amount("container_memory"),
            disk_mb: amount("container_disk"),
            persistent: read(config, "container_persistent").unwrap_or(true),
            // Longer than the gap between a running command's heartbeats.
            idle_seconds: amount("lifetime_seconds").unwrap_or(300).clamp(60, 86_400),
        }
    }

    fn review(&self, config: &Config, kind: Kind) {
        let plain = |name: &str, text: &str| {
            let has_space = kind == Kind::Ssh && text.contains(char::is_whitespace);
            if text.starts_with('-') || text.contains(char::is_control) || has_space {
                config.reject(
                    &format!("terminal.{name}"),
                    format!("{text:?} must be a plain name, not an option"),
                );
            }
        };
        if kind != Kind::Ssh {
            plain(&format!("{kind}_image"), &self.image);
        } else if self.ssh.host.is_empty() {
            config.reject("terminal.backend", "ssh needs a host: set terminal.ssh_host or TERMINAL_SSH_HOST");
        } else {
            plain("ssh_host", &self.ssh.host);
            plain("ssh_user", self.ssh.user.as_deref().unwrap_or_default());
            if self.ssh.port.is_some_and(|port| !(1..=65_535).contains(&port)) {
                config.reject("terminal.ssh_port", "must be from 1 to 65535");
            }
        }
    }
}

fn docker_variables(config: &Config) -> Vec<(String, String)> {
    let from_json = config.var::<String>("TERMINAL_DOCKER_ENV").and_then(|text| {
        let refuse =
            |_: &_| config.reject("TERMINAL_DOCKER_ENV", r#"must be JSON such as {"NAME": "value"}"#);
        serde_json::from_str::<serde_json::Map<String, Value>>(&text).inspect_err(refuse).ok()
    });
    let as_text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let written = config.node("terminal.docker_env").entries().into_iter();
    let written = written.map(|(name, node)| (name, node.value().unwrap_or_default()));
    from_json.into_iter().flatten().map(|(name, value)| (name, as_text(value))).chain(written).collect()
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|sign| sign.is_ascii_alphanumeric() || sign == '_')
}
