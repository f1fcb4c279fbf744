//! The terminal itself. Finished rows scroll away as any program's do, and a few live rows under them are
//! drawn again and again.

use std::io::{self, Write};

use crossterm::event::Event;
use rustix::termios::{OptionalActions, OutputModes, tcgetattr, tcgetwinsize, tcsetattr};
use tokio::sync::mpsc;

use super::line::Line;
use super::skin::Skin;

const MARK_PASTES: &str = "\x1b[?2004h";
const UNMARK_PASTES: &str = "\x1b[?2004l";

/// Dropping it gives the terminal back as it was.
pub(super) struct Screen {
    /// `None` under `NO_COLOR`.
    pub(super) skin: Option<Skin>,
    /// What the next drawing starts with.
    finished: String,
    ends_in_gap: bool,
    live: Vec<Line>,
    cursor: (usize, usize),
}

/// Columns and rows.
pub(super) fn size() -> (usize, usize) {
    let known = tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0);
    known.map_or((80, 24), |size| (usize::from(size.ws_col).max(12), usize::from(size.ws_row).max(4)))
}

/// Leaves the last column free, since terminals differ in when they wrap there.
pub(super) fn width() -> usize {
    size().0 - 1
}

/// Keys, pastes and changes of size, until the terminal is gone.
pub(super) fn keyboard() -> mpsc::Receiver<Event> {
    let (sender, events) = mpsc::channel(256);
    std::thread::spawn(move || {
        while crossterm::event::read().is_ok_and(|event| sender.blocking_send(event).is_ok()) {}
    });
    events
}

fn write(text: &str) -> io::Result<()> {
    let mut terminal = io::stdout().lock();
    terminal.write_all(text.as_bytes())?;
    terminal.flush()
}

impl Screen {
    pub(super) fn open(skin: Option<Skin>) -> io::Result<Self> {
        let screen =
            Self { skin, finished: String::new(), ends_in_gap: true, live: Vec::new(), cursor: (0, 0) };
        Self::take_over().map(|()| screen)
    }

    fn take_over() -> io::Result<()> {
        crossterm::terminal::enable_raw_mode()?;
        // Output stays as usual, so that a line of the log does not come as a staircase.
        let mut modes = tcgetattr(io::stdin())?;
        modes.output_modes |= OutputModes::OPOST;
        tcsetattr(io::stdin(), OptionalActions::Now, &modes)?;
        write(MARK_PASTES)
    }

    fn give_back(&mut self) {
        self.draw(Vec::new(), (0, 0)).and_then(|()| write(UNMARK_PASTES)).ok();
        crossterm::terminal::disable_raw_mode().ok();
    }

    /// Ctrl-Z. Returns when the shell continues us.
    pub(super) fn suspend(&mut self) -> io::Result<()> {
        self.give_back();
        rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::TSTP)?;
        Self::take_over()
    }

    pub(super) fn print(&mut self, rows: Vec<Line>) {
        for row in rows {
            self.finished.extend([&row.paint(self.skin), "\n"]);
            self.ends_in_gap = row.is_empty();
        }
    }

    /// With an empty row before them.
    pub(super) fn print_apart(&mut self, rows: Vec<Line>) {
        if !self.ends_in_gap && !rows.is_empty() {
            self.print(vec![Line::default()]);
        }
        self.print(rows);
    }

    pub(super) fn clear(&mut self) {
        self.finished.push_str("\x1b[H\x1b[2J");
        self.ends_in_gap = true;
    }

    pub(super) fn ring(&mut self) {
        self.finished.push('\x07');
    }

    /// Asks the terminal to fill its clipboard, which also works through SSH.
    pub(super) fn copy(&mut self, text: &str) {
        use base64::prelude::{BASE64_STANDARD, Engine};
        self.finished.extend(["\x1b]52;c;", &BASE64_STANDARD.encode(text), "\x07"]);
    }

    /// `cursor` is a row of `live`, and a column.
    pub(super) fn draw(&mut self, live: Vec<Line>, cursor: (usize, usize)) -> io::Result<()> {
        let (columns, height) = size();
        // Rows that scrolled away could not be erased again.
        let hidden = live.len().saturating_sub(height - 1).min(cursor.0);
        let live: Vec<Line> =
            live.into_iter().skip(hidden).take(height - 1).map(|row| row.cut(columns - 1)).collect();
        let cursor = (cursor.0 - hidden, cursor.1.min(columns - 1));
        if self.finished.is_empty() && live == self.live && cursor == self.cursor {
            return Ok(());
        }
        // A window that became narrower has wrapped the old rows.
        let above: usize =
            self.live.iter().take(self.cursor.0).map(|row| row.width().div_ceil(columns).max(1)).sum();
        let step =
            |count: usize, way: char| if count == 0 { String::new() } else { format!("\x1b[{count}{way}") };
        let rows: Vec<String> = live.iter().map(|row| row.paint(self.skin)).collect();
        // Erasing starts in the second column: from the top left corner, tmux would save the old rows as history.
        let drawing = format!(
            "\x1b[?25l\r{}\x1b[C\x1b[J\r\x1b[K{}{}\r{}{}\x1b[?25h",
            step(above + self.cursor.1 / columns, 'A'),
            std::mem::take(&mut self.finished),
            rows.join("\n"),
            step(live.len().saturating_sub(cursor.0 + 1), 'A'),
            step(cursor.1, 'C'),
        );
        (self.live, self.cursor) = (live, cursor);
        write(&drawing)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.give_back();
    }
}
