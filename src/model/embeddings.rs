//! Vectors for texts over OpenAI's embeddings API, which other services imitate.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::failure::Failure;
use super::http::{Answer, Key, Server, Timeouts};
use super::settings::web_address;
use crate::config::Config;

const PATIENCE: Duration = Duration::from_secs(20);
const MOST_DIMENSIONS: usize = 8192;

pub(crate) struct Embedder {
    pub(crate) model: String,
    server: Server,
    key: Key,
}

#[derive(Deserialize)]
struct Embeddings {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Embedder {
    /// `None` unless `section` names a server. Only that section's key is sent to it.
    pub(crate) fn at(config: &Config, section: &str) -> Option<Self> {
        let [url_key, model_key, setting] =
            ["base_url", "model", "api_key"].map(|key| format!("{section}.{key}"));
        let (model, secret) = (config.get::<String>(&model_key), config.get(&setting));
        let url = web_address(config, &url_key, config.get(&url_key));
        if url.is_some() != model.is_some() {
            config.reject(
                if url.is_some() { &url_key } else { &model_key },
                "embeddings need both base_url and model",
            );
        }
        let timeouts = Timeouts { first_byte: PATIENCE, idle: PATIENCE, whole_call: PATIENCE };
        Some(Self {
            model: model?,
            server: Server::new(url?, config.proxies(), timeouts),
            key: Key { secret, setting },
        })
    }

    /// One vector for each text, in their order. The error is plain text that holds no key.
    pub(crate) async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, String> {
        let (host, body) = (self.server.host(), json!({"model": self.model, "input": texts}));
        match tokio::time::timeout(PATIENCE, self.server.post("/embeddings", &self.key, &body)).await {
            Ok(Ok(Answer::Json(bytes))) => vectors(&bytes, texts.len()),
            Ok(Ok(Answer::Events(_))) => None,
            Err(_) | Ok(Err(Failure::Silent(_))) => {
                return Err(format!("{host} did not answer within {} s", PATIENCE.as_secs()));
            }
            // The advice for a refused chat request would mislead here.
            Ok(Err(Failure::Reported(report))) if !matches!(report.status, Some(401 | 403)) => {
                let status = report.status.map(|status| format!(" with status {status}")).unwrap_or_default();
                return Err(format!("{host} refused{status}. {}", report.quote(&self.key)));
            }
            Ok(Err(failure)) => return Err(failure.explain(&self.server, &self.key).to_string()),
        }
        .ok_or_else(|| {
            format!("{host} did not answer with one vector for each text: check base_url and model")
        })
    }
}

fn vectors(answer: &[u8], wanted: usize) -> Option<Vec<Vec<f32>>> {
    let Embeddings { mut data } = serde_json::from_slice(answer).ok()?;
    data.sort_by_key(|item| item.index);
    let sound =
        data.len() == wanted && data.iter().all(|item| (1..=MOST_DIMENSIONS).contains(&item.embedding.len()));
    sound.then(|| data.into_iter().map(|item| item.embedding).collect())
}
