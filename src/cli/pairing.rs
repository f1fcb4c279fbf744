//! `petasos pairing`.

use clap::Subcommand;
use petasos_adapter::{Platform, UserId};

use super::assembly::{self, Assembly};
use super::{Failure, output};
use crate::config::Home;
use crate::domain::{Handle, Role, text};
use crate::gateway::{control, pairing};
use crate::store::{Pairing, Store};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Show pending requests and paired people
    List {
        #[arg(long)]
        json: bool,
    },
    /// Let in the person who was given CODE
    Approve {
        #[arg(value_parser = assembly::platform)]
        platform: Platform,
        code: String,
    },
    /// Take a person's pairing away
    Revoke {
        #[arg(value_parser = assembly::platform)]
        platform: Platform,
        user_id: String,
    },
    /// Drop all pending requests, and lift any lock-out
    ClearPending,
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        match self {
            Self::List { json: true } => output::json(&Store::new(home).pairings()?),
            Self::List { json: false } => output::table(
                ["PLATFORM", "USER", "NAME", "STATUS", "CODE OR ROLE"],
                Store::new(home).pairings()?.into_iter().map(row),
                "Nobody has asked to pair. A stranger who writes to the bot gets a code.",
            ),
            Self::Approve { platform, code } => approve(home, &platform, &code),
            Self::Revoke { platform, user_id } => {
                revoke(home, &platform, &assembly::user_id(platform.as_str(), &user_id))
            }
            Self::ClearPending => output::line(format_args!(
                "Dropped {} pending request(s).",
                Store::new(home).clear_pending_pairings()?
            )),
        }
    }
}

fn row(pairing: Pairing) -> [String; 5] {
    let detail = pairing.code.or(pairing.role.map(|role| role.to_string())).unwrap_or_default();
    [
        pairing.platform.to_string(),
        pairing.user_id.to_string(),
        pairing.user_name,
        pairing.status.to_owned(),
        detail,
    ]
}

fn approve(home: &Home, platform: &Platform, code: &str) -> Result<(), Failure> {
    let approved = pairing::approve(&Assembly::load(home)?.gateway, platform, code)?;
    let [_, id, name, _, role] = row(approved.map_err(|refusal| Failure::Other(refusal.to_string()))?);
    if !control::wake(home) {
        output::note("They will be told when the gateway runs.");
    }
    output::line(format_args!("{} ({platform}:{id}) is in, with the {role} role.", text::one_line(&name, 64)))
}

fn revoke(home: &Home, platform: &Platform, user: &UserId) -> Result<(), Failure> {
    // First, so that a broken configuration cannot keep anyone in.
    let store = Store::new(home);
    let was_paired = store.revoke_pairing(platform, user)?;
    let configured = Assembly::load(home)
        .ok()
        .and_then(|assembly| pairing::configured_role(&assembly.gateway, platform, user));
    if was_paired && configured != Some(Role::Owner) {
        store.leave_owners(&Handle { platform: platform.clone(), user: user.clone() })?;
    }
    if let Some(role) = configured {
        output::note(format_args!(
            "{platform}:{user} keeps the {role} role, from an allowlist or access.roles: remove them there."
        ));
    }
    match was_paired {
        true => output::line(format_args!("{platform}:{user} is no longer paired.")),
        false => Err(Failure::Other(format!("{platform}:{user} is not paired. See `petasos pairing list`"))),
    }
}
