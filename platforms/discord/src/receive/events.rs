//! The few events that matter, cut down to what is used.
//!
//! One surprising field makes serenity hand over the whole event as raw JSON. What we need is then
//! read from there.

use std::time::Duration;

use petasos_adapter::http::items;
use serde::Deserialize;
use serde_json::Value;
use serenity::all::{
    self as discord, ChannelId, ChannelType, GuildChannel, GuildId, Interaction, Message, MessageId,
    PartialMember, RoleId, Timestamp, User, UserId,
};
use tokio::sync::mpsc;

use crate::api::part;
use crate::{Identity, snowflake};

/// An update with an older edit is about something else, such as a pin.
const FRESH_EDIT: Duration = Duration::from_secs(5 * 60);

pub(super) enum Event {
    Ready(Identity),
    /// Comes for each server after `Ready`, and again when one returns from an outage.
    Guild(Guild),
    Channel(Channel),
    Post(Box<Message>),
    Edit(Box<Message>),
}

pub(super) struct Guild {
    pub id: GuildId,
    pub joined_at: Timestamp,
    /// Channels, then threads.
    pub channels: Vec<Channel>,
    /// The role that Discord made for each bot.
    pub bot_roles: Vec<(UserId, RoleId)>,
}

/// A channel of any kind, threads and DMs included.
#[derive(Clone, Deserialize)]
pub(super) struct Channel {
    pub id: ChannelId,
    #[serde(rename = "type")]
    pub kind: ChannelType,
    pub name: Option<String>,
    pub parent_id: Option<ChannelId>,
    pub last_message_id: Option<MessageId>,
}

impl Channel {
    pub fn dm(id: ChannelId) -> Self {
        Self { id, kind: ChannelType::Private, name: None, parent_id: None, last_message_id: None }
    }
}

impl From<GuildChannel> for Channel {
    fn from(channel: GuildChannel) -> Self {
        let GuildChannel { id, kind, name, parent_id, last_message_id, .. } = channel;
        Self { id, kind, name: Some(name), parent_id, last_message_id }
    }
}

#[derive(Clone)]
pub(super) struct Queues {
    pub events: mpsc::Sender<Event>,
    pub requests: mpsc::Sender<Box<Interaction>>,
}

pub(super) struct Full;

impl Queues {
    pub fn offer(&self, event: discord::Event) -> Result<(), Full> {
        match event {
            discord::Event::InteractionCreate(event) => {
                // Discord tells the person that the bot did not respond.
                self.requests.try_send(Box::new(event.interaction)).ok();
                Ok(())
            }
            event => reduce(event).map_or(Ok(()), |event| self.events.try_send(event).map_err(|_| Full)),
        }
    }
}

fn reduce(event: discord::Event) -> Option<Event> {
    use discord::Event as Raw;
    Some(match event {
        Raw::Ready(event) => {
            Event::Ready(Identity { user: event.ready.user.id, application: event.ready.application.id })
        }
        Raw::GuildCreate(discord::GuildCreateEvent { guild, .. }) => Event::Guild(Guild {
            id: guild.id,
            joined_at: guild.joined_at,
            channels: guild.channels.into_values().chain(guild.threads).map(Channel::from).collect(),
            bot_roles: guild.roles.values().filter_map(|role| Some((role.tags.bot_id?, role.id))).collect(),
        }),
        Raw::ChannelCreate(discord::ChannelCreateEvent { channel, .. })
        | Raw::ChannelUpdate(discord::ChannelUpdateEvent { channel, .. })
        | Raw::ThreadCreate(discord::ThreadCreateEvent { thread: channel, .. })
        | Raw::ThreadUpdate(discord::ThreadUpdateEvent { thread: channel, .. }) => {
            Event::Channel(channel.into())
        }
        Raw::MessageCreate(event) => Event::Post(Box::new(event.message)),
        Raw::MessageUpdate(event) => {
            let edited = snowflake::at(event.edited_timestamp?.unix_timestamp() * 1000);
            let whole = event.author.is_some() && event.content.is_some();
            if !whole || edited < snowflake::earlier(snowflake::now(), FRESH_EDIT) {
                return None;
            }
            let mut message = Box::<Message>::default();
            event.apply_to_message(&mut message);
            Event::Edit(message)
        }
        Raw::Unknown(event) => salvage(&event.kind, &event.value)?,
        _ => return None,
    })
}

fn salvage(kind: &str, raw: &Value) -> Option<Event> {
    let event = match kind {
        "READY" => part(&raw["user"]["id"])
            .zip(part(&raw["application"]["id"]))
            .map(|(user, application)| Event::Ready(Identity { user, application })),
        "GUILD_CREATE" if raw["unavailable"] != true => guild(raw).map(Event::Guild),
        "MESSAGE_CREATE" => message(raw).map(|message| Event::Post(Box::new(message))),
        "INTERACTION_CREATE" => None,
        _ => return None,
    };
    if event.is_none() {
        tracing::warn!("discord: could not read an event of the kind {kind}");
    }
    event
}

fn guild(raw: &Value) -> Option<Guild> {
    let bot_role = |role: &Value| part(&role["tags"]["bot_id"]).zip(part(&role["id"]));
    Some(Guild {
        id: part(&raw["id"])?,
        joined_at: part(&raw["joined_at"])?,
        channels: items(&raw["channels"]).iter().chain(items(&raw["threads"])).filter_map(part).collect(),
        bot_roles: items(&raw["roles"]).iter().filter_map(bot_role).collect(),
    })
}

/// The whole message, or else its words and files.
pub(super) fn message(raw: &Value) -> Option<Message> {
    part(raw).or_else(|| {
        let mut message = Message::default();
        message.id = part(&raw["id"])?;
        message.channel_id = part(&raw["channel_id"])?;
        message.guild_id = part(&raw["guild_id"]);
        message.kind = part(&raw["type"])?;
        message.author = user(&raw["author"])?;
        message.member = part::<PartialMember>(&raw["member"]).map(Box::new);
        message.content = part(&raw["content"])?;
        message.mentions = items(&raw["mentions"]).iter().filter_map(user).collect();
        message.attachments = items(&raw["attachments"]).iter().filter_map(part).collect();
        message.referenced_message = self::message(&raw["referenced_message"]).map(Box::new);
        Some(message)
    })
}

fn user(raw: &Value) -> Option<User> {
    let mut user = User::default();
    user.id = part(&raw["id"])?;
    user.name = part(&raw["username"])?;
    user.global_name = part(&raw["global_name"]);
    user.bot = raw["bot"] == true;
    Some(user)
}
