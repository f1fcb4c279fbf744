//! Rough sizes in tokens. No tokenizer is at hand for most models, so real usage corrects them.

use super::Agent;
use crate::domain::{Message, Reply};
use crate::model::Request;

const PER_MESSAGE: usize = 6;
const PER_IMAGE: usize = 1200;

/// At 3.5 bytes each, which is a little high for English and about right for code and Chinese.
pub(super) fn tokens(bytes: usize) -> usize {
    (bytes * 2).div_ceil(7)
}

pub(super) fn bytes(tokens: usize) -> usize {
    tokens.saturating_mul(7) / 2
}

pub(super) fn of_reply(reply: &Reply) -> usize {
    let calls = reply.calls.iter().map(|call| call.id.len() + call.name.len() + call.arguments.len());
    PER_MESSAGE * (1 + reply.calls.len()) + tokens(reply.text.len() + calls.sum::<usize>())
}

pub(super) fn of_message(message: &Message) -> usize {
    match message {
        Message::User { text, images } => PER_MESSAGE + tokens(text.len()) + PER_IMAGE * images.len(),
        Message::ToolResult { call_id, text, .. } => PER_MESSAGE + tokens(call_id.len() + text.len()),
        Message::Assistant(reply) => of_reply(reply),
    }
}

/// Of a side call, which is small.
pub(super) fn of_request(request: &Request) -> usize {
    let tools = request.tools.iter().map(|tool| tool.description.len() + tool.parameters.to_string().len());
    tokens(request.system.len() + tools.sum::<usize>())
        + request.messages.iter().map(of_message).sum::<usize>()
}

/// A request whose real size is known.
#[derive(Clone, Copy)]
pub(super) struct Measured {
    pub(super) rough: usize,
    pub(super) real: usize,
}

impl Agent {
    /// The system prompt, the tools and the prefill messages.
    pub(super) fn fixed_size(&self) -> usize {
        tokens(self.system.len() + self.offer.bytes) + self.prefill_size
    }

    pub(super) fn rough_size(&self) -> usize {
        self.fixed_size() + self.history.iter().map(of_message).sum::<usize>()
    }

    /// Of the next request. Real usage only ever raises it: some servers report what was left after they
    /// cut the prompt.
    pub(crate) fn size(&self) -> usize {
        let rough = self.rough_size();
        self.measured.map_or(rough, |last| rough.max(rough.saturating_mul(last.real) / last.rough.max(1)))
    }
}
