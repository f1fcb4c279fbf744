//! From a written target, such as `telegram:7` or `#family`, to the chats that the speaker may reach.
//!
//! Other people choose the names of chats, so whatever reads as an id is never looked up as a name.

use std::sync::Arc;

use petasos_adapter::{Address, Platform, ThreadId};

use super::home_channel::HomeChannels;
use super::link::Link;
use crate::domain::{Envelope, Role, Scope, Target, text};
use crate::store::{KnownChat, Store, StoreError};

const MOST_TARGETS: usize = 20;
const MOST_CANDIDATES: usize = 5;

#[derive(Clone)]
pub(crate) struct Directory {
    /// Also those that are not set up.
    pub(super) platforms: Arc<[Platform]>,
    pub(super) links: Arc<[Arc<Link>]>,
    pub(super) homes: Arc<HomeChannels>,
    pub(super) store: Store,
}

/// A chat that can be written to.
#[derive(Clone, Debug)]
pub(crate) struct Listing {
    pub(crate) address: Address,
    pub(crate) name: Option<String>,
    pub(crate) is_home: bool,
    scope: Scope,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum TargetError {
    #[error("name 1 to {MOST_TARGETS} targets, such as telegram, telegram:7 or #family")]
    Count,
    #[error("guests cannot have messages sent")]
    Guest,
    #[error("\"{written}\" is not a platform{}. Write origin, all, PLATFORM, PLATFORM:CHAT or #NAME", hint(.nearest))]
    UnknownPlatform { written: String, nearest: Option<String> },
    #[error("{0} is not set up: run `petasos gateway setup`, or add its token to .env")]
    NotSetUp(Platform),
    #[error("{place} has no home channel: send /sethome in the chat that is to be home, {}or name a chat",
        .variable.as_ref().map(|name| format!("set {name}, ")).unwrap_or_default())]
    NoHome { place: String, variable: Option<String> },
    #[error("no known chat is called \"{written}\"{}. A chat is known once someone has written to the agent there", hint(.nearest))]
    UnknownName { written: String, nearest: Option<String> },
    #[error("several chats are called \"{written}\": write one of {}", .chats.iter().map(Address::to_string).collect::<Vec<_>>().join(", "))]
    Ambiguous { written: String, chats: Vec<Address> },
    #[error("members can send only to their own private chat, and to the chat they are speaking in")]
    OutOfReach,
    #[error(transparent)]
    Store(#[from] StoreError),
}

fn hint(nearest: &Option<String>) -> String {
    nearest.as_ref().map(|name| format!(" (did you mean \"{name}\"?)")).unwrap_or_default()
}

impl Directory {
    /// The home channel of the first platform that has one.
    pub(crate) fn home(&self) -> Result<Option<Address>, StoreError> {
        self.links.iter().find_map(|link| self.homes.get(&link.platform).transpose()).transpose()
    }

    /// Reads a comma list. The result is never empty, and has each address once.
    pub(crate) fn resolve(&self, target: &str, envelope: &Envelope) -> Result<Vec<Target>, TargetError> {
        if envelope.speaker.role == Role::Guest {
            return Err(TargetError::Guest);
        }
        let entries: Vec<&str> = target.split(',').map(str::trim).filter(|entry| !entry.is_empty()).collect();
        if !(1..=MOST_TARGETS).contains(&entries.len()) {
            return Err(TargetError::Count);
        }
        let view = View { directory: self, envelope, chats: self.list(envelope)? };
        let mut targets = Vec::new();
        for entry in entries {
            for address in view.addresses(entry)? {
                let target = view.target(address)?;
                if !targets.contains(&target) {
                    targets.push(target);
                }
            }
        }
        Ok(targets)
    }

    /// The chats that the speaker may know of, home channels first. A member's home is their private chat.
    pub(crate) fn list(&self, envelope: &Envelope) -> Result<Vec<Listing>, StoreError> {
        let speaker = &envelope.speaker;
        let own = self.store.personal_scope(&speaker.account())?;
        let here = envelope.origin.as_ref().map(|origin| &origin.address);
        let visible = |chat: &KnownChat| match speaker.role {
            Role::Owner => true,
            Role::Member => chat.scope == own || here.is_some_and(|here| same_chat(here, &chat.address)),
            Role::Guest => false,
        };
        let mut listings = Vec::new();
        for link in self.links.iter() {
            let chats: Vec<KnownChat> =
                self.store.chats(&link.platform)?.into_iter().filter(visible).collect();
            let home = match speaker.role {
                Role::Owner => self.homes.get(&link.platform)?,
                _ => chats.iter().find(|chat| chat.scope == own).map(|chat| chat.address.clone()),
            };
            if let Some(home) = home.clone().filter(|home| chats.iter().all(|chat| chat.address != *home)) {
                let known = chats.iter().find(|chat| same_chat(&chat.address, &home));
                let scope = known.map_or_else(|| Scope::group(&home), |chat| chat.scope.clone());
                listings.push(Listing { address: home, name: None, is_home: true, scope });
            }
            listings.extend(chats.into_iter().map(|KnownChat { address, scope, name }| Listing {
                is_home: home.as_ref() == Some(&address),
                name: name.map(|name| text::one_line(&name, 200)),
                address,
                scope,
            }));
        }
        listings.sort_by_key(|listing| !listing.is_home);
        Ok(listings)
    }

    fn link(&self, written: &str) -> Result<&Link, TargetError> {
        let names = || self.platforms.iter().map(Platform::as_str);
        let platform = names().find(|name| name.eq_ignore_ascii_case(written)).map(Platform::new);
        let platform = platform.ok_or_else(|| TargetError::UnknownPlatform {
            written: text::one_line(written, 64),
            nearest: text::nearest(written, names().chain(["origin", "all"])).map(str::to_owned),
        })?;
        let link = self.links.iter().find(|link| link.platform == platform);
        link.map(Arc::as_ref).ok_or(TargetError::NotSetUp(platform))
    }
}

/// The directory as one speaker sees it.
struct View<'a> {
    directory: &'a Directory,
    envelope: &'a Envelope,
    chats: Vec<Listing>,
}

impl View<'_> {
    fn origin(&self) -> Option<&Address> {
        self.envelope.origin.as_ref().map(|origin| &origin.address)
    }

    fn addresses(&self, entry: &str) -> Result<Vec<Address>, TargetError> {
        let mut homes = self.chats.iter().filter(|chat| chat.is_home).map(|chat| &chat.address).peekable();
        let no_home = |place: &str| match self.envelope.speaker.role {
            Role::Owner => TargetError::NoHome {
                place: place.to_owned(),
                variable: self.directory.homes.variable(&Platform::new(place)),
            },
            _ => TargetError::OutOfReach,
        };
        if entry.eq_ignore_ascii_case("all") {
            homes.peek().ok_or_else(|| no_home("the agent"))?;
            return Ok(homes.cloned().collect());
        }
        let address = if entry.eq_ignore_ascii_case("origin") {
            self.origin().or(homes.next()).cloned().ok_or_else(|| no_home("the agent"))?
        } else if entry.starts_with('#') {
            self.named(entry, None)?
        } else if let Some((platform, chat)) = entry.split_once(':') {
            let link = self.directory.link(platform.trim())?;
            self.by_id(chat.trim(), link).map_or_else(|| self.named(chat.trim(), Some(&link.platform)), Ok)?
        } else {
            let platform = &self.directory.link(entry)?.platform;
            let first = self.origin().into_iter().chain(homes).find(|address| address.platform == *platform);
            first.cloned().ok_or_else(|| no_home(platform.as_str()))?
        };
        Ok(vec![address])
    }

    fn by_id(&self, written: &str, link: &Link) -> Option<Address> {
        let known = self.chats.iter().map(|chat| &chat.address).filter(|chat| chat.platform == link.platform);
        let (chat, thread) = link.adapter.read_address(written).or_else(|| {
            let fits =
                known.filter_map(|Address { chat, .. }| match written.strip_prefix(chat.as_str())? {
                    "" => Some((chat.clone(), None)),
                    // Where ids hold colons, only a known id shows where the thread begins.
                    rest if chat.as_str().contains(':') => {
                        Some((chat.clone(), Some(ThreadId::new(rest.strip_prefix(':')?))))
                    }
                    _ => None,
                });
            fits.max_by_key(|(chat, _)| chat.as_str().len())
        })?;
        Some(Address { platform: link.platform.clone(), chat, thread })
    }

    fn named(&self, written: &str, platform: Option<&Platform>) -> Result<Address, TargetError> {
        let chats =
            self.chats.iter().filter(|chat| platform.is_none_or(|only| chat.address.platform == *only));
        let named = chats.filter_map(|chat| Some((chat.name.as_deref()?, &chat.address)));
        let wanted = plain(written);
        let matches = named.clone().filter(|(name, _)| !wanted.is_empty() && plain(name) == wanted);
        let mut chats: Vec<Address> = matches.take(MOST_CANDIDATES).map(|(_, chat)| chat.clone()).collect();
        let written = text::one_line(written, 64);
        match chats.len() {
            0 => {
                let names = named.map(|(name, _)| name);
                let nearest = text::nearest(&wanted, names.clone()).or_else(|| {
                    names.filter(|name| plain(name).contains(&wanted)).min_by_key(|name| name.len())
                });
                Err(TargetError::UnknownName { written, nearest: nearest.map(|name| name.replace(',', "")) })
            }
            1 => Ok(chats.remove(0)),
            _ => Err(TargetError::Ambiguous { written, chats }),
        }
    }

    fn target(&self, address: Address) -> Result<Target, TargetError> {
        if self.origin() == Some(&address) {
            return Ok(Target { address, scope: self.envelope.scope.clone() });
        }
        let known = self.chats.iter().find(|chat| same_chat(&chat.address, &address));
        // On some platforms a thread's id alone decides where a message goes.
        if self.envelope.speaker.role != Role::Owner && (known.is_none() || address.thread.is_some()) {
            return Err(TargetError::OutOfReach);
        }
        let scope = known.map_or_else(|| Scope::group(&address), |chat| chat.scope.clone());
        Ok(Target { address, scope })
    }
}

fn same_chat(one: &Address, other: &Address) -> bool {
    one.platform == other.platform && one.chat == other.chat
}

/// Without commas, which part targets and so cannot be written in a name.
fn plain(name: &str) -> String {
    text::one_line(&name.trim_start_matches('#').replace(',', " "), 200).to_lowercase()
}
