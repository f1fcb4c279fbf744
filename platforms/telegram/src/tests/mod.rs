//! The adapter against a loopback server that gives scripted answers.

mod files;
mod receiving;
mod sending;
mod settings;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Mutex;

use axum::body::Bytes;
use axum::extract::{ConnectInfo, DefaultBodyLimit};
use axum::http::{StatusCode, Uri};
use petasos_adapter::{ChatId, Platform, ThreadId};
use secrecy::SecretString;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::*;

const TOKEN: &str = "123:not-a-real-secret";

#[derive(Default)]
struct Keys {
    values: Vec<(&'static str, String)>,
    rejected: RefCell<Vec<String>>,
}

impl Keys {
    fn of(values: &[(&'static str, &str)]) -> Self {
        Self {
            values: values.iter().map(|(key, value)| (*key, (*value).to_owned())).collect(),
            ..Self::default()
        }
    }
}

impl Settings for Keys {
    fn text(&self, key: &str, _: Option<&str>) -> Option<String> {
        self.values.iter().rfind(|(name, _)| *name == key).map(|(_, value)| value.clone())
    }
    fn flag(&self, key: &str, variable: Option<&str>) -> Option<bool> {
        self.text(key, variable)?.parse().ok()
    }
    fn number(&self, key: &str, variable: Option<&str>) -> Option<u64> {
        self.text(key, variable)?.parse().ok()
    }
    fn url(&self, key: &str, variable: Option<&str>) -> Option<url::Url> {
        self.text(key, variable)?.parse().ok()
    }
    fn secret(&self, key: &str, variable: Option<&str>) -> Option<SecretString> {
        self.text(key, variable).map(Into::into)
    }
    fn variable(&self, _: &str) -> Option<String> {
        None
    }
    fn reject(&self, key: &str, _: Option<&str>, _: &str) {
        self.rejected.borrow_mut().push(key.to_owned());
    }
}

#[derive(Clone)]
struct Request {
    uri: Uri,
    body: Bytes,
    peer: SocketAddr,
}

impl Request {
    fn method(&self) -> &str {
        self.uri.path().rsplit('/').next().unwrap()
    }

    fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

/// A method's name, and the status and body of one answer to it.
type Answer = (&'static str, u16, String);

fn ok(method: &'static str, result: Value) -> Answer {
    (method, 200, json!({"ok": true, "result": result}).to_string())
}

fn refusal(method: &'static str, code: u16, description: &str) -> Answer {
    (method, code, json!({"ok": false, "error_code": code, "description": description}).to_string())
}

fn sent(method: &'static str) -> Answer {
    ok(method, json!({"message_id": 41, "something_new": {}}))
}

struct Server {
    origin: String,
    requests: watch::Receiver<Vec<Request>>,
}

impl Server {
    /// Each answer is given once. A request that has none left, or one of status 0, hangs.
    async fn start(script: impl Into<VecDeque<Answer>>) -> Self {
        let script = Arc::new(Mutex::new(script.into()));
        let (log, requests) = watch::channel(Vec::new());
        let handler = move |ConnectInfo(peer), uri, body| async move {
            let request = Request { uri, body, peer };
            let answer = {
                let mut script = script.lock().unwrap();
                let position = script.iter().position(|(method, ..)| *method == request.method());
                position.and_then(|position| script.remove(position))
            };
            log.send_modify(|log| log.push(request));
            match answer {
                Some((_, status @ 1.., body)) => (StatusCode::from_u16(status).unwrap(), body),
                _ => std::future::pending().await,
            }
        };
        let app = axum::Router::new().fallback(handler).layer(DefaultBodyLimit::disable());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(
            axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).into_future(),
        );
        Self { origin, requests }
    }

    fn adapter(&self, more: &[(&'static str, &str)]) -> Arc<dyn Adapter> {
        let base_url = format!("{}/bot", self.origin);
        configure(&Keys::of(&[&[("token", TOKEN), ("base_url", &base_url)], more].concat())).unwrap()
    }

    fn calls(&self, method: &str) -> Vec<Request> {
        self.requests.borrow().iter().filter(|request| request.method() == method).cloned().collect()
    }
}

fn chat(thread: Option<&str>) -> Address {
    Address { platform: Platform::new("telegram"), chat: ChatId::new(-7), thread: thread.map(ThreadId::new) }
}

fn text(markdown: &str) -> Outgoing {
    Outgoing { markdown: markdown.to_owned(), ..Outgoing::default() }
}
