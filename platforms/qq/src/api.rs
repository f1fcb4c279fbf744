//! QQ's REST API, its access token, and what its error codes mean.

use std::time::Duration;

use petasos_adapter::http::{Answer, Http, string};
use petasos_adapter::{AccessToken, SendError};
use reqwest::header::AUTHORIZATION;
use reqwest::{Method, Proxy, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use url::Url;

const API: &str = "https://api.sgroup.qq.com";
const SANDBOX_API: &str = "https://sandbox.api.sgroup.qq.com";
const TOKENS: &str = "https://bots.qq.com/app/getAppAccessToken";
/// The one host of files that wants the token.
const MEDIA_HOST: &str = "multimedia.nt.qq.com.cn";
const BAD_CREDENTIALS: &str =
    "QQ turned down QQ_APP_ID or QQ_CLIENT_SECRET; copy both again from the bot's settings at q.qq.com";

pub(crate) struct Api {
    pub(crate) http: Http,
    pub(crate) app_id: String,
    pub(crate) token: AccessToken,
    secret: SecretString,
    token_url: Url,
    /// `base_url` is set, and no other server may be reached.
    confined: bool,
}

impl Api {
    pub(crate) fn new(
        app_id: String,
        secret: SecretString,
        base: Option<Url>,
        sandbox: bool,
        proxies: Vec<Proxy>,
    ) -> Option<Self> {
        let confined = base.is_some();
        let base = base.or_else(|| if sandbox { SANDBOX_API } else { API }.parse().ok())?;
        let http = Http::new("QQ", base, proxies);
        let token_url =
            if confined { http.url(&["app", "getAppAccessToken"]) } else { TOKENS.parse().ok()? };
        Some(Self { http, app_id, token: AccessToken::default(), secret, token_url, confined })
    }

    /// The token as requests and the gateway want it.
    pub(crate) async fn authorization(&self) -> Result<SecretString, SendError> {
        let renew = async {
            let body = json!({"appId": self.app_id, "clientSecret": self.secret.expose_secret()});
            let request = self.http.request(Method::POST, self.token_url.clone()).await?;
            let answer = judge(self.http.exchange(request.json(&body)).await?)?;
            let life = &answer.json()["expires_in"];
            let life = life.as_u64().or_else(|| life.as_str()?.parse().ok()).unwrap_or_default();
            Ok((format!("QQBot {}", answer.text("/access_token")?).into(), Duration::from_secs(life)))
        };
        self.token.get(renew).await
    }

    pub(crate) async fn get(&self, path: &[&str]) -> Result<Answer, SendError> {
        judge(self.exchange(Method::GET, path, |request| request).await?)
    }

    /// The answer is not yet judged. A token that is turned down is renewed once.
    pub(crate) async fn exchange(
        &self,
        method: Method,
        path: &[&str],
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer, SendError> {
        let mut renewed = false;
        loop {
            let token = self.authorization().await?;
            let request = (self.http.request(method.clone(), self.http.url(path)).await?)
                .header(AUTHORIZATION, token.expose_secret())
                .header("X-Union-Appid", &self.app_id);
            let answer = self.http.exchange(fill(request)).await?;
            let stale = answer.status == StatusCode::UNAUTHORIZED || matches!(code(&answer), 11243 | 11244);
            if renewed || !stale {
                return Ok(answer);
            }
            self.token.forget().await;
            renewed = true;
        }
    }

    pub(crate) async fn media_request(&self, source: &str) -> Result<RequestBuilder, SendError> {
        let url = self.named(source)?;
        let wants_token = url.domain() == Some(MEDIA_HOST);
        let request = self.http.request(Method::GET, url).await?;
        Ok(match wants_token {
            true => request.header(AUTHORIZATION, self.authorization().await?.expose_secret()),
            false => request,
        })
    }

    /// An address that QQ names. Those of files may lack their scheme.
    pub(crate) fn named(&self, address: &str) -> Result<Url, SendError> {
        let with_scheme =
            |_| format!("{}://{}", self.http.base().scheme(), address.trim_start_matches('/')).parse();
        self.http.named(Url::parse(address).or_else(with_scheme).ok(), self.confined)
    }
}

/// 0 if the answer reports no error.
pub(crate) fn code(answer: &Answer) -> u64 {
    answer.json()["code"].as_u64().unwrap_or_default()
}

/// The code comes first: QQ reports some refusals with status 200, and others with 500.
pub(crate) fn judge(answer: Answer) -> Result<Answer, SendError> {
    let code = code(&answer);
    let reason = |body: &Value| format!("{} ({code})", string(body, "/message"));
    let refused = |why: &str| SendError::Refused(format!("{why} ({code})"));
    Err(match code {
        10004 | 11243 | 11244 | 100007 | 100016 => SendError::Unauthorized(BAD_CREDENTIALS.to_owned()),
        11298 => SendError::Unauthorized(
            "QQ does not accept this server's IP address; add it to the bot's IP list at q.qq.com".to_owned(),
        ),
        20028 | 100001 | 100017 | 40034100 => SendError::RateLimited(answer.wait()),
        304018 => SendError::NotSent("QQ takes messages for a guild only while the gateway runs".to_owned()),
        304003 | 40054010 => {
            refused("QQ allows only the links that are listed in the bot's settings at q.qq.com")
        }
        40054004 => refused("this person has not added the bot in QQ"),
        40054013 => refused("this person has turned off the bot's messages in QQ"),
        40093002 => refused("the bot has used up today's uploads to QQ"),
        1.. if answer.status.is_success() => {
            SendError::Refused(format!("QQ answered {}", reason(&answer.json())))
        }
        _ => return answer.judged(BAD_CREDENTIALS, reason),
    })
}
