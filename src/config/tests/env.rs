//! Reading and editing `.env`.

use std::fs;

use proptest::prelude::*;

use super::*;
use crate::config::set_variables;

fn variable(home: &Home, name: &str) -> Option<String> {
    Config::load(home).unwrap().var(name)
}

#[test]
fn a_byte_order_mark_export_quotes_and_comments_are_understood() {
    let (_folder, home) = home_with(&[(".env", b"\xEF\xBB\xBFexport A=1\r\nB=\"x#y\" # note\r\n")]);
    assert_eq!(variable(&home, "A").unwrap(), "1");
    assert_eq!(variable(&home, "B").unwrap(), "x#y");
    assert!(std::env::var_os("B").is_none());
}

#[test]
fn values_read_as_people_mean_them() {
    for (file, expected) in [
        ("\tV  =\t two words  \n", "two words"),
        ("V=pa$word$", "pa$word$"),
        ("V=it's # mine", "it's"),
        ("V=a#b", "a#b"),
        ("V='one\\\r\ntwo'\r\n", "one\\\ntwo"),
        ("V=#fff", "#fff"),
        ("V=abc==", "abc=="),
        (r"V=C:\new\dir", r"C:\new\dir"),
        (r#"V="a\"b\\c\nd\w""#, "a\"b\\c\nd\\w"),
        ("V=\"one\r\n# two\r\nthree\"\r\n", "one\n# two\nthree"),
        ("A=x\nV=${A}/${B:-y}", "x/y"),
        ("A=x\nV='${A}'", "${A}"),
        ("# it's \"open\rV=1\rW=2\r", "1"),
        ("exported=2\nV=\nexport\tV=你好", "你好"),
    ] {
        let config = Config::for_test("", file);
        assert_eq!(config.var::<String>("V").as_deref(), Some(expected), "{file:?}");
        assert_eq!(warnings(&config), [""; 0]);
    }
    assert_eq!(Config::for_test("", "V= # later").var::<String>("V"), None);
}

#[test]
fn a_broken_line_is_named_but_not_shown() {
    let pasted = load_error(".env", "A=\"1\n2\"\n\nsk-pasted-without-a-name\n");
    assert_eq!(pasted, ".env:4: write NAME=value, or start the line with # for a comment");
    assert_eq!(load_error(".env", "A=1\nB=\"open\nC=3"), ".env:2: B: the quote is never closed; close it");
    assert_starts(&load_error(".env", "B=\"open\nC=\"3\""), ".env:1: B: text follows the closing quote");
    assert_starts(&load_error(".env", "B=“smart”"), ".env:1: B: starts with a typographic quote");
}

#[test]
fn the_last_of_two_values_wins_with_a_warning() {
    let config = Config::for_test("", "A=1\nA=2\nB=${NOWHERE}x");
    assert_eq!((config.var("A"), config.var("B")), (Some(2_u32), Some("x".to_owned())));
    let warnings = warnings(&config);
    assert_eq!(warnings[0], ".env:2: A: replaces the value on line 1; delete one of the two");
    assert_starts(&warnings[1], ".env:3: B: a ${...} in it is not set");
}

#[test]
fn references_cannot_multiply_without_limit() {
    let doubling = format!("A=xx\n{}", "A=${A}${A}\n".repeat(64));
    assert!(load_error(".env", doubling).contains("limit of 1 MiB"));
}

#[test]
fn the_file_beats_the_process_which_beats_top_level_keys() {
    let process =
        ["A", "B", "C", "HERMES_HOME", "HERMES_X"].map(|name| (name.to_owned(), "process".to_owned()));
    let env = "A=file\nC=\nPETASOS_X=\nHERMES_Y=old\nPETASOS_Y=new";
    let config = Config::parse(&Home::at("/home"), "B: yaml\nD: yaml", env, process.into_iter()).unwrap();
    let read = |name| config.var::<String>(name).unwrap_or_default();
    let found = ["A", "B", "C", "D", "PETASOS_HOME", "PETASOS_X", "PETASOS_Y"].map(read);
    assert_eq!(found, ["file", "process", "", "yaml", "", "process", "new"]);
    assert_eq!(config.var::<bool>("PETASOS_X"), None);
    assert_eq!(errors(&config), ["environment: HERMES_X: must be true or false"]);
}

#[test]
fn an_edit_changes_only_the_values() {
    let before = "# chats\r\nexport A = 'old'# first\r\nB= # later\r\nC=\"x\r\nA=inside\"\r\nA=again";
    let (_folder, home) = home_with(&[(".env", before.as_bytes())]);
    set_variables(&home, &[("A", "1"), ("B", "two words"), ("D", "-100")]).unwrap();
    let after = "# chats\r\nexport A = 1 # first\r\nB='two words' # later\r\nC=\"x\r\nA=inside\"\r\nA=1\r\nD=-100\r\n";
    assert_eq!(fs::read_to_string(home.join(".env")).unwrap(), after);
}

#[test]
fn a_refused_edit_changes_nothing() {
    let long = "x".repeat(1 << 20);
    for (before, name, value) in
        [("A=1", "B\nC", "2"), ("A=1", "B", "\0"), ("A=1", "B", &long), ("A='", "B", "2")]
    {
        let (_folder, home) = home_with(&[(".env", before.as_bytes())]);
        assert!(set_variables(&home, &[("A", "9"), (name, value)]).is_err());
        assert_eq!(fs::read_to_string(home.join(".env")).unwrap(), before);
    }
}

#[test]
fn edits_at_the_same_time_all_land() {
    let (_folder, home) = home_with(&[]);
    let names = ["A", "B", "C", "D", "E", "F"];
    std::thread::scope(|scope| {
        for name in names {
            let home = &home;
            scope.spawn(move || set_variables(home, &[(name, name)]).unwrap());
        }
    });
    assert_eq!(names.map(|name| variable(&home, name).unwrap()), names);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_value_survives_an_edit(value in r#"(\$\{|\$\{W\}|:-|[a-c$\{\}\\'"\#= \t\r\nn“é\u{a0}]){1,16}"#) {
        let (_folder, home) = home_with(&[(".env", b"W=before\nV=old # note\nX=after\n")]);
        set_variables(&home, &[("V", &value)]).unwrap();
        let config = Config::load(&home).unwrap();
        prop_assert_eq!(config.var("V"), Some(value));
        prop_assert_eq!(config.var("X"), Some("after".to_owned()));
    }

    #[test]
    fn a_file_loads_or_is_refused_at_a_line(file in r#"(A=|export |\$\{|[A$\}\\'"\#= \r\né\u{a0}]){0,24}"#) {
        if let Err(error) = Config::parse(&Home::at("/home"), "", &file, std::iter::empty()) {
            prop_assert!(error.errors[0].line.is_some_and(|line| line <= file.split('\n').count()));
        }
    }
}
