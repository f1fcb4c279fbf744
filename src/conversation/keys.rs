//! Session keys, in Hermes's grammar.

use petasos_adapter::{Address, ChatKind, UserId};

use crate::config::Config;
use crate::domain::SessionKey;

pub(crate) struct KeyRules {
    group_per_user: bool,
    thread_per_user: bool,
}

impl KeyRules {
    pub(crate) fn from_config(config: &Config) -> Self {
        Self {
            group_per_user: config.get("group_sessions_per_user").unwrap_or(true),
            thread_per_user: config.get("thread_sessions_per_user").unwrap_or(false),
        }
    }

    pub(crate) fn key(&self, address: &Address, kind: ChatKind, user: &UserId) -> SessionKey {
        let per_user =
            kind != ChatKind::Dm && self.group_per_user && (address.thread.is_none() || self.thread_per_user);
        let kind = match kind {
            ChatKind::Dm => "dm",
            ChatKind::Group => "group",
            ChatKind::Forum => "forum",
            ChatKind::Channel => "channel",
            ChatKind::Thread | ChatKind::PrivateThread => "thread",
        };
        let mut parts = vec!["agent:main", address.platform.as_str(), kind, address.chat.as_str()];
        parts.extend(address.thread.as_ref().map(|thread| thread.as_str()));
        parts.extend(per_user.then(|| user.as_str()));
        SessionKey::new(parts.join(":"))
    }
}

#[cfg(test)]
mod tests {
    use petasos_adapter::{ChatId, Platform, ThreadId};

    use super::*;

    #[test]
    fn keys_follow_hermes() {
        for (yaml, kind, thread, expected) in [
            ("", ChatKind::Dm, None, "dm:5"),
            ("", ChatKind::Dm, Some(7), "dm:5:7"),
            ("", ChatKind::Group, None, "group:5:9"),
            ("group_sessions_per_user: false", ChatKind::Group, None, "group:5"),
            ("", ChatKind::Forum, Some(7), "forum:5:7"),
            ("thread_sessions_per_user: true", ChatKind::Thread, Some(7), "thread:5:7:9"),
        ] {
            let address = Address {
                platform: Platform::new("telegram"),
                chat: ChatId::new(5),
                thread: thread.map(ThreadId::new),
            };
            let key = KeyRules::from_config(&Config::for_test(yaml, "")).key(&address, kind, &UserId::new(9));
            assert_eq!(key.as_str(), format!("agent:main:telegram:{expected}"));
        }
    }
}
