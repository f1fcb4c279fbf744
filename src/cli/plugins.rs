//! `petasos plugins` and `/plugins`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use clap::Subcommand;
use serde::Serialize;

use super::output::harmless;
use super::{Failure, assembly, output, runtime};
use crate::config::{Config, Home, Plugin, edit, lock_folder, yaml_as_text};
use crate::domain::text::{literal, one_line};
use crate::domain::{self, Outcome, Timing};
use crate::knowledge::skills::Skills;
use crate::knowledge::skills::hub::{Download, Hub, set_aside};
use crate::tools::hooks::loses_a_guard;

const RELOAD: &str = "A running gateway picks this up at /reload.";
const NONE: &str = "There are no plugins. `petasos plugins install` adds one.";

#[derive(Subcommand)]
pub(super) enum Command {
    /// List the plugins, and what is wrong with them
    #[command(alias = "ls")]
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
        /// Leave out those that are off
        #[arg(long)]
        enabled: bool,
    },
    /// Fetch a plugin and show what it would run. It stays off
    #[command(alias = "add")]
    Install {
        /// A folder, OWNER/REPO[/PATH], or a git URL
        source: String,
        /// A branch, a tag or a full commit id
        #[arg(long = "ref", value_name = "REF")]
        reference: Option<String>,
        /// Replace the plugin of that name. The old folder is kept aside
        #[arg(short, long)]
        force: bool,
        /// Also turn it on
        #[arg(long)]
        enable: bool,
        #[arg(long = "no-enable", hide = true, conflicts_with = "enable")]
        _no_enable: bool,
    },
    /// Turn a plugin on, so that its programs run with your rights
    Enable { name: String },
    /// Turn it off
    Disable { name: String },
    /// Turn it off, and move its folder aside
    #[command(aliases = ["uninstall", "rm"])]
    Remove { name: String },
}

#[derive(Clone, Copy, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum State {
    Enabled,
    Disabled,
    Broken,
    Unsupported,
}

#[derive(Serialize)]
struct Listed {
    name: String,
    version: String,
    description: String,
    enabled: bool,
    state: State,
    /// As its manifest has them, with no variable filled in.
    brings: Vec<String>,
    problems: Vec<String>,
}

impl Listed {
    /// Once every feature has read its section.
    fn of(plugin: &Plugin, enabled: bool) -> Self {
        let written = plugin.text.as_deref().and_then(|text| yaml_as_text(text).ok()).unwrap_or_default();
        let mut brings = Vec::new();
        for (section, kind) in [("hooks", "hook "), ("commands", "command /"), ("mcp_servers", "MCP server ")]
        {
            let entries = written[section].as_object().into_iter().flatten();
            brings.extend(entries.map(|(name, entry)| format!("{kind}{}: {entry}", one_line(name, 100))));
        }
        let skills = plugin.folder.join("skills").read_dir().into_iter().flatten().flatten();
        brings.extend(
            skills.map(|entry| format!("skill {}", one_line(&entry.file_name().to_string_lossy(), 100))),
        );
        let fact = |key: &str, limit| one_line(written[key].as_str().unwrap_or_default(), limit);
        Self {
            name: plugin.name.clone(),
            version: fact("version", 40),
            description: fact("description", 300),
            enabled,
            state: match (plugin.is_in_process, plugin.is_sound("") && !loses_a_guard(plugin), enabled) {
                (true, ..) => State::Unsupported,
                (_, false, _) => State::Broken,
                (.., true) => State::Enabled,
                (.., false) => State::Disabled,
            },
            brings,
            problems: plugin.problems().iter().map(ToString::to_string).collect(),
        }
    }

    /// As it would be if it were on. Nothing runs.
    fn tried(home: &Home, folder: &Path, enabled: bool) -> Result<Self, Failure> {
        let config = Config::load(home)?;
        let plugin = Plugin::read(&config, folder);
        let config = Arc::new(config.with_only(plugin));
        assembly::readers(&config);
        let listed = config.plugins().first().map(|plugin| Self::of(plugin, enabled));
        listed.ok_or_else(|| Failure::Other(format!("cannot read {}", folder.display())))
    }

    /// Shows what it runs, or refuses it.
    fn present(&self) -> Result<(), Failure> {
        if matches!(self.state, State::Unsupported | State::Broken) {
            let problems = self.problems.join("\n");
            return Err(Failure::Other(harmless(&format!("{} cannot be used:\n{problems}", self.name))));
        }
        output::line(harmless(&format!(
            "{} brings these. Its programs run unconfined, with your rights:",
            self.name
        )))?;
        self.brings.iter().try_for_each(|part| output::line(harmless(&format!("  {part}"))))?;
        self.problems.iter().map(|problem| harmless(problem)).for_each(output::note);
        Ok(())
    }
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        let config = Config::load(home)?;
        let hub = Hub::from_config(&config, Arc::new(Skills::from_config(&config)));
        config.finish()?;
        let unknown =
            |name: &str| Failure::Other(format!("there is no plugin {name:?}; see `petasos plugins list`"));
        match self {
            Self::List { json, enabled } => list(&config, json, enabled),
            Self::Install { source, reference, force, enable, .. } => {
                let shelf = home.join(Plugin::FOLDER);
                let download = runtime::until_interrupted(async {
                    Ok(hub.download(&source, reference, &shelf).await?)
                })?;
                install(&config, &download, force, enable)
            }
            Self::Enable { name } => {
                let listed = Listed::tried(home, &find(home, &name).ok_or_else(|| unknown(&name))?, false)?;
                listed.present()?;
                switch(&config, &listed.name, Some(Plugin::ENABLED))?;
                output::line(format_args!("{name} is on. {RELOAD}"))
            }
            Self::Disable { name } => {
                if find(home, &name).is_none() && !is_in(&config, Plugin::ENABLED, &name) {
                    return Err(unknown(&name));
                }
                switch(&config, &name, Some(Plugin::DISABLED))?;
                output::line(format_args!("{name} is off. {RELOAD}"))
            }
            Self::Remove { name } => {
                let folder = find(home, &name).ok_or_else(|| unknown(&name))?;
                switch(&config, &name, None)?;
                let kept = set_aside(&home.join(Plugin::FOLDER), &folder)?;
                output::line(format_args!("Removed {name}. Its folder is now {}. {RELOAD}", kept.display()))
            }
        }
    }
}

fn find(home: &Home, name: &str) -> Option<PathBuf> {
    Plugin::folders(home).into_iter().find(|folder| Plugin::is_called(folder, name))
}

fn install(config: &Config, download: &Download, force: bool, enable: bool) -> Result<(), Failure> {
    let home = config.home();
    let name = name_for(&Plugin::read(config, &download.folder))?;
    let old = find(home, &name);
    if old.is_some() && !force {
        return Err(Failure::Other(format!("{name} is there already; --force replaces it")));
    }
    Listed { name: name.clone(), ..Listed::tried(home, &download.folder, false)? }.present()?;
    // A name that is left over in plugins.enabled is no consent to this plugin.
    let on = enable || old.as_ref().is_some_and(|old| is_enabled(config, old));
    if !on {
        switch(config, &name, None)?;
    }
    put(&download.folder, &home.join(Plugin::FOLDER).join(&name), old)?;
    output::line(harmless(&format!("Installed {name} from {}.", download.source)))?;
    if !on {
        return output::line(format_args!("It is off. To turn it on: petasos plugins enable {name}"));
    }
    switch(config, &name, Some(Plugin::ENABLED))?;
    output::line(format_args!("It is on. {RELOAD}"))
}

fn name_for(plugin: &Plugin) -> Result<String, Failure> {
    let name = plugin.manifest().and_then(|manifest| manifest.get::<String>("name"));
    let name = name.as_deref().unwrap_or(&plugin.name).trim().to_lowercase().replace([' ', '.'], "-");
    match domain::Command::is_name(&name) && name.starts_with(char::is_alphanumeric) {
        true => Ok(name),
        false => Err(Failure::Other(
            "its plugin.yaml needs a `name` of up to 64 letters, digits, `_` and `-`".into(),
        )),
    }
}

fn put(draft: &Path, place: &Path, old: Option<PathBuf>) -> Result<(), Failure> {
    let shelf = place.parent().unwrap_or(place);
    let failed = |error: std::io::Error| Failure::Other(format!("cannot write {}: {error}", place.display()));
    let _lock = lock_folder(shelf).map_err(failed)?;
    let kept = old.as_ref().map(|old| set_aside(shelf, old)).transpose()?;
    if let Err(error) = std::fs::rename(draft, place) {
        if let Some((kept, old)) = kept.zip(old) {
            std::fs::rename(kept, old).ok();
        }
        return Err(failed(error));
    }
    kept.iter().for_each(|kept| output::note(format_args!("The old folder is now {}.", kept.display())));
    Ok(())
}

fn is_enabled(config: &Config, folder: &Path) -> bool {
    config.plugins().iter().any(|plugin| plugin.folder == folder)
}

fn is_in(config: &Config, key: &str, name: &str) -> bool {
    let names: Vec<String> = config.get(key).unwrap_or_default();
    names.iter().any(|other| other.trim().eq_ignore_ascii_case(name.trim()))
}

/// Leaves `name` in the list `wanted` alone.
fn switch(config: &Config, name: &str, wanted: Option<&str>) -> Result<(), Failure> {
    for key in [Plugin::ENABLED, Plugin::DISABLED] {
        let belongs = wanted == Some(key);
        if is_in(config, key, name) != belongs {
            let mut names: Vec<String> = config.get(key).unwrap_or_default();
            names.retain(|other| !other.trim().eq_ignore_ascii_case(name.trim()));
            names.extend(belongs.then(|| name.trim().to_owned()));
            edit::set(config.home(), &key.split('.').collect::<Vec<_>>(), &names.into())?;
        }
    }
    Ok(())
}

fn list(config: &Config, as_json: bool, enabled_only: bool) -> Result<(), Failure> {
    let folders = Plugin::folders(config.home());
    let rows = folders.iter().map(|folder| Listed::tried(config.home(), folder, is_enabled(config, folder)));
    let mut rows = rows.collect::<Result<Vec<_>, _>>()?;
    rows.retain(|row| row.enabled || !enabled_only);
    if as_json {
        return output::json(&rows);
    }
    let cells = (rows.iter()).map(|row| {
        [row.name.clone(), row.state.to_string(), row.version.clone(), one_line(&row.description, 60)]
    });
    output::table(["NAME", "STATE", "VERSION", "DESCRIPTION"], cells, NONE)?;
    rows.iter().flat_map(|row| &row.problems).map(|problem| harmless(problem)).for_each(output::note);
    Ok(())
}

/// The plugins of one gateway. Their command has its name before they bring theirs.
#[derive(Default)]
pub(super) struct Running(Arc<OnceLock<Vec<Listed>>>);

impl Running {
    /// Once every feature has read the manifests.
    pub(super) fn note(&self, config: &Config) {
        self.0.get_or_init(|| config.plugins().iter().map(|plugin| Listed::of(plugin, true)).collect());
    }

    pub(super) fn command(&self, home: &Home) -> domain::Command {
        let (running, home) = (self.0.clone(), home.clone());
        let show = move |call: &domain::CommandCall| -> Result<Outcome, domain::CommandError> {
            let running = running.get().map_or(&[][..], Vec::as_slice);
            if !matches!(call.arguments, "" | "list") {
                return Err(
                    "/plugins only lists them. Install, enable and disable with `petasos plugins`.".into()
                );
            }
            let mut lines: Vec<String> = (running.iter())
                .map(|row| {
                    format!("{}: {}. {} {}", row.name, row.state, row.description, row.problems.join(" "))
                })
                .collect();
            let mut others = Plugin::folders(&home);
            others.retain(|folder| !running.iter().any(|row| Plugin::is_called(folder, &row.name)));
            lines.extend(
                others.iter().filter_map(|folder| Some(format!("{}: off.", folder.file_name()?.display()))),
            );
            let lines: Vec<String> =
                lines.iter().map(|line| format!("- {}", literal(&one_line(line, 1000)))).collect();
            Ok(Outcome::Say(if lines.is_empty() { NONE.to_owned() } else { lines.join("\n") }))
        };
        domain::Command::new("plugins", "List the plugins", show).timing(Timing::AtOnce)
    }
}
