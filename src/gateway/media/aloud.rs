//! `/voice`: answers that are also spoken.
//!
//! Speaking begins once the turn has ended and its text is in the outbox, and nothing stored says that
//! it is due. So it cannot hold up the text, and a crash loses the voice note instead of repeating it.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use petasos_adapter::{Address, MediaKind, OutgoingFile};
use tokio_util::sync::CancellationToken;

use super::spool::private_copy;
use super::tags::Tags;
use crate::agent::TurnExit;
use crate::config::Config;
use crate::domain::{
    Command, CommandCall, Outcome, Parcel, Role, SessionKey, Speaker, Timing, ToolContext, ToolError, text,
};
use crate::gateway::Gateway;
use crate::store::{Store, StoreError, Turn, VoiceMode};
use crate::tools::studio::Speech;

const MOST_WAITING: usize = 16;

#[derive(Clone)]
pub(crate) struct Aloud {
    speech: Arc<Speech>,
    store: Store,
    /// Of a chat in which nobody has chosen.
    usual: VoiceMode,
}

/// The answers that are being spoken or wait for it, the oldest first.
#[derive(Default)]
pub(in crate::gateway) struct Speaking(Mutex<Vec<Utterance>>);

struct Utterance {
    lane: SessionKey,
    speaker: String,
    /// Fires when it is stopped, or has ended.
    over: CancellationToken,
}

impl Aloud {
    pub(crate) fn new(config: &Config, speech: Arc<Speech>, store: Store) -> Self {
        let usual =
            if config.get("voice.auto_tts") == Some(true) { VoiceMode::InKind } else { VoiceMode::Off };
        Self { speech, store, usual }
    }

    fn mode(&self, chat: &Address) -> Result<VoiceMode, StoreError> {
        Ok(self.store.voice_mode(chat)?.unwrap_or(self.usual))
    }

    pub(crate) fn command(&self) -> Command {
        let aloud = self.clone();
        let run = move |call: &CommandCall| {
            let chat = &call
                .envelope
                .origin
                .as_ref()
                .ok_or("Answers are spoken only in a platform's chat.")?
                .address;
            let before = aloud.mode(chat)?;
            let chosen = match call.arguments.to_lowercase().as_str() {
                "status" => None,
                "" if before == VoiceMode::Off => Some(VoiceMode::InKind),
                "" => Some(VoiceMode::Off),
                name => Some(name.parse().map_err(|_| "Choose on, off, tts or status.")?),
            };
            let engine = aloud.speech.engine_name();
            if let Some(advice) = engine.err().filter(|_| chosen != Some(VoiceMode::Off)) {
                return Err(format!("I cannot speak until the owner sets it up ({advice}).").into());
            }
            chosen.map(|mode| aloud.store.set_voice_mode(chat, mode)).transpose()?;
            let engine = text::literal(engine.unwrap_or_default());
            Ok(Outcome::Say(match chosen.unwrap_or(before) {
                VoiceMode::Off => "Voice is off: I answer in text only.".to_owned(),
                VoiceMode::InKind => {
                    format!("Voice is on: I also speak my answers to voice notes, with {engine}.")
                }
                VoiceMode::Always => format!("Voice is on: I also speak every answer, with {engine}."),
            }))
        };
        Command::new("voice", "Choose which answers I also speak", run)
            .usage("[on|off|tts|status]")
            .role(Role::Member)
            .timing(Timing::AtOnce)
    }
}

impl Speaking {
    fn unfinished(&self) -> MutexGuard<'_, Vec<Utterance>> {
        let mut all = self.0.lock();
        all.retain(|utterance| !utterance.over.is_cancelled());
        all
    }

    /// Those that are ahead of it in its lane. `None` if too many are waiting.
    fn join(&self, new: Utterance) -> Option<Vec<CancellationToken>> {
        let mut all = self.unfinished();
        let ahead: Vec<_> = all.iter().filter(|it| it.lane == new.lane).map(|it| it.over.clone()).collect();
        (all.len() < MOST_WAITING).then(|| all.push(new)).map(|()| ahead)
    }

    /// Whether there was anything to stop. As with turns, only an owner can stop another person's.
    pub(in crate::gateway) fn stop(&self, lane: &SessionKey, by: &Speaker) -> bool {
        let all = self.unfinished();
        let theirs =
            all.iter().filter(|it| it.lane == *lane && (by.role == Role::Owner || it.speaker == by.handle()));
        theirs.inspect(|utterance| utterance.over.cancel()).count() > 0
    }
}

impl Gateway {
    /// Returns at once. `role` is asked for only if the answer is to be spoken.
    pub(in crate::gateway) fn speak_answer(
        self: &Arc<Self>,
        turn: &Turn,
        exit: &TurnExit,
        parcels: &[Parcel],
        role: impl FnOnce() -> Option<Role>,
    ) {
        let aloud = &self.media.aloud;
        let (Ok(_), Some(answer), Some(parcel)) = (aloud.speech.engine_name(), exit.answer(), parcels.last())
        else {
            return;
        };
        let mut received = turn.unread.iter().flat_map(|(_, letter)| &letter.post.attachments);
        let is_wanted = match aloud.mode(&parcel.to) {
            Ok(VoiceMode::Always) => true,
            Ok(VoiceMode::InKind) => received.any(|file| file.kind == MediaKind::Voice),
            Ok(VoiceMode::Off) | Err(_) => false,
        };
        let has_voice = parcel.files.iter().any(|file| file.kind == MediaKind::Voice);
        if !is_wanted || has_voice || role().min(Some(turn.envelope.speaker.role)) < Some(Role::Member) {
            return;
        }
        let (envelope, cancel) = (turn.envelope.clone(), self.shutdown.child_token());
        let utterance =
            Utterance { lane: turn.lane.clone(), speaker: envelope.speaker.handle(), over: cancel.clone() };
        let Some(ahead) = self.speaking.join(utterance) else {
            tracing::warn!("an answer is not spoken, since {MOST_WAITING} others wait for the speech engine");
            return;
        };
        let session = turn.session.id.clone();
        let context = ToolContext { envelope, session, turn: turn.id, cancel, pulse: Arc::new(|| ()) };
        let (gateway, answer, to) = (self.clone(), Tags::default().take_from(answer), parcel.to.clone());
        self.in_background(async move {
            let _ends = context.cancel.clone().drop_guard();
            for earlier in ahead {
                earlier.cancelled().await;
            }
            let store = gateway.store.clone();
            if let Err(error) = store.call(move |_| gateway.speak(&context, &answer, &to)).await {
                tracing::warn!("an answer is not spoken: {error}");
            }
        });
    }

    fn speak(&self, context: &ToolContext, answer: &str, to: &Address) -> Result<(), StoreError> {
        let (aloud, spool) = (&self.media.aloud, &self.media.spool);
        let spoken = aloud.speech.read_out(&*self.conversations.workshop, context, answer);
        // Meanwhile the chat may have changed its mind, or its person may have been forgotten.
        let is_wanted = aloud.mode(to)? != VoiceMode::Off
            && self.store.session_named(context.session.as_str())?.is_some();
        let saved = match spoken {
            _ if context.cancel.is_cancelled() || !is_wanted => return Ok(()),
            Ok(None) | Err(ToolError::Interrupted) => return Ok(()),
            Ok(Some(audio)) => private_copy(audio.bytes.as_slice(), &spool.folder)
                .map(|path| OutgoingFile { path, name: audio.name(), kind: MediaKind::Voice })
                .map_err(|error| error.to_string()),
            Err(error) => Err(error.to_string()),
        };
        let parcel = match saved {
            Ok(file) => {
                context.envelope.reply("").map(|it| Parcel { files: vec![file], at_most_once: true, ..it })
            }
            Err(why) => {
                let notice = format!(
                    "I could not speak that: {}. /voice off ends my tries.",
                    why.trim_end_matches('.')
                );
                context.envelope.reply(format!("⚠️ {}", text::literal(&notice)))
            }
        };
        parcel.map_or(Ok(()), |parcel| self.store.post(&parcel.quiet()).map(drop))
    }
}
