//! `/compress`.

use std::sync::Arc;

use super::{own, say};
use crate::agent::{self, Blueprint, Control, Workshop};
use crate::domain::{Command, CommandCall, CommandError, Outcome, text};

const TOO_SHORT: &str = "This conversation is too short to compress.";
const LONGEST_TOPIC: usize = 300;

pub(super) fn commands(workshop: &Arc<Workshop>) -> Vec<Command> {
    let command = own(workshop, "compress", "Summarise the earlier messages, to make room", compress);
    vec![command.aliases(&["compact"]).usage("[topic]")]
}

fn compress(workshop: &Workshop, call: &CommandCall) -> Result<Outcome, CommandError> {
    let control = Control::new(&(call.become_stoppable)());
    let session = workshop.store.current_session(&call.envelope.scope, call.key)?.ok_or(TOO_SHORT)?;
    let preferences = workshop.preferences(&session.id)?;
    let model = workshop.model_in(call.envelope, &preferences)?;
    let blueprint = Blueprint::new(workshop, model, call.envelope, &preferences)?;
    let topic = text::one_line(&workshop.secrets.mask(call.arguments), LONGEST_TOPIC);
    let sizes = agent::compress_now(workshop, blueprint, call.envelope, &session, &control, &topic).map_err(
        |failure| {
            let cause = workshop.secrets.mask(&failure.to_string()).into_owned();
            format!(
                "I could not compress this conversation: {}. It is unchanged.",
                cause.trim_end_matches('.')
            )
        },
    )?;
    let (before, after) = sizes.ok_or(TOO_SHORT)?;
    let [before, after] = [before, after].map(|size| text::count(size as i64));
    say(format!("🗜️ Compressed from about {before} to {after} tokens. The original messages stay stored."))
}
