//! QQ's four kinds of chat. Their ids look alike and their routes differ, so a chat's id says its kind.

use std::fmt::{self, Display, Formatter};

#[derive(Clone, Copy)]
pub(crate) enum Chat<'a> {
    /// Named by the person's own id, with no prefix.
    Private(&'a str),
    Group(&'a str),
    Channel(&'a str),
    /// A private chat with a member of a guild.
    Direct(&'a str),
}

impl<'a> Chat<'a> {
    pub(crate) fn read(written: &'a str) -> Self {
        match written.split_once('-') {
            Some(("group", id)) => Self::Group(id),
            Some(("channel", id)) => Self::Channel(id),
            Some(("direct", id)) => Self::Direct(id),
            _ => Self::Private(written),
        }
    }

    pub(crate) fn is_well_formed(self) -> bool {
        match self {
            Self::Private(id) | Self::Group(id) => {
                id.len() == 32 && id.bytes().all(|b| b.is_ascii_hexdigit())
            }
            Self::Channel(id) | Self::Direct(id) => id.parse::<u64>().is_ok(),
        }
    }

    /// Guilds have an older API, without sequence numbers or uploads.
    pub(crate) fn in_guild(self) -> bool {
        matches!(self, Self::Channel(_) | Self::Direct(_))
    }

    /// For how many seconds a message here can be answered.
    pub(crate) fn reply_time(self) -> i64 {
        if matches!(self, Self::Private(_)) { 3600 } else { 300 }
    }

    pub(crate) fn route(self, last: &'a str) -> Vec<&'a str> {
        match self {
            Self::Private(id) => vec!["v2", "users", id, last],
            Self::Group(id) => vec!["v2", "groups", id, last],
            Self::Channel(id) => vec!["channels", id, last],
            Self::Direct(id) => vec!["dms", id, last],
        }
    }
}

impl Display for Chat<'_> {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Private(id) => formatter.write_str(id),
            Self::Group(id) => write!(formatter, "group-{id}"),
            Self::Channel(id) => write!(formatter, "channel-{id}"),
            Self::Direct(id) => write!(formatter, "direct-{id}"),
        }
    }
}
