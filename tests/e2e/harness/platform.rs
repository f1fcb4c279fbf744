//! What every fake platform offers to tests.

use async_trait::async_trait;

use super::chat::{Button, Person, Place, Post, Transcript, User};
use super::telegram::{Call, Rule};
use super::wait::Shared;
use super::{World, eventually};

/// How one fake differs from the next, beyond what its connector declares. Build it on [`Facts::USUAL`].
#[derive(Clone, Copy)]
pub struct Facts {
    pub name: &'static str,
    /// The variable and its value. Empty where there is no credential to revoke.
    pub token: (&'static str, &'static str),
    /// The names of the calls that begin a connection, post a text, post a file and fetch one.
    /// Empty where there is no such call.
    pub connect: &'static str,
    pub send: &'static str,
    pub upload: &'static str,
    pub download: &'static str,
    /// The setting that stops it from following threads. `None` if it never does.
    pub strict_threads: Option<&'static str>,
    /// The model gets a person's text with nothing around it, such as a subject.
    pub verbatim: bool,
    /// The platform shows nothing for a second send with the same idempotency key.
    pub drops_repeats: bool,
    /// The bot may write to someone who has never written to it.
    pub speaks_first: bool,
    /// A file can carry words. Otherwise they come in a message just before it.
    pub captions: bool,
}

impl Facts {
    pub const USUAL: Self = Self {
        name: "",
        token: ("", ""),
        connect: "",
        send: "",
        upload: "",
        download: "",
        strict_threads: None,
        verbatim: true,
        drops_repeats: false,
        speaks_first: true,
        captions: true,
    };
}

/// On every platform, `@pbot` in a text mentions the bot.
#[async_trait(?Send)]
pub trait Platform: Send + Sync {
    /// Configures the world for it, with Ada and then Bob on its allowlist. Where there is no list, the
    /// adapter hands over their events and not Eve's.
    async fn join(world: &mut World) -> Self
    where
        Self: Sized;
    fn facts(&self) -> Facts;

    fn in_private(&self, user: User) -> Person;
    /// The same thread for everyone. The bot did not open it. A group where there are no threads,
    /// and the private chat where there are no groups.
    fn in_thread(&self, user: User) -> Person {
        self.in_private(user)
    }
    /// As the gateway writes it.
    fn user_id(&self, user: User) -> String {
        user.id.to_string()
    }
    /// As the gateway writes it.
    fn chat_id(&self, place: Place) -> String {
        place.chat.to_string()
    }

    /// Returns the message's id.
    fn write(&self, user: User, place: Place, text: &str) -> i64;
    fn attach(&self, _user: User, _place: Place, _name: &str, _content: &[u8], _caption: &str) -> i64 {
        panic!("nobody can send a file on {}", self.facts().name)
    }
    fn press(&self, _user: User, _post: &Post, _button: &Button) {
        panic!("{} has no buttons", self.facts().name)
    }
    /// Each call delivers once more what is now the latest event from a person.
    fn last_event(&self) -> Box<dyn Fn()>;

    fn transcript(&self) -> &Shared<Transcript>;
    /// Whom the bot's messages have notified.
    fn pings(&self) -> Vec<String>;
    /// Grows whenever the bot begins to listen.
    fn connections(&self) -> usize;

    /// Makes the calls that a rule picks go wrong.
    fn inject(&self, rule: Rule);
    /// Removes every rule and rate limit. Calls that hang go on hanging.
    fn heal(&self);
    /// The requests that were refused as malformed. A test that expects some must take them.
    fn take_refusals(&self) -> Vec<String>;
    fn all_calls(&self) -> Vec<Call>;

    fn calls(&self, method: &str) -> Vec<Call> {
        self.all_calls().into_iter().filter(|call| call.method == method).collect()
    }

    fn failures(&self, method: &str) -> usize {
        self.calls(method).iter().filter(|call| call.fault.is_some()).count()
    }

    async fn called(&self, method: &str, count: usize) {
        let enough = async || (self.calls(method).len() >= count).then_some(());
        eventually(&format!("{count} calls of {method}"), enough).await;
    }

    /// Waits until this many calls of a method have met an injected fault.
    async fn failed(&self, method: &str, count: usize) {
        let enough = async || (self.failures(method) >= count).then_some(());
        eventually(&format!("{count} failed calls of {method}"), enough).await;
    }

    async fn connects_after(&self, connections: usize) {
        let listening = async || (self.connections() > connections).then_some(());
        eventually(&format!("a connection to {}", self.facts().name), listening).await;
    }

    fn describe(&self) -> String {
        let line = |call: &Call| {
            let fault = call.fault.as_ref().map(|fault| format!(" -> {fault:?}")).unwrap_or_default();
            format!("{} {:.400}{fault}\n", call.method, call.params.to_string())
        };
        let telling = |call: &&Call| call.method != "getUpdates" || call.fault.is_some();
        self.all_calls().iter().filter(telling).map(line).collect()
    }
}
