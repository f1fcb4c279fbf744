//! HTTP for every transport: one pool of connections per server, time-outs, and bounds on size.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use chrono::{DateTime, Utc};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use petasos_adapter::client::{self, cause};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Client, Method, Proxy, RequestBuilder, Response};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde_json::Value;
use sse_stream::{Sse, SseStream};
use tokio::sync::OnceCell;
use tokio::time::timeout;
use tokio_util::bytes::{Bytes, BytesMut};
use url::{Position, Url};

use super::extras::Extras;
use super::failure::{Failure, Report};
use super::frames;

/// The most that one event, one unstreamed answer or one assembled reply may hold.
pub(super) const MAX_BYTES: usize = 8 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
pub(super) const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);
/// How long to wait for what follows an answer's end or an error's status.
pub(super) const TAIL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Timeouts {
    /// Long, because a local server may read a prompt for minutes.
    pub(super) first_byte: Duration,
    pub(super) idle: Duration,
    /// Ends a server that keeps the line busy for ever.
    pub(super) whole_call: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        let minutes = Duration::from_mins;
        Self { first_byte: minutes(10), idle: minutes(5), whole_call: minutes(120) }
    }
}

/// An API key, or the lack of one.
#[derive(Clone)]
pub(super) struct Key {
    pub(super) secret: Option<SecretString>,
    /// The variable or configuration key that holds it, or should.
    pub(super) setting: String,
}

impl Key {
    pub(super) fn mask(&self, text: &str) -> String {
        match self.secret.as_ref().map(ExposeSecret::expose_secret) {
            // Shorter ones are placeholders for servers that check no key, and would match ordinary words.
            Some(secret) if secret.len() > 4 => text.replace(secret, "[key]"),
            _ => text.to_owned(),
        }
    }

    pub(super) fn advice_when_refused(&self, host: &str) -> String {
        match self.secret {
            Some(_) => format!("{host} did not accept the API key. Check {}.", self.setting),
            None => format!("{host} needs an API key. Set {}.", self.setting),
        }
    }
}

/// A header that is kept out of logs. `None` if the text cannot be one.
pub(super) fn secret_header(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

pub(super) struct Server {
    base: Url,
    proxies: Vec<Proxy>,
    pub(super) timeouts: Timeouts,
    pub(super) extras: Extras,
    client: OnceCell<Client>,
}

pub(super) enum Answer {
    Events(Events),
    /// The server ignored the wish for a stream.
    Json(Vec<u8>),
}

impl Server {
    pub(super) fn new(base: Url, proxies: Vec<Proxy>, timeouts: Timeouts) -> Self {
        Self { base, proxies, timeouts, extras: Extras::default(), client: OnceCell::new() }
    }

    pub(super) fn host(&self) -> &str {
        &self.base[Position::BeforeHost..Position::AfterPort]
    }

    /// Without user, password and query, any of which may be a secret.
    pub(super) fn address(&self) -> &str {
        self.base[Position::BeforeHost..Position::AfterPath].trim_end_matches('/')
    }

    async fn request(&self, method: Method, path: &str, key: &Key) -> Result<RequestBuilder, Failure> {
        let request = self.client().await?.request(method, self.url(path));
        Ok(match &key.secret {
            Some(secret) => request.bearer_auth(secret.expose_secret()),
            None => request,
        })
    }

    /// The caller bounds the wait.
    pub(super) async fn get(&self, path: &str, key: &Key, headers: HeaderMap) -> Result<Value, Failure> {
        let response = self.request(Method::GET, path, key).await?.headers(headers).send().await;
        let response = successful(response.map_err(|error| Failure::Unreachable(cause(error)))?).await?;
        let body = collect(chunks(response, self.timeouts.idle), MAX_BYTES).await?;
        serde_json::from_slice(&body).map_err(|_| Failure::NotAnApi)
    }

    /// Posts to the address itself, and returns any status with its JSON, or null. The caller bounds the wait.
    pub(super) async fn post_form(&self, form: &[(&str, &str)]) -> Result<(u16, Value), String> {
        let client = self.client().await.map_err(|_| "no HTTP client could be made")?;
        let request = client.post(self.base.clone()).header(ACCEPT, "application/json").form(form);
        let response = request.send().await.map_err(cause)?;
        let status = response.status().as_u16();
        let body = collect(chunks(response, self.timeouts.idle), MAX_ERROR_BYTES).await;
        Ok((status, serde_json::from_slice(&body.unwrap_or_default()).unwrap_or_default()))
    }

    /// For an answer that is a file. The caller adds the key, and bounds the wait.
    pub(super) async fn post_for_bytes(
        &self,
        path: &str,
        limit: usize,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Vec<u8>, Failure> {
        let response = fill(self.client().await?.post(self.url(path))).send().await;
        let response = successful(response.map_err(|error| Failure::Unreachable(cause(error)))?).await?;
        collect(chunks(response, self.timeouts.idle), limit).await
    }

    pub(super) fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        url
    }

    pub(super) async fn post(&self, path: &str, key: &Key, body: &impl Serialize) -> Result<Answer, Failure> {
        self.post_with(path, key, |request| request.json(body)).await
    }

    pub(super) async fn post_with(
        &self,
        path: &str,
        key: &Key,
        add_body: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer, Failure> {
        let request = self.extras.add_fields(add_body(self.request(Method::POST, path, key).await?));
        let opening = async {
            let response = request.send().await.map_err(|error| Failure::Unreachable(cause(error)))?;
            let mut response = successful(response).await?;
            Ok::<_, Failure>((first_bytes(&mut response).await?, response))
        };
        let wait = self.timeouts.first_byte;
        let (first, response) = timeout(wait, opening).await.map_err(|_| Failure::Silent(wait))??;

        // Servers label streams as JSON and JSON as streams, so the first byte decides.
        let first_byte = first.first().copied();
        let body = stream::iter([Ok(first)]).chain(chunks(response, self.timeouts.idle)).boxed();
        Ok(match first_byte {
            Some(b'{' | b'[') => Answer::Json(collect(body, MAX_BYTES).await?),
            // The high byte of a frame's length.
            Some(0) => Answer::Events(Events::from_frames(body)),
            _ => Answer::Events(Events::new(body)),
        })
    }

    async fn client(&self) -> Result<&Client, Failure> {
        let build = || async {
            let builder = client::builder(&self.base, &self.proxies)
                .default_headers(self.extras.headers.clone())
                // A burst would otherwise leave a connection open for each of its turns.
                .pool_max_idle_per_host(32);
            client::build(builder).await.map_err(Failure::Unreachable)
        };
        self.client.get_or_try_init(build).await
    }
}

async fn successful(response: Response) -> Result<Response, Failure> {
    let status = response.status();
    let content_type = response.headers().get(CONTENT_TYPE);
    let is_page = content_type.is_some_and(|value| value.as_bytes().starts_with(b"text/html"));
    if status.is_success() {
        return Ok(response);
    }
    if status.is_redirection() {
        return Err(Failure::Redirected);
    }
    let retry_after = retry_after(response.headers(), Utc::now());
    // The status is enough to go on if the body cannot be read.
    let bytes = collect(chunks(response, TAIL), MAX_ERROR_BYTES).await.unwrap_or_default();
    let body = match serde_json::from_slice(&bytes) {
        Ok(json) => json,
        Err(_) if is_page => Value::Null,
        Err(_) => String::from_utf8_lossy(&bytes).into(),
    };
    Err(Failure::Reported(Report { status: Some(status.as_u16()), retry_after, body }))
}

fn retry_after(headers: &HeaderMap, now: DateTime<Utc>) -> Option<Duration> {
    let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name: &str| header(name)?.parse::<f64>().ok();
    let seconds = number("retry-after-ms").map(|ms| ms / 1000.0).or_else(|| number(RETRY_AFTER.as_str()));
    let wait = match seconds {
        Some(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        None => {
            let date = DateTime::parse_from_rfc2822(header(RETRY_AFTER.as_str())?).ok()?;
            (date.to_utc() - now).to_std().unwrap_or_default()
        }
    };
    Some(wait.min(MAX_RETRY_AFTER))
}

/// Skips the blank space that proxies send to keep the line open.
async fn first_bytes(response: &mut Response) -> Result<Bytes, Failure> {
    while let Some(chunk) = response.chunk().await.map_err(|error| Failure::Cut(cause(error)))? {
        if let Some(start) = chunk.iter().position(|byte| !byte.is_ascii_whitespace()) {
            return if chunk[start] == b'<' { Err(Failure::NotAnApi) } else { Ok(chunk.slice(start..)) };
        }
    }
    Err(Failure::Cut("it was empty".to_owned()))
}

type Body = BoxStream<'static, Result<Bytes, Failure>>;

fn chunks(response: Response, idle: Duration) -> Body {
    let next = move |mut response: Response| async move {
        match timeout(idle, response.chunk()).await {
            Ok(Ok(chunk)) => Ok(chunk.map(|chunk| (chunk, response))),
            Ok(Err(error)) => Err(Failure::Cut(cause(error))),
            Err(_) => Err(Failure::Cut(format!("nothing came for {} s", idle.as_secs()))),
        }
    };
    stream::try_unfold(response, next).boxed()
}

async fn collect(mut body: Body, limit: usize) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    while let Some(chunk) = body.try_next().await? {
        if bytes.len() + chunk.len() > limit {
            return Err(Failure::TooLarge);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// At a bad line, the parser of events drops those that came before it in the same chunk.
pub(crate) fn by_lines<E>(
    chunks: impl Stream<Item = Result<Bytes, E>>,
) -> impl Stream<Item = Result<Bytes, E>> {
    let lines = |mut chunk: Bytes| {
        stream::iter(std::iter::from_fn(move || {
            let end =
                chunk.iter().position(|byte| matches!(byte, b'\n' | b'\r')).map_or(chunk.len(), |at| at + 1);
            (end > 0).then(|| Ok(chunk.split_to(end)))
        }))
    };
    chunks.map_ok(lines).try_flatten()
}

/// Server-sent events, or AWS's frames. An empty event stands for bytes that made none.
pub(super) struct Events(BoxStream<'static, Result<Sse, Failure>>);

/// Carries a failure of the body through the parser.
#[derive(Debug, thiserror::Error)]
#[error("{0:?}")]
struct BodyFailure(Failure);

impl Events {
    pub(super) fn new(body: Body) -> Self {
        // Bytes since the last event, all of which the parser may be holding.
        let pending = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&pending);
        // Some servers close without the blank line that ends their last event.
        let body = body.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))])).map(move |chunk| {
            let chunk = chunk.map_err(BodyFailure)?;
            let within_bound = counter.fetch_add(chunk.len(), Ordering::Relaxed) + chunk.len() <= MAX_BYTES;
            if within_bound { Ok(chunk) } else { Err(BodyFailure(Failure::TooLarge)) }
        });
        let mut events = SseStream::from_bytes_stream(by_lines(body))
            .map_err(|error| match error {
                sse_stream::Error::Body(error) => match error.downcast::<BodyFailure>() {
                    Ok(failure) => failure.0,
                    Err(error) => Failure::Cut(error.to_string()),
                },
                _ => Failure::Cut("a line of it was unreadable".to_owned()),
            })
            .boxed();
        let mut reported = 0;
        let next = move |context: &mut Context| {
            if let Poll::Ready(event) = events.poll_next_unpin(context) {
                pending.store(0, Ordering::Relaxed);
                reported = 0;
                return Poll::Ready(event);
            }
            let bytes = pending.load(Ordering::Relaxed);
            if std::mem::replace(&mut reported, bytes) < bytes {
                Poll::Ready(Some(Ok(Sse::default())))
            } else {
                Poll::Pending
            }
        };
        Self(stream::poll_fn(next).boxed())
    }

    pub(super) fn from_frames(body: Body) -> Self {
        let next = |(mut body, mut buffer): (Body, BytesMut)| async move {
            loop {
                if let Some(event) = frames::take(&mut buffer)? {
                    return Ok(Some((event, (body, buffer))));
                }
                let Some(chunk) = body.try_next().await? else { return Ok(None) };
                buffer.extend_from_slice(&chunk);
            }
        };
        Self(stream::try_unfold((body, BytesMut::new()), next).boxed())
    }

    pub(super) async fn next(&mut self) -> Result<Option<Sse>, Failure> {
        self.0.try_next().await
    }

    /// Reads to the end in the background: a connection is reused only if its response was read in full.
    pub(super) fn release(mut self) {
        tokio::spawn(timeout(TAIL, async move { while let Some(Ok(_)) = self.0.next().await {} }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_keep_alive_comment_shows_as_one_empty_event() {
        let body = stream::iter([Ok(Bytes::from_static(b": thinking\n\n"))]).chain(stream::pending());
        let mut events = Events::new(body.boxed());
        let mut next = || futures_util::FutureExt::now_or_never(events.next());
        assert_eq!([next(), next()], [Some(Ok(Some(Sse::default()))), None]);
    }

    #[test]
    fn retry_after_comes_as_seconds_milliseconds_or_a_date() {
        let now = DateTime::parse_from_rfc3339("2026-03-02T10:00:00Z").unwrap().to_utc();
        for (name, value, milliseconds) in [
            ("retry-after", "7", Some(7000)),
            ("retry-after", "0.5", Some(500)),
            ("retry-after-ms", "250", Some(250)),
            ("retry-after", "Mon, 02 Mar 2026 10:01:00 GMT", Some(60_000)),
            ("retry-after", "Mon, 02 Mar 2026 09:00:00 GMT", Some(0)),
            ("retry-after", "999999999", Some(86_400_000)),
            ("retry-after", "-1", None),
            ("retry-after", "NaN", None),
            ("retry-after", "soon", None),
        ] {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            assert_eq!(retry_after(&headers, now), milliseconds.map(Duration::from_millis), "{value}");
        }
    }
}
