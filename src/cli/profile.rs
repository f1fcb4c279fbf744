//! `petasos profile`.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use clap::Subcommand;
use serde::Serialize;

use super::assembly::Assembly;
use super::{Failure, ask, output};
use crate::config::{ENV_FILE, Home, YAML_FILE, write_atomically};
use crate::gateway::{HomeLock, control};
use crate::sandbox::remove_folder;
use crate::store::Store;

const CLONED: [&str; 3] = [YAML_FILE, ENV_FILE, "SOUL.md"];

#[derive(Subcommand)]
pub(super) enum Command {
    /// List the profiles
    List {
        #[arg(long)]
        json: bool,
    },
    /// Make a new, separate home
    Create {
        name: String,
        /// Copy config.yaml, .env and SOUL.md from the profile in use
        #[arg(long)]
        clone: bool,
    },
    /// Choose the profile for commands without -p; `default` is the root home
    Use { name: String },
    /// Describe a profile, or the one in use
    Show {
        name: Option<String>,
        #[arg(long)]
        json: bool,
    },
    /// Give a profile another name
    Rename { name: String, new_name: String },
    /// Delete a profile, with its keys, conversations and files
    Delete {
        name: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Serialize)]
struct Summary {
    name: String,
    path: PathBuf,
    active: bool,
    running: bool,
    /// Whether its settings can be read.
    valid: bool,
    model: Option<String>,
    platforms: Vec<String>,
}

impl Command {
    /// `chosen` is what `-p` says.
    pub(super) fn run(self, chosen: Option<&str>) -> Result<(), Failure> {
        // Not the home in use, so that a choice that leads nowhere can be mended.
        let (given, root) = (Home::given()?, Home::locate(Some("default"))?);
        root.become_its_user()?;
        let in_use = given.select(chosen);
        let find = |name: &str| root.named(name).map_err(Failure::Other);
        let summary = |home: &Home| Summary::of(home, in_use.as_ref().is_ok_and(|in_use| in_use == home));
        match self {
            Self::List { json } => list(root.profiles().iter().map(summary).collect(), json),
            Self::Show { name, json } => {
                let summary = summary(&name.map_or_else(|| Ok(in_use.clone()?), |name| find(&name))?);
                if json { output::json(&summary) } else { summary.show() }
            }
            Self::Create { name, clone } => {
                create(&vacant(&root, &name)?, clone.then_some(in_use).transpose()?)
            }
            Self::Use { name } => {
                let home = find(&name)?;
                home.make_active()?;
                output::line(format_args!("Commands now use the profile {}.", home.name()))
            }
            Self::Rename { name, new_name } => rename(&find(&name)?, &vacant(&root, &new_name)?),
            Self::Delete { name, yes } => delete(&root, &find(&name)?, yes),
        }
    }
}

impl Summary {
    fn of(home: &Home, active: bool) -> Self {
        let assembly = Assembly::load(home).ok();
        let model = assembly.as_ref().and_then(|assembly| assembly.conversations.workshop.models.main().ok());
        Self {
            name: home.name().to_owned(),
            path: home.path().to_owned(),
            active,
            running: control::wake(home),
            valid: assembly.is_some(),
            model: model.map(|model| model.name().to_owned()),
            platforms: assembly
                .iter()
                .flat_map(|all| all.gateway.platforms())
                .map(ToString::to_string)
                .collect(),
        }
    }

    fn cells(&self) -> [String; 4] {
        let lacking = if self.valid { "none" } else { "bad settings" };
        [
            format!("{}{}", self.name, if self.active { " (in use)" } else { "" }),
            self.model.clone().unwrap_or_else(|| lacking.to_owned()),
            if self.platforms.is_empty() { lacking.to_owned() } else { self.platforms.join(", ") },
            if self.running { "running" } else { "stopped" }.to_owned(),
        ]
    }

    fn show(&self) -> Result<(), Failure> {
        let ([name, model, platforms, gateway], path) = (self.cells(), self.path.display());
        output::line(format_args!(
            "Profile: {name}\nHome: {path}\nModel: {model}\nPlatforms: {platforms}\nGateway: {gateway}"
        ))
    }
}

fn list(all: Vec<Summary>, as_json: bool) -> Result<(), Failure> {
    match as_json {
        true => output::json(&all),
        false => {
            output::table(["PROFILE", "MODEL", "PLATFORMS", "GATEWAY"], all.iter().map(Summary::cells), "")
        }
    }
}

fn vacant(root: &Home, name: &str) -> Result<Home, Failure> {
    let home = root.place_of(name).map_err(Failure::Usage)?;
    match home == *root || home.path().symlink_metadata().is_ok() {
        true => {
            Err(Failure::Other(format!("there is a profile {} already; choose another name", home.name())))
        }
        false => Ok(home),
    }
}

fn create(home: &Home, original: Option<Home>) -> Result<(), Failure> {
    home.create()?;
    let name = home.name();
    let Some(original) = original else {
        return output::line(format_args!("Made the profile {name}. Next: petasos -p {name} setup"));
    };
    for file in CLONED {
        match fs::read(original.join(file)).and_then(|bytes| write_atomically(home.join(file), bytes)) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                fs::remove_dir_all(home.path()).ok();
                return Err(failed("copy", &original.join(file), error));
            }
            _ => {}
        }
    }
    if !Summary::of(home, false).platforms.is_empty() {
        output::note(format_args!(
            "The copy has the same bot, and two gateways cannot share one. To give it its own: petasos -p {name} gateway setup"
        ));
    }
    output::line(format_args!("Made the profile {name}, with the settings of {}.", original.name()))
}

fn rename(old: &Home, new: &Home) -> Result<(), Failure> {
    let (_lock, was_active) = (vacate(old)?, old.is_active());
    fs::rename(old.path(), new.path()).map_err(|error| failed("rename", old.path(), error))?;
    if was_active {
        new.make_active()?;
    }
    output::line(format_args!("The profile {} is now {}.", old.name(), new.name()))
}

fn delete(root: &Home, home: &Home, yes: bool) -> Result<(), Failure> {
    let _lock = vacate(home)?;
    if !yes {
        ask::confirm(&format!("Delete {}, with its keys, conversations and files?", home.path().display()))?;
    }
    if home.is_active() {
        root.make_active()?;
    }
    remove_folder(home.path()).map_err(|error| failed("delete", home.path(), error))?;
    output::line(format_args!("Deleted the profile {}.", home.name()))
}

/// Makes sure that nothing runs in a profile, and keeps its gateway from starting.
fn vacate(home: &Home) -> Result<HomeLock, Failure> {
    if home.profile().is_none() {
        return Err(Failure::Usage(
            "the default profile is the root home, which holds the others".to_owned(),
        ));
    }
    let lock = HomeLock::take(home)?;
    Store::require_closed(home)?;
    Ok(lock)
}

fn failed(verb: &str, path: &std::path::Path, error: io::Error) -> Failure {
    Failure::Other(format!("cannot {verb} {}: {error}", path.display()))
}
