//! A fake of DingTalk's Stream mode and robot API, after `dingtalk-stream`. This file is the side that tests see.
//!
//! A message that finds no open socket is lost. In a group, the robot gets only what mentions it.

mod server;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use super::chat::{Person, Place, User};
use super::desk::{Desk, kept_by_desk};
use super::wait::Shared;
use super::{ADA, BOB, Facts, Platform, World, net};

pub const CLIENT_ID: &str = "dingfakeclientid";
pub const SECRET: &str = "fake-secret-of-the-dingtalk-app";
pub const GROUP: &str = "cid6KeBBLov+MJOGXoY/F5x7EQ==";
const GROUP_CHAT: i64 = -1;
const TOPIC: &str = "/v1.0/im/bot/messages/get";

#[derive(Clone, Default)]
pub struct DingTalk {
    desk: Desk,
    state: Shared<State>,
}

#[derive(Default)]
struct State {
    origin: String,
    counter: i64,
    tokens: HashSet<String>,
    tickets: HashSet<String>,
    socket: Option<UnboundedSender<Value>>,
    /// The frames that await an answer, by their id.
    unanswered: HashMap<String, Value>,
    last_message: Value,
    /// By download code or media id.
    files: HashMap<String, Vec<u8>>,
}

impl State {
    fn next(&mut self) -> i64 {
        self.counter += 1;
        self.counter
    }

    fn push(&mut self, kind: &str, topic: &str, data: &Value) {
        let id = format!("frame-{}", self.next());
        let headers =
            json!({"contentType": "application/json", "messageId": id, "time": "1", "topic": topic});
        let frame = json!({"specVersion": "1.0", "type": kind, "headers": headers, "data": data.to_string()});
        if self.socket.as_ref().is_some_and(|socket| socket.send(frame.clone()).is_ok())
            && topic != "disconnect"
        {
            self.unanswered.insert(id, frame);
        }
    }
}

impl DingTalk {
    pub async fn start() -> Self {
        let fake = Self::default();
        let origin = net::serve(server::router(fake.clone())).await;
        fake.state.change(|state| state.origin = origin);
        fake
    }

    pub fn origin(&self) -> String {
        self.state.read(|state| state.origin.clone())
    }

    /// Delivers a message whose usual fields are overruled by `fields`.
    pub fn message(&self, user: User, place: Place, fields: Value) -> i64 {
        self.state.change(|state| {
            let id = state.next();
            let mut message = json!({
                "msgId": format!("msg{id}=="), "createAt": chrono::Utc::now().timestamp_millis(),
                "conversationType": "1", "conversationId": format!("cidPrivateChatWithUser{}==", user.id),
                "senderId": format!("$:LWCP_v1:${}", user.name), "senderStaffId": user.id.to_string(),
                "senderNick": user.name, "senderCorpId": "dingcorp", "chatbotCorpId": "dingcorp",
                "chatbotUserId": "$:LWCP_v1:$pbot", "robotCode": CLIENT_ID, "isAdmin": false,
            });
            let group = json!({"conversationType": "2", "conversationId": GROUP, "conversationTitle": "Team", "isInAtList": true});
            for more in (place.chat == GROUP_CHAT).then_some(group).into_iter().chain([fields]) {
                message.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            }
            state.push("CALLBACK", TOPIC, &message);
            state.last_message = message;
            id
        })
    }

    /// Returns the download code.
    pub fn hold_file(&self, content: &[u8]) -> String {
        self.state.change(|state| {
            let code = format!("code{}", state.next());
            state.files.insert(code.clone(), content.to_vec());
            code
        })
    }

    pub fn system(&self, topic: &str, data: Value) {
        self.state.change(|state| state.push("SYSTEM", topic, &data));
    }

    pub fn end_tokens(&self) {
        self.state.change(|state| state.tokens.clear());
    }

    pub fn unanswered(&self) -> usize {
        self.state.read(|state| state.unanswered.len())
    }

    pub async fn acknowledged(&self) {
        self.state
            .wait("every frame to be answered", |state| state.unanswered.is_empty().then_some(()))
            .await;
    }
}

#[async_trait(?Send)]
impl Platform for DingTalk {
    async fn join(world: &mut World) -> Self {
        let fake = Self::start().await;
        world.home.set("platforms.dingtalk.extra.base_url", fake.origin());
        world.home.set_env("DINGTALK_CLIENT_ID", CLIENT_ID);
        world.home.set_env("DINGTALK_CLIENT_SECRET", SECRET);
        world.home.set_env("DINGTALK_ALLOWED_USERS", &format!("{},{}", ADA.id, BOB.id));
        world.platforms.push(Arc::new(fake.clone()));
        fake
    }

    fn facts(&self) -> Facts {
        Facts {
            name: "dingtalk",
            token: ("DINGTALK_CLIENT_SECRET", SECRET),
            connect: "open",
            send: "sampleMarkdown",
            upload: "sampleFile",
            download: "download",
            captions: false,
            ..Facts::USUAL
        }
    }

    fn in_private(&self, user: User) -> Person {
        Person { user, place: Place { chat: user.id, thread: None }, platform: Arc::new(self.clone()) }
    }

    fn in_thread(&self, user: User) -> Person {
        Person { place: Place { chat: GROUP_CHAT, thread: None }, ..self.in_private(user) }
    }

    fn write(&self, user: User, place: Place, text: &str) -> i64 {
        if place.chat == GROUP_CHAT && !text.contains("@pbot") {
            return 0;
        }
        self.message(user, place, json!({"msgtype": "text", "text": {"content": text.replace("@pbot", "")}}))
    }

    /// A file has no caption, so words about one are a reply to it.
    fn attach(&self, user: User, place: Place, name: &str, content: &[u8], caption: &str) -> i64 {
        let code = self.hold_file(content);
        let file = json!({"downloadCode": code, "fileName": name});
        let fields = if name.ends_with(".png") {
            let pieces = json!([{"text": caption}, {"type": "picture", "downloadCode": code}]);
            json!({"msgtype": "richText", "content": {"richText": pieces}})
        } else if caption.is_empty() {
            json!({"msgtype": "file", "content": file})
        } else {
            let (words, replied) =
                (caption.replace("@pbot", ""), json!({"msgType": "file", "content": file}));
            json!({"msgtype": "text", "text": {"content": words, "isReplyMsg": true, "repliedMsg": replied}})
        };
        self.message(user, place, fields)
    }

    fn last_event(&self) -> Box<dyn Fn()> {
        let (state, message) = (self.state.clone(), self.state.read(|state| state.last_message.clone()));
        Box::new(move || state.change(|state| state.push("CALLBACK", TOPIC, &message)))
    }

    kept_by_desk!();
}
