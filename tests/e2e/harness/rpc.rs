//! A JSON-RPC client of `petasos` on stdio, as an editor or another agent is.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use super::{World, in_time};

pub struct Rpc {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    last_id: u64,
    /// The parameters of each notification so far.
    pub notes: Vec<Value>,
}

impl Rpc {
    pub fn start(world: &World, arguments: &[&str]) -> Self {
        let mut command = Command::from(world.daemon.command(arguments));
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, lines, last_id: 0, notes: Vec::new() }
    }

    pub async fn write_line(&mut self, line: &str) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    pub async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.write_line(&message.to_string()).await;
    }

    pub async fn request(&mut self, method: &str, params: Value) {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params})).await;
    }

    /// The next response or request.
    pub async fn next(&mut self) -> Value {
        loop {
            let line = in_time("a line on stdout", self.lines.next_line()).await.unwrap();
            let mut message = protocol(&line.expect("stdout was closed"));
            if message.get("id").is_some() {
                return message;
            }
            self.notes.push(message["params"].take());
        }
    }

    pub async fn result(&mut self, method: &str, params: Value) -> Value {
        self.request(method, params).await;
        let mut response = self.next().await;
        assert!(response["id"] == self.last_id && response["result"].is_object(), "{response}");
        response["result"].take()
    }

    pub async fn error_code(&mut self, method: &str, params: Value) -> Value {
        self.request(method, params).await;
        self.next().await["error"]["code"].take()
    }

    pub async fn kill(mut self) {
        self.child.kill().await.unwrap();
    }

    /// Closes stdin, and expects a clean exit.
    pub async fn close(mut self) {
        drop(self.child.stdin.take());
        while let Some(line) = in_time("the end of stdout", self.lines.next_line()).await.unwrap() {
            protocol(&line);
        }
        assert!(in_time("the exit", self.child.wait()).await.unwrap().success());
    }
}

fn protocol(line: &str) -> Value {
    let message: Value = serde_json::from_str(line).unwrap_or_default();
    assert_eq!(message["jsonrpc"], "2.0", "on stdout: {line}");
    message
}
