//! A whole mail as a post: the new words, and where its files are.

mod html;
mod trim;

use mail_parser::decoders::base64::base64_decode;
use mail_parser::decoders::quoted_printable::quoted_printable_decode;
use mail_parser::{Encoding, MessageParser, MessagePart, MimeHeaders, PartType};
use petasos_adapter::{Attachment, MediaKind, Post, Quote};
use serde::{Deserialize, Serialize};

use crate::head::Head;

const MAX_FILES: usize = 20;
const MAX_TEXT: usize = 200_000;

/// Where in which mail a file is, so that only those bytes are fetched again.
#[derive(Serialize, Deserialize)]
pub(crate) struct Source {
    pub(crate) validity: u32,
    pub(crate) uid: u32,
    pub(crate) start: u32,
    pub(crate) length: u32,
    coding: Coding,
}

#[derive(Serialize, Deserialize)]
enum Coding {
    Raw,
    Base64,
    QuotedPrintable,
}

impl Source {
    pub(crate) fn decode(&self, bytes: Vec<u8>) -> Option<Vec<u8>> {
        match self.coding {
            Coding::Raw => Some(bytes),
            Coding::Base64 => base64_decode(&bytes),
            Coding::QuotedPrintable => quoted_printable_decode(&bytes),
        }
    }
}

/// `files_in` is the mail's UIDVALIDITY and UID, if its files are wanted.
pub(crate) fn post(bytes: &[u8], head: &Head, files_in: Option<(u32, u32)>) -> Post {
    let Some(mail) = MessageParser::new().parse(bytes) else { return unread(head, "it is damaged") };
    let texts = mail.text_bodies().filter_map(|part| match &part.body {
        PartType::Text(text) => Some(text.to_string()),
        PartType::Html(markup) => Some(html::to_text(markup)),
        _ => None,
    });
    let whole = texts.collect::<Vec<_>>().join("\n");
    let (text, quoted) = match head.is_forward() {
        true => (whole.lines().collect::<Vec<_>>().join("\n"), String::new()),
        false => trim::split(&whole, head.is_reply),
    };
    let mut text = with_subject(head, text.trim());
    if let Some((end, _)) = text.char_indices().nth(MAX_TEXT) {
        text.replace_range(end.., "\n[The rest of this mail is left out: it is too long.]");
    }
    let mut files =
        mail.attachments().filter(|part| !part.is_empty()).filter_map(|part| attachment(part, files_in?));
    let attachments = files.by_ref().take(MAX_FILES).collect();
    if files.next().is_some() {
        text.push_str(&format!("\n[Only the first {MAX_FILES} files of this mail were taken.]"));
    }
    let quote = (!head.continues && !quoted.is_empty())
        .then(|| Quote { author: None, text: quoted.chars().take(MAX_TEXT).collect() });
    Post { text, addressed: true, quote, attachments, ..Post::default() }
}

pub(crate) fn unread(head: &Head, why: &str) -> Post {
    let text = with_subject(head, &format!("[This mail was not read: {why}.]"));
    Post { text, addressed: true, ..Post::default() }
}

fn with_subject(head: &Head, text: &str) -> String {
    let subject = &head.parent.subject;
    if subject.is_empty() || head.continues || text.starts_with('/') {
        text.to_owned()
    } else if text.is_empty() {
        subject.clone()
    } else {
        format!("[Subject: {subject}]\n\n{text}")
    }
}

fn attachment(part: &MessagePart<'_>, (validity, uid): (u32, u32)) -> Option<Attachment> {
    let (family, format) = part.content_type().map_or(("", None), |kind| (kind.ctype(), kind.subtype()));
    let kind = match (family, format) {
        (_, Some("pgp-signature" | "pkcs7-signature" | "x-pkcs7-signature")) => return None,
        _ => MediaKind::of_type(family),
    };
    let coding = match part.encoding {
        Encoding::None => Coding::Raw,
        Encoding::Base64 => Coding::Base64,
        Encoding::QuotedPrintable => Coding::QuotedPrintable,
    };
    let start = part.raw_body_offset();
    let source = Source { validity, uid, start, length: part.raw_end_offset().checked_sub(start)?, coding };
    let unnamed =
        || format!("attachment.{}", if part.is_message() { "eml" } else { format.unwrap_or("bin") });
    Some(Attachment {
        source: serde_json::to_string(&source).ok()?,
        kind,
        name: part.attachment_name().map_or_else(unnamed, str::to_owned),
        size: Some(part.len() as u64),
    })
}
