//! Invitations: an allowed person's is accepted, and a stranger's stays open in case they are allowed later.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use petasos_adapter::{Intake, NotStored, SendError};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use crate::api::Api;
use crate::history::{Events, Timeline};
use crate::inbound;
use crate::room::Chat;

/// Each start reads all open invitations in one answer, and one can carry several events of 64 KB.
const MAX_OPEN: usize = 20;
/// Any beyond these are found again at the next start.
const MAX_TO_DECLINE: usize = 10_000;
const ATTEMPTS: u8 = 5;
const SHORTEST_POLL: Duration = Duration::from_millis(200);
const DECLINED: &str = "Ask this bot's owner to allow you, and then invite it again.";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Invited {
    invite_state: Timeline,
}

/// By room. The numbers count failed attempts.
#[derive(Default)]
pub(crate) struct Invitations {
    open: BTreeSet<String>,
    to_join: BTreeMap<String, u8>,
    to_decline: BTreeMap<String, u8>,
}

impl Invitations {
    /// For a stranger's invitation that was withdrawn, replaced or answered elsewhere.
    pub fn forget(&mut self, room: &str) {
        self.open.remove(room);
        self.to_decline.remove(room);
    }

    pub async fn sort(
        &mut self,
        invitations: BTreeMap<String, Invited>,
        me: &str,
        intake: &dyn Intake,
    ) -> Result<(), NotStored> {
        for (room, invited) in invitations {
            self.forget(&room);
            let inviter = inviter(&invited.invite_state.events, me);
            let user = inviter.as_deref().unwrap_or_default();
            let call = inbound::call(Chat { room: &room, person: Some(user) }, user);
            if inviter.is_some() && intake.would_answer(&call).await? {
                self.to_join.entry(room).or_default();
            } else if self.open.len() < MAX_OPEN {
                tracing::info!("matrix: user {user:?} is on no allowlist, and their invitation is ignored");
                self.open.insert(room);
            } else if self.to_decline.len() < MAX_TO_DECLINE {
                tracing::info!("matrix: user {user:?} is on no allowlist, and their invitation is declined");
                self.to_decline.insert(room, 0);
            }
        }
        Ok(())
    }

    /// A room that fails holds up nothing else. Returns how long the next sync may wait, `poll` at most.
    pub async fn answer(&mut self, api: &Api, mut poll: Duration) -> Duration {
        for (room, failures) in std::mem::take(&mut self.to_join) {
            match api.write(Method::POST, &["join", &room], &json!({})).await {
                Ok(_) => {}
                // Synapse allows ten joins at once, and then one in ten seconds.
                Err(SendError::RateLimited(wait)) => {
                    poll = poll.min(wait.max(SHORTEST_POLL));
                    self.to_join.insert(room, failures);
                }
                Err(error) if is_final(&error, failures) => {
                    tracing::warn!("matrix: could not join {room}: {error}");
                }
                Err(_) => drop(self.to_join.insert(room, failures + 1)),
            }
        }
        // One between two syncs, so that no message waits for a whole flood to be declined.
        let Some((room, failures)) = self.to_decline.pop_first() else { return poll };
        match api.write(Method::POST, &["rooms", &room, "leave"], &json!({"reason": DECLINED})).await {
            Ok(_) => {}
            Err(SendError::RateLimited(wait)) => {
                self.to_decline.insert(room, failures);
                return poll.min(wait.max(SHORTEST_POLL));
            }
            Err(error) if is_final(&error, failures) => {
                tracing::warn!("matrix: could not decline the invitation to {room:?}: {error}");
            }
            Err(_) => drop(self.to_decline.insert(room, failures + 1)),
        }
        SHORTEST_POLL
    }
}

fn is_final(error: &SendError, failures: u8) -> bool {
    matches!(error, SendError::Refused(_)) || failures + 1 == ATTEMPTS
}

/// The homeserver adds the invitation itself after the state that the inviter's server supplied.
fn inviter(state: &Events, me: &str) -> Option<String> {
    for event in state.each().rev() {
        let event = event?;
        if event["type"] == "m.room.member" && event["state_key"] == me {
            return event["sender"].as_str().map(str::to_owned);
        }
    }
    None
}
