//! Which toolsets a platform has, and whether each is offered directly or behind the bridge.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::script;
use crate::config::Config;
use crate::domain::{Role, text};
use crate::store::{Store, StoreError};

/// Worth their place in every request.
const EVERYDAY: &[&str] = &[
    "terminal",
    "file",
    "web",
    "memory",
    "session_search",
    "skills",
    "cronjob",
    "todo",
    "clarify",
    EMBEDDED,
];
/// The tools of a program that uses the library.
pub(crate) const EMBEDDED: &str = "embedded";
const NO_MCP: &str = "no_mcp";

pub(super) const COMPOSITES: &[(&str, &[&str])] = &[
    ("debugging", &["terminal", "file", "web"]),
    ("coding", &["terminal", "file", "web", "todo", "skills", "code_execution", "delegation", "clarify"]),
    ("safe", &["web", "vision", "image_gen"]),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Placement {
    Direct,
    Bridged,
    /// With the reason.
    Off(&'static str),
}

pub(super) struct Toolsets {
    chosen: HashMap<String, BTreeSet<String>>,
    disabled: BTreeSet<String>,
    store: Store,
}

/// One platform's choices.
pub(super) struct Choice<'a> {
    named: Option<&'a BTreeSet<String>>,
    names_a_server: bool,
    disabled: &'a BTreeSet<String>,
    switches: BTreeMap<String, bool>,
    errand: Option<Box<Narrowing<'a>>>,
}

/// What an errand or a visitor takes away from its source's choices.
struct Narrowing<'a> {
    kept: Option<BTreeSet<String>>,
    left_out: BTreeSet<String>,
    /// Of the platform on which it was asked for.
    chat: Option<Choice<'a>>,
    for_owner: bool,
}

impl Toolsets {
    pub(super) fn from_config(config: &Config, store: &Store, known: &[&str]) -> Self {
        let expand = |key: &str, names: Vec<String>| {
            let (sets, unknown) = expand(&names, known);
            if !unknown.is_empty() {
                config.warn(key, format!("there is no toolset {}. See `petasos tools`", unknown.join(", ")));
            }
            sets
        };
        let chosen = config.node("platform_toolsets").entries().into_iter().filter_map(|(platform, node)| {
            Some((platform.to_lowercase(), expand(&format!("platform_toolsets.{platform}"), node.value()?)))
        });
        let key = "agent.disabled_toolsets";
        Self {
            chosen: chosen.collect(),
            disabled: expand(key, config.get(key).unwrap_or_default()),
            store: store.clone(),
        }
    }

    pub(super) fn on(&self, platform: &str, servers: &[&str]) -> Result<Choice<'_>, StoreError> {
        let named = self.chosen.get(platform);
        Ok(Choice {
            names_a_server: named
                .is_some_and(|named| servers.iter().any(|server| named.contains(&server.to_lowercase()))),
            named,
            disabled: &self.disabled,
            switches: self.store.home_value(&switches_of(platform))?.unwrap_or_default(),
            errand: None,
        })
    }

    /// Overrules `platform_toolsets`.
    pub(super) fn switch(
        &self,
        platform: &str,
        toolsets: &BTreeSet<String>,
        on: bool,
    ) -> Result<(), StoreError> {
        self.store.change_home_value(&switches_of(platform), |switches: &mut BTreeMap<String, bool>| {
            switches.extend(toolsets.iter().map(|toolset| (toolset.clone(), on)));
        })
    }
}

fn switches_of(platform: &str) -> String {
    format!("toolsets.{platform}")
}

/// Opens the composites. Also returns the names that mean nothing, each with a suggestion.
pub(super) fn expand(names: &[String], known: &[&str]) -> (BTreeSet<String>, Vec<String>) {
    let (mut sets, mut unknown) = (BTreeSet::new(), Vec::new());
    for name in names.iter().map(|name| name.trim().to_lowercase()) {
        if let Some((_, members)) = COMPOSITES.iter().find(|(composite, _)| *composite == name) {
            sets.extend(members.iter().map(|member| (*member).to_owned()));
        } else if name == "all" || name == "*" {
            sets.extend(known.iter().map(|set| set.to_lowercase()));
        } else {
            if !(name == NO_MCP
                || is_default_set(&name)
                || known.iter().any(|set| set.eq_ignore_ascii_case(&name)))
            {
                let near = text::nearest(&name, known.iter().copied());
                unknown
                    .push(near.map_or_else(|| name.clone(), |near| format!("{name} (did you mean {near}?)")));
            }
            sets.insert(name);
        }
    }
    (sets, unknown)
}

/// Whether `name`, in lower case, has a meaning of its own in a list of toolsets.
pub(super) fn is_reserved(name: &str) -> bool {
    let composites = COMPOSITES.iter().flat_map(|(composite, members)| members.iter().chain([composite]));
    is_default_set(name) || composites.chain(EVERYDAY).chain(&["all", "*", NO_MCP]).any(|it| *it == name)
}

/// Hermes names each platform's default after it, as in `hermes-telegram`.
fn is_default_set(name: &str) -> bool {
    name == "default" || name.starts_with("hermes-")
}

impl<'a> Choice<'a> {
    pub(super) fn narrow(
        &mut self,
        only: Option<&[String]>,
        without: &[String],
        role: Role,
        chat: Option<Choice<'a>>,
        known: &[&str],
    ) {
        let kept = only.map(|names| expand(names, known).0);
        self.errand = Some(Box::new(Narrowing {
            kept: kept.filter(|kept| !kept.iter().any(|name| is_default_set(name))),
            left_out: expand(without, known).0,
            chat,
            for_owner: role == Role::Owner,
        }));
    }

    pub(super) fn place(&self, toolset: &str, is_server: bool) -> Placement {
        let toolset = &toolset.to_lowercase();
        let usual = self.place_by_settings(toolset, is_server);
        let Some(errand) = self.errand.as_ref().filter(|_| !matches!(usual, Placement::Off(_))) else {
            return usual;
        };
        // An errand must not be a way round the limits of its creator's chat.
        let granted = errand.for_owner && self.named.is_some_and(|named| named.contains(toolset));
        let in_chat = errand.chat.as_ref().filter(|_| !granted).map(|chat| chat.place(toolset, is_server));
        match (in_chat, errand.kept.as_ref().map(|kept| kept.contains(toolset))) {
            (Some(off @ Placement::Off(_)), _) => off,
            (_, kept) if kept == Some(false) || errand.left_out.contains(toolset) => {
                Placement::Off("this task goes without it")
            }
            (_, Some(_)) => Placement::Direct,
            (_, None) => usual,
        }
    }

    fn forbids_commands(&self) -> bool {
        self.disabled.contains("terminal") || self.switches.get("terminal") == Some(&false)
    }

    fn place_by_settings(&self, toolset: &String, is_server: bool) -> Placement {
        let usual = if !is_server && EVERYDAY.contains(&toolset.as_str()) {
            Placement::Direct
        } else {
            Placement::Bridged
        };
        match (self.switches.get(toolset), self.named) {
            _ if self.disabled.contains(toolset) => Placement::Off("it is in agent.disabled_toolsets"),
            (Some(false), _) => Placement::Off("an owner turned it off; `tools enable` turns it on"),
            (None, _) if toolset == script::TOOLSET && self.forbids_commands() => Placement::Off(
                "a script can run commands, and terminal is turned off; `tools enable` overrules this",
            ),
            (_, Some(named)) if named.contains(toolset) => Placement::Direct,
            (Some(true), _) | (_, None) => usual,
            // As in Hermes, a list that names no server has them all.
            (_, Some(named)) if is_server && !self.names_a_server && !named.contains(NO_MCP) => usual,
            (_, Some(named)) if !is_server && named.iter().any(|name| is_default_set(name)) => usual,
            (None, Some(_)) => Placement::Off("it is not in platform_toolsets"),
        }
    }
}
