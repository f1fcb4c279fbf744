//! HTML as the text that its sender's client would have written. The library knows only `p` and
//! `br`, so blocks, quotes and links are rewritten first.

use mail_parser::decoders::html::html_to_text;

// Each stands on a line of its own after conversion.
const OPEN: &str = "\u{1}";
const CLOSE: &str = "\u{2}";
const EDGE: &str = "\u{3}";

pub(super) fn to_text(html: &str) -> String {
    let mut pieces = html.split('<');
    let (mut simple, mut link) = (pieces.next().unwrap_or_default().to_owned(), None);
    for piece in pieces {
        let (tag, text) = piece.split_once('>').unwrap_or((piece, ""));
        let name =
            tag.split_whitespace().next().unwrap_or_default().trim_end_matches('/').to_ascii_lowercase();
        let line = |mark: &str| format!("<br>{mark}<br>{text}");
        simple.push_str(&match (name.as_str(), name.trim_start_matches('/')) {
            ("blockquote", _) => line(OPEN),
            ("/blockquote", _) => line(CLOSE),
            ("br", _) => format!("<br>{text}"),
            ("li", _) => format!("<br>{EDGE}<br>- {text}"),
            (_, "div" | "p" | "tr" | "ul" | "ol" | "hr" | "pre" | "h1" | "h2" | "h3" | "h4") => line(EDGE),
            (_, "td" | "th") => format!(" {text}"),
            ("a", _) => {
                let target = tag.split_once("href=").and_then(|(_, rest)| rest.split(['"', '\'']).nth(1));
                link = target.filter(|target| target.starts_with("http") && *target != text.trim());
                text.to_owned()
            }
            ("/a", _) => link.take().map_or_else(|| text.to_owned(), |target| format!(" ({target}){text}")),
            ("style" | "script" | "head", _) => format!("<{name}>{text}"),
            _ => format!("<{piece}"),
        });
    }
    let (text, mut out, mut depth) = (html_to_text(&simple), String::new(), 0_usize);
    let mut lines = text.lines().map(str::trim).peekable();
    while let Some(line) = lines.next() {
        match line {
            OPEN => depth += 1,
            CLOSE => depth = depth.saturating_sub(1),
            EDGE => {}
            "" if lines.peek().is_some_and(|next| [OPEN, CLOSE, EDGE].contains(next)) => {}
            _ => out.extend([if depth > 0 { "> " } else { "" }, line, "\n"]),
        }
    }
    out
}
