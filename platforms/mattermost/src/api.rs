//! Calls to the REST API.

use std::collections::HashMap;
use std::time::Duration;

use petasos_adapter::SendError;
use petasos_adapter::http::{Answer, string};
use reqwest::{Method, RequestBuilder};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Mattermost;

const BAD_TOKEN: &str =
    "Mattermost turned the token down. Check MATTERMOST_TOKEN, and that the bot is enabled";
const PAGE_SIZE: usize = 200;
const MAX_PAGES: usize = 10;
/// A read sits out this many short rate limits, so that a long catch-up need not start over.
const MAX_WAITS: usize = 3;
const SHORT_WAIT: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
pub(crate) struct Bot {
    pub id: String,
    pub username: String,
}

#[derive(Deserialize)]
struct Page {
    /// The latest first.
    order: Option<Vec<String>>,
    /// Parsed one by one, since anyone can give a post props that are nested too deeply to read.
    posts: Option<HashMap<String, Box<RawValue>>>,
}

pub(crate) fn judged(answer: Answer) -> Result<Answer, SendError> {
    answer.judged(BAD_TOKEN, |error| format!("{} ({})", string(error, "/message"), string(error, "/id")))
}

pub(crate) fn created(post: &Value) -> i64 {
    post["create_at"].as_i64().unwrap_or_default()
}

impl Mattermost {
    pub(crate) async fn request(&self, method: Method, route: &[&str]) -> Result<RequestBuilder, SendError> {
        let url = self.http.url(&[&["api", "v4"], route].concat());
        Ok(self.http.request(method, url).await?.bearer_auth(self.token.expose_secret().trim()))
    }

    pub(crate) async fn exchange(
        &self,
        method: Method,
        route: &[&str],
        body: Option<&Value>,
    ) -> Result<Answer, SendError> {
        let request = self.request(method, route).await?;
        self.http.exchange(body.into_iter().fold(request, RequestBuilder::json)).await
    }

    pub(crate) async fn call(
        &self,
        method: Method,
        route: &[&str],
        body: Option<&Value>,
    ) -> Result<Answer, SendError> {
        judged(self.exchange(method, route, body).await?)
    }

    pub(crate) async fn get(&self, route: &[&str], query: &[(&str, usize)]) -> Result<Answer, SendError> {
        let mut waits = 0;
        loop {
            let request = self.request(Method::GET, route).await?.query(query);
            match judged(self.http.exchange(request).await?) {
                Err(SendError::RateLimited(wait)) if wait <= SHORT_WAIT && waits < MAX_WAITS => {
                    waits += 1;
                    tokio::time::sleep(wait).await;
                }
                outcome => return outcome,
            }
        }
    }

    pub(crate) async fn who_am_i(&self) -> Result<Bot, SendError> {
        // An address with a team in it answers with the web app.
        let not_api =
            |_| SendError::NotSent("MATTERMOST_URL does not lead to the API; leave out the team".to_owned());
        self.get(&["users", "me"], &[]).await?.parse().map_err(not_api)
    }

    pub(crate) async fn bot(&self) -> Result<&Bot, SendError> {
        self.bot.get_or_try_init(|| self.who_am_i()).await.map_err(SendError::before_sending)
    }

    /// Oldest first, replies included, and whether that is all of them.
    /// The API's own `since` stops at 1,000 posts and cannot page.
    pub(crate) async fn posts_after(
        &self,
        channel: &str,
        after: i64,
        wanted: impl Fn(&Value) -> bool,
    ) -> Result<(Vec<Value>, bool), SendError> {
        let (mut found, mut is_last) = (Vec::new(), false);
        // The extra page only shows whether anything is left.
        'pages: for page in 0..=MAX_PAGES {
            let query = [("page", page), ("per_page", PAGE_SIZE)];
            let list: Page = self.get(&["channels", channel, "posts"], &query).await?.parse()?;
            let (order, posts) = (list.order.unwrap_or_default(), list.posts.unwrap_or_default());
            is_last = order.len() < PAGE_SIZE;
            for post in order.iter().filter_map(|id| serde_json::from_str::<Value>(posts.get(id)?.get()).ok())
            {
                if created(&post) <= after {
                    is_last = true;
                } else if wanted(&post) {
                    if page == MAX_PAGES {
                        is_last = false;
                        break 'pages;
                    }
                    found.push(post);
                }
            }
            if is_last {
                break;
            }
        }
        found.reverse();
        Ok((found, is_last))
    }
}
