//! JSON-RPC 2.0 with one message on each line, for either end of a pipe. Knows no method.

use std::io;

use serde_json::{Value, json};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::domain::TooDeep;

pub(crate) const PARSE_ERROR: i64 = -32700;
pub(crate) const INVALID_REQUEST: i64 = -32600;
pub(crate) const METHOD_NOT_FOUND: i64 = -32601;
pub(crate) const INVALID_PARAMS: i64 = -32602;
pub(crate) const INTERNAL_ERROR: i64 = -32603;

#[derive(Debug, PartialEq)]
pub(crate) enum Message {
    Request { id: Value, method: String, params: Value },
    Notification { method: String, params: Value },
    Response { id: Value, outcome: Result<Value, Fault> },
}

#[derive(Debug, PartialEq)]
pub(crate) struct Fault {
    pub(crate) code: i64,
    pub(crate) message: String,
    pub(crate) data: Value,
}

impl Fault {
    pub(crate) fn new(code: i64, message: impl ToString) -> Self {
        Self { code, message: message.to_string(), data: Value::Null }
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Line {
    Message(Message),
    Blank,
    NotJson,
    TooDeep(TooDeep),
    /// JSON, but no message.
    Other,
    /// The rest of it is unread.
    TooLong,
    End,
}

pub(crate) async fn read(from: &mut (impl AsyncBufRead + Unpin), most_bytes: usize) -> io::Result<Line> {
    let mut line = Vec::new();
    Ok(match from.take(most_bytes as u64 + 1).read_until(b'\n', &mut line).await? {
        0 => Line::End,
        length if length > most_bytes && !line.ends_with(b"\n") => Line::TooLong,
        _ if line.trim_ascii().is_empty() => Line::Blank,
        _ => match serde_json::from_slice(&line) {
            Ok(json) => parse(json).map_or(Line::Other, Line::Message),
            Err(_) => TooDeep::find(&line).map_or(Line::NotJson, Line::TooDeep),
        },
    })
}

fn parse(json: Value) -> Option<Message> {
    let Value::Object(mut fields) = json else { return None };
    let params = fields.remove("params").unwrap_or_default();
    match (fields.remove("id"), fields.remove("method")) {
        (Some(id), Some(Value::String(method))) => Some(Message::Request { id, method, params }),
        (None, Some(Value::String(method))) => Some(Message::Notification { method, params }),
        (Some(id), None) => {
            let outcome = match fields.remove("error").filter(|error| !error.is_null()) {
                None => Ok(fields.remove("result")?),
                Some(error) => Err(Fault {
                    code: error["code"].as_i64().unwrap_or_default(),
                    message: error["message"].as_str().unwrap_or_default().to_owned(),
                    data: error["data"].clone(),
                }),
            };
            Some(Message::Response { id, outcome })
        }
        _ => None,
    }
}

pub(crate) async fn write(to: &mut (impl AsyncWrite + Unpin), message: Message) -> io::Result<()> {
    let mut json = match message {
        Message::Request { id, method, params } => json!({"id": id, "method": method, "params": params}),
        Message::Notification { method, params } => json!({"method": method, "params": params}),
        Message::Response { id, outcome: Ok(result) } => json!({"id": id, "result": result}),
        Message::Response { id, outcome: Err(Fault { code, message, data }) } => {
            json!({"id": id, "error": {"code": code, "message": message, "data": data}})
        }
    };
    json["jsonrpc"] = "2.0".into();
    to.write_all(format!("{json}\n").as_bytes()).await?;
    to.flush().await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_message_is_one_line_and_other_lines_are_told_apart() {
        let message = || Message::Request { id: "a".into(), method: "m".into(), params: json!(["x\ny"]) };
        let mut bytes = b"Welcome\r\n{\"id\":1}\n".to_vec();
        write(&mut bytes, message()).await.unwrap();
        bytes.extend([b'x'; 101]);
        let mut from = bytes.as_slice();
        for line in [Line::NotJson, Line::Other, Line::Message(message()), Line::TooLong, Line::End] {
            assert_eq!(read(&mut from, 100).await.unwrap(), line);
        }
    }
}
