//! Splits CommonMark into parts that each fit a platform's limit.
//!
//! Cuts are chosen in the text that the reader sees, and each part is written out as CommonMark
//! of its own, so code blocks, quotes, tables and emphasis close and reopen.

mod inline;
#[cfg(test)]
mod tests;
mod write;

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use self::write::Detail;
use crate::markdown::{Document, Kind, Mark};

/// The search for the longest part stops within this fraction of it, as cuts fall earlier anyway.
const PRECISION: usize = 32;

/// Returns parts for which `measure` gives at most `limit`: the text itself if it fits, and none if
/// it is blank. Only a `limit` that has no room for one character is exceeded.
///
/// `measure` is called about ten times per part, on text of about the part's length, and once per link.
pub fn split(markdown: &str, limit: usize, measure: &dyn Fn(&str) -> usize) -> Vec<String> {
    if markdown.trim().is_empty() {
        return Vec::new();
    }
    if measure(markdown) <= limit {
        return vec![markdown.to_owned()];
    }
    let document = Document::parse(markdown, &|address| has_room_for_label(address, limit, measure));
    let mut parts = Vec::new();
    let mut start = 0;
    while start < document.text.len() {
        let full = Splitter { document: &document, limit, measure, detail: Detail::Full };
        let bare = Splitter { detail: Detail::Bare, ..full };
        let (splitter, end) = match full.cut(start) {
            Ok(end) => (full, end),
            Err(_) => (bare, bare.cut(start).unwrap_or_else(|end| end)),
        };
        if !document.text[start..end].trim().is_empty() {
            parts.push(splitter.write(start..end));
        }
        start = end;
    }
    parts
}

/// An address that might not fit beside its label becomes text, which can be cut. Escapes can make it
/// several times as long, so it is measured.
pub(crate) fn has_room_for_label(address: &str, limit: usize, measure: &dyn Fn(&str) -> usize) -> bool {
    address.len() <= limit / 3 && {
        let mut link = "[😀".to_owned();
        inline::end_link(address, &mut link);
        measure(&link) <= limit - limit / 8
    }
}

/// What a cut would separate, from the worst place to the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Seam {
    InsideLinkOrCode,
    InsideEmphasisedWord,
    InsideWord,
    InsideEmphasis,
    Words,
    Sentences,
    Lines,
    Blocks,
    Paragraphs,
}

#[derive(Clone, Copy)]
struct Splitter<'a> {
    document: &'a Document,
    limit: usize,
    measure: &'a dyn Fn(&str) -> usize,
    detail: Detail,
}

impl Splitter<'_> {
    fn write(&self, range: Range<usize>) -> String {
        write::part(self.document, range, self.limit, self.detail)
    }

    fn fits(&self, range: Range<usize>) -> bool {
        (self.measure)(&self.write(range)) <= self.limit
    }

    /// Where the part from `start` ends. `Err` holds a cut inside a grapheme, for want of another.
    fn cut(&self, start: usize) -> Result<usize, usize> {
        let text = &self.document.text;
        let furthest = self.furthest(start);
        if furthest == text.len() {
            return Ok(furthest);
        }
        let window = &text[start..text.ceil_char_boundary(furthest + 1)];
        let boundaries = window.grapheme_indices(true).skip(1).map(|(offset, _)| start + offset);
        let seams: Vec<(Seam, usize)> = boundaries.map(|at| (self.seam(at), at)).collect();

        let late = &seams[seams.len() / 2..];
        let (Some(&(seam, best)), Some(&(_, last))) = (late.iter().max(), late.last()) else {
            return Err(furthest.max(text.ceil_char_boundary(start + 1)));
        };
        // A block, link or word stays whole if it still fits, or fits in the next part.
        let reach = furthest + 2 * (furthest - start).max(self.limit.min(text.len()));
        let whole =
            [Seam::Blocks, Seam::Words].into_iter().filter(|wanted| seam < *wanted).filter_map(|wanted| {
                let ahead = text[last..text.floor_char_boundary(reach)].grapheme_indices(true).skip(1);
                let mut ends =
                    ahead.map(|(offset, _)| last + offset).chain((reach >= text.len()).then_some(text.len()));
                let end = ends.find(|at| self.seam(*at) >= wanted)?;
                if self.fits(start..end) {
                    return Some(end);
                }
                let &(_, before) = seams.iter().rfind(|(seam, _)| *seam >= wanted)?;
                self.fits(before..end).then_some(before)
            });
        // Less text can measure more, as when a shorter table is laid out differently.
        let mut choices = whole.chain([best, last]);
        choices.find(|end| self.fits(start..*end)).ok_or(furthest)
    }

    /// The end of nearly the longest part from `start`, found by doubling and then halving.
    fn furthest(&self, start: usize) -> usize {
        let text = &self.document.text;
        let (mut fitting, mut step) = (start, self.limit.clamp(1, text.len()));
        let mut too_long = loop {
            let end = text.ceil_char_boundary(fitting + step);
            if !self.fits(start..end) {
                break end;
            }
            if end == text.len() {
                return end;
            }
            (fitting, step) = (end, end - start);
        };
        loop {
            let middle = text.floor_char_boundary(fitting.midpoint(too_long));
            let middle = middle.max(text.ceil_char_boundary(fitting + 1));
            if middle == too_long || too_long - fitting <= (fitting - start) / PRECISION {
                return fitting;
            }
            *(if self.fits(start..middle) { &mut fitting } else { &mut too_long }) = middle;
        }
    }

    fn seam(&self, at: usize) -> Seam {
        let Document { text, blocks, .. } = self.document;
        let index = blocks.partition_point(|block| block.range.end < at);
        let Some(block) = blocks.get(index) else { return Seam::Paragraphs };
        if at <= block.range.start {
            // A heading stays with its text, and a table's header with its first row.
            return match index.checked_sub(1).map(|previous| &blocks[previous].kind) {
                Some(Kind::Heading(_)) => Seam::Words,
                Some(Kind::Row(header)) if header + 1 == index => Seam::Words,
                _ if block.tight || block.nesting.len() > 1 => Seam::Blocks,
                _ => Seam::Paragraphs,
            };
        }
        let before = &text[..at];
        let around = text.floor_char_boundary(at - 1)..text.ceil_char_boundary(at + 1);
        let mut runs = self.document.runs(around).map(|(_, marks)| marks);
        let left = runs.next().unwrap_or_default();
        let right = runs.next().unwrap_or(left);
        let shared = || left.iter().filter(|mark| right.contains(mark));

        if shared().any(|mark| matches!(mark, Mark::Link(_) | Mark::Code)) {
            Seam::InsideLinkOrCode
        } else if !before.ends_with(|c: char| c.is_whitespace() || "。！？，、；".contains(c)) {
            if shared().next().is_some() { Seam::InsideEmphasisedWord } else { Seam::InsideWord }
        } else if shared().next().is_some() {
            Seam::InsideEmphasis
        } else if before.ends_with('\n') {
            Seam::Lines
        } else if [". ", "! ", "? ", "。", "！", "？"].iter().any(|end| before.ends_with(end)) {
            Seam::Sentences
        } else {
            Seam::Words
        }
    }
}
