//! The checks of the home and the machine. Only that of the skills needs readable settings.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use super::{Status, Verdict};
use crate::config::{ENV_FILE, Home, User, WalkEntry, YAML_FILE, walk};
use crate::knowledge::skills::Skills;
use crate::serve::dashboard::Token;
use crate::store::Store;

const NAMED: usize = 5;
/// Below this, messages cannot be stored for long.
const LEAST_ROOM_MB: u64 = 32;
const AMPLE_ROOM_MB: u64 = 512;

pub(super) fn skills(skills: &Skills) -> Vec<Verdict> {
    let catalogue = skills.current();
    let broken = catalogue.broken.iter().map(|broken| Status::Warn.of("skills", broken));
    let usable: Vec<_> = catalogue.skills().filter(|skill| skills.admits(skill, "").is_ok()).collect();
    let needs =
        usable.iter().filter_map(|it| Some(format!("; {} needs {}", it.manifest.name, skills.lacks(it)?)));
    let summary = format!("{} loaded{}", usable.len(), needs.collect::<String>());
    broken.chain((!usable.is_empty()).then(|| Status::Ok.of("skills", summary))).collect()
}

/// Finds what another user left in the home, and the home's own user cannot use.
pub(super) fn ownership(home: &Home, user: &User, fix: bool) -> Vec<Verdict> {
    let (name, shown) = (user.name(), home.path().display());
    let start = match File::open(home.path()) {
        Ok(start) => start,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return vec![
                Status::Fail.of("home", format_args!("{shown} does not exist: run `petasos setup`")),
            ];
        }
        Err(error) => {
            return vec![
                Status::Fail.of("home", format_args!("cannot open {shown}: {error}. Run this as {name}")),
            ];
        }
    };
    let disk = start.metadata().map_or(0, |folder| folder.dev());
    let (mut foreign, mut fixed, mut closed) = (Listed::default(), Listed::default(), Listed::default());
    let walked = walk(&start, &mut |path, entry| {
        let Ok(entry) = entry else {
            closed.add(path);
            return Ok(false);
        };
        let needs = match entry.kind() {
            _ if path == Path::new("lost+found") => return Ok(false),
            FileType::Directory => 0o7,
            // These may be root's on purpose, to keep them as they are.
            FileType::RegularFile if [YAML_FILE, ENV_FILE, "SOUL.md"].map(Path::new).contains(&path) => 0o4,
            FileType::RegularFile => 0o6,
            _ => return Ok(false),
        };
        let rights = entry.stat.st_mode >> if entry.stat.st_gid == user.group { 3 } else { 0 };
        if user.id == 0 || entry.stat.st_uid == user.id || rights & needs == needs {
            return Ok(true);
        }
        let mended = fix && hand_over(&entry, user, disk).is_ok();
        if mended { &mut fixed } else { &mut foreign }.add(path);
        Ok(mended)
    });
    let mut verdicts = Vec::from_iter(walked.err().map(|error| Status::Fail.of("ownership", error)));
    verdicts.extend(foreign.names().map(|names| {
        let remedy = match fix && rustix::process::geteuid().is_root() {
            true => "Each is a hard link or on another disk: copy it, or change its owner by hand".to_owned(),
            false => format!("Run `sudo PETASOS_HOME={shown} petasos doctor --fix`"),
        };
        Status::Fail
            .of("ownership", format_args!("{name} cannot use what another user owns: {names}. {remedy}"))
    }));
    verdicts.extend(closed.names().map(|names| {
        Status::Warn.of(
            "ownership",
            format_args!("cannot look into {names}, so a backup would fail; `chmod u+rx` opens a folder"),
        )
    }));
    verdicts.extend(
        fixed.names().map(|names| Status::Fixed.of("ownership", format_args!("{name} now owns {names}"))),
    );
    if verdicts.is_empty() {
        verdicts.push(Status::Ok.of("ownership", format_args!("{name} can use the home")));
    }
    verdicts
}

/// Never a file that also has a name elsewhere, which the user may have linked here to be given it.
fn hand_over(entry: &WalkEntry, user: &User, disk: u64) -> io::Result<()> {
    let opened = entry.open()?;
    let found = opened.metadata()?;
    if found.dev() != disk || found.is_file() && found.nlink() != 1 {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    fchown(opened, Some(user.id), Some(user.group))
}

/// The first few paths, and how many there were.
#[derive(Default)]
struct Listed {
    first: Vec<String>,
    count: usize,
}

impl Listed {
    fn add(&mut self, path: &Path) {
        self.count += 1;
        if self.count <= NAMED {
            self.first.push(crate::domain::text::one_line(&path.to_string_lossy(), 100));
        }
    }

    fn names(&self) -> Option<String> {
        match self.count {
            0 => None,
            1..=NAMED => Some(self.first.join(", ")),
            count => Some(format!("{} and {} more", self.first.join(", "), count - NAMED)),
        }
    }
}

/// A group may be let in on purpose; everyone else should not be.
pub(super) fn privacy(home: &Home, fix: bool) -> Vec<Verdict> {
    let mode = |path: &Path| path.metadata().map(|found| found.mode() & 0o7777);
    let Ok(real) = home.path().canonicalize() else { return Vec::new() };
    let can_be_entered = real.ancestors().all(|folder| mode(folder).is_ok_and(|mode| mode & 0o001 != 0));
    let private = [ENV_FILE, Store::FILE, Token::FILE].map(|name| (home.join(name), 0o600));
    let exposed = private.into_iter().chain([(home.path().to_owned(), 0o700)]).filter_map(|(path, wanted)| {
        let found = mode(&path).ok().filter(|found| found & 0o006 != 0)?;
        let shown = path.display();
        if fix && fs::set_permissions(&path, Permissions::from_mode(wanted)).is_ok() {
            return Some(Status::Fixed.of("permissions", format_args!("{shown} now has mode {wanted:o}")));
        }
        let is_open_now = can_be_entered && (wanted == 0o600 || found & 0o002 != 0);
        let problem = format!("{shown} has mode {found:o}, open to all users: run `petasos doctor --fix`, or `chmod {wanted:o}` it");
        Some(if is_open_now { Status::Fail } else { Status::Warn }.of("permissions", problem))
    });
    let verdicts: Vec<Verdict> = exposed.collect();
    if verdicts.is_empty() {
        vec![Status::Ok.of("permissions", "keys and conversations are private")]
    } else {
        verdicts
    }
}

pub(super) fn disk(home: &Home) -> Option<Verdict> {
    let disk = rustix::fs::statvfs(home.path()).ok()?;
    let room = disk.f_bavail.saturating_mul(disk.f_frsize) >> 20;
    let remedy = "free some, as with `petasos sessions prune`, or by emptying the home's backups folder";
    Some(match tempfile::tempfile_in(home.path()) {
        _ if room < LEAST_ROOM_MB => {
            Status::Fail.of("disk", format_args!("only {room} MB are free: {remedy}"))
        }
        Err(error) => Status::Fail.of(
            "disk",
            format_args!("cannot write in {}: {error}. Check its mode and its mount", home.path().display()),
        ),
        Ok(_) if room < AMPLE_ROOM_MB => {
            Status::Warn.of("disk", format_args!("only {room} MB are free: {remedy}"))
        }
        Ok(_) => Status::Ok.of("disk", format_args!("{room} MB are free")),
    })
}

pub(super) fn search_index(home: &Home, fix: bool) -> Option<Verdict> {
    let (status, detail) = match Store::index_is_sound(home.path())? {
        true => (Status::Ok, "sound".to_owned()),
        false if !fix => {
            (Status::Fail, "damaged: `petasos doctor --fix` builds it again, and loses nothing".to_owned())
        }
        false => match Store::new(home).rebuild_index() {
            Ok(()) => (Status::Fixed, "rebuilt from the messages".to_owned()),
            Err(error) => (Status::Fail, error.to_string()),
        },
    };
    Some(status.of("search index", detail))
}

pub(super) fn database(home: &Home) -> Option<Verdict> {
    let size = home.join(Store::FILE).metadata().ok()?.len();
    Some(match Store::verify(home.path()) {
        Ok(()) => Status::Ok.of("database", format_args!("sound, {:.1} MB", size as f64 / 1e6)),
        Err(error) => Status::Fail.of("database", error),
    })
}

/// Without lingering, systemd starts a user's services at log-in and ends them at log-out.
pub(super) fn lingering(user: &User) -> Option<Verdict> {
    let own = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_dir());
    let units = own.or(Some(std::env::home_dir()?.join(".config")))?.join("systemd/user").read_dir().ok()?;
    let mut units = units.flatten().map(|unit| unit.file_name().to_string_lossy().into_owned());
    let (unit, name) =
        (units.find(|unit| unit.starts_with("petasos") && unit.ends_with(".service"))?, user.name());
    Some(match Path::new("/var/lib/systemd/linger").join(&name).exists() {
        true => Status::Ok.of("service", format_args!("{name} lingers, so {unit} can start at boot")),
        false => Status::Warn.of(
            "service",
            format_args!("{unit} will not start at boot, and stops at log-out: run `sudo loginctl enable-linger {name}`"),
        ),
    })
}
