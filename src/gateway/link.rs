//! One platform: its settings, and the supervisor that keeps its connection up.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use chrono::Utc;
use futures_util::FutureExt;
use petasos_adapter::{Adapter, Connector, LinkError, MenuEntry, Platform, SendError, UserId};

use super::admission::Admission;
use super::connection::{Connection, State};
use super::fingerprint::{Fingerprint, Witness};
use super::manners::Manners;
use super::{Gateway, Latest, live};
use crate::config::Config;
use crate::conversation::BusyMode;
use crate::domain::{Backoff, Parcel, platforms, text};

/// Refused credentials rarely heal, and some platforms punish those who keep trying.
const RETRY_REJECTED_AFTER: Duration = Duration::from_secs(5 * 60);
pub(super) const LONGEST_HOLD: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Link {
    pub(super) platform: Platform,
    pub(super) connector: Connector,
    pub(super) adapter: Arc<dyn Adapter>,
    pub(super) account: String,
    pub(super) manners: Manners,
    pub(super) live: live::Settings,
    pub(super) busy_mode: BusyMode,
    pub(super) connection: Arc<Connection>,
    fingerprint: Fingerprint,
}

impl Link {
    /// `None` for a platform that has no credentials, or is turned off. An adapter among `running` is
    /// taken over if its settings are the same.
    pub(super) fn configure(
        config: &Config,
        connector: &Connector,
        running: &[Arc<Self>],
    ) -> Option<Arc<Self>> {
        let name = connector.name;
        let section = config.platform(name);
        let enabled = section.get("enabled", None).unwrap_or(true);
        let (manners, live) =
            (Manners::from_config(&section, connector), live::Settings::from_config(config, name));
        let busy_mode = config
            .choice(&format!("display.platforms.{name}.busy_input_mode"))
            .or(config.choice("display.busy_input_mode"));
        let witness = Witness::new(&section);
        let adapter = (connector.configure)(&witness).filter(|_| enabled)?;
        let (platform, fingerprint) = (Platform::new(name), witness.fingerprint());
        let (adapter, connection) =
            match running.iter().find(|link| link.platform == platform && link.fingerprint == fingerprint) {
                Some(link) => (link.adapter.clone(), link.connection.clone()),
                None => (adapter, Arc::new(Connection::new(platform.clone()))),
            };
        Some(Arc::new(Self {
            platform,
            connector: *connector,
            account: format!("{name}:{}", adapter.account()),
            adapter,
            manners,
            live,
            busy_mode: busy_mode.unwrap_or(BusyMode::Steer),
            connection,
            fingerprint,
        }))
    }

    /// Receives until the connection is retired.
    pub(super) async fn supervise(self: Arc<Self>, latest: Latest) {
        self.connection.retired.run_until_cancelled(self.receive(latest)).await;
    }

    /// Neither an error nor a panic here reaches another platform.
    async fn receive(self: &Arc<Self>, latest: Latest) {
        let intake = Arc::new(Admission { latest, link: self.clone() });
        let mut backoff = Backoff::default();
        loop {
            let error = match AssertUnwindSafe(self.adapter.receive(intake.clone())).catch_unwind().await {
                Ok(Err(error)) => error,
                Err(_) => LinkError::Interrupted("the adapter hit an internal error".to_owned()),
            };
            // A poll works while the store fails, or between a rival's polls: neither is health.
            if self.connection.state() == State::Connected && matches!(error, LinkError::Interrupted(_)) {
                backoff = Backoff::default();
            }
            let problem = error.to_string();
            let (state, wait) = match error {
                LinkError::Rejected(_) => (State::Rejected, RETRY_REJECTED_AFTER),
                LinkError::RateLimited(wait) => (State::Down, wait.min(LONGEST_HOLD).max(backoff.wait())),
                LinkError::Interrupted(_) | LinkError::Conflict(_) | LinkError::NotStored(_) => {
                    (State::Down, backoff.wait())
                }
            };
            self.fail(state, problem);
            tokio::time::sleep(wait).await;
        }
    }

    pub(super) fn connected(self: &Arc<Self>, gateway: &Gateway) {
        if self.connection.enter(State::Connected, None) {
            tracing::info!("{}: connected", self.platform);
        }
        if !self.connection.menu_published.swap(true, Ordering::Relaxed) {
            let publishing = self.clone().keep_menu(gateway.latest.clone());
            gateway.in_background(
                self.connection.retired.clone().run_until_cancelled_owned(publishing).map(drop),
            );
        }
    }

    pub(super) async fn publish_menu(&self, entries: Vec<MenuEntry>) {
        let mut backoff = Backoff::new(Duration::from_secs(1), RETRY_REJECTED_AFTER);
        while let Err(error) = self.adapter.publish_menu(&entries).await {
            tracing::warn!("{}: could not publish the command menu: {error}", self.platform);
            match error {
                SendError::RateLimited(wait) => {
                    tokio::time::sleep(wait.min(LONGEST_HOLD).max(backoff.wait())).await
                }
                SendError::NotSent(_) | SendError::Unconfirmed(_) => tokio::time::sleep(backoff.wait()).await,
                SendError::Refused(_) | SendError::Unauthorized(_) | SendError::Moved(_) => return,
            }
        }
    }

    /// Holds all sends until the connection proves itself again.
    pub(super) fn reject(&self, problem: String) {
        self.fail(State::Rejected, problem);
    }

    fn fail(&self, state: State, problem: String) {
        let problem = self.without_private_ids(problem);
        if self.connection.enter(state, Some(problem.clone())) {
            tracing::warn!("{}: {problem}", self.platform);
        }
        self.note_error(problem);
    }

    pub(super) fn note_error(&self, problem: String) {
        self.connection.note_error(self.without_private_ids(problem));
    }

    pub(super) fn without_private_ids(&self, problem: String) -> String {
        if self.connector.private_ids { platforms::hide_ids(&problem).into_owned() } else { problem }
    }

    /// Whether only events come from it, so that nobody can answer a question.
    pub(super) fn is_unattended(&self) -> bool {
        self.connector.admission == petasos_adapter::Admission::Events
    }

    /// Leaves a passing notice unsaid where each message counts, and words the buttons where there are none.
    pub(super) fn fit(&self, parcel: &mut Parcel) {
        if parcel.quiet && parcel.files.is_empty() && platforms::is_sparing(&self.connector) {
            parcel.markdown.clear();
        }
        if self.adapter.capabilities().buttons {
            return;
        }
        // A question says itself how to answer it in words.
        let is_answer =
            |data: &str| ["/approve ", "/deny ", "/answer "].iter().any(|it| data.starts_with(it));
        let choices: String = (std::mem::take(&mut parcel.buttons).into_iter().flatten())
            .filter(|button| !is_answer(&button.data) && !self.is_unattended())
            .map(|button| format!("\n- {}: {}", text::literal(&button.label), text::literal(&button.data)))
            .collect();
        if !choices.is_empty() {
            parcel.markdown.push_str(&format!("\n\nYou can send:\n{choices}"));
        }
    }

    pub(super) fn is_rejected(&self) -> bool {
        self.connection.state() == State::Rejected
    }

    /// Tells an operator who mistyped an allowlist why nothing happens, at most once a minute.
    pub(super) fn note_stranger(&self, user: &UserId, fate: &str) {
        let minute = Utc::now().timestamp() / 60;
        if self.connection.stranger_logged_at.swap(minute, Ordering::Relaxed) != minute {
            tracing::info!("{}: user {user} is on no allowlist, and {fate}", self.platform);
        }
    }

    pub(super) fn describe(&self, with_errors: bool) -> String {
        let report = self.connection.report();
        let state = if report.state.is_down() { State::Down } else { report.state };
        let detail = report.problem.map(|problem| format!(": {problem}")).or_else(|| {
            let ago = text::span(Utc::now() - report.last_error_at?);
            Some(format!("; last error, {ago} ago: {}", report.last_error?))
        });
        format!("{}: {state}{}", self.platform, detail.filter(|_| with_errors).unwrap_or_default())
    }
}
