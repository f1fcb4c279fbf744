use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::*;
use crate::config::Home;
use crate::store::Commit;

struct Shelf {
    folder: TempDir,
    store: Store,
}

impl Shelf {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { store: Store::new(&Home::at(folder.path())), folder }
    }

    fn sql(&self, sql: &str) {
        self.store.database.write(Commit::Unsynced, |db| Ok(db.execute_batch(sql)?)).unwrap();
    }

    /// In a session that is named after its scope, and whose source is that name too.
    fn say(&self, scope: &str, texts: &[&str]) {
        let session = "INSERT OR IGNORE INTO sessions (id, scope, key, source, started_at, active_at)
                       VALUES (?1, ?1, '', ?1, 0, 0)";
        let message = "INSERT INTO messages (session_id, role, text, created_at)
                       VALUES (?, 'user', ?, (SELECT ifnull(max(id), 0) FROM messages))";
        let write = |db: &Connection| {
            db.run(session, [scope])?;
            texts.iter().try_for_each(|text| db.run(message, [scope, text]).map(drop))
        };
        self.store.database.write(Commit::Unsynced, write).unwrap();
    }

    fn page(&self, within: Within, query: &str, search: Search) -> Vec<String> {
        while self.store.index_more().unwrap() {}
        let hits = self.store.search(within, &Terms::new(query).unwrap(), search).unwrap();
        hits.into_iter().map(|hit| hit.content).collect()
    }

    fn find(&self, scope: &str, query: &str) -> Vec<String> {
        self.page(Within::Scope(&Scope::new(scope)), query, Search { limit: 20, ..Search::default() })
    }
}

#[test]
fn words_are_found_in_every_script_and_spelling() {
    let cases: &[(&str, &[&str])] = &[
        (
            "我们明天去北京开会，用iPhone订票",
            &["北京", "北", "去北京开", "明天 开会", "iphone", "用iPhone订", "票"],
        ),
        ("東京のｶﾞｲﾄﾞブックを買った", &["東京", "ガイド", "買"]),
        ("내일 서울에서 만나요", &["서울", "만나"]),
        ("Crème BRÛLÉE in der Straße, Łódź", &["creme brulee", "CRE\u{300}ME", "STRASSE", "lodz"]),
        ("ΟΔΌΣ Москва हिन्दी", &["οδος", "МОСКВА", "हिन्दी"]),
        (
            "ping 10.0.0.7 AND don't use foo_bar(x)",
            &["10.0.0.7", "AND", "don’t", "\"foo_bar(", "ping*", "-use:"],
        ),
        ("a => b 🎉", &["=>", "🎉"]),
    ];
    let shelf = Shelf::new();
    shelf.say("a", &cases.iter().map(|(text, _)| *text).collect::<Vec<_>>());
    for (text, queries) in cases {
        for query in *queries {
            assert_eq!(shelf.find("a", query), [*text], "{query}");
        }
    }
    for query in ["京北", "会用", "カイト", "7.0.0.10", "ping OR pong", ">=", "_user", "_chat", "words:ping"]
    {
        assert_eq!(shelf.find("a", query), [""; 0], "{query}");
    }
}

#[test]
fn the_exact_spelling_comes_first_and_errands_last() {
    let shelf = Shelf::new();
    shelf.say("a", &["I write C++ at work", "plan C"]);
    shelf.say("cron", &["C++"]);
    let all = |query, search| shelf.page(Within::AllScopes, query, Search { limit: 9, ..search });
    assert_eq!(all("c++", Search::default()), ["I write C++ at work", "plan C", "C++"]);
    assert_eq!(all("c", Search { sort: Sort::Newest, ..Search::default() })[0], "C++");
    assert_eq!(all("plan holiday", Search { any_term: true, ..Search::default() }), ["plan C"]);
}

#[test]
fn pages_hold_every_match_once() {
    let shelf = Shelf::new();
    let texts: Vec<String> =
        (0..1300).map(|number| format!("tea {}{number}", "x ".repeat(number % 7))).collect();
    let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
    shelf.say("a", &texts[..700]);
    shelf.say("cron", &texts[700..]);
    for sort in [Sort::Best, Sort::Newest, Sort::Oldest] {
        let page = |offset| {
            shelf.page(Within::AllScopes, "tea", Search { sort, offset, limit: 300, ..Search::default() })
        };
        let mut found: Vec<String> = (0..1500).step_by(300).flat_map(page).collect();
        assert_eq!(found.len(), 1300);
        found.sort();
        found.dedup();
        assert_eq!(found.len(), 1300);
    }
}

#[test]
fn the_index_follows_changes_and_keeps_no_deleted_text() {
    let shelf = Shelf::new();
    shelf.say("a", &["tea with milk"]);
    shelf.say("b", &["tea with Quokkaberry", &"Quokkaberry jam ".repeat(2000)]);
    assert_eq!(shelf.find("a", "tea"), ["tea with milk"]);

    shelf.sql(
        "UPDATE sessions SET scope = 'c' WHERE id = 'b'; UPDATE messages SET text = 'coffee' WHERE id = 1",
    );
    assert_eq!(
        [("b", "tea"), ("c", "tea"), ("a", "tea"), ("a", "coffee")]
            .map(|(scope, word)| shelf.find(scope, word).len()),
        [0, 1, 0, 1]
    );

    shelf.sql("DELETE FROM sessions WHERE id = 'b'");
    shelf.store.database.read(|db| db.count("PRAGMA wal_checkpoint(TRUNCATE)", [])).unwrap();
    let file = std::fs::read(shelf.folder.path().join(Store::FILE)).unwrap();
    assert!(!String::from_utf8_lossy(&file).contains("okkaberry"));

    // It takes the id of a deleted message.
    shelf.say("a", &["cocoa"]);
    assert_eq!(shelf.find("a", "cocoa"), ["cocoa"]);
    assert_eq!(Store::index_is_sound(shelf.folder.path()), Some(true));
}

#[test]
fn an_imported_copy_with_a_new_time_is_not_found_again() {
    let shelf = Shelf::new();
    shelf.say("parent", &["tea at four"]);
    shelf.say("child", &["tea at four", "tea at five"]);
    shelf.say("other", &["tea at five"]);
    shelf.sql("UPDATE sessions SET scope = 'a', parent_id = iif(id = 'child', 'parent', NULL)");
    assert_eq!(shelf.find("a", "tea"), ["tea at five", "tea at five", "tea at four"]);
}

#[test]
fn a_wrong_mark_in_the_index_does_not_open_a_scope() {
    let shelf = Shelf::new();
    shelf.say("a", &["tea"]);
    shelf.store.index_more().unwrap();
    shelf.sql(&format!("UPDATE search_index SET marks = marks || ' {}'", index::scope_mark("b")));
    assert_eq!(shelf.find("b", "tea"), [""; 0]);
}

#[test]
fn an_excerpt_shows_the_match() {
    let text = format!("{} teapot {} Téa time {}", "ﬁé ".repeat(200), "后".repeat(200), "x ".repeat(200));
    assert!(Terms::new("tea").unwrap().excerpt(&text, 40).contains("Téa time"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_text_finds_itself(texts in prop::collection::vec("[ -~]{1,12}|\\PC{1,12}|[北京の \"*é]{1,6}", 20)) {
        let shelf = Shelf::new();
        for text in texts {
            let Ok(terms) = Terms::new(&text) else { continue };
            shelf.say("a", &[&text]);
            prop_assert!(shelf.find("a", &text).contains(&text), "{text:?}");
            terms.excerpt(&text, 3);
        }
    }
}
