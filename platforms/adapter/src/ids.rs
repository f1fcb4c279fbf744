//! Names that cannot be swapped. Only the platform's own adapter looks inside them.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Declares a string newtype that is cheap to clone.
#[macro_export]
macro_rules! text_id {
    ($(#[$meta:meta])* $vis:vis $name:ident) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, ::serde::Serialize, ::serde::Deserialize)]
        #[serde(transparent)]
        $vis struct $name(::std::sync::Arc<str>);

        impl $name {
            $vis fn new(text: impl ::std::fmt::Display) -> Self {
                Self(text.to_string().into())
            }

            $vis fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl ::std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                formatter.pad(self.as_str())
            }
        }
    };
}

text_id!(
    /// A platform's lower-case name, as in `config.yaml`.
    pub Platform
);
text_id!(pub AccountId);
text_id!(pub ChatId);
text_id!(pub ThreadId);
text_id!(pub UserId);
text_id!(pub MessageId);
text_id!(
    /// The same for every delivery of one event, and for no other event of the account.
    pub EventKey
);

/// Where a message was written, or is to go.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    pub platform: Platform,
    pub chat: ChatId,
    pub thread: Option<ThreadId>,
}

impl std::fmt::Display for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}:{}", self.platform, self.chat)?;
        self.thread.iter().try_for_each(|thread| write!(formatter, ":{thread}"))
    }
}

/// 24 hexadecimal digits that stand for `text` and do not give it away, as for an [`AccountId`] or a nonce.
pub fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..12])
}
