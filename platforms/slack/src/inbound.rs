//! Slack's messages, commands and button presses as [`Inbound`] events.

use std::collections::HashMap;

use petasos_adapter::http::string;
use petasos_adapter::{
    Address, ChatId, ChatKind, Content, EventKey, Inbound, MessageId, NotStored, Platform, Post, Quote,
    Sender, ThreadId, UserId,
};
use serde_json::Value;

use crate::history::{Message, micros};
use crate::team::{Team, now};
use crate::{files, manifest, text};

/// Further mentions in one message keep their ids.
const MAX_LOOKUPS: usize = 20;
/// The rest are joins, pins and the like.
const SPOKEN_SUBTYPES: [&str; 4] = ["bot_message", "file_share", "me_message", "thread_broadcast"];

/// `edit` is the time of the edit that this event reports.
pub(crate) fn key(channel: &str, message: &Message, edit: Option<&str>) -> String {
    [channel, &message.ts].into_iter().chain(edit).collect::<Vec<_>>().join(":")
}

fn is_dm(channel: &str) -> bool {
    channel.starts_with('D')
}

impl Team<'_> {
    pub fn is_ours(&self, message: &Message) -> bool {
        message.user.as_ref() == Some(&self.bot_user) || message.bot_id.as_ref() == Some(&self.bot_id)
    }

    pub async fn post(
        &self,
        channel: &str,
        message: &Message,
        edit: Option<&str>,
    ) -> Result<Option<Inbound>, NotStored> {
        if self.is_ours(message)
            || message.subtype.as_deref().is_some_and(|it| !SPOKEN_SUBTYPES.contains(&it))
        {
            return Ok(None);
        }
        let Some(author) = message.user.as_ref().or(message.bot_id.as_ref()) else { return Ok(None) };
        let config = &self.slack.api.config;
        let markup = message.text.as_deref().unwrap_or_default();
        let mut post = Post { text: self.readable(markup).await, edited: edit.is_some(), ..Post::default() };
        if let Some(command) = text::bang_command(&post.text) {
            post.text = command;
        }
        let is_command = text::is_command(&post.text);
        let in_open_thread = message.parent().is_some() && !config.strict_mention;
        post.may_be_command = in_open_thread && is_command;
        post.addressed = is_dm(channel)
            || text::mentioned(markup).any(|id| id == self.bot_user)
            || in_open_thread && message.parent_user_id.as_ref() == Some(&self.bot_user);
        self.add_extras(&mut post, channel, message).await;
        if post.text.is_empty() && post.attachments.is_empty() && post.quote.is_none() {
            post.text =
                if markup.is_empty() { "[a message without text]" } else { "[mentioned you]" }.to_owned();
        }

        let mut event = self
            .event(key(channel, message, edit), channel, message.parent(), author, Content::Post(post))
            .await;
        event.message = MessageId::new(&message.ts);
        event.sent_at = (micros(edit.unwrap_or(&message.ts)) / 1_000_000) as i64;
        event.sender.is_bot = message.bot_id.is_some() || author == "USLACKBOT";
        let bot_name = message.bot_profile.as_ref().and_then(|profile| profile.name.as_ref());
        if let Some(name) = message.username.as_ref().or(bot_name).filter(|_| message.user.is_none()) {
            event.sender.name.clone_from(name);
        }
        // A command in the channel is about the channel, as the slash commands are. Other talk there
        // stays with the channel too, as background for the threads to come.
        let may_open_thread =
            config.reply_in_thread && message.parent().is_none() && !is_dm(channel) && !is_command;
        if may_open_thread && self.intake.would_answer(&event).await? {
            event.address.thread = Some(ThreadId::new(&message.ts));
        }
        Ok(Some(event))
    }

    /// Files, a forwarded message, and the cards in which other apps speak.
    async fn add_extras(&self, post: &mut Post, channel: &str, message: &Message) {
        let mut lines = vec![std::mem::take(&mut post.text)];
        for file in message.files.as_array().into_iter().flatten() {
            if file["is_external"] == true {
                lines.push(format!(
                    "[linked file: {} {}]",
                    string(file, "/name"),
                    string(file, "/url_private")
                ));
            } else {
                post.attachments.push(files::attachment(channel, file));
            }
        }
        for card in message.attachments.as_array().into_iter().flatten() {
            if card["is_share"] == true || card["is_msg_unfurl"] == true {
                let author = card["author_name"].as_str().map(str::to_owned);
                post.quote = Some(Quote { author, text: self.readable(string(card, "/text")).await });
            } else if message.bot_id.is_some() {
                lines.push(self.readable(card["text"].as_str().unwrap_or(string(card, "/fallback"))).await);
            }
        }
        post.text = lines.join("\n").trim().to_owned();
    }

    /// A slash command is not a message, so its event has an empty message id.
    pub async fn command(&self, payload: &Value) -> Inbound {
        let (name, arguments) = (string(payload, "/command"), self.readable(string(payload, "/text")).await);
        let text = match arguments.trim_start_matches(['/', '!']) {
            _ if !manifest::is_catch_all(name) => format!("{name} {arguments}").trim_end().to_owned(),
            "" => "/help".to_owned(),
            line => format!("/{line}"),
        };
        let key = format!("command:{}", string(payload, "/trigger_id"));
        let content = Content::Post(Post { text, addressed: true, ..Post::default() });
        self.event(key, string(payload, "/channel_id"), None, string(payload, "/user_id"), content).await
    }

    pub async fn press(&self, payload: &Value) -> Option<Inbound> {
        let field = |pointer| Some(string(payload, pointer)).filter(|text| !text.is_empty());
        let (channel, message, user) = (field("/channel/id")?, field("/message/ts")?, field("/user/id")?);
        let key =
            format!("press:{channel}:{user}:{}", field("/actions/0/action_ts").or(field("/trigger_id"))?);
        let thread = field("/message/thread_ts").filter(|parent| *parent != message);
        let content = Content::Press(field("/actions/0/value")?.to_owned());
        Some(Inbound {
            message: MessageId::new(message),
            ..self.event(key, channel, thread, user, content).await
        })
    }

    async fn event(
        &self,
        key: String,
        channel: &str,
        thread: Option<&str>,
        user: &str,
        content: Content,
    ) -> Inbound {
        let name = self.name(user).await.unwrap_or_else(|| user.to_owned());
        Inbound {
            key: EventKey::new(key),
            address: Address {
                platform: Platform::new(crate::NAME),
                chat: ChatId::new(channel),
                thread: thread.map(ThreadId::new),
            },
            // A thread has its channel's kind, so that it shares a session with the post that opened it.
            chat_kind: if is_dm(channel) { ChatKind::Dm } else { ChatKind::Channel },
            chat_name: self.name(channel).await,
            sender: Sender { id: UserId::new(user), name, is_bot: false, roles: Vec::new() },
            message: MessageId::new(""),
            sent_at: (now() / 1_000_000) as i64,
            content,
        }
    }

    async fn readable(&self, markup: &str) -> String {
        let ids: Vec<&str> =
            text::mentioned(markup).filter(|id| *id != self.bot_user).take(MAX_LOOKUPS).collect();
        let mut names = HashMap::new();
        for id in ids {
            names.extend(self.name(id).await.map(|name| (id, name)));
        }
        text::readable(markup, &self.bot_user, &names)
    }

    async fn name(&self, id: &str) -> Option<String> {
        self.slack.names.of(&self.slack.api, self.bot, id).await
    }
}
