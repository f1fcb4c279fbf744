//! What the text of a settings file says, for comparing it with another's.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value as Json;

use super::{Config, ConfigError, ENV_FILE, Home, dotenv, edit};

/// With `${NAME}` left as written.
pub(crate) fn keys(file: &Path, text: &str) -> Result<Json, ConfigError> {
    edit::meaning(file, text)
}

/// With `${NAME}` filled in.
pub(crate) fn variables(home: &Home, text: &str) -> Result<BTreeMap<String, String>, ConfigError> {
    let config = Config::from_texts(home, "", text)?;
    let names = dotenv::parse(&home.join(ENV_FILE), text)?.into_iter().map(|assignment| assignment.name);
    Ok(names.filter_map(|name| Some((name.to_owned(), config.variables.get(name)?.value.clone()))).collect())
}
