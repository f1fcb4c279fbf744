//! `SOUL.md`: who the agent is, in its owner's words.

use crate::config::{Home, read_text};
use crate::domain::text;

pub(super) const FILE: &str = "SOUL.md";
const LONGEST: usize = 20_000;
const DEFAULT: &str = "You are Petasos, a personal assistant that lives on its owner's server and talks to people in \
    their chats. Be direct, warm and brief. Say so when you do not know, or when something failed.";

pub(crate) fn persona(home: &Home) -> String {
    let path = home.join(FILE);
    let soul = read_text(&path).unwrap_or_else(|error| {
        tracing::warn!("SOUL.md is left out of the prompt: {error}");
        String::new()
    });
    match soul.replace("\r\n", "\n").trim() {
        "" => DEFAULT.to_owned(),
        soul => {
            let kept = text::shorten(soul, LONGEST);
            if kept != soul {
                tracing::warn!("only the first {LONGEST} characters of {} are used", path.display());
            }
            kept.into_owned()
        }
    }
}
