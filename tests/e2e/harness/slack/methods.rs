//! The Web API's methods, with the checks that Slack makes.

use serde_json::{Value, json};

use super::blocks;
use super::state::{File, State, bot, message_id, ts};
use super::{Place, Post, SentFile, Transcript};
use Problem::{Denied, Malformed, MissingScope};

pub const SCOPES: &str = "app_mentions:read channels:history channels:read chat:write commands files:read \
    files:write groups:history groups:read im:history im:read im:write mpim:history mpim:read reactions:write users:read";
/// Slack may return fewer than `limit`, so a client must follow the cursor.
const LARGEST_PAGE: usize = 15;

pub enum Problem {
    /// No correct client sends this: it fails the test.
    Malformed(&'static str),
    Denied(&'static str),
    MissingScope(&'static str),
}

type Outcome<T = Value> = Result<T, Problem>;

pub struct Call<'a> {
    pub state: &'a mut State,
    pub transcript: &'a mut Transcript,
    pub team: usize,
    pub params: &'a Value,
}

pub fn perform(mut call: Call, method: &str) -> Outcome {
    call.needs(match method {
        _ if method.starts_with("chat.") => "chat:write",
        _ if method.starts_with("reactions.") => "reactions:write",
        "files.info" => "files:read",
        _ if method.starts_with("files.") => "files:write",
        "users.info" => "users:read",
        _ => "",
    })?;
    match method {
        "apps.connections.open" => {
            let ticket = format!("ticket={}", call.state.tick());
            call.state.tickets.insert(ticket.clone());
            Ok(json!({"url": format!("{}/link/?{ticket}", call.state.socket_origin)}))
        }
        "auth.test" => {
            let ((user, bot), team) = (bot(call.team), format!("T{}", call.team + 1));
            Ok(
                json!({"url": call.state.origin, "team": "Acme", "user": "pbot", "team_id": team, "user_id": user, "bot_id": bot}),
            )
        }
        "users.info" => {
            let name = call.state.users.get(call.text("user")?).ok_or(Denied("user_not_found"))?;
            let profile = json!({"display_name": "", "real_name": name});
            Ok(
                json!({"user": {"id": call.params["user"], "name": name.to_lowercase(), "real_name": name, "profile": profile}}),
            )
        }
        "users.conversations" => call.list(),
        "conversations.open" => {
            let user = call.text("users")?;
            let is_theirs =
                |key: &i64| format!("U{}", key.abs()) == user && call.state.chats[key].team == call.team;
            let dm = call.state.chats.keys().copied().find(is_theirs).ok_or(Denied("user_not_found"))?;
            Ok(json!({"channel": call.chat_json(dm)}))
        }
        "conversations.info" => Ok(json!({"channel": call.chat_json(call.visible_chat("channel")?)})),
        "conversations.history" | "conversations.replies" => call.history(method.ends_with("replies")),
        "chat.postMessage" => call.post(),
        "chat.update" => call.update(),
        "chat.delete" => {
            let post = call.own_post("cant_delete_message")?;
            call.transcript.posts[post].deleted = true;
            call.state.delete(call.transcript.posts[post].id);
            Ok(json!({"channel": call.params["channel"], "ts": call.params["ts"]}))
        }
        "reactions.add" | "reactions.remove" => call.react(method.ends_with("add")),
        "files.getUploadURLExternal" => call.reserve_file(),
        "files.completeUploadExternal" => call.share_file(),
        "files.info" => {
            let id = call.text("file")?;
            call.state.files.get(id).filter(|file| file.team == call.team).ok_or(Denied("file_not_found"))?;
            Ok(json!({"file": call.state.file_json(id)}))
        }
        _ => Err(Malformed("unknown_method")),
    }
}

impl<'a> Call<'a> {
    fn needs(&self, scope: &'static str) -> Outcome<()> {
        if self.state.withheld.contains(&scope) { Err(MissingScope(scope)) } else { Ok(()) }
    }

    fn text(&self, key: &str) -> Outcome<&'a str> {
        self.params[key].as_str().filter(|text| !text.is_empty()).ok_or(Malformed("invalid_arguments"))
    }

    fn time(&self, key: &str) -> Outcome<Option<i64>> {
        self.params.get(key).map(|ts| message_id(ts).ok_or(Malformed("bad_timestamp"))).transpose()
    }

    fn visible_chat(&self, key: &str) -> Outcome<i64> {
        let chat = self.state.chat_key(&self.text(key)?.into());
        chat.filter(|chat| self.state.chats[chat].team == self.team).ok_or(Denied("channel_not_found"))
    }

    fn chat(&self, key: &str) -> Outcome<i64> {
        Some(self.visible_chat(key)?)
            .filter(|chat| self.state.chats[chat].has_bot)
            .ok_or(Denied("not_in_channel"))
    }

    fn message(&self, key: &str) -> Outcome<i64> {
        let (chat, id) = (self.chat("channel")?, self.time(key)?.ok_or(Malformed("invalid_arguments"))?);
        let found = self.state.messages.get(&id).filter(|message| message.place.chat == chat);
        found.map(|_| id).ok_or(Denied("message_not_found"))
    }

    /// Its index in the transcript.
    fn own_post(&self, otherwise: &'static str) -> Outcome<usize> {
        let id = self.message("ts")?;
        self.transcript.posts.iter().rposition(|post| post.id == id).ok_or(Malformed(otherwise))
    }

    fn place(&self, key: &str) -> Outcome<Place> {
        let place = Place { chat: self.chat(key)?, thread: self.time("thread_ts")? };
        let is_parent = |id| {
            self.state.messages.get(&id).is_some_and(|parent| parent.place == Place { thread: None, ..place })
        };
        if place.thread.is_none_or(is_parent) { Ok(place) } else { Err(Malformed("invalid_thread_ts")) }
    }

    fn chat_json(&self, key: i64) -> Value {
        match &self.state.chats[&key] {
            chat if chat.is_dm() => json!({"id": chat.id, "is_im": true, "user": format!("U{}", key.abs())}),
            chat => json!({"id": chat.id, "is_channel": true, "name": "general", "is_member": chat.has_bot}),
        }
    }

    fn page(&self, key: &str, all: &[i64], describe: impl Fn(&i64) -> Value) -> Outcome {
        let number = |key: &str, default: usize| match self.params[key].as_str() {
            Some(text) => text.parse().map_err(|_| Malformed("invalid_cursor")),
            None => Ok(default),
        };
        let start = number("cursor", 0)?.min(all.len());
        let largest = if self.state.gives_full_pages { usize::MAX } else { LARGEST_PAGE };
        let end = all.len().min(start + number("limit", 100)?.min(largest));
        let page: Vec<Value> = all[start..end].iter().map(describe).collect();
        let cursor = if end < all.len() { end.to_string() } else { String::new() };
        let mut answer = json!({"has_more": end < all.len(), "response_metadata": {"next_cursor": cursor}});
        answer[key] = page.into();
        Ok(answer)
    }

    fn list(&self) -> Outcome {
        let kinds: Vec<&str> = self.params["types"].as_str().unwrap_or("public_channel").split(',').collect();
        for kind in &kinds {
            self.needs(match *kind {
                "public_channel" => "channels:read",
                "private_channel" => "groups:read",
                "mpim" => "mpim:read",
                "im" => "im:read",
                _ => return Err(Malformed("invalid_types")),
            })?;
        }
        let joined = self.state.chats.iter().filter(|(_, chat)| {
            chat.team == self.team
                && chat.has_bot
                && kinds.contains(if chat.is_dm() { &"im" } else { &"public_channel" })
        });
        self.page("channels", &joined.map(|(key, _)| *key).collect::<Vec<_>>(), |key| self.chat_json(*key))
    }

    /// A channel lists no replies, and is newest first. A thread is oldest first, after its parent.
    fn history(&self, of_thread: bool) -> Outcome {
        let chat = self.chat("channel")?;
        self.needs(if self.state.chats[&chat].is_dm() { "im:history" } else { "channels:history" })?;
        let thread =
            of_thread.then(|| self.message("ts").map_err(|_| Denied("thread_not_found"))).transpose()?;
        let (oldest, latest) = (self.time("oldest")?.unwrap_or(0), self.time("latest")?.unwrap_or(i64::MAX));
        let here = self.state.places.get(&Place { chat, thread }).into_iter().flatten();
        let mut ids: Vec<i64> = here.copied().filter(|id| oldest < *id && *id < latest).collect();
        match thread {
            Some(parent) => ids.insert(0, parent),
            None => ids.reverse(),
        }
        let with_metadata = matches!(self.params["include_all_metadata"].as_str(), Some("true" | "1"));
        self.page("messages", &ids, |id| self.state.message_json(*id, with_metadata))
    }

    /// The bot's message, with those of `keys` that the call gave.
    fn fields(&self, keys: &[&str]) -> Value {
        let (user, bot) = bot(self.team);
        let given = keys.iter().filter_map(|key| Some((*key, self.params.get(key)?.clone())));
        given.chain([("user", user.into()), ("bot_id", bot.into())]).collect()
    }

    fn post(&mut self) -> Outcome {
        let (place, shown) = (self.place("channel")?, blocks::show(self.params, 40_000).map_err(Malformed)?);
        if let Some(metadata) = self.params.get("metadata") {
            let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            if !metadata["event_type"].as_str().is_some_and(is_name) || !metadata["event_payload"].is_object()
            {
                return Err(Malformed("invalid_metadata_format"));
            }
        }
        let id = self.state.post(place, self.fields(&["text", "blocks", "metadata"]));
        self.state.pings.extend(shown.pings);
        let (text, markup, buttons) = (shown.text, shown.markup, shown.buttons);
        self.transcript.posts.push(Post { id, place, text, markup, buttons, file: None, deleted: false });
        Ok(
            json!({"channel": self.params["channel"], "ts": ts(id), "message": self.state.message_json(id, true)}),
        )
    }

    /// Blocks that the call leaves out are kept.
    fn update(&mut self) -> Outcome {
        let index = self.own_post("cant_update_message")?;
        let (id, mut params) = (self.transcript.posts[index].id, self.params.clone());
        if params["blocks"].is_null() {
            params["blocks"] = self.state.messages[&id].fields["blocks"].clone();
        }
        let shown = blocks::show(&params, 4000).map_err(Malformed)?;
        self.state.change_message(id, self.fields(&["text", "blocks", "metadata"]));
        self.state.pings.extend(shown.pings);
        let post = &mut self.transcript.posts[index];
        (post.text, post.markup, post.buttons) = (shown.text, shown.markup, shown.buttons);
        Ok(json!({"channel": params["channel"], "ts": ts(id), "text": params["text"]}))
    }

    fn react(&mut self, add: bool) -> Outcome {
        let (id, name) = (self.message("timestamp")?, self.text("name")?);
        if !name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') {
            return Err(Malformed("invalid_name"));
        }
        let reactions = &mut self.state.messages.get_mut(&id).unwrap().reactions;
        match (add, reactions.iter().position(|other| other == name)) {
            (true, Some(_)) => return Err(Denied("already_reacted")),
            (false, None) => return Err(Denied("no_reaction")),
            (false, Some(index)) => drop(reactions.remove(index)),
            (true, None) => {
                reactions.push(name.to_owned());
                self.transcript.reactions.push(id);
            }
        }
        Ok(json!({}))
    }

    fn reserve_file(&mut self) -> Outcome {
        let length = self
            .text("length")?
            .parse()
            .ok()
            .filter(|length| *length > 0)
            .ok_or(Malformed("invalid_arguments"))?;
        let file = File {
            team: self.team,
            name: self.text("filename")?.to_owned(),
            length,
            content: None,
            shared: false,
        };
        let id = format!("F{}", self.state.tick());
        self.state.files.insert(id.clone(), file);
        Ok(json!({"upload_url": format!("{}/upload/{id}", self.state.origin), "file_id": id}))
    }

    fn share_file(&mut self) -> Outcome {
        let (place, id) =
            (self.place("channel_id")?, self.params["files"][0]["id"].as_str().unwrap_or_default());
        if self.params.get("blocks").is_some() {
            self.state.pings.extend(blocks::show(self.params, 0).map_err(Malformed)?.pings);
        }
        let file =
            self.state.files.get_mut(id).filter(|file| !file.shared).ok_or(Malformed("file_not_found"))?;
        let content = file.content.clone().ok_or(Malformed("file_not_found"))?;
        file.shared = true;
        let file =
            Some(SentFile { name: file.name.clone(), kind: "document".to_owned(), bytes: content.into() });
        let mut fields = self.fields(&["blocks"]);
        fields["files"] = json!([self.state.file_json(id)]);
        let (message, text, markup) = (self.state.post(place, fields), String::new(), String::new());
        self.transcript.posts.push(Post {
            id: message,
            place,
            text,
            markup,
            buttons: Vec::new(),
            file,
            deleted: false,
        });
        Ok(json!({"files": [{"id": id}]}))
    }
}
