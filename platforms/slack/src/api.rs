//! The Web API: one request, its classified outcome, and the workspace that a chat belongs to.

use petasos_adapter::http::{Answer, Http};
use petasos_adapter::{Cache, LinkError, SendError};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, Proxy, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::Config;

pub(crate) const ADD_SCOPES: &str = "paste the output of `petasos slack manifest` under App Manifest at api.slack.com/apps, and reinstall the app";
pub(crate) const MAKE_APP_TOKEN: &str = "create one with the scope connections:write under Basic Information at api.slack.com/apps; it starts with xapp-";

/// Whose token a request carries.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Caller {
    App,
    /// The index of the workspace's token.
    Bot(usize),
}

/// A conversation, and the token that reaches it.
#[derive(Clone)]
pub(crate) struct Route {
    pub bot: Caller,
    pub channel: String,
}

pub(crate) struct Failure {
    /// Slack's own word for it; empty if Slack gave none.
    pub code: String,
    pub error: SendError,
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        SendError::from(error).into()
    }
}

impl From<SendError> for Failure {
    fn from(error: SendError) -> Self {
        Self { code: String::new(), error }
    }
}

impl From<Failure> for SendError {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl From<Failure> for LinkError {
    fn from(failure: Failure) -> Self {
        match failure.error {
            SendError::RateLimited(wait) => Self::RateLimited(wait),
            SendError::Unauthorized(why) => Self::Rejected(why),
            SendError::NotSent(why) | SendError::Unconfirmed(why) if failure.code.is_empty() => {
                Self::Interrupted(format!("no answer from Slack: {why}"))
            }
            error => Self::Interrupted(error.to_string()),
        }
    }
}

impl Failure {
    /// Asking again will not help.
    pub fn is_final(&self) -> bool {
        matches!(self.error, SendError::Refused(_)) || self.is_bad_token()
    }

    pub fn is_bad_token(&self) -> bool {
        is_bad_token(&self.code)
    }

    /// For a step that comes before the message itself, which therefore did not arrive.
    pub fn before_sending(self) -> SendError {
        self.error.before_sending()
    }
}

#[derive(Deserialize)]
struct Verdict {
    ok: bool,
    error: Option<String>,
    needed: Option<String>,
}

pub(crate) struct Api {
    pub config: Config,
    pub http: Http,
    routes: Cache<Route>,
}

impl Api {
    pub fn new(config: Config, proxies: Vec<Proxy>) -> Option<Self> {
        let http = Http::new("Slack", config.base()?, proxies);
        Some(Self { config, http, routes: Cache::default() })
    }

    pub fn bots(&self) -> impl Iterator<Item = Caller> + use<> {
        (0..self.config.bot_tokens.len()).map(Caller::Bot)
    }

    pub fn authorize(&self, caller: Caller, request: RequestBuilder) -> RequestBuilder {
        let token: Option<&SecretString> = match caller {
            Caller::App => self.config.app_token.as_ref(),
            Caller::Bot(index) => self.config.bot_tokens.get(index),
        };
        request.bearer_auth(token.map_or("", |token| token.expose_secret()))
    }

    /// Methods that read take no JSON.
    pub async fn get(&self, caller: Caller, method: &str, query: &[(&str, &str)]) -> Result<Answer, Failure> {
        let request = self.http.request(Method::GET, self.http.url(&[method])).await?.query(query);
        self.exchange(caller, method, request).await
    }

    pub async fn post(&self, caller: Caller, method: &str, body: &impl Serialize) -> Result<Answer, Failure> {
        let request = self.http.request(Method::POST, self.http.url(&[method])).await?;
        let request = request.header(CONTENT_TYPE, "application/json; charset=utf-8").json(body);
        self.exchange(caller, method, request).await
    }

    async fn exchange(
        &self,
        caller: Caller,
        method: &str,
        request: RequestBuilder,
    ) -> Result<Answer, Failure> {
        let answer = self.http.exchange(self.authorize(caller, request)).await?;
        let rate_limited = SendError::RateLimited(answer.wait());
        match answer.status {
            StatusCode::TOO_MANY_REQUESTS => return Err(rate_limited.into()),
            status if status.is_server_error() => {
                return Err(SendError::Unconfirmed(format!("the server answered {status}")).into());
            }
            _ => {}
        }
        let verdict: Verdict = answer.parse().map_err(|error| match answer.status {
            status if status.is_success() => error,
            status => {
                SendError::NotSent(format!("the server answered {status}; check base_url and any proxy"))
            }
        })?;
        if verdict.ok {
            return Ok(answer);
        }
        let code = verdict.error.unwrap_or_default();
        let error = match code.as_str() {
            "ratelimited" | "rate_limited" => rate_limited,
            _ => self.explain(caller, method, &code, verdict.needed.as_deref().unwrap_or("that it needs")),
        };
        Err(Failure { code, error })
    }

    fn explain(&self, caller: Caller, method: &str, code: &str, scope: &str) -> SendError {
        let several = self.config.bot_tokens.len() > 1;
        // `Unauthorized` holds the sends of every workspace.
        let locked_out = if several { SendError::NotSent } else { SendError::Unauthorized };
        match (caller, code) {
            (_, "internal_error" | "fatal_error" | "request_timeout" | "service_unavailable") => {
                SendError::Unconfirmed(format!("Slack answered {code}"))
            }
            (Caller::App, _) => {
                SendError::Unauthorized(format!("Slack refused SLACK_APP_TOKEN ({code}): {MAKE_APP_TOKEN}"))
            }
            (Caller::Bot(index), _) if is_bad_token(code) => {
                let which = if several { format!("token {} of ", index + 1) } else { String::new() };
                locked_out(format!(
                    "Slack refused {which}SLACK_BOT_TOKEN ({code}): copy the Bot User OAuth Token, which \
                     starts with xoxb-, from OAuth & Permissions at api.slack.com/apps"
                ))
            }
            (_, "missing_scope") => {
                let problem = format!("the Slack app lacks the scope {scope} for {method}: {ADD_SCOPES}");
                if method == "chat.postMessage" { locked_out(problem) } else { SendError::Refused(problem) }
            }
            (_, "not_in_channel" | "channel_not_found") => SendError::Refused(format!(
                "Slack answered {code}: check the channel's id, and add the bot there with /invite"
            )),
            _ => SendError::Refused(format!("Slack answered {code} to {method}")),
        }
    }

    pub fn remember(&self, route: &Route) {
        self.routes.put(&route.channel, route.clone());
    }

    /// Asks each workspace in turn, so it needs no stored state. A user's id stands for their DM.
    pub async fn route(&self, chat: &str) -> Result<Route, SendError> {
        let is_user = chat.starts_with(['U', 'W']);
        if !is_user && self.config.bot_tokens.len() == 1 {
            return Ok(Route { bot: Caller::Bot(0), channel: chat.to_owned() });
        }
        if let Some(route) = self.routes.get(chat) {
            return Ok(route);
        }
        let mut problem = SendError::Refused(format!("the bot is not in {chat}: add it there with /invite"));
        for bot in self.bots() {
            let answer = if is_user {
                self.post(bot, "conversations.open", &json!({"users": chat})).await
            } else {
                self.get(bot, "conversations.info", &[("channel", chat)]).await
            };
            match answer {
                Ok(answer) if is_outside(&answer) => {}
                Ok(answer) => {
                    let route = Route { bot, channel: answer.text("/channel/id")? };
                    self.routes.put(chat, route.clone());
                    return Ok(route);
                }
                // A workspace that could not say may be the right one.
                Err(failure) if matches!(problem, SendError::Refused(_)) => {
                    problem = failure.before_sending()
                }
                Err(_) => {}
            }
        }
        Err(problem)
    }
}

/// Whether `conversations.info` says that the bot is not a member.
pub(crate) fn is_outside(info: &Answer) -> bool {
    info.parse::<Value>().is_ok_and(|info| info["channel"]["is_member"] == false)
}

fn is_bad_token(code: &str) -> bool {
    matches!(
        code,
        "not_authed"
            | "invalid_auth"
            | "account_inactive"
            | "token_revoked"
            | "token_expired"
            | "not_allowed_token_type"
    )
}
