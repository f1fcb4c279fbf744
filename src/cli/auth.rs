//! `petasos auth`: the keys of model providers, which live in `.env`, and their log-ins.

use clap::{Subcommand, ValueEnum};
use secrecy::{ExposeSecret, SecretString};

use super::{Failure, ask, assembly, output, runtime};
use crate::config::{Change, Config, Home};
use crate::model::{Keyring, Login, Models, POOL_SUFFIX, cools_until};
use crate::store::Store;

const RELOAD: &str = "A running gateway needs `petasos gateway reload`.";

#[derive(Subcommand)]
pub(super) enum Command {
    /// Log in, or add an API key. Several keys for one provider form a pool
    Add {
        provider: String,
        /// Left out, the key is read from stdin, and stays out of the shell's history
        #[arg(long, value_name = "KEY")]
        api_key: Option<String>,
        /// Left out, a provider that has a log-in is logged in to
        #[arg(long = "type", value_name = "TYPE")]
        kind: Option<Kind>,
    },
    /// List the keys and log-ins, masked, and say which are cooling
    List { provider: Option<String> },
    /// Remove a key or a log-in
    Remove {
        provider: String,
        /// Its number in the list, if the provider has several
        number: Option<usize>,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Kind {
    Oauth,
    #[value(alias = "api_key")]
    ApiKey,
}

/// All that a provider can be called with. Its log-in is numbered after its keys.
struct Holder<'m> {
    ring: Keyring,
    login: Option<&'m Login>,
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        let models = Models::from_config(&Config::load(home)?);
        match self {
            Self::Add { provider, api_key, kind } => {
                let Holder { ring, login } = Holder::called(&models, &provider)?;
                match (login, kind, api_key) {
                    (_, Some(Kind::Oauth), Some(_)) => {
                        Err(Failure::Usage("a log-in takes no key: leave out --api-key or --type".to_owned()))
                    }
                    (Some(login), None | Some(Kind::Oauth), None) => log_in(login),
                    (None, Some(Kind::Oauth), None) => Err(Failure::Usage(format!(
                        "petasos cannot log in to {provider}. Add an API key with `petasos auth add {provider}`, \
                         or describe its device flow under providers.NAME.oauth in config.yaml"
                    ))),
                    (Some(_), ..) if ring.variable.is_none() => Err(Failure::Usage(format!(
                        "{provider} has no key variable: log in with `petasos auth add {provider}`"
                    ))),
                    (_, _, key) => add(home, &ring, key),
                }
            }
            Self::List { provider: Some(provider) } => list(home, &[Holder::called(&models, &provider)?]),
            Self::List { provider: None } => list(home, &Holder::all(&models)),
            Self::Remove { provider, number } => Holder::called(&models, &provider)?.remove(home, number),
        }
    }
}

impl<'m> Holder<'m> {
    fn all(models: &'m Models) -> Vec<Self> {
        let mut rings = models.keyrings();
        for login in models.logins() {
            if rings.iter().all(|ring| ring.provider != login.provider()) {
                rings.push(Keyring {
                    provider: login.provider().to_owned(),
                    variable: None,
                    keys: Vec::new(),
                });
            }
        }
        rings.into_iter().map(|ring| Self { login: models.login(&ring.provider), ring }).collect()
    }

    fn called(models: &'m Models, provider: &str) -> Result<Self, Failure> {
        let name = models.login(provider).map(Login::provider);
        if let Some(holder) =
            Self::all(models).into_iter().find(|holder| Some(&*holder.ring.provider) == name)
        {
            return Ok(holder);
        }
        let ring = models.keyring(provider).map_err(|problem| Failure::Usage(problem.to_string()))?;
        Ok(Self { ring, login: None })
    }

    fn standing(&self) -> Result<Option<(SecretString, String)>, Failure> {
        self.login.map_or(Ok(None), Login::standing).map_err(Failure::Other)
    }

    fn remove(&self, home: &Home, number: Option<usize>) -> Result<(), Failure> {
        let (provider, keys, is_logged_in) =
            (&self.ring.provider, self.ring.keys.len(), self.standing()?.is_some());
        let number = number.or((keys + usize::from(is_logged_in) <= 1).then_some(1)).ok_or_else(|| {
            Failure::Usage(format!("{provider} has several: add the number that `petasos auth list` shows"))
        })?;
        let Some(login) = self.login.filter(|_| is_logged_in && number == keys + 1) else {
            return remove(home, &self.ring, number);
        };
        runtime::until_interrupted(async { login.log_out().await.map_err(Failure::Other) })?;
        output::line(format_args!(
            "Removed the log-in to {provider}. To revoke it too, use the provider's own site. {RELOAD}"
        ))
    }
}

fn log_in(login: &Login) -> Result<(), Failure> {
    if let Some(advice) = login.lacks() {
        return Err(Failure::NotConfigured(advice));
    }
    let approval = login.log_in(|invitation| {
        output::note(format_args!(
            "On any device, open {} and enter the code {}\nWaiting for up to {} min. Ctrl-C gives up.",
            invitation.address,
            invitation.user_code,
            invitation.lasts.as_secs().div_ceil(60)
        ));
    });
    runtime::until_interrupted(async { approval.await.map_err(Failure::Other) })?;
    output::line(format_args!("Logged in to {}. {RELOAD}", login.provider()))
}

fn add(home: &Home, ring: &Keyring, key: Option<String>) -> Result<(), Failure> {
    let provider = &ring.provider;
    let variable = ring.variable.as_ref().ok_or_else(|| {
        Failure::Usage(
            "a server of your own has no key variable: give it an entry under providers with key_env, or list its \
             keys in model.api_keys"
                .to_owned(),
        )
    })?;
    let key = key.map_or_else(|| ask::secret(&format!("API key for {provider}")), Ok)?;
    let key = key.trim();
    if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic() && byte != b',') {
        return Err(Failure::Usage(
            "that is not an API key: paste one key, with no spaces or commas".to_owned(),
        ));
    }
    if ring.keys.iter().any(|(_, known)| known.expose_secret() == key) {
        return output::line(format_args!("{provider} has that key already."));
    }
    let (mut change, pool) = (Change::default(), format!("{variable}{POOL_SUFFIX}"));
    match ring.keys.is_empty() {
        true => change.set(variable, key),
        false => change.set(&pool, held_in(ring, &pool).chain([key]).collect::<Vec<_>>().join(",")),
    };
    change.save(home, assembly::readers)?;
    output::line(format_args!("Added key {} of {provider}. {RELOAD}", ring.keys.len() + 1))
}

fn remove(home: &Home, ring: &Keyring, number: usize) -> Result<(), Failure> {
    let provider = &ring.provider;
    let (setting, key) = number.checked_sub(1).and_then(|index| ring.keys.get(index)).ok_or_else(|| {
        Failure::Usage(format!("{provider} has no key {number}; `petasos auth list` shows the numbers"))
    })?;
    if setting.contains('.') {
        return Err(Failure::Usage(format!("that key is set by {setting} in config.yaml: remove it there")));
    }
    let others: Vec<&str> = held_in(ring, setting).filter(|other| *other != key.expose_secret()).collect();
    let mut change = Change::default();
    match others.is_empty() {
        true => change.unset(setting),
        false => change.set(setting, others.join(",")),
    };
    match change.save(home, assembly::readers)? {
        (_, true) => output::line(format_args!("Removed key {number} of {provider}. {RELOAD}")),
        (_, false) => {
            Err(Failure::Usage(format!("{setting} is not set in .env: remove it from the environment")))
        }
    }
}

fn list(home: &Home, holders: &[Holder<'_>]) -> Result<(), Failure> {
    let (store, mut rows) = (Store::new(home), Vec::new());
    for holder @ Holder { ring, .. } in holders {
        for ((setting, key), number) in ring.keys.iter().zip(1_usize..) {
            let cooling =
                cools_until(&store, key)?.map(|until| format!("cooling until {}", until.format("%F %R UTC")));
            let state = cooling.unwrap_or_else(|| "ready".to_owned());
            rows.push([ring.provider.clone(), number.to_string(), masked(key), setting.clone(), state]);
        }
        if let Some((token, state)) = holder.standing()? {
            let number = (ring.keys.len() + 1).to_string();
            rows.push([ring.provider.clone(), number, masked(&token), "log-in".to_owned(), state]);
        }
    }
    output::table(
        ["PROVIDER", "#", "KEY", "FROM", "STATE"],
        rows,
        "There are no keys. `petasos auth add PROVIDER` adds one.",
    )
}

fn held_in<'r>(ring: &'r Keyring, setting: &str) -> impl Iterator<Item = &'r str> {
    ring.keys.iter().filter(move |(held, _)| held == setting).map(|(_, key)| key.expose_secret())
}

/// The end of a key that is long enough to spare it.
fn masked(key: &SecretString) -> String {
    let key = key.expose_secret();
    format!(
        "…{}",
        key.len()
            .checked_sub(4)
            .filter(|start| *start >= 16)
            .and_then(|start| key.get(start..))
            .unwrap_or_default()
    )
}
