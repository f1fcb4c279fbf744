//! What a mail's header says about its place in a conversation.

use mail_parser::{HeaderValue, Message};
use petasos_adapter::ThreadId;
use sha2::{Digest, Sha256};

/// Begins the Message-ID of an answer, and is followed by its thread. So a reply finds its
/// conversation even where a client keeps no `References`.
pub(crate) const ANSWER_PREFIX: &str = "petasos.";
const MAX_REFERENCES: usize = 20;

/// What an answer takes from the mail that it answers.
#[derive(Clone, Default)]
pub(crate) struct Parent {
    pub(crate) subject: String,
    /// Oldest first, and ending with that mail's own id.
    pub(crate) references: Vec<String>,
}

pub(crate) struct Head {
    pub(crate) sender: String,
    /// The same for every copy of this mail. Without `has_id`, also for others with the same header.
    pub(crate) key: String,
    pub(crate) has_id: bool,
    pub(crate) thread: ThreadId,
    pub(crate) is_reply: bool,
    /// It follows one of our answers, so the conversation already holds what it quotes.
    pub(crate) continues: bool,
    pub(crate) parent: Parent,
}

impl Head {
    pub(crate) fn new(mail: &Message<'_>, sender: String) -> Self {
        let mut references = ids(mail.references());
        let answered = ids(mail.in_reply_to()).into_iter().next();
        references.extend(answered.filter(|id| !references.contains(id)));
        let ours = references.iter().rev().find_map(|id| {
            Some(ThreadId::new(id.strip_prefix(ANSWER_PREFIX)?.split('.').next().filter(|id| is_digest(id))?))
        });
        let (is_reply, continues) = (!references.is_empty(), ours.is_some());

        let own = mail.message_id().filter(|id| is_id(id));
        let key = digest(&[sender.as_bytes(), b" ", own.map_or(&mail.raw_message, str::as_bytes)].concat());
        references.extend(own.map(str::to_owned));
        let root = references.first().unwrap_or(&key);
        let thread = ours.unwrap_or_else(|| ThreadId::new(digest(root.as_bytes())));
        if references.len() > MAX_REFERENCES {
            references.drain(1..=references.len() - MAX_REFERENCES);
        }
        let parent = Parent { subject: one_line(mail.subject().unwrap_or_default(), 500), references };
        Self { sender, key, has_id: own.is_some(), thread, is_reply, continues, parent }
    }

    pub(crate) fn is_forward(&self) -> bool {
        let prefix = self.parent.subject.split_once(':').map(|(prefix, _)| prefix.trim().to_lowercase());
        matches!(prefix.as_deref(), Some("fw" | "fwd" | "wg" | "tr" | "rv" | "enc" | "转发"))
    }
}

fn ids(value: &HeaderValue<'_>) -> Vec<String> {
    let all = value.as_text_list().unwrap_or_default().iter();
    all.filter(|id| is_id(id)).map(ToString::to_string).collect()
}

/// Whether it can be written into a header as it is.
fn is_id(id: &str) -> bool {
    (1..=250).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic() && !b"<>".contains(&byte))
}

pub(crate) fn one_line(text: &str, limit: usize) -> String {
    let letters = text.chars().map(|letter| if letter.is_control() { ' ' } else { letter });
    letters.take(limit).collect::<String>().trim().to_owned()
}

pub(crate) fn digest(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..10])
}

pub(crate) fn is_digest(text: &str) -> bool {
    text.len() == 20 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
