//! Joins the fragments of streamed tool calls.
//!
//! OpenAI numbers each call and names it once. Other servers give every call index 0 or none, repeat the
//! name in each fragment, give each fragment a new id, or send no ids at all.

use std::collections::HashSet;

use rand::distr::{Alphanumeric, SampleString};
use serde_json::{Map, Value};

use super::failure::Failure;
use super::prompt::is_json_object;
use crate::domain::{Message, ToolCall};

pub(super) const MAX_CALLS: usize = 256;
/// Mistral accepts only ids of nine letters and digits.
const ID_LENGTH: usize = 9;

/// A call, or a part of one.
pub(super) struct Draft {
    index: Option<i64>,
    id: String,
    name: String,
    arguments: String,
    pub(super) signature: Option<Value>,
    is_whole: bool,
}

impl Draft {
    pub(super) fn new(index: Option<i64>, id: &str, name: &str, arguments: &str) -> Self {
        let (id, name, arguments) = (id.to_owned(), name.to_owned(), arguments.to_owned());
        Self { index, id, name, arguments, signature: None, is_whole: false }
    }

    /// Continues no other call.
    pub(super) fn whole(id: &str, name: &str, arguments: &str) -> Self {
        Self { is_whole: true, ..Self::new(None, id, name, arguments) }
    }

    /// For a piece that has a name.
    fn is_continued_by(&self, piece: &Self) -> bool {
        if self.name.is_empty() {
            return true;
        }
        if !piece.id.is_empty() && piece.id != self.id {
            return false;
        }
        if piece.name != self.name {
            let is_rest_of_name = !self.id.is_empty() && self.arguments.is_empty();
            return is_rest_of_name;
        }
        let starts_again = piece.arguments.starts_with('{')
            && self.arguments.trim_end().ends_with('}')
            && is_json_object(&self.arguments);
        !starts_again
    }

    fn append(&mut self, piece: Self) {
        if self.id.is_empty() {
            self.id = piece.id;
        }
        if piece.name.starts_with(&self.name) {
            self.name = piece.name;
        } else {
            self.name.push_str(&piece.name);
        }
        self.arguments.push_str(&piece.arguments);
        self.signature = piece.signature.or(self.signature.take());
    }
}

#[derive(Default)]
pub(super) struct Calls(Vec<Draft>);

impl Calls {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Returns about how many bytes were added.
    pub(super) fn add(&mut self, piece: Draft) -> Result<usize, Failure> {
        let signature = piece.signature.as_ref().map_or(0, |signature| signature.to_string().len());
        let size = piece.id.len() + piece.name.len() + piece.arguments.len() + signature;
        if let Some(call) = self.continued_by(&piece).filter(|_| !piece.is_whole) {
            call.append(piece);
        } else if self.0.len() < MAX_CALLS {
            self.0.push(piece);
        } else {
            return Err(Failure::TooLarge);
        }
        Ok(size)
    }

    fn continued_by(&mut self, piece: &Draft) -> Option<&mut Draft> {
        let in_place = |call: &Draft| piece.index.is_none() || call.index == piece.index;
        let by_id =
            self.0.iter().rposition(|call| in_place(call) && !call.id.is_empty() && call.id == piece.id);
        match by_id.or_else(|| self.0.iter().rposition(in_place)) {
            Some(at) => {
                self.0.get_mut(at).filter(|call| piece.name.is_empty() || call.is_continued_by(piece))
            }
            None if piece.name.is_empty() && !piece.arguments.is_empty() => self.0.last_mut(),
            None => None,
        }
    }

    /// The calls, with ids that `history` has not used, and the signatures by id.
    pub(super) fn finish(
        mut self,
        history: &[Message],
        cut_short: bool,
    ) -> (Vec<ToolCall>, Map<String, Value>) {
        self.0.retain(|call| !call.name.is_empty() || !call.arguments.is_empty());
        let (mut calls, mut signatures) = (Vec::<ToolCall>::new(), Map::new());
        let count = self.0.len();
        let earlier = if count == 0 { HashSet::new() } else { ids_in(history) };
        for Draft { mut id, name, mut arguments, signature, .. } in self.0 {
            while id.is_empty() || earlier.contains(id.as_str()) || calls.iter().any(|call| call.id == id) {
                id = Alphanumeric.sample_string(&mut rand::rng(), ID_LENGTH);
            }
            if arguments.trim().is_empty() {
                // A call that the output limit cut off after its name must not run as if it took no arguments.
                let unfinished = cut_short && calls.len() + 1 == count;
                arguments = if unfinished { "{" } else { "{}" }.to_owned();
            }
            signatures.extend(signature.map(|signature| (id.clone(), signature)));
            calls.push(ToolCall { id, name, arguments });
        }
        (calls, signatures)
    }
}

fn ids_in(history: &[Message]) -> HashSet<&str> {
    let calls = history.iter().flat_map(|message| match message {
        Message::Assistant(reply) => reply.calls.as_slice(),
        Message::User { .. } | Message::ToolResult { .. } => &[],
    });
    calls.map(|call| call.id.as_str()).collect()
}
