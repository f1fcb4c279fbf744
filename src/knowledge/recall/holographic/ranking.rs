//! Finds candidates and orders them: relevance, times trust, times freshness. Every call blocks.

use std::collections::{BTreeMap, BTreeSet};

use chrono::Utc;

use super::vectors::{self, Hologram};
use crate::config::Node;
use crate::store::{Fact, FactFilter, Phrases, Store, StoreError, StoredFact, fact_words};

const FULL_TEXT_WEIGHT: f64 = 0.4;
const FEWEST_CANDIDATES: u32 = 30;
/// Of a query, and of a fact's hologram.
const MOST_WORDS: usize = 64;
/// They are compared pair by pair.
const MOST_COMPARED: u32 = 500;
const LEAST_CONFLICT_OVERLAP: f64 = 0.4;
const FILLERS: &str = "a about am an and any are as at be been but by can could d did do does for from had has have \
    he her hers him his how i if in into is it its ll m me my of on or our please re s she should so t than that the \
    their them then there these they this those to us ve was we were what when where which who whom whose why will \
    with would you your";

#[derive(Clone, Copy)]
pub(super) struct Ranking {
    overlap_weight: f64,
    hrr_weight: f64,
    hrr_dimensions: usize,
    embedding_weight: f64,
    /// Below it, a fact that shares no word with the query is not a candidate.
    least_similarity: f64,
    /// In days; 0 is no decay.
    half_life: f64,
}

/// The query's packed embedding.
pub(super) struct Meaning {
    pub(super) model: String,
    pub(super) vector: Vec<u8>,
}

pub(super) fn share(node: &Node, key: &str, usual: f64) -> f64 {
    up_to(1.0, node, key, usual)
}

fn up_to(most: f64, node: &Node, key: &str, usual: f64) -> f64 {
    let number = node.get(key).unwrap_or(usual);
    if !(0.0..=most).contains(&number) {
        node.reject(key, format!("must be a number from 0 to {most}, such as {usual}"));
    }
    number
}

impl Ranking {
    pub(super) fn at(node: &Node) -> Self {
        Self {
            overlap_weight: up_to(100.0, node, "overlap_weight", 0.3),
            hrr_weight: up_to(100.0, node, "hrr_weight", 0.0),
            hrr_dimensions: node.bounded("hrr_dim", 16..=8192).unwrap_or(1024) as usize,
            embedding_weight: up_to(100.0, node, "embeddings.weight", 4.0),
            least_similarity: share(node, "embeddings.min_similarity", 0.25),
            half_life: node.bounded("temporal_decay_half_life", 0..=100_000).unwrap_or(0) as f64,
        }
    }

    pub(super) fn search(
        &self,
        store: &Store,
        filter: &FactFilter,
        query: &str,
        meaning: Option<&Meaning>,
        limit: u32,
    ) -> Result<Vec<StoredFact>, StoreError> {
        let (words, most) = (telling_words(query), FEWEST_CANDIDATES.max(limit * 3));
        let asked: BTreeSet<String> = words.iter().cloned().collect();
        let mut candidates = store.match_facts(filter, &Vec::from_iter(asked.clone()), Phrases::Any, most)?;
        let best_match = candidates.first().map_or(1.0, |(_, score)| *score);

        let mut nearest = match meaning {
            Some(Meaning { model, vector }) => {
                store.measure_facts(filter, model, |other| vectors::cosine(vector, other))?
            }
            None => Vec::new(),
        };
        nearest.sort_by(|(_, one), (_, other)| other.total_cmp(one));
        for (id, _) in nearest.iter().take(most as usize).filter(|(_, near)| *near >= self.least_similarity) {
            if !candidates.iter().any(|(stored, _)| stored.id == *id) {
                candidates.extend(store.fact(&filter.scope, *id)?.map(|stored| (stored, 0.0)));
            }
        }
        let nearest = BTreeMap::from_iter(nearest);

        let hologram =
            (meaning.is_none() && self.hrr_weight > 0.0).then(|| Hologram::of(&words, self.hrr_dimensions));
        for (StoredFact { id, fact }, score) in &mut candidates {
            let own = telling_words(&fact.content);
            let likeness = match &hologram {
                Some(asked) => self.hrr_weight * asked.similarity(&Hologram::of(&own, self.hrr_dimensions)),
                None => self.embedding_weight * nearest.get(id).unwrap_or(&0.0),
            };
            let shared = overlap(&asked, &own.into_iter().chain(telling_words(&fact.tags)).collect());
            let relevance =
                FULL_TEXT_WEIGHT * *score / best_match + self.overlap_weight * shared + likeness.max(0.0);
            *score = relevance * self.standing(fact);
        }
        Ok(best(candidates, limit))
    }

    /// The facts that name all of `entities`.
    pub(super) fn about(
        &self,
        store: &Store,
        filter: &FactFilter,
        entities: &[String],
        limit: u32,
    ) -> Result<Vec<StoredFact>, StoreError> {
        Ok(self.weighed(store.match_facts(filter, entities, Phrases::All, MOST_COMPARED)?, limit))
    }

    /// One step further: other facts about the names that stand beside `entity`.
    pub(super) fn related(
        &self,
        store: &Store,
        filter: &FactFilter,
        entity: &str,
        limit: u32,
    ) -> Result<Vec<StoredFact>, StoreError> {
        let direct = self.about(store, filter, &[entity.to_owned()], MOST_COMPARED)?;
        let written = direct.iter().flat_map(|stored| stored.fact.content.split_whitespace());
        let capitalised =
            written.filter(|word| word.trim_start_matches(['"', '\'', '(']).starts_with(char::is_uppercase));
        let own = telling_words(entity);
        let names: BTreeSet<String> =
            capitalised.flat_map(telling_words).filter(|name| !own.contains(name)).collect();
        let names: Vec<String> = names.into_iter().take(MOST_WORDS).collect();
        let mut beside = store.match_facts(filter, &names, Phrases::Any, MOST_COMPARED)?;
        beside.retain(|(stored, _)| !direct.iter().any(|direct| direct.id == stored.id));
        Ok(self.weighed(beside, limit))
    }

    fn weighed(&self, mut matches: Vec<(StoredFact, f64)>, limit: u32) -> Vec<StoredFact> {
        matches.iter_mut().for_each(|(stored, score)| *score *= self.standing(&stored.fact));
        best(matches, limit)
    }

    fn standing(&self, fact: &Fact) -> f64 {
        let days = (Utc::now() - fact.updated_at).num_days().max(0) as f64;
        fact.trust * if self.half_life > 0.0 { 0.5_f64.powf(days / self.half_life) } else { 1.0 }
    }
}

/// Pairs that say nearly the same, which is how an outdated fact and its successor look.
pub(super) fn conflicts(
    store: &Store,
    filter: &FactFilter,
    limit: u32,
) -> Result<Vec<[StoredFact; 2]>, StoreError> {
    let facts = store.facts(filter, MOST_COMPARED)?;
    let words: Vec<BTreeSet<String>> =
        facts.iter().map(|stored| BTreeSet::from_iter(telling_words(&stored.fact.content))).collect();
    let pairs = (0..facts.len()).flat_map(|one| (0..one).map(move |other| [other, one]));
    let scored = pairs.map(|[one, other]| ([one, other], overlap(&words[one], &words[other])));
    let close = scored.filter(|(_, shared)| *shared >= LEAST_CONFLICT_OVERLAP).collect();
    Ok(best(close, limit).into_iter().map(|pair| pair.map(|at| facts[at].clone())).collect())
}

fn best<T>(mut scored: Vec<(T, f64)>, limit: u32) -> Vec<T> {
    scored.sort_by(|(_, one), (_, other)| other.total_cmp(one));
    scored.into_iter().take(limit as usize).map(|(item, _)| item).collect()
}

fn telling_words(text: &str) -> Vec<String> {
    let words = fact_words(text).into_iter();
    words.filter(|word| !FILLERS.split(' ').any(|filler| filler == word)).take(MOST_WORDS).collect()
}

/// Jaccard's measure.
fn overlap(one: &BTreeSet<String>, other: &BTreeSet<String>) -> f64 {
    let shared = one.intersection(other).count();
    shared as f64 / (one.len() + other.len() - shared).max(1) as f64
}
