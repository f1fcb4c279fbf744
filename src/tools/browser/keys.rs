//! Keys by name, as the protocol wants them.

use serde_json::{Value, json};

/// Each with its Windows key code, which is what Chromium acts on.
const NAMED: [(&str, u32); 15] = [
    ("Backspace", 8),
    ("Tab", 9),
    ("Enter", 13),
    ("Escape", 27),
    ("Space", 32),
    ("PageUp", 33),
    ("PageDown", 34),
    ("End", 35),
    ("Home", 36),
    ("ArrowLeft", 37),
    ("ArrowUp", 38),
    ("ArrowRight", 39),
    ("ArrowDown", 40),
    ("Insert", 45),
    ("Delete", 46),
];
const SHIFT: u8 = 8;

/// The events of pressing and releasing `written`, such as `Enter`, `a` or `Control+a`.
pub(super) fn stroke(written: &str) -> Option<[Value; 2]> {
    let (mut key, mut modifiers) = (if written == " " { "Space" } else { written.trim() }, 0);
    while let Some((modifier, rest)) = key.split_once('+').filter(|(modifier, _)| !modifier.is_empty()) {
        modifiers |= match modifier.trim().to_lowercase().as_str() {
            "alt" => 1,
            "control" | "ctrl" => 2,
            "meta" | "cmd" => 4,
            "shift" => SHIFT,
            _ => return None,
        };
        key = rest.trim();
    }
    // Chromium types the text that it is given, whichever keys are held.
    let shifted = if modifiers & SHIFT == 0 { key.to_owned() } else { key.to_ascii_uppercase() };
    let key = shifted.as_str();
    let lower = key.to_lowercase();
    let wanted = match lower.as_str() {
        "return" => "enter".to_owned(),
        "esc" => "escape".to_owned(),
        "left" | "up" | "right" | "down" => format!("arrow{lower}"),
        _ => lower,
    };
    let (key, code, number, text) = match NAMED.iter().find(|(name, _)| name.eq_ignore_ascii_case(&wanted)) {
        Some(&("Enter", number)) => ("Enter", "Enter".to_owned(), number, "\r"),
        Some(&("Space", number)) => (" ", "Space".to_owned(), number, " "),
        Some(&(name, number)) => (name, name.to_owned(), number, ""),
        None => match key.parse::<char>().ok()?.to_ascii_uppercase() {
            letter @ 'A'..='Z' => (key, format!("Key{letter}"), u32::from(letter), key),
            digit @ '0'..='9' => (key, format!("Digit{digit}"), u32::from(digit), key),
            _ => (key, String::new(), 0, key),
        },
    };
    let text = if modifiers & !SHIFT == 0 { text } else { "" };
    Some([("keyDown", text), ("keyUp", "")].map(|(kind, text)| {
        json!({"type": kind, "key": key, "code": code, "windowsVirtualKeyCode": number, "text": text,
            "modifiers": modifiers})
    }))
}

#[cfg(test)]
mod tests {
    use super::stroke;

    #[test]
    fn shift_types_a_capital() {
        for (written, key, text) in
            [("a", "a", "a"), ("Shift+a", "A", "A"), ("shift+tab", "Tab", ""), ("Control+a", "a", "")]
        {
            let [down, _] = stroke(written).unwrap();
            assert_eq!([&down["key"], &down["text"]], [key, text], "{written}");
        }
    }
}
