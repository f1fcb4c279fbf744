//! Finding messages by their words.
//!
//! Whoever searches first indexes what was written since, so a turn pays nothing for it. A search
//! reads matches from one end of the index and stops when it has enough: a word that is in every
//! message costs little more than a rare one. FTS5's own ranking would visit every match.

mod index;
#[cfg(test)]
mod tests;
mod words;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use super::columns::{Columns, Sql};
use super::{Session, Store, StoreError, Within};
use crate::domain::{Scope, SessionId, Timestamp};
pub(crate) use words::Terms;

/// What a person wrote, without the lines that were added for the model.
const CONTENT: &str = "substr(ifnull(nullif(typed, ''), text), 1, 100000)";
/// Matches are put in order this many at a time, so that pages neither overlap nor leave gaps.
const RANKED_TOGETHER: usize = 500;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub(crate) enum Sort {
    /// Conversations with people come before jobs and other errands.
    #[default]
    Best,
    Newest,
    Oldest,
}

#[derive(Clone, Copy, Debug, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub(crate) enum Author {
    User,
    Assistant,
    Tool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Search<'a> {
    /// Empty for all.
    pub(crate) authors: &'a [Author],
    pub(crate) except: Option<&'a SessionId>,
    /// One of the terms is enough. Rare ones count most.
    pub(crate) any_term: bool,
    pub(crate) sort: Sort,
    pub(crate) offset: usize,
    pub(crate) limit: usize,
}

/// A message, with what names its conversation.
#[derive(Debug, Serialize)]
pub(crate) struct Hit {
    pub(crate) id: i64,
    pub(crate) session_id: SessionId,
    pub(crate) title: Option<String>,
    pub(crate) source: String,
    pub(crate) scope: Scope,
    pub(crate) role: String,
    pub(crate) timestamp: Timestamp,
    #[serde(skip)]
    pub(crate) content: String,
}

struct Match {
    id: i64,
    at: i64,
    score: f32,
    /// For a message that no turn wrote: what its original, if it has one, is in `Matches::sayings`.
    original: Option<u64>,
}

/// Matches in the order in which they were met, each message once however often it was copied.
#[derive(Default)]
struct Matches {
    list: Vec<Match>,
    places: HashMap<u64, usize>,
    /// Each match's session, role and text.
    sayings: HashSet<u64>,
    hasher: RandomState,
}

impl Store {
    /// No page of a search reaches further.
    pub(crate) const MOST_HITS: usize = 10_000;

    /// Among the messages that `index_more` has reached.
    pub(crate) fn search(
        &self,
        within: Within,
        terms: &Terms,
        search: Search,
    ) -> Result<Vec<Hit>, StoreError> {
        let end = search.offset.saturating_add(search.limit).min(Self::MOST_HITS);
        self.database.read(|db| {
            // One view for all statements, since a deleted message's id can pass to another scope's.
            let db = db.unchecked_transaction()?;
            let ranked =
                Finder { db: &db, within, terms, search }.ranked(end.next_multiple_of(RANKED_TOGETHER))?;
            let sql = format!("{} WHERE messages.id = ?", select_hits());
            let page = ranked.iter().take(end).skip(search.offset);
            page.filter_map(|found| db.one(&sql, [found.id], read_hit).transpose()).collect()
        })
    }

    /// What people and the agent said in `session`: the message `around`, and `each_side` before and after it.
    pub(crate) fn messages_around(
        &self,
        session: &Session,
        around: i64,
        each_side: u32,
    ) -> Result<Vec<Hit>, StoreError> {
        let said = "SELECT id FROM messages WHERE session_id = ?1 AND undone_in IS NULL
                    AND (id = ?2 OR role != 'tool' AND text != '')";
        let sql = format!(
            "{} WHERE messages.id IN (SELECT id FROM ({said} AND id <= ?2 ORDER BY id DESC LIMIT ?3 + 1)
                            UNION ALL SELECT id FROM ({said} AND id > ?2 ORDER BY id LIMIT ?3))
             ORDER BY messages.id",
            select_hits()
        );
        self.database.read(|db| db.all(&sql, params![session.id.as_str(), around, each_side], read_hit))
    }
}

struct Finder<'a> {
    db: &'a Connection,
    within: Within<'a>,
    terms: &'a Terms,
    search: Search<'a>,
}

impl Finder<'_> {
    fn ranked(&self, enough: usize) -> Result<Vec<Match>, StoreError> {
        let Search { sort, any_term, .. } = self.search;
        let mut ranked = Vec::new();
        // `AND _chat` would step through a list of nearly all messages; `NOT` is asked only about matches.
        let kinds: &[&str] = if sort == Sort::Best { &[" NOT _errand", " AND _errand"] } else { &[""] };
        for kind in kinds {
            let mut matches = Matches::default();
            if any_term {
                let share = RANKED_TOGETHER / self.terms.phrases.len().min(RANKED_TOGETHER);
                for phrase in &self.terms.phrases {
                    let before = matches.list.len();
                    self.collect(phrase, kind, before + share, &mut matches)?;
                    let rarity = 1.0 + (share as f32 / (matches.list.len() - before).max(1) as f32).ln();
                    matches.list[before..].iter_mut().for_each(|found| found.score += 2.0 * rarity);
                }
            } else {
                self.collect(&self.terms.phrases.join(" AND "), kind, enough, &mut matches)?;
            }
            // Hermes may give a copy a new time, so an imported one is known by its parent's having the same.
            matches.list.retain(|found| found.original.is_none_or(|it| !matches.sayings.contains(&it)));
            for together in matches.list.chunks_mut(RANKED_TOGETHER) {
                together.sort_by(|one, other| match sort {
                    Sort::Best => other.score.total_cmp(&one.score).then(other.at.cmp(&one.at)),
                    Sort::Newest => other.at.cmp(&one.at),
                    Sort::Oldest => one.at.cmp(&other.at),
                });
            }
            ranked.append(&mut matches.list);
            if ranked.len() >= enough {
                break;
            }
        }
        Ok(ranked)
    }

    fn collect(
        &self,
        sought: &str,
        kind: &str,
        enough: usize,
        matches: &mut Matches,
    ) -> Result<(), StoreError> {
        let scope = match self.within {
            Within::Scope(scope) => Some(scope.as_str()),
            Within::AllScopes => None,
        };
        // The scope's mark makes the search quick; its column, below, is what decides.
        let mut expression = sought.to_owned();
        expression.extend(scope.map(|scope| format!(" AND {}", index::scope_mark(scope))));
        if !self.search.authors.is_empty() {
            let marks: Vec<String> = self.search.authors.iter().map(|author| format!("_{author}")).collect();
            expression += &format!(" AND ({})", marks.join(" OR "));
        }
        let expression = format!("({expression}){kind}");
        let sql = format!(
            "SELECT messages.id, created_at, {CONTENT}, scope, role, call_id, session_id, iif(turn_id IS NULL, parent_id, NULL)
             FROM search_index CROSS JOIN messages ON messages.id = search_index.rowid
                               CROSS JOIN sessions ON sessions.id = session_id
             WHERE search_index MATCH ?1 AND (?2 IS NULL OR scope = ?2) AND undone_in IS NULL AND session_id IS NOT ?3
             ORDER BY search_index.rowid {}",
            if self.search.sort == Sort::Oldest { "ASC" } else { "DESC" }
        );
        let mut statement = self.db.prepare_cached(&sql)?;
        let mut rows =
            statement.query(params![expression, scope, self.search.except.map(SessionId::as_str)])?;
        while matches.list.len() < enough
            && let Some(row) = rows.next()?
        {
            matches.add(row, self.terms)?;
        }
        Ok(())
    }
}

impl Matches {
    fn add(&mut self, row: &Row, terms: &Terms) -> rusqlite::Result<()> {
        let text = |column: usize| Ok::<_, rusqlite::Error>(row.get_ref(column)?.as_str_or_null()?);
        let (id, at, content): (i64, i64, _) = (row.get(0)?, row.get(1)?, text(2)?.unwrap_or_default());
        if !terms.confirms(content) {
            return Ok(());
        }
        // A copy keeps the time of its original. That of a tool's result may be shorter.
        let saying = self.hasher.hash_one((text(3)?, text(4)?, text(5)?.unwrap_or(content)));
        let identity = self.hasher.hash_one((saying, at));
        self.sayings.insert(self.hasher.hash_one((saying, text(6)?)));
        let original = text(7)?.map(|parent| self.hasher.hash_one((saying, Some(parent))));
        match self.places.entry(identity) {
            Entry::Occupied(place) => {
                let known = &mut self.list[*place.get()];
                if id < known.id {
                    (known.id, known.original) = (id, original);
                }
            }
            Entry::Vacant(place) => {
                place.insert(self.list.len());
                self.list.push(Match { id, at, score: terms.score(content), original });
            }
        }
        Ok(())
    }
}

fn select_hits() -> String {
    format!(
        "SELECT messages.id, session_id, title, source, scope, role, created_at, {CONTENT} AS content
         FROM messages JOIN sessions ON sessions.id = session_id"
    )
}

fn read_hit(row: &Row) -> rusqlite::Result<Hit> {
    Ok(Hit {
        id: row.get("id")?,
        session_id: SessionId::new(row.text("session_id")?),
        title: row.get("title")?,
        source: row.get("source")?,
        scope: Scope::new(row.text("scope")?),
        role: row.get("role")?,
        timestamp: row.time("created_at")?,
        content: row.get("content")?,
    })
}
