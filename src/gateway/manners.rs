//! When the agent speaks up among others.

use dashmap::DashMap;
use petasos_adapter::{Address, Connector, Post};
use regex_lite::{Regex, RegexBuilder};

use crate::config::PlatformConfig;
use crate::domain::platforms;

/// Two bots that answer each other would never stop.
const MOST_BOT_TURNS: u8 = 4;
const MOST_CHATS_WITH_BOTS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Bots {
    #[strum(to_string = "none", serialize = "off", serialize = "false")]
    None,
    Mentions,
    #[strum(to_string = "all", serialize = "true")]
    All,
}

pub(super) struct Manners {
    pub(super) bots: Bots,
    /// Whether it remembers the talk that was not for it.
    pub(super) listens: bool,
    require_mention: bool,
    patterns: Vec<Regex>,
    only: Vec<String>,
    ignored: Vec<String>,
    free: Vec<String>,
    /// Since a person last spoke.
    bot_turns: DashMap<Address, u8>,
}

impl Manners {
    pub(super) fn from_config(section: &PlatformConfig, connector: &Connector) -> Self {
        let variable = |key: &str| platforms::variable(connector, key);
        let lists = |keys: &[&str]| -> Vec<String> {
            keys.iter()
                .flat_map(|key| section.get::<Vec<String>>(key, Some(&variable(key))).unwrap_or_default())
                .collect()
        };
        let patterns = section.node("mention_patterns").items().into_iter().filter_map(|item| {
            let built = RegexBuilder::new(&item.value::<String>()?).case_insensitive(true).build();
            built.inspect_err(|error| item.reject("", format!("is not a regular expression: {error}"))).ok()
        });
        Self {
            bots: section.choice("allow_bots", Some(&variable("allow_bots"))).unwrap_or(Bots::None),
            listens: section.get("history_backfill", Some(&variable("history_backfill"))).unwrap_or(true),
            require_mention: section
                .get("require_mention", Some(&variable("require_mention")))
                .unwrap_or(true),
            patterns: patterns.collect(),
            only: lists(&["allowed_channels", "allowed_chats", "allowed_rooms"]),
            ignored: lists(&["ignored_channels", "ignored_threads"]),
            free: lists(&["free_response_channels", "free_response_chats", "free_response_rooms"]),
            bot_turns: DashMap::new(),
        }
    }

    pub(super) fn attends(&self, group: &Address) -> bool {
        (self.only.is_empty() || names(&self.only, group)) && !names(&self.ignored, group)
    }

    pub(super) fn is_called(&self, post: &Post) -> bool {
        post.addressed || self.patterns.iter().any(|pattern| pattern.is_match(&post.text))
    }

    pub(super) fn answers_everything(&self, group: &Address) -> bool {
        !self.require_mention || names(&self.free, group)
    }

    pub(super) fn has_had_enough_of_bots(&self, address: &Address) -> bool {
        self.bot_turns.get(address).is_some_and(|turns| *turns >= MOST_BOT_TURNS)
    }

    pub(super) fn count_speaker(&self, address: &Address, is_bot: bool) {
        if !is_bot {
            self.bot_turns.remove(address);
            return;
        }
        if self.bot_turns.len() >= MOST_CHATS_WITH_BOTS {
            self.bot_turns.clear();
        }
        let mut turns = self.bot_turns.entry(address.clone()).or_default();
        *turns = turns.saturating_add(1);
    }
}

fn names(list: &[String], address: &Address) -> bool {
    let thread = address.thread.as_ref().map(|thread| thread.as_str());
    list.iter().any(|name| name == "*" || name == address.chat.as_str() || Some(name.as_str()) == thread)
}
