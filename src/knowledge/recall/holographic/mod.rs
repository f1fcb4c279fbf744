//! `holographic`: facts in `petasos.db`, found by their words and, with an embeddings server, by their meaning.

#[cfg(test)]
mod benchmark;
mod ranking;
#[cfg(test)]
mod tests;
mod tools;
mod vectors;

use std::sync::Arc;

use async_trait::async_trait;
use chrono::Utc;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{MemoryWrite, Occasion, Provider, RecallError, Said};
use crate::config::Config;
use crate::domain::{Scope, ToolSpec, text};
use crate::knowledge::scan;
use crate::model::Embedder;
use crate::store::{Fact, FactFilter, FactId, MOST_FACTS, Store, StoredFact, fact_words};
use ranking::{Meaning, Ranking, share};

const SECTION: &str = "plugins.hermes-memory-store";
const PROMPT: &str = "You have a fact store with room for far more than your memory. Save lasting details about \
    people, projects and decisions with fact_store, one self-contained sentence each. Facts that match a message \
    are shown with it; search before you say that you do not know.";
const PREFETCHED: u32 = 5;
/// In characters.
const LONGEST_FACT: usize = 4000;
const LONGEST_EXTRACT: usize = 400;
/// In characters. Small embedding models take 512 tokens.
const LONGEST_EMBEDDED: usize = 1000;
const BATCH: u32 = 32;
/// After one turn, so that a large import does not hold up the queue.
const MOST_BATCHES: usize = 8;

/// The words that mark a sentence as worth keeping, by category.
const CUES: [(&str, &str); 2] = [
    (
        "user_pref",
        "i prefer,i like,i love,i use,i want,i need,i always,i never,i usually,my favorite,my favourite,my preferred,my default",
    ),
    ("project", "we decided,we agreed,we chose,the project uses,the project needs,the project requires"),
];

struct Holographic {
    store: Store,
    ranking: Ranking,
    embedder: Option<Embedder>,
    /// Of the last call to it.
    embedder_failure: Mutex<Option<String>>,
    default_trust: f64,
    least_trust: f64,
    extracts: bool,
}

pub(super) fn build(config: &Config, store: &Store) -> Arc<dyn Provider> {
    Arc::new(Holographic::new(config, store))
}

impl Holographic {
    fn new(config: &Config, store: &Store) -> Self {
        let node = config.node(SECTION);
        if node.get::<String>("db_path").is_some() {
            node.warn("db_path", "is ignored: facts are kept in petasos.db");
        }
        Self {
            store: store.clone(),
            ranking: Ranking::at(&node),
            embedder: Embedder::at(config, &format!("{SECTION}.embeddings")),
            embedder_failure: Mutex::default(),
            default_trust: share(&node, "default_trust", 0.5),
            least_trust: share(&node, "min_trust_threshold", 0.3),
            extracts: node.get("auto_extract").unwrap_or(false),
        }
    }

    fn fact(&self, content: &str, category: &str) -> Result<Fact, RecallError> {
        Ok(Fact {
            content: checked(content)?,
            category: category.to_owned(),
            tags: String::new(),
            trust: self.default_trust,
            helpful_count: 0,
            created_at: Utc::now(),
            updated_at: Utc::now(),
        })
    }

    async fn add(&self, scope: &Scope, fact: Fact, mirrored: bool) -> Result<FactId, RecallError> {
        let scope = scope.clone();
        let id = self.store.call(move |store| store.add_fact(&scope, &fact, mirrored)).await?;
        id.ok_or_else(|| {
            RecallError::Refused(format!("the store is full at {MOST_FACTS} facts: remove some first"))
        })
    }

    /// By words alone while the embeddings server fails.
    async fn search(
        &self,
        filter: FactFilter,
        query: &str,
        limit: u32,
    ) -> Result<Vec<StoredFact>, RecallError> {
        let mut meaning = None;
        if let Some(embedder) = &self.embedder {
            let vector = self.embed(embedder, [query]).await.ok().and_then(|mut vectors| vectors.pop());
            meaning = vector.map(|vector| Meaning { model: embedder.model.clone(), vector });
        }
        let (ranking, query) = (self.ranking, query.to_owned());
        Ok(self
            .store
            .call(move |store| ranking.search(store, &filter, &query, meaning.as_ref(), limit))
            .await?)
    }

    async fn embed(
        &self,
        embedder: &Embedder,
        texts: impl IntoIterator<Item = &str>,
    ) -> Result<Vec<Vec<u8>>, RecallError> {
        let texts: Vec<String> =
            texts.into_iter().map(|text| text::shorten(text, LONGEST_EMBEDDED).into()).collect();
        let outcome = embedder.embed(&texts).await;
        *self.embedder_failure.lock() = outcome.as_ref().err().cloned();
        let vectors = outcome.map_err(|problem| RecallError::Failed(format!("embeddings: {problem}")))?;
        Ok(vectors.iter().map(|vector| vectors::packed(vector)).collect())
    }

    /// Embeds facts that are new, reworded, or embedded by another model.
    async fn catch_up(&self, scope: &Scope) -> Result<(), RecallError> {
        let Some(embedder) = &self.embedder else { return Ok(()) };
        let mut size = BATCH;
        for _ in 0..MOST_BATCHES {
            let (owner, model) = (scope.clone(), embedder.model.clone());
            let facts = self.store.call(move |store| store.facts_to_embed(&owner, &model, size)).await?;
            let texts: Vec<&str> = facts.iter().map(|stored| stored.fact.content.as_str()).collect();
            if texts.is_empty() {
                break;
            }
            match self.embed(embedder, texts).await {
                Ok(vectors) => {
                    let (owner, model) = (scope.clone(), embedder.model.clone());
                    let facts: Vec<_> = facts.into_iter().zip(vectors).collect();
                    self.store.call(move |store| store.embed_facts(&owner, &model, &facts)).await?;
                }
                // The server may refuse only one of them, or so many at once.
                Err(_) if facts.len() > 1 => size = 1,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Keeps the sentences in which people state a preference or a decision.
    async fn extract(&self, scope: &Scope, transcript: &[Said]) -> Result<(), RecallError> {
        let written = transcript.iter().filter(|said| self.extracts && said.by_user);
        let sentences =
            written.flat_map(|said| said.text.lines()).flat_map(|line| line.split_inclusive(". "));
        let facts: Vec<Fact> = sentences
            .filter(|sentence| !sentence.trim_end().ends_with('?'))
            .filter_map(|sentence| {
                let words = format!(" {} ", fact_words(sentence).join(" "));
                let has_cue = |cues: &str| cues.split(',').any(|cue| words.contains(&format!(" {cue} ")));
                let (category, _) = CUES.iter().find(|(_, cues)| has_cue(cues))?;
                self.fact(&text::one_line(sentence, LONGEST_EXTRACT), category).ok()
            })
            .collect();
        for fact in facts {
            self.add(scope, fact, false).await?;
        }
        Ok(())
    }
}

fn checked(content: &str) -> Result<String, RecallError> {
    let (content, refuse) = (content.trim(), |reason| Err(RecallError::Refused(reason)));
    match content.chars().count() {
        0 => refuse("`content` is empty".to_owned()),
        length if length > LONGEST_FACT => {
            refuse(format!("a fact has at most {LONGEST_FACT} characters: split it"))
        }
        _ => match scan(content) {
            Ok(()) => Ok(content.to_owned()),
            Err(threat) => refuse(format!("nothing was saved: {threat}")),
        },
    }
}

#[async_trait]
impl Provider for Holographic {
    fn trouble(&self) -> Option<String> {
        let failure = self.embedder_failure.lock();
        failure
            .as_ref()
            .map(|problem| format!("facts are found by their words alone, since embeddings fail: {problem}"))
    }

    fn prompt_block(&self, _: &Scope) -> String {
        PROMPT.to_owned()
    }

    async fn prefetch(&self, occasion: &Occasion, query: &str) -> Result<Vec<String>, RecallError> {
        let filter =
            FactFilter { scope: occasion.scope.clone(), category: None, least_trust: self.least_trust };
        let found = self.search(filter, query, PREFETCHED).await?.into_iter();
        let note = |StoredFact { id, fact }| {
            format!("{} (fact {}, {})", fact.content, id.0, fact.created_at.date_naive())
        };
        Ok(found.map(note).collect())
    }

    async fn sync_turn(&self, occasion: &Occasion, _: &str, _: &str) -> Result<(), RecallError> {
        self.catch_up(&occasion.scope).await
    }

    async fn before_compression(&self, occasion: &Occasion, leaving: &[Said]) -> Result<(), RecallError> {
        self.extract(&occasion.scope, leaving).await
    }

    async fn session_ended(&self, occasion: &Occasion, transcript: &[Said]) -> Result<(), RecallError> {
        self.extract(&occasion.scope, transcript).await?;
        self.catch_up(&occasion.scope).await
    }

    async fn memory_written(&self, occasion: &Occasion, write: &MemoryWrite) -> Result<(), RecallError> {
        if let Some(old) = write.old.clone() {
            let scope = occasion.scope.clone();
            self.store.call(move |store| store.remove_mirrored_fact(&scope, old.trim())).await?;
        }
        if let Some(new) = &write.new {
            let fact = self.fact(new, if write.about_user { "user_pref" } else { "general" })?;
            self.add(&occasion.scope, fact, true).await?;
        }
        Ok(())
    }

    fn tools(&self) -> Vec<ToolSpec> {
        tools::specs()
    }

    async fn call_tool(
        &self,
        occasion: &Occasion,
        name: &str,
        arguments: Value,
    ) -> Result<String, RecallError> {
        let result = match name {
            tools::FEEDBACK => self.feedback(&occasion.scope, serde_json::from_value(arguments)?).await,
            _ => self.act(&occasion.scope, serde_json::from_value(arguments)?).await,
        };
        Ok(result?.to_string())
    }

    async fn check(&self) -> Result<String, RecallError> {
        let count = self.store.call(|store| store.count_facts(&Scope::owner())).await?;
        let Some(embedder) = &self.embedder else { return Ok(format!("the owner has {count} facts")) };
        self.embed(embedder, ["Hello"]).await?;
        Ok(format!("the owner has {count} facts, and {} embeds", embedder.model))
    }

    async fn export(&self, scope: &Scope) -> Result<Value, RecallError> {
        let filter = FactFilter { scope: scope.clone(), category: None, least_trust: 0.0 };
        Ok(json!({"facts": self.store.call(move |store| store.facts(&filter, u32::MAX)).await?}))
    }

    async fn erase(&self, scope: &Scope) -> Result<(), RecallError> {
        let scope = scope.clone();
        Ok(self.store.call(move |store| store.erase_facts(&scope)).await?)
    }
}
