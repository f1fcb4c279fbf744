//! How events travel: as frames of `pbbp2.proto` on the long connection, or sealed for a webhook.

use std::collections::BTreeMap;

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeEncrypt, KeyIvInit};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio_tungstenite::tungstenite::Message;

use super::{Feishu, State};
use crate::harness::net::Socket;
use crate::harness::stretched;

pub const VERIFICATION_TOKEN: &str = "fake0verification0token";
pub const ENCRYPT_KEY: &str = "fake0encrypt0key0of0feishu";
pub(super) const SERVICE: u64 = 33;
const FRAGMENT: usize = 1000;

/// The headers and the body of a webhook request, for an app that has an Encrypt Key.
pub fn seal(event: &Value, key: &str) -> ([(&'static str, String); 3], String) {
    let iv = *b"sixteen bytes iv";
    let cipher = cbc::Encryptor::<aes::Aes256>::new_from_slices(&Sha256::digest(key), &iv).unwrap();
    let sealed = [&iv[..], &cipher.encrypt_padded_vec::<Pkcs7>(event.to_string().as_bytes())].concat();
    let body = json!({"encrypt": BASE64_STANDARD.encode(sealed)}).to_string();
    let (time, nonce) = (chrono::Utc::now().timestamp().to_string(), "4711".to_owned());
    let digest = Sha256::digest(format!("{time}{nonce}{key}{body}"));
    let signature = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    (
        [
            ("X-Lark-Request-Timestamp", time),
            ("X-Lark-Request-Nonce", nonce),
            ("X-Lark-Signature", signature),
        ],
        body,
    )
}

fn varint(number: u64) -> Vec<u8> {
    if number < 128 { vec![number as u8] } else { [vec![number as u8 | 128], varint(number >> 7)].concat() }
}

fn delimited(tag: u8, bytes: &[u8]) -> Vec<u8> {
    [&[tag << 3 | 2], &varint(bytes.len() as u64)[..], bytes].concat()
}

fn frame(method: u64, headers: &[(&str, &str)], payload: &[u8]) -> Vec<u8> {
    let numbers =
        [(1, 5), (2, 6), (3, SERVICE), (4, method)].map(|(tag, it)| [vec![tag << 3], varint(it)].concat());
    let header = |(key, value): &(&str, &str)| {
        delimited(5, &[delimited(1, key.as_bytes()), delimited(2, value.as_bytes())].concat())
    };
    numbers.into_iter().chain(headers.iter().map(header)).chain([delimited(8, payload)]).flatten().collect()
}

/// Each field's tag, its number or length, and its bytes.
fn fields(mut bytes: &[u8]) -> Option<Vec<(u8, u64, &[u8])>> {
    let mut found = Vec::new();
    while let Some((key, rest)) = bytes.split_first() {
        let (digits, rest) = rest.split_at(rest.iter().position(|byte| *byte < 128)? + 1);
        let number = digits.iter().rev().fold(0, |sum, digit| sum << 7 | u64::from(digit & 127));
        let (value, rest) = rest.split_at_checked(if key & 7 == 2 { number as usize } else { 0 })?;
        found.push((key >> 3, number, value));
        bytes = rest;
    }
    Some(found)
}

impl State {
    pub(super) fn push(&mut self, event: Value) {
        self.deliveries += 1;
        let (size, fragment) = self.next_sizes.take().unwrap_or((0, FRAGMENT));
        self.deliver(self.deliveries, stretched(event.to_string(), size).as_bytes(), fragment);
        self.unacknowledged.insert(self.deliveries, event);
    }

    /// Fragments come last first.
    fn deliver(&self, id: usize, payload: &[u8], fragment: usize) {
        for (index, part) in payload.chunks(fragment).enumerate().rev() {
            self.fragment(id, index, payload.len().div_ceil(fragment), part);
        }
    }

    fn fragment(&self, id: usize, index: usize, count: usize, part: &[u8]) {
        let [id, seq, sum] = [id, index, count].map(|number| number.to_string());
        let headers =
            [("type", "event"), ("message_id", &id), ("sum", &sum), ("seq", &seq), ("trace_id", "t")];
        self.say(frame(1, &headers, part));
    }

    fn say(&self, bytes: Vec<u8>) {
        self.socket.as_ref().map(|socket| socket.send(bytes));
    }

    /// `None` for a frame that is neither a ping nor an acknowledgement.
    fn hear(&mut self, bytes: &[u8]) -> Option<()> {
        let all = fields(bytes)?;
        let field = |tag| all.iter().find(|field| field.0 == tag);
        let required = [field(1)?.1, field(2)?.1, field(3)?.1, field(4)?.1];
        let pair = |bytes| match fields(bytes)?[..] {
            [(1, _, key), (2, _, value)] => Some((str::from_utf8(key).ok()?, str::from_utf8(value).ok()?)),
            _ => None,
        };
        let headers: BTreeMap<&str, &str> =
            all.iter().filter(|field| field.0 == 5).map(|field| pair(field.2)).collect::<Option<_>>()?;
        match (required, *headers.get("type")?) {
            ([0, 0, SERVICE, 0], "ping") => {
                self.pings += 1;
                self.say(frame(0, &[("type", "pong")], client_config().to_string().as_bytes()));
            }
            ([5, 6, SERVICE, 1], "event") if headers.contains_key("biz_rt") => {
                if serde_json::from_slice::<Value>(field(8)?.2).ok()?["code"] == 200 {
                    self.unacknowledged.remove(&headers.get("message_id")?.parse().ok()?);
                }
            }
            _ => return None,
        }
        Some(())
    }
}

pub(super) fn client_config() -> Value {
    json!({"ReconnectCount": -1, "ReconnectInterval": 120, "ReconnectNonce": 30, "PingInterval": 120})
}

impl Feishu {
    /// What is no frame, what is no event, and fragments that make no whole.
    pub fn babble(&self) {
        self.state.change(|state| {
            state.say(vec![255; 9]);
            state.push(json!("no event"));
            state.fragment(9000, 7, 2, b"past the end");
            state.fragment(9001, 0, usize::MAX, b"one of too many");
            (9002..9100).for_each(|id| state.fragment(id, 0, 2, b"never finished"));
        });
    }

    pub(super) async fn talk(self, mut socket: Socket) {
        let (sender, mut frames) = tokio::sync::mpsc::unbounded_channel();
        self.state.change(|state| {
            state.socket = Some(sender);
            state
                .unacknowledged
                .iter()
                .for_each(|(id, event)| state.deliver(*id, event.to_string().as_bytes(), FRAGMENT));
        });
        self.desk.connected();
        loop {
            tokio::select! {
                Some(bytes) = frames.recv() => drop(socket.send(Message::Binary(bytes)).await),
                heard = socket.next() => match heard {
                    Some(Ok(Message::Ping(_) | Message::Pong(_))) => {}
                    Some(Ok(Message::Binary(bytes))) if self.state.change(|state| state.hear(&bytes)).is_some() => {}
                    Some(Ok(Message::Close(_)) | Err(_)) | None => return,
                    Some(Ok(other)) => self.desk.refuse(format!("not a frame of Feishu's: {other:?}")),
                },
            }
        }
    }
}
