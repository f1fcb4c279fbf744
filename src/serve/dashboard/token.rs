//! The secret in the dashboard's link. It also signs the cookies, so a new one ends every log-in.

use std::io;

use ring::hmac;
use secrecy::{ExposeSecret, SecretString};

use crate::config::{Home, Secrets, lock_folder, read_text, write_atomically};

const BYTES: usize = 32;

pub(crate) struct Token(SecretString);

impl Token {
    pub(crate) const FILE: &str = "dashboard.token";

    /// Without one, nobody can log in. An empty or damaged file counts as none.
    pub(crate) fn read(home: &Home, secrets: &Secrets) -> Option<Self> {
        let text = read_text(&home.join(Self::FILE)).ok()?;
        hex::decode(text.trim()).ok().filter(|bytes| bytes.len() == BYTES)?;
        secrets.add(&text);
        Some(Self(text.trim().into()))
    }

    /// Makes one if there is none, or if it is to be made `anew`.
    pub(crate) fn obtain(home: &Home, secrets: &Secrets, anew: bool) -> io::Result<Self> {
        let file = home.join(Self::FILE);
        let failed = |error: io::Error| io::Error::other(format!("cannot write {}: {error}", file.display()));
        let _lock = lock_folder(home.path()).map_err(failed)?;
        if !anew && let Some(token) = Self::read(home, secrets) {
            return Ok(token);
        }
        let text = hex::encode(rand::random::<[u8; BYTES]>());
        secrets.add(&text);
        // Or the new one would get the old file's mode.
        std::fs::remove_file(&file).ok();
        write_atomically(&file, format!("{text}\n")).map_err(failed)?;
        Ok(Self(text.into()))
    }

    pub(super) fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    pub(super) fn sign(&self, text: &str) -> String {
        hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, self.expose().as_bytes()), text.as_bytes()))
    }
}
