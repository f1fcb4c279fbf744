//! The home folder, and the settings in its `config.yaml` and `.env`.
//!
//! There is no central schema: each feature reads its own keys, and asking for a key is what makes
//! it known. Getters never fail. A bad value reads as unset, and [`Config::finish`] reports it
//! together with whatever nobody asked for.

pub(crate) mod archive;
mod change;
mod convert;
mod dotenv;
pub(crate) mod edit;
mod files;
mod finding;
#[cfg(test)]
mod fuzz;
mod hermes;
mod home;
mod node;
mod platform;
mod plugins;
mod secrets;
mod settings;
#[cfg(test)]
mod tests;
mod tree;
mod unread;
mod user;
mod variables;
mod view;
mod walk;
pub(crate) mod written;
mod yaml;

pub(crate) use change::{Change, Readers, is_variable};
pub(crate) use convert::Setting;
pub(crate) use dotenv::set_variables;
pub(crate) use files::{
    DRAFT_PREFIX, MAX_FILE_BYTES, expand_tilde, lock_folder, misnamed, read_text, write_atomically,
};
pub(crate) use finding::{ConfigError, Finding};
pub(crate) use home::Home;
pub(crate) use node::Node;
pub(crate) use platform::PlatformConfig;
pub(crate) use plugins::Plugin;
pub(crate) use secrets::Secrets;
pub(crate) use settings::Config;
pub(crate) use user::User;
pub(crate) use view::dotted;
pub(crate) use walk::{Entry as WalkEntry, walk};
pub(crate) use yaml::yaml_as_text;

pub(crate) const YAML_FILE: &str = "config.yaml";
pub(crate) const ENV_FILE: &str = ".env";
