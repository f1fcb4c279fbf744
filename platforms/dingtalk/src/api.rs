//! DingTalk's two HTTP APIs, the access token that both take, and what their error codes mean.

use std::time::Duration;

use petasos_adapter::http::{self, Answer, FILE_TIMEOUT, Http, string};
use petasos_adapter::{AccessToken, OutgoingFile, SendError};
use reqwest::multipart::Form;
use reqwest::{Method, Proxy, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use url::Url;

const OPEN_API: &str = "https://api.dingtalk.com";
const UPLOAD: &str = "https://oapi.dingtalk.com/media/upload";
const BAD_CREDENTIALS: &str = "DingTalk turned down DINGTALK_CLIENT_ID or DINGTALK_CLIENT_SECRET; \
                               copy both again from the app's page at open-dev.dingtalk.com";
/// For the limit on one robot's messages, for which DingTalk names no wait.
pub(crate) const FLOOD_WAIT: Duration = Duration::from_secs(60);

pub(crate) struct Api {
    pub(crate) http: Http,
    pub(crate) client_id: String,
    secret: SecretString,
    token: AccessToken,
    upload: Url,
    /// `base_url` is set, and no other server may be reached.
    confined: bool,
}

impl Api {
    pub(crate) fn new(
        client_id: String,
        secret: SecretString,
        base: Option<Url>,
        proxies: Vec<Proxy>,
    ) -> Option<Self> {
        let confined = base.is_some();
        let http = Http::new("DingTalk", base.or_else(|| OPEN_API.parse().ok())?, proxies);
        let upload = if confined { http.url(&["media", "upload"]) } else { UPLOAD.parse().ok()? };
        Some(Self { http, client_id, secret, token: AccessToken::default(), upload, confined })
    }

    pub(crate) async fn token(&self) -> Result<SecretString, SendError> {
        let renew = async {
            let body = json!({"appKey": self.client_id, "appSecret": self.secret.expose_secret()});
            let answer = self.with_secret(&["oauth2", "accessToken"], &body).await?;
            let life = Duration::from_secs(answer.json()["expireIn"].as_u64().unwrap_or_default());
            Ok((answer.text("/accessToken")?.into(), life))
        };
        self.token.get(renew).await
    }

    /// An address that is good for one connection, on which `topic` arrives.
    pub(crate) async fn stream_url(&self, topic: &str) -> Result<Url, SendError> {
        let body = json!({
            "clientId": self.client_id,
            "clientSecret": self.secret.expose_secret(),
            "subscriptions": [{"type": "CALLBACK", "topic": topic}],
            "ua": concat!("petasos/", env!("CARGO_PKG_VERSION")),
        });
        let answer = self.with_secret(&["gateway", "connections", "open"], &body).await?;
        let mut url = self.named(&answer.text("/endpoint")?)?;
        url.query_pairs_mut().append_pair("ticket", &answer.text("/ticket")?);
        Ok(url)
    }

    /// A token that is turned down is renewed once.
    pub(crate) async fn call(&self, path: &[&str], body: &Value) -> Result<Answer, SendError> {
        let attempt = async || {
            let token = self.token().await?;
            let request = self.post(path, body).await?;
            self.http.exchange(request.header("x-acs-dingtalk-access-token", token.expose_secret())).await
        };
        let mut answer = attempt().await?;
        if answer.status == StatusCode::UNAUTHORIZED || answer.json()["code"] == "InvalidAuthentication" {
            self.token.forget().await;
            answer = attempt().await?;
        }
        judge(answer)
    }

    /// Returns the media id. This older API reports its errors with status 200.
    pub(crate) async fn upload(&self, file: &OutgoingFile, kind: &'static str) -> Result<String, SendError> {
        let token = self.token().await?;
        let form = Form::new().text("type", kind).part("media", http::form_part(file).await?);
        let request = self.http.request(Method::POST, self.upload.clone()).await?;
        let request = request.query(&[("access_token", token.expose_secret())]).timeout(FILE_TIMEOUT);
        let answer = judge(self.http.exchange(request.multipart(form)).await?)?;
        let body = answer.json();
        match body["errcode"].as_i64().unwrap_or_default() {
            0 => answer.text("/media_id"),
            40001 | 40014 | 42001 => {
                self.token.forget().await;
                Err(SendError::NotSent("DingTalk's access token ended early".to_owned()))
            }
            -1 | 90002 | 90018 => Err(SendError::RateLimited(answer.wait())),
            code => Err(SendError::Refused(format!(
                "DingTalk did not take the file: {} ({code})",
                string(&body, "/errmsg")
            ))),
        }
    }

    /// An address that an answer names. DingTalk gives some downloads without TLS, and serves them with it too.
    pub(crate) fn named(&self, address: &str) -> Result<Url, SendError> {
        self.http.named(address.parse().ok(), self.confined)
    }

    async fn with_secret(&self, path: &[&str], body: &Value) -> Result<Answer, SendError> {
        judge(self.http.exchange(self.post(path, body).await?).await?)
    }

    async fn post(&self, path: &[&str], body: &Value) -> Result<RequestBuilder, SendError> {
        let url = self.http.url(&[&["v1.0"], path].concat());
        Ok(self.http.request(Method::POST, url).await?.header("Accept", "application/json").json(body))
    }
}

fn judge(answer: Answer) -> Result<Answer, SendError> {
    let body = answer.json();
    let code = string(&body, "/code");
    let advice = match code {
        "invalidClientIdOrSecret" | "authFailed" | "InvalidAuthentication" => {
            return Err(SendError::Unauthorized(BAD_CREDENTIALS.to_owned()));
        }
        "send.too.fast" | "send.byToken.tooFast" | "too.many.group" | "too.many.people" => {
            return Err(SendError::RateLimited(FLOOD_WAIT));
        }
        _ if code.starts_with("Forbidden.AccessDenied.QpsLimit") => {
            return Err(SendError::RateLimited(answer.wait()));
        }
        "Forbidden.AccessDenied.AccessTokenPermissionDenied" => {
            "; give the app the permission qyapi_robot_sendmsg, and publish it again"
        }
        "Forbidden.AccessDenied.IpNotInWhiteList" => "; add this server to the app's list of IP addresses",
        "invalid.openConversationId" => "; name a group that the robot is in, or a person by their user id",
        _ => "",
    };
    answer.judged(BAD_CREDENTIALS, |body| format!("{} ({code}){advice}", string(body, "/message")))
}
