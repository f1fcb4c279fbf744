//! `petasos webhook`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use chrono::{SecondsFormat, Utc};
use clap::{Args, Subcommand};
use petasos_adapter::client;
use secrecy::ExposeSecret;
use serde::Serialize;
use serde_json::{Value, json};

use super::assembly::Assembly;
use super::{Failure, output, runtime};
use crate::config::Home;
use crate::domain::{Role, text};
use crate::serve::webhooks::{self, Route, Settings, Subscriptions};

const TURN_ON: &str = "webhooks are off: put WEBHOOK_ENABLED=true in .env, and run `petasos gateway reload`";

#[derive(Subcommand)]
pub(super) enum Command {
    /// Add or replace a route; it works at once
    #[command(alias = "add")]
    Subscribe(Subscription),
    /// Show all routes, without their secrets
    #[command(alias = "ls")]
    List {
        #[arg(long)]
        json: bool,
    },
    /// Remove a subscribed route
    #[command(alias = "rm")]
    Remove { name: String },
    /// Send a signed request to the running gateway
    Test {
        name: String,
        #[arg(long, value_name = "JSON", default_value = r#"{"test": true, "message": "This is a test."}"#)]
        payload: String,
        /// The event's type [default: the route's first]
        #[arg(long)]
        event: Option<String>,
    },
}

#[derive(Args)]
pub(super) struct Subscription {
    name: String,
    /// A template, in which {a.b} is a value of the payload and {__raw__} all of it
    #[arg(long, default_value = "", hide_default_value = true, allow_hyphen_values = true)]
    prompt: String,
    /// Take only these types of event
    #[arg(long, value_delimiter = ',')]
    events: Vec<String>,
    #[arg(long, default_value = "", hide_default_value = true)]
    description: String,
    /// Skills whose instructions stand before the prompt
    #[arg(long, value_delimiter = ',')]
    skills: Vec<String>,
    /// Where results go: log, PLATFORM, PLATFORM:CHAT or #NAME
    #[arg(long, value_name = "TARGET", default_value = "log")]
    deliver: String,
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    deliver_chat_id: Option<String>,
    /// Send the filled template itself, with no model call
    #[arg(long)]
    deliver_only: bool,
    /// The signing secret [default: the route's present one, or a new one]
    #[arg(long, allow_hyphen_values = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    secret: Option<String>,
}

#[derive(Serialize)]
struct Listed {
    name: String,
    url: String,
    source: &'static str,
    events: Vec<String>,
    deliver: String,
    deliver_only: bool,
    role: Option<Role>,
    /// Why it is off.
    error: Option<String>,
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        match self {
            Self::Subscribe(subscription) => subscription.save(&Assembly::load(home)?),
            Self::List { json } => list(&Assembly::load(home)?.webhooks, json),
            Self::Remove { name } => remove(home, &name),
            Self::Test { name, payload, event } => {
                test(&Assembly::load(home)?.webhooks, &name, payload, event)
            }
        }
    }
}

/// As Hermes stores a subscription's name.
fn plain(name: &str) -> String {
    name.trim().to_lowercase().replace(' ', "-")
}

/// As seen from this machine.
fn url(settings: &Settings, name: &str) -> String {
    let host = match settings.address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        host => host,
    };
    format!("http://{}/webhooks/{name}", SocketAddr::new(host, settings.address.port()))
}

impl Subscription {
    fn save(self, assembly: &Assembly) -> Result<(), Failure> {
        let (settings, name) = (&assembly.webhooks, plain(&self.name));
        if !webhooks::is_name(&name) {
            return Err(Failure::Usage(
                "a route's name has up to 64 letters, digits, `-`, `_` and `.`".into(),
            ));
        }
        if settings.configured.contains_key(&name) {
            return Err(Failure::Other(format!("{name} is a route of config.yaml: change it there")));
        }
        let earlier = settings.subscriptions.read().map_err(Failure::NotConfigured)?.remove(&name);
        let kept = earlier.as_ref().and_then(|earlier| earlier["secret"].as_str()).map(str::to_owned);
        let secret = self.secret.or(kept).unwrap_or_else(|| hex::encode(rand::random::<[u8; 32]>()));
        let mut written = json!({
            "description": self.description,
            "events": self.events.iter().map(|event| event.trim()).collect::<Vec<_>>(),
            "secret": secret,
            "prompt": self.prompt,
            "skills": self.skills,
            "deliver": self.deliver,
            "deliver_only": self.deliver_only,
            "created_at": Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true),
        });
        if let Some(chat) = self.deliver_chat_id {
            written["deliver_extra"] = json!({"chat_id": chat});
        }
        let route = Route::read(&written, settings).map_err(|flaw| Failure::Usage(flaw.to_string()))?;
        route.targets(&assembly.gateway.directory).map_err(|error| Failure::Usage(error.to_string()))?;
        note_ignored(&name, &written);
        settings
            .subscriptions
            .change(|routes| routes.insert(name.clone(), written))
            .map_err(Failure::Other)?;
        if !settings.enabled {
            output::note(format_args!("warning: {TURN_ON}"));
        }
        let verb = if earlier.is_some() { "Replaced" } else { "Added" };
        output::line(format_args!(
            "{verb} the route {name}.\nURL:    {}\nSecret: {secret}",
            url(settings, &name)
        ))
    }
}

fn note_ignored(name: &str, written: &Value) {
    for (key, problem) in written.as_object().map(webhooks::ignored_keys).unwrap_or_default() {
        output::note(text::one_line(&format!("warning: {name}.{key}: {problem}"), 300));
    }
}

fn list(settings: &Settings, json: bool) -> Result<(), Failure> {
    let mut subscribed = settings.subscriptions.read().map_err(Failure::NotConfigured)?;
    subscribed.retain(|name, _| !settings.configured.contains_key(name));
    subscribed.iter().for_each(|(name, written)| note_ignored(name, written));
    let configured = settings.configured.iter().map(|(name, route)| (name, "config", route.clone()));
    let subscribed =
        subscribed.iter().map(|(name, written)| (name, "subscription", Route::read(written, settings)));
    let routes = configured.chain(subscribed).map(|(name, source, route)| {
        let (error, route) = (route.as_ref().err().map(ToString::to_string), route.as_ref().ok());
        Listed {
            name: name.clone(),
            url: url(settings, name),
            source,
            events: route.map(|route| route.events.clone()).unwrap_or_default(),
            deliver: route.and_then(|route| route.deliver.clone()).unwrap_or_else(|| "log".to_owned()),
            deliver_only: route.is_some_and(|route| route.deliver_only),
            role: route.map(|route| route.role),
            error,
        }
    });
    let routes: Vec<Listed> = routes.collect();
    if !settings.enabled && !routes.is_empty() {
        output::note(format_args!("warning: {TURN_ON}"));
    }
    if json {
        return output::json(&routes);
    }
    let rows = routes.into_iter().map(|route| {
        let action = match route.role {
            None => format!("off; {}", route.error.unwrap_or_default()),
            Some(_) if route.deliver_only => "sends its template".to_owned(),
            Some(role) => format!("runs as {role}"),
        };
        let events = if route.events.is_empty() { "all".to_owned() } else { route.events.join(",") };
        [route.name, route.url, events, route.deliver, action]
    });
    let none = "There are no routes. Add one with `petasos webhook subscribe NAME`.";
    output::table(["NAME", "URL", "EVENTS", "DELIVER", "ACTION"], rows, none)
}

/// Reads no settings, so that a broken configuration cannot keep a route open.
fn remove(home: &Home, name: &str) -> Result<(), Failure> {
    let removed =
        Subscriptions::of(home).change(|routes| routes.remove(name).or_else(|| routes.remove(&plain(name))));
    match removed.map_err(Failure::Other)? {
        Some(_) => output::line(format_args!("Removed the route {}.", text::one_line(name, 64))),
        None => Err(Failure::Other(format!(
            "no subscription is called {}. See `petasos webhook list`; routes of config.yaml are removed there",
            text::one_line(name, 64)
        ))),
    }
}

fn test(settings: &Settings, name: &str, payload: String, event: Option<String>) -> Result<(), Failure> {
    if !settings.enabled {
        return Err(Failure::NotConfigured(TURN_ON.to_owned()));
    }
    let name = if settings.configured.contains_key(name) { name.to_owned() } else { plain(name) };
    let unknown = || format!("no route is called {}. See `petasos webhook list`", text::one_line(&name, 64));
    let route =
        settings.route(&name).map_err(Failure::NotConfigured)?.ok_or_else(|| Failure::Other(unknown()))?;
    let event = event.or(route.events.first().cloned()).unwrap_or_else(|| "test".to_owned());
    let secret = route.secret.as_ref().map_or("", ExposeSecret::expose_secret);
    let (url, signature) = (url(settings, &name), webhooks::sign(payload.as_bytes(), secret));
    let send = async {
        let client = client::builder(&url.parse()?, &[]).timeout(Duration::from_secs(30));
        let response = (client::build(client).await?.post(&url))
            .header("content-type", "application/json")
            .header("x-github-event", event)
            .header("x-hub-signature-256", signature)
            .body(payload)
            .send()
            .await?;
        Ok::<_, axum::BoxError>((response.status(), response.text().await?))
    };
    let (status, body) = runtime::run(1, async |shutdown| {
        let answer = shutdown.run_until_cancelled(send).await.ok_or(Failure::Other("interrupted".into()))?;
        answer.map_err(|error| Failure::Other(format!("{error}. Is the gateway running?")))
    })?;
    let answer = format!("{status} {}", text::one_line(&body, 1000));
    if status.is_success() { output::line(answer) } else { Err(Failure::Other(answer)) }
}
