//! Signal has no markup: styles are ranges beside the text, counted in UTF-16 units.

use petasos_adapter::markdown::{Mark, Marks, marked};

/// Noncharacters, which Unicode sets aside for such use, stand around styled text until it is measured.
const STYLES: [(&str, &str); 4] =
    [("\u{FDD0}", "BOLD"), ("\u{FDD1}", "ITALIC"), ("\u{FDD2}", "STRIKETHROUGH"), ("\u{FDD3}", "MONOSPACE")];
const FENCE: &str = "\u{FDD4}";

#[derive(Default)]
pub(crate) struct Styled {
    pub text: String,
    /// Each is `start:length:STYLE`.
    pub ranges: Vec<String>,
}

pub(crate) fn render(markdown: &str) -> Styled {
    let around = |mark| match mark {
        Mark::Bold => STYLES[0].0,
        Mark::Italic => STYLES[1].0,
        Mark::Strike => STYLES[2].0,
        Mark::Code => STYLES[3].0,
        Mark::Link(_) => "",
    };
    let (mut styled, mut units) = (Styled::default(), 0);
    let (mut starts, mut code_start) = ([None; STYLES.len()], None);
    let mut close = |start: usize, end: usize, style: &str| {
        styled.ranges.extend((end > start).then(|| format!("{start}:{}:{style}", end - start)));
    };
    for line in marked(markdown, Marks { around, fence: FENCE }).split('\n') {
        let margin = line.strip_suffix(FENCE);
        let closed_code = margin.and_then(|_| code_start.take());
        // A fence's line stays only if it holds a list's marker.
        if margin.is_none_or(|margin| !margin.trim_matches([' ', '>']).is_empty()) {
            let line_break = if units > 0 { "\n" } else { "" };
            for letter in line_break.chars().chain(margin.unwrap_or(line).chars()) {
                let Some(index) = STYLES.iter().position(|(sign, _)| sign.starts_with(letter)) else {
                    styled.text.push(letter);
                    units += letter.len_utf16();
                    continue;
                };
                match starts[index].take() {
                    Some(start) => close(start, units, STYLES[index].1),
                    None => starts[index] = Some(units),
                }
            }
        }
        match closed_code {
            Some(start) => close(start, units, "MONOSPACE"),
            None if margin.is_some() => code_start = Some(units + usize::from(units > 0)),
            None => {}
        }
    }
    styled
}
