//! A fake mail provider: an IMAP inbox (RFC 3501, 2177) and SMTP submission (RFC 5321, 4954).
//!
//! A person's private chat is one thread without a subject.

mod imap;
mod smtp;

use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, Utc};
use tokio::io::BufReader;
use tokio::net::{TcpListener, TcpStream};

use super::chat::{Person, Place, User};
use super::desk::{Desk, kept_by_desk};
use super::wait::Shared;
use super::{ADA, BOB, EVE, Facts, Platform, World};

pub const ADDRESS: &str = "agent@bot.example";
pub const PASSWORD: &str = "fake-mailbox-password";
/// What the receiving server adds to a genuine mail.
pub const PASSED: &str = "Authentication-Results: mx.bot.example;\n spf=pass smtp.mailfrom=people.example;\n \
                          dmarc=pass (p=REJECT) header.from=people.example\n";

type Wire = BufReader<TcpStream>;

#[derive(Clone, Default)]
pub struct Email {
    desk: Desk,
    pub inbox: Shared<Inbox>,
}

#[derive(Default)]
pub struct Inbox {
    /// Raising it gives every mail another UID.
    pub renumberings: usize,
    pub lacks_idle: bool,
    mails: Vec<(String, DateTime<Utc>)>,
}

pub fn address(user: User) -> String {
    format!("{}@people.example", user.name.to_lowercase())
}

/// `base_url` must take the place of the hosts.
pub fn set_account(world: &World) {
    world.home.set_env("EMAIL_ADDRESS", ADDRESS);
    world.home.set_env("EMAIL_PASSWORD", PASSWORD);
    world.home.set_env("EMAIL_IMAP_HOST", "not a host");
    world.home.set_env("EMAIL_SMTP_HOST", "not a host");
}

/// A genuine mail. `fields` are more lines of its header.
pub fn letter(user: User, fields: &str, text: &str) -> String {
    format!("{PASSED}From: {} <{}>\nTo: {ADDRESS}\n{fields}\n{text}\n", user.name, address(user))
}

pub fn letter_with_file(user: User, fields: &str, text: &str, name: &str, content: &[u8]) -> String {
    let kind = if name.ends_with(".png") { "image/png" } else { "application/octet-stream" };
    let lines: Vec<String> = content.chunks(57).map(|chunk| BASE64_STANDARD.encode(chunk)).collect();
    let body = format!(
        "--cut\n\n{text}\n--cut\nContent-Type: {kind}\nContent-Disposition: attachment; filename=\"{name}\"\n\
         Content-Transfer-Encoding: base64\n\n{}\n--cut--",
        lines.join("\n")
    );
    letter(user, &format!("{fields}MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=cut\n"), &body)
}

impl Email {
    /// Returns the mail's place in the inbox, from 1.
    pub fn deliver(&self, mail: &str) -> i64 {
        self.deliver_at(mail, Utc::now())
    }

    pub fn deliver_at(&self, mail: &str, arrived: DateTime<Utc>) -> i64 {
        self.inbox.change(|inbox| {
            inbox.mails.push((mail.replace('\n', "\r\n"), arrived));
            inbox.mails.len() as i64
        })
    }

    fn next_in_chat(&self, user: User) -> String {
        let number = self.inbox.read(|inbox| inbox.mails.len());
        format!("Message-ID: <{number}@people.example>\nReferences: <chat{}@people.example>\n", user.id)
    }

    async fn listen<F: Future<Output: Send> + Send + 'static>(&self, talk: fn(Self, Wire) -> F) -> u16 {
        let (listener, email) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), self.clone());
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).ok();
                tokio::spawn(talk(email.clone(), BufReader::new(stream)));
            }
        });
        port
    }
}

#[async_trait(?Send)]
impl Platform for Email {
    async fn join(world: &mut World) -> Self {
        let email = Self::default();
        let (imap, smtp) = (email.listen(imap::talk).await, email.listen(smtp::talk).await);
        let servers = format!("imap://127.0.0.1:{imap}?smtp=smtp://127.0.0.1:{smtp}");
        world.home.set("platforms.email.extra.base_url", servers);
        set_account(world);
        world.home.set_env("EMAIL_ALLOWED_USERS", &format!("{},{}", address(ADA), address(BOB)));
        world.platforms.push(Arc::new(email.clone()));
        email
    }

    fn facts(&self) -> Facts {
        Facts {
            name: "email",
            token: ("EMAIL_PASSWORD", PASSWORD),
            connect: "LOGIN",
            send: "text",
            upload: "file",
            download: "part",
            ..Facts::USUAL
        }
    }

    fn in_private(&self, user: User) -> Person {
        Person { user, place: Place { chat: user.id, thread: None }, platform: Arc::new(self.clone()) }
    }

    fn user_id(&self, user: User) -> String {
        address(user)
    }

    fn chat_id(&self, place: Place) -> String {
        address([ADA, BOB, EVE].into_iter().find(|user| user.id == place.chat).unwrap())
    }

    fn write(&self, user: User, _place: Place, text: &str) -> i64 {
        self.deliver(&letter(user, &self.next_in_chat(user), text))
    }

    fn attach(&self, user: User, _place: Place, name: &str, content: &[u8], caption: &str) -> i64 {
        self.deliver(&letter_with_file(user, &self.next_in_chat(user), caption, name, content))
    }

    fn last_event(&self) -> Box<dyn Fn()> {
        let (inbox, mail) =
            (self.inbox.clone(), self.inbox.read(|inbox| inbox.mails.last().unwrap().clone()));
        Box::new(move || inbox.change(|inbox| inbox.mails.push(mail.clone())))
    }

    kept_by_desk!();
}
