//! Whose chats come first in a catch-up, and the notice for those that it could not read.

use petasos_adapter::{Address, AdmittedChat, ChatId, Readers, digest};

use super::Gateway;
use super::link::Link;
use crate::domain::{Handle, Parcel, Role, Scope};
use crate::store::StoreError;

const NOTICE: &str = "I could not fetch some earlier messages here from the server. If you are still \
    waiting for an answer, please write again.";

impl Gateway {
    pub(super) fn admitted_chats(
        &self,
        link: &Link,
        among: Option<&[ChatId]>,
    ) -> Result<Vec<AdmittedChat>, StoreError> {
        let mut chats = Vec::new();
        for (id, person) in self.store.chats_with_people(&link.platform, among)? {
            let chat = Address { platform: link.platform.clone(), chat: id, thread: None };
            if let Some(role) = self.role_of_chat(link, &chat, person.as_ref())? {
                chats.push(AdmittedChat { id: chat.chat, is_members: role > Role::Guest });
            }
        }
        chats.sort_by_key(|chat| !chat.is_members);
        Ok(chats)
    }

    pub(super) fn tell_of_gap(
        &self,
        link: &Link,
        chat: Address,
        readers: Readers,
        gap: &str,
    ) -> Result<(), StoreError> {
        let is_invited = matches!(readers, Readers::Hosts);
        let person = match readers {
            Readers::One(user) => Some(Handle { platform: link.platform.clone(), user }),
            Readers::Hosts => None,
            Readers::Unknown => {
                let known =
                    self.store.chats_with_people(&link.platform, Some(std::slice::from_ref(&chat.chat)))?;
                let Some(person) = known.into_values().next() else { return Ok(()) };
                person
            }
        };
        if !is_invited && self.role_of_chat(link, &chat, person.as_ref())?.is_none() {
            return Ok(());
        }
        let scope = person.map_or_else(|| Scope::group(&chat), |person| person.scope());
        // A chat's id can be a phone number, and notes outlive the erasure of a person.
        let note = format!("told:{}", digest(&chat.to_string()));
        self.store.post_once(&link.account, &note, gap, &Parcel::new(chat, scope, NOTICE))
    }

    /// A group, which has no `person`, ranks as a guest.
    fn role_of_chat(
        &self,
        link: &Link,
        chat: &Address,
        person: Option<&Handle>,
    ) -> Result<Option<Role>, StoreError> {
        match person {
            Some(person) => self.setup.access.private_role(person),
            None => Ok(link.manners.attends(chat).then_some(Role::Guest)),
        }
    }
}
