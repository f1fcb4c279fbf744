//! The wizard's steps, answered from the dashboard inside the running gateway.

use std::sync::Arc;

use parking_lot::Mutex;
use petasos_adapter::Connector;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Failure, Wizard, model, platform};
use crate::cli::assembly::{self, PLATFORMS};
use crate::config::{Change, Home, Secrets};
use crate::gateway::{HomeLock, OwnerCode, control};
use crate::serve::dashboard::{BotChoice, Installer, ModelChoice, Owner};

const NOBODY: &str = "Nobody is let in yet. Write to the bot, and approve your request under People.";

pub(in crate::cli) struct Page {
    home: Home,
    lock: Arc<HomeLock>,
    shutdown: CancellationToken,
    /// How the latest bot is doing. Replacing it ends its wait.
    latest: Mutex<Option<(watch::Receiver<Owner>, DropGuard)>>,
}

/// A bot whose credentials work. They are saved only with its owner, so that no reload meanwhile starts
/// a second receiver.
struct Meeting {
    connector: &'static Connector,
    change: Change,
    name: String,
    code: OwnerCode,
}

impl Page {
    pub(in crate::cli) fn new(home: &Home, lock: Arc<HomeLock>, shutdown: CancellationToken) -> Self {
        Self { home: home.clone(), lock, shutdown, latest: Mutex::default() }
    }

    fn show(&self, owner: Owner) -> (watch::Sender<Owner>, CancellationToken) {
        let ((news, latest), stop) = (watch::channel(owner), self.shutdown.child_token());
        *self.latest.lock() = Some((latest, stop.clone().drop_guard()));
        (news, stop)
    }

    fn meet(&self, meeting: Meeting) {
        let (bot, code) = (meeting.name.clone(), meeting.code.as_str().to_owned());
        let how = (meeting.connector.first_message)(&bot, &code);
        let (news, stop) = self.show(Owner::Waiting { bot: bot.clone(), code, how, note: None });
        let (home, lock) = (self.home.clone(), self.lock.clone());
        tokio::task::spawn_blocking(move || {
            let met = step(&home, &stop, async |wizard| meeting.hold(wizard, &lock, &news).await);
            news.send_replace(match met.and_then(|people| reload(&home).map(|()| people)) {
                Ok(people) => Owner::Done { bot, people },
                Err(problem) => Owner::Failed { problem },
            });
        });
    }
}

impl Meeting {
    async fn hold(
        self,
        wizard: &Wizard<'_>,
        lock: &HomeLock,
        news: &watch::Sender<Owner>,
    ) -> Result<String, Failure> {
        let Self { connector, mut change, code, .. } = self;
        let setup = platform::gateway(&*wizard.trial(&change)?);
        let bot = platform::bot(&setup, connector)?;
        let tell = |text: String| {
            news.send_modify(|owner| {
                if let Owner::Waiting { note, .. } = owner {
                    *note = Some(wizard.secrets.mask(&text).into_owned());
                }
            });
        };
        let message =
            platform::hear_code(connector, &bot, lock, &code, "connect the bot again", tell).await?;
        bot.appoint(&mut change, Some(message.sender.id.as_str()), Some(message.address.chat.as_str()));
        wizard.save(&change)?;
        if let Err(error) = bot.reply(&message, "You are my owner, and this chat is the home channel.").await
        {
            wizard.say(format_args!("the bot could not greet its owner: {error}"));
        }
        Ok(format!("{} is the owner.", platform::who(connector, &message.sender)))
    }
}

impl Installer for Page {
    fn choices(&self, running: &[String]) -> Result<Value, String> {
        let config = step(&self.home, &self.shutdown, async |wizard| wizard.current())?;
        let providers = crate::model::hosted().map(|provider| {
            let has_key = model::key_of(&config, &provider).is_some();
            json!({"name": provider.names.first(), "key_variable": provider.key_variables.first(), "has_key": has_key})
        });
        let platforms = PLATFORMS.iter().map(|connector| {
            let credentials = connector.credentials.iter().map(|credential| {
                json!({"variable": credential.variable, "hint": credential.hint, "secret": credential.secret})
            });
            let connected = running.iter().any(|name| name == connector.name);
            let credentials: Value = credentials.collect();
json!({"name": connector.name, "title": connector.title, "connected": connected, "credentials": credentials})
        });
        Ok(json!({"providers": providers.collect::<Value>(), "platforms": platforms.collect::<Value>()}))
    }

    fn list_models(&self, choice: ModelChoice) -> Result<Vec<String>, String> {
        step(&self.home, &self.shutdown, async |wizard| model::list(wizard, choice.into()).await)
    }

    fn connect_model(&self, choice: ModelChoice) -> Result<(), String> {
        step(&self.home, &self.shutdown, async |wizard| model::run(wizard, choice.into()).await)
    }

    fn connect_bot(&self, mut choice: BotChoice, running: &[String]) -> Result<(), String> {
        let wanted = assembly::platform(&choice.platform)?;
        let connector = assembly::connector(wanted.as_str()).ok_or("no such platform")?;
        let given =
            connector.credentials.iter().map(|credential| choice.credentials.remove(credential.variable));
        let given: Vec<String> = given.map(Option::unwrap_or_default).collect();
        self.show(Owner::None);
        let (change, name, people) = step(&self.home, &self.shutdown, async |wizard| {
            let (change, name) = platform::credentials(wizard, connector, given).await?;
            let setup = platform::gateway(&*wizard.trial(&change)?);
            // The gateway already receives for a platform that is running, and two cannot.
            let is_running = running.iter().any(|name| name == connector.name);
            let bot = platform::bot(&setup, connector)?;
            let unpaired = bot.instead_of_pairing().map(|remedy| format!("Nobody is let in yet: {remedy}."));
            let people = bot.people()?.or(unpaired).or(is_running.then(|| NOBODY.to_owned()));
            if people.is_some() {
                wizard.save(&change)?;
            }
            Ok((change, name, people))
        })?;
        match people {
            Some(people) => {
                reload(&self.home)?;
                self.show(Owner::Done { bot: name, people });
            }
            None => self.meet(Meeting { connector, change, name, code: OwnerCode::new() }),
        }
        Ok(())
    }

    fn owner(&self) -> Owner {
        let latest = self.latest.lock();
        latest.as_ref().map_or(Owner::None, |(owner, _)| owner.borrow().clone())
    }
}

/// For a blocking thread, since the wizard reads and writes files between its calls.
fn step<T>(
    home: &Home,
    stop: &CancellationToken,
    work: impl AsyncFnOnce(&Wizard) -> Result<T, Failure>,
) -> Result<T, String> {
    let wizard = Wizard { home, asks: false, on_page: true, secrets: Secrets::default() };
    let outcome = Handle::current().block_on(stop.run_until_cancelled(work(&wizard)));
    outcome
        .ok_or("The gateway is stopping.")?
        .map_err(|failure| wizard.secrets.mask(&failure.to_string()).into_owned())
}

fn reload(home: &Home) -> Result<(), String> {
    control::reload(home).map(drop).map_err(|error| format!("The bot is saved, but not started: {error}"))
}
