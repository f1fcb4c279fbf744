//! A title from the side model, for owners who set `auxiliary.title_generation`.

use std::sync::Arc;
use std::time::Duration;

use super::budgets::Meter;
use super::{Workshop, size};
use crate::domain::{Message, text};
use crate::model::{Progress, Request, Task};
use crate::store::{Purpose, Turn};

const INSTRUCTIONS: &str = "Write a title of at most six words for a conversation that opens with the user's message, \
    in the language of that message. Reply with the title alone.";
const PATIENCE: Duration = Duration::from_secs(60);

/// Works in the background. If it fails, or a budget is used up, the title stays the start of the first message.
pub(crate) fn suggest_title(workshop: &Arc<Workshop>, turn: &Turn) {
    let Some((model, (_, letter))) = workshop.models.auxiliary(Task::Title).zip(turn.unread.first()) else {
        return;
    };
    if !matches!(workshop.overrun(&turn.envelope), Ok(None)) {
        return;
    }
    let messages = [Message::user(text::shorten(&letter.post.text, 2000).into_owned())];
    let (workshop, envelope, session) = (workshop.clone(), turn.envelope.clone(), turn.session.id.clone());
    let job = async move {
        let request =
            Request { system: INSTRUCTIONS, tools: &[], messages: &messages, may_call_tools: false };
        let mut meter = Meter::default();
        let mut note = |progress: Progress| meter.note(progress);
        let outcome = tokio::time::timeout(PATIENCE, model.complete(&request, &mut note)).await;
        let outcome = outcome.unwrap_or_else(|_| Err(model.silence(PATIENCE)));
        let outcome = outcome.inspect_err(|error| meter.fail(error));
        let rough = || size::tokens(INSTRUCTIONS.len()) + size::of_message(&messages[0]);
        let mut spent = workshop.bill_waste(&model, Purpose::Title, meter, rough);
        let mut title = String::new();
        if let Ok(completion) = &outcome {
            title = text::one_line(completion.reply.text.trim().trim_matches(['"', '*', '#', '.']), 60);
            spent.push(workshop.bill(&model, Purpose::Title, completion, rough));
        }
        let saved = workshop.store.call(move |store| {
            store.record_spend(&envelope, &session, &spent)?;
            if title.is_empty() { Ok(()) } else { store.suggest_title(&session, &title) }
        });
        saved.await?;
        Ok::<(), Box<dyn std::error::Error + Send + Sync>>(outcome.map(drop)?)
    };
    tokio::spawn(async { job.await.inspect_err(|error| tracing::warn!("could not make a title: {error}")) });
}
