//! Who is speaking, what they may do, and whose data a turn may touch.

use petasos_adapter::{Address, ChatKind, MessageId, Platform, UserId, text_id};
use serde::{Deserialize, Serialize};

/// Ordered by trust.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Role {
    Guest,
    Member,
    Owner,
}

text_id!(
    /// Whose a session, file or cost is. Nothing crosses from one scope to another.
    pub(crate) Scope
);

impl Scope {
    /// Shared by all owners and the terminal.
    pub(crate) fn owner() -> Self {
        Self::new("owner")
    }

    pub(crate) fn person(platform: &Platform, user: &UserId) -> Self {
        Self::new(format_args!("person:{platform}:{user}"))
    }

    pub(crate) fn group(address: &Address) -> Self {
        Self::new(format_args!("group:{}:{}", address.platform, address.chat))
    }

    pub(crate) fn is_group(&self) -> bool {
        self.as_str().starts_with("group:")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Speaker {
    pub(crate) platform: Platform,
    pub(crate) id: UserId,
    pub(crate) name: String,
    pub(crate) role: Role,
    pub(crate) is_bot: bool,
    /// The platform's own role ids, where it has them.
    pub(crate) platform_roles: Vec<String>,
}

impl Speaker {
    /// Whoever has a shell on the machine.
    pub(crate) fn terminal() -> Self {
        Self {
            platform: Platform::new("cli"),
            id: UserId::new("local"),
            name: "Owner".to_owned(),
            role: Role::Owner,
            is_bot: false,
            platform_roles: Vec::new(),
        }
    }

    /// As written in `access.roles`, such as `telegram:7`.
    pub(crate) fn handle(&self) -> String {
        format!("{}:{}", self.platform, self.id)
    }
}

/// The chat message that a turn or command answers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) address: Address,
    pub(crate) kind: ChatKind,
    pub(crate) chat_name: Option<String>,
    pub(crate) message: MessageId,
}

impl Origin {
    pub(crate) fn is_group(&self) -> bool {
        self.kind != ChatKind::Dm
    }
}
