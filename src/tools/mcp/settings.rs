//! `mcp_servers` in `config.yaml`.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use secrecy::SecretString;
use url::Url;

use super::names;
use crate::config::{Config, Node};
use crate::domain::Role;
use crate::tools::judge::glob;

const MOST_SERVERS: usize = 100;
const LONGEST_WAIT: Duration = Duration::from_hours(24);
pub(crate) const NO_OAUTH: &str = "OAuth is not supported; give the server a token in `headers`";
const NO_SSE: &str = "the older SSE transport is not supported; delete `transport`, and use the server's \
                      streamable HTTP address, which often ends in /mcp";

#[derive(Clone, PartialEq)]
pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) enabled: bool,
    pub(crate) role: Role,
    pub(crate) transport: Transport,
    /// Why no attempt to connect could work.
    pub(crate) obstacle: Option<String>,
    pub(super) timeout: Duration,
    pub(super) connect_timeout: Duration,
    pub(super) filter: Filter,
    pub(super) resources: bool,
    pub(super) prompts: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Transport {
    Stdio(Program),
    Http(Endpoint),
}

#[derive(Clone, PartialEq)]
pub(crate) struct Program {
    pub(crate) command: PathBuf,
    pub(crate) args: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) folder: PathBuf,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Endpoint {
    pub(crate) url: Url,
    pub(super) headers: HashMap<HeaderName, HeaderValue>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Filter {
    Only(Vec<String>),
    Except(Vec<String>),
}

impl Filter {
    pub(super) fn admits(&self, tool: &str) -> bool {
        let listed = |patterns: &[String]| patterns.iter().any(|pattern| glob::matches(pattern.trim(), tool));
        match self {
            Self::Only(patterns) => listed(patterns),
            Self::Except(patterns) => !listed(patterns),
        }
    }
}

impl Settings {
    /// Every entry, enabled or not, in the file's order, and then those of plugins.
    pub(crate) fn all(config: &Config) -> Vec<Self> {
        let mut all = Vec::new();
        Self::add(&mut all, config);
        for plugin in config.plugins() {
            let before = all.len();
            plugin.manifest().into_iter().for_each(|manifest| Self::add(&mut all, manifest));
            if !plugin.is_sound("mcp_servers") {
                all.truncate(before);
            }
        }
        all
    }

    fn add(all: &mut Vec<Self>, config: &Config) {
        for (name, node) in config.node("mcp_servers").entries() {
            if all.len() == MOST_SERVERS {
                node.reject("", format!("passes the limit of {MOST_SERVERS} servers; delete some"));
                break;
            }
            match all.iter().find(|other| other.answers_to(&name)) {
                Some(other) => node.reject("", format!("is too like `{}`; rename one of them", other.name)),
                None if node.is_set() => all.extend(Self::read(config, name, &node)),
                None => {}
            }
        }
    }

    /// Whether `name` would give its tools the same names, letter case aside.
    pub(crate) fn answers_to(&self, name: &str) -> bool {
        names::prefix(&self.name).eq_ignore_ascii_case(&names::prefix(name))
    }

    fn read(config: &Config, name: String, node: &Node) -> Option<Self> {
        let mut obstacle = None;
        for (key, known, unsupported) in [
            ("transport", &["stdio", "http", "streamable-http", "streamable_http"][..], ("sse", NO_SSE)),
            ("auth", &["header", "none"][..], ("oauth", NO_OAUTH)),
        ] {
            match node.get::<String>(key).map(|written| written.trim().to_lowercase()) {
                Some(written) if written == unsupported.0 => {
                    node.warn(key, unsupported.1);
                    obstacle = Some(unsupported.1.to_owned());
                }
                Some(written) if !known.contains(&written.as_str()) => {
                    node.reject(key, format!("must be one of: {}", known.join(", ")));
                }
                _ => {}
            }
        }
        let transport = match (node.node("command").is_set(), node.node("url").is_set()) {
            (true, false) => Program::read(config, node, &mut obstacle).map(Transport::Stdio),
            (false, true) => Endpoint::read(node, &mut obstacle).map(Transport::Http),
            _ => {
                node.reject("", "needs either `command` or `url`, and not both");
                None
            }
        };
        let exclude = node.get("tools.exclude").unwrap_or_default();
        Some(Self {
            name,
            enabled: node.get("enabled").unwrap_or(true),
            role: node.choice("role").unwrap_or(Role::Owner),
            obstacle,
            timeout: wait(node, "timeout", 300),
            connect_timeout: wait(node, "connect_timeout", 60),
            filter: node.get("tools.include").map_or(Filter::Except(exclude), Filter::Only),
            resources: node.get("tools.resources").unwrap_or(true),
            prompts: node.get("tools.prompts").unwrap_or(true),
            transport: transport?,
        })
    }
}

fn wait(node: &Node, key: &str, seconds: u64) -> Duration {
    let wait = node.get(key).unwrap_or(Duration::from_secs(seconds));
    if wait.is_zero() || wait > LONGEST_WAIT {
        node.reject(key, "must be more than 0 and at most 86400 seconds");
    }
    wait
}

/// A value that may hold a key. A reference that was not filled in must not be sent in its place.
fn filled(key: &str, node: &Node, obstacle: &mut Option<String>) -> String {
    let text: String = node.value().unwrap_or_default();
    if text.contains("${env:") {
        node.warn("", "write ${NAME} instead of ${env:NAME}");
    } else if !text.contains("${") || node.value::<SecretString>().is_some() {
        return text;
    }
    *obstacle = Some(format!("`{key}` refers to a variable that is not set; see `petasos config check`"));
    text
}

impl Program {
    fn read(config: &Config, node: &Node, obstacle: &mut Option<String>) -> Option<Self> {
        // Not the workspace: `npx` and `python -m` would run what a confined command left there.
        let folder = config.home().join(node.get::<PathBuf>("cwd").unwrap_or_default());
        let args = match node.get::<String>("args") {
            Some(text) if text.trim().contains(' ') && !text.trim().starts_with('[') => {
                node.reject("args", "must be a list, such as [\"-y\", \"some-package\"]");
                None
            }
            _ => node.get("args"),
        };
        let variables = node.node("env").entries().into_iter();
        let env = variables.map(|(name, value)| (name.clone(), filled(&name, &value, obstacle))).collect();
        let command: PathBuf = node.get("command")?;
        let command = if command.components().count() > 1 { folder.join(command) } else { command };
        Some(Self { command, args: args.unwrap_or_default(), env, folder })
    }
}

impl Endpoint {
    fn read(node: &Node, obstacle: &mut Option<String>) -> Option<Self> {
        let mut headers = HashMap::new();
        for (name, value) in node.node("headers").entries() {
            match header(&name, &filled(&name, &value, obstacle)) {
                Ok((name, text)) => drop(headers.insert(name, text)),
                Err(problem) => value.reject("", problem),
            }
        }
        filled("url", &node.node("url"), obstacle);
        let url: Url = node.get("url")?;
        if !matches!(url.scheme(), "http" | "https") {
            node.reject("url", "must start with http:// or https://");
        }
        Some(Self { url, headers })
    }
}

pub(crate) fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), &'static str> {
    let name = name.trim().parse().map_err(|_| "a header's name has only letters, digits and `-`")?;
    let mut value: HeaderValue = value.trim().parse().map_err(|_| "a header's value is one line of text")?;
    value.set_sensitive(true);
    Ok((name, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(entry: &str) -> (Vec<Settings>, Result<String, String>) {
        let config = Config::for_test(&format!("mcp_servers:\n  {entry}\n"), "TOKEN=abcdefghij\n");
        let all = Settings::all(&config);
        let warnings = config.finish().map(|found| found.iter().map(ToString::to_string).collect());
        (all, warnings.map_err(|error| error.to_string()))
    }

    #[test]
    fn values_are_read_as_people_write_them() {
        let (clean, warnings) = read("a: {command: npx, args: [-y, '8'], timeout: 5, role: member}");
        let (loose, _) = read(
            "a: {command: ' npx ', args: '[\"-y\", \"8\"]', timeout: '5.0', role: Member, enabled: 'Yes'}",
        );
        assert_eq!(warnings.unwrap(), "");
        assert!(clean == loose && clean[0].role == Role::Member);
    }

    #[test]
    fn mistakes_are_named() {
        for (entry, words) in [
            ("a: {timeout: 5}", "either `command` or `url`"),
            ("a: {command: x, url: 'http://localhost'}", "not both"),
            ("a: {command: x, args: -y package}", "must be a list"),
            ("a: {command: x, timeout: 0}", "more than 0"),
            ("a: {url: 'ftp://localhost'}", "http://"),
            ("a: {url: 'http://localhost', headers: {'a b': c}}", "header's name"),
            ("a-b: {command: x}\n  A_b: {command: x}", "too like `a-b`"),
        ] {
            let error = read(entry).1.unwrap_err();
            assert!(error.contains(words), "{entry}: {error}");
        }
    }

    #[test]
    fn what_cannot_work_is_a_warning_and_an_obstacle() {
        for (keys, words) in [
            ("transport: SSE", "SSE"),
            ("auth: oauth", "OAuth"),
            ("headers: {Authorization: 'Bearer ${ABSENT}'}", "ABSENT"),
            ("headers: {Authorization: 'Bearer ${env:TOKEN}'}", "${NAME}"),
        ] {
            let (all, warnings) = read(&format!("a: {{url: 'http://localhost', {keys}}}"));
            assert!(warnings.unwrap().contains(words) && all[0].obstacle.is_some(), "{keys}");
        }
    }

    #[test]
    fn include_wins_and_stars_match() {
        let admitted = |tools: &str| {
            let (all, _) = read(&format!("a: {{command: x, tools: {{{tools}}}}}"));
            ["get", "get-one", "set-one"].map(|tool| all[0].filter.admits(tool))
        };
        assert_eq!(admitted(""), [true; 3]);
        assert_eq!(admitted("include: []"), [false; 3]);
        assert_eq!(admitted("include: get, exclude: get"), [true, false, false]);
        assert_eq!(admitted("exclude: ['get*']"), [false, false, true]);
        assert_eq!(admitted("include: ['*e*-*e', 'get*t']"), [false, true, true]);
    }
}
