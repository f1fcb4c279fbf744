//! Builds a [`Document`] from the parser's events.

use std::collections::HashSet;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};

use super::{Block, Container, Document, Kind, MAX_NESTING, Mark, Marker, Run};

const MAX_ITEM_NUMBER: u32 = 999_999_999;
const MAX_LANGUAGE: usize = 24;

pub(super) fn document(markdown: &str, is_link: &dyn Fn(&str) -> bool) -> Document {
    let source = markdown.replace("\r\n", "\n").replace('\r', "\n");
    let parser = Parser::new_ext(&source, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let mut definitions: Vec<(Range<usize>, String)> = parser
        .reference_definitions()
        .iter()
        .map(|(_, link)| (link.span.clone(), link.dest.to_string()))
        .collect();
    definitions.sort_by_key(|(span, _)| span.start);

    let mut builder = Builder { source: &source, ..Builder::default() };
    for (event, span) in parser.into_offset_iter() {
        builder.event(event, span, is_link);
    }
    for (span, address) in definitions {
        if !builder.used_addresses.contains(&address) {
            builder.literal_block(Kind::Paragraph, source.get(span.clone()).unwrap_or(&address), span.start);
        }
    }
    if builder.document.text.trim().is_empty() {
        builder.literal_block(Kind::Paragraph, source.trim(), 0);
    }
    builder.document
}

#[derive(Default)]
struct Builder<'a> {
    source: &'a str,
    document: Document,
    block: Option<Block>,
    nesting: Vec<Container>,
    /// For each open list, the number written on its first item and the one shown on its latest.
    lists: Vec<Option<(u32, u32)>>,
    strike: usize,
    bold: usize,
    italic: usize,
    link: Option<OpenLink>,
    link_depth: usize,
    used_addresses: HashSet<String>,
    table_header: usize,
    /// Where in the source the row's latest cell ended.
    cell_end: Option<usize>,
}

struct OpenLink {
    address: String,
    label_start: usize,
    mark: Option<Mark>,
    in_angle_brackets: bool,
}

impl Builder<'_> {
    fn event(&mut self, event: Event<'_>, span: Range<usize>, is_link: &dyn Fn(&str) -> bool) {
        match event {
            Event::Start(tag) => self.start(tag, span.start, is_link),
            Event::End(tag) => self.end(tag, span),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.inline(&text, None, span.start);
            }
            Event::Code(text) => self.inline(&text, Some(Mark::Code), span.start),
            Event::SoftBreak | Event::HardBreak => self.inline("\n", None, span.start),
            Event::Rule => self.literal_block(Kind::Rule, "⸻", span.start),
            // The rest belong to extensions that are switched off.
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag<'_>, at: usize, is_link: &dyn Fn(&str) -> bool) {
        match tag {
            Tag::Paragraph | Tag::HtmlBlock => self.begin(Kind::Paragraph, at),
            Tag::Heading { level, .. } => self.begin(Kind::Heading(level as usize), at),
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => self.begin(Kind::Code(language(&info)), at),
            Tag::CodeBlock(CodeBlockKind::Indented) => self.begin(Kind::Code(String::new()), at),
            Tag::TableHead => {
                self.finish();
                self.table_header = self.document.blocks.len();
                self.begin(Kind::Row(self.table_header), at);
            }
            Tag::TableRow => self.begin(Kind::Row(self.table_header), at),
            Tag::TableCell if self.cell_end.is_some() => self.push("\t", Vec::new()),
            Tag::BlockQuote(_) => self.enter(Marker::Quote),
            Tag::List(_) => self.lists.push(None),
            Tag::Item => {
                let marker = self.item_marker(at);
                self.enter(marker);
            }
            Tag::Strikethrough => self.strike += 1,
            Tag::Strong => self.bold += 1,
            Tag::Emphasis => self.italic += 1,
            Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. } => {
                self.open_link(link_type, dest_url.into_string(), at, is_link);
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd, span: Range<usize>) {
        match tag {
            TagEnd::Paragraph | TagEnd::HtmlBlock | TagEnd::Heading(_) | TagEnd::CodeBlock => self.finish(),
            TagEnd::TableCell => self.cell_end = Some(span.end),
            TagEnd::TableHead | TagEnd::TableRow => {
                let surplus = self.cell_end.take().and_then(|end| self.source.get(end..span.end));
                let surplus = surplus.unwrap_or_default().trim_matches(['|', ' ', '\t', '\n']);
                if !surplus.is_empty() {
                    self.inline(&format!(" | {surplus}"), None, span.start);
                }
                self.finish();
            }
            TagEnd::BlockQuote(_) | TagEnd::Item => self.leave(span.start),
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::Strikethrough => self.strike = self.strike.saturating_sub(1),
            TagEnd::Strong => self.bold = self.bold.saturating_sub(1),
            TagEnd::Emphasis => self.italic = self.italic.saturating_sub(1),
            TagEnd::Link | TagEnd::Image => self.close_link(span.start),
            _ => {}
        }
    }

    /// Items keep the numbers that were written, except in a list that repeats its first number.
    fn item_marker(&mut self, at: usize) -> Marker {
        let item = self.source.get(at..).unwrap_or_default().trim_start();
        let written = item.split(|c: char| !c.is_ascii_digit()).next().and_then(|digits| digits.parse().ok());
        let (Some(written), Some(list)) = (written, self.lists.last_mut()) else { return Marker::Bullet };
        let (first, shown) = match *list {
            Some((first, latest)) if first == written => (first, MAX_ITEM_NUMBER.min(latest + 1)),
            Some((first, _)) => (first, written),
            None => (written, written),
        };
        *list = Some((first, shown));
        Marker::Number(shown)
    }

    fn enter(&mut self, marker: Marker) {
        self.finish();
        self.nesting.push(Container { marker, first_block: self.document.blocks.len() });
    }

    fn leave(&mut self, at: usize) {
        self.finish();
        // The answer "42." is an empty list item.
        if let Some(Container { marker: Marker::Number(number), first_block }) = self.nesting.pop()
            && first_block == self.document.blocks.len()
        {
            self.literal_block(Kind::Paragraph, &format!("{number}."), at);
        }
    }

    fn open_link(&mut self, kind: LinkType, address: String, at: usize, is_link: &dyn Fn(&str) -> bool) {
        self.link_depth += 1;
        if self.link_depth > 1 {
            return;
        }
        if matches!(kind, LinkType::Reference | LinkType::Collapsed | LinkType::Shortcut) {
            self.used_addresses.insert(address.clone());
        }
        let is_address = !address.is_empty() && !address.contains(char::is_control);
        let clickable = kind != LinkType::Email && is_address && is_link(&address);
        let in_angle_brackets = !clickable && matches!(kind, LinkType::Email | LinkType::Autolink);
        self.inline(if in_angle_brackets { "<" } else { "" }, None, at);
        let mark = clickable.then(|| {
            self.document.links.push(address.clone());
            Mark::Link(self.document.links.len() - 1)
        });
        self.link =
            Some(OpenLink { address, label_start: self.document.text.len(), mark, in_angle_brackets });
    }

    fn close_link(&mut self, at: usize) {
        self.link_depth = self.link_depth.saturating_sub(1);
        let Some(link) = self.link.as_ref().filter(|_| self.link_depth == 0) else { return };
        let label = self.document.text.get(link.label_start..).unwrap_or_default().trim();
        let ending = if link.in_angle_brackets {
            ">".to_owned()
        } else if label.is_empty() {
            link.address.clone()
        } else if link.mark.is_none() && !link.address.is_empty() && label != link.address {
            format!(" ({})", link.address)
        } else {
            String::new()
        };
        self.inline(&ending, None, at);
        self.link = None;
    }

    fn inline(&mut self, text: &str, code: Option<Mark>, at: usize) {
        // The items of a tight list have no paragraph around their text.
        if self.block.is_none() {
            self.begin(Kind::Paragraph, at);
        }
        let marks = [
            self.link.as_ref().and_then(|link| link.mark),
            (self.strike > 0).then_some(Mark::Strike),
            (self.bold > 0).then_some(Mark::Bold),
            (self.italic > 0).then_some(Mark::Italic),
            code,
        ];
        let one_line = matches!(self.block, Some(Block { kind: Kind::Heading(_) | Kind::Row(_), .. }));
        let text = if one_line { text.replace(['\t', '\n', '\r'], " ") } else { text.replace('\r', "\n") };
        self.push(&text, marks.into_iter().flatten().collect());
    }

    fn push(&mut self, piece: &str, marks: Vec<Mark>) {
        let Document { text, runs, .. } = &mut self.document;
        let start = text.len();
        text.push_str(piece);
        match runs.last_mut() {
            Some(run) if run.marks == marks => run.range.end = text.len(),
            _ if piece.is_empty() => {}
            _ => runs.push(Run { range: start..text.len(), marks }),
        }
    }

    fn literal_block(&mut self, kind: Kind, text: &str, at: usize) {
        self.begin(kind, at);
        self.push(text, Vec::new());
        self.finish();
    }

    fn begin(&mut self, kind: Kind, at: usize) {
        self.finish();
        let lines_before = self.source.get(..at).unwrap_or_default().rsplit_once('\n');
        let tight =
            lines_before.is_some_and(|(lines, _)| !lines.trim_end_matches([' ', '\t', '>']).ends_with('\n'));
        let start = self.document.text.len();
        let nesting = self.nesting.iter().take(MAX_NESTING).copied().collect();
        self.block = Some(Block { kind, range: start..start, nesting, tight });
    }

    fn finish(&mut self) {
        let Some(mut block) = self.block.take() else { return };
        let content = &self.document.text[block.range.start..];
        let is_row = matches!(block.kind, Kind::Row(_));
        block.range.end += if is_row { content.len() } else { content.trim_end().len() };
        if is_row || !block.range.is_empty() {
            if !content.ends_with('\n') {
                self.push("\n", Vec::new());
            }
            self.document.blocks.push(block);
        }
    }
}

fn language(info: &str) -> String {
    let word = info.split(|c: char| !c.is_ascii_alphanumeric() && !"+#-_.".contains(c)).next();
    word.filter(|word| word.len() <= MAX_LANGUAGE).unwrap_or_default().to_owned()
}
