//! A fake of Twilio's messaging. This file is the side that tests and their people see.
//!
//! A webhook is tried once. If nobody listens, only the list of messages has it.

mod rest;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, TimeDelta, Utc};
use reqwest::Method;
use ring::hmac;
use tokio::sync::mpsc;

use super::chat::{Person, Place, User};
use super::desk::{Desk, kept_by_desk};
use super::hook_port::HookPort;
use super::wait::Shared;
use super::{ADA, BOB, Facts, Platform, World, net};

pub const ACCOUNT: &str = "ACfake0account0sid0000000000000000";
pub const TOKEN: &str = "fake0auth0token0of0the0account00";
pub const OWN_NUMBER: &str = "+15550100000";
/// The fake stands in for the proxy too, so nothing is ever sent there.
pub const PUBLIC_URL: &str = "https://bot.example/webhooks/twilio";
pub const PATH: &str = "/webhooks/twilio";
/// A person's number is this and their id.
const AREA: &str = "+1555010";

pub type Form = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Sms {
    pub port: HookPort,
    pub state: Shared<State>,
    desk: Desk,
    origin: Arc<OnceLock<String>>,
    webhooks: mpsc::UnboundedSender<Form>,
}

#[derive(Default)]
pub struct State {
    /// The code with which the carrier turns down every accepted message.
    pub fails_late: Option<u64>,
    /// In place of the fake's own.
    pub media_origin: Option<String>,
    /// The list shows incoming messages as not yet whole.
    pub still_receiving: bool,
    opted_out: HashMap<String, bool>,
    messages: Vec<Message>,
    last_event: Form,
}

struct Message {
    from: String,
    to: String,
    body: String,
    created: DateTime<Utc>,
    /// The type and the content.
    media: Option<(String, Vec<u8>)>,
}

pub fn number(chat: i64) -> String {
    format!("{AREA}{chat}")
}

fn sid(prefix: &str, index: usize) -> String {
    format!("{prefix}{index:032}")
}

fn form(fields: &[(&str, &str)]) -> Form {
    let common = [("AccountSid", ACCOUNT), ("ApiVersion", "2010-04-01")];
    fields.iter().chain(&common).map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

async fn deliver(port: &HookPort, form: &Form, url: &str) -> Option<u16> {
    let signed = form.iter().fold(url.to_owned(), |text, (name, value)| text + name + value);
    let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, TOKEN.as_bytes());
    let signature = BASE64_STANDARD.encode(hmac::sign(&key, signed.as_bytes()));
    let request = port.request(Method::POST, PATH).header("X-Twilio-Signature", signature);
    Some(request.form(form).send().await.ok()?.status().as_u16())
}

impl Sms {
    pub fn origin(&self) -> &str {
        self.origin.get().unwrap()
    }

    /// The webhook of a message that is in no list.
    pub fn event(id: usize, from: &str, text: &str) -> Form {
        let mut event = form(&[("From", from), ("To", OWN_NUMBER), ("Body", text), ("NumMedia", "0")]);
        event.extend(["MessageSid", "SmsSid", "SmsMessageSid"].map(|name| (name.to_owned(), sid("SM", id))));
        event.insert("SmsStatus".to_owned(), "received".to_owned());
        event
    }

    /// Delivers once, signed over `url`, and returns the gateway's status code.
    pub async fn deliver(&self, event: &Form, url: &str) -> u16 {
        deliver(&self.port, event, url).await.unwrap()
    }

    fn call_webhook(&self, event: Form) {
        if self.port.is_open() {
            self.webhooks.send(event).ok();
        }
    }

    /// What is written before the gateway's first start is a minute old.
    fn receive(&self, user: User, body: &str, media: Option<(String, Vec<u8>)>) -> i64 {
        let created = Utc::now() - TimeDelta::minutes((self.connections() == 0).into());
        let (from, to) = (number(user.id), OWN_NUMBER.to_owned());
        let (id, event) = self.state.change(|state| {
            let id = state.messages.len();
            state.last_event = Self::event(id, &from, body);
            if let Some((mime, _)) = &media {
                let (message, file) = (sid("SM", id), sid("ME", id));
                let url = format!(
                    "{}/2010-04-01/Accounts/{ACCOUNT}/Messages/{message}/Media/{file}",
                    self.origin()
                );
                state.last_event.extend(form(&[
                    ("NumMedia", "1"),
                    ("MediaUrl0", &url),
                    ("MediaContentType0", mime),
                ]));
            }
            if matches!(body, "STOP" | "START") {
                state.opted_out.insert(from.clone(), body == "STOP");
            }
            state.messages.push(Message { from, to, body: body.to_owned(), created, media });
            (id, state.last_event.clone())
        });
        self.call_webhook(event);
        id as i64
    }
}

#[async_trait(?Send)]
impl Platform for Sms {
    async fn join(world: &mut World) -> Self {
        let ((webhooks, mut queue), port) = (mpsc::unbounded_channel(), HookPort::reserve());
        let (state, desk, origin) = Default::default();
        let fake = Self { port: port.clone(), state, desk, origin, webhooks };
        fake.origin.set(net::serve(rest::router(fake.clone())).await).unwrap();
        world.home.set("platforms.sms.extra.base_url", fake.origin());
        // Only its own test meets the limit.
        world.home.set("sms.max_reply_segments", 1000);
        for (variable, value) in [
            ("TWILIO_ACCOUNT_SID", ACCOUNT),
            ("TWILIO_AUTH_TOKEN", TOKEN),
            ("TWILIO_PHONE_NUMBER", OWN_NUMBER),
            ("SMS_WEBHOOK_URL", PUBLIC_URL),
            ("SMS_WEBHOOK_PORT", &port.address.port().to_string()),
            ("SMS_ALLOWED_USERS", &format!("+1-555-010-{},{}", ADA.id, number(BOB.id))),
        ] {
            world.home.set_env(variable, value);
        }
        tokio::spawn(async move {
            while let Some(event) = queue.recv().await {
                deliver(&port, &event, PUBLIC_URL).await;
            }
        });
        world.platforms.push(Arc::new(fake.clone()));
        fake
    }

    fn facts(&self) -> Facts {
        Facts {
            name: "sms",
            token: ("TWILIO_AUTH_TOKEN", TOKEN),
            connect: "account",
            send: "create",
            download: "media",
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
        self.receive(user, text, None)
    }

    fn attach(&self, user: User, _: Place, name: &str, content: &[u8], caption: &str) -> i64 {
        let mime = if name.ends_with(".png") { "image/png" } else { "application/octet-stream" };
        self.receive(user, caption, Some((mime.to_owned(), content.to_vec())))
    }

    fn last_event(&self) -> Box<dyn Fn()> {
        let (event, fake) = (self.state.read(|state| state.last_event.clone()), self.clone());
        Box::new(move || fake.call_webhook(event.clone()))
    }

    kept_by_desk!();
}
