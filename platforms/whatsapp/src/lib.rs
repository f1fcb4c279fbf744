//! The WhatsApp adapter, on Meta's Cloud API. Events arrive by a signed webhook, which Meta repeats
//! until it is answered.

#[cfg(test)]
mod fuzz;
mod graph;
mod hook;
mod inbound;
mod outbound;
mod window;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Once};
use std::time::Duration;

use async_trait::async_trait;
use petasos_adapter::http::Http;
use petasos_adapter::webhook::Listener;
use petasos_adapter::{
    AccountId, Adapter, Address, Attachment, Cache, Capabilities, ChatId, Connector, Credential,
    DownloadError, Intake, LinkError, MessageId, Outgoing, SendError, Settings, Signal, ThreadId,
};
use secrecy::SecretString;
use serde_json::json;
use url::Url;

use graph::Graph;
use hook::Webhook;
use inbound::Quotable;
use window::{Template, Windows};

const NAME: &str = "whatsapp_cloud";
const TOKEN: &str = "WHATSAPP_CLOUD_ACCESS_TOKEN";
const NUMBER_ID: &str = "WHATSAPP_CLOUD_PHONE_NUMBER_ID";
const APP_SECRET: &str = "WHATSAPP_CLOUD_APP_SECRET";
const VERIFY_TOKEN: &str = "WHATSAPP_CLOUD_VERIFY_TOKEN";
const HOST: &str = "WHATSAPP_CLOUD_WEBHOOK_HOST";
const PORT: &str = "WHATSAPP_CLOUD_WEBHOOK_PORT";
/// A quiet webhook proves nothing, so the token is tried this often.
const CHECK_EVERY: Duration = Duration::from_secs(300);

const CAPABILITIES: Capabilities = Capabilities {
    max_text: 4096,
    max_download: 100_000_000,
    max_upload: 100_000_000,
    typing_lasts: Some(Duration::from_secs(25)),
    buttons: true,
    catches_up: true,
    ..Capabilities::TEXT_ONLY
};

pub const CONNECTOR: Connector = Connector {
    name: NAME,
    title: "WhatsApp",
    user_id,
    private_ids: true,
    capabilities: CAPABILITIES,
    outage_loses: "Messages older than the 7 days for which Meta repeats a webhook",
    configure,
    credentials: &[
        Credential {
            key: "access_token",
            variable: TOKEN,
            secret: true,
            hint: "In Meta's Business Settings, give a system user your app and WhatsApp account, and \
                   generate a token with whatsapp_business_messaging and whatsapp_business_management.",
        },
        Credential {
            key: "phone_number_id",
            variable: NUMBER_ID,
            secret: false,
            hint: "Copy the phone number ID, not the number, from WhatsApp, API Setup in your Meta app.",
        },
        Credential {
            key: "app_secret",
            variable: APP_SECRET,
            secret: true,
            hint: "Copy the app secret from App settings, Basic.",
        },
        Credential {
            key: "verify_token",
            variable: VERIFY_TOKEN,
            secret: true,
            hint: "Make up a long random word. Meta asks for it under WhatsApp, Configuration, beside the \
                   public HTTPS address that leads to port 8090 and the path /whatsapp/webhook here.",
        },
    ],
    first_message: |bot, code| {
        format!("Register the webhook with Meta, then send {code} to {bot} on WhatsApp.")
    },
    ..Connector::USUAL
};

struct WhatsApp {
    graph: Arc<Graph>,
    windows: Arc<Windows>,
    quotable: Arc<Quotable>,
    /// By nonce, for a part that takes several messages: how many have gone.
    progress: Cache<usize>,
    listen_on: SocketAddr,
    path: String,
    app_secret: Option<SecretString>,
    verify_token: Option<SecretString>,
}

fn configure(settings: &dyn Settings) -> Option<Arc<dyn Adapter>> {
    let token = settings.secret("access_token", Some(TOKEN));
    let number_id = settings.text("phone_number_id", Some(NUMBER_ID));
    let app_secret = settings.secret("app_secret", Some(APP_SECRET));
    let verify_token = settings.secret("verify_token", Some(VERIFY_TOKEN));
    let version = settings.text("api_version", Some("WHATSAPP_CLOUD_API_VERSION"));
    let path = settings.text("webhook_path", Some("WHATSAPP_CLOUD_WEBHOOK_PATH"));
    let language = settings.text("reopen_template_language", None).unwrap_or_else(|| "en_US".to_owned());
    let template = settings.text("reopen_template", None).map(|name| Template { name, language });
    let listen_on = settings.listen_on(HOST, PORT, 8090);
    let base = match settings.text("base_url", None) {
        Some(_) => settings.url("base_url", None)?,
        None => Url::parse(graph::ORIGIN).ok()?,
    };
    let graph = Arc::new(Graph {
        http: Http::new("WhatsApp", base, settings.proxies()),
        version: version.unwrap_or_else(|| "v25.0".to_owned()),
        token: token?,
        number_id,
    });
    Some(Arc::new(WhatsApp {
        windows: Arc::new(Windows::new(graph.clone(), template)),
        graph,
        quotable: Arc::default(),
        progress: Cache::default(),
        listen_on: listen_on?,
        path: format!("/{}", path.as_deref().unwrap_or("whatsapp/webhook").trim_start_matches('/')),
        app_secret,
        verify_token,
    }))
}

/// A phone number is its digits alone. Any other id stays as it is.
fn user_id(written: &str) -> String {
    let number = written.trim_end_matches("@s.whatsapp.net").replace(['+', ' ', '-', '(', ')'], "");
    if is_number(&number) { number } else { written.to_owned() }
}

fn is_number(id: &str) -> bool {
    !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_digit())
}

/// Someone who hides their number has an id of a country and letters or digits, such as `US.1349`.
fn is_hidden_number(id: &str) -> bool {
    let (country, rest) = id.split_once('.').unwrap_or_default();
    let is_country = country.len() == 2 && country.bytes().all(|byte| byte.is_ascii_uppercase());
    is_country && !rest.is_empty() && rest.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

#[async_trait]
impl Adapter for WhatsApp {
    fn account(&self) -> AccountId {
        AccountId::new(format_args!("{NAME}:{}", self.graph.number_id.as_deref().unwrap_or_default()))
    }

    fn capabilities(&self) -> &Capabilities {
        &CAPABILITIES
    }

    fn measure(&self, markdown: &str) -> usize {
        outbound::length(&outbound::render(markdown))
    }

    fn read_address(&self, written: &str) -> Option<(ChatId, Option<ThreadId>)> {
        let id = user_id(written);
        (is_hidden_number(&id) || is_number(&id)).then(|| (ChatId::new(id), None))
    }

    async fn identify(&self) -> Result<String, LinkError> {
        self.graph.name().await
    }

    async fn receive(&self, intake: Arc<dyn Intake>) -> Result<Infallible, LinkError> {
        let needed = |secret: &Option<SecretString>, variable: &str| {
            let unset = || format!("{variable} is not set, so the webhook stays closed; add it to .env");
            secret.clone().ok_or_else(|| LinkError::Rejected(unset()))
        };
        let webhook = Arc::new(Webhook {
            number_id: self.graph.number_id()?.to_owned(),
            path: self.path.clone(),
            app_secret: needed(&self.app_secret, APP_SECRET)?,
            verify_token: needed(&self.verify_token, VERIFY_TOKEN)?,
            windows: self.windows.clone(),
            quotable: self.quotable.clone(),
            intake: intake.clone(),
            warned: Once::new(),
        });
        let listener = Listener::bind(self.listen_on, PORT).await?;
        self.windows.expect_statuses();
        let check = async {
            loop {
                self.graph.name().await?;
                intake.connected();
                tokio::time::sleep(CHECK_EVERY).await;
            }
        };
        tokio::select! {
            never = listener.serve(webhook) => Ok(never),
            failure = check => failure,
        }
    }

    async fn send(&self, to: &Address, part: &Outgoing) -> Result<MessageId, SendError> {
        let (chat, text) = (to.chat.as_str(), outbound::render(&part.markdown));
        self.windows.refuse_if_closed(chat)?;
        let mut messages = match &part.file {
            Some(file) => outbound::with_file(&text, file, self.graph.upload(file).await?),
            None => outbound::with_buttons(&text, &part.buttons.concat()),
        };
        if let (Some(first), Some(quoted)) = (messages.first_mut(), &part.reply_to) {
            first["context"] = json!({"message_id": quoted});
        }
        let (count, mut id) = (messages.len(), String::new());
        let gone = self.progress.get(&part.nonce).unwrap_or(0);
        for (index, message) in messages.into_iter().enumerate().skip(gone) {
            id = self.windows.send(chat, message, part.file.is_some()).await?;
            self.quotable.put(chat, &id, &text);
            if index + 1 < count {
                self.progress.put(&part.nonce, index + 1);
            }
        }
        Ok(MessageId::new(id))
    }

    async fn signal(&self, to: &Address, signal: &Signal) -> Result<(), SendError> {
        match signal {
            Signal::Typing => match self.windows.latest_message(to.chat.as_str()) {
                Some(message) => self.graph.show_typing(&message).await,
                None => Ok(()),
            },
            Signal::Seen(message) => {
                let reaction = outbound::message("reaction", json!({"message_id": message, "emoji": "👀"}));
                self.graph.send(to.chat.as_str(), reaction).await.map(drop).map_err(SendError::from)
            }
            Signal::Delete(_) | Signal::Stage(..) => Ok(()),
        }
    }

    async fn download(
        &self,
        attachment: &Attachment,
        file: &mut tokio::fs::File,
    ) -> Result<(), DownloadError> {
        self.graph.download(&attachment.source, file).await
    }
}
