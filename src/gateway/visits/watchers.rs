//! Who watches which lane, and what each has not read yet.

use std::collections::VecDeque;
use std::sync::Arc;

use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Happening;
use crate::domain::{Answer, Envelope, Question, Scope, SessionKey};
use crate::store::OpenQuestion;

/// Pieces of text that follow one another count as one.
const MOST_UNREAD: usize = 256;

#[derive(Default)]
pub(in crate::gateway) struct Watchers(DashMap<SessionKey, Watched>);

struct Watched {
    /// Of its first visitor.
    envelope: Envelope,
    watchers: Vec<Arc<Watcher>>,
}

pub(super) struct Watcher {
    scope: Scope,
    state: Mutex<State>,
    news: Notify,
}

#[derive(Default)]
struct State {
    unread: VecDeque<Happening>,
    /// Shown, and not settled yet.
    asked: Option<Question>,
    /// How often the lane may have fallen idle, and how far that has been looked into.
    nudges: u64,
    checked: u64,
}

impl Watchers {
    pub(super) fn add(&self, lane: &SessionKey, envelope: &Envelope) -> Arc<Watcher> {
        let state = Mutex::new(State { nudges: 1, ..State::default() });
        let watcher = Arc::new(Watcher { scope: envelope.scope.clone(), state, news: Notify::new() });
        let unwatched = || Watched { envelope: envelope.clone(), watchers: Vec::new() };
        self.0.entry(lane.clone()).or_insert_with(unwatched).watchers.push(watcher.clone());
        watcher
    }

    pub(super) fn remove(&self, lane: &SessionKey, watcher: &Arc<Watcher>, keep_lane: bool) {
        self.0.remove_if_mut(lane, |_, watched| {
            watched.watchers.retain(|other| !Arc::ptr_eq(other, watcher));
            watched.watchers.is_empty() && !keep_lane
        });
    }

    /// `false` if somebody watches it.
    pub(super) fn forget(&self, lane: &SessionKey) -> bool {
        self.0.remove_if(lane, |_, watched| watched.watchers.is_empty()).is_some()
    }

    pub(super) fn lanes(&self) -> Vec<(SessionKey, Envelope)> {
        self.0.iter().map(|watched| (watched.key().clone(), watched.envelope.clone())).collect()
    }

    pub(super) fn each(&self, lane: &SessionKey, scope: &Scope, act: impl Fn(&Watcher)) {
        if let Some(watched) = self.0.get(lane) {
            watched.watchers.iter().filter(|watcher| watcher.scope == *scope).for_each(|it| act(it));
        }
    }

    /// A worker of `lane` has retired.
    pub(in crate::gateway) fn nudge(&self, lane: &SessionKey) {
        if let Some(watched) = self.0.get(lane) {
            watched.watchers.iter().for_each(|watcher| watcher.nudge());
        }
    }
}

impl Watcher {
    pub(super) fn show(&self, happening: Happening) {
        self.state.lock().push(happening);
        self.news.notify_one();
    }

    /// Shows each question once, also to a visit that begins while it is being asked.
    pub(super) fn ask(&self, OpenQuestion { question, expires, .. }: &OpenQuestion) {
        let mut state = self.state.lock();
        if state.asked.as_ref() != Some(question) {
            state.asked = Some(question.clone());
            let Question { token, markdown, buttons, need, .. } = question.clone();
            state.push(Happening::Question { token, markdown, buttons, expires: *expires, need });
            self.news.notify_one();
        }
    }

    pub(super) fn settle(&self, wording: impl Fn(&Question) -> String) {
        let asked = self.state.lock().asked.take();
        if let Some(question) = asked {
            self.show(Happening::Settled { markdown: wording(&question), token: question.token });
        }
    }

    /// For a turn that ends with its question open.
    pub(super) fn drop_question(&self) {
        self.settle(|question| question.settled(&Answer::Stopped));
    }

    pub(super) fn take(&self) -> Option<Happening> {
        self.state.lock().unread.pop_front()
    }

    pub(super) fn nudge(&self) {
        self.state.lock().nudges += 1;
        self.news.notify_one();
    }

    pub(super) fn unchecked_nudge(&self) -> Option<u64> {
        let state = self.state.lock();
        Some(state.nudges).filter(|nudges| *nudges > state.checked)
    }

    /// `false` if something has happened since `nudge`, which is then left to be checked again.
    pub(super) fn checked(&self, nudge: u64) -> bool {
        let mut state = self.state.lock();
        let is_latest = state.unread.is_empty() && state.nudges == nudge;
        if is_latest {
            state.checked = nudge;
        }
        is_latest
    }

    pub(super) async fn news(&self) {
        self.news.notified().await;
    }
}

impl State {
    fn push(&mut self, happening: Happening) {
        if let (Some(Happening::Text { text }), Happening::Text { text: more }) =
            (self.unread.back_mut(), &happening)
        {
            return text.push_str(more);
        }
        self.unread.push_back(happening);
        if self.unread.len() > MOST_UNREAD {
            self.unread.remove(self.unread.iter().position(Happening::is_piece).unwrap_or(0));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_reader_loses_pieces_and_another_scope_sees_nothing() {
        let (watchers, lane) = (Watchers::default(), SessionKey::new("lane"));
        let slow = watchers.add(&lane, &Envelope::terminal());
        let other = watchers.add(&lane, &Envelope { scope: Scope::new("other"), ..Envelope::terminal() });
        let show = |happening: Happening| {
            watchers.each(&lane, &Scope::owner(), |watcher| watcher.show(happening.clone()));
        };
        let said = Happening::Said { markdown: "Done.".to_owned(), buttons: Vec::new() };

        show(said.clone());
        (0..1000).for_each(|number| show(Happening::Notice { markdown: number.to_string() }));
        ["a", "b"].into_iter().for_each(|text| show(Happening::Text { text: text.to_owned() }));

        let read: Vec<_> = std::iter::from_fn(|| slow.take()).collect();
        assert_eq!((read.len(), &read[0]), (MOST_UNREAD, &said));
        assert_eq!(read.last(), Some(&Happening::Text { text: "ab".to_owned() }));
        assert_eq!(other.take(), None);
    }
}
