//! Hands posts to the core in order: what history holds first, then what arrives.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;

use petasos_adapter::http::items;
use petasos_adapter::{
    ChatKind, Content, Inbound, Intake, LinkError, NotStored, Readers, SendError, ThreadId,
};
use reqwest::Method;
use serenity::all::{
    ChannelId, ChannelType, CreateThread, GuildId, Message, MessageType, RoleId, Route, UserId,
};
use tokio::sync::mpsc;

use super::cursors::{Cursor, Cursors, Stream};
use super::events::{self, Channel, Event, Guild};
use super::translate::{self, Me};
use crate::api::{self, Api, Failure, code};
use crate::{clip, snowflake};

/// Holds the moment of the first connection.
const FIRST_START: &str = "first start";
const PAGE: usize = 100;
/// For each channel.
const MAX_MISSED: usize = 2000;
/// Of channels, and of people's roles. What is forgotten is fetched again.
const MAX_REMEMBERED: usize = 4096;
const MAX_THREAD_NAME: usize = 80;

pub(super) struct Posts<'a> {
    api: &'a Api,
    intake: &'a dyn Intake,
    me: UserId,
    first_start: Option<u64>,
    /// When this session began. Later posts wait in the queue.
    began: u64,
    cursors: Cursors,
    channels: HashMap<ChannelId, Channel>,
    /// People often pick the bot's role when they mean the bot, since both have its name.
    own_roles: HashMap<GuildId, RoleId>,
    /// History does not say who has which role. Kept for one server's catch-up.
    roles: HashMap<UserId, Vec<String>>,
}

impl<'a> Posts<'a> {
    pub fn new(api: &'a Api, intake: &'a dyn Intake, me: UserId, notes: &BTreeMap<String, String>) -> Self {
        Self {
            api,
            intake,
            me,
            first_start: notes.get(FIRST_START).and_then(|note| note.parse().ok()),
            began: snowflake::now(),
            cursors: Cursors::from_notes(notes),
            channels: HashMap::new(),
            own_roles: HashMap::new(),
            roles: HashMap::new(),
        }
    }

    pub async fn run(mut self, events: &mut mpsc::Receiver<Event>) -> Result<Infallible, LinkError> {
        if self.first_start.is_none() {
            self.intake.note(FIRST_START, Some(&self.began.to_string())).await?;
        }
        self.intake.connected();
        // Bots cannot list their DMs, so only those that were used before are read.
        for (id, mut cursor) in self.cursors.dms() {
            self.catch_up(None, &Channel::dm(id), &cursor.clone(), &mut |id| cursor.pass(id)).await?;
            self.cursors.save(self.intake, Stream::Dm(id), cursor).await?;
        }
        while let Some(event) = events.recv().await {
            match event {
                Event::Ready(_) => {}
                Event::Guild(guild) => self.enter(guild).await?,
                Event::Channel(channel) => self.remember(channel),
                Event::Edit(message) => self.hand_over(&message, true).await?,
                Event::Post(message) => {
                    let stream = message.guild_id.map_or(Stream::Dm(message.channel_id), Stream::Guild);
                    let id = message.id.get();
                    let known = self.cursors.get(stream);
                    let is_new = known.is_none();
                    let mut cursor = known.unwrap_or(Cursor::at(id - 1));
                    if is_new {
                        // Noted first, or a first message that fails to be stored would never be looked for.
                        self.cursors.save(self.intake, stream, cursor.clone()).await?;
                    }
                    self.hand_over(&message, false).await?;
                    cursor.pass(id);
                    self.cursors.save(self.intake, stream, cursor).await?;
                    if is_new {
                        self.cursors.make_room(self.intake, stream).await?;
                    }
                }
            }
        }
        Err(LinkError::Interrupted("the gateway client stopped".to_owned()))
    }

    async fn enter(&mut self, guild: Guild) -> Result<(), LinkError> {
        if let Some((_, role)) = guild.bot_roles.iter().find(|(bot, _)| *bot == self.me) {
            self.own_roles.insert(guild.id, *role);
        }
        let stream = Stream::Guild(guild.id);
        let joined = snowflake::at(guild.joined_at.unix_timestamp() * 1000);
        let newest = guild.channels.iter().filter_map(|channel| channel.last_message_id).max();
        let newest = newest.map_or(self.began, u64::from);
        let start = match self.cursors.get(stream) {
            Some(cursor) if cursor.after >= joined => cursor,
            // Invited, or invited again, while we were down.
            _ if self.first_start.is_some_and(|first| first < joined) => Cursor::at(joined),
            known => known.unwrap_or(Cursor::at(newest)),
        };
        let mut end = start.clone();
        for channel in guild.channels {
            let has_messages = !matches!(channel.kind, ChannelType::Category | ChannelType::Forum);
            if has_messages && channel.last_message_id.is_none_or(|last| last.get() > start.after) {
                // What is newer also waits in the queue, behind messages of other channels.
                let mut pass = |id| {
                    if id <= newest {
                        end.pass(id);
                    }
                };
                self.catch_up(Some(guild.id), &channel, &start, &mut pass).await?;
            }
            self.remember(channel);
        }
        self.roles = HashMap::new();
        let is_new = self.cursors.get(stream).is_none();
        self.cursors.save(self.intake, stream, end).await?;
        if is_new {
            self.cursors.make_room(self.intake, stream).await?;
        }
        Ok(())
    }

    /// Hands over what `start` has not seen, and tells `passed` of each.
    async fn catch_up(
        &mut self,
        guild: Option<GuildId>,
        channel: &Channel,
        start: &Cursor,
        passed: &mut (dyn FnMut(u64) + Send),
    ) -> Result<(), LinkError> {
        let (route, mut after) = (Route::ChannelMessages { channel_id: channel.id }, start.after);
        let mut room = MAX_MISSED;
        // The extra page holds what the cursor has seen, and shows whether anything is left.
        'pages: for _ in 0..=MAX_MISSED / PAGE {
            let query = [("after", after), ("limit", PAGE as u64)];
            let page = match self.api.insist(Method::GET, route, &|request| request.query(&query)).await {
                // A server lists even the channels that the bot cannot see.
                Err(Failure::Declined { .. }) => return Ok(()),
                outcome => outcome?,
            };
            let mut messages: Vec<Message> = items(&page).iter().filter_map(events::message).collect();
            let is_last_page = items(&page).len() < PAGE;
            drop(page);
            messages.sort_by_key(|message| message.id);
            let last = channel.last_message_id.map_or(0, u64::from);
            if messages.is_empty() && after == start.after && !start.has_seen(last) {
                self.report_if_unreadable(channel, last).await?;
                passed(last);
            }
            for mut message in messages {
                if !start.has_seen(message.id.get()) {
                    if room == 0 {
                        break 'pages;
                    }
                    room -= 1;
                    message.guild_id = guild;
                    self.hand_over_in(channel, &message, false).await?;
                    passed(message.id.get());
                }
                after = after.max(message.id.get());
            }
            if is_last_page {
                return Ok(());
            }
        }
        tracing::warn!(
            "discord: only the first {MAX_MISSED} messages that were missed in channel {} are read",
            channel.id
        );
        self.report_gap(channel, after).await?;
        passed(channel.last_message_id.map_or(after, u64::from));
        Ok(())
    }

    /// A deleted message stays the channel's `last`, and history that is forbidden reads as empty.
    async fn report_if_unreadable(&self, channel: &Channel, last: u64) -> Result<(), LinkError> {
        let route = Route::ChannelMessages { channel_id: channel.id };
        match self.api.insist(Method::GET, route, &|request| request.query(&[("limit", 1)])).await {
            Ok(page) if items(&page).is_empty() => {}
            Ok(_) | Err(Failure::Declined { .. }) => return Ok(()),
            Err(failure) => return Err(failure.into()),
        }
        tracing::warn!(
            "discord: messages that were written in channel {} meanwhile cannot be read: unless they were \
             deleted, give the bot Read Message History there",
            channel.id
        );
        // Anyone can open a thread and empty it, and the core knows only its channel.
        if translate::place(channel).1.thread.is_none() {
            self.report_gap(channel, last).await?;
        }
        Ok(())
    }

    async fn report_gap(&self, channel: &Channel, at: u64) -> Result<(), NotStored> {
        self.intake.missed(&translate::place(channel).1, Readers::Unknown, &at.to_string()).await
    }

    async fn hand_over(&mut self, message: &Message, edited: bool) -> Result<(), LinkError> {
        let channel_id = message.channel_id;
        let channel = match self.channels.get(&channel_id) {
            Some(channel) => channel.clone(),
            None if message.guild_id.is_none() => Channel::dm(channel_id),
            None => match self
                .api
                .insist(Method::GET, Route::Channel { channel_id }, &|request| request)
                .await
            {
                Err(Failure::Declined { description, .. }) => {
                    tracing::warn!("discord: a message in channel {channel_id} is dropped: {description}");
                    return Ok(());
                }
                outcome => {
                    let channel: Channel = api::part(&outcome?).ok_or(Failure::from(api::unreadable()))?;
                    self.remember(channel.clone());
                    channel
                }
            },
        };
        self.hand_over_in(&channel, message, edited).await
    }

    async fn hand_over_in(
        &mut self,
        channel: &Channel,
        message: &Message,
        edited: bool,
    ) -> Result<(), LinkError> {
        if message.author.id == self.me
            || !matches!(message.kind, MessageType::Regular | MessageType::InlineReply)
        {
            return Ok(());
        }
        let me = Me {
            user: self.me,
            role: message.guild_id.and_then(|guild| self.own_roles.get(&guild).copied()),
        };
        let mut event = translate::post(me, channel, message, edited);
        if let (Some(guild), None, None) = (message.guild_id, &message.member, message.webhook_id) {
            event.sender.roles = self.roles(guild, message.author.id).await?;
        }
        translate::add_everyone_role(&mut event.sender, message.guild_id);
        if let Some(guild) = message.guild_id.filter(|guild| !self.cursors.is_served(*guild))
            && self.intake.would_answer(&event).await?
        {
            self.cursors.mark_served(self.intake, guild).await?;
        }
        if let Some(name) = self.thread_name(channel, message, &event)
            && self.intake.would_answer(&event).await?
            && self.open_thread(message, &name).await
        {
            // A thread has the id of its first message, so a repeat lands in the same one.
            event.address.thread = Some(ThreadId::new(message.id));
            (event.chat_kind, event.chat_name) = (ChatKind::Thread, Some(name));
        }
        Ok(self.intake.accept(vec![event]).await?)
    }

    async fn roles(&mut self, guild_id: GuildId, user_id: UserId) -> Result<Vec<String>, LinkError> {
        if let Some(roles) = self.roles.get(&user_id) {
            return Ok(roles.clone());
        }
        let route = Route::GuildMember { guild_id, user_id };
        let roles: Vec<String> = match self.api.insist(Method::GET, route, &|request| request).await {
            // They have left.
            Err(Failure::Declined { .. }) => Vec::new(),
            outcome => api::part(&outcome?["roles"]).unwrap_or_default(),
        };
        if self.roles.len() < MAX_REMEMBERED {
            self.roles.insert(user_id, roles.clone());
        }
        Ok(roles)
    }

    /// `None` where the answer belongs in the channel, as it does for replies and commands.
    fn thread_name(&self, channel: &Channel, message: &Message, event: &Inbound) -> Option<String> {
        let (config, Content::Post(post)) = (&self.api.config, &event.content) else { return None };
        let wanted = config.auto_thread
            && matches!(channel.kind, ChannelType::Text | ChannelType::News)
            && !config.threadless.iter().any(|listed| listed == "*" || *listed == channel.id.to_string())
            && message.kind == MessageType::Regular
            && !translate::is_command(&post.text);
        let words = clip(&post.text.split_whitespace().collect::<Vec<_>>().join(" "), MAX_THREAD_NAME);
        wanted.then(|| if words.is_empty() { event.sender.name.clone() } else { words })
    }

    async fn open_thread(&self, message: &Message, name: &str) -> bool {
        let route = Route::ChannelMessageThreads { channel_id: message.channel_id, message_id: message.id };
        let thread = CreateThread::new(name);
        match self.api.insist(Method::POST, route, &|request| request.json(&thread)).await {
            Err(failure) if !failure.is(code::THREAD_EXISTS) => {
                let problem: SendError = failure.needing("Create Public Threads");
                tracing::warn!(
                    "discord: answering in channel {}, as a thread was {problem}",
                    message.channel_id
                );
                false
            }
            _ => true,
        }
    }

    fn remember(&mut self, channel: Channel) {
        if self.channels.len() == MAX_REMEMBERED {
            self.channels.clear();
        }
        self.channels.insert(channel.id, channel);
    }
}
