//! Loopback services with the routes and fields of honcho-ai 2.7.0 and supermemory 5.0.1. They refuse any other,
//! and give two entries a page.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::Query;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use serde_json::{Value, json};

pub(crate) const KEY: &str = "key-of-the-fake-0123456789";

#[derive(Default)]
pub(crate) struct Held {
    /// Each has a `kind`, an `id`, and a `space`, which is its workspace or namespace.
    pub(crate) rows: Vec<Value>,
    pub(crate) requests: Vec<String>,
    pub(crate) refusals: Vec<String>,
}

pub(crate) struct Request<'a> {
    method: &'a str,
    path: Vec<&'a str>,
    query: HashMap<String, String>,
    body: Value,
}

pub(crate) enum Fault {
    Status(u16),
    Malformed(String),
}

pub(crate) type Answer = fn(&mut Held, &Request) -> Result<Value, Fault>;

pub(crate) async fn serve(answer: Answer) -> (String, Arc<Mutex<Held>>) {
    let held = Arc::new(Mutex::new(Held::default()));
    let shared = held.clone();
    let handle = move |method: Method,
                       uri: Uri,
                       Query(query): Query<HashMap<String, String>>,
                       headers: HeaderMap,
                       body: String| async move {
        let mut held = shared.lock().unwrap();
        held.requests.push(format!("{method} {uri} {body}"));
        let key = headers.get("authorization").map_or("", |key| key.to_str().unwrap());
        if key != format!("Bearer {KEY}") {
            return (StatusCode::UNAUTHORIZED, json!({"error": format!("bad key {key}")}).to_string());
        }
        let (path, body) =
            (uri.path().split('/').skip(1).collect(), serde_json::from_str(&body).unwrap_or_default());
        match answer(&mut held, &Request { method: method.as_str(), path, query, body }) {
            Ok(Value::Null) => (StatusCode::NO_CONTENT, String::new()),
            Ok(answer) => (StatusCode::OK, answer.to_string()),
            Err(Fault::Status(status)) => (StatusCode::from_u16(status).unwrap(), "{}".to_owned()),
            Err(Fault::Malformed(why)) => {
                held.refusals.push(format!("{method} {uri}: {why}"));
                (StatusCode::UNPROCESSABLE_ENTITY, why)
            }
        }
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(handle)).into_future());
    (origin, held)
}

fn require(holds: bool, rule: &str) -> Result<(), Fault> {
    holds.then_some(()).ok_or_else(|| Fault::Malformed(rule.to_owned()))
}

/// `fields` are like `name:type`, with a `?` after those that may be left out.
fn shaped(object: &Value, fields: &str) -> Result<(), Fault> {
    let mut unknown = object.as_object().ok_or_else(|| Fault::Malformed("no object".to_owned()))?.clone();
    for field in fields.split(' ') {
        let (name, kind) = field.split_once(':').unwrap();
        let fits = match (unknown.remove(name).unwrap_or_default(), kind.trim_end_matches('?')) {
            (Value::Null, _) => kind.ends_with('?'),
            (Value::String(text), "text") => !text.is_empty(),
            (Value::String(id), "id") => id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)),
            (Value::String(text), choices) => {
                choices.contains('|') && choices.split('|').any(|it| it == text)
            }
            (Value::Number(number), "count") => matches!(number.as_u64(), Some(1..=100)),
            (Value::Array(list), "batch") => (1..=100).contains(&list.len()),
            (Value::Array(_), "list") | (Value::Object(_), "map") | (Value::Bool(_), "flag") => true,
            _ => false,
        };
        require(fits, field)?;
    }
    require(unknown.is_empty(), "an unknown field")
}

fn fits(row: &Value, filter: &Value) -> bool {
    filter.as_object().into_iter().flatten().all(|(key, value)| row[key] == *value)
}

impl Held {
    fn all(&self, space: &str, kind: &str, filter: &Value) -> Vec<Value> {
        let wanted = |row: &&Value| row["space"] == space && row["kind"] == kind && fits(row, filter);
        self.rows.iter().filter(wanted).cloned().collect()
    }

    fn put(&mut self, space: &str, kind: &str, mut row: Value) -> Value {
        if row["id"].is_null() {
            row["id"] = json!(format!("n{}", rand::random::<u64>()));
        }
        (row["space"], row["kind"], row["created_at"]) =
            (json!(space), json!(kind), json!("2026-01-02T03:04:05Z"));
        self.remove(json!({"space": space, "kind": kind, "id": row["id"]}));
        self.rows.push(row.clone());
        row
    }

    fn remove(&mut self, filter: Value) -> usize {
        self.rows.extract_if(.., |row| fits(row, &filter)).count()
    }
}

impl Request<'_> {
    fn takes(&self, names: &[&str]) -> Result<(), Fault> {
        require(self.query.keys().all(|name| names.contains(&name.as_str())), "an unknown parameter")
    }

    /// The entries of the page that it asks for, and the number of pages.
    fn page(&self, size: &str, all: Vec<Value>) -> Result<(Vec<Value>, usize), Fault> {
        self.takes(&["page", size])?;
        require(self.query.get(size).is_none_or(|size| matches!(size.parse(), Ok(1..=100))), size)?;
        let page = self.query.get("page").map_or(1, |page| page.parse().unwrap());
        Ok((all.chunks(2).nth(page - 1).unwrap_or_default().to_vec(), all.len().div_ceil(2)))
    }
}

pub(crate) fn supermemory(held: &mut Held, request: &Request) -> Result<Value, Fault> {
    let body = &request.body;
    let (space, path) = match request.path.as_slice() {
        ["ns"] if request.method == "GET" => {
            return request.page("limit", vec![]).map(|_| json!({"namespaces": []}));
        }
        ["ns", space, path @ ..] => (*space, path),
        _ => return Err(Fault::Status(404)),
    };
    let memories = held.all(space, "memories", &Value::Null);
    Ok(match (request.method, path) {
        ("POST", ["document"]) => {
            shaped(body, "content:text id:id? supportingContext:text? metadata:map?")?;
            require(
                body["metadata"].as_object().into_iter().flatten().all(|(_, it)| !it.is_object()),
                "flat metadata",
            )?;
            let id = held.put(space, "documents", body.clone())["id"].clone();
            held.put(space, "memories", json!({"memory": body["content"], "document": id}));
            json!({"id": id, "status": "queued"})
        }
        ("POST", ["search"]) => {
            shaped(body, "query:text limit:count? searchMode:hybrid|memories|chunks?")?;
            json!({"results": memories.iter().rev().take(body["limit"].as_u64().unwrap() as usize).collect::<Vec<_>>(), "searchTime": 1})
        }
        ("POST", ["profile"]) => {
            shaped(body, "buckets:list?")?;
            json!({"profile": {"static": memories, "dynamic": [], "buckets": {}}})
        }
        ("POST", ["list", kind @ ("documents" | "memories")]) => {
            shaped(body, "include:map?")?;
            shaped(&body["include"], "content:flag? forgotten:flag?")?;
            let (entries, pages) = request.page("limit", held.all(space, kind, &Value::Null))?;
            json!({*kind: entries, "pagination": {"totalPages": pages}})
        }
        ("DELETE", [kind @ ("memories" | "document")]) => {
            shaped(body, "ids:batch")?;
            let id = &body["ids"][0];
            held.remove(json!({"space": space, "document": id}));
            let kind = if *kind == "document" { "documents" } else { kind };
            json!({"count": held.remove(json!({"space": space, "kind": kind, "id": id})), "errors": []})
        }
        ("DELETE", []) if held.remove(json!({"space": space})) == 0 => return Err(Fault::Status(404)),
        ("DELETE", []) => json!({"status": "deleted", "namespace": space}),
        _ => return Err(Fault::Malformed("no such route".to_owned())),
    })
}

pub(crate) fn honcho(held: &mut Held, request: &Request) -> Result<Value, Fault> {
    let body = &request.body;
    let page = |all| {
        shaped(body, "filters:map?")?;
        request.page("size", all).map(|(items, pages)| json!({"items": items, "pages": pages}))
    };
    let (space, path) = match (request.method, request.path.as_slice()) {
        ("POST", ["v3", "workspaces"]) => {
            shaped(body, "id:id")?;
            return Ok(held.put(body["id"].as_str().unwrap(), "workspace", body.clone()));
        }
        ("POST", ["v3", "workspaces", "list"]) => return page(vec![]),
        (_, ["v3", "workspaces", space, path @ ..])
            if !held.all(space, "workspace", &Value::Null).is_empty() =>
        {
            (*space, path)
        }
        _ => return Err(Fault::Status(404)),
    };
    if let [kind @ ("peers" | "sessions"), id, _, ..] = path
        && held.all(space, kind, &json!({"id": id})).is_empty()
    {
        return Err(Fault::Status(404));
    }
    let target = |peer: &str| request.query.get("target").map_or(peer, String::as_str).to_owned();
    let card_id = |peer: &str| format!("{peer} {}", target(peer));
    let card = |held: &Held, peer| {
        held.all(space, "cards", &json!({"id": card_id(peer)})).pop().unwrap_or_default()["peer_card"].clone()
    };
    // Whatever a peer has said counts as learnt.
    let learnt = |held: &Held, peer: &str| {
        let rows = [
            held.all(space, "messages", &json!({"peer_id": peer})),
            held.all(space, "conclusions", &json!({"observed_id": peer})),
        ];
        rows.concat().iter().map(|row| format!("{}\n", row["content"].as_str().unwrap())).collect::<String>()
    };
    Ok(match (request.method, path) {
        ("POST", ["sessions"]) => {
            shaped(body, "id:id peers:map?")?;
            for (peer, observation) in body["peers"].as_object().unwrap() {
                shaped(observation, "observe_me:flag? observe_others:flag?")?;
                shaped(&json!({"id": peer}), "id:id")?;
                held.put(space, "peers", json!({"id": peer}));
            }
            held.put(space, "sessions", body.clone())
        }
        ("POST", [kind @ ("sessions" | "peers" | "conclusions"), "list"]) => {
            page(held.all(space, kind, &body["filters"]))?
        }
        ("POST", ["peers", peer, "sessions"]) => page(
            held.all(space, "sessions", &Value::Null)
                .into_iter()
                .filter(|it| it["peers"][peer].is_object())
                .collect(),
        )?,
        ("POST", ["sessions", id, "messages", "list"]) => {
            page(held.all(space, "messages", &json!({"session_id": id})))?
        }
        ("POST", ["sessions", id, "messages"]) => {
            shaped(body, "messages:batch")?;
            for mut message in body["messages"].as_array().unwrap().clone() {
                shaped(&message, "content:text peer_id:id")?;
                require(message["content"].as_str().unwrap().chars().count() <= 25_000, "a shorter message")?;
                message["session_id"] = json!(id);
                held.put(space, "messages", message);
            }
            json!([])
        }
        ("GET", ["sessions", id, "summaries"]) => {
            json!({"id": id, "short_summary": {"content": "A summary"}, "long_summary": null})
        }
        ("GET", ["peers", peer, "context"]) => {
            request.takes(&["target", "search_query"])?;
            json!({"representation": format!("## Observations\n\n{}", learnt(held, &target(peer))), "peer_card": card(held, peer)})
        }
        ("GET", ["peers", peer, "card"]) => json!({"peer_card": card(held, peer)}),
        ("PUT", ["peers", peer, "card"]) => {
            shaped(body, "peer_card:list")?;
            held.put(space, "cards", json!({"id": card_id(peer), "peer_card": body["peer_card"]}))
        }
        ("POST", ["peers", peer, "search"]) => {
            shaped(body, "query:text limit:count?")?;
            held.all(space, "messages", &json!({"peer_id": peer})).into()
        }
        ("POST", ["peers", peer, "chat"]) => {
            shaped(body, "query:text target:id? stream:flag? reasoning_level:minimal|low|medium|high|max?")?;
            require(body["query"].as_str().unwrap().chars().count() <= 10_000, "a shorter query")?;
            json!({"content": format!("Reasoned: {}", learnt(held, body["target"].as_str().unwrap_or(peer)))})
        }
        ("POST", ["conclusions"]) => {
            shaped(body, "conclusions:batch")?;
            shaped(&body["conclusions"][0], "content:text observer_id:id observed_id:id")?;
            json!([held.put(space, "conclusions", body["conclusions"][0].clone())])
        }
        ("POST", ["conclusions", "query"]) => {
            shaped(body, "query:text top_k:count? filters:map")?;
            held.all(space, "conclusions", &body["filters"]).into()
        }
        ("DELETE", [kind @ ("sessions" | "conclusions"), id]) => {
            held.remove(json!({"space": space, "session_id": id}));
            if held.remove(json!({"space": space, "kind": kind, "id": id})) == 0 {
                return Err(Fault::Status(404));
            }
            Value::Null
        }
        ("DELETE", []) if !held.all(space, "sessions", &Value::Null).is_empty() => {
            return Err(Fault::Status(409));
        }
        ("DELETE", []) => json!({"deleted": held.remove(json!({"space": space}))}),
        _ => return Err(Fault::Malformed("no such route".to_owned())),
    })
}
