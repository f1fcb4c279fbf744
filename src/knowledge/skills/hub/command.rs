//! `/skills`.

use std::path::Path;

use super::super::catalogue::name_of;
use super::{Found, Hub, HubError, Leave, State, Wish};
use crate::config::Secrets;
use crate::domain::text::{literal, one_line};
use crate::domain::{Command, CommandCall, CommandError, Outcome, Role};

const USAGE: &str = "Use /skills, /skills search WORDS, browse [SOURCE], install SOURCE, check [NAME], \
    update [NAME] or remove NAME. install and update take --overwrite.";
const MOST_LISTED: usize = 100;
const MOST_OFFERED: usize = 25;

pub(crate) fn command(hub: Hub, secrets: Secrets) -> Command {
    let run = move |call: &CommandCall| -> Result<Outcome, CommandError> {
        // Phones turn two hyphens into a dash.
        let arguments = call.arguments.replace('—', "--");
        let (flags, words): (Vec<&str>, Vec<&str>) =
            arguments.split_whitespace().partition(|word| word.starts_with("--"));
        let is_owner = call.envelope.speaker.role == Role::Owner;
        let verb = words.first().map_or("list".to_owned(), |verb| verb.to_lowercase());
        if ["list", "ls"].contains(&verb.as_str()) {
            return Ok(Outcome::Say(list(&hub, call.envelope.source(), is_owner)));
        } else if !is_owner {
            return Err("Only an owner can look for, install or remove skills. /skills lists them.".into());
        } else if flags.contains(&"--force") {
            return Err("--force works only at the shell, with `petasos skills`.".into());
        } else if flags.iter().any(|flag| !["--overwrite", "--yes"].contains(flag)) {
            return Err(USAGE.into());
        }
        let leave = Leave { overwrite: flags.contains(&"--overwrite"), despite_scan: false };
        let stopped = (call.become_stoppable)();
        let work = stopped.run_until_cancelled(act(&hub, &verb, &words[1..], leave));
        let outcome = tokio::runtime::Handle::try_current()?.block_on(work).ok_or("Stopped.")?;
        let said = outcome.map_err(|error| secrets.mask(&error.to_string()).into_owned())?;
        Ok(Outcome::Say(said))
    };
    Command::new("skills", "List, find, install and remove skills", run)
        .usage("[search|browse|install|update|remove]")
        .role(Role::Member)
}

async fn act(hub: &Hub, verb: &str, rest: &[&str], leave: Leave) -> Result<String, HubError> {
    let base: &Path = &hub.home.join("workspace");
    Ok(match (verb, rest) {
        ("search", [_, ..]) => offers(hub.search(&rest.join(" "), None, base).await?),
        ("browse", [] | [_]) => offers(hub.search("", rest.first().copied(), base).await?),
        ("install" | "add", [_, ..]) => {
            let wish = Wish { written: &rest.join(" "), base, reference: None, category: None };
            literal(&hub.install(wish, leave).await?)
        }
        ("update" | "check", _) => {
            let names = if rest.is_empty() { hub.updatable() } else { vec![rest.join(" ")] };
            let mut lines = Vec::new();
            for name in names {
                let outcome = hub.update(&name, (verb == "update").then_some(leave)).await;
                lines.push(literal(&outcome.unwrap_or_else(|error| format!("{name}: {error}"))));
            }
            if lines.is_empty() {
                "No skill was installed from a source.".to_owned()
            } else {
                lines.join("\n\n")
            }
        }
        ("remove" | "uninstall" | "rm", [_, ..]) => literal(&hub.remove(&rest.join(" "))?),
        _ => return Err(HubError::Unclear(USAGE.to_owned())),
    })
}

/// Paths and sources stay out of it, since a group may be reading.
fn list(hub: &Hub, source: &str, is_owner: bool) -> String {
    let catalogue = hub.skills.current();
    let loaded = catalogue.skills().filter_map(|skill| {
        let about = match hub.state(skill, source).0 {
            State::Enabled => one_line(&skill.manifest.description, 80),
            state => is_owner.then(|| state.to_string())?,
        };
        Some((skill.manifest.name.clone(), about))
    });
    let broken = catalogue.broken.iter().filter(|_| is_owner);
    let broken = broken.map(|it| (name_of(&it.folder), "broken; `petasos skills list` says why".to_owned()));
    let rows = loaded
        .chain(broken)
        .map(|(name, about)| format!("- **{}**: {}", literal(&one_line(&name, 64)), literal(&about)));
    capped(rows.collect(), MOST_LISTED, "There are no skills.")
}

fn offers(found: Found) -> String {
    let rows = found.offers.iter().map(|offer| {
        let [name, about, source] =
            [(&offer.name, 64), (&offer.description, 100), (&offer.source.to_string(), 300)]
                .map(|(text, limit)| literal(&one_line(text, limit)));
        format!("- **{name}**: {about}\n  {source}")
    });
    let listing = capped(rows.collect(), MOST_OFFERED, "No skill fits.");
    found.problems.iter().fold(listing, |text, problem| format!("{text}\n\n{}", literal(problem)))
}

fn capped(rows: Vec<String>, most: usize, when_empty: &str) -> String {
    match rows.len() {
        0 => when_empty.to_owned(),
        count if count <= most => rows.join("\n"),
        count => format!("{}\n\nAnd {} more.", rows[..most].join("\n"), count - most),
    }
}
