//! The values that must not reach a log, a chat or the model.

use std::borrow::Cow;
use std::collections::{BTreeSet, VecDeque};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::RwLock;
use url::Url;

pub(super) const MASK: &str = "[masked-secret]";
/// Shorter values, such as `none` and `ollama`, are placeholders that also occur in ordinary text.
const MIN_BYTES: usize = 8;
/// Less of a secret's start gives nothing away, and is often the end of an ordinary word.
const LEAST_TELLING_BYTES: usize = 4;
const MOST_PASSING: usize = 128;

const SECRET_WORDS: &str = "authorization cookie credential credentials keys pass passphrase passwd pat";
/// A name that ends in one of these is about a secret, and does not hold it.
const ABOUT_WORDS: &str = "dir env field file header id limit mode name path policy strategies type url";

/// Clones share one set, so a secret that is added late is masked everywhere.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Arc<RwLock<Known>>);

#[derive(Clone, Default)]
struct Known {
    lasting: BTreeSet<Box<str>>,
    /// The most recently added last.
    passing: VecDeque<Box<str>>,
}

impl Secrets {
    pub(crate) fn add(&self, value: &str) {
        self.0.write().lasting.extend(spellings(value));
    }

    /// For a token that is renewed again and again. It is masked until many others have been added since.
    pub(crate) fn add_passing(&self, value: &str) {
        self.0.write().pass(spellings(value));
    }

    /// Adds a named value if its name says that it is secret, and the password of any URL.
    pub(super) fn add_if_secret(&self, name: &str, value: &str) {
        let is_key_file = || value.starts_with("~/") || (value.starts_with('/') && Path::new(value).exists());
        if names_a_secret(name) && !is_key_file() {
            self.add(value);
        }
        if value.contains('@')
            && let Some(password) = Url::parse(value).ok().as_ref().and_then(Url::password)
        {
            self.add(password);
        }
    }

    /// Whether a value belongs in `.env`: by its name, or as a URL with a password or a key in it.
    pub(crate) fn is_secret(name: &str, value: &str) -> bool {
        let has_key =
            |url: Url| url.password().is_some() || url.query_pairs().any(|(name, _)| names_a_secret(&name));
        names_a_secret(name) || Url::parse(value).is_ok_and(has_key)
    }

    pub(crate) fn absorb(&self, other: &Secrets) {
        // Copied first, because `other` may be a clone of `self`.
        let theirs = other.0.read().clone();
        let mut ours = self.0.write();
        ours.lasting.extend(theirs.lasting);
        ours.pass(theirs.passing);
    }

    pub(crate) fn mask<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let mut spans = Vec::new();
        let known = self.0.read();
        for secret in known.lasting.iter().chain(&known.passing).filter(|secret| text.contains(&***secret)) {
            spans.extend(text.match_indices(&**secret).map(|(start, _)| (start, start + secret.len())));
        }
        if spans.is_empty() {
            return Cow::Borrowed(text);
        }
        // Secrets may overlap, and replacing them in turn would leave a part of the second.
        spans.sort_unstable();
        let mut masked = String::with_capacity(text.len());
        let mut done = 0;
        for (start, end) in spans {
            if start >= done {
                masked.push_str(&text[done..start]);
                masked.push_str(MASK);
            }
            done = done.max(end);
        }
        masked.push_str(&text[done..]);
        Cow::Owned(masked)
    }

    /// How many bytes of `text` can be masked now, whatever comes after it.
    pub(crate) fn maskable(&self, text: &str) -> usize {
        let known = self.0.read();
        let mut end = text.len();
        // A whole secret must not be cut either, and it may overlap the start of another.
        loop {
            let crossing = known.lasting.iter().chain(&known.passing).filter_map(|secret| {
                ((end + 1).saturating_sub(secret.len())..end).find(|start| {
                    text.as_bytes()[*start..].iter().zip(secret.as_bytes()).all(|(ours, its)| ours == its)
                })
            });
            match crossing.min() {
                Some(start) => end = start,
                None => return end,
            }
        }
    }

    /// For a text that was cut short: masks what may be the start of a secret at its end.
    pub(crate) fn mask_cut_end(&self, text: &mut String) {
        let safe = self.maskable(text);
        if text.len() - safe >= LEAST_TELLING_BYTES {
            text.replace_range(safe.., MASK);
        }
    }

    /// Whether `text` holds what [`Self::mask`] leaves behind, so that saving it could destroy a secret.
    pub(crate) fn holds_mask(&self, text: &str) -> bool {
        text.contains(MASK)
    }
}

impl Known {
    fn pass(&mut self, values: impl IntoIterator<Item = Box<str>>) {
        for value in values {
            self.passing.retain(|known| *known != value);
            self.passing.push_back(value);
        }
        self.passing.drain(..self.passing.len().saturating_sub(MOST_PASSING));
    }
}

/// The value and each item of a comma list, also as JSON, URLs and Markdown spell them.
fn spellings(value: &str) -> impl Iterator<Item = Box<str>> {
    let value = value.trim();
    let bare = value.strip_prefix("Bearer ").unwrap_or(value);
    let secrets = bare.split(',').map(str::trim).chain([bare]).filter(|secret| secret.len() >= MIN_BYTES);
    secrets.flat_map(|secret| {
        let json = serde_json::Value::from(secret).to_string();
        let query: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        [secret, &json[1..json.len() - 1], &query, &crate::domain::text::literal(secret)].map(Box::from)
    })
}

impl fmt::Debug for Secrets {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Secrets").finish_non_exhaustive()
    }
}

fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let among = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    let words = || name.split(|c: char| !c.is_ascii_alphabetic());
    let is_secret = |word: &str| {
        among(SECRET_WORDS, word)
            || ["key", "password", "secret", "token"].iter().any(|end| word.ends_with(end))
    };
    words().any(is_secret) && !words().next_back().is_some_and(|last| among(ABOUT_WORDS, last))
}
