//! What follows from a platform's [`Connector`].

use std::borrow::Cow;
use std::sync::LazyLock;

use petasos_adapter::{Admission, Connector};
use regex_lite::{Captures, Regex};

const HIDDEN: &str = "[private]";

/// A JSON escape, which must stay whole; then mail addresses, UUIDs and phone numbers.
static ID: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r#"\\.|[^\s"<>(),;:\\]+@[^\s"<>(),;:\\]+|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|(?:\+|%2B|\b)\d{7,20}\b"#,
    )
    .ok()
});

/// Such as `QQ_ALLOWED_USERS`, for `allowed_users`.
pub(crate) fn variable(connector: &Connector, ending: &str) -> String {
    format!("{}_{ending}", connector.prefix.unwrap_or(connector.name)).to_uppercase()
}

pub(crate) fn home_variable(connector: &Connector) -> String {
    connector.home_variable.map_or_else(|| variable(connector, "home_channel"), str::to_owned)
}

/// Whether each message counts, as a mail, a paid text or a notification does. A number or address
/// where nobody is ever seen typing is no live chat.
pub(crate) fn is_sparing(connector: &Connector) -> bool {
    connector.admission != Admission::Lists
        || connector.private_ids && connector.capabilities.typing_lasts.is_none()
}

/// Hides whatever has the shape of a phone number, an address or an account's UUID.
pub(crate) fn hide_ids(text: &str) -> Cow<'_, str> {
    let hide = |found: &Captures| if found[0].starts_with('\\') { &found[0] } else { HIDDEN }.to_owned();
    ID.as_ref().map_or(HIDDEN.into(), |pattern| pattern.replace_all(text, hide))
}

/// For a line of the log. If it names a platform whose ids are private, they are hidden: in handles,
/// targets, session keys and the names of scopes' folders, and wherever else they stand in it.
pub(crate) fn hide_private_ids<'l>(line: &'l str, connectors: &[Connector]) -> Cow<'l, str> {
    let mut line = Cow::Borrowed(line);
    for connector in connectors.iter().filter(|connector| connector.private_ids) {
        let folder = connector.name.replace('_', "-");
        for lead in [format!("{}:", connector.name), format!("person-{folder}-"), format!("group-{folder}-")]
        {
            let Some((start, rest)) = line.split_once(&lead) else { continue };
            let mut hidden = start.to_owned();
            for piece in rest.split(&lead) {
                let after = piece.trim_start_matches(|c: char| !c.is_whitespace() && !"\"\\".contains(c));
                hidden.extend([lead.as_str(), if after.len() < piece.len() { HIDDEN } else { "" }, after]);
            }
            line = hide_ids(&hidden).into_owned().into();
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lines_about_a_private_platform_lose_their_ids() {
        let private = |name| Connector { name, private_ids: true, ..Connector::USUAL };
        let connectors = [private("sms"), private("email"), private("whatsapp_cloud")];
        for (line, expected) in [
            ("sms: owner: +15550007101; member: 15550007102", "sms: owner: [private]; member: [private]"),
            (
                "full lane=agent:main:email:dm:Ada@example.org:<a/b@c> x",
                "full lane=agent:main:email:[private] x",
            ),
            (
                "scopes/person-whatsapp-cloud-1555-0af3/x is full",
                "scopes/person-whatsapp-cloud-[private] is full",
            ),
            (
                r#"{"at":"09:30:00.123456789Z","message":"email: 550\nzoë@example.org is unknown"}"#,
                r#"{"at":"09:30:00.123456789Z","message":"email: 550\n[private] is unknown"}"#,
            ),
            ("telegram: user 5550007101, on root@host", "telegram: user 5550007101, on root@host"),
        ] {
            assert_eq!(hide_private_ids(line, &connectors), expected);
        }
    }
}
