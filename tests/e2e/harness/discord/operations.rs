//! What each REST operation of the fake Discord does, and what it refuses.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::objects::{self, merged};
use super::state::{Permission, State, id_of};
use super::{BOT, Button, Place, Post, SentFile, Transcript, markup};

const MAX_UPLOAD: usize = 10 << 20;
const VOICE_MESSAGE: u64 = 1 << 13;
const SUPPRESS_EMBEDS_OR_NOTIFICATIONS: u64 = 1 << 2 | 1 << 12;
const UNKNOWN_CHANNEL: Error = Error::Api(404, 10_003, "Unknown Channel");
const UNKNOWN_MESSAGE: Error = Error::Api(404, 10_008, "Unknown Message");

pub struct Asked<'a> {
    pub operation: &'static str,
    pub path: &'a [&'a str],
    /// The body, or else the query.
    pub params: Value,
    pub files: Vec<(String, Vec<u8>)>,
}

impl Asked<'_> {
    pub fn id(&self, segment: usize) -> i64 {
        self.path[segment].parse().unwrap_or(0)
    }
}

pub enum Error {
    /// No correct client sends this.
    Malformed(String),
    /// A status, Discord's own code, and its message.
    Api(u16, u32, &'static str),
}

/// `null` stands for an answer without content.
pub fn perform(state: &mut State, transcript: &mut Transcript, asked: &Asked<'_>) -> Result<Value, Error> {
    match asked.operation {
        "get_bot_gateway" => {
            let used = state.calls.iter().filter(|call| call.method == "identify").count();
            let limit = json!({"total": 1000, "remaining": 1000 - used, "reset_after": 86_400_000, "max_concurrency": 1});
            Ok(json!({"url": state.gateway_url, "shards": 1, "session_start_limit": limit}))
        }
        "get_my_user" => Ok(objects::bot()),
        "get_guild_member" => {
            let user = state.people.get(&asked.id(3)).ok_or(Error::Api(404, 10_007, "Unknown Member"))?;
            Ok(merged(state.member(asked.id(3)), json!({"user": user})))
        }
        "list_application_commands" => Ok(json!(state.commands)),
        "bulk_set_application_commands" => set_commands(state, asked),
        "create_interaction_response" => respond(state, asked),
        _ => {
            let place = state.place(asked.id(1)).ok_or(UNKNOWN_CHANNEL)?;
            in_channel(state, transcript, asked, place)
        }
    }
}

fn in_channel(
    state: &mut State,
    transcript: &mut Transcript,
    asked: &Asked<'_>,
    place: Place,
) -> Result<Value, Error> {
    let channel = asked.id(1);
    match asked.operation {
        "get_channel" => return Ok(state.channels[&channel].clone()),
        "list_messages" => return history(state, asked),
        "create_message" => return create(state, transcript, asked, place),
        "trigger_typing_indicator" => {
            need(state, channel, Permission::SendMessages)?;
            transcript.typing.push(place);
            return Ok(Value::Null);
        }
        _ => {}
    }
    let id = asked.id(3);
    let message = state.messages.get(&id).filter(|message| id_of(&message["channel_id"]) == channel);
    let message = message.ok_or(UNKNOWN_MESSAGE)?.clone();
    match asked.operation {
        "get_message" => return Ok(message),
        "create_thread_from_message" => {
            let name = text(&asked.params["name"], "the name", 1..=100)?;
            check(state.channels[&channel]["type"] == 0, "only a text channel has threads")?;
            need(state, channel, Permission::CreatePublicThreads)?;
            if state.channels.contains_key(&id) {
                return Err(Error::Api(400, 160_004, "A thread has already been created for this message"));
            }
            return Ok(state.open_thread(channel, id, name));
        }
        "add_my_message_reaction" | "delete_my_message_reaction" => {
            check(!asked.path[5].is_ascii(), "unknown emoji")?;
            let reactions = state.reactions.entry(id).or_default();
            reactions.retain(|emoji| emoji != asked.path[5]);
            if asked.operation == "add_my_message_reaction" {
                reactions.push(asked.path[5].to_owned());
                transcript.reactions.push(id);
            }
            return Ok(Value::Null);
        }
        _ => {}
    }
    let post = transcript.posts.iter_mut().rfind(|post| post.id == id);
    let post = post.ok_or_else(|| Error::Malformed("the message is not the bot's".to_owned()))?;
    if asked.operation == "delete_message" {
        post.deleted = true;
        state.messages.remove(&id);
        return Ok(Value::Null);
    }
    let content = text(&asked.params["content"], "the content", 1..=2000)?.trim();
    let mut change = json!({"content": content, "edited_timestamp": objects::now()});
    if !asked.params["components"].is_null() {
        post.buttons = buttons(&asked.params["components"])?;
        change["components"] = asked.params["components"].clone();
    }
    (post.text, post.markup) = (markup::read(content), content.to_owned());
    state.pinged.extend(markup::pings(content, &asked.params["allowed_mentions"]));
    state.messages.insert(id, merged(message, change));
    state.announce("MESSAGE_UPDATE", id);
    Ok(state.messages[&id].clone())
}

/// Newest first. With `after`, the page is the one that follows that id.
fn history(state: &State, asked: &Asked<'_>) -> Result<Value, Error> {
    let limit = asked.params.get("limit").map_or(50, id_of) as usize;
    check((1..=100).contains(&limit), "the limit must be 1 to 100")?;
    if need(state, asked.id(1), Permission::ReadMessageHistory).is_err() {
        return Ok(json!([]));
    }
    let (all, stored) =
        (state.histories.get(&asked.id(1)).into_iter().flatten(), |id| state.messages.get(id).cloned());
    Ok(match asked.params.get("after").map(id_of) {
        Some(after) => {
            let page: Vec<Value> = all.filter(|id| **id > after).filter_map(stored).take(limit).collect();
            page.into_iter().rev().collect()
        }
        None => all.rev().filter_map(stored).take(limit).collect(),
    })
}

fn create(
    state: &mut State,
    transcript: &mut Transcript,
    asked: &Asked<'_>,
    place: Place,
) -> Result<Value, Error> {
    let (params, channel) = (&asked.params, asked.id(1));
    let content = text(&params["content"], "the content", 0..=2000)?.trim();
    check(!content.is_empty() || !asked.files.is_empty(), "the message is empty")?;
    let flags = params["flags"].as_u64().unwrap_or(0);
    check(flags & !(SUPPRESS_EMBEDS_OR_NOTIFICATIONS | VOICE_MESSAGE) == 0, "a flag cannot be set")?;
    if flags & VOICE_MESSAGE != 0 {
        let note = &params["attachments"][0];
        let is_described = note["duration_secs"].as_f64() > Some(0.0) && note["waveform"].is_string();
        check(is_described && content.is_empty() && asked.files.len() == 1, "this is no voice message")?;
        need(state, channel, Permission::SendVoiceMessages)?;
    }
    check(list(&params["attachments"]).len() <= asked.files.len(), "an attachment has no file")?;
    let (buttons, nonce) = (buttons(&params["components"])?, text(&params["nonce"], "the nonce", 0..=25)?);
    need(state, channel, Permission::SendMessages)?;
    if asked.files.iter().any(|(_, content)| content.len() > MAX_UPLOAD) {
        return Err(Error::Api(413, 40_005, "Request entity too large"));
    }
    if let Some(earlier) = state.nonces.get(nonce).filter(|_| params["enforce_nonce"] == true) {
        return state.messages.get(earlier).cloned().ok_or(UNKNOWN_MESSAGE);
    }
    let mut fields = json!({"content": content, "components": list(&params["components"])});
    if let reference @ Value::Object(_) = &params["message_reference"] {
        need(state, channel, Permission::ReadMessageHistory).map_err(|_| {
            Error::Api(400, 160_002, "Cannot reply without permission to read message history")
        })?;
        match state.messages.get(&id_of(&reference["message_id"])) {
            Some(original) => {
                check(
                    id_of(&original["channel_id"]) == channel,
                    "a reply must be in its original's channel",
                )?;
                let allowed = &params["allowed_mentions"];
                if allowed.is_null() || allowed["replied_user"] == true {
                    state.pinged.push(format!("user {}", id_of(&original["author"]["id"])));
                }
                fields = merged(fields, json!({"type": 19, "referenced_message": original}));
            }
            None => check(reference["fail_if_not_exists"] == false, "the original is unknown")?,
        }
    }
    fields["attachments"] =
        asked.files.iter().map(|(name, content)| state.store_file(name, content)).collect();
    let file = asked.files.first().map(|(name, content)| {
        let kind = match fields["attachments"][0]["content_type"].as_str().unwrap().split('/').next() {
            _ if flags & VOICE_MESSAGE != 0 => "voice",
            Some("image") => "photo",
            Some("audio") => "audio",
            _ => "document",
        };
        SentFile { name: name.clone(), kind: kind.to_owned(), bytes: content[..].into() }
    });
    state.pinged.extend(markup::pings(content, &params["allowed_mentions"]));

    let message = state.post(channel, objects::bot(), fields);
    let id = id_of(&message["id"]);
    if !nonce.is_empty() {
        state.nonces.insert(nonce.to_owned(), id);
    }
    let (text, markup) = (markup::read(content), content.to_owned());
    transcript.posts.push(Post { id, place, text, markup, buttons, file, deleted: false });
    Ok(merged(message, json!({"nonce": nonce})))
}

fn buttons(rows: &Value) -> Result<Vec<Button>, Error> {
    check(list(rows).len() <= 5, "over 5 rows")?;
    let mut buttons: Vec<Button> = Vec::new();
    for row in list(rows) {
        check(
            row["type"] == 1 && (1..=5).contains(&list(&row["components"]).len()),
            "a row holds 1 to 5 buttons",
        )?;
        for button in list(&row["components"]) {
            check(button["type"] == 2 && (1..=4).contains(&id_of(&button["style"])), "not a button")?;
            let (label, data) =
                (text(&button["label"], "a label", 1..=80)?, text(&button["custom_id"], "an id", 1..=100)?);
            check(buttons.iter().all(|other| other.data != data), "two buttons have one id")?;
            buttons.push(Button { label: label.to_owned(), data: data.to_owned() });
        }
    }
    Ok(buttons)
}

fn set_commands(state: &mut State, asked: &Asked<'_>) -> Result<Value, Error> {
    let (commands, mut names) = (list(&asked.params), HashSet::new());
    check(asked.id(1) == BOT && commands.len() <= 100, "over 100 commands, or another application")?;
    for command in commands {
        check(names.insert(command["name"].as_str()), "two commands have one name")?;
        for named in list(&command["options"]).iter().chain([command]) {
            let name = text(&named["name"], "a name", 1..=32)?;
            check(
                name.chars().all(|c| c.is_lowercase() || c.is_numeric() || "-_".contains(c)),
                "a bad name",
            )?;
            text(&named["description"], "a description", 1..=100)?;
        }
    }
    let stored = commands.iter().map(|command| {
        let id = state.new_id().to_string();
        let added = json!({"id": id, "version": id, "application_id": BOT.to_string(), "type": 1, "default_member_permissions": null});
        merged(command.clone(), added)
    });
    state.commands = stored.collect();
    Ok(json!(state.commands))
}

fn respond(state: &mut State, asked: &Asked<'_>) -> Result<Value, Error> {
    let (id, now) = (asked.id(1), state.new_id());
    let in_time = (now - id) >> 22 <= 3000 && asked.path[2] == format!("token-of-{id}");
    match asked.params["type"].as_u64() {
        Some(4) => drop(text(&asked.params["data"]["content"], "the content", 1..=2000)?),
        kind => check(matches!(kind, Some(5..=7)), "not a response to a command or button")?,
    }
    match state.interactions.get_mut(&id) {
        Some(Some(_)) => Err(Error::Api(400, 40_060, "Interaction has already been acknowledged.")),
        Some(response) if in_time => {
            *response = Some(asked.params.clone());
            Ok(Value::Null)
        }
        _ => Err(Error::Api(404, 10_062, "Unknown interaction")),
    }
}

/// Permissions do not apply in DMs.
fn need(state: &State, channel: i64, permission: Permission) -> Result<(), Error> {
    let denied = state.denied.contains(&permission) && state.channels[&channel]["guild_id"].is_string();
    if denied { Err(Error::Api(403, 50_013, "Missing Permissions")) } else { Ok(()) }
}

fn text<'a>(value: &'a Value, what: &str, length: RangeInclusive<usize>) -> Result<&'a str, Error> {
    let text = value.as_str().unwrap_or_default();
    check(length.contains(&text.chars().count()), &format!("{what} must have {length:?} characters"))?;
    Ok(text)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn check(holds: bool, otherwise: &str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Malformed(otherwise.to_owned())) }
}
