//! Pairing: a stranger gets a code, and whoever runs the machine approves it.

use petasos_adapter::{Address, Inbound, Platform, UserId};
use rand::seq::IndexedRandom;

use super::Setup;
use super::link::Link;
use crate::domain::{Command, CommandCall, Outcome, Parcel, Role, Scope, Timing, button, text};
use crate::store::{Pairing, PairingRefused, Store, StoreError};

/// Without the characters that are read for one another.
const ALPHABET: &[u8] = b"ABCDEFGHJKLMNPQRSTUVWXYZ23456789";
const CODE_LENGTH: usize = 8;

pub(super) fn new_code() -> String {
    (0..CODE_LENGTH).filter_map(|_| ALPHABET.choose(&mut rand::rng()).copied().map(char::from)).collect()
}

pub(super) fn offer(setup: &Setup, link: &Link, stranger: &Inbound) -> Result<(), StoreError> {
    let Inbound { address, sender, .. } = stranger;
    let platform = &address.platform;
    let code = new_code();
    let notice = format!(
        "I do not know you yet. Your pairing code is `{code}`, and it lasts an hour. \
         To let you in, my owner runs:\n\n`petasos pairing approve {platform} {code}`"
    );
    let notice = Parcel::new(address.clone(), Scope::person(platform, &sender.id), notice);
    let mut notices = vec![notice];
    // The name is theirs to choose, so the id stands beside it.
    let who = text::literal(&format!("{} ({platform}:{})", text::one_line(&sender.name, 64), sender.id));
    let choice = |label: &str, verb: &str| button(label, format!("/pair {verb} {platform} {code}"));
    let homes = std::iter::once(platform).chain(setup.platforms()).map(|platform| setup.homes.get(platform));
    notices.extend(homes.filter_map(Result::transpose).next().transpose()?.map(|home| Parcel {
        buttons: vec![vec![choice("Allow", "allow"), choice("Deny", "deny")]],
        ..Parcel::new(
            home,
            Scope::owner(),
            format!("{who} asks to be let in. `/pair allow {platform} {code}` makes them a member."),
        )
    }));
    let outcome =
        setup.access.store.request_pairing(address, sender, &code, !setup.access.owner_named, &notices)?;
    match outcome {
        Ok(()) => tracing::info!("{platform}: a stranger asks to pair; see `petasos pairing list`"),
        Err(PairingRefused::TooSoon) => {}
        Err(refusal) => link.note_stranger(&sender.id, &format!("got no pairing code: {refusal}")),
    }
    Ok(())
}

/// Lets in the holder of `code`, and leaves their welcome in the outbox.
pub(crate) fn approve(
    setup: &Setup,
    platform: &Platform,
    code: &str,
) -> Result<Result<Pairing, PairingRefused>, StoreError> {
    admit(&setup.access.store, platform, code, !setup.access.owner_named)
}

/// `/pair`, which the buttons in the home channel send.
pub(super) fn command(store: &Store) -> Command {
    let store = store.clone();
    let run = move |call: &CommandCall| {
        let pending: Vec<Pairing> =
            store.pairings()?.into_iter().filter(|pairing| pairing.code.is_some()).collect();
        let who = |pairing: &Pairing| {
            text::literal(&format!(
                "{} ({}:{})",
                text::one_line(&pairing.user_name, 64),
                pairing.platform,
                pairing.user_id
            ))
        };
        let arguments = call.arguments.to_lowercase();
        let [verb @ ("allow" | "deny"), platform, code] =
            arguments.split_whitespace().collect::<Vec<_>>()[..]
        else {
            let lines = pending.iter().map(|pairing| {
                format!(
                    "- {}: `/pair allow {} {}`\n",
                    who(pairing),
                    pairing.platform,
                    pairing.code.as_deref().unwrap_or_default()
                )
            });
            return Ok(Outcome::Say(if pending.is_empty() {
                "Nobody is waiting to be let in.".to_owned()
            } else {
                lines.collect()
            }));
        };
        let Some(request) = pending.iter().find(|pairing| pairing.awaits(platform, code)) else {
            return Ok(Outcome::Amend("That request has been settled, or has expired.".to_owned()));
        };
        if verb == "deny" {
            store.deny_pairing(request)?;
            return Ok(Outcome::Amend(format!("🚫 {} was not let in.", who(request))));
        }
        let pairing = admit(&store, &request.platform, code, false)??;
        Ok(Outcome::Amend(format!("✅ {} is now a member.", who(&pairing))))
    };
    Command::new("pair", "List, allow or deny people who ask to be let in", run)
        .usage("[allow|deny platform code]")
        .timing(Timing::AtOnce)
}

fn admit(
    store: &Store,
    platform: &Platform,
    code: &str,
    owner_wanted: bool,
) -> Result<Result<Pairing, PairingRefused>, StoreError> {
    store.approve_pairing(platform, code, owner_wanted, |pairing| {
        let to = Address { platform: platform.clone(), chat: pairing.chat.clone()?, thread: None };
        let standing = if pairing.role == Some(Role::Owner) { ", as my owner" } else { "" };
        let welcome = format!("You are in{standing}. Write to me as you would to a person, or send /help.");
        Some(Parcel::new(to, Scope::person(platform, &pairing.user_id), welcome))
    })
}

/// The role that a person keeps without a pairing.
pub(crate) fn configured_role(setup: &Setup, platform: &Platform, user: &UserId) -> Option<Role> {
    setup.access.configured_role(platform, user)
}
