//! The `feishu` settings.

use std::net::SocketAddr;

use petasos_adapter::{Settings, listener};
use secrecy::SecretString;
use url::Url;

pub(crate) struct Config {
    pub app_id: String,
    pub app_secret: SecretString,
    /// What stands before `/open-apis`.
    pub base: Url,
    /// `base` is not the real service.
    pub stand_in: bool,
    pub reactions: bool,
    /// `None` for the long connection.
    pub webhook: Option<Webhook>,
}

/// Has a token, a key or both.
#[derive(Clone)]
pub(crate) struct Webhook {
    pub address: SocketAddr,
    pub path: String,
    pub verification_token: Option<SecretString>,
    pub encrypt_key: Option<SecretString>,
}

/// A key, and what to do about its value.
type Problem = (&'static str, &'static str);

fn variable(key: &str) -> String {
    format!("FEISHU_{}", key.to_uppercase())
}

fn text(settings: &dyn Settings, key: &str) -> Option<String> {
    let text = settings.text(key, Some(&variable(key)))?;
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

impl Config {
    pub fn read(settings: &dyn Settings) -> Option<Self> {
        let (app_id, app_secret) =
            (text(settings, "app_id"), settings.secret("app_secret", Some("FEISHU_APP_SECRET")));
        let stand_in = settings.text("base_url", None).filter(|text| !text.trim().is_empty());
        let reactions = settings.flag("reactions", Some("FEISHU_REACTIONS")).unwrap_or(true);
        let (base, webhook) = (base(settings, stand_in.as_deref()), Webhook::read(settings));
        let app_secret = app_secret?;
        let checked = || -> Result<Self, Problem> {
            let app_id = app_id.ok_or(("app_id", "set it to the app's App ID, which starts with cli_"))?;
            Ok(Self {
                app_id,
                app_secret,
                base: base?,
                stand_in: stand_in.is_some(),
                reactions,
                webhook: webhook?,
            })
        };
        let reject = |(key, problem): Problem| {
            settings.reject(key, (key != "base_url").then(|| variable(key)).as_deref(), problem);
        };
        checked().map_err(reject).ok()
    }
}

fn base(settings: &dyn Settings, stand_in: Option<&str>) -> Result<Url, Problem> {
    let real = match text(settings, "domain").map(|domain| domain.to_lowercase()).as_deref() {
        None | Some("feishu") => "https://open.feishu.cn",
        Some("lark") => "https://open.larksuite.com",
        Some(_) => return Err(("domain", "write feishu or lark")),
    };
    let url = Url::parse(stand_in.unwrap_or(real).trim()).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or(("base_url", "write an origin, such as http://127.0.0.1:8082"))
}

impl Webhook {
    fn read(settings: &dyn Settings) -> Result<Option<Self>, Problem> {
        let secret = |key| settings.secret(key, Some(&variable(key)));
        let (verification_token, encrypt_key) = (secret("verification_token"), secret("encrypt_key"));
        let (host, path) = (text(settings, "webhook_host"), text(settings, "webhook_path"));
        let port = settings.number("webhook_port", Some("FEISHU_WEBHOOK_PORT")).unwrap_or(8765);
        match text(settings, "connection_mode").map(|mode| mode.to_lowercase()).as_deref() {
            None | Some("websocket") => return Ok(None),
            Some("webhook") => {}
            Some(_) => return Err(("connection_mode", "write websocket or webhook")),
        }
        if verification_token.is_none() && encrypt_key.is_none() {
            let problem = "a webhook needs FEISHU_ENCRYPT_KEY or FEISHU_VERIFICATION_TOKEN, from the app's \
                           page of events. Without them, anyone could write in your name";
            return Err(("connection_mode", problem));
        }
        let host = listener::host(host.as_deref()).map_err(|problem| ("webhook_host", problem))?;
        let port = u16::try_from(port).map_err(|_| ("webhook_port", "write a port up to 65535"))?;
        let path = format!("/{}", path.as_deref().unwrap_or("feishu/webhook").trim_start_matches('/'));
        Ok(Some(Self { address: SocketAddr::new(host, port), path, verification_token, encrypt_key }))
    }
}
