//! `petasos import hermes`. The source is only ever read, and each thing that comes leaves a mark, by which
//! a later run tells what is new there from what was changed or deleted here.

mod facts;
mod files;
mod history;
mod jobs;
mod messages;
mod people;
mod report;
mod settings;

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use clap::Subcommand;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::assembly::Assembly;
use super::{Failure, output};
use crate::config::{ENV_FILE, Home, YAML_FILE, expand_tilde, read_text};
use crate::domain::Timestamp;
use crate::gateway::HomeLock;
use crate::store::{Fate, Store, copy_database};
use report::Report;

const SIGNS_OF_HERMES: [&str; 5] = [YAML_FILE, ENV_FILE, history::DATABASE, "SOUL.md", "profiles"];
const LARGEST_JSON: u64 = 64 << 20;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Bring settings, keys, memory, skills, people, conversations and jobs from Hermes Agent
    Hermes {
        /// Its home, which is never changed [default: $HERMES_HOME, else ~/.hermes]
        dir: Option<PathBuf>,
        /// Only say what would come
        #[arg(long)]
        dry_run: bool,
    },
}

/// One Hermes home on its way into one of ours.
struct Import {
    source: Home,
    target: Home,
    /// The target or, in a dry run, a passing copy of its settings and database.
    work: Home,
    store: Store,
    /// For copies of databases.
    scratch: tempfile::TempDir,
    report: Report,
    _lock: Option<HomeLock>,
}

impl Command {
    /// `chosen` is what `-p` says.
    pub(super) fn run(self, chosen: Option<&str>) -> Result<(), Failure> {
        let Self::Hermes { dir, dry_run } = self;
        // `active_profile` has no say, or a second run would land in the profile that the first made active.
        let given = Home::given()?;
        let target = Home::locate(Some(chosen.unwrap_or(given.name())))?;
        let source = dir.or_else(usual_source).unwrap_or_default();
        target.become_its_user()?;
        // Without the slash that a shell's completion adds, or paths into it would not be recognised.
        let source: PathBuf = expand_tilde(&source).unwrap_or(source).components().collect();
        run(&Home::at(source), &target, dry_run)
    }
}

fn usual_source() -> Option<PathBuf> {
    let given = std::env::var_os("HERMES_HOME").filter(|path| !path.is_empty());
    expand_tilde(Path::new(&given.unwrap_or_else(|| "~/.hermes".into())))
}

/// The Hermes home that would be taken if none were named.
pub(super) fn found() -> Option<Home> {
    usual_source().map(Home::at).filter(is_hermes)
}

fn is_hermes(source: &Home) -> bool {
    SIGNS_OF_HERMES.iter().any(|name| source.join(name).exists()) && !source.join(Store::FILE).exists()
}

pub(super) fn run(source: &Home, target: &Home, dry_run: bool) -> Result<(), Failure> {
    check(source, target)?;
    let mut root = Import::begin(source, target, dry_run)?;
    root.bring_all()?;
    let mut reports = Vec::new();
    let profiles = if source.profile().is_some() { Vec::new() } else { source.profiles() };
    for (name, profile) in profiles.iter().filter_map(|home| Some((home.profile()?, home))) {
        let (place, item) = (target.place_of(name).map_err(Failure::Other)?, format!("profile {name}"));
        if target.profile().is_some() {
            root.report.left(format!("the profile {name}: profiles come only into the default home"));
        } else if place.path().exists() || root.store.import_mark(&item)?.is_none() {
            check(profile, &place)
                .or_else(|problem| if is_hermes(profile) { Err(problem) } else { Ok(()) })?;
            let mut import = Import::begin(profile, &place, dry_run)?;
            root.store.set_import_mark(&item, "")?;
            import.bring_all()?;
            reports.push(import.end()?);
        }
    }
    root.active_profile()?;
    reports.insert(0, root.end()?);
    reports.iter().try_for_each(|report| output::line(report.text(dry_run)))?;
    report::conclude(&reports, dry_run)
}

fn check(source: &Home, target: &Home) -> Result<(), Failure> {
    // As far as it exists.
    let real = |home: &Home| {
        let resolved =
            |above: &Path| Some(above.canonicalize().ok()?.join(home.path().strip_prefix(above).ok()?));
        home.path().ancestors().find_map(resolved).unwrap_or_default()
    };
    let problem = match source.path().read_dir() {
        Err(error) => format!("cannot be read: {error}. Name the folder that holds Hermes's config.yaml"),
        Ok(_) if real(target).starts_with(real(source)) => {
            "holds the home of petasos, and would be changed. Set PETASOS_HOME to a folder outside it"
                .to_owned()
        }
        Ok(_) if !is_hermes(source) => {
            "is not a Hermes home. Name the folder that holds Hermes's config.yaml or state.db".to_owned()
        }
        Ok(_) => return Ok(()),
    };
    Err(Failure::Usage(format!("{} {problem}", source.path().display())))
}

impl Import {
    fn begin(source: &Home, target: &Home, dry_run: bool) -> Result<Self, Failure> {
        let mut lock = None;
        let scratch = if dry_run {
            tempfile::Builder::new()
                .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
                .tempdir()
        } else {
            target.create()?;
            lock = Some(HomeLock::take(target)?);
            // What a killed import left.
            let folder = target.join("run/import");
            fs::remove_dir_all(&folder).ok();
            make_folder(&folder).and_then(|()| tempfile::tempdir_in(folder))
        };
        let scratch =
            scratch.map_err(|error| Failure::Other(format!("cannot make a temporary folder: {error}")))?;
        let work = if dry_run { stand_in(target, scratch.path())? } else { target.clone() };
        let (store, report) = (Store::new(&work), Report::new(source, target, &work));
        store.open()?;
        Ok(Self { source: source.clone(), target: target.clone(), work, store, scratch, report, _lock: lock })
    }

    fn is_dry(&self) -> bool {
        self.work != self.target
    }

    fn bring_all(&mut self) -> Result<(), Failure> {
        self.note_running();
        self.settings()?;
        let settings_came = !self.report.has_damage();
        self.pooled_keys()?;
        self.subscriptions()?;
        let jobs = self.read_jobs();
        self.files(jobs.as_deref().unwrap_or_default())?;
        self.note_the_rest();
        // Whose each thing is follows from the settings, so the rest waits until they load.
        let assembly = match Assembly::load(&self.work) {
            Ok(assembly) => assembly,
            Err(problem) => {
                self.report.unloadable(&problem);
                return Ok(());
            }
        };
        self.report.warnings(&assembly.warnings);
        if let Err(no_model) = assembly.conversations.workshop.models.main() {
            self.report.note(no_model);
        }
        self.facts(&assembly.conversations.workshop.secrets)?;
        let knows_owner = self.pairings(&assembly, settings_came)?;
        let mut places = people::Places::new(&assembly, self.store.clone(), knows_owner);
        self.history(&assembly, &mut places, jobs.as_deref().unwrap_or_default())?;
        self.directory(&places)?;
        jobs.map_or(Ok(()), |jobs| self.jobs(&assembly, &places, &jobs))?;
        self.note_roles(&assembly, &places)
    }

    fn end(self) -> Result<Report, Failure> {
        // Or the first search would have to.
        while !self.is_dry() && self.store.index_more()? {}
        self.store.finish_import()?;
        Ok(self.report)
    }

    /// Calls `write` if `theirs` is new, and nobody has made, changed or deleted the thing here.
    fn bring(
        &self,
        item: &str,
        theirs: &str,
        ours: Option<&str>,
        write: impl FnOnce() -> Result<(), Failure>,
    ) -> Result<Fate, Failure> {
        let mark = self.store.import_mark(item)?;
        let fate = match (mark.as_deref(), ours) {
            (Some(mark), _) if mark == theirs => return Ok(Fate::Passed),
            (_, Some(ours)) if ours == theirs => Fate::Passed,
            (mark, ours) if mark == ours => write().map(|()| Fate::Brought)?,
            (_, None) => return Ok(Fate::Passed),
            (_, Some(_)) => return Ok(Fate::Kept),
        };
        self.store.set_import_mark(item, theirs)?;
        Ok(fate)
    }

    fn active_profile(&mut self) -> Result<(), Failure> {
        if self.source.profile().or(self.target.profile()).is_some() {
            return Ok(());
        }
        let active = match self.source.clone().select(None) {
            Ok(active) => active,
            Err(problem) => {
                self.report.left(format!("the choice of a profile: {problem}"));
                return Ok(());
            }
        };
        let Some(name) = active.profile() else { return Ok(()) };
        let place = self.target.place_of(name).map_err(Failure::Other)?;
        if self.is_dry() || place.path().exists() {
            let ours = read_text(&self.target.join("active_profile"))?;
            let ours = Some(ours.trim()).filter(|name| !name.is_empty());
            let write = || if self.is_dry() { Ok(()) } else { Ok(place.make_active()?) };
            if self.bring("active profile", name, ours, write)? == Fate::Brought {
                self.report
                    .note(format!("Commands without -p use the profile {name}, as they did in Hermes."));
            }
        }
        Ok(())
    }

    fn note_running(&mut self) {
        let record = read_text(&self.source.join("gateway.pid")).unwrap_or_default();
        let record: Value = serde_json::from_str(&record).unwrap_or_default();
        let id = record["pid"].as_i64().or(record.as_i64()).and_then(|id| i32::try_from(id).ok());
        let is_alive = |id: &i32| {
            let process = rustix::process::Pid::from_raw(*id);
            process.is_some_and(|process| {
                rustix::process::test_kill_process(process) != Err(rustix::io::Errno::SRCH)
            })
        };
        if let Some(id) = id.filter(|id| *id > 0).filter(is_alive) {
            self.report.note(format!(
                "Warning: Hermes seems to be running (process {id}). Side by side, both would answer chats and fire \
                 jobs. Stop it, then import again to bring what it did meanwhile."
            ));
        }
    }

    /// `Some(Null)` if there is no such file. A damaged one is reported.
    fn json(&mut self, name: &str) -> Option<Value> {
        let path = self.source.join(name);
        let parsed = match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Some(Value::Null),
            Ok(found) if !found.is_file() || found.len() > LARGEST_JSON => {
                Err(io::Error::other("it is not a file of at most 64 MiB"))
            }
            _ => fs::read_to_string(path).and_then(|text| match text.trim_start_matches('\u{feff}').trim() {
                "" => Ok(Value::Null),
                text => Ok(serde_json::from_str(text)?),
            }),
        };
        parsed.map_err(|error| self.report.damaged(name, error)).ok()
    }
}

/// A home in `scratch` that decides as `target` would.
fn stand_in(target: &Home, scratch: &Path) -> Result<Home, Failure> {
    let home = Home::at(scratch.join("home"));
    home.create()?;
    let names =
        [YAML_FILE, ENV_FILE, settings::SUBSCRIPTIONS, Store::FILE].into_iter().chain(files::MEMORIES);
    for name in names.filter(|name| target.join(name).exists()) {
        let (from, to) = (target.join(name), home.join(name));
        let copied = make_folder(to.parent().unwrap_or(scratch)).and_then(|()| match name {
            Store::FILE => copy_database(&from, &to),
            _ => fs::copy(&from, &to).map(drop),
        });
        copied.map_err(|error| unwritable(&to, error))?;
    }
    Ok(home)
}

fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn unwritable(path: &Path, error: io::Error) -> Failure {
    Failure::Other(format!("cannot write {}: {error}. Mend that, and import again", path.display()))
}

fn digest(content: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(content))
}

/// Hermes writes ids as text or as numbers.
fn word(value: &Value) -> Option<String> {
    let text = value.as_str().map(str::to_owned).or(value.as_number().map(ToString::to_string))?;
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// From seconds since the epoch.
fn time(value: &Value) -> Option<Timestamp> {
    let seconds = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
    Timestamp::from_timestamp_millis((seconds * 1000.0) as i64)
}

/// A column that holds JSON.
fn parsed(column: &Value) -> Value {
    column.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}
