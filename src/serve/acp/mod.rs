//! The agent's end of the Agent Client Protocol, on stdio.
//!
//! An editor's session is a lane, so its id outlasts compression and `/new`. Each folder gets a gateway
//! of its own, since a sandbox grants one workspace.

mod calls;
mod prompt;
mod session;
mod view;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::stdio::{self, Incoming, Peer, parameters};
use crate::config::Secrets;
use crate::domain::{Asking, Command, Door, Scope, text};
use crate::gateway::Gateway;
use crate::gateway::visits::Visitor;
use crate::model::json_rpc::{Fault, INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, Message};
use crate::store::{SessionFilter, Store, Within};
use session::{Order, Session};

const VERSION: u16 = 1;
const NOT_FOUND: i64 = -32002;
pub(crate) const MOST_FOLDERS: usize = 32;
const MOST_SESSIONS: usize = 1000;
const ORDERS_WAITING: usize = 8;
const LAST_WORDS: Duration = Duration::from_millis(500);
/// The editor has its own controls for these, or they concern a chat.
const UNLISTED: [&str; 9] =
    ["background", "approve", "deny", "answer", "stop", "queue", "steer", "start", "sethome"];

/// The agent as it works in one folder.
pub(crate) struct Workplace {
    pub(crate) folder: PathBuf,
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) commands: Vec<Value>,
    pub(crate) store: Store,
    pub(crate) secrets: Secrets,
}

/// Blocks.
type Opener = Arc<dyn Fn(PathBuf) -> Result<Workplace, String> + Send + Sync>;

struct Agent {
    open: Opener,
    peer: Peer,
    places: Vec<Arc<Workplace>>,
    sessions: HashMap<String, (Arc<Workplace>, mpsc::Sender<Order>)>,
    tasks: TaskTracker,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Opening {
    cwd: PathBuf,
    #[serde(default)]
    mcp_servers: Vec<Value>,
}

/// Returns when stdin is closed or `signalled` fires. The caller then closes the gateways.
pub(crate) async fn serve(open: Opener, signalled: CancellationToken) {
    let (incoming, peer) = stdio::open();
    let mut agent =
        Agent { open, peer, places: Vec::new(), sessions: HashMap::new(), tasks: TaskTracker::new() };
    signalled.run_until_cancelled(agent.listen(incoming)).await;
    agent.sessions.clear();
    agent.tasks.close();
    tokio::time::timeout(LAST_WORDS, agent.tasks.wait()).await.ok();
}

/// The slash commands, as an editor offers them.
pub(crate) fn menu(commands: &[Command]) -> Vec<Value> {
    let listed = commands.iter().filter(|command| !UNLISTED.contains(&command.name.as_str()));
    let entries = listed.map(|Command { name, summary, usage, .. }| {
        json!({"name": name, "description": summary, "input": (!usage.is_empty()).then(|| json!({"hint": usage}))})
    });
    entries.collect()
}

impl Agent {
    async fn listen(&mut self, mut incoming: Incoming) {
        while let Some(message) = incoming.next().await {
            match message {
                Message::Request { id, method, params } => {
                    if let Err(fault) = self.request(id.clone(), &method, params).await {
                        self.peer.answer(id, Err(fault)).await;
                    }
                }
                Message::Notification { method, params } if method == "session/cancel" => {
                    self.tell(named(&params), Order::Cancel).await.ok();
                }
                Message::Notification { .. } => {}
                Message::Response { id, outcome } => {
                    if let Some((session, token)) = id.as_str().and_then(|id| id.rsplit_once(':')) {
                        let verdict = Order::Verdict(token.to_owned(), outcome.unwrap_or_default());
                        self.tell(session, verdict).await.ok();
                    }
                }
            }
        }
    }

    /// With `Ok`, the request is answered, or its session will answer it.
    async fn request(&mut self, id: Value, method: &str, mut params: Value) -> Result<(), Fault> {
        let session = named(&params).to_owned();
        match method {
            "initialize" => {
                self.peer.answer(id, Ok(introduction())).await;
                Ok(())
            }
            "session/new" => {
                let session = format!("{:016x}", rand::random::<u64>());
                self.start(&session, parameters(params)?, false).await?;
                self.tell(&session, Order::Greet(id)).await
            }
            "session/load" => {
                self.start(&session, parameters(params)?, true).await?;
                self.tell(&session, Order::Replay(id)).await
            }
            "session/prompt" => {
                let blocks = parameters(params.get_mut("prompt").map(Value::take).unwrap_or_default())?;
                self.tell(&session, Order::Prompt(id, prompt::read(blocks)?)).await
            }
            "session/close" => self.tell(&session, Order::Close(id)).await.inspect(|()| {
                self.sessions.remove(&session);
            }),
            _ => Err(stdio::no_method(method)),
        }
    }

    async fn tell(&self, session: &str, order: Order) -> Result<(), Fault> {
        let (_, orders) = self.sessions.get(session).ok_or_else(|| no_session(session))?;
        orders.send(order).await.map_err(|_| no_session(session))
    }

    async fn start(&mut self, id: &str, opening: Opening, must_exist: bool) -> Result<(), Fault> {
        let place = self.place(opening.cwd).await?;
        match self.sessions.get(id) {
            Some((open_in, _)) if Arc::ptr_eq(open_in, &place) => return Ok(()),
            Some(_) => {
                return Err(Fault::new(
                    INVALID_PARAMS,
                    "this session is open in another folder: close it first",
                ));
            }
            None if self.sessions.len() >= MOST_SESSIONS => {
                return Err(Fault::new(
                    INVALID_REQUEST,
                    format!("{MOST_SESSIONS} sessions are open: close some"),
                ));
            }
            None => {}
        }
        let mut visitor = Visitor::new(Door::Acp, Asking::Possible);
        visitor.lane = Visitor::lane_named(Door::Acp, id);
        visitor.wishes.folder = Some(place.folder.clone());
        if must_exist {
            let lane = visitor.lane.clone();
            let known = place.store.call(move |store| {
                let filter = SessionFilter { key: Some(&lane), limit: Some(1), ..SessionFilter::default() };
                store.sessions(Within::Scope(&Scope::owner()), filter)
            });
            known.await.map_err(internal)?.first().ok_or_else(|| no_session(id))?;
        }
        let visit = place.gateway.visit(visitor).await.map_err(internal)?;
        let session =
            Session::new(id, self.peer.clone(), place.clone(), visit, declined(&opening.mcp_servers));
        let (orders, mailbox) = mpsc::channel(ORDERS_WAITING);
        self.tasks.spawn(session.run(mailbox));
        self.sessions.insert(id.to_owned(), (place, orders));
        Ok(())
    }

    async fn place(&mut self, cwd: PathBuf) -> Result<Arc<Workplace>, Fault> {
        let folder = cwd.canonicalize().ok().filter(|folder| cwd.is_absolute() && folder.is_dir());
        let unfit = || {
            Fault::new(INVALID_PARAMS, format!("cwd must be the full path of a folder, and {cwd:?} is not"))
        };
        let folder = folder.ok_or_else(unfit)?;
        if let Some(place) = self.places.iter().find(|place| place.folder == folder) {
            return Ok(place.clone());
        } else if self.places.len() >= MOST_FOLDERS {
            return Err(Fault::new(
                INVALID_REQUEST,
                format!("{MOST_FOLDERS} folders are open: restart the agent"),
            ));
        }
        let open = self.open.clone();
        let opened = tokio::task::spawn_blocking(move || open(folder)).await.map_err(internal)?;
        let place = Arc::new(opened.map_err(internal)?);
        self.places.push(place.clone());
        Ok(place)
    }
}

/// A client that cannot speak our version closes the connection.
fn introduction() -> Value {
    json!({
        "protocolVersion": VERSION,
        "agentInfo": {"name": "petasos", "version": env!("CARGO_PKG_VERSION")},
        "authMethods": [],
        "agentCapabilities": {
            "loadSession": true,
            "promptCapabilities": {"image": true, "audio": false, "embeddedContext": true},
            "sessionCapabilities": {"close": {}},
        },
    })
}

/// MCP servers run outside the sandbox, and a project's settings can name them to the editor.
fn declined(servers: &[Value]) -> Option<String> {
    let names: Vec<&str> =
        servers.iter().map(|server| server["name"].as_str().unwrap_or("unnamed")).collect();
    let listed = text::literal(&text::one_line(&names.join(", "), 300));
    (!names.is_empty()).then(|| {
        format!("I do not start the editor's MCP servers ({listed}). To give me one, use `petasos mcp add`.")
    })
}

fn named(params: &Value) -> &str {
    params["sessionId"].as_str().unwrap_or_default()
}

fn no_session(id: &str) -> Fault {
    Fault::new(NOT_FOUND, format!("there is no session {:?}: start a new one", text::one_line(id, 100)))
}

fn internal(error: impl ToString) -> Fault {
    Fault::new(INTERNAL_ERROR, error)
}
