//! Where the two servers are, and how each connection is encrypted.

use petasos_adapter::client::is_loopback;
use petasos_adapter::{Credential, Settings};
use url::{Host, Url};

use crate::{IMAP_HOST, SMTP_HOST};

pub(crate) struct Server {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) security: Security,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Security {
    Tls,
    /// A server that does not offer it is never given the password.
    StartTls,
    /// Only on loopback.
    Plain,
}

/// IMAP's and SMTP's. What is missing is reported only if the account is `wanted`.
pub(crate) fn read(settings: &dyn Settings, wanted: bool) -> Option<(Server, Server)> {
    let base = settings.text("base_url", None);
    let one = |host: Credential,
               (key, variable): (&str, &str),
               usual: u64,
               scheme: fn(u16, bool) -> &'static str| {
        let name = settings.text(host.key, Some(host.variable));
        let port = settings.number(key, Some(variable)).unwrap_or(usual);
        if base.is_some() || !wanted {
            return None;
        }
        let Some(port) = u16::try_from(port).ok().filter(|port| *port > 0) else {
            settings.reject(key, Some(variable), "write a port from 1 to 65535");
            return None;
        };
        let server = name.and_then(|name| Host::parse(name.trim()).ok()).and_then(|name| {
            let local = is_loopback(&Url::parse(&format!("http://{name}")).ok()?);
            Server::at(&Url::parse(&format!("{}://{name}:{port}", scheme(port, local))).ok()?, &key[..4])
        });
        if server.is_none() {
            settings.reject(
                host.key,
                Some(host.variable),
                "write the server's name, such as mail.example.com",
            );
        }
        server
    };
    let imap = one(IMAP_HOST, ("imap_port", "EMAIL_IMAP_PORT"), 993, |port, local| {
        if port == 143 || local && port != 993 { "imap" } else { "imaps" }
    });
    let smtp =
        one(
            SMTP_HOST,
            ("smtp_port", "EMAIL_SMTP_PORT"),
            587,
            |port, _| {
                if port == 465 { "smtps" } else { "smtp" }
            },
        );
    let Some(base) = base else { return imap.zip(smtp) };
    let both = Url::parse(base.trim()).ok().and_then(|imap| {
        // Not read as a form, where `+` is a space.
        let smtp = Url::parse(imap.query()?.strip_prefix("smtp=")?).ok()?;
        Server::at(&imap, "imap").zip(Server::at(&smtp, "smtp"))
    });
    if both.is_none() {
        settings.reject("base_url", None, "name both servers, as in imaps://HOST:993?smtp=smtp://HOST:587");
    }
    both
}

impl Server {
    fn at(url: &Url, protocol: &str) -> Option<Self> {
        let host = url.host_str()?;
        // Only a web URL's host is read as an IP address.
        let local = is_loopback(&Url::parse(&format!("http://{host}")).ok()?);
        let security = match url.scheme().strip_prefix(protocol)? {
            "s" => Security::Tls,
            "" if local => Security::Plain,
            "" | "+starttls" => Security::StartTls,
            _ => return None,
        };
        Some(Self { host: host.trim_matches(['[', ']']).to_owned(), port: url.port()?, security })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_goes_without_tls() {
        let is_plain =
            |url| Server::at(&Url::parse(url).unwrap(), "imap").unwrap().security == Security::Plain;
        assert!(["imap://127.0.0.1:1", "imap://[::1]:1", "imap://localhost:1"].into_iter().all(is_plain));
        assert!(!["imap://192.0.2.1:1", "imap://localhost.example:1"].into_iter().any(is_plain));
    }
}
