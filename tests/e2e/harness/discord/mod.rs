//! A fake of Discord's REST API and gateway, with one server. This file is the side that tests and
//! their people see.

mod gateway;
mod markup;
mod objects;
mod operations;
mod server;
mod state;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::chat::{Button, Person, Place, Post, SentFile, Transcript, User};
use super::telegram::{Call, Rule};
use super::wait::Shared;
use super::{ADA, BOB, Facts, Platform, World, net};
pub use state::{Hangup, Permission};
use state::{State, id_of};

pub const TOKEN: &str = "NDI0Mg.GfAkE0.fake-token_of_the_test_bot_0123456789";
pub const MENTION: &str = "@pbot";
pub const SEND: &str = "create_message";
pub const BOT: i64 = 4242;
/// The role that Discord made for the bot.
pub const BOT_ROLE: i64 = 4243;
const GUILD: i64 = 5000;
const GROUP: i64 = 5001;
const CHANNEL: i64 = 5002;
/// Added to a user's id, it gives that of their DM.
const DMS: i64 = 100_000;

#[derive(Clone)]
pub struct Discord {
    origin: String,
    state: Shared<State>,
    transcript: Shared<Transcript>,
}

impl Discord {
    pub async fn start() -> Self {
        let mut discord =
            Self { origin: String::new(), state: Shared::default(), transcript: Shared::default() };
        let gateway_url = gateway::serve(discord.state.clone()).await;
        discord.origin = net::serve(server::router(discord.clone())).await;
        discord.state.change(|state| {
            (state.token, state.origin, state.gateway_url) =
                (TOKEN.into(), discord.origin.clone(), gateway_url);
            state.channels.insert(GROUP, objects::channel(GROUP, "family"));
            state.channels.insert(CHANNEL, objects::channel(CHANNEL, "club"));
        });
        discord
    }

    pub fn origin(&self) -> String {
        self.origin.clone()
    }

    pub fn dm(&self, user: User) -> Person {
        self.state.change(|state| _ = state.channels.entry(DMS + user.id).or_insert(objects::dm(user)));
        self.seat(user, DMS + user.id, None)
    }

    /// A channel that the settings keep free of automatic threads.
    pub fn group(&self, user: User) -> Person {
        self.seat(user, GROUP, None)
    }

    /// A channel with automatic threads.
    pub fn channel(&self, user: User) -> Person {
        self.seat(user, CHANNEL, None)
    }

    /// A thread of that channel, which someone opens if it does not exist.
    pub fn thread(&self, user: User, id: i64) -> Person {
        self.state.change(|state| {
            if !state.channels.contains_key(&id) {
                state.open_thread(CHANNEL, id, "plans");
            }
        });
        self.seat(user, CHANNEL, Some(id))
    }

    pub fn private_thread(&self, user: User, id: i64) -> Person {
        let mut thread = objects::thread(CHANNEL, id, "in confidence");
        thread["type"] = 12.into();
        self.state.change(|state| drop(state.channels.insert(id, thread)));
        self.seat(user, CHANNEL, Some(id))
    }

    /// Waits until the bot has opened a thread on this message.
    pub async fn thread_from(&self, user: User, message: i64) -> Person {
        self.state.wait("a thread", |state| state.channels.contains_key(&message).then_some(())).await;
        self.thread(user, message)
    }

    /// Delivers a message with any fields of the API's message object, and returns its id.
    pub fn message(&self, user: User, place: Place, fields: Value) -> i64 {
        self.state.change(|state| id_of(&state.post(channel_of(place), objects::user(user), fields)["id"]))
    }

    pub fn edit(&self, message: i64, text: &str) {
        self.state.change(|state| {
            let stored = state.messages.get_mut(&message).unwrap();
            (stored["content"], stored["edited_timestamp"]) = (text.into(), objects::now().into());
            state.announce("MESSAGE_UPDATE", message);
        });
    }

    /// The channel's `last_message_id` stays as it is.
    pub fn delete(&self, message: i64) {
        self.state.change(|state| drop(state.messages.remove(&message)));
    }

    /// Uses a registered slash command, and returns the interaction's id.
    pub fn command(&self, person: &Person, name: &str, arguments: &str) -> i64 {
        self.state.change(|state| {
            let command =
                state.commands.iter().find(|command| command["name"] == name).expect("no such command");
            let option = json!({"type": 3, "name": command["options"][0]["name"], "value": arguments});
            let options = if arguments.is_empty() { json!([]) } else { json!([option]) };
            let data = json!({"id": command["id"], "name": name, "type": 1, "options": options});
            state.interact(person.user, channel_of(person.place), json!({"type": 2, "data": data}))
        })
    }

    /// Waits for the bot's response to an interaction.
    pub async fn response_to(&self, interaction: i64) -> Value {
        self.state
            .wait("a response to the interaction", |state| state.interactions[&interaction].clone())
            .await
    }

    /// Invites the bot to one more server, which has no channels.
    pub fn add_server(&self, id: i64) {
        let server = objects::merged(objects::guild(Vec::new(), Vec::new()), json!({"id": id.to_string()}));
        self.state.change(|state| state.dispatch("GUILD_CREATE", server));
    }

    /// Keeps a person's file, and returns its attachment object.
    pub fn hold_file(&self, name: &str, content: &[u8]) -> Value {
        self.state.change(|state| state.store_file(name, content))
    }

    pub fn give_role(&self, user: User, role: i64) {
        self.state.change(|state| state.roles.entry(user.id).or_default().push(role.to_string()));
    }

    pub fn take_roles(&self, user: User) {
        self.state.change(|state| drop(state.roles.remove(&user.id)));
    }

    pub fn deny(&self, permission: Permission) {
        self.state.change(|state| state.denied.push(permission));
    }

    /// From now on only this token works.
    pub fn replace_token(&self, token: &str) {
        self.state.change(|state| state.token = token.to_owned());
    }

    pub fn name_gateway(&self, url: &str) {
        self.state.change(|state| state.gateway_url = url.to_owned());
    }

    pub fn is_connected(&self) -> bool {
        self.state.read(|state| state.session.iter().flat_map(|it| &it.socket).any(|it| !it.is_closed()))
    }

    pub fn hang_up(&self, how: Hangup) {
        self.state.change(|state| state.hang_up(how));
    }

    /// Lets this many connections pass, and says nothing on the next. The future ends once the bot
    /// has hung up on that one.
    pub fn withhold_hello(&self, skip: usize) -> impl Future<Output = ()> {
        self.state.change(|state| state.silent_connection = Some(state.connections + skip + 1));
        self.state.until(|state| state.silent_connection.is_none())
    }

    /// As if some minutes had passed.
    pub fn forget_nonces(&self) {
        self.state.change(|state| state.nonces.clear());
    }

    /// Waits for slash commands, and returns their names.
    pub async fn menu(&self) -> Vec<String> {
        let names = |state: &State| {
            state.commands.iter().map(|command| command["name"].as_str().unwrap().into()).collect()
        };
        self.state.wait("slash commands", |state| (!state.commands.is_empty()).then(|| names(state))).await
    }

    /// Waits until a message shows just these reactions of the bot.
    pub async fn shows_reactions(&self, message: i64, emoji: &[&str]) {
        let shown = |state: &State| (state.reactions.get(&message)? == emoji).then_some(());
        self.state.wait(&format!("the reactions {emoji:?}"), shown).await;
    }

    /// The calls since the last take, which the fake then forgets.
    pub fn take_calls(&self) -> Vec<Call> {
        self.state.change(|state| std::mem::take(&mut state.calls))
    }

    fn seat(&self, user: User, chat: i64, thread: Option<i64>) -> Person {
        self.state.change(|state| drop(state.people.insert(user.id, objects::user(user))));
        Person { user, place: Place { chat, thread }, platform: Arc::new(self.clone()) }
    }
}

/// A call is named by its `operationId` in Discord's API description, such as `create_message`. The
/// gateway's `identify` and `resume` count as calls.
#[async_trait(?Send)]
impl Platform for Discord {
    async fn join(world: &mut World) -> Self {
        let discord = Self::start().await;
        world.home.set("platforms.discord.extra.base_url", discord.origin());
        world.home.set("platforms.discord.no_thread_channels", json!([GROUP]));
        world.home.set_env("DISCORD_BOT_TOKEN", TOKEN);
        world.home.set_env("DISCORD_ALLOWED_USERS", &format!("{},{}", ADA.id, BOB.id));
        world.platforms.push(Arc::new(discord.clone()));
        discord
    }

    fn facts(&self) -> Facts {
        Facts {
            name: "discord",
            token: ("DISCORD_BOT_TOKEN", TOKEN),
            connect: "get_bot_gateway",
            send: SEND,
            upload: SEND,
            download: "download",
            strict_threads: Some("discord.thread_require_mention"),
            ..Facts::USUAL
        }
    }

    fn in_private(&self, user: User) -> Person {
        self.dm(user)
    }

    fn in_thread(&self, user: User) -> Person {
        self.thread(user, 6001)
    }

    fn last_event(&self) -> Box<dyn Fn()> {
        let (state, (kind, event)) =
            (self.state.clone(), self.state.read(|state| state.last_update.clone().unwrap()));
        Box::new(move || state.change(|state| state.dispatch(kind, event.clone())))
    }

    /// `everyone`, `role 5` or `user 7101`.
    fn pings(&self) -> Vec<String> {
        self.state.read(|state| state.pinged.clone())
    }

    fn connections(&self) -> usize {
        self.calls("identify").len()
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

    fn write(&self, user: User, place: Place, text: &str) -> i64 {
        self.message(user, place, json!({"content": typed(text)}))
    }

    fn attach(&self, user: User, place: Place, name: &str, content: &[u8], caption: &str) -> i64 {
        let file = self.hold_file(name, content);
        self.message(user, place, json!({"content": typed(caption), "attachments": [file]}))
    }

    fn press(&self, user: User, post: &Post, button: &Button) {
        self.state.change(|state| {
            let data = json!({"custom_id": button.data, "component_type": 2});
            let press = json!({"type": 3, "data": data, "message": state.messages[&post.id]});
            state.interact(user, channel_of(post.place), press);
        });
    }

    fn transcript(&self) -> &Shared<Transcript> {
        &self.transcript
    }
}

fn typed(text: &str) -> String {
    text.replace(MENTION, &format!("<@{BOT}>"))
}

fn channel_of(place: Place) -> i64 {
    place.thread.unwrap_or(place.chat)
}
