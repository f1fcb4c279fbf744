use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::*;
use crate::config::{Config, Home};
use crate::domain::{Envelope, Role, Scope};

/// A user's folder, with the agent's home in `agent`.
struct Disk {
    root: PathBuf,
    _folder: TempDir,
}

impl Disk {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let disk = Self { root: folder.path().canonicalize().unwrap(), _folder: folder };
        for name in ["agent/.env", "agent/profiles/work/.env", "notes/a.txt", ".ssh/id", "top.txt"] {
            fs::create_dir_all(disk.at(name).parent().unwrap()).unwrap();
            fs::write(disk.at(name), "").unwrap();
        }
        disk
    }

    fn at(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// In `terminal`, `ROOT` stands for the user's folder. `Ok` holds the warnings.
    fn load(&self, home: &str, terminal: &str) -> Result<(Sandbox, String), String> {
        let yaml = format!("terminal: {{{}}}", terminal.replace("ROOT", self.root.to_str().unwrap()));
        fs::write(self.at(home).join("config.yaml"), yaml).unwrap();
        let config = Config::load(&Home::at(self.at(home))).unwrap();
        let sandbox = Sandbox::from_config(&config, None);
        let warnings = config.finish().map_err(|error| error.to_string())?;
        Ok((sandbox, warnings.iter().map(ToString::to_string).collect()))
    }

    fn space(&self, terminal: &str, scope: &str, role: Role) -> Space {
        self.load("agent", terminal).unwrap().0.space(&envelope(scope, role)).unwrap()
    }
}

fn envelope(scope: &str, role: Role) -> Envelope {
    let mut envelope = Envelope { scope: Scope::new(scope), ..Envelope::terminal() };
    envelope.speaker.role = role;
    envelope
}

fn denied<T>(result: Result<T, SandboxError>) -> bool {
    matches!(result, Err(SandboxError::Denied { .. }))
}

fn write(space: &Space, path: &Path) -> Result<(), SandboxError> {
    space.draft(path, &mut "new".as_bytes(), None)?.commit()
}

#[test]
fn no_scope_reaches_another_whatever_its_id() {
    let disk = Disk::new();
    let long = "x".repeat(500);
    let scopes = ["owner", "p:a", "p:A", "p/a", "../../workspace", "", &long, &format!("{long}y")];
    let mut spaces: Vec<Space> = scopes.iter().map(|scope| disk.space("", scope, Role::Member)).collect();
    spaces.push(disk.space("cwd: .", "owner", Role::Owner));
    assert_eq!(spaces[8].workspace(), disk.at("agent/workspace"));
    for (a, one) in spaces.iter().enumerate() {
        for (b, other) in spaces.iter().enumerate() {
            for folder in [other.workspace(), other.home(), other.tmp()] {
                assert!(folder.starts_with(disk.at("agent")) && folder.is_dir());
                assert_eq!(one.allows(folder, Access::List), a == b, "{a} in {folder:?}");
            }
            assert!(!one.allows(other.checkpoints(), Access::List));
        }
    }
}

#[test]
fn an_owner_in_a_group_shares_only_the_workspace() {
    let disk = Disk::new();
    let [owner, member] =
        [Role::Owner, Role::Member].map(|role| disk.space("writable_paths: [ROOT/notes]", "group:1", role));
    let link = member.workspace().join("link");
    symlink(disk.at("notes/a.txt"), &link).unwrap();

    assert_eq!(owner.workspace(), member.workspace());
    assert!(owner.open(&disk.at("notes/a.txt")).is_ok() && denied(member.open(&disk.at("notes/a.txt"))));
    assert!(denied(owner.open(&link)) && denied(write(&owner, &link)));
    assert!(!owner.allows(&disk.at("agent/workspace"), Access::List));
    for private in [owner.home(), owner.tmp(), &owner.keep(Kept::Output, "a").unwrap().0] {
        assert!(!member.allows(private, Access::List));
    }
}

#[test]
fn the_home_and_its_private_parts_cannot_be_granted() {
    let disk = Disk::new();
    symlink(disk.at("agent"), disk.at("alias")).unwrap();
    for home in ["agent", "agent/profiles/work"] {
        for path in
            ["agent", "alias", "agent/.env", "agent/scopes/x", "agent/profiles", "agent/profiles/work"]
        {
            for key in ["cwd", "readable_paths", "writable_paths"] {
                let problem = disk.load(home, &format!("{key}: ROOT/{path}")).err().unwrap();
                assert!(problem.contains(key) && problem.contains("agent's home"), "{problem}");
            }
        }
    }
    assert!(disk.load("agent", "cwd: ..").is_err());
    assert!(disk.load("agent", "readable_paths: [notes]").err().unwrap().contains("full path"));
    assert_eq!(disk.load("agent/profiles/work", "cwd: project").unwrap().1, "");
}

#[test]
fn a_grant_above_the_home_is_split() {
    let disk = Disk::new();
    fs::rename(disk.at("agent/.env"), disk.at("notes/keys")).unwrap();
    symlink("../notes/keys", disk.at("agent/.env")).unwrap();
    assert!(disk.load("agent", "cwd: ROOT").unwrap().1.contains("nothing new"));
    let space = disk.space("cwd: ROOT", "owner", Role::Owner);

    for granted in ["top.txt", "notes/a.txt"] {
        write(&space, &disk.at(granted)).unwrap();
    }
    for refused in
        ["agent/.env", "notes/keys", "agent/config.yaml", "agent/profiles/work/.env", ".ssh/id", "new"]
    {
        assert!(
            denied(space.open(&disk.at(refused))) && denied(write(&space, &disk.at(refused))),
            "{refused}"
        );
    }
    assert!(denied(space.remove(&disk.at("top.txt"))));
    let listed = space.folder(&disk.root).unwrap().entries().unwrap();
    assert_eq!(listed.iter().map(|entry| &entry.name).collect::<Vec<_>>(), ["notes", "top.txt"]);
    assert!(space.open(&space.keep(Kept::Output, "a").unwrap().0).is_ok());
}

#[test]
fn a_setting_may_not_lead_through_a_link_that_commands_can_change() {
    let disk = Disk::new();
    symlink(disk.at(".ssh"), disk.at("notes/sub")).unwrap();
    assert!(disk.load("agent", "readable_paths: [ROOT/notes/sub]").is_ok());
    assert!(
        disk.load("agent", "cwd: ROOT/notes, readable_paths: [ROOT/notes/sub]")
            .err()
            .unwrap()
            .contains("link")
    );
}

#[test]
fn a_hard_link_to_the_keys_stops_the_tools() {
    for name in ["agent/.env", "agent/honcho.json"] {
        let disk = Disk::new();
        fs::write(disk.at(name), "").unwrap();
        fs::hard_link(disk.at(name), disk.at("notes/copy")).unwrap();
        let space = disk.load("agent", "").unwrap().0.space(&Envelope::terminal());
        assert!(matches!(space, Err(SandboxError::HardLinked(_))), "{name}");
    }
}

#[test]
fn links_work_inside_the_grants_and_nowhere_else() {
    let disk = Disk::new();
    let space = disk.space("readable_paths: [ROOT/notes]", "owner", Role::Owner);
    let link = |name: &str, target: &Path| {
        symlink(target, space.workspace().join(name)).unwrap();
        space.workspace().join(name)
    };
    let inside = link("inside", &space.home().join("file"));
    write(&space, &inside).unwrap();
    assert!(inside.is_symlink() && space.open(&inside).is_ok());
    let readable = link("readable", &disk.at("notes/a.txt"));
    assert!(space.open(&readable).is_ok() && denied(write(&space, &readable)));
    for outside in [
        link("keys", Path::new("../.env")),
        link("up", &disk.root).join("top.txt"),
        link("new", &disk.at("new")),
    ] {
        assert!(denied(space.open(&outside)) && denied(write(&space, &outside)), "{outside:?}");
    }
    assert!(matches!(space.open(&link("loop", Path::new("loop"))), Err(SandboxError::Io { .. })));
}

#[test]
fn a_link_that_is_swapped_in_after_the_check_is_not_followed() {
    let disk = Disk::new();
    let space = disk.space("", "owner", Role::Owner);
    let checked = space.locate(&space.workspace().join("sub/a.txt"), Access::Write).unwrap();
    symlink(disk.at("notes"), space.workspace().join("sub")).unwrap();
    symlink(disk.at("top.txt"), space.workspace().join("file")).unwrap();

    assert!(paths::parent(&checked, Some(rustix::fs::Mode::RWXU)).is_err());
    let folder = space.folder(space.workspace()).unwrap();
    assert!(folder.enter("sub".as_ref()).is_err() && folder.open("file".as_ref()).is_err());
    assert!(folder.enter("..".as_ref()).is_err());
}

#[test]
fn turning_the_sandbox_off_frees_only_owners() {
    let disk = Disk::new();
    assert!(disk.space("sandbox: off", "owner", Role::Owner).open(&disk.at("top.txt")).is_ok());
    assert!(denied(disk.space("sandbox: off", "p:1", Role::Member).open(&disk.at("top.txt"))));
}

#[test]
fn kept_files_are_new_safe_and_bounded() {
    let disk = Disk::new();
    let space = disk.space("", "p:1", Role::Member);
    let folder = space.workspace().join("attachments");
    let long = "好".repeat(200) + ".pdf";
    for (name, kept) in
        [("../a b.txt", "a_b.txt"), ("..", "file"), ("-r$(x)", "r__x_"), (&long, &long[480..])]
    {
        assert_eq!(space.keep(Kept::Attachments, name).unwrap().0, folder.join(kept));
    }

    symlink(disk.at("planted"), folder.join("b.txt")).unwrap();
    let (path, mut file) = space.keep(Kept::Attachments, "b.txt").unwrap();
    file.write_all(b"b").unwrap();
    assert_eq!(space.open(&path).unwrap().read(&mut [0; 2]).unwrap(), 1);
    assert!(!disk.at("planted").exists());

    let outputs = space.workspace().join(".tool-output");
    symlink(disk.at("notes"), &outputs).unwrap();
    assert!(space.keep(Kept::Output, "c").is_err());
    fs::remove_file(&outputs).unwrap();
    (0..205).for_each(|_| drop(space.keep(Kept::Output, "c").unwrap()));
    assert_eq!(outputs.read_dir().unwrap().count(), 200);
}
