//! Conversations, and which one each chat goes on with.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Value, json};

use super::messages::Reader;
use super::people::{Hold, Place, Places, UNCLAIMED, is_supported};
use super::{Assembly, Failure, Import, digest, parsed, time, word};
use crate::config::Secrets;
use crate::domain::{Scope, SessionId, SessionKey, text};
use crate::store::{Fate, ForeignDatabase, ForeignError, ImportedSession, Session};

pub(super) const DATABASE: &str = "state.db";

/// Hermes's routing entries, by the session that each leads to.
type Routes = HashMap<String, Value>;

/// What is known while the sessions are gone through.
struct Filing<'a, 'b> {
    routes: Routes,
    /// Where those belong that were held back or deleted here, for the sake of their children.
    absent: HashMap<SessionId, (Scope, SessionKey, Option<Hold>)>,
    places: &'a mut Places<'b>,
    jobs: &'a [Value],
    secrets: &'a Secrets,
    waiting: usize,
    unclaimed: usize,
}

impl Filing<'_, '_> {
    /// For a session with neither a chat nor a parent.
    fn scope_of(&self, id: &str, source: &str) -> Result<(Scope, Option<Hold>), Failure> {
        let is_its = |job: &&Value| source == "cron" && id.split('_').nth(1) == job["id"].as_str();
        Ok(match self.jobs.iter().find(is_its).map(|job| self.places.of(&job["origin"])).transpose()? {
            Some(Some(place)) => (place.envelope.scope.clone(), place.private_hold()),
            None if ["cron", "subagent"].contains(&source) || is_supported(source) => self.places.unclaimed(),
            _ => (Scope::owner(), None),
        })
    }
}

impl Import {
    pub(super) fn history(
        &mut self,
        assembly: &Assembly,
        places: &mut Places,
        jobs: &[Value],
    ) -> Result<(), Failure> {
        let Some(database) = self.database(&self.source.join(DATABASE)) else { return Ok(()) };
        let secrets = &assembly.conversations.workshop.secrets;
        let (routes, absent) = (self.routes(&database), HashMap::new());
        let mut filing = Filing { routes, absent, places, jobs, secrets, waiting: 0, unclaimed: 0 };
        // Those that name no chat come last, with their children, when all chats and people are known.
        let (mut last, mut last_ids) = (Vec::new(), HashSet::<String>::new());
        for number in self.rows(&database, "sessions") {
            let Some(row) = self.row(&database, "sessions", number) else { continue };
            let comes_last = match word(&row["parent_session_id"]) {
                Some(parent) => last_ids.contains(&parent),
                None => {
                    row["source"] == "cron"
                        || ["origin_json", "chat_id", "user_id"].iter().all(|name| row[name].is_null())
                }
            };
            if comes_last {
                last.push(number);
                last_ids.extend(word(&row["id"]));
            } else {
                self.session(&database, &row, &mut filing)?;
            }
        }
        for number in last {
            self.row(&database, "sessions", number)
                .map_or(Ok(()), |row| self.session(&database, &row, &mut filing))?;
        }
        let Filing { routes, places, waiting, unclaimed, .. } = filing;
        if waiting > 0 {
            self.report.left(format!(
                "{waiting} private conversation(s), which wait until an owner is known. Mend what is damaged, or \
                 name one with `petasos people role PLATFORM:ID owner`, and import again"
            ));
        }
        if unclaimed > 0 {
            self.report.note(format!(
                "Hermes did not note who began {unclaimed} conversation(s), so only `petasos sessions` shows them."
            ));
        }
        self.route(routes, places)
    }

    /// `None` if it is missing or damaged.
    pub(super) fn database(&mut self, path: &std::path::Path) -> Option<ForeignDatabase> {
        let copy = self.scratch.path().join(digest(path.as_os_str().as_encoded_bytes()));
        let opened = path.exists().then(|| ForeignDatabase::open(path, &copy))?;
        opened.map_err(|error| self.report.damaged(path.display(), error)).ok()
    }

    pub(super) fn rows(&mut self, database: &ForeignDatabase, table: &'static str) -> Vec<i64> {
        database
            .rows(table)
            .map_err(|error| self.report.damaged(format_args!("the table {table}"), error))
            .unwrap_or_default()
    }

    pub(super) fn row(
        &mut self,
        database: &ForeignDatabase,
        table: &'static str,
        number: i64,
    ) -> Option<Value> {
        database
            .row(table, number)
            .map_err(|error| self.report.damaged(format_args!("row {number} of {table}"), error))
            .ok()
    }

    fn routes(&mut self, database: &ForeignDatabase) -> Routes {
        // Older versions have only the file.
        let mirror = self.json("sessions/sessions.json").unwrap_or_default();
        let mut entries: BTreeMap<String, Value> =
            mirror.as_object().cloned().into_iter().flatten().collect();
        for number in self.rows(database, "gateway_routing") {
            let Some(row) = self.row(database, "gateway_routing", number) else { continue };
            match (word(&row["session_key"]), parsed(&row["entry_json"])) {
                // A home that was moved has rows from each of its places.
                (Some(key), entry @ Value::Object(_)) => {
                    let known = entries.entry(key).or_default();
                    if known["updated_at"].as_str() <= entry["updated_at"].as_str() {
                        *known = entry;
                    }
                }
                _ => self
                    .report
                    .damaged(format_args!("row {number} of gateway_routing"), "it is not a JSON object"),
            }
        }
        let own = ["main", self.source.name()].map(|agent| format!("agent:{agent}:"));
        entries.retain(|key, entry| {
            own.iter().any(|start| key.starts_with(start)) && entry["suspended"] != true
        });
        entries.into_values().filter_map(|entry| Some((word(&entry["session_id"])?, entry))).collect()
    }

    fn session(
        &mut self,
        database: &ForeignDatabase,
        row: &Value,
        filing: &mut Filing,
    ) -> Result<(), Failure> {
        let (routes, secrets) = (&mut filing.routes, filing.secrets);
        let Some(id) = word(&row["id"]) else {
            self.report.damaged("a session", "it has no id");
            return Ok(());
        };
        let (source, parent) =
            (word(&row["source"]).unwrap_or("cli".to_owned()), word(&row["parent_session_id"]));
        let compressed = row["end_reason"] == "compression";
        // A route that Hermes had not yet moved on follows the conversation to its next part.
        let config = parsed(&row["model_config"]);
        let goes_on = ["_delegate_from", "_branched_from"].iter().all(|mark| config[mark].is_null());
        if let Some(parent) = parent
            .as_ref()
            .filter(|parent| goes_on && routes.get(*parent).is_some_and(|entry| entry["outgrown"] == true))
            && let Some(mut entry) = routes.remove(parent)
        {
            entry["outgrown"] = false.into();
            routes.entry(id.clone()).or_insert(entry);
        }
        let route = routes.get_mut(&id).map(|entry| {
            entry["outgrown"] = compressed.into();
            entry["origin"].clone()
        });
        let parent = parent.map(SessionId::new);
        let inherited = match &parent {
            Some(parent) => match self.store.imported_session(parent)? {
                Some(parent) => Some((parent.scope, parent.key, None)),
                None => filing.absent.get(parent).cloned(),
            },
            None => None,
        };
        let origin =
            route.filter(Value::is_object).unwrap_or_else(|| origin_of(row, &source, inherited.is_some()));
        let started_at = time(&row["started_at"]).unwrap_or_default();
        let place = filing.places.of(&origin)?;
        if let Some(place) = &place {
            filing.places.remember(&origin, place);
            if origin["guessed"] != true {
                self.chat(place, started_at)?;
            }
        }
        let ((scope, key, hold), speaker) = match (place, inherited) {
            (Some(place), _) => {
                let (hold, Place { envelope, key, .. }) = (place.private_hold(), place);
                let is_alone = envelope.origin.is_some_and(|origin| !origin.is_group())
                    || key.as_str().ends_with(&format!(":{}", envelope.speaker.id));
                ((envelope.scope, key, hold), is_alone.then(|| envelope.speaker.handle()))
            }
            (None, Some(parent)) => (parent, None),
            (None, None) => {
                let key = SessionKey::new(format_args!("agent:main:{source}:dm:{id}"));
                let (scope, hold) = filing.scope_of(&id, &source)?;
                ((scope, key, hold), None)
            }
        };
        let title = word(&row["title"]).map(|title| text::title(&secrets.mask(&title)));
        let (id, active_at) = (SessionId::new(id), started_at);
        let (here, came) = (self.store.imported_session(&id)?, self.store.session_came(&id)?);
        let waits = hold == Some(Hold::OwnerUnknown) && !came;
        if waits || hold == Some(Hold::Forgotten) || came && here.is_none() {
            filing.waiting += usize::from(waits);
            filing.absent.insert(id, (scope, key, hold));
            return Ok(());
        }
        // What is added to it stays with it, whatever role its speaker has by now.
        let scope = here.map_or(scope, |here| here.scope);
        let is_unclaimed = scope.as_str() == UNCLAIMED;
        let session = Session { id, title, source, scope, key, parent, started_at, active_at, revision: 0 };
        let imported = ImportedSession { session, speaker, compressed, version: String::new() };
        let fate = self.transcript(database, row, imported, secrets)?;
        filing.unclaimed += usize::from(is_unclaimed && fate == Fate::Brought);
        Ok(())
    }

    fn transcript(
        &mut self,
        database: &ForeignDatabase,
        row: &Value,
        mut imported: ImportedSession,
        secrets: &Secrets,
    ) -> Result<Fate, Failure> {
        let id = imported.session.id.clone();
        let numbers = match database.messages_of(id.as_str()) {
            Ok(numbers) => numbers,
            Err(error) => {
                self.report.damaged(format_args!("the session {id}"), error);
                return Ok(Fate::Passed);
            }
        };
        // Rows are added, undone from the end, or written anew under higher numbers.
        let last =
            numbers.last().and_then(|number| database.row("messages", *number).ok()).unwrap_or_default();
        let state = json!([
            numbers.len(),
            last["id"],
            last["active"],
            row["rewind_count"],
            row["title"],
            imported.compressed
        ]);
        imported.version = digest(state.to_string());

        let (mut reader, mut count) = (Reader::new(secrets, imported.session.started_at), 0);
        let messages = numbers.iter().filter_map(|number| {
            let row = database.row("messages", *number).map_err(|error: ForeignError| error.to_string());
            let message = row.and_then(|row| reader.read(&row).map_err(str::to_owned));
            let name = format_args!("message {number} of the session {id}");
            message
                .map_err(|problem| self.report.damaged(name, problem))
                .ok()
                .flatten()
                .inspect(|_| count += 1)
        });
        let fate = self.store.import_session(&imported, messages)?;
        self.report.tell(
            "conversations",
            format_args!("the conversation {id}, which went on in both places"),
            fate,
        );
        self.report.count("messages", count);
        Ok(fate)
    }

    fn route(&mut self, routes: Routes, places: &Places) -> Result<(), Failure> {
        let mut routes: Vec<(String, Value)> = routes.into_iter().collect();
        routes.sort_by_key(|(id, entry)| (word(&entry["updated_at"]), id.clone()));
        // Where our settings give two of Hermes's conversations one key, the latest has it.
        let mut latest = BTreeMap::new();
        for (id, entry) in routes {
            if let Some(session) = self.store.imported_session(&SessionId::new(id))? {
                let place = places.of(&entry["origin"])?;
                let key = place
                    .filter(|place| place.envelope.scope == session.scope)
                    .map_or(session.key, |place| place.key);
                if entry["model_override"].is_object() {
                    self.report
                        .left(format!("the model that was chosen in the chat {key}: `/model` sets it again"));
                }
                latest.insert((session.scope, key), session.id);
            }
        }
        for ((scope, key), id) in latest {
            let here = self.store.current_session(&scope, &key)?.map(|session| session.id);
            let write = || Ok(self.store.import_route(&scope, &key, &id)?);
            let fate = self.bring(
                &format!("route {key}"),
                id.as_str(),
                here.as_ref().map(SessionId::as_str),
                write,
            )?;
            let name =
                format_args!("the chat {key} has a conversation here; `/resume {id}` goes back to Hermes's");
            self.report.tell("conversations that go on", name, fate);
        }
        Ok(())
    }
}

fn origin_of(row: &Value, source: &str, has_parent: bool) -> Value {
    match parsed(&row["origin_json"]) {
        origin @ Value::Object(_) => origin,
        _ if word(&row["chat_id"]).is_some() => json!({
            "platform": source, "chat_id": row["chat_id"], "chat_type": row["chat_type"],
            "thread_id": row["thread_id"], "user_id": row["user_id"], "chat_name": row["display_name"],
        }),
        _ if has_parent => Value::Null,
        // Older versions noted only who wrote, so it becomes that person's.
        _ => {
            json!({"platform": source, "chat_id": row["user_id"], "chat_type": "dm", "user_id": row["user_id"], "guessed": true})
        }
    }
}
