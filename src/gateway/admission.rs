//! From a platform's event to a row in the inbox. Nothing is fetched or asked on a stranger's behalf.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use petasos_adapter::{
    Address, AdmittedChat, ChatId, ChatKind, Content, Inbound, Intake, NotStored, Post, Readers,
};

use super::link::Link;
use super::manners::Bots;
use super::{Gateway, Latest, pairing};
use crate::domain::{Envelope, Letter, Origin, Role, Speaker, Stopped};
use crate::store::{Accepted, Arrival, ChatKey, LetterKind, Stops, StoreError};

pub(super) struct Admission {
    pub(super) latest: Latest,
    /// As it was when the connection opened.
    pub(super) link: Arc<Link>,
}

/// What is to become of an event.
enum Fate {
    Work(Box<Arrival>),
    /// Talk among admitted people, kept as background.
    Overheard(Box<Arrival>),
    Stranger,
    Ignored,
}

impl Admission {
    async fn call<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&Arc<Gateway>, &Link) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, NotStored> {
        let stopping = || NotStored("this connection is being closed".to_owned());
        let gateway = self.latest.get().ok_or_else(stopping)?;
        let link = gateway.link(&self.link.platform).filter(|link| link.account == self.link.account);
        let (link, store) = (link.cloned().ok_or_else(stopping)?, gateway.store.clone());
        store.call(move |_| operation(&gateway, &link)).await.map_err(|error| NotStored(error.to_string()))
    }
}

#[async_trait]
impl Intake for Admission {
    async fn accept(&self, events: Vec<Inbound>) -> Result<(), NotStored> {
        self.call(move |gateway, link| gateway.take_in(link, events)).await
    }

    async fn would_answer(&self, event: &Inbound) -> Result<bool, NotStored> {
        let event = event.clone();
        self.call(move |gateway, link| Ok(matches!(gateway.admit(link, &event)?, Fate::Work(_)))).await
    }

    async fn admitted_chats(&self, among: Option<Vec<ChatId>>) -> Result<Vec<AdmittedChat>, NotStored> {
        self.call(move |gateway, link| gateway.admitted_chats(link, among.as_deref())).await
    }

    async fn missed(&self, chat: &Address, readers: Readers, gap: &str) -> Result<(), NotStored> {
        let (chat, gap) = (chat.clone(), gap.to_owned());
        self.call(move |gateway, link| gateway.tell_of_gap(link, chat, readers, &gap)).await
    }

    async fn notes(&self) -> Result<BTreeMap<String, String>, NotStored> {
        self.call(|gateway, link| gateway.store.account_notes(&link.account)).await
    }

    async fn note(&self, name: &str, value: Option<&str>) -> Result<(), NotStored> {
        let (name, value) = (name.to_owned(), value.map(str::to_owned));
        self.call(move |gateway, link| gateway.store.set_account_note(&link.account, &name, value.as_deref()))
            .await
    }

    fn connected(&self) {
        self.latest.get().inspect(|gateway| self.link.connected(gateway));
    }

    fn lost(&self, why: &str) {
        let problem = self.link.without_private_ids(format!("a message did not arrive: {why}"));
        self.link.connection.note_error(problem.clone());
        tracing::error!("{}: {problem}", self.link.platform);
    }
}

impl Gateway {
    fn take_in(self: &Arc<Self>, link: &Link, events: Vec<Inbound>) -> Result<(), StoreError> {
        let mut arrivals = Vec::new();
        for event in &events {
            self.setup.access.note_server_roles(&link.platform, &event.sender)?;
            match self.admit(link, event)? {
                Fate::Work(arrival) => {
                    link.manners.count_speaker(&event.address, event.sender.is_bot);
                    arrivals.push(*arrival);
                    // Whether what follows in this group is for us can depend on this.
                    if event.chat_kind != ChatKind::Dm {
                        self.store_arrivals(std::mem::take(&mut arrivals))?;
                    }
                }
                Fate::Overheard(arrival) => {
                    if !event.sender.is_bot {
                        link.manners.count_speaker(&event.address, false);
                    }
                    if !self.store.overhear_part(&arrival)? && link.manners.listens {
                        self.store.overhear(&event.key, &arrival.letter)?;
                    }
                }
                Fate::Stranger => self.meet_stranger(link, event)?,
                Fate::Ignored => {}
            }
        }
        self.store_arrivals(arrivals)
    }

    fn store_arrivals(self: &Arc<Self>, arrivals: Vec<Arrival>) -> Result<(), StoreError> {
        if !arrivals.is_empty() {
            self.store
                .accept(&arrivals)?
                .into_iter()
                .zip(arrivals)
                .for_each(|(accepted, arrival)| self.act_on(accepted, arrival));
        }
        Ok(())
    }

    fn meet_stranger(&self, link: &Link, event: &Inbound) -> Result<(), StoreError> {
        let wrote_in_private = event.chat_kind == ChatKind::Dm && matches!(event.content, Content::Post(_));
        if wrote_in_private && self.setup.access.pairs_strangers(&link.platform) {
            return pairing::offer(&self.setup, link, event);
        }
        link.note_stranger(&event.sender.id, "is ignored");
        Ok(())
    }

    /// Changes nothing.
    fn admit(&self, link: &Link, event: &Inbound) -> Result<Fate, StoreError> {
        let (mut post, pressed) = match &event.content {
            Content::Post(post) => (post.clone(), false),
            // Anyone could have typed it too, so a forged press gains nothing.
            Content::Press(command) if command.starts_with('/') => {
                (Post { text: command.clone(), addressed: true, ..Post::default() }, true)
            }
            Content::Press(_) => return Ok(Fate::Ignored),
        };
        let origin = Origin {
            address: event.address.clone(),
            kind: event.chat_kind,
            chat_name: event.chat_name.clone(),
            message: event.message.clone(),
        };
        let (manners, is_bot) = (&link.manners, event.sender.is_bot);
        if is_bot && manners.bots == Bots::None || origin.is_group() && !manners.attends(&origin.address) {
            return Ok(Fate::Ignored);
        }
        let mut speaker = Speaker {
            platform: link.platform.clone(),
            id: event.sender.id.clone(),
            name: event.sender.name.clone(),
            role: Role::Guest,
            is_bot,
            platform_roles: event.sender.roles.clone(),
        };
        let called = !origin.is_group() || manners.is_called(&post) || self.is_our_command(&post);
        let Some(role) = self.setup.access.role_on_arrival(&speaker, &origin)? else {
            return Ok(if called { Fate::Stranger } else { Fate::Ignored });
        };
        speaker.role = role;

        let lane = self.setup.keys.key(&origin.address, origin.kind, &speaker.id);
        let scope = self.setup.access.scope(&speaker, Some(role), &origin)?;
        // Clients split at a space or a line's end, a little before the limit.
        let cut_short = post.text.encode_utf16().count() >= link.adapter.capabilities().max_text / 10 * 9;
        post.text = self.masked(&post.text);
        let mut letter = Letter {
            envelope: Envelope { speaker, scope, origin: Some(origin), errand: None, visit: None },
            post,
            pressed,
            cut_short,
            sent_at: DateTime::from_timestamp(event.sent_at, 0).unwrap_or_else(Utc::now),
            stopped: Stopped::default(),
        };
        // Talk from before the thread was joined stays talk, however often it is delivered.
        let follows = || -> Result<bool, StoreError> {
            Ok(event.address.thread.is_some()
                && link.adapter.capabilities().follows_threads
                && self.store.lane_is_known(&letter.envelope, &lane)?
                && !self.store.was_overheard(&event.address, &event.key)?)
        };
        let for_us = called
            || (!is_bot || manners.bots == Bots::All)
                && (manners.answers_everything(&event.address) || follows()?);
        let overheard = !for_us || is_bot && manners.has_had_enough_of_bots(&event.address);
        let (kind, stops) = match overheard {
            true => (LetterKind::Message, Stops::Nothing),
            false => self.conversations.sort(&mut letter, link.busy_mode),
        };
        let arrival = Box::new(Arrival {
            account: link.account.clone(),
            event: event.key.clone(),
            lane,
            letter,
            kind,
            stops,
            attended: false,
        });
        Ok(if overheard { Fate::Overheard(arrival) } else { Fate::Work(arrival) })
    }

    /// "/tmp is full", said among people, is not for us.
    fn is_our_command(&self, post: &Post) -> bool {
        let word = post.text.split_whitespace().next().filter(|_| post.may_be_command && !post.edited);
        let Some(word) = word.and_then(|word| word.strip_prefix('/')) else { return false };
        let is_it = |name: &str| name.replace('_', "-").eq_ignore_ascii_case(&word.replace('_', "-"));
        let mut commands = self.conversations.commands.iter();
        commands.any(|command| is_it(&command.name) || command.aliases.iter().copied().any(is_it))
            || self.conversations.workshop.tools.skills().current().find(word).is_some()
    }

    pub(super) fn act_on(self: &Arc<Self>, accepted: Accepted, Arrival { lane, letter, stops, .. }: Arrival) {
        if stops == Stops::TurnAndWaiting && matches!(accepted, Accepted::Stored { .. }) {
            self.stop_slow_commands(&lane, &letter.envelope, None);
        }
        match accepted {
            Accepted::Repeat => {}
            Accepted::Refused => letter
                .envelope
                .origin
                .iter()
                .for_each(|origin| self.wake_chat(ChatKey::from(&origin.address))),
            Accepted::Stored { kind: LetterKind::Express, .. } => self.wake_express(lane),
            Accepted::Stored { behind_turn, stopped, .. } => {
                if let Some(turn) = stopped {
                    self.stop_turn(&lane, turn);
                }
                if behind_turn {
                    self.show_receipt(&letter.envelope);
                }
                self.wake_lane(lane);
            }
        }
    }
}
