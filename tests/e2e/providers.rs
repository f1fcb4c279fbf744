//! Fallbacks, outages, key pools and switching models.

mod agent;
mod keys;
mod logins;
mod staying_up;
mod switching;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::harness::serve;

const LONG_NAME: &str = "a-maker-with-a-long-name/and-a-model-with-a-longer-name-than-that-v2";

/// A provider that takes any key, lists its models, and answers with the key and model that it was given.
#[derive(Clone, Default)]
struct Provider(Arc<Mutex<Ledger>>);

#[derive(Default)]
struct Ledger {
    url: String,
    /// By key: the status, and `Retry-After`.
    refusals: HashMap<String, (u16, Option<u32>)>,
    calls: Vec<(String, HeaderMap, Value)>,
    listings: usize,
}

impl Provider {
    async fn start() -> Self {
        let provider = Self::default();
        let router =
            Router::new().route("/v1/chat/completions", post(complete)).route("/v1/models", get(list));
        let origin = serve(router.with_state(provider.clone())).await;
        provider.0.lock().unwrap().url = format!("{origin}/v1");
        provider
    }

    fn url(&self) -> String {
        self.0.lock().unwrap().url.clone()
    }

    fn refuses(&self, key: &str, status: u16, retry_after: Option<u32>) {
        self.0.lock().unwrap().refusals.insert(key.to_owned(), (status, retry_after));
    }

    fn recovers(&self) {
        self.0.lock().unwrap().refusals.clear();
    }

    fn keys_seen(&self) -> Vec<String> {
        self.0.lock().unwrap().calls.iter().map(|(key, ..)| key.clone()).collect()
    }

    fn last_call(&self) -> (HeaderMap, Value) {
        let (_, headers, body) = self.0.lock().unwrap().calls.last().cloned().unwrap();
        (headers, body)
    }

    fn listings(&self) -> usize {
        self.0.lock().unwrap().listings
    }
}

async fn complete(State(provider): State<Provider>, headers: HeaderMap, Json(body): Json<Value>) -> Response {
    let key = headers.get("authorization").map_or("", |value| &value.to_str().unwrap()[7..]).to_owned();
    let mut ledger = provider.0.lock().unwrap();
    ledger.calls.push((key.clone(), headers, body.clone()));
    if let Some((status, retry_after)) = ledger.refusals.get(&key) {
        let headers: HeaderMap =
            retry_after.iter().map(|wait| ("retry-after".parse().unwrap(), (*wait).into())).collect();
        let words = if *status == 429 { "request token limit reached" } else { "no" };
        let error = Json(json!({"error": {"message": words}}));
        return (StatusCode::from_u16(*status).unwrap(), headers, error).into_response();
    }
    let message = json!({"role": "assistant", "content": format!("from {} with {key}.", body["model"].as_str().unwrap())});
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 10});
    Json(json!({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}], "usage": usage}))
        .into_response()
}

async fn list(State(provider): State<Provider>) -> Json<Value> {
    provider.0.lock().unwrap().listings += 1;
    let names = (1..=9).map(|number| format!("model-{number}")).chain([LONG_NAME.to_owned()]);
    Json(json!({"data": names.map(|name| json!({"id": name, "context_length": 50_000})).collect::<Vec<_>>()}))
}
