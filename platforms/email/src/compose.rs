//! One outgoing part as a mail.

use lettre::message::header::{ContentTransferEncoding, ContentType, HeaderName, HeaderValue};
use lettre::message::{Attachment, Body, MultiPart, SinglePart};
use lettre::{Address, Message};
use petasos_adapter::{Outgoing, OutgoingFile, SendError, ThreadId, http, markdown};
use tokio::io::AsyncReadExt;

use crate::CONNECTOR;
use crate::head::{ANSWER_PREFIX, Parent, is_digest, one_line};

/// Its Message-ID, which is the same for every attempt, and its bytes.
pub(crate) async fn mail(
    from: &Address,
    to: &Address,
    thread: Option<&ThreadId>,
    parent: Option<Parent>,
    part: &Outgoing,
) -> Result<(String, Vec<u8>), SendError> {
    let text = markdown::plain(&part.markdown);
    let thread = thread.map(ThreadId::as_str).filter(|thread| is_digest(thread));
    let id = format!("<{ANSWER_PREFIX}{}.{}@{}>", thread.unwrap_or("new"), part.nonce, from.domain());
    let field = |name, value: &str| HeaderValue::new(HeaderName::new_from_ascii_str(name), value.to_owned());
    let mut builder = Message::builder()
        .from(from.clone().into())
        .to(to.clone().into())
        .message_id(Some(id.clone()))
        .subject(subject(parent.as_ref(), &text, part))
        .raw_header(field("Auto-Submitted", if parent.is_some() { "auto-replied" } else { "auto-generated" }))
        .raw_header(field("X-Auto-Response-Suppress", "All"));
    let references: Vec<String> =
        parent.iter().flat_map(|parent| &parent.references).map(|id| format!("<{id}>")).collect();
    if let Some(last) = references.last() {
        builder = builder.in_reply_to(last.clone()).references(references.join(" "));
    }
    let words = SinglePart::plain(text);
    let message = match &part.file {
        Some(file) => {
            builder.multipart(MultiPart::mixed().singlepart(words).singlepart(attachment(file).await?))
        }
        None => builder.singlepart(words),
    };
    Ok((id, message.map_err(refused)?.formatted()))
}

fn subject(parent: Option<&Parent>, text: &str, part: &Outgoing) -> String {
    match parent.map(|parent| &parent.subject) {
        Some(subject) if subject.to_ascii_lowercase().starts_with("re:") => subject.clone(),
        Some(subject) => format!("Re: {subject}").trim_end().to_owned(),
        None => {
            let name = part.file.as_ref().map(|file| file.name.as_str());
            one_line(text.lines().find(|line| !line.trim().is_empty()).or(name).unwrap_or("petasos"), 70)
        }
    }
}

async fn attachment(file: &OutgoingFile) -> Result<SinglePart, SendError> {
    let (limit, mut bytes) = (CONNECTOR.capabilities.max_upload, Vec::new());
    http::open(file).await?.0.take(limit + 1).read_to_end(&mut bytes).await.map_err(refused)?;
    if bytes.len() as u64 > limit {
        return Err(refused(format!("{} is larger than {} MB", file.name, limit / 1_000_000)));
    }
    // Only Base64 keeps a file's line ends, and MIME forbids it for a `message` type.
    let kind = mime_guess::from_path(&file.name).first_raw().filter(|kind| !kind.starts_with("message/"));
    let kind = ContentType::parse(kind.unwrap_or("application/octet-stream")).map_err(refused)?;
    let body = Body::new_with_encoding(bytes, ContentTransferEncoding::Base64);
    Ok(Attachment::new(one_line(&file.name, 200))
        .body(body.map_err(|_| refused("it cannot be encoded"))?, kind))
}

fn refused(why: impl ToString) -> SendError {
    SendError::Refused(why.to_string())
}
