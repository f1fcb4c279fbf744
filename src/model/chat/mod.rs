//! The OpenAI Chat Completions transport, with the habits of the servers that imitate it.

mod reasoning;
mod request;
mod response;
#[cfg(test)]
mod tests;

pub(super) use self::reasoning::Reasoning;
pub(crate) use self::reasoning::readable_reasoning;
pub(super) use self::response::{add_chunk, add_whole};
use super::failure::Failure;
use super::http::{Answer, Key};
use super::prompt::Prompt;

pub(super) const PATH: &str = "/chat/completions";

pub(super) async fn send(prompt: &Prompt<'_>, key: &Key) -> Result<Answer, Failure> {
    prompt.model.server.post(PATH, key, &request::Body::new(prompt)).await
}
