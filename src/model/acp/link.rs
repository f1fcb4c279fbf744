//! One run of the agent's program: requests to it, refusals of its own, and its end.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, BufReader};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::{Agent, COMMAND};
use crate::domain::text::one_line;
use crate::model::ModelError;
use crate::model::failure::Failure;
use crate::model::http::MAX_BYTES;
use crate::model::json_rpc::{self, Fault, Line, METHOD_NOT_FOUND, Message};

const GRACE: Duration = Duration::from_millis(500);
const MOST_STRAY_LINES: usize = 1000;
const KEPT_ERROR_BYTES: usize = 4096;
const AUTHENTICATION_REQUIRED: i64 = -32000;

/// A running program, from the layer that can start one.
pub(crate) struct Child {
    pub(crate) stdin: Sender,
    pub(crate) stdout: Receiver,
    pub(crate) stderr: Receiver,
    /// Ends its whole tree and reaps it, after a moment in which it may leave by itself.
    pub(crate) end: BoxFuture<'static, ()>,
}

/// Dropping this cancels the open prompt, and ends the program.
pub(super) struct Link<'a> {
    agent: &'a Agent,
    /// Taken when dropped.
    leash: Option<(Sender, BoxFuture<'static, ()>)>,
    stdout: BufReader<Receiver>,
    last_words: JoinHandle<Vec<u8>>,
    requests: u64,
    stray_lines: usize,
    /// The session that is working on a prompt.
    pub(super) busy: Option<Value>,
}

impl<'a> Link<'a> {
    pub(super) fn new(agent: &'a Agent, child: Child) -> Self {
        Self {
            agent,
            leash: Some((child.stdin, child.end)),
            stdout: BufReader::new(child.stdout),
            last_words: tokio::spawn(tail(child.stderr)),
            requests: 0,
            stray_lines: 0,
            busy: None,
        }
    }

    /// `patience` is the longest silence. `updated` gets each `session/update` until the answer.
    pub(super) async fn ask(
        &mut self,
        method: &str,
        params: Value,
        patience: Duration,
        updated: &mut (dyn FnMut(&Value) -> Result<(), Failure> + Send),
    ) -> Result<Value, Failure> {
        self.requests += 1;
        let asked = Value::from(self.requests);
        let mut outgoing = Some(Message::Request { id: asked.clone(), method: method.to_owned(), params });
        loop {
            let exchanged = timeout(patience, self.exchange(outgoing.take())).await;
            match exchanged.map_err(|_| Failure::Silent(patience))? {
                Line::Message(Message::Response { id, outcome }) if id == asked => {
                    self.busy = None;
                    return outcome.map_err(|fault| self.explain(&fault));
                }
                Line::Message(Message::Request { id, method, params }) => {
                    tracing::debug!("the ACP agent was refused {}", one_line(&method, 60));
                    outgoing = Some(Message::Response { id, outcome: refusal(&method, &params) });
                }
                Line::Message(Message::Notification { method, params }) => {
                    if method == "session/update" {
                        updated(&params["update"])?;
                    }
                }
                Line::Message(Message::Response { .. })
                | Line::Blank
                | Line::NotJson
                | Line::TooDeep(_)
                | Line::Other => {
                    self.stray_lines += 1;
                    if self.stray_lines > MOST_STRAY_LINES {
                        return Err(self.agent.unusable("does not speak ACP"));
                    }
                }
                Line::TooLong => return Err(Failure::TooLarge),
                Line::End => return Err(self.ended_early().await),
            }
        }
    }

    async fn exchange(&mut self, outgoing: Option<Message>) -> Line {
        if let (Some(message), Some((stdin, _))) = (outgoing, &mut self.leash)
            && json_rpc::write(stdin, message).await.is_err()
        {
            return Line::End;
        }
        json_rpc::read(&mut self.stdout, MAX_BYTES).await.unwrap_or(Line::End)
    }

    fn explain(&self, fault: &Fault) -> Failure {
        let program = &self.agent.command;
        let detail = if fault.data.is_null() { String::new() } else { fault.data.to_string() };
        let said = self.agent.quote(&format!("{} {detail}", fault.message));
        match fault.code {
            AUTHENTICATION_REQUIRED => Failure::Credentials(format!(
                "The ACP agent {program} is not logged in ({said}). Log in with that program as the gateway's \
                 user, or run `petasos auth add copilot-acp`."
            )),
            // Its words may tell of a full window or an empty account.
            _ => Failure::inside_answer(json!({"message": said})),
        }
    }

    async fn ended_early(&mut self) -> Failure {
        let words = timeout(GRACE, &mut self.last_words).await.ok().and_then(Result::ok).unwrap_or_default();
        let words = String::from_utf8_lossy(&words);
        let last: Vec<&str> = words.trim().lines().rev().take(3).collect();
        let said = match self.agent.quote(&last.into_iter().rev().collect::<Vec<_>>().join(" ")) {
            said if said.is_empty() => said,
            said => format!(" ({said})"),
        };
        if self.requests == 1 {
            return self.agent.unusable(&format!("ended before it spoke ACP{said}"));
        }
        Failure::Explained(ModelError::CutStream(format!(
            "The ACP agent {} ended before its answer{said}. Try again, or check {COMMAND}.",
            self.agent.command
        )))
    }
}

impl Drop for Link<'_> {
    fn drop(&mut self) {
        // Without a runtime, dropping `end` kills the program.
        let (Some((mut stdin, end)), Ok(runtime)) = (self.leash.take(), Handle::try_current()) else {
            return;
        };
        let busy = self.busy.take();
        runtime.spawn(async move {
            if let Some(session) = busy {
                let (method, params) = ("session/cancel".to_owned(), json!({"sessionId": session}));
                timeout(GRACE, json_rpc::write(&mut stdin, Message::Notification { method, params }))
                    .await
                    .ok();
            }
            drop(stdin);
            end.await;
        });
    }
}

/// Whatever the agent did on its own would pass by the gate of our tools.
fn refusal(method: &str, params: &Value) -> Result<Value, Fault> {
    if method != "session/request_permission" {
        let message = "This client offers no files and no terminal. Write a <tool_call> instead.".to_owned();
        return Err(Fault { code: METHOD_NOT_FOUND, message, data: Value::Null });
    }
    // `reject_always` could be saved in the agent's own settings.
    let mut options = params["options"].as_array().into_iter().flatten();
    Ok(match options.find(|option| option["kind"] == "reject_once") {
        Some(option) => json!({"outcome": {"outcome": "selected", "optionId": option["optionId"]}}),
        None => json!({"outcome": {"outcome": "cancelled"}}),
    })
}

/// Reads to the end, since a program blocks on a full pipe.
async fn tail(mut stderr: Receiver) -> Vec<u8> {
    let (mut kept, mut chunk) = (Vec::new(), vec![0; KEPT_ERROR_BYTES]);
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        kept.extend(&chunk[..length]);
        kept.drain(..kept.len().saturating_sub(KEPT_ERROR_BYTES));
    }
    kept
}
