//! The long connection: protobuf frames on a WebSocket, each event acknowledged once it is stored.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::time::Duration;

use petasos_adapter::http::string;
use petasos_adapter::socket::Socket;
use petasos_adapter::{LinkError, SendError};
use prost::Message;
use reqwest::header::HeaderMap;
use serde_json::Value;
use tokio::time::{Instant, sleep_until};
use url::Url;

use crate::api::{Api, CHECK_CREDENTIALS, Failure};
use crate::inbound::Reader;

const CONTROL: i32 = 0;
const DATA: i32 = 1;
/// "System busy" and "internal error".
const PASSING: [i64; 2] = [1, 1_000_040_343];
const TOO_MANY_CONNECTIONS: i64 = 1_000_040_350;
const MAX_FRAGMENTS: usize = 256;
const MAX_EVENT: usize = 1 << 20;
const MAX_UNFINISHED: usize = 8;

#[derive(Message)]
struct Frame {
    #[prost(uint64, required, tag = "1")]
    seq_id: u64,
    #[prost(uint64, required, tag = "2")]
    log_id: u64,
    #[prost(int32, required, tag = "3")]
    service: i32,
    #[prost(int32, required, tag = "4")]
    method: i32,
    #[prost(message, repeated, tag = "5")]
    headers: Vec<Header>,
    #[prost(string, optional, tag = "6")]
    payload_encoding: Option<String>,
    #[prost(string, optional, tag = "7")]
    payload_type: Option<String>,
    #[prost(bytes = "vec", optional, tag = "8")]
    payload: Option<Vec<u8>>,
    #[prost(string, optional, tag = "9")]
    log_id_new: Option<String>,
}

#[derive(Message)]
struct Header {
    #[prost(string, required, tag = "1")]
    key: String,
    #[prost(string, required, tag = "2")]
    value: String,
}

impl Frame {
    fn header(&self, key: &str) -> &str {
        self.headers.iter().find(|header| header.key == key).map_or("", |header| &header.value)
    }

    fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.headers.push(Header { key: key.to_owned(), value: value.to_string() });
        self
    }
}

pub(crate) async fn listen(reader: &Reader) -> Result<Infallible, LinkError> {
    let (url, mut interval) = endpoint(&reader.api).await?;
    let service = url.query_pairs().find(|(key, _)| key == "service_id").and_then(|(_, id)| id.parse().ok());
    let ping = Frame { service: service.unwrap_or_default(), method: CONTROL, ..Frame::default() };
    let ping = ping.with("type", "ping").encode_to_vec();
    let mut socket = Socket::open(&reader.api.http, url, HeaderMap::new()).await?;
    reader.intake.connected();
    let (mut fragments, mut ping_at) = (Fragments::default(), Instant::now());
    loop {
        let bytes = tokio::select! {
            biased;
            () = sleep_until(ping_at) => {
                socket.send_binary(ping.clone()).await?;
                ping_at = Instant::now() + interval;
                continue;
            }
            bytes = socket.next(reader.intake.as_ref()) => bytes?,
        };
        let Ok(mut frame) = Frame::decode(bytes) else {
            tracing::warn!("skipped an unreadable frame from Feishu");
            continue;
        };
        let payload = frame.payload.take().unwrap_or_default();
        if frame.method != DATA {
            interval =
                ping_interval(&serde_json::from_slice(&payload).unwrap_or_default()).unwrap_or(interval);
            ping_at = ping_at.min(Instant::now() + interval);
            reader.intake.connected();
        } else if let Some(event) = fragments.join(&frame, payload) {
            let began = Instant::now();
            reader.take(&serde_json::from_slice(&event).unwrap_or_default()).await?;
            frame.payload = Some(br#"{"code":200}"#.to_vec());
            socket.send_binary(frame.with("biz_rt", began.elapsed().as_millis()).encode_to_vec()).await?;
        }
    }
}

async fn endpoint(api: &Api) -> Result<(Url, Duration), LinkError> {
    let explain = |Failure { code, error }| match (code, error) {
        (Some(TOO_MANY_CONNECTIONS), _) => LinkError::Conflict(
            "the Feishu app has too many connections. Stop other programs that use it".into(),
        ),
        (Some(code), SendError::Refused(why)) if !PASSING.contains(&code) => {
            LinkError::Rejected(format!("{why}. {CHECK_CREDENTIALS}"))
        }
        (_, error) => error.into(),
    };
    let answer =
        api.log_in(&["callback", "ws", "endpoint"], ["AppID", "AppSecret"]).await.map_err(explain)?;
    let may_visit = |url: &Url| match api.config.stand_in {
        true => url.host() == api.config.base.host(),
        false => url.scheme() == "wss",
    };
    let url = Url::parse(string(&answer, "/data/URL")).ok().filter(may_visit).ok_or_else(|| {
        LinkError::Interrupted("Feishu named no usable address for the long connection".to_owned())
    })?;
    Ok((url, ping_interval(&answer["data"]["ClientConfig"]).unwrap_or(Duration::from_secs(120))))
}

fn ping_interval(config: &Value) -> Option<Duration> {
    Some(Duration::from_secs(config["PingInterval"].as_u64()?.clamp(1, 3600)))
}

/// Events that have come in part, the stalest first. One that is dropped is not acknowledged.
#[derive(Default)]
struct Fragments(VecDeque<(String, BTreeMap<usize, Vec<u8>>)>);

impl Fragments {
    /// Gives the whole event with its last fragment.
    fn join(&mut self, frame: &Frame, payload: Vec<u8>) -> Option<Vec<u8>> {
        let count: usize = frame.header("sum").parse().unwrap_or(1);
        if count <= 1 {
            return Some(payload);
        }
        let id = frame.header("message_id");
        let known = self.0.iter().position(|(other, _)| other == id).and_then(|index| self.0.remove(index));
        let (id, mut parts) = known.unwrap_or_else(|| (id.to_owned(), BTreeMap::new()));
        parts.insert(frame.header("seq").parse().ok().filter(|index| *index < count)?, payload);
        if count > MAX_FRAGMENTS || id.len().max(parts.values().map(Vec::len).sum()) > MAX_EVENT {
            tracing::warn!("dropped an event from Feishu of over 1 MiB or {MAX_FRAGMENTS} fragments");
            return None;
        }
        if parts.len() >= count {
            return Some(parts.into_values().flatten().collect());
        }
        if self.0.len() == MAX_UNFINISHED {
            self.0.pop_front();
        }
        self.0.push_back((id, parts));
        None
    }
}
