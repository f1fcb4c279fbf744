//! Makes any history one that a provider accepts.

use crate::domain::{Message, ToolCall, ToolError};

/// Gives each call exactly one result, straight after it, and drops stray results. Repairing step by
/// step equals repairing once at the end, so an agent rebuilt from the store sends the same bytes.
pub(crate) fn repair(history: &mut Vec<Message>) {
    let mut messages =
        std::mem::replace(history, Vec::with_capacity(history.len() + 4)).into_iter().peekable();
    while let Some(message) = messages.next() {
        match message {
            Message::ToolResult { .. } => {}
            Message::Assistant(reply) if !reply.calls.is_empty() => {
                let is_result = |next: &Message| matches!(next, Message::ToolResult { .. });
                let mut found: Vec<Message> = std::iter::from_fn(|| messages.next_if(is_result)).collect();
                let results: Vec<Message> =
                    reply.calls.iter().map(|call| take_result(call, &mut found)).collect();
                history.push(Message::Assistant(reply));
                history.extend(results);
            }
            message => history.push(message),
        }
    }
}

fn take_result(call: &ToolCall, found: &mut Vec<Message>) -> Message {
    match found
        .iter()
        .position(|result| matches!(result, Message::ToolResult { call_id, .. } if *call_id == call.id))
    {
        Some(position) => found.remove(position),
        None => result(call, interrupted()),
    }
}

pub(super) fn result(call: &ToolCall, text: String) -> Message {
    Message::ToolResult { call_id: call.id.clone(), tool: call.name.clone(), text }
}

pub(super) fn interrupted() -> String {
    ToolError::result_for(ToolError::Interrupted)
}

pub(super) fn weight(message: &Message) -> usize {
    size_of::<Message>()
        + match message {
            Message::User { text, .. } | Message::ToolResult { text, .. } => text.len(),
            Message::Assistant(reply) => {
                reply.text.len() + reply.calls.iter().map(|call| call.arguments.len()).sum::<usize>()
            }
        }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::domain::Reply;

    fn call(id: u8) -> ToolCall {
        ToolCall { id: id.to_string(), name: "todo".to_owned(), arguments: "{}".to_owned() }
    }

    fn any_message() -> impl Strategy<Value = Message> {
        prop_oneof![
            "[a-z]{1,3}".prop_map(Message::user),
            (0..4u8).prop_map(|id| result(&call(id), format!("result {id}"))),
            (0..4u8).prop_map(|calls| Message::Assistant(Reply {
                calls: (0..calls).map(call).collect(),
                ..Reply::default()
            })),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_call_has_its_one_result(mut history in prop::collection::vec(any_message(), 0..12)) {
            repair(&mut history);
            let mut owed = Vec::new();
            for message in &history {
                match message {
                    Message::ToolResult { call_id, .. } => prop_assert_eq!(owed.pop(), Some(call_id)),
                    _ => prop_assert!(owed.is_empty()),
                }
                if let Message::Assistant(reply) = message {
                    owed = reply.calls.iter().rev().map(|call| &call.id).collect();
                }
            }
            prop_assert!(owed.is_empty());
        }

        #[test]
        fn early_repairs_change_nothing(
            start in prop::collection::vec(any_message(), 0..8),
            rest in prop::collection::vec(any_message(), 0..8),
        ) {
            let rest = [vec![Message::user("next")], rest].concat();
            let mut at_once = [start.clone(), rest.clone()].concat();
            repair(&mut at_once);
            let mut stepwise = start;
            repair(&mut stepwise);
            stepwise.extend(rest);
            repair(&mut stepwise);
            prop_assert_eq!(stepwise, at_once);
        }
    }
}
