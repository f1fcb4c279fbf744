//! Takes the history and the signature off the end of a mail. A quote with an answer under it
//! stays, and so does whatever is in doubt.

const MAX_SIGNATURE_LINES: usize = 10;

/// The sender's words, and the history that was cut off.
pub(super) fn split(text: &str, is_reply: bool) -> (String, String) {
    let lines: Vec<&str> = text.lines().collect();
    // A signature stands under the history or above it.
    let lines = without_signature(&lines);
    let start = unmarked_history(lines).or_else(|| quoted_history(lines)).filter(|_| is_reply);
    match start.map(|start| lines.split_at(start)) {
        Some((words, history)) => (without_signature(words).join("\n"), history.join("\n")),
        None => (lines.join("\n"), String::new()),
    }
}

fn is_quoted(line: &str) -> bool {
    line.starts_with('>')
}

fn without_blank_end<'a>(lines: &'a [&'a str]) -> &'a [&'a str] {
    &lines[..lines.iter().rposition(|line| !line.trim().is_empty()).map_or(0, |last| last + 1)]
}

fn without_signature<'a>(lines: &'a [&'a str]) -> &'a [&'a str] {
    let lines = without_blank_end(lines);
    let is_advert = |line: &str| {
        ["Sent from my iP", "Sent from my Android", "Get Outlook for "].iter().any(|it| line.starts_with(it))
    };
    let mut tail =
        lines.iter().rev().take(MAX_SIGNATURE_LINES + 1).take_while(|line| !is_quoted(line)).enumerate();
    let found = tail.find(|(back, line)| line.trim_end() == "--" || *back == 0 && is_advert(line));
    found.map_or(lines, |(back, _)| without_blank_end(&lines[..lines.len() - 1 - back]))
}

/// Where the closing block of `>` lines begins, with the line that says who wrote it.
fn quoted_history(lines: &[&str]) -> Option<usize> {
    let words = lines.iter().rposition(|line| !is_quoted(line) && !line.trim().is_empty())?;
    let first = lines[words + 1..].iter().find(|line| is_quoted(line))?;
    let names_author = |line: &str| {
        let has_year = line
            .split(|letter: char| !letter.is_ascii_digit())
            .any(|it| it.len() == 4 && it.starts_with("20"));
        let line = line.trim_end();
        line.ends_with([':', '：']) && (line.contains('@') || line.ends_with("wrote:") || has_year)
    };
    if names_author(lines[words]) {
        let is_wrapped = |above: &usize| {
            let opens = |line: &str| ["On ", "Am ", "Le ", "El "].iter().any(|word| line.starts_with(word));
            let line = lines[*above];
            opens(line) && line.contains(':') && line.contains("20") && !opens(lines[words])
        };
        return Some(words.checked_sub(1).filter(is_wrapped).unwrap_or(words));
    }
    // Apple Mail quotes that line too. After inline answers, the rest of the old mail has none.
    (names_author(first) || lines[..words].iter().any(|line| is_quoted(line))).then_some(words + 1)
}

/// Outlook copies the old mail under a header, where answers cannot be told from its text.
fn unmarked_history(lines: &[&str]) -> Option<usize> {
    let starts = |line: &str, names: &[&str]| names.iter().any(|name| line.starts_with(name));
    let start = (0..lines.len()).find(|&index| {
        lines[index].trim() == "-----Original Message-----"
            || starts(lines[index], &["From: ", "Von: ", "De : ", "De: "])
                && lines
                    .get(index + 1)
                    .is_some_and(|next| starts(next, &["Sent: ", "Gesendet: ", "Envoyé", "Enviado"]))
    })?;
    let words = lines[..start].iter().rposition(|line| !line.trim().trim_matches('_').is_empty())? + 1;
    let above = lines[..words].join(" ").to_lowercase();
    (!["below", "inline", "in-line", "unten", "ci-dessous"].iter().any(|word| above.contains(word)))
        .then_some(words)
}
