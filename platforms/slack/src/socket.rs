//! Socket Mode. An envelope is acknowledged only after the core has stored what it holds.

use std::convert::Infallible;

use futures_util::future::try_join_all;
use petasos_adapter::http::string;
use petasos_adapter::socket::{SILENCE, Socket};
use petasos_adapter::{Intake, LinkError, NotStored};
use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};
use slack_morphism::api::SlackApiAppsConnectionOpenRequest;
use tokio::time::{Instant, timeout};
use url::Url;

use crate::Slack;
use crate::api::{Api, Caller, Failure, MAKE_APP_TOKEN, is_outside};
use crate::history::Message;
use crate::names::PATIENCE;
use crate::team::Team;

const NOT_HERE: &str = "I am not in this conversation. Add me with /invite, or write to me directly.";

pub(crate) async fn receive(slack: &Slack, intake: &dyn Intake) -> Result<Infallible, LinkError> {
    if slack.api.config.app_token.is_none() {
        return Err(LinkError::Rejected(format!("SLACK_APP_TOKEN is not set: {MAKE_APP_TOKEN}")));
    }
    let mut renewed_at: Option<Instant> = None;
    loop {
        let teams = Team::all(slack, intake).await?;
        let mut socket = open(&slack.api).await?;
        let hello = timeout(SILENCE, socket.next_json(intake)).await.unwrap_or(Ok(Value::Null))?;
        check_farewell(&hello)?;
        if hello["type"] != "hello" {
            return Err(LinkError::Interrupted("Slack did not greet the new connection".to_owned()));
        }
        if renewed_at.is_none() && hello["num_connections"].as_u64() > Some(1) {
            tracing::warn!(
                "slack: this app has another connection, which takes a share of its events: \
                 stop any other program that uses SLACK_APP_TOKEN"
            );
        }
        intake.connected();
        let catch_ups = teams.iter().map(|team| team.catch_up(renewed_at.is_some()));
        tokio::select! {
            renewal = listen(&mut socket, &teams, intake) => renewal?,
            Err(not_stored) = try_join_all(catch_ups) => return Err(not_stored.into()),
            Err(not_stored) = try_join_all(teams.iter().map(Team::release_held)) => return Err(not_stored.into()),
        }
        if renewed_at.replace(Instant::now()).is_some_and(|before| before.elapsed() < SILENCE) {
            return Err(LinkError::Interrupted("Slack keeps asking for a new connection".to_owned()));
        }
    }
}

async fn open(api: &Api) -> Result<Socket, LinkError> {
    let answer =
        api.post(Caller::App, "apps.connections.open", &SlackApiAppsConnectionOpenRequest::new()).await?;
    let url = Url::parse(&answer.text("/url").map_err(Failure::from)?.replacen("ws", "http", 1)).ok();
    let url = url.filter(|url| api.config.may_visit(url)).ok_or_else(|| {
        LinkError::Rejected("the socket address that the API named is not allowed: check base_url".to_owned())
    })?;
    Socket::open(&api.http, url, HeaderMap::new()).await
}

/// Returns when Slack asks for a fresh connection, as it does every few hours.
async fn listen(socket: &mut Socket, teams: &[Team<'_>], intake: &dyn Intake) -> Result<(), LinkError> {
    loop {
        let envelope = socket.next_json(intake).await?;
        check_farewell(&envelope)?;
        if envelope["type"] == "disconnect" {
            return Ok(());
        }
        let Some(id) = envelope["envelope_id"].as_str() else { continue };
        let (payload, mut ack) = (&envelope["payload"], json!({"envelope_id": id}));
        let places = ["/authorizations/0/team_id", "/team_id", "/team/id"].map(|at| string(payload, at));
        let team = places.iter().find_map(|place| teams.iter().find(|team| team.id == *place));
        match (team, string(&envelope, "/type")) {
            (Some(team), "events_api") => match spoken(&payload["event"]) {
                Ok(Some((message, edit))) => {
                    let channel = string(payload, "/event/channel");
                    if !team.take_live(channel, message, edit).await? {
                        continue;
                    }
                }
                Ok(None) => {}
                Err(_) => {
                    tracing::warn!("slack: a message is unreadable, and is left unacknowledged");
                    continue;
                }
            },
            (Some(team), "slash_commands") => {
                let can_answer = run_command(team, payload).await?;
                if !can_answer {
                    ack["payload"] = json!({"text": NOT_HERE});
                }
            }
            (Some(team), "interactive") => {
                if let Some(press) = team.press(payload).await {
                    team.accept(press).await?;
                }
            }
            (None, "events_api" | "slash_commands" | "interactive") => tracing::warn!(
                "slack: an event is ignored, since SLACK_BOT_TOKEN has no working token for the workspace {}",
                places.iter().find(|place| !place.is_empty()).unwrap_or(&"that sent it")
            ),
            _ => {}
        }
        socket.send_json(&ack).await?;
    }
}

/// The message that an event brings, with the time of its edit if it reports one.
fn spoken(event: &Value) -> serde_json::Result<Option<(Message, Option<&str>)>> {
    let changed = event["subtype"] == "message_changed";
    let message = if changed { &event["message"] } else { event };
    let edit = message["edited"]["ts"].as_str();
    // A link's preview or a new reply changes a message too.
    let same_words = changed && (edit.is_none() || message["text"] == event["previous_message"]["text"]);
    if same_words || !matches!(string(event, "/type"), "message" | "app_mention") {
        return Ok(None);
    }
    Ok(Some((Message::deserialize(message)?, edit)))
}

/// Slack offers an app's commands everywhere. `false` where the bot could not answer.
async fn run_command(team: &Team<'_>, payload: &Value) -> Result<bool, NotStored> {
    let channel = string(payload, "/channel_id");
    match timeout(PATIENCE, team.slack.api.get(team.bot, "conversations.info", &[("channel", channel)])).await
    {
        Ok(Ok(info)) if is_outside(&info) => return Ok(false),
        Ok(Err(failure)) if failure.code == "channel_not_found" => return Ok(false),
        _ => {}
    }
    team.catch_up_now(channel, "", PATIENCE).await?;
    team.accept(team.command(payload).await).await?;
    Ok(true)
}

fn check_farewell(envelope: &Value) -> Result<(), LinkError> {
    if envelope["type"] == "disconnect" && envelope["reason"] == "link_disabled" {
        let problem = "Socket Mode is off: turn it on in the app's settings at api.slack.com/apps";
        return Err(LinkError::Rejected(problem.to_owned()));
    }
    Ok(())
}
