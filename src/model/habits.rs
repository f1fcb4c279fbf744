//! What a model's name and its provider's row say about how to ask it.

use serde_json::{Value, json};

use super::prompt::{Piece, Turn};
use super::{Effort, Model, Wire};

const TOOL_GUIDANCE: &str = "Saying that you will do something does not do it: make the tool call in the same \
    reply. Look up with a tool whatever you would otherwise guess, and check the result of your work before you \
    report it. End your turn only with the finished result, or with a question that you cannot go on without.";
/// Families that tend to announce a tool call and stop, whoever serves them.
const NEED_GUIDANCE: [&str; 5] = ["gpt-", "codex", "gemini", "gemma", "grok"];
/// Room for an answer whose length the request leaves to the server.
const USUAL_RESERVE: u32 = 8192;
const LEAST_BUDGET: u32 = 1024;

/// The `thinking` field of Anthropic's API, and the effort that goes with it.
#[derive(Default)]
pub(super) struct Thinking {
    pub(super) config: Option<Value>,
    pub(super) effort: Option<Effort>,
}

impl Model {
    /// Words on using tools that this model needs in its system prompt.
    pub(crate) fn guidance(&self) -> Option<&'static str> {
        let name = self.name.to_lowercase();
        (self.provider.needs_tool_guidance || NEED_GUIDANCE.iter().any(|family| name.contains(family)))
            .then_some(TOOL_GUIDANCE)
    }

    /// The tokens of the window that must stay free for the answer.
    pub(crate) fn output_reserve(&self) -> u32 {
        self.output_limit().unwrap_or_else(|| self.within_window(USUAL_RESERVE))
    }

    /// What the request names as the limit. Messages demands one, and Bedrock's own is too low for Claude.
    pub(super) fn output_limit(&self) -> Option<u32> {
        let usual = match (self.wire, self.claude_version()) {
            (Wire::Chat | Wire::Responses, _) | (Wire::Converse, None) => None,
            (_, Some((3, 0))) => Some(4096),
            (_, Some((3, 5)) | None) => Some(8192),
            // Thinking without a budget could use up the usual limit before the answer begins.
            (_, Some(version))
                if version >= (4, 6) && matches!(self.effort, Some(Effort::Xhigh | Effort::Max)) =>
            {
                Some(64_000)
            }
            (_, Some(_)) => Some(32_000),
        };
        self.max_tokens.or(usual.map(|tokens| self.within_window(tokens)))
    }

    fn within_window(&self, tokens: u32) -> u32 {
        self.context_length().map_or(tokens, |window| tokens.min(window / 4).max(1))
    }

    /// `None` for other makers' models. A Claude without a number counts as the newest.
    pub(super) fn claude_version(&self) -> Option<(u8, u8)> {
        let name = self.name.to_lowercase();
        let numbers = name.split_once("claude")?.1.split(|c: char| !c.is_ascii_digit());
        // A date ends the version.
        let mut numbers = numbers.filter(|part| !part.is_empty()).map_while(|part| part.parse().ok()).fuse();
        Some((numbers.next().unwrap_or(u8::MAX), numbers.next().unwrap_or_default()))
    }

    /// From Gemini 3 on, Google refuses a step of tool calls whose first has no signature.
    pub(super) fn demands_signed_calls(&self) -> bool {
        let name = self.name.to_lowercase();
        self.provider.name() == "gemini"
            && !["gemini-1", "gemini-2", "gemma"].iter().any(|old| name.contains(old))
    }

    pub(super) fn thinking(&self, effort: Option<Effort>, turns: &[Turn<'_>]) -> Thinking {
        let Some(effort) = effort else { return Thinking::default() };
        let only = |config| Thinking { config: Some(config), effort: None };
        match (self.claude_version(), effort) {
            // Some of these cannot stop thinking.
            (Some((5.., _)), Effort::None) => Thinking { config: None, effort: Some(Effort::Low) },
            (_, Effort::None) => only(json!({"type": "disabled"})),
            (Some(version), _) if version < (3, 7) => Thinking::default(),
            (Some(version), _) if version >= (4, 6) => {
                let effort = match effort {
                    Effort::Minimal => Effort::Low,
                    Effort::Xhigh if version == (4, 6) => Effort::High,
                    other => other,
                };
                Thinking { config: Some(json!({"type": "adaptive"})), effort: Some(effort) }
            }
            (Some(_), _) if began_without_thinking(turns) => Thinking::default(),
            _ => match budget(effort).min(self.output_reserve() / 4 * 3) {
                ..LEAST_BUDGET => Thinking::default(),
                budget => only(json!({"type": "enabled", "budget_tokens": budget})),
            },
        }
    }
}

fn budget(effort: Effort) -> u32 {
    match effort {
        Effort::None | Effort::Minimal => LEAST_BUDGET,
        Effort::Low => 4000,
        Effort::Medium => 8000,
        Effort::High => 16_000,
        Effort::Xhigh | Effort::Max => u32::MAX,
    }
}

/// With a budget, Claude refuses to go on with a run of tool calls that opened without a thinking block.
fn began_without_thinking(turns: &[Turn<'_>]) -> bool {
    let is_of_run = |turn: &&Turn<'_>| {
        turn.pieces.iter().any(|piece| matches!(piece, Piece::Call(..) | Piece::Result { .. }))
    };
    let opening = turns.iter().rev().take_while(is_of_run).last();
    opening.is_some_and(|turn| !matches!(turn.pieces.first(), Some(Piece::Reasoning(_))))
}
