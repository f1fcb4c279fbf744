//! A fake of Telegram's Bot API. This file is the side that tests and their people see.

mod html;
mod methods;
mod server;
mod state;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::chat::{Button, Person, Place, Post, SentFile, Transcript, User};
use super::wait::Shared;
use super::{Facts, Platform, World, net};
use state::State;
pub use state::{Call, Fault, Rule};

pub const TOKEN: &str = "4242:AAEfake-token_of_the_test_bot_0123456";
pub const USERNAME: &str = "pbot";

#[derive(Clone)]
pub struct Telegram {
    origin: String,
    state: Shared<State>,
    transcript: Shared<Transcript>,
}

impl Telegram {
    pub async fn start() -> Self {
        let mut telegram =
            Self { origin: String::new(), state: Shared::default(), transcript: Shared::default() };
        telegram.replace_bot(TOKEN, 900_000);
        telegram.origin = net::serve(server::router(telegram.clone())).await;
        telegram
    }

    pub fn base_url(&self) -> String {
        format!("{}/bot", self.origin)
    }

    pub fn base_file_url(&self) -> String {
        format!("{}/file/bot", self.origin)
    }

    pub fn dm(&self, user: User) -> Person {
        self.seat(user, json!({"id": user.id, "type": "private", "first_name": user.name}), None)
    }

    pub fn group(&self, user: User) -> Person {
        self.seat(user, json!({"id": -1_001_000_000_001_i64, "type": "supergroup", "title": "Family"}), None)
    }

    pub fn topic(&self, user: User, thread: i64) -> Person {
        let forum =
            json!({"id": -1_001_000_000_002_i64, "type": "supergroup", "title": "Club", "is_forum": true});
        self.seat(user, forum, Some(thread))
    }

    /// Delivers a message made of any fields of the API's `Message`, and returns its id.
    pub fn message(&self, user: User, place: Place, fields: Value) -> i64 {
        self.state.change(|state| {
            let id = state.new_message(place.chat);
            let message = state.message_json(id, user_json(user), place, fields);
            state.push_update("message", message);
            id
        })
    }

    /// The fields of a message that holds `content` as a `photo`, `voice` or the like.
    pub fn media(&self, field: &str, content: &[u8], caption: &str) -> Value {
        let id = self.state.change(|state| {
            let id = format!("file_{}", state.files.len());
            state.files.insert(id.clone(), content.to_vec());
            id
        });
        let file = json!({"file_id": id, "file_unique_id": id, "file_size": content.len()});
        let mut fields = with_entities("caption", "caption_entities", caption);
        fields[field] = if field == "photo" { json!([file]) } else { file };
        fields
    }

    /// Lifts the limit on downloads, as a Bot API server of one's own does.
    pub fn act_as_local_server(&self) {
        self.state.change(|state| state.is_local = true);
    }

    /// Delivers an update of any kind.
    pub fn update(&self, kind: &str, content: Value) {
        self.state.change(|state| state.push_update(kind, content));
    }

    /// Hands the latest update over once more, whatever the offset.
    pub fn repeat_last_update(&self) {
        self.last_event()();
    }

    /// From now on only this token works, and ids start again.
    pub fn replace_bot(&self, token: &str, first_update_id: i64) {
        self.state.change(|state| {
            state.token = token.to_owned();
            state.next_update = first_update_id;
            state.updates.clear();
            state.messages.clear();
        });
    }

    /// Makes the calls that a rule picks go wrong.
    pub fn inject(&self, rule: Rule) {
        self.state.change(|state| state.rules.push(rule));
    }

    /// Removes every rule and rate limit. Calls that hang go on hanging.
    pub fn heal(&self) {
        self.state.change(|state| {
            state.rules.clear();
            state.limited_until.clear();
        });
    }

    pub fn calls(&self, method: &str) -> Vec<Call> {
        self.state.read(|state| state.calls.iter().filter(|call| call.method == method).cloned().collect())
    }

    /// Waits until this many calls of a method have met an injected fault.
    pub async fn failed(&self, method: &str, count: usize) {
        let faulted = |call: &&Call| call.method == method && call.fault.is_some();
        let enough = |state: &State| (state.calls.iter().filter(faulted).count() >= count).then_some(());
        self.state.wait(&format!("{count} failed calls of {method}"), enough).await;
    }

    /// Waits until the bot has confirmed every update, so that Telegram has forgotten them.
    pub async fn acknowledged(&self) {
        let empty = |state: &State| (state.updates.is_empty() && state.repeats.is_empty()).then_some(());
        self.state.wait("every update to be acknowledged", empty).await;
    }

    /// Waits for a command menu, and returns its names.
    pub async fn menu(&self) -> Vec<String> {
        self.state.wait("the command menu", |state| state.menu.clone()).await
    }

    /// The requests that were refused as malformed. A test that expects some must take them.
    pub fn take_refusals(&self) -> Vec<String> {
        self.state.change(|state| std::mem::take(&mut state.refusals))
    }

    /// The calls since the last take, which the fake then forgets.
    pub fn take_calls(&self) -> Vec<Call> {
        self.state.change(|state| std::mem::take(&mut state.calls))
    }

    fn seat(&self, user: User, chat: Value, thread: Option<i64>) -> Person {
        let place = Place { chat: chat["id"].as_i64().unwrap(), thread };
        self.state.change(|state| {
            state.chats.insert(place.chat, chat);
            state.places.insert(place);
        });
        Person { user, place, platform: Arc::new(self.clone()) }
    }
}

#[async_trait(?Send)]
impl Platform for Telegram {
    async fn join(world: &mut World) -> Self {
        world.telegram.clone()
    }

    fn facts(&self) -> Facts {
        Facts {
            name: "telegram",
            token: ("TELEGRAM_BOT_TOKEN", TOKEN),
            connect: "getMe",
            send: "sendMessage",
            upload: "sendDocument",
            download: "getFile",
            ..Facts::USUAL
        }
    }

    fn in_private(&self, user: User) -> Person {
        self.dm(user)
    }

    fn in_thread(&self, user: User) -> Person {
        self.topic(user, 7)
    }

    fn last_event(&self) -> Box<dyn Fn()> {
        let (state, update) = (self.state.clone(), self.state.read(|state| state.last_update.clone()));
        Box::new(move || state.change(|state| state.repeats.extend(update.clone())))
    }

    /// Telegram has no word for a crowd, but a link can mention someone.
    fn pings(&self) -> Vec<String> {
        let markup = |transcript: &Transcript| {
            transcript.posts.iter().map(|post| post.markup.clone()).collect::<String>()
        };
        self.transcript.read(markup).split("href=\"tg://user").skip(1).map(str::to_owned).collect()
    }

    fn connections(&self) -> usize {
        self.calls("getUpdates").len()
    }

    fn inject(&self, rule: Rule) {
        Self::inject(self, rule);
    }

    fn heal(&self) {
        Self::heal(self);
    }

    fn take_refusals(&self) -> Vec<String> {
        Self::take_refusals(self)
    }

    fn all_calls(&self) -> Vec<Call> {
        self.state.read(|state| state.calls.clone())
    }

    fn write(&self, user: User, place: Place, text: &str) -> i64 {
        self.message(user, place, with_entities("text", "entities", text))
    }

    fn attach(&self, user: User, place: Place, name: &str, content: &[u8], caption: &str) -> i64 {
        let mut fields = self.media("document", content, caption);
        fields["document"]["file_name"] = name.into();
        self.message(user, place, fields)
    }

    fn press(&self, user: User, post: &Post, button: &Button) {
        self.state.change(|state| {
            let id = state.next_update.to_string();
            let message = state.message_json(post.id, state.bot_json(), post.place, json!({"text": post.text}));
            state.presses.insert(id.clone());
            let press = json!({
                "id": id, "from": user_json(user), "message": message, "chat_instance": "1", "data": button.data,
            });
            state.push_update("callback_query", press);
        });
    }

    fn transcript(&self) -> &Shared<Transcript> {
        &self.transcript
    }
}

fn user_json(user: User) -> Value {
    json!({"id": user.id, "is_bot": false, "first_name": user.name})
}

/// Marks commands and mentions as Telegram does, and leaves out what is empty.
fn with_entities(text_field: &str, entities_field: &str, text: &str) -> Value {
    let (mut offset, mut entities) = (0, Vec::new());
    for word in text.split_inclusive(char::is_whitespace) {
        let name = |letter: &char| letter.is_ascii_alphanumeric() || matches!(letter, '_' | '@');
        let length = 1 + word.chars().skip(1).take_while(name).count();
        let kind = match word.chars().next() {
            Some('/') if !word[1..].contains('/') => Some("bot_command"),
            Some('@') => Some("mention"),
            _ => None,
        };
        if let Some(kind) = kind.filter(|_| length > 1) {
            entities.push(json!({"type": kind, "offset": offset, "length": length}));
        }
        offset += word.encode_utf16().count();
    }
    match (text, entities.as_slice()) {
        ("", _) => json!({}),
        (_, []) => json!({text_field: text}),
        _ => json!({text_field: text, entities_field: entities}),
    }
}
