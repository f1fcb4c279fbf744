//! The commands that read an inbox. Any other fails the test.

use std::io;

use chrono::NaiveDate;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};

use super::{ADDRESS, Email, Inbox, PASSWORD, Wire};
use crate::harness::Fault;

#[derive(Default)]
struct Session {
    logged_in: bool,
    /// How many mails the client knows of, once the inbox is open. It can reach no others.
    known: Option<usize>,
    listens: bool,
}

pub(super) async fn talk(email: Email, mut wire: Wire) -> io::Result<()> {
    let mut session = Session::default();
    wire.write_all(b"* OK ready\r\n").await?;
    loop {
        let mut line = String::new();
        wire.read_line(&mut line).await?;
        let Some((tag, command)) = line.strip_suffix("\r\n").and_then(|line| line.split_once(' ')) else {
            return Ok(());
        };
        if command == "IDLE" && session.known.is_some() && !email.inbox.read(|inbox| inbox.lacks_idle) {
            wire.write_all(b"+ idling\r\n").await?;
            loop {
                let known = session.known;
                tokio::select! {
                    () = email.inbox.until(|inbox| Some(inbox.mails.len()) > known) => {}
                    _ = wire.fill_buf() => break,
                }
                wire.write_all(email.inbox.read(|inbox| session.news(inbox)).as_bytes()).await?;
            }
            let mut done = String::new();
            if wire.read_line(&mut done).await? > 0 && done != "DONE\r\n" {
                email.desk.refuse(format!("{done:?} during IDLE"));
            }
            wire.write_all(format!("{tag} OK done\r\n").as_bytes()).await?;
            continue;
        }
        let answer = email.inbox.read(|inbox| session.answer(&email, inbox, command));
        let (data, status) = answer.unwrap_or_else(|| {
            email.desk.refuse(format!("IMAP: {command}"));
            (String::new(), "BAD not understood")
        });
        wire.write_all(format!("{data}{tag} {status}\r\n").as_bytes()).await?;
    }
}

fn uid(inbox: &Inbox, index: usize) -> usize {
    (index + 1) * 10 - inbox.renumberings
}

impl Session {
    fn news(&mut self, inbox: &Inbox) -> String {
        let count = inbox.mails.len();
        if self.known.replace(count) == Some(count) { String::new() } else { format!("* {count} EXISTS\r\n") }
    }

    fn answer(&mut self, email: &Email, inbox: &Inbox, command: &str) -> Option<(String, &'static str)> {
        let words: Vec<&str> = command.split(' ').collect();
        let data = match (words.as_slice(), self.known) {
            (["CAPABILITY"], _) => {
                format!("* CAPABILITY IMAP4rev1{}\r\n", if inbox.lacks_idle { "" } else { " IDLE" })
            }
            (["LOGOUT"], _) => "* BYE bye\r\n".to_owned(),
            (["LOGIN", user, password], _) if !self.logged_in => {
                match email.desk.note("LOGIN", json!({}), None) {
                    Some(Fault::Error(_, status)) if status.starts_with("NO ") => {
                        return Some((String::new(), status));
                    }
                    Some(_) => return Some((String::new(), "NO [UNAVAILABLE] try later")),
                    None => {}
                }
                self.logged_in = [user, password].map(|word| word.trim_matches('"')) == [ADDRESS, PASSWORD];
                return Some((
                    String::new(),
                    if self.logged_in { "OK in" } else { "NO [AUTHENTICATIONFAILED] no" },
                ));
            }
            (["EXAMINE", "INBOX"], _) if self.logged_in => {
                format!("{}* OK [UIDVALIDITY {}] ok\r\n", self.news(inbox), inbox.renumberings + 1)
            }
            (["NOOP"], Some(_)) => self.news(inbox),
            (["UID", "SEARCH", criteria @ ..], Some(known)) => {
                let mut found = String::new();
                for index in 0..known {
                    if fits(inbox, index, known, criteria)? {
                        found += &format!(" {}", uid(inbox, index));
                    }
                }
                if criteria.first() == Some(&"UID") && !std::mem::replace(&mut self.listens, true) {
                    email.desk.connected();
                }
                format!("* SEARCH{found}\r\n{}", self.news(inbox))
            }
            (["UID", "FETCH", wanted, items @ ..], Some(known)) => {
                let index = (0..known).find(|index| uid(inbox, *index).to_string() == *wanted)?;
                let ((mail, arrived), mut data) = (&inbox.mails[index], format!("UID {wanted}"));
                for item in items.join(" ").strip_prefix('(')?.strip_suffix(')')?.split(' ') {
                    data += &match item {
                        "RFC822.SIZE" => format!(" RFC822.SIZE {}", mail.len()),
                        "INTERNALDATE" => format!(" INTERNALDATE \"{}\"", arrived.format("%e-%b-%Y %T %z")),
                        _ => {
                            let (section, range) = item.strip_prefix("BODY.PEEK[")?.split_once("]<")?;
                            let (start, length) = range.strip_suffix('>')?.split_once('.')?;
                            let (start, length) =
                                (start.parse::<usize>().ok()?, length.parse::<usize>().ok()?);
                            let (call, whole) = match section {
                                "HEADER" => ("header", &mail[..mail.find("\r\n\r\n")? + 4]),
                                "" => (if start == 0 { "body" } else { "part" }, mail.as_str()),
                                _ => return None,
                            };
                            if email.desk.note(call, json!({"mail": index + 1}), None).is_some() {
                                return Some((String::new(), "NO [UNAVAILABLE] try later"));
                            }
                            let bytes = &whole[start..whole.len().min(start + length)];
                            format!(" BODY[{section}]<{start}> {{{}}}\r\n{bytes}", bytes.len())
                        }
                    };
                }
                format!("* {} FETCH ({data})\r\n{}", index + 1, self.news(inbox))
            }
            _ => return None,
        };
        Some((data, "OK done"))
    }
}

fn fits(inbox: &Inbox, index: usize, known: usize, criteria: &[&str]) -> Option<bool> {
    let (mail, arrived) = &inbox.mails[index];
    let (holds, rest) = match criteria {
        [] | ["ALL"] => return Some(true),
        ["UID", range, rest @ ..] => {
            (uid(inbox, index) >= range.strip_suffix(":*")?.parse().ok()? || index + 1 == known, rest)
        }
        ["SINCE", day, rest @ ..] => {
            (arrived.date_naive() >= NaiveDate::parse_from_str(day, "%d-%b-%Y").ok()?, rest)
        }
        ["FROM", who, rest @ ..] => {
            (mail.lines().any(|line| line.starts_with("From:") && line.contains(who.trim_matches('"'))), rest)
        }
        _ => return None,
    };
    Some(fits(inbox, index, known, rest)? && holds)
}
