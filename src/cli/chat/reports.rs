//! `/config` and `/debug`. Neither shows a secret, and nothing leaves the machine.

use std::path::PathBuf;

use serde_json::Value;

use super::talk::Talk;
use crate::cli::output::harmless;
use crate::config::{YAML_FILE, write_atomically};
use crate::domain::CommandError;
use crate::gateway::log_tail;

const LOG_LINES: usize = 200;

pub(super) fn settings(talk: &Talk) -> Result<String, CommandError> {
    let config = &talk.plan.config;
    let mut lines = vec![
        format!("Model: {}", talk.status()?.model),
        format!("Folder: {}", talk.plan.folder.display()),
        format!("\n# {}", config.home().join(YAML_FILE).display()),
    ];
    flatten("", &config.shown_keys()?, &mut lines);
    lines.push("\n# Variables".to_owned());
    flatten("", &config.shown_variables(), &mut lines);
    Ok(config.secrets().mask(&lines.join("\n")).into_owned())
}

fn flatten(above: &str, section: &Value, lines: &mut Vec<String>) {
    for (name, value) in section.as_object().into_iter().flatten() {
        match value {
            Value::Object(_) => flatten(&format!("{above}{name}."), value, lines),
            Value::String(text) => lines.push(format!("{above}{name}: {text}")),
            _ => lines.push(format!("{above}{name}: {value}")),
        }
    }
}

pub(super) fn save_debug(talk: &Talk) -> Result<PathBuf, CommandError> {
    let (config, store) = (&talk.plan.config, &talk.plan.workshop.store);
    let health = talk.session()?.map(|session| store.session_health(&session)).transpose()?;
    let last_error = health.and_then(|health| health.last_error).map(|(at, error)| format!("{at}: {error}"));
    let warnings: Vec<String> = config.finish()?.iter().map(ToString::to_string).collect();
    let log = log_tail::latest(config.home(), LOG_LINES, u64::MAX, Some);
    let report = format!(
        "petasos {} on {} {}\nLast error: {}\n{}\n\n# Warnings\n{}\n\n# The end of the gateway's log\n{}",
        env!("CARGO_PKG_VERSION"),
        std::env::consts::OS,
        std::env::consts::ARCH,
        last_error.as_deref().unwrap_or("none"),
        settings(talk)?,
        warnings.join("\n"),
        log.map_or_else(|error| error.to_string(), |(lines, _)| Vec::from(lines).join("\n")),
    );
    let file = config.home().join("debug-report.txt");
    write_atomically(&file, harmless(&config.secrets().mask(&report)))
        .map_err(|error| format!("I cannot write {}: {error}", file.display()))?;
    Ok(file)
}
