//! The Stream connection, and the robot's messages as [`Inbound`] values.

use std::convert::Infallible;

use petasos_adapter::http::string;
use petasos_adapter::socket::Socket;
use petasos_adapter::{
    Address, Attachment, ChatId, ChatKind, Content, EventKey, Inbound, Intake, LinkError, MediaKind,
    MessageId, Platform, Post, Quote, Sender, UserId,
};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use crate::CONNECTOR;
use crate::api::Api;

const MESSAGES: &str = "/v1.0/im/bot/messages/get";

pub(crate) async fn receive(api: &Api, intake: &dyn Intake) -> Result<Infallible, LinkError> {
    let mut socket = Socket::open(&api.http, api.stream_url(MESSAGES).await?, HeaderMap::new()).await?;
    intake.connected();
    loop {
        let frame = socket.next_json(intake).await?;
        let data = string(&frame, "/data");
        let (code, reply) = match (string(&frame, "/type"), string(&frame, "/headers/topic")) {
            ("SYSTEM", "disconnect") => {
                return Err(LinkError::Interrupted("DingTalk asked for a new connection".to_owned()));
            }
            ("SYSTEM", _) => (200, data),
            ("CALLBACK", MESSAGES) => {
                match serde_json::from_str(data).ok().as_ref().and_then(translate) {
                    Some(event) => intake.accept(vec![event]).await?,
                    None => tracing::warn!(
                        "dingtalk: skipped a message that is unreadable, or private and without a user id; \
                         the robot must be published, and the sender in its organization"
                    ),
                }
                (200, r#"{"response":null}"#)
            }
            ("", _) => continue,
            _ => (404, "{}"),
        };
        intake.connected();
        let headers = json!({"messageId": frame["headers"]["messageId"], "contentType": "application/json"});
        socket.send_json(&json!({"code": code, "headers": headers, "message": "OK", "data": reply})).await?;
    }
}

fn translate(message: &Value) -> Option<Inbound> {
    let field = |name: &str| message[name].as_str().filter(|text| !text.is_empty());
    // Each organization chooses its own user ids, so another's must not pass for ours.
    let colleague = field("senderCorpId").is_none_or(|corp| Some(corp) == field("chatbotCorpId"));
    let staff_id = field("senderStaffId").filter(|_| colleague);
    let (id, user) = (field("msgId")?, staff_id.or(field("senderId"))?);
    let (chat_kind, chat) = match field("conversationType")? {
        "1" => (ChatKind::Dm, staff_id?),
        _ => (ChatKind::Group, field("conversationId")?),
    };
    let mut post = Post { addressed: message["isInAtList"] == true, ..Post::default() };
    read(&mut post, string(message, "/msgtype"), message.get("content").unwrap_or(&message["text"]));
    if let Some(replied) = message.pointer("/text/repliedMsg") {
        let mut quoted = Post::default();
        read(&mut quoted, string(replied, "/msgType"), &replied["content"]);
        post.attachments.append(&mut quoted.attachments);
        post.quote = (!quoted.text.is_empty()).then_some(Quote { author: None, text: quoted.text });
    }
    Some(Inbound {
        key: EventKey::new(id),
        address: Address { platform: Platform::new(CONNECTOR.name), chat: ChatId::new(chat), thread: None },
        chat_kind,
        chat_name: field("conversationTitle").map(str::to_owned),
        sender: Sender {
            id: UserId::new(user),
            name: field("senderNick").unwrap_or(user).to_owned(),
            is_bot: field("chatbotUserId").is_some_and(|bot| Some(bot) == field("senderId")),
            roles: Vec::new(),
        },
        message: MessageId::new(id),
        sent_at: message["createAt"].as_i64().map_or_else(|| chrono::Utc::now().timestamp(), |at| at / 1000),
        content: Content::Post(post),
    })
}

fn read(post: &mut Post, kind: &str, content: &Value) {
    let mut attach = |holder: &Value, kind, name: &str| {
        post.attachments.extend(holder["downloadCode"].as_str().map(|code| Attachment {
            source: code.to_owned(),
            kind,
            name: holder["fileName"].as_str().unwrap_or(name).to_owned(),
            size: None,
        }));
    };
    let mut text = String::new();
    match (kind, string(content, "/recognition")) {
        // A quoted text names its field differently.
        ("text", _) => text.extend([string(content, "/content"), string(content, "/text")]),
        ("richText", _) => {
            for piece in content["richText"].as_array().into_iter().flatten() {
                text.push_str(string(piece, "/text"));
                attach(piece, MediaKind::Image, "picture.png");
            }
        }
        ("picture", _) => attach(content, MediaKind::Image, "picture.png"),
        ("audio", "") => attach(content, MediaKind::Voice, "voice.amr"),
        ("audio", words) => text = format!("[A voice message, as DingTalk heard it] {words}"),
        ("video", _) => attach(content, MediaKind::Video, "video.mp4"),
        ("file", _) => attach(content, MediaKind::Document, "file"),
        _ => text.push_str("[A kind of message that cannot be read here]"),
    }
    text.trim().clone_into(&mut post.text);
}
