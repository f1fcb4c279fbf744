//! Where a conversation meets the recall provider.
//!
//! Unattended work is kept from it, since a job's prompt or a webhook's payload is not a person speaking.

use std::ops::RangeInclusive;

use super::{TurnExit, TurnRun, Workshop, privacy};
use crate::domain::{Envelope, Letter, Message, SessionId, Source, TurnId};
use crate::knowledge::memory::Memory;
use crate::knowledge::recall::{News, Occasion, Said};
use crate::store::{Entry, StoreError, Turn};

const ALL: RangeInclusive<i64> = 0..=i64::MAX;

impl TurnRun<'_> {
    /// What the provider has on `text`, ready to go ahead of it.
    pub(super) fn recalled(&self, letter: &Letter, text: &str) -> Result<String, StoreError> {
        let (workshop, envelope) = (self.workshop, &letter.envelope);
        if !workshop.recall.is_on() || envelope.errand.is_some() || !Memory::is_open_to(envelope) {
            return Ok(String::new());
        }
        // The turn is about to stop, and the provider may charge for each call.
        if workshop.overrun(envelope)?.is_some() {
            return Ok(String::new());
        }
        let known = |line: &str| {
            let mut history = self.agent.history.iter();
            history.any(|message| matches!(message, Message::User { text, .. } if text.contains(line)))
        };
        let occasion = Occasion::of(envelope, &self.turn.session.id);
        Ok(workshop.recall.prefetch(
            occasion,
            &workshop.outward(envelope, text)?,
            &self.control.cancel,
            known,
        ))
    }
}

impl Workshop {
    /// Once the turn is stored as ended.
    pub(crate) fn recall_turn(&self, turn: &Turn, exit: &TurnExit) {
        let delegated = match &turn.envelope.errand {
            Some(errand) if errand.source != Source::Background => return,
            errand => errand.is_some(),
        };
        let Some(answer) = exit.answer() else { return };
        self.tell_recall(&turn.envelope, &turn.session.id, Some(turn.id), ALL, |said| {
            let asked: Vec<String> =
                said.into_iter().filter(|said| said.by_user).map(|said| said.text).collect();
            let (asked, answer) = (asked.join("\n"), self.outward(&turn.envelope, answer)?);
            Ok(if delegated {
                News::Delegation { task: asked, result: answer }
            } else {
                News::Turn { asked, answer }
            })
        });
    }

    /// What a sub-agent of `parent` came to.
    pub(super) fn recall_delegation(&self, parent: &Turn, task: &str, result: &str) {
        let envelope = &parent.envelope;
        if !self.recall.is_on()
            || envelope.scope.is_batch()
            || envelope.errand.as_ref().is_some_and(|it| it.source != Source::Background)
        {
            return;
        }
        match (self.outward(envelope, task), self.outward(envelope, result)) {
            (Ok(task), Ok(result)) => {
                self.recall
                    .tell(Occasion::of(envelope, &parent.session.id), News::Delegation { task, result });
            }
            (Err(error), _) | (_, Err(error)) => {
                tracing::warn!("the recall provider misses an update: {error}")
            }
        }
    }

    pub(crate) fn recall_session_end(&self, envelope: &Envelope, session: &SessionId) {
        if envelope.errand.is_none() {
            self.tell_recall(envelope, session, None, ALL, |said| Ok(News::SessionEnd(said)));
        }
    }

    pub(super) fn recall_compression(&self, envelope: &Envelope, session: &SessionId, leaving: &[&Entry]) {
        if let (None, Some(first), Some(last)) = (&envelope.errand, leaving.first(), leaving.last()) {
            self.tell_recall(envelope, session, None, first.id..=last.id, |said| Ok(News::Compression(said)));
        }
    }

    fn tell_recall(
        &self,
        envelope: &Envelope,
        session: &SessionId,
        turn: Option<TurnId>,
        ids: RangeInclusive<i64>,
        news: impl FnOnce(Vec<Said>) -> Result<News, StoreError>,
    ) {
        if !self.recall.is_on() || envelope.scope.is_batch() {
            return;
        }
        let told = self.store.spoken(session, turn, ids).and_then(|spoken| {
            let said = spoken
                .into_iter()
                .map(|(by_user, text)| Ok(Said { by_user, text: self.outward(envelope, &text)? }));
            let said = said.collect::<Result<Vec<_>, StoreError>>()?;
            if !said.is_empty() {
                self.recall.tell(Occasion::of(envelope, session), news(said)?);
            }
            Ok(())
        });
        if let Err(error) = told {
            tracing::warn!("the recall provider misses an update: {error}");
        }
    }

    /// The provider is shown no more than the model is.
    fn outward(&self, envelope: &Envelope, text: &str) -> Result<String, StoreError> {
        let text = self.secrets.mask(text);
        Ok(match self.redacts {
            true => privacy::redact(&text, envelope.speaker.id.as_str(), privacy::salt(&self.store)?),
            false => text.into_owned(),
        })
    }
}
