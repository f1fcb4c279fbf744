//! One route, read the same way from `config.yaml` and from the subscriptions file.

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::Settings;
use crate::domain::{Envelope, Role, Target};
use crate::gateway::{Directory, TargetError};

const NO_AUTH: &str = "INSECURE_NO_AUTH";
pub(super) const KEYS: [&str; 12] = [
    "secret",
    "description",
    "events",
    "prompt",
    "deliver",
    "deliver_extra",
    "deliver_only",
    "mirror_to_session",
    "role",
    "toolsets",
    "skills",
    "created_at",
];
/// Hermes's keys without which a route would act on events that it is meant to drop.
const CHANGE_THE_MEANING: [&str; 3] = ["script", "filters", "cron_job"];

#[derive(Clone)]
pub(crate) struct Route {
    /// `None` takes any request.
    pub(crate) secret: Option<SecretString>,
    /// None means all.
    pub(crate) events: Vec<String>,
    pub(super) prompt: Option<String>,
    /// A written target. `None` leaves the result in its session.
    pub(crate) deliver: Option<String>,
    pub(crate) deliver_only: bool,
    pub(super) mirrored: bool,
    pub(crate) role: Role,
    pub(super) toolsets: Option<Vec<String>>,
    pub(super) skills: Vec<String>,
}

/// Why a route cannot be served.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{key}: {problem}")]
pub(crate) struct Flaw {
    pub(super) key: &'static str,
    pub(super) problem: &'static str,
    /// Hermes would serve it.
    pub(super) unsupported: bool,
}

fn wrong(key: &'static str, problem: &'static str) -> Flaw {
    Flaw { key, problem, unsupported: false }
}

fn unsupported(key: &'static str, problem: &'static str) -> Flaw {
    Flaw { key, problem, unsupported: true }
}

pub(crate) fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

pub(super) fn is_set(value: &Value) -> bool {
    !(value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty))
}

impl Route {
    pub(crate) fn read(written: &Value, settings: &Settings) -> Result<Self, Flaw> {
        if let Some(key) = CHANGE_THE_MEANING.into_iter().find(|key| is_set(&written[key])) {
            return Err(unsupported(key, "is not supported, so this route is off; remove the key"));
        }
        let fields = Fields(written);
        let role = fields.text("role")?.map_or(Ok(Role::Guest), |role| role.to_lowercase().parse());
        let role = role.map_err(|_| wrong("role", "must be guest, member or owner"))?;
        let secret = fields.text("secret")?.map(SecretString::from).or_else(|| settings.secret.clone());
        let secret = secret.ok_or(wrong("secret", "is required; set it here, or set WEBHOOK_SECRET"))?;
        let route = Self {
            secret: Some(secret).filter(|secret| secret.expose_secret() != NO_AUTH),
            events: fields.list("events")?.unwrap_or_default(),
            prompt: fields.text("prompt")?,
            deliver: fields.deliver()?,
            deliver_only: fields.flag("deliver_only")?,
            mirrored: fields.flag("mirror_to_session")?,
            role,
            toolsets: fields.list("toolsets")?,
            skills: fields.list("skills")?.unwrap_or_default(),
        };
        if route.secret.is_none() && (role != Role::Guest || !settings.address.ip().is_loopback()) {
            return Err(wrong(
                "secret",
                "may be INSECURE_NO_AUTH only for a guest's route on a loopback host",
            ));
        }
        if route.deliver_only && route.deliver.is_none() {
            return Err(wrong("deliver_only", "needs a chat in `deliver`, such as telegram"));
        }
        Ok(route)
    }

    /// Only an owner can write a route, so it reaches what an owner does.
    pub(crate) fn targets(&self, directory: &Directory) -> Result<Vec<Target>, TargetError> {
        self.deliver.as_ref().map_or(Ok(Vec::new()), |to| directory.resolve(to, &Envelope::terminal()))
    }
}

struct Fields<'a>(&'a Value);

impl Fields<'_> {
    fn text(&self, key: &'static str) -> Result<Option<String>, Flaw> {
        let value = key.split('.').fold(self.0, |value, name| &value[name]);
        match value {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty())),
            Value::Bool(_) | Value::Number(_) => Ok(Some(value.to_string())),
            Value::Array(_) | Value::Object(_) => Err(wrong(key, "must be text; put it in quotes")),
        }
    }

    fn flag(&self, key: &'static str) -> Result<bool, Flaw> {
        match self.text(key)?.unwrap_or_default().to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" | "" => Ok(false),
            _ => Err(wrong(key, "must be true or false")),
        }
    }

    fn list(&self, key: &'static str) -> Result<Option<Vec<String>>, Flaw> {
        let items: Option<Vec<&str>> = match &self.0[key] {
            Value::Null => return Ok(None),
            Value::Array(items) => items.iter().map(Value::as_str).collect(),
            other => other.as_str().map(|text| text.split(',').collect()),
        };
        let items = items.ok_or(wrong(key, "must be a list of names"))?.into_iter().map(str::trim);
        Ok(Some(items.filter(|item| !item.is_empty()).map(str::to_owned).collect()))
    }

    fn deliver(&self) -> Result<Option<String>, Flaw> {
        let deliver = self.text("deliver")?.unwrap_or_default();
        match deliver.to_lowercase().as_str() {
            "" | "log" | "local" => return Ok(None),
            "github_comment" => {
                return Err(unsupported("deliver", "github_comment is not supported, so this route is off"));
            }
            _ => {}
        }
        let extra = &self.0["deliver_extra"];
        if is_set(extra) && !extra.is_object() {
            return Err(wrong("deliver_extra", "must be a section with chat_id"));
        }
        let chat = self.text("deliver_extra.chat_id")?;
        let thread = self.text("deliver_extra.thread_id")?.or(self.text("deliver_extra.message_thread_id")?);
        if chat.is_none() && thread.is_some() {
            return Err(wrong("deliver_extra", "needs chat_id beside the thread"));
        }
        if chat.is_some() && deliver.contains([':', ',', '#']) {
            return Err(wrong("deliver", "must be only a platform when deliver_extra names the chat"));
        }
        let target = [Some(deliver), chat, thread].into_iter().flatten().collect::<Vec<_>>().join(":");
        if target.contains('{') {
            let problem = "a payload cannot choose the chat, so this route is off; write the chat's id";
            return Err(unsupported("deliver_extra", problem));
        }
        Ok(Some(target))
    }
}
