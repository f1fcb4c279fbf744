//! One session: the editor's orders go to a visit, and its happenings go back as updates.

use std::io::Cursor;
use std::path::PathBuf;
use std::sync::Arc;

use petasos_adapter::{Button, Post};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::prompt::Prompt;
use super::view::View;
use super::{Workplace, calls, internal};
use crate::domain::{ExitReason, Need, Role, ShellCommand, ToolCall, ToolError, text};
use crate::gateway::visits::{Ended, Happening, Visit, VisitError};
use crate::model::json_rpc::{Fault, INVALID_PARAMS, INVALID_REQUEST, Message};
use crate::serve::stdio::Peer;
use crate::store::StoreError;

/// A `Value` in first place is the id of the request to answer.
pub(super) enum Order {
    Greet(Value),
    Replay(Value),
    Prompt(Value, Prompt),
    Close(Value),
    Cancel,
    /// A question's token, and the editor's response.
    Verdict(String, Value),
}

pub(super) struct Session {
    place: Arc<Workplace>,
    visit: Visit,
    view: View,
    /// Said ahead of the first answer.
    caveat: Option<String>,
    prompt: Option<Underway>,
    approval: Option<Approval>,
    /// The model has asked, and its turn waits between two prompts.
    awaits_answer: bool,
}

struct Underway {
    request: Value,
    cancelled: bool,
    stop_reason: Result<&'static str, Fault>,
}

struct Approval {
    token: String,
    call: String,
    buttons: Vec<Button>,
}

impl Session {
    pub(super) fn new(
        id: &str,
        peer: Peer,
        place: Arc<Workplace>,
        visit: Visit,
        caveat: Option<String>,
    ) -> Self {
        Self {
            place,
            visit,
            view: View::new(id, peer),
            caveat,
            prompt: None,
            approval: None,
            awaits_answer: false,
        }
    }

    pub(super) async fn run(mut self, mut orders: mpsc::Receiver<Order>) {
        loop {
            tokio::select! {
                order = orders.recv() => match order {
                    Some(order) => self.obey(order).await,
                    None => return,
                },
                happening = self.visit.next() => match happening {
                    Some(happening) => self.show(happening).await,
                    None => return self.fail(VisitError::Closed).await,
                },
            }
        }
    }

    async fn obey(&mut self, order: Order) {
        match order {
            Order::Greet(request) => self.opened(request, Ok(json!({"sessionId": self.view.session}))).await,
            Order::Replay(request) | Order::Prompt(request, _) if self.prompt.is_some() => {
                let busy = Fault::new(INVALID_REQUEST, "a prompt is under way: wait for it, or cancel it");
                self.view.peer.answer(request, Err(busy)).await;
            }
            Order::Replay(request) => {
                let outcome = self.replay().await.map(|()| json!({})).map_err(internal);
                self.opened(request, outcome).await;
            }
            Order::Prompt(request, prompt) => {
                self.prompt = Some(Underway { request, cancelled: false, stop_reason: Ok("end_turn") });
                if let Err(error) = self.say(prompt).await {
                    self.fail(error).await;
                }
            }
            Order::Close(request) => {
                // Else the turn would go on unseen when its question expires.
                if self.awaits_answer && self.prompt.is_none() {
                    self.visit.stop().await.ok();
                }
                self.cancel().await;
                self.respond().await;
                self.view.peer.answer(request, Ok(json!({}))).await;
            }
            Order::Cancel => self.cancel().await,
            Order::Verdict(token, response) => self.decide(&token, &response["outcome"]).await,
        }
    }

    /// The commands come second, since an editor drops updates of a session that it does not know.
    async fn opened(&self, request: Value, outcome: Result<Value, Fault>) {
        self.view.peer.answer(request, outcome).await;
        let commands = &self.place.commands;
        self.view
            .update(json!({"sessionUpdate": "available_commands_update", "availableCommands": commands}))
            .await;
    }

    async fn replay(&mut self) -> Result<(), StoreError> {
        let Some(session) = self.visit.session().await? else { return Ok(()) };
        let (place, folder) = (self.place.clone(), self.place.folder.clone());
        let transcript = place.store.call(move |store| {
            // The project may have moved.
            store.bring_cwd_into(&session.id, Role::Owner, &folder)?;
            store.transcript(session)
        });
        for message in transcript.await?.messages.into_iter().filter(|message| message.active) {
            let content = place.secrets.mask(&message.content);
            match (message.role.as_str(), message.tool_call_id) {
                (_, Some(call)) => self.view.result(&call, &content, ToolError::marks(&content)).await,
                ("assistant", _) => self.view.stream(&content).await,
                _ if message.typed => self.view.user(&content).await,
                _ => {}
            }
            for call in message.tool_calls.unwrap_or_default() {
                let arguments = place.secrets.mask(&call.arguments).into_owned();
                self.view.call(ToolCall { arguments, ..call }, &place.folder).await;
            }
        }
        self.view.end_turn().await;
        Ok(())
    }

    async fn say(&mut self, Prompt { text, files }: Prompt) -> Result<(), VisitError> {
        let mut post = Post { text, ..Post::default() };
        for (name, content) in files {
            post.attachments.push(self.visit.upload(&name, Cursor::new(content)).await?);
        }
        self.visit.say(post, None).await?;
        if let Some(caveat) = self.caveat.take() {
            self.view.paragraph(&caveat).await;
        }
        Ok(())
    }

    async fn cancel(&mut self) {
        let Some(prompt) = self.prompt.as_mut().filter(|prompt| !prompt.cancelled) else { return };
        (prompt.cancelled, self.approval) = (true, None);
        if let Err(error) = self.visit.stop().await {
            self.fail(error).await;
        }
    }

    async fn show(&mut self, happening: Happening) {
        let cancelled = self.prompt.as_ref().is_some_and(|prompt| prompt.cancelled);
        match happening {
            Happening::Text { text } => self.view.stream(&text).await,
            Happening::Call { id, name, arguments, .. } => {
                let cwd = self.cwd().await.unwrap_or_else(|| self.place.folder.clone());
                self.view.call(ToolCall { id, name, arguments: arguments.to_string() }, &cwd).await;
            }
            Happening::Result { id, text, failed } => self.view.result(&id, &text, failed).await,
            Happening::Settled { token, .. } => {
                self.approval.take_if(|approval| approval.token == token);
                self.awaits_answer = false;
            }
            Happening::Ended(ended) => self.ended(ended).await,
            Happening::Idle => self.respond().await,
            // The editor shows a stop in its own way.
            _ if cancelled => {}
            Happening::Discard => self.view.discard().await,
            Happening::Notice { markdown } => self.view.paragraph(&markdown).await,
            Happening::Said { markdown, .. } => {
                self.view.paragraph(&markdown).await;
                // A lane with a waiting turn does not fall idle.
                if self.awaits_answer {
                    self.respond().await;
                }
            }
            Happening::Question { token, markdown, buttons, need: Need::Command(command), .. } => {
                self.ask(token, &markdown, buttons.concat(), &command).await;
            }
            // Nobody can type while a prompt is under way. The turn waits for the next one.
            Happening::Question { markdown, .. } => {
                self.awaits_answer = true;
                self.view.paragraph(&markdown).await;
                self.respond().await;
            }
        }
    }

    async fn cwd(&self) -> Option<PathBuf> {
        let session = self.visit.session().await.ok()??;
        self.place.store.call(move |store| store.cwd(&session.id, Role::Owner, None)).await.ok()?
    }

    async fn ask(&mut self, token: String, markdown: &str, buttons: Vec<Button>, command: &ShellCommand) {
        let option = |Button { label, data }: &Button| {
            let kind = match data.rsplit(' ').next() {
                Some("once") => "allow_once",
                Some("session" | "always") => "allow_always",
                _ => "reject_once",
            };
            json!({"optionId": data, "name": label, "kind": kind})
        };
        let call = self.view.call_of(&command.text).unwrap_or(&token).to_owned();
        // The last paragraph names the commands that answer in a chat.
        let question = markdown.rsplit_once("\n\n/approve").map_or(markdown, |(question, _)| question);
        let params = json!({
            "sessionId": self.view.session,
            "options": buttons.iter().map(option).collect::<Vec<_>>(),
            "toolCall": {"toolCallId": call, "kind": "execute", "status": "pending", "content": calls::content(question),
                         "title": text::one_line(&self.place.secrets.mask(&command.text), 200)},
        });
        let id = format!("{}:{token}", self.view.session).into();
        self.approval = Some(Approval { token, call, buttons });
        self.view
            .peer
            .send(Message::Request { id, method: "session/request_permission".to_owned(), params })
            .await;
    }

    /// Whatever is not one of the options is a no.
    async fn decide(&mut self, token: &str, outcome: &Value) {
        let Some(Approval { call, buttons, .. }) = self.approval.take_if(|it| it.token == token) else {
            return;
        };
        if outcome["outcome"] == "cancelled" && self.prompt.is_some() {
            return self.cancel().await;
        }
        let chosen = |button: &Button| outcome["outcome"] == "selected" && outcome["optionId"] == button.data;
        let line =
            buttons.into_iter().find(chosen).map_or_else(|| format!("/deny #{token}"), |button| button.data);
        // Else the editor made the call up from the request, and no result will name it.
        let status = if call == token { "completed" } else { "in_progress" };
        self.view
            .update(json!({"sessionUpdate": "tool_call_update", "toolCallId": call, "status": status}))
            .await;
        if let Err(error) = self.visit.say_text(&line).await {
            self.fail(error).await;
        }
    }

    async fn ended(&mut self, ended: Ended) {
        self.view.answer(&ended).await;
        let stop_reason = stop_reason(&ended);
        // An error carries the problem itself.
        if let Some(problem) =
            ended.problem.as_ref().filter(|_| stop_reason.is_some() || self.prompt.is_none())
        {
            self.view.paragraph(&text::literal(problem)).await;
        }
        self.view.end_turn().await;
        if let Some(prompt) = &mut self.prompt {
            let problem = ended.problem.unwrap_or_else(|| format!("the turn ended with {}", ended.reason));
            prompt.stop_reason = stop_reason.ok_or_else(|| internal(problem));
        }
    }

    async fn respond(&mut self) {
        if let Some(Underway { request, cancelled, stop_reason }) = self.prompt.take() {
            let stop_reason = if cancelled { Ok("cancelled") } else { stop_reason };
            self.view.peer.answer(request, stop_reason.map(|reason| json!({"stopReason": reason}))).await;
        }
    }

    async fn fail(&mut self, error: VisitError) {
        let fault = match error {
            VisitError::Unfit(problem) => Fault::new(INVALID_PARAMS, problem),
            other => internal(other),
        };
        if let Some(prompt) = self.prompt.take() {
            self.view.peer.answer(prompt.request, Err(fault)).await;
        }
    }
}

/// `None` for what the protocol has only an error for.
fn stop_reason(ended: &Ended) -> Option<&'static str> {
    use ExitReason::*;
    match ended.reason {
        Answered if ended.cut_off => Some("max_tokens"),
        Answered | NothingToSay => Some("end_turn"),
        StoppedBetweenCalls | StoppedDuringCall => Some("cancelled"),
        OutOfSteps | LoopGuard => Some("max_turn_requests"),
        WindowTooSmall => Some("max_tokens"),
        EmptyReplies | CutStream | ProviderFailed | OverBudget | IdleTimeout | AccessChanged
        | InternalError | Parked | Abandoned => None,
    }
}
