//! `/browser`.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::attach;
use super::pool::{Browsers, Visit};
use super::settings::Settings;
use crate::domain::{Command, CommandCall, CommandError, Outcome, Scope, text};

const UNGUARDED: &str = "I work in a tab of my own there. I check the addresses that it loads, but a hostile \
                         page can get round that, such as with a WebSocket.";

pub(super) fn command(settings: Arc<Settings>, browsers: Arc<Browsers>) -> Command {
    let run = move |call: &CommandCall| {
        Handle::current().block_on(run(&settings, &browsers, call)).map(Outcome::Say)
    };
    Command::new("browser", "Show the browser's state, or attach to a running one", run)
        .usage("[status|connect [url]|disconnect]")
}

async fn run(
    settings: &Arc<Settings>,
    browsers: &Browsers,
    call: &CommandCall<'_>,
) -> Result<String, CommandError> {
    let scope = &call.envelope.scope;
    let (verb, rest) = call.arguments.split_once(char::is_whitespace).unwrap_or((call.arguments, ""));
    match (verb.to_lowercase().as_str(), rest.trim()) {
        ("" | "status", "") => {}
        ("disconnect", "") => browsers.switch(scope, None).await,
        ("connect", written) => {
            let endpoint = match (written, &settings.endpoint) {
                ("", Some(configured)) => configured.clone(),
                ("", None) => attach::endpoint(attach::USUAL)?,
                (written, _) => attach::endpoint(written)?,
            };
            browsers.switch(scope, Some(endpoint)).await;
            let visit = Visit { settings, scope, cancel: &(call.become_stoppable)(), may_start: true };
            if let Err(error) = browsers.with(visit, async |_, _| Ok(())).await {
                browsers.switch(scope, None).await;
                return Err(error.into());
            }
        }
        _ => return Err("Use /browser status, /browser connect [url] or /browser disconnect.".into()),
    }
    Ok(status(settings, browsers, scope).await)
}

async fn status(settings: &Settings, browsers: &Browsers, scope: &Scope) -> String {
    let which = match (browsers.endpoint(settings, scope), settings.program()) {
        (Some(endpoint), _) => {
            format!("I attach to the browser at {}. {UNGUARDED}", text::literal(attach::shown(&endpoint)))
        }
        (None, Ok(program)) => {
            format!("I use my own browser, {}.", text::literal(&program.to_string_lossy()))
        }
        (None, Err(missing)) => return format!("I have no browser: {}.", text::literal(&missing)),
    };
    let state = match browsers.is_open(scope).await {
        true => format!("It is open, and closes after {} s without use.", settings.idle.as_secs()),
        false => "It is closed, and opens when I need it.".to_owned(),
    };
    format!("{which}\n\n{state} Running in all chats: {} of {}.", browsers.running(), settings.most_running)
}
