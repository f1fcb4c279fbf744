//! How a conversation is answered: `/reasoning`, `/fast` and `/personality`.

use std::sync::Arc;

use strum::VariantNames;

use super::model::budget_warning;
use super::{own, say};
use crate::agent::Workshop;
use crate::domain::{Command, CommandCall, CommandError, Outcome, Role, button, text};
use crate::model::Effort;

pub(super) fn commands(workshop: &Arc<Workshop>) -> Vec<Command> {
    // The first two change the bill.
    vec![
        own(workshop, "reasoning", "Show or set how long the model thinks", reasoning)
            .usage("[level]")
            .role(Role::Owner),
        own(workshop, "fast", "Pay for faster answers, where that is offered", fast)
            .usage("[on|off]")
            .role(Role::Owner),
        own(workshop, "personality", "Show or switch my manner", personality)
            .usage("[name]")
            .role(Role::Member),
    ]
}

fn reasoning(workshop: &Workshop, call: &CommandCall) -> Result<Outcome, CommandError> {
    let mut preferences = workshop.preferences_at(call.envelope, call.key)?;
    let levels = Effort::VARIANTS.join(", ");
    let asked = call.arguments.to_lowercase();
    preferences.model.effort = match asked.as_str() {
        "" => preferences.model.effort,
        "default" | "reset" => None,
        "show" | "on" => {
            return Err(
                "Showing the model's reasoning is not supported: it can quote whatever the model has read, \
                so it never reaches a chat."
                    .into(),
            );
        }
        "hide" => return say("The model's reasoning is always hidden."),
        level => Some(level.parse().map_err(|_| format!("The levels are {levels} and default."))?),
    };
    let effort = workshop.model_in(call.envelope, &preferences)?.effort();
    let state = format!("Reasoning effort is {}.", effort.map_or("left to the provider", <&str>::from));
    if asked.is_empty() {
        let choices: Vec<_> = Effort::VARIANTS
            .iter()
            .chain(&["default"])
            .map(|level| button(*level, format!("/reasoning {level}")))
            .collect();
        return Ok(Outcome::Menu {
            markdown: state,
            buttons: choices.chunks(4).map(<[_]>::to_vec).collect(),
        });
    }
    workshop.prefer(call.envelope, call.key, &preferences)?;
    Ok(Outcome::Amend(state))
}

fn fast(workshop: &Workshop, call: &CommandCall) -> Result<Outcome, CommandError> {
    let mut preferences = workshop.preferences_at(call.envelope, call.key)?;
    let wanted = match call.arguments.to_lowercase().as_str() {
        "" | "status" => None,
        "on" | "fast" => Some(true),
        "off" | "normal" => Some(false),
        _ => return Err("Send /fast on or /fast off.".into()),
    };
    preferences.model.is_fast = wanted.or(preferences.model.is_fast);
    let model = workshop.model_in(call.envelope, &preferences)?;
    if wanted == Some(true) && !model.is_fast() {
        return Err(format!(
            "Fast mode is OpenAI's priority tier, and is not supported for {}.",
            model.provider_name()
        )
        .into());
    }
    if wanted.is_some() {
        workshop.prefer(call.envelope, call.key, &preferences)?;
    }
    say(text::literal(&match model.is_fast() {
        true => {
            format!("Fast mode is on, and costs more. /fast off ends it.{}", budget_warning(workshop, &model))
        }
        false => "Fast mode is off. /fast on asks for the priority tier, which costs more.".to_owned(),
    }))
}

fn personality(workshop: &Workshop, call: &CommandCall) -> Result<Outcome, CommandError> {
    let (mut preferences, known) =
        (workshop.preferences_at(call.envelope, call.key)?, &workshop.personalities);
    let names = known.all.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    let asked = call.arguments.to_lowercase();
    preferences.personality = match asked.as_str() {
        "" => preferences.personality,
        name if name == "none" || known.all.contains_key(name) => Some(asked.clone()),
        "default" => None,
        name => {
            return Err(format!(
                "I have no personality {}. There are {names} and none.",
                text::one_line(name, 40)
            )
            .into());
        }
    };
    let name = known.chosen(&preferences).map_or("none", |(name, _)| name);
    if asked.is_empty() {
        return say(text::literal(&format!(
            "The personality is {name}. Send /personality with one of {names} or none."
        )));
    }
    workshop.prefer(call.envelope, call.key, &preferences)?;
    say(text::literal(&format!("The personality is now {name}.")))
}
