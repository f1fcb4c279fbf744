//! Ways in over HTTP and stdio.

pub(crate) mod acp;
mod admin;
pub(crate) mod api;
pub(crate) mod dashboard;
mod health;
pub(crate) mod http;
pub(crate) mod mcp;
mod metrics;
mod port;
mod stdio;
pub(crate) mod webhooks;

pub(crate) use port::Port;
