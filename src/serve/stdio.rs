//! JSON-RPC with the program that started us, on stdin and stdout.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::{BufReader, Stdin, Stdout};
use tokio::sync::Mutex;

use crate::model::json_rpc::{
    self, Fault, INVALID_PARAMS, INVALID_REQUEST, Line, METHOD_NOT_FOUND, Message, PARSE_ERROR,
};

/// Room for several images.
const LONGEST_LINE: usize = 32 << 20;

pub(super) struct Incoming {
    stdin: BufReader<Stdin>,
    peer: Peer,
}

/// Sending waits for the reader, so nothing piles up here.
#[derive(Clone)]
pub(super) struct Peer(Arc<Mutex<Stdout>>);

pub(super) fn open() -> (Incoming, Peer) {
    let peer = Peer(Arc::new(Mutex::new(tokio::io::stdout())));
    (Incoming { stdin: BufReader::with_capacity(64 << 10, tokio::io::stdin()), peer: peer.clone() }, peer)
}

impl Incoming {
    /// Answers what is no message by itself. `None` once stdin is closed. Not safe to cancel.
    pub(super) async fn next(&mut self) -> Option<Message> {
        loop {
            let fault = match self.line().await {
                Line::Message(message) => return Some(message),
                Line::End => return None,
                Line::Blank => continue,
                Line::NotJson => Fault::new(PARSE_ERROR, "this line is not JSON"),
                Line::TooDeep(problem) => Fault::new(PARSE_ERROR, problem),
                Line::Other => Fault::new(INVALID_REQUEST, "send one JSON-RPC object on each line"),
                Line::TooLong => {
                    while self.line().await == Line::TooLong {}
                    Fault::new(INVALID_REQUEST, format!("a message may have {} MiB", LONGEST_LINE >> 20))
                }
            };
            self.peer.answer(Value::Null, Err(fault)).await;
        }
    }

    async fn line(&mut self) -> Line {
        json_rpc::read(&mut self.stdin, LONGEST_LINE).await.unwrap_or(Line::End)
    }
}

impl Peer {
    pub(super) async fn answer(&self, id: Value, outcome: Result<Value, Fault>) {
        self.send(Message::Response { id, outcome }).await;
    }

    /// A peer that is gone has closed our stdin too, and that ends the work.
    pub(super) async fn send(&self, message: Message) {
        json_rpc::write(&mut *self.0.lock().await, message).await.ok();
    }
}

pub(super) fn parameters<T: DeserializeOwned>(params: Value) -> Result<T, Fault> {
    serde_json::from_value(params).map_err(|error| Fault::new(INVALID_PARAMS, error))
}

pub(super) fn no_method(method: &str) -> Fault {
    Fault::new(
        METHOD_NOT_FOUND,
        format!("petasos has no method {}", crate::domain::text::one_line(method, 100)),
    )
}
