//! Starts and ends a Chromium of our own.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Sink, Stream, sink, stream};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::BrowserError;
use super::link::{BROWSER, LARGEST_MESSAGE, Link};
use super::proxy::{self, NOWHERE};
use super::settings::Settings;
use crate::domain::{Scope, text};
use crate::sandbox::{Launch, Running, SCOPES, scope_folder};

/// In a scope's folder.
const FOLDER: &str = "browser";
/// Chromium speaks on descriptors 3 and 4, and a keeper hands over only the first three.
const ON_THE_PIPE: &str = r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#;
const PLAIN: &str = "--headless --remote-debugging-pipe --no-startup-window --no-first-run --disable-gpu \
    --no-default-browser-check --window-size=1280,900 --mute-audio --deny-permission-prompts \
    --password-store=basic --use-mock-keychain --disk-cache-size=33554432 --hide-crash-restore-bubble";
const QUIET: &str = "--disable-background-networking --disable-component-update --disable-sync \
    --disable-extensions --disable-default-apps --disable-component-extensions-with-background-pages \
    --disable-field-trial-config --disable-breakpad --disable-domain-reliability \
    --disable-client-side-phishing-detection \
    --disable-features=AutofillServerCommunication,NetworkTimeServiceQuerying,OptimizationHints,Translate,\
    MediaRouter,PreconnectToSearch,AimEnabled,AimServerRequestOnStartupEnabled,PasswordLeakDetection,\
    WebRtcHideLocalIpsWithMdns,BackForwardCache";
/// Every way round the proxy: loopback, UDP and Chromium's own look-ups.
const NO_WAY_ROUND: [&str; 5] = [
    "--proxy-bypass-list=<-loopback>",
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",
];
/// How Chromium says that it cannot confine its pages. Its own advice is to do without.
const SANDBOX_TROUBLE: [&str; 4] =
    ["No usable sandbox", "SUID sandbox helper", "Failed to move to new namespace", "sys_chroot"];
const NO_SANDBOX: &str = "Chromium cannot set up its sandbox, which needs user namespaces. Under systemd, \
    the owner can allow them with `systemctl edit petasos`: under [Service], RestrictNamespaces=no and \
    SystemCallFilter=chroot. Where Docker or AppArmor forbids them, run a browser apart and use \
    /browser connect";
/// For it to write its cookies.
const GRACE: Duration = Duration::from_secs(3);

pub(super) struct Chromium {
    running: Running,
    proxy: JoinHandle<()>,
    complaint: JoinHandle<String>,
    _profile_lock: File,
}

impl Chromium {
    pub(super) async fn start(
        settings: &Arc<Settings>,
        scope: &Scope,
    ) -> Result<(Self, Arc<Link>), BrowserError> {
        let failed = |error: io::Error| BrowserError::Start(error.to_string());
        let program = settings.program().map_err(BrowserError::Start)?;
        let folder = scope_folder(&settings.home, scope).join(FOLDER);
        let (lock, downloads) = prepare(&folder)
            .map_err(|error| BrowserError::Start(format!("{}: {error}", folder.display())))?;
        let listener = proxy::listen().await.map_err(failed)?;
        let launch = Launch::new("/bin/sh")
            .args(["-c", ON_THE_PIPE])
            .args([program])
            .args(PLAIN.split(' ').chain(QUIET.split(' ')).chain(NO_WAY_ROUND))
            .args(
                ["--gaia-url", "--gcm-checkin-url", "--component-updater=url-source"]
                    .map(|service| format!("{service}=https://{NOWHERE}")),
            )
            .args([
                format!("--proxy-server=socks5://{}", listener.local_addr().map_err(failed)?),
                format!("--user-data-dir={}", folder.join("profile").display()),
            ])
            // As root it does not start otherwise.
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
            .envs([("HOME", &folder)])
            .folder(&folder);
        let mut running = launch.spawn().await.map_err(|error| BrowserError::Start(error.to_string()))?;
        let (stdin, stdout, stderr) = running.take_pipes().map_err(BrowserError::Start)?;
        let link = Link::open(messages(stdout), writer(stdin), settings.fetcher.secrets.clone());
        let saving = json!({"behavior": "allowAndName", "downloadPath": downloads.to_string_lossy(),
            "eventsEnabled": true});
        link.tell(BROWSER, "Browser.setDownloadBehavior", saving);
        link.change(|seen| seen.downloads.folder = Some(downloads));
        let proxy = tokio::spawn(proxy::serve(listener, settings.clone(), link.clone()));
        Ok((Self { running, proxy, complaint: tokio::spawn(complaint(stderr)), _profile_lock: lock }, link))
    }

    /// Returns its last complaint.
    pub(super) async fn end(mut self, link: &Link) -> String {
        link.tell(BROWSER, "Browser.close", json!({}));
        timeout(GRACE, self.running.wait()).await.ok();
        self.running.stop().await;
        timeout(GRACE, &mut self.complaint).await.ok().and_then(Result::ok).unwrap_or_default()
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        self.proxy.abort();
    }
}

/// Whether `path`, within a home, is the folder of a scope's browser.
pub(crate) fn is_profile(path: &Path) -> bool {
    path.ends_with(FOLDER) && path.ancestors().nth(2) == Some(Path::new(SCOPES))
}

/// Takes the profile for this process, and clears what a killed browser left.
fn prepare(folder: &Path) -> io::Result<(File, PathBuf)> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let lock = File::create(folder.join("lock"))?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => io::Error::other(
            "another petasos process is using this profile; /browser disconnect there frees it",
        ),
        TryLockError::Error(error) => error,
    })?;
    // It names a host, and Chromium never takes over another's, as in a container that was replaced.
    fs::remove_file(folder.join("profile/SingletonLock")).ok();
    let downloads = folder.join("downloads");
    fs::remove_dir_all(&downloads).ok();
    fs::create_dir_all(&downloads)?;
    Ok((lock, downloads))
}

/// Each ends with a zero byte. Of one that is too large, only the start is kept.
fn messages(pipe: Receiver) -> impl Stream<Item = Vec<u8>> + Send {
    stream::unfold(BufReader::with_capacity(64 << 10, pipe), |mut pipe| async move {
        let mut message = Vec::new();
        loop {
            let room = (LARGEST_MESSAGE - message.len()) as u64;
            if (&mut pipe).take(room).read_until(0, &mut message).await.ok()? == 0 {
                return None;
            }
            if message.pop_if(|last| *last == 0).is_some() {
                return Some((message, pipe));
            }
            message.truncate(32);
        }
    })
}

fn writer(pipe: Sender) -> impl Sink<String, Error = io::Error> + Send {
    sink::unfold(pipe, |mut pipe, message: String| async move {
        pipe.write_all((message + "\0").as_bytes()).await.map(|()| pipe)
    })
}

/// The line that best tells why it ended: one about its sandbox, a fatal one, or else the last.
async fn complaint(stderr: Receiver) -> String {
    let (mut stderr, mut bytes, mut kept) = (BufReader::new(stderr), Vec::new(), String::new());
    while let Ok(1..) = (&mut stderr).take(64 << 10).read_until(b'\n', &mut bytes).await {
        let line = text::one_line(&String::from_utf8_lossy(&bytes), 500);
        bytes.clear();
        if SANDBOX_TROUBLE.iter().any(|sign| line.contains(sign)) {
            kept = NO_SANDBOX.to_owned();
        } else if !line.is_empty() && !kept.contains("FATAL") && kept != NO_SANDBOX {
            kept = line;
        }
    }
    kept
}
