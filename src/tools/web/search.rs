//! `web_search`.

use std::sync::Arc;

use reqwest::header::ACCEPT;
use reqwest::{Method, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::backends::{BACKENDS, Backend};
use super::fetcher::{self, FetchError, Fetcher};
use crate::config::Config;
use crate::domain::{Footprint, Role, Tool, ToolContext, ToolError, ToolSpec, text};

/// The most that every service takes.
const MOST_RESULTS: usize = 20;
const LONGEST_QUERY: usize = 400;
const LONGEST_SNIPPET: usize = 500;
const MOST_BYTES: usize = 4_000_000;

pub(super) struct Search {
    fetcher: Arc<Fetcher>,
    /// Or what to set.
    service: Result<Service, String>,
}

struct Service {
    backend: &'static Backend,
    url: Url,
    key: Option<SecretString>,
}

/// Each service's name, and the variable that turns it on.
pub(crate) fn search_services() -> impl Iterator<Item = (&'static str, &'static str)> {
    BACKENDS.iter().map(|backend| (backend.names[0], backend.variable()))
}

/// One real search, with the service that the settings choose.
pub(crate) async fn try_search(config: &Config) -> Result<(), String> {
    Service::choose(config)?.search(&Fetcher::from_config(config), "weather", 1).await.map(drop)
}

impl Service {
    fn from_config(config: &Config, backend: &'static Backend) -> Option<Self> {
        let key = backend.key.as_ref().and_then(|key| config.var::<SecretString>(key.variable));
        let own_url = config.var::<Url>(backend.url_variable);
        if key.is_none() && !(backend.self_hosted && own_url.is_some()) {
            return None;
        }
        let mut url = own_url.or_else(|| backend.default_url?.parse().ok())?;
        let base = url.path().trim_end_matches('/').trim_end_matches(backend.path);
        url.set_path(&format!("{base}{}", backend.path));
        Some(Self { backend, url, key })
    }

    fn choose(config: &Config) -> Result<Self, String> {
        // All are read, so that each variable is known and each key masked.
        let ready: Vec<Self> =
            BACKENDS.iter().filter_map(|backend| Self::from_config(config, backend)).collect();
        let named = ["web.search_backend", "web.backend"].map(|key| Some((key, named_backend(config, key)?)));
        match named.into_iter().flatten().next() {
            Some((key, wanted)) => (ready.into_iter().find(|service| service.backend.names == wanted.names))
                .ok_or_else(|| format!("{key} is {}: set {} in .env", wanted.names[0], wanted.variable())),
            None => ready.into_iter().next().ok_or_else(|| {
                format!("set one of {} in .env", BACKENDS.each_ref().map(Backend::variable).join(", "))
            }),
        }
    }

    /// The owner chose this address, so it may be a private one. Redirects are not followed.
    async fn ask(
        &self,
        fetcher: &Fetcher,
        query: &str,
        count: usize,
    ) -> Result<(StatusCode, Vec<u8>), FetchError> {
        let (backend, client) = (self.backend, fetcher.client(&self.url, &[]).await?);
        let mut request =
            client.request(backend.method.clone(), self.url.clone()).header(ACCEPT, "application/json");
        let parameters = (backend.parameters)(query, count);
        request = if backend.method == Method::GET {
            request.query(&parameters)
        } else {
            request.json(&parameters)
        };
        if let (Some(key), Some(secret)) = (&backend.key, &self.key) {
            request = request.header(key.header, format!("{}{}", key.prefix, secret.expose_secret()));
        }
        let response = request.timeout(fetcher::WHOLE_DOWNLOAD).send().await?;
        Ok((response.status(), fetcher::body(response, MOST_BYTES).await?))
    }

    async fn search(&self, fetcher: &Fetcher, query: &str, count: usize) -> Result<String, String> {
        let (status, bytes) = self.ask(fetcher, query, count).await.map_err(|error| error.to_string())?;
        let quote = |said: &Value| text::one_line(&fetcher.secrets.mask(&said.to_string()), 300);
        let answer = match serde_json::from_slice::<Value>(&bytes) {
            Ok(answer) if status.is_success() => answer,
            Ok(said) => return Err(format!("{status}, {}. {}", quote(&said), self.advice(status))),
            Err(_) => return Err(format!("{status}, and no JSON. {}", self.advice(status))),
        };
        let results = answer.pointer(self.backend.results).and_then(Value::as_array).into_iter().flatten();
        let entries = results.filter_map(|result| self.entry(result)).take(count).zip(1..);
        let entries: Vec<String> =
            entries.map(|(entry, number): (_, usize)| format!("{number}. {entry}")).collect();
        match (entries.is_empty(), (self.backend.trouble)(&answer)) {
            (false, _) => Ok(entries.join("\n\n")),
            (true, Some(trouble)) => Err(format!("it gave no results, and reported {}", quote(trouble))),
            (true, None) => Ok("No results. Try other words.".to_owned()),
        }
    }

    fn entry(&self, result: &Value) -> Option<String> {
        let snippet = match &result[self.backend.snippet] {
            Value::Array(parts) => parts.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" … "),
            single => single.as_str().unwrap_or_default().to_owned(),
        };
        let lines = [
            text::one_line(result["title"].as_str().unwrap_or("(no title)"), 200),
            text::one_line(result["url"].as_str()?, 2000),
            text::one_line(&snippet, LONGEST_SNIPPET),
        ];
        Some(lines.join("\n").trim_end().to_owned())
    }

    fn advice(&self, status: StatusCode) -> String {
        match (status.as_u16(), &self.backend.key) {
            (403, None) => "The owner should add json to search.formats in its settings.yml".to_owned(),
            (429 | 500.., _) => "Try again later".to_owned(),
            (..=399 | 404 | 405, _) => format!("The owner should check {}", self.backend.url_variable),
            _ => format!("Unless the query is at fault, the owner should check {}", self.backend.variable()),
        }
    }
}

fn named_backend(config: &Config, key: &str) -> Option<&'static Backend> {
    let name = config.get::<String>(key)?.trim().to_lowercase();
    let backend = BACKENDS.iter().find(|backend| backend.names.contains(&name.as_str()));
    if backend.is_none() {
        let names = BACKENDS.each_ref().map(|backend| backend.names[0]).join(", ");
        config.warn(key, format!("is not a supported service, and is ignored. Use one of: {names}"));
    }
    backend
}

impl Search {
    pub(super) fn new(config: &Config, fetcher: Arc<Fetcher>) -> Self {
        Self { fetcher, service: Service::choose(config) }
    }
}

impl Tool for Search {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "web_search".to_owned(),
            description: "Search the web for current facts. Gives titles, URLs and snippets; \
                          read a result with web_extract."
                .to_owned(),
            parameters: json!({"type": "object", "required": ["query"], "properties": {
                "query": {"type": "string"},
                "limit": {"type": "integer", "description": "Results; default 5, at most 20"},
            }}),
        }
    }

    fn toolset(&self) -> &str {
        "web"
    }

    fn least_role(&self) -> Role {
        Role::Guest
    }

    fn missing(&self) -> Option<String> {
        self.service.as_ref().err().cloned()
    }

    fn footprint(&self, _: &Value, _: &ToolContext) -> Footprint {
        Footprint::Nothing
    }

    fn run(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        #[derive(Deserialize)]
        struct Arguments {
            query: String,
            limit: Option<usize>,
        }
        let Arguments { query, limit } = serde_json::from_value(arguments)?;
        let service = self.service.as_ref().map_err(|missing| ToolError::Failed(missing.clone()))?;
        let (query, count) = (query.trim(), limit.unwrap_or(5).clamp(1, MOST_RESULTS));
        if !(1..=LONGEST_QUERY).contains(&query.chars().count()) {
            return Err(ToolError::Failed(format!("give a query of 1 to {LONGEST_QUERY} characters")));
        }
        self.fetcher
            .refuse_secrets(query)
            .map_err(|error| ToolError::Denied(format!("the query is {error}")))?;
        crate::tools::wait(context, service.search(&self.fetcher, query, count))?.map_err(|problem| {
            ToolError::Failed(format!("the search with {} failed: {problem}", service.backend.names[0]))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_named_service_is_used_or_else_the_first_that_is_set() {
        let both = "SEARXNG_URL=http://a.test/x/search/\nBRAVE_SEARCH_API_KEY=k";
        for (yaml, env, expected) in [
            ("", both, "http://a.test/x/search"),
            ("web: {backend: ddgs}", both, "http://a.test/x/search"),
            ("web: {backend: Brave-Free}", both, "https://api.search.brave.com/res/v1/web/search"),
            ("web: {backend: brave, search_backend: searxng}", both, "http://a.test/x/search"),
            ("web: {backend: exa}", both, "web.backend is exa: set EXA_API_KEY"),
            ("", "FIRECRAWL_API_URL=http://a.test", "http://a.test/v2/search"),
            ("", "TAVILY_BASE_URL=http://a.test", "set one of TAVILY_API_KEY, EXA_API_KEY"),
        ] {
            let chosen =
                Service::choose(&Config::for_test(yaml, env)).map_or_else(|it| it, |it| it.url.into());
            assert!(chosen.starts_with(expected), "{yaml}: {chosen}");
        }
    }
}
