//! The fuzz target for reading and editing `.env`.

use std::path::Path;

use super::dotenv::{edited, parse};

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "\nA=", "\nA=", "\nB=", "\nexport B = ", "word", "=", " ", "\t", "\u{a0}", "\n", "\r", "#", " # note", "'", "\"", "\"a\nb\"", "\\", "\\n",
    "$", "${A}", "é",
];

fn read(text: &str) -> Option<Vec<(String, String)>> {
    let assignments = parse(Path::new(".env"), text).ok()?;
    Some(assignments.into_iter().map(|found| (found.name.to_owned(), found.value)).collect())
}

#[test]
fn dotenv() {
    crate::fuzz::run(WORDS, |choice, text| {
        let before = read(text);
        if !text.contains('\r') {
            assert_eq!(read(&text.replace('\n', "\r\n")), before, "with CRLF");
        }
        let Some(before) = before else { return };
        let others =
            |all: &[(String, String)]| Vec::from_iter(all.iter().filter(|(name, _)| name != "A").cloned());
        assert_eq!(read(&edited(Path::new(".env"), text, "A", None).unwrap()), Some(others(&before)));

        let value = &text[text.floor_char_boundary(text.len().saturating_sub(usize::from(choice % 16)))..];
        let Ok(changed) = edited(Path::new(".env"), text, "A", Some(value)) else { return };
        let after = read(&changed).unwrap_or_else(|| panic!("{changed:?} cannot be read"));
        assert_eq!(others(&after), others(&before), "{changed:?}");
        let values = Vec::from_iter(
            after.iter().filter(|(name, _)| name == "A").map(|(_, value)| value.replace("${:-$}", "$")),
        );
        assert!(
            !values.is_empty() && values.iter().all(|read| *read == value.replace("${:-$}", "$")),
            "{changed:?}"
        );
    });
}
