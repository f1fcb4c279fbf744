//! The wiring: every platform, tool and command is registered here.

use std::path::PathBuf;
use std::sync::Arc;

use petasos_adapter::{Connector, Platform, UserId};

use super::{Failure, logging};
use crate::agent::{DelegateTask, Workshop};
use crate::config::{Config, ConfigError, Finding, Home, Secrets};
use crate::conversation::{self, Conversations};
use crate::cron::Jobs;
use crate::domain::{Door, Tool};
use crate::gateway::media::{Aloud, Media};
use crate::gateway::people::People;
use crate::gateway::{self, Courier, Gateway, SendMessage, Setup};
use crate::knowledge::memory::Memory;
use crate::knowledge::recall::Recall;
use crate::knowledge::skills::hub::{self, Hub};
use crate::sandbox::Sandbox;
use crate::serve::{api, dashboard, webhooks};
use crate::store::Store;
use crate::tools::browser::Browsers;
use crate::tools::mcp::Servers;
use crate::tools::studio::{self, Speech};
use crate::tools::{self, Bench, Registry, Runs};

pub(super) const PLATFORMS: &[Connector] = &[
    petasos_telegram::CONNECTOR,
    petasos_discord::CONNECTOR,
    petasos_slack::CONNECTOR,
    #[cfg(feature = "dingtalk")]
    petasos_dingtalk::CONNECTOR,
    #[cfg(feature = "email")]
    petasos_email::CONNECTOR,
    #[cfg(feature = "feishu")]
    petasos_feishu::CONNECTOR,
    #[cfg(feature = "homeassistant")]
    petasos_homeassistant::CONNECTOR,
    #[cfg(feature = "matrix")]
    petasos_matrix::CONNECTOR,
    #[cfg(feature = "mattermost")]
    petasos_mattermost::CONNECTOR,
    #[cfg(feature = "qq")]
    petasos_qq::CONNECTOR,
    #[cfg(feature = "signal")]
    petasos_signal::CONNECTOR,
    #[cfg(feature = "sms")]
    petasos_sms::CONNECTOR,
    #[cfg(feature = "whatsapp")]
    petasos_whatsapp::CONNECTOR,
];

/// All the parts, built from one reading of the configuration. Nothing is running yet.
pub(super) struct Assembly {
    pub(super) conversations: Conversations,
    pub(super) gateway: Setup,
    pub(super) media: Media,
    pub(super) courier: Courier,
    pub(super) jobs: Arc<Jobs>,
    pub(super) mcp: Arc<Servers>,
    pub(super) lasting: Lasting,
    pub(super) dashboard: dashboard::Address,
    pub(super) sandbox: Arc<Sandbox>,
    pub(super) api: api::Settings,
    pub(super) webhooks: webhooks::Settings,
    pub(super) logging: logging::Settings,
    pub(super) warnings: Vec<Finding>,
}

/// What a reload keeps, since it holds connections, processes or knowledge that the settings lack.
#[derive(Clone)]
pub(super) struct Lasting {
    store: Store,
    secrets: Secrets,
    runs: Arc<Runs>,
    browsers: Arc<Browsers>,
    pub(super) mcp: Arc<Servers>,
}

impl Lasting {
    /// Ends what runs on for a person or a scope, before their files are erased.
    pub(super) async fn dismiss(&self, whose: &str) {
        self.runs.dismiss(whose).await;
        self.browsers.dismiss(whose).await;
    }
}

impl Assembly {
    pub(super) fn load(home: &Home) -> Result<Self, Failure> {
        Self::load_in(home, None)
    }

    /// With `folder`, the owner's tools work there instead of in `terminal.cwd`.
    pub(super) fn load_in(home: &Home, folder: Option<PathBuf>) -> Result<Self, Failure> {
        Ok(Self::build(Arc::new(Config::load(home)?), folder)?)
    }

    /// Touches no file of the home, since it is also how a change is tried out.
    pub(super) fn build(config: Arc<Config>, folder: Option<PathBuf>) -> Result<Self, ConfigError> {
        Self::build_beside(config, folder, None, Vec::new())
    }

    /// With a program's own tools.
    pub(super) fn load_with(home: &Home, added: Vec<Arc<dyn Tool>>) -> Result<Self, Failure> {
        let assembly = Self::build_beside(Arc::new(Config::load(home)?), None, None, added)?;
        match assembly.conversations.workshop.tools.name_clash() {
            Some(name) => Err(Failure::Usage(format!("a tool {name:?} is built in; choose another name"))),
            None => Ok(assembly),
        }
    }

    pub(super) fn need_model(&self) -> Result<(), Failure> {
        let main = self.conversations.workshop.models.main();
        main.map(drop).map_err(|missing| Failure::NotConfigured(missing.to_string()))
    }

    /// For a reload. What `running` has open is shared, and none of it is changed.
    pub(super) fn load_beside(home: &Home, running: &Gateway, lasting: &Lasting) -> Result<Self, Failure> {
        let config = Arc::new(Config::load(home)?.sharing(&lasting.secrets));
        Ok(Self::build_beside(config, None, Some((running, lasting)), Vec::new())?)
    }

    fn build_beside(
        config: Arc<Config>,
        folder: Option<PathBuf>,
        running: Option<(&Gateway, &Lasting)>,
        added: Vec<Arc<dyn Tool>>,
    ) -> Result<Self, ConfigError> {
        let (running, lasting) = running.unzip();
        let home = config.home();
        let store = lasting.map_or_else(|| Store::new(home), |lasting| lasting.store.clone());
        let bench = Bench::from_config(&config, store.clone(), folder);
        let mcp = Servers::from_config(&config, bench.sandbox.clone());
        let lasting = lasting.cloned().unwrap_or_else(|| Lasting {
            store: store.clone(),
            secrets: config.secrets(),
            runs: Arc::new(Runs::new()),
            browsers: Arc::default(),
            mcp: mcp.clone(),
        });
        let mut kit = tools::built_in(&config, &bench, &lasting.runs);
        let speech = Arc::new(Speech::from_config(&config));
        kit.tools.extend(studio::tools(&config, &bench, &speech));
        let aloud = Aloud::new(&config, speech, store.clone());
        kit.commands.push(aloud.command());
        let recall = Recall::from_config(&config, &store);
        kit.tools.extend(recall.tools());
        tools::browser::register(&mut kit, &config, &bench, &lasting.browsers);
        let platforms: Vec<Platform> =
            PLATFORMS.iter().map(|connector| Platform::new(connector.name)).collect();
        crate::knowledge::check_files(&config);
        let memory = Arc::new(Memory::from_config(&config, &platforms).mirrored_to(recall.clone()));
        kit.tools.push(tools::memory::tool(&memory, &store));
        let setup = Setup::from_config(&config, &store, PLATFORMS, running);
        let courier =
            Courier { directory: setup.directory.clone(), home: home.clone(), secrets: config.secrets() };
        kit.tools.push(Arc::new(SendMessage::new(&config, courier.clone(), bench.clone())));
        let jobs = Jobs::from_config(&config, &bench, courier.clone());
        jobs.register(&mut kit);
        kit.tools.push(Arc::new(DelegateTask));
        kit.tools.extend(added);
        let registry = Arc::new(Registry::new(&config, &bench, kit.tools, lasting.mcp.toolboxes()));
        jobs.know_toolsets(&registry);
        let directory = setup.directory.clone();
        let workshop = Workshop::new(
            &config,
            store,
            registry,
            memory,
            PLATFORMS,
            recall,
            Box::new(move || directory.home()),
        );
        bench.paid.connect(&workshop);
        let mut commands = conversation::commands::common(&workshop);
        commands.extend(gateway::commands(home, &setup, &workshop));
        commands.extend(tools::commands(&workshop.tools));
        commands.extend(kit.commands);
        commands.push(lasting.mcp.reload_command());
        let hub = Hub::from_config(&config, bench.skills.clone());
        commands.push(hub::command(hub, config.secrets()));
        let plugins = super::plugins::Running::default();
        commands.push(plugins.command(home));
        conversation::commands::add_quick(&mut commands, &config, &bench);
        plugins.note(&config);
        super::chat::read_settings(&config);
        Ok(Self {
            conversations: Conversations::new(&config, workshop, commands),
            gateway: setup,
            media: Media::from_config(&config, &bench, aloud),
            courier,
            jobs,
            mcp,
            lasting,
            dashboard: dashboard::Address::from_config(&config),
            sandbox: bench.sandbox.clone(),
            api: api::Settings::from_config(&config),
            webhooks: webhooks::Settings::from_config(&config),
            logging: logging::Settings::from_config(&config),
            // Last, when every part has asked for its keys.
            warnings: config.finish()?,
        })
    }

    pub(super) fn into_people(self, home: &Home) -> People {
        let (store, recall) = (self.store().clone(), self.conversations.workshop.recall.clone());
        People {
            home: home.clone(),
            store,
            setup: self.gateway,
            sandbox: self.sandbox,
            jobs: self.jobs,
            recall,
        }
    }

    pub(super) fn store(&self) -> &Store {
        &self.conversations.workshop.store
    }
}

/// Has every part ask for its settings, so that `config` knows what is wrong or unread.
pub(super) fn readers(config: &Arc<Config>) {
    Assembly::build(config.clone(), None).ok();
}

/// Reads a platform's name from the command line.
pub(super) fn platform(written: &str) -> Result<Platform, String> {
    let names: Vec<&str> = PLATFORMS.iter().map(|connector| connector.name).collect();
    let known = names.iter().find(|name| name.eq_ignore_ascii_case(written.trim()));
    known.map(Platform::new).ok_or_else(|| format!("the platforms are: {}", names.join(", ")))
}

pub(super) fn connector(name: &str) -> Option<&'static Connector> {
    PLATFORMS.iter().find(|connector| connector.name == name)
}

/// An id as people write it, in the form in which its platform reports it.
pub(super) fn user_id(platform: &str, written: &str) -> UserId {
    UserId::new(connector(platform).map_or(str::to_owned as fn(&str) -> String, |it| it.user_id)(
        written.trim(),
    ))
}

/// Reads the name of a platform, or of another way in.
pub(super) fn entrance(written: &str) -> Result<String, String> {
    match written.trim().to_lowercase().as_str() {
        name if name.parse::<Door>().is_ok() => Ok(name.to_owned()),
        name @ ("cron" | "background" | "webhook" | "heartbeat") => Ok(name.to_owned()),
        name => platform(name).map(|platform| platform.to_string()),
    }
}
