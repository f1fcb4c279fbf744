//! Markdown as a rich post. Feishu's own `md` element is not used: it would obey `<at>` tags.

use petasos_adapter::markdown::{Block, Container, Document, Kind, Mark, Marker};
use serde_json::{Value, json};

pub(crate) const MAX_TEXT: usize = 7000;
/// A request may have 30 KB, so this many of its bytes count as one character.
const BYTES_PER_CHARACTER: usize = 4;

pub(crate) fn measure(markdown: &str) -> usize {
    let on_the_wire = Value::from(post(markdown).to_string()).to_string().len();
    markdown.chars().count().max(on_the_wire.div_ceil(BYTES_PER_CHARACTER))
}

pub(crate) fn post(markdown: &str) -> Value {
    // Feishu refuses the whole message for one address that it does not like.
    let is_link =
        |address: &str| url::Url::parse(address).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    let document = Document::parse(markdown, &is_link);
    let mut rows: Vec<Vec<Value>> = Vec::new();
    for (index, block) in document.blocks.iter().enumerate() {
        let same_table = matches!(block.kind, Kind::Row(header) if header != index);
        if index > 0 && !block.tight && !same_table {
            rows.push(vec![text("", &[])]);
        }
        rows.push(row(&document, index, block));
    }
    json!({"zh_cn": {"content": rows}})
}

fn row(document: &Document, index: usize, block: &Block) -> Vec<Value> {
    let whole = &document.text[block.range.clone()];
    let is_bold = match &block.kind {
        Kind::Code(language) if language.is_empty() => {
            return vec![json!({"tag": "code_block", "text": whole})];
        }
        Kind::Code(language) => {
            return vec![json!({"tag": "code_block", "language": language.to_uppercase(), "text": whole})];
        }
        Kind::Rule => return vec![json!({"tag": "hr"})],
        Kind::Heading(_) => true,
        Kind::Row(header) => *header == index,
        Kind::Paragraph => false,
    };
    let sign = |container: &Container| match container.marker {
        Marker::Quote => "│ ".to_owned(),
        _ if container.first_block != index => "    ".to_owned(),
        Marker::Bullet => "• ".to_owned(),
        Marker::Number(number) => format!("{number}. "),
    };
    let margin: String = block.nesting.iter().map(sign).collect();
    let runs = document.runs(block.range.clone()).map(|(words, marks)| {
        let style = [(Mark::Bold, "bold"), (Mark::Italic, "italic"), (Mark::Strike, "lineThrough")]
            .into_iter()
            .filter(|(mark, _)| marks.contains(mark) || is_bold && *mark == Mark::Bold)
            .map(|(_, name)| name);
        let words = match block.kind {
            Kind::Row(_) => words.replace('\t', " | "),
            // A post has no style for it.
            _ if marks.contains(&Mark::Code) => format!("`{words}`"),
            _ => words.to_owned(),
        };
        let mut element = text(&words, &style.collect::<Vec<_>>());
        if let Some(Mark::Link(link)) = marks.first() {
            (element["tag"], element["href"]) = (json!("a"), json!(document.links[*link]));
        }
        element
    });
    let needs_margin = !margin.is_empty() || whole.is_empty();
    needs_margin.then(|| text(&margin, &[])).into_iter().chain(runs).collect()
}

fn text(words: &str, style: &[&str]) -> Value {
    // Feishu does not promise to leave a tag alone in plain text. The joiner is invisible.
    let mut element = json!({"tag": "text", "text": words.replace("<at ", "<\u{2060}at ")});
    if !style.is_empty() {
        element["style"] = json!(style);
    }
    element
}
