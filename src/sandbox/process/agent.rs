//! Starts the program of an external agent for `model`, which lies below and cannot.

use std::time::Duration;

use futures_util::future::BoxFuture;
use secrecy::ExposeSecret;

use super::Launch;
use crate::model::{Child, Program};

/// For the program to end by itself once its stdin is closed.
const GRACE: Duration = Duration::from_millis(500);

pub(crate) fn start_agent(program: Program) -> BoxFuture<'static, Result<Child, String>> {
    Box::pin(async move {
        let Program { command, arguments, variables, folder } = program;
        let variables = variables.iter().map(|(name, value)| (name, value.expose_secret()));
        let launch = Launch::new(command).args(arguments).envs(variables).folder(&folder);
        let mut running = launch.spawn().await.map_err(|error| error.to_string())?;
        let (stdin, stdout, stderr) = running.take_pipes()?;
        let end = Box::pin(async move {
            tokio::time::timeout(GRACE, running.wait()).await.ok();
            running.stop().await;
            drop(folder);
        });
        Ok(Child { stdin, stdout, stderr, end })
    })
}
