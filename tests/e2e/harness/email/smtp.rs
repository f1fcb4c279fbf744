//! Submission. A post's markup is the whole mail.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use mail_parser::{MessageParser, MimeHeaders};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};

use super::{ADDRESS, Email, PASSWORD, Wire, address};
use crate::harness::chat::{Place, SentFile};
use crate::harness::{ADA, BOB, EVE, Fault};

pub(super) async fn talk(email: Email, mut wire: Wire) -> io::Result<()> {
    let login = format!("AUTH PLAIN {}", BASE64_STANDARD.encode(format!("\0{ADDRESS}\0{PASSWORD}")));
    let (mut steps, mut recipient, mut answer) = (0, None, "220 ready");
    loop {
        wire.write_all(format!("{answer}\r\n").as_bytes()).await?;
        let mut line = String::new();
        wire.read_line(&mut line).await?;
        let Some(line) = line.strip_suffix("\r\n") else { return Ok(()) };
        answer = match steps {
            _ if line == "QUIT" => "221 bye",
            0 if line.starts_with("EHLO ") => "250-mx.bot.example\r\n250 AUTH PLAIN",
            1 if line == login => "235 in",
            1 if line.starts_with("AUTH ") => "535 no",
            2 if line == format!("MAIL FROM:<{ADDRESS}>") => "250 ok",
            3 if line.starts_with("RCPT TO:") => {
                recipient =
                    [ADA, BOB, EVE].into_iter().find(|user| line == format!("RCPT TO:<{}>", address(*user)));
                if recipient.is_some() { "250 ok" } else { "550 no such user" }
            }
            4 if line == "DATA" => {
                wire.write_all(b"354 go on\r\n").await?;
                let mail = read_mail(&email, &mut wire).await?;
                take(&email, &mail, recipient.unwrap().id).await
            }
            _ => {
                email.desk.refuse(format!("SMTP: {line}"));
                "503 not now"
            }
        };
        steps += usize::from(answer.starts_with('2'));
    }
}

async fn read_mail(email: &Email, wire: &mut Wire) -> io::Result<String> {
    let mut mail = String::new();
    loop {
        let mut line = String::new();
        if wire.read_line(&mut line).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if line == ".\r\n" {
            return Ok(mail);
        }
        if line.len() > 1000 || !line.is_ascii() || !line.ends_with("\r\n") {
            email.desk.refuse(format!("SMTP cannot carry {line:?}"));
        }
        mail += line.strip_prefix('.').unwrap_or(&line);
    }
}

async fn take(email: &Email, raw: &str, chat: i64) -> &'static str {
    let mail = MessageParser::new().parse(raw).unwrap();
    if ["From", "To", "Date", "Message-ID"].iter().any(|name| mail.header_values(*name).count() != 1) {
        email.desk.refuse(format!("a header is missing or doubled in {raw:.1000}"));
    }
    let file = mail.attachments().find(|part| part.attachment_name().is_some()).map(|part| SentFile {
        name: part.attachment_name().unwrap().to_owned(),
        kind: "document".to_owned(),
        bytes: part.contents().into(),
    });
    let text = mail.body_text(0).unwrap_or_default().replace("\r\n", "\n");
    let fault =
        email.desk.note(if file.is_some() { "file" } else { "text" }, json!({"text": text}), Some(chat));
    if matches!(fault, None | Some(Fault::TakenUnanswered | Fault::TakenBadGateway)) {
        let id = email.desk.transcript.read(|transcript| transcript.posts.len()) as i64;
        email.desk.post(id, Place { chat, thread: None }, text.trim_end(), raw, file);
    }
    match fault {
        None => "250 queued",
        Some(Fault::Error(..500, _)) => "554 refused",
        Some(Fault::RateLimit(_) | Fault::Error(..)) => "451 try later",
        Some(Fault::TakenBadGateway) => "garbled",
        Some(Fault::Stall | Fault::TakenUnanswered) => std::future::pending().await,
    }
}
