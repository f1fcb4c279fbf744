//! The model's part. It answers from the request alone, and notes what it has seen.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use super::crowd::{Ask, Kind};
use super::tally::Tally;
use crate::harness::model::Hold;
use crate::harness::{Model, Reply, Request};

/// What a slow answer begins with.
pub const OPENING: &str = "Let me think about that for a moment. ";
pub const REFUSAL: &str = "the model refuses";
/// Each run of a tool leaves a file in its workspace: this, its message or job, a dot and random letters.
pub const EFFECT: &str = "effect-of-";
const SLOWNESS: Duration = Duration::from_millis(1400);

#[derive(Clone, Copy, strum::Display, strum::VariantArray)]
pub enum Lapse {
    #[strum(serialize = "model: 429")]
    RateLimit,
    #[strum(serialize = "model: 5xx")]
    ServerError,
    #[strum(serialize = "model: cut stream")]
    Cut,
    #[strum(serialize = "model: stall")]
    Stall,
}

#[derive(Default)]
pub struct Notes {
    /// Each spoils one of the next requests.
    pub lapses: Vec<Lapse>,
    /// The messages that have reached the model.
    pub seen: HashSet<usize>,
    /// The files that tools said they had made.
    pub effects: BTreeSet<String>,
    /// The messages and jobs whose turn has had a lapse. A second could use up its retries.
    spoilt: HashSet<String>,
    results: HashSet<String>,
}

pub fn cast(model: &Model, tally: Tally) -> Arc<Mutex<Notes>> {
    let notes = Arc::new(Mutex::new(Notes::default()));
    let own = notes.clone();
    model.otherwise(move |request| own.lock().unwrap().reply(request, &tally));
    notes
}

impl Notes {
    fn reply(&mut self, request: &Request, tally: &Tally) -> Reply {
        let is_answer = |message: &Value| message["role"] == "assistant" && message["tool_calls"].is_null();
        let turn = request.messages().rsplit(is_answer).next().unwrap();
        let with_role = |role: &'static str| turn.iter().filter(move |message| message["role"] == role);
        let said: Vec<&str> = with_role("user").filter_map(|message| message["content"].as_str()).collect();
        let asks: Vec<Ask> = said.iter().filter_map(|message| Ask::read(message)).collect();
        let job = said.concat().split_whitespace().find(|word| is_job(word)).map(str::to_owned);
        let Some(subject) = asks.first().map(|ask| ask.name()).or(job.clone()) else {
            return Reply::echo(request);
        };
        self.seen.extend(asks.iter().map(|ask| ask.number));
        with_role("tool").for_each(|result| self.note(result, tally));

        let tools = asks.iter().filter(|ask| ask.kind == Kind::Tool).map(|ask| ask.name()).chain(job.clone());
        let called: String =
            with_role("assistant").map(|message| message["tool_calls"].to_string()).collect();
        let commands: Vec<String> = (tools.filter(|name| !called.contains(&format!("{EFFECT}{name}."))))
            // An empty file can be made on a full disk, and the pause gives a kill something to hit.
            .map(|name| json!({"command": format!("mktemp {EFFECT}{name}.XXXXXX; sleep 0.2")}).to_string())
            .collect();
        let words = asks.iter().flat_map(|ask| ask.answer()).chain(job.map(|job| format!("{job}done")));
        let answer = words.collect::<Vec<_>>().join(" ");

        if !self.lapses.is_empty() && self.spoilt.insert(subject.clone()) {
            let lapse = self.lapses.remove(0);
            tally.add(lapse, 1);
            return match lapse {
                Lapse::RateLimit => Reply::error(429, "Slow down"),
                Lapse::ServerError => Reply::error(503, "Overloaded"),
                Lapse::Cut => Reply::say(OPENING).cut(),
                Lapse::Stall => Reply::say(OPENING).stalled(),
            };
        }
        match asks.first().map(|ask| ask.kind) {
            Some(Kind::Doomed) => Reply::error(400, &format!("{REFUSAL} {subject} for good")),
            _ if !commands.is_empty() => Reply::calls(
                &commands.iter().map(|command| ("terminal", command.as_str())).collect::<Vec<_>>(),
            ),
            Some(Kind::Slow) => slowly(answer),
            _ => Reply::say(&answer),
        }
    }

    fn note(&mut self, result: &Value, tally: &Tally) {
        if !self.results.insert(result["tool_call_id"].to_string()) {
            return;
        }
        let text = result["content"].as_str().unwrap();
        let made = text.lines().find(|line| line.starts_with(EFFECT));
        self.effects.extend(made.map(str::to_owned));
        tally.add(
            match made {
                Some(_) => "tool calls: with a result",
                None if text.contains("outcome unknown") => "tool calls: cut by a kill",
                None => "tool calls: failed",
            },
            1,
        );
    }
}

fn is_job(word: &str) -> bool {
    word.strip_prefix("job").is_some_and(|number| number.parse::<usize>().is_ok())
}

fn slowly(answer: String) -> Reply {
    let hold = Hold::default();
    let held = hold.clone();
    tokio::spawn(async move {
        tokio::time::sleep(SLOWNESS).await;
        held.release();
    });
    Reply::Halting(OPENING, hold, answer)
}
