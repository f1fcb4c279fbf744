//! The checks that make a real call or start a real program. They run side by side.

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use petasos_adapter::{Connector, Platform};
use tokio_util::sync::CancellationToken;

use super::{Status, Verdict};
use crate::cli::assembly::{Assembly, PLATFORMS};
use crate::config::Config;
use crate::tools::mcp::Settings;

const SERVERS_AT_ONCE: usize = 4;

pub(super) async fn all(assembly: &Assembly, config: &Config) -> Vec<Verdict> {
    let platforms = join_all(PLATFORMS.iter().map(|connector| platform(assembly, config, connector)));
    let enabled = Settings::all(config).into_iter().filter(|server| server.enabled);
    let servers = stream::iter(enabled).map(|server| mcp_server(assembly, server)).buffered(SERVERS_AT_ONCE);
    let (model, platforms, sandbox, backend, recall, servers) = tokio::join!(
        model(assembly),
        platforms,
        sandbox(assembly),
        backend(assembly),
        recall(assembly),
        servers.collect::<Vec<_>>()
    );
    let none = assembly.gateway.platforms().next().is_none().then(|| {
        let variables =
            PLATFORMS.iter().take(3).filter_map(|connector| Some(connector.credentials.first()?.variable));
        let variables = variables.collect::<Vec<_>>().join(", ");
        // A gateway can live on webhooks alone.
        let status = if assembly.webhooks.enabled { Status::Warn } else { Status::Fail };
        status.of(
            "platforms",
            format_args!("none is set up: run `petasos gateway setup`, or set a token such as {variables}"),
        )
    });
    [model]
        .into_iter()
        .chain(none)
        .chain(platforms.into_iter().flatten())
        .chain([sandbox])
        .chain(backend)
        .chain(recall)
        .chain(servers)
        .collect()
}

async fn model(assembly: &Assembly) -> Verdict {
    match assembly.conversations.workshop.models.main() {
        Err(missing) => Status::Fail.of("model", format_args!("{missing} Or run `petasos setup model`.")),
        Ok(model) => match model.try_out().await {
            Ok(()) => Status::Ok.of("model", format_args!("{} answers", model.name())),
            Err(error) => Status::Fail.of("model", format_args!("{error} `petasos setup model` changes it.")),
        },
    }
}

async fn platform(assembly: &Assembly, config: &Config, connector: &Connector) -> Option<Verdict> {
    let (name, section) = (connector.name, config.platform(connector.name));
    let bot = assembly.gateway.bot(&Platform::new(name))?;
    // An adapter that was made without its first secret has another way to log in.
    let credentials = connector.credentials.iter().skip_while(|wanted| !wanted.secret).skip(1);
    // People can be let in by other settings too, which is checked below.
    let mut credentials = credentials.filter(|wanted| wanted.key != "allow_from");
    if let Some(missing) =
        credentials.find(|wanted| section.get::<String>(wanted.key, Some(wanted.variable)).is_none())
    {
        return Some(
            Status::Fail.of(name, format_args!("{} is not set. {}", missing.variable, missing.hint)),
        );
    }
    Some(match (bot.identify().await, bot.people()) {
        (Err(error), _) => Status::Fail.of(name, error),
        (Ok(bot), Ok(Some(people))) => Status::Ok.of(name, format_args!("{bot}; {people}")),
        (Ok(called), Ok(None)) => {
            let remedy = bot.instead_of_pairing().unwrap_or("run `petasos gateway setup`".to_owned());
            Status::Warn.of(name, format_args!("{called} lets nobody in yet: {remedy}"))
        }
        // The database has a check of its own.
        (Ok(bot), Err(_)) => Status::Ok.of(name, bot),
    })
}

async fn sandbox(assembly: &Assembly) -> Verdict {
    match assembly.sandbox.probe().await {
        Err(refusal) => Status::Fail.of("sandbox", refusal),
        Ok(()) if assembly.sandbox.is_on() => Status::Ok.of("sandbox", "commands run confined"),
        Ok(()) => Status::Warn
            .of("sandbox", "terminal.sandbox is off, so owners' commands can read the keys; set it to on"),
    }
}

async fn backend(assembly: &Assembly) -> Option<Verdict> {
    let remote = assembly.sandbox.remote(crate::domain::Role::Owner)?;
    Some(match remote.check().await {
        Ok(folder) => Status::Ok
            .of("backend", format_args!("owners work on {}, in {}", remote.name(), folder.display())),
        Err(problem) => Status::Fail.of("backend", problem),
    })
}

async fn recall(assembly: &Assembly) -> Option<Verdict> {
    Some(match assembly.conversations.workshop.recall.check().await? {
        Ok(found) => Status::Ok.of("recall", found),
        Err(problem) => Status::Fail.of("recall", problem),
    })
}

async fn mcp_server(assembly: &Assembly, server: Settings) -> Verdict {
    let name = server.name.clone();
    match assembly.mcp.try_out(server, &CancellationToken::new()).await {
        Ok(tools) => Status::Ok.of("mcp", format_args!("{name} offers {} tools", tools.len())),
        Err(trouble) => {
            let trouble = crate::domain::text::shorten(&trouble, 600);
            Status::Fail.of(
                "mcp",
                format_args!("mcp_servers.{name}: {trouble}. Mend it, or set its `enabled` to false"),
            )
        }
    }
}
