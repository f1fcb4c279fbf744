//! The conversation on the screen: what is finished goes to the scrollback, and what is under way stays live.

use std::io;

use strum::VariantNames;

use super::line::{Line, Style, hang, paragraph};
use super::markdown;
use super::screen::{Screen, width};
use super::skin::{Skin, Tone};
use super::steps::Step;
use super::talk::{Spoken, Status};
use crate::config::Config;
use crate::domain::{Need, text};
use crate::gateway::visits::{Ended, Happening};

pub(super) const SKIN_KEY: &str = "display.skin";
const ECHOED_ROWS: usize = 12;

pub(super) struct Looks {
    skin: Skin,
    diffs: bool,
    bell: bool,
}

impl Looks {
    pub(super) fn from_config(config: &Config) -> Self {
        let skin = config.get::<String>(SKIN_KEY).map(|name| name.trim().parse::<Skin>());
        if let Some(Err(_)) = skin {
            config.warn(SKIN_KEY, format!("names no skin; there are {}", Skin::VARIANTS.join(", ")));
        }
        Self {
            skin: skin.and_then(Result::ok).unwrap_or_default(),
            diffs: config.get("display.inline_diffs").unwrap_or(true),
            bell: config.get("display.bell_on_complete").unwrap_or(false),
        }
    }
}

pub(super) struct View {
    pub(super) screen: Screen,
    looks: Looks,
    /// What the model has written since its last call of a tool.
    streamed: String,
    /// How much of that is in the scrollback.
    printed: usize,
    running: Vec<Step>,
    follows_step: bool,
}

pub(super) fn prompt() -> Line {
    Line::of(Style { bold: true, ..Tone::Accent.into() }, "❯ ")
}

impl View {
    pub(super) fn open(config: &Config) -> io::Result<Self> {
        let looks = Looks::from_config(config);
        let is_coloured = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let screen = Screen::open(is_coloured.then_some(looks.skin))?;
        Ok(Self {
            screen,
            looks,
            streamed: String::new(),
            printed: 0,
            running: Vec::new(),
            follows_step: false,
        })
    }

    pub(super) fn block(&mut self, rows: Vec<Line>) {
        self.follows_step &= rows.is_empty();
        self.screen.print_apart(rows);
    }

    pub(super) fn markdown(&mut self, markdown: &str) {
        self.block(markdown::render(markdown, width()));
    }

    pub(super) fn remark(&mut self, tone: Tone, words: &str) {
        self.block(paragraph(tone, words, width()));
    }

    pub(super) fn echo(&mut self, typed: &str) {
        let mut rows = paragraph(Tone::Accent, &text::shorten(typed, 8192), width() - 2);
        if rows.len() > ECHOED_ROWS {
            rows.truncate(ECHOED_ROWS - 1);
            rows.push(Line::of(Tone::Dim, &format!("… {} characters in all", typed.chars().count())));
        }
        self.block(hang(&prompt(), rows));
    }

    pub(super) fn recall(&mut self, all: &[Spoken]) {
        for spoken in all {
            if spoken.is_own { self.echo(&spoken.text) } else { self.markdown(&spoken.text) }
        }
    }

    pub(super) fn show(&mut self, happening: Happening) {
        match happening {
            Happening::Text { text } => self.streamed.push_str(&text),
            Happening::Discard => {
                if self.printed > 0 {
                    self.remark(Tone::Dim, "That answer broke off, and does not count.");
                }
                self.forget_stream();
            }
            Happening::Call { id, name, arguments, subject } => {
                self.end_stream();
                self.running.retain(|step| step.id != id);
                self.running.push(Step { id, tool: name, subject, arguments });
            }
            Happening::Result { id, text, failed } => {
                let Some(at) = self.running.iter().position(|step| step.id == id) else { return };
                let rows = self.running.remove(at).finished(&text, failed, self.looks.diffs, width());
                if self.follows_step {
                    self.screen.print(rows)
                } else {
                    self.block(rows)
                }
                self.follows_step = true;
            }
            Happening::Question { markdown, need, .. } => {
                // An approval ends with the commands that answer it, and here keys do that.
                let asking =
                    markdown.rsplit_once("\n\n/approve").filter(|_| matches!(need, Need::Command(_)));
                self.markdown(asking.map_or(&markdown, |(asking, _)| asking));
                self.ring();
            }
            // The question itself is just above.
            Happening::Settled { markdown, .. } => {
                self.markdown(markdown.rsplit("\n\n").next().unwrap_or_default())
            }
            Happening::Notice { markdown } | Happening::Said { markdown, .. } => self.markdown(&markdown),
            Happening::Ended(ended) => self.end(&ended),
            Happening::Idle => self.end_stream(),
        }
    }

    fn end(&mut self, ended: &Ended) {
        // Pieces can be lost, or never be sent, so the answer has the last word.
        if let Some(answer) =
            ended.answer.as_deref().filter(|answer| !self.streamed.trim_end().ends_with(answer.trim()))
        {
            let printed = self.streamed[..self.printed].trim();
            let rest = answer.trim_start().strip_prefix(printed);
            if rest.is_some() || !printed.contains("MEDIA:") {
                (self.streamed, self.printed) = (rest.unwrap_or(answer).to_owned(), 0);
            }
        }
        self.end_stream();
        let unfinished =
            self.running.drain(..).map(|step| step.heading(Tone::Warning, "✗").cut(width())).collect();
        self.block(unfinished);
        let files = ended
            .files
            .iter()
            .map(|file| Line::of(Tone::Dim, "File: ").and(Tone::Plain, &file.path.to_string_lossy()));
        self.block(files.collect());
        if ended.cut_off {
            self.remark(Tone::Warning, "The answer was cut off at the model's output limit.");
        }
        self.ring();
    }

    fn ring(&mut self) {
        if self.looks.bell {
            self.screen.ring();
        }
    }

    /// Moves all that has been streamed to the scrollback.
    pub(super) fn flush(&mut self) {
        self.print_stream(self.streamed.len());
    }

    fn end_stream(&mut self) {
        self.flush();
        self.forget_stream();
    }

    fn forget_stream(&mut self) {
        (self.streamed, self.printed) = (String::new(), 0);
    }

    fn print_stream(&mut self, end: usize) {
        self.block(markdown::render(&self.streamed[self.printed..end], width()));
        self.printed = end;
    }

    /// The block that is being written, and the tools that run.
    pub(super) fn under_way(&mut self) -> Vec<Line> {
        self.print_stream(self.printed + markdown::settled(&self.streamed[self.printed..]));
        let mut rows = markdown::render(&self.streamed[self.printed..], width());
        rows.extend(self.running.iter().map(|step| step.heading(Tone::Warning, "•")));
        rows
    }
}

/// The model, how full its window is, and the cost so far. A narrow window cuts the model's name first.
pub(super) fn status_line(status: &Status, width: usize) -> Line {
    let brief = |tokens: usize| match tokens {
        ..1000 => tokens.to_string(),
        1000..100_000 => format!("{:.1}k", tokens as f64 / 1000.0),
        _ => format!("{}k", tokens / 1000),
    };
    let mut figures = Line::of(Tone::Dim, " · ");
    match status.window.filter(|window| *window > 0) {
        Some(window) => {
            let percent = status.used * 100 / window;
            let tone = if percent >= 80 { Tone::Warning } else { Tone::Dim };
            if width >= 60 {
                let full = (percent.min(100) * 8).div_ceil(100);
                let gauge = format!(
                    "{}{} {}/{} ",
                    "▰".repeat(full),
                    "▱".repeat(8 - full),
                    brief(status.used),
                    brief(window)
                );
                figures.push(tone.into(), &gauge);
            }
            figures.push(tone.into(), &format!("{percent}%"));
        }
        None => figures.push(Tone::Dim.into(), &format!("{} tokens", brief(status.used))),
    }
    if let Some(cost) = status.cost {
        figures.push(Tone::Dim.into(), &format!(" · {}", text::dollars(cost)));
    }
    Line::of(Tone::Dim, &status.model).cut(width.saturating_sub(figures.width()).max(8)).then(figures)
}
