//! `petasos logs`.

use std::io;
use std::time::Duration;

use super::{Failure, output};
use crate::config::Home;
use crate::gateway::log_files::path;
use crate::gateway::log_tail::{Level, Reader, latest, successor};

const LOOK_EVERY: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub(super) struct Command {
    /// `errors` shows only warnings and errors
    #[arg(value_parser = ["gateway", "agent", "errors"], ignore_case = true, default_value = "gateway")]
    name: String,
    /// How many of the latest lines to show
    #[arg(short = 'n', long, default_value_t = 50, value_name = "N")]
    lines: usize,
    /// Go on showing lines as they come
    #[arg(short, long)]
    follow: bool,
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        let unreadable = |error: io::Error| {
            let folder = home.join("logs");
            Failure::Other(format!("cannot read {}: {error}. Run this as the home's owner", folder.display()))
        };
        let shown = |line: String| self.shows(&line).then_some(line);
        let (lines, mut reader) = latest(home, self.lines, u64::MAX, shown).map_err(unreadable)?;
        if lines.is_empty() && self.lines > 0 {
            let what = if self.wants_errors() { "No warning or error" } else { "Nothing" };
            output::note(format_args!("{what} is logged in {} yet.", path(home, 0).display()));
        }
        lines.into_iter().try_for_each(output::line)?;
        if !self.follow {
            return Ok(());
        }
        loop {
            // Found first, so that nothing can be added to the old file after it is read to its end.
            let next = successor(home, reader.as_mut()).map_err(unreadable)?;
            while let Some(line) = reader.as_mut().map_or(Ok(None), Reader::line).map_err(unreadable)? {
                self.shows(&line).then(|| output::line(&line)).transpose()?;
            }
            match next {
                Some(next) => reader = Some(next),
                None => std::thread::sleep(LOOK_EVERY),
            }
        }
    }

    fn shows(&self, line: &str) -> bool {
        !self.wants_errors() || Level::of(line) >= Some(Level::Warning)
    }

    fn wants_errors(&self) -> bool {
        self.name.eq_ignore_ascii_case("errors")
    }
}
