//! Which images the model is shown. Each call sends them all again, so old ones make way, and so do
//! those that the model refuses.

use std::ops::Range;

use super::turn::Break;
use super::{TurnExit, TurnRun};
use crate::domain::{Image, Message, text};
use crate::model::{Completion, ModelError};

const MOST_IMAGES: usize = 12;
const MOST_BYTES: u64 = 12_000_000;
const TOO_OLD: &str = "\n[The images of this message are no longer shown.]";
const REFUSED: &str = "\n[You were not shown the images of this message: your model did not accept them.]";
const TOLD_OF_REFUSAL: &str = "refuses_images";

/// Whether `images` take at most one `share`th of the room in a request.
pub(super) fn fit<'a>(images: impl Iterator<Item = &'a Image>, share: usize) -> bool {
    let (count, bytes) = images.fold((0, 0), |(count, bytes), image| (count + 1, bytes + image.size));
    count <= MOST_IMAGES / share && bytes <= MOST_BYTES / share as u64
}

/// The images of each message that has any, latest first.
fn shown(history: &[Message]) -> Vec<&[Image]> {
    let images = history.iter().rev().filter_map(|message| match message {
        Message::User { images, .. } if !images.is_empty() => Some(images.as_slice()),
        _ => None,
    });
    images.collect()
}

fn hide(history: &mut [Message], latest: &Range<usize>, note: &str) {
    let pictured = history.iter_mut().rev().filter_map(|message| match message {
        Message::User { text, images } if !images.is_empty() => Some((text, images)),
        _ => None,
    });
    for (text, images) in pictured.take(latest.end).skip(latest.start) {
        text.push_str(note);
        images.clear();
    }
}

impl TurnRun<'_> {
    /// `None` if the images are not why the request was refused.
    pub(super) fn ask_without_images(
        &mut self,
        may_call_tools: bool,
        refusal: &ModelError,
    ) -> Result<Option<Completion>, Break> {
        // One broken image should not cost the earlier ones.
        let all = shown(&self.agent.history).len();
        for latest in (1..=all).filter(|count| [1, all].contains(count)).map(|count| 0..count) {
            let whole = self.agent.history.clone();
            hide(&mut self.agent.history, &latest, REFUSED);
            match self.call_model(may_call_tools) {
                Ok(completion) => return self.note_refusal(latest, refusal).map(|()| Some(completion)),
                Err(Break::Exit(TurnExit::ModelFailed(error))) if may_be_about_images(&error) => {
                    self.agent.history = whole;
                }
                Err(other) => {
                    self.agent.history = whole;
                    return Err(other);
                }
            }
        }
        Ok(None)
    }

    /// Frees half of the room at once, because each change costs the provider's cache.
    pub(super) fn make_room_for_images(&mut self) -> Result<(), Break> {
        let shown = shown(&self.agent.history);
        let latest_fit = |count: usize, share| fit(shown[..count].iter().copied().flatten(), share);
        if !latest_fit(shown.len(), 1) {
            let kept = (1..shown.len()).rfind(|count| latest_fit(*count, 2)).unwrap_or(1);
            let old = kept..shown.len();
            self.workshop.store.hide_images(self.turn, old.clone(), TOO_OLD)?;
            hide(&mut self.agent.history, &old, TOO_OLD);
        }
        Ok(())
    }

    fn note_refusal(&self, latest: Range<usize>, refusal: &ModelError) -> Result<(), Break> {
        let (store, session, model) = (&self.workshop.store, &self.turn.session.id, &self.agent.model);
        tracing::warn!("the model answered only without images: {refusal}");
        store.hide_images(self.turn, latest, REFUSED)?;
        if store.session_value::<String>(session, TOLD_OF_REFUSAL)?.as_deref() != Some(model.id()) {
            let name = text::literal(model.name());
            self.audience
                .tell(&format!("⚠️ The model {name} did not accept an image, so I go on without seeing it."));
            store.set_session_value(session, TOLD_OF_REFUSAL, &model.id())?;
        }
        Ok(())
    }
}

pub(super) fn may_be_about_images(error: &ModelError) -> bool {
    matches!(error, ModelError::Rejected(_) | ModelError::ContextOverflow { .. })
}
