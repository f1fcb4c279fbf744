//! Requests to the homeserver, and the log-in that they need.

use std::time::Duration;

use petasos_adapter::http::{Answer, Http, string};
use petasos_adapter::{AccessToken, SendError};
use reqwest::{Method, Proxy, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use url::Url;

use crate::config::Login;

const BAD_TOKEN: &str = "Matrix rejected the access token; put a new one in MATRIX_ACCESS_TOKEN";
const BAD_PASSWORD: &str = "Matrix rejected the log-in; check MATRIX_USER_ID and MATRIX_PASSWORD";
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

pub(crate) struct Api {
    pub http: Http,
    login: Login,
    session: AccessToken,
    user: OnceCell<String>,
}

impl Api {
    pub fn new(homeserver: Url, login: Login, proxies: Vec<Proxy>) -> Self {
        let http = Http::new("Matrix", homeserver, proxies);
        Self { http, login, session: AccessToken::default(), user: OnceCell::new() }
    }

    /// `path` is below `/_matrix/client/v3`.
    pub async fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder, SendError> {
        self.http.request(method, self.http.url(&[&["_matrix", "client", "v3"], path].concat())).await
    }

    pub async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Answer, SendError> {
        self.call(self.request(Method::GET, path).await?.query(query)).await
    }

    /// `Null` for what is not there, or not for us to see.
    pub async fn look_up(&self, path: &[&str]) -> Result<Value, SendError> {
        match self.get(path, &[]).await {
            Err(SendError::Refused(_)) => Ok(Value::Null),
            answer => Ok(answer?.json()),
        }
    }

    pub async fn write(&self, method: Method, path: &[&str], body: &Value) -> Result<Answer, SendError> {
        self.call(self.request(method, path).await?.json(body)).await
    }

    pub async fn call(&self, request: RequestBuilder) -> Result<Answer, SendError> {
        let again = request.try_clone();
        let mut answer = self.http.exchange(self.signed(request).await?).await?;
        // A log-in on the same device, as by `petasos send`, may end the session before it.
        if answer.status == StatusCode::UNAUTHORIZED && matches!(self.login, Login::Password { .. }) {
            self.session.forget().await;
            let again = again.ok_or_else(|| SendError::NotSent("the Matrix session has ended".to_owned()))?;
            answer = self.http.exchange(self.signed(again).await?).await?;
        }
        self.judge(answer)
    }

    pub async fn signed(&self, request: RequestBuilder) -> Result<RequestBuilder, SendError> {
        let token = match &self.login {
            Login::Token(token) => token.clone(),
            Login::Password { user, password, device } => {
                self.session.get(self.log_in(user, password, device)).await?
            }
        };
        Ok(request.bearer_auth(token.expose_secret()))
    }

    /// Asks each time, and so checks the credentials.
    pub async fn whoami(&self) -> Result<String, SendError> {
        self.get(&["account", "whoami"], &[]).await?.text("/user_id")
    }

    pub async fn user(&self) -> Result<&str, SendError> {
        Ok(self.user.get_or_try_init(|| self.whoami()).await?)
    }

    async fn log_in(
        &self,
        user: &str,
        password: &SecretString,
        device: &str,
    ) -> Result<(SecretString, Duration), SendError> {
        let body = json!({
            "type": "m.login.password",
            "identifier": {"type": "m.id.user", "user": user},
            "password": password.expose_secret(),
            "device_id": device,
            "initial_device_display_name": "petasos",
        });
        let answer = self.http.exchange(self.request(Method::POST, &["login"]).await?.json(&body)).await?;
        match self.judge(answer) {
            Err(SendError::Refused(why)) => Err(SendError::Unauthorized(format!("{BAD_PASSWORD} ({why})"))),
            answer => Ok((answer?.text("/access_token")?.into(), Duration::MAX)),
        }
    }

    fn judge(&self, answer: Answer) -> Result<Answer, SendError> {
        if answer.status == StatusCode::TOO_MANY_REQUESTS
            && let Some(wait) = answer.json()["retry_after_ms"].as_u64()
        {
            return Err(SendError::RateLimited(Duration::from_millis(wait).min(LONGEST_WAIT)));
        }
        let unauthorized = if matches!(self.login, Login::Token(_)) { BAD_TOKEN } else { BAD_PASSWORD };
        answer.judged(unauthorized, |body| {
            format!("{:.60} {:.200}", string(body, "/errcode"), string(body, "/error"))
        })
    }
}
