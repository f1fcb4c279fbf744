//! Each back end's client, and its arguments.

use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::link::{BOOT, quote};
use super::mounts::Mount;
use super::settings::{CONTAINER_WORKSPACE, Kind, Settings};
use crate::config::{Config, expand_tilde};
use crate::sandbox::{Sandbox, programs};

const PROXIES: &str = "HTTPS_PROXY https_proxy HTTP_PROXY http_proxy NO_PROXY no_proxy SSL_CERT_FILE";
/// Variables that name files from which a client takes orders.
const NAMING_SETTINGS: [&str; 3] = ["DOCKER_CONFIG", "DOCKER_CERT_PATH", "MODAL_CONFIG_PATH"];
/// A container's main process. It ends when no script has touched the file for a whole period.
const UNTIL_IDLE: &str = r#"while sleep "$1" && rm "$PETASOS_IN_USE" 2>/dev/null; do :; done"#;

#[derive(Default)]
pub(super) struct Client {
    pub(super) name: String,
    pub(super) program: String,
    /// Runs [`BOOT`] over there, with the three streams connected.
    pub(super) shell: Vec<String>,
    /// Ways to bring the place up when `shell` fails. They are tried until one succeeds.
    pub(super) up: Vec<Vec<String>>,
    /// Folders on this machine that the client needs.
    pub(super) folders: Vec<PathBuf>,
    /// Where it finds settings or code, below the user's home.
    dot_files: &'static [&'static str],
    /// For the client alone.
    pub(super) environment: Vec<(&'static str, SecretString)>,
    /// What the owner can do when it cannot be reached.
    pub(super) advice: &'static str,
}

impl Client {
    /// The client runs unconfined, so whoever writes its program or its settings runs code here.
    pub(super) fn keep_out_of_reach(&mut self, config: &Config, here: &Sandbox, mounts: &[Mount]) {
        let mount_of = |path: &Path| mounts.iter().find(|mount| mount.changes_part_of(path));
        let named = self.environment.iter().filter(|(name, _)| NAMING_SETTINGS.contains(name));
        let named = named.map(|(_, value)| value.expose_secret());
        let named = named.chain(self.program.contains('/').then_some(self.program.as_str()));
        let usual = self.dot_files.iter().filter_map(|name| Some(std::env::home_dir()?.join(name)));
        for path in named.map(|path| Path::new("/").join(path)).chain(usual) {
            let problem =
                format!("can change {}, which steers a client that runs unconfined", path.display());
            if let Some(Mount { written, .. }) = mount_of(&path) {
                config.reject(
                    "terminal.docker_volumes",
                    format!("through {written}, commands {problem}; add :ro"),
                );
            } else if here.lets_the_agent_write(&path) {
                config.warn(
                    "terminal.backend",
                    format!("the agent {problem}; keep it out of writable folders"),
                );
            }
        }
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let is_safe = |folder: &PathBuf| {
            folder.is_absolute() && mount_of(folder).is_none() && !here.lets_the_agent_write(folder)
        };
        let safe =
            std::env::join_paths(std::env::split_paths(&inherited).filter(is_safe)).unwrap_or_default();
        if !inherited.is_empty() {
            self.environment.push(("PATH", safe.to_string_lossy().into_owned().into()));
        }
    }
}

fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(str::to_owned).to_vec()
}

fn option(name: &str, value: Option<impl ToString>) -> Vec<String> {
    value.map(|value| vec![name.to_owned(), value.to_string()]).unwrap_or_default()
}

fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..6])
}

impl Settings {
    pub(super) fn client(&self, kind: Kind, config: &Config) -> Option<Client> {
        let (client, program, variables) = match kind {
            Kind::Local => return None,
            Kind::Ssh => (self.ssh(), "ssh", "SSH_AUTH_SOCK"),
            Kind::Docker => (
                self.docker(),
                "docker",
                "DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG DOCKER_CERT_PATH DOCKER_TLS_VERIFY XDG_RUNTIME_DIR SSH_AUTH_SOCK",
            ),
            Kind::Singularity => (
                self.singularity(),
                if programs::find("apptainer", programs::on_path()).is_some() {
                    "apptainer"
                } else {
                    "singularity"
                },
                "APPTAINER_CACHEDIR APPTAINER_TMPDIR SINGULARITY_CACHEDIR SINGULARITY_TMPDIR XDG_RUNTIME_DIR \
                 DBUS_SESSION_BUS_ADDRESS",
            ),
            Kind::Modal => (
                self.through_sdk(
                    kind,
                    include_str!("modal_client.py"),
                    "see to that. The client needs `pip install modal`, MODAL_TOKEN_ID and MODAL_TOKEN_SECRET",
                ),
                "python3",
                "MODAL_TOKEN_ID MODAL_TOKEN_SECRET MODAL_PROFILE MODAL_ENVIRONMENT MODAL_CONFIG_PATH",
            ),
            Kind::Daytona => (
                self.through_sdk(
                    kind,
                    include_str!("daytona_client.py"),
                    "see to that. The client needs `pip install 'daytona>=2'` and DAYTONA_API_KEY",
                ),
                "python3",
                "DAYTONA_API_KEY DAYTONA_API_URL DAYTONA_V2_API_URL",
            ),
        };
        // Singularity would hand a proxy's address, and its password, to commands.
        let proxies = PROXIES.split(' ').filter(|_| matches!(kind, Kind::Modal | Kind::Daytona));
        let names = variables.split(' ').chain(proxies);
        Some(Client {
            program: self.program.clone().unwrap_or_else(|| program.to_owned()),
            environment: names.filter_map(|name| Some((name, config.var::<String>(name)?.into()))).collect(),
            ..client
        })
    }

    /// The same for one home, whatever its settings.
    fn own_name(&self) -> String {
        format!("petasos-{}", digest(&self.home.path().to_string_lossy()))
    }

    fn ssh(&self) -> Client {
        let ssh = &self.ssh;
        let options = [
            "BatchMode=yes",
            "StrictHostKeyChecking=yes",
            "ConnectTimeout=15",
            "ServerAliveInterval=15",
            "ClearAllForwardings=yes",
            "RemoteCommand=none",
            // A master would end with the call that began it, and take the others along.
            "ControlMaster=no",
        ];
        let shell = [
            words(["-T", "-a", "-x"]),
            options.iter().flat_map(|setting| words(["-o", setting])).collect(),
            option("-l", ssh.user.as_ref()),
            option("-p", ssh.port),
            option("-i", ssh.key.as_deref().map(Path::display)),
            words(["--", &ssh.host, &format!("sh -c {}", quote(BOOT))]),
        ];
        let user = ssh.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
        let port =
            ssh.port.filter(|port| *port != 22).map(|port| format!(" port {port}")).unwrap_or_default();
        Client {
            name: format!("ssh {user}{}{port}", ssh.host),
            shell: shell.concat(),
            dot_files: &[".ssh"],
            advice: "connect once with ssh as the gateway's user, to accept the host's key and see that no password is asked",
            ..Client::default()
        }
    }

    fn limits(&self) -> Vec<String> {
        [option("--cpus", self.cpus), option("--memory", self.memory_mb.map(|mb| format!("{mb}M")))].concat()
    }

    fn docker(&self) -> Client {
        let docker = &self.docker;
        let is_workspace = |volume: &String| {
            volume.split(':').nth(1).is_some_and(|there| Path::new(there) == Path::new(CONTAINER_WORKSPACE))
        };
        // A new volume belongs to root.
        let folder = docker.as_host_user.then(|| self.home.join("sandboxes/docker"));
        let workspace = match (docker.volumes.iter().any(is_workspace), self.persistent) {
            (true, _) => Vec::new(),
            (false, false) => words(["--tmpfs", &format!("{CONTAINER_WORKSPACE}:rw,exec,mode=1777")]),
            (false, true) => {
                let source = folder.as_ref().map_or_else(|| self.own_name(), |it| it.display().to_string());
                words(["--volume", &format!("{source}:{CONTAINER_WORKSPACE}")])
            }
        };
        let user = format!("{}:{}", rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
        let mount = |volume: &String| {
            let volume = expand_tilde(Path::new(volume)).unwrap_or_else(|| volume.into());
            option("--volume", Some(volume.display()))
        };
        let capabilities = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETUID", "SETGID", "KILL"];
        let shape = [
            words(["--detach", "--init", "--label", "petasos", "--pids-limit", "2048"]),
            words(["--security-opt", "no-new-privileges", "--cap-drop", "ALL"]),
            capabilities.iter().flat_map(|name| words(["--cap-add", name])).collect(),
            words(["--env", "PETASOS_IN_USE=/dev/shm/petasos-in-use"]),
            if self.persistent { Vec::new() } else { words(["--rm"]) },
            option("--network", (!docker.network).then_some("none")),
            option("--user", docker.as_host_user.then_some(user)),
            self.limits(),
            workspace,
            docker.volumes.iter().flat_map(mount).collect(),
            docker.extra_arguments.clone(),
            words([
                "--entrypoint",
                "sh",
                &self.image,
                "-c",
                UNTIL_IDLE,
                "sh",
                &self.idle_seconds.to_string(),
            ]),
        ]
        .concat();
        // Other settings make another container.
        let name = format!("{}-{}", self.own_name(), digest(&shape.join("\n")));
        Client {
            name: format!("docker {}", self.image),
            shell: words(["exec", "--interactive", &name, "sh", "-c", BOOT]),
            up: vec![words(["start", &name]), [words(["run", "--name", &name]), shape].concat()],
            folders: folder.into_iter().collect(),
            // A daemon may be reached through ssh.
            dot_files: &[".docker", ".ssh"],
            advice: "see that `docker info` works as the gateway's user, and that the image exists",
            ..Client::default()
        }
    }

    /// An instance would be a daemon, which no keeper lets live. So each call is a container of its own.
    fn singularity(&self) -> Client {
        let folder = self.home.join("sandboxes/singularity");
        // Backups leave the cache out.
        let images = self.home.join("cache/singularity");
        let pulled = images.join(format!("{}.sif", digest(&self.image))).display().to_string();
        let (image, up) = match self.image.contains("://") {
            true => (pulled.clone(), vec![words(["pull", &pulled, &self.image])]),
            false => {
                let path = expand_tilde(Path::new(&self.image)).unwrap_or_default();
                (self.home.join(path).display().to_string(), Vec::new())
            }
        };
        let shell = [
            words(["exec", "--containall", "--no-eval", "--writable-tmpfs"]),
            words(["--home", &format!("{}:{CONTAINER_WORKSPACE}", folder.display())]),
            self.limits(),
            words([&image, "sh", "-c", BOOT]),
        ];
        Client {
            name: format!("singularity {}", self.image),
            shell: shell.concat(),
            up,
            folders: vec![folder, images],
            dot_files: &[".apptainer", ".singularity"],
            advice: "see that `apptainer exec` runs this image as the gateway's user",
            ..Client::default()
        }
    }

    /// `source` is a Python program that finds or makes the sandbox, and runs its arguments in it.
    fn through_sdk(&self, kind: Kind, source: &str, advice: &'static str) -> Client {
        let shape = json!({
            "image": self.image, "cpus": self.cpus, "memory_mb": self.memory_mb, "disk_mb": self.disk_mb,
            "persistent": self.persistent, "idle_seconds": self.idle_seconds, "volume": self.own_name(),
        })
        .to_string();
        let name = format!("{}-{}", self.own_name(), digest(&shape));
        Client {
            name: format!("{kind} {}", self.image),
            shell: words(["-c", source, &name, &shape, "sh", "-c", BOOT]),
            dot_files: &[".local/lib", ".modal.toml"],
            advice,
            ..Client::default()
        }
    }
}
