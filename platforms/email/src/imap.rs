//! One IMAP connection, with the inbox open for reading.
//!
//! The library only parses. Its own FETCH takes a refusal or a closed connection for an empty result,
//! and the cursor would then pass a mail that nobody has read; its LOGIN turns a refusal's code into
//! prose. No error quotes the server, whose words can hold addresses.

use std::fmt::Debug;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_imap::Client;
use async_imap::error::Error;
use async_imap::imap_proto::{
    AttributeValue, Capability, MailboxDatum, RequestId, Response, ResponseCode, Status,
};
use chrono::{DateTime, Utc};
use petasos_adapter::SendError;
use petasos_adapter::http::{FILE_TIMEOUT, TIMEOUT};
use rustls::ClientConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::ServerName;
use secrecy::ExposeSecret;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::Email;
use crate::server::{Security, Server};

pub(crate) const MAX_HEADER: usize = 256 * 1024;
/// Well within the 29 minutes that servers allow, so that a dead connection is noticed.
const IDLE: Duration = Duration::from_secs(240);
/// RFC 5530's response codes that say nothing against the password.
const PASSING: [&str; 4] = ["UNAVAILABLE", "INUSE", "LIMIT", "SERVERBUG"];

trait Wire: AsyncRead + AsyncWrite + Unpin + Debug + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Debug + Send> Wire for T {}

pub(crate) struct Inbox {
    client: Client<Box<dyn Wire>>,
    /// How many were sent, which gives each its tag.
    commands: u64,
    pub(crate) validity: u32,
    can_idle: bool,
    /// A mail was announced since the last wait.
    has_news: bool,
}

#[derive(Default)]
pub(crate) struct Fetched {
    pub(crate) bytes: Vec<u8>,
    /// Of the whole mail.
    pub(crate) size: u32,
    /// Seconds since the Unix epoch.
    pub(crate) arrived: i64,
}

impl Inbox {
    pub(crate) async fn open(email: &Email) -> Result<Self, SendError> {
        let client = within(TIMEOUT, connect(&email.imap)).await?;
        let mut inbox = Self { client, commands: 0, validity: 0, can_idle: false, has_news: false };
        inbox.log_in(&email.address, email.password.expose_secret()).await?;
        let (mut offers, mut validity) = (Vec::new(), None);
        let note_offers = |response: &Response<'_>| {
            if let Response::Capabilities(all) = response {
                offers.extend(all.iter().filter_map(|offer| match offer {
                    Capability::Atom(name) => Some(name.to_ascii_uppercase()),
                    _ => None,
                }));
            }
        };
        inbox.run("CAPABILITY", TIMEOUT, note_offers).await?;
        inbox.can_idle = offers.iter().any(|offer| offer == "IDLE");
        // NetEase opens no mailbox for a client that has not named itself.
        if offers.iter().any(|offer| offer == "ID") {
            inbox.run(r#"ID ("name" "petasos")"#, TIMEOUT, |_| {}).await?;
        }
        let note_validity = |response: &Response<'_>| {
            if let Response::Data { outcome, .. } = response
                && let Some(ResponseCode::UidValidity(value)) = outcome.code
            {
                validity = Some(value);
            }
        };
        inbox.run("EXAMINE INBOX", TIMEOUT, note_validity).await?;
        inbox.validity = validity.ok_or_else(|| trouble("gave the inbox no UIDVALIDITY"))?;
        Ok(inbox)
    }

    pub(crate) async fn close(mut self) {
        self.run("LOGOUT", Duration::from_secs(2), |_| {}).await.ok();
    }

    /// UIDs, oldest first.
    pub(crate) async fn search(&mut self, criteria: &str) -> Result<Vec<u32>, SendError> {
        let mut uids = Vec::new();
        let collect = |response: &Response<'_>| {
            if let Response::MailboxData(MailboxDatum::Search(found)) = response {
                uids.extend(found);
            }
        };
        self.run(&format!("UID SEARCH {criteria}"), TIMEOUT * 3, collect).await?;
        uids.sort_unstable();
        Ok(uids)
    }

    /// `None` if the mail is gone.
    pub(crate) async fn header(&mut self, uid: u32) -> Result<Option<Fetched>, SendError> {
        self.fetch(uid, &format!("RFC822.SIZE INTERNALDATE BODY.PEEK[HEADER]<0.{MAX_HEADER}>"), TIMEOUT).await
    }

    pub(crate) async fn bytes(
        &mut self,
        uid: u32,
        start: u32,
        length: u32,
    ) -> Result<Option<Vec<u8>>, SendError> {
        let fetched = self.fetch(uid, &format!("BODY.PEEK[]<{start}.{length}>"), FILE_TIMEOUT).await?;
        Ok(fetched.map(|fetched| fetched.bytes))
    }

    /// Returns when there may be new mail.
    pub(crate) async fn wait(&mut self, poll_interval: Duration) -> Result<(), SendError> {
        if !self.has_news && self.can_idle {
            self.idle().await?;
        } else if !self.has_news {
            tokio::time::sleep(poll_interval).await;
            self.run("NOOP", TIMEOUT, |_| {}).await?;
        }
        self.has_news = false;
        Ok(())
    }

    async fn log_in(&mut self, user: impl AsRef<str>, password: &str) -> Result<(), SendError> {
        let refused = || {
            let advice = "the IMAP server refused the login; check EMAIL_ADDRESS and EMAIL_PASSWORD";
            SendError::Unauthorized(advice.to_owned())
        };
        let (user, password) = quoted(user.as_ref()).zip(quoted(password)).ok_or_else(refused)?;
        let mut refusal = None;
        let note_refusal = |response: &Response<'_>| {
            if let Response::Done { status: Status::No, outcome, .. } = response {
                let code = response_code(outcome.information.as_deref().unwrap_or_default());
                let passes = PASSING.iter().any(|passing| passing.eq_ignore_ascii_case(code));
                refusal = Some(if passes { trouble("takes no login just now") } else { refused() });
            }
        };
        let outcome = self.run(&format!("LOGIN {user} {password}"), TIMEOUT, note_refusal).await;
        outcome.map_err(|error| refusal.unwrap_or(error))
    }

    async fn idle(&mut self) -> Result<(), SendError> {
        let begin = async {
            let tag = self.begin("IDLE").await?;
            while !self.next(&tag, |response| matches!(response, Response::Continue(_))).await? {}
            Ok(tag)
        };
        let tag = within(TIMEOUT, begin).await?;
        let listen = async {
            while !self.has_news {
                self.next(&tag, |_| ()).await?;
            }
            Ok::<(), SendError>(())
        };
        timeout(IDLE, listen).await.unwrap_or(Ok(()))?;
        within(TIMEOUT, async {
            self.write("DONE").await?;
            self.finish(&tag, |_| {}).await
        })
        .await
    }

    async fn fetch(&mut self, uid: u32, items: &str, limit: Duration) -> Result<Option<Fetched>, SendError> {
        let (mut bytes, mut size, mut arrived) = (None, 0, Utc::now().timestamp());
        let collect = |response: &Response<'_>| {
            let Response::Fetch(_, values) = response else { return };
            for value in values {
                match value {
                    AttributeValue::BodySection { data, .. } => bytes = data.as_deref().map(<[u8]>::to_vec),
                    AttributeValue::Rfc822Size(whole) => size = *whole,
                    AttributeValue::InternalDate(date) => {
                        let date = DateTime::parse_from_str(date.trim(), "%d-%b-%Y %H:%M:%S %z");
                        arrived = date.map_or(arrived, |date| date.timestamp());
                    }
                    _ => {}
                }
            }
        };
        self.run(&format!("UID FETCH {uid} ({items})"), limit, collect).await?;
        Ok(bytes.map(|bytes| Fetched { bytes, size, arrived }))
    }

    async fn run(
        &mut self,
        command: &str,
        limit: Duration,
        each: impl FnMut(&Response<'_>),
    ) -> Result<(), SendError> {
        within(limit, async {
            let tag = self.begin(command).await?;
            self.finish(&tag, each).await
        })
        .await
    }

    async fn begin(&mut self, command: &str) -> Result<RequestId, SendError> {
        self.commands += 1;
        let tag = format!("P{}", self.commands);
        self.write(&format!("{tag} {command}")).await?;
        Ok(RequestId(tag))
    }

    async fn write(&mut self, line: &str) -> Result<(), SendError> {
        let wire = self.client.get_mut();
        wire.write_all(format!("{line}\r\n").as_bytes()).await.map_err(lost)?;
        wire.flush().await.map_err(lost)
    }

    async fn finish(
        &mut self,
        tag: &RequestId,
        mut each: impl FnMut(&Response<'_>),
    ) -> Result<(), SendError> {
        let mut is_last = |response: &Response<'_>| {
            each(response);
            matches!(response, Response::Done { tag: done, .. } if done == tag)
        };
        while !self.next(tag, &mut is_last).await? {}
        Ok(())
    }

    async fn next<T>(
        &mut self,
        tag: &RequestId,
        look: impl FnOnce(&Response<'_>) -> T,
    ) -> Result<T, SendError> {
        let response = self.client.read_response().await.map_err(lost)?;
        let response = response.ok_or_else(|| lost(Error::ConnectionLost))?;
        let seen = look(response.parsed());
        match response.parsed() {
            Response::MailboxData(MailboxDatum::Exists(_)) => self.has_news = true,
            Response::Done { tag: done, status, .. } if done == tag && *status != Status::Ok => {
                return Err(trouble("refused a command"));
            }
            _ => {}
        }
        Ok(seen)
    }
}

/// `None` for what no quoted string can hold.
pub(crate) fn quoted(text: &str) -> Option<String> {
    let escaped = text.replace('\\', r"\\").replace('"', "\\\"");
    (!text.contains(['\r', '\n'])).then(|| format!("\"{escaped}\""))
}

/// Of a response's text, where the parser leaves the codes that it does not know. Empty if it has none.
fn response_code(text: &str) -> &str {
    text.strip_prefix('[').and_then(|rest| rest.split([' ', ']']).next()).unwrap_or_default()
}

async fn connect(server: &Server) -> Result<Client<Box<dyn Wire>>, SendError> {
    let stream = TcpStream::connect((server.host.as_str(), server.port)).await.map_err(|error| {
        trouble(&format!("cannot be reached ({error}); check EMAIL_IMAP_HOST and EMAIL_IMAP_PORT"))
    })?;
    stream.set_nodelay(true).map_err(lost)?;
    let mut wire: Box<dyn Wire> = Box::new(stream);
    if server.security == Security::Tls {
        wire = encrypt(server, wire).await?;
    }
    let mut client = Client::new(wire);
    client.read_response().await.map_err(lost)?;
    if server.security == Security::StartTls {
        let started = client.run_command_and_check_ok("STARTTLS", None).await;
        started.map_err(|_| trouble("offers no STARTTLS; set EMAIL_IMAP_PORT to its TLS port"))?;
        client = Client::new(encrypt(server, client.into_inner()).await?);
    }
    Ok(client)
}

async fn encrypt(server: &Server, wire: Box<dyn Wire>) -> Result<Box<dyn Wire>, SendError> {
    static CONNECTOR: OnceCell<TlsConnector> = OnceCell::const_new();
    let build = async || {
        let found = tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await?;
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(found.certs);
        let provider = CryptoProvider::get_default().ok_or(io::ErrorKind::Unsupported)?;
        let builder =
            ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
        let config = builder.map_err(io::Error::other)?.with_root_certificates(roots).with_no_client_auth();
        io::Result::Ok(TlsConnector::from(Arc::new(config)))
    };
    let connect = async {
        let name = ServerName::try_from(server.host.clone()).map_err(io::Error::other)?;
        CONNECTOR.get_or_try_init(build).await?.connect(name, wire).await
    };
    let stream = connect.await.map_err(|error| {
        trouble(&format!("failed at TLS ({error}); check EMAIL_IMAP_HOST and EMAIL_IMAP_PORT"))
    })?;
    Ok(Box::new(stream))
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, SendError>>,
) -> Result<T, SendError> {
    timeout(limit, work).await.unwrap_or_else(|_| Err(trouble("did not answer in time")))
}

fn lost(error: impl Into<Error>) -> SendError {
    match error.into() {
        Error::Io(error) if error.kind() != io::ErrorKind::Other => {
            trouble(&format!("was lost: {}", error.kind()))
        }
        Error::ConnectionLost => trouble("closed the connection"),
        _ => trouble("gave an answer that cannot be read"),
    }
}

fn trouble(what: &str) -> SendError {
    SendError::NotSent(format!("the IMAP server {what}"))
}
