//! Supermemory, over its v5 API. Each scope has a namespace, which Hermes calls a container.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use secrecy::SecretString;
use serde_json::{Value, json};

use super::service::{Address, Call, Service};
use super::settings::Settings;
use super::{BySession, given, items, listed, spec};
use crate::config::Config;
use crate::domain::{Scope, ToolSpec, text};
use crate::knowledge::recall::{MemoryWrite, Occasion, Provider, RecallError};
use crate::store::Store;

/// In characters.
const LONGEST_CONTEXT: usize = 1500;
const LONGEST_QUERY: usize = 1000;
const CONTEXT: &str = "Chats between people and their assistant. Keep what will still matter in a month: who they are, \
                       what they prefer, their routines, projects and decisions. Leave out passing requests.";
const SMALL_TALK: &[&str] =
    &["ok", "okay", "thanks", "thank you", "thx", "got it", "sure", "yes", "no", "yep", "nope"];

struct Supermemory {
    service: Service,
    /// The owner's, and the start of every other.
    container: String,
    /// More containers, for the owner alone.
    custom: Vec<String>,
    custom_instructions: String,
    recalls: bool,
    captures: bool,
    captures_small_talk: bool,
    most_results: usize,
    profile_every: u32,
    search_mode: &'static str,
    context: String,
    prefetches: BySession<u32>,
}

pub(in crate::knowledge::recall) fn build(config: &Config, store: &Store) -> Arc<dyn Provider> {
    let mut file = Settings::read(config, "supermemory.json");
    let container =
        config.var("SUPERMEMORY_CONTAINER_TAG").or(file.text("container_tag")).unwrap_or_default();
    let custom = file.value("custom_containers");
    let has_custom = file.flag("enable_custom_container_tags").unwrap_or(false);
    let context = file.text("entity_context").unwrap_or_else(|| CONTEXT.to_owned());
    Arc::new(Supermemory {
        container: tag(&container.replace("{identity}", config.home().profile().unwrap_or("default"))),
        custom: items(&custom).iter().filter_map(given).map(tag).filter(|_| has_custom).collect(),
        custom_instructions: file.text("custom_container_instructions").unwrap_or_default(),
        recalls: file.flag("auto_recall").unwrap_or(true),
        captures: file.flag("auto_capture").unwrap_or(true),
        captures_small_talk: file.choice("capture_mode", &["all", "everything"]) == Some("everything"),
        most_results: file.number("max_recall_results", 1.0..=20.0).unwrap_or(10.0) as usize,
        profile_every: file.number("profile_frequency", 1.0..=500.0).unwrap_or(50.0) as u32,
        search_mode: match file.choice("search_mode", &["hybrid", "memories", "documents", "chunks"]) {
            Some("documents") => "chunks",
            mode => mode.unwrap_or("hybrid"),
        },
        context: context.chars().take(LONGEST_CONTEXT).collect(),
        prefetches: BySession::default(),
        service: Service::new(
            config,
            store,
            Address {
                name: "Supermemory",
                key_variable: "SUPERMEMORY_API_KEY",
                key: config.var::<SecretString>("SUPERMEMORY_API_KEY"),
                own_url: file.url("base_url").or(config.var("SUPERMEMORY_BASE_URL")),
                hosted: "https://api.supermemory.ai",
                timeout: Duration::from_secs_f64(file.number("api_timeout", 0.5..=15.0).unwrap_or(5.0)),
                problem: file.finish(config),
            },
        ),
    })
}

/// Spelt as Hermes spells it, so that the owner's memories are found again.
fn tag(written: &str) -> String {
    let words: Vec<&str> =
        written.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "hermes".to_owned() } else { words.join("_") }
}

fn text_of(result: &Value) -> Option<&str> {
    given(&result["memory"]).or(given(&result["chunk"]))
}

impl Supermemory {
    async fn namespace(&self, scope: &Scope) -> Result<String, RecallError> {
        if *scope == Scope::owner() {
            return Ok(self.container.clone());
        }
        Ok(format!("{}_{}", self.container, self.service.alias(scope.as_str()).await?))
    }

    async fn add(&self, namespace: &str, mut document: Value) -> Result<(), RecallError> {
        document["supportingContext"] = json!(self.context);
        self.service
            .send(Call::new(Method::POST, &["ns", namespace, "document"]).body(document))
            .await
            .map(drop)
    }

    async fn search(
        &self,
        namespace: &str,
        query: &str,
        limit: usize,
        mode: &str,
    ) -> Result<Vec<Value>, RecallError> {
        let query = self.service.masked(query);
        let body = json!({"query": text::shorten(&query, LONGEST_QUERY), "limit": limit, "searchMode": mode});
        let answer =
            self.service.send(Call::new(Method::POST, &["ns", namespace, "search"]).body(body)).await?;
        Ok(items(&answer["results"]).to_vec())
    }

    async fn profile(&self, namespace: &str) -> Result<Vec<Value>, RecallError> {
        let call = Call::new(Method::POST, &["ns", namespace, "profile"]).body(json!({}));
        let answer = self.service.look_up(call).await?.unwrap_or_default();
        let facts =
            ["static", "dynamic"].map(|kind| items(&answer["profile"][kind]).iter().take(self.most_results));
        Ok(facts.into_iter().flatten().cloned().collect())
    }

    async fn forget(&self, namespace: &str, arguments: &Value) -> Result<String, RecallError> {
        let memory = match (given(&arguments["id"]), given(&arguments["query"])) {
            (Some(id), _) => Some(json!({"id": id})),
            (None, Some(query)) => self.search(namespace, query, 1, "memories").await?.into_iter().next(),
            (None, None) => return Err(RecallError::Refused("give `id` or `query`".to_owned())),
        };
        let unknown =
            || RecallError::Refused("there is no such memory: find it with supermemory_search".to_owned());
        let memory = memory.ok_or_else(unknown)?;
        let call =
            Call::new(Method::DELETE, &["ns", namespace, "memories"]).body(json!({"ids": [memory["id"]]}));
        if self.service.send(call).await?["count"] == 0 {
            return Err(unknown());
        }
        Ok(format!("Forgotten: {}", text_of(&memory).or(given(&memory["id"])).unwrap_or_default()))
    }

    /// One that the model names must be the scope's own, or a custom one in the owner's scope.
    async fn chosen(&self, scope: &Scope, arguments: &Value) -> Result<String, RecallError> {
        match given(&arguments["container_tag"]).map(tag) {
            Some(named) if *scope == Scope::owner() && self.custom.contains(&named) => Ok(named),
            Some(named) if named != self.container => Err(RecallError::Refused(
                "that container is not open here: leave `container_tag` out".to_owned(),
            )),
            _ => self.namespace(scope).await,
        }
    }
}

#[async_trait]
impl Provider for Supermemory {
    fn missing(&self) -> Option<String> {
        self.service.missing()
    }

    fn prompt_block(&self, scope: &Scope) -> String {
        let block = "Supermemory holds long-term memory beyond your notes. The supermemory_ tools search and change it.";
        if *scope != Scope::owner() || self.custom.is_empty() {
            return block.to_owned();
        }
        format!("{block} `container_tag` may be: {}. {}", self.custom.join(", "), self.custom_instructions)
    }

    fn cadence(&self) -> u32 {
        self.recalls.into()
    }

    async fn prefetch(&self, occasion: &Occasion, query: &str) -> Result<Vec<String>, RecallError> {
        if query.trim().is_empty() {
            return Ok(Vec::new());
        }
        let namespace = self.namespace(&occasion.scope).await?;
        let is_due = self.prefetches.is_due(occasion.session.as_str(), self.profile_every);
        let profile = async { if is_due { self.profile(&namespace).await } else { Ok(Vec::new()) } };
        let (found, profile) =
            tokio::try_join!(self.search(&namespace, query, self.most_results, self.search_mode), profile)?;
        let profile = profile.iter().filter(|fact| found.iter().all(|result| result["id"] != fact["id"]));
        Ok(found.iter().chain(profile).filter_map(text_of).map(str::to_owned).collect())
    }

    /// A document for each turn, since a buffer that waits for the session's end would not survive a restart.
    async fn sync_turn(&self, occasion: &Occasion, asked: &str, answer: &str) -> Result<(), RecallError> {
        let bare = asked.trim().trim_end_matches(['.', '!']);
        if !self.captures
            || !self.captures_small_talk && SMALL_TALK.iter().any(|words| words.eq_ignore_ascii_case(bare))
        {
            return Ok(());
        }
        let mut metadata = json!({"type": "conversation_turn", "session": self.service.alias(occasion.session.as_str()).await?});
        if occasion.scope.is_group() {
            metadata["speaker"] = json!(
                self.service.alias(&format!("{} {}", occasion.scope, occasion.speaker.handle())).await?
            );
        }
        let document =
            json!({"content": format!("User: {asked}\n\nAssistant: {answer}"), "metadata": metadata});
        self.add(&self.namespace(&occasion.scope).await?, document).await
    }

    /// The entry gives its document's id, so that removing the one removes the other.
    async fn memory_written(&self, occasion: &Occasion, write: &MemoryWrite) -> Result<(), RecallError> {
        let namespace = self.namespace(&occasion.scope).await?;
        let id = |entry: &str| format!("{namespace} {} {entry}", write.about_user);
        if let Some(old) = &write.old {
            let ids = json!({"ids": [self.service.alias(&id(old)).await?]});
            self.service.send(Call::new(Method::DELETE, &["ns", &namespace, "document"]).body(ids)).await?;
        }
        let Some(new) = &write.new else { return Ok(()) };
        let id = self.service.alias(&id(new)).await?;
        self.add(&namespace, json!({"id": id, "content": new, "metadata": {"type": "explicit_memory"}})).await
    }

    fn tools(&self) -> Vec<ToolSpec> {
        let text = json!({"type": "string"});
        let mut tools = vec![
            spec(
                "supermemory_store",
                "Save a lasting fact.",
                &["content"],
                json!({"content": text, "metadata": {"type": "object"}}),
            ),
            spec(
                "supermemory_search",
                "Search long-term memory by meaning.",
                &["query"],
                json!({"query": text, "limit": {"type": "integer"}}),
            ),
            spec(
                "supermemory_forget",
                "Forget a memory, by `id` or as the best match of `query`.",
                &[],
                json!({"id": text, "query": text}),
            ),
            spec("supermemory_profile", "Show what is known about the user.", &[], json!({"query": text})),
        ];
        if !self.custom.is_empty() {
            tools.iter_mut().for_each(|tool| tool.parameters["properties"]["container_tag"] = text.clone());
        }
        tools
    }

    async fn call_tool(
        &self,
        occasion: &Occasion,
        name: &str,
        arguments: Value,
    ) -> Result<String, RecallError> {
        let namespace = self.chosen(&occasion.scope, &arguments).await?;
        let needed = |name: &str| {
            given(&arguments[name]).ok_or_else(|| RecallError::Refused(format!("`{name}` is empty")))
        };
        let limit = arguments["limit"].as_i64().unwrap_or(5).clamp(1, 20) as usize;
        let results = match name {
            "supermemory_store" => {
                let mut metadata = arguments["metadata"].as_object().cloned().unwrap_or_default();
                // The service takes no nested values, and only values are masked.
                metadata.retain(|key, value| {
                    (value.is_string() || value.is_number() || value.is_boolean())
                        && self.service.masked(key) == *key
                });
                self.add(&namespace, json!({"content": needed("content")?, "metadata": metadata})).await?;
                return Ok("Saved. It can take a while to show in searches.".to_owned());
            }
            "supermemory_forget" => return self.forget(&namespace, &arguments).await,
            "supermemory_search" => {
                self.search(&namespace, needed("query")?, limit, self.search_mode).await?
            }
            _ => {
                let mut facts = self.profile(&namespace).await?;
                if let Some(query) = given(&arguments["query"]) {
                    facts.extend(self.search(&namespace, query, limit, self.search_mode).await?);
                }
                facts
            }
        };
        Ok(listed(
            results
                .iter()
                .filter_map(|result| Some(format!("[{}] {}", given(&result["id"])?, text_of(result)?))),
        ))
    }

    async fn check(&self) -> Result<String, RecallError> {
        self.service.send(Call::new(Method::GET, &["ns"]).query("limit", 1)).await?;
        Ok(format!("connected; the owner's container is {}", self.container))
    }

    async fn export(&self, scope: &Scope) -> Result<Value, RecallError> {
        let namespace = self.namespace(scope).await?;
        let mut export = json!({"container": namespace});
        for (kind, include) in [("documents", "content"), ("memories", "forgotten")] {
            let page_of = |page| {
                let call = Call::new(Method::POST, &["ns", &namespace, "list", kind]);
                call.query("page", page).query("limit", 50).body(json!({"include": {include: true}}))
            };
            let all = self.service.every(page_of, [&format!("/{kind}"), "/pagination/totalPages"]).await?;
            export[kind] =
                all.ok_or_else(|| self.service.failed("has no such list. Check its base URL"))?.into();
        }
        Ok(export)
    }

    async fn erase(&self, scope: &Scope) -> Result<(), RecallError> {
        let namespace = self.namespace(scope).await?;
        match self.service.look_up(Call::new(Method::DELETE, &["ns", &namespace])).await? {
            Some(_) => Ok(()),
            // A wrong address answers 404 too, and must not pass for "nothing to erase".
            None => self.check().await.map(drop),
        }
    }
}
