//! The chat on a screen: one loop over keys, happenings and the clock.

use std::time::Duration;

use petasos_adapter::Button;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use super::commands::{self, Effect};
use super::editor::Editor;
use super::history::History;
use super::line::{Line, Style, hang};
use super::picker::{Choice, Picker};
use super::screen;
use super::skin::Tone;
use super::talk::{self, Status, Talk};
use super::view::{self, View};
use crate::cli::{Failure, output};
use crate::conversation::BusyMode;
use crate::domain::{CommandError, SessionId};
use crate::gateway::visits::{Happening, Taken};

/// What comes within this time is drawn together.
const FRAME: Duration = Duration::from_millis(15);
const TICK: Duration = Duration::from_millis(120);
const REST: Duration = Duration::from_secs(3600);
const SPINNER: [&str; 8] = ["⠋", "⠙", "⠸", "⢰", "⣠", "⣄", "⡆", "⠇"];
const LISTED: usize = 8;
const RECALLED: usize = 4;

pub(super) struct App<'a> {
    pub(super) talk: &'a mut Talk,
    pub(super) view: View,
    pub(super) editor: Editor,
    pub(super) history: History,
    pub(super) picker: Option<Picker>,
    /// The last key was a Ctrl-C that had nothing to stop.
    pub(super) is_leaving: bool,
    pub(super) is_done: bool,
    /// It ends with the first answer.
    is_query: bool,
    fault: Option<String>,
    status: Status,
    working_since: Instant,
    /// The conversation that `/resume` is about to leave, until its answer has come.
    resuming: Option<Option<SessionId>>,
}

pub(super) async fn run(talk: &mut Talk, query: Option<&str>) -> Result<(), Failure> {
    let failed = |error: std::io::Error| Failure::Other(format!("cannot use this terminal: {error}"));
    let (mut hangup, mut quit) =
        (signal(SignalKind::hangup()).map_err(failed)?, signal(SignalKind::quit()).map_err(failed)?);
    let config = talk.plan.config.clone();
    let mut app = App {
        status: talk.status()?,
        talk,
        view: View::open(&config).map_err(failed)?,
        editor: Editor::default(),
        history: History::load(config.home(), config.secrets()),
        picker: None,
        is_leaving: false,
        is_done: false,
        is_query: query.is_some(),
        fault: None,
        working_since: Instant::now(),
        resuming: None,
    };
    let mut keyboard = screen::keyboard();
    match query {
        Some(query) => app
            .obey(query)
            .await
            .map_err(|error| Failure::Usage(crate::cli::output::harmless(&error.to_string())))?,
        None => app.greet().await,
    }
    let mut due = Instant::now();
    while !app.is_done && (app.talk.is_working || !app.is_query) {
        tokio::select! {
            biased;
            _ = hangup.recv() => break,
            _ = quit.recv() => break,
            () = sleep_until(due) => {
                app.draw().map_err(output::failed)?;
                due = Instant::now() + if app.talk.is_working { TICK } else { REST };
                continue;
            }
            event = keyboard.recv() => {
                let Some(event) = event else { break };
                if let Err(error) = app.handle(event).await {
                    app.view.remark(Tone::Bad, &error.to_string());
                }
            }
            happening = app.talk.visit.next() => {
                let Some(happening) = happening else { break };
                app.witness(happening).await?;
            }
        }
        due = due.min(Instant::now() + FRAME);
    }
    app.view.flush();
    let fault = app.fault.take().or(app.talk.is_working.then(|| "interrupted".to_owned()));
    fault.filter(|_| app.is_query).map_or(Ok(()), |fault| Err(Failure::Other(fault)))
}

impl App<'_> {
    async fn greet(&mut self) {
        let name = Line::of(Style { bold: true, ..Tone::Accent.into() }, "petasos");
        let place = format!(" {} in {}", env!("CARGO_PKG_VERSION"), self.talk.plan.folder.display());
        let mut rows = name.and(Tone::Dim, &place).wrap(screen::width());
        rows.extend(Line::of(Tone::Dim, "/help lists commands and keys.").wrap(screen::width()));
        self.view.block(rows);
        self.recall_the_end();
        if self.talk.plan.picks
            && let Err(error) = self.obey("/sessions").await
        {
            self.view.remark(Tone::Dim, &error.to_string());
        }
    }

    fn recall_the_end(&mut self) {
        let all = self.talk.spoken().unwrap_or_default();
        let earlier = all.len().saturating_sub(RECALLED);
        if earlier > 0 {
            self.view.remark(Tone::Dim, &format!("/history shows the {earlier} before these."));
        }
        self.view.recall(&all[earlier..]);
    }

    fn session(&self) -> Option<SessionId> {
        self.talk.session().ok().flatten().map(|session| session.id)
    }

    /// Does what a typed line says.
    pub(super) async fn obey(&mut self, line: &str) -> Result<(), CommandError> {
        match commands::interpret(self.talk, line).await? {
            Effect::Send(words) => self.send(&words).await?,
            Effect::Show(markdown, then) => {
                self.view.markdown(&markdown);
                if let Some(command) = then {
                    self.send(command).await?;
                }
            }
            Effect::Recall(all) => self.view.recall(&all),
            Effect::Pick(choices) => self.picker = Some(Picker::new(choices)),
            Effect::Insert(words) => self.paste(&words)?,
            Effect::Copy(words) => {
                self.view.screen.copy(&words);
                self.view.remark(Tone::Plain, "Sent to the terminal's clipboard, if it allows that.");
            }
            Effect::Wear(skin) => {
                self.view.screen.skin = self.view.screen.skin.map(|_| skin);
                self.view.remark(Tone::Accent, &format!("The skin is now {skin}."));
            }
            Effect::Clear => {
                self.view.screen.clear();
                self.send("/new").await?;
            }
            Effect::Quit => self.is_done = true,
        }
        Ok(())
    }

    async fn send(&mut self, words: &str) -> Result<(), CommandError> {
        if !self.talk.is_working {
            self.working_since = Instant::now();
        }
        if words.starts_with("/resume ") {
            self.resuming = Some(self.session());
        }
        let is_message = self.talk.asked.is_none() && !self.talk.plan.table.is_command(words);
        if self.talk.say(words).await? == (Taken::Stored { behind_turn: true }) && is_message {
            match self.talk.busy {
                BusyMode::Steer => self.view.remark(Tone::Dim, "I will read that at my next step."),
                BusyMode::Queue => self.view.remark(Tone::Dim, "Queued for after this task."),
                BusyMode::Interrupt => {}
            }
        }
        Ok(())
    }

    async fn witness(&mut self, happening: Happening) -> Result<(), Failure> {
        if !self.talk.note(&happening).await? {
            return Ok(());
        }
        let mut problem = None;
        match &happening {
            Happening::Said { buttons, .. } if !buttons.is_empty() => self.picker = Some(menu(buttons)),
            Happening::Question { .. } => self.picker = None,
            Happening::Ended(ended) => (self.fault, problem) = (talk::fault(ended), ended.problem.clone()),
            _ => {}
        }
        let is_idle = happening == Happening::Idle;
        if matches!(
            happening,
            Happening::Call { .. } | Happening::Said { .. } | Happening::Ended(_) | Happening::Idle
        ) && let Ok(status) = self.talk.status()
        {
            self.status = status;
        }
        self.view.show(happening);
        // A query reports it at the exit.
        if let Some(problem) = problem.filter(|_| !self.is_query) {
            self.view.remark(Tone::Bad, &problem);
        }
        if self.resuming.take_if(|_| is_idle).is_some_and(|left| left != self.session()) {
            self.recall_the_end();
        }
        Ok(())
    }

    fn draw(&mut self) -> std::io::Result<()> {
        let (width, height) = (screen::width(), screen::size().1);
        let mut rows = self.view.under_way();
        if !rows.is_empty() {
            rows.insert(0, Line::default());
        }
        rows.push(Line::default());
        match &self.talk.asked {
            Some(asked) => rows.extend(asked.rows()),
            None if self.talk.is_working => {
                let spent = self.working_since.elapsed();
                let spinner = SPINNER[(spent.as_millis() / TICK.as_millis()) as usize % SPINNER.len()];
                let words = format!(" Working, {} s · Ctrl-C stops", spent.as_secs());
                rows.push(Line::of(Tone::Accent, spinner).and(Tone::Dim, &words));
            }
            None => {}
        }
        rows.extend(
            self.talk.attachments.iter().map(|file| Line::of(Tone::Dim, &format!("+ {}", file.name))),
        );
        let top = rows.len();
        let listed = LISTED.min(height.saturating_sub(4)).max(1);
        if let Some(picker) = &self.picker {
            rows.extend(picker.rows(width, listed));
            let column = rows.get(top).map_or(0, Line::width);
            return self.view.screen.draw(rows, (top, column));
        }
        let (typed, (row, column)) = self.editor.layout(width - 2, height / 2);
        rows.extend(hang(&view::prompt(), typed));
        let completions = self.talk.plan.table.completions(self.editor.text());
        let widest = completions.iter().take(listed).map(|entry| entry.name.len()).max().unwrap_or(0);
        rows.extend(completions.iter().take(listed).map(|entry| {
            Line::of(Tone::Accent, &format!("  /{:widest$}  ", entry.name)).and(Tone::Dim, &entry.summary)
        }));
        rows.push(match completions.len().saturating_sub(listed) {
            _ if self.is_leaving => Line::of(Tone::Warning, "Press Ctrl-C again to leave."),
            0 => view::status_line(&self.status, width),
            more => Line::of(Tone::Dim, &format!("  … and {more} more")),
        });
        self.view.screen.draw(rows, (top + row, column + 2))
    }
}

fn menu(buttons: &[Vec<Button>]) -> Picker {
    let choice = |button: Button| Choice { label: button.label, detail: String::new(), command: button.data };
    Picker::new(buttons.concat().into_iter().map(choice).collect())
}
