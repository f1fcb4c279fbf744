//! Where skills come from, as people write it.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use url::Url;

use super::error::HubError;
use crate::config::expand_tilde;
use crate::knowledge::skills::SKILL_FILE;

const GITHUB: &str = "https://github.com/";
const LONGEST: usize = 2000;

/// One skill, or a place that holds several.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Source {
    Folder {
        path: PathBuf,
    },
    Git(Repository),
    /// A site or its `index.json`, and one of its skills.
    Index {
        url: String,
        name: Option<String>,
    },
    /// A lone `SKILL.md`.
    File {
        url: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Repository {
    pub(super) url: String,
    /// Empty for the root.
    pub(super) path: String,
    #[serde(rename = "ref")]
    pub(super) reference: Option<String>,
}

impl Source {
    /// `None` for a bare name. A relative folder starts at `base`.
    pub(super) fn parse(written: &str, base: &Path) -> Result<Option<Self>, HubError> {
        let written = written.trim().trim_start_matches('<').trim_end_matches('>');
        if written.is_empty() || written.len() > LONGEST || written.contains(char::is_control) {
            return Err(unclear());
        }
        let written = written.strip_prefix("well-known:").unwrap_or(written);
        let folder = base.join(expand_tilde(Path::new(written)).ok_or_else(unclear)?);
        if written.starts_with(['/', '.', '~']) || folder.is_dir() {
            let path = folder.canonicalize().map_err(super::error::at(&folder))?;
            let is_main = path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(SKILL_FILE));
            let path = path.parent().filter(|_| is_main).unwrap_or(&path).to_owned();
            return Ok(Some(Self::Folder { path }));
        }
        Ok(Some(match (written.split_once("://"), written.split_once(':')) {
            (Some(_), _) => Self::from_url(written)?,
            (None, Some(("github", rest))) => github(rest)?,
            (None, Some((host, rest))) if host.contains('@') => git(&format!("{host}:"), rest),
            (None, None) if written.contains('/') => github(written.trim_start_matches("github.com/"))?,
            (None, None) => return Ok(None),
            (None, Some(_)) => return Err(unclear()),
        }))
    }

    /// Whatever the branch, tag or commit.
    pub(super) fn is_same_skill(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Git(one), Self::Git(other)) => (&one.url, &one.path) == (&other.url, &other.path),
            _ => self == other,
        }
    }

    fn from_url(written: &str) -> Result<Self, HubError> {
        let plain = written.strip_prefix("git+");
        let url = Url::parse(plain.unwrap_or(written)).map_err(|_| unclear())?;
        let is_web = matches!(url.scheme(), "http" | "https");
        if url.password().is_some() || (is_web && !url.username().is_empty()) {
            let problem =
                "a password or token in a URL would be recorded; reach a private repository over SSH";
            return Err(HubError::Refused(problem.to_owned()));
        }
        let (origin, path) = (&url[..url::Position::BeforePath], url.path());
        if let Some(rest) = url[..url::Position::AfterPath].strip_prefix(GITHUB) {
            return github(&percent_encoding::percent_decode_str(rest).decode_utf8_lossy());
        }
        if plain.is_some() || !is_web || path.split(['/', '@']).any(|part| part.ends_with(".git")) {
            return Ok(git(origin, path));
        }
        let inside = ["/.well-known/skills/", "/.well-known/agent-skills/"].into_iter().find_map(|known| {
            let (before, after) = path.split_once(known)?;
            let name = after.split('/').next().filter(|name| !["", "index.json"].contains(name));
            Some(Self::Index {
                url: format!("{origin}{before}{known}index.json"),
                name: name.map(str::to_owned),
            })
        });
        Ok(inside.unwrap_or_else(|| match path.to_ascii_lowercase().ends_with(".md") {
            true => Self::File { url: url.to_string() },
            false => Self::Index { url: url.to_string(), name: None },
        }))
    }
}

pub(super) fn unclear() -> HubError {
    HubError::Unclear("give a folder, OWNER/REPO/PATH, a git URL, a hub's URL, or a name in a hub".to_owned())
}

fn split_reference(text: &str) -> (&str, Option<&str>) {
    text.split_once('@').map_or((text, None), |(text, reference)| (text, Some(reference)))
}

fn repository(url: String, path: &str, reference: Option<&str>) -> Source {
    let path = path.trim_end_matches(SKILL_FILE).trim_matches('/').to_owned();
    Source::Git(Repository { url, path, reference: reference.map(str::to_owned) })
}

/// `rest` is the repository, then perhaps a folder after `//` or `.git/`, then perhaps `@REF`.
fn git(origin: &str, rest: &str) -> Source {
    let (rest, reference) = split_reference(rest);
    let end = rest.find("//").or_else(|| rest.find(".git/").map(|at| at + ".git".len()));
    let (name, path) = rest.split_at(end.unwrap_or(rest.len()));
    repository(format!("{origin}{name}"), path, reference)
}

fn github(rest: &str) -> Result<Source, HubError> {
    let (rest, reference) = split_reference(rest);
    let parts: Vec<&str> = rest.split('/').filter(|part| !part.is_empty()).collect();
    let (owner, name, reference, path) = match parts.as_slice() {
        [owner, name, "tree" | "blob", branch, path @ ..] => (owner, name, reference.or(Some(branch)), path),
        [owner, name, path @ ..] => (owner, name, reference, path),
        _ => return Err(unclear()),
    };
    if !owner.chars().all(|sign| sign.is_ascii_alphanumeric() || "-_".contains(sign)) {
        return Err(unclear());
    }
    let url = format!("{GITHUB}{owner}/{}.git", name.trim_end_matches(".git"));
    Ok(repository(url, &path.join("/"), reference))
}

/// What `install` takes to mean the same.
impl Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Folder { path } => write!(out, "{}", path.display()),
            Self::File { url } | Self::Index { url, name: None } => write!(out, "{url}"),
            Self::Index { url, name: Some(name) } => write!(out, "{url}#{name}"),
            Self::Git(Repository { url, path, reference }) => {
                let (mark, name, joint) = match url.strip_prefix(GITHUB) {
                    Some(short) => ("", short.trim_end_matches(".git"), "/"),
                    None if url.ends_with(".git") => ("", url.as_str(), "/"),
                    None => (if url.starts_with("http") { "git+" } else { "" }, url.as_str(), "//"),
                };
                write!(out, "{mark}{name}{}{path}", if path.is_empty() { "" } else { joint })?;
                reference.iter().try_for_each(|reference| write!(out, "@{reference}"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(written: &str) -> Result<Option<Source>, HubError> {
        Source::parse(written, Path::new("/nowhere"))
    }

    #[test]
    fn each_way_of_writing_a_source_is_shown_in_a_form_that_means_the_same() {
        for (written, shown) in [
            ("o/r", "o/r"),
            (" github:o/r/skills/pdf/@release/2 ", "o/r/skills/pdf@release/2"),
            ("https://GitHub.com/o/r/blob/v1/skills/pdf/SKILL.md?plain=1", "o/r/skills/pdf@v1"),
            ("https://a.test/g/r.git/x/y@v1", "https://a.test/g/r.git/x/y@v1"),
            ("git+https://a.test/r//x", "git+https://a.test/r//x"),
            ("git@a.test:o/r.git/x@v1", "git@a.test:o/r.git/x@v1"),
            ("file:///srv/r//x", "file:///srv/r//x"),
            ("<https://a.test/docs>", "https://a.test/docs"),
            ("https://a.test/x/SKILL.md", "https://a.test/x/SKILL.md"),
        ] {
            let source = parse(written).unwrap().unwrap();
            assert_eq!(source.to_string(), shown);
            assert_eq!(parse(shown).unwrap().unwrap(), source);
        }
        let hermes = parse("well-known:https://a.test/.well-known/skills/pdf").unwrap().unwrap();
        assert_eq!(hermes.to_string(), "https://a.test/.well-known/skills/index.json#pdf");
    }

    #[test]
    fn a_bare_name_is_no_source_and_nonsense_is_an_error() {
        assert_eq!(parse("pdf").unwrap(), None);
        for written in ["", "ext::sh", "a.test/x", "o/", "o/r\nx", "https://me:pw@a.test/r.git", "./absent"] {
            assert!(parse(written).is_err(), "{written}");
        }
    }
}
