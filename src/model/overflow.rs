//! The size of the window, where a server's refusal names it.

/// Each is followed by the size.
const LEADS: &[&str] = &[
    "context length is",
    "context length of",
    "context length (",
    "context size (",
    "context window of",
    "model length of",
    "prompt length is",
    "token limit:",
    "tokens allowed (",
    "tokens >",
];
const SMALLEST_WINDOW: u32 = 256;

pub(super) fn window_in(words: &str) -> Option<u32> {
    let words = words.to_lowercase();
    LEADS.iter().find_map(|lead| {
        let rest = words.split_once(lead)?.1.trim_start();
        let number = rest.split(|c: char| !c.is_ascii_digit() && c != ',').next()?;
        number.replace(',', "").parse().ok().filter(|window| *window >= SMALLEST_WINDOW)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_is_told_from_the_other_numbers() {
        for (words, window) in [
            (
                "Maximum context length is 128,000 tokens. You requested 130000 (4000 in the completion)",
                Some(128_000),
            ),
            ("request (8113 tokens) exceeds the available context size (4096 tokens)", Some(4096)),
            ("prompt is too long: 210000 tokens > 200000 maximum", Some(200_000)),
            ("(HTTP 413)", None),
            ("context length is 99999999999999999999", None),
        ] {
            assert_eq!(window_in(words), window, "{words}");
        }
    }
}
