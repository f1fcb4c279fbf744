//! A gateway of one's own, for the terminal, an editor or a program that embeds the agent.

#[cfg(test)]
mod tests;

use std::ops::Deref;
use std::sync::Arc;

use tokio::runtime::Runtime;

use super::assembly::Assembly;
use super::{Failure, runtime};
use crate::config::Home;
use crate::domain::Tool;
use crate::gateway::{Gateway, Parts};
use crate::tools::mcp::Servers;

pub(crate) struct Local {
    gateway: Arc<Gateway>,
    mcp: Arc<Servers>,
}

impl Assembly {
    /// Starts the MCP servers. Call it inside the runtime, and end with [`Local::close`].
    pub(super) fn into_local_gateway(self) -> Local {
        let Self { gateway: setup, media, conversations, jobs, mcp, .. } = self;
        mcp.start();
        Local { gateway: Gateway::local(Parts { setup, media, conversations, jobs }), mcp }
    }
}

impl Local {
    /// With a runtime of its own, and `tools` beside the built-in ones.
    pub(crate) fn embedded(home: &Home, tools: Vec<Arc<dyn Tool>>) -> Result<(Runtime, Self), String> {
        let open = || -> Result<_, Failure> {
            let assembly = Assembly::load_with(home, tools)?;
            assembly.need_model()?;
            let runtime = runtime::build(assembly.gateway.most_turns)?;
            let inside = runtime.enter();
            let local = assembly.into_local_gateway();
            drop(inside);
            Ok((runtime, local))
        };
        open().map_err(|failure| failure.to_string())
    }

    /// Waits until each MCP server is connected or has failed an attempt, so that the first turn has its tools.
    pub(crate) async fn settle(&self) {
        self.mcp.settle().await;
    }

    /// Stops the turns that still run, and the MCP servers.
    pub(crate) async fn close(&self) {
        self.gateway.leave().await;
        self.mcp.stop().await;
    }
}

impl Deref for Local {
    type Target = Arc<Gateway>;

    fn deref(&self) -> &Arc<Gateway> {
        &self.gateway
    }
}
