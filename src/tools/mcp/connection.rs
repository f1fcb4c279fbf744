//! One session with a server, from its handshake to its end.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    ClientCapabilities, ClientConfig, ClientRequest, CustomRequest, Implementation, ProtocolVersion,
};
use rmcp::service::{ClientInitializeError, NotificationContext, PeerRequestOptions, RunningService};
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError, ServiceExt};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::http::{self, Problem};
use super::settings::{Settings, Transport};
use super::stdio::Process;
use super::{Surroundings, schema};

/// The same as rmcp's limit for a line from a program.
pub(super) const LARGEST_MESSAGE: usize = 16 << 20;
/// At once, to one server. Further calls wait.
pub(super) const MOST_CALLS: usize = 64;
const MOST_PAGES: usize = 1000;

pub(super) type Session = RunningService<RoleClient, Listener>;

#[derive(Debug, thiserror::Error)]
pub(super) enum CallError {
    #[error("{message}")]
    Answered { code: i32, message: String },
    #[error("no answer in time")]
    TimedOut,
    #[error("cancelled")]
    Cancelled,
    #[error(transparent)]
    Transport(#[from] Problem),
}

impl From<ServiceError> for CallError {
    fn from(error: ServiceError) -> Self {
        let other = |problem: &str| Problem::Other(problem.to_owned()).into();
        match error {
            ServiceError::McpError(error) => {
                Self::Answered { code: error.code.0, message: error.message.into() }
            }
            ServiceError::TransportSend(failed) => Problem::behind(&*failed.error).into(),
            ServiceError::TransportClosed => other("the connection closed"),
            ServiceError::ResponseTooLarge { .. } => other("its answer is larger than the limit of 16 MiB"),
            error => other(&error.to_string()),
        }
    }
}

/// Hears what the server says unasked.
pub(super) struct Listener(Arc<Notify>);

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        let client = Implementation::new("petasos", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), client)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }
}

#[derive(Clone)]
pub(super) struct Connection {
    peer: Peer<RoleClient>,
    /// Asks for the tools to be listed again, which also shows whether the session lives.
    pub(super) doubt: Arc<Notify>,
    /// Fires when the session is known to be over.
    pub(super) lost: CancellationToken,
}

impl Connection {
    /// A program that it starts is left in `process`, for the caller to end whatever the outcome.
    pub(super) async fn open(
        settings: &Settings,
        surroundings: &Surroundings,
        process: &mut Option<Process>,
    ) -> Result<(Self, Session), String> {
        let doubt = Arc::new(Notify::new());
        let listener = Listener(doubt.clone());
        let session = match &settings.transport {
            Transport::Stdio(program) => {
                let (started, pipes) = Process::start(&settings.name, program, &surroundings.secrets).await?;
                *process = Some(started);
                listener.serve(pipes).await
            }
            Transport::Http(endpoint) => {
                let proxies = surroundings.proxies.lock().clone();
                listener.serve(http::transport(endpoint, &proxies, doubt.clone()).await?).await
            }
        };
        let session = session.map_err(|error| match error {
            ClientInitializeError::TransportError { error, .. } if process.is_none() => {
                Problem::behind(&*error.error).to_string()
            }
            ClientInitializeError::TransportError { .. } | ClientInitializeError::ConnectionClosed(_) => {
                "it closed the connection before the handshake".to_owned()
            }
            ClientInitializeError::JsonRpcError(error) => {
                format!("it refused the handshake: {}", error.message)
            }
            _ => "its handshake is not MCP".to_owned(),
        })?;
        Ok((Self { peer: session.peer().clone(), doubt, lost: CancellationToken::new() }, session))
    }

    pub(super) fn is_live(&self) -> bool {
        !self.lost.is_cancelled() && !self.peer.is_transport_closed()
    }

    /// Whether the server says that it has `tools`, `resources` or `prompts`.
    pub(super) fn has(&self, capability: &str) -> bool {
        let declared = self.peer.peer_info().and_then(|info| serde_json::to_value(&info.capabilities).ok());
        declared.is_some_and(|declared| declared[capability].is_object())
    }

    /// Sends one request, once. If it is given up, the server is told.
    pub(super) async fn request(
        &self,
        method: &str,
        params: Value,
        deadline: Instant,
        cancel: &CancellationToken,
    ) -> Result<Value, CallError> {
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)));
        let sending = self.peer.send_cancellable_request(request, PeerRequestOptions::no_options());
        let sent =
            cancel.run_until_cancelled(timeout_at(deadline, sending)).await.ok_or(CallError::Cancelled)?;
        let mut sent = sent.map_err(|_| CallError::TimedOut)??;
        let given_up = tokio::select! {
            answer = &mut sent.rx => {
                let answer = answer.unwrap_or(Err(ServiceError::TransportClosed))?;
                return serde_json::to_value(answer).map_err(|error| Problem::Other(error.to_string()).into());
            }
            () = cancel.cancelled() => CallError::Cancelled,
            () = tokio::time::sleep_until(deadline) => CallError::TimedOut,
        };
        tokio::spawn(timeout(Duration::from_secs(5), sent.cancel(Some(given_up.to_string()))));
        Err(given_up)
    }

    /// The server's tools, from all pages.
    pub(super) async fn tools(&self, deadline: Instant) -> Result<Vec<Value>, CallError> {
        let (mut tools, mut params, mut bytes) = (Vec::new(), json!({}), 0);
        for _ in 0..MOST_PAGES {
            let page = match self.request("tools/list", params, deadline, &self.lost).await {
                // Asked all the same, since some servers have tools and do not declare them.
                Err(CallError::Answered { .. }) if !self.has("tools") => return Ok(tools),
                page => page?,
            };
            bytes += page.to_string().len();
            tools.extend_from_slice(schema::list(&page["tools"]));
            match page["nextCursor"].as_str() {
                _ if bytes > LARGEST_MESSAGE => break,
                None | Some("") => return Ok(tools),
                Some(cursor) => params = json!({"cursor": cursor}),
            }
        }
        Err(Problem::Other(format!("its list of tools passes the limit of {MOST_PAGES} pages or 16 MiB"))
            .into())
    }
}
