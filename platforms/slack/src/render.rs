//! CommonMark as Slack's rich text, and as the plain text that notifications show.
//!
//! Slack's own markup has no escape for `*`, `_` or a backtick. In rich text, text stays text, and
//! only an explicit element can ping anyone.

use std::ops::Range;

use petasos_adapter::markdown::{Block, Document, Kind, Mark, Marker};
use slack_morphism::prelude::*;
use unicode_width::UnicodeWidthStr;

/// In bytes of the escaped plain text: what `chat.update` takes, whether it counts bytes or characters.
pub(crate) const MAX_TEXT: usize = 4000;
/// Slack refuses blocks past a size that it does not state.
const MAX_ELEMENTS: usize = 200;
/// In columns. A wider table would wrap.
const MAX_TABLE_WIDTH: usize = 80;
const SEPARATOR: &str = " | ";

type Inline = SlackRichTextInlineElement;

#[derive(Default)]
pub(crate) struct Rendered {
    pub rich: Vec<SlackRichTextElement>,
    /// Escaped, and spells out the addresses of links.
    pub plain: String,
    elements: usize,
}

impl Rendered {
    pub fn length(&self) -> usize {
        self.plain.len().max(self.elements * MAX_TEXT / MAX_ELEMENTS)
    }
}

pub(crate) fn render(markdown: &str, mass_pings: bool) -> Rendered {
    let document = Document::parse(markdown, &is_link);
    let mut writer =
        Writer { document: &document, mass_pings, out: Rendered::default(), open: Vec::new(), quoted: false };
    let mut index = 0;
    for blocks in document.blocks.chunk_by(|a, b| matches!(a.kind, Kind::Row(_)) && a.kind == b.kind) {
        writer.blocks(index, blocks);
        index += blocks.len();
    }
    writer.close();
    writer.out
}

fn is_link(address: &str) -> bool {
    !address.contains(char::is_whitespace)
        && url::Url::parse(address).is_ok_and(|url| matches!(url.scheme(), "http" | "https" | "mailto"))
}

struct Writer<'a> {
    document: &'a Document,
    mass_pings: bool,
    out: Rendered,
    /// The section or quote that is being written.
    open: Vec<Inline>,
    quoted: bool,
}

impl Writer<'_> {
    /// Writes one block, or the rows of one table.
    fn blocks(&mut self, index: usize, blocks: &[Block]) {
        let Some(block) = blocks.first() else { return };
        let quoted = block.nesting.iter().any(|container| container.marker == Marker::Quote);
        let boxed = match block.kind {
            Kind::Code(_) => Some(self.document.text[block.range.clone()].to_owned()),
            Kind::Row(_) => grid(self.document, blocks),
            _ => None,
        };
        let lead = lead(index, block);
        let shows_lead = boxed.is_none() || !lead.trim().is_empty();
        if quoted != self.quoted || !shows_lead {
            self.close();
        }
        self.quoted = quoted;
        let gap = if block.tight { "\n" } else { "\n\n" };
        if !self.open.is_empty() {
            self.text(gap, &[]);
        } else if !self.out.plain.is_empty() {
            self.out.plain.push_str(gap);
        }
        if shows_lead {
            self.text(&lead, &[]);
        }
        match (boxed, &block.kind) {
            (Some(text), _) => {
                self.close();
                self.text(&text, &[]);
                if !self.open.is_empty() {
                    let code = SlackRichTextPreformatted::new(std::mem::take(&mut self.open));
                    self.out.rich.push(code.opt_border(quoted.then_some(1)).into());
                }
            }
            (None, Kind::Row(_)) => self.rows(blocks),
            (None, kind) => self.inline(block.range.clone(), matches!(kind, Kind::Heading(_))),
        }
    }

    fn rows(&mut self, rows: &[Block]) {
        let document = self.document;
        for (number, row) in rows.iter().enumerate() {
            for (column, cell) in document.cells(row).enumerate() {
                self.text(if column > 0 { SEPARATOR } else { &"\n"[..number.min(1)] }, &[]);
                self.inline(cell, number == 0);
            }
        }
    }

    fn inline(&mut self, range: Range<usize>, bold: bool) {
        let document = self.document;
        let mut runs = document.runs(range).peekable();
        while let Some((text, marks)) = runs.next() {
            let marks: Vec<Mark> = marks.iter().copied().chain(bold.then_some(Mark::Bold)).collect();
            match marks.first() {
                Some(link @ Mark::Link(index)) => {
                    let address = &document.links[*index];
                    self.link(address, text, &marks);
                    let goes_on = runs.peek().is_some_and(|(_, next)| next.first() == Some(link));
                    if !goes_on && text != address {
                        self.spell(&format!(" ({address})"));
                    }
                }
                _ if marks.contains(&Mark::Code) => self.text(text, &marks),
                _ => self.prose(text, &marks),
            }
        }
    }

    /// Slack finds neither addresses nor mentions in rich text by itself.
    fn prose(&mut self, text: &str, marks: &[Mark]) {
        let mut done = 0;
        for (at, _) in text.match_indices(['h', '<', '@']) {
            if at < done || !text[at..].starts_with('<') && text[..at].ends_with(char::is_alphanumeric) {
                continue;
            }
            if let Some(address) = address(&text[at..]) {
                self.text(&text[done..at], marks);
                self.link(address, address, marks);
                done = at + address.len();
            } else if let Some((written, element)) = self.mention(&text[at..]) {
                self.text(&text[done..at], marks);
                self.push(element);
                self.out.plain.push_str(written);
                done = at + written.len();
            }
        }
        self.text(&text[done..], marks);
    }

    /// The mention that `text` starts with.
    fn mention<'t>(&self, text: &'t str) -> Option<(&'t str, Inline)> {
        let end = match text.strip_prefix('@') {
            Some(rest) => 1 + rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(rest.len()),
            None => 1 + text.bytes().take(32).position(|byte| byte == b'>')?,
        };
        let written = &text[..end];
        let id = |opening: &str| {
            let id = written.strip_prefix(opening)?.strip_suffix('>')?;
            (id.len() > 2 && id.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit()))
                .then_some(id)
        };
        let element = if let Some(user) = id("<@").filter(|id| id.starts_with(['U', 'W'])) {
            SlackRichTextUser::new(user.into()).into()
        } else if let Some(channel) = id("<#") {
            SlackRichTextChannel::new(channel.into()).into()
        } else if !self.mass_pings {
            return None;
        } else if let Some(group) = id("<!subteam^") {
            SlackRichTextUserGroup::new(group.into()).into()
        } else {
            SlackRichTextBroadcast::new(match written {
                "<!here>" | "@here" => SlackRichTextBroadcastRange::Here,
                "<!channel>" | "@channel" => SlackRichTextBroadcastRange::Channel,
                "<!everyone>" | "@everyone" => SlackRichTextBroadcastRange::Everyone,
                _ => return None,
            })
            .into()
        };
        Some((written, element))
    }

    fn link(&mut self, address: &str, label: &str, marks: &[Mark]) {
        let link = SlackRichTextLink::new(SlackRelaxedUrl(address.to_owned())).with_text(label.to_owned());
        self.push(link.opt_style(style(marks)).into());
        self.spell(label);
    }

    fn text(&mut self, text: &str, marks: &[Mark]) {
        let style = style(marks);
        match self.open.last_mut() {
            // Slack refuses an empty element.
            _ if text.is_empty() => {}
            Some(Inline::Text(last)) if last.style == style => last.text.push_str(text),
            _ => self.push(SlackRichTextText::new(text.to_owned()).opt_style(style).into()),
        }
        self.spell(text);
    }

    fn push(&mut self, element: Inline) {
        self.open.push(element);
        self.out.elements += 1;
    }

    fn spell(&mut self, text: &str) {
        self.out.plain.push_str(&text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"));
    }

    fn close(&mut self) {
        match std::mem::take(&mut self.open) {
            elements if elements.is_empty() => {}
            elements if self.quoted => self.out.rich.push(SlackRichTextQuote::new(elements).into()),
            elements => self.out.rich.push(SlackRichTextSection::new(elements).into()),
        }
    }
}

fn style(marks: &[Mark]) -> Option<SlackRichTextStyle> {
    let has = |mark| marks.contains(&mark).then_some(true);
    let style = SlackRichTextStyle::new().opt_bold(has(Mark::Bold)).opt_italic(has(Mark::Italic));
    Some(style.opt_strike(has(Mark::Strike)).opt_code(has(Mark::Code)))
        .filter(|it| *it != SlackRichTextStyle::new())
}

/// The web address that `text` starts with, less the punctuation of the sentence around it.
fn address(text: &str) -> Option<&str> {
    let rest = text.strip_prefix("https://").or(text.strip_prefix("http://"))?;
    rest.starts_with(char::is_alphanumeric).then_some(())?;
    let word = text.split(|c: char| c.is_whitespace() || "<>\"。，、）".contains(c)).next()?;
    Some(word.trim_end_matches(|c| ".,;:!?'".contains(c) || c == ')' && !word.contains('(')))
}

fn lead(index: usize, block: &Block) -> String {
    let marks = block.nesting.iter().map(|container| match container.marker {
        Marker::Quote => String::new(),
        Marker::Bullet if container.first_block == index => "• ".to_owned(),
        Marker::Number(number) if container.first_block == index => format!("{number}. "),
        Marker::Bullet | Marker::Number(_) => "    ".to_owned(),
    });
    marks.collect()
}

/// A table in monospace; `None` if it is too wide, or has links, which monospace would lose.
fn grid(document: &Document, rows: &[Block]) -> Option<String> {
    let mut widths = vec![0; document.cells(rows.first()?).count()];
    for row in rows {
        if document.runs(row.range.clone()).any(|(_, marks)| matches!(marks, [Mark::Link(_), ..])) {
            return None;
        }
        for (width, cell) in widths.iter_mut().zip(document.cells(row)) {
            *width = document.text[cell].width().max(*width);
        }
    }
    let total = widths.iter().map(|width| width + SEPARATOR.len()).sum::<usize>() - SEPARATOR.len();
    (total <= MAX_TABLE_WIDTH).then_some(())?;
    let line = |row| {
        let cells = document.cells(row).map(|cell| &document.text[cell]).zip(&widths);
        let padded: Vec<_> =
            cells.map(|(cell, width)| cell.to_owned() + &" ".repeat(width - cell.width())).collect();
        padded.join(SEPARATOR).trim_end().to_owned()
    };
    let mut lines: Vec<String> = rows.iter().map(line).collect();
    lines.insert(1, "-".repeat(total));
    Some(lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn rich(markdown: &str, mass_pings: bool) -> Value {
        serde_json::to_value(render(markdown, mass_pings).rich).unwrap()
    }

    fn text(text: &str) -> Value {
        json!({"type": "text", "text": text})
    }

    #[test]
    fn blocks_keep_their_shape() {
        let markdown =
            "# Plan\n\n1. a\n   - 2\\*3\\*4\n\n> q\n\n````\n``` <b>\n````\n\n|x|long|\n|-|-|\n|yyy|z|";
        let expected = json!([
            {"type": "rich_text_section", "elements": [
                {"type": "text", "text": "Plan", "style": {"bold": true}}, text("\n\n1. a\n    • 2*3*4"),
            ]},
            {"type": "rich_text_quote", "elements": [text("q")]},
            {"type": "rich_text_preformatted", "elements": [text("``` <b>")]},
            {"type": "rich_text_preformatted", "elements": [text("x   | long\n----------\nyyy | z")]},
        ]);
        assert_eq!(rich(markdown, false), expected);
    }

    #[test]
    fn addresses_become_links() {
        let markdown = "[a](https://a.example) (see https://b.example/c).";
        let link = |url, label| json!({"type": "link", "url": url, "text": label});
        let bare = link("https://b.example/c", "https://b.example/c");
        let expected = json!([link("https://a.example", "a"), text(" (see "), bare, text(").")]);
        assert_eq!(rich(markdown, false)[0]["elements"], expected);
        assert_eq!(render(markdown, false).plain, "a (https://a.example) (see https://b.example/c).");
    }

    #[test]
    fn crowds_are_pinged_only_if_allowed_and_never_from_code() {
        let kinds = |mass_pings| -> Vec<String> {
            let rich = rich("x <@U12><!channel><!subteam^S12>@here a@here `<!here>`", mass_pings);
            let kinds = rich[0]["elements"].as_array().unwrap().iter().map(|it| it["type"].as_str().unwrap());
            kinds.filter(|kind| *kind != "text").map(str::to_owned).collect()
        };
        assert_eq!(kinds(false), ["user"]);
        assert_eq!(kinds(true), ["user", "broadcast", "usergroup", "broadcast"]);
    }
}
