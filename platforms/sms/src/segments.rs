//! Plain text, and what it costs. One character outside GSM-7 makes a whole message UCS-2, whose
//! segments hold less than half as much.

use petasos_adapter::markdown::plain;

/// Carriers deliver longer messages unreliably. Ten segments also stay within Twilio's 1,600 characters.
pub(crate) const PER_MESSAGE: usize = 10;
pub(crate) const MAX_TEXT: usize = PER_MESSAGE * GSM.joined;

/// How many units a segment holds when it is the whole message, and when it is one of several.
struct Room {
    alone: usize,
    joined: usize,
}

const GSM: Room = Room { alone: 160, joined: 153 };
const UCS2: Room = Room { alone: 70, joined: 67 };

/// `None` outside GSM-7.
fn septets(character: char) -> Option<usize> {
    match character {
        '^' | '{' | '}' | '\\' | '[' | ']' | '~' | '|' | '€' | '\x0c' => Some(2),
        '`' => None,
        ' '..='z' | '\n' | '\r' => Some(1),
        _ => "£¥èéùìòÇØøÅåΔΦΓΛΩΠΨΣΘΞÆæßÉ¤¡ÄÖÑÜ§¿äöñüà".contains(character).then_some(1),
    }
}

/// Typographic signs become plain ones, where that alone keeps the message in GSM-7.
pub(crate) fn render(markdown: &str) -> String {
    let text = plain(markdown);
    let simple = text
        .replace(['‘', '’'], "'")
        .replace(['“', '”'], "\"")
        .replace(['–', '—', '‑', '•'], "-")
        .replace(['\u{a0}', '\u{202f}', '\t'], " ")
        .replace('…', "...");
    if simple.chars().all(|character| septets(character).is_some()) { simple } else { text }
}

fn widths(text: &str) -> (Vec<usize>, Room) {
    match text.chars().map(septets).collect() {
        Some(widths) => (widths, GSM),
        None => (text.chars().map(char::len_utf16).collect(), UCS2),
    }
}

/// In GSM-7 characters that take the same room.
pub(crate) fn measure(text: &str) -> usize {
    let (widths, room) = widths(text);
    (widths.iter().sum::<usize>() * GSM.joined).div_ceil(room.joined)
}

/// No character is cut in two.
pub(crate) fn count(text: &str) -> u64 {
    let (widths, room) = widths(text);
    if widths.iter().sum::<usize>() <= room.alone {
        return 1;
    }
    let pack = |(segments, used), width| match used + width {
        used if used <= room.joined => (segments, used),
        _ => (segments + 1, width),
    };
    widths.into_iter().fold((1, 0), pack).0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segments_end_where_the_encodings_say() {
        let cases = [("a", 160, 1), ("a", 161, 2), ("é", 306, 2), ("a", 307, 3), ("€", 80, 1), ("€", 153, 3)];
        let wide = [("я", 70, 1), ("я", 71, 2), ("я", 134, 2), ("😀", 35, 1), ("😀", 67, 3), ("`", 71, 2)];
        for (character, times, segments) in cases.into_iter().chain(wide) {
            assert_eq!(count(&character.repeat(times)), segments, "{times} of {character}");
        }
    }
}
