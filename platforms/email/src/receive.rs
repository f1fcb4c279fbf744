//! Follows the inbox. A mail's header decides whether its body is fetched.

use std::convert::Infallible;

use chrono::{DateTime, Utc};
use mail_parser::MessageParser;
use petasos_adapter::{
    Address, ChatId, ChatKind, Content, EventKey, Inbound, Intake, LinkError, MessageId, NotStored, Platform,
    Post, Sender, ThreadId, UserId,
};
use serde::{Deserialize, Serialize};

use crate::head::{Head, Parent, digest, one_line};
use crate::imap::{Fetched, Inbox, MAX_HEADER, quoted};
use crate::{Email, NAME, body};

/// Room for 25 MB of files in Base64.
const MAX_MAIL: u32 = 36_000_000;
/// A mail that breaks this many connections is passed over.
const MAX_FAILURES: u32 = 5;
/// How many of a person's latest mails are searched for a thread.
const LOOK_BACK: usize = 100;
const DAY: i64 = 86_400;
const CURSOR: &str = "cursor";

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Cursor {
    validity: u32,
    /// Every mail up to this one is dealt with.
    uid: u32,
    /// What arrived earlier is history, whatever its UID.
    floor: i64,
    /// When the latest mail arrived.
    latest: i64,
}

impl Cursor {
    async fn resume(inbox: &mut Inbox, intake: &dyn Intake) -> Result<Self, LinkError> {
        let stored =
            intake.notes().await?.get(CURSOR).and_then(|text| serde_json::from_str::<Self>(text).ok());
        let (validity, now) = (inbox.validity, Utc::now().timestamp());
        let cursor = match stored {
            Some(cursor) if cursor.validity == validity => return Ok(cursor),
            // The server has numbered the inbox anew. The core knows a repeat by its key.
            Some(Self { latest, .. }) => Self { validity, uid: 0, floor: latest, latest },
            None => {
                let uid = inbox.search("ALL").await?.pop().unwrap_or(0);
                Self { validity, uid, floor: now - DAY, latest: now }
            }
        };
        cursor.store(intake).await?;
        Ok(cursor)
    }

    async fn store(&self, intake: &dyn Intake) -> Result<(), NotStored> {
        intake.note(CURSOR, Some(&serde_json::json!(self).to_string())).await
    }

    async fn unread(&self, inbox: &mut Inbox) -> Result<Vec<u32>, LinkError> {
        // SINCE counts whole days, in the server's zone.
        let since =
            DateTime::from_timestamp(self.floor - DAY, 0).unwrap_or_default().format("%d-%b-%Y").to_string();
        let mut uids = inbox.search(&format!("UID {}:* SINCE {since}", self.uid.saturating_add(1))).await?;
        // `n:*` always holds the last mail.
        uids.retain(|uid| *uid > self.uid);
        Ok(uids)
    }
}

impl Email {
    pub(crate) async fn watch(&self, intake: &dyn Intake) -> Result<Infallible, LinkError> {
        let mut inbox = Inbox::open(self).await?;
        let mut cursor = Cursor::resume(&mut inbox, intake).await?;
        loop {
            let unread = cursor.unread(&mut inbox).await?;
            intake.connected();
            for uid in unread {
                let name = format!("{}:{uid}", cursor.validity);
                let failures = self.failures.get(&name).unwrap_or(0);
                if failures >= MAX_FAILURES {
                    tracing::warn!(
                        "email: mail {uid} is ignored: the server failed {failures} times to hand it over"
                    );
                } else if let Err(error) = self.take(&mut inbox, uid, &mut cursor, intake).await {
                    self.failures.put(&name, failures + u32::from(!matches!(error, LinkError::NotStored(_))));
                    return Err(error);
                }
                cursor.uid = uid;
                cursor.store(intake).await?;
            }
            inbox.wait(self.poll_interval).await?;
        }
    }

    async fn take(
        &self,
        inbox: &mut Inbox,
        uid: u32,
        cursor: &mut Cursor,
        intake: &dyn Intake,
    ) -> Result<(), LinkError> {
        let header = inbox.header(uid).await?;
        let Some(header) = header.filter(|header| header.arrived >= cursor.floor) else { return Ok(()) };
        cursor.latest = cursor.latest.max(header.arrived.min(Utc::now().timestamp()));
        let (head, mut event) = match self.read_header(&header) {
            Ok(read) => read,
            Err(why) => {
                tracing::info!("email: mail {uid} is ignored: {why}");
                return Ok(());
            }
        };
        if intake.would_answer(&event).await? {
            let post = if header.size > MAX_MAIL {
                body::unread(&head, &format!("it is larger than {} MB", MAX_MAIL / 1_000_000))
            } else {
                let Some(bytes) = inbox.bytes(uid, 0, MAX_MAIL).await? else { return Ok(()) };
                if !head.has_id {
                    let key = digest(&[event.key.as_str().as_bytes(), &bytes].concat());
                    (event.key, event.message) = (EventKey::new(&key), MessageId::new(&key));
                }
                body::post(&bytes, &head, (!self.skip_attachments).then_some((inbox.validity, uid)))
            };
            event.content = Content::Post(post);
            self.parents.put(&parent_key(&head.sender, &head.thread), head.parent);
        }
        Ok(intake.accept(vec![event]).await?)
    }

    /// The event has only the subject for its text.
    fn read_header(&self, header: &Fetched) -> Result<(Head, Inbound), &'static str> {
        let mail =
            MessageParser::new().parse_headers(&header.bytes).filter(|_| header.bytes.len() < MAX_HEADER);
        let mail = mail.ok_or("its header is too long or cannot be read")?;
        let head = Head::new(&mail, self.proof.sender(&mail)?);
        if head.sender.eq_ignore_ascii_case(self.address.as_ref()) {
            return Err("it is from our own address");
        }
        // Names reach the log, and many clients repeat the address there.
        let name = mail.from().and_then(|from| from.first()?.name()).unwrap_or(&head.sender);
        let name = one_line(name.split('@').next().unwrap_or_default(), 100);
        let key = match head.has_id {
            true => head.key.clone(),
            // Not the UID, which changes when the server numbers the inbox anew.
            false => digest(format!("{} {} {}", head.key, header.arrived, header.size).as_bytes()),
        };
        let event = Inbound {
            key: EventKey::new(&key),
            address: Address {
                platform: Platform::new(NAME),
                chat: ChatId::new(&head.sender),
                thread: Some(head.thread.clone()),
            },
            chat_kind: ChatKind::Dm,
            chat_name: None,
            sender: Sender { id: UserId::new(&head.sender), name, is_bot: false, roles: Vec::new() },
            message: MessageId::new(&key),
            sent_at: header.arrived,
            content: Content::Post(Post {
                text: head.parent.subject.clone(),
                addressed: true,
                ..Post::default()
            }),
        };
        Ok((head, event))
    }

    /// The mail that an answer in this thread follows. Without it the answer still goes out.
    pub(crate) async fn parent(&self, to: &Address) -> Option<Parent> {
        let key = parent_key(to.chat.as_str(), to.thread.as_ref()?);
        if let Some(parent) = self.parents.get(&key) {
            return Some(parent);
        }
        let mut inbox = Inbox::open(self).await.ok()?;
        let sender = quoted(to.chat.as_str())?;
        let mut found = None;
        for uid in inbox.search(&format!("FROM {sender}")).await.ok()?.into_iter().rev().take(LOOK_BACK) {
            let read = inbox.header(uid).await.ok()?.and_then(|header| self.read_header(&header).ok());
            if let Some((head, _)) = read.filter(|(_, event)| event.address == *to) {
                self.parents.put(&key, head.parent.clone());
                found = Some(head.parent);
                break;
            }
        }
        inbox.close().await;
        found
    }
}

fn parent_key(sender: &str, thread: &ThreadId) -> String {
    format!("{thread} {sender}")
}
