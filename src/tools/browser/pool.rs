//! The running browsers, one for each scope. A reload keeps them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use url::Url;

use super::chromium::Chromium;
use super::link::BROWSER;
use super::page::Page;
use super::requests::Requests;
use super::settings::Settings;
use super::{BrowserError, attach};
use crate::domain::Scope;

const LONGEST_START: Duration = Duration::from_secs(60);

type Slot = Arc<tokio::sync::Mutex<Option<Browser>>>;

#[derive(Default)]
pub(crate) struct Browsers {
    seats: Mutex<HashMap<Scope, Seat>>,
    /// Each running browser holds a clone.
    tickets: Arc<()>,
}

#[derive(Default)]
struct Seat {
    slot: Slot,
    /// What `/browser connect` named.
    endpoint: Option<Url>,
}

struct Browser {
    page: Page,
    /// None for an attached one.
    process: Option<Chromium>,
    settings: Arc<Settings>,
    /// Calls off the closing that the last call planned.
    closing: Option<DropGuard>,
    _ticket: Arc<()>,
}

/// Whose browser a call needs, and on what terms.
pub(super) struct Visit<'a> {
    pub(super) settings: &'a Arc<Settings>,
    pub(super) scope: &'a Scope,
    /// The turn's. It also closes the browser after the call has returned.
    pub(super) cancel: &'a CancellationToken,
    pub(super) may_start: bool,
}

impl Browsers {
    pub(super) async fn with<T>(
        &self,
        visit: Visit<'_>,
        work: impl AsyncFnOnce(&mut Page, &Settings) -> Result<T, BrowserError>,
    ) -> Result<T, BrowserError> {
        let (Visit { settings, cancel, .. }, slot) = (&visit, self.slot(visit.scope));
        let mut held = cancel.run_until_cancelled(slot.lock()).await.ok_or(BrowserError::Stopped)?;
        let is_spent =
            |old: &mut Browser| old.page.link.closed.is_cancelled() || !settings.can_keep(&old.settings);
        if let Some(old) = held.take_if(is_spent) {
            old.close().await;
        }
        let mut browser = match held.take() {
            Some(browser) => browser,
            None if visit.may_start => {
                let start = timeout(LONGEST_START, self.start(settings, visit.scope));
                let started = cancel.run_until_cancelled(start).await.ok_or(BrowserError::Stopped)?;
                started.map_err(|_| BrowserError::Start("it does not answer".to_owned()))??
            }
            None => return Err(BrowserError::NotOpen),
        };
        let outcome = match cancel
            .run_until_cancelled(timeout(settings.patience, work(&mut browser.page, settings)))
            .await
        {
            Some(Ok(outcome)) => outcome,
            Some(Err(_)) => Err(BrowserError::Hung(settings.patience.as_secs())),
            None => Err(BrowserError::Stopped),
        };
        if matches!(outcome, Err(BrowserError::Hung(_) | BrowserError::Stopped | BrowserError::Gone)) {
            browser.close().await;
        } else {
            browser.plan_closing(slot.clone(), settings.idle, (*cancel).clone());
            *held = Some(browser);
        }
        outcome
    }

    async fn start(&self, settings: &Arc<Settings>, scope: &Scope) -> Result<Browser, BrowserError> {
        let ticket = self.tickets.clone();
        if self.running() > settings.most_running {
            return Err(BrowserError::Start(format!(
                "other chats are using all {} that browser.max_running allows. Try again in a few minutes",
                settings.most_running
            )));
        }
        let (process, link) = match self.endpoint(settings, scope) {
            Some(endpoint) => (None, attach::connect(&endpoint, settings.fetcher.secrets.clone()).await?),
            None => Chromium::start(settings, scope).await.map(|(process, link)| (Some(process), link))?,
        };
        if process.is_none() {
            Requests::check_all(link.clone(), settings.fetcher.clone());
        }
        // A group does not get the logins of the owner's own browser.
        let apart = process.is_none() && *scope != Scope::owner();
        let page = Page::new(link, settings.fetcher.secrets.clone());
        let mut browser =
            Browser { page, process, settings: settings.clone(), closing: None, _ticket: ticket };
        match browser.page.begin(apart).await {
            Ok(()) => Ok(browser),
            Err(error) => {
                let complaint = browser.close().await;
                Err(BrowserError::Start(if complaint.is_empty() { error.to_string() } else { complaint }))
            }
        }
    }

    pub(super) fn running(&self) -> usize {
        Arc::strong_count(&self.tickets) - 1
    }

    /// One that stays locked is at work.
    pub(super) async fn is_open(&self, scope: &Scope) -> bool {
        let slot = self.slot(scope);
        !timeout(Duration::from_secs(2), slot.lock()).await.is_ok_and(|held| held.is_none())
    }

    pub(super) fn any_attached(&self) -> bool {
        self.seats.lock().values().any(|seat| seat.endpoint.is_some())
    }

    pub(super) fn endpoint(&self, settings: &Settings, scope: &Scope) -> Option<Url> {
        self.seats
            .lock()
            .get(scope)
            .and_then(|seat| seat.endpoint.clone())
            .or_else(|| settings.endpoint.clone())
    }

    /// Closes the scope's browser. Its next one is the one at `endpoint`, or else as the settings say.
    pub(super) async fn switch(&self, scope: &Scope, endpoint: Option<Url>) {
        let slot = self.slot(scope);
        let mut held = slot.lock().await;
        self.seats.lock().entry(scope.clone()).or_default().endpoint = endpoint;
        if let Some(browser) = held.take() {
            browser.close().await;
        }
    }

    /// Before a scope's files are erased.
    pub(crate) async fn dismiss(&self, whose: &str) {
        let scope = self.seats.lock().keys().find(|scope| scope.as_str() == whose).cloned();
        if let Some(scope) = scope {
            timeout(Duration::from_secs(10), self.switch(&scope, None)).await.ok();
            self.seats.lock().remove(&scope);
        }
    }

    /// Forgets the seats that nobody uses. A call holds its slot, and so does an open browser's planned closing.
    fn slot(&self, scope: &Scope) -> Slot {
        let mut seats = self.seats.lock();
        seats.retain(|_, seat| seat.endpoint.is_some() || Arc::strong_count(&seat.slot) > 1);
        seats.entry(scope.clone()).or_default().slot.clone()
    }
}

impl Browser {
    fn plan_closing(&mut self, slot: Slot, idle: Duration, stop: CancellationToken) {
        let (called_off, gone) = (CancellationToken::new(), self.page.link.closed.clone());
        self.closing = Some(called_off.clone().drop_guard());
        tokio::spawn(async move {
            tokio::select! {
                () = called_off.cancelled() => return,
                () = sleep(idle) => {}
                () = stop.cancelled() => {}
                () = gone.cancelled() => {}
            }
            let mut held = slot.lock().await;
            if let Some(browser) = held.take_if(|_| !called_off.is_cancelled()) {
                browser.close().await;
            }
        });
    }

    /// Of an attached one, only our tabs close. Returns its last complaint.
    async fn close(self) -> String {
        let link = &self.page.link;
        if let Some(process) = self.process {
            return process.end(link).await;
        }
        let tabs: Vec<String> = link.seen.borrow().tabs.iter().map(|tab| tab.target.clone()).collect();
        let closing: Vec<_> = tabs
            .iter()
            .map(|tab| link.call(BROWSER, "Target.closeTarget", json!({"targetId": tab})))
            .collect();
        timeout(Duration::from_secs(3), futures_util::future::join_all(closing)).await.ok();
        String::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_scopes_that_work_or_are_attached_keep_a_seat() {
        let (browsers, attached, working) = (Browsers::default(), Scope::owner(), Scope::batch(0, "work"));
        browsers.switch(&attached, "ws://browser.test".parse().ok()).await;
        let slot = browsers.slot(&working);

        for prompt in 0..100 {
            assert!(!browsers.is_open(&Scope::batch(1, prompt)).await);
        }

        assert!(Arc::ptr_eq(&slot, &browsers.slot(&working)) && browsers.any_attached());
        assert_eq!(browsers.seats.lock().len(), 2);
    }
}
