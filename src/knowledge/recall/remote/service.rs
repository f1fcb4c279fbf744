//! JSON over HTTP to a recall service. No secret goes out in a request, and no id that names a person.

use std::time::Duration;

use petasos_adapter::client::{self, cause};
use reqwest::{Client, Method, Proxy, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;
use url::Url;

use crate::config::{Config, Secrets};
use crate::domain::text;
use crate::knowledge::recall::RecallError;
use crate::store::Store;

const LARGEST_ANSWER: usize = 16 << 20;
const MOST_PAGES: u32 = 2000;
/// Never changes: the services know each scope by an id that is made with it.
const SALT: &str = "recall.salt";

pub(super) struct Address {
    pub(super) name: &'static str,
    pub(super) key_variable: &'static str,
    pub(super) key: Option<SecretString>,
    /// `None` is `hosted`.
    pub(super) own_url: Option<Url>,
    pub(super) hosted: &'static str,
    pub(super) timeout: Duration,
    /// What is wrong with the settings.
    pub(super) problem: Option<String>,
}

pub(super) struct Service {
    address: Address,
    proxies: Vec<Proxy>,
    secrets: Secrets,
    store: Store,
    client: OnceCell<Client>,
    salt: OnceCell<String>,
}

pub(super) struct Call<'a> {
    method: Method,
    path: Vec<&'a str>,
    query: Vec<(&'static str, String)>,
    body: Option<Value>,
}

impl<'a> Call<'a> {
    pub(super) fn new(method: Method, path: &[&'a str]) -> Self {
        Self { method, path: path.to_vec(), query: Vec::new(), body: None }
    }

    pub(super) fn query(mut self, name: &'static str, value: impl ToString) -> Self {
        self.query.push((name, value.to_string()));
        self
    }

    pub(super) fn body(self, body: Value) -> Self {
        Self { body: Some(body), ..self }
    }
}

impl Service {
    pub(super) fn new(config: &Config, store: &Store, address: Address) -> Self {
        let secrets = config.secrets();
        address.key.iter().for_each(|key| secrets.add(key.expose_secret()));
        let (client, salt) = Default::default();
        Self { address, proxies: config.proxies(), secrets, store: store.clone(), client, salt }
    }

    pub(super) fn missing(&self) -> Option<String> {
        let Address { key, own_url, key_variable, problem, .. } = &self.address;
        problem
            .clone()
            .or((key.is_none() && own_url.is_none()).then(|| format!("set {key_variable} in .env")))
    }

    /// For text that is about to be cut, since half a secret would not be known for one.
    pub(super) fn masked(&self, text: &str) -> String {
        self.secrets.mask(text).into_owned()
    }

    /// Salted, since phone numbers are few enough to try them all.
    pub(super) async fn alias(&self, id: &str) -> Result<String, RecallError> {
        let stored = |store: &Store| match store.home_value(SALT)? {
            Some(salt) => Ok(salt),
            None => store.change_home_value(SALT, |salt: &mut Option<String>| {
                salt.get_or_insert_with(|| hex::encode(rand::random::<[u8; 16]>())).clone()
            }),
        };
        let salt = self.salt.get_or_try_init(|| self.store.call(stored)).await?;
        Ok(hex::encode(&Sha256::new_with_prefix(salt).chain_update(id).finalize()[..12]))
    }

    pub(super) async fn send(&self, call: Call<'_>) -> Result<Value, RecallError> {
        self.look_up(call).await?.ok_or_else(|| self.failed("answered 404 Not Found. Check its base URL"))
    }

    /// `None` if the service does not know what the path names.
    pub(super) async fn look_up(&self, call: Call<'_>) -> Result<Option<Value>, RecallError> {
        if let Some(problem) = self.missing() {
            return Err(self.failed(&format!("is not set up: {problem}")));
        }
        let mut url = self
            .address
            .own_url
            .clone()
            .map_or_else(|| self.address.hosted.parse(), Ok)
            .map_err(|error: url::ParseError| self.failed(&error.to_string()))?;
        let client = self.client(&url).await?;
        url.path_segments_mut()
            .map_err(|()| self.failed("has no usable base URL"))?
            .pop_if_empty()
            .extend(call.path);
        for (name, value) in call.query {
            url.query_pairs_mut().append_pair(name, &self.secrets.mask(&value));
        }
        let mut request = client.request(call.method, url).timeout(self.address.timeout);
        if let Some(key) = &self.address.key {
            request = request.bearer_auth(key.expose_secret());
        }
        if let Some(mut body) = call.body {
            self.mask(&mut body);
            request = request.json(&body);
        }
        let unreachable =
            |error| self.failed(&format!("did not answer: {}. Check its base URL", cause(error)));
        let mut response = request.send().await.map_err(unreachable)?;
        let bytes = client::body(&mut response, LARGEST_ANSWER).await.map_err(unreachable)?;
        self.read(response.status(), &bytes.ok_or_else(|| self.failed("sent more than 16 MiB"))?)
    }

    /// Every entry of a list. `page_of` asks for a page, and the JSON pointers say where an answer has its
    /// entries and the number of pages. `None` if the service does not know the list.
    pub(super) async fn every<'a>(
        &self,
        page_of: impl Fn(u32) -> Call<'a>,
        [entries, pages]: [&str; 2],
    ) -> Result<Option<Vec<Value>>, RecallError> {
        let mut all = Vec::new();
        for page in 1..=MOST_PAGES {
            let answer = match page {
                1 => self.look_up(page_of(page)).await?,
                _ => Some(self.send(page_of(page)).await?),
            };
            let Some(mut answer) = answer else { return Ok(None) };
            match (answer.pointer(pages).and_then(Value::as_f64), answer.pointer_mut(entries)) {
                (Some(pages), Some(Value::Array(entries))) => {
                    all.append(entries);
                    if f64::from(page) >= pages {
                        return Ok(Some(all));
                    }
                }
                _ => return Err(self.failed("sent a list in an unknown form. Check its version")),
            }
        }
        Err(self.failed(&format!("has more than {MOST_PAGES} pages of this. Use its own export")))
    }

    fn read(&self, status: StatusCode, bytes: &[u8]) -> Result<Option<Value>, RecallError> {
        let said = || {
            format!(
                "answered {status}: {}",
                text::one_line(&self.masked(&String::from_utf8_lossy(bytes)), 200)
            )
        };
        match status.as_u16() {
            200..300 if bytes.is_empty() => Ok(Some(Value::Null)),
            200..300 => serde_json::from_slice(bytes)
                .map(Some)
                .map_err(|_| self.failed("sent no JSON. Check its base URL")),
            404 => Ok(None),
            400 | 413 | 422 => Err(RecallError::Refused(format!("{} {}", self.address.name, said()))),
            401..=403 => {
                Err(self.failed(&format!("{}. Check {} and its account", said(), self.address.key_variable)))
            }
            409 | 429 | 500.. => Err(self.failed(&format!("{}. Try again later", said()))),
            _ => Err(self.failed(&format!("{}. Check its base URL", said()))),
        }
    }

    pub(super) fn failed(&self, problem: &str) -> RecallError {
        RecallError::Failed(format!("{} {problem}", self.address.name))
    }

    fn mask(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.masked(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.mask(field)),
            _ => {}
        }
    }

    async fn client(&self, base: &Url) -> Result<&Client, RecallError> {
        let built = self.client.get_or_try_init(|| client::build(client::builder(base, &self.proxies))).await;
        built.map_err(|error| self.failed(&format!("cannot be reached: {error}")))
    }
}
