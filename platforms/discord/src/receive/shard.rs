//! serenity's shard: it identifies once, sends heartbeats and resumes.
//!
//! It runs on a single-threaded runtime of its own. serenity spawns a task for each event, and there
//! they run in the order of arrival, and all end with the runtime. Its `Client` is not used, since
//! that identifies again by itself and falls back to the real gateway.

use std::sync::Arc;

use async_trait::async_trait;
use petasos_adapter::LinkError;
use secrecy::{ExposeSecret, SecretString};
use serenity::all::{
    Context, Event, GatewayError, GatewayIntents, HttpBuilder, RawEventHandler, Shard, ShardId, ShardInfo,
    ShardManager, ShardManagerOptions, ShardRunner, ShardRunnerOptions,
};
use tokio::sync::{Mutex, oneshot};
use tokio_util::sync::CancellationToken;

use super::events::Queues;
use crate::api::{Api, BAD_TOKEN, Failure};

const INTENTS: GatewayIntents = GatewayIntents::GUILDS
    .union(GatewayIntents::GUILD_MESSAGES)
    .union(GatewayIntents::DIRECT_MESSAGES)
    .union(GatewayIntents::MESSAGE_CONTENT);
const MISSING_INTENT: &str = "Discord does not let this bot read messages (4014): turn on Message Content Intent \
                              on the Developer Portal's Bot page, and restart the gateway";

struct Handler {
    queues: Queues,
    stop: CancellationToken,
}

#[async_trait]
impl RawEventHandler for Handler {
    async fn raw_event(&self, _: Context, event: Event) {
        // Nothing may follow a dropped event, or a cursor would pass it.
        if !self.stop.is_cancelled() && self.queues.offer(event).is_err() {
            self.stop.cancel();
        }
    }
}

/// Returns why the session ended. Dropping the future ends it too.
pub(super) async fn run(api: &Api, address: String, queues: Queues) -> LinkError {
    let client = match api.http.client().await {
        Ok(client) => client,
        Err(error) => return Failure::from(error).into(),
    };
    let (token, stop, (report, outcome)) =
        (api.config.token.clone(), CancellationToken::new(), oneshot::channel());
    let _stop_on_drop = stop.clone().drop_guard();
    let handler = Handler { queues, stop: stop.clone() };
    let work = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build();
        let session = stop.run_until_cancelled(Box::pin(session(address, token, client, handler)));
        report
            .send(runtime.map_or_else(|error| Some(Err(error.into())), |runtime| runtime.block_on(session)))
            .ok();
    };
    if let Err(error) = std::thread::Builder::new().name("discord".to_owned()).spawn(work) {
        return LinkError::Interrupted(format!("could not start a thread: {error}"));
    }
    LinkError::Interrupted(match outcome.await {
        Ok(Some(Err(serenity::Error::Gateway(GatewayError::InvalidAuthentication)))) => {
            return LinkError::Rejected(BAD_TOKEN.to_owned());
        }
        Ok(Some(Err(serenity::Error::Gateway(GatewayError::DisallowedGatewayIntents)))) => {
            return LinkError::Rejected(MISSING_INTENT.to_owned());
        }
        Ok(Some(Err(error))) => format!("Discord's gateway failed: {error}"),
        Ok(Some(Ok(()))) => "the session with Discord's gateway was lost".to_owned(),
        Ok(None) => "messages came faster than they could be stored".to_owned(),
        Err(_) => "the gateway client hit an internal error".to_owned(),
    })
}

async fn session(
    address: String,
    token: SecretString,
    client: reqwest::Client,
    handler: Handler,
) -> serenity::Result<()> {
    let (id, ws_url) = (ShardId(0), Arc::new(Mutex::new(address)));
    let shard = Shard::new(ws_url, token.expose_secret(), ShardInfo { id, total: 1 }, INTENTS, None).await?;
    // The runner wants these two. Neither has a token or an address, so neither can connect.
    let http = Arc::new(HttpBuilder::new("").client(client).ratelimiter_disabled(true).build());
    let (manager, _outcomes) = ShardManager::new(ShardManagerOptions {
        data: Arc::default(),
        event_handlers: Vec::new(),
        raw_event_handlers: Vec::new(),
        shard_index: 0,
        shard_init: 0,
        shard_total: 1,
        ws_url: Arc::default(),
        http: http.clone(),
        intents: INTENTS,
        presence: None,
    });
    // A runner that gives up would otherwise wait five seconds to hear of its own end.
    manager.shutdown_finished(id);
    let options = ShardRunnerOptions {
        data: Arc::default(),
        event_handlers: Vec::new(),
        raw_event_handlers: vec![Arc::new(handler)],
        manager,
        shard,
        http,
    };
    ShardRunner::new(options).run().await
}
