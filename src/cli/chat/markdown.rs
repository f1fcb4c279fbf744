//! CommonMark as rows for a terminal, also while it is still arriving.

use std::mem::take;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::line::{Line, Style};
use super::skin::Tone;
use super::steps::diff_tone;

/// Deeper lists and quotes are indented no further.
const DEEPEST: usize = 8;
const COLUMN_GAP: &str = " │ ";

fn parser(markdown: &str) -> Parser<'_> {
    Parser::new_ext(
        markdown,
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS,
    )
}

/// The length of the blocks at the start that no later text can change.
pub(super) fn settled(markdown: &str) -> usize {
    let whole_lines = &markdown[..markdown.rfind('\n').map_or(0, |at| at + 1)];
    let (mut depth, mut last_block) = (0_usize, 0);
    for (event, range) in parser(whole_lines).into_offset_iter() {
        if depth == 0 {
            last_block = range.start;
        }
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    whole_lines[..last_block].rfind('\n').map_or(0, |at| at + 1)
}

/// Rows of code are left whole, so that copying them adds no line breaks. All others fit `width`.
pub(super) fn render(markdown: &str, width: usize) -> Vec<Line> {
    let mut page = Page { width, ..Page::default() };
    parser(markdown).for_each(|event| page.read(event));
    page.end_line();
    page.rows
}

#[derive(Default)]
struct Page {
    width: usize,
    rows: Vec<Line>,
    line: Line,
    styles: Vec<Style>,
    /// For each open item or quote: what its next row starts with, and what the later ones do.
    margins: Vec<(String, String)>,
    /// The next number of each open list.
    lists: Vec<Option<u64>>,
    /// Each open link's target, and its text so far.
    links: Vec<(String, String)>,
    code: String,
    /// `None` outside a block of code.
    code_is_diff: Option<bool>,
    table: Vec<Vec<Line>>,
}

impl Page {
    fn read(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.open(tag),
            Event::End(tag) => self.close(tag),
            Event::Text(text) if self.code_is_diff.is_some() => self.code.push_str(&text),
            Event::Text(text) | Event::InlineHtml(text) => self.write(self.style(), &text),
            Event::Code(text) => self.write(Style { tone: Tone::Code, ..self.style() }, &text),
            Event::Html(text) => {
                self.write(self.style(), text.trim_end());
                self.end_line();
            }
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => {
                self.begin_block();
                self.row(Line::of(Tone::Dim, &"─".repeat(self.room().min(40))));
            }
            Event::TaskListMarker(done) => self.write(self.style(), if done { "[x] " } else { "[ ] " }),
            _ => {}
        }
    }

    fn open(&mut self, tag: Tag) {
        let mut style = self.style();
        match tag {
            Tag::Paragraph | Tag::HtmlBlock | Tag::Table(_) => self.begin_block(),
            Tag::Heading { .. } => {
                self.begin_block();
                (style.tone, style.bold) = (Tone::Accent, true);
            }
            Tag::BlockQuote(_) => {
                self.begin_block();
                self.margins.push(("│ ".to_owned(), "│ ".to_owned()));
            }
            Tag::CodeBlock(kind) => {
                self.begin_block();
                self.code_is_diff = Some(matches!(kind, CodeBlockKind::Fenced(name) if &*name == "diff"));
            }
            Tag::List(first) => {
                self.begin_block();
                self.lists.push(first);
            }
            Tag::Item => {
                let mark = match self.lists.last_mut() {
                    Some(Some(number)) => format!("{}. ", std::mem::replace(number, *number + 1)),
                    _ => "• ".to_owned(),
                };
                let gap = " ".repeat(mark.chars().count());
                self.margins.push((mark, gap));
            }
            Tag::TableHead | Tag::TableRow => {
                style.bold = self.table.is_empty();
                self.table.push(Vec::new());
            }
            Tag::Emphasis => style.italic = true,
            Tag::Strong => style.bold = true,
            Tag::Strikethrough => style.struck = true,
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                style.tone = Tone::Accent;
                self.links.push((dest_url.to_string(), String::new()));
            }
            _ => {}
        }
        self.styles.push(style);
    }

    fn close(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) => self.end_line(),
            TagEnd::BlockQuote(_) | TagEnd::Item => {
                self.end_line();
                if self.margins.last().is_some_and(|(next, later)| next != later) {
                    self.row(Line::default());
                }
                self.margins.pop();
            }
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::CodeBlock => {
                let is_diff = self.code_is_diff.take() == Some(true);
                for line in take(&mut self.code).lines() {
                    self.row(Line::of(if is_diff { diff_tone(line) } else { Tone::Code }, line));
                }
            }
            TagEnd::TableCell => {
                if let Some(row) = self.table.last_mut() {
                    row.push(take(&mut self.line));
                }
            }
            TagEnd::Table => self.end_table(),
            // A link's words must not hide where it leads.
            TagEnd::Link | TagEnd::Image => {
                if let Some((target, _)) = self.links.pop().filter(|(target, text)| target != text) {
                    self.line.push(Tone::Dim.into(), &format!(" ({target})"));
                }
            }
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn room(&self) -> usize {
        let margin: usize = self.margins.iter().take(DEEPEST).map(|(_, later)| later.chars().count()).sum();
        self.width.saturating_sub(margin).max(8)
    }

    fn write(&mut self, style: Style, text: &str) {
        if let Some((_, words)) = self.links.last_mut() {
            words.push_str(text);
        }
        self.line.push(style, text);
    }

    fn begin_block(&mut self) {
        self.end_line();
        if self.margins.is_empty() && !self.rows.is_empty() {
            self.rows.push(Line::default());
        }
    }

    fn end_line(&mut self) {
        let line = take(&mut self.line);
        if !line.is_empty() {
            self.wrapped(&line);
        }
    }

    fn wrapped(&mut self, line: &Line) {
        line.wrap(self.room()).into_iter().for_each(|row| self.row(row));
    }

    fn row(&mut self, row: Line) {
        let mut margin = Line::default();
        for (next, later) in self.margins.iter_mut().take(DEEPEST) {
            margin.push(Tone::Dim.into(), next);
            next.clone_from(later);
        }
        self.rows.push(margin.then(row));
    }

    /// As columns where they fit, and else as one record after another.
    fn end_table(&mut self) {
        let table = take(&mut self.table);
        let Some((head, body)) = table.split_first() else { return };
        let widest = |column| table.iter().filter_map(|row| row.get(column)).map(Line::width).max();
        let widths: Vec<usize> = (0..head.len()).filter_map(widest).collect();
        let needed = widths.iter().sum::<usize>() + 3 * widths.len().saturating_sub(1);
        if needed > self.room() && !body.is_empty() {
            for (at, record) in body.iter().enumerate() {
                if at > 0 {
                    self.row(Line::default());
                }
                for (name, cell) in head.iter().zip(record) {
                    self.wrapped(&name.clone().and(Tone::Dim, ": ").then(cell.clone()));
                }
            }
            return;
        }
        for (at, cells) in table.iter().enumerate() {
            let mut row = Line::default();
            for (column, (cell, width)) in cells.iter().zip(&widths).enumerate() {
                row = row.then(cell.clone());
                if column + 1 < widths.len() {
                    row = row.and(Tone::Plain, &" ".repeat(width - cell.width())).and(Tone::Dim, COLUMN_GAP);
                }
            }
            self.row(row);
            if at == 0 {
                let rules: Vec<String> = widths.iter().map(|width| "─".repeat(*width)).collect();
                self.row(Line::of(Tone::Dim, &rules.join("─┼─")));
            }
        }
    }
}
