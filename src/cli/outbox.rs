//! `petasos outbox`.

use chrono::Utc;
use clap::Subcommand;

use super::{Failure, output};
use crate::config::Home;
use crate::domain::{ParcelId, text};
use crate::gateway::control;
use crate::gateway::undelivered::{self, Refusal, as_json, state};
use crate::store::{Store, StoreError};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Show the messages that are parked or waiting, with the reasons
    List {
        /// The most to show of each kind
        #[arg(long, default_value_t = 100, value_name = "N")]
        limit: u32,
        #[arg(long)]
        json: bool,
    },
    /// Send parked messages again, from the part that failed
    Retry(Choice),
    /// Give up on parked or waiting messages, and delete their text
    Drop(Choice),
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub(super) struct Choice {
    #[arg(value_name = "ID")]
    ids: Vec<i64>,
    /// Every parked message
    #[arg(long)]
    all: bool,
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        let store = Store::new(home);
        match self {
            Self::List { limit, json } => list(&store, limit, json),
            Self::Retry(choice) => {
                let outcome = choice.each(&store, "Queued again", |id| undelivered::retry(&store, id));
                if !control::wake(home) && outcome.is_ok() {
                    output::note("Nothing is sent until the gateway runs.");
                }
                outcome
            }
            Self::Drop(choice) => choice.each(&store, "Dropped", |id| undelivered::give_up(&store, home, id)),
        }
    }
}

impl Choice {
    fn each(
        self,
        store: &Store,
        done: &str,
        change: impl Fn(ParcelId) -> Result<Result<(), Refusal>, StoreError>,
    ) -> Result<(), Failure> {
        let ids = if self.all { store.parked_ids()? } else { self.ids.into_iter().map(ParcelId).collect() };
        let mut refusals = Vec::new();
        for id in &ids {
            if let Err(why) = change(*id)? {
                refusals.push(format!("message {} {why}", id.0));
            }
        }
        if refusals.is_empty() || refusals.len() < ids.len() {
            output::line(format_args!("{done}: {} message(s).", ids.len() - refusals.len()))?;
        }
        if refusals.is_empty() { Ok(()) } else { Err(Failure::Other(refusals.join("\n"))) }
    }
}

fn list(store: &Store, limit: u32, json: bool) -> Result<(), Failure> {
    let (messages, more) = undelivered::list(store, limit)?;
    if more > 0 {
        output::note(format_args!("{more} more are left out: raise --limit to see them."));
    }
    if json {
        return output::json(&messages.iter().map(as_json).collect::<Vec<_>>());
    }
    let rows = messages.iter().map(|message| {
        [
            message.id.0.to_string(),
            state(message).to_owned(),
            message.parcel.to.to_string(),
            text::span(Utc::now() - message.created_at),
            text::one_line(&message.parcel.markdown, 30),
            message.reason.clone().unwrap_or_default(),
        ]
    });
    output::table(["ID", "STATE", "TO", "AGE", "TEXT", "REASON"], rows, "The outbox is empty.")
}
