//! `fact_store` and `fact_feedback`, with Hermes's arguments.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Holographic, checked, ranking};
use crate::domain::{Scope, ToolSpec, text};
use crate::knowledge::recall::RecallError;
use crate::store::{Fact, FactFilter, FactId};

pub(super) const FEEDBACK: &str = "fact_feedback";
const MOST_RESULTS: u32 = 50;
const MOST_ENTITIES: usize = 16;
/// In characters, of tags, a category or an entity.
const LONGEST_LABEL: usize = 200;

#[derive(Deserialize)]
pub(super) struct Request {
    action: Action,
    content: Option<String>,
    query: Option<String>,
    entity: Option<String>,
    entities: Option<Vec<String>>,
    fact_id: Option<FactId>,
    category: Option<String>,
    tags: Option<String>,
    trust_delta: Option<f64>,
    min_trust: Option<f64>,
    limit: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Add,
    Search,
    Probe,
    Related,
    Reason,
    Contradict,
    Update,
    Remove,
    List,
}

#[derive(Deserialize)]
pub(super) struct Feedback {
    action: Rating,
    fact_id: FactId,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Rating {
    Helpful,
    Unhelpful,
}

pub(super) fn specs() -> Vec<ToolSpec> {
    let store = ToolSpec {
        name: "fact_store".to_owned(),
        description: "Long-term facts. add `content`; search by `query`; probe: all about an `entity`; related: facts \
            one step from an `entity`; reason: facts that name all `entities`; contradict: pairs that may conflict; \
            update or remove a `fact_id`; list."
            .to_owned(),
        parameters: json!({"type": "object", "required": ["action"], "properties": {
            "action": {"type": "string", "enum": ["add", "search", "probe", "related", "reason", "contradict", "update", "remove", "list"]},
            "content": {"type": "string"},
            "query": {"type": "string"},
            "entity": {"type": "string"},
            "entities": {"type": "array", "items": {"type": "string"}},
            "fact_id": {"type": "integer"},
            "category": {"type": "string", "enum": ["user_pref", "project", "tool", "general"]},
            "tags": {"type": "string", "description": "Other words to find it by, with commas"},
            "trust_delta": {"type": "number"},
            "min_trust": {"type": "number"},
            "limit": {"type": "integer"},
        }}),
    };
    let feedback = ToolSpec {
        name: FEEDBACK.to_owned(),
        description: "Rate a fact that you used, so that good ones rise and wrong ones sink.".to_owned(),
        parameters: json!({"type": "object", "required": ["action", "fact_id"], "properties": {
            "action": {"type": "string", "enum": ["helpful", "unhelpful"]},
            "fact_id": {"type": "integer"},
        }}),
    };
    vec![store, feedback]
}

fn needed<T>(given: Option<T>, name: &str) -> Result<T, RecallError> {
    given.ok_or_else(|| RecallError::Refused(format!("this action needs `{name}`")))
}

fn no_such(id: FactId) -> RecallError {
    RecallError::Refused(format!("there is no fact {}: search or list to find its id", id.0))
}

/// Some models fill every argument that they do not need with an empty string.
fn filled(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}

fn label(text: Option<String>) -> Result<Option<String>, RecallError> {
    filled(text).map(|text| checked(&text::one_line(&text, LONGEST_LABEL))).transpose()
}

impl Holographic {
    pub(super) async fn act(&self, scope: &Scope, request: Request) -> Result<Value, RecallError> {
        let Request { action, fact_id, .. } = request;
        let (category, tags) = (label(request.category)?, label(request.tags)?);
        let limit = request.limit.filter(|limit| *limit > 0).unwrap_or(10).min(MOST_RESULTS);
        let least_trust =
            request.min_trust.unwrap_or(if action == Action::Search { self.least_trust } else { 0.0 });
        let filter = FactFilter { scope: scope.clone(), category: category.clone(), least_trust };
        let (ranking, store) = (self.ranking, &self.store);
        let found = match action {
            Action::Add => {
                let fact = self
                    .fact(&needed(request.content, "content")?, category.as_deref().unwrap_or("general"))?;
                let id = self.add(scope, Fact { tags: tags.unwrap_or_default(), ..fact }, false).await?;
                return Ok(json!({"fact_id": id, "status": "added"}));
            }
            Action::Update => {
                let content = filled(request.content).as_deref().map(checked).transpose()?;
                let change = move |fact: &mut Fact| {
                    for (old, new) in
                        [(&mut fact.content, content), (&mut fact.category, category), (&mut fact.tags, tags)]
                    {
                        new.into_iter().for_each(|new| *old = new);
                    }
                    fact.trust += request.trust_delta.unwrap_or(0.0);
                };
                return self.change(scope, needed(fact_id, "fact_id")?, change).await;
            }
            Action::Remove => {
                let id = needed(fact_id, "fact_id")?;
                let removed = store.call(move |store| store.remove_fact(&filter.scope, id)).await?;
                return removed.then(|| json!({"removed": true})).ok_or_else(|| no_such(id));
            }
            Action::Contradict => {
                let pairs = store.call(move |store| ranking::conflicts(store, &filter, limit)).await?;
                let pairs: Vec<Value> =
                    pairs.iter().map(|[one, other]| json!({"fact_a": one, "fact_b": other})).collect();
                return Ok(json!({"count": pairs.len(), "results": pairs}));
            }
            Action::List => store.call(move |store| store.facts(&filter, limit)).await?,
            Action::Search => self.search(filter, &needed(filled(request.query), "query")?, limit).await?,
            Action::Related => {
                let entity = needed(label(request.entity)?, "entity")?;
                store.call(move |store| ranking.related(store, &filter, &entity, limit)).await?
            }
            Action::Probe | Action::Reason => {
                let given = request.entity.into_iter().chain(request.entities.unwrap_or_default());
                let given = given.filter(|name| !name.trim().is_empty());
                let names: Vec<String> = given.map(|name| text::one_line(&name, LONGEST_LABEL)).collect();
                if names.len() > MOST_ENTITIES {
                    let advice = format!("one call takes at most {MOST_ENTITIES} entities: name fewer");
                    return Err(RecallError::Refused(advice));
                }
                needed(names.first(), if action == Action::Probe { "entity" } else { "entities" })?;
                store.call(move |store| ranking.about(store, &filter, &names, limit)).await?
            }
        };
        Ok(json!({"count": found.len(), "results": found}))
    }

    pub(super) async fn feedback(&self, scope: &Scope, feedback: Feedback) -> Result<Value, RecallError> {
        let change = move |fact: &mut Fact| match feedback.action {
            Rating::Helpful => {
                fact.trust += 0.05;
                fact.helpful_count = fact.helpful_count.saturating_add(1);
            }
            Rating::Unhelpful => fact.trust -= 0.1,
        };
        self.change(scope, feedback.fact_id, change).await
    }

    async fn change(
        &self,
        scope: &Scope,
        id: FactId,
        change: impl FnOnce(&mut Fact) + Send + 'static,
    ) -> Result<Value, RecallError> {
        let scope = scope.clone();
        let changed = self.store.call(move |store| store.change_fact(&scope, id, change)).await?;
        Ok(json!({"updated": changed.ok_or_else(|| no_such(id))?}))
    }
}
