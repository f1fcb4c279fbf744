//! Errands: turns that nobody attends, whose result goes to chats chosen beforehand.

use std::sync::Arc;

use chrono::Utc;

use super::Gateway;
use crate::agent::{Audience, Control, Halt, ModelNews, TurnExit};
use crate::cron::{Outcome, Start};
use crate::domain::{Asking, Envelope, Errand, Parcel, Reply, Role, Source, text};
use crate::model::Model;
use crate::store::{RunEnd, StoreError, Turn};

impl Gateway {
    pub(super) fn errand(
        self: &Arc<Self>,
        turn: &mut Turn,
        control: &Arc<Control>,
    ) -> Result<(), StoreError> {
        let envelope = &turn.envelope.clone();
        let Some(errand) = envelope.errand.as_deref() else { return Ok(()) };
        let nobody = Nobody { gateway: self, envelope, errand };
        // Once the letter is read, the history holds the job's prompt.
        if errand.source == Source::Cron && !turn.unread.is_empty() {
            let start = match control.halted() {
                Some(Halt::Shutdown) => return self.store.pause_turn(turn, &[]),
                halt if halt.is_some() || turn.must_stop => Start::Done(Outcome::Stopped),
                _ if nobody.is_demoted() => Start::Done(Outcome::Revoked),
                _ => self.jobs.start(turn, control, Utc::now())?,
            };
            match start {
                Start::Ask(prompt) => turn.unread[0].1.post.text = prompt,
                Start::Done(outcome) => {
                    self.end_without_model(turn, control, &nobody, outcome);
                    return Ok(());
                }
            }
        }

        let Some(mut concluded) = self.conversations.run_turn(turn, control, &nobody)? else { return Ok(()) };
        self.vitals.count_turn(concluded.exit.reason());
        let (outcome, parcels) = match nobody.is_demoted() {
            true => (Outcome::Revoked, Vec::new()),
            false => (outcome(&concluded.exit), self.result_parcels(turn, control, errand, &concluded.exit)),
        };
        self.end_errand(turn, errand, &outcome, &parcels, |parcels, run| {
            self.conversations.finish(turn, &mut concluded, parcels, run)
        });
        Ok(())
    }

    fn end_without_model(
        self: &Arc<Self>,
        turn: &Turn,
        control: &Control,
        nobody: &Nobody,
        outcome: Outcome,
    ) {
        let errand = nobody.errand;
        let outcome = match outcome {
            _ if nobody.is_demoted() => Outcome::Revoked,
            Outcome::Answer(words) if asks_for_silence(&words) => Outcome::Silence,
            outcome => outcome,
        };
        let parcels = match &outcome {
            Outcome::Answer(words) => {
                let reply = Reply { text: words.clone(), ..Reply::default() };
                self.result_parcels(
                    turn,
                    control,
                    errand,
                    &TurnExit::Answered { reply, hit_output_limit: false },
                )
            }
            Outcome::Reminder { markdown, buttons } => {
                let parcels = self.for_targets(errand, markdown).into_iter();
                parcels.map(|parcel| Parcel { buttons: buttons.clone(), ..parcel }).collect()
            }
            _ => Vec::new(),
        };
        self.end_errand(turn, errand, &outcome, &parcels, |parcels, run| {
            self.store.dismiss_errand(turn, parcels, run)
        });
    }

    /// `finish` is the transaction that ends the turn.
    fn end_errand(
        self: &Arc<Self>,
        turn: &Turn,
        errand: &Errand,
        outcome: &Outcome,
        parcels: &[Parcel],
        mut finish: impl FnMut(&[Parcel], Option<&RunEnd>) -> Result<(), StoreError>,
    ) {
        let run = self.insist(|| {
            let run = (errand.source == Source::Cron)
                .then(|| self.jobs.conclude(&turn.lane, outcome))
                .transpose()?;
            let job_removed = matches!(run, Some(None));
            let run = run.flatten();
            finish(if job_removed { &[] } else { parcels }, run.as_ref()).map(|()| run)
        });
        run.flatten().iter().for_each(|run| self.wake_chats(&run.notices));
        self.wake_chats(parcels);
    }

    /// Each target gets its own copy of the files.
    fn result_parcels(
        &self,
        turn: &Turn,
        control: &Control,
        errand: &Errand,
        exit: &TurnExit,
    ) -> Vec<Parcel> {
        let with_files = |parcel: Parcel| {
            let limit =
                self.link(&parcel.to.platform).map_or(0, |link| link.adapter.capabilities().max_upload);
            let mut parcels = vec![parcel];
            self.media.enclose(turn, control, turn.envelope.speaker.role, exit, limit, &mut parcels);
            parcels
        };
        let parcels = result(errand, exit).map(|markdown| self.for_targets(errand, &markdown));
        match errand.source {
            // A stranger's payload must not talk the model into sending a file.
            Source::Webhook => parcels.unwrap_or_default(),
            _ => parcels.into_iter().flatten().flat_map(with_files).collect(),
        }
    }

    fn for_targets(&self, errand: &Errand, markdown: &str) -> Vec<Parcel> {
        let markdown = self.secrets().mask(markdown);
        let targets = errand.targets.iter().cloned();
        targets.map(|target| Parcel::new(target.address, target.scope, markdown.clone())).collect()
    }
}

fn outcome(exit: &TurnExit) -> Outcome {
    match (exit.cause(), exit.answer()) {
        _ if matches!(exit, TurnExit::Stopped { .. }) => Outcome::Stopped,
        (Some(cause), _) => Outcome::Failed(cause),
        (None, Some(answer)) if !asks_for_silence(answer) => Outcome::Answer(answer.to_owned()),
        (None, _) => Outcome::Silence,
    }
}

/// What the targets are told, as CommonMark.
fn result(errand: &Errand, exit: &TurnExit) -> Option<String> {
    let answer = exit.answer().filter(|answer| !asks_for_silence(answer)).map(|answer| {
        errand.heading.iter().map(String::as_str).chain([answer]).collect::<Vec<_>>().join("\n\n")
    });
    let remark = match exit {
        TurnExit::Answered { hit_output_limit: true, .. } if answer.is_some() => {
            Some("This was cut off at the model's output limit.".to_owned())
        }
        _ if answer.is_some() => exit.cause().map(|cause| format!("This is unfinished: {cause}.")),
        TurnExit::Answered { .. } | TurnExit::NothingToSay(_) if errand.source == Source::Background => {
            // Someone was promised a report.
            return Some(text::literal(&format!("\"{}\" is done, with nothing to report.", errand.label)));
        }
        _ if errand.tells_targets_of_failure => {
            exit.cause().map(|cause| format!("\"{}\" failed: {cause}.", errand.label))
        }
        _ => None,
    };
    let remark = remark.map(|remark| format!("⚠️ {}", text::literal(&remark)));
    answer.into_iter().chain(remark).reduce(|answer, remark| format!("{answer}\n\n{remark}"))
}

/// Looser than in a chat, since models put a note beside the marker, or drop its bracket.
fn asks_for_silence(answer: &str) -> bool {
    let plain =
        |line: &str| line.trim_matches(|c: char| c.is_whitespace() || "*`.".contains(c)).to_uppercase();
    let is_marker =
        |line: &str| ["SILENT", "NO_REPLY", "NO REPLY"].contains(&plain(line).trim_matches(['[', ']']));
    let lines = answer.trim().lines();
    let (first, last) = (lines.clone().next().unwrap_or_default(), lines.last().unwrap_or_default());
    plain(first).starts_with("[SILENT]") || is_marker(first) || is_marker(last)
}

struct Nobody<'a> {
    gateway: &'a Arc<Gateway>,
    envelope: &'a Envelope,
    errand: &'a Errand,
}

impl Nobody<'_> {
    fn is_demoted(&self) -> bool {
        self.role() < Some(self.envelope.speaker.role)
    }
}

impl Audience for Nobody<'_> {
    /// What no chat asked for comes from the shell or the settings, and keeps the role that they gave.
    fn role(&self) -> Option<Role> {
        let speaker = &self.envelope.speaker;
        let role = self
            .errand
            .origin
            .as_ref()
            .map(|origin| self.gateway.latest().setup.access.role(speaker, origin));
        // If the store cannot be read, the step that follows fails too.
        role.and_then(Result::ok).unwrap_or(Some(speaker.role))
    }

    fn note_model(&self, model: &Model, news: ModelNews) {
        self.gateway.note_model(self.envelope, model, news);
    }

    fn asking(&self) -> Asking {
        // A question would suspend the turn with no chat to answer it in.
        if self.errand.asking == Asking::Waived { Asking::Waived } else { Asking::Impossible }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silence_is_asked_for_at_the_edges_only() {
        for quiet in [
            "[SILENT]",
            "[SILENT",
            "[silent] No news.",
            "All is well.\r\n\r\n**[SILENT]**\n",
            "no reply\nOK",
            "NO_REPLY",
        ] {
            assert!(asks_for_silence(quiet), "{quiet}");
        }
        for report in ["I would say [SILENT], but the tank is low.", "Silent night.", "One\n[SILENT]\nThree"]
        {
            assert!(!asks_for_silence(report), "{report}");
        }
    }
}
