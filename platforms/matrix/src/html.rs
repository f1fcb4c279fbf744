//! Markdown as the HTML that Matrix clients show. Every tag is ours: the text itself is only ever escaped.

use std::ops::Range;

use petasos_adapter::markdown::{Block, Container, Document, Kind, Mark, Marker};

pub(crate) fn render(markdown: &str) -> String {
    let is_link =
        |address: &str| ["https://", "http://", "mailto:"].iter().any(|scheme| address.starts_with(scheme));
    let document = Document::parse(markdown, &is_link);
    let (mut html, mut open) = (String::new(), &[][..]);
    for (index, block) in document.blocks.iter().enumerate() {
        html += &renest(open, &block.nesting);
        open = &block.nesting;
        html += &body(&document, index, block);
    }
    html + &renest(open, &[])
}

/// Closes and opens quotes, lists and items between two blocks.
fn renest(from: &[Container], to: &[Container]) -> String {
    let shared = from.iter().zip(to).take_while(|(old, new)| old == new).count();
    let same_list = match (from.get(shared).map(|old| old.marker), to.get(shared).map(|new| new.marker)) {
        (Some(Marker::Bullet), Some(Marker::Bullet)) => true,
        (Some(Marker::Number(old)), Some(Marker::Number(new))) => old.checked_add(1) == Some(new),
        _ => false,
    };
    let kept = shared + usize::from(same_list);
    let closing = from[kept..].iter().rev().map(|container| match container.marker {
        Marker::Quote => "</blockquote>",
        Marker::Bullet => "</li></ul>",
        Marker::Number(_) => "</li></ol>",
    });
    let opening = to[kept..].iter().map(|container| match container.marker {
        Marker::Quote => "<blockquote>".to_owned(),
        Marker::Bullet => "<ul><li>".to_owned(),
        Marker::Number(number) => format!("<ol start=\"{number}\"><li>"),
    });
    closing.chain(same_list.then_some("</li><li>")).map(str::to_owned).chain(opening).collect()
}

fn body(document: &Document, index: usize, block: &Block) -> String {
    let words = || styled(document, block.range.clone());
    let begins_item =
        block.nesting.last().is_some_and(|item| item.marker != Marker::Quote && item.first_block == index);
    match &block.kind {
        Kind::Paragraph if begins_item || document.blocks.len() == 1 => words(),
        Kind::Paragraph => format!("<p>{}</p>", words()),
        Kind::Heading(level) => format!("<h{level}>{}</h{level}>", words()),
        Kind::Code(language) => {
            let class =
                if language.is_empty() { String::new() } else { format!(" class=\"language-{language}\"") };
            format!("<pre><code{class}>{}</code></pre>", escape(&document.text[block.range.clone()]))
        }
        Kind::Rule => "<hr>".to_owned(),
        Kind::Row(header) => {
            let (start, tag) = if *header == index { ("<table>", "th") } else { ("", "td") };
            let cell = |range| format!("<{tag}>{}</{tag}>", styled(document, range));
            let goes_on = document.blocks.get(index + 1).is_some_and(|next| next.kind == block.kind);
            let end = if goes_on { "" } else { "</table>" };
            format!("{start}<tr>{}</tr>{end}", document.cells(block).map(cell).collect::<String>())
        }
    }
}

fn styled(document: &Document, range: Range<usize>) -> String {
    let wrap = |inner: String, mark: &Mark| match mark {
        Mark::Link(link) => format!("<a href=\"{}\">{inner}</a>", escape(&document.links[*link])),
        Mark::Strike => format!("<del>{inner}</del>"),
        Mark::Bold => format!("<strong>{inner}</strong>"),
        Mark::Italic => format!("<em>{inner}</em>"),
        Mark::Code => format!("<code>{inner}</code>"),
    };
    let run =
        |(text, marks): (&str, &[Mark])| marks.iter().rev().fold(escape(text).replace('\n', "<br>"), wrap);
    document.runs(range).map(run).collect()
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
