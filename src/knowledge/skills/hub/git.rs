//! Reads files of one commit.
//!
//! Nothing is checked out, so no hook, filter or link of the repository has any effect. Where the
//! server allows it, only the wanted files are downloaded.

use std::io::ErrorKind;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use petasos_adapter::client::is_loopback;
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use url::Url;

use super::error::{HubError, at};
use super::package::{self, MOST_BYTES, MOST_FILES, Package};
use super::source::Repository;
use crate::config::Config;
use crate::domain::text;

const MOST_DOWNLOAD: u64 = 512 << 20;
/// A package, and a header for each of its files.
const MOST_OUTPUT: usize = MOST_BYTES + (1 << 20);
const SETTINGS: [&str; 7] = [
    "core.hooksPath=/dev/null",
    "core.sshCommand=ssh -o BatchMode=yes",
    "credential.helper=",
    "fetch.negotiationAlgorithm=noop",
    "fetch.unpackLimit=1",
    "gc.auto=0",
    "maintenance.auto=false",
];
const FETCH: [&str; 5] = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--filter=blob:none"];

/// The only variables that git gets.
pub(super) struct Environment(Vec<(String, String)>);

impl Environment {
    pub(super) fn from_config(config: &Config) -> Self {
        let proxies = ["HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"].into_iter().filter_map(|name| {
            Some((name.to_lowercase(), config.var(name).or(config.var(&name.to_lowercase()))?))
        });
        let inherited =
            [("PATH", "PATH"), ("SSH_AUTH_SOCK", "SSH_AUTH_SOCK"), ("SSL_CERT_FILE", "GIT_SSL_CAINFO")]
                .into_iter()
                .filter_map(|(ours, theirs)| Some((theirs.to_owned(), std::env::var(ours).ok()?)));
        Self(proxies.chain(inherited).collect())
    }
}

pub(super) struct Blob {
    pub(super) path: String,
    mode: String,
    id: String,
}

impl Blob {
    pub(super) fn is_file(&self) -> bool {
        self.mode.starts_with("100")
    }
}

pub(super) struct Snapshot<'a> {
    folder: TempDir,
    environment: &'a Environment,
    transport: &'static str,
    pub(super) commit: String,
    pub(super) blobs: Vec<Blob>,
}

/// The one protocol that git may use for `url`, redirects included.
fn transport(url: &str) -> Result<&'static str, HubError> {
    let is_scp =
        || url.split_once(':').is_some_and(|(host, path)| host.contains('@') && !path.starts_with(':'));
    match Url::parse(url) {
        Ok(url) if url.scheme() == "https" => Ok("https"),
        Ok(url) if url.scheme() == "http" && is_loopback(&url) => Ok("http"),
        Ok(url) if url.scheme() == "file" => Ok("file"),
        Ok(url) if url.scheme() == "ssh" => Ok("ssh"),
        Err(_) if is_scp() && !url.starts_with('-') => Ok("ssh"),
        _ => Err(HubError::Refused("a git URL must use https, ssh or file".to_owned())),
    }
}

impl<'a> Snapshot<'a> {
    pub(super) async fn open(
        repository: &Repository,
        environment: &'a Environment,
        scratch: &Path,
    ) -> Result<Self, HubError> {
        let transport = transport(&repository.url)?;
        let reference = repository.reference.as_deref().unwrap_or("HEAD");
        let is_plain = |sign: char| sign.is_alphanumeric() || "._-/+@".contains(sign);
        if !reference.starts_with(char::is_alphanumeric) || !reference.chars().all(is_plain) {
            return Err(HubError::Unclear(format!("{reference:?} is no branch, tag or commit")));
        }
        let folder = super::shelf::draft_in(scratch)?;
        let mut snapshot = Self { folder, environment, transport, commit: String::new(), blobs: Vec::new() };
        snapshot.git(&["init", "--quiet", "--bare", "--template="], "").await?;
        snapshot.git(&["remote", "add", "--", "origin", &repository.url], "").await?;
        let fetch = [&FETCH[..], &["--depth=1", "--", "origin", reference]].concat();
        snapshot.git(&fetch, "").await.map_err(|error| match error {
            HubError::Refused(_) => error,
            _ => HubError::Unreachable(format!(
                "cannot fetch {reference} of {}: {error}\nCheck both. A commit needs its full id, and a private \
                 repository an SSH address",
                repository.url
            )),
        })?;
        let commit = snapshot.git(&["rev-parse", "--verify", "FETCH_HEAD^{commit}"], "").await?;
        snapshot.commit = String::from_utf8_lossy(&commit).trim().to_owned();
        let listing = snapshot.git(&["ls-tree", "-r", "-z", &snapshot.commit], "").await?;
        let blob = |line: &str| {
            let (facts, path) = line.split_once('\t')?;
            let mut facts = facts.split(' ').map(str::to_owned);
            Some(Blob { path: path.to_owned(), mode: facts.next()?, id: facts.nth(1)? })
        };
        snapshot.blobs = String::from_utf8_lossy(&listing).split('\0').filter_map(blob).collect();
        Ok(snapshot)
    }

    /// The files beneath `folder`.
    pub(super) async fn package(&self, folder: &str) -> Result<Package, HubError> {
        let mut wanted = Vec::new();
        for blob in &self.blobs {
            match within(&blob.path, folder) {
                Some(path) if !package::is_wanted(path)? => {}
                Some(path) if !blob.is_file() => return Err(package::not_a_file(path)),
                Some(_) if wanted.len() == MOST_FILES => return Err(package::too_large()),
                Some(path) => wanted.push((path, blob)),
                None => {}
            }
        }
        let contents = self.read(wanted.iter().map(|(_, blob)| *blob)).await?;
        let mut package = Package::default();
        for ((path, blob), content) in wanted.iter().zip(contents) {
            package.add(path, content.as_slice(), blob.mode == "100755")?;
        }
        Ok(package)
    }

    pub(super) async fn read(&self, blobs: impl Iterator<Item = &Blob>) -> Result<Vec<Vec<u8>>, HubError> {
        let ids: String = blobs.flat_map(|blob| [blob.id.as_str(), "\n"]).collect();
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        // One request for all. If it fails, the server sent them already, or `cat-file` asks for each.
        self.git(&[&FETCH[..], &["--stdin", "origin"]].concat(), &ids).await.ok();
        let output = self.git(&["cat-file", "--batch=%(objectsize)"], &ids).await?;
        let mut rest = output.as_slice();
        let next = |_| {
            let (header, after) = rest.split_at(rest.iter().position(|byte| *byte == b'\n')? + 1);
            let (content, after) =
                after.split_at_checked(str::from_utf8(header).ok()?.trim().parse().ok()?)?;
            rest = after.get(1..)?;
            Some(content.to_vec())
        };
        let contents: Option<Vec<Vec<u8>>> = ids.lines().map(next).collect();
        contents.ok_or_else(|| HubError::Unreachable("the repository lacks a file that it lists".to_owned()))
    }

    /// Dropping this ends git and all that it started.
    async fn git(&self, arguments: &[&str], input: &str) -> Result<Vec<u8>, HubError> {
        let folder = self.folder.path();
        self.check_size()?;
        let mut command = Command::new("git");
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(arguments).current_dir(folder);
        command
            .env_clear()
            .envs(self.environment.0.iter().cloned())
            .env("HOME", folder)
            .env("GIT_DIR", folder);
        command.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_TERMINAL_PROMPT", "0")]);
        command.env("GIT_ALLOW_PROTOCOL", self.transport).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| match error.kind() {
            ErrorKind::NotFound => HubError::Unreachable("git is not installed; install it".to_owned()),
            _ => at(Path::new("git"))(error),
        })?;
        let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feed = async {
            if let Some(mut stdin) = stdin {
                stdin.write_all(input.as_bytes()).await.ok();
            }
            Ok(())
        };
        let run = async {
            let ((), output, complaint) = tokio::try_join!(feed, collect(stdout), collect(stderr))?;
            let status = child.wait().await.map_err(at(Path::new("git")))?;
            group.0 = None;
            let complaint = text::one_line(&String::from_utf8_lossy(&complaint), 400);
            if status.success() { Ok(output) } else { Err(HubError::Unreachable(complaint)) }
        };
        let watch = async {
            loop {
                tokio::time::sleep(Duration::from_millis(200)).await;
                self.check_size()?;
            }
        };
        tokio::select! {
            outcome = run => outcome,
            outcome = watch => outcome,
        }
    }

    fn check_size(&self) -> Result<(), HubError> {
        let packs = std::fs::read_dir(self.folder.path().join("objects/pack")).into_iter().flatten();
        match packs.filter_map(|pack| Some(pack.ok()?.metadata().ok()?.len())).sum() {
            0..=MOST_DOWNLOAD => Ok(()),
            _ => Err(HubError::Refused(format!(
                "the download passed {} MiB; clone the repository yourself, and install from the folder",
                MOST_DOWNLOAD >> 20
            ))),
        }
    }
}

/// `path` as seen from `folder`, if it lies there.
pub(super) fn within<'p>(path: &'p str, folder: &str) -> Option<&'p str> {
    if folder.is_empty() { Some(path) } else { path.strip_prefix(folder)?.strip_prefix('/') }
}

async fn collect(pipe: Option<impl AsyncRead + Unpin>) -> Result<Vec<u8>, HubError> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(MOST_OUTPUT as u64 + 1).read_to_end(&mut bytes).await.map_err(at(Path::new("git")))?;
    }
    if bytes.len() > MOST_OUTPUT { Err(package::too_large()) } else { Ok(bytes) }
}

struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            kill_process_group(leader, Signal::KILL).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_safe_transports_pass() {
        for url in ["https://a.test/r", "ssh://git@a.test/r", "git@a.test:r", "file:///r", "http://[::1]/r"] {
            assert!(transport(url).is_ok(), "{url}");
        }
        for url in ["http://a.test/r", "git://a.test/r", "ext::sh", "a@b::c", "-oX=y@a.test:r", "/r"] {
            assert!(transport(url).is_err(), "{url}");
        }
    }
}
