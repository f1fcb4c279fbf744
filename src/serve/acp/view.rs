//! What one session has shown in the editor, which can add to its text and take none back.

use std::path::Path;

use serde_json::{Value, json};
use url::Url;

use super::calls;
use crate::domain::ToolCall;
use crate::gateway::visits::Ended;
use crate::model::json_rpc::Message;
use crate::serve::stdio::Peer;

pub(super) struct View {
    pub(super) session: String,
    pub(super) peer: Peer,
    /// The model's text since its last call.
    streamed: String,
    /// Calls without a result, each under an id of ours, since models repeat theirs.
    open: Vec<(String, ToolCall)>,
    calls_shown: u64,
}

impl View {
    pub(super) fn new(session: &str, peer: Peer) -> Self {
        Self { session: session.to_owned(), peer, streamed: String::new(), open: Vec::new(), calls_shown: 0 }
    }

    pub(super) async fn update(&self, update: Value) {
        let params = json!({"sessionId": self.session, "update": update});
        self.peer.send(Message::Notification { method: "session/update".to_owned(), params }).await;
    }

    async fn chunk(&self, kind: &str, text: &str) {
        if !text.is_empty() {
            self.update(json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}})).await;
        }
    }

    pub(super) async fn user(&mut self, text: &str) {
        self.streamed.clear();
        self.chunk("user_message_chunk", text).await;
    }

    pub(super) async fn stream(&mut self, piece: &str) {
        self.streamed += piece;
        self.chunk("agent_message_chunk", piece).await;
    }

    pub(super) async fn paragraph(&self, markdown: &str) {
        let gap = if self.streamed.is_empty() { "" } else { "\n\n" };
        self.chunk("agent_message_chunk", &format!("{gap}{markdown}\n\n")).await;
    }

    pub(super) async fn discard(&mut self) {
        if !self.streamed.trim().is_empty() {
            self.paragraph("*(Disregard this attempt.)*").await;
        }
        self.streamed.clear();
    }

    pub(super) async fn call(&mut self, call: ToolCall, cwd: &Path) {
        self.streamed.clear();
        // A turn that goes on after a question names its calls again.
        if !self.open.iter().any(|(_, open)| open.id == call.id) {
            self.calls_shown += 1;
            let id = format!("call-{}", self.calls_shown);
            self.update(calls::begun(&id, &call, cwd)).await;
            self.open.push((id, call));
        }
    }

    pub(super) async fn result(&mut self, call: &str, text: &str, failed: bool) {
        if let Some(at) = self.open.iter().position(|(_, open)| open.id == call) {
            let (id, call) = self.open.remove(at);
            self.update(calls::ended(&id, &call, text, failed)).await;
        }
    }

    /// The open call that would run `command`.
    pub(super) fn call_of(&self, command: &str) -> Option<&str> {
        let runs = |call: &ToolCall| {
            let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
            arguments["command"].as_str().or(arguments["data"].as_str()).map(str::trim)
                == Some(command.trim())
        };
        self.open.iter().find(|(_, call)| runs(call)).map(|(id, _)| id.as_str())
    }

    /// Adds what the stream left out.
    pub(super) async fn answer(&mut self, Ended { answer, files, .. }: &Ended) {
        let (answer, streamed) = (answer.as_deref().unwrap_or_default().trim(), self.streamed.trim());
        match answer.strip_prefix(streamed) {
            Some(rest) => self.stream(rest).await,
            // Only the stream has the files' tags.
            None if streamed.contains(answer) || !files.is_empty() => {}
            None => self.paragraph(answer).await,
        }
        for file in files {
            let uri = Url::from_file_path(&file.path).map(String::from).unwrap_or_default();
            let link = json!({"type": "resource_link", "uri": uri, "name": file.name, "size": file.size});
            self.update(json!({"sessionUpdate": "agent_message_chunk", "content": link})).await;
        }
    }

    /// Leaves no call spinning.
    pub(super) async fn end_turn(&mut self) {
        self.streamed.clear();
        for (id, call) in std::mem::take(&mut self.open) {
            self.update(calls::ended(&id, &call, "The turn ended without its result.", true)).await;
        }
    }
}
