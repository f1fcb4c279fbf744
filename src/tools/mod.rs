//! The tools, and the one gate through which every call passes.

mod approvals;
mod arguments;
mod bench;
mod bridge;
pub(crate) mod browser;
mod budget;
mod clarify;
mod files;
mod gate;
mod home_assistant;
pub(crate) mod hooks;
mod judge;
mod listing;
pub(crate) mod mcp;
pub(crate) mod memory;
mod paid;
mod registry;
mod script;
mod session_search;
mod skills;
pub(crate) mod studio;
mod terminal;
mod todo;
mod toolsets;
mod web;

use std::sync::Arc;

use tokio::runtime::Handle;

pub(crate) use bench::{Bench, Place};
pub(crate) use files::{Passage, REPLACED, passages};
pub(crate) use gate::{Cleared, Verdict};
pub(crate) use listing::commands;
pub(crate) use paid::{Charge, Treasury};
pub(crate) use registry::{Offer, Registry};
pub(crate) use skills::MANAGE as SKILL_MANAGE;
pub(crate) use terminal::Runs;
pub(crate) use todo::open_todos;
pub(crate) use toolsets::EMBEDDED;
pub(crate) use web::{run_if_converter, search_services, try_search};

use crate::config::Config;
use crate::domain::{Command, Tool, ToolContext, ToolError, Toolbox};

/// The toolboxes that exist just now.
pub(crate) type Toolboxes = Arc<dyn Fn() -> Vec<Arc<dyn Toolbox>> + Send + Sync>;

/// What features bring: each adds its tools and its slash commands.
#[derive(Default)]
pub(crate) struct Kit {
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    pub(crate) commands: Vec<Command>,
}

pub(crate) fn built_in(config: &Config, bench: &Bench, runs: &Arc<Runs>) -> Kit {
    let mut kit = Kit::default();

    kit.tools.extend(terminal::tools(config, bench, runs));

    kit.tools.push(Arc::new(script::ExecuteCode::new(config, bench)));
    kit.tools.extend(home_assistant::tools(config));

    files::register(&mut kit, config, bench);

    kit.tools.extend(web::tools(config));

    skills::register(&mut kit, bench);

    kit.tools.push(Arc::new(todo::Todo { store: bench.store.clone() }));
    kit.tools.push(Arc::new(session_search::SessionSearch::new(bench.clone())));
    kit.tools.push(Arc::new(clarify::Clarify));
    kit.commands.extend(approvals::commands(&bench.store));
    kit
}

/// Runs `work` from a tool's blocking thread, and drops it when the turn is stopped.
fn wait<T>(context: &ToolContext, work: impl Future<Output = T>) -> Result<T, ToolError> {
    Handle::current().block_on(context.cancel.run_until_cancelled(work)).ok_or(ToolError::Interrupted)
}
