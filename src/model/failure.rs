//! The one place where a failed call is classified and put into words.

use std::time::Duration;

use serde_json::Value;

use super::ModelError;
use super::calls::MAX_CALLS;
use super::http::{Key, MAX_BYTES, MAX_RETRY_AFTER, Server};
use super::overflow::window_in;
use crate::domain::text::one_line;

const QUOTE_CHARACTERS: usize = 300;

const CREDIT_CODES: &[&str] = &[
    "insufficient_quota",
    "billing_hard_limit_reached",
    "exceeded_current_quota_error",
    "Arrearage",
    "billing_error",
    "billing_not_active",
    "credit_balance_exhausted",
    "organization_usage_limit_exceeded",
];
/// OpenAI and Anthropic have a code for each kind of cap on spending, and all of them hold this.
const SPEND_LIMIT: &str = "_spend_limit_";
/// An empty account comes as 400 from Anthropic, 403 or 429 from xAI, 429 from Z.ai and 500 from MiniMax.
const CREDIT_PHRASES: &[&str] = &[
    "credit balance is too low",
    "specified api usage limits",
    "specified workspace api usage limits",
    "used all available credits",
    "insufficient balance",
];
/// Gemini and xAI report a wrong key as a bad request.
const KEY_PHRASES: &[&str] = &["api key not valid", "pass a valid api key", "incorrect api key"];
/// Gemini, and OpenAI inside a stream, name the wait in words and in no header.
const WAIT_LEADS: &[&str] = &["retry in ", "try again in "];
const OVERFLOW_CODES: &[&str] = &["context_length_exceeded", "exceed_context_size_error"];
/// Most servers have no code for a full window, so the wording has to decide.
const OVERFLOW_PHRASES: &[&str] = &[
    "context length",
    "context limit",
    "context size",
    "context window",
    "maximum model length",
    "maximum prompt length",
    "prompt is too long",
    "prompt too long",
    "prompt exceeds max length",
    "input is too long",
    "exceeded model token limit",
    "exceeds the maximum number of tokens",
    "range of input length",
    "too many input tokens",
    "too many total text bytes",
];
/// Refusals of a request's form, which have no codes either.
const REMEDIES: &[(&str, Remedy)] = &[
    ("signature", Remedy::DropReasoning),
    ("thinking` block", Remedy::DropReasoning),
    ("thinking block", Remedy::DropReasoning),
    ("encrypted content", Remedy::DropReasoning),
    ("encrypted_content", Remedy::DropReasoning),
    ("of type 'reasoning'", Remedy::DropReasoning),
    ("required 'reasoning' item", Remedy::DropReasoning),
    ("reasoning_effort", Remedy::DropEffort),
    ("reasoning.effort", Remedy::DropEffort),
    ("reasoningeffort", Remedy::DropEffort),
    ("reasoning effort", Remedy::DropEffort),
    ("does not support thinking", Remedy::DropEffort),
    ("cannot be provided in the same turn", Remedy::Alternate),
    ("must alternate", Remedy::Alternate),
    ("successive user or assistant", Remedy::Alternate),
    ("'user' after role 'tool'", Remedy::Alternate),
];
/// Errors inside a stream have no HTTP status; these names stand for one.
const STATUS_OF_CODE: &[(&str, u16)] = &[
    ("rate_limit_exceeded", 429),
    ("rate_limit_error", 429),
    ("invalid_api_key", 401),
    ("authentication_error", 401),
    ("invalid_request_error", 400),
    ("permission_error", 403),
    ("not_found_error", 404),
    ("request_too_large", 413),
    ("invalid_prompt", 400),
    ("bio_policy", 400),
    ("cyber_policy", 400),
    ("misalignment_policy_violation", 400),
    ("data_residency_mismatch", 400),
    ("throttlingException", 429),
    ("validationException", 400),
];

/// A change to a request that may get it past a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Remedy {
    DropReasoning,
    DropEffort,
    Alternate,
}

/// What a transport saw go wrong.
#[derive(Debug, PartialEq)]
pub(super) enum Failure {
    Unreachable(String),
    /// No answer began within this time.
    Silent(Duration),
    Cut(String),
    /// The address answers, but not in this protocol.
    NotAnApi,
    Redirected,
    TooLarge,
    Filtered,
    WindowFull,
    /// AWS keys or an external agent are missing, or were refused. Says what to do.
    Credentials(String),
    Reported(Report),
    /// By a log-in or an external agent, which know better what to say.
    Explained(ModelError),
}

/// An error in the server's own words.
#[derive(Debug, PartialEq)]
pub(super) struct Report {
    /// `None` for an error inside a successful response.
    pub(super) status: Option<u16>,
    pub(super) retry_after: Option<Duration>,
    pub(super) body: Value,
}

impl Failure {
    pub(super) fn inside_answer(body: Value) -> Self {
        Self::Reported(Report { status: None, retry_after: None, body })
    }

    pub(super) fn unreadable() -> Self {
        Self::Cut("a part of it was unreadable".to_owned())
    }

    pub(super) fn remedy(&self) -> Option<Remedy> {
        // llama.cpp reports what its chat template refuses as its own fault.
        let Self::Reported(report @ Report { status: None | Some(400 | 422 | 500), .. }) = self else {
            return None;
        };
        // OpenAI's message may name only the value that it refuses.
        let field = error_in(&report.body)["param"].as_str().unwrap_or_default();
        let message = format!("{field} {}", report.message()).to_lowercase();
        REMEDIES.iter().find(|(phrase, _)| message.contains(phrase)).map(|(_, remedy)| *remedy)
    }

    pub(super) fn explain(self, server: &Server, key: &Key) -> ModelError {
        let host = server.host();
        match self {
            Self::Unreachable(cause) => ModelError::Unavailable(format!(
                "Could not reach {host} ({cause}). Check that it is running, and the address and network."
            )),
            Self::Silent(wait) => ModelError::Unavailable(format!(
                "{host} did not answer within {} s. Try again, or raise model.timeout for a slow server.",
                wait.as_secs()
            )),
            Self::Cut(cause) => {
                ModelError::CutStream(format!("The answer from {host} broke off ({cause}). Try again."))
            }
            Self::NotAnApi => ModelError::Rejected(format!(
                "{host} did not answer like a model server. Check base_url, which usually ends in /v1."
            )),
            Self::Redirected => ModelError::Rejected(format!(
                "{host} redirects to another address. Set base_url to the final one."
            )),
            Self::TooLarge => ModelError::Rejected(format!(
                "The answer from {host} grew past the size limit ({} MiB, {MAX_CALLS} tool calls). Ask for less at a time.",
                MAX_BYTES >> 20
            )),
            Self::Filtered => ModelError::Rejected(format!(
                "The content filter of {host} withheld the answer. Rephrase the message."
            )),
            Self::WindowFull => overflow("", ""),
            Self::Credentials(advice) => ModelError::Unauthorized(advice),
            Self::Explained(error) => error,
            Self::Reported(report) => report.explain(host, key),
        }
    }
}

impl Report {
    pub(super) fn message(&self) -> String {
        message_in(error_in(&self.body))
    }

    pub(super) fn quote(&self, key: &Key) -> String {
        one_line(&key.mask(&self.message()), QUOTE_CHARACTERS)
    }

    fn explain(&self, host: &str, key: &Key) -> ModelError {
        let error = error_in(&self.body);
        let codes = [&error["code"], &error["type"], &error["details"]["error_code"]]
            .map(|code| code.as_str().unwrap_or_default());
        let has_code = |known: &[&str]| codes.iter().any(|code| known.contains(code));
        let status = self.status.or_else(|| status_in(error, &codes));
        let message = key.mask(&message_in(error));
        let lowercase = message.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lowercase.contains(phrase));
        let said = match (self.status, one_line(&message, QUOTE_CHARACTERS)) {
            (Some(status), quote) if quote.is_empty() => format!(" (HTTP {status})"),
            (Some(status), quote) => format!(" (HTTP {status}: {quote})"),
            (None, quote) if quote.is_empty() => quote,
            (None, quote) => format!(" ({quote})"),
        };
        let out_of_credit = || {
            ModelError::OutOfCredit(format!(
                "The account at {host} is out of credit{said}. Top it up, or raise its limit, to go on."
            ))
        };
        let rejected =
            |advice: &str| ModelError::Rejected(format!("{host} refused the request{said}. {advice}"));

        match status {
            _ if has_code(CREDIT_CODES) || says(CREDIT_PHRASES) => out_of_credit(),
            _ if codes.iter().any(|code| code.contains(SPEND_LIMIT)) => out_of_credit(),
            // With a time to wait, OpenRouter's 402 only limits what is spent at once.
            Some(402) if self.retry_after.is_none() => out_of_credit(),
            Some(402 | 429) => ModelError::RateLimited {
                retry_after: self.retry_after.or_else(|| wait_in(error, &lowercase)),
                detail: format!("{host} is limiting requests{said}. Try again later."),
            },
            // Not quoted: servers repeat parts of the key here.
            Some(401) => ModelError::Unauthorized(key.advice_when_refused(host)),
            Some(400) if says(KEY_PHRASES) => ModelError::Unauthorized(key.advice_when_refused(host)),
            Some(403) if error["metadata"]["reasons"].is_array() => rejected("Rephrase the message."),
            Some(403) => ModelError::Unauthorized(format!(
                "{host} denied access{said}. Check that the key may use this model."
            )),
            Some(413) => overflow(&said, &message),
            _ if has_code(OVERFLOW_CODES) => overflow(&said, &message),
            _ if says(OVERFLOW_PHRASES) => overflow(&said, &message),
            Some(404 | 405) => rejected("Check the model's name, and base_url, which usually ends in /v1."),
            // llama.cpp and Ollama report an image that they cannot take as their own fault.
            None | Some(500) if says(&["image", "multimodal"]) => {
                rejected("Check that the model takes images.")
            }
            None | Some(408 | 409 | 424 | 499..) => {
                ModelError::Unavailable(format!("{host} failed{said}. Try again later."))
            }
            Some(_) => rejected("Check the model's settings, or start a new conversation with /new."),
        }
    }
}

fn overflow(said: &str, message: &str) -> ModelError {
    let detail = format!(
        "The conversation does not fit in the model's context window{said}. Start a new one with /new."
    );
    ModelError::ContextOverflow { window: window_in(message), detail }
}

/// From Google's `RetryInfo`, or from words such as "try again in 1m2.5s".
fn wait_in(error: &Value, message: &str) -> Option<Duration> {
    let detail = error["details"].as_array().into_iter().flatten().find_map(|it| it["retryDelay"].as_str());
    let worded = || WAIT_LEADS.iter().find_map(|lead| message.split_once(lead)?.1.split(' ').next());
    let mut rest = detail.or_else(worded)?.trim_end_matches(['.', ',']);
    let mut seconds = 0.0;
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(char::is_alphabetic)?);
        let units = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
        let (tail, unit) = units.iter().find_map(|(name, unit)| Some((tail.strip_prefix(name)?, unit)))?;
        seconds += number.parse::<f64>().ok()? * unit;
        rest = tail;
    }
    Duration::try_from_secs_f64(seconds)
        .ok()
        .filter(|wait| !wait.is_zero())
        .map(|wait| wait.min(MAX_RETRY_AFTER))
}

/// Gemini wraps its error in an array, and vLLM may put the fields at the top.
fn error_in(body: &Value) -> &Value {
    let body = body.get(0).unwrap_or(body);
    body.get("error").filter(|error| !error.is_null()).unwrap_or(body)
}

fn status_in(error: &Value, codes: &[&str]) -> Option<u16> {
    let code = &error["code"];
    let number = code.as_u64().and_then(|n| u16::try_from(n).ok()).or_else(|| code.as_str()?.parse().ok());
    number
        .filter(|number| (400..600).contains(number))
        .or_else(|| STATUS_OF_CODE.iter().find(|(name, _)| codes.contains(name)).map(|(_, status)| *status))
}

fn message_in(error: &Value) -> String {
    let own =
        [error, &error["message"], &error["Message"], &error["detail"]].into_iter().find_map(Value::as_str);
    let own = own.unwrap_or_default();
    // OpenRouter says only "Provider returned error", and keeps the cause here.
    let Some(raw) = error["metadata"]["raw"].as_str() else { return own.to_owned() };
    let upstream: Value = serde_json::from_str(raw).unwrap_or_default();
    format!("{own}: {}", error_in(&upstream)["message"].as_str().unwrap_or(raw))
}
