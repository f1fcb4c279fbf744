//! The browser's life and its guards, with a stand-in for Chromium. `tests/interop/browser.rs` has the real one.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::serve::ListenerExt;
use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};

use crate::harness::{ADA, BOB, ClosedPort, Person, Words, World, eventually, serve};

pub const STAND_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/harness/fake_chromium.py");

/// A site that counts the connections to it.
pub struct Watched {
    pub port: u16,
    connections: Arc<AtomicUsize>,
}

impl Watched {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, connections) = (listener.local_addr().unwrap().port(), Arc::new(AtomicUsize::new(0)));
        let counter = connections.clone();
        let listener = listener.tap_io(move |_| _ = counter.fetch_add(1, Ordering::SeqCst));
        tokio::spawn(axum::serve(listener, Router::new().fallback(async || "Inside")).into_future());
        Self { port, connections }
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

pub async fn world_with(program: &str, settings: Value) -> World {
    let mut world = World::stopped().await;
    world.daemon.env.insert("PATH", std::env::var_os("PATH").unwrap());
    world.daemon.env.insert("PRIVATE_NOTE", "for the gateway".into());
    world.home.set("browser.executable_path", program);
    world.home.set("browser.allow_private_urls", true);
    for (key, value) in settings.as_object().unwrap() {
        world.home.set(key, value.clone());
    }
    world.daemon.start().await;
    world
}

pub async fn result_for(world: &World, person: &Person, action: &str, arguments: Value) -> String {
    world.model.will_call("tool_call", json!({"name": format!("browser_{action}"), "arguments": arguments}));
    world.model.will_say("Done.");
    person.says("Go");
    person.hears("Done.").await;
    world.model.last_request().result()
}

/// The owner's call of `browser_<action>`.
pub struct Driver<'a>(pub &'a World, pub Person);

impl<'a> Driver<'a> {
    pub fn of(world: &'a World) -> Self {
        Self(world, world.telegram.dm(ADA))
    }

    pub async fn call(&self, action: &str, arguments: Value) -> String {
        result_for(self.0, &self.1, action, arguments).await
    }

    pub async fn open(&self, url: &str) -> String {
        self.call("navigate", json!({"url": url})).await
    }
}

async fn world(settings: Value) -> World {
    world_with(STAND_IN, settings).await
}

/// The stand-in makes a button of each line.
pub async fn site(lines: impl Into<String>) -> String {
    let lines = lines.into();
    serve(Router::new().fallback(async move || lines)).await
}

pub fn folders(world: &World) -> Vec<PathBuf> {
    let scopes = world.home.path("scopes").read_dir().into_iter().flatten();
    scopes.map(|scope| scope.unwrap().path().join("browser")).filter(|folder| folder.exists()).collect()
}

fn latest_start(world: &World) -> Value {
    serde_json::from_slice(&std::fs::read(folders(world)[0].join("started")).unwrap()).unwrap()
}

async fn ends(start: &Value) {
    let pid = Pid::from_raw(start["pid"].as_i64().unwrap() as i32).unwrap();
    eventually("the browser's end", async || test_kill_process(pid).err()).await;
}

#[tokio::test]
async fn one_browser_serves_a_scope_across_turns_and_reloads_until_the_gateway_dies() {
    let lines: String = (0..600).map(|number| format!("Choice {number}\n")).collect();
    let (site, mut world) = (site(lines).await, world(json!({})).await);
    let ada = Driver::of(&world);
    ada.1.asks("/browser").await.has("closed");
    ada.call("snapshot", json!({})).await.has("no page is open");
    assert!(folders(&world).is_empty());

    let page = ada.open(&site).await;
    page.has("Half an emoji").has(r#"button "Choice 0" [@e1]"#).has("offset").lacks("Choice 599");
    let start = latest_start(&world);
    start["variables"].to_string().lacks("PRIVATE_NOTE").lacks("TELEGRAM").lacks("PROXY");
    let flags = start["flags"].to_string();
    flags.has("--remote-debugging-pipe").lacks("--remote-debugging-port");
    assert_eq!(flags.mentions("--no-sandbox"), rustix::process::geteuid().is_root());

    ada.1.asks("/reload").await.has("reloaded");
    ada.call("snapshot", json!({"offset": 590})).await.has("Choice 599").lacks("Choice 589");
    ada.open(&site).await.lacks("[@e1]");
    ada.call("click", json!({"ref": "@e1"})).await.has("no such ref");
    ada.1.asks("/browser status").await.has("It is open");
    assert_eq!(latest_start(&world), start);

    drop(ada);
    world.daemon.kill().await;
    ends(&start).await;
}

#[tokio::test]
async fn a_browser_that_idles_hangs_or_crashes_is_closed_and_the_next_one_works() {
    let (site, world) = (site("Fine").await, world(json!({})).await);
    let ada = Driver::of(&world);
    ada.open(&format!("{site}/crash")).await.has("crashed");
    ada.open(&site).await.has("Fine");

    world.home.set("browser.command_timeout", 1);
    world.home.set("browser.inactivity_timeout", 1);
    ada.1.asks("/reload").await.has("reloaded");
    ada.open(&format!("{site}/hang")).await.has("did not finish within 1 s");
    ends(&latest_start(&world)).await;

    world.home.set("browser.command_timeout", 30);
    ada.1.asks("/reload").await.has("reloaded");
    ada.open(&site).await.has("Fine");
    ends(&latest_start(&world)).await;
    ada.call("back", json!({})).await.has("no page is open");
}

#[tokio::test]
async fn stop_ends_the_browser_during_a_call_and_between_calls() {
    let (site, world) = (site("Fine").await, world(json!({"browser.command_timeout": 600})).await);
    let ada = world.telegram.dm(ADA);
    let will_open = |url: String| {
        world.model.will_call("tool_call", json!({"name": "browser_navigate", "arguments": {"url": url}}));
    };
    will_open(format!("{site}/hang"));
    ada.says("Go");
    eventually("the hang", async || folders(&world).first()?.join("hanging").metadata().ok()).await;
    ada.asks("/stop").await.has("stopped");
    ends(&latest_start(&world)).await;

    will_open(site);
    let hold = world.model.will_hold(crate::harness::Reply::say("Never said"));
    ada.says("Again");
    hold.reached().await;
    ada.says("/stop");
    ends(&latest_start(&world)).await;
}

#[tokio::test]
async fn the_address_rules_hold_for_the_page_and_for_what_it_loads() {
    let (site, inner) = (site("Fine").await, Watched::start().await);
    let world = world(json!({"browser.allow_private_urls": false})).await;
    let ada = Driver::of(&world);
    ada.open(&format!("http://localhost:{}", inner.port)).await.has("loopback");
    for url in ["file:///nothing", "chrome://version", &format!("view-source:{site}"), "javascript:void(0)"] {
        ada.open(url).await.has("not a web address");
    }
    assert!(folders(&world).is_empty());

    world.home.set("browser.allow_private_urls", true);
    ada.1.asks("/reload").await.has("reloaded");
    let page = format!("{site}/load?{}", inner.port);
    ada.open(&page).await.has("Fine");
    assert_eq!(inner.connections(), 1);

    world.home.set("security.website_blocklist", json!({"enabled": true, "domains": ["localhost"]}));
    ada.1.asks("/reload").await.has("reloaded");
    ada.open(&page).await.has("Fine").has("Nothing was loaded from localhost").has("website_blocklist");
    assert_eq!(inner.connections(), 1);

    ada.open(&format!("{site}/away")).await.has("not shown").lacks("Fine");
    ada.call("console", json!({"expression": "document.body.innerText"})).await.has("not shown");
    ada.call("type", json!({"ref": "@e1", "text": crate::harness::telegram::TOKEN})).await.has("secret");
}

#[tokio::test]
async fn browsers_are_for_owners_and_each_scope_has_its_own_up_to_a_bound() {
    let settings = json!({"browser.max_running": 1, "telegram.require_mention": false});
    let (site, world) = (site("Fine").await, world(settings).await);
    let (ada, group, bob) =
        (Driver::of(&world), Driver(&world, world.telegram.group(ADA)), world.telegram.dm(BOB));
    result_for(&world, &bob, "navigate", json!({"url": site})).await.lacks("Fine");
    bob.asks("/browser").await.has("owner");
    assert!(folders(&world).is_empty());

    ada.open(&site).await.has("Fine");
    group.call("snapshot", json!({})).await.has("no page is open");
    group.open(&site).await.has("browser.max_running");
    ada.1.asks("/browser disconnect").await.has("closed");
    group.open(&site).await.has("Fine");
    assert_eq!(folders(&world).len(), 2);
}

#[tokio::test]
async fn what_is_missing_is_named() {
    let (world, nobody) = (world_with("/nowhere/chromium", json!({})).await, ClosedPort::new());
    let ada = world.telegram.dm(ADA);
    ada.asks("/browser").await.has("browser.executable_path");
    world.cli(&["tools", "list"]).await.success().has("browser.executable_path");
    let answer = ada.asks(&format!("/browser connect {}/?token=hush", nobody.origin())).await;
    answer.has("--remote-debugging-port").lacks("hush");
    ada.asks("/browser connect ftp://127.0.0.1").await.has("http or ws");
    ada.asks("/browser").await.has("no browser");
}

#[tokio::test]
async fn a_chromium_that_cannot_have_its_sandbox_is_explained() {
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/harness/chromium_without_sandbox.sh");
    let (site, world) = (site("Fine").await, world_with(program, json!({})).await);
    let refusal = Driver::of(&world).open(&site).await;
    refusal.has("user namespaces").has("RestrictNamespaces=no").has("/browser connect").lacks("--no-sandbox");
}

#[tokio::test]
async fn a_backup_holds_no_browser_profile() {
    let (site, world) = (site("Fine").await, world(json!({})).await);
    Driver::of(&world).open(&site).await.has("Fine");
    world.home.write("scopes/other/workspace/browser/notes.txt", "Kept");
    let file = world.home.path("backups/all.tar.gz");
    std::fs::create_dir_all(world.home.path("backups")).unwrap();

    world.cli(&["backup", "-o", file.to_str().unwrap()]).await.success();

    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(std::fs::File::open(file).unwrap()));
    let paths = archive.entries().unwrap().map(|entry| entry.unwrap().path().unwrap().into_owned());
    let names: String = paths.map(|path| format!("{}\n", path.display())).collect();
    assert!(folders(&world)[0].join("started").exists());
    names.has("workspace/browser/notes.txt").lacks("browser/started");
}
