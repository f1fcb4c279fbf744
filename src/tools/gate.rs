//! The one gate. Every call passes its checks in this order: offered, role, arguments, approval, hooks.
//! The sandbox then confines what the tool does.

use std::sync::Arc;

use serde_json::Value;

use super::bridge::Unwrapped;
use super::registry::Listed;
use super::{Offer, Registry, arguments, clarify};
use crate::domain::{
    Answer, Asking, Caller, Footprint, Need, Question, ShellCommand, Tool, ToolCall, ToolContext, ToolError,
};

/// What the gate makes of a call. Nothing has run yet.
pub(crate) enum Verdict {
    Run(Cleared),
    Ask(Box<Question>),
    /// It needs no running, or may not run: this is its result.
    Settled(String),
}

/// A call that has passed. Only the gate can make one.
pub(crate) struct Cleared {
    tool: Arc<dyn Tool>,
    arguments: Value,
    offer: Arc<Offer>,
    asking: Asking,
    pub(crate) footprint: Footprint,
}

/// How the calling turn does [`Caller::delegate`].
type Delegate<'a> = &'a (dyn Fn(Value, &ToolContext) -> Result<String, ToolError> + Sync);

/// The gate, as a running tool sees it.
struct Within<'a> {
    registry: &'a Registry,
    offer: &'a Arc<Offer>,
    asking: Asking,
    delegate: Delegate<'a>,
}

impl Caller for Within<'_> {
    fn delegate(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        (self.delegate)(arguments, context)
    }

    fn call(&self, call: &ToolCall, context: &ToolContext, barred: &[&str]) -> Result<String, String> {
        let outcome =
            self.registry.judge(call, self.offer, context, self.asking, None).and_then(
                |verdict| match verdict {
                    Verdict::Run(cleared) => match cleared.tool.spec().name {
                        name if barred.contains(&name.as_str()) => {
                            Err(ToolError::Denied(format!("{name} cannot be called from here")))
                        }
                        _ => self.registry.outcome(cleared, context, self.delegate),
                    },
                    Verdict::Settled(text) => Ok(text),
                    Verdict::Ask(_) => Err(ToolError::Denied("nobody can be asked here".to_owned())),
                },
            );
        let mask = |text: String| self.registry.bench.secrets.mask(&text).into_owned();
        outcome.map(mask).map_err(|error| mask(error.to_string()))
    }

    fn clear(&self, command: &ShellCommand, context: &ToolContext) -> Result<(), String> {
        let verdict = self.registry.approvals.judge(command, None, context, self.asking, None);
        verdict.map(drop).map_err(|error| self.registry.bench.secrets.mask(&error.to_string()).into_owned())
    }
}

impl Registry {
    /// `heard` is what a person answered when this call was asked about.
    pub(crate) fn check(
        &self,
        call: &ToolCall,
        offer: &Arc<Offer>,
        context: &ToolContext,
        asking: Asking,
        heard: Option<(&Need, &Answer)>,
    ) -> Verdict {
        match self.judge(call, offer, context, asking, heard) {
            Ok(Verdict::Settled(text)) => Verdict::Settled(self.result(Ok(text))),
            Ok(verdict) => verdict,
            Err(error) => Verdict::Settled(self.result(Err(error))),
        }
    }

    /// Returns what the model is told.
    pub(crate) fn run(&self, cleared: Cleared, context: &ToolContext, delegate: Delegate) -> String {
        self.result(self.outcome(cleared, context, delegate))
    }

    fn outcome(
        &self,
        cleared: Cleared,
        context: &ToolContext,
        delegate: Delegate,
    ) -> Result<String, ToolError> {
        let asking = if cleared.asking == Asking::Possible { Asking::Impossible } else { cleared.asking };
        let caller = Within { registry: self, offer: &cleared.offer, asking, delegate };
        let run = |arguments| cleared.tool.run_for(arguments, context, &caller);
        self.hooks.around(&*cleared.tool, cleared.arguments, context, run)
    }

    fn result(&self, outcome: Result<String, ToolError>) -> String {
        match outcome.unwrap_or_else(ToolError::result_for) {
            text if text.trim().is_empty() => "(no output)".to_owned(),
            text => self.bench.secrets.mask(&text).into_owned(),
        }
    }

    fn judge(
        &self,
        call: &ToolCall,
        offer: &Arc<Offer>,
        context: &ToolContext,
        asking: Asking,
        heard: Option<(&Need, &Answer)>,
    ) -> Result<Verdict, ToolError> {
        let (name, written) = match self.through_bridge(call, offer)? {
            Unwrapped::Answered(text) => return Ok(Verdict::Settled(text)),
            Unwrapped::Call { name, arguments } => (name, arguments),
        };
        let Listed { spec, tool } = self.lookup(&name, offer)?;
        let role = context.envelope.speaker.role;
        if role < tool.least_role() {
            return Err(ToolError::Denied(format!(
                "{name} is not allowed: it needs the {} role, and the speaker is a {role}",
                tool.least_role()
            )));
        }
        let arguments = arguments::read(&written, &spec.parameters)?;
        let need = tool.need(&arguments, context)?;
        let question = match (&need, heard) {
            (Need::Nothing, _) => None,
            (Need::Answer { choices, .. }, Some((_, answer))) => {
                return Ok(Verdict::Settled(clarify::result(choices, answer)));
            }
            (Need::Answer { question, choices }, None) => {
                Some(self.approvals.clarification(question, choices, asking)?)
            }
            (Need::Command(command), _) if self.bench.secrets.holds_mask(&command.text) => {
                return Err(masked_call());
            }
            // An approval covers only what was shown, and the folder may have changed since.
            (Need::Command(command), heard) => {
                let answer = heard
                    .filter(|(asked, answer)| **asked == need || !matches!(answer, Answer::Allowed { .. }));
                self.approvals.judge(
                    command,
                    tool.caution(),
                    context,
                    asking,
                    answer.map(|(_, answer)| answer),
                )?
            }
        };
        // Nobody is asked about a call that a hook would block.
        if question.is_some() {
            self.hooks.guard(&name, &arguments, context)?;
        }
        Ok(match question {
            Some(question) => Verdict::Ask(Box::new(question)),
            None => Verdict::Run(Cleared {
                footprint: tool.footprint(&arguments, context),
                tool,
                arguments,
                offer: offer.clone(),
                asking,
            }),
        })
    }

    pub(super) fn lookup(&self, name: &str, offer: &Offer) -> Result<Listed, ToolError> {
        self.find(name, offer).ok_or_else(|| {
            let names: Vec<&str> = offer.specs.iter().map(|spec| spec.name.as_str()).collect();
            let problem = match self.built_in_tool(name).map(|tool| tool.missing()) {
                Some(Some(missing)) => format!("{name} is not available: {missing}"),
                Some(None) => format!("{name} is not allowed for this speaker, or is turned off here (an owner's /tools says which)"),
                None => format!("there is no tool {name}"),
            };
            ToolError::Denied(format!("{problem}. You have: {}", names.join(", ")))
        })
    }
}

/// For a call that could save a mask over the secret that it stands for.
pub(super) fn masked_call() -> ToolError {
    ToolError::Denied(
        "nothing was run: the call holds the mask of a secret, which is not the real value and could replace it. \
         Leave the mask out"
            .to_owned(),
    )
}
