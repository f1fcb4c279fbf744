//! A prompt, model or skills of its own for a chat or topic: `channel_prompts`, `channel_overrides` and
//! `channel_skill_bindings`.

use std::collections::HashMap;

use petasos_adapter::Platform;

use crate::config::Config;
use crate::domain::{Envelope, Role};
use crate::model::{Models, Selection};

#[derive(Default)]
pub(super) struct Channels {
    prompts: HashMap<(Platform, String), String>,
    models: HashMap<(Platform, String), Selection>,
    skills: HashMap<(Platform, String), Vec<String>>,
}

impl Channels {
    pub(super) fn from_config(config: &Config, models: &Models, platforms: &[Platform]) -> Self {
        let mut channels = Self::default();
        for platform in platforms {
            let section = config.platform(platform.as_str());
            for binding in section.node("channel_skill_bindings").items() {
                match (binding.get::<String>("id"), binding.first::<Vec<String>>(&["skills", "skill"])) {
                    (Some(id), Some(names)) => {
                        channels
                            .skills
                            .entry((platform.clone(), id.trim().to_owned()))
                            .or_default()
                            .extend(names);
                    }
                    _ => binding.warn("", "needs a chat's `id`, and `skills`"),
                }
            }
            let overrides = section.node("channel_overrides").entries();
            let prompts =
                section.node("channel_prompts").entries().into_iter().map(|(id, node)| (id, node.value()));
            for (id, prompt) in
                prompts.chain(overrides.iter().map(|(id, node)| (id.clone(), node.get("system_prompt"))))
            {
                channels.prompts.extend(prompt.map(|prompt: String| ((platform.clone(), id), prompt)));
            }
            for (id, node) in overrides {
                let selection = Selection::of(node.get("provider"), node.get("model"));
                match selection.names_model().then(|| models.select(&selection)) {
                    Some(Ok(_)) => drop(channels.models.insert((platform.clone(), id), selection)),
                    Some(Err(problem)) => node.reject("model", problem.to_string()),
                    None => {}
                }
            }
        }
        channels
    }

    pub(super) fn prompt(&self, envelope: &Envelope) -> Option<&String> {
        find(&self.prompts, envelope)
    }

    /// A guest's turn goes without them.
    pub(super) fn skills<'a>(&'a self, envelope: &'a Envelope) -> &'a [String] {
        find(&self.skills, envelope)
            .or(envelope.visit.as_ref().map(|wishes| &wishes.skills))
            .filter(|_| envelope.speaker.role > Role::Guest)
            .map_or(&[], Vec::as_slice)
    }

    pub(super) fn model(&self, envelope: &Envelope) -> Option<&Selection> {
        find(&self.models, envelope)
    }
}

/// The most exact name wins. Telegram numbers topics within their chat, hence `chat:thread`.
fn find<'a, T>(settings: &'a HashMap<(Platform, String), T>, envelope: &Envelope) -> Option<&'a T> {
    let address = &envelope.origin.as_ref().filter(|_| !settings.is_empty())?.address;
    let threads =
        address.thread.iter().flat_map(|thread| [format!("{}:{thread}", address.chat), thread.to_string()]);
    threads.chain([address.chat.to_string()]).find_map(|id| settings.get(&(address.platform.clone(), id)))
}
