//! The fuzz target for V4A patches.

use similar::{ChangeTag, TextDiff};
use tokio_util::sync::CancellationToken;

use super::edit::{Editor, Hunk, Step};
use super::v4a::{self, Operation};
use crate::config::Secrets;
use crate::tools::files::watch::Watch;

/// An input is a file and, after `|`, a second text, which serves both as a patch and as the wanted file.
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "|", "|", "a\n", "b\n", "  a\n", "\ta\n", "\n", " ", "é", "’", "+", "-", " a\n", "-a\n", "+c\n", "@@", "@@ a\n", "@@ -1,2 +1 @@",
    "*** End of File\n", "*** Add File: b\n", "*** Move to: c\n", "*** End Patch\n", "\\ No newline\n",
];
/// Finding a hunk may take the file's lines times its own, until the tool's time is up.
const LONGEST: usize = 1000;

/// The new file, if the patch is one update that fits.
fn patched(file: &str, body: &str) -> Option<String> {
    let patch = format!("*** Begin Patch\n*** Update File: a\n{body}*** End Patch");
    let [Operation::Update { hunks, .. }] = &v4a::parse(&patch).ok()?[..] else { return None };
    let (secrets, watch) = (Secrets::default(), Watch::new(&CancellationToken::new()));
    let new = Editor::new(file, &secrets, &watch).ok()?.apply(hunks).ok()?;
    let count = |is: fn(&&Step) -> bool| hunks.iter().flat_map(|hunk: &Hunk| &hunk.steps).filter(is).count();
    let (added, removed) =
        (count(|step| matches!(step, Step::Add(_))), count(|step| matches!(step, Step::Remove(_))));
    assert_eq!(new.lines().count() + removed, file.lines().count() + added, "{new:?}");
    Some(new)
}

#[test]
fn patches() {
    crate::fuzz::run(WORDS, |_, text| {
        drop(v4a::parse(text));
        let text = text[..text.floor_char_boundary(LONGEST)].replace(['\r', '\u{feff}'], "");
        let Some((file, second)) = text.split_once('|') else { return };
        let [file, second] = [file, second].map(|text| format!("{text}\n"));
        let crlf = |text: &str| text.replace('\n', "\r\n");
        let new = patched(&file, &second);
        assert_eq!(patched(&file, &crlf(&second)), new, "with CRLF in the patch");
        assert_eq!(patched(&crlf(&file), &second), new.as_deref().map(crlf), "with CRLF in the file");

        let mut diff = String::new();
        for change in TextDiff::from_lines(&file, &second).iter_all_changes() {
            let sign = match change.tag() {
                ChangeTag::Equal => " ",
                ChangeTag::Delete => "-",
                ChangeTag::Insert => "+",
            };
            diff.extend([sign, change.value()]);
        }
        assert!(file == second || patched(&file, &diff) == Some(second), "{diff:?} gives something else");
    });
}
