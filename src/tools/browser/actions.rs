//! What the model does on a page.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use petasos_adapter::http::items;
use serde_json::{Value, json};
use url::Url;

use super::events::shown;
use super::link::BROWSER;
use super::page::{Current, Page, returned};
use super::settings::Settings;
use super::snapshot::Element;
use super::{BrowserError, keys, word};
use crate::domain::text;

/// Sets what takes no typing, and selects the text of what does. Returns whether to type.
const PREPARE: &str = r#"function (text) {
    if (this.disabled || this.readOnly) throw "that field is disabled or read-only";
    const changed = () => ["input", "change"].forEach((name) => this.dispatchEvent(new Event(name, {bubbles: true})));
    if (this.localName === "select") {
        const is = (name) => name.trim().toLowerCase() === text.trim().toLowerCase();
        const option = [...this.options].find((it) => is(it.label)) ?? [...this.options].find((it) => is(it.value));
        if (!option) throw "there is no such option";
        option.selected = true;
        return changed(), false;
    }
    if (this.localName === "input" && /^(date|time|datetime-local|month|week|range|color)$/.test(this.type)) {
        Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value").set.call(this, text);
        if (text && !this.value) throw "write that as in ISO 8601, such as 2030-01-31 or 14:30";
        return changed(), false;
    }
    if (!this.matches(":read-write")) throw "that is not a field";
    this.focus();
    this.select ? this.select() : this.ownerDocument.getSelection().selectAllChildren(this);
    return true;
}"#;
/// A drop-down's options are not on the page, so they are chosen. Returns "chosen", or what is in the way.
const AIM: &str = r#"function () {
    const list = this.localName === "option" && this.closest("select");
    if (list && !this.disabled && !list.disabled) {
        this.selected = !list.multiple || !this.selected;
        ["input", "change"].forEach((name) => list.dispatchEvent(new Event(name, {bubbles: true})));
        return "chosen";
    }
    this.scrollIntoView({block: "center", inline: "center", behavior: "instant"});
    const box = this.getClientRects()[0];
    const top = box && this.getRootNode().elementFromPoint?.(box.x + box.width / 2, box.y + box.height / 2);
    const hit = !top || this.contains(top) || top.closest("label")?.control === this;
    return hit ? "" : `<${top.localName}> ${top.innerText ?? ""}`;
}"#;
const IMAGES: &str = r#"[...document.images].filter((it) => /^https?:/.test(it.currentSrc || it.src)).slice(0, 100)
    .map((it) => `${it.currentSrc || it.src} ${it.naturalWidth}x${it.naturalHeight} ${it.alt}`)"#;
const POSITION: &str =
    "`${Math.round(scrollY)} of ${Math.max(0, document.documentElement.scrollHeight - innerHeight)}`";
/// For a scroll or a change of focus to reach the process that decides where input goes.
const REDRAW: Duration = Duration::from_millis(100);

type Said = Result<String, BrowserError>;

impl Page {
    pub(super) async fn navigate(&mut self, url: &Url, settings: &Settings) -> Said {
        let tab = self.current().await?;
        let answer = self.link.call(&tab.session, "Page.navigate", json!({"url": url.as_str()})).await?;
        match word(&answer["errorText"]) {
            // A download ends so, and leaves the page as it was.
            "" | "net::ERR_ABORTED" => self.outcome(settings).await,
            error => Err(BrowserError::Failed(format!("the page did not load: {error}"))),
        }
    }

    pub(super) async fn back(&mut self, settings: &Settings) -> Said {
        let tab = self.current().await?;
        let is_the_only_tab = self.link.seen.borrow().tabs.len() < 2;
        match tab.earlier.filter(|entry| word(&entry["url"]).starts_with("http")) {
            Some(entry) => {
                self.link
                    .call(&tab.session, "Page.navigateToHistoryEntry", json!({"entryId": entry["id"]}))
                    .await?;
            }
            None if is_the_only_tab => {
                return Err(BrowserError::Failed("there is no earlier page".to_owned()));
            }
            None => {
                self.link.call(BROWSER, "Target.closeTarget", json!({"targetId": tab.target})).await?;
                self.link.change(|seen| seen.tabs.retain(|open| open.target != tab.target));
                self.link.call(&self.current().await?.session, "Page.bringToFront", json!({})).await?;
            }
        }
        self.outcome(settings).await
    }

    pub(super) async fn click(&mut self, reference: &str, settings: &Settings) -> Said {
        let tab = self.allowed(settings).await?;
        let element = self.refs.find(reference, &tab)?;
        let aim = self.apply(&element, AIM, "").await?;
        match word(&aim) {
            "chosen" => return self.outcome(settings).await,
            "" => {}
            cover => {
                self.link.change(|seen| seen.note(&format!("The click landed on what covers it: {cover}")))
            }
        }
        tokio::time::sleep(REDRAW).await;
        let (x, y) = self.middle_of(&element).await?;
        let events = [("mouseMoved", "none"), ("mousePressed", "left"), ("mouseReleased", "left")]
            .map(|(kind, button)| json!({"type": kind, "x": x, "y": y, "button": button, "clickCount": 1}));
        self.input(&tab, "Input.dispatchMouseEvent", events.into()).await?;
        self.outcome(settings).await
    }

    pub(super) async fn fill(&mut self, reference: &str, text: &str, settings: &Settings) -> Said {
        let tab = self.allowed(settings).await?;
        let element = self.refs.find(reference, &tab)?;
        if self.apply(&element, PREPARE, text).await? == true {
            tokio::time::sleep(REDRAW).await;
            match keys::stroke("Delete").filter(|_| text.is_empty()) {
                Some(delete) => self.input(&tab, "Input.dispatchKeyEvent", delete.into()).await?,
                None => self.input(&tab, "Input.insertText", vec![json!({"text": text})]).await?,
            }
        }
        self.settle(settings).await?;
        Ok("Filled in.".to_owned())
    }

    pub(super) async fn press(&mut self, stroke: [Value; 2], settings: &Settings) -> Said {
        self.input(&self.allowed(settings).await?, "Input.dispatchKeyEvent", stroke.into()).await?;
        self.outcome(settings).await
    }

    /// With the wheel, since many pages scroll a part of themselves.
    pub(super) async fn scroll(&mut self, sign: f64, settings: &Settings) -> Said {
        let tab = self.allowed(settings).await?;
        let size = self.evaluate(&tab, "[innerWidth, innerHeight]").await?;
        let [width, height] = [0, 1].map(|side| size["value"][side].as_f64().unwrap_or(600.0));
        let wheel = json!({"type": "mouseWheel", "x": width / 2.0, "y": height / 2.0, "deltaX": 0,
            "deltaY": sign * height * 0.8});
        self.input(&tab, "Input.dispatchMouseEvent", vec![wheel]).await?;
        self.settle(settings).await?;
        Ok(format!("The page is at {} pixels.", self.line(&shown(&self.evaluate(&tab, POSITION).await?), 40)))
    }

    pub(super) async fn images(&mut self, settings: &Settings) -> Said {
        let found = self.evaluate(&self.allowed(settings).await?, IMAGES).await?;
        let lines = items(&found["value"]).iter().take(100).map(|it| self.line(word(it), 1000));
        let lines = lines.collect::<Vec<_>>().join("\n");
        Ok(if lines.is_empty() { "The page has no images.".to_owned() } else { lines })
    }

    pub(super) async fn run(&mut self, expression: &str, settings: &Settings) -> Said {
        let value = shown(&self.evaluate(&self.allowed(settings).await?, expression).await?);
        let value = text::shorten(&self.secrets.mask(&value), 100_000).into_owned();
        self.settle(settings).await?;
        Ok(if value.is_empty() { "\"\"".to_owned() } else { value })
    }

    pub(super) async fn console(&mut self, clear: bool, settings: &Settings) -> Said {
        self.allowed(settings).await?;
        let lines = self.link.change(|seen| seen.read_console(clear));
        Ok(if lines.is_empty() { "The console is empty.".to_owned() } else { lines.join("\n") })
    }

    /// A PNG of what the window shows.
    pub(super) async fn screenshot(&mut self, settings: &Settings) -> Result<Vec<u8>, BrowserError> {
        let tab = self.allowed(settings).await?;
        let shot = self.link.call(&tab.session, "Page.captureScreenshot", json!({"format": "png"})).await?;
        BASE64_STANDARD.decode(word(&shot["data"])).map_err(|error| BrowserError::Refused(error.to_string()))
    }

    async fn input(&self, tab: &Current, method: &str, events: Vec<Value>) -> Result<(), BrowserError> {
        for event in events {
            match self.link.call(&tab.session, method, event).await {
                // The input may be what closed the tab.
                Err(BrowserError::Refused(_)) if !self.link.seen.borrow().has_session(&tab.session) => break,
                outcome => outcome?,
            };
        }
        Ok(())
    }

    async fn apply(&self, element: &Element, function: &str, text: &str) -> Result<Value, BrowserError> {
        let found = self.about(element, "DOM.resolveNode").await?;
        let call = json!({"objectId": found["object"]["objectId"], "functionDeclaration": function,
            "arguments": [{"value": text}], "returnByValue": true});
        let answer = self.link.call(&element.session, "Runtime.callFunctionOn", call).await?;
        Ok(returned(answer, self)?["value"].clone())
    }

    /// In the tab's window. Of a link that wraps, the middle of its first line.
    async fn middle_of(&self, element: &Element) -> Result<(f64, f64), BrowserError> {
        let quads = self.about(element, "DOM.getContentQuads").await?;
        let corner = |index: usize| quads["quads"][0][index].as_f64().ok_or_else(out_of_reach);
        let (mut x, mut y) = ((corner(0)? + corner(4)?) / 2.0, (corner(1)? + corner(5)?) / 2.0);
        let mut inner = element;
        while let Some(frame) = inner.frame.as_deref() {
            let model = self.about(frame, "DOM.getBoxModel").await?;
            x += model["model"]["content"][0].as_f64().unwrap_or_default();
            y += model["model"]["content"][1].as_f64().unwrap_or_default();
            inner = frame;
        }
        Ok((x, y))
    }

    async fn about(&self, element: &Element, method: &str) -> Result<Value, BrowserError> {
        match self.link.call(&element.session, method, json!({"backendNodeId": element.node})).await {
            Err(BrowserError::Refused(_)) => Err(out_of_reach()),
            outcome => outcome,
        }
    }
}

fn out_of_reach() -> BrowserError {
    BrowserError::Failed("that element is gone or hidden. Take a new browser_snapshot".to_owned())
}
