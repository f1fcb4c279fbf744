//! How far the core has been handed each server's and each DM's messages.
//!
//! Ids grow with time across channels, so one cursor serves a whole server.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use petasos_adapter::{ChatId, Intake, NotStored};
use serenity::all::{ChannelId, GuildId};

use crate::snowflake;

/// Messages can arrive out of order, so a catch-up starts this far behind the newest.
const MARGIN: Duration = Duration::from_secs(60);
const MAX_SEEN: usize = 64;
/// Of each kind. Strangers' are forgotten first, and of those the one that was quiet longest.
const MAX_DMS: usize = 200;
const MAX_GUILDS: usize = 2500;
/// Begins the name of a note that marks a server as served.
const SERVED: &str = "served:";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stream {
    Guild(GuildId),
    Dm(ChannelId),
}

impl Stream {
    fn note(self) -> String {
        match self {
            Self::Guild(id) => format!("guild:{id}"),
            Self::Dm(id) => format!("dm:{id}"),
        }
    }

    fn from_note(name: &str) -> Option<Self> {
        match name.split_once(':')? {
            ("guild", id) => id.parse().ok().map(Self::Guild),
            ("dm", id) => id.parse().ok().map(Self::Dm),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Cursor {
    /// Everything up to this id is dealt with.
    pub after: u64,
    /// So are these later ones. What was turned away once must not be answered after a restart.
    seen: BTreeSet<u64>,
}

impl Cursor {
    pub fn at(after: u64) -> Self {
        Self { after, seen: BTreeSet::new() }
    }

    pub fn has_seen(&self, id: u64) -> bool {
        id <= self.after || self.seen.contains(&id)
    }

    pub fn pass(&mut self, id: u64) {
        self.seen.insert(id);
        let crowded_out = self.seen.iter().nth_back(MAX_SEEN).copied().unwrap_or(0);
        self.after = self.after.max(snowflake::earlier(id, MARGIN)).max(crowded_out);
        self.seen.retain(|seen| *seen > self.after);
    }

    fn from_note(note: &str) -> Option<Self> {
        let mut ids = note.split(' ').map_while(|id| id.parse().ok());
        Some(Self { after: ids.next()?, seen: ids.collect() })
    }

    fn note(&self) -> String {
        self.seen.iter().fold(self.after.to_string(), |note, id| format!("{note} {id}"))
    }
}

pub(super) struct Cursors {
    all: BTreeMap<Stream, Cursor>,
    /// The servers in which someone has been answered. The core knows only their channels.
    served: BTreeSet<GuildId>,
}

impl Cursors {
    pub fn from_notes(notes: &BTreeMap<String, String>) -> Self {
        Self {
            all: notes
                .iter()
                .filter_map(|(name, note)| Stream::from_note(name).zip(Cursor::from_note(note)))
                .collect(),
            served: notes.keys().filter_map(|name| name.strip_prefix(SERVED)?.parse().ok()).collect(),
        }
    }

    pub fn is_served(&self, guild: GuildId) -> bool {
        self.served.contains(&guild)
    }

    pub async fn mark_served(&mut self, intake: &dyn Intake, guild: GuildId) -> Result<(), NotStored> {
        self.served.insert(guild);
        intake.note(&format!("{SERVED}{guild}"), Some("")).await
    }

    pub fn get(&self, stream: Stream) -> Option<Cursor> {
        self.all.get(&stream).cloned()
    }

    pub fn dms(&self) -> Vec<(ChannelId, Cursor)> {
        let dms = self.all.iter().filter_map(|(stream, cursor)| match stream {
            Stream::Dm(channel) => Some((*channel, cursor.clone())),
            Stream::Guild(_) => None,
        });
        dms.collect()
    }

    pub async fn save(
        &mut self,
        intake: &dyn Intake,
        stream: Stream,
        cursor: Cursor,
    ) -> Result<(), NotStored> {
        if self.all.get(&stream) == Some(&cursor) {
            return Ok(());
        }
        intake.note(&stream.note(), Some(&cursor.note())).await?;
        self.all.insert(stream, cursor);
        Ok(())
    }

    /// Call it once the core has had the first message of `new`, and so knows whose chat that is.
    pub async fn make_room(&mut self, intake: &dyn Intake, new: Stream) -> Result<(), NotStored> {
        while let Some(quietest) = self.surplus(intake, matches!(new, Stream::Dm(_))).await? {
            self.all.remove(&quietest);
            intake.note(&quietest.note(), None).await?;
            if let Stream::Guild(guild) = quietest
                && self.served.remove(&guild)
            {
                intake.note(&format!("{SERVED}{guild}"), None).await?;
            }
            tracing::info!(
                "discord: {} is no longer caught up, as only {MAX_DMS} DMs and \
                 {MAX_GUILDS} servers are",
                quietest.note()
            );
        }
        Ok(())
    }

    /// Never the DM of an owner or a member.
    async fn surplus(&self, intake: &dyn Intake, dms: bool) -> Result<Option<Stream>, NotStored> {
        let kind = || self.all.iter().filter(move |(stream, _)| matches!(stream, Stream::Dm(_)) == dms);
        if kind().count() <= if dms { MAX_DMS } else { MAX_GUILDS } {
            return Ok(None);
        }
        let ids = || self.dms().into_iter().map(|(id, _)| ChatId::new(id)).collect();
        let admitted = if dms { intake.admitted_chats(Some(ids())).await? } else { Vec::new() }.into_iter();
        let is_members: BTreeMap<ChannelId, bool> =
            admitted.filter_map(|chat| Some((chat.id.as_str().parse().ok()?, chat.is_members))).collect();
        let ranked = kind().filter_map(|(stream, cursor)| {
            let is_admitted = match stream {
                Stream::Guild(guild) => self.is_served(*guild),
                Stream::Dm(channel) if is_members.get(channel) == Some(&true) => return None,
                Stream::Dm(channel) => is_members.contains_key(channel),
            };
            Some((is_admitted, cursor.after, *stream))
        });
        Ok(ranked.min().map(|(.., stream)| stream))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> u64 {
        snowflake::at((1_800_000_000 + second) * 1000)
    }

    #[test]
    fn a_late_message_inside_the_margin_is_still_missing() {
        let mut cursor = Cursor::at(at(0));
        cursor.pass(at(10));
        assert!(cursor.has_seen(at(-1)) && !cursor.has_seen(at(5)));
        cursor.pass(at(100));
        assert!(cursor.has_seen(at(10)) && cursor.has_seen(at(100)) && !cursor.has_seen(at(99)));
        assert_eq!(Cursor::from_note(&cursor.note()), Some(cursor));
    }

    #[test]
    fn a_flood_narrows_the_margin_instead_of_growing_the_note() {
        let mut cursor = Cursor::at(at(0));
        (1..=1000).for_each(|offset| cursor.pass(at(1) + offset));
        assert_eq!(cursor.seen.len(), MAX_SEEN);
        assert!((1..=1000).all(|offset| cursor.has_seen(at(1) + offset)));
    }
}
