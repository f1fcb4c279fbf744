//! What the browser reports unasked: tabs, loading, dialogs, downloads and the console.

use std::collections::{HashMap, VecDeque};

use petasos_adapter::http::items;
use serde_json::{Value, json};

use super::downloads::Downloads;
use super::link::{BROWSER, Link};
use super::requests::Requests;
use super::word;
use crate::config::Secrets;
use crate::domain::text;

const MOST_TABS: usize = 10;
const MOST_NOTES: usize = 10;
const MOST_CONSOLE_LINES: usize = 100;

pub(super) struct Tab {
    pub(super) target: String,
    /// Empty until it is attached.
    pub(super) session: String,
    pub(super) loading: bool,
    /// Counts the documents that it has shown.
    pub(super) document: u64,
}

#[derive(Default)]
pub(super) struct Seen {
    /// Ours, and those that they opened. The last one is in use.
    pub(super) tabs: Vec<Tab>,
    /// The session of each frame that runs in a process of its own.
    pub(super) frames: HashMap<String, String>,
    console: VecDeque<String>,
    /// Lines that made room for later ones, since the console was last cleared.
    console_lost: usize,
    /// For the next result.
    pub(super) notes: Vec<String>,
    pub(super) downloads: Downloads,
    pub(super) accepts_dialogs: bool,
    /// Only for an attached browser.
    pub(super) requests: Option<Requests>,
    secrets: Secrets,
}

impl Seen {
    pub(super) fn new(secrets: Secrets) -> Self {
        Self { secrets, ..Self::default() }
    }

    pub(super) fn has_session(&self, session: &str) -> bool {
        self.tabs.iter().map(|tab| &tab.session).chain(self.frames.values()).any(|known| known == session)
    }

    pub(super) fn adopt(&mut self, link: &Link, target: &str, loading: bool) {
        self.tabs.push(Tab { target: target.to_owned(), session: String::new(), loading, document: 0 });
        link.tell(BROWSER, "Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        if self.tabs.len() > MOST_TABS {
            link.tell(BROWSER, "Target.closeTarget", json!({"targetId": self.tabs.remove(0).target}));
            self.note(&format!("The oldest tab was closed, since only {MOST_TABS} stay open."));
        }
    }

    pub(super) fn note(&mut self, note: &str) {
        let note = self.line(note);
        if self.notes.len() < MOST_NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(super) fn log(&mut self, level: &str, message: &str) {
        let line = self.line(&format!("{level}: {message}"));
        self.console.push_back(line);
        self.console_lost +=
            self.console.drain(..self.console.len().saturating_sub(MOST_CONSOLE_LINES)).len();
    }

    pub(super) fn read_console(&mut self, clear: bool) -> Vec<String> {
        let lost = (self.console_lost > 0).then(|| {
            format!(
                "[Only the last {MOST_CONSOLE_LINES} lines are kept. Earlier ones: {}.]",
                self.console_lost
            )
        });
        let lines = lost.into_iter().chain(self.console.iter().cloned()).collect();
        if clear {
            (self.console, self.console_lost) = Default::default();
        }
        lines
    }

    /// Masked before the cut, which could leave half of a secret unrecognised.
    fn line(&self, text: &str) -> String {
        text::one_line(&self.secrets.mask(text), 300)
    }

    pub(super) fn take_in(&mut self, link: &Link, session: &str, event: &str, about: &Value) {
        let info = &about["targetInfo"];
        match event {
            "Target.targetCreated" if info["type"] == "page" && self.tab(&info["openerId"]).is_some() => {
                self.adopt(link, word(&info["targetId"]), true);
                self.note("A new tab opened, and is now in use. browser_back closes it.");
            }
            "Target.attachedToTarget" => {
                self.attached(link, info, word(&about["sessionId"]));
                if about["waitingForDebugger"] == true {
                    link.tell(word(&about["sessionId"]), "Runtime.runIfWaitingForDebugger", json!({}));
                }
            }
            "Fetch.requestPaused" => {
                if let Some(requests) = &self.requests {
                    requests.take_in(link, session, about);
                }
            }
            "Target.detachedFromTarget" => {
                self.frames.retain(|_, session| *session != about["sessionId"]);
                self.tabs.retain(|tab| tab.session != about["sessionId"]);
            }
            "Target.targetDestroyed" => self.tabs.retain(|tab| tab.target != about["targetId"]),
            "Target.targetCrashed" if self.tab(&about["targetId"]).is_some() => link.closed.cancel(),
            "Page.frameStartedLoading" | "Page.frameStoppedLoading" => {
                if let Some(tab) = self.tab(&about["frameId"]) {
                    tab.loading = event == "Page.frameStartedLoading";
                }
            }
            "Page.lifecycleEvent" if about["name"] == "load" => {
                if let Some(tab) = self.tab(&about["frameId"]) {
                    tab.loading = false;
                }
            }
            "Page.frameNavigated" => {
                if let Some(tab) = self.tab(&about["frame"]["id"]) {
                    tab.document += 1;
                }
            }
            "Page.javascriptDialogOpening" => self.answer_dialog(link, session, about),
            "Page.fileChooserOpened" => self.note("The page asks for a file, and the browser cannot upload."),
            "Browser.downloadWillBegin" | "Browser.downloadProgress" => {
                if let Some(note) = self.downloads.take_in(link, about) {
                    self.note(&note);
                }
            }
            "Runtime.consoleAPICalled" => {
                let parts: Vec<String> = items(&about["args"]).iter().map(shown).collect();
                self.log(word(&about["type"]), &parts.join(" "));
            }
            "Runtime.exceptionThrown" => self.log("uncaught", &thrown(&about["exceptionDetails"])),
            "Log.entryAdded" => {
                let entry = &about["entry"];
                self.log(word(&entry["level"]), &format!("{} {}", word(&entry["text"]), word(&entry["url"])));
            }
            _ => {}
        }
    }

    /// A tab's top frame has the tab's own id.
    fn tab(&mut self, id: &Value) -> Option<&mut Tab> {
        self.tabs.iter_mut().find(|tab| tab.target == *id)
    }

    fn attached(&mut self, link: &Link, info: &Value, session: &str) {
        if let Some(tab) = self.tab(&info["targetId"]) {
            tab.session = session.to_owned();
        } else if info["type"] == "iframe" {
            self.frames.insert(word(&info["targetId"]).to_owned(), session.to_owned());
        } else {
            return;
        }
        for method in ["Page.enable", "Runtime.enable", "Log.enable"] {
            link.tell(session, method, json!({}));
        }
        link.tell(session, "Page.setInterceptFileChooserDialog", json!({"enabled": true}));
        // A tab that a page opened may have loaded already, and these events are told afterwards too.
        if self.tab(&info["targetId"]).is_some_and(|tab| tab.loading) {
            link.tell(session, "Page.setLifecycleEventsEnabled", json!({"enabled": true}));
        }
        let frames = if self.requests.is_some() {
            link.tell(session, "Fetch.enable", json!({"patterns": [{"urlPattern": "http*"}]}));
            // A frame waits until its requests are held too. Workers then wait as well, so none is filtered out.
            json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true})
        } else {
            json!({"autoAttach": true, "waitForDebuggerOnStart": false, "flatten": true,
                "filter": [{"type": "iframe"}]})
        };
        link.tell(session, "Target.setAutoAttach", frames);
    }

    /// At once, since a page stands still while its dialog is open.
    fn answer_dialog(&mut self, link: &Link, session: &str, dialog: &Value) {
        let kind = word(&dialog["type"]);
        let accept = self.accepts_dialogs || matches!(kind, "alert" | "beforeunload");
        let answer = json!({"accept": accept, "promptText": word(&dialog["defaultPrompt"])});
        link.tell(session, "Page.handleJavaScriptDialog", answer);
        let outcome = if accept { "accepted" } else { "dismissed (browser_click has accept_dialog)" };
        self.note(&format!("A dialog ({kind}) was {outcome}: {}", word(&dialog["message"])));
    }
}

/// A JavaScript value as text.
pub(super) fn shown(object: &Value) -> String {
    match object.get("value").or(object.get("description")).unwrap_or(&object["type"]) {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub(super) fn thrown(details: &Value) -> String {
    details.get("exception").map_or_else(|| word(&details["text"]).to_owned(), shown)
}
