//! The tab in use: finding it, waiting for it, and telling what it shows.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use url::Url;

use super::events::{Seen, thrown};
use super::link::{BROWSER, Link};
use super::settings::Settings;
use super::snapshot::{Refs, View};
use super::{BrowserError, word};
use crate::config::Secrets;
use crate::domain::text;
use crate::tools::web::FetchError;

/// For a page's scripts to begin what an action sets off.
const REACTION: Duration = Duration::from_millis(250);

pub(super) struct Page {
    pub(super) link: Arc<Link>,
    pub(super) refs: Refs,
    pub(super) secrets: Secrets,
    /// Cookies of its own, within a browser that others use too.
    context: Option<Value>,
}

/// The tab in use, as it was when it was looked at.
pub(super) struct Current {
    pub(super) target: String,
    pub(super) session: String,
    pub(super) document: u64,
    pub(super) url: String,
    pub(super) title: String,
    /// The history entry before this one.
    pub(super) earlier: Option<Value>,
}

impl Drop for Page {
    fn drop(&mut self) {
        self.link.closed.cancel();
    }
}

impl Page {
    pub(super) fn new(link: Arc<Link>, secrets: Secrets) -> Self {
        Self { link, refs: Refs::default(), secrets, context: None }
    }

    pub(super) async fn begin(&mut self, apart: bool) -> Result<(), BrowserError> {
        self.link.call(BROWSER, "Target.setDiscoverTargets", json!({"discover": true})).await?;
        if apart {
            let terms = json!({"disposeOnDetach": true});
            let made = self.link.call(BROWSER, "Target.createBrowserContext", terms).await?;
            self.context = Some(made["browserContextId"].clone());
        }
        // The tab's process has then started, and has what it was told on being attached.
        self.evaluate(&self.current().await?, "0").await.map(drop)
    }

    /// Opens a tab if there is none.
    pub(super) async fn current(&self) -> Result<Current, BrowserError> {
        let mut attempts = 0;
        loop {
            if self.link.seen.borrow().tabs.is_empty() {
                let mut blank = json!({"url": "about:blank"});
                if let Some(context) = &self.context {
                    blank["browserContextId"] = context.clone();
                }
                let made = self.link.call(BROWSER, "Target.createTarget", blank).await?;
                self.link.change(|seen| seen.adopt(&self.link, word(&made["targetId"]), false));
            }
            self.link.until(|seen| seen.tabs.last().is_none_or(|tab| !tab.session.is_empty())).await?;
            match self.look().await {
                // It refuses in the moment between two documents.
                Err(BrowserError::Refused(_)) if attempts < 10 => sleep(REACTION).await,
                outcome => return outcome,
            }
            attempts += 1;
        }
    }

    async fn look(&self) -> Result<Current, BrowserError> {
        let tab = self
            .link
            .seen
            .borrow()
            .tabs
            .last()
            .map(|tab| (tab.target.clone(), tab.session.clone(), tab.document));
        let (target, session, document) = tab.ok_or_else(|| BrowserError::Refused("no tab".to_owned()))?;
        let history = self.link.call(&session, "Page.getNavigationHistory", json!({})).await?;
        let (entries, index) = (&history["entries"], history["currentIndex"].as_u64().unwrap_or(0) as usize);
        Ok(Current {
            target,
            session,
            document,
            url: word(&entries[index]["url"]).to_owned(),
            title: word(&entries[index]["title"]).to_owned(),
            earlier: index.checked_sub(1).and_then(|index| entries.get(index)).cloned(),
        })
    }

    /// The tab in use, unless it has come to show what `browser_navigate` would refuse. Every call that
    /// reads or acts begins here.
    pub(super) async fn allowed(&self, settings: &Settings) -> Result<Current, BrowserError> {
        let tab = self.current().await?;
        let refusal = match Url::parse(&tab.url) {
            Err(_) if tab.url.is_empty() => None,
            Ok(url) if matches!((url.scheme(), url.path()), ("about", "blank") | ("blob" | "data", _)) => {
                None
            }
            Ok(url) => settings.fetcher.check(&url).await.err(),
            Err(_) => Some(FetchError::BadUrl),
        };
        match refusal {
            None => Ok(tab),
            Some(refusal) => Err(BrowserError::Failed(format!(
                "the tab went to {}, which is not shown: {refusal}",
                self.line(&tab.url, 200)
            ))),
        }
    }

    /// Waits for what an action began, but leaves time to show a page that never finishes.
    pub(super) async fn settle(&self, settings: &Settings) -> Result<(), BrowserError> {
        let is_calm = |seen: &Seen| {
            !seen.downloads.are_under_way()
                && seen.tabs.last().is_none_or(|tab| !tab.loading && !tab.session.is_empty())
        };
        let calming = async {
            loop {
                sleep(REACTION).await;
                if is_calm(&self.link.seen.borrow()) {
                    return Ok::<(), BrowserError>(());
                }
                self.link.until(is_calm).await?;
            }
        };
        timeout(settings.patience / 3, calming).await.unwrap_or_else(|_| {
            self.link
                .change(|seen| seen.note("Still loading or downloading: look again with browser_snapshot."));
            Ok(())
        })
    }

    /// How most actions end.
    pub(super) async fn outcome(&mut self, settings: &Settings) -> Result<String, BrowserError> {
        self.settle(settings).await?;
        self.describe(settings, View::default()).await
    }

    pub(super) async fn describe(&mut self, settings: &Settings, view: View) -> Result<String, BrowserError> {
        let tab = self.allowed(settings).await?;
        let outline = self.snapshot(&tab, view).await?;
        Ok(format!("URL: {}\nTitle: {}\n\n{outline}", self.line(&tab.url, 500), self.line(&tab.title, 200)))
    }

    /// Returns the protocol's description of the value.
    pub(super) async fn evaluate(&self, tab: &Current, expression: &str) -> Result<Value, BrowserError> {
        let script = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        returned(self.link.call(&tab.session, "Runtime.evaluate", script).await?, self)
    }

    /// Masked before the cut, which could leave half of a secret unrecognised.
    pub(super) fn line(&self, text: &str, limit: usize) -> String {
        text::one_line(&self.secrets.mask(text), limit)
    }
}

/// What a script returned, or else what it threw.
pub(super) fn returned(answer: Value, page: &Page) -> Result<Value, BrowserError> {
    match answer.get("exceptionDetails") {
        Some(details) => Err(BrowserError::Failed(page.line(&thrown(details), 1000))),
        None => Ok(answer["result"].clone()),
    }
}
