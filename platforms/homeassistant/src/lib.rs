//! The Home Assistant adapter: changes of state come in, and notifications go out.
//!
//! There is one chat, and no person writes in it.

mod events;
mod watch;

use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use petasos_adapter::http::{Answer, Http, string};
use petasos_adapter::{
    AccountId, Adapter, Address, Admission, Capabilities, ChatId, Connector, Credential, Intake, LinkError,
    MessageId, Outgoing, SendError, Settings, ThreadId, digest, markdown,
};
use reqwest::{Method, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use url::Url;

use watch::Watch;

pub const CONNECTOR: Connector = Connector {
    name: "homeassistant",
    title: "Home Assistant",
    prefix: Some("HASS"),
    admission: Admission::Events,
    capabilities: CAPABILITIES,
    outage_loses: "Every change of state meanwhile",
    tested_against: "Home Assistant 2026.2.3, and a strict fake",
    configure,
    credentials: &[
        Credential {
            key: "url",
            variable: "HASS_URL",
            secret: false,
            hint: "Give the address at which you open Home Assistant, such as http://homeassistant.local:8123.",
        },
        Credential {
            key: "token",
            variable: "HASS_TOKEN",
            secret: true,
            hint: "Make a long-lived access token on your Home Assistant profile page, under Security.",
        },
    ],
    ..Connector::USUAL
};

/// A second persistent notification with the same id replaces the first, so nothing needs reading back.
const CAPABILITIES: Capabilities =
    Capabilities { max_text: 4096, read_back: true, ..Capabilities::TEXT_ONLY };
const CHAT: &str = "ha_events";
const USUAL_ADDRESS: &str = "http://homeassistant.local:8123";
const BAD_TOKEN: &str =
    "Home Assistant refused HASS_TOKEN. Make a new long-lived access token, and put it in .env";

struct HomeAssistant {
    http: Http,
    token: SecretString,
    /// Without `notify.`. `None` for persistent notifications.
    notify_service: Option<String>,
    watch: Watch,
    capabilities: Capabilities,
}

fn configure(settings: &dyn Settings) -> Option<Arc<dyn Adapter>> {
    let text = |key, variable| settings.text(key, variable).filter(|text| !text.trim().is_empty());
    let (stand_in, written) = (text("base_url", None), text("url", Some("HASS_URL")));
    let service = text("notify_service", Some("HASS_NOTIFY_SERVICE")).map(|name| name.trim().to_lowercase());
    let watch = Watch::read(settings);
    let token = settings.secret("token", Some("HASS_TOKEN"))?;

    let address = stand_in.as_deref().or(written.as_deref()).unwrap_or(USUAL_ADDRESS);
    let url = Url::parse(address.trim().trim_end_matches('/').trim_end_matches("/api")).ok();
    let Some(url) = url.filter(|url| matches!(url.scheme(), "http" | "https")) else {
        let problem = format!("write an address such as {USUAL_ADDRESS}");
        match stand_in {
            Some(_) => settings.reject("base_url", None, &problem),
            // The tools, which may be all that the token is for, give their own warning.
            None if watch.is_idle() => {}
            None => settings.reject("url", Some("HASS_URL"), &problem),
        }
        return None;
    };
    let notify_service = service.map(|name| name.trim_start_matches("notify.").to_owned());
    let capabilities = Capabilities { read_back: notify_service.is_none(), ..CAPABILITIES };
    // It is on the local network, and a proxy would see its token in the clear.
    let http = Http::new(CONNECTOR.title, url, Vec::new());
    Some(Arc::new(HomeAssistant { http, token, notify_service, watch, capabilities }))
}

impl HomeAssistant {
    async fn request(&self, method: Method, route: &[&str]) -> Result<RequestBuilder, SendError> {
        Ok(self.http.request(method, self.http.url(route)).await?.bearer_auth(self.token.expose_secret()))
    }
}

fn judged(answer: Answer) -> Result<Answer, SendError> {
    answer.judged(BAD_TOKEN, |body| string(body, "/message").to_owned())
}

/// The front end reads a notification as Markdown with HTML, and would load its images.
fn as_text(text: &str) -> String {
    let escaped =
        |character: char| "\\`*<[".contains(character).then_some('\\').into_iter().chain([character]);
    text.chars().flat_map(escaped).collect()
}

/// The phone apps obey a message such as `request_location_update` or `TTS`, and do not show it.
fn as_no_command(text: String) -> String {
    let word = text.trim();
    let is_command = word == "TTS"
        || word.contains('_') && word.bytes().all(|byte| byte == b'_' || byte.is_ascii_lowercase());
    if is_command { format!("\"{word}\"") } else { text }
}

#[async_trait]
impl Adapter for HomeAssistant {
    fn account(&self) -> AccountId {
        AccountId::new(format_args!("hass-{}", digest(self.http.base().as_str())))
    }

    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn measure(&self, markdown: &str) -> usize {
        markdown::plain(markdown).chars().count()
    }

    fn read_address(&self, written: &str) -> Option<(ChatId, Option<ThreadId>)> {
        (written == CHAT).then(|| (ChatId::new(CHAT), None))
    }

    async fn identify(&self) -> Result<String, LinkError> {
        let answer = self.http.exchange(self.request(Method::GET, &["api", "config"]).await?).await?;
        Ok(judged(answer)?.text("/location_name")?)
    }

    async fn receive(&self, intake: Arc<dyn Intake>) -> Result<Infallible, LinkError> {
        if self.watch.is_idle() {
            intake.connected();
            return std::future::pending().await;
        }
        self.listen(intake.as_ref()).await
    }

    async fn send(&self, _to: &Address, part: &Outgoing) -> Result<MessageId, SendError> {
        if part.file.is_some() {
            return Err(SendError::Refused("a notification cannot carry a file".to_owned()));
        }
        let (text, id) = (markdown::plain(&part.markdown), format!("petasos-{}", part.nonce));
        let ([domain, service], body) = match &self.notify_service {
            Some(service) => {
                (["notify", service], json!({"title": "petasos", "message": as_no_command(text)}))
            }
            None => (
                ["persistent_notification", "create"],
                json!({"title": "petasos", "message": as_text(&text), "notification_id": id}),
            ),
        };
        let request = self.request(Method::POST, &["api", "services", domain, service]).await?;
        self.watch.note_notification();
        let answer = self.http.exchange(request.json(&body)).await?;
        if answer.status == StatusCode::BAD_REQUEST {
            let problem =
                format!("Home Assistant has no service {domain}.{service} for this. Check notify_service");
            return Err(SendError::Refused(problem));
        }
        judged(answer).map(|_| MessageId::new(id))
    }
}
