//! What each key does.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};

use super::app::App;
use super::question::Asked;
use super::skin::Tone;
use crate::domain::CommandError;

impl App<'_> {
    pub(super) async fn handle(&mut self, event: Event) -> Result<(), CommandError> {
        match event {
            Event::Key(key) => self.press(key).await,
            Event::Paste(words) if self.picker.is_none() => self.paste(&words),
            _ => Ok(()),
        }
    }

    pub(super) fn paste(&mut self, words: &str) -> Result<(), CommandError> {
        match self.editor.insert(&words.replace("\r\n", "\n").replace('\r', "\n")) {
            true => Ok(()),
            false => Err("That is longer than 1 MiB. Save it as a file, and ask about that.".into()),
        }
    }

    async fn press(&mut self, key: KeyEvent) -> Result<(), CommandError> {
        let was_leaving = std::mem::take(&mut self.is_leaving);
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        match (key.code, control) {
            (KeyCode::Char('c'), true) => return self.interrupt(was_leaving).await,
            (KeyCode::Char('z'), true) => return Ok(self.view.screen.suspend()?),
            _ => {}
        }
        if let Some(picker) = &mut self.picker {
            match (key.code, picker.chosen()) {
                (KeyCode::Esc, _) => self.picker = None,
                (KeyCode::Enter, Some(command)) => {
                    self.picker = None;
                    self.obey(&command).await?;
                }
                _ => picker.press(key),
            }
            return Ok(());
        }
        match (key.code, control) {
            (KeyCode::Char('d'), true) if self.editor.text().is_empty() => self.is_done = true,
            (KeyCode::Char('l'), true) => self.view.screen.clear(),
            (KeyCode::Char('v'), true) => self.obey("/paste").await?,
            (KeyCode::Char('j'), true) => self.paste("\n")?,
            (KeyCode::Enter, _) if !key.modifiers.is_empty() => self.paste("\n")?,
            (KeyCode::Enter, _) => self.submit().await?,
            (KeyCode::Esc, _) if self.talk.asked.as_ref().is_some_and(Asked::is_approval) => {
                self.obey("no").await?
            }
            (KeyCode::Tab, _) => self.complete(),
            (KeyCode::Up, _) | (KeyCode::Char('p' | 'r'), true) => self.step(true),
            (KeyCode::Down, _) | (KeyCode::Char('n'), true) => self.step(false),
            _ => {
                self.history.stop_browsing();
                self.editor.press(key);
            }
        }
        Ok(())
    }

    /// A turn comes first, and what has been typed meanwhile stays.
    async fn interrupt(&mut self, was_leaving: bool) -> Result<(), CommandError> {
        let had_picker = self.picker.take().is_some();
        if self.talk.is_working {
            self.view.flush();
            self.talk.visit.stop().await?;
        } else if !had_picker && self.editor.replace(String::new()).is_empty() {
            (self.is_done, self.is_leaving) = (was_leaving, true);
        }
        self.history.stop_browsing();
        Ok(())
    }

    async fn submit(&mut self) -> Result<(), CommandError> {
        let is_blank = self.editor.text().trim().is_empty() && self.talk.attachments.is_empty();
        if is_blank || self.editor.continue_line() {
            return Ok(());
        }
        let line = self.editor.replace(String::new());
        self.view.echo(&self.talk.plan.workshop.secrets.mask(&line));
        if self.talk.asked.is_none()
            && let Err(error) = self.history.add(&line)
        {
            self.view.remark(Tone::Dim, &format!("I cannot save the history: {error}"));
        }
        let outcome = self.obey(&line).await;
        // A message that was refused is not lost.
        if outcome.is_err() && !line.trim_start().starts_with('/') {
            self.editor.replace(line);
        }
        outcome
    }

    /// As far as the commands that fit agree.
    fn complete(&mut self) {
        let completed = match self.talk.plan.table.completions(self.editor.text()).as_slice() {
            [] => return,
            [only] => format!("/{} ", only.name),
            [first, .., last] => {
                let shared = first.name.chars().zip(last.name.chars()).take_while(|(a, b)| a == b);
                std::iter::once('/').chain(shared.map(|(sign, _)| sign)).collect()
            }
        };
        self.editor.replace(completed);
    }

    fn step(&mut self, upwards: bool) {
        if self.editor.change_line(upwards) {
            return;
        }
        if let Some(entry) =
            if upwards { self.history.earlier(self.editor.text()) } else { self.history.later() }
        {
            self.editor.replace(entry);
        }
    }
}
