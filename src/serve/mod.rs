//! Ways in over HTTP.

mod admin;
pub(crate) mod api;
pub(crate) mod dashboard;
mod health;
pub(crate) mod http;
mod metrics;
mod port;
pub(crate) mod webhooks;

pub(crate) use port::Port;
