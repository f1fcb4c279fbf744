//! The SMS adapter, on Twilio. Messages arrive by a signed webhook. Twilio repeats none, so its list
//! of messages fills the gaps.

#[cfg(test)]
mod fuzz;
mod hook;
mod inbox;
mod segments;
mod twilio;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use petasos_adapter::http::{Http, items, string};
use petasos_adapter::webhook::Listener;
use petasos_adapter::{
    AccountId, Adapter, Address, Attachment, Cache, Capabilities, ChatId, Connector, Credential,
    DownloadError, Intake, LinkError, MessageId, Outgoing, SendError, Settings, ThreadId,
};
use ring::digest::{SHA256, digest};
use serde_json::Value;
use url::Url;

use hook::Webhook;
use inbox::Inbox;
use twilio::{Twilio, created_at};

const NAME: &str = "sms";
const ACCOUNT: &str = "TWILIO_ACCOUNT_SID";
const TOKEN: &str = "TWILIO_AUTH_TOKEN";
const NUMBER: &str = "TWILIO_PHONE_NUMBER";
const PUBLIC_URL: &str = "SMS_WEBHOOK_URL";
const HOST: &str = "SMS_WEBHOOK_HOST";
const PORT: &str = "SMS_WEBHOOK_PORT";
const TRIAL_PREFIX: &str = "Sent from your Twilio trial account - ";

const CAPABILITIES: Capabilities = Capabilities {
    max_text: segments::MAX_TEXT,
    max_download: 20_000_000,
    read_back: true,
    catches_up: true,
    ..Capabilities::TEXT_ONLY
};

pub const CONNECTOR: Connector = Connector {
    name: NAME,
    title: "SMS",
    user_id,
    private_ids: true,
    capabilities: CAPABILITIES,
    outage_loses: "All but the latest 1,000 messages",
    tested_against: "A strict fake, and the `twilio` package",
    configure,
    credentials: &[
        Credential {
            key: "account_sid",
            variable: ACCOUNT,
            secret: false,
            hint: "Copy the Account SID, which starts with AC, from the first page of Twilio's console.",
        },
        Credential { key: "api_key", variable: TOKEN, secret: true, hint: "Copy the Auth Token beside it." },
        Credential {
            key: "phone_number",
            variable: NUMBER,
            secret: false,
            hint: "Write your Twilio number with a plus and its country code.",
        },
        Credential {
            key: "webhook_url",
            variable: PUBLIC_URL,
            secret: false,
            hint: "Write the public HTTPS address that leads to port 8080 and the path /webhooks/twilio here. \
                   Give Twilio the very same address, under the number's \"A message comes in\".",
        },
    ],
    first_message: |_, code| format!("Text {code} to your Twilio number."),
    ..Connector::USUAL
};

struct Sms {
    twilio: Arc<Twilio>,
    listen_on: SocketAddr,
    /// As it was written, since Twilio signs the very text.
    public_url: Option<String>,
    max_reply_segments: u64,
    /// By chat: when its latest reply was queued, which its parts share, and the segments sent of it.
    spent: Cache<(i64, u64)>,
    /// The ids of messages that are accounted for: received ones, and sent ones that a part has claimed.
    known: Arc<Cache<()>>,
}

fn configure(settings: &dyn Settings) -> Option<Arc<dyn Adapter>> {
    let account = settings.text("account_sid", Some(ACCOUNT));
    let token = settings.secret("api_key", Some(TOKEN));
    let number = settings.text("phone_number", Some(NUMBER)).map(|number| user_id(&number));
    let public_url = settings
        .url("webhook_url", Some(PUBLIC_URL))
        .and_then(|_| settings.text("webhook_url", Some(PUBLIC_URL)));
    let max_reply_segments = settings.number("max_reply_segments", None).unwrap_or(40);
    let listen_on = settings.listen_on(HOST, PORT, 8080);
    if token.is_some() && account.is_none() {
        settings.reject("account_sid", Some(ACCOUNT), &format!("set it, or remove {TOKEN}"));
    }
    let base = match settings.text("base_url", None) {
        Some(_) => settings.url("base_url", None)?,
        None => Url::parse(twilio::ORIGIN).ok()?,
    };
    Some(Arc::new(Sms {
        twilio: Arc::new(Twilio {
            http: Http::new("Twilio", base, settings.proxies()),
            account: account?,
            token: token?,
            number,
        }),
        listen_on: listen_on?,
        public_url,
        // One full message always goes, such as the notice that the rest did not.
        max_reply_segments: max_reply_segments.max(segments::PER_MESSAGE as u64),
        spent: Cache::default(),
        known: Arc::default(),
    }))
}

/// E.164, if it is a full phone number.
fn phone_number(written: &str) -> Option<String> {
    let digits = written.replace(['+', ' ', '-', '.', '(', ')'], "");
    let is_number = (7..=15).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| format!("+{digits}"))
}

fn user_id(written: &str) -> String {
    phone_number(written).unwrap_or_else(|| written.to_owned())
}

impl Sms {
    fn cost_with(&self, to: &Address, part: &Outgoing, text: &str) -> u64 {
        let before = self.spent.get(to.chat.as_str()).filter(|(reply, _)| *reply == part.queued_at);
        before.map_or(0, |(_, spent)| spent) + segments::count(text)
    }

    fn claim(&self, to: &Address, part: &Outgoing, text: &str, sid: &str) -> MessageId {
        self.spent.put(to.chat.as_str(), (part.queued_at, self.cost_with(to, part, text)));
        self.known.put(sid, ());
        MessageId::new(sid)
    }
}

#[async_trait]
impl Adapter for Sms {
    fn account(&self) -> AccountId {
        let line = format!("{}{}", self.twilio.account, self.twilio.number.as_deref().unwrap_or_default());
        AccountId::new(format_args!("{NAME}:{:.16}", hex::encode(digest(&SHA256, line.as_bytes()))))
    }

    fn capabilities(&self) -> &Capabilities {
        &CAPABILITIES
    }

    fn measure(&self, markdown: &str) -> usize {
        segments::measure(&segments::render(markdown))
    }

    fn read_address(&self, written: &str) -> Option<(ChatId, Option<ThreadId>)> {
        Some((ChatId::new(phone_number(written)?), None))
    }

    async fn identify(&self) -> Result<String, LinkError> {
        Ok(self.twilio.account().await?.text("/friendly_name")?)
    }

    async fn receive(&self, intake: Arc<dyn Intake>) -> Result<Infallible, LinkError> {
        let public_url = self.public_url.as_deref().ok_or_else(|| {
            LinkError::Rejected(format!(
                "{PUBLIC_URL} is not set, so no signature can be checked; set it to the address that Twilio calls"
            ))
        })?;
        let inbox = Arc::new(Inbox { twilio: self.twilio.clone(), known: self.known.clone(), intake });
        let listener = Listener::bind(self.listen_on, PORT).await?;
        // What was missed comes first. Meanwhile, webhooks wait in the kernel's queue.
        inbox.catch_up(Duration::ZERO).await?;
        tokio::select! {
            never = listener.serve(Arc::new(Webhook::new(public_url, inbox.clone()))) => Ok(never),
            failure = inbox.keep_up() => failure,
        }
    }

    async fn send(&self, to: &Address, part: &Outgoing) -> Result<MessageId, SendError> {
        if part.file.is_some() {
            return Err(SendError::Refused("SMS cannot carry a file".to_owned()));
        }
        let (text, limit) = (segments::render(&part.markdown), self.max_reply_segments);
        if self.cost_with(to, part, &text) > limit {
            let why =
                format!("one reply may cost {limit} SMS segments; ask for less, or raise max_reply_segments");
            return Err(SendError::Refused(why));
        }
        let sid = self.twilio.send(to.chat.as_str(), &text, self.public_url.as_deref()).await?;
        Ok(self.claim(to, part, &text, &sid))
    }

    async fn find_sent(&self, to: &Address, part: &Outgoing) -> Result<Option<MessageId>, SendError> {
        // Not by date: a message that is still queued has no date of sending.
        let filter = [("From", self.twilio.number()?), ("To", to.chat.as_str()), ("PageSize", "50")];
        let answer = self.twilio.get(&["Messages.json"], &filter).await?;
        // By Twilio's clock, which counts whole seconds.
        let age = chrono::Utc::now().timestamp() - part.queued_at / 1000;
        let (earliest, text) = (twilio::clock(&answer) - age - 1, segments::render(&part.markdown));
        let is_it = |message: &&Value| {
            string(message, "/body").trim_start_matches(TRIAL_PREFIX).trim() == text.trim()
                && created_at(message) >= earliest
                && self.known.get(string(message, "/sid")).is_none()
        };
        let is_later =
            |message: &&Value| part.follows.iter().all(|id| id.as_str() != string(message, "/sid"));
        let page: Value = answer.parse()?;
        // Newest first.
        let found = items(&page["messages"]).iter().take_while(is_later).find(is_it);
        Ok(found.map(|message| self.claim(to, part, &text, string(message, "/sid"))))
    }

    async fn download(
        &self,
        attachment: &Attachment,
        file: &mut tokio::fs::File,
    ) -> Result<(), DownloadError> {
        self.twilio.download(&attachment.source, file).await
    }
}
