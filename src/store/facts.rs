//! The local fact store's rows. Every operation stays inside one scope.

use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use super::columns::{Columns, Sql, now};
use super::{Commit, Store, StoreError};
use crate::domain::{Scope, Timestamp};

pub(crate) const MOST_FACTS: u32 = 20_000;

const COLUMNS: &str = "facts.id, content, category, tags, trust, helpful, created_at, updated_at";
/// Takes the scope, the category and the least trust.
const WANTED: &str = "scope = ?1 AND (?2 IS NULL OR category = ?2) AND trust >= ?3";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct FactId(pub(crate) i64);

/// Under Hermes's field names.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Fact {
    pub(crate) content: String,
    pub(crate) category: String,
    pub(crate) tags: String,
    #[serde(rename = "trust_score")]
    pub(crate) trust: f64,
    pub(crate) helpful_count: u32,
    pub(crate) created_at: Timestamp,
    pub(crate) updated_at: Timestamp,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct StoredFact {
    #[serde(rename = "fact_id")]
    pub(crate) id: FactId,
    #[serde(flatten)]
    pub(crate) fact: Fact,
}

#[derive(Clone)]
pub(crate) struct FactFilter {
    pub(crate) scope: Scope,
    pub(crate) category: Option<String>,
    pub(crate) least_trust: f64,
}

/// How several phrases combine in a search.
#[derive(Clone, Copy)]
pub(crate) enum Phrases {
    Any,
    All,
}

impl Store {
    /// The fact's id, also if it was there already, or `None` if the scope is full. A `mirrored` fact goes with
    /// the entry that it copies, unless it is also added in its own right.
    pub(crate) fn add_fact(
        &self,
        scope: &Scope,
        fact: &Fact,
        mirrored: bool,
    ) -> Result<Option<FactId>, StoreError> {
        self.database.write(Commit::Synced, |db| match id_of(db, scope, &fact.content)? {
            Some(id) => {
                db.run("UPDATE facts SET mirrored = mirrored AND ? WHERE id = ?", params![mirrored, id.0])?;
                Ok(Some(id))
            }
            None if count(db, scope)? >= MOST_FACTS => Ok(None),
            None => insert(db, scope, fact, mirrored).map(Some),
        })
    }

    /// Brings facts from elsewhere with their trust and dates, past the limit too, and leaves those that are
    /// there alone. Returns how many were new.
    pub(crate) fn import_facts(&self, scope: &Scope, facts: &[Fact]) -> Result<usize, StoreError> {
        self.database.write(Commit::Synced, |db| {
            facts.iter().try_fold(0, |new, fact| match id_of(db, scope, &fact.content)? {
                Some(_) => Ok(new),
                None => insert(db, scope, fact, false).map(|_| new + 1),
            })
        })
    }

    /// Returns the fact as it is now, or `None` if the scope has none with this id.
    pub(crate) fn change_fact(
        &self,
        scope: &Scope,
        id: FactId,
        change: impl FnOnce(&mut Fact),
    ) -> Result<Option<StoredFact>, StoreError> {
        self.database.write(Commit::Synced, |db| {
            let Some(StoredFact { mut fact, .. }) = by_id(db, scope, id)? else { return Ok(None) };
            change(&mut fact);
            db.run(
                "UPDATE facts SET embedded_by = iif(content = ?2, embedded_by, NULL), mirrored = mirrored AND content = ?2,
                     embedding = iif(content = ?2, embedding, NULL),
                     content = ?2, category = ?3, tags = ?4, words = ?5, trust = ?6, helpful = ?7, updated_at = ?8
                 WHERE id = ?1",
                params![id.0, fact.content, fact.category, fact.tags, indexed(&fact), trust(&fact), fact.helpful_count, now()],
            )?;
            by_id(db, scope, id)
        })
    }

    pub(crate) fn remove_fact(&self, scope: &Scope, id: FactId) -> Result<bool, StoreError> {
        let sql = "DELETE FROM facts WHERE scope = ? AND id = ?";
        self.database.write(Commit::Synced, |db| Ok(db.run(sql, params![scope.as_str(), id.0])? > 0))
    }

    pub(crate) fn remove_mirrored_fact(&self, scope: &Scope, content: &str) -> Result<(), StoreError> {
        let sql = "DELETE FROM facts WHERE scope = ? AND content = ? AND mirrored";
        self.database.write(Commit::Synced, |db| db.run(sql, [scope.as_str(), content]).map(drop))
    }

    pub(crate) fn erase_facts(&self, scope: &Scope) -> Result<(), StoreError> {
        let sql = "DELETE FROM facts WHERE scope = ?";
        self.database.write(Commit::Synced, |db| db.run(sql, [scope.as_str()]).map(drop))
    }

    pub(crate) fn count_facts(&self, scope: &Scope) -> Result<u32, StoreError> {
        self.database.read(|db| count(db, scope))
    }

    /// The most trusted first, then the latest.
    pub(crate) fn facts(&self, filter: &FactFilter, limit: u32) -> Result<Vec<StoredFact>, StoreError> {
        let sql = format!(
            "SELECT {COLUMNS} FROM facts WHERE {WANTED} ORDER BY trust DESC, updated_at DESC, id LIMIT ?4"
        );
        let FactFilter { scope, category, least_trust } = filter;
        self.database.read(|db| db.all(&sql, params![scope.as_str(), category, least_trust, limit], read))
    }

    /// The best matches first, each with its BM25 score, which is above 0. Punctuation in a phrase is only text.
    pub(crate) fn match_facts(
        &self,
        filter: &FactFilter,
        phrases: &[String],
        combined: Phrases,
        limit: u32,
    ) -> Result<Vec<(StoredFact, f64)>, StoreError> {
        let phrases =
            phrases.iter().map(|phrase| fact_words(phrase).join(" ")).filter(|words| !words.is_empty());
        // A lone ideograph is also the start of pairs.
        let lone = |words: &str| words.chars().count() == 1 && words.chars().all(is_unspaced);
        let phrases: Vec<String> =
            phrases.map(|words| format!("\"{words}\"{}", if lone(&words) { "*" } else { "" })).collect();
        if phrases.is_empty() {
            return Ok(Vec::new());
        }
        let query = phrases.join(match combined {
            Phrases::Any => " OR ",
            Phrases::All => " AND ",
        });
        let sql = format!(
            "SELECT {COLUMNS}, -bm25(fact_words) AS score FROM fact_words CROSS JOIN facts ON facts.id = fact_words.rowid
             WHERE fact_words MATCH ?4 AND {WANTED} ORDER BY score DESC, facts.id LIMIT ?5"
        );
        let FactFilter { scope, category, least_trust } = filter;
        self.database.read(|db| {
            db.all(&sql, params![scope.as_str(), category, least_trust, query, limit], |row| {
                Ok((read(row)?, row.get("score")?))
            })
        })
    }

    /// What `measure` makes of each embedding by `model`. One vector is in memory at a time.
    pub(crate) fn measure_facts(
        &self,
        filter: &FactFilter,
        model: &str,
        measure: impl Fn(&[u8]) -> f64,
    ) -> Result<Vec<(FactId, f64)>, StoreError> {
        let sql = format!("SELECT id, embedding FROM facts WHERE {WANTED} AND embedded_by = ?4");
        let FactFilter { scope, category, least_trust } = filter;
        self.database.read(|db| {
            db.all(&sql, params![scope.as_str(), category, least_trust, model], |row| {
                Ok((FactId(row.get(0)?), measure(row.get_ref(1)?.as_blob()?)))
            })
        })
    }

    pub(crate) fn fact(&self, scope: &Scope, id: FactId) -> Result<Option<StoredFact>, StoreError> {
        self.database.read(|db| by_id(db, scope, id))
    }

    /// In random order, so that one which the model refuses does not block the rest.
    pub(crate) fn facts_to_embed(
        &self,
        scope: &Scope,
        model: &str,
        limit: u32,
    ) -> Result<Vec<StoredFact>, StoreError> {
        let sql = format!(
            "SELECT {COLUMNS} FROM facts
             WHERE id IN (SELECT id FROM facts WHERE scope = ? AND embedded_by IS NOT ? ORDER BY random() LIMIT ?)
             ORDER BY random()"
        );
        self.database.read(|db| db.all(&sql, params![scope.as_str(), model, limit], read))
    }

    /// A fact that was reworded meanwhile is skipped.
    pub(crate) fn embed_facts(
        &self,
        scope: &Scope,
        model: &str,
        facts: &[(StoredFact, Vec<u8>)],
    ) -> Result<(), StoreError> {
        let sql =
            "UPDATE facts SET embedded_by = ?, embedding = ? WHERE id = ? AND scope = ? AND content = ?";
        self.database.write(Commit::Unsynced, |db| {
            facts.iter().try_for_each(|(StoredFact { id, fact }, vector)| {
                db.run(sql, params![model, vector, id.0, scope.as_str(), fact.content]).map(drop)
            })
        })
    }
}

/// The words of `text` in lower case. Scripts that leave no spaces give each pair of neighbours.
pub(crate) fn fact_words(text: &str) -> Vec<String> {
    let letters: Vec<char> = text.to_lowercase().chars().collect();
    let is_letter = |letter: char| letter.is_alphanumeric() || matches!(letter, '\u{300}'..='\u{36f}');
    let kind = |letter: char| is_letter(letter).then(|| is_unspaced(letter));
    let mut words = Vec::new();
    for run in letters.chunk_by(|one, next| kind(*one) == kind(*next)) {
        match kind(run[0]) {
            Some(true) if run.len() > 2 => words.extend(run.windows(2).map(String::from_iter)),
            Some(_) => words.push(String::from_iter(run)),
            None => {}
        }
    }
    words
}

/// Thai, kana and ideographs, and Hangul, whose words carry their particles.
fn is_unspaced(letter: char) -> bool {
    matches!(letter, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{323af}')
}

fn indexed(fact: &Fact) -> String {
    [fact_words(&fact.content), fact_words(&fact.tags)].concat().join(" ")
}

/// Rounded, so that steps of 0.1 land on a threshold and not just below it.
fn trust(fact: &Fact) -> f64 {
    (fact.trust.clamp(0.0, 1.0) * 1000.0).round() / 1000.0
}

fn count(db: &Connection, scope: &Scope) -> Result<u32, StoreError> {
    db.count("SELECT count(*) FROM facts WHERE scope = ?", [scope.as_str()])
}

fn id_of(db: &Connection, scope: &Scope, content: &str) -> Result<Option<FactId>, StoreError> {
    Ok(db
        .value("SELECT id FROM facts WHERE scope = ? AND content = ?", [scope.as_str(), content])?
        .map(FactId))
}

fn by_id(db: &Connection, scope: &Scope, id: FactId) -> Result<Option<StoredFact>, StoreError> {
    db.one(
        &format!("SELECT {COLUMNS} FROM facts WHERE scope = ? AND id = ?"),
        params![scope.as_str(), id.0],
        read,
    )
}

fn insert(db: &Connection, scope: &Scope, fact: &Fact, mirrored: bool) -> Result<FactId, StoreError> {
    let Fact { content, category, tags, helpful_count, created_at, updated_at, .. } = fact;
    let (created_at, updated_at) = (created_at.timestamp_millis(), updated_at.timestamp_millis());
    db.run(
        "INSERT INTO facts (scope, content, category, tags, words, trust, helpful, mirrored, created_at, updated_at)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![scope.as_str(), content, category, tags, indexed(fact), trust(fact), helpful_count, mirrored, created_at, updated_at],
    )?;
    Ok(FactId(db.last_insert_rowid()))
}

fn read(row: &Row) -> rusqlite::Result<StoredFact> {
    let fact = Fact {
        content: row.get("content")?,
        category: row.get("category")?,
        tags: row.get("tags")?,
        trust: row.get("trust")?,
        helpful_count: row.get("helpful")?,
        created_at: row.time("created_at")?,
        updated_at: row.time("updated_at")?,
    };
    Ok(StoredFact { id: FactId(row.get("id")?), fact })
}
