//! The people, what they ask, and the words that must come back.

use std::sync::Arc;

use rand::Rng;
use rand::seq::IndexedRandom;

use crate::harness::{Home, Person, Platform, User};

#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Plain,
    /// Its answer is the same as that of every other of its kind.
    Same,
    Tool,
    /// Slow enough for a preview.
    Slow,
    /// Several parts on every platform.
    Long,
    /// Several parts that are all alike.
    Chant,
    /// The model refuses a turn that opens with it.
    Doomed,
}

/// In percent.
const MIX: [(Kind, u32); 7] = [
    (Kind::Plain, 55),
    (Kind::Same, 25),
    (Kind::Tool, 12),
    (Kind::Slow, 4),
    (Kind::Long, 2),
    (Kind::Chant, 1),
    (Kind::Doomed, 1),
];

#[derive(Clone, Copy, PartialEq)]
pub struct Ask {
    pub number: usize,
    pub kind: Kind,
}

impl Ask {
    pub fn name(self) -> String {
        format!("ask{}", self.number)
    }

    /// Finds it at the end of a message as the model gets it.
    pub fn read(message: &str) -> Option<Self> {
        let mut words = message.split_whitespace().rev();
        Some(Self {
            kind: words.next()?.parse().ok()?,
            number: words.next()?.strip_prefix("ask")?.parse().ok()?,
        })
    }

    pub fn answer(self) -> Vec<String> {
        let (number, filler) = (self.number, "o".repeat(50));
        match self.kind {
            Kind::Same => vec!["Noted.".to_owned()],
            Kind::Long => (0..80).map(|word| format!("re{number}word{word}{filler}")).collect(),
            Kind::Chant => vec![format!("re{number}{filler}"); 80],
            Kind::Plain | Kind::Tool | Kind::Slow | Kind::Doomed => vec![format!("re{number}")],
        }
    }
}

pub struct Chat {
    pub platform: Arc<dyn Platform>,
    pub person: Person,
    pub asks: Vec<Ask>,
}

impl Chat {
    /// As `--deliver` takes it.
    pub fn address(&self) -> String {
        format!("{}:{}", self.platform.facts().name, self.platform.chat_id(self.person.place))
    }
}

#[derive(Default)]
pub struct Crowd {
    pub chats: Vec<Chat>,
    /// One on each platform, for jobs and alarms.
    pub offices: Vec<Chat>,
    pub asked: usize,
    draws: usize,
}

impl Crowd {
    /// All are owners, since only those may run commands.
    pub fn gather(&mut self, home: &Home, platform: &Arc<dyn Platform>, private_chats: usize) {
        let seat = |index: usize, place: fn(&dyn Platform, User) -> Person| {
            let user = User { id: 8000 + index as i64, name: "Someone" };
            home.set(&format!("access.roles.{}:{}", platform.facts().name, platform.user_id(user)), "owner");
            Chat { platform: platform.clone(), person: place(platform.as_ref(), user), asks: Vec::new() }
        };
        self.offices.push(seat(0, |platform, user| platform.in_private(user)));
        self.chats.push(seat(1, |platform, user| platform.in_thread(user)));
        self.chats.extend(
            (2..2 + private_chats).map(|index| seat(index, |platform, user| platform.in_private(user))),
        );
    }

    /// Often one person says the same kind of thing several times in a row. Returns how many things.
    pub fn someone_speaks(&mut self, random: &mut impl Rng) -> usize {
        let (chat, drawn) =
            (random.random_range(0..self.chats.len()), MIX.choose_weighted(random, |it| it.1).unwrap());
        // Even the shortest run has every kind.
        let (kind, _) = *MIX.get(self.draws).unwrap_or(drawn);
        self.draws += 1;
        let times = *[1, 1, 1, 1, 2, 3].choose(random).unwrap();
        (0..times).for_each(|_| self.speak(chat, kind));
        times
    }

    pub fn all_speak(&mut self) {
        (0..self.chats.len()).for_each(|chat| self.speak(chat, Kind::Plain));
    }

    fn speak(&mut self, chat: usize, kind: Kind) {
        let (ask, chat) = (Ask { number: self.asked, kind }, &mut self.chats[chat]);
        let mention = if chat.person.place.thread.is_some() { "@pbot " } else { "" };
        chat.person.says(&format!("{mention}{} {kind}", ask.name()));
        chat.asks.push(ask);
        self.asked += 1;
    }
}
