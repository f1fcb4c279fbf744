//! What a post means.

use petasos_adapter::http::string;
use petasos_adapter::{
    Address, Attachment, ChatId, ChatKind, Content, EventKey, Inbound, Intake, MediaKind, MessageId,
    NotStored, Platform, Post, Sender, ThreadId, UserId,
};
use serde_json::Value;

use crate::api::{Bot, created};
use crate::{Mattermost, NAME, text};

#[derive(Clone, Copy)]
pub(crate) struct Channel<'a> {
    /// D for a DM, G for a DM of several, O for an open channel and P for a private one.
    pub kind: &'a str,
    pub name: &'a str,
}

impl<'a> Channel<'a> {
    pub fn of(channel: &'a Value) -> Self {
        Self { kind: string(channel, "/type"), name: string(channel, "/display_name") }
    }
}

pub(crate) struct Reader<'a> {
    pub mattermost: &'a Mattermost,
    pub intake: &'a dyn Intake,
    pub bot: Bot,
}

impl Reader<'_> {
    /// Neither ours nor the server's own notice.
    pub fn is_spoken(&self, post: &Value) -> bool {
        post["user_id"].as_str().is_some_and(|user| user != self.bot.id)
            && !string(post, "/type").starts_with("system_")
    }

    pub async fn hand_over(&self, post: &Value, channel: Channel<'_>, edited: bool) -> Result<(), NotStored> {
        if !self.is_spoken(post) {
            return Ok(());
        }
        let (id, is_dm) = (string(post, "/id"), channel.kind == "D");
        let root = post["root_id"].as_str().filter(|root| !root.is_empty());
        let (mut text, mentioned) = text::without_mention(string(post, "/message"), &self.bot.username);
        let files = post["file_ids"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let attachments: Vec<Attachment> = files.map(|file| attachment(file, post)).collect();
        if text.is_empty() && attachments.is_empty() {
            if !mentioned {
                return Ok(());
            }
            "[mentioned you]".clone_into(&mut text);
        }
        // Mattermost keeps a leading slash for its own commands.
        if text
            .strip_prefix('!')
            .is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_alphabetic()))
        {
            text.replace_range(..1, "/");
        }
        let is_command = text.starts_with('/');
        let version = if edited { post["edit_at"].as_i64() } else { None };
        let mut event = Inbound {
            key: EventKey::new(version.map_or_else(|| id.to_owned(), |at| format!("{id}:{at}"))),
            address: Address {
                platform: Platform::new(NAME),
                chat: ChatId::new(string(post, "/channel_id")),
                thread: root.map(ThreadId::new),
            },
            chat_kind: match channel.kind {
                "D" => ChatKind::Dm,
                "G" => ChatKind::Group,
                _ => ChatKind::Channel,
            },
            chat_name: (!is_dm).then(|| channel.name.to_owned()),
            sender: self.sender(post).await,
            message: MessageId::new(id),
            sent_at: version.unwrap_or(created(post)) / 1000,
            content: Content::Post(Post {
                text,
                addressed: is_dm || mentioned,
                may_be_command: is_command
                    && (root.is_none() || self.mattermost.capabilities.follows_threads),
                attachments,
                edited,
                ..Post::default()
            }),
        };
        // A command in the channel is about the channel, and other talk is background for threads to come.
        let may_open_thread = self.mattermost.opens_threads && root.is_none() && !is_dm && !is_command;
        if may_open_thread && self.intake.would_answer(&event).await? {
            event.address.thread = Some(ThreadId::new(id));
        }
        self.intake.accept(vec![event]).await
    }

    async fn sender(&self, post: &Value) -> Sender {
        let (user, props) = (string(post, "/user_id"), &post["props"]);
        // A webhook posts under the id of whoever made it, and must not have their rights.
        if props["from_webhook"] == "true" {
            let name = props["override_username"].as_str().unwrap_or("webhook").to_owned();
            return Sender {
                id: UserId::new(format!("webhook-{user}")),
                name,
                is_bot: true,
                roles: Vec::new(),
            };
        }
        let name = self.name(user).await.unwrap_or_else(|| user.to_owned());
        Sender { id: UserId::new(user), name, is_bot: props["from_bot"] == "true", roles: Vec::new() }
    }

    async fn name(&self, user: &str) -> Option<String> {
        if let Some(name) = self.mattermost.names.get(user) {
            return Some(name);
        }
        let profile = self.mattermost.get(&["users", user], &[]).await.ok()?.json();
        let full = format!("{} {}", string(&profile, "/first_name"), string(&profile, "/last_name"));
        let name = [full.trim(), string(&profile, "/username")].into_iter().find(|name| !name.is_empty())?;
        self.mattermost.names.put(user, name.to_owned());
        Some(name.to_owned())
    }
}

fn attachment(id: &str, post: &Value) -> Attachment {
    let mut files = post["metadata"]["files"].as_array().into_iter().flatten();
    let file = files.find(|file| file["id"] == id).unwrap_or(&Value::Null);
    let kind = MediaKind::of_type(string(file, "/mime_type"));
    let name = file["name"].as_str().unwrap_or(id).to_owned();
    Attachment { source: id.to_owned(), kind, name, size: file["size"].as_u64() }
}
