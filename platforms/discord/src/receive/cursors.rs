//! How far the core has been handed each server's and each DM's messages.
//!
//! Ids grow with time across channels, so one cursor serves a whole server.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use petasos_adapter::{Intake, NotStored};
use serenity::all::{ChannelId, GuildId};

use crate::snowflake;

/// Messages can arrive out of order, so a catch-up starts this far behind the newest.
const MARGIN: Duration = Duration::from_secs(60);
const MAX_SEEN: usize = 64;
/// Of each kind. The ones that were quiet longest are forgotten.
const MAX_DMS: usize = 200;
const MAX_GUILDS: usize = 2500;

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

pub(super) struct Cursors(BTreeMap<Stream, Cursor>);

impl Cursors {
    pub fn from_notes(notes: &BTreeMap<String, String>) -> Self {
        Self(
            notes
                .iter()
                .filter_map(|(name, note)| Stream::from_note(name).zip(Cursor::from_note(note)))
                .collect(),
        )
    }

    pub fn get(&self, stream: Stream) -> Option<Cursor> {
        self.0.get(&stream).cloned()
    }

    pub fn dms(&self) -> Vec<(ChannelId, Cursor)> {
        let dms = self.0.iter().filter_map(|(stream, cursor)| match stream {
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
        if self.0.get(&stream) == Some(&cursor) {
            return Ok(());
        }
        intake.note(&stream.note(), Some(&cursor.note())).await?;
        if self.0.insert(stream, cursor).is_none()
            && let Some(quietest) = self.surplus(matches!(stream, Stream::Dm(_)))
        {
            self.0.remove(&quietest);
            intake.note(&quietest.note(), None).await?;
            tracing::info!(
                "discord: {} was quiet longest and is no longer caught up, as only {MAX_DMS} DMs and \
                 {MAX_GUILDS} servers are",
                quietest.note()
            );
        }
        Ok(())
    }

    fn surplus(&self, dms: bool) -> Option<Stream> {
        let kind = self.0.iter().filter(|(stream, _)| matches!(stream, Stream::Dm(_)) == dms);
        let (quietest, _) = kind.clone().min_by_key(|(_, cursor)| cursor.after)?;
        (kind.count() > if dms { MAX_DMS } else { MAX_GUILDS }).then_some(*quietest)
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
