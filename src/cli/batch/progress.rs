//! On stderr: a bar on a terminal, and elsewhere a line for each prompt.

use std::cell::RefCell;
use std::io::{self, IsTerminal, Write};
use std::time::Instant;

use chrono::TimeDelta;

use super::plan::Plan;
use super::results::Results;
use crate::cli::output;
use crate::cli::output::harmless;
use crate::domain::text;

const BAR: usize = 20;
const WIPE: &str = "\r\x1b[K";

pub(super) struct Progress<'a> {
    results: &'a RefCell<Results>,
    unit: &'static str,
    all: usize,
    done_earlier: usize,
    /// In this run, with or without a result.
    tried: usize,
    troubled: usize,
    began: Instant,
    has_bar: bool,
}

impl<'a> Progress<'a> {
    pub(super) fn new(plan: &Plan, results: &'a RefCell<Results>) -> Self {
        let (all, done_earlier) = (plan.prompts, plan.prompts - plan.pending);
        if done_earlier > 0 {
            output::note(format_args!("Going on: {done_earlier} of {all} prompt(s) have a result already."));
        }
        let has_bar =
            io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self {
            results,
            unit: plan.unit,
            all,
            done_earlier,
            tried: 0,
            troubled: 0,
            began: Instant::now(),
            has_bar,
        }
    }

    pub(super) fn ended(&mut self, line: usize, trouble: Option<&str>) {
        self.tried += 1;
        self.troubled += usize::from(trouble.is_some());
        if !self.has_bar || trouble.is_some() {
            let (done, news) =
                (self.done_earlier + self.tried, text::one_line(trouble.unwrap_or("done"), 500));
            self.paint("");
            output::note(format_args!("[{done}/{}] {} {line}: {}", self.all, self.unit, harmless(&news)));
        }
        self.draw();
    }

    pub(super) fn draw(&self) {
        if !self.has_bar {
            return;
        }
        let done = self.done_earlier + self.tried;
        let filled = BAR * done / self.all.max(1);
        let mut parts = vec![format!("[{:-<BAR$}] {done}/{}", "#".repeat(filled), self.all)];
        parts.extend((self.troubled > 0).then(|| format!("{} failed", self.troubled)));
        let results = self.results.borrow();
        parts.extend(results.totals.usage.cost_usd.map(|_| results.totals.cost()));
        let seconds = self.began.elapsed().as_secs_f64();
        let span = |seconds: f64| text::span(TimeDelta::seconds(seconds.min(1e9) as i64));
        parts.push(match self.tried {
            0 => span(seconds),
            tried => format!("about {} left", span(seconds * (self.all - done) as f64 / tried as f64)),
        });
        // A line that wraps could not be wiped.
        let columns: usize = rustix::termios::tcgetwinsize(io::stderr()).map_or(0, |size| size.ws_col.into());
        let room = if columns == 0 { 79 } else { columns - 1 };
        self.paint(&parts.join("  ").chars().take(room).collect::<String>());
    }

    fn paint(&self, bar: &str) {
        if self.has_bar {
            io::stderr().write_all(format!("{WIPE}{bar}").as_bytes()).ok();
        }
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.paint("");
    }
}
