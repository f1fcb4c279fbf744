//! Keeps a step's results small: what is too large goes to a file, and leaves a preview.

use std::cmp::Reverse;

use super::{Offer, Registry};
use crate::domain::Envelope;

/// All in characters.
const LARGEST_RESULT: usize = 32_000;
const STEP_BUDGET: usize = 64_000;
const PREVIEW: usize = 3000;

impl Registry {
    /// The largest results go first, until the rest fit.
    pub(crate) fn fit(&self, results: &mut [String], offer: &Offer, envelope: &Envelope) {
        let mut sized: Vec<(usize, &mut String)> =
            results.iter_mut().map(|result| (result.chars().count(), result)).collect();
        sized.sort_by_key(|(size, _)| Reverse(*size));
        let (mut total, share) =
            (sized.iter().map(|(size, _)| size).sum::<usize>(), STEP_BUDGET / sized.len().max(2));
        for (size, result) in sized {
            if size <= PREVIEW || size <= LARGEST_RESULT && total <= STEP_BUDGET {
                break;
            }
            let path = offer.has("read_file").then(|| self.spill(result, envelope)).flatten();
            let (kept, note) = match path {
                Some(path) => (
                    PREVIEW,
                    format!("all {size} characters are in {path}: use read_file or search_files on it"),
                ),
                None => (
                    share.clamp(PREVIEW, size),
                    format!("there were {size} characters: ask for less at once"),
                ),
            };
            *result = ends(result, size, kept, &note);
            total -= size - kept;
        }
    }

    /// About `most` characters of `text`, with the way to the rest.
    pub(crate) fn cut(&self, text: &str, most: usize, offer: &Offer, envelope: &Envelope) -> String {
        let size = text.chars().count();
        if size <= most {
            return text.to_owned();
        }
        let note = match offer.has("read_file").then(|| self.spill(text, envelope)).flatten() {
            Some(path) => format!("all {size} characters are in {path}"),
            None => format!("there were {size} characters"),
        };
        ends(text, size, most, &note)
    }

    fn spill(&self, result: &str, envelope: &Envelope) -> Option<String> {
        let saved = self.bench.sandbox.space(envelope).and_then(|space| space.keep_result(result));
        let path =
            saved.inspect_err(|error| tracing::warn!("could not save a large result: {error}")).ok()?;
        Some(path.display().to_string())
    }
}

/// `kept` characters of `text`, mostly from its start.
fn ends(text: &str, size: usize, kept: usize, note: &str) -> String {
    let head: String = text.chars().take(kept - kept / 3).collect();
    let tail: String = text.chars().skip(size - kept / 3).collect();
    format!("{head}\n[… cut here; {note} …]\n{tail}")
}
