//! Hubs on the web: both versions of the `.well-known` skills index.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use petasos_adapter::client::{self, is_loopback};
use reqwest::{Client, Proxy, StatusCode, redirect};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::error::HubError;
use super::package::{self, MOST_BYTES, MOST_FILES, Package};
use crate::knowledge::skills::SKILL_FILE;

const PLACES: [&str; 2] = [".well-known/agent-skills/index.json", ".well-known/skills/index.json"];
const MOST_INDEX_BYTES: usize = 8 << 20;
const MOST_REDIRECTS: usize = 5;
const AT_ONCE: usize = 4;

/// A client for one hub.
pub(super) struct Site {
    client: Client,
    url: Url,
}

pub(super) struct Index {
    pub(super) url: Url,
    pub(super) entries: Vec<Entry>,
}

#[derive(Deserialize)]
pub(super) struct Entry {
    pub(super) name: String,
    pub(super) description: Option<String>,
    /// Version 0.2: one download, with its digest.
    url: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    digest: Option<String>,
    /// Version 0.1: files in a folder beside the index.
    files: Option<Vec<Listed>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Listed {
    Path(String),
    Checked { path: String, digest: Option<String> },
}

/// Only a hub on this machine may lead to this machine, and only there is plain HTTP good enough.
fn may_visit(hub: &Url, url: &Url) -> bool {
    if is_loopback(url) { is_loopback(hub) } else { url.scheme() == "https" }
}

fn parse(url: Result<Url, url::ParseError>) -> Result<Url, HubError> {
    url.map_err(|error| HubError::Refused(format!("an address is no URL: {error}")))
}

impl Site {
    pub(super) async fn new(url: &str, proxies: &[Proxy]) -> Result<Self, HubError> {
        let url = parse(Url::parse(url))?;
        let hub = url.clone();
        let redirects = redirect::Policy::custom(move |hop| {
            if hop.previous().len() <= MOST_REDIRECTS && may_visit(&hub, hop.url()) {
                hop.follow()
            } else {
                hop.error("it redirects too often, or to an address that is not https")
            }
        });
        let builder = client::builder(&url, proxies)
            // A hub on this machine may lead to one elsewhere.
            .tls_built_in_root_certs(true)
            .read_timeout(Duration::from_secs(30))
            .redirect(redirects);
        let client = client::build(builder).await.map_err(|why| failed(&url, why))?;
        Ok(Self { client, url })
    }

    /// The body, and where the redirects ended.
    async fn get(&self, url: &Url, most_bytes: usize) -> Result<(Vec<u8>, Url), HubError> {
        if !may_visit(&self.url, url) {
            return Err(HubError::Refused(format!("{url} is no https address of another machine")));
        }
        let broken = |error| failed(url, client::cause(error));
        let mut response = self.client.get(url.clone()).send().await.map_err(broken)?;
        match response.status() {
            StatusCode::NOT_FOUND => return Err(HubError::NotFound(url.to_string())),
            status if !status.is_success() => {
                return Err(HubError::Unreachable(format!("{url} answered {status}")));
            }
            _ => {}
        }
        let too_large = || HubError::Refused(format!("{url} is larger than {} MiB", most_bytes >> 20));
        let bytes = client::body(&mut response, most_bytes).await.map_err(broken)?.ok_or_else(too_large)?;
        Ok((bytes, response.url().clone()))
    }

    pub(super) async fn lone_file(&self) -> Result<Package, HubError> {
        lone(&self.get(&self.url, MOST_BYTES).await?.0)
    }

    pub(super) async fn index(&self) -> Result<Index, HubError> {
        if self.url.path().ends_with(".json") {
            return self.index_at(&self.url).await;
        }
        let mut problem = None;
        for place in PLACES {
            let url = parse(self.url.join(&format!("{}/{place}", self.url.path().trim_end_matches('/'))))?;
            match self.index_at(&url).await {
                Ok(index) => return Ok(index),
                Err(HubError::NotFound(_)) => {}
                Err(other) => problem = problem.or(Some(other)),
            }
        }
        Err(problem.unwrap_or_else(|| {
            HubError::Unclear(format!(
                "{} has no skills index. If it is a git repository, add .git",
                self.url
            ))
        }))
    }

    async fn index_at(&self, url: &Url) -> Result<Index, HubError> {
        #[derive(Deserialize)]
        struct Written {
            skills: Vec<Value>,
        }
        let (bytes, url) = self.get(url, MOST_INDEX_BYTES).await?;
        let Written { skills } =
            serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))
                .map_err(|error| HubError::Unreachable(format!("{url} is no skills index: {error}")))?;
        // One odd entry does not hide the others.
        let entries = skills.into_iter().filter_map(|entry| serde_json::from_value(entry).ok()).collect();
        Ok(Index { url, entries })
    }

    pub(super) async fn package(&self, index: &Index, entry: &Entry) -> Result<Package, HubError> {
        let Some(address) = &entry.url else { return self.listed_files(index, entry).await };
        let promised =
            entry.digest.as_ref().ok_or(HubError::Refused("the index gives no digest".to_owned()))?;
        let (bytes, _) = self.get(&parse(index.url.join(address))?, MOST_BYTES).await?;
        verify(address, &bytes, promised)?;
        match entry.kind.as_deref() {
            Some("skill-md") | None => lone(&bytes),
            Some("archive") if !bytes.starts_with(b"PK") => Package::from_tar_gz(&bytes),
            Some(_) => Err(HubError::Refused(format!(
                "{address} is neither a SKILL.md nor a .tar.gz file; unpack it, and install the folder"
            ))),
        }
    }

    async fn listed_files(&self, index: &Index, entry: &Entry) -> Result<Package, HubError> {
        let only_main = [Listed::Path(SKILL_FILE.to_owned())];
        let files = entry.files.as_deref().filter(|files| !files.is_empty()).unwrap_or(&only_main);
        if files.len() > MOST_FILES {
            return Err(package::too_large());
        }
        let mut wanted = Vec::new();
        for file in files {
            let (path, promised) = match file {
                Listed::Path(path) => (path, None),
                Listed::Checked { path, digest } => (path, digest.as_ref()),
            };
            if package::is_wanted(path)? {
                let mut url = index.url.clone();
                if let Ok(mut parts) = url.path_segments_mut() {
                    parts.pop().push(&entry.name).extend(path.split('/'));
                }
                wanted.push(async move { (path, promised, self.get(&url, MOST_BYTES).await) });
            }
        }
        let (mut downloads, mut package) = (stream::iter(wanted).buffered(AT_ONCE), Package::default());
        while let Some((path, promised, download)) = downloads.next().await {
            let (bytes, _) = download?;
            promised.map_or(Ok(()), |promised| verify(path, &bytes, promised))?;
            package.add(path, bytes.as_slice(), false)?;
        }
        Ok(package)
    }
}

fn lone(main: &[u8]) -> Result<Package, HubError> {
    let mut package = Package::default();
    package.add(SKILL_FILE, main, false).map(|()| package)
}

fn verify(what: &str, bytes: &[u8], promised: &str) -> Result<(), HubError> {
    if package::digest(bytes).eq_ignore_ascii_case(promised.trim()) {
        return Ok(());
    }
    Err(HubError::Refused(format!("{what} does not match its digest in the index; tell the hub's keeper")))
}

fn failed(url: &Url, why: String) -> HubError {
    HubError::Unreachable(format!("cannot get {url}: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hub_elsewhere_leads_neither_to_plain_http_nor_to_this_machine() {
        let visits = |hub: &str, url: &str| may_visit(&hub.parse().unwrap(), &url.parse().unwrap());
        assert!(visits("https://a.test", "https://b.test") && visits("http://localhost", "http://127.0.0.1"));
        for url in ["http://a.test", "https://localhost", "http://127.0.0.1", "https://0.0.0.0", "file:///a"]
        {
            assert!(!visits("https://a.test", url), "{url}");
        }
    }
}
