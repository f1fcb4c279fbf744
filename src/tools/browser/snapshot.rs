//! A page as the model reads it: an outline of its accessibility tree, with a ref on each control.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::page::{Current, Page};
use super::{BrowserError, word};

const CONTROLS: &str = "button link textbox searchbox checkbox radio combobox listbox option menuitem \
    menuitemcheckbox menuitemradio slider spinbutton switch tab treeitem DisclosureTriangle ColorWell Date \
    DateTime InputTime";
const LANDMARKS: &str =
    "heading dialog alertdialog alert form navigation main row Iframe IframePresentational";
const STATES: &str = "checked pressed selected expanded disabled required focused";
const MOST_FRAMES: usize = 20;
const MOST_REFS: usize = 50_000;
const LONGEST_LINE: usize = 2000;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(super) struct View {
    full: bool,
    /// Lines to skip.
    offset: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Element {
    pub(super) session: String,
    pub(super) node: u64,
    /// The `iframe` in another process that holds it, from whose corner its place is measured.
    pub(super) frame: Option<Box<Element>>,
}

/// No number is used twice, so a ref from an earlier page cannot hit something else.
#[derive(Default)]
pub(super) struct Refs {
    numbers: HashMap<Element, u64>,
    last: u64,
    /// The tab and the document that they belong to.
    of: (String, u64),
}

impl Refs {
    fn number(&mut self, element: Element) -> u64 {
        *self.numbers.entry(element).or_insert_with(|| {
            self.last += 1;
            self.last
        })
    }

    fn are_of(&self, tab: &Current) -> bool {
        (&self.of.0, self.of.1) == (&tab.target, tab.document)
    }

    pub(super) fn find(&self, written: &str, tab: &Current) -> Result<Element, BrowserError> {
        let number = written.trim_matches(|c: char| !c.is_ascii_digit()).parse::<u64>().ok();
        let found =
            self.numbers.iter().find(|(_, known)| Some(**known) == number).filter(|_| self.are_of(tab));
        found.map(|(element, _)| element.clone()).ok_or_else(|| {
            BrowserError::Failed("this page has no such ref. Take one from a new browser_snapshot".to_owned())
        })
    }
}

#[derive(Deserialize)]
struct Tree {
    nodes: Vec<Node>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Node {
    node_id: String,
    ignored: bool,
    role: Held,
    name: Held,
    value: Held,
    properties: Vec<Property>,
    child_ids: Vec<String>,
    #[serde(rename = "backendDOMNodeId")]
    element: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Held {
    value: Value,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    value: Held,
}

impl Node {
    fn is_among(&self, roles: &str) -> bool {
        roles.split(' ').any(|role| self.role.value == role)
    }

    fn property(&self, name: &str) -> &Value {
        self.properties.iter().find(|it| it.name == name).map_or(&Value::Null, |it| &it.value.value)
    }

    fn is_control(&self) -> bool {
        self.is_among(CONTROLS) || *self.property("focusable") == true && !self.is_among("RootWebArea Iframe")
    }
}

/// One frame's tree, part of the way through.
struct Walk {
    session: String,
    frame: Option<Box<Element>>,
    nodes: HashMap<String, Node>,
    /// Each with its depth, and the name of the line that it falls under.
    ahead: Vec<(String, usize, String)>,
}

impl Page {
    pub(super) async fn snapshot(&mut self, tab: &Current, view: View) -> Result<String, BrowserError> {
        if !self.refs.are_of(tab) || self.refs.numbers.len() > MOST_REFS {
            self.refs.numbers.clear();
            self.refs.of = (tab.target.clone(), tab.document);
        }
        let mut walks = vec![self.walk(tab.session.clone(), json!({}), None, 0).await?];
        let (mut outline, mut lines, mut frames) = (String::new(), 0, 0);
        while let Some(walk) = walks.last_mut() {
            let Some((id, depth, above)) = walk.ahead.pop() else {
                walks.pop();
                continue;
            };
            let Some(node) = walk.nodes.remove(&id) else { continue };
            let element = node.element.map(|node| Element {
                session: walk.session.clone(),
                node,
                frame: walk.frame.clone(),
            });
            let name = self.line(word(&node.name.value), if view.full { LONGEST_LINE } else { 160 });
            let line = self.line_of(&node, &name, &above, element.as_ref(), view);
            let depth_below = depth + usize::from(line.is_some());
            let under = if line.is_some() { name } else { above };
            // A field's text is its value, which is shown already.
            if !node.is_among("StaticText textbox searchbox spinbutton Date DateTime InputTime") {
                walk.ahead
                    .extend(node.child_ids.iter().rev().map(|id| (id.clone(), depth_below, under.clone())));
            }
            if let Some(line) = line {
                if outline.len() > if view.full { 24_000 } else { 8000 } {
                    return Ok(format!(
                        "{outline}[Cut. For more, call browser_snapshot with offset {lines}{}.]",
                        if view.full { " and full" } else { "" }
                    ));
                }
                if lines >= view.offset {
                    outline += &format!("{}- {line}\n", "  ".repeat(depth.min(8)));
                }
                lines += 1;
            }
            if let Some(element) = element.filter(|_| node.is_among("Iframe IframePresentational")) {
                frames += 1;
                if frames <= MOST_FRAMES {
                    // A frame may go away at any moment.
                    walks.extend(self.enter(element, depth_below).await.ok());
                }
            }
        }
        if frames > MOST_FRAMES {
            outline += &format!("[Only the first {MOST_FRAMES} of {frames} frames show their content.]");
        }
        Ok(if outline.is_empty() { "[Nothing to show.]".to_owned() } else { outline })
    }

    fn line_of(
        &mut self,
        node: &Node,
        name: &str,
        above: &str,
        element: Option<&Element>,
        view: View,
    ) -> Option<String> {
        let role = word(&node.role.value);
        if node.ignored {
            return None;
        }
        if role == "StaticText" {
            return (!above.contains(name)).then(|| format!("text: {name}"));
        }
        let control = element.filter(|_| node.is_control());
        if control.is_none() && !node.is_among(LANDMARKS) && (role != "image" || name.is_empty()) {
            return None;
        }
        let mut line = if name.is_empty() { role.to_owned() } else { format!("{role} \"{name}\"") };
        if let Some(element) = control {
            line += &format!(" [@e{}]", self.refs.number(element.clone()));
        }
        for state in STATES.split(' ') {
            if *node.property(state) == true || *node.property(state) == "true" {
                line += &format!(" [{state}]");
            }
        }
        match (&node.value.value, node.property("url")) {
            (Value::String(value), _) if !value.is_empty() => line += &format!(": {}", self.line(value, 300)),
            (Value::Number(value), _) => line += &format!(": {value}"),
            (_, Value::String(url)) if view.full && role == "link" => {
                line += &format!(": {}", self.line(url, 300))
            }
            _ => {}
        }
        Some(line)
    }

    async fn enter(&self, iframe: Element, depth: usize) -> Result<Walk, BrowserError> {
        let about = self
            .link
            .call(&iframe.session, "DOM.describeNode", json!({"backendNodeId": iframe.node}))
            .await?;
        let id = word(&about["node"]["frameId"]);
        let apart = self.link.seen.borrow().frames.get(id).cloned();
        match apart {
            Some(session) => self.walk(session, json!({}), Some(Box::new(iframe)), depth).await,
            None => self.walk(iframe.session, json!({"frameId": id}), iframe.frame, depth).await,
        }
    }

    async fn walk(
        &self,
        session: String,
        which: Value,
        frame: Option<Box<Element>>,
        depth: usize,
    ) -> Result<Walk, BrowserError> {
        let Tree { nodes } = self.link.ask(&session, "Accessibility.getFullAXTree", which).await?;
        let ahead =
            nodes.first().map(|root| (root.node_id.clone(), depth, String::new())).into_iter().collect();
        let nodes = nodes.into_iter().map(|node| (node.node_id.clone(), node)).collect();
        Ok(Walk { session, frame, nodes, ahead })
    }
}
