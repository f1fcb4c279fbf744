//! `smart_model_routing`: a cheap model answers short, simple messages, or hands the turn up.

use std::sync::Arc;
use std::time::Duration;

use super::TurnRun;
use super::budgets::Meter;
use super::turn::Break;
use crate::config::Config;
use crate::model::{Completion, Model, Models, Request};
use crate::store::Purpose;

const HAND_UP: &str = "[HAND_UP]";
const BRIEF: &str = "Answer only if the last message is small talk or a simple question that you are sure of. If it \
    needs a tool or careful thought, or carries on earlier work, reply with exactly [HAND_UP], and a stronger model \
    takes over.";
const PATIENCE: Duration = Duration::from_secs(20);
const REST: Duration = Duration::from_secs(60);

pub(super) struct Routing {
    pub(super) model: Arc<Model>,
    most_characters: usize,
    most_words: usize,
}

impl Routing {
    pub(super) fn from_config(config: &Config, models: &Models) -> Option<Self> {
        let node = config.node("smart_model_routing");
        let limit = |key, usual| node.bounded(key, 1..=100_000).unwrap_or(usual) as usize;
        let (most_characters, most_words) = (limit("max_simple_chars", 160), limit("max_simple_words", 28));
        let model = models.of_section(config, "smart_model_routing.cheap_model");
        if node.get("enabled") != Some(true) {
            return None;
        }
        if model.is_none() {
            node.warn("enabled", "has no effect without a usable cheap_model");
        }
        Some(Self { model: model?, most_characters, most_words })
    }

    fn is_simple(&self, text: &str) -> bool {
        text.chars().count() <= self.most_characters
            && (1..=self.most_words).contains(&text.split_whitespace().count())
            && !["\n", "`", "://", "www."].iter().any(|sign| text.trim().contains(sign))
    }
}

impl TurnRun<'_> {
    /// `None` leaves the turn to its own model. The cheap one runs no tool, and nobody sees its draft.
    pub(super) fn ask_cheaply(&mut self) -> Result<Option<Completion>, Break> {
        let (workshop, turn) = (self.workshop, &*self.turn);
        let (Some(routing), [(_, letter)]) = (&workshop.routing, turn.unread.as_slice()) else {
            return Ok(None);
        };
        let model = &routing.model;
        // The turn's first call alone, and never against a choice that someone made.
        if turn.resumed
            || !self.control.is_first_call()
            || turn.envelope.errand.is_some()
            || !letter.post.attachments.is_empty()
            || !routing.is_simple(&letter.post.text)
            || model.resting().is_some()
            || workshop.selection(&turn.envelope, &workshop.preferences(&turn.session.id)?).names_model()
        {
            return Ok(None);
        }
        self.check_budget()?;
        let system = format!("{}\n\n{BRIEF}", self.agent.system);
        let messages = workshop.prefill.before(&self.agent.history);
        let request = Request {
            system: &system,
            tools: &self.agent.offer.specs,
            messages: &messages,
            may_call_tools: true,
        };
        let mut meter = Meter::default();
        let outcome =
            self.watched(meter.call_within(PATIENCE, model, Some(&self.turn.session.id), &request, |_| ()));
        self.spent.extend(workshop.bill(model, Purpose::Turn, meter, || self.agent.size()));
        let completion = match outcome? {
            Ok(completion) => completion,
            Err(error) => {
                tracing::warn!("the cheap model failed: {error}");
                if error.is_outage() {
                    model.rest(&error, REST);
                }
                return Ok(None);
            }
        };
        let reply = &completion.reply;
        let answers =
            reply.calls.is_empty() && !reply.text.trim().is_empty() && !reply.text.contains(HAND_UP);
        Ok((answers && !completion.hit_output_limit).then_some(completion))
    }
}
