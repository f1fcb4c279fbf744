//! A title from the side model, for owners who set `auxiliary.title_generation`.

use std::sync::Arc;
use std::time::Duration;

use super::budgets::Meter;
use super::{Workshop, size};
use crate::domain::{CommandError, Message, text};
use crate::model::{Request, Task};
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
        let (request, mut meter) = (Request::without_tools(INSTRUCTIONS, &messages), Meter::default());
        let outcome = meter.call_within(PATIENCE, &model, None, &request, |_| ()).await;
        let written = outcome.as_ref().map_or("", |completion| completion.reply.text.trim());
        let title = text::one_line(written.trim_matches(['"', '*', '#', '.']), 60);
        let (store, size) = (workshop.store.clone(), size::of_request(&request));
        let saved = store.call(move |store| {
            store.record_spend(
                &envelope,
                &session,
                &workshop.bill(&model, Purpose::Title, meter, || size),
            )?;
            if title.is_empty() { Ok(()) } else { store.suggest_title(&session, &title) }
        });
        saved.await?;
        Ok::<(), CommandError>(outcome.map(drop)?)
    };
    tokio::spawn(async { job.await.inspect_err(|error| tracing::warn!("could not make a title: {error}")) });
}
