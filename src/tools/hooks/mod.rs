//! Hooks: the owner's own programs, which guard tool calls, add to a message, or hear of events.
//!
//! A guard that cannot give its answer blocks. An observer has a queue, and delays nothing.

mod consent;
mod program;
mod queue;
mod settings;

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use consent::Consent;
pub(crate) use program::Answer;
pub(crate) use settings::{CONTEXT, GUARD, Hook, State, known_event, loses_a_guard};

use super::Bench;
use crate::config::{Config, Secrets};
use crate::domain::{Envelope, Role, SessionId, Tool, ToolContext, ToolError, text};

/// In characters, of each text that an observer is given. A guard sees all.
const LONGEST_OBSERVED: usize = 64_000;
const LONGEST_CONTEXT: usize = 10_000;
const SETTLING: Duration = Duration::from_secs(5);

pub(crate) struct Hooks {
    pub(crate) all: Vec<Arc<Hook>>,
    bench: Bench,
    observers: TaskTracker,
}

/// What an event is part of.
#[derive(Clone, Copy, Default)]
pub(crate) struct Occasion<'a> {
    pub(crate) envelope: Option<&'a Envelope>,
    pub(crate) session: Option<&'a SessionId>,
    pub(crate) cancel: Option<&'a CancellationToken>,
}

impl<'a> Occasion<'a> {
    pub(crate) fn of(context: &'a ToolContext) -> Self {
        Self {
            envelope: Some(&context.envelope),
            session: Some(&context.session),
            cancel: Some(&context.cancel),
        }
    }
}

impl Hooks {
    pub(super) fn from_config(config: &Config, bench: &Bench, tools: &[Arc<dyn Tool>]) -> Self {
        let all = settings::all(config, &bench.sandbox, tools).into_iter().map(Arc::new).collect();
        Self { all, bench: bench.clone(), observers: TaskTracker::new() }
    }

    pub(crate) fn on<'a>(
        &'a self,
        event: &'a str,
        tool: Option<&'a str>,
    ) -> impl Iterator<Item = &'a Arc<Hook>> {
        self.all.iter().filter(move |hook| hook.hears(event, tool))
    }

    /// A sentence for each hook that cannot run.
    pub(crate) fn faults(&self) -> Vec<String> {
        let faults = self.all.iter().filter_map(|hook| hook.fault());
        faults.map(|fault| self.bench.secrets.mask(&fault).into_owned()).collect()
    }

    /// Queues `event` for its observers. `details` is called only if there is one.
    pub(crate) fn tell(&self, event: &str, occasion: Occasion, details: impl FnOnce() -> Value) {
        if self.on(event, None).all(|hook| hook.is_guard) {
            return;
        }
        let details = details();
        let tool = details["tool_name"].as_str().map(str::to_owned);
        let input: Arc<str> = self.input(event, occasion, details, LONGEST_OBSERVED).into();
        for hook in
            self.on(event, tool.as_deref()).filter(|hook| hook.state == State::Ready && !hook.is_guard)
        {
            queue::add(hook, input.clone(), occasion.cancel.cloned(), &self.bench, &self.observers);
        }
    }

    /// What the hooks add to a new user message. Blocks. One that fails adds nothing.
    pub(crate) fn context(&self, occasion: Occasion, details: impl FnOnce() -> Value) -> String {
        let mut ready = self.on(CONTEXT, None).filter(|hook| hook.state == State::Ready).peekable();
        if ready.peek().is_none() {
            return String::new();
        }
        let input = self.input(CONTEXT, occasion, details(), usize::MAX);
        let added = ready.filter_map(|hook| match self.wait_for(hook, &input, occasion)? {
            Ok(Answer::Context(context)) => Some(format!(
                "[From a hook of the owner's:\n{}\n]\n",
                text::shorten(&context, LONGEST_CONTEXT)
            )),
            Ok(Answer::Block(_) | Answer::Nothing) | Err(_) => None,
        });
        added.collect()
    }

    /// Runs a call between its guards and its observers.
    pub(super) fn around(
        &self,
        tool: &dyn Tool,
        arguments: Value,
        context: &ToolContext,
        run: impl FnOnce(Value) -> Result<String, ToolError>,
    ) -> Result<String, ToolError> {
        if self.all.is_empty() {
            return run(arguments);
        }
        let name = tool.spec().name;
        self.guard(&name, &arguments, context)?;
        let started = Instant::now();
        let outcome = run(arguments.clone());
        let status = if outcome.is_ok() { "ok" } else { "error" };
        self.tell_result(&name, &arguments, context, (status, outcome.as_deref()), started);
        outcome
    }

    /// Blocks until each guard of the tool has let the call pass.
    pub(super) fn guard(
        &self,
        name: &str,
        arguments: &Value,
        context: &ToolContext,
    ) -> Result<(), ToolError> {
        let mut guards = self.on(GUARD, Some(name)).peekable();
        if guards.peek().is_none() {
            return Ok(());
        }
        let (started, occasion) = (Instant::now(), Occasion::of(context));
        let input = self.input(GUARD, occasion, self.call(name, arguments, context), usize::MAX);
        let objection = guards.find_map(|hook| {
            (context.pulse)();
            let problem = match hook.fault().map(Err).or_else(|| self.wait_for(hook, &input, occasion)) {
                Some(Ok(Answer::Nothing | Answer::Context(_))) => return None,
                Some(Ok(Answer::Block(reason))) => {
                    return Some(format!("a hook blocked this call: {reason}"));
                }
                Some(Err(problem)) => problem,
                None => return Some("nothing was run: the turn was stopped".to_owned()),
            };
            Some(unanswered("this call", &problem, &context.envelope))
        });
        let Some(error) = objection.map(ToolError::Denied) else { return Ok(()) };
        self.tell_result(name, arguments, context, ("blocked", Err(&error)), started);
        Err(error)
    }

    /// Blocks until each guard of the command has let it pass, then tells its observers.
    pub(crate) fn before_command(
        &self,
        name: &str,
        envelope: &Envelope,
        become_stoppable: &dyn Fn() -> CancellationToken,
        details: impl Fn() -> Value,
    ) -> Result<(), String> {
        let event = format!("command:{}", name.to_lowercase());
        let occasion = Occasion { envelope: Some(envelope), ..Occasion::default() };
        for hook in self.on(&event, None).filter(|hook| hook.is_guard) {
            let input = self.input(&event, occasion, details(), usize::MAX);
            // It has had its effect already, and waits for nobody.
            if name == "stop" {
                if hook.state == State::Ready {
                    queue::add(hook, input.into(), None, &self.bench, &self.observers);
                }
                continue;
            }
            let cancel = become_stoppable();
            let occasion = Occasion { cancel: Some(&cancel), ..occasion };
            match hook.fault().map(Err).or_else(|| self.wait_for(hook, &input, occasion)) {
                Some(Ok(Answer::Nothing | Answer::Context(_))) => {}
                Some(Ok(Answer::Block(reason))) => return Err(reason),
                // It is how a mended hook is picked up.
                Some(Err(_)) if name == "reload" => {}
                Some(Err(problem)) => return Err(unanswered(&format!("/{name}"), &problem, envelope)),
                None => return Err(format!("/{name} was stopped before it ran.")),
            }
        }
        self.tell(&event, occasion, details);
        Ok(())
    }

    fn tell_result(
        &self,
        name: &str,
        arguments: &Value,
        context: &ToolContext,
        (status, outcome): (&str, Result<&str, &ToolError>),
        started: Instant,
    ) {
        self.tell(settings::RESULT, Occasion::of(context), || {
            let mut details = self.call(name, arguments, context);
            details["status"] = status.into();
            details["result"] = outcome.map_or_else(ToolError::result_for, str::to_owned).into();
            details["error_message"] = outcome.err().map(ToString::to_string).into();
            details["duration_ms"] = (started.elapsed().as_millis() as u64).into();
            details
        });
    }

    fn call(&self, name: &str, arguments: &Value, context: &ToolContext) -> Value {
        let cwd = self.bench.place(context).ok().map(|place| place.cwd.display().to_string());
        json!({"tool_name": name, "tool_input": arguments, "cwd": cwd, "turn_id": context.turn})
    }

    /// `None` if the turn was halted meanwhile.
    fn wait_for(&self, hook: &Hook, input: &str, occasion: Occasion) -> Option<Result<Answer, String>> {
        let cancel = occasion.cancel.cloned().unwrap_or_default();
        let outcome = Handle::current().block_on(cancel.run_until_cancelled(hook.run(&self.bench, input)))?;
        Some(outcome.inspect_err(|problem| tracing::warn!("{problem}")))
    }

    /// Runs one hook now, accepted or not.
    pub(crate) async fn try_out(&self, hook: &Hook, event: &str, details: Value) -> Result<Answer, String> {
        let (envelope, session) = (Envelope::terminal(), SessionId::new("test"));
        let occasion = Occasion { envelope: Some(&envelope), session: Some(&session), cancel: None };
        hook.run(&self.bench, &self.input(event, occasion, details, usize::MAX)).await
    }

    /// Gives the observers a moment, before the process ends.
    pub(crate) async fn settle(&self) {
        self.observers.close();
        if tokio::time::timeout(SETTLING, self.observers.wait()).await.is_err() {
            tracing::warn!("some hooks did not end in time, and miss their last events");
        }
    }

    /// A hook's stdin. `details` is an object, and what has no place at the top goes to `extra`.
    fn input(&self, event: &str, occasion: Occasion, details: Value, longest: usize) -> String {
        let mut extra = occasion.envelope.map_or_else(|| json!({}), speaker);
        let mut input = json!({
            "hook_event_name": event,
            "tool_name": null,
            "tool_input": null,
            "session_id": occasion.session.map_or("", |session| session.as_str()),
            "cwd": self.bench.sandbox.owners_workspace().display().to_string(),
        });
        for (key, value) in if let Value::Object(details) = details { details } else { Default::default() } {
            let place = if input.get(&key).is_some() { &mut input } else { &mut extra };
            place[key] = value;
        }
        input["extra"] = extra;
        format!("{}\n", masked(input, &self.bench.secrets, longest))
    }
}

fn unanswered(what: &str, problem: &str, envelope: &Envelope) -> String {
    // It names the owner's files.
    let is_owner = envelope.speaker.role == Role::Owner;
    let problem = if is_owner { problem } else { "The owner can see why in the log." };
    format!("{what} is blocked, because a hook that guards it gave no answer. {problem}")
}

fn speaker(envelope: &Envelope) -> Value {
    let (origin, user) = (envelope.origin.as_ref(), envelope.speaker.id.as_str());
    let thread = origin.and_then(|origin| origin.address.thread.as_ref());
    let kind = origin.map_or("", |origin| match origin.kind {
        petasos_adapter::ChatKind::Forum => "forum",
        _ if origin.is_group() => "group",
        _ => "dm",
    });
    json!({
        "platform": envelope.source(),
        "user_id": user,
        "sender_id": user,
        "role": envelope.speaker.role.to_string(),
        "chat_id": origin.map_or("", |origin| origin.address.chat.as_str()),
        "thread_id": thread.map_or("", |thread| thread.as_str()),
        "chat_type": kind,
    })
}

/// Text by text, since a secret with a quote in it reads differently once it is JSON.
fn masked(value: Value, secrets: &Secrets, longest: usize) -> Value {
    let clean = |words: &str| text::shorten(&secrets.mask(words), longest).into_owned();
    match value {
        Value::String(words) => clean(&words).into(),
        Value::Array(items) => items.into_iter().map(|item| masked(item, secrets, longest)).collect(),
        Value::Object(entries) => {
            entries.into_iter().map(|(key, value)| (clean(&key), masked(value, secrets, longest))).collect()
        }
        other => other,
    }
}
