//! Our side of a script's pipes. A request is one line, a tag and JSON, and its answer repeats the tag.

use std::io;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::domain::{Caller, ShellCommand, ToolCall, ToolContext, ToolError, text};
use crate::sandbox::Running;

const LARGEST_REQUEST: u64 = 4_000_000;
const TAG: usize = 16;
const BARRED: [&str; 2] = [super::NAME, "delegate_task"];

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Call {
        name: String,
        arguments: Value,
    },
    /// Leave to start this itself.
    Command {
        text: String,
        folder: PathBuf,
    },
}

pub(super) struct Channel<'a> {
    requests: BufReader<pipe::Receiver>,
    answers: pipe::Sender,
    caller: &'a dyn Caller,
    context: &'a ToolContext,
    most_calls: u64,
    /// Cancelled when the script has ended, or the turn is stopped.
    pub(super) over: CancellationToken,
    pub(super) calls: u64,
    pub(super) failures: u64,
    pub(super) first_failure: Option<String>,
}

impl<'a> Channel<'a> {
    /// Leaves `running` with the third pipe, to which the script prints, as its output.
    pub(super) fn take_from(
        running: &mut Running,
        caller: &'a dyn Caller,
        context: &'a ToolContext,
        most_calls: u64,
    ) -> Result<Self, ToolError> {
        let requests = std::mem::replace(&mut running.stdout, running.stderr.take());
        let (requests, answers) = (requests.map(BufReader::new).zip(running.stdin.take()))
            .ok_or_else(|| ToolError::Failed("the script was started without its pipes".to_owned()))?;
        Ok(Self {
            requests,
            answers,
            caller,
            context,
            most_calls,
            over: context.cancel.child_token(),
            calls: 0,
            failures: 0,
            first_failure: None,
        })
    }

    /// Sends `opening`, and then answers until the script ends or is stopped.
    pub(super) fn serve(&mut self, opening: &Value) {
        let (runtime, cancel) = (Handle::current(), self.over.clone());
        let mut answer = format!("{opening}\n").into_bytes();
        while let Some(Ok(line)) = runtime.block_on(cancel.run_until_cancelled(self.exchange(&answer))) {
            let (tag, request) = line.split_at(TAG.min(line.len() - 1));
            let outcome = match self.answer(request) {
                Ok(output) => json!({"output": output}),
                Err(error) => {
                    self.failures += 1;
                    self.first_failure.get_or_insert_with(|| text::one_line(&error, 500));
                    json!({"error": error})
                }
            };
            answer = [tag, format!(" {outcome}\n").as_bytes()].concat();
        }
    }

    /// Returns the next request, which is not empty. One that is too large comes without its end.
    async fn exchange(&mut self, answer: &[u8]) -> io::Result<Vec<u8>> {
        self.answers.write_all(answer).await?;
        let mut line = self.read(LARGEST_REQUEST).await?;
        if !line.ends_with(b"\n") {
            line.truncate(TAG + 1);
            while !self.read(64 << 10).await?.ends_with(b"\n") {}
        }
        Ok(line)
    }

    async fn read(&mut self, most: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match (&mut self.requests).take(most).read_until(b'\n', &mut bytes).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(bytes),
        }
    }

    fn answer(&mut self, request: &[u8]) -> Result<String, String> {
        if !request.ends_with(b"\n") {
            return Err(format!("nothing was run: a call takes at most {LARGEST_REQUEST} bytes"));
        }
        let request = serde_json::from_slice(request).map_err(|error| {
            format!("nothing was run: the call is not plain JSON ({:?} error)", error.classify())
        })?;
        // The call ends with the script. What it leaves open, such as a browser, stays for the turn.
        let context = &ToolContext { cancel: self.context.cancel.child_token(), ..self.context.clone() };
        let (over, cancel) = (self.over.clone(), context.cancel.clone());
        let _tied = AbortOnDropHandle::new(tokio::spawn(async move {
            over.cancelled().await;
            cancel.cancel();
        }));
        match request {
            Request::Command { text, folder } => {
                let command = ShellCommand { text, folder, unconfined: false, reader: None };
                self.caller.clear(&command, context).map(|()| String::new())
            }
            Request::Call { .. } if self.calls == self.most_calls => Err(format!(
                "nothing was run: a script may make {} calls (code_execution.max_tool_calls)",
                self.most_calls
            )),
            Request::Call { name, arguments } => {
                self.calls += 1;
                let call =
                    ToolCall { id: format!("script_{}", self.calls), name, arguments: arguments.to_string() };
                self.caller.call(&call, context, &BARRED)
            }
        }
    }
}
