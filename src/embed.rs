//! The library: all that is public, and so promised for good.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use serde_json::Value;
use tokio::runtime::Runtime;

use crate::cli::Local;
use crate::config::Home;
use crate::domain::{self, Asking, Command, Door, ToolContext, ToolError, ToolSpec};
use crate::gateway::visits::{Visit, Visitor};
use crate::tools::EMBEDDED;

static INITIALISED: AtomicBool = AtomicBool::new(false);

/// Call this first in `main`, before any thread starts.
///
/// The agent confines a command, and reads a web page, in a second process of your executable. In such a
/// process this function does that work and exits. Otherwise it returns at once.
pub fn init() {
    if let Some(code) = crate::sandbox::run_if_keeper().or_else(crate::tools::run_if_converter) {
        std::process::exit((0..=u8::MAX).find(|number| ExitCode::from(*number) == code).map_or(1, i32::from));
    }
    INITIALISED.store(true, Ordering::Relaxed);
}

/// The agent of one home, with its settings, model, tools, memory and budgets. It speaks with its owner.
///
/// It works beside a running gateway, and can be shared between threads. Dropping it stops its MCP servers.
pub struct Agent {
    local: Arc<Local>,
    /// `None` only while it is being dropped.
    runtime: Option<Runtime>,
}

/// Turns that follow one another, each of which knows the ones before. It is stored like any other.
pub struct Conversation<'agent> {
    agent: &'agent Agent,
    visit: Arc<Visit>,
}

/// A function of yours that the model can call.
pub struct Tool {
    spec: ToolSpec,
    run: Box<dyn Fn(Value) -> Result<String, String> + Send + Sync>,
}

/// What failed and what to do, for a person to read. It holds no secret.
pub struct Error(String);

impl Agent {
    /// Opens a home, such as the `~/.petasos` that `petasos setup` makes, and adds `tools` to its own.
    ///
    /// # Errors
    /// If [`init`] has not been called, the settings are wrong or name no model, or a tool is unfit.
    pub fn open(home: impl AsRef<Path>, tools: Vec<Tool>) -> Result<Self, Error> {
        if !INITIALISED.load(Ordering::Relaxed) {
            return Err(Error("call petasos::init() first in main".to_owned()));
        }
        let mut names = HashSet::new();
        for Tool { spec: ToolSpec { name, parameters, .. }, .. } in &tools {
            let problem = match () {
                () if !Command::is_name(name) => "needs a name of 1 to 64 letters, digits, _ and -",
                () if parameters["type"] != "object" => r#"needs parameters with "type": "object""#,
                () if !names.insert(name) => "is given twice",
                () => continue,
            };
            return Err(Error(format!("the tool {name:?} {problem}")));
        }
        let tools = tools.into_iter().map(|tool| Arc::new(Added(tool)) as Arc<dyn domain::Tool>).collect();
        let (runtime, local) = Local::embedded(&Home::at(home), tools).map_err(Error)?;
        let agent = Self { local: Arc::new(local), runtime: Some(runtime) };
        let local = agent.local.clone();
        agent.wait_for(async move { local.settle().await })?;
        Ok(agent)
    }

    /// Begins a new conversation.
    ///
    /// # Errors
    /// If the home's database cannot be used.
    pub fn conversation(&self) -> Result<Conversation<'_>, Error> {
        let visitor = Visitor { commands: false, ..Visitor::new(Door::Library, Asking::Impossible) };
        let local = self.local.clone();
        let visit = self.wait_for(async move { local.visit(visitor).await })?;
        Ok(Conversation { agent: self, visit: Arc::new(visit.map_err(|error| Error(error.to_string()))?) })
    }

    /// Unlike `block_on`, it does not panic in a thread of the caller's own runtime.
    fn wait_for<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Error> {
        let (sender, receiver) = mpsc::sync_channel(1);
        if let Some(runtime) = &self.runtime {
            runtime.spawn(async move { sender.send(work.await).is_ok() });
        }
        receiver.recv().map_err(|_| Error("the agent hit an internal error".to_owned()))
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let local = self.local.clone();
        self.wait_for(async move { local.close().await }).ok();
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Conversation<'_> {
    /// Runs one turn, and blocks until it has ended. Returns the answer in Markdown, which is empty if the
    /// model chose to say nothing. Nobody can be asked, so a command that needs approval is refused.
    ///
    /// # Errors
    /// If the message is empty or longer than 4 MiB, or the turn ends without a whole answer. The
    /// conversation can go on.
    pub fn ask(&mut self, message: &str) -> Result<String, Error> {
        let (visit, message) = (self.visit.clone(), message.to_owned());
        let ended = self.agent.wait_for(async move { visit.answer(&message, |_| ()).await })?;
        let ended = ended.map_err(|error| Error(error.to_string()))?;
        ended.failure().map_or_else(|| Ok(ended.plain_answer().unwrap_or_default()), |it| Err(Error(it)))
    }
}

impl Tool {
    /// `parameters` is a JSON Schema for an object, and `run` gets the model's arguments as one. Those
    /// under `required` are there, but their values are the model's: check them. The model is shown
    /// what `run` returns, or its error, with secrets masked.
    ///
    /// `run` is your own code: it is not confined, and may block.
    pub fn new(
        name: &str,
        description: &str,
        parameters: Value,
        run: impl Fn(Value) -> Result<String, String> + Send + Sync + 'static,
    ) -> Self {
        let spec = ToolSpec { name: name.to_owned(), description: description.to_owned(), parameters };
        Self { spec, run: Box::new(run) }
    }
}

struct Added(Tool);

impl domain::Tool for Added {
    fn spec(&self) -> ToolSpec {
        self.0.spec.clone()
    }

    fn toolset(&self) -> &str {
        EMBEDDED
    }

    fn run(&self, arguments: Value, _: &ToolContext) -> Result<String, ToolError> {
        let mut required = self.0.spec.parameters["required"].as_array().into_iter().flatten();
        if let Some(name) =
            required.find(|name| name.as_str().is_some_and(|name| arguments.get(name).is_none()))
        {
            return Err(ToolError::Failed(format!("bad arguments: {name} is missing")));
        }
        (self.0.run)(arguments).map_err(ToolError::Failed)
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Agent").finish_non_exhaustive()
    }
}

impl fmt::Debug for Conversation<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Conversation").finish_non_exhaustive()
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Tool").field("name", &self.spec.name).finish_non_exhaustive()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// The same words, since this is what a `main` that returns it prints.
impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
