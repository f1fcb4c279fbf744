//! Messages, edits and signals.

use std::collections::VecDeque;
use std::str::FromStr;
use std::time::Duration;

use parking_lot::Mutex;
use petasos_adapter::http::items;
use petasos_adapter::{Address, MessageId, Outgoing, SendError, Signal, Stage};
use reqwest::Method;
use serde_json::Value;
use serenity::all::{
    self as discord, ButtonStyle, ChannelId, CreateActionRow, CreateButton, CreateMessage, EditMessage,
    MessageFlags, MessageReference, Nonce, Route, UserId,
};

use crate::api::{self, Api, Failure, code};
use crate::render::{MAX_TEXT, render};
use crate::{clip, files, snowflake};

/// Discord says that it knows a nonce for "a few minutes".
const NONCE_LASTS: Duration = Duration::from_secs(90);
/// How far Discord's clock may be behind ours.
const CLOCK_SKEW: Duration = Duration::from_secs(2);
const REMEMBERED: usize = 256;
const MAX_ROWS: usize = 5;
const MAX_BUTTONS_IN_ROW: usize = 5;
const MAX_LABEL: usize = 80;
const WORKING: &str = "👀";

#[derive(Default)]
pub(crate) struct Sender {
    /// The latest messages that are known to belong to some part.
    confirmed: Recent<discord::MessageId>,
    /// The latest reactions that we set.
    marks: Recent<(discord::MessageId, &'static str)>,
}

#[derive(Default)]
struct Recent<T>(Mutex<VecDeque<T>>);

impl<T> Recent<T> {
    /// The newest comes first.
    fn add(&self, entry: T) {
        let mut all = self.0.lock();
        all.truncate(REMEMBERED - 1);
        all.push_front(entry);
    }
}

impl Sender {
    pub async fn send(&self, api: &Api, to: &Address, part: &Outgoing) -> Result<MessageId, SendError> {
        let channel = channel(to)?;
        let mut flags = MessageFlags::empty();
        flags.set(MessageFlags::SUPPRESS_NOTIFICATIONS, part.quiet);
        flags.set(MessageFlags::SUPPRESS_EMBEDS, !api.config.link_previews && part.file.is_none());
        let mut plain = CreateMessage::new()
            .content(content(part))
            .components(buttons(part))
            .allowed_mentions(api.config.pings.clone())
            .flags(flags);
        if !part.nonce.is_empty() {
            plain = plain.nonce(Nonce::String(part.nonce.clone())).enforce_nonce(true);
        }
        let mut outcome = None;
        if let Some(reference) = reference(channel, part) {
            outcome = Some(post(api, channel, part, plain.clone().reference_message(reference)).await)
                .filter(|outcome| !matches!(outcome, Err(failure) if failure.is(code::REPLY_NEEDS_HISTORY)));
        }
        let outcome = match outcome {
            Some(outcome) => outcome,
            None => post(api, channel, part, plain).await,
        };
        let files = if part.file.is_some() { " and Attach Files" } else { "" };
        let sent = outcome.map_err(|failure| failure.needing(&format!("{}{files}", right_to_send(to))))?;
        Ok(self.confirm(api::part(&sent["id"]).ok_or_else(api::unreadable)?))
    }

    /// History does not keep nonces, so a message is known by its author, its place and its content.
    pub async fn find(
        &self,
        api: &Api,
        to: &Address,
        part: &Outgoing,
    ) -> Result<Option<MessageId>, SendError> {
        let queued = snowflake::at(part.queued_at);
        // Sending again is exact while the nonce lasts: Discord answers with the first message.
        if queued > snowflake::earlier(snowflake::now(), NONCE_LASTS) {
            return Ok(None);
        }
        let me: UserId =
            api::part(&api.bare(Method::GET, Route::UserMe).await?["id"]).ok_or_else(api::unreadable)?;
        let earlier = part.follows.iter().filter_map(|id| id.as_str().parse().ok());
        let after = earlier.fold(snowflake::earlier(queued, CLOCK_SKEW), u64::max);
        let route = Route::ChannelMessages { channel_id: channel(to)? };
        // The attempt may have come soon after the part was queued, or lately.
        for query in [&[("limit", 100), ("after", after)][..], &[("limit", 100)]] {
            let page = match api.call(Method::GET, route, &|request| request.query(query)).await {
                // A repeat is better than a loss.
                Err(Failure::Declined { .. }) => break,
                outcome => outcome?,
            };
            let found = items(&page)
                .iter()
                .filter(|message| api::part(&message["author"]["id"]) == Some(me) && shows(message, part))
                .filter_map(|message| api::part::<discord::MessageId>(&message["id"]))
                .find(|id| id.get() > after && !self.confirmed.0.lock().contains(id));
            if found.is_some() || items(&page).len() < 100 {
                return Ok(found.map(|id| self.confirm(id)));
            }
        }
        Ok(None)
    }

    fn confirm(&self, id: discord::MessageId) -> MessageId {
        self.confirmed.add(id);
        MessageId::new(id)
    }

    pub async fn signal(&self, api: &Api, to: &Address, signal: &Signal) -> Result<(), SendError> {
        let channel_id = channel(to)?;
        match signal {
            Signal::Typing => {
                let outcome = api.bare(Method::POST, Route::ChannelTyping { channel_id }).await;
                outcome.map(drop).map_err(|failure| failure.needing(right_to_send(to)))
            }
            Signal::Delete(message) => {
                let route = Route::ChannelMessage { channel_id, message_id: message_id(message)? };
                match api.bare(Method::DELETE, route).await {
                    Err(failure) if !failure.is(code::UNKNOWN_MESSAGE) => Err(failure.into()),
                    _ => Ok(()),
                }
            }
            Signal::Seen(message) | Signal::Stage(message, Stage::Working) => {
                self.mark(api, to, message, WORKING).await
            }
            Signal::Stage(message, Stage::Done) => self.mark(api, to, message, "✅").await,
            Signal::Stage(message, Stage::Failed) => self.mark(api, to, message, "❌").await,
        }
    }

    async fn mark(
        &self,
        api: &Api,
        to: &Address,
        message: &MessageId,
        emoji: &'static str,
    ) -> Result<(), SendError> {
        if !api.config.reactions {
            return Err(SendError::Refused("reactions are turned off".to_owned()));
        }
        let (own, message_id) = (channel(to)?, message_id(message)?);
        // A thread shares its id with its first message, which lies in the parent unless that is a forum.
        let mut home = if own.get() == message_id.get() { id("channel", to.chat.as_str())? } else { own };
        let route =
            |channel_id, reaction| Route::ChannelMessageReactionMe { channel_id, message_id, reaction };
        let mut outcome = api.bare(Method::PUT, route(home, emoji)).await;
        if home != own && matches!(outcome, Err(Failure::Declined { .. })) {
            home = own;
            outcome = api.bare(Method::PUT, route(home, emoji)).await;
        }
        outcome.map_err(|failure| failure.needing("Add Reactions and Read Message History"))?;

        let earlier =
            self.marks.0.lock().iter().find(|(id, _)| *id == message_id).map_or(WORKING, |mark| mark.1);
        self.marks.add((message_id, emoji));
        if earlier != emoji {
            api.bare(Method::DELETE, route(home, earlier)).await?;
        }
        Ok(())
    }
}

async fn post(
    api: &Api,
    channel_id: ChannelId,
    part: &Outgoing,
    message: CreateMessage,
) -> Result<Value, Failure> {
    let route = Route::ChannelMessages { channel_id };
    match &part.file {
        Some(file) => files::upload(api, route, message, file).await,
        None => api.call(Method::POST, route, &|request| request.json(&message)).await,
    }
}

pub(crate) async fn edit(
    api: &Api,
    to: &Address,
    message: &MessageId,
    part: &Outgoing,
) -> Result<(), SendError> {
    let route = Route::ChannelMessage { channel_id: channel(to)?, message_id: message_id(message)? };
    let change = EditMessage::new()
        .content(content(part))
        .components(buttons(part))
        .allowed_mentions(api.config.pings.clone());
    let outcome = api.call(Method::PATCH, route, &|request| request.json(&change)).await;
    outcome.map(drop).map_err(|failure| failure.needing(right_to_send(to)))
}

fn shows(message: &Value, part: &Outgoing) -> bool {
    let Some(file) = &part.file else { return message["content"] == content(part).trim() };
    // Discord replaces or drops the other characters of a file's name.
    let letters = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "");
    message["attachments"][0]["filename"].as_str().map(letters) == Some(letters(&file.name))
}

/// A thread cannot reply to the message that it grew from, and a slash command is no message.
fn reference(channel: ChannelId, part: &Outgoing) -> Option<MessageReference> {
    let message =
        message_id(part.reply_to.as_ref()?).ok().filter(|message| message.get() != channel.get())?;
    Some(MessageReference::from((channel, message)).fail_if_not_exists(false))
}

fn surplus_buttons(part: &Outgoing) -> usize {
    part.buttons.iter().map(Vec::len).sum::<usize>().saturating_sub(MAX_ROWS * MAX_BUTTONS_IN_ROW)
}

/// Ends with a word on the buttons that are left out, if there is room for it.
fn content(part: &Outgoing) -> String {
    let text = render(&part.markdown);
    match surplus_buttons(part) {
        0 => text,
        surplus => Some(format!("{text}\n\nDiscord has no room for {surplus} of the buttons."))
            .filter(|noted| noted.encode_utf16().count() <= MAX_TEXT)
            .unwrap_or(text),
    }
}

fn buttons(part: &Outgoing) -> Vec<CreateActionRow> {
    if let surplus @ 1.. = surplus_buttons(part) {
        tracing::warn!("discord: a message has no room for {surplus} of its buttons");
    }
    let all: Vec<_> = part.buttons.concat();
    let mut rows: Vec<_> = part.buttons.iter().flat_map(|row| row.chunks(MAX_BUTTONS_IN_ROW)).collect();
    if rows.len() > MAX_ROWS {
        rows = all.chunks(MAX_BUTTONS_IN_ROW).take(MAX_ROWS).collect();
    }
    let button = |button: &petasos_adapter::Button| {
        CreateButton::new(&button.data).label(clip(&button.label, MAX_LABEL)).style(ButtonStyle::Secondary)
    };
    rows.into_iter().map(|row| CreateActionRow::Buttons(row.iter().map(button).collect())).collect()
}

fn right_to_send(to: &Address) -> &'static str {
    if to.thread.is_some() { "Send Messages in Threads" } else { "Send Messages" }
}

/// A thread is a channel of its own.
fn channel(to: &Address) -> Result<ChannelId, SendError> {
    id("channel", to.thread.as_ref().map_or(to.chat.as_str(), |thread| thread.as_str()))
}

fn message_id(message: &MessageId) -> Result<discord::MessageId, SendError> {
    id("message", message.as_str())
}

fn id<T: FromStr>(what: &str, text: &str) -> Result<T, SendError> {
    text.parse().map_err(|_| SendError::Refused(format!("a Discord {what} is a number, not {text}")))
}
