//! A chat platform: its credentials, the owner and the home channel.

use std::time::Duration;

use clap::Args;
use petasos_adapter::{Connector, Credential, Inbound, Platform, Sender};
use secrecy::SecretString;

use super::{Failure, Wizard, menu, pick};
use crate::cli::assembly::{self, PLATFORMS};
use crate::config::{Change, Config};
use crate::domain::text::one_line;
use crate::gateway::{Bot, HomeLock, LockError, OwnerCode, Setup, Waiting};
use crate::store::Store;

const LONGEST_WAIT: Duration = Duration::from_mins(15);

#[derive(Args, Clone, Default, PartialEq)]
#[group(id = "gateway_flags")]
pub(super) struct Flags {
    /// Such as telegram
    #[arg(long, value_name = "NAME", value_parser = |name: &str| assembly::platform(name).map(|name| name.to_string()))]
    platform: Option<String>,
    /// Once for each credential. Left out, its variable is used, such as TELEGRAM_BOT_TOKEN
    #[arg(long)]
    token: Vec<String>,
    /// The owner's user id on the platform
    #[arg(long, value_name = "ID")]
    owner: Option<String>,
    /// Print a code, and make whoever sends it to the bot the owner, as in a terminal
    #[arg(long, conflicts_with = "owner")]
    pair: bool,
    /// The chat for notices [default: the owner's first]
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    home_channel: Option<String>,
}

pub(super) async fn run(wizard: &Wizard<'_>, mut flags: Flags) -> Result<(), Failure> {
    let connector = choose(wizard, &mut flags.platform).await?;
    let (change, name) = credentials(wizard, connector, flags.token).await?;
    let setup = gateway(&*wizard.trial(&change)?);
    let bot = bot(&setup, connector)?;
    let owner = flags.owner.as_deref().map(|id| (connector.user_id)(id.trim()));
    let (owner, chat) = (owner.as_deref(), flags.home_channel.as_deref().map(str::trim));
    if flags.pair && bot.instead_of_pairing().is_some() {
        return Err(Failure::Usage(format!("nobody is paired on {}: leave out --pair", connector.title)));
    }
    if owner.is_some_and(|id| {
        id.is_empty() || id == "*" || id.starts_with('@') && !id.contains(':') || id.contains(' ')
    }) {
        return Err(Failure::Usage(
            "--owner takes one user id, not a name; --pair learns it from a message".to_owned(),
        ));
    }
    if chat.is_some_and(|chat| !bot.is_chat(chat)) {
        return Err(Failure::Usage(format!("--home-channel takes the id of a chat on {}", connector.title)));
    }
    let mut change = change;
    bot.appoint(&mut change, owner, chat);
    wizard.save(&change)?;
    wizard.say(format_args!("✓ The bot is {name}."));

    match (owner, bot.people()?) {
        (Some(owner), _) => wizard.say(format_args!("✓ {}:{owner} is an owner.", connector.name)),
        (None, Some(people)) => wizard.say(format_args!("Who may write to it stays as it is: {people}.")),
        (None, None) if let Some(remedy) = bot.instead_of_pairing() => {
            wizard.say(format_args!("Nobody is let in yet: {remedy}."))
        }
        (None, None) if wizard.asks || flags.pair => {
            meet_owner(wizard, connector, &bot, &name, chat.is_none()).await?
        }
        (None, None) => wizard
            .say("Nobody is let in yet. Run this again with --owner ID or --pair, or see `petasos pairing`."),
    }
    Ok(())
}

pub(super) fn gateway(config: &Config) -> Setup {
    Setup::from_config(config, &Store::new(config.home()), PLATFORMS, None)
}

pub(super) fn bot<'s>(setup: &'s Setup, connector: &Connector) -> Result<Bot<'s>, Failure> {
    let name = connector.name;
    let unusable = || {
        Failure::NotConfigured(format!("the settings of {name} cannot be used. See `petasos config check`"))
    };
    setup.bot(&Platform::new(name)).ok_or_else(unusable)
}

async fn choose(wizard: &Wizard<'_>, flag: &mut Option<String>) -> Result<&'static Connector, Failure> {
    let names: Vec<&str> = PLATFORMS.iter().map(|connector| connector.name).collect();
    let titles: Vec<&str> = PLATFORMS.iter().map(|connector| connector.title).collect();
    let in_use = gateway(&*wizard.current()?).platforms().next().map(ToString::to_string);
    let usual = in_use.as_deref().or(names.first().copied().filter(|_| wizard.asks));
    if flag.is_none() {
        wizard.explain(format_args!("\nWhere will you talk to it?\n{}", menu(&titles)));
    }
    loop {
        let typed = wizard.answer(flag, "Platform", usual.unwrap_or_default()).await?;
        let wanted = if wizard.asks { "Type" } else { "give --platform with" };
        match pick(&names, &typed).or_else(|| pick(&titles, &typed)) {
            Some(index) => return Ok(&PLATFORMS[index]),
            None => wizard.setback(Failure::Usage(format!("{wanted} one of: {}", names.join(", "))))?,
        }
    }
}

/// Returns them with the bot's name.
pub(super) async fn credentials(
    wizard: &Wizard<'_>,
    connector: &Connector,
    given: Vec<String>,
) -> Result<(Change, String), Failure> {
    let (config, platform) = (wizard.current()?, connector.name);
    if given.len() > connector.credentials.len() {
        let variables: Vec<&str> =
            connector.credentials.iter().map(|credential| credential.variable).collect();
        return Err(Failure::Usage(format!(
            "{platform} takes --token for each of: {}",
            variables.join(", ")
        )));
    }
    let (section, mut given) = (config.platform(platform), given.into_iter());
    let (mut change, mut name) = (Change::default(), String::new());
    if section.get("enabled", None) == Some(false) {
        change.set(&format!("platforms.{platform}.enabled"), true);
    }
    // Old values of those that are still to come must not fail the check of this one.
    for credential in connector.credentials {
        change.set(credential.variable, "");
    }
    for (position, credential) in connector.credentials.iter().enumerate() {
        let (variable, mut flag) = (credential.variable, given.next());
        if flag.is_none() {
            wizard.explain(credential.hint);
        }
        loop {
            let value = match credential.secret {
                true => {
                    let current: Option<SecretString> = section.get(credential.key, Some(variable));
                    wizard.secret(flag.take(), variable, current.as_ref()).await?
                }
                false => {
                    let usual: String = section.get(credential.key, Some(variable)).unwrap_or_default();
                    Some(wizard.answer(&mut flag, variable, &usual).await?).filter(|value| !value.is_empty())
                }
            };
            let Some(value) = value else {
                let wanted = if wizard.asks {
                    "Paste it, or press Ctrl-C to stop."
                } else if wizard.on_page {
                    "Paste it."
                } else {
                    "Give it with --token."
                };
                wizard.setback(Failure::Usage(format!("{variable} is needed. {wanted}")))?;
                continue;
            };
            change.set(variable, value);
            let to_come = &connector.credentials[position + 1..];
            let check = async {
                let setup = gateway(&*wizard.trial(&change)?);
                match bot(&setup, connector) {
                    Ok(bot) => bot.identify().await.map_err(|error| Failure::Other(error.to_string())),
                    // Too few to try yet.
                    Err(_) if !to_come.is_empty() => Ok(String::new()),
                    Err(unusable) => Err(unusable),
                }
            };
            match check.await {
                Ok(found) => break name = found,
                Err(problem) if is_about(&problem, to_come) => break,
                Err(problem) => wizard.setback(problem)?,
            }
        }
    }
    Ok((change, name))
}

/// Whether other answers for `credentials` could mend `problem`.
fn is_about(problem: &Failure, credentials: &[Credential]) -> bool {
    let mut variables = credentials.iter().map(|credential| credential.variable);
    match problem {
        Failure::Config(error) => error.keys().all(|key| variables.clone().any(|name| name == key)),
        // An adapter says only in words which credential was refused.
        Failure::Other(refusal) => variables.any(|name| refusal.contains(name)),
        _ => false,
    }
}

pub(super) fn who(connector: &Connector, sender: &Sender) -> String {
    format!("{} ({}:{})", one_line(&sender.name, 64), connector.name, sender.id)
}

/// Waits for the message with the code. `again` says how to start over.
pub(super) async fn hear_code(
    connector: &Connector,
    bot: &Bot<'_>,
    lock: &HomeLock,
    code: &OwnerCode,
    again: &str,
    say: impl Fn(String),
) -> Result<Inbound, Failure> {
    let tell = |news: Waiting| {
        say(match news {
            Waiting::PassedOver(event) => {
                format!(
                    "{} wrote, but not the code in private, and is not let in.",
                    who(connector, &event.sender)
                )
            }
            Waiting::Trouble(error) => format!("{error}. Trying again."),
        })
    };
    match tokio::time::timeout(LONGEST_WAIT, bot.await_owner(lock, code, tell)).await {
        Ok(message) => message.map_err(|error| Failure::Other(format!("{error}. Then {again}"))),
        Err(_) => {
            Err(Failure::Other(format!("the code did not arrive in 15 minutes; {again} for a new one")))
        }
    }
}

async fn meet_owner(
    wizard: &Wizard<'_>,
    connector: &Connector,
    bot: &Bot<'_>,
    name: &str,
    is_home: bool,
) -> Result<(), Failure> {
    let again = wizard.command("gateway setup");
    let lock = HomeLock::take(wizard.home).map_err(|error| match error {
        LockError::Held { .. } => {
            Failure::Other(format!("the bot has no owner yet: stop the running gateway, then run `{again}`"))
        }
        other => other.into(),
    })?;
    let code = OwnerCode::new();
    wizard.say(format_args!(
        "\nTo become its owner, send this code to {name} in a private chat: {}\n{}\nWaiting for it. Ctrl-C stops, and keeps the rest.",
        code.as_str(),
        (connector.first_message)(name, code.as_str())
    ));
    let message =
        hear_code(connector, bot, &lock, &code, &format!("run `{again}`"), |news| wizard.say(news)).await?;
    let mut change = Change::default();
    bot.appoint(
        &mut change,
        Some(message.sender.id.as_str()),
        is_home.then_some(message.address.chat.as_str()),
    );
    wizard.save(&change)?;
    let home = if is_home { ", and this chat is the home channel" } else { "" };
    wizard.say(format_args!(
        "✓ {} is the owner{}.",
        who(connector, &message.sender),
        home.replace("this", "that")
    ));
    let welcome = format!(
        "You are my owner{home}. I will answer you once `{}` is running.",
        wizard.command("gateway run")
    );
    let sent = bot.reply(&message, &welcome).await;
    sent.map_err(|error| Failure::Other(format!("all is saved, but the bot could not reply: {error}")))
}
