//! One id for each person.
//!
//! Everyone has a UUID, and a number shows only at times. So people go by UUID, unless it is their
//! number that admits them. That number is then noted, and holds when a later message lacks it.

use std::collections::BTreeMap;

use petasos_adapter::http::string;
use petasos_adapter::{ChatId, ChatKind, Content, Inbound, Intake, NotStored, Post, UserId};
use serde_json::json;

use crate::SignalCli;

const NUMBER_OF: &str = "number:";

pub(crate) fn is_number(id: &str) -> bool {
    id.strip_prefix('+')
        .is_some_and(|digits| digits.len() >= 5 && digits.bytes().all(|it| it.is_ascii_digit()))
}

pub(crate) fn is_uuid(id: &str) -> bool {
    id.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && id.bytes().all(|it| it == b'-' || it.is_ascii_hexdigit())
}

pub(crate) fn normal_form(written: &str) -> String {
    let written = written.trim();
    if is_uuid(written) {
        return written.to_ascii_lowercase();
    }
    // YAML reads an unquoted number without its plus.
    let number = format!("+{}", written.trim_start_matches('+').replace([' ', '-', '(', ')', '.'], ""));
    if is_number(&number) { number } else { written.to_owned() }
}

pub(crate) struct People<'a> {
    listed: &'a [String],
    intake: &'a dyn Intake,
    notes: BTreeMap<String, String>,
}

impl<'a> People<'a> {
    /// Asks Signal whose the listed numbers are, since their holders may hide them.
    pub async fn look_up(signal: &'a SignalCli, intake: &'a dyn Intake) -> Result<Self, NotStored> {
        let mut people = Self { listed: &signal.listed, intake, notes: intake.notes().await? };
        let is_new = |id: &&String| is_number(id) && !people.notes.values().any(|number| number == *id);
        let numbers: Vec<&String> = signal.listed.iter().filter(is_new).collect();
        if numbers.is_empty() {
            return Ok(people);
        }
        match signal.call("getUserStatus", json!({"recipient": numbers})).await {
            Ok(found) => {
                for user in found.as_array().into_iter().flatten().filter(|user| user["uuid"].is_string()) {
                    people.remember(string(user, "/uuid"), string(user, "/recipient")).await?;
                }
            }
            Err(error) => tracing::warn!("signal: cannot look up the allowlist's numbers: {error}"),
        }
        Ok(people)
    }

    /// `event` is the message for which the id is wanted. Either of `uuid` and `number` may be empty.
    pub async fn id(&mut self, event: &Inbound, uuid: &str, number: &str) -> Result<String, NotStored> {
        if uuid.is_empty() {
            return Ok(number.to_owned());
        }
        let noted = self.notes.get(&format!("{NUMBER_OF}{uuid}")).cloned().unwrap_or_default();
        let place = |id: &str| self.listed.iter().position(|listed| listed == id).unwrap_or(usize::MAX);
        let mut ids = vec![uuid, &noted, number];
        ids.retain(|id| !id.is_empty());
        // The first place in an allowlist is the owner's.
        let mut chosen = ids.iter().copied().filter(|id| place(id) < usize::MAX).min_by_key(|id| place(id));
        for id in ids {
            if chosen.is_none() && self.is_admitted(event, id).await? {
                chosen = Some(id);
            }
        }
        let id = chosen.unwrap_or(uuid);
        if id != uuid && id != noted {
            self.remember(uuid, id).await?;
        }
        Ok(id.to_owned())
    }

    /// Pairings and `access.roles` may name a number too, and only the core knows those.
    async fn is_admitted(&self, event: &Inbound, id: &str) -> Result<bool, NotStored> {
        let content = Content::Post(Post { text: "Hello".to_owned(), addressed: true, ..Post::default() });
        let mut probe = Inbound { chat_kind: ChatKind::Dm, content, ..event.clone() };
        (probe.sender.id, probe.address.chat) = (UserId::new(id), ChatId::new(id));
        self.intake.would_answer(&probe).await
    }

    async fn remember(&mut self, uuid: &str, number: &str) -> Result<(), NotStored> {
        let name = format!("{NUMBER_OF}{uuid}");
        self.intake.note(&name, Some(number)).await?;
        self.notes.insert(name, number.to_owned());
        Ok(())
    }
}
