//! Streamable HTTP: rmcp's transport on our own version of reqwest.

use std::collections::HashMap;
use std::error::Error;
use std::future::ready;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use petasos_adapter::client::{self, cause};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use reqwest::{Client, Method, Proxy, RequestBuilder, Response, StatusCode, redirect};
use rmcp::model::{ClientJsonRpcMessage, ErrorCode, RequestId};
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::common::http_header::{EVENT_STREAM_MIME_TYPE, HEADER_LAST_EVENT_ID, HEADER_SESSION_ID};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
    StreamableHttpError, StreamableHttpPostResponse,
};
use serde_json::{Value, json};
use sse_stream::{Sse, SseStream};
use tokio::sync::Notify;

use super::connection::{LARGEST_MESSAGE, MOST_CALLS};
use super::line::UNKNOWN_OUTCOME;
use super::settings::Endpoint;
use crate::domain::text::one_line;
use crate::model::by_lines;

type Failure = StreamableHttpError<Problem>;
type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;

/// Never holds the URL, which may hold a key.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("cannot connect: {0}")]
    Unreachable(String),
    #[error("the server does not know the session any more")]
    SessionGone,
    #[error("{0}")]
    Other(String),
}

impl Problem {
    /// The problem behind an error that rmcp hands back.
    pub(super) fn behind(error: &(dyn Error + Send + Sync + 'static)) -> Self {
        match error.downcast_ref() {
            Some(Failure::Client(problem)) => problem.clone(),
            _ => Self::Other(error.to_string()),
        }
    }
}

#[derive(Clone)]
pub(super) struct Http {
    client: Client,
    doubt: Arc<Notify>,
}

/// `doubt` is told when the server's stream of notices cannot be opened, as after its restart.
pub(super) async fn transport(
    endpoint: &Endpoint,
    proxies: &[Proxy],
    doubt: Arc<Notify>,
) -> Result<StreamableHttpClientTransport<Http>, String> {
    let origin = endpoint.url.origin();
    // Servers redirect /mcp to /mcp/. Any other origin would get the headers, and with them the key.
    let redirects = redirect::Policy::custom(move |attempt| {
        let keeps_body = matches!(attempt.status().as_u16(), 307 | 308);
        let follow = keeps_body && attempt.url().origin() == origin && attempt.previous().len() < 5;
        if follow { attempt.follow() } else { attempt.stop() }
    });
    // A call that meets an idle connection as the server closes it could not be sent again.
    let builder = client::builder(&endpoint.url, proxies).pool_max_idle_per_host(0).redirect(redirects);
    let client = client::build(builder).await?;

    let mut reopening = ExponentialBackoff::default();
    reopening.max_delay = Some(Duration::from_secs(60));
    let mut config = StreamableHttpClientTransportConfig::with_uri(endpoint.url.as_str());
    config.custom_headers = endpoint.headers.clone();
    config.retry_config = Arc::new(reopening);
    config.max_concurrent_requests = MOST_CALLS + 1;
    Ok(StreamableHttpClientTransport::with_client(Http { client, doubt }, config))
}

impl Http {
    fn request(&self, method: Method, url: &str, session: Option<&str>, headers: Headers) -> RequestBuilder {
        let request = self.client.request(method, url).header(ACCEPT, "application/json, text/event-stream");
        let request = request.headers(headers.into_iter().collect());
        session.into_iter().fold(request, |request, session| request.header(HEADER_SESSION_ID, session))
    }
}

impl StreamableHttpClient for Http {
    type Error = Problem;

    async fn post_message(
        &self,
        url: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Failure> {
        let response =
            send(self.request(Method::POST, &url, session.as_deref(), headers).json(&message)).await?;
        if response.status() == StatusCode::NOT_FOUND && session.is_some() {
            return Err(Failure::Client(Problem::SessionGone));
        }
        if !response.status().is_success() {
            return Err(refusal(response).await);
        }
        let ClientJsonRpcMessage::Request(request) = message else {
            return Ok(StreamableHttpPostResponse::Accepted);
        };
        let session =
            response.headers().get(HEADER_SESSION_ID).and_then(|id| id.to_str().ok()).map(str::to_owned);
        if is_stream(&response) {
            return Ok(StreamableHttpPostResponse::Sse(events(response, Some(request.id)), session));
        }
        let answer = serde_json::from_slice(&body(response).await?);
        let answer = answer.map_err(|_| other("its answer is not MCP; check `url`".to_owned()))?;
        Ok(StreamableHttpPostResponse::Json(answer, session))
    }

    async fn get_stream(
        &self,
        url: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<Events, Failure> {
        let request = self.request(Method::GET, &url, session.as_deref(), headers);
        let request =
            last_event.into_iter().fold(request, |request, id| request.header(HEADER_LAST_EVENT_ID, id));
        match send(request).await {
            Ok(response) if response.status().is_success() && is_stream(&response) => {
                Ok(events(response, None))
            }
            Ok(response) if response.status() == StatusCode::METHOD_NOT_ALLOWED => {
                Err(Failure::ServerDoesNotSupportSse)
            }
            failed => {
                self.doubt.notify_one();
                Err(failed.err().unwrap_or(Failure::ServerDoesNotSupportSse))
            }
        }
    }

    async fn delete_session(
        &self,
        url: Arc<str>,
        session: Arc<str>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<(), Failure> {
        send(self.request(Method::DELETE, &url, Some(&session), headers)).await.map(drop)
    }
}

fn other(problem: String) -> Failure {
    Failure::Client(Problem::Other(problem))
}

async fn send(request: RequestBuilder) -> Result<Response, Failure> {
    request.send().await.map_err(|error| match error.is_connect() {
        true => Failure::Client(Problem::Unreachable(cause(error))),
        false => other(cause(error)),
    })
}

async fn refusal(response: Response) -> Failure {
    let status = response.status();
    let advice = match status.as_u16() {
        401 | 403 => "; check the token in `headers` (OAuth is not supported)",
        300..=399 | 404 | 405 => "; check that `url` is the server's streamable HTTP address",
        _ => "",
    };
    let said: Value = serde_json::from_slice(&body(response).await.unwrap_or_default()).unwrap_or_default();
    let said = said["error"]["message"].as_str().map(|said| format!(" ({})", one_line(said, 2000)));
    other(format!("HTTP {status}{}{advice}", said.unwrap_or_default()))
}

fn is_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with(EVENT_STREAM_MIME_TYPE))
}

const TOO_LARGE: &str = "its answer is larger than the limit of 16 MiB";

async fn body(mut response: Response) -> Result<Vec<u8>, Failure> {
    let bytes = client::body(&mut response, LARGEST_MESSAGE).await.map_err(|error| other(cause(error)))?;
    bytes.ok_or_else(|| other(TOO_LARGE.to_owned()))
}

/// rmcp reports any failure of a stream as a closed connection. So an event that is too large ends the
/// stream with an error answer to `request`, which names the limit.
fn events(response: Response, request: Option<RequestId>) -> Events {
    // Bytes since the last event, all of which the parser may be holding.
    let pending = Arc::new(AtomicUsize::new(0));
    let counted = pending.clone();
    let chunks = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| io::Error::other(cause(error)))?;
        let held = counted.fetch_add(chunk.len(), Relaxed) + chunk.len();
        if held > LARGEST_MESSAGE { Err(io::Error::other(TOO_LARGE)) } else { Ok(chunk) }
    });
    let events = SseStream::from_bytes_stream(by_lines(chunks)).scan(false, move |has_ended, event| {
        ready(match (event, &request) {
            _ if *has_ended => None,
            (Err(_), Some(id)) if pending.load(Relaxed) > LARGEST_MESSAGE => {
                *has_ended = true;
                Some(Ok(too_large(id)))
            }
            (event, _) => Some(event.inspect(|_| pending.store(0, Relaxed))),
        })
    });
    events.boxed()
}

fn too_large(request: &RequestId) -> Sse {
    let message = format!("the MCP server failed: {TOO_LARGE}. {UNKNOWN_OUTCOME}");
    let answer = json!({"jsonrpc": "2.0", "id": request, "error": {"code": ErrorCode::INTERNAL_ERROR, "message": message}});
    Sse { data: Some(answer.to_string()), ..Sse::default() }
}
