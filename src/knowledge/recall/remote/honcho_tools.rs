//! Honcho's five tools, under Hermes's names.

use reqwest::Method;
use serde_json::{Value, json};

use super::honcho::{Honcho, LEVELS, Place, call, id};
use super::{given, items, listed, spec};
use crate::domain::{ToolSpec, text};
use crate::knowledge::recall::{Occasion, RecallError};

pub(super) fn specs() -> Vec<ToolSpec> {
    let (text, peer) = (json!({"type": "string"}), json!({"type": "string", "enum": ["user", "ai"]}));
    let (card, level) = (json!({"type": "array", "items": text}), json!({"type": "string", "enum": LEVELS}));
    vec![
        spec(
            "honcho_profile",
            "Show the key facts about the user. `card` replaces them.",
            &[],
            json!({"card": card, "peer": peer}),
        ),
        spec(
            "honcho_search",
            "Search what the user has said, by meaning.",
            &["query"],
            json!({"query": text, "max_tokens": {"type": "integer"}, "peer": peer}),
        ),
        spec(
            "honcho_context",
            "Show this conversation's summary and all that is known about the user.",
            &[],
            json!({"peer": peer}),
        ),
        spec(
            "honcho_reasoning",
            "Ask a question about the user, and get a reasoned answer. Slow.",
            &["query"],
            json!({"query": text, "reasoning_level": level, "peer": peer}),
        ),
        spec(
            "honcho_conclude",
            "Save a `conclusion` about the user, `list` them (narrowed by `query`), or delete one.",
            &[],
            json!({"conclusion": text, "list": {"type": "boolean"}, "query": text, "delete_id": text, "peer": peer}),
        ),
    ]
}

fn refused(advice: &str) -> RecallError {
    RecallError::Refused(advice.to_owned())
}

impl Honcho {
    pub(super) async fn run_tool(
        &self,
        occasion: &Occasion,
        name: &str,
        arguments: &Value,
    ) -> Result<String, RecallError> {
        // Hermes takes any peer's id here, which would reach other people.
        let about_agent = match given(&arguments["peer"]) {
            None | Some("user") => false,
            Some("ai") => true,
            Some(_) => return Err(refused("`peer` must be user or ai")),
        };
        let place = self.place(occasion, about_agent).await?;
        let query = given(&arguments["query"]).ok_or_else(|| refused("`query` is empty"));
        match name {
            "honcho_profile" => self.card(&place, items(&arguments["card"])).await,
            "honcho_search" => self.search(&place, query?, arguments["max_tokens"].as_i64()).await,
            "honcho_context" => self.overview(&place).await,
            "honcho_reasoning" => {
                let level = given(&arguments["reasoning_level"])
                    .filter(|level| self.model_picks_level && LEVELS.contains(level));
                Ok(listed(self.reason(&place, query?, level.unwrap_or(self.level)).await?))
            }
            _ => match (
                given(&arguments["conclusion"]),
                given(&arguments["delete_id"]),
                arguments["list"] == true,
            ) {
                (Some(conclusion), None, false) => {
                    self.conclude(&place, conclusion).await.map(|()| "Saved.".to_owned())
                }
                (None, Some(id), false) => self.delete(&place, id).await,
                (None, None, true) => self.conclusions(&place, query.ok()).await,
                _ => Err(refused("give exactly one of `conclusion`, `delete_id` and `list`")),
            },
        }
    }

    async fn card(&self, place: &Place, new: &[Value]) -> Result<String, RecallError> {
        let card = if new.is_empty() {
            self.service.look_up(place.of_observer(Method::GET, "card")).await?.unwrap_or_default()
        } else {
            self.prepare(place).await?;
            self.service.send(place.of_observer(Method::PUT, "card").body(json!({"peer_card": new}))).await?
        };
        Ok(listed(items(&card["peer_card"]).iter().filter_map(given).map(str::to_owned)))
    }

    async fn search(&self, place: &Place, query: &str, tokens: Option<i64>) -> Result<String, RecallError> {
        let call = call(Method::POST, &place.workspace, &["peers", &place.subject, "search"]);
        let found =
            self.service.look_up(call.body(json!({"query": query, "limit": 10}))).await?.unwrap_or_default();
        let share = tokens.unwrap_or(800).clamp(100, 2000) as usize * 4 / items(&found).len().max(1);
        Ok(listed(items(&found).iter().filter_map(|message| {
            let content = self.service.masked(given(&message["content"])?);
            Some(format!("{:.10}: {}", given(&message["created_at"])?, text::one_line(&content, share)))
        })))
    }

    async fn overview(&self, place: &Place) -> Result<String, RecallError> {
        let call = call(Method::GET, &place.workspace, &["sessions", &place.session, "summaries"]);
        let summaries = self.service.look_up(call).await?.unwrap_or_default();
        let summary =
            given(&summaries["long_summary"]["content"]).or(given(&summaries["short_summary"]["content"]));
        Ok(listed(summary.map(str::to_owned).into_iter().chain(self.context(place, "").await?)))
    }

    async fn conclusions(&self, place: &Place, query: Option<&str>) -> Result<String, RecallError> {
        let found = match query {
            Some(query) => self.conclusions_like(place, query).await?,
            None => {
                let call = call(Method::POST, &place.workspace, &["conclusions", "list"]).query("size", 50);
                let page = self.service.look_up(call.body(json!({"filters": place.view()}))).await?;
                page.unwrap_or_default()["items"].clone()
            }
        };
        Ok(listed(
            items(&found)
                .iter()
                .filter_map(|it| Some(format!("[{}] {}", given(&it["id"])?, given(&it["content"])?))),
        ))
    }

    async fn delete(&self, place: &Place, conclusion: &str) -> Result<String, RecallError> {
        let deleted = self
            .service
            .look_up(call(Method::DELETE, &place.workspace, &["conclusions", &id(conclusion)]))
            .await?;
        deleted
            .map(|_| "Deleted.".to_owned())
            .ok_or_else(|| refused("there is no such conclusion: `list` shows their ids"))
    }
}
