//! The adapter against servers that answer just one way.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use petasos_adapter::{
    Adapter, Address, Attachment, Button, ChatId, DownloadError, MediaKind, Outgoing, Platform, SendError,
    Settings,
};
use secrecy::SecretString;
use serde_json::{Value, json};
use tokio::net::TcpListener;

struct At(String);

impl Settings for At {
    fn text(&self, key: &str, _: Option<&str>) -> Option<String> {
        (key == "base_url").then(|| self.0.clone())
    }

    fn flag(&self, _: &str, _: Option<&str>) -> Option<bool> {
        None
    }

    fn number(&self, key: &str, _: Option<&str>) -> Option<u64> {
        (key == "max_attachment_bytes").then_some(10)
    }

    fn url(&self, _: &str, _: Option<&str>) -> Option<url::Url> {
        None
    }

    fn secret(&self, key: &str, _: Option<&str>) -> Option<SecretString> {
        (key == "token").then(|| "a.b.c".into())
    }

    fn variable(&self, _: &str) -> Option<String> {
        None
    }

    fn reject(&self, key: &str, _: Option<&str>, problem: &str) {
        panic!("{key}: {problem}");
    }
}

async fn serve(router: impl FnOnce(String) -> Router) -> (Arc<dyn Adapter>, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router(origin.clone())).into_future());
    (crate::configure(&At(origin.clone())).unwrap(), origin)
}

async fn download(adapter: &dyn Adapter, link: String) -> Result<String, DownloadError> {
    let saved = tempfile::NamedTempFile::new().unwrap();
    let source = format!("1 2 3 {link}");
    let attachment = Attachment { source, kind: MediaKind::Document, name: "a.txt".into(), size: None };
    adapter.download(&attachment, &mut saved.reopen().unwrap().into()).await?;
    Ok(std::fs::read_to_string(saved.path()).unwrap())
}

async fn send(adapter: &dyn Adapter, chat: u64) -> Result<(), SendError> {
    let to = Address { platform: Platform::new("discord"), chat: ChatId::new(chat), thread: None };
    adapter.send(&to, &Outgoing { markdown: "hi".into(), ..Outgoing::default() }).await.map(drop)
}

#[tokio::test]
async fn an_expired_link_is_renewed_and_never_sees_the_token() {
    let (adapter, origin) = serve(|origin| {
        let message = json!({"attachments": [{"id": "3", "url": format!("{origin}/fresh")}]});
        let file =
            async |headers: HeaderMap| if headers.contains_key("authorization") { "leaked" } else { "words" };
        Router::new()
            .route("/api/v10/channels/1/messages/2", get(Json(message)))
            .route("/fresh", get(file))
            .route("/long", get("more than ten bytes"))
    })
    .await;
    assert_eq!(download(&*adapter, format!("{origin}/expired")).await.unwrap(), "words");
    assert!(matches!(download(&*adapter, format!("{origin}/long")).await, Err(DownloadError::TooLarge(10))));
}

#[tokio::test]
async fn an_empty_bucket_holds_back_only_its_own_channel() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let answer = move || async move {
        counter.fetch_add(1, Ordering::Relaxed);
        ([("x-ratelimit-remaining", "0"), ("x-ratelimit-reset-after", "600.5")], Json(json!({"id": "9"})))
    };
    let (adapter, _) = serve(|_| Router::new().route("/api/v10/channels/{id}/messages", post(answer))).await;
    send(&*adapter, 1).await.unwrap();
    assert!(matches!(send(&*adapter, 1).await, Err(SendError::RateLimited(_))));
    send(&*adapter, 2).await.unwrap();
    assert_eq!(calls.load(Ordering::Relaxed), 2);
}

#[tokio::test]
async fn a_global_rate_limit_holds_back_every_channel() {
    let answer = (StatusCode::TOO_MANY_REQUESTS, Json(json!({"retry_after": 600.5, "global": true})));
    let (adapter, _) = serve(|_| Router::new().route("/api/v10/channels/1/messages", post(answer))).await;
    assert_eq!(send(&*adapter, 1).await, Err(SendError::RateLimited(Duration::from_millis(600_500))));
    assert!(matches!(send(&*adapter, 2).await, Err(SendError::RateLimited(_))));
}

#[tokio::test]
async fn buttons_past_twenty_five_are_owned_up_to() {
    let (bodies, mut sent) = tokio::sync::mpsc::unbounded_channel();
    let keep = move |Json(body): Json<Value>| async move {
        bodies.send(body).unwrap();
        Json(json!({"id": "9"}))
    };
    let (adapter, _) = serve(|_| Router::new().route("/api/v10/channels/1/messages", post(keep))).await;
    let to = Address { platform: Platform::new("discord"), chat: ChatId::new(1), thread: None };
    let (full, noted) = ("q".repeat(2000), "Pick\n\nDiscord has no room for 1 of the buttons.");
    for (count, text, content) in [(25, "Pick", "Pick"), (26, "Pick", noted), (26, &full, &full)] {
        let buttons =
            (0..count).map(|n| vec![Button { label: n.to_string(), data: n.to_string() }]).collect();
        adapter.send(&to, &Outgoing { markdown: text.into(), buttons, ..Outgoing::default() }).await.unwrap();

        let body = sent.recv().await.unwrap();
        assert_eq!(body["content"], content);
        assert_eq!(body["components"].to_string().matches("custom_id").count(), 25);
    }
}
