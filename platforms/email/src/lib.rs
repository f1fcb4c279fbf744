//! Email: IMAP in, SMTP out.
//!
//! A chat is a person's address, and a thread is a digest of its first Message-ID. The mailbox is
//! only read: no flag is set and nothing is moved.

mod body;
mod compose;
mod head;
mod imap;
mod receive;
mod server;
mod smtp;
mod trust;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use petasos_adapter::{
    AccountId, Adapter, Address, Admission, Attachment, Cache, Capabilities, ChatId, Connector, Credential,
    DownloadError, Intake, LinkError, MessageId, Outgoing, SendError, Settings, ThreadId, markdown,
};
use secrecy::SecretString;
use tokio::io::AsyncWriteExt;

use head::Parent;
use server::Server;
use trust::Proof;

const NAME: &str = "email";
const ADDRESS: Credential = Credential {
    key: "address",
    variable: "EMAIL_ADDRESS",
    secret: false,
    hint: "Give the agent a mailbox of its own. Its address is also the name that it logs in with.",
};
const PASSWORD: Credential = Credential {
    key: "password",
    variable: "EMAIL_PASSWORD",
    secret: true,
    hint: "The mailbox's password. With two-step verification, make an app password.",
};
const IMAP_HOST: Credential = Credential {
    key: "imap_host",
    variable: "EMAIL_IMAP_HOST",
    secret: false,
    hint: "Your provider's server for incoming mail, such as imap.gmail.com.",
};
const SMTP_HOST: Credential = Credential {
    key: "smtp_host",
    variable: "EMAIL_SMTP_HOST",
    secret: false,
    hint: "Your provider's server for outgoing mail, such as smtp.gmail.com.",
};

pub const CONNECTOR: Connector = Connector {
    name: NAME,
    title: "Email",
    home_variable: Some("EMAIL_HOME_ADDRESS"),
    admission: Admission::Mail,
    user_id: |written| written.trim().to_ascii_lowercase(),
    private_ids: true,
    capabilities: Capabilities {
        max_text: 50_000,
        max_download: 25_000_000,
        // Base64 makes this 25 MB, the usual limit for a mail.
        max_upload: 18_000_000,
        catches_up: true,
        ..Capabilities::TEXT_ONLY
    },
    outage_loses: "Nothing that stays in the inbox",
    tested_against: "Dovecot and aiosmtpd",
    configure,
    credentials: &[ADDRESS, PASSWORD, IMAP_HOST, SMTP_HOST],
    first_message: |bot, code| format!("Send a mail to {bot} with the subject {code}."),
    ..Connector::USUAL
};

struct Email {
    address: lettre::Address,
    password: SecretString,
    imap: Server,
    smtp: Server,
    proof: Proof,
    poll_interval: Duration,
    skip_attachments: bool,
    /// The latest mail of each thread. What is missing here is looked up in the inbox.
    parents: Cache<Parent>,
    /// How often each mail could not be fetched.
    failures: Cache<u32>,
}

fn configure(settings: &dyn Settings) -> Option<Arc<dyn Adapter>> {
    let address = settings.text(ADDRESS.key, Some(ADDRESS.variable));
    let password = settings.secret(PASSWORD.key, Some(PASSWORD.variable));
    let servers = server::read(settings, address.is_some() && password.is_some());
    let proof = Proof::read(settings);
    let seconds = settings.number("poll_interval", Some("EMAIL_POLL_INTERVAL")).unwrap_or(15);
    let skip_attachments = settings.flag("skip_attachments", None).unwrap_or(false);

    let (address, password, (imap, smtp)) = (address?, password?, servers?);
    let Ok(address) = address.trim().parse() else {
        settings.reject(
            ADDRESS.key,
            Some(ADDRESS.variable),
            "write a bare address, such as agent@example.com",
        );
        return None;
    };
    Some(Arc::new(Email {
        address,
        password,
        imap,
        smtp,
        proof,
        poll_interval: Duration::from_secs(seconds.clamp(1, 900)),
        skip_attachments,
        parents: Cache::default(),
        failures: Cache::default(),
    }))
}

#[async_trait]
impl Adapter for Email {
    fn account(&self) -> AccountId {
        AccountId::new(head::digest(self.address.to_string().to_ascii_lowercase().as_bytes()))
    }

    fn capabilities(&self) -> &Capabilities {
        &CONNECTOR.capabilities
    }

    fn measure(&self, markdown: &str) -> usize {
        markdown::plain(markdown).chars().count()
    }

    fn read_address(&self, written: &str) -> Option<(ChatId, Option<ThreadId>)> {
        let (chat, thread) = written.split_once(':').map_or((written, None), |(chat, id)| (chat, Some(id)));
        (chat.parse::<lettre::Address>().is_ok() && thread.is_none_or(head::is_digest))
            .then(|| (ChatId::new(chat.to_ascii_lowercase()), thread.map(ThreadId::new)))
    }

    async fn identify(&self) -> Result<String, LinkError> {
        imap::Inbox::open(self).await?.close().await;
        smtp::check(self).await?;
        Ok(self.address.to_string())
    }

    async fn receive(&self, intake: Arc<dyn Intake>) -> Result<Infallible, LinkError> {
        self.watch(&*intake).await
    }

    async fn send(&self, to: &Address, part: &Outgoing) -> Result<MessageId, SendError> {
        let recipient: lettre::Address =
            to.chat.as_str().parse().map_err(|_| SendError::Refused("that is no mail address".to_owned()))?;
        let parent = self.parent(to).await;
        let (id, mail) = compose::mail(&self.address, &recipient, to.thread.as_ref(), parent, part).await?;
        smtp::submit(self, recipient, &mail).await?;
        Ok(MessageId::new(head::digest(id.as_bytes())))
    }

    async fn download(
        &self,
        attachment: &Attachment,
        file: &mut tokio::fs::File,
    ) -> Result<(), DownloadError> {
        let gone = || DownloadError::Refused("its mail is no longer in the inbox".to_owned());
        let source: body::Source = serde_json::from_str(&attachment.source).map_err(|_| gone())?;
        let limit = self.capabilities().max_download;
        if attachment.size.is_some_and(|size| size > limit) {
            return Err(DownloadError::TooLarge(limit));
        }
        let mut inbox = imap::Inbox::open(self).await?;
        if inbox.validity != source.validity {
            return Err(gone());
        }
        let encoded = inbox.bytes(source.uid, source.start, source.length).await?.ok_or_else(gone)?;
        inbox.close().await;
        let damaged = || DownloadError::Refused("it is damaged".to_owned());
        file.write_all(&source.decode(encoded).ok_or_else(damaged)?).await?;
        Ok(file.flush().await?)
    }
}
