//! The wire protocols, and the course of a call, which is the same on all of them.

use reqwest::header::HeaderMap;
use serde_json::Value;
use sse_stream::Sse;
use tokio::time::{Instant, timeout, timeout_at};
use url::Url;

use super::assembly::Assembly;
use super::failure::Failure;
use super::http::{Answer, Events, Key, TAIL};
use super::prompt::Prompt;
use super::{Completion, Model, Progress, Request, chat, converse, messages, responses};

/// Named as in `api_mode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
pub(super) enum Wire {
    #[strum(serialize = "chat_completions")]
    Chat,
    #[strum(to_string = "codex_responses", serialize = "responses")]
    Responses,
    #[strum(serialize = "anthropic_messages")]
    Messages,
    #[strum(serialize = "bedrock_converse")]
    Converse,
}

impl Wire {
    /// What people paste along with an address.
    pub(super) const ENDPOINTS: [&str; 3] = [chat::PATH, responses::PATH, messages::PATH];

    /// The wire that an address gives away, whoever the provider is.
    pub(super) fn at(url: &Url) -> Option<Self> {
        url.path().trim_end_matches("/v1").ends_with("/anthropic").then_some(Self::Messages)
    }

    async fn send(self, prompt: &Prompt<'_>, key: &Key) -> Result<Answer, Failure> {
        match self {
            Self::Chat => chat::send(prompt, key).await,
            Self::Responses => responses::send(prompt, key).await,
            Self::Messages => messages::send(prompt, key).await,
            Self::Converse => converse::send(prompt, key).await,
        }
    }

    fn add_event(self, assembly: &mut Assembly, name: &str, data: &str) -> Result<(), Failure> {
        match (self, name, data) {
            (_, "error", _) => {
                Err(Failure::inside_answer(serde_json::from_str(data).unwrap_or_else(|_| data.into())))
            }
            (Self::Chat, _, "[DONE]") => {
                assembly.close();
                Ok(())
            }
            (_, "ping", _) | (_, _, "" | "[DONE]") => Ok(()),
            (Self::Chat, ..) => chat::add_chunk(assembly, data),
            (Self::Responses, ..) => responses::add_event(assembly, parse(data.as_bytes())?),
            (Self::Messages, ..) => messages::add_event(assembly, parse(data.as_bytes())?),
            (Self::Converse, ..) => converse::add_event(assembly, name, parse(data.as_bytes())?),
        }
    }

    fn add_whole(self, assembly: &mut Assembly, json: &[u8]) -> Result<(), Failure> {
        match self {
            Self::Chat => chat::add_whole(assembly, json),
            Self::Responses => responses::add_whole(assembly, parse(json)?),
            Self::Messages => messages::add_whole(assembly, parse(json)?),
            Self::Converse => parse(json).and(Err(Failure::NotAnApi)),
        }
    }
}

fn parse(json: &[u8]) -> Result<Value, Failure> {
    let value: Value = serde_json::from_slice(json).map_err(|_| Failure::unreadable())?;
    if value["type"] == "error" || !value["error"].is_null() {
        return Err(Failure::inside_answer(value));
    }
    Ok(value)
}

/// Asks the server about itself, as for its `/models`. Bedrock's runtime tells nothing.
pub(super) async fn get(model: &Model, key: &Key, path: &str) -> Result<Value, Failure> {
    let login = match (&model.agent, &model.login) {
        (Some(agent), _) => return Box::pin(agent.listing(model)).await,
        (None, Some(login)) => login,
        (None, None) => return get_with(model, key, path).await,
    };
    let mut key = login.key(None).await?;
    let mut outcome = get_with(model, &key, path).await;
    if outcome.as_ref().is_err_and(Failure::refuses_key) {
        key = login.key(Some(&key)).await?;
        outcome = get_with(model, &key, path).await;
    }
    outcome.map_err(|failure| login.explain(failure, &key))
}

async fn get_with(model: &Model, key: &Key, path: &str) -> Result<Value, Failure> {
    match model.wire {
        Wire::Chat | Wire::Responses => model.server.get(path, key, HeaderMap::new()).await,
        Wire::Messages => messages::get(model, key, path).await,
        Wire::Converse => Ok(Value::Null),
    }
}

/// A log-in whose token is refused is renewed, once.
pub(super) async fn complete(
    model: &Model,
    key: &Key,
    request: &Request<'_>,
    progress: &mut (dyn FnMut(Progress<'_>) + Send),
) -> Result<Completion, Failure> {
    let login = match (&model.agent, &model.login) {
        (Some(agent), _) => return Box::pin(agent.complete(model, request, progress)).await,
        (None, Some(login)) => login,
        (None, None) => return complete_with(model, key, request, progress).await,
    };
    let mut key = login.key(None).await?;
    let mut outcome = complete_with(model, &key, request, progress).await;
    if outcome.as_ref().is_err_and(Failure::refuses_key) {
        key = login.key(Some(&key)).await?;
        outcome = complete_with(model, &key, request, progress).await;
    }
    outcome.map_err(|failure| login.explain(failure, &key))
}

/// Sends the request again only if the server refused its form, and once for each remedy.
async fn complete_with(
    model: &Model,
    key: &Key,
    request: &Request<'_>,
    progress: &mut (dyn FnMut(Progress<'_>) + Send),
) -> Result<Completion, Failure> {
    let mut prompt = Prompt::new(model, request);
    let limit = model.server.timeouts.whole_call;
    loop {
        let mut assembly = Assembly::default();
        let call = async {
            match model.wire.send(&prompt, key).await.inspect(|_| progress(Progress::Working))? {
                Answer::Events(events) => read_stream(model.wire, events, &mut assembly, progress).await,
                Answer::Json(bytes) => {
                    model.wire.add_whole(&mut assembly, &bytes).map(|()| assembly.report(progress))
                }
            }
        };
        let outcome = timeout(limit, call).await;
        let outcome =
            outcome.unwrap_or_else(|_| Err(Failure::Cut(format!("no end after {} s", limit.as_secs()))));
        let (usage, has_written) = (assembly.usage, !assembly.is_empty());
        let mut waste = |failure: &Failure| {
            if usage.input > 0 || has_written || matches!(failure, Failure::Filtered | Failure::Silent(_)) {
                progress(Progress::Wasted(usage));
            }
        };
        match outcome.inspect_err(&mut waste) {
            Ok(()) => return assembly.finish(&prompt).inspect_err(waste),
            Err(failure) => match failure.remedy().filter(|_| assembly.is_empty()) {
                Some(remedy) if prompt.apply(remedy) => {}
                _ => return Err(failure),
            },
        }
    }
}

pub(super) async fn read_stream(
    wire: Wire,
    mut events: Events,
    assembly: &mut Assembly,
    progress: &mut (dyn FnMut(Progress<'_>) + Send),
) -> Result<(), Failure> {
    let mut tail_ends = None;
    while !assembly.is_closed() {
        // After the stop reason only the usage is still to come, and the answer is whole without it.
        let stopped = assembly.has_stopped();
        let event = if stopped {
            let end = *tail_ends.get_or_insert_with(|| Instant::now() + TAIL);
            let Ok(Ok(Some(event))) = timeout_at(end, events.next()).await else { return Ok(()) };
            event
        } else {
            events.next().await?.ok_or_else(|| Failure::Cut("the connection closed".to_owned()))?
        };
        if event == Sse::default() {
            progress(Progress::KeptOpen);
            continue;
        }
        let (name, data) = (event.event.unwrap_or_default(), event.data.unwrap_or_default());
        match wire.add_event(assembly, &name, data.trim()) {
            Err(Failure::Cut(_)) if stopped => return Ok(()),
            other => other?,
        }
        assembly.report(progress);
    }
    events.release();
    Ok(())
}
