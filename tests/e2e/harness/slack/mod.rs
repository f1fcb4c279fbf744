//! A fake of Slack's Web API and Socket Mode. This file is the side that tests and their people see.
//!
//! A message's id is its `ts` in microseconds, and a thread's is its parent's. An event that finds
//! no open socket is lost, and only history has the message.

mod blocks;
mod methods;
mod server;
mod state;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::chat::{Button, Person, Place, Post, SentFile, Transcript, User};
use super::telegram::{Call, Rule};
use super::wait::Shared;
use super::{ADA, BOB, Facts, Platform, World, net};
pub use state::ts;
use state::{Chat, State};

/// One for each workspace.
pub const BOT_TOKENS: [&str; 2] = ["xoxb-11-fake-token-of-the-first", "xoxb-22-fake-token-of-the-second"];
pub const APP_TOKEN: &str = "xapp-1-A0FAKE-33-fake0token0of0the0app";
/// Typing this mentions the bot.
pub const MENTION: &str = "@pbot";
/// The method that sends a message.
pub const SEND: &str = "chat.postMessage";

#[derive(Clone)]
pub struct Slack {
    state: Shared<State>,
    transcript: Shared<Transcript>,
}

pub fn user_id(user: User) -> String {
    format!("U{}", user.id)
}

impl Slack {
    pub async fn start() -> Self {
        let slack = Self { state: Shared::default(), transcript: Shared::default() };
        let origin = net::serve(server::router(slack.clone())).await;
        let socket_origin = server::serve_sockets(slack.clone()).await;
        slack.state.change(|state| (state.origin, state.socket_origin) = (origin, socket_origin));
        slack
    }

    pub fn base_url(&self) -> String {
        self.state.read(|state| format!("{}/api", state.origin))
    }

    pub fn dm(&self, user: User) -> Person {
        self.seat(user, user.id, Chat { id: format!("D{:08}", user.id), team: 0, has_bot: true })
    }

    pub fn dm_in_second_workspace(&self, user: User) -> Person {
        self.seat(user, -user.id, Chat { id: format!("D2{}", user.id), team: 1, has_bot: true })
    }

    /// The channel #general. Unless `reply_in_thread` is off, listen for the answer in [`Self::thread`].
    pub fn group(&self, user: User) -> Person {
        self.seat(user, 1001, Chat { id: "C1001".to_owned(), team: 0, has_bot: true })
    }

    pub fn channel_without_bot(&self, user: User) -> Person {
        self.seat(user, 1002, Chat { id: "C1002".to_owned(), team: 0, has_bot: false })
    }

    /// The same person, in the thread under a message.
    pub fn thread(&self, person: &Person, parent: i64) -> Person {
        Person { place: Place { thread: Some(parent), ..person.place }, ..person.clone() }
    }

    /// Posts a message made of any fields, and returns its id.
    pub fn message(&self, person: &Person, fields: Value) -> i64 {
        self.state.change(|state| state.post_as(person.user, person.place, fields))
    }

    /// Keeps a person's file, and returns its file object.
    pub fn hold_file(&self, person: &Person, name: &str, content: &[u8]) -> Value {
        self.state.change(|state| {
            let id = state.new_file(person.place.chat, name, content);
            state.file_json(&id)
        })
    }

    pub fn edit(&self, person: &Person, message: i64, text: &str) {
        self.state.change(|state| {
            let edited = json!({"user": user_id(person.user), "ts": ts(state.tick())});
            let text = state.markup(person.place, text);
            state.change_message(message, json!({"text": text, "edited": edited}));
        });
    }

    /// Changes a message as Slack does when it previews a link.
    pub fn unfurl(&self, message: i64) {
        self.state
            .change(|state| state.change_message(message, json!({"attachments": [{"text": "A page"}]})));
    }

    /// Says `disconnect` with this reason.
    pub fn disconnect(&self, reason: &str) {
        self.state
            .change(|state| state.say(json!({"type": "disconnect", "reason": reason, "debug_info": {}})));
    }

    /// Drops the socket without a word, and says whether there was one.
    pub fn cut_socket(&self) -> bool {
        self.state.change(|state| state.socket.take().is_some_and(|socket| !socket.is_closed()))
    }

    /// From now on a page is as long as its `limit`.
    pub fn give_full_pages(&self) {
        self.state.change(|state| state.gives_full_pages = true);
    }

    pub fn stretch_next_frame(&self, size: usize) {
        self.state.change(|state| state.next_frame_size = size);
    }

    pub fn withhold_scope(&self, scope: &'static str) {
        self.state.change(|state| state.withheld.push(scope));
    }

    /// Waits until every envelope on the open socket is acknowledged.
    pub async fn acknowledged(&self) {
        let done = |state: &State| state.unacknowledged.is_empty().then_some(());
        self.state.wait("every envelope to be acknowledged", done).await;
    }

    /// Waits until the bot has left, and counts the envelopes that it did not acknowledge.
    pub async fn unacknowledged_at_close(&self) -> usize {
        let left = |state: &State| {
            (state.sockets_closed == state.sockets_opened).then_some(state.unacknowledged.len())
        };
        self.state.wait("the socket to close", left).await
    }

    /// The texts that came with acknowledgements, which only the sender of a command sees.
    pub fn whispers(&self) -> Vec<String> {
        self.state.read(|state| state.whispers.clone())
    }

    /// Waits until exactly these reactions are on a message.
    pub async fn shows_reactions(&self, message: i64, names: &[&str]) {
        let shown = |state: &State| (state.messages[&message].reactions == names).then_some(());
        self.state.wait(&format!("the reactions {names:?}"), shown).await;
    }

    /// The calls since the last take, which the fake then forgets.
    pub fn take_calls(&self) -> Vec<Call> {
        self.state.change(|state| std::mem::take(&mut state.calls))
    }

    fn seat(&self, user: User, key: i64, chat: Chat) -> Person {
        self.state.change(|state| {
            state.chats.insert(key, chat);
            state.users.insert(user_id(user), user.name);
        });
        Person { user, place: Place { chat: key, thread: None }, platform: Arc::new(self.clone()) }
    }
}

/// A rate limit holds for one method in one chat. An injected error below 500 is answered with its text
/// as Slack's code.
#[async_trait(?Send)]
impl Platform for Slack {
    /// Connects the first workspace.
    async fn join(world: &mut World) -> Self {
        let slack = Self::start().await;
        world.home.set("platforms.slack.extra.base_url", slack.base_url());
        world.home.set_env("SLACK_BOT_TOKEN", BOT_TOKENS[0]);
        world.home.set_env("SLACK_APP_TOKEN", APP_TOKEN);
        world.home.set_env("SLACK_ALLOWED_USERS", &format!("{},{}", user_id(ADA), user_id(BOB)));
        world.platforms.push(Arc::new(slack.clone()));
        slack
    }

    fn facts(&self) -> Facts {
        Facts {
            name: "slack",
            token: ("SLACK_BOT_TOKEN", BOT_TOKENS[0]),
            connect: "apps.connections.open",
            send: SEND,
            upload: "files.completeUploadExternal",
            download: "download",
            strict_threads: Some("slack.strict_mention"),
            ..Facts::USUAL
        }
    }

    fn user_id(&self, user: User) -> String {
        user_id(user)
    }

    fn in_private(&self, user: User) -> Person {
        self.dm(user)
    }

    fn in_thread(&self, user: User) -> Person {
        let person = self.group(user);
        let first =
            |state: &State| state.messages.iter().find(|(_, it)| it.place == person.place).map(|(id, _)| *id);
        self.thread(&person, self.state.read(first).unwrap_or_else(|| person.says("Plans")))
    }

    fn chat_id(&self, place: Place) -> String {
        self.state.read(|state| state.chats[&place.chat].id.clone())
    }

    fn last_event(&self) -> Box<dyn Fn()> {
        let (state, event) = (self.state.clone(), self.state.read(|state| state.last_event.clone()));
        Box::new(move || state.change(|state| state.push("events_api", event.clone(), 1)))
    }

    /// User and group ids, `here`, `channel` and `everyone`.
    fn pings(&self) -> Vec<String> {
        self.state.read(|state| state.pings.clone())
    }

    fn connections(&self) -> usize {
        self.state.read(|state| state.sockets_opened)
    }

    fn inject(&self, rule: Rule) {
        self.state.change(|state| state.rules.push(rule));
    }

    fn heal(&self) {
        self.state.change(|state| {
            state.rules.clear();
            state.limited_until.clear();
        });
    }

    fn take_refusals(&self) -> Vec<String> {
        self.state.change(|state| std::mem::take(&mut state.refusals))
    }

    fn all_calls(&self) -> Vec<Call> {
        self.state.read(|state| state.calls.clone())
    }

    /// `/name` is typed as someone who knows Slack would: as `!name` in a thread, and after
    /// `/petasos` if Slack has a command of that name. A slash command is no message, and has id 0.
    fn write(&self, user: User, place: Place, text: &str) -> i64 {
        let (name, arguments) = text.split_once(' ').unwrap_or((text, ""));
        let is_command = name.strip_prefix('/').is_some_and(|name| !name.is_empty() && !name.contains('/'));
        self.state.change(|state| {
            if !is_command || place.thread.is_some() {
                let text = state.markup(place, &text.replacen('/', "!", is_command.into()));
                return state.post_as(user, place, json!({"text": text}));
            }
            let (name, arguments) = if name == "/status" { ("/petasos", &text[1..]) } else { (name, arguments) };
            let (trigger, chat) = (ts(state.tick()), &state.chats[&place.chat]);
            let command = json!({
                "team_id": chat.team_id(), "channel_id": chat.id, "user_id": user_id(user), "user_name": user.name,
                "command": name, "text": state::escape(arguments), "api_app_id": "A0FAKE", "trigger_id": trigger,
                "response_url": format!("{}/respond", state.origin),
            });
            state.push("slash_commands", command, 0);
            0
        })
    }

    fn attach(&self, user: User, place: Place, name: &str, content: &[u8], caption: &str) -> i64 {
        self.state.change(|state| {
            let id = state.new_file(place.chat, name, content);
            let (file, text) = (state.file_json(&id), state.markup(place, caption));
            state.post_as(user, place, json!({"subtype": "file_share", "text": text, "files": [file]}))
        })
    }

    fn press(&self, user: User, post: &Post, button: &Button) {
        self.state.change(|state| {
            let (time, chat) = (ts(state.tick()), &state.chats[&post.place.chat]);
            let press = json!({
                "type": "block_actions", "api_app_id": "A0FAKE", "trigger_id": time,
                "team": {"id": chat.team_id()}, "user": {"id": user_id(user)}, "channel": {"id": chat.id},
                "container": {"type": "message", "message_ts": ts(post.id), "channel_id": chat.id},
                "message": state.message_json(post.id, true),
                "actions": [{"type": "button", "action_id": "a", "block_id": "b", "value": button.data, "action_ts": time}],
            });
            state.push("interactive", press, 0);
        });
    }

    fn transcript(&self) -> &Shared<Transcript> {
        &self.transcript
    }
}
