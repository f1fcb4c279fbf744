//! Honcho, over its v3 API.
//!
//! Each scope has a workspace. A peer would not be enough: Honcho cannot delete one, and what it learns
//! about the agent's own peer would carry one person's words to the next.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::service::{Address, Call, Service};
use super::settings::Settings;
use super::{BySession, given, honcho_tools, items};
use crate::config::Config;
use crate::domain::{Scope, ToolSpec, text};
use crate::knowledge::recall::{MemoryWrite, Occasion, Provider, RecallError};
use crate::store::Store;

pub(super) const LEVELS: &[&str] = &["minimal", "low", "medium", "high", "max"];
/// In characters. The first two are the service's limits.
const LONGEST_MESSAGE: f64 = 25_000.0;
const LONGEST_QUESTION: usize = 9_999;
const LONGEST_QUERY: usize = 500;
const MOST_MESSAGES: usize = 100;
const MOST_QUESTIONS: usize = 16;

/// Bounds the insights that are under way. Past it, a turn goes without one.
static REASONING: Semaphore = Semaphore::const_new(MOST_QUESTIONS);

#[derive(Clone)]
pub(super) struct Honcho {
    pub(super) service: Arc<Service>,
    /// The owner's, and the start of every other.
    workspace: String,
    owner_peer: String,
    agent_peer: String,
    mode: &'static str,
    saves: bool,
    /// How the user's peer and the agent's observe.
    observation: [Value; 2],
    context_every: u32,
    context_size: usize,
    insight_every: u32,
    insight_size: usize,
    message_size: usize,
    pub(super) level: &'static str,
    pub(super) model_picks_level: bool,
    turns: Arc<BySession<u32>>,
    /// Honcho's reasoning takes seconds, so it is asked for after one turn and shown with the next.
    insights: Arc<BySession<Option<String>>>,
}

/// What Honcho calls an occasion's scope, conversation and speaker.
pub(super) struct Place {
    pub(super) workspace: String,
    pub(super) session: String,
    /// Whom a question is about.
    pub(super) subject: String,
    /// Whose view of the subject is asked for.
    pub(super) observer: String,
    user: String,
}

pub(in crate::knowledge::recall) fn build(config: &Config, store: &Store) -> Arc<dyn Provider> {
    let mut file = Settings::read(config, "honcho.json");
    let host =
        |joint| config.home().profile().map_or("hermes".to_owned(), |name| format!("hermes{joint}{name}"));
    let (host, older_host) = (host('_'), host('.'));
    file.prefer_host(&[&host, &older_host]);
    let is_unified = file.choice("observationMode", &["directional", "unified"]) == Some("unified");
    let observation = file.value("observation");
    let observes = |peer: &str, me: bool, others: bool| {
        let flag = |key: &str, usual| observation[peer][key].as_bool().unwrap_or(usual);
        json!({"observe_me": flag("observeMe", me), "observe_others": flag("observeOthers", others)})
    };
    let is_local = file.choice("environment", &["production", "local"]) == Some("local");
    let own_url = file.url("baseUrl").or(file.url("base_url")).or(config.var("HONCHO_BASE_URL"));
    let is_off = file.flag("enabled") == Some(false);
    let is_once = file.choice("injectionFrequency", &["every-turn", "first-turn"]) == Some("first-turn");
    let context_every = file.number("contextCadence", 1.0..=1e6).unwrap_or(1.0) as u32;
    Arc::new(Honcho {
        workspace: id(&file.text("workspace").unwrap_or(host.clone())),
        owner_peer: id(&file.text("peerName").unwrap_or("user".to_owned())),
        agent_peer: id(&file.text("aiPeer").unwrap_or(host)),
        mode: file.choice("recallMode", &["hybrid", "context", "tools", "auto"]).unwrap_or("hybrid"),
        saves: file.flag("saveMessages").unwrap_or(true),
        observation: [observes("user", true, !is_unified), observes("ai", !is_unified, true)],
        context_every: if is_once { u32::MAX } else { context_every },
        context_size: file.number("contextTokens", 1.0..=1e5).unwrap_or(2000.0) as usize * 4,
        insight_every: file.number("dialecticCadence", 0.0..=1e6).unwrap_or(1.0) as u32,
        insight_size: file.number("dialecticMaxChars", 1.0..=1e4).unwrap_or(600.0) as usize,
        message_size: file.number("messageMaxChars", 100.0..=LONGEST_MESSAGE).unwrap_or(LONGEST_MESSAGE)
            as usize,
        level: file.choice("dialecticReasoningLevel", LEVELS).unwrap_or("low"),
        model_picks_level: file.flag("dialecticDynamic").unwrap_or(true),
        turns: Arc::default(),
        insights: Arc::default(),
        service: Arc::new(Service::new(
            config,
            store,
            Address {
                name: "Honcho",
                key_variable: "HONCHO_API_KEY",
                key: file.text("apiKey").map(Into::into).or(config.var("HONCHO_API_KEY")),
                own_url: own_url
                    .or("http://localhost:8000".parse().ok().filter(|_| is_local))
                    .map(without_version),
                hosted: "https://api.honcho.dev",
                timeout: Duration::from_secs_f64(file.number("timeout", 1.0..=300.0).unwrap_or(30.0)),
                problem: file
                    .finish(config)
                    .or(is_off.then(|| "set enabled to true in honcho.json".to_owned())),
            },
        )),
    })
}

fn without_version(mut url: url::Url) -> url::Url {
    let path = url.path().trim_end_matches('/').trim_end_matches("/v3").to_owned();
    url.set_path(&path);
    url
}

/// In the characters that Honcho allows.
pub(super) fn id(written: &str) -> String {
    written.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-")
}

pub(super) fn call<'a>(method: Method, workspace: &'a str, path: &[&'a str]) -> Call<'a> {
    Call::new(method, &[&["v3", "workspaces", workspace], path].concat())
}

impl Place {
    pub(super) fn view(&self) -> Value {
        json!({"observer_id": self.observer, "observed_id": self.subject})
    }

    /// The subject, unless it is its own observer.
    pub(super) fn target(&self) -> Option<&str> {
        (self.observer != self.subject).then_some(&self.subject)
    }

    pub(super) fn of_observer<'a>(&'a self, method: Method, what: &'a str) -> Call<'a> {
        let call = call(method, &self.workspace, &["peers", &self.observer, what]);
        self.target().into_iter().fold(call, |call, target| call.query("target", target))
    }
}

impl Honcho {
    async fn workspace(&self, scope: &Scope) -> Result<String, RecallError> {
        if *scope == Scope::owner() {
            return Ok(self.workspace.clone());
        }
        Ok(format!("{}-{}", self.workspace, self.service.alias(scope.as_str()).await?))
    }

    pub(super) async fn place(&self, occasion: &Occasion, about_agent: bool) -> Result<Place, RecallError> {
        let Occasion { scope, session, speaker } = occasion;
        let user = match scope {
            _ if *scope == Scope::owner() => self.owner_peer.clone(),
            _ if scope.is_group() => self.service.alias(&format!("{scope} {}", speaker.handle())).await?,
            _ => "user".to_owned(),
        };
        let agent_observes = about_agent || self.observation[1]["observe_others"] == true;
        Ok(Place {
            workspace: self.workspace(scope).await?,
            session: self.service.alias(session.as_str()).await?,
            subject: if about_agent { &self.agent_peer } else { &user }.clone(),
            observer: if agent_observes { &self.agent_peer } else { &user }.clone(),
            user,
        })
    }

    /// Creates what is missing. It is not remembered, since another process may erase the scope.
    pub(super) async fn prepare(&self, place: &Place) -> Result<(), RecallError> {
        self.service
            .send(Call::new(Method::POST, &["v3", "workspaces"]).body(json!({"id": place.workspace})))
            .await?;
        let peers = json!({&place.user: self.observation[0], &self.agent_peer: self.observation[1]});
        let session = call(Method::POST, &place.workspace, &["sessions"])
            .body(json!({"id": place.session, "peers": peers}));
        self.service.send(session).await.map(drop)
    }

    /// The subject's card, and then what has been concluded about it.
    pub(super) async fn context(&self, place: &Place, query: &str) -> Result<Vec<String>, RecallError> {
        let mut call = place.of_observer(Method::GET, "context");
        if !query.trim().is_empty() {
            call = call.query("search_query", text::shorten(&self.service.masked(query), LONGEST_QUERY));
        }
        let context = self.service.look_up(call).await?.unwrap_or_default();
        let concluded = given(&context["representation"]).unwrap_or_default().lines().map(str::trim);
        let facts = concluded.filter(|line| !line.is_empty() && !line.starts_with('#'));
        Ok(items(&context["peer_card"]).iter().filter_map(given).chain(facts).map(str::to_owned).collect())
    }

    pub(super) async fn reason(
        &self,
        place: &Place,
        question: &str,
        level: &str,
    ) -> Result<Option<String>, RecallError> {
        let question = self.service.masked(question);
        let question = text::shorten(&question, LONGEST_QUESTION);
        let body =
            json!({"query": question, "target": place.target(), "reasoning_level": level, "stream": false});
        let answer = self
            .service
            .look_up(call(Method::POST, &place.workspace, &["peers", &place.observer, "chat"]).body(body));
        Ok(given(&answer.await?.unwrap_or_default()["content"]).map(str::to_owned))
    }

    pub(super) async fn conclude(&self, place: &Place, content: &str) -> Result<(), RecallError> {
        self.prepare(place).await?;
        let mut conclusion = place.view();
        conclusion["content"] = json!(content);
        let call =
            call(Method::POST, &place.workspace, &["conclusions"]).body(json!({"conclusions": [conclusion]}));
        self.service.send(call).await.map(drop)
    }

    pub(super) async fn conclusions_like(&self, place: &Place, query: &str) -> Result<Value, RecallError> {
        let body = json!({"query": query, "top_k": 20, "filters": place.view()});
        let call = call(Method::POST, &place.workspace, &["conclusions", "query"]).body(body);
        Ok(self.service.look_up(call).await?.unwrap_or_default())
    }

    async fn list(&self, workspace: &str, path: &[&str], filters: Value) -> Result<Vec<Value>, RecallError> {
        let page_of = |page| {
            call(Method::POST, workspace, path)
                .query("page", page)
                .query("size", 100)
                .body(json!({"filters": filters}))
        };
        match self.service.every(page_of, ["/items", "/pages"]).await? {
            Some(all) => Ok(all),
            // A wrong address answers 404 too, and must not pass for "nothing is held".
            None => self.check().await.map(|_| Vec::new()),
        }
    }

    /// The scope's sessions and conclusions. Other programs may use the owner's workspace too.
    async fn holdings(&self, scope: &Scope, workspace: &str) -> Result<[Vec<Value>; 2], RecallError> {
        let (sessions, about): (&[&str], _) = match *scope == Scope::owner() {
            true => (&["peers", &self.owner_peer, "sessions"], json!({"observed_id": self.owner_peer})),
            false => (&["sessions", "list"], Value::Null),
        };
        Ok([
            self.list(workspace, sessions, Value::Null).await?,
            self.list(workspace, &["conclusions", "list"], about).await?,
        ])
    }

    async fn delete_each(
        &self,
        workspace: &str,
        kind: &str,
        entries: impl IntoIterator<Item = &Value>,
    ) -> Result<(), RecallError> {
        let ids: Vec<&str> = entries.into_iter().filter_map(|entry| given(&entry["id"])).collect();
        for id in ids {
            self.service.look_up(call(Method::DELETE, workspace, &[kind, id])).await?;
        }
        Ok(())
    }

    /// The subject as the agent sees it, and as it sees itself.
    fn views(&self, workspace: &str, subject: &str) -> [Place; 2] {
        [self.agent_peer.as_str(), subject].map(|observer| Place {
            workspace: workspace.to_owned(),
            session: String::new(),
            subject: subject.to_owned(),
            observer: observer.to_owned(),
            user: subject.to_owned(),
        })
    }

    async fn save(&self, place: &Place, asked: &str, answer: &str) -> Result<(), RecallError> {
        self.prepare(place).await?;
        let mut messages = Vec::new();
        for (peer, said) in [(&place.user, asked), (&self.agent_peer, answer)] {
            let said: Vec<char> = self.service.masked(said.trim()).chars().collect();
            messages.extend(
                said.chunks(self.message_size)
                    .map(|part| json!({"peer_id": peer, "content": String::from_iter(part)})),
            );
        }
        for batch in messages.chunks(MOST_MESSAGES) {
            let call = call(Method::POST, &place.workspace, &["sessions", &place.session, "messages"]);
            self.service.send(call.body(json!({"messages": batch}))).await?;
        }
        Ok(())
    }

    async fn keep_insight(self, place: Place, asked: String) {
        let Ok(_place) = REASONING.try_acquire() else {
            tracing::warn!("Honcho is not asked about this turn: {MOST_QUESTIONS} questions are still open");
            return;
        };
        let question = format!(
            "In a few sentences: what about this person would help most in a conversation that last touched on this?\n{asked}"
        );
        match self.reason(&place, &question, self.level).await {
            Ok(insight) => self.insights.with(&(place.session + &place.user), |kept| {
                *kept = insight.map(|insight| text::one_line(&insight, self.insight_size));
            }),
            Err(error) => tracing::warn!("{error}"),
        }
    }
}

#[async_trait]
impl Provider for Honcho {
    fn missing(&self) -> Option<String> {
        self.service.missing()
    }

    fn prompt_block(&self, _scope: &Scope) -> String {
        let tools = if self.mode == "context" { "" } else { " The honcho_ tools ask and correct it." };
        format!("Honcho learns about the user from your conversations.{tools}")
    }

    fn cadence(&self) -> u32 {
        (self.mode != "tools").into()
    }

    async fn prefetch(&self, occasion: &Occasion, query: &str) -> Result<Vec<String>, RecallError> {
        let place = self.place(occasion, false).await?;
        let speaker = format!("{}{}", place.session, place.user);
        let is_due = self.turns.is_due(&speaker, self.context_every);
        let mut notes = if is_due { self.context(&place, query).await? } else { Vec::new() };
        let mut size = 0;
        notes.retain(|note| {
            size += note.chars().count();
            size <= self.context_size
        });
        Ok(self.insights.with(&speaker, Option::take).into_iter().chain(notes).collect())
    }

    async fn sync_turn(&self, occasion: &Occasion, asked: &str, answer: &str) -> Result<(), RecallError> {
        let place = self.place(occasion, false).await?;
        if self.saves {
            self.save(&place, asked, answer).await?;
        }
        if self.mode != "tools" && self.turns.is_due(&place.session, self.insight_every) {
            tokio::spawn(self.clone().keep_insight(place, asked.to_owned()));
        }
        Ok(())
    }

    async fn memory_written(&self, occasion: &Occasion, write: &MemoryWrite) -> Result<(), RecallError> {
        if !write.about_user {
            return Ok(());
        }
        let place = self.place(occasion, false).await?;
        if let Some(old) = &write.old {
            let similar = self.conclusions_like(&place, old).await?;
            let same: Vec<&Value> =
                items(&similar).iter().filter(|conclusion| conclusion["content"] == **old).collect();
            self.delete_each(&place.workspace, "conclusions", same).await?;
        }
        match &write.new {
            Some(new) => self.conclude(&place, new).await,
            None => Ok(()),
        }
    }

    fn tools(&self) -> Vec<ToolSpec> {
        if self.mode == "context" { Vec::new() } else { honcho_tools::specs() }
    }

    async fn call_tool(
        &self,
        occasion: &Occasion,
        name: &str,
        arguments: Value,
    ) -> Result<String, RecallError> {
        self.run_tool(occasion, name, &arguments).await
    }

    async fn check(&self) -> Result<String, RecallError> {
        self.service
            .send(Call::new(Method::POST, &["v3", "workspaces", "list"]).query("size", 1).body(json!({})))
            .await?;
        Ok(format!("connected; the owner's workspace is {}", self.workspace))
    }

    async fn export(&self, scope: &Scope) -> Result<Value, RecallError> {
        let workspace = self.workspace(scope).await?;
        let [sessions, conclusions] = self.holdings(scope, &workspace).await?;
        let (mut messages, mut cards) = (Vec::new(), Vec::new());
        for session in &sessions {
            let path = ["sessions", given(&session["id"]).unwrap_or_default(), "messages", "list"];
            messages.extend(self.list(&workspace, &path, Value::Null).await?);
        }
        let peers = match *scope == Scope::owner() {
            true => vec![json!({"id": self.owner_peer})],
            false => self.list(&workspace, &["peers", "list"], Value::Null).await?,
        };
        for peer in &peers {
            for view in self.views(&workspace, given(&peer["id"]).unwrap_or_default()) {
                let card =
                    self.service.look_up(view.of_observer(Method::GET, "card")).await?.unwrap_or_default();
                cards.extend_from_slice(items(&card["peer_card"]));
            }
        }
        Ok(json!({"workspace": workspace, "messages": messages, "conclusions": conclusions, "cards": cards}))
    }

    async fn erase(&self, scope: &Scope) -> Result<(), RecallError> {
        let workspace = self.workspace(scope).await?;
        let [sessions, conclusions] = self.holdings(scope, &workspace).await?;
        // Honcho refuses to delete a workspace that has sessions.
        self.delete_each(&workspace, "sessions", &sessions).await?;
        if *scope != Scope::owner() {
            return self.service.look_up(call(Method::DELETE, &workspace, &[])).await.map(drop);
        }
        self.delete_each(&workspace, "conclusions", &conclusions).await?;
        for view in self.views(&workspace, &self.owner_peer) {
            self.service
                .look_up(view.of_observer(Method::PUT, "card").body(json!({"peer_card": []})))
                .await?;
        }
        Ok(())
    }
}
