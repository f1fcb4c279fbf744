//! A client of the API's port, which holds every JSON answer against the OpenAPI description.

use std::sync::LazyLock;

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::harness::{World, eventually, in_time};

pub const KEY: &str = "the-key-of-the-api-0123456789";
pub static DESCRIPTION: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../../src/serve/api/openapi.json")).unwrap());

#[derive(Clone)]
pub struct Client {
    pub origin: String,
    headers: HeaderMap,
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

pub struct Events(reqwest::Response, Vec<u8>);

/// With more lines for `.env`.
pub async fn start(variables: &[(&str, &str)]) -> (World, Client) {
    let mut world = World::stopped().await;
    for (name, value) in [("API_SERVER_KEY", KEY), ("API_SERVER_PORT", "0")].iter().chain(variables) {
        world.home.set_env(name, value);
    }
    world.daemon.start().await;
    let client = Client::of(&world).await;
    (world, client)
}

impl Client {
    /// Of the latest run.
    pub async fn of(world: &World) -> Self {
        let origin = eventually("the API's port", async || {
            let log = world.daemon.log();
            let address =
                log.rsplit_once(" starts in ")?.1.rsplit_once("for the API on ")?.1.split_once('\n')?.0;
            Some(format!("http://{address}"))
        });
        Self { origin: origin.await, headers: HeaderMap::new() }
            .with("authorization", &format!("Bearer {KEY}"))
    }

    pub fn with(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(name, value.parse().unwrap());
        client
    }

    /// `route` is a method and a path. A null body is left out.
    async fn send(&self, route: &str, body: Value) -> reqwest::Response {
        let (method, path) = route.split_once(' ').unwrap();
        let client = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).build().unwrap();
        let request = client.request(method.parse().unwrap(), format!("{}{path}", self.origin));
        let request = if body.is_null() { request } else { request.json(&body) };
        in_time(route, request.headers(self.headers.clone()).send()).await.unwrap()
    }

    pub async fn ask(&self, route: &str, body: Value) -> Answer {
        let response = self.send(route, body).await;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = in_time(route, response.text()).await.unwrap();
        if let (Some(operation), Ok(body)) = (operation(route), serde_json::from_str(&text)) {
            let described = match status {
                400.. => resolve(&operation["responses"]["default"]),
                _ => &operation["responses"][status.to_string()],
            };
            let schema = &described["content"]["application/json"]["schema"];
            assert!(schema.is_object(), "{route}: {status} is not described");
            conforms(&body, schema, route);
        }
        Answer { status, headers, text }
    }

    pub async fn get(&self, path: &str) -> Value {
        self.ask(&format!("GET {path}"), Value::Null).await.is(200)
    }

    pub async fn stream(&self, route: &str, body: Value) -> Events {
        let response = self.send(route, body).await;
        assert_eq!(response.status(), 200, "{:?}", response.text().await);
        Events(response, Vec::new())
    }
}

impl Answer {
    #[track_caller]
    pub fn is(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, status: u16, code: &str) -> String {
        let error = &self.is(status)["error"];
        assert_eq!(error["code"], code, "{}", self.text);
        error["message"].as_str().unwrap().to_owned()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

impl Events {
    /// Its data, with its name under `event`.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            let Some(end) = self.1.windows(2).position(|pair| pair == b"\n\n") else {
                self.1.extend(in_time("the next event", self.0.chunk()).await.unwrap()?);
                continue;
            };
            let block = String::from_utf8(self.1.drain(..end + 2).collect()).unwrap();
            let field = |name: &str| block.lines().find_map(|line| line.strip_prefix(name));
            if let Some(Ok(mut data)) = field("data: ").map(serde_json::from_str::<Value>) {
                field("event: ").into_iter().for_each(|name| data["event"] = name.into());
                return Some(data);
            }
        }
    }

    pub async fn up_to(&mut self, name: &str) -> Value {
        let mut passed = Vec::new();
        while let Some(event) = self.next().await {
            if event["event"] == name {
                return event;
            }
            passed.push(event);
        }
        panic!("the stream ended without {name}: {passed:#?}");
    }

    pub async fn rest(mut self) -> Vec<Value> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            events.push(event);
        }
        events
    }
}

fn operation(route: &str) -> Option<&'static Value> {
    let (method, path) = route.split('?').next()?.split_once(' ')?;
    let matches = |pattern: &str| {
        pattern.split('/').count() == path.split('/').count()
            && pattern
                .split('/')
                .zip(path.split('/'))
                .all(|(wanted, given)| wanted == given || wanted == "{id}")
    };
    DESCRIPTION["paths"]
        .as_object()?
        .iter()
        .find(|(pattern, _)| matches(pattern))?
        .1
        .get(method.to_lowercase())
}

fn resolve(value: &'static Value) -> &'static Value {
    value["$ref"].as_str().map_or(value, |target| DESCRIPTION.pointer(&target[1..]).unwrap())
}

/// Knows the keywords that the description uses for answers.
fn conforms(value: &Value, schema: &'static Value, place: &str) {
    let schema = resolve(schema);
    let kinds: &[&str] = match value {
        Value::Null => &["null"],
        Value::Bool(_) => &["boolean"],
        Value::Number(number) if number.is_f64() => &["number"],
        Value::Number(_) => &["number", "integer"],
        Value::String(_) => &["string"],
        Value::Array(_) => &["array"],
        Value::Object(_) => &["object"],
    };
    let fits = match schema["enum"].as_array() {
        Some(choices) => choices.contains(value),
        None => kinds.iter().any(|kind| schema["type"].to_string().contains(kind)),
    };
    assert!(fits, "{place}: {value} is not {schema}");
    for name in schema["required"].as_array().into_iter().flatten() {
        assert!(value.get(name.as_str().unwrap()).is_some(), "{place}: {name} is missing from {value}");
    }
    for (name, schema) in schema["properties"].as_object().into_iter().flatten() {
        value.get(name).into_iter().for_each(|field| conforms(field, schema, &format!("{place} .{name}")));
    }
    value.as_array().into_iter().flatten().for_each(|item| conforms(item, &schema["items"], place));
}
