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

    /// Of a thread that is private, or may be.
    pub(crate) fn thread(address: &Address) -> Self {
        Self::new(format_args!("group:{address}"))
    }

    /// Of one prompt in one batch. It is erased once the prompt has its result.
    pub(crate) fn batch(run: u64, prompt: impl std::fmt::Display) -> Self {
        Self::new(format_args!("batch:{run:x}:{prompt}"))
    }

    pub(crate) fn is_batch(&self) -> bool {
        self.as_str().starts_with("batch:")
    }

    pub(crate) fn is_group(&self) -> bool {
        self.as_str().starts_with("group:")
    }

    pub(crate) fn is_personal(&self) -> bool {
        self.as_str().starts_with("person:")
    }
}

/// One account on one platform, written `telegram:7`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Handle {
    pub(crate) platform: Platform,
    pub(crate) user: UserId,
}

impl Handle {
    /// The scope that it has while it is neither linked nor an owner's.
    pub(crate) fn scope(&self) -> Scope {
        Scope::person(&self.platform, &self.user)
    }

    pub(crate) fn file_name(&self) -> String {
        self.to_string().chars().take(64).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect()
    }
}

impl std::fmt::Display for Handle {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}:{}", self.platform, self.user)
    }
}

impl Serialize for Handle {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl std::str::FromStr for Handle {
    type Err = &'static str;

    fn from_str(written: &str) -> Result<Self, Self::Err> {
        let is_odd = |c: char| c.is_whitespace() || c.is_control() || c == '*';
        match written.split_once(':').map(|(platform, user)| (platform.trim(), user.trim())) {
            Some((platform, user)) if (1..=300).contains(&user.len()) && !user.contains(is_odd) => {
                Ok(Self { platform: Platform::new(platform.to_lowercase()), user: UserId::new(user) })
            }
            _ => Err("write a platform and a user id, as in telegram:7"),
        }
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

    pub(crate) fn account(&self) -> Handle {
        Handle { platform: self.platform.clone(), user: self.id.clone() }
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

    /// Of a group. A private thread has fewer readers than its channel, so it is a scope of its own.
    pub(crate) fn group_scope(&self) -> Scope {
        match self.kind {
            ChatKind::PrivateThread => Scope::thread(&self.address),
            _ => Scope::group(&self.address),
        }
    }
}
