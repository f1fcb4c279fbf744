//! Whether a person wrote a mail, and whether it is the one that `From` names.

use mail_parser::{Message, MimeHeaders};
use petasos_adapter::Settings;

/// What must vouch for the sender.
pub(crate) enum Proof {
    /// The topmost `Authentication-Results`; with a name, the topmost from that server.
    Dmarc(Option<String>),
    Nothing,
}

impl Proof {
    pub(crate) fn read(settings: &dyn Settings) -> Self {
        let server = settings.text("authserv_id", Some("EMAIL_AUTHSERV_ID"));
        let trusts = settings.flag("trust_from_header", Some("EMAIL_TRUST_FROM_HEADER"));
        match settings.flag("require_authenticated_sender", None).unwrap_or(trusts != Some(true)) {
            true => Self::Dmarc(
                server.map(|name| name.trim().to_ascii_lowercase()).filter(|name| !name.is_empty()),
            ),
            false => Self::Nothing,
        }
    }

    /// The sender's address in lower case, or why the mail is ignored. The reason holds nothing of the mail.
    pub(crate) fn sender(&self, mail: &Message<'_>) -> Result<String, &'static str> {
        let mut authors = mail.from().into_iter().flat_map(|from| from.iter());
        let address = authors.next().and_then(|author| author.address()?.parse::<lettre::Address>().ok());
        let is_single = authors.next().is_none() && fields(mail, "From").count() == 1;
        let address = address.filter(|_| is_single).ok_or("it does not have exactly one From address")?;
        if is_automatic(mail, &address.user().to_ascii_lowercase()) {
            return Err("it is an automatic reply, a bounce or list mail");
        }
        if let Self::Dmarc(server) = self {
            check_dmarc(mail, server.as_deref(), &address.domain().to_ascii_lowercase())?;
        }
        Ok(address.to_string().to_ascii_lowercase())
    }
}

/// From the top, in lower case. One that is not UTF-8 must keep its place.
fn fields(mail: &Message<'_>, name: &str) -> impl Iterator<Item = String> {
    mail.headers().iter().filter(move |field| field.name().trim().eq_ignore_ascii_case(name)).map(|field| {
        let raw = mail.raw_message.get(field.offset_start as usize..field.offset_end as usize);
        String::from_utf8_lossy(raw.unwrap_or_default()).trim().to_ascii_lowercase()
    })
}

fn is_automatic(mail: &Message<'_>, user: &str) -> bool {
    let has = |name: &str, holds: fn(&str) -> bool| fields(mail, name).any(|value| holds(&value));
    let user = user.split('+').next().unwrap_or_default().replace(['-', '_', '.'], "");
    matches!(user.as_str(), "mailerdaemon" | "postmaster" | "bounce" | "bounces")
        || ["noreply", "donotreply"].iter().any(|word| user.contains(word))
        || ["List-Id", "List-Post", "List-Unsubscribe", "X-Autoreply", "X-Autorespond"]
            .iter()
            .any(|name| has(name, |_| true))
        || has("Auto-Submitted", |value| value.split([' ', ';', '(']).next() != Some("no"))
        || has("Precedence", |value| matches!(value, "bulk" | "list" | "junk" | "auto_reply"))
        || has("X-Auto-Response-Suppress", |value| value == "all")
        || has("Return-Path", |value| value == "<>")
        || mail.is_content_type("multipart", "report")
}

fn check_dmarc(mail: &Message<'_>, server: Option<&str>, domain: &str) -> Result<(), &'static str> {
    let is_ours = |field: &String| {
        server.is_none_or(|server| field.split([';', ' ', '\t', '\r', '\n', '(']).next() == Some(server))
    };
    let field = fields(mail, "Authentication-Results").find(is_ours).ok_or(
        "it has no Authentication-Results header from the receiving server; see EMAIL_AUTHSERV_ID in docs/email.md",
    )?;
    let field = without_remarks(&field).ok_or("its Authentication-Results header cannot be read")?;
    let mut results = field.split(';').map(str::trim).filter(|result| result.starts_with("dmarc="));
    let (Some(result), None) = (results.next(), results.next()) else {
        return Err("the receiving server gave it no single DMARC result");
    };
    let mut words = result.split_whitespace();
    if words.next() != Some("dmarc=pass") {
        return Err("it did not pass DMARC");
    }
    match words.find_map(|word| word.strip_prefix("header.from=")) == Some(domain) {
        true => Ok(()),
        false => Err("its DMARC result is not for the domain in From"),
    }
}

/// Comments and quoted strings repeat the sender's words, which must not read as results.
fn without_remarks(field: &str) -> Option<String> {
    let (mut out, mut depth, mut quoted) = (String::new(), 0_usize, false);
    let mut letters = field.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '\\' if quoted || depth > 0 => drop(letters.next()),
            '"' if depth == 0 => quoted = !quoted,
            _ if quoted => {
                out.push(if letter.is_whitespace() || ";=".contains(letter) { '_' } else { letter })
            }
            '(' => depth += 1,
            ')' => {
                depth = depth.checked_sub(1)?;
                out.push(' ');
            }
            _ if depth == 0 => out.push(letter),
            _ => {}
        }
    }
    (depth == 0 && !quoted).then_some(out)
}
