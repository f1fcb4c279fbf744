//! Before the first start: checking a bot's credentials, and learning who its owner is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use petasos_adapter::{
    Admission, ChatKind, Content, Inbound, Intake, LinkError, NotStored, Outgoing, Platform, SendError,
};
use tokio::sync::mpsc;

use super::link::Link;
use super::{HomeLock, Setup, pairing};
use crate::config::Change;
use crate::domain::{Backoff, platforms};
use crate::store::{Store, StoreError};

const LONGEST_CHECK: Duration = Duration::from_secs(45);

/// A platform that has credentials.
pub(crate) struct Bot<'s> {
    setup: &'s Setup,
    link: &'s Link,
}

/// Whoever sends it to the bot has read it where it was shown, so a stranger gains nothing by writing first.
pub(crate) struct OwnerCode(String);

pub(crate) enum Waiting<'a> {
    /// They did not send the code in private.
    PassedOver(&'a Inbound),
    /// The connection is tried again.
    Trouble(&'a LinkError),
}

/// Turns everyone away, until a message has the code.
struct Doorman {
    store: Store,
    account: String,
    code: String,
    /// Each with whether it has the code.
    seen: mpsc::Sender<(Inbound, bool)>,
}

impl Setup {
    pub(crate) fn bot(&self, platform: &Platform) -> Option<Bot<'_>> {
        self.links.iter().find(|link| link.platform == *platform).map(|link| Bot { setup: self, link })
    }
}

impl OwnerCode {
    pub(crate) fn new() -> Self {
        Self(pairing::new_code())
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl Bot<'_> {
    /// Checks the credentials with the platform, and returns the bot's name. A running gateway is not disturbed.
    pub(crate) async fn identify(&self) -> Result<String, LinkError> {
        let silent = || LinkError::Interrupted(format!("no answer within {} s", LONGEST_CHECK.as_secs()));
        let name = tokio::time::timeout(LONGEST_CHECK, self.link.adapter.identify())
            .await
            .map_err(|_| silent())??;
        Ok(crate::domain::text::one_line(&name, 100))
    }

    /// Who has which role here, in one line. `None` if nobody is admitted.
    pub(crate) fn people(&self) -> Result<Option<String>, StoreError> {
        let (access, platform) = (&self.setup.access, &self.link.platform);
        let paired = access.store.pairings()?;
        Ok(access.admits_anyone(platform, &paired).then(|| access.describe(platform, &paired)))
    }

    /// Where nobody can be paired: what to do if nobody is admitted.
    pub(crate) fn instead_of_pairing(&self) -> Option<String> {
        let connector = &self.link.connector;
        (connector.admission != Admission::Lists).then(|| {
            let (list, name) = (platforms::variable(connector, "allowed_users"), connector.name);
            format!("list guests in {list}, or run `petasos people role {name}:ADDRESS owner`")
        })
    }

    /// Receives until someone sends `code` in private. Other messages are dropped as a stranger's
    /// are, so this is only for a bot without [`Self::people`].
    pub(crate) async fn await_owner(
        &self,
        _alone: &HomeLock,
        code: &OwnerCode,
        mut tell: impl FnMut(Waiting),
    ) -> Result<Inbound, LinkError> {
        let (seen, mut events) = mpsc::channel(16);
        let (store, account) = (self.setup.access.store.clone(), self.link.account.clone());
        let doorman = Arc::new(Doorman { store, account, code: code.0.clone(), seen });
        let mut backoff = Backoff::default();
        loop {
            let mut receiving = self.link.adapter.receive(doorman.clone());
            let error = loop {
                tokio::select! {
                    Some((event, has_code)) = events.recv() => match has_code {
                        true => return Ok(event),
                        false => tell(Waiting::PassedOver(&event)),
                    },
                    Err(error) = &mut receiving => break error,
                }
            };
            let wait = match &error {
                LinkError::Interrupted(_) => backoff.wait(),
                LinkError::RateLimited(wait) => backoff.wait().max(*wait),
                LinkError::Conflict(_) | LinkError::Rejected(_) | LinkError::NotStored(_) => {
                    return Err(error);
                }
            };
            tell(Waiting::Trouble(&error));
            tokio::time::sleep(wait).await;
        }
    }

    /// Adds to `change` what makes `user` an owner, and `chat` the home channel.
    pub(crate) fn appoint(&self, change: &mut Change, user: Option<&str>, chat: Option<&str>) {
        let platform = &self.link.platform;
        if let Some(user) = user {
            change.set(&format!("access.roles.{platform}:{}", user.replace('.', "\\.")), "owner");
        }
        if let Some(chat) = chat {
            let variable = platforms::home_variable(&self.link.connector);
            change
                .set(&variable, chat)
                .unset(&format!("{variable}_THREAD_ID"))
                .unset(&format!("{variable}_NAME"));
        }
    }

    /// Whether `written` has the shape of this platform's chat ids.
    pub(crate) fn is_chat(&self, written: &str) -> bool {
        matches!(self.link.adapter.read_address(written), Some((_, None)))
    }

    /// One attempt, apart from the outbox.
    pub(crate) async fn reply(&self, to: &Inbound, markdown: &str) -> Result<(), SendError> {
        let nonce = format!("{:016x}", rand::random::<u64>());
        let part = Outgoing { markdown: markdown.to_owned(), nonce, ..Outgoing::default() };
        self.link.adapter.send(&to.address, &part).await.map(drop)
    }
}

impl Doorman {
    fn has_code(&self, event: &Inbound) -> bool {
        let Content::Post(post) = &event.content else { return false };
        let mut words = post.text.split(|c: char| !c.is_ascii_alphanumeric());
        // Two words at most, as in `/start CODE`, so that one message is one guess.
        event.chat_kind == ChatKind::Dm
            && !event.sender.is_bot
            && post.text.len() <= 2 * self.code.len() + 4
            && words.any(|word| word.eq_ignore_ascii_case(&self.code))
    }

    async fn call<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&Store, &str) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, NotStored> {
        let account = self.account.clone();
        self.store
            .call(move |store| operation(store, &account))
            .await
            .map_err(|error| NotStored(error.to_string()))
    }
}

#[async_trait]
impl Intake for Doorman {
    async fn accept(&self, events: Vec<Inbound>) -> Result<(), NotStored> {
        for event in events {
            let has_code = self.has_code(&event);
            if has_code {
                let key = event.key.clone();
                self.call(move |store, account| store.note_receipt(account, &key)).await?;
            }
            self.seen.send((event, has_code)).await.ok();
            if has_code {
                // Never acknowledged, so the gateway gets what the owner wrote next. It knows this one as a repeat.
                std::future::pending::<()>().await;
            }
        }
        Ok(())
    }

    async fn would_answer(&self, _event: &Inbound) -> Result<bool, NotStored> {
        Ok(false)
    }

    async fn notes(&self) -> Result<BTreeMap<String, String>, NotStored> {
        self.call(Store::account_notes).await
    }

    async fn note(&self, name: &str, value: Option<&str>) -> Result<(), NotStored> {
        let (name, value) = (name.to_owned(), value.map(str::to_owned));
        self.call(move |store, account| store.set_account_note(account, &name, value.as_deref())).await
    }

    fn connected(&self) {}
}
