//! A room's messages as [`Inbound`] events.

use petasos_adapter::http::string;
use petasos_adapter::{
    Address, Cache, ChatKind, Content, EventKey, Inbound, Intake, LinkError, MessageId, Platform, Post,
    Quote, SendError, Sender, ThreadId, UserId,
};
use serde_json::Value;

use crate::room::{Chat, Room};
use crate::{Matrix, NAME, media};

/// A bare call for the bot. It shows whether this sender would be answered.
pub(crate) fn call(chat: Chat, sender: &str) -> Inbound {
    Inbound {
        key: EventKey::new(""),
        address: Address { platform: Platform::new(NAME), chat: chat.id(), thread: None },
        chat_kind: if chat.person.is_some() { ChatKind::Dm } else { ChatKind::Group },
        chat_name: None,
        sender: Sender { id: UserId::new(sender), name: sender.to_owned(), is_bot: false, roles: Vec::new() },
        message: MessageId::new(""),
        sent_at: 0,
        content: Content::Post(Post { addressed: true, ..Post::default() }),
    }
}

pub(crate) fn display_name(member: &Value, user: &str) -> String {
    member["displayname"].as_str().filter(|name| !name.is_empty()).unwrap_or(user).to_owned()
}

pub(crate) struct Reader<'a> {
    pub matrix: &'a Matrix,
    pub me: &'a str,
    pub id: &'a str,
    pub room: &'a Room,
    pub names: &'a Cache<String>,
}

impl Reader<'_> {
    pub async fn read(&self, event: &Value, intake: &dyn Intake) -> Result<Option<Inbound>, LinkError> {
        let (config, sender) = (&self.matrix.config, string(event, "/sender"));
        let edited = string(event, "/content/m.relates_to/rel_type") == "m.replace";
        let original = match edited {
            true => &self.fetch(string(event, "/content/m.relates_to/event_id")).await?,
            false => event,
        };
        let content = if edited { &event["content"]["m.new_content"] } else { &event["content"] };
        // A homeserver passes on an edit of someone else's message, and leaves it to clients to ignore.
        if original["sender"] != sender || content["msgtype"] == "m.notice" && !config.hears_notices {
            return Ok(None);
        }
        let relation = &original["content"]["m.relates_to"];
        let Some(mut post) = post(string(event, "/type"), content, relation) else { return Ok(None) };
        let root = relation["event_id"].as_str().filter(|_| relation["rel_type"] == "m.thread");
        // In a thread, clients name the latest message as a fallback. Only the root is worth quoting.
        let replied_to = relation["m.in_reply_to"]["event_id"].as_str();
        if let Some(id) = replied_to.filter(|id| relation["is_falling_back"] != true || Some(*id) == root) {
            self.quote(&mut post, id).await?;
        }
        self.take_mention(&mut post, content).await?;
        if post.text.is_empty() && post.attachments.is_empty() {
            return Ok(None);
        }
        // Clients keep a leading slash for their own commands.
        let command = post.text.strip_prefix(['/', '!']).filter(|line| is_command(line));
        if let Some(line) = command {
            (post.text, post.may_be_command) = (format!("/{line}"), true);
        }

        let chat = self.room.chat(self.id, sender);
        let is_free = config.free_rooms.iter().any(|room| room == self.id);
        let threads =
            if chat.person.is_some() { config.dm_auto_thread } else { config.auto_thread && !is_free };
        // No thread can begin at an event that has a relation of its own.
        let may_open_thread = threads && !post.may_be_command && relation["rel_type"].is_null();
        post.addressed |= is_free || chat.person.is_some();
        post.edited = edited;
        let mut inbound = Inbound {
            key: EventKey::new(string(event, "/event_id")),
            chat_name: self.room.name.clone(),
            message: MessageId::new(string(original, "/event_id")),
            sent_at: event["origin_server_ts"].as_i64().unwrap_or_default() / 1000,
            content: Content::Post(post),
            ..call(chat, sender)
        };
        inbound.sender.name = self.name(sender).await?;
        inbound.address.thread = root.map(ThreadId::new);
        if may_open_thread && intake.would_answer(&inbound).await? {
            inbound.address.thread = Some(ThreadId::new(&inbound.message));
        }
        Ok(Some(inbound))
    }

    async fn quote(&self, post: &mut Post, id: &str) -> Result<(), SendError> {
        let quoted = self.fetch(id).await?;
        let latest = quoted.pointer("/unsigned/m.relations/m.replace/content/m.new_content");
        let text = string(latest.unwrap_or(&quoted["content"]), "/body");
        if let Some(author) = quoted["sender"].as_str() {
            post.addressed = author == self.me;
            post.quote = Some(Quote { author: Some(self.name(author).await?), text: text.to_owned() });
        }
        Ok(())
    }

    async fn take_mention(&self, post: &mut Post, content: &Value) -> Result<(), SendError> {
        let listed = content["m.mentions"]["user_ids"].as_array();
        let link = format!("matrix.to/#/{}\"", self.me);
        let is_pill = listed.is_some_and(|users| users.iter().any(|user| user == self.me))
            || string(content, "/formatted_body").replace("%40", "@").replace("%3A", ":").contains(&link);
        let mut rest = without(&post.text, self.me);
        if is_pill && rest.is_none() {
            // The plain body has a pill as the display name. Within a sentence, that reads well as it is.
            let name = self.name(self.me).await?;
            let text = post.text.strip_prefix('@').unwrap_or(&post.text);
            rest = text.strip_prefix(&name).filter(|rest| ends_word(rest)).map(str::to_owned);
        }
        post.addressed |= is_pill || rest.is_some();
        if let Some(rest) = rest {
            let rest = rest.trim_start_matches([':', ',']).trim();
            post.text = if rest.is_empty() { "[mentioned you]" } else { rest }.to_owned();
        }
        Ok(())
    }

    /// `Null` if it is not to be had. The path holds an id that the sender chose, so a homeserver or a proxy
    /// that fails on it must not hold up the events behind.
    async fn look_up(&self, path: &[&str]) -> Result<Value, SendError> {
        match self.matrix.api.look_up(&[&["rooms", self.id], path].concat()).await {
            Err(SendError::Unconfirmed(_) | SendError::NotSent(_)) => Ok(Value::Null),
            found => found,
        }
    }

    async fn fetch(&self, event: &str) -> Result<Value, SendError> {
        if !event.starts_with('$') || event.len() > 255 {
            return Ok(Value::Null);
        }
        self.look_up(&["event", event]).await
    }

    async fn name(&self, user: &str) -> Result<String, SendError> {
        let key = format!("{} {user}", self.id);
        if let Some(name) = self.names.get(&key) {
            return Ok(name);
        }
        let member = self.look_up(&["state", "m.room.member", user]).await?;
        let name = display_name(&member, user);
        if !member.is_null() {
            self.names.put(&key, name.clone());
        }
        Ok(name)
    }
}

/// `None` for what has been redacted, or is no message.
fn post(kind: &str, content: &Value, relation: &Value) -> Option<Post> {
    let mut body = content["body"].as_str()?;
    // Older clients begin a reply with a copy of what it replies to.
    if relation["m.in_reply_to"].is_object() && (body.starts_with("> <") || body.starts_with("> * <")) {
        body = body.split_once("\n\n").map_or(body, |(_, reply)| reply);
    }
    let body = body.trim();
    let text = match (kind, string(content, "/msgtype")) {
        ("m.sticker", _) => format!("[sticker: {body}]"),
        ("m.room.message", "m.emote") => format!("[action: {body}]"),
        ("m.room.message", "m.location") => format!("[location: {body} {}]", string(content, "/geo_uri")),
        ("m.room.message", "m.image" | "m.audio" | "m.video" | "m.file") => {
            let name = content["filename"].as_str().unwrap_or(body);
            let text = if name == body { "" } else { body }.to_owned();
            return Some(Post {
                text,
                attachments: vec![media::attachment(content, name)],
                ..Post::default()
            });
        }
        ("m.room.message", _) => body.to_owned(),
        _ => return None,
    };
    Some(Post { text, ..Post::default() })
}

/// `None` unless `text` has this user's id, and not just the start of a longer one.
fn without(text: &str, user: &str) -> Option<String> {
    let (start, _) = text.match_indices(user).find(|(start, _)| ends_word(&text[start + user.len()..]))?;
    let (before, after) = (&text[..start], &text[start + user.len()..]);
    Some(format!("{}{after}", before.trim_end_matches(' ')))
}

fn ends_word(rest: &str) -> bool {
    !rest.strip_prefix(['.', '-', ':']).unwrap_or(rest).starts_with(char::is_alphanumeric)
}

fn is_command(line: &str) -> bool {
    let name = line.split(char::is_whitespace).next().unwrap_or_default();
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}
