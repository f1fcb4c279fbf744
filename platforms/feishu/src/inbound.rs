//! From an event, whichever way it came, to the core.

use std::sync::Arc;
use std::time::Duration;

use petasos_adapter::http::string;
use petasos_adapter::{
    Address, Cache, ChatId, ChatKind, EventKey, Inbound, Intake, MessageId, NotStored, Platform, Post, Quote,
    SendError, Sender, ThreadId, UserId,
};
use reqwest::Method;
use serde_json::Value;

use crate::api::{Api, Bot};
use crate::content::Content;

/// Feishu waits three seconds for the acknowledgement. On the long connection it then delivers again, which
/// does no harm.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
/// At a webhook it hangs up, which ends our work on the event before that is stored.
const WEBHOOK_LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Reader {
    pub api: Arc<Api>,
    pub intake: Arc<dyn Intake>,
    bot: Bot,
    /// Of people and groups. `None` where the app may not ask.
    names: Cache<Option<String>>,
}

impl Reader {
    pub fn new(api: Arc<Api>, bot: Bot, intake: Arc<dyn Intake>) -> Self {
        Self { api, intake, bot, names: Cache::default() }
    }

    /// Returns once the event may be acknowledged.
    pub async fn take(&self, event: &Value) -> Result<(), NotStored> {
        let (message, sender) = (&event["event"]["message"], &event["event"]["sender"]);
        let (id, chat) = (string(message, "/message_id"), string(message, "/chat_id"));
        let user = string(sender, "/sender_id/open_id");
        let is_message = event["header"]["event_type"] == "im.message.receive_v1";
        if !is_message || [id, chat, user].contains(&"") || user == self.bot.open_id {
            return Ok(());
        }
        let root = Some(string(message, "/root_id")).filter(|root| !root.is_empty()).unwrap_or(id);
        let thread = (!string(message, "/thread_id").is_empty()).then_some(root);
        let chat_kind = match thread {
            _ if message["chat_type"] == "p2p" => ChatKind::Dm,
            Some(_) => ChatKind::Thread,
            None => ChatKind::Group,
        };
        let milliseconds = string(message, "/create_time").parse::<i64>();
        let mut inbound = Inbound {
            // One message can come under several event ids.
            key: EventKey::new(id),
            address: Address {
                platform: Platform::new(crate::CONNECTOR.name),
                chat: ChatId::new(chat),
                thread: thread.map(ThreadId::new),
            },
            chat_kind,
            chat_name: None,
            sender: Sender {
                id: UserId::new(user),
                name: user.to_owned(),
                is_bot: sender["sender_type"] != "user",
                roles: Vec::new(),
            },
            message: MessageId::new(id),
            sent_at: milliseconds.map_or_else(|_| chrono::Utc::now().timestamp(), |time| time / 1000),
            content: petasos_adapter::Content::Post(Post { addressed: true, ..Post::default() }),
        };
        let mut post = self.read(message, "/message_type", "/content");
        if self.intake.would_answer(&inbound).await? {
            // In a thread, every message has the first for its parent.
            let parent =
                Some(string(message, "/parent_id")).filter(|id| !id.is_empty() && Some(*id) != thread);
            let group = async {
                if chat_kind == ChatKind::Dm {
                    None
                } else {
                    self.name(["im", "v1", "chats", chat], "/data/name").await
                }
            };
            let person = self.name(["contact", "v3", "users", user], "/data/user/name");
            let (person, group, _) = tokio::join!(person, group, self.quote(parent, &mut post));
            (inbound.sender.name, inbound.chat_name) = (person.unwrap_or(inbound.sender.name), group);
        }
        inbound.content = petasos_adapter::Content::Post(post);
        self.intake.accept(vec![inbound]).await
    }

    fn read(&self, message: &Value, kind: &str, body: &str) -> Post {
        let [id, kind, body] = ["/message_id", kind, body].map(|pointer| string(message, pointer));
        Content { message: id, kind, body, mentions: &message["mentions"], bot: &self.bot.open_id }.read()
    }

    /// A file cannot mention anyone, so people reply to it. The reply brings the file along.
    async fn quote(&self, parent: Option<&str>, post: &mut Post) -> Option<()> {
        let answer = self.look_up(&["im", "v1", "messages", parent?]).await.ok()?;
        let message = answer.pointer("/data/items/0").filter(|message| message["deleted"] != true)?;
        let (quoted, author) =
            (self.read(message, "/msg_type", "/body/content"), string(message, "/sender/id"));
        let is_ours = author == self.api.config.app_id;
        let author = if is_ours { Some(self.bot.name.clone()) } else { self.names.get(author).flatten() };
        post.addressed |= is_ours;
        post.quote = (!quoted.text.is_empty()).then_some(Quote { author, text: quoted.text });
        post.attachments.extend(quoted.attachments.into_iter().filter(|_| !is_ours));
        Some(())
    }

    async fn name(&self, route: [&str; 4], pointer: &str) -> Option<String> {
        let [.., id] = route;
        if let Some(known) = self.names.get(id) {
            return known;
        }
        let name = match self.look_up(&route).await {
            Ok(answer) => Some(string(&answer, pointer).to_owned()).filter(|name| !name.is_empty()),
            Err(SendError::Refused(_)) => None,
            Err(_) => return None,
        };
        self.names.put(id, name.clone());
        name
    }

    async fn look_up(&self, route: &[&str]) -> Result<Value, SendError> {
        let limit = if self.api.config.webhook.is_some() { WEBHOOK_LOOKUP_TIMEOUT } else { LOOKUP_TIMEOUT };
        let ask = async { Ok(self.api.call(self.api.request(Method::GET, route).await?).await?) };
        let too_slow = |_| SendError::NotSent("Feishu did not answer in time".to_owned());
        tokio::time::timeout(limit, ask).await.map_err(too_slow)?
    }
}
