//! Slash commands. Discord allows few changes a day, so the list is written only if it differs.

use std::collections::BTreeMap;

use petasos_adapter::http::items;
use petasos_adapter::{MenuEntry, SendError};
use reqwest::Method;
use serenity::all::{ApplicationId, CommandOptionType, CreateCommand, CreateCommandOption, Route};

use crate::api::Api;
use crate::clip;

const MAX_COMMANDS: usize = 100;
const MAX_NAME: usize = 32;
const MAX_SUMMARY: usize = 100;
/// The one option of every command.
const ARGUMENTS: &str = "arguments";

pub(crate) async fn publish(
    api: &Api,
    application_id: ApplicationId,
    entries: &[MenuEntry],
) -> Result<(), SendError> {
    let (route, wanted) = (Route::Commands { application_id }, summaries(entries));
    let registered = api.bare(Method::GET, route).await?;
    let registered = items(&registered);
    let unchanged = registered.len() == wanted.len()
        && registered.iter().all(|command| {
            let summary = command["name"].as_str().and_then(|name| wanted.get(name));
            summary.is_some_and(|summary| command["description"] == *summary)
                && command["options"][0]["name"] == ARGUMENTS
        });
    if !unchanged {
        let arguments =
            CreateCommandOption::new(CommandOptionType::String, ARGUMENTS, "What follows the command");
        let command =
            |(name, summary)| CreateCommand::new(name).description(summary).add_option(arguments.clone());
        let commands: Vec<_> = wanted.into_iter().map(command).collect();
        api.call(Method::PUT, route, &|request| request.json(&commands)).await?;
    }
    Ok(())
}

/// One entry that Discord cannot take would fail the whole list, so such entries are left out.
fn summaries(entries: &[MenuEntry]) -> BTreeMap<String, String> {
    let mut summaries = BTreeMap::new();
    for entry in entries {
        let name = entry.name.to_ascii_lowercase();
        let valid = (1..=MAX_NAME).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if valid && summaries.len() < MAX_COMMANDS {
            let summary = Some(entry.summary.trim()).filter(|text| !text.is_empty()).unwrap_or(&entry.name);
            summaries.entry(name).or_insert_with(|| clip(summary, MAX_SUMMARY).trim_end().to_owned());
        }
    }
    summaries
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_hundred_valid_names_are_kept() {
        let names = ["New".to_owned(), "new".to_owned(), "two words".to_owned(), "x".repeat(33)];
        let names = names.into_iter().chain((0..300).map(|number| format!("skill-{number}")));
        let entries: Vec<_> = names.map(|name| MenuEntry { name, summary: "🙂".repeat(70) }).collect();
        let kept = summaries(&entries);
        assert_eq!(kept.len(), 100);
        assert_eq!(kept["new"], "🙂".repeat(50));
        assert!(kept.contains_key("skill-98") && !kept.contains_key("skill-99"));
    }
}
