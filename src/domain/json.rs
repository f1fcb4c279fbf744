//! Why a text could not be read as JSON.

/// What `serde_json` reads. Its error names neither the limit nor a way out.
const DEEPEST: usize = 127;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("JSON may be nested {DEEPEST} levels deep. Send a flatter value")]
pub(crate) struct TooDeep;

impl TooDeep {
    /// For a text that the parser has refused.
    pub(crate) fn find(text: &[u8]) -> Option<Self> {
        let (mut bytes, mut depth, mut in_string) = (text.iter(), 0_usize, false);
        while let Some(byte) = bytes.next() {
            match (byte, in_string) {
                (b'"', _) => in_string = !in_string,
                (b'\\', true) => _ = bytes.next(),
                (b'[' | b'{', false) if depth == DEEPEST => return Some(Self),
                (b'[' | b'{', false) => depth += 1,
                (b']' | b'}', false) => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_parser() {
        for depth in DEEPEST - 2..=DEEPEST + 1 {
            for core in ["1", "[],[]", r#"{"a":[]}"#, r#""[[[""#, r#""\"[[[""#, r#""\\",[]"#] {
                let text = format!("{}{core}{}", "[".repeat(depth), "]".repeat(depth));
                let is_refused = serde_json::from_str::<serde_json::Value>(&text).is_err();
                assert_eq!(TooDeep::find(text.as_bytes()).is_some(), is_refused, "{core} at {depth}");
            }
        }
    }
}
