//! Webhook requests: each is stored as its work, with a receipt that stops repeats.

use chrono::TimeDelta;
use rusqlite::params;

use super::columns::{Sql, now};
use super::{Commit, Started, Store, StoreError, chats, outbox, work};
use crate::domain::{Letter, Parcel};

const REPEATS_WITHIN: i64 = TimeDelta::hours(1).num_milliseconds();
const MOST_ERRANDS_OF_A_ROUTE: u32 = 100;
const MOST_WAITING_FOR_A_CHAT: u32 = 500;

pub(crate) enum WebhookWork {
    Errand(Box<Letter>),
    Messages { parcels: Vec<Parcel>, mirrored: bool },
}

impl Store {
    /// Why a route had no room.
    pub(crate) fn webhook_backlog(of_messages: bool) -> String {
        match of_messages {
            true => format!("{MOST_WAITING_FOR_A_CHAT} messages are still waiting for the chat; try later"),
            false => format!("{MOST_ERRANDS_OF_A_ROUTE} turns of this route are still waiting; try later"),
        }
    }

    /// Without the sender's id for the `delivery`, nothing counts as a repeat.
    pub(crate) fn take_webhook(
        &self,
        route: &str,
        delivery: Option<&str>,
        work: WebhookWork,
    ) -> Result<Started, StoreError> {
        let started = self.database.write(Commit::Synced, |db| {
            db.run("DELETE FROM webhook_receipts WHERE received_at < ?", [now() - REPEATS_WITHIN])?;
            let seen = "SELECT count(*) FROM webhook_receipts WHERE route = ? AND delivery = ?";
            if db.count(seen, params![route, delivery])? > 0 {
                return Ok(Started::Before);
            }
            let started = match work {
                WebhookWork::Errand(letter) => {
                    let name = format!("{route}:{:016x}", rand::random::<u64>());
                    work::start(db, &name, *letter, MOST_ERRANDS_OF_A_ROUTE)?
                }
                WebhookWork::Messages { parcels, mirrored } => {
                    for parcel in &parcels {
                        if outbox::waiting(db, &parcel.to)? >= MOST_WAITING_FOR_A_CHAT {
                            return Ok(Started::NoRoom);
                        }
                    }
                    let post = if mirrored { chats::post_unprompted } else { outbox::post };
                    parcels.iter().try_for_each(|parcel| post(db, parcel).map(drop))?;
                    Started::Now
                }
            };
            if started == Started::Now && delivery.is_some() {
                db.run("INSERT INTO webhook_receipts VALUES (?, ?, ?)", params![route, delivery, now()])?;
            }
            Ok(started)
        });
        started.inspect(|_| self.news.notify_one())
    }
}
