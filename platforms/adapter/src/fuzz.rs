//! Fuzz targets for the splitter, and for the plain text that email and Home Assistant get.

#[path = "../../../fuzz/markdown.rs"]
mod markdown;

use crate::markdown::{Document, Mark, plain};
use crate::split::has_room_for_label;

/// Each visible character with the address that it links to.
fn linked_ink(document: &Document) -> impl Iterator<Item = (char, Option<&str>)> {
    document.runs(0..document.text.len()).flat_map(|(text, marks)| {
        let address = if let [Mark::Link(link), ..] = marks { Some(&*document.links[*link]) } else { None };
        text.chars().filter(|c| !c.is_whitespace()).map(move |c| (c, address))
    })
}

#[test]
fn splitter() {
    markdown::driver::run(markdown::WORDS, |choice, text| {
        let written = |part: &str| part.chars().count();
        let shown = |part: &str| Document::parse(part, &|_| true).text.trim_end().encode_utf16().count();
        let (limit, measure) = (markdown::limit(choice, text), [written, shown][usize::from(choice % 2)]);
        let read =
            |text: &str| Document::parse(text, &|address| has_room_for_label(address, limit, &measure));
        let parts = markdown::parts(text, limit, measure);
        let (whole, read_back) = (read(text), Vec::from_iter(parts.iter().map(|part| read(part))));
        let said: Vec<_> = linked_ink(&whole).collect();
        let together: Vec<_> = read_back.iter().flat_map(linked_ink).collect();
        // A table's header repeats, so there the parts may say more.
        let same = if markdown::has_table(&whole) {
            markdown::is_within(&said, &together)
        } else {
            said == together
        };
        assert!(same, "{parts:?} do not say {:?}", whole.text);
    });
}

#[test]
fn plain_text() {
    markdown::run(|part| plain(part).chars().count(), plain);
}
