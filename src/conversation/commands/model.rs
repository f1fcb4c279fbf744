//! `/model`: switches a conversation's model, or everyone's.

use std::sync::Arc;
use std::time::Duration;

use petasos_adapter::Button;
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;

use crate::agent::{Preferences, Workshop};
use crate::domain::{Command, CommandCall, CommandError, Outcome, Timing, button, text};
use crate::model::{Model, Models, Selection};

const USAGE: &str = "Send /model [provider:]name [--global], /model default, or /model alone for a list.";
const PAGE: usize = 8;
const LONGEST_BUTTON: usize = 64;
const LONGEST_NAME: usize = 200;
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) fn command(workshop: &Arc<Workshop>) -> Command {
    let workshop = workshop.clone();
    Command::new("model", "Show or switch the model", move |call| run(&workshop, call))
        .usage("[provider:]name [--global]")
        // It is the way out for a message that waits for a provider.
        .timing(Timing::AtOnce)
        .featured()
}

#[derive(Default)]
struct Arguments<'a> {
    name: Option<&'a str>,
    provider: Option<String>,
    page: Option<usize>,
    is_global: bool,
}

fn parse(arguments: &str) -> Option<Arguments<'_>> {
    let (mut parsed, mut words) = (Arguments::default(), arguments.split_whitespace());
    while let Some(word) = words.next() {
        // Phones turn two hyphens into a dash.
        match ["--", "—", "–"].iter().find_map(|dashes| word.strip_prefix(dashes)) {
            Some("global") => parsed.is_global = true,
            Some("provider") => parsed.provider = Some(words.next()?.to_lowercase()),
            Some("page") => parsed.page = Some(words.next()?.parse().ok()?),
            None if parsed.name.is_none() => parsed.name = Some(word),
            _ => return None,
        }
    }
    Some(parsed)
}

fn run(workshop: &Workshop, call: &CommandCall) -> Result<Outcome, CommandError> {
    let Arguments { name, provider, page, is_global } = parse(call.arguments).ok_or(USAGE)?;
    if name.is_some_and(|name| name.len() > LONGEST_NAME) {
        return Err(
            format!("A model's name has at most {LONGEST_NAME} bytes. Send /model for a list.").into()
        );
    }
    let mut preferences = workshop.preferences_at(call.envelope, call.key)?;
    let mut wanted = match provider {
        Some(provider) => Selection::of(Some(provider), name.map(str::to_owned)),
        None => workshop.models.parse(name.unwrap_or_default()),
    };
    if name == Some("default") && !is_global {
        (preferences.model.provider, preferences.model.name) = (None, None);
        workshop.prefer(call.envelope, call.key, &preferences)?;
        let model = workshop.model_in(call.envelope, &preferences)?;
        return Ok(Outcome::Amend(format!(
            "This conversation is back on {}.",
            text::literal(&model.describe())
        )));
    }
    wanted.provider = wanted.provider.or(workshop.selection(call.envelope, &preferences).provider);
    let Some(name) = wanted.name.clone().filter(|name| name != "default") else {
        return if is_global {
            Err(USAGE.into())
        } else {
            picker(workshop, call, &preferences, wanted, page)
        };
    };
    if name.starts_with('#') {
        let (names, _) = names(workshop, &*workshop.models.select(&wanted)?, false);
        let name = names.into_iter().find(|known| short_name(known) == name);
        wanted.name = Some(name.ok_or("That list is out of date. Send /model for a new one.")?);
    }

    let model = workshop.models.select(&wanted)?;
    if is_global {
        workshop
            .models
            .change_to(&wanted)?
            .save(&workshop.home, |config| drop(Models::from_config(config)))?;
        workshop.models.adopt(&wanted);
    }
    // A chat's override would otherwise hide the new default from the person who chose it.
    let follows = is_global && !workshop.selection(call.envelope, &Preferences::default()).names_model();
    (preferences.model.provider, preferences.model.name) = match follows {
        true => (None, None),
        false => (wanted.provider, wanted.name),
    };
    workshop.prefer(call.envelope, call.key, &preferences)?;

    let is_listed = |names: &[String]| names.iter().any(|name| name == model.name());
    let (names, _) = names(workshop, &model, !is_listed(&model.known_neighbours()));
    let mut words = match is_global {
        true => format!("The default is now {}, and is saved in config.yaml.", model.describe()),
        false => format!("This conversation now uses {}.", model.describe()),
    };
    if !names.is_empty() && !is_listed(&names) {
        words.push_str(" The provider does not list that name, so it may fail.");
        words.extend(model.likely_meant(&names).map(|meant| format!(" Did you mean {meant}?")));
    }
    let chosen = workshop.model_in(call.envelope, &preferences)?;
    let words = format!("{words} {}{}", chosen.terms(), budget_warning(workshop, &chosen));
    Ok(Outcome::Amend(text::literal(&words)))
}

/// Empty, or a sentence with a space before it.
pub(super) fn budget_warning(workshop: &Workshop, model: &Model) -> &'static str {
    match workshop.escapes_budget(model) {
        true => {
            " Without a price, the budgets in dollars do not count these calls: set one, or daily_tokens."
        }
        false => "",
    }
}

/// The models at `model`'s provider, and why the list could not be fetched.
fn names(workshop: &Workshop, model: &Model, fetches: bool) -> (Vec<String>, Option<String>) {
    let fetch =
        || Handle::current().block_on(async { tokio::time::timeout(PATIENCE, model.neighbours()).await });
    let (mut names, problem) = match fetches.then(fetch) {
        Some(Ok(Ok(names))) => (names, None),
        Some(Ok(Err(error))) => (model.known_neighbours(), Some(error.to_string())),
        Some(Err(_)) => (model.known_neighbours(), Some("It took too long.".to_owned())),
        None => (model.known_neighbours(), None),
    };
    names.extend(workshop.models.written_neighbours(model));
    names.sort();
    names.dedup();
    (names, problem)
}

fn picker(
    workshop: &Workshop,
    call: &CommandCall,
    preferences: &Preferences,
    wanted: Selection,
    page: Option<usize>,
) -> Result<Outcome, CommandError> {
    let current = workshop.model_in(call.envelope, preferences);
    let any = workshop.models.select(&Selection::of(wanted.provider.clone(), Some("any".to_owned())))?;
    let provider = wanted.provider.as_deref().unwrap_or(any.provider_name());
    let (names, problem) = names(workshop, &any, page.is_none());
    let pages = names.len().div_ceil(PAGE).max(1);
    let page = page.unwrap_or(1).clamp(1, pages);

    let choose = |name: &String| {
        let data = Some(format!("/model {provider}:{name}"))
            .filter(|data| data.len() <= LONGEST_BUTTON && !name.contains(' '))
            .unwrap_or_else(|| format!("/model {provider}:{}", short_name(name)));
        button(text::one_line(name, 60), data)
    };
    let models: Vec<Button> = names.iter().skip((page - 1) * PAGE).take(PAGE).map(choose).collect();
    let turns =
        [("‹ Back", page - 1), ("More ›", page + 1)].into_iter().filter(|(_, to)| (1..=pages).contains(to));
    let turns = turns.map(|(label, to)| button(label, format!("/model {provider}: --page {to}")));
    let others = workshop.models.providers().into_iter().filter(|other| other != any.provider_name());
    let others = others.map(|other| button(format!("{other} …"), format!("/model {other}:")));
    // Discord shows five rows of five.
    let mut buttons: Vec<Vec<Button>> = models.chunks(2).map(<[Button]>::to_vec).collect();
    buttons.push(turns.chain(others).take(5).collect());
    buttons.iter_mut().for_each(|row| row.retain(|button| button.data.len() <= LONGEST_BUTTON));
    buttons.retain(|row| !row.is_empty());

    let mut lines = vec![match current {
        Ok(model) => format!("This conversation uses {}. {}", model.describe(), model.terms()),
        Err(missing) => missing.to_string(),
    }];
    lines.extend(problem.map(|problem| format!("I could not fetch the list of {provider}. {problem}")));
    lines.extend((!names.is_empty()).then(|| format!("Models at {provider}, page {page} of {pages}.")));
    lines.push(format!(
        "Send /model [provider:]name to switch. Providers: {}.",
        workshop.models.providers().join(", ")
    ));
    let lines: Vec<String> = lines.iter().map(|line| text::literal(line)).collect();
    Ok(Outcome::Menu { markdown: lines.join("\n\n"), buttons })
}

/// For a name that does not fit on a button.
fn short_name(name: &str) -> String {
    format!("#{}", hex::encode(&Sha256::digest(name)[..5]))
}
