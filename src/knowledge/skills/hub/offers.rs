//! What a source holds, and fetching one skill from it.

use std::io::Read;
use std::path::Path;

use serde::Serialize;

use super::Hub;
use super::error::{HubError, at};
use super::git::{Snapshot, within};
use super::index::Site;
use super::package::{self, Package};
use super::source::{Repository, Source};
use crate::config::MAX_FILE_BYTES;
use crate::domain::text;
use crate::knowledge::skills::manifest::{LONGEST_DESCRIPTION, LONGEST_NAME};
use crate::knowledge::skills::{Flaw, Manifest, SKILL_FILE, parse, slug};

const MOST_OFFERS: usize = 5000;
const NOT_SEARCHED: [&str; 4] = [".git", "node_modules", ".venv", "target"];

/// A skill that could be installed.
#[derive(Serialize)]
pub(crate) struct Offer {
    pub(crate) name: String,
    pub(crate) description: String,
    /// As `install` takes it.
    #[serde(serialize_with = "as_text")]
    pub(crate) source: Source,
}

fn as_text<S: serde::Serializer>(source: &Source, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(source)
}

/// One skill, in memory.
pub(super) struct Fetched {
    pub(super) source: Source,
    pub(super) commit: Option<String>,
    pub(super) package: Package,
}

/// The listings of a search, and the hubs that gave none.
#[derive(Default)]
pub(crate) struct Found {
    pub(crate) offers: Vec<Offer>,
    pub(crate) problems: Vec<String>,
}

impl Source {
    pub(super) fn manifest(&self, main: &[u8]) -> Result<Manifest, Flaw> {
        let address = match self {
            Self::Folder { path } => &path.to_string_lossy(),
            Self::Git(Repository { url, path, .. }) if path.is_empty() => url.trim_end_matches(".git"),
            Self::Git(Repository { path, .. }) => path,
            Self::Index { url, name } => name.as_ref().unwrap_or(url),
            Self::File { url } => url.trim_end_matches(SKILL_FILE).trim_end_matches('/'),
        };
        let folder = address.rsplit('/').next().unwrap_or_default();
        parse(&String::from_utf8_lossy(main), folder).map(|(manifest, _)| manifest)
    }

    /// A broken skill is offered too, so that installing it says what is wrong.
    fn offer(self, folder: &str, main: &[u8]) -> Offer {
        let (name, description) = match self.manifest(main) {
            Ok(manifest) => (manifest.name, manifest.description),
            Err(flaw) => {
                (folder.rsplit('/').next().unwrap_or_default().to_owned(), format!("Broken: {flaw}"))
            }
        };
        Offer { name, description, source: self }
    }
}

/// The folder of which `path` is the `SKILL.md`.
pub(super) fn skill_folder(path: &str) -> Option<&str> {
    let (folder, file) = path.rsplit_once('/').unwrap_or(("", path));
    file.eq_ignore_ascii_case(SKILL_FILE).then_some(folder)
}

fn in_folder(root: &Path) -> Result<Vec<Offer>, HubError> {
    let entries = package::entries(root, &NOT_SEARCHED)?;
    let mains = entries.iter().filter(|(_, kind)| kind.is_file());
    let offer = |(path, folder): (&String, &str)| {
        let (file, mut main) = (root.join(path), Vec::new());
        package::open_plain(&file)?
            .take(MAX_FILE_BYTES as u64 + 1)
            .read_to_end(&mut main)
            .map_err(at(&file))?;
        Ok(Source::Folder { path: root.join(folder).components().collect() }.offer(folder, &main))
    };
    mains.filter_map(|(path, _)| Some((path, skill_folder(path)?))).take(MOST_OFFERS).map(offer).collect()
}

async fn in_snapshot(snapshot: &Snapshot<'_>, repository: &Repository) -> Result<Vec<Offer>, HubError> {
    let inside =
        snapshot.blobs.iter().filter(|blob| blob.is_file() && within(&blob.path, &repository.path).is_some());
    let mains: Vec<_> =
        inside.filter_map(|blob| Some((blob, skill_folder(&blob.path)?))).take(MOST_OFFERS).collect();
    let texts = snapshot.read(mains.iter().map(|(blob, _)| *blob)).await?;
    let offers = mains.iter().zip(texts).map(|((_, folder), main)| {
        Source::Git(Repository { path: (*folder).to_owned(), ..repository.clone() }).offer(folder, &main)
    });
    Ok(offers.collect())
}

/// The one offer that is meant.
pub(super) fn choose(mut offers: Vec<Offer>, name: Option<&str>, place: &str) -> Result<Source, HubError> {
    let all = offers.iter().map(|offer| offer.name.as_str());
    let near = name.and_then(|name| text::nearest(name, all)).map(|near| format!(" Did you mean {near}?"));
    offers.retain(|offer| name.is_none_or(|name| slug(name) == slug(&offer.name)));
    let count = offers.len();
    Err(HubError::Unclear(match (offers.as_slice(), name) {
        ([only], _) => return Ok(only.source.clone()),
        ([], None) => format!("there is no {SKILL_FILE} in {place}; check the path"),
        ([], Some(name)) => format!("there is no skill {name:?} in {place}.{}", near.unwrap_or_default()),
        (several, _) => {
            let lines: String = several.iter().take(10).map(|offer| format!("\n{}", offer.source)).collect();
            format!("{count} skills in {place} fit. Give one, such as:{lines}")
        }
    }))
}

impl Hub {
    pub(super) async fn snapshot(&self, repository: &Repository) -> Result<Snapshot<'_>, HubError> {
        self.home.create().map_err(|error| HubError::Unreachable(error.to_string()))?;
        Snapshot::open(repository, &self.git, &self.home.join("cache")).await
    }

    pub(super) async fn offers(&self, source: &Source) -> Result<Vec<Offer>, HubError> {
        match source {
            Source::Folder { path } => in_folder(path),
            Source::Git(repository) => in_snapshot(&self.snapshot(repository).await?, repository).await,
            Source::Index { url, .. } => {
                let index = Site::new(url, &self.proxies).await?.index().await?;
                let offers = index.entries.into_iter().take(MOST_OFFERS).map(|entry| Offer {
                    name: text::one_line(&entry.name, LONGEST_NAME),
                    description: text::one_line(&entry.description.unwrap_or_default(), LONGEST_DESCRIPTION),
                    source: Source::Index { url: url.clone(), name: Some(entry.name) },
                });
                Ok(offers.collect())
            }
            Source::File { url } => {
                let package = Site::new(url, &self.proxies).await?.lone_file().await?;
                Ok(vec![source.clone().offer(url, package.get(SKILL_FILE).unwrap_or_default())])
            }
        }
    }

    /// `source` itself if it is a skill, else its only skill, or the one called `name`.
    pub(super) async fn fetch(&self, source: &Source, name: Option<&str>) -> Result<Fetched, HubError> {
        let place = source.to_string();
        let (source, commit, package) = match source {
            Source::Folder { path } => {
                let is_skill = name.is_none() && path.join(SKILL_FILE).symlink_metadata().is_ok();
                let chosen = if is_skill { source.clone() } else { choose(in_folder(path)?, name, &place)? };
                let package =
                    Package::from_folder(if let Source::Folder { path } = &chosen { path } else { path })?;
                (chosen, None, package)
            }
            Source::Git(repository) => {
                let snapshot = self.snapshot(repository).await?;
                let mut folders = snapshot.blobs.iter().filter_map(|blob| skill_folder(&blob.path));
                let chosen = match name.is_none() && folders.any(|folder| folder == repository.path) {
                    true => source.clone(),
                    false => choose(in_snapshot(&snapshot, repository).await?, name, &place)?,
                };
                let folder = if let Source::Git(exact) = &chosen { &exact.path } else { &repository.path };
                let package = snapshot.package(folder).await?;
                (chosen, Some(snapshot.commit), package)
            }
            Source::Index { url, name: listed } => {
                let site = Site::new(url, &self.proxies).await?;
                let index = site.index().await?;
                let name = name.or(listed.as_deref());
                let mut fitting =
                    index.entries.iter().filter(|it| name.is_none_or(|name| slug(name) == slug(&it.name)));
                let entry = fitting
                    .next()
                    .filter(|_| name.is_some() || fitting.next().is_none())
                    .ok_or_else(|| {
                        HubError::Unclear(format!(
                            "name one of the hub's skills, as {url}#NAME; `browse {url}` lists them"
                        ))
                    })?;
                let chosen = Source::Index { url: url.clone(), name: Some(entry.name.clone()) };
                (chosen, None, site.package(&index, entry).await?)
            }
            Source::File { url } => {
                (source.clone(), None, Site::new(url, &self.proxies).await?.lone_file().await?)
            }
        };
        Ok(Fetched { source, commit, package })
    }
}
