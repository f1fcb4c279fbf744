//! Renderings that several platforms share: no markup at all, or a few marks around styled text.

use super::{Block, Container, Document, Kind, Mark, Marker};

/// A platform's light markup.
#[derive(Clone, Copy)]
pub struct Marks {
    /// What stands on both sides of text in this style. Never asked about a link.
    pub around: fn(Mark) -> &'static str,
    /// What stands on a line of its own above and below code; empty for nothing.
    pub fence: &'static str,
}

/// For a reader who sees every character. A link reads `label (address)`.
pub fn plain(markdown: &str) -> String {
    marked(markdown, Marks { around: |_| "", fence: "" })
}

pub fn marked(markdown: &str, marks: Marks) -> String {
    let document = Document::parse(markdown, &|_| false);
    let mut out = String::new();
    for (index, block) in document.blocks.iter().enumerate() {
        if index > 0 {
            let same_table = matches!(block.kind, Kind::Row(header) if header != index);
            out.push_str(if block.tight || same_table { "\n" } else { "\n\n" });
        }
        let (first, rest) = (margin(&block.nesting, Some(index)), margin(&block.nesting, None));
        out.push_str(&first);
        out.push_str(&body(&document, block, marks).replace('\n', &format!("\n{rest}")));
    }
    out
}

/// With `block`, for that block's first line.
fn margin(nesting: &[Container], block: Option<usize>) -> String {
    let sign = |container: &Container| match container.marker {
        Marker::Quote => "> ".to_owned(),
        _ if Some(container.first_block) != block => "  ".to_owned(),
        Marker::Bullet => "- ".to_owned(),
        Marker::Number(number) => format!("{number}. "),
    };
    nesting.iter().map(sign).collect()
}

fn body(document: &Document, block: &Block, Marks { around, fence }: Marks) -> String {
    let text = &document.text[block.range.clone()];
    match block.kind {
        Kind::Code(_) if fence.is_empty() => text.to_owned(),
        Kind::Code(_) => format!("{fence}\n{text}\n{fence}"),
        Kind::Rule => "---".to_owned(),
        Kind::Row(_) => text.replace('\t', " | "),
        Kind::Heading(_) => styled(text, &[Mark::Bold], around),
        Kind::Paragraph => {
            document.runs(block.range.clone()).map(|(text, marks)| styled(text, marks, around)).collect()
        }
    }
}

/// Marks count only where they touch the words.
fn styled(text: &str, marks: &[Mark], around: fn(Mark) -> &'static str) -> String {
    let (words, from_words) = (text.trim(), text.trim_start());
    let signs = || marks.iter().filter(|_| !words.is_empty()).map(|mark| around(*mark));
    let (open, close): (String, String) = (signs().collect(), signs().rev().collect());
    format!("{}{open}{words}{close}{}", &text[..text.len() - from_words.len()], &from_words[words.len()..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn structure_and_addresses_survive_without_markup() {
        let markdown = "# Plan\n\n- **one** [a](https://a.example)\n- two\n\n| x | y |\n|---|---|\n| 1 | 2 |";
        assert_eq!(plain(markdown), "Plan\n\n- one a (https://a.example)\n- two\n\nx | y\n1 | 2");
    }

    #[test]
    fn marks_touch_their_words() {
        let around = |mark| if mark == Mark::Bold { "*" } else { "_" };
        assert_eq!(marked("**a *b* c**", Marks { around, fence: "```" }), "*a* *_b_* *c*");
    }
}
