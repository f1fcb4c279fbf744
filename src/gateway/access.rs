//! Who gets in, and with which role.

use std::collections::{BTreeMap, HashMap};

use petasos_adapter::{Admission, Connector, Platform, Sender, UserId};

use crate::config::Config;
use crate::domain::{Handle, Origin, Role, Scope, Speaker, platforms};
use crate::store::{Pairing, Store, StoreError};

const ANYONE: &str = "*";

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
enum Strangers {
    Pair,
    Ignore,
}

#[derive(Clone)]
pub(super) struct Access {
    pub(super) store: Store,
    doors: HashMap<Platform, Door>,
    pub(super) owner_named: bool,
}

/// One platform's rules.
#[derive(Clone)]
struct Door {
    admission: Admission,
    user_id: fn(&str) -> String,
    /// From the allowlists.
    listed: BTreeMap<String, Role>,
    /// From `access.roles`, which overrules everything else.
    assigned: BTreeMap<String, Role>,
    group_members: Vec<String>,
    member_roles: Vec<String>,
    guest_chats: Vec<String>,
    open: bool,
    pairs: bool,
}

impl Access {
    pub(super) fn from_config(
        config: &Config,
        store: &Store,
        connectors: &[Connector],
        in_use: &[&Platform],
    ) -> Self {
        let mut doors: HashMap<Platform, Door> = connectors
            .iter()
            .map(|connector| (Platform::new(connector.name), Door::from_config(config, connector)))
            .collect();
        for (person, node) in config.node("access.roles").entries() {
            let role =
                node.value::<String>().and_then(|role| role.trim().to_lowercase().parse::<Role>().ok());
            let place = person.split_once(':').and_then(|(platform, user)| {
                Some((doors.get_mut(&Platform::new(platform.trim().to_lowercase()))?, user.trim()))
            });
            match (place, role) {
                (Some((door, user)), Some(role)) => drop(door.assigned.insert((door.user_id)(user), role)),
                (None, _) => config.warn(
                    "access.roles",
                    format!("{person} is ignored: write a platform and a user id, as in \"telegram:7\""),
                ),
                (_, None) => {
                    config.reject("access.roles", format!("{person} must be owner, member or guest"))
                }
            }
        }
        let owner_named = in_use
            .iter()
            .filter_map(|platform| doors.get(platform))
            .filter(|door| door.admission != Admission::Events)
            .any(|door| door.named().values().any(|role| *role == Role::Owner));
        Self { store: store.clone(), doors, owner_named }
    }

    /// `None` for a stranger. The speaker's own `role` is not consulted, and a server's role that they
    /// have since been seen without no longer counts.
    pub(super) fn role(&self, speaker: &Speaker, origin: &Origin) -> Result<Option<Role>, StoreError> {
        let roles = &speaker.platform_roles;
        let by_server_role = match roles.first() {
            Some(server) if self.has_member_role(&speaker.platform, roles) => {
                self.store.holds_role(&speaker.handle(), server)?.unwrap_or(true)
            }
            _ => false,
        };
        self.role_in(&speaker.account(), Some(origin), by_server_role, speaker.is_bot)
    }

    /// The same for an event that has just come, whose roles are the latest.
    pub(super) fn role_on_arrival(
        &self,
        speaker: &Speaker,
        origin: &Origin,
    ) -> Result<Option<Role>, StoreError> {
        let by_server_role = self.has_member_role(&speaker.platform, &speaker.platform_roles);
        self.role_in(&speaker.account(), Some(origin), by_server_role, speaker.is_bot)
    }

    /// Whose data a message from there may touch.
    pub(super) fn scope(
        &self,
        speaker: &Speaker,
        role: Option<Role>,
        origin: &Origin,
    ) -> Result<Scope, StoreError> {
        match role {
            _ if origin.is_group() => Ok(origin.group_scope()),
            Some(Role::Owner) => Ok(Scope::owner()),
            _ => self.store.personal_scope(&speaker.account()),
        }
    }

    pub(super) fn private_role(&self, account: &Handle) -> Result<Option<Role>, StoreError> {
        self.role_in(account, None, false, false)
    }

    /// Or a former owner's chat would go on getting alarms and pairing requests.
    pub(super) fn release_former_owners(&self) -> Result<(), StoreError> {
        for account in self.store.accounts_with_owner_chats()? {
            if self.private_role(&account)? != Some(Role::Owner) {
                self.store.leave_owners(&account)?;
            }
        }
        Ok(())
    }

    /// Keeps track of those whom a server's role admits, so that their work ends with it.
    pub(super) fn note_server_roles(&self, platform: &Platform, sender: &Sender) -> Result<(), StoreError> {
        let matters = self.doors.get(platform).is_some_and(|door| !door.member_roles.is_empty());
        let Some(server) = sender.roles.first().filter(|_| matters) else { return Ok(()) };
        let (handle, holds) =
            (format!("{platform}:{}", sender.id), self.has_member_role(platform, &sender.roles));
        if self.store.holds_role(&handle, server)?.unwrap_or(false) != holds {
            self.store.note_role(&handle, server, holds)?;
        }
        Ok(())
    }

    fn has_member_role(&self, platform: &Platform, roles: &[String]) -> bool {
        self.doors.get(platform).is_some_and(|door| roles.iter().any(|role| door.member_roles.contains(role)))
    }

    fn role_in(
        &self,
        account: &Handle,
        origin: Option<&Origin>,
        by_server_role: bool,
        is_bot: bool,
    ) -> Result<Option<Role>, StoreError> {
        let Some(door) = self.doors.get(&account.platform) else { return Ok(None) };
        let id = account.user.as_str();
        if let Some(role) = door.assigned.get(id) {
            return Ok(Some(*role));
        }
        let group = origin.filter(|origin| origin.is_group()).map(|origin| origin.address.chat.as_str());
        let in_group =
            |list: &[String], name: &str| group.is_some() && list.iter().any(|entry| entry == name);
        let member = in_group(&door.group_members, id) || by_server_role;
        // Admission has turned away the bots that are not allowed.
        let guest = door.open
            || is_bot
            || in_group(&door.group_members, ANYONE)
            || in_group(&door.guest_chats, ANYONE)
            || group.is_some_and(|chat| in_group(&door.guest_chats, chat));
        let listed = door.listed.get(id).copied();
        let paired = if listed == Some(Role::Owner) || door.admission != Admission::Lists {
            None
        } else {
            self.store.paired_role(&account.platform, &account.user)?
        };
        Ok([listed, paired, member.then_some(Role::Member), guest.then_some(Role::Guest)]
            .into_iter()
            .flatten()
            .max())
    }

    pub(super) fn knows(&self, platform: &Platform) -> bool {
        self.doors.contains_key(platform)
    }

    /// The accounts in allowlists and `access.roles`.
    pub(super) fn named(&self) -> impl Iterator<Item = Handle> {
        self.doors.iter().flat_map(|(platform, door)| {
            door.named().into_keys().map(|id| Handle { platform: platform.clone(), user: UserId::new(id) })
        })
    }

    pub(super) fn pairs_strangers(&self, platform: &Platform) -> bool {
        self.doors.get(platform).is_some_and(|door| door.pairs)
    }

    /// The role that the configuration itself gives this person.
    pub(super) fn configured_role(&self, platform: &Platform, user: &UserId) -> Option<Role> {
        self.doors.get(platform)?.named().get(user.as_str()).copied()
    }

    pub(super) fn admits_anyone(&self, platform: &Platform, paired: &[Pairing]) -> bool {
        let lists_some = |door: &Door| {
            let lists = [&door.group_members, &door.member_roles, &door.guest_chats];
            door.open || !door.named().is_empty() || lists.iter().any(|list| !list.is_empty())
        };
        self.doors.get(platform).is_some_and(lists_some)
            || paired.iter().any(|pairing| pairing.platform == *platform && pairing.role.is_some())
    }

    /// Who has which role, in one line.
    pub(super) fn describe(&self, platform: &Platform, paired: &[Pairing]) -> String {
        const SHOWN: usize = 10;
        let Some(door) = self.doors.get(platform) else { return "nobody is admitted".to_owned() };
        let mut people = door.named();
        for pairing in paired.iter().filter(|pairing| pairing.platform == *platform) {
            let id = pairing.user_id.as_str();
            if let Some(role) = pairing.role.filter(|_| !door.assigned.contains_key(id)) {
                people.entry(id).and_modify(|listed| *listed = role.max(*listed)).or_insert(role);
            }
        }
        let mut parts = Vec::new();
        for role in [Role::Owner, Role::Member, Role::Guest] {
            let ids: Vec<&str> = people.iter().filter(|(_, has)| **has == role).map(|(id, _)| *id).collect();
            match ids.len() {
                0 => {}
                1..=SHOWN => parts.push(format!("{role}: {}", ids.join(", "))),
                count => {
                    parts.push(format!("{role}: {} and {} more", ids[..SHOWN].join(", "), count - SHOWN))
                }
            }
        }
        parts.push(
            match (door.open, door.pairs) {
                _ if door.admission == Admission::Events => "events are heard as a guest's",
                (true, _) => "anyone else is a guest",
                (false, true) => "strangers get a pairing code",
                (false, false) => "strangers are ignored",
            }
            .to_owned(),
        );
        parts.join("; ")
    }
}

impl Door {
    fn from_config(config: &Config, connector: &Connector) -> Self {
        let (section, admission) = (config.platform(connector.name), connector.admission);
        let has_people = admission != Admission::Events;
        let variable = |ending| platforms::variable(connector, ending);
        let list = |key: &str, ending| -> Vec<String> {
            has_people.then(|| section.get(key, Some(&variable(ending)))).flatten().unwrap_or_default()
        };
        let ids = |written: Vec<String>| -> Vec<String> {
            written.into_iter().map(|id| if id == ANYONE { id } else { (connector.user_id)(&id) }).collect()
        };
        let mut door = Self {
            admission,
            user_id: connector.user_id,
            listed: BTreeMap::new(),
            assigned: BTreeMap::new(),
            group_members: match connector.group_list_names_groups {
                true => Vec::new(),
                false => ids(list("group_allow_from", "group_allowed_users")),
            },
            guest_chats: list("group_allowed_chats", "group_allowed_chats"),
            member_roles: list("allowed_roles", "allowed_roles"),
            open: true,
            pairs: false,
        };
        if !has_people {
            return door;
        }
        let allowlists =
            [list("allow_from", "allowed_users"), config.var("GATEWAY_ALLOWED_USERS").unwrap_or_default()];
        let allowlists = allowlists.map(ids);
        for allowlist in &allowlists {
            if let Some(name) = allowlist.iter().find(|name| name.starts_with('@') && !name.contains(':')) {
                let source = if connector.private_ids {
                    "in full"
                } else {
                    "which the log shows when a stranger writes"
                };
                config.warn(&variable("allowed_users"), format!("{name} matches nobody: list ids, {source}"));
            }
            let is_run_on = |name: &String| name.contains([' ', ';', '，', '、', '"']);
            if let Some(index) = allowlist.iter().position(is_run_on) {
                let problem = "matches nobody: put a plain comma between ids, and no quotes round each";
                config.warn(&variable("allowed_users"), format!("entry {} {problem}", index + 1));
            }
            for (position, name) in allowlist.iter().filter(|name| *name != ANYONE).enumerate() {
                let role = match position {
                    _ if name.is_empty() => continue,
                    _ if admission == Admission::Mail => Role::Guest,
                    0 => Role::Owner,
                    _ => Role::Member,
                };
                door.listed.entry(name.clone()).and_modify(|had| *had = role.max(*had)).or_insert(role);
            }
        }
        let any_list = allowlists
            .iter()
            .chain([&door.group_members, &door.guest_chats, &door.member_roles])
            .any(|list| !list.is_empty());
        let switches = [
            section.get("allow_all_users", Some(&variable("allow_all_users"))),
            config.var::<bool>("GATEWAY_ALLOW_ALL_USERS").filter(|_| !any_list),
        ];
        door.open = switches.contains(&Some(true)) || allowlists.iter().flatten().any(|name| name == ANYONE);
        let everywhere = config.choice("unauthorized_dm_behavior").unwrap_or(Strangers::Pair);
        door.pairs = match section.choice::<Strangers>("unauthorized_dm_behavior", None) {
            Some(Strangers::Pair) if admission == Admission::Mail => {
                let problem = "pair has no effect here, since nothing is ever mailed to a stranger";
                config.warn(&format!("{}.unauthorized_dm_behavior", connector.name), problem);
                false
            }
            Some(here) => here == Strangers::Pair,
            None => everywhere == Strangers::Pair && !any_list && !platforms::is_sparing(connector),
        };
        door
    }

    fn named(&self) -> BTreeMap<&str, Role> {
        self.listed.iter().chain(&self.assigned).map(|(id, role)| (id.as_str(), *role)).collect()
    }
}
