//! Who is let in, and whose each of Hermes's chats is here.

use std::collections::{BTreeMap, HashMap};
use std::io::ErrorKind;

use chrono::Utc;
use petasos_adapter::{Address, Admission, ChatId, ChatKind, MessageId, Platform, ThreadId, UserId};
use serde_json::{Value, json};

use super::{Assembly, Failure, Import, time, word};
use crate::cli::assembly::{connector, user_id};
use crate::domain::{Envelope, Handle, Origin, Role, Scope, SessionKey, Speaker, Timestamp};
use crate::gateway::Setup;
use crate::store::{KnownChat, Store};

/// Entrances that Hermes records as chats, although no person writes there.
const NO_CHATS: [&str; 6] = ["local", "cli", "cron", "webhook", "api_server", "homeassistant"];
/// What Hermes calls a Telegram forum's general topic, which has no id.
const GENERAL_TOPIC: &str = "1";
pub(super) const UNCLAIMED: &str = "unclaimed";

/// Hermes's origins, as our gateway would have seen them.
pub(super) struct Places<'a> {
    gateway: &'a Setup,
    store: Store,
    knows_owner: bool,
    /// Somebody wrote who is left out of `people`.
    has_forgotten: bool,
    /// By Hermes's platform and chat id. A job's origin says less about a chat than a session's does.
    chats: HashMap<(String, String), Value>,
    people: BTreeMap<String, (String, Option<Role>)>,
}

pub(super) struct Place {
    pub(super) envelope: Envelope,
    pub(super) key: SessionKey,
    pub(super) is_admitted: bool,
    pub(super) hold: Option<Hold>,
}

/// Why what is a speaker's own does not come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hold {
    Forgotten,
    /// They may turn out to be the owner, and nothing is moved once it has come.
    OwnerUnknown,
}

impl Place {
    /// A group's conversation is the group's, whoever spoke.
    pub(super) fn private_hold(&self) -> Option<Hold> {
        self.hold.filter(|_| !self.envelope.scope.is_group())
    }
}

impl<'a> Places<'a> {
    pub(super) fn new(assembly: &'a Assembly, store: Store, knows_owner: bool) -> Self {
        Self {
            gateway: &assembly.gateway,
            store,
            knows_owner,
            has_forgotten: false,
            chats: HashMap::new(),
            people: BTreeMap::new(),
        }
    }

    /// For a conversation that anybody may have begun. Unless only owners ever wrote, no chat can reach it.
    pub(super) fn unclaimed(&self) -> (Scope, Option<Hold>) {
        let only_owners = self.people.values().all(|(_, role)| *role == Some(Role::Owner));
        match only_owners && !self.has_forgotten {
            true => (Scope::owner(), None),
            false => (Scope::new(UNCLAIMED), (!self.knows_owner).then_some(Hold::OwnerUnknown)),
        }
    }

    pub(super) fn remember(&mut self, origin: &Value, place: &Place) {
        if let Some(chat) = word(&origin["platform"]).zip(word(&origin["chat_id"])) {
            self.chats.insert(chat, origin.clone());
        }
        let speaker = &place.envelope.speaker;
        if place.hold == Some(Hold::Forgotten) {
            self.has_forgotten = true;
        } else if !speaker.id.as_str().is_empty() {
            let known = self.people.entry(speaker.handle()).or_insert((speaker.name.clone(), None));
            known.1 = known.1.max(place.is_admitted.then_some(speaker.role));
        }
    }

    /// `None` if it is no chat. A speaker who is not on record has an empty id.
    pub(super) fn of(&self, origin: &Value) -> Result<Option<Place>, Failure> {
        let Some((platform, chat)) = word(&origin["platform"]).zip(word(&origin["chat_id"])) else {
            return Ok(None);
        };
        if NO_CHATS.contains(&&*platform) {
            return Ok(None);
        }
        let known = self.chats.get(&(platform.clone(), chat.clone())).unwrap_or(&Value::Null);
        let fact = |name: &str| word(&origin[name]).or_else(|| word(&known[name]));
        let (mut thread, user) = (word(&origin["thread_id"]), word(&origin["user_id"]));
        let is_private = match (&*platform, fact("chat_type")) {
            // Hermes says `dm` of a group's direct messages too.
            ("slack", _) if origin["guessed"] != true => chat.starts_with('D'),
            (_, Some(kind)) => kind == "dm",
            ("telegram", None) => !chat.starts_with('-'),
            (_, None) => user.as_ref() == Some(&chat),
        };
        let user =
            user.or_else(|| is_private.then(|| fact("user_id").unwrap_or(chat.clone()))).unwrap_or_default();
        let user = if user.is_empty() { user } else { user_id(&platform, &user).to_string() };
        let (kind, chat) = match (&*platform, fact("parent_chat_id")) {
            _ if is_private => (ChatKind::Dm, chat),
            // Hermes does not note which threads are private. The next post in one that is not will tell.
            ("discord", Some(parent)) if thread.is_some() => (ChatKind::PrivateThread, parent),
            ("slack", _) => (ChatKind::Channel, chat),
            ("telegram", _) if thread.is_some() => {
                thread.take_if(|topic| topic == GENERAL_TOPIC);
                (ChatKind::Forum, chat)
            }
            ("telegram", _) if fact("chat_type").as_deref() == Some("channel") => (ChatKind::Channel, chat),
            _ => (ChatKind::Group, chat),
        };
        let platform = Platform::new(platform);
        let named = |handle: String| self.people.get(&handle).map(|(name, _)| name.clone());
        let mut speaker = Speaker {
            name: word(&origin["user_name"])
                .or_else(|| named(format!("{platform}:{user}")))
                .unwrap_or(user.clone()),
            platform: platform.clone(),
            id: UserId::new(user),
            role: Role::Guest,
            is_bot: false,
            platform_roles: Vec::new(),
        };
        let address = Address { platform, chat: ChatId::new(chat), thread: thread.map(ThreadId::new) };
        let origin = Origin { address, kind, chat_name: fact("chat_name"), message: MessageId::new("") };
        let (role, scope, key) = self.gateway.place(&speaker, &origin)?;
        speaker.role = role.unwrap_or(Role::Guest);
        let in_doubt =
            !self.knows_owner && speaker.role != Role::Owner && is_supported(speaker.platform.as_str());
        let hold = match self.store.was_forgotten(&speaker.account())? {
            true => Some(Hold::Forgotten),
            false => in_doubt.then_some(Hold::OwnerUnknown),
        };
        let envelope = Envelope { speaker, scope, origin: Some(origin), errand: None, visit: None };
        Ok(Some(Place { envelope, key, is_admitted: role.is_some(), hold }))
    }
}

pub(super) fn is_supported(platform: &str) -> bool {
    connector(platform).is_some()
}

impl Import {
    /// Says whether it is now known who the owner is.
    pub(super) fn pairings(&mut self, assembly: &Assembly, settings_came: bool) -> Result<bool, Failure> {
        let (mut approved, mut all_read) = (Vec::new(), true);
        let mut names = |folder: &str| -> Vec<String> {
            let entries = self.source.join(folder).read_dir();
            if let Some(error) = entries.as_ref().err().filter(|error| error.kind() != ErrorKind::NotFound) {
                self.report.damaged(folder, error);
                all_read = false;
            }
            let entries = entries.into_iter().flatten().flatten();
            entries.map(|entry| format!("{folder}/{}", entry.file_name().to_string_lossy())).collect()
        };
        // As in Hermes, the older folder wins.
        let files = Some(names("pairing"))
            .filter(|files| !files.is_empty())
            .unwrap_or_else(|| names("platforms/pairing"));
        for file in files {
            let Some(platform) = file.rsplit('/').next().and_then(|name| name.strip_suffix("-approved.json"))
            else {
                continue;
            };
            let mut people = self.json(&file);
            if people.take_if(|people| !people.is_object() && !people.is_null()).is_some() {
                self.report.damaged(&file, "it is not a JSON object");
            }
            all_read &= people.is_some();
            for (user, entry) in people.unwrap_or_default().as_object().into_iter().flatten() {
                let (at, name) =
                    (time(&entry["approved_at"]).unwrap_or_else(Utc::now), word(&entry["user_name"]));
                match connector(platform).map(|connector| connector.admission) {
                    Some(Admission::Lists) => {
                        approved.push((at, Platform::new(platform), user_id(platform, user), name))
                    }
                    Some(_) => {
                        self.report.left(format!("the pairing of {platform}:{user}: use an allowlist there"))
                    }
                    None => self
                        .report
                        .left(format!("the pairing of {platform}:{user}: petasos lacks that platform")),
                }
            }
        }
        approved.sort();
        let owner_wanted = !assembly.gateway.names_an_owner();
        // With a list or the settings unread, nobody can tell who was first, or whether that counts.
        if owner_wanted && !(all_read && settings_came) && !self.has_paired_owner()? {
            approved.iter().for_each(|(_, platform, user, _)| {
                self.report
                    .left(format!("the pairing of {platform}:{user}: it waits until an owner is known"));
            });
            return Ok(false);
        }
        for (at, platform, user, name) in approved {
            if self.store.was_forgotten(&Handle { platform: platform.clone(), user: user.clone() })? {
                continue;
            }
            let here = self.store.paired_role(&platform, &user)?.map(|_| "");
            let name = name.unwrap_or(user.to_string());
            let write = || Ok(self.store.import_pairing((&platform, &user), &name, at, owner_wanted)?);
            let fate = self.bring(&format!("pairing {platform}:{user}"), "", here, write)?;
            self.report.tell("pairings", user, fate);
        }
        Ok(!owner_wanted || self.has_paired_owner()?)
    }

    fn has_paired_owner(&self) -> Result<bool, Failure> {
        Ok(self.store.pairings()?.iter().any(|pairing| pairing.role == Some(Role::Owner)))
    }

    pub(super) fn chat(&mut self, place: &Place, first_seen: Timestamp) -> Result<(), Failure> {
        let Envelope { speaker, scope, origin: Some(origin), .. } = &place.envelope else { return Ok(()) };
        if is_supported(origin.address.platform.as_str()) && place.private_hold().is_none() {
            let (name, scope) = match origin.kind {
                ChatKind::Dm => (Some(speaker.name.clone()), scope.clone()),
                ChatKind::PrivateThread => (None, Scope::group(&origin.address)),
                _ => (origin.chat_name.clone(), scope.clone()),
            };
            let chat = KnownChat { address: origin.address.clone(), scope, name };
            // A private chat's id stands in for an unknown speaker's. It is theirs only on Telegram, and
            // where it is a number or an address.
            let is_named = speaker.platform.as_str() == "telegram"
                || connector(speaker.platform.as_str()).is_some_and(|connector| connector.private_ids)
                || speaker.id.as_str() != origin.address.chat.as_str();
            let account = (!origin.is_group() && is_named).then(|| speaker.handle());
            self.report.tell("chats", &origin.address, self.store.import_chat(&chat, account, first_seen)?);
        }
        Ok(())
    }

    /// The chats in which no conversation is on record.
    pub(super) fn directory(&mut self, places: &Places) -> Result<(), Failure> {
        let directory = self.json("channel_directory.json").unwrap_or_default();
        for (platform, chats) in directory["platforms"].as_object().into_iter().flatten() {
            for chat in chats.as_array().into_iter().flatten().filter(|chat| chat["thread_id"].is_null()) {
                let (id, name, kind) = (&chat["id"], &chat["name"], &chat["type"]);
                let origin = json!({"platform": platform, "chat_id": id, "chat_type": kind, "chat_name": name, "user_name": name});
                places.of(&origin)?.map_or(Ok(()), |place| self.chat(&place, Utc::now()))?;
            }
        }
        Ok(())
    }

    pub(super) fn note_roles(&mut self, assembly: &Assembly, places: &Places) -> Result<(), Failure> {
        let (mut people, paired) = (places.people.clone(), self.store.pairings()?);
        for pairing in paired.iter().filter(|pairing| pairing.role.is_some()) {
            let origin = json!({"platform": pairing.platform, "chat_id": pairing.user_id, "chat_type": "dm", "user_id": pairing.user_id});
            if let Some(Place { envelope: Envelope { speaker, .. }, .. }) = places.of(&origin)? {
                people.insert(speaker.handle(), (pairing.user_name.clone(), Some(speaker.role)));
            }
        }
        for platform in assembly.gateway.platforms() {
            self.report
                .role(format_args!("On {platform}: {}", assembly.gateway.describe_access(platform, &paired)));
        }
        let mut people: Vec<_> = people.into_iter().collect();
        people.sort_by_key(|(_, (_, role))| std::cmp::Reverse(*role));
        for (handle, (name, role)) in &people {
            let role = role.map_or("not admitted".to_owned(), |role| role.to_string());
            self.report.role(format_args!("{name} ({handle}): {role}"));
        }
        if people.iter().any(|(_, (_, role))| *role != Some(Role::Owner)) {
            self.report.note("Hermes gave everybody its shell and files. Here only an owner has them: see `petasos people role`.");
        }
        Ok(())
    }
}
