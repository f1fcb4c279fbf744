//! A fake of WhatsApp's Cloud API. This file is the side that tests and their people see.
//!
//! A webhook is repeated until it is answered with 200. A message to someone whose 24-hour window is
//! closed is accepted, and then fails by a status.

mod graph;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use chrono::Utc;
use reqwest::Method;
use ring::hmac;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::chat::{Button, Person, Place, Post, User};
use super::desk::{Desk, kept_by_desk};
use super::hook_port::HookPort;
use super::wait::Shared;
use super::{ADA, BOB, Facts, Platform, World, net};

pub const NUMBER_ID: &str = "106540352242922";
pub const APP_SECRET: &str = "5ec2e75ec2e75ec2e75ec2e75ec2e700";
pub const VERIFY_TOKEN: &str = "a-made-up-verify-token";
pub const PATH: &str = "/whatsapp/webhook";
const TOKEN: &str = "EAAfake0access0token0of0a0system0user";
/// A person's number is this and their id.
const AREA: &str = "1555010";

#[derive(Clone)]
pub struct WhatsApp {
    pub port: HookPort,
    pub state: Shared<State>,
    desk: Desk,
    origin: Arc<OnceLock<String>>,
    webhooks: mpsc::UnboundedSender<Value>,
}

#[derive(Default)]
pub struct State {
    /// The chats whose window is open.
    pub open: HashSet<i64>,
    /// A closed window is reported in the answer, and not by a status.
    pub refuses_at_once: bool,
    /// The code with which every accepted message then fails.
    pub fails_late: Option<u64>,
    /// In place of the fake's own.
    pub media_origin: Option<String>,
    serial: i64,
    /// By id: the type and the content.
    media: HashMap<String, (String, Arc<[u8]>)>,
    last_event: Value,
}

pub fn number(chat: i64) -> String {
    format!("{AREA}{chat}")
}

fn notification(number_id: &str, mut value: Value) -> Value {
    value["messaging_product"] = json!("whatsapp");
    value["metadata"] = json!({"display_phone_number": "15550100000", "phone_number_id": number_id});
    let entry = json!({"id": "102290129340398", "changes": [{"field": "messages", "value": value}]});
    json!({"object": "whatsapp_business_account", "entry": [entry]})
}

async fn deliver(port: &HookPort, notification: &Value, secret: &str) -> Option<u16> {
    let body = notification.to_string();
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body.as_bytes());
    let request = port.request(Method::POST, PATH).header("content-type", "application/json");
    let request = request.header("X-Hub-Signature-256", format!("sha256={}", hex::encode(tag)));
    Some(request.body(body).send().await.ok()?.status().as_u16())
}

impl WhatsApp {
    fn next_id(&self) -> i64 {
        self.state.change(|state| {
            state.serial += 1;
            state.serial
        })
    }

    /// A webhook with one message of any type and fields, and that message's id.
    pub fn event(&self, number_id: &str, user: User, mut message: Value) -> (Value, i64) {
        let (id, from) = (self.next_id(), number(user.id));
        message["id"] = json!(format!("wamid.{id}"));
        message["from"] = json!(from);
        message["timestamp"] = json!(Utc::now().timestamp().to_string());
        let contact =
            json!({"profile": {"name": user.name}, "wa_id": from, "user_id": format!("US.{}", user.id)});
        (notification(number_id, json!({"contacts": [contact], "messages": [message]})), id)
    }

    pub fn message(&self, user: User, message: Value) -> i64 {
        let (event, id) = self.event(NUMBER_ID, user, message);
        self.state.change(|state| {
            state.open.insert(user.id);
            state.last_event = event.clone();
        });
        self.webhooks.send(event).unwrap();
        id
    }

    /// Delivers once, and returns the gateway's status code.
    pub async fn deliver(&self, event: &Value, secret: &str) -> u16 {
        deliver(&self.port, event, secret).await.unwrap()
    }

    /// Returns the file's id.
    pub fn store(&self, mime: &str, content: &[u8]) -> String {
        let id = self.next_id().to_string();
        self.state.change(|state| state.media.insert(id.clone(), (mime.to_owned(), content.into())));
        id
    }
}

#[async_trait(?Send)]
impl Platform for WhatsApp {
    async fn join(world: &mut World) -> Self {
        let ((webhooks, mut queue), port) = (mpsc::unbounded_channel(), HookPort::reserve());
        let (state, desk, origin) = Default::default();
        let fake = Self { port: port.clone(), state, desk, origin, webhooks };
        let origin = net::serve(graph::router(fake.clone())).await;
        world.home.set("platforms.whatsapp_cloud.extra.base_url", origin.as_str());
        fake.origin.set(origin).unwrap();
        for (name, value) in [
            ("ACCESS_TOKEN", TOKEN),
            ("PHONE_NUMBER_ID", NUMBER_ID),
            ("APP_SECRET", APP_SECRET),
            ("VERIFY_TOKEN", VERIFY_TOKEN),
            ("WEBHOOK_PORT", &port.address.port().to_string()),
            ("ALLOWED_USERS", &format!("+{},{}", number(ADA.id), number(BOB.id))),
        ] {
            world.home.set_env(&format!("WHATSAPP_CLOUD_{name}"), value);
        }
        tokio::spawn(async move {
            while let Some(event) = queue.recv().await {
                while deliver(&port, &event, APP_SECRET).await != Some(200) {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
            }
        });
        world.platforms.push(Arc::new(fake.clone()));
        fake
    }

    fn facts(&self) -> Facts {
        Facts {
            name: "whatsapp_cloud",
            token: ("WHATSAPP_CLOUD_ACCESS_TOKEN", TOKEN),
            connect: "number",
            send: "message",
            upload: "file_message",
            download: "download",
            speaks_first: false,
            ..Facts::USUAL
        }
    }

    fn in_private(&self, user: User) -> Person {
        Person { user, place: Place { chat: user.id, thread: None }, platform: Arc::new(self.clone()) }
    }

    fn user_id(&self, user: User) -> String {
        number(user.id)
    }

    fn chat_id(&self, place: Place) -> String {
        number(place.chat)
    }

    fn write(&self, user: User, _: Place, text: &str) -> i64 {
        self.message(user, json!({"type": "text", "text": {"body": text}}))
    }

    fn attach(&self, user: User, _: Place, name: &str, content: &[u8], caption: &str) -> i64 {
        let mime = if name.ends_with(".png") { "image/png" } else { "application/octet-stream" };
        let kind = if mime.starts_with("image/") { "image" } else { "document" };
        let mut media = json!({"id": self.store(mime, content), "mime_type": mime, "caption": caption});
        if kind == "document" {
            media["filename"] = json!(name);
        }
        self.message(user, json!({"type": kind, kind: media}))
    }

    fn press(&self, user: User, post: &Post, button: &Button) {
        let kind = if post.buttons.len() > 3 { "list_reply" } else { "button_reply" };
        let choice = json!({"type": kind, kind: {"id": button.data, "title": button.label}});
        let context = json!({"from": "15550100000", "id": format!("wamid.{}", post.id)});
        self.message(user, json!({"type": "interactive", "interactive": choice, "context": context}));
    }

    fn last_event(&self) -> Box<dyn Fn()> {
        let (event, webhooks) = (self.state.read(|state| state.last_event.clone()), self.webhooks.clone());
        Box::new(move || webhooks.send(event.clone()).unwrap())
    }

    kept_by_desk!();
}
