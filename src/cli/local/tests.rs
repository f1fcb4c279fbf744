//! Visits, on an assembled gateway with a scripted model.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use petasos_adapter::{EventKey, Post};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::domain::{Asking, Door, ExitReason, Scope};
use crate::gateway::HomeLock;
use crate::gateway::visits::{Ended, Happening, Opening, Taken, Visit, VisitError, Visitor};

const KEY: &str = "sk-open sesame-0123";

struct Stage {
    folder: TempDir,
    /// The deltas of each reply.
    script: Arc<Mutex<VecDeque<Vec<Value>>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Stage {
    async fn new(settings: &str) -> Self {
        #[allow(deprecated)]
        rustls::crypto::ring::default_provider().install_default().ok();
        let stage =
            Self { folder: TempDir::new().unwrap(), script: Arc::default(), requests: Arc::default() };
        let (script, requests) = (stage.script.clone(), stage.requests.clone());
        let answer = async move |request: String| {
            requests.lock().unwrap().push(request);
            let deltas = script.lock().unwrap().pop_front().unwrap_or(vec![json!({"content": "Fine."})]);
            let usage = json!({"prompt_tokens": 100, "completion_tokens": 10});
            let end = json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage});
            let chunks = deltas.iter().map(|delta| json!({"choices": [{"delta": delta}]})).chain([end]);
            let body: String = chunks.map(|chunk| format!("data: {chunk}\n\n")).collect();
            ([("content-type", "text/event-stream")], body + "data: [DONE]\n\n")
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let routes = axum::Router::new().route("/v1/chat/completions", axum::routing::post(answer));
        tokio::spawn(axum::serve(listener, routes).into_future());
        let model = format!("model: {{provider: custom, default: m, base_url: '{url}', api_key: '{KEY}'}}");
        std::fs::write(stage.home().join("config.yaml"), format!("{model}\n{settings}")).unwrap();
        stage
    }

    fn home(&self) -> Home {
        Home::at(self.folder.path())
    }

    fn assembly(&self) -> Assembly {
        Assembly::load(&self.home()).unwrap()
    }

    fn will_ask(&self) {
        let function =
            json!({"name": "clarify", "arguments": r#"{"question": "Which?", "choices": ["Red"]}"#});
        let call = json!({"tool_calls": [{"index": 0, "id": "c", "type": "function", "function": function}]});
        self.script.lock().unwrap().push_back(vec![call]);
    }

    fn last_request(&self) -> String {
        self.requests.lock().unwrap().last().unwrap().clone()
    }
}

fn visitor() -> Visitor {
    Visitor::new(Door::Dashboard, Asking::Possible)
}

async fn next(visit: &Visit) -> Happening {
    tokio::time::timeout(Duration::from_secs(30), visit.next()).await.unwrap().unwrap()
}

async fn until_idle(visit: &Visit) -> Vec<Happening> {
    let mut seen = Vec::new();
    loop {
        match next(visit).await {
            Happening::Idle => return seen,
            happening => seen.push(happening),
        }
    }
}

async fn ended(visit: &Visit) -> Ended {
    match until_idle(visit).await.pop() {
        Some(Happening::Ended(ended)) => ended,
        other => panic!("{other:?}"),
    }
}

async fn asked(stage: &Stage, visit: &Visit) -> Happening {
    stage.will_ask();
    visit.say_text("Choose").await.unwrap();
    assert!(matches!(next(visit).await, Happening::Call { name, .. } if name == "clarify"));
    next(visit).await
}

#[tokio::test]
async fn a_secret_is_masked_across_pieces() {
    let stage = Stage::new("").await;
    let pieces = format!("It is {KEY}, not sk-o").chars().map(|sign| json!({"content": sign})).collect();
    stage.script.lock().unwrap().push_back(pieces);
    let local = stage.assembly().into_local_gateway();
    let visit = local.visit(visitor()).await.unwrap();

    visit.say_text("Tell me").await.unwrap();

    let texts = until_idle(&visit).await.into_iter().filter_map(|happening| match happening {
        Happening::Text { text } => Some(text),
        _ => None,
    });
    assert_eq!(texts.collect::<String>(), "It is [masked-secret], not sk-o");
}

#[tokio::test]
async fn a_later_visit_to_the_daemon_finds_the_open_question() {
    let stage = Stage::new("").await;
    let Assembly { gateway: setup, media, conversations, jobs, .. } = stage.assembly();
    let daemon = Gateway::new(Parts { setup, media, conversations, jobs }, CancellationToken::new());
    let lock = HomeLock::take(&stage.home()).unwrap();
    daemon.start(&lock, tokio::sync::mpsc::channel(1).0).await.unwrap();
    let first = daemon.visit(visitor()).await.unwrap();
    let question = asked(&stage, &first).await;
    let (session, lane) = (first.session().await.unwrap().unwrap().id, first.lane().clone());
    drop(first);

    let returning = || Visitor { opening: Opening::Session(session.clone()), ..visitor() };
    let mut stranger = returning();
    stranger.envelope.scope = Scope::new("other");
    assert!(matches!(daemon.visit(stranger).await, Err(VisitError::NoSession(_))));
    let local = stage.assembly().into_local_gateway();
    assert!(matches!(local.visit(returning()).await, Err(VisitError::Busy)));
    assert!(matches!(local.visit(Visitor { lane, ..visitor() }).await, Err(VisitError::Busy)));
    local.close().await;

    let second = daemon.visit(returning()).await.unwrap();
    assert_eq!(next(&second).await, question);
    let Happening::Question { buttons, .. } = question else { panic!("{question:?}") };
    second.say_text(&buttons[0][0].data).await.unwrap();
    assert!(matches!(next(&second).await, Happening::Settled { markdown, .. } if markdown.contains("Red")));
    assert!(matches!(next(&second).await, Happening::Result { failed: false, .. }));
    assert_eq!(ended(&second).await.usage.input, 200);
    second.say_text("Once more").await.unwrap();
    assert_eq!(ended(&second).await.usage.input, 100);
    daemon.stop().await;
}

#[tokio::test]
async fn a_question_expires_in_a_local_gateway() {
    let stage = Stage::new("agent: {clarify_timeout: 1}").await;
    let local = stage.assembly().into_local_gateway();
    let visit = local.visit(visitor()).await.unwrap();

    asked(&stage, &visit).await;

    assert_eq!(ended(&visit).await.reason, ExitReason::Answered);
    assert!(stage.last_request().contains("No answer came"));
}

#[tokio::test]
async fn a_local_gateway_leaves_nothing_behind() {
    let stage = Stage::new("").await;
    let local = stage.assembly().into_local_gateway();
    let visit = local.visit(visitor()).await.unwrap();
    asked(&stage, &visit).await;
    visit.say_text("/queue Later").await.unwrap();
    let (lane, session) = (visit.lane().clone(), visit.session().await.unwrap().unwrap());
    drop(visit);

    local.close().await;

    let assembly = stage.assembly();
    assembly.store().ensure_lane_free(&lane).unwrap();
    assert_eq!(assembly.store().session_health(&session).unwrap().working_since, None);
    assert_eq!(stage.requests.lock().unwrap().len(), 1);
}

#[tokio::test]
async fn wishes_shape_the_request_and_a_repeat_does_nothing() {
    let stage = Stage::new("").await;
    let assembly = stage.assembly();
    let (store, local) = (assembly.store().clone(), assembly.into_local_gateway());
    let wisher = || {
        let mut wisher = visitor();
        wisher.wishes.instructions = Some("Rhyme always".to_owned());
        wisher.wishes.toolsets = Some(vec!["todo".to_owned()]);
        wisher.wishes.model = Some("other".to_owned());
        wisher
    };
    let (post, key) = (Post { text: "Now".to_owned(), ..Post::default() }, Some(EventKey::new("key")));

    let visit = local.visit(wisher()).await.unwrap();
    visit.say(post.clone(), key.clone()).await.unwrap();
    ended(&visit).await;

    let request: Value = serde_json::from_str(&stage.last_request()).unwrap();
    let content = |position: usize| request["messages"][position]["content"].to_string();
    assert!(content(0).contains("Rhyme always") && content(0).contains("web page"));
    assert!(content(1).contains("Now"));
    assert_eq!((request["tools"].as_array().unwrap().len(), &request["model"]), (1, &json!("other")));
    assert_eq!(store.history(&visit.session().await.unwrap().unwrap()).unwrap().len(), 2);

    let again = local.visit(wisher()).await.unwrap();
    assert_eq!(again.say(post, key).await.unwrap(), Taken::Repeat);
    assert_eq!((until_idle(&again).await, again.session().await.unwrap()), (Vec::new(), None));
}

#[tokio::test]
async fn an_upload_reaches_the_model_and_no_other_path_does() {
    let stage = Stage::new("").await;
    let local = stage.assembly().into_local_gateway();
    let visit = local.visit(visitor()).await.unwrap();
    let image = visit.upload("dot.png", &b"\x89PNG\r\n\x1a\n and some pixels"[..]).await.unwrap();
    let stray = petasos_adapter::Attachment { source: "../config.yaml".to_owned(), ..image.clone() };

    visit.say(Post { attachments: vec![image, stray], ..Post::default() }, None).await.unwrap();

    assert!(
        matches!(next(&visit).await, Happening::Notice { markdown } if markdown.contains("no longer here"))
    );
    ended(&visit).await;
    let request = stage.last_request();
    assert!(request.contains("data:image/png;base64") && request.matches("saved as").count() == 1);
    visit.say_text("/status").await.unwrap();
    assert!(matches!(until_idle(&visit).await[..], [Happening::Said { .. }]));
}
