//! What each table holds of a person. Exporting, erasing and linking follow this list, and a test
//! fails when a table is missing from it.
//!
//! A condition can use the lists `their_accounts`, `their_scopes`, `their_chats` and `their_sessions`.

pub(super) enum Holds {
    Nothing,
    /// Its rows are deleted with those of another table, by a foreign key or a trigger.
    PartsOf(&'static str),
    /// Rows that meet the condition are exported and deleted.
    Rows(&'static str),
    /// The same, but they mean nothing outside the store, so they are not exported.
    Bookkeeping(&'static str),
    /// Rows that meet the condition still have a job to do, so these assignments take the person out.
    Traces(&'static str, &'static str),
}

use Holds::{Bookkeeping, Nothing, PartsOf, Rows, Traces};

pub(super) const THEIR_JOBS: &str = "creator IN their_accounts OR scope IN their_scopes";
pub(super) const THEIR_PARCELS: &str = "scope IN their_scopes OR platform || ':' || chat IN their_chats";
pub(super) const THEIR_LETTERS: &str = "speaker IN their_accounts OR scope IN their_scopes";

/// In the order of erasing: a condition may read the tables below it.
pub(super) const TABLES: &[(&str, Holds)] = &[
    (
        "talk_read",
        Bookkeeping(
            "lane IN (SELECT key FROM sessions WHERE id IN their_sessions
                      UNION SELECT lane FROM turns WHERE session_id IN their_sessions)",
        ),
    ),
    (
        "talk",
        Rows(
            "speaker IN their_accounts
             OR EXISTS (SELECT 1 FROM their_chats WHERE instr(address || ':', value || ':') = 1)",
        ),
    ),
    (
        "daily_spend",
        Bookkeeping(
            "account IN (SELECT 'per_person ' || value FROM their_accounts
                         UNION SELECT 'per_chat ' || value FROM their_chats)",
        ),
    ),
    (
        "budget_notices",
        Bookkeeping(
            "EXISTS (SELECT 1 FROM (SELECT value FROM their_accounts UNION SELECT value FROM their_chats)
                     WHERE instr(name, ' ' || value || ' '))",
        ),
    ),
    (
        "usage",
        Traces(
            "speaker IN their_accounts OR scope IN their_scopes",
            "speaker = 'forgotten', job = NULL, scope = iif(scope IN their_scopes, 'forgotten', scope),
             session_id = iif(session_id IN their_sessions, '', session_id),
             chat = iif(chat IN their_chats, NULL, chat)",
        ),
    ),
    // A receipt stops a platform's repeat from bringing the message back.
    (
        "inbox",
        Traces(
            THEIR_LETTERS,
            "letter = NULL, state = 'done', due_at = NULL, lane = '', scope = '', speaker = ''",
        ),
    ),
    ("loose_parts", Rows("speaker IN their_accounts")),
    ("outbox", Rows(THEIR_PARCELS)),
    ("permits", Rows("holder IN their_accounts")),
    ("pairings", Rows("platform || ':' || user_id IN their_accounts")),
    ("voice_modes", Rows("platform || ':' || chat IN their_chats")),
    ("chats", Rows("platform || ':' || chat IN their_chats")),
    ("links", Rows("handle IN their_accounts")),
    ("role_holders", Rows("handle IN their_accounts")),
    ("jobs", Rows(THEIR_JOBS)),
    ("job_outputs", PartsOf("jobs")),
    ("job_runs", PartsOf("jobs")),
    // Here too, since another provider may be set by now.
    ("facts", Rows("scope IN their_scopes")),
    ("fact_words", PartsOf("facts")),
    // Exported as transcripts.
    ("sessions", Bookkeeping("id IN their_sessions")),
    ("routes", PartsOf("sessions")),
    ("prompts", PartsOf("sessions")),
    ("session_values", PartsOf("sessions")),
    ("messages", PartsOf("sessions")),
    ("search_index", PartsOf("messages")),
    ("search_again", PartsOf("messages")),
    ("turns", PartsOf("sessions")),
    ("calls", PartsOf("turns")),
    ("questions", PartsOf("turns")),
    ("previews", PartsOf("turns")),
    // How far a channel has been read.
    ("account_notes", Nothing),
    // Only ids and digests, of the owner's scope.
    ("api_requests", Nothing),
    ("daily_usage", Nothing),
    ("home_values", Nothing),
    // Only digests, which stop another import from bringing an erased person back.
    ("import_marks", Nothing),
    ("pairing_guards", Nothing),
    ("search_progress", Nothing),
    ("webhook_receipts", Nothing),
];

/// Every table with a `scope` column but `jobs`, whose plans name it too.
pub(super) const MOVED_WITH_SCOPE: &[&str] =
    &["sessions", "routes", "usage", "inbox", "outbox", "chats", "facts"];

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::config::Home;
    use crate::store::Store;
    use crate::store::columns::Sql;

    #[test]
    fn every_table_is_accounted_for() {
        let home = tempfile::TempDir::new().unwrap();
        let store = Store::new(&Home::at(home.path()));
        let names = |sql: &str| -> BTreeSet<String> {
            store.database.read(|db| db.all(sql, [], |row| row.get(0))).unwrap().into_iter().collect()
        };
        let tables = "SELECT name FROM pragma_table_list WHERE type IN ('table', 'virtual') AND name NOT GLOB 'sqlite_*'";
        let listed = TABLES.iter().map(|(table, _)| table.to_string()).collect();
        assert_eq!(names(tables), listed, "say in TABLES what each table holds of a person");

        let scoped = format!(
            "SELECT name FROM ({tables}) AS t WHERE 'scope' IN (SELECT name FROM pragma_table_info(t.name))"
        );
        let moved = MOVED_WITH_SCOPE.iter().chain(&["jobs"]).map(|table| table.to_string()).collect();
        assert_eq!(names(&scoped), moved, "linking must move each table that has a scope");

        for (table, holds) in TABLES {
            match holds {
                Nothing => assert!(!moved.contains(*table), "{table} has a scope"),
                PartsOf(whole) => {
                    let followed = names(&format!(
                        "SELECT \"table\" FROM pragma_foreign_key_list('{table}') WHERE on_delete = 'CASCADE'
                         UNION SELECT tbl_name FROM sqlite_schema
                               WHERE type = 'trigger' AND sql LIKE '%DELETE ON%{table}%'"
                    ));
                    assert!(followed.contains(*whole), "{table} is not deleted with {whole}");
                }
                Rows(_) | Bookkeeping(_) | Traces(..) => {}
            }
        }
    }
}
