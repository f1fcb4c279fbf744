//! The provider, its key and the model.

use std::sync::Arc;

use clap::Args;
use secrecy::SecretString;

use super::{Failure, Wizard, menu, pick};
use crate::config::{Change, Config};
use crate::domain::text::{nearest, one_line};
use crate::model::{self, Hosted, Model, ModelError, Models};
use crate::serve::dashboard::ModelChoice;

const OWN_KEY: &str = "model.api_key";
const ADDRESS_KEYS: [&str; 3] = ["model.base_url", "model.api_base", "base_url"];
const MOST_LISTED: usize = 30;

#[derive(Args, Clone, Default, PartialEq)]
#[group(id = "model_flags")]
pub(super) struct Flags {
    /// Such as openrouter or openai
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// An OpenAI-compatible server of your own
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Left out, the provider's variable is used, such as OPENROUTER_API_KEY
    #[arg(long, value_name = "KEY")]
    api_key: Option<String>,
    /// The model's name
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
}

/// A provider, chosen but not yet saved.
struct Endpoint {
    change: Change,
    /// The variable or key that is to hold the API key.
    key_name: &'static str,
    key: Option<SecretString>,
    /// The model in use, unless the provider changes.
    model: String,
}

impl From<ModelChoice> for Flags {
    fn from(ModelChoice { provider, api_key, model }: ModelChoice) -> Self {
        Self { provider: Some(provider), base_url: None, api_key, model }
    }
}

impl Endpoint {
    /// With the key that is given, typed or kept.
    async fn keyed(&self, wizard: &Wizard<'_>, flag: Option<String>) -> Result<Change, Failure> {
        let label = if self.key_name == OWN_KEY { "API key, if it needs one" } else { self.key_name };
        let mut change = self.change.clone();
        if let Some(key) = wizard.secret(flag, label, self.key.as_ref()).await? {
            change.set(self.key_name, key);
        }
        Ok(change)
    }
}

/// Saves nothing.
pub(super) async fn list(wizard: &Wizard<'_>, mut flags: Flags) -> Result<Vec<String>, Failure> {
    let change = choose_endpoint(wizard, &mut flags).await?.keyed(wizard, flags.api_key).await?;
    listing(&*resolve(wizard, &change, "any")?).await.map_err(|error| Failure::Other(error.to_string()))
}

/// Some servers have no list, and some keys may not read it. Then a call decides.
async fn listing(any: &Model) -> Result<Vec<String>, ModelError> {
    match any.neighbours().await {
        Err(error @ (ModelError::Unauthorized(_) | ModelError::Unavailable(_))) => Err(error),
        other => Ok(other.unwrap_or_default()),
    }
}

pub(super) async fn run(wizard: &Wizard<'_>, mut flags: Flags) -> Result<(), Failure> {
    'provider: loop {
        let mut endpoint = choose_endpoint(wizard, &mut flags).await?;
        'key: loop {
            let mut change = endpoint.keyed(wizard, flags.api_key.take()).await?;
            let listing = match resolve(wizard, &change, "any") {
                Ok(any) => listing(&any).await,
                Err(problem) => {
                    wizard.setback(problem)?;
                    continue 'provider;
                }
            };
            let names = match listing {
                Ok(names) => names,
                Err(refusal @ ModelError::Unauthorized(_)) if flags.model.is_none() => {
                    wizard.setback(Failure::Other(refusal.to_string()))?;
                    endpoint.key = None;
                    continue 'key;
                }
                Err(down) if flags.model.is_none() => {
                    wizard.setback(Failure::Other(down.to_string()))?;
                    continue 'provider;
                }
                // The model is named, so the call below decides.
                Err(_) => Vec::new(),
            };
            loop {
                let name = choose_model(wizard, &mut flags.model, &names, &endpoint.model).await?;
                let Err(error) = resolve(wizard, &change, &name)?.try_out().await else {
                    wizard.save(change.set("model.default", name.as_str()))?;
                    wizard.say(format_args!("✓ {name} answers."));
                    return Ok(());
                };
                wizard.setback(Failure::Other(error.to_string()))?;
                match error {
                    ModelError::Unauthorized(_) | ModelError::OutOfCredit(_) => continue 'key,
                    // Nothing has shown yet that the address is right.
                    _ if names.is_empty() => continue 'provider,
                    _ => {}
                }
            }
        }
    }
}

fn resolve(wizard: &Wizard, change: &Change, name: &str) -> Result<Arc<Model>, Failure> {
    let config = wizard.trial(change.clone().set("model.default", name))?;
    Models::from_config(&config)
        .with_starter(crate::sandbox::start_agent)
        .main()
        .map_err(|missing| Failure::NotConfigured(missing.to_string()))
}

async fn choose_endpoint(wizard: &Wizard<'_>, flags: &mut Flags) -> Result<Endpoint, Failure> {
    let (config, hosted): (_, Vec<Hosted>) = (wizard.current()?, model::hosted().collect());
    let names: Vec<&str> = hosted.iter().map(|provider| provider.names[0]).collect();
    let address = config.first::<String>(&ADDRESS_KEYS).or(config.var("OPENAI_BASE_URL"));
    let named = config.first::<String>(&["model.provider", "provider"]).filter(|name| name != "auto");
    let keyed =
        hosted.iter().find(|provider| key_of(&config, provider).is_some()).map(|provider| provider.names[0]);
    let current = address.or(named).or(keyed.map(str::to_owned));
    let mut flag = flags.base_url.take().or(flags.provider.clone());
    let provider_at_address = flags.provider.take().filter(|name| flag.as_ref() != Some(name));
    if flag.is_none() {
        wizard.explain(format_args!(
            "\nWhere does the model run?\n{}\nOr type the address of your own server, such as http://127.0.0.1:11434/v1.",
            menu(&names)
        ));
    }
    loop {
        let usual = current.as_deref().or(names.first().copied().filter(|_| wizard.asks));
        let typed = wizard.answer(&mut flag, "Provider", usual.unwrap_or_default()).await?;
        let provider = hosted.iter().find(|provider| provider.names.contains(&typed.to_lowercase().as_str()));
        let provider = provider.or(pick(&names, &typed).map(|index| &hosted[index]));
        let stays = current.as_deref().is_some_and(|current| {
            current == typed || provider.is_some_and(|provider| provider.names.contains(&current))
        });
        let mut change = Change::default();
        if !stays {
            // What was meant for the old address, above all its key, must not go to the new one.
            let old =
                [OWN_KEY, "model.api_keys", "model.extra_headers", "model.api_mode", "model.context_length"];
            let old = old.into_iter().chain(ADDRESS_KEYS);
            old.fold(&mut change, Change::unset);
        }
        match provider {
            Some(provider) => drop(change.set("model.provider", provider.names[0])),
            None if stays && provider_at_address.is_none() => {}
            None if typed.contains("://") => {
                change.set("model.provider", provider_at_address.as_deref().unwrap_or("custom"));
                change.set("model.base_url", typed.as_str());
            }
            None => {
                let hint =
                    nearest(&typed, names.iter().copied()).map(|name| format!("Did you mean {name}? "));
                let wanted = if wizard.asks {
                    "Type a number, a name or"
                } else if wizard.on_page {
                    "Choose a provider, or type"
                } else {
                    "Give --provider NAME, or --base-url with"
                };
                let problem = format!(
                    "{}{wanted} an address that starts with http:// or https://.",
                    hint.unwrap_or_default()
                );
                wizard.setback(Failure::Usage(problem))?;
                continue;
            }
        }
        let own = config.get::<SecretString>(OWN_KEY).filter(|_| stays);
        let (key_name, key) = match provider.filter(|_| own.is_none()) {
            Some(provider) => key_of(&config, provider)
                .map_or((provider.key_variables[0], None), |(name, key)| (name, Some(key))),
            None => (OWN_KEY, own),
        };
        let model = config.first(&["model.default", "model.model", "model.name", "model"]).filter(|_| stays);
        return Ok(Endpoint { change, key_name, key, model: model.unwrap_or_default() });
    }
}

pub(super) fn key_of(config: &Config, provider: &Hosted) -> Option<(&'static str, SecretString)> {
    provider.key_variables.iter().find_map(|name| Some((*name, config.var(name)?)))
}

/// A part of a name narrows a long list. A name that is not listed is tried all the same.
async fn choose_model(
    wizard: &Wizard<'_>,
    flag: &mut Option<String>,
    names: &[String],
    current: &str,
) -> Result<String, Failure> {
    if let Some(name) = flag.take().filter(|name| !name.trim().is_empty()) {
        return Ok(name.trim().to_owned());
    }
    let mut matching: Vec<&String> = names.iter().collect();
    let mut usual = current;
    loop {
        let shown = &matching[..matching.len().min(MOST_LISTED)];
        match matching.len() {
            0 => wizard.explain("The server lists no models."),
            1..=MOST_LISTED => wizard.explain(menu(shown)),
            count => wizard.explain(format_args!(
                "{}\nThere are {count}. Type a part of a name to see those that have it.",
                menu(shown)
            )),
        }
        if let ([only], "") = (shown, usual) {
            usual = only;
        }
        let typed = wizard.answer(&mut None, "Model", usual).await?;
        if typed.is_empty() {
            let listed = one_line(
                &names.iter().take(MOST_LISTED).map(|name| format!(" {name}")).collect::<String>(),
                600,
            );
            let problem = if wizard.asks {
                "Type a model's name.".to_owned()
            } else {
                format!("name a model with --model: {listed}")
            };
            wizard.setback(Failure::Usage(problem))?;
            continue;
        }
        if let Some(name) =
            names.iter().find(|name| **name == typed).or(pick(shown, &typed).map(|index| shown[index]))
        {
            return Ok(name.clone());
        }
        let narrowed: Vec<&String> =
            names.iter().filter(|name| name.to_lowercase().contains(&typed.to_lowercase())).collect();
        // Typed twice, a part of a name is meant as a whole one, such as `llama3` for `llama3:latest`.
        if narrowed.is_empty() || narrowed == matching && matching.len() < names.len() || typed == usual {
            return Ok(typed);
        }
        (matching, usual) = (narrowed, "");
    }
}
