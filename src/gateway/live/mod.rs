//! Live replies: a slow answer is previewed, and tools get one quiet line.
//!
//! All of it may be dropped. The final text goes through the outbox, written over the preview.

mod painter;
mod scene;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::Gateway;
use crate::agent::Event;
use crate::config::{Config, Secrets};
use crate::domain::{Command, CommandCall, Outcome, Parcel, Replaces, Role, Timing};
use crate::store::{Previews, Store, Turn};
use painter::Painter;
use scene::Scene;

/// How long an answer waits for an edit that is on its way, before it goes as a new message.
const LAST_STROKE_WAIT: Duration = Duration::from_secs(3);
const DETAIL: &str = "tool_progress";

#[derive(
    Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, strum::VariantNames, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Detail {
    Off,
    /// The latest call, until the answer comes.
    New,
    /// A list, which stays.
    All,
    Verbose,
}

#[derive(Clone, Copy)]
pub(super) struct Settings {
    streaming: bool,
    edit_interval: Duration,
    least_length: usize,
    detail: Detail,
}

impl Settings {
    pub(super) fn from_config(config: &Config, platform: &str) -> Self {
        let own = |key: &str| format!("display.platforms.{platform}.{key}");
        let transport: Option<String> = config.first(&["streaming.transport", "streaming.mode"]);
        let enabled = config.get(&own("streaming")).or(config.get("streaming.enabled")).unwrap_or(true);
        let interval = config.get("streaming.edit_interval").unwrap_or(Duration::from_millis(800));
        Self {
            streaming: enabled
                && !transport.is_some_and(|name| ["off", "false"].contains(&name.to_lowercase().as_str())),
            edit_interval: interval.clamp(Duration::from_millis(200), Duration::from_secs(60)),
            least_length: config.get("streaming.buffer_threshold").unwrap_or(24),
            detail: config
                .choice(&own(DETAIL))
                .or(config.choice("display.tool_progress"))
                .unwrap_or(Detail::New),
        }
    }
}

/// One turn's previews.
pub(super) struct Live {
    shared: Arc<Shared>,
    painter: JoinHandle<()>,
    secrets: Secrets,
}

#[derive(Default)]
struct Shared {
    scene: Mutex<Scene>,
    shown: Mutex<Shown>,
    over: CancellationToken,
}

#[derive(Default)]
struct Shown {
    previews: Previews,
    keeps_progress: bool,
    /// A request may be on its way.
    painting: bool,
    /// The turn's end has taken the messages, so any later one is the painter's to remove.
    handed_over: bool,
}

impl Live {
    /// `None` where a message cannot be changed.
    pub(super) fn start(gateway: &Arc<Gateway>, turn: &Turn) -> Option<Self> {
        let link = gateway
            .link(&turn.envelope.origin.as_ref()?.address.platform)
            .filter(|link| link.adapter.capabilities().edits)?;
        let shared = Arc::new(Shared::default());
        if turn.resumed {
            shared.shown.lock().previews = gateway.store.previews(turn.id).unwrap_or_default();
        }
        let painter = Painter::new(gateway.clone(), link.clone(), turn, shared.clone())?;
        let secrets = gateway.secrets().clone();
        Some(Self { painter: gateway.tasks.spawn(painter.run()), shared, secrets })
    }

    pub(super) fn show(&self, event: Event) {
        self.shared.scene.lock().take(event, &self.secrets);
    }

    /// Stops, and returns once no edit is on its way, or has been given up.
    pub(super) fn stop(&mut self) {
        self.shared.over.cancel();
        let is_painting = self.shared.shown.lock().painting;
        if is_painting
            && Handle::current().block_on(tokio::time::timeout(LAST_STROKE_WAIT, &mut self.painter)).is_err()
        {
            // It could land after the final text.
            let previews = &mut self.shared.shown.lock().previews;
            previews.spoilt.extend(previews.draft.take());
        }
    }

    /// Has the turn's last parcel take the preview's place, and clear the rest away.
    pub(super) fn hand_over(self, turn: &Turn, parcels: &mut Vec<Parcel>) {
        let mut shown = self.shared.shown.lock();
        shown.handed_over = true;
        let Previews { draft, progress, spoilt } = std::mem::take(&mut shown.previews);
        let removes: Vec<_> = progress.filter(|_| !shown.keeps_progress).into_iter().chain(spoilt).collect();
        if parcels.is_empty() && (draft.is_some() || !removes.is_empty()) {
            parcels.extend(turn.envelope.reply(""));
        }
        if let Some(last) = parcels.last_mut() {
            (last.replaces, last.removes) = (draft.map(Replaces::Message), removes);
        }
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.shared.over.cancel();
    }
}

/// `/verbose`.
pub(super) fn command(store: &Store) -> Command {
    let store = store.clone();
    let run = move |call: &CommandCall| {
        let session = store.current_or_new_session(call.envelope, call.key)?.id;
        let detail = match (call.arguments.to_lowercase().as_str(), store.session_value(&session, DETAIL)?) {
            ("", Some(Detail::Off)) => Detail::New,
            ("", None | Some(Detail::New)) => Detail::All,
            ("", Some(Detail::All)) => Detail::Verbose,
            ("", Some(Detail::Verbose)) => Detail::Off,
            (name, _) => name.parse().map_err(|_| "Choose off, new, all or verbose.")?,
        };
        store.set_session_value(&session, DETAIL, &detail)?;
        Ok(Outcome::Say(format!("Tool progress in this conversation: {detail}.")))
    };
    Command::new("verbose", "Choose how much of my tool use you see", run)
        .usage("[off|new|all|verbose]")
        .role(Role::Guest)
        .timing(Timing::AtOnce)
}
