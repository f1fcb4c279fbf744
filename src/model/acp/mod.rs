//! An external agent as a model, over the Agent Client Protocol.
//!
//! Each call starts the program, opens a session, sends the whole conversation as one prompt and ends
//! the program, so no chat's words stay in it for another.

mod link;
mod script;

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::BoxFuture;
use secrecy::SecretString;
use serde_json::{Value, json};
use tokio::time::timeout;

pub(crate) use self::link::Child;
use self::link::Link;
use super::assembly::{Assembly, count_in, text_in};
use super::calls::Draft;
use super::failure::Failure;
use super::http::MAX_BYTES;
use super::prompt::Prompt;
use super::{Completion, Model, ModelError, Progress, Request};
use crate::config::{Config, Secrets, expand_tilde};
use crate::domain::Message;
use crate::domain::text::one_line;

const COMMAND: &str = "PETASOS_COPILOT_ACP_COMMAND";
const ARGUMENTS: &str = "PETASOS_COPILOT_ACP_ARGS";
const VERSION: u64 = 1;
const LONGEST_OPENING: Duration = Duration::from_secs(60);

/// Starts a program in an empty folder, with none of our variables but these.
pub(crate) type Starter = fn(Program) -> BoxFuture<'static, Result<Child, String>>;

pub(crate) struct Program {
    pub(crate) command: String,
    pub(crate) arguments: Vec<String>,
    pub(crate) variables: Vec<(&'static str, SecretString)>,
    pub(crate) folder: tempfile::TempDir,
}

#[derive(Clone)]
pub(super) struct Agent {
    command: String,
    /// `Err` says what is wrong with them.
    arguments: Result<Vec<String>, String>,
    secrets: Secrets,
}

struct Session<'a> {
    link: Link<'a>,
    id: Value,
    takes_images: bool,
    /// The setting by which the agent lets its model be chosen, or null.
    model_option: Value,
}

impl Agent {
    pub(super) fn read(config: &Config) -> Self {
        let command = config.var::<String>(COMMAND).or(config.var("COPILOT_CLI_PATH"));
        let command = command.and_then(|command| expand_tilde(command.trim().as_ref()));
        let written = config.var::<String>(ARGUMENTS).unwrap_or_else(|| "--acp --stdio".to_owned());
        let stops_asking = |word: &&String| {
            ["--allow-all", "--allow-tool", "--yolo"].iter().any(|flag| word.starts_with(flag))
        };
        let arguments = match shlex::split(&written) {
            None => Err(format!("{ARGUMENTS} has a quote that is not closed. Close it.")),
            Some(words) => match words.iter().find(stops_asking) {
                Some(flag) => Err(format!(
                    "{flag} would let anyone who writes to the agent act without approval. Remove it from {ARGUMENTS}."
                )),
                None => Ok(words),
            },
        };
        let command = command.map_or_else(|| "copilot".to_owned(), |path| path.display().to_string());
        Self { command, arguments, secrets: config.secrets() }
    }

    pub(super) async fn complete(
        &self,
        model: &Model,
        request: &Request<'_>,
        progress: &mut (dyn FnMut(Progress<'_>) + Send),
    ) -> Result<Completion, Failure> {
        let mut session = self.open(model).await?;
        let timeouts = model.server.timeouts;
        let (mut assembly, mut reader, mut size) = (Assembly::default(), script::Reader::default(), 0);
        let mut updated = |update: &Value| {
            let text = text_in(&update["content"]["text"]);
            size += text.len();
            if size > MAX_BYTES {
                return Err(Failure::TooLarge);
            }
            // Thoughts, like all other updates, are only a sign of life.
            if update["sessionUpdate"] == "agent_message_chunk" {
                assembly.add_text(&reader.push(text))?;
            }
            assembly.report(progress);
            Ok(())
        };
        let call = async {
            session.choose(&model.name).await?;
            let params = json!({"sessionId": session.id, "prompt": session.blocks(request).await});
            session.link.busy = Some(session.id.clone());
            session.link.ask("session/prompt", params, timeouts.idle, &mut updated).await
        };
        let answer = timeout(timeouts.whole_call, call).await;
        let answer = answer
            .map_err(|_| Failure::Cut(format!("no end after {} s", timeouts.whole_call.as_secs())))??;

        let reason = answer["stopReason"].as_str();
        if reason == Some("cancelled") {
            return Err(Failure::Cut("the agent cancelled it".to_owned()));
        }
        let (text, calls) =
            reader.finish().ok_or_else(|| Failure::Cut("a tool call was unreadable".to_owned()))?;
        assembly.add_text(&text)?;
        for (name, arguments) in calls.iter().filter(|_| request.may_call_tools) {
            assembly.add_call(Draft::whole("", name, arguments), Value::Null)?;
        }
        assembly.stop(reason);
        assembly.usage.input = count_in(&answer["usage"]["inputTokens"]);
        assembly.usage.output = count_in(&answer["usage"]["outputTokens"]);
        assembly.finish(&Prompt::new(model, request))
    }

    /// The models that the agent offers, in the form of `/models`.
    pub(super) async fn listing(&self, model: &Model) -> Result<Value, Failure> {
        Ok(self.open(model).await?.models().map(|name| json!({"id": name})).collect())
    }

    async fn open(&self, model: &Model) -> Result<Session<'_>, Failure> {
        let arguments =
            self.arguments.clone().map_err(|why| Failure::Explained(ModelError::Rejected(why)))?;
        let token = match model.login.as_ref().filter(|login| login.exists()) {
            Some(login) => login.key(None).await?.secret,
            None => None,
        };
        let not_started = |why: &str| self.unusable(&format!("could not be started ({why})"));
        let start = model.shared.starter.get().ok_or_else(|| not_started("this command runs no programs"))?;
        let folder = tempfile::tempdir().map_err(|error| not_started(&error.to_string()))?;
        let place = json!({"cwd": folder.path().to_string_lossy(), "mcpServers": []});
        let variables = token.map(|token| ("COPILOT_GITHUB_TOKEN", token)).into_iter().collect();
        let child = start(Program { command: self.command.clone(), arguments, variables, folder }).await;
        let mut link = Link::new(self, child.map_err(|why| not_started(&why))?);

        let patience = LONGEST_OPENING.min(model.server.timeouts.first_byte);
        let opening = async {
            let hello = json!({
                "protocolVersion": VERSION,
                "clientCapabilities": {"fs": {"readTextFile": false, "writeTextFile": false}, "terminal": false},
                "clientInfo": {"name": "petasos", "version": env!("CARGO_PKG_VERSION")},
            });
            let agent = link.ask("initialize", hello, patience, &mut |_| Ok(())).await?;
            if agent["protocolVersion"] != VERSION {
                return Err(self.unusable(&format!("does not speak version {VERSION} of ACP")));
            }
            let session = link.ask("session/new", place, patience, &mut |_| Ok(())).await?;
            let mut options = session["configOptions"].as_array().into_iter().flatten();
            Ok(Session {
                id: session["sessionId"].as_str().ok_or_else(|| self.unusable("opened no session"))?.into(),
                takes_images: agent["agentCapabilities"]["promptCapabilities"]["image"] == true,
                model_option: options
                    .find(|option| option["category"] == "model")
                    .cloned()
                    .unwrap_or_default(),
                link,
            })
        };
        timeout(patience, opening).await.map_err(|_| Failure::Silent(patience))?
    }

    /// Like a wrong key, this lasts until the owner acts, and a fallback should take over.
    fn unusable(&self, problem: &str) -> Failure {
        Failure::Credentials(format!(
            "The ACP agent {} {problem}. Install GitHub's Copilot CLI (`npm install -g @github/copilot`), or set \
             {COMMAND} and {ARGUMENTS} in .env.",
            self.command
        ))
    }

    fn quote(&self, words: &str) -> String {
        one_line(&self.secrets.mask(words), 300)
    }
}

impl Session<'_> {
    fn models(&self) -> impl Iterator<Item = &str> {
        let entries = self.model_option["options"].as_array().into_iter().flatten();
        // An entry is a model, or a group of them.
        let models = entries
            .flat_map(|entry| entry["options"].as_array().map_or(std::slice::from_ref(entry), Vec::as_slice));
        models.filter_map(|model| model["value"].as_str())
    }

    /// A name that the agent does not offer leaves it with its own choice.
    async fn choose(&mut self, name: &str) -> Result<(), Failure> {
        if self.models().any(|offered| offered == name) {
            let params = json!({"sessionId": self.id, "configId": self.model_option["id"], "value": name});
            self.link.ask("session/set_config_option", params, LONGEST_OPENING, &mut |_| Ok(())).await?;
        }
        Ok(())
    }

    async fn blocks(&mut self, request: &Request<'_>) -> Vec<Value> {
        let text = |text: &str| json!({"type": "text", "text": text});
        let mut blocks = vec![text(&script::write(request))];
        for message in request.messages {
            let Message::User { images, .. } = message else { continue };
            for image in images {
                let bytes = if self.takes_images { tokio::fs::read(&image.path).await.ok() } else { None };
                blocks.push(bytes.map_or_else(
                    || text("[An image of the conversation cannot be shown to you.]"),
                    |bytes| json!({"type": "image", "mimeType": image.media_type, "data": BASE64_STANDARD.encode(bytes)}),
                ));
            }
        }
        blocks
    }
}
