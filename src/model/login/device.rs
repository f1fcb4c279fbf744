//! OAuth's device grant (RFC 8628) and its refresh: the requests, and nothing that is stored.

use std::time::Duration;

use chrono::Utc;
use petasos_adapter::client::is_loopback;
use reqwest::Proxy;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{sleep, timeout};
use url::Url;

use crate::config::{Config, Node};
use crate::domain::Timestamp;
use crate::domain::text::one_line;
use crate::model::http::{Server, Timeouts};

const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
const LONGEST_REQUEST: Duration = Duration::from_secs(20);
const LONGEST_APPROVAL: Duration = Duration::from_hours(1);
const LONGEST_LIFE: Duration = Duration::from_hours(24 * 3650);
/// The pause between polls if the server names none, and what `slow_down` adds to it.
const PAUSE: Duration = Duration::from_secs(5);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const RENEWAL_MARGIN: Duration = Duration::from_mins(5);
const NOT_PRIVATE: &str = "must start with https://, since tokens travel there";
const NO_GITHUB_APP: &str = "GitHub lets only a registered app log in. Register an OAuth app at \
    https://github.com/settings/applications/new with \"Enable Device Flow\" ticked, then run \
    `petasos config set COPILOT_CLIENT_ID ID` with its client id.";

#[derive(Clone)]
pub(in crate::model) struct Flow {
    device_url: Url,
    token_url: Url,
    /// `Err` says how to get one.
    client_id: Result<String, String>,
    scope: String,
    proxies: Vec<Proxy>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tokens {
    pub(super) access_token: String,
    pub(super) refresh_token: Option<String>,
    pub(super) expires: Option<Timestamp>,
    pub(super) renew_from: Option<Timestamp>,
    /// The token address that they came from. They are not used once the settings name another.
    pub(super) issuer: String,
}

/// What the person has to approve.
pub(crate) struct Invitation {
    pub(crate) address: String,
    pub(crate) user_code: String,
    pub(crate) lasts: Duration,
    device_code: String,
    pause: Duration,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Trouble {
    /// The same request may work later.
    #[error("{0}")]
    Passing(String),
    #[error("{said}")]
    Refused { code: String, said: String },
}

impl Flow {
    pub(in crate::model) fn of_github(config: &Config, proxies: &[Proxy]) -> Option<Self> {
        let client_id = config.var("COPILOT_CLIENT_ID").ok_or_else(|| NO_GITHUB_APP.to_owned());
        let site = config.var::<Url>("COPILOT_GITHUB_URL").or("https://github.com".parse().ok())?;
        if !is_private(&site) {
            config.reject("COPILOT_GITHUB_URL", NOT_PRIVATE);
            return None;
        }
        Some(Self {
            device_url: site.join("/login/device/code").ok()?,
            token_url: site.join("/login/oauth/access_token").ok()?,
            client_id,
            scope: "read:user".to_owned(),
            proxies: proxies.to_vec(),
        })
    }

    /// An `oauth` section, if it is set.
    pub(in crate::model) fn read(node: &Node, proxies: &[Proxy]) -> Option<Self> {
        let address = |key: &str| {
            let url: Url = node.get(key)?;
            is_private(&url).then_some(url).ok_or_else(|| node.reject(key, NOT_PRIVATE)).ok()
        };
        let scope = node.get::<Vec<String>>("scope").unwrap_or_default().join(" ");
        match (address("device_url"), address("token_url"), node.get("client_id")) {
            (Some(device_url), Some(token_url), Some(id)) => {
                Some(Self { device_url, token_url, client_id: Ok(id), scope, proxies: proxies.to_vec() })
            }
            _ if node.is_set() => {
                node.warn("", "needs device_url, token_url and client_id, and is not used");
                None
            }
            _ => None,
        }
    }

    pub(super) fn issuer(&self) -> &str {
        self.token_url.as_str()
    }

    pub(super) async fn invite(&self) -> Result<Invitation, Trouble> {
        let scope = [("scope", self.scope.as_str())];
        let answer = self.post(&self.device_url, if self.scope.is_empty() { &[] } else { &scope }).await?;
        let text = |name: &str| answer[name].as_str().filter(|text| !text.is_empty());
        // Google has `verification_url`.
        let address =
            ["verification_uri_complete", "verification_uri", "verification_url"].into_iter().find_map(text);
        let (Some(address), Some(user_code), Some(device_code)) =
            (address, text("user_code"), text("device_code"))
        else {
            return Err(Trouble::Passing("the answer holds no device code".to_owned()));
        };
        Ok(Invitation {
            address: one_line(address, 500),
            user_code: one_line(user_code, 100),
            lasts: seconds(&answer["expires_in"]).unwrap_or(LONGEST_APPROVAL).min(LONGEST_APPROVAL),
            device_code: device_code.to_owned(),
            pause: seconds(&answer["interval"]).unwrap_or(PAUSE).clamp(SHORTEST_PAUSE, LONGEST_APPROVAL),
        })
    }

    /// Polls until the person decides or the code expires. `Err` says which.
    pub(super) async fn await_approval(&self, invitation: &Invitation) -> Result<Tokens, String> {
        const EXPIRED: &str = "the code expired before it was approved";
        let fields = [("grant_type", DEVICE_GRANT), ("device_code", &invitation.device_code)];
        let (mut pause, mut last_fault) = (invitation.pause, String::new());
        let polling = async {
            loop {
                sleep(pause).await;
                last_fault.clear();
                match self.tokens(&fields).await {
                    Ok(tokens) => return Ok(tokens),
                    Err(Trouble::Passing(fault)) => {
                        pause *= 2;
                        last_fault = format!(" ({fault})");
                    }
                    Err(Trouble::Refused { code, said }) => match code.as_str() {
                        "authorization_pending" => {}
                        "slow_down" => pause += PAUSE,
                        "access_denied" | "authorization_declined" => return Err("it was denied".to_owned()),
                        "expired_token" => return Err(EXPIRED.to_owned()),
                        _ => return Err(said),
                    },
                }
            }
        };
        let outcome = timeout(invitation.lasts, polling).await;
        outcome.unwrap_or_else(|_| Err(format!("{EXPIRED}{last_fault}")))
    }

    pub(super) async fn refresh(&self, refresh_token: &str) -> Result<Tokens, Trouble> {
        let mut tokens =
            self.tokens(&[("grant_type", "refresh_token"), ("refresh_token", refresh_token)]).await?;
        // A server that does not rotate them sends none.
        tokens.refresh_token.get_or_insert_with(|| refresh_token.to_owned());
        Ok(tokens)
    }

    async fn tokens(&self, fields: &[(&str, &str)]) -> Result<Tokens, Trouble> {
        let asked = Utc::now();
        let answer = self.post(&self.token_url, fields).await?;
        let token = |name: &str| {
            let is_usable =
                |text: &&str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
            answer[name].as_str().filter(is_usable).map(str::to_owned)
        };
        let life = seconds(&answer["expires_in"]).filter(|life| !life.is_zero() && *life < LONGEST_LIFE);
        Ok(Tokens {
            access_token: token("access_token")
                .ok_or_else(|| Trouble::Passing("the answer holds no usable token".to_owned()))?,
            refresh_token: token("refresh_token"),
            expires: life.map(|life| asked + life),
            renew_from: life.map(|life| asked + (life - RENEWAL_MARGIN.min(life / 2))),
            issuer: self.issuer().to_owned(),
        })
    }

    async fn post(&self, url: &Url, fields: &[(&str, &str)]) -> Result<Value, Trouble> {
        let refused = |code: &str, said: String| Trouble::Refused { code: code.to_owned(), said };
        let client_id = self.client_id().map_err(|advice| refused("", advice))?;
        let server = Server::new(url.clone(), self.proxies.clone(), Timeouts::default());
        let (host, form) = (server.host(), [fields, &[("client_id", client_id)]].concat());
        let (status, answer) = timeout(LONGEST_REQUEST, server.post_form(&form))
            .await
            .unwrap_or_else(|_| Err(format!("no answer within {} s", LONGEST_REQUEST.as_secs())))
            .map_err(|cause| Trouble::Passing(format!("could not reach {host}: {cause}")))?;
        // GitHub sends its errors with a 200.
        match (status, answer["error"].as_str()) {
            (200..300, None) => Ok(answer),
            (_, Some(code @ "slow_down")) if !fields.contains(&("grant_type", "refresh_token")) => {
                Err(refused(code, format!("{host} asks for a pause")))
            }
            (408 | 429 | 500.., _) | (_, Some("temporarily_unavailable" | "server_error" | "slow_down")) => {
                Err(Trouble::Passing(format!("{host} is not available: HTTP {status}")))
            }
            (_, None) => Err(refused("", format!("{host} answered HTTP {status}"))),
            (_, Some(code)) => {
                let said = format!("{code} {}", answer["error_description"].as_str().unwrap_or_default());
                let secrets =
                    fields.iter().filter(|(name, _)| matches!(*name, "refresh_token" | "device_code"));
                let said = secrets.fold(said, |said, (_, secret)| said.replace(secret, "[token]"));
                Err(refused(code, format!("{host} said: {}", one_line(&said, 200))))
            }
        }
    }

    pub(super) fn client_id(&self) -> Result<&str, String> {
        self.client_id.as_deref().map_err(String::clone)
    }
}

fn is_private(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

/// Some servers quote their numbers.
fn seconds(value: &Value) -> Option<Duration> {
    Duration::try_from_secs_f64(value.as_f64().or_else(|| value.as_str()?.parse().ok())?).ok()
}
