//! What a turn has to show so far.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::Detail;
use crate::agent::Event;
use crate::config::Secrets;
use crate::domain::{ToolCall, text};

/// More than any platform shows in one message.
const LONGEST_DRAFT: usize = 16_000;
const LISTED_CALLS: usize = 12;
/// An answer that comes all at once needs no preview, however late it comes.
const SETTLES_IN: Duration = Duration::from_millis(300);
const SHORT_TEXT_WAITS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Scene {
    draft: String,
    draft_began: Option<Instant>,
    /// What the model said before its latest tool calls.
    aside: String,
    calls: VecDeque<(String, String)>,
    count: usize,
}

impl Scene {
    pub(super) fn take(&mut self, event: Event, secrets: &Secrets) {
        match event {
            Event::Text(piece) if self.draft.len() < LONGEST_DRAFT => {
                self.draft_began.get_or_insert_with(Instant::now);
                self.draft.push_str(&piece[..piece.floor_char_boundary(LONGEST_DRAFT)]);
            }
            Event::Text(_) | Event::Heard(_) | Event::Result(..) => {}
            Event::Discard => (self.draft, self.draft_began) = (String::new(), None),
            Event::Calls(reply) => {
                self.take(Event::Discard, secrets);
                // Masked first: once cut or escaped, a secret is no longer recognised.
                if !reply.calls.iter().any(is_delegated) {
                    self.aside = text::one_line(&shown(&secrets.mask(&reply.text)), 200);
                }
                let name =
                    |call: &ToolCall| format!("{}{}", if is_delegated(call) { "↳ " } else { "" }, call.name);
                self.count += reply.calls.len();
                self.calls.extend(
                    reply.calls.iter().map(|call| (name(call), secrets.mask(&call.subject()).into_owned())),
                );
                self.calls.drain(..self.calls.len().saturating_sub(LISTED_CALLS));
            }
        }
    }

    pub(super) fn has_called(&self) -> bool {
        self.count > 0
    }

    pub(super) fn is_drafting(&self) -> bool {
        self.draft_began.is_some()
    }

    /// `None` while there is too little to be worth a message.
    pub(super) fn draft(&self, least_length: usize, secrets: &Secrets) -> Option<String> {
        let whole_words = self.draft.trim_end_matches(|c: char| c.is_ascii_graphic());
        // The start of a secret cannot be masked yet.
        let safe = &whole_words[..secrets.maskable(whole_words)];
        let (age, draft) = (self.draft_began?.elapsed(), shown(safe));
        let may_be_silence =
            ["[SILENT]", "NO_REPLY", "MEDIA:"].iter().any(|marker| marker.starts_with(&draft.to_uppercase()));
        let ripe = age >= SHORT_TEXT_WAITS || age >= SETTLES_IN && draft.chars().count() >= least_length;
        (ripe && !may_be_silence).then_some(draft)
    }

    pub(super) fn progress(&self, detail: Detail) -> Option<String> {
        let line = |(tool, subject): &(String, String)| {
            let subject =
                text::one_line(subject, if detail == Detail::Verbose { 200 } else { 60 }).replace('`', "'");
            let subject = if subject.is_empty() { subject } else { format!(" `{subject}`") };
            format!("⚙️ {}{subject}", text::literal(tool))
        };
        let calls = match detail {
            Detail::Off => return None,
            Detail::New if self.count > 1 => format!("{} (step {})", line(self.calls.back()?), self.count),
            Detail::New => line(self.calls.back()?),
            Detail::All | Detail::Verbose => {
                self.calls.iter().map(line).reduce(|all, next| format!("{all}  \n{next}"))?
            }
        };
        Some(if self.aside.is_empty() { calls } else { format!("{}  \n{calls}", text::literal(&self.aside)) })
    }
}

fn is_delegated(call: &ToolCall) -> bool {
    call.id.starts_with(ToolCall::DELEGATED)
}

/// Without the lines that become attachments.
fn shown(text: &str) -> String {
    text.lines().filter(|line| !line.contains("MEDIA:")).collect::<Vec<_>>().join("\n").trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_stops_before_a_secret_of_several_words() {
        let secrets = Secrets::default();
        secrets.add("correct horse battery");
        let draft_began = Some(Instant::now() - SHORT_TEXT_WAITS);
        let scene = Scene { draft: "It is correct horse bat".to_owned(), draft_began, ..Scene::default() };
        assert_eq!(scene.draft(0, &secrets).unwrap(), "It is");
    }
}
