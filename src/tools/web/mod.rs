//! The `web` toolset, and the guarded way to fetch a URL that came from outside.

mod address;
mod backends;
mod blocklist;
mod converter;
mod documents;
mod extract;
mod fetcher;
mod search;

use std::sync::Arc;

pub(crate) use converter::run_if_converter;
pub(crate) use fetcher::Fetcher;
pub(super) use fetcher::{FetchError, body};
pub(crate) use search::{search_services, try_search};

use crate::config::Config;
use crate::domain::Tool;

pub(super) fn tools(config: &Config) -> [Arc<dyn Tool>; 2] {
    let fetcher = Arc::new(Fetcher::from_config(config));
    [Arc::new(search::Search::new(config, fetcher.clone())), Arc::new(extract::Extract::new(config, fetcher))]
}
