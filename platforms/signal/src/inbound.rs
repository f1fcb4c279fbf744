//! The daemon's event stream, and what its envelopes mean.

use std::convert::Infallible;
use std::time::Duration;

use petasos_adapter::http::string;
use petasos_adapter::{
    Address, Attachment, ChatId, ChatKind, Content, EventKey, Inbound, Intake, LinkError, MediaKind,
    MessageId, NotStored, Platform, Post, Quote, SendError, Sender, UserId, digest,
};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::people::People;
use crate::{GROUP, NAME, SignalCli, rpc};

/// The daemon writes a comment every 15 seconds.
const SILENCE: Duration = Duration::from_secs(50);
const MAX_LINE: usize = 4 << 20;
const HORIZON: &str = "horizon";
/// At the first start, what Signal has held for longer than this is history.
const HISTORY_MILLIS: i64 = 10 * 60_000;

pub(crate) async fn receive(signal: &SignalCli, intake: &dyn Intake) -> Result<Infallible, LinkError> {
    // Whatever can fail or take long comes first: an open stream takes messages away for good.
    signal.call("listGroups", json!({})).await?;
    let horizon = intake.notes().await?.get(HORIZON).and_then(|noted| noted.parse().ok());
    let horizon = horizon.unwrap_or_else(|| chrono::Utc::now().timestamp_millis() - HISTORY_MILLIS);
    intake.note(HORIZON, Some(&horizon.to_string())).await?;
    let mut people = People::look_up(signal, intake).await?;

    let silent = |_| LinkError::Interrupted("signal-cli's event stream has gone quiet".to_owned());
    let request = signal.http.client().await?.get(signal.http.url(&["api", "v1", "events"]));
    let opening = request.query(&[("account", &signal.account)]).send();
    let mut stream = timeout(SILENCE, opening).await.map_err(silent)?.map_err(SendError::from)?;
    rpc::check_status(stream.status())?;
    intake.connected();

    let mut line = Vec::new();
    while let Some(chunk) =
        timeout(SILENCE, stream.chunk()).await.map_err(silent)?.map_err(SendError::from)?
    {
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            if line.len() <= MAX_LINE {
                line.extend_from_slice(piece);
            }
            if !piece.ends_with(b"\n") {
                continue;
            }
            let is_too_long = line.len() > MAX_LINE;
            match std::mem::take(&mut line).strip_prefix(b"data:").map(serde_json::from_slice::<Value>) {
                None => intake.connected(),
                Some(_) if is_too_long => {
                    tracing::warn!("signal: skipped an event of over {} MiB", MAX_LINE >> 20);
                }
                Some(Err(_)) => tracing::warn!("signal: skipped an unreadable event"),
                Some(Ok(event)) => {
                    let received = event["envelope"]["serverReceivedTimestamp"].as_i64();
                    if !received.is_some_and(|at| (1..horizon).contains(&at))
                        && let Some(inbound) = read(signal, &mut people, &event).await?
                    {
                        intake.accept(vec![inbound]).await?;
                    }
                }
            }
        }
    }
    Err(LinkError::Interrupted("signal-cli closed its event stream".to_owned()))
}

async fn read(
    signal: &SignalCli,
    people: &mut People<'_>,
    event: &Value,
) -> Result<Option<Inbound>, NotStored> {
    match event["exception"]["type"].as_str() {
        Some("UntrustedIdentityException") => tracing::warn!(
            "signal: a sender's safety number has changed; signal-cli holds their message until you trust it"
        ),
        Some(kind) => tracing::warn!("signal: signal-cli could not read a message ({kind:?})"),
        None => {}
    }
    let (envelope, us) = (&event["envelope"], event["account"].as_str().unwrap_or(&signal.account));
    let (uuid, number) = (string(envelope, "/sourceUuid"), string(envelope, "/sourceNumber"));
    // What the account's holder wrote on another of their devices.
    let own = envelope.pointer("/syncMessage/sentMessage");
    let edit = own.unwrap_or(envelope).get("editMessage");
    let Some(data) = edit.and_then(|edit| edit.get("dataMessage")).or(own).or(envelope.get("dataMessage"))
    else {
        return Ok(None);
    };
    let (group, Some(timestamp)) = (data["groupInfo"]["groupId"].as_str(), data["timestamp"].as_i64()) else {
        return Ok(None);
    };
    let is_echo = match own {
        Some(_) => signal.sent.get(&timestamp.to_string()).is_some(),
        None => number == us,
    };
    let is_for_us = match group {
        Some(group) => signal.groups.iter().any(|it| it == "*" || it.trim_start_matches(GROUP) == group),
        None => own.is_none_or(|sent| sent["destinationNumber"] == us),
    };
    let author = if uuid.is_empty() { number } else { uuid };
    let wanted = is_for_us && !is_echo && !author.is_empty();
    let Some(mut post) = wanted.then(|| post(data, us)).flatten() else { return Ok(None) };
    post.edited = edit.is_some();
    post.addressed |= group.is_none() || own.is_none() && data["quote"]["authorNumber"] == us;

    let original = edit.and_then(|edit| edit["targetSentTimestamp"].as_i64()).unwrap_or(timestamp);
    let name = envelope["sourceName"].as_str().filter(|name| !name.is_empty()).unwrap_or("Someone");
    let mut inbound = Inbound {
        key: EventKey::new(format!("{timestamp}:{}", &digest(author)[..16])),
        address: Address { platform: Platform::new(NAME), chat: ChatId::new(author), thread: None },
        chat_kind: if group.is_some() { ChatKind::Group } else { ChatKind::Dm },
        chat_name: data["groupInfo"]["groupName"].as_str().map(str::to_owned),
        sender: Sender { id: UserId::new(author), name: name.to_owned(), is_bot: false, roles: Vec::new() },
        message: MessageId::new(format!("{original}:{author}")),
        sent_at: envelope["serverReceivedTimestamp"].as_i64().filter(|at| *at > 0).unwrap_or(timestamp)
            / 1000,
        content: Content::Post(post),
    };
    let id = people.id(&inbound, uuid, number).await?;
    inbound.sender.id = UserId::new(&id);
    inbound.address.chat = ChatId::new(group.map_or(id, |group| format!("{GROUP}{group}")));
    Ok(Some(inbound))
}

/// `None` for a reaction, a change of a group and the like.
fn post(data: &Value, us: &str) -> Option<Post> {
    let (mut text, addressed) = with_mentions(string(data, "/message"), &data["mentions"], us);
    let files = data["attachments"].as_array().into_iter().flatten();
    // The daemon has already put a long text's attachment into the message.
    let attachments: Vec<Attachment> =
        files.filter(|file| file["contentType"] != "text/x-signal-plain").map(attachment).collect();
    if text.is_empty() && attachments.is_empty() {
        let wordless =
            [("sticker", "[a sticker]"), ("contacts", "[a contact card]"), ("pollCreate", "[a poll]")];
        let described = wordless.iter().find(|(field, _)| !data[field].is_null()).map(|(_, words)| *words);
        described.or(addressed.then_some("[mentioned you]"))?.clone_into(&mut text);
    }
    let quote = data["quote"]["text"].as_str().filter(|quoted| !quoted.is_empty()).map(|quoted| Quote {
        author: (data["quote"]["authorNumber"] == us).then(|| "you".to_owned()),
        text: with_mentions(quoted, &data["quote"]["mentions"], us).0,
    });
    Some(Post {
        may_be_command: text.starts_with('/'),
        text,
        addressed,
        quote,
        attachments,
        ..Post::default()
    })
}

/// A mention is a placeholder in the text, at a place counted in UTF-16 units. Says whether one is of us.
fn with_mentions(text: &str, mentions: &Value, us: &str) -> (String, bool) {
    let units: Vec<u16> = text.encode_utf16().collect();
    let size = |mention: &Value, field: &str| mention[field].as_u64().unwrap_or_default() as usize;
    let mut mentions: Vec<&Value> = mentions.as_array().into_iter().flatten().collect();
    mentions.sort_by_key(|mention| size(mention, "start"));
    let (mut out, mut done, mut of_us) = (String::new(), 0, false);
    for mention in mentions {
        let Some(before) = units.get(done..size(mention, "start")) else { continue };
        out.push_str(&String::from_utf16_lossy(before));
        done = size(mention, "start").saturating_add(size(mention, "length"));
        if mention["number"] == us {
            of_us = true;
            done += usize::from(units.get(done) == Some(&u16::from(b' ')));
        } else {
            out.push('@');
            out.push_str(mention["number"].as_str().unwrap_or(string(mention, "/uuid")));
        }
    }
    out.push_str(&String::from_utf16_lossy(units.get(done..).unwrap_or_default()));
    (out.trim().to_owned(), of_us)
}

fn attachment(file: &Value) -> Attachment {
    let (id, name, mime) = (string(file, "/id"), file["filename"].as_str(), string(file, "/contentType"));
    let kind = match mime.split_once('/') {
        Some(("image", _)) => MediaKind::Image,
        Some(("video", _)) => MediaKind::Video,
        // The daemon does not pass on the flag that marks a voice note.
        Some(("audio", format)) if name.is_none() || ["aac", "mp4", "x-m4a"].contains(&format) => {
            MediaKind::Voice
        }
        Some(("audio", _)) => MediaKind::Audio,
        _ => MediaKind::Document,
    };
    Attachment {
        source: id.to_owned(),
        kind,
        name: name.unwrap_or(id).to_owned(),
        size: file["size"].as_u64(),
    }
}
