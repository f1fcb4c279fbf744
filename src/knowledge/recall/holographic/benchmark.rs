//! Recall at 5 for each stage of the ranking, on the model-labelled set in `benches/recall`.

use chrono::{TimeDelta, Utc};

use super::Holographic;
use super::tests::open;
use crate::domain::Scope;
use crate::store::{Fact, FactFilter};

const FACTS: &str = include_str!("../../../../benches/recall/facts.tsv");
const QUESTIONS: &str = include_str!("../../../../benches/recall/questions.tsv");

fn rows(table: &str) -> Vec<Vec<&str>> {
    table.lines().skip(1).map(|line| line.split('\t').collect()).collect()
}

/// Where each question's fact stands among the first five.
async fn places(provider: &Holographic, with_trust: bool) -> Vec<Option<usize>> {
    let (scope, table) = (Scope::owner(), rows(FACTS));
    let facts: Vec<Fact> = (table.iter())
        .map(|row| Fact {
            trust: if with_trust { row[1].parse().unwrap() } else { 0.5 },
            updated_at: Utc::now() - TimeDelta::days(row[2].parse().unwrap()),
            ..provider.fact(row[3], "general").unwrap()
        })
        .collect();
    assert_eq!(provider.store.import_facts(&scope, &facts), Ok(table.len()));
    provider.catch_up(&scope).await.unwrap();
    let mut places = Vec::new();
    for question in rows(QUESTIONS) {
        let wanted = table.iter().find(|row| row[0] == question[1]).unwrap()[3];
        let filter = FactFilter { scope: scope.clone(), category: None, least_trust: provider.least_trust };
        let found = provider.search(filter, question[2], 5).await.unwrap();
        assert_eq!(*provider.embedder_failure.lock(), None);
        places.push(found.iter().position(|stored| stored.fact.content == wanted));
    }
    places
}

/// Defaults are chosen on the odd questions, and the even ones are held out.
async fn report(stage: &str, settings: &str, with_trust: bool) {
    let (_home, provider) = open(settings);
    let (places, questions) = (places(&provider, with_trust).await, rows(QUESTIONS));
    let hits = |within: usize, counted: &dyn Fn(usize) -> bool| {
        let places: Vec<_> = (0..places.len()).filter(|at| counted(*at)).map(|at| places[at]).collect();
        format!("{}/{}", places.iter().flatten().filter(|place| **place < within).count(), places.len())
    };
    let halves = [5, 1].map(|within| [0, 1].map(|half| hits(within, &|at| at % 2 == half)).join(" | "));
    let kinds = ["words", "distractor", "paraphrase"].map(|kind| hits(5, &|at| questions[at][0] == kind));
    println!("| {stage} | {} | {} |", halves.join(" | "), kinds.join(" | "));
}

#[tokio::test]
#[ignore = "a benchmark: see docs/recall.md"]
async fn recall_at_5() {
    println!(
        "| Stage | At 5, tuning | At 5, held out | At 1, tuning | At 1, held out | Words | Distractor | Paraphrase |"
    );
    report("FTS5", "overlap_weight: 0, hrr_weight: 0", false).await;
    report("+ overlap", "overlap_weight: 0.3, hrr_weight: 0", false).await;
    let mut hybrid = "overlap_weight: 0.3, hrr_weight: 0.3".to_owned();
    report("+ HRR", &hybrid, false).await;
    report("+ trust", &hybrid, true).await;
    report("+ age (365 days)", &format!("{hybrid}, temporal_decay_half_life: 365"), true).await;
    report("FTS5 + overlap + trust", "overlap_weight: 0.3, hrr_weight: 0", true).await;

    let Ok(url) = std::env::var("EMBEDDINGS_URL") else {
        return println!("Set EMBEDDINGS_URL for the rest.");
    };
    let model = std::env::var("EMBEDDINGS_MODEL").unwrap_or_else(|_| "any".to_owned());
    let server = format!("base_url: '{url}', model: '{model}'");
    for weight in [0.3, 1.0, 2.0, 4.0, 8.0] {
        hybrid = format!("embeddings: {{{server}, weight: {weight}}}");
        report(&format!("Embeddings at {weight}, no trust"), &hybrid, false).await;
        report(&format!("Embeddings at {weight}"), &hybrid, true).await;
    }
}
