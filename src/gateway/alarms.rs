//! Tells the owner, once, of what only they can mend, and once more when it is over.
//!
//! An alarm does not go through the outbox: the disk may be full, and a platform that is down would
//! deliver it late while another could deliver it now.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use futures_util::future::select_all;
use parking_lot::{Mutex, MutexGuard};
use petasos_adapter::{Address, Outgoing, Platform, SendError};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::connection::State;
use super::link::Link;
use super::{Gateway, Latest};
use crate::agent::ModelNews;
use crate::domain::{Backoff, Envelope, Parcel, Scope, Timestamp, text};
use crate::model::Model;
use crate::store::{ChatKey, StoreError};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A platform that flaps is not back until it has stayed up this long.
const STEADY: TimeDelta = TimeDelta::seconds(30);
/// Between attempts to reach the owner.
const RETELLING: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(300));
/// Jobs can name any number of models.
const MOST_TROUBLES: usize = 32;
/// Nothing may ever call a job's model again.
const FORGOTTEN_AFTER: TimeDelta = TimeDelta::days(2);
const AT_ONCE: Option<TimeDelta> = Some(TimeDelta::zero());
const STORED_AS: &str = "alarms";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Subject {
    Disk,
    Platform(String),
    /// `None` is the main model, whichever that is.
    Model(Option<String>),
    /// Of a model that messages had to wait for.
    Outage(Option<String>),
}

#[derive(Clone, Serialize, Deserialize)]
struct Trouble {
    since: Timestamp,
    last_seen: Timestamp,
    cause: String,
    /// When the owner is to hear of it. `None` until it is seen to last.
    due: Option<Timestamp>,
    told_in: Option<Address>,
    over: bool,
}

/// Kept across reloads.
#[derive(Default)]
pub(super) struct Alarms {
    troubles: Mutex<BTreeMap<Subject, Trouble>>,
    /// Those that the store has.
    saved: Mutex<Vec<Subject>>,
    changed: Notify,
}

impl Alarms {
    fn troubles(&self) -> MutexGuard<'_, BTreeMap<Subject, Trouble>> {
        let mut troubles = self.troubles.lock();
        troubles.retain(|subject, trouble| {
            !subject.is_other_model() || Utc::now() - trouble.last_seen < FORGOTTEN_AFTER
        });
        troubles
    }

    fn raise(&self, subject: Subject, cause: &str, patience: Option<TimeDelta>, told_in: Option<&Address>) {
        let (mut troubles, now) = (self.troubles(), Utc::now());
        let known = troubles.remove(&subject);
        if troubles.len() < MOST_TROUBLES || !subject.is_other_model() {
            let due = [known.as_ref().and_then(|known| known.due), patience.map(|patience| now + patience)];
            let trouble = Trouble {
                since: known.as_ref().map_or(now, |known| known.since),
                last_seen: now,
                cause: cause.to_owned(),
                due: due.into_iter().flatten().min(),
                told_in: known.and_then(|known| known.told_in).or(told_in.cloned()),
                over: false,
            };
            troubles.insert(subject, trouble);
        }
    }

    fn end(&self, subject: &Subject) {
        self.change(subject, |trouble| trouble.over = true);
    }

    fn change(&self, subject: &Subject, change: impl FnOnce(&mut Trouble)) {
        self.troubles().get_mut(subject).map(change);
    }

    pub(super) fn model_faults(&self) -> Vec<String> {
        let troubles = self.troubles();
        let present = troubles.iter().filter(|(subject, trouble)| subject.is_model() && !trouble.over);
        present.map(|(subject, trouble)| subject.alarm(trouble)).collect()
    }

    /// Numbers of models.
    pub(super) fn refused_and_down(&self) -> (usize, usize) {
        let troubles = self.troubles();
        let present = || troubles.iter().filter(|(_, trouble)| !trouble.over).map(|(subject, _)| subject);
        (
            present().filter(|subject| matches!(subject, Subject::Model(_))).count(),
            present().filter(|subject| matches!(subject, Subject::Outage(_))).count(),
        )
    }
}

impl Subject {
    fn is_model(&self) -> bool {
        matches!(self, Self::Model(_) | Self::Outage(_))
    }

    fn is_other_model(&self) -> bool {
        matches!(self, Self::Model(Some(_)) | Self::Outage(Some(_)))
    }

    fn alarm(&self, Trouble { since, cause, .. }: &Trouble) -> String {
        match self {
            Self::Disk => {
                "My disk is full, so I take no new messages. Free some space, and I go on by myself.".into()
            }
            Self::Platform(name) => format!("{name} {}: {cause}", down(*since)),
            Self::Outage(name) => {
                format!("{} {}, and messages have had to wait: {cause}", model(name), down(*since))
            }
            Self::Model(name) => format!("{} is refused: {cause}", model(name)),
        }
    }

    fn all_clear(&self, Trouble { since, cause, .. }: &Trouble) -> String {
        match self {
            Self::Disk => "My disk has room again, and I am catching up.".to_owned(),
            Self::Platform(name) => {
                format!("{name} is back after {}. The cause: {cause}", text::span(Utc::now() - *since))
            }
            Self::Model(name) | Self::Outage(name) => format!("{} answers again.", model(name)),
        }
    }
}

fn down(since: Timestamp) -> String {
    match Utc::now() - since {
        time if time < STEADY => "is down".to_owned(),
        time => format!("has been down for {}", text::span(time)),
    }
}

fn model(name: &Option<String>) -> String {
    name.as_ref().map_or_else(|| "The model".to_owned(), |name| format!("The model {name}"))
}

impl Gateway {
    pub(super) fn note_model(&self, envelope: &Envelope, model: &Model, news: ModelNews) {
        if matches!(news, ModelNews::Answered) && self.alarms.troubles().is_empty() {
            return;
        }
        let is_main = self.conversations.workshop.models.main().is_ok_and(|main| main.is_same_as(model));
        let name = (!is_main).then(|| model.describe());
        // In a home channel, the turn's own words say it.
        let at_home = envelope.origin.as_ref().map(|origin| &origin.address).filter(|address| {
            self.setup.homes.get(&address.platform).is_ok_and(|home| home.as_ref() == Some(address))
        });
        match news {
            ModelNews::Refused { cause, is_told } => {
                let told_in = at_home.filter(|_| is_told);
                self.alarms.raise(Subject::Model(name), &self.presentable(cause), AT_ONCE, told_in);
            }
            ModelNews::Awaited { cause, since, gives_up } => {
                // Only a try can show that it lasts: once the wait is stopped, nobody knows.
                let lasts = gives_up || Utc::now() - since >= self.setup.outage_patience;
                let subject = Subject::Outage(name);
                self.alarms.raise(
                    subject.clone(),
                    &self.presentable(cause),
                    AT_ONCE.filter(|_| lasts),
                    at_home,
                );
                self.alarms.change(&subject, |trouble| trouble.since = trouble.since.min(since));
            }
            ModelNews::Answered => {
                for subject in [Subject::Model(name.clone()), Subject::Outage(name)] {
                    match at_home {
                        Some(_) => drop(self.alarms.troubles().remove(&subject)),
                        None => self.alarms.end(&subject),
                    }
                }
            }
        }
        self.alarms.changed.notify_one();
    }

    fn presentable(&self, cause: &str) -> String {
        text::one_line(&self.secrets().mask(cause), 500)
    }

    /// So that a restart neither repeats an alarm nor forgets its end.
    pub(super) async fn recall_alarms(&self) -> Result<(), StoreError> {
        let stored = self.store.call(|store| store.home_value::<Vec<(Subject, Trouble)>>(STORED_AS)).await?;
        for (subject, trouble) in stored.unwrap_or_default() {
            self.alarms.saved.lock().push(subject.clone());
            self.alarms.troubles().entry(subject).or_insert(trouble);
        }
        self.alarms.changed.notify_one();
        Ok(())
    }

    /// Sleeps while nothing is wrong. An alarm that is on its way is not cut short by a reload.
    pub(super) async fn keep_watch(latest: Latest) {
        let (mut retelling, mut tell_at) = (RETELLING, Utc::now());
        while let Some(gateway) = latest.get().filter(|gateway| !gateway.shutdown.is_cancelled()) {
            gateway.look_around().await;
            let troubles = gateway.alarms.troubles().clone();
            for (subject, trouble) in &troubles {
                if trouble.over {
                    gateway.sound_all_clear(subject, trouble).await;
                } else if trouble.told_in.is_none()
                    && trouble.due.is_some_and(|due| due.max(tell_at) <= Utc::now())
                {
                    let told_in = gateway.tell_owner(&subject.alarm(trouble)).await;
                    match told_in {
                        Some(_) => gateway.alarms.change(subject, |trouble| trouble.told_in = told_in),
                        None => tell_at = Utc::now() + retelling.wait(),
                    }
                }
            }
            gateway.save_alarms().await;
            let at_rest = |(subject, trouble): (&Subject, &Trouble)| {
                subject.is_model() && (trouble.told_in.is_some() || trouble.due.is_none()) && !trouble.over
            };
            if troubles.iter().all(at_rest) {
                (retelling, tell_at) = (RETELLING, Utc::now());
                gateway.era.run_until_cancelled(gateway.until_trouble()).await;
            } else {
                tokio::time::sleep(LOOK_EVERY).await;
            }
        }
    }

    async fn until_trouble(&self) {
        let falls = self.setup.links.iter().map(|link| Box::pin(link.connection.until(State::is_down)));
        tokio::select! {
            _ = async { select_all(falls).await }, if !self.setup.links.is_empty() => {}
            () = self.store.until_full() => {}
            () = self.alarms.changed.notified() => {}
        }
    }

    async fn look_around(&self) {
        if self.store.is_full() {
            self.alarms.raise(Subject::Disk, "", AT_ONCE, None);
            let look = self.store.call(|store| {
                store.look_for_room();
                Ok(())
            });
            look.await.ok();
        }
        if self.store.is_full() {
            // It takes every platform down with it.
            return;
        }
        self.alarms.end(&Subject::Disk);
        self.alarms.troubles().retain(|subject, _| match subject {
            Subject::Platform(name) => self.link(&Platform::new(name)).is_some(),
            Subject::Disk | Subject::Model(_) | Subject::Outage(_) => true,
        });
        let patience = self.setup.outage_patience;
        for report in self.setup.links.iter().map(|link| link.connection.report()) {
            let (subject, cause) = (
                Subject::Platform(report.platform.to_string()),
                self.presentable(&report.problem.unwrap_or_default()),
            );
            match report.state {
                State::Down => self.alarms.raise(subject, &cause, Some(patience), None),
                State::Rejected => self.alarms.raise(subject, &cause, AT_ONCE, None),
                State::Connected if Utc::now() - report.since >= STEADY.min(patience) => {
                    self.alarms.end(&subject)
                }
                // Nobody is told of an outage while it looks to be over.
                State::Connected => self.alarms.change(&subject, |trouble| {
                    trouble.due = trouble.due.max(Some(Utc::now() + LOOK_EVERY));
                }),
                State::Connecting => {}
            }
        }
    }

    /// The home channels, those of working platforms first.
    async fn home_channels(&self) -> Vec<(&Arc<Link>, Address)> {
        let mut channels = Vec::new();
        for link in self.setup.links.iter().filter(|link| !link.is_rejected()) {
            let (homes, platform) = (self.setup.homes.clone(), link.platform.clone());
            let home = self.store.call(move |store| {
                homes.get(&platform).or_else(|_| store.first_owner_chat_unopened(&platform))
            });
            channels.extend(home.await.ok().flatten().map(|home| (link, home)));
        }
        channels.sort_by_key(|(link, _)| link.connection.state().is_down());
        channels
    }

    async fn tell_owner(&self, alarm: &str) -> Option<Address> {
        let markdown = format!("⚠️ {}", text::literal(alarm));
        let part =
            Outgoing { markdown, nonce: format!("{:x}", rand::random::<u64>()), ..Outgoing::default() };
        let mut perhaps = None;
        for (link, home) in self.home_channels().await {
            let chat = ChatKey::from(&home);
            if self.held_until(&chat).is_some() {
                continue;
            }
            match link.adapter.send(&home, &part).await {
                Ok(_) => return Some(home),
                Err(SendError::Unconfirmed(_)) => perhaps = Some(home),
                Err(SendError::RateLimited(wait)) => self.hold(&chat, wait),
                Err(error) => tracing::warn!("{}: could not warn the owner: {error}", link.platform),
            }
        }
        perhaps
    }

    /// Also after a long outage of which the owner could not be told.
    async fn sound_all_clear(&self, subject: &Subject, trouble: &Trouble) {
        let long = trouble.due.is_some() && Utc::now() - trouble.since > self.setup.outage_patience + STEADY;
        let to = match &trouble.told_in {
            None if long => self.home_channels().await.into_iter().next().map(|(_, home)| home),
            told_in => told_in.clone(),
        };
        if let Some(to) = to {
            let markdown = format!("✅ {}", text::literal(&subject.all_clear(trouble)));
            let parcel = Parcel::new(to, Scope::owner(), markdown);
            if self.store.call(move |store| store.post(&parcel)).await.is_err() {
                return;
            }
        }
        self.alarms.troubles().retain(|other, trouble| other != subject || !trouble.over);
    }

    async fn save_alarms(&self) {
        let mut told: Vec<(Subject, Trouble)> = self.alarms.troubles().clone().into_iter().collect();
        told.retain(|(subject, trouble)| trouble.told_in.is_some() && *subject != Subject::Disk);
        if told.iter().map(|(subject, _)| subject).ne(self.alarms.saved.lock().iter()) {
            let subjects = told.iter().map(|(subject, _)| subject.clone()).collect();
            let save =
                self.store.call(move |store| store.change_home_value(STORED_AS, |stored| *stored = told));
            if save.await.is_ok() {
                *self.alarms.saved.lock() = subjects;
            }
        }
    }
}
