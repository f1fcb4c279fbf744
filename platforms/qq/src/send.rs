//! One part as a QQ message: a reply while QQ takes one, and otherwise a message of the bot's own.

use std::sync::atomic::Ordering;

use base64::prelude::{BASE64_STANDARD, Engine};
use petasos_adapter::http::{self, Answer, FILE_TIMEOUT, string};
use petasos_adapter::{MediaKind, MessageId, Outgoing, OutgoingFile, SendError, markdown};
use pulldown_cmark::{Event, Parser, Tag};
use reqwest::Method;
use reqwest::multipart::{Form, Part};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::io::AsyncReadExt;

use crate::api::{code, judge};
use crate::chat::Chat;
use crate::{CAPABILITIES, Qq};

/// The message is unknown, too old, or has had all its replies.
const NO_REPLY: [u64; 7] = [22009, 304026, 304027, 304103, 40034005, 40034024, 40034128];
/// The bot has no right to messages of its own, or none left.
const NO_ACTIVE: [u64; 5] = [22009, 304049, 304050, 40034102, 40034105];
const NO_MARKDOWN: [u64; 3] = [50056, 304036, 40034127];
/// Held for review, or dropped because an earlier attempt arrived.
const TAKEN: [u64; 3] = [304023, 304024, 40054005];
const INVISIBLE: &str = "\u{200b}";

enum Load {
    Text,
    /// What an upload returned.
    Media(String),
    /// A guild takes a picture with the message.
    Picture(String, Vec<u8>),
}

impl Qq {
    pub(crate) async fn send_part(&self, chat: Chat<'_>, part: &Outgoing) -> Result<MessageId, SendError> {
        // First, so that a gateway that is starting has begun to load its windows.
        self.api.authorization().await?;
        let load = match &part.file {
            Some(file) => self.upload(chat, file).await.map_err(SendError::before_sending)?,
            None => Load::Text,
        };
        let asked = part.reply_to.as_ref().map(MessageId::to_string);
        let mut messages: Vec<String> =
            asked.into_iter().chain(self.windows.messages(chat, part.queued_at).await).collect();
        messages.dedup();
        // QQ counts the replies, since only its count outlasts a crash.
        for message in &messages {
            let answer = self.post(chat, part, &load, Some(message)).await?;
            if !NO_REPLY.contains(&code(&answer)) {
                return sent(answer, part);
            }
        }
        let answer = self.post(chat, part, &load, None).await?;
        if NO_ACTIVE.contains(&code(&answer)) {
            return Err(SendError::Refused(format!(
                "QQ takes only a few replies within {} minutes of a message here, and now allows the bot no \
                 message of its own; write to the bot first ({})",
                chat.reply_time() / 60,
                code(&answer)
            )));
        }
        sent(answer, part)
    }

    async fn post(
        &self,
        chat: Chat<'_>,
        part: &Outgoing,
        load: &Load,
        reply_to: Option<&str>,
    ) -> Result<Answer, SendError> {
        let route = chat.route("messages");
        loop {
            let styled =
                matches!(load, Load::Text) && !chat.in_guild() && self.markdown.load(Ordering::Relaxed);
            let mut body = match load {
                _ if chat.in_guild() => {
                    json!({"content": plain(&part.markdown).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")})
                }
                _ if styled => json!({"msg_type": 2, "markdown": {"content": rich(&part.markdown)}}),
                Load::Media(info) => {
                    // The content must not be empty.
                    let caption = format!("{:1}", plain(&part.markdown));
                    json!({"msg_type": 7, "media": {"file_info": info}, "content": caption})
                }
                _ => json!({"msg_type": 0, "content": plain(&part.markdown)}),
            };
            if let Some(message) = reply_to {
                body["msg_id"] = json!(message);
                if !chat.in_guild() {
                    body["msg_seq"] = json!(sequence(&part.nonce));
                }
            }
            let fill = |request: reqwest::RequestBuilder| match load {
                Load::Picture(name, bytes) => {
                    request.timeout(FILE_TIMEOUT).multipart(form(&body, name, bytes))
                }
                _ => request.json(&body),
            };
            let answer = self.api.exchange(Method::POST, &route, fill).await?;
            if !(styled && NO_MARKDOWN.contains(&code(&answer))) {
                return Ok(answer);
            }
            tracing::info!("qqbot: QQ does not let this bot send Markdown, so it sends plain text");
            self.markdown.store(false, Ordering::Relaxed);
        }
    }

    async fn upload(&self, chat: Chat<'_>, file: &OutgoingFile) -> Result<Load, SendError> {
        let refused = |why: &str| SendError::Refused(format!("cannot send {}: {why}", file.name));
        let (opened, length) = http::open(file).await?;
        if length > CAPABILITIES.max_upload {
            return Err(refused("it is too large for QQ"));
        }
        let mut bytes = Vec::new();
        opened.take(length).read_to_end(&mut bytes).await.map_err(|error| refused(&error.to_string()))?;
        let file_type = match (file.kind, mime_guess::from_path(&file.name).first_raw()) {
            (MediaKind::Image, _) if chat.in_guild() => return Ok(Load::Picture(file.name.clone(), bytes)),
            _ if chat.in_guild() => return Err(refused("a QQ guild takes no file but a picture")),
            (MediaKind::Image, Some("image/png" | "image/jpeg")) => 1,
            (MediaKind::Video, Some("video/mp4")) => 2,
            _ => 4,
        };
        let mut body = json!({"file_type": file_type, "file_name": file.name, "srv_send_msg": false});
        body["file_data"] = BASE64_STANDARD.encode(bytes).into();
        let fill = |request: reqwest::RequestBuilder| request.timeout(FILE_TIMEOUT).json(&body);
        let answer = judge(self.api.exchange(Method::POST, &chat.route("files"), fill).await?)?;
        answer.text("/file_info").map(Load::Media)
    }
}

fn sent(answer: Answer, part: &Outgoing) -> Result<MessageId, SendError> {
    if TAKEN.contains(&code(&answer)) {
        return Ok(MessageId::new(&part.nonce));
    }
    judge(answer)?.text("/id").map(MessageId::new)
}

/// QQ drops a second reply with the same number, so every attempt at a part has the same.
fn sequence(nonce: &str) -> u32 {
    let digest = Sha256::digest(nonce);
    (u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]) >> 1).max(1)
}

fn form(body: &Value, name: &str, picture: &[u8]) -> Form {
    let mut form = Form::new().part("file_image", Part::bytes(picture.to_vec()).file_name(name.to_owned()));
    for field in ["content", "msg_id"] {
        match string(body, &format!("/{field}")) {
            "" => {}
            text => form = form.text(field, text.to_owned()),
        }
    }
    form
}

pub(crate) fn plain(text: &str) -> String {
    inert(markdown::plain(text))
}

/// A picture becomes a link, because QQ would fetch its address unasked.
pub(crate) fn rich(text: &str) -> String {
    let (mut out, mut copied) = (String::new(), 0);
    for (event, range) in Parser::new(text).into_offset_iter() {
        let (end, replacement) = match event {
            Event::Start(Tag::Image { .. }) => (range.start + 1, INVISIBLE.to_owned()),
            // What is HTML to CommonMark may be Markdown to QQ.
            Event::Html(_) | Event::InlineHtml(_) => {
                (range.end, text[range.clone()].replace("![", "\u{200b}["))
            }
            _ => continue,
        };
        if let Some(before) = text.get(copied..range.start) {
            out.extend([before, &replacement]);
            copied = end;
        }
    }
    inert(out + &text[copied..])
}

/// Breaks the tags by which a text would mention people, or offer a command to tap.
fn inert(text: String) -> String {
    ["<qqbot-", "<@", "<#", "<emoji:", "@everyone"].into_iter().fold(text, |text, tag| {
        let (sign, rest) = tag.split_at(1);
        text.replace(tag, &[sign, INVISIBLE, rest].concat())
    })
}
