//! Skills in a turn: those that a letter calls for, and the nudge to save a new one.

use super::turn::Break;
use super::{TurnRun, Workshop};
use crate::domain::{Envelope, Letter, Message, SessionId};
use crate::tools::SKILL_MANAGE;

pub(super) const NUDGE: &str = "[From the gateway: this task has taken many steps. Carry on with it. Before your final \
    answer, if you worked out a procedure that will be needed again, save it with skill_manage, or patch the skill \
    that fell short. If not, do not mention this.]";

impl Workshop {
    /// They go in the system prompt, where compression cannot lose them.
    pub(super) fn bound_skills(&self, envelope: &Envelope, session: &SessionId) -> String {
        self.tools
            .skills()
            .text_of(self.channels.skills(envelope), envelope, Some(session))
            .trim_end()
            .to_owned()
    }
}

impl TurnRun<'_> {
    /// What stands before the letter's own text: its errand's skills, or the one that it names as `/name`.
    pub(super) fn skills_for(&self, letter: &Letter) -> String {
        let (skills, envelope) = (self.workshop.tools.skills(), &letter.envelope);
        let errands = envelope.errand.iter().filter(|_| self.agent.history.is_empty());
        let called = letter.post.text.split_whitespace().next().and_then(|word| word.strip_prefix('/'));
        let called = called.filter(|name| !name.contains('/') && skills.find(name, envelope).is_ok());
        let names: Vec<String> =
            errands.flat_map(|errand| errand.skills.clone()).chain(called.map(str::to_owned)).collect();
        skills.text_of(&names, envelope, Some(&self.turn.session.id))
    }

    /// Once in a turn. It joins the end of the next request, so it costs no call and keeps the prefix.
    pub(super) fn nudge_to_save(&mut self, steps: u32) -> Result<(), Break> {
        let (tools, envelope) = (&self.workshop.tools, &self.turn.envelope);
        if tools.skills().nudge_after != Some(steps)
            || envelope.errand.is_some()
            || self.blueprint.rank.is_some()
        {
            return Ok(());
        }
        let newest_first = self.agent.history.iter().rev();
        let replies = newest_first.clone().filter_map(|message| match message {
            Message::Assistant(reply) => Some(reply),
            _ => None,
        });
        let saved =
            replies.take(steps as usize).flat_map(|reply| &reply.calls).any(|call| call.name == SKILL_MANAGE);
        // A turn that was paused just here has it already.
        let mut unanswered = newest_first.take_while(|message| matches!(message, Message::User { .. }));
        let nudged = unanswered.any(|message| matches!(message, Message::User { text, .. } if text == NUDGE));
        if saved || nudged || !tools.can_save_skills(&self.agent.offer, envelope) {
            return Ok(());
        }
        self.note(NUDGE)
    }
}
