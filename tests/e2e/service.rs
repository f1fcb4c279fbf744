//! The service commands against a fake `systemctl`, and the files in `deploy/`.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use axum::Router;
use axum::http::{StatusCode, Uri};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::harness::{ADA, Output, Words, World, eventually, in_time, serve};

/// Records its calls, and keeps the unit's state in a file. The test plays the process.
const SYSTEMCTL: &str = r#"#!/bin/sh
cd "$(dirname "$0")"
echo "$*" >> calls
if [ -e refusal ]; then cat refusal >&2; exit 1; fi
case " $* " in
*" show "*) printf 'ActiveState=%s\nUnitFileState=enabled\n' "$(cat state)" ;;
*" restart "*) echo active > state ;;
*" stop "* | *" disable "*) echo inactive > state ;;
esac
"#;

fn shipped(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(file)
}

struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    async fn with_systemd() -> (World, Self) {
        let (mut world, machine) = (World::stopped().await, Self::new());
        machine.script("bin/systemctl", SYSTEMCTL);
        machine.script("bin/loginctl", "#!/bin/sh\ncat \"$(dirname \"$0\")/linger\"\n");
        machine.write("bin/state", "inactive");
        machine.write("bin/linger", "Linger=no");
        world.daemon.env.extend([
            ("PATH", format!("{}:.:/usr/bin:/bin", machine.path("bin").display()).into()),
            ("XDG_CONFIG_HOME", machine.path("config").into()),
            ("PETASOS_SYSTEM_UNITS", machine.path("system").into()),
        ]);
        (world, machine)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Through a child, since a file that a thread here has open for writing cannot be run.
    fn script(&self, name: &str, text: &str) {
        self.write("draft", text);
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let mut install = std::process::Command::new("install");
        assert!(install.arg(self.path("draft")).arg(self.path(name)).status().unwrap().success());
    }

    async fn run(&self, script: &str, arguments: &[&str]) -> Output {
        let mut command = Command::new(shipped(script));
        command.args(arguments).current_dir(self.0.path()).env_clear().kill_on_drop(true);
        command.env("PATH", format!("{}:/usr/bin:/bin", self.path("bin").display()));
        command.env("CARGO_HOME", self.path("cargo")).env("PETASOS_BIN_DIR", self.path("my bin"));
        let output = in_time(script, command.output()).await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

async fn status(world: &World) -> Value {
    serde_json::from_str(&world.cli(&["gateway", "status", "--json"]).await.success()).unwrap()
}

#[tokio::test]
async fn a_user_service_is_installed_started_stopped_and_removed() {
    let (mut world, machine) = Machine::with_systemd().await;
    let (unit, mut process) = ("config/systemd/user/petasos.service", world.daemon.twin());
    world.cli(&["gateway", "start"]).await.exits(1).has("gateway install");

    let (installed, ()) = tokio::join!(world.cli(&["gateway", "install"]), async {
        eventually("the start", async || machine.read("bin/state").starts_with("active").then_some(())).await;
        process.start().await;
    });

    installed.stderr.has("loginctl enable-linger");
    installed.success().has("has started");
    machine.read("bin/calls").has("--user daemon-reload\n--user enable petasos\n");
    let home = world.home.path("");
    (machine.read(unit).has(&format!("\nEnvironment=\"PETASOS_HOME={}\"\n", home.display())))
        .has("petasos\" --profile default gateway run\n")
        .has("/bin:/usr/bin:/bin\"\n")
        .lacks("%h");
    let shown = status(&world).await;
    assert_eq!((&shown["running"], &shown["service"]["state"]), (&json!(true), &json!("active")));
    assert_eq!(shown["service"]["lingering"], false);
    machine.write("bin/linger", "Linger=yes");
    world.cli(&["gateway", "status"]).await.success().has("is running").lacks("linger");

    machine.write("bin/calls", "");
    world.home.set("agent.max_turns", "many");
    world.cli(&["gateway", "restart"]).await.exits(78).has("max_turns");
    machine.read("bin/calls").lacks("restart");
    world.home.set("agent.max_turns", 5);
    world.cli(&["gateway", "restart"]).await.success();
    world.cli(&["gateway", "stop"]).await.success().has("has stopped");
    machine.read("bin/calls").has("--user restart petasos\n").has("--user stop petasos\n");
    assert_eq!(status(&world).await["running"], false);

    // A gateway that is started by hand is not the service's to end.
    world.daemon.start().await;
    world.cli(&["gateway", "install"]).await.success().has("outside it");
    world.cli(&["gateway", "uninstall"]).await.success().has("still runs");
    machine.read("bin/calls").has("--user disable --now petasos\n--user daemon-reload\n");
    assert!(!machine.path(unit).exists());
    world.telegram.dm(ADA).chats("Still there?").await;
}

#[tokio::test]
async fn a_service_without_a_model_says_where_to_connect_one() {
    let (world, machine) = Machine::with_systemd().await;
    world.home.set("model", Value::Null);
    let mut process = world.daemon.twin();
    let (installed, ()) = tokio::join!(world.cli(&["gateway", "install"]), async {
        eventually("the start", async || machine.read("bin/state").starts_with("active").then_some(())).await;
        process.start().await;
    });
    installed.exits(0).has("run `petasos dashboard`");
}

#[tokio::test]
async fn each_profile_has_its_own_system_service_whatever_its_path() {
    let (mut world, machine) = Machine::with_systemd().await;
    let install = ["gateway", "install", "--system", "--no-start-now"];
    let root = machine.path(r#"a b/100%h/$x "q" \"#);
    fs::create_dir_all(root.join("profiles/work")).unwrap();
    world.daemon.env.insert("PETASOS_HOME", root.clone().into());
    // As under sudo: root must keep its rights, and leave no file in another user's home.
    if rustix::process::geteuid().is_root() {
        for home in [root.clone(), root.join("profiles/work")] {
            std::os::unix::fs::chown(home, Some(65534), Some(65534)).unwrap();
        }
    }

    world.cli(&install).await.success();
    world.cli(&[&["-p", "work"], &install[..]].concat()).await.success();

    let (file, unit) = ("system/petasos-work.service", machine.read("system/petasos-work.service"));
    let home = format!(r#"{}/a b/100%%h/$x \"q\" \\/profiles/work""#, machine.0.path().display());
    unit.has(&format!("\nEnvironment=\"PETASOS_HOME={home}\n")).has(&format!("\nReadWritePaths=\"{home}\n"));
    unit.has(&format!("\nUser={}\n", root.metadata().unwrap().uid())).has("--profile work gateway run");
    let original = fs::read_to_string(shipped("systemd/system/petasos.service")).unwrap();
    assert_eq!(original.lines().filter(|line| !unit.contains(line)).count(), 4, "{unit}");
    assert_eq!(machine.path(file).metadata().unwrap().permissions().mode() & 0o777, 0o644);
    assert_eq!(status(&world).await["service"]["kind"], "system");
    world.cli(&["gateway", "install"]).await.exits(1).has("serves this home already");

    world.cli(&["-p", "work", "gateway", "uninstall"]).await.success();
    assert!(!machine.path(file).exists());
    assert_eq!(root.join("profiles/work").read_dir().unwrap().count(), 0);

    world.daemon.env.insert("PETASOS_HOME", world.home.path("").into());
    world.cli(&install).await.exits(1).has("another home");
    world.cli(&["gateway", "uninstall", "--system"]).await.exits(1).has("no service");
    machine.read("system/petasos.service").has("100%%h");
}

#[tokio::test]
async fn an_install_that_cannot_work_says_why_and_leaves_nothing() {
    let (mut world, machine) = Machine::with_systemd().await;
    machine.write("bin/refusal", "Failed to connect to bus");
    world.cli(&["gateway", "install"]).await.exits(1).has("connect to bus").has("log in");
    world.cli(&["gateway", "install", "--print"]).await.success().has("WantedBy=default.target");

    world.daemon.env.insert("PETASOS_HOME", machine.path("two\nlines").into());
    world.cli(&["gateway", "install"]).await.exits(78).has("petasos setup");
    fs::create_dir(machine.path("two\nlines")).unwrap();
    world.cli(&["gateway", "install"]).await.exits(1).has("control characters");
    assert!(!machine.path("config").exists());
}

#[tokio::test]
async fn a_gateway_without_a_service_is_seen_restarted_and_stopped() {
    let (mut world, machine) = Machine::with_systemd().await;
    world.cli(&["gateway", "restart"]).await.exits(1).has("gateway run");
    world.daemon.start().await;
    let shown = status(&world).await;
    assert_eq!(shown["pid"].to_string(), world.home.read("gateway.lock").trim());
    assert_eq!((&shown["running"], &shown["service"]), (&json!(true), &Value::Null));

    world.cli(&["gateway", "restart"]).await.success().has("restarted");
    assert_eq!(world.daemon.log().matches(" starts in ").count(), 2);
    world.telegram.dm(ADA).chats("Back?").await;

    world.cli(&["gateway", "stop"]).await.success().has("has stopped");
    fs::File::open(world.home.path("gateway.lock")).unwrap().try_lock_shared().unwrap();
    assert_eq!(machine.read("bin/calls"), "");
}

#[tokio::test]
async fn a_process_id_that_outlives_a_kill_means_nothing() {
    let (mut world, _machine) = Machine::with_systemd().await;
    world.daemon.start().await;
    world.daemon.kill().await;
    let mut bystander = Command::new("sleep").arg("600").kill_on_drop(true).spawn().unwrap();
    world.home.write("gateway.lock", bystander.id().unwrap().to_string());

    assert_eq!(status(&world).await["running"], false);
    world.cli(&["gateway", "stop"]).await.success().has("already stopped");
    assert!(bystander.try_wait().unwrap().is_none());
}

#[tokio::test]
async fn the_example_settings_pass_as_shipped_and_with_every_line_switched_on() {
    let world = World::stopped().await;
    for switched_on in [false, true] {
        for (example, file) in
            [("deploy/.env.example", ".env"), ("deploy/config.example.yaml", "config.yaml")]
        {
            let text = fs::read_to_string(shipped(example)).unwrap();
            // Prose has a space after its `#`, and a setting has none.
            let on = text.replace("# ", "\0").replace('#', "").replace('\0', "# ");
            world.home.write(file, if switched_on { on } else { text });
        }
        let checked = world.cli(&["config", "check"]).await;
        assert_eq!(checked.stderr, "");
        assert_eq!(checked.success().mentions("telegram"), switched_on);
    }
}

#[tokio::test]
async fn the_installer_takes_a_good_release_and_keeps_the_old_binary_otherwise() {
    let machine = Machine::new();
    machine
        .script("bin/cargo", "#!/bin/sh\necho 'petasos v0.1.0 (/source)|MIT|'\necho 'tea v1.0.0|ISC| (*)'\n");
    machine.write("cargo/registry/src/index/tea-1.0.0/LICENSE.md", "Keep this notice.");
    let folder = machine.path("release");
    let files = Router::new().fallback(move |uri: Uri| {
        std::future::ready(fs::read(folder.join(&uri.path()[1..])).map_err(|_| StatusCode::NOT_FOUND))
    });
    let address = serve(files).await;
    let install = async || machine.run("deploy/install.sh", &[&address]).await;
    let release = async |version: &str| {
        machine.script("built", &format!("#!/bin/sh\necho petasos {version}\n"));
        machine.run("deploy/package", &["release", "built"]).await.success().trim().to_owned()
    };

    machine.run("deploy/install.sh", &[]).await.exits(2).has("PETASOS_RELEASE_URL");
    machine.run("deploy/install.sh", &[&address.replace("http", "ftp")]).await.exits(1).has("not safe");
    install().await.exits(1).has("cannot download");
    release("1.0").await;
    install().await.success().has("petasos 1.0").has("petasos setup");

    let archive = release("2.0").await;
    let unpacked = Command::new("tar").args(["-xzOf", &archive]).output().await.unwrap().stdout;
    String::from_utf8_lossy(&unpacked).into_owned().has("tea v1.0.0\nLicence: ISC").has("Keep this notice.");
    let (good, checksum) = (fs::read(&archive).unwrap(), format!("{archive}.sha256"));
    let sum = machine.read(&checksum);
    machine.write(&archive, &good[..good.len() - 1]);
    install().await.exits(1).has("damaged");
    machine.write(&archive, good);
    machine.write(&checksum, "<html>Sign in</html>");
    install().await.exits(1).has("no SHA-256");
    machine.read("my bin/petasos").has("1.0");

    machine.write(&checksum, format!("\u{feff}{}\r\n", sum.trim().to_uppercase()));
    install().await.success().has("petasos 2.0").has("gateway restart");
    machine.read("my bin/petasos").has("2.0");
    assert_eq!(machine.path("my bin").read_dir().unwrap().count(), 1);
}
