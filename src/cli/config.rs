//! `petasos config`.

use std::sync::Arc;

use clap::Subcommand;
use serde_json::{Value, json};

use super::assembly::{self, Assembly};
use super::{Failure, ask, output};
use crate::config::{Change, Config, ENV_FILE, Home, YAML_FILE, dotted, is_variable, write_atomically};
use crate::gateway::control;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Print config.yaml and .env, with secrets masked
    Show {
        #[arg(long)]
        json: bool,
    },
    /// Print one key or variable, with secrets masked
    Get {
        #[arg(value_parser = name)]
        key: String,
        #[arg(long)]
        json: bool,
    },
    /// Check a value, and save it. Variables and secrets go to .env
    Set {
        /// Such as agent.max_turns or TELEGRAM_BOT_TOKEN
        #[arg(value_parser = name)]
        key: String,
        /// Left out, it is read from stdin and not shown
        #[arg(allow_hyphen_values = true)]
        value: Option<String>,
        /// Save it even if nothing reads this name
        #[arg(long)]
        force: bool,
    },
    /// Delete a key or variable
    Unset {
        #[arg(value_parser = name)]
        key: String,
    },
    /// Open config.yaml in $VISUAL or $EDITOR, and check it afterwards
    Edit,
    /// Print the path of config.yaml
    Path,
    /// Print the path of .env
    EnvPath,
    /// Read config.yaml and .env as a start would, and report what is wrong or unused
    Check,
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        match self {
            Self::Show { json } => show(home, json),
            Self::Get { key, json } => get(home, &key, json),
            Self::Set { key, value, force } => set(home, &key, value, force),
            Self::Unset { key } => unset(home, &key),
            Self::Edit => edit(home),
            Self::Path => output::line(home.join(YAML_FILE).display()),
            Self::EnvPath => output::line(home.join(ENV_FILE).display()),
            Self::Check => check(home),
        }
    }
}

/// `NAME=value` is caught later, since the parser's own complaint would repeat the value.
fn name(written: &str) -> Result<String, &'static str> {
    let name = written.trim();
    match name.split('.').any(str::is_empty) && !name.contains('=') {
        true => Err("write a key such as agent.max_turns, or a variable"),
        false => Ok(name.to_owned()),
    }
}

/// Bad values do not stop a look at the files.
fn load(home: &Home) -> Result<Arc<Config>, Failure> {
    let config = Arc::new(Config::load(home)?);
    assembly::readers(&config);
    Ok(config)
}

fn show(home: &Home, as_json: bool) -> Result<(), Failure> {
    let config = load(home)?;
    let (keys, variables) = (config.shown_keys()?, config.shown_variables());
    if as_json {
        return output::json(
            &json!({"home": home.path().to_string_lossy(), "config": keys, "env": variables}),
        );
    }
    output::line(format_args!("# {}", home.join(YAML_FILE).display()))?;
    print_section("", &keys, ": ")?;
    output::line(format_args!("\n# {}, and the environment", home.join(ENV_FILE).display()))?;
    print_section("", &variables, "=")
}

fn print_section(above: &str, section: &Value, sign: &str) -> Result<(), Failure> {
    dotted(above, section).into_iter().try_for_each(|(key, value)| match value {
        Value::String(text) if !text.contains(char::is_control) => {
            output::line(format_args!("{key}{sign}{text}"))
        }
        _ => output::line(format_args!("{key}{sign}{value}")),
    })
}

fn get(home: &Home, key: &str, as_json: bool) -> Result<(), Failure> {
    let config = load(home)?;
    note_overruled(&config, key);
    match config.shown(key).ok_or_else(|| not_set(&config, key))? {
        value if as_json => output::json(&value),
        section @ Value::Object(_) => print_section(&format!("{key}."), &section, ": "),
        Value::String(text) => output::line(text),
        value => output::line(value),
    }
}

fn not_set(config: &Config, key: &str) -> Failure {
    Failure::Other(match config.nearest_name(key) {
        Some(known) if known == key => format!("{key} is not set, so its default applies"),
        Some(known) => format!("{key} is not set; did you mean `{known}`?"),
        None => format!("{key} is not set. See `petasos config show`"),
    })
}

fn set(home: &Home, key: &str, value: Option<String>, force: bool) -> Result<(), Failure> {
    if key.contains('=') {
        return Err(Failure::Usage("put a space between the key and the value, not `=`".to_owned()));
    }
    let value = value.map_or_else(|| ask::secret(&format!("{key} (not shown)")), Ok)?;
    if value.trim().is_empty() {
        return Err(Failure::Usage(format!("the value is empty; `petasos config unset {key}` deletes it")));
    }
    let mut change = Change::default();
    change.set_typed(home, key, &value)?;
    if force {
        change.force();
    }
    let (trial, _) = change
        .save(home, assembly::readers)
        .map_err(|refusal| Failure::NotConfigured(format!("{refusal}\nnothing was changed")))?;
    trial.warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
    note_overruled(&trial.config, key);
    let secrets: Vec<&str> = change.variables().collect();
    output::line(match secrets.as_slice() {
        _ if is_variable(key) => format!("Set {key} in {ENV_FILE}."),
        [] => format!("Set {key} in {YAML_FILE}."),
        names => format!("Set {key} in {YAML_FILE}, which refers to {} in {ENV_FILE}.", names.join(" and ")),
    })?;
    note_running(home);
    Ok(())
}

fn unset(home: &Home, key: &str) -> Result<(), Failure> {
    let (trial, changed) = Change::default().unset(key).save(home, assembly::readers)?;
    let in_environment = is_variable(key) && trial.config.shown(key).is_some();
    if in_environment {
        output::note(format_args!("warning: the environment still sets {key}"));
    }
    match changed {
        true => output::line(format_args!("Deleted {key}.")).inspect(|()| note_running(home)),
        false if in_environment => Err(Failure::Other(format!("{key} is not in {ENV_FILE}"))),
        false => Err(not_set(&trial.config, key)),
    }
}

fn note_overruled(config: &Config, key: &str) {
    if let Some(variable) = config.overruled_by(key) {
        output::note(format_args!("warning: {variable} is set, and wins over {key}"));
    }
}

pub(super) fn note_running(home: &Home) {
    if control::wake(home) {
        output::note("A gateway is running, and keeps its settings until `petasos gateway reload`.");
    }
}

fn edit(home: &Home) -> Result<(), Failure> {
    let file = home.join(YAML_FILE);
    home.create()?;
    // An editor would make it readable by all.
    if !file.exists() {
        write_atomically(&file, "")
            .map_err(|error| Failure::Other(format!("cannot make {}: {error}", file.display())))?;
    }
    let chosen = ["VISUAL", "EDITOR"]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()));
    let editor = chosen.unwrap_or_else(|| "vi".to_owned());
    // Through a shell, as other programs do, since the variable may hold arguments.
    let status = std::process::Command::new("/bin/sh")
        .args(["-c", &format!("{editor} \"$1\""), "sh"])
        .arg(&file)
        .status();
    if !status.is_ok_and(|status| status.success()) {
        return Err(Failure::Other(format!("the editor `{editor}` failed; set EDITOR to another")));
    }
    check(home).inspect(|()| note_running(home))
}

fn check(home: &Home) -> Result<(), Failure> {
    let assembly = Assembly::load(home)?;
    assembly.warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
    let platforms: Vec<&str> = assembly.gateway.platforms().map(|platform| platform.as_str()).collect();
    let model = assembly.conversations.workshop.models.main();
    output::line(format_args!(
        "The settings in {} are valid.\nModel: {}\nPlatforms: {}",
        home.path().display(),
        model.map_or_else(|missing| missing.to_string(), |model| model.name().to_owned()),
        if platforms.is_empty() { "none".to_owned() } else { platforms.join(", ") },
    ))
}
