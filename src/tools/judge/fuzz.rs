//! The fuzz target for judging commands. Nothing here runs one.

use super::words::Word;
use super::{all_match, any_matches, danger, danger_of_input, survey, syntax};

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "rm -rf x", "rm ", "reboot", "git ", "push ", "-f ", "sudo ", "env ", "xargs ", "find . ", "-exec ", "sh ", "-c ", "eval ",
    "ssh h ", "curl x", "psql ", "'drop table a'", "kill ", "echo ", "cat ", "ls", "/etc/x", "a=", "*", "-",
    " ", " ", "\t", "\n", "\r", "; ", " && ", " | ", "&", "(", ")", "{ ", "; }", "$(", "${", "}", "((", "))", "`", "<(", "$a",
    "'", "\"", "$'", "\\", "#", " > ", " < ", "<<E\n", "\nE\n", "<<< ", "f() ", "if ", "; then ", "; fi", "for a in ", "; do ", "; done",
    "case a in ", ";;", "esac", "[[ ", " ]]", "time ", "! ",
];
/// Each runs the script that takes the place of `@`.
#[rustfmt::skip]
const AROUND_A_SCRIPT: &[&str] = &[
    "( @\n)", "{ @\n}", "echo $( @\n)", "a=\"$( @\n)\"", "cat <( @\n)", "if a; then @\nfi", "while a; do @\ndone", "f() { @\n}",
    "for a in b; do @\ndone", "a && @",
];
/// Each runs the script that takes the place of `@` as one quoted word.
const AROUND_A_WORD: &[&str] = &[
    "sh -c @",
    "nohup bash -ec @ &",
    "eval @",
    "ssh -p 22 h @",
    "sh <<< @",
    "trap @ EXIT",
    "find . -exec sh -c @ \\;",
];
const WRAPPERS: &[&str] =
    &["", "env A=1 ", "nohup ", "timeout -k 1 5 ", "nice -n 1 ", "command ", "2>/dev/null "];

fn pick<'a>(list: &[&'a str], choice: u8) -> &'a str {
    list[usize::from(choice) % list.len()]
}

fn quoted(text: &str, choice: u8) -> String {
    let guarded = |signs: &str| -> String {
        text.chars().flat_map(|sign| signs.contains(sign).then_some('\\').into_iter().chain([sign])).collect()
    };
    match choice % 3 {
        0 => format!("'{}'", text.replace('\'', r"'\''")),
        1 => format!("\"{}\"", guarded("\\\"$`")),
        _ => format!("$'{}'", guarded("\\'")),
    }
}

/// Whether a shell may read what follows `text` on its line as something other than a command.
fn may_hide_what_follows(text: &str) -> bool {
    let starts_comment = |(at, _)| at == 0 || text[..at].ends_with(|sign| " \t\n;&|()<>".contains(sign));
    text.contains(['\\']) || text.contains("<<") || text.match_indices('#').any(starts_comment)
}

/// `text` with each word quoted anew, if it is one command of literal words.
fn requoted(text: &str, choice: u8) -> Option<String> {
    let script = syntax::parse(text, 0).ok()?;
    let [command] = &script.commands[..] else { return None };
    let is_literal = |word: &Word| !word.is_computed() && !word.is_many() && !word.is_assignment();
    let is_alone = command.writes.is_empty() && script.inputs.is_empty() && script.functions.is_empty();
    let words = command.words.iter().map(|word| quoted(&word.text, choice));
    let is_option = command.words.first()?.text.starts_with('-');
    (is_alone && !is_option && command.words.iter().all(is_literal)).then(|| Vec::from_iter(words).join(" "))
}

#[test]
fn commands() {
    crate::fuzz::run(WORDS, |choice, text| {
        #[track_caller]
        fn asks(text: &str) {
            assert!(danger(text).is_some(), "{text:?} would run unasked");
        }
        assert_eq!(danger(&format!("echo {}", quoted(text, choice))), None);
        asks(&format!("rm -rf x\n{text}"));
        if !may_hide_what_follows(text) {
            asks(&format!("{text} ; rm -rf x"));
        }
        assert!(any_matches(&format!("git push\n{text}"), &["git push".to_owned()]).is_some());
        assert!(!all_match(&format!("reboot\nrm -rf a\n{text}"), &["rm *".to_owned()]));

        assert!(danger_of_input(&format!("ls\rreboot\r{text}"), "bash").is_some());

        let Ok(survey) = survey(text) else { return };
        if survey.dangers.is_empty() {
            return;
        }
        let script = format!(":\n{text}");
        asks(&pick(AROUND_A_SCRIPT, choice).replacen('@', &script, 1));
        asks(&pick(AROUND_A_WORD, choice).replacen('@', &quoted(&script, choice), 1));
        if let Some(command) = requoted(text, choice) {
            asks(&format!("{}{command}", pick(WRAPPERS, choice)));
        }
    });
}
