//! The `browser` toolset in a real Chromium, on pages served on loopback.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::Query;
use axum::response::{Html, Redirect};
use axum::routing::{MethodRouter, get, post};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::from_script;
use crate::browsing::{Driver, Watched, world_with};
use crate::harness::{ADA, ClosedPort, Words, World, eventually, serve};

const FORM: &str = r#"<!doctype html><meta charset=utf-8><title>Booking</title><h1>Book a table</h1><form method=post action=/book>
    <label>Name <input name=name value=old></label><label>Day <input type=date name=day></label>
    <label>Room <select name=room><option>Hall<option value=g>Garden</select></label>
    <label>Wish <textarea name=wish>none</textarea></label>
    <div style="height: 3000px"></div><label><input type=checkbox name=dog> Dog</label><button>Send</button></form>
    <img src=/plan.png alt="Floor plan"><script>console.warn("half", "😀"[0]); missing()</script>"#;

/// In which a page asks for `url`.
const WAYS: [&str; 6] = [
    "fetch(url, {mode: 'no-cors'})",
    "fetch('/go?' + new URLSearchParams({url}), {mode: 'no-cors'})",
    "new Promise((done) => Object.assign(new Image(), {src: url, onerror: done}))",
    "new Promise((onload) => document.body.append(Object.assign(document.createElement('iframe'), {src: url, onload})))",
    "new Promise((done) => { new WebSocket(url.replace('http', 'ws')).onclose = done })",
    "new Promise((done) => { new Worker(URL.createObjectURL(new Blob([\
        `fetch('${url}', {mode: 'no-cors'}).finally(() => postMessage(1))`]))).onmessage = done })",
];

async fn site_that_redirects() -> String {
    let go = async |Query(to): Query<Value>| Redirect::temporary(to["url"].as_str().unwrap());
    serve(Router::new().route("/", page("<p>Outside")).route("/go", get(go))).await
}

async fn world(settings: Value) -> World {
    world_with(&from_script("INTEROP_CHROMIUM"), settings).await
}

fn page(html: impl Into<String>) -> MethodRouter {
    let html = Html(html.into());
    get(async move || html)
}

#[track_caller]
fn ref_of(snapshot: &str, name: &str) -> String {
    let line = snapshot.lines().find(|line| line.contains(&format!("\"{name}\" [@")));
    let line = line.unwrap_or_else(|| panic!("no {name} in:\n{snapshot}"));
    line.split(['[', ']']).nth(1).unwrap().to_owned()
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_form_is_filled_in_and_sent() {
    let sent = Arc::new(Mutex::new(Vec::new()));
    let record = sent.clone();
    let book = async move |body: String| {
        record.lock().unwrap().push(body);
        ([("set-cookie", "guest=ada; Max-Age=600")], Html("<p>Thank you"))
    };
    let site = serve(Router::new().route("/", page(FORM)).route("/book", post(book))).await;
    let world = world(json!({"logging.level": "debug"})).await;
    let ada = Driver::of(&world);

    let form = ada.open(&site).await;
    println!("{form}");
    form.has("Title: Booking").has(r#"heading "Book a table""#);
    for (name, text) in [("Name", "Zoë \"潮\""), ("Day", "2030-01-31"), ("Room", "garden"), ("Wish", "")] {
        ada.call("type", json!({"ref": ref_of(&form, name), "text": text})).await.has("Filled in");
    }
    ada.call("type", json!({"ref": ref_of(&form, "Send"), "text": "x"})).await.has("not a field");
    ada.call("scroll", json!({"direction": "down"})).await.has("pixels").lacks("at 0 of");
    ada.call("click", json!({"ref": ref_of(&form, "Dog")})).await.has("[checked]");
    ada.call("get_images", json!({})).await.has("/plan.png").has("Floor plan");
    ada.call("console", json!({"clear": true})).await.has("warning: half").has("missing is not defined");
    ada.call("console", json!({})).await.has("empty");
    ada.call("click", json!({"ref": ref_of(&form, "Send")})).await.has("Thank you");
    assert_eq!(*sent.lock().unwrap(), ["name=Zo%C3%AB+%22%E6%BD%AE%22&day=2030-01-31&room=g&wish=&dog=on"]);

    let form = ada.call("back", json!({})).await;
    ada.call("type", json!({"ref": ref_of(&form, "Name"), "text": "Ada"})).await;
    ada.call("press", json!({"key": "Control+a"})).await;
    ada.call("press", json!({"key": "b"})).await;
    ada.call("press", json!({"key": "enter"})).await.has("Thank you");
    sent.lock().unwrap()[1].has("name=b&");

    world
        .model
        .will_call("tool_call", json!({"name": "browser_vision", "arguments": {"question": "What is it?"}}));
    world.model.will_say("A word of thanks.");
    world.model.will_say("Seen.");
    ada.1.asks("Look").await.has("Seen.");
    let seen = world.model.last_request().result();
    let path = seen.has("A word of thanks.").split("MEDIA:").nth(1).unwrap();
    assert!(std::fs::read(path).unwrap().starts_with(b"\x89PNG"));

    ada.1.asks("/browser disconnect").await.has("closed");
    ada.open(&site).await;
    ada.call("console", json!({"expression": "document.cookie"})).await.has("guest=ada");
    let log = world.daemon.log();
    let asked: Vec<&str> = log.lines().filter(|line| line.contains("the browser asks for")).collect();
    assert!(!asked.is_empty() && asked.iter().all(|line| line.contains("\"127.0.0.1\"")), "{asked:#?}");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn dialogs_tabs_frames_downloads_and_a_hung_page() {
    let inner = "<input aria-label=Card><button onclick=\"this.innerText='Paid '+this.previousSibling.value\">Pay</button>";
    let other = serve(Router::new().route("/", page(inner))).await.replace("127.0.0.1", "localhost");
    let outer = format!(
        r#"<button onclick="this.innerText = 'Erase ' + confirm('Really?')">Erase</button>
        <a href=/second target=_blank>More</a> <a href=/file>Bill</a> <button onclick="for(;;);">Spin</button>
        <iframe srcdoc="<button onclick='this.innerText=1+1'>Near</button>"></iframe>
        <div style="height: 2000px"></div><iframe style="margin-left: 300px" src={other}></iframe>"#
    );
    let file = get(async || ([("content-disposition", "attachment; filename=bill.txt")], "12 coins"));
    let site =
        Router::new().route("/", page(outer)).route("/second", page("<p>Second tab")).route("/file", file);
    let (site, world) = (serve(site).await, world(json!({"browser.command_timeout": 15})).await);
    let ada = Driver::of(&world);

    let first = ada.open(&site).await;
    let click = async |name: &str| ada.call("click", json!({"ref": ref_of(&first, name)})).await;
    click("Erase").await.has("dismissed").has("Really?").has("Erase false");
    ada.call("click", json!({"ref": ref_of(&first, "Erase"), "accept_dialog": true})).await.has("Erase true");
    click("Near").await.has("button \"2\"");
    ada.call("type", json!({"ref": ref_of(&first, "Card"), "text": "42"})).await;
    click("Pay").await.has("Paid 42");
    click("Bill").await.has("Downloaded to");
    assert_eq!(world.home.read("workspace/attachments/bill.txt"), "12 coins");
    click("More").await.has("new tab").has("Second tab");

    let again = ada.call("back", json!({})).await;
    ada.call("click", json!({"ref": ref_of(&again, "Spin")})).await.has("did not finish");
    ada.open(&site).await.has("Erase");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn nothing_that_a_page_loads_gets_round_the_address_rules() {
    let site = site_that_redirects().await;
    let world = world(json!({})).await;
    let ada = Driver::of(&world);
    let run = async |script: String| ada.call("console", json!({"expression": script})).await;

    // The first round shows that each way does reach a server.
    for blocked in [false, true] {
        world.home.set("security.website_blocklist", json!({"enabled": blocked, "domains": ["localhost"]}));
        ada.1.asks("/reload").await.has("reloaded");
        ada.open(&site).await.has("Outside");
        for way in WAYS {
            let inner = Watched::start().await;
            let url = format!("http://localhost:{}/", inner.port);
            let result = run(format!("((url) => {way})('{url}').then(() => 1, () => 0)")).await;
            assert_eq!(inner.connections() == 0, blocked, "{way}: {result}");
            assert_eq!(result.mentions("website_blocklist"), blocked, "{way}: {result}");
        }
    }

    let udp = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    udp.set_nonblocking(true).unwrap();
    let address = udp.local_addr().unwrap();
    run(format!(
        "new Promise((done) => {{ const peer = new RTCPeerConnection({{iceServers: [{{urls: 'stun:{address}'}}]}});
         peer.onicecandidate = (it) => it.candidate || done('gathered');
         peer.createDataChannel('a'); peer.setLocalDescription() }})"
    ))
    .await
    .has("gathered");
    run(format!("new WebTransport('https://{address}').ready.catch(() => 'failed')")).await.has("failed");
    assert!(udp.recv(&mut [0; 2000]).is_err());

    world.home.write("note.txt", "Private words");
    let file = format!("file://{}", world.home.path("note.txt").display());
    for url in [file.as_str(), "chrome://version", &format!("view-source:{site}")] {
        run(format!("open('{url}'), location = '{url}'")).await;
        ada.call("snapshot", json!({})).await.lacks("Private words").lacks("Command Line").lacks("<p>");
        ada.open(&site).await.has("Outside");
    }
    run(format!("fetch('{file}').then((it) => it.text())")).await.has("Failed to fetch");
}

/// A browser that can reach only loopback, and the command that attaches to it.
async fn running(profile: &TempDir, nobody: &ClosedPort) -> (tokio::process::Child, String) {
    let theirs = tokio::process::Command::new(from_script("INTEROP_CHROMIUM"))
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"])
        .args(["--disable-background-networking", "--disable-component-update", "--remote-debugging-port=0"])
        .arg(format!("--proxy-server={}", nobody.origin()))
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
        .arg("about:blank")
        .env("HOME", profile.path())
        .stderr(std::process::Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let port = eventually("its port", async || {
        std::fs::read_to_string(profile.path().join("DevToolsActivePort"))
            .ok()?
            .lines()
            .next()
            .map(str::to_owned)
    })
    .await;
    (theirs, format!("/browser connect 127.0.0.1:{port}"))
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_requests_of_an_attached_browser_are_checked() {
    let (profile, nobody) = (tempfile::tempdir().unwrap(), ClosedPort::new());
    let (_theirs, connect) = running(&profile, &nobody).await;
    // It may connect ahead of a request, so requests are counted.
    let visits = Arc::new(AtomicUsize::new(0));
    let counter = visits.clone();
    let count = async move || counter.fetch_add(1, Ordering::SeqCst).to_string();
    let inner = serve(Router::new().fallback(count)).await.replace("127.0.0.1", "localhost");
    let (site, world) =
        (site_that_redirects().await, world(json!({"browser.allow_private_urls": false})).await);
    let ada = Driver::of(&world);
    let run = async |way: &str| {
        let script = format!("((url) => {way})('{inner}/').then(() => 1, () => 0)");
        (ada.call("console", json!({"expression": script})).await, visits.swap(0, Ordering::SeqCst))
    };

    ada.1.asks(&connect).await.has("It is open");
    let (result, arrived) = run(WAYS[0]).await;
    assert!(result.mentions("loopback") && arrived == 0, "{result}");

    world.home.set("browser.allow_private_urls", true);
    for blocked in [false, true] {
        world.home.set("security.website_blocklist", json!({"enabled": blocked, "domains": ["localhost"]}));
        ada.1.asks("/reload").await.has("reloaded");
        ada.open(&site).await.has("Outside");
        for way in WAYS.iter().filter(|way| !way.contains("WebSocket")) {
            let (result, arrived) = run(way).await;
            assert_eq!(arrived == 0, blocked, "{way}: {result}");
            assert_eq!(result.mentions("website_blocklist"), blocked, "{way}: {result}");
        }
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn attaching_brings_the_tools_without_a_reload() {
    let (profile, nobody) = (tempfile::tempdir().unwrap(), ClosedPort::new());
    let (_theirs, connect) = running(&profile, &nobody).await;
    let world = world_with("/nowhere/chromium", json!({"platform_toolsets.telegram": ["browser"]})).await;
    let ada = world.telegram.dm(ADA);
    for (command, offered) in [("/browser", false), (connect.as_str(), true), ("/browser disconnect", false)]
    {
        ada.asks(command).await;
        ada.chats("Hello").await;
        assert_eq!(
            world.model.last_request().body["tools"].to_string().mentions("browser_navigate"),
            offered
        );
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_running_browser_is_attached_to_and_left_running() {
    let (profile, nobody) = (tempfile::tempdir().unwrap(), ClosedPort::new());
    let (mut theirs, connect) = running(&profile, &nobody).await;
    let site = serve(Router::new().route("/", page("<p>Hello"))).await;
    let world = world_with("/nowhere/chromium", json!({"telegram.require_mention": false})).await;
    let (ada, group) = (Driver::of(&world), Driver(&world, world.telegram.group(ADA)));
    let cookies = json!({"expression": "'Cookies: ' + document.cookie"});

    ada.1.asks(&connect).await.has("It is open").has("WebSocket");
    ada.open(&site).await.has("Hello");
    ada.call("console", json!({"expression": "document.cookie = 'login=ada'"})).await;
    group.1.asks(&connect).await.has("It is open");
    group.open(&site).await.has("Hello");
    group.call("console", cookies.clone()).await.has("Cookies:").lacks("login");

    ada.1.asks("/browser disconnect").await.has("no browser");
    assert!(theirs.try_wait().unwrap().is_none());
    ada.1.asks(&connect).await.has("It is open");
    ada.open(&site).await.has("Hello");
    ada.call("console", cookies).await.has("login=ada");
}
