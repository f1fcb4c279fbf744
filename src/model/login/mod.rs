//! Log-ins: tokens that a person granted, kept in the home's `logins.json`.
//!
//! The file is read for every call, so all processes see a new token at once. A refresh token may
//! work only once, so it is spent under a lock on the home, by a task that outlives a cancelled call.

mod device;

use std::collections::BTreeMap;
use std::fs::File;

use chrono::Utc;
use secrecy::{ExposeSecret, SecretString};

pub(super) use self::device::Flow;
use self::device::{Invitation, Tokens, Trouble};
use super::ModelError;
use super::failure::{Failure, Report};
use super::http::Key;
use crate::config::{Config, Home, Secrets, lock_folder, read_text, write_atomically};
use crate::domain::Timestamp;

const FILE: &str = "logins.json";

/// A provider's way to log in, whether or not anyone has.
#[derive(Clone)]
pub(crate) struct Login {
    provider: String,
    flow: Flow,
    home: Home,
    secrets: Secrets,
}

impl Login {
    pub(super) fn new(config: &Config, provider: &str, flow: Flow) -> Self {
        let login = Self {
            provider: provider.to_owned(),
            flow,
            home: config.home().clone(),
            secrets: config.secrets(),
        };
        // Has the tokens masked from the start. A call reports a file that cannot be read.
        login.all().ok();
        login
    }

    pub(crate) fn provider(&self) -> &str {
        &self.provider
    }

    /// What must be set before anyone can log in.
    pub(crate) fn lacks(&self) -> Option<String> {
        self.flow.client_id().err()
    }

    /// `show` tells the person where to approve it.
    pub(crate) async fn log_in(&self, show: impl FnOnce(&Invitation)) -> Result<(), String> {
        self.all()?;
        let failed = |why: String| format!("The log-in failed: {why}. Run {} to try again.", self.command());
        let invitation = self.flow.invite().await.map_err(|trouble| failed(trouble.to_string()))?;
        show(&invitation);
        let tokens = self.flow.await_approval(&invitation).await.map_err(failed)?;
        let _lock = self.lock().await?;
        self.save(Some(tokens))
    }

    pub(crate) async fn log_out(&self) -> Result<(), String> {
        let _lock = self.lock().await?;
        self.save(None)
    }

    /// The access token, and in words whether it can be used.
    pub(crate) fn standing(&self) -> Result<Option<(SecretString, String)>, String> {
        Ok(self.stored()?.map(|tokens| {
            let state = match (&tokens.refresh_token, tokens.expires) {
                (None, expires) if has_passed(expires) => format!("ended: run {}", self.command()),
                (None, Some(expires)) => format!("ready until {}", expires.format("%F %R UTC")),
                _ => "ready".to_owned(),
            };
            (tokens.access_token.into(), state)
        }))
    }

    pub(super) fn exists(&self) -> bool {
        matches!(self.stored(), Ok(Some(_)))
    }

    /// The key for a call: fresh, and never the one that was `refused`.
    pub(super) async fn key(&self, refused: Option<&Key>) -> Result<Key, Failure> {
        let refused = refused.and_then(|key| Some(key.secret.as_ref()?.expose_secret().to_owned()));
        let mut tokens = self.required().map_err(Failure::Explained)?;
        if is_due(&tokens, refused.as_deref()) {
            let login = self.clone();
            let renewed = tokio::spawn(async move { login.renew(refused.as_deref()).await }).await;
            tokens = renewed.map_err(|error| Failure::Cut(error.to_string()))?.map_err(Failure::Explained)?;
        }
        Ok(Key { secret: Some(tokens.access_token.into()), setting: FILE.to_owned() })
    }

    /// For a call that failed with `key`, after which no other is tried.
    pub(super) fn explain(&self, failure: Failure, key: &Key) -> Failure {
        match failure {
            _ if failure.refuses_key() => Failure::Explained(self.ended("its token was not accepted")),
            Failure::Reported(report) => {
                let body = serde_json::from_str(&key.mask(&report.body.to_string())).unwrap_or_default();
                Failure::Reported(Report { body, ..report })
            }
            other => other,
        }
    }

    async fn renew(&self, refused: Option<&str>) -> Result<Tokens, ModelError> {
        let _lock = self.lock().await.map_err(ModelError::Unavailable)?;
        let mut old = self.required()?;
        // Whoever held the lock may have done it.
        if !is_due(&old, refused) {
            return Ok(old);
        }
        let still_works = refused != Some(&old.access_token) && !has_passed(old.expires);
        let error = match old.refresh_token.take() {
            None => self.ended("its token expired or was revoked"),
            Some(refresh_token) => match self.flow.refresh(&refresh_token).await {
                Ok(new) => {
                    return self.save(Some(new.clone())).map(|()| new).map_err(ModelError::Unavailable);
                }
                Err(Trouble::Passing(why)) => ModelError::Unavailable(format!(
                    "The log-in to {} could not be renewed ({why}). Try again later.",
                    self.provider
                )),
                Err(Trouble::Refused { code, said }) => {
                    // It will never work again, so it is not sent again.
                    if matches!(code.as_str(), "invalid_grant" | "bad_refresh_token") {
                        old.expires = if still_works { old.expires } else { Some(Utc::now()) };
                        self.save(Some(old.clone())).map_err(ModelError::Unavailable)?;
                    }
                    self.ended(&said)
                }
            },
        };
        if still_works { Ok(old) } else { Err(error) }
    }

    fn command(&self) -> String {
        format!("`petasos auth add {}`", self.provider)
    }

    fn ended(&self, why: &str) -> ModelError {
        let (provider, command) = (&self.provider, self.command());
        ModelError::Unauthorized(format!("The log-in to {provider} has ended ({why}). Run {command}."))
    }

    fn required(&self) -> Result<Tokens, ModelError> {
        let missing = || format!("There is no log-in to {}. Run {}.", self.provider, self.command());
        self.stored().and_then(|tokens| tokens.ok_or_else(missing)).map_err(ModelError::Unauthorized)
    }

    fn stored(&self) -> Result<Option<Tokens>, String> {
        Ok(self.all()?.remove(&self.provider).filter(|tokens| tokens.issuer == self.flow.issuer()))
    }

    fn all(&self) -> Result<BTreeMap<String, Tokens>, String> {
        let text = read_text(&self.home.join(FILE)).map_err(|error| error.to_string())?;
        if text.trim().is_empty() {
            return Ok(BTreeMap::new());
        }
        // The parser's own words could quote a token.
        let all: BTreeMap<String, Tokens> = serde_json::from_str(&text).map_err(|error| {
            format!("{FILE} is damaged at line {}. Delete it, and run {}.", error.line(), self.command())
        })?;
        all.values().for_each(|tokens| self.mask(tokens));
        Ok(all)
    }

    fn mask(&self, tokens: &Tokens) {
        tokens
            .refresh_token
            .iter()
            .chain([&tokens.access_token])
            .for_each(|token| self.secrets.add_passing(token));
    }

    /// The caller holds the lock.
    fn save(&self, tokens: Option<Tokens>) -> Result<(), String> {
        let mut all = self.all()?;
        all.remove(&self.provider);
        all.extend(tokens.inspect(|tokens| self.mask(tokens)).map(|tokens| (self.provider.clone(), tokens)));
        let write = || write_atomically(self.home.join(FILE), serde_json::to_vec_pretty(&all)?);
        write().map_err(|error| {
            format!("{FILE} cannot be saved: {error}. Mend that, and run {}.", self.command())
        })
    }

    async fn lock(&self) -> Result<File, String> {
        self.home.create().map_err(|error| error.to_string())?;
        let home = self.home.clone();
        let locked = tokio::task::spawn_blocking(move || lock_folder(home.path())).await;
        locked
            .unwrap_or_else(|error| Err(error.into()))
            .map_err(|error| format!("{FILE} cannot be locked: {error}"))
    }
}

impl Failure {
    pub(super) fn refuses_key(&self) -> bool {
        matches!(self, Self::Reported(Report { status: Some(401), .. }))
    }
}

fn is_due(tokens: &Tokens, refused: Option<&str>) -> bool {
    refused == Some(&tokens.access_token) || has_passed(tokens.renew_from) || has_passed(tokens.expires)
}

fn has_passed(time: Option<Timestamp>) -> bool {
    time.is_some_and(|time| time <= Utc::now())
}
