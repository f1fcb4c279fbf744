//! The facts of Hermes's `holographic` memory.

use std::path::PathBuf;

use chrono::{NaiveDateTime, Utc};
use serde_json::Value;

use super::{Failure, Import, word};
use crate::config::{Secrets, YAML_FILE, expand_tilde, read_text, written};
use crate::domain::Scope;
use crate::knowledge::scan;
use crate::store::Fact;

const BATCH: usize = 200;

impl Import {
    pub(super) fn facts(&mut self, secrets: &Secrets) -> Result<(), Failure> {
        let Some(database) = self.database(&self.fact_file()) else { return Ok(()) };
        let (item, mut new) = (|fact: &Fact| format!("fact {}", fact.content), 0);
        for numbers in self.rows(&database, "facts").chunks(BATCH) {
            let mut facts = Vec::new();
            for number in numbers {
                let Some(fact) = self.row(&database, "facts", *number).and_then(|row| fact(&row, secrets))
                else {
                    continue;
                };
                let verdict = scan(&fact.content).and(scan(&fact.category)).and(scan(&fact.tags));
                match verdict {
                    Err(threat) => self.report.left(format!("the fact number {number}: {threat}")),
                    Ok(()) if self.store.import_mark(&item(&fact))?.is_none() => facts.push(fact),
                    Ok(()) => {}
                }
            }
            new += self.store.import_facts(&Scope::owner(), &facts)?;
            facts.iter().try_for_each(|fact| self.store.set_import_mark(&item(fact), ""))?;
        }
        self.report.count("facts", new);
        if new > 0 {
            self.report.note("Hermes had one store of facts for everybody. It is now the owner's alone.");
        }
        Ok(())
    }

    fn fact_file(&self) -> PathBuf {
        let file = self.source.join(YAML_FILE);
        let keys = read_text(&file).and_then(|text| written::keys(&file, &text)).unwrap_or_default();
        let named = word(&keys["plugins"]["hermes-memory-store"]["db_path"]).and_then(|path| {
            let inside = ["$HERMES_HOME/", "${HERMES_HOME}/"].iter().find_map(|home| path.strip_prefix(home));
            expand_tilde(inside.unwrap_or(&path).as_ref())
        });
        // A home that was copied from another machine may still name its old place.
        let named = named.map(|path| self.source.join(path)).filter(|path| path.exists());
        named.unwrap_or_else(|| self.source.join("memory_store.db"))
    }
}

fn fact(row: &Value, secrets: &Secrets) -> Option<Fact> {
    let text = |column: &str| Some(secrets.mask(&word(&row[column])?).into_owned());
    let time = |column: &str| {
        let written = NaiveDateTime::parse_from_str(row[column].as_str().unwrap_or_default(), "%F %T");
        written.map_or_else(|_| Utc::now(), |time| time.and_utc())
    };
    Some(Fact {
        content: text("content")?,
        category: text("category").unwrap_or("general".to_owned()),
        tags: text("tags").unwrap_or_default(),
        trust: row["trust_score"].as_f64().unwrap_or(0.5).clamp(0.0, 1.0),
        helpful_count: row["helpful_count"].as_u64().and_then(|count| count.try_into().ok()).unwrap_or(0),
        created_at: time("created_at"),
        updated_at: time("updated_at"),
    })
}
