//! The dashboard's guards, its settings, and the first run.

use std::os::unix::fs::PermissionsExt;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use ring::hmac;
use serde_json::{Value, json};

use crate::harness::{ADA, Browser, EVE, Words, World, eventually, model, telegram};

#[tokio::test]
async fn only_the_link_logs_in_and_a_reset_ends_that() {
    let mut world = World::start().await;
    let browser = world.browser().await;
    let with = |cookie: &str| Browser { cookie: cookie.to_owned(), ..browser.clone() };
    let (name, ticket) = browser.cookie.split_once('=').unwrap();
    let signed = |expiry: u64| {
        let key = hmac::Key::new(hmac::HMAC_SHA256, browser.token.as_bytes());
        format!(
            "{name}={expiry}.{}",
            hex::encode(hmac::sign(&key, format!("log-in until {expiry}").as_bytes()))
        )
    };
    with(&signed(1 << 40)).get("/api/login").await.is(200);
    for cookie in [String::new(), format!("{name}={}", browser.token), format!("{name}=9{ticket}"), signed(1)]
    {
        for path in ["/api/login", "/api/settings", "/api/setup", "/api/sessions", "/v1/models"] {
            with(&cookie).get(path).await.is(401).has("petasos dashboard");
        }
    }
    with(&format!("theme=été; {}", browser.cookie)).get("/api/settings").await.is(200);
    let login = with("").ask("POST /api/login", json!({"token": browser.token})).await;
    login
        .head
        .has("HttpOnly; SameSite=Strict")
        .has("default-src 'none'")
        .lacks("unsafe-")
        .lacks(&browser.token);
    browser.ask("DELETE /api/login", Value::Null).await.head.has("Max-Age=0");
    assert_eq!(world.home.path("dashboard.token").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    world.daemon.log().lacks("#token");

    let reset = world.cli(&["dashboard", "--reset"]).await;
    reset.stderr.has("ssh -L");
    let token = world.home.read("dashboard.token");
    world.model.will_call("read_file", json!({"path": world.home.path("dashboard.token")}));
    world.model.will_say(&format!("It is {token}"));
    world.telegram.dm(ADA).asks("The token?").await.has("It is").lacks(token.trim());
    world.model.last_request().result().lacks(token.trim()).lacks("masked");
    browser.get("/api/settings").await.is(401);
    browser.ask("POST /api/login", json!({"token": browser.token})).await.is(401);

    let cookie = Browser::open(&reset.stdout).await.cookie;
    world.daemon.restart().await;
    let browser = Browser { cookie, ..world.browser().await };
    browser.get("/api/login").await.is(200);

    world.home.write("dashboard.token", "\n");
    let tries = (0..12).map(|_| browser.ask("POST /api/login", json!({"token": ""})));
    let statuses: Vec<u16> =
        tries.collect::<FuturesUnordered<_>>().map(|answer| answer.status).collect().await;
    assert!(
        statuses.contains(&429) && statuses.iter().all(|status| [401, 429].contains(status)),
        "{statuses:?}"
    );
}

#[tokio::test]
async fn every_file_of_the_pages_is_served_under_the_policy() {
    let world = World::start().await;
    let visitor = Browser { cookie: String::new(), ..world.browser().await };
    let page = visitor.get("/").await;
    page.head.has("text/html").has("script-src 'self';");
    page.is(200).has("/assets/app.js");
    for entry in
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/serve/dashboard/assets")).unwrap()
    {
        let entry = entry.unwrap();
        let served = visitor.get(&format!("/assets/{}", entry.file_name().display())).await.is(200);
        assert_eq!(served, std::fs::read_to_string(entry.path()).unwrap());
    }
    visitor.get("/assets/../token.rs").await.is(404);
    visitor.ask_with("GET /", "Host: agent.example", Value::Null).await.is(403);
}

#[tokio::test]
async fn a_port_that_another_program_holds_gets_no_link() {
    let mut world = World::stopped().await;
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    world.home.set("dashboard.port", taken.local_addr().unwrap().port());
    world.daemon.start().await;
    world.cli(&["dashboard"]).await.exits(1).has("dashboard.port").lacks("#token");
}

#[tokio::test]
async fn foreign_hosts_and_origins_are_refused_even_with_the_cookie() {
    let world = World::start().await;
    let browser = world.browser().await;
    let ask = async |headers: &str| browser.ask_with("GET /api/settings", headers, Value::Null).await.status;
    let proxied = "Host: agent.example\r\nOrigin: https://agent.example";
    for headers in [
        proxied,
        "Accept: */*",
        "Host: localhost.example",
        "Host: localhost:1\r\nOrigin: http://localhost:2",
        "Host: localhost:1\r\nOrigin: null",
        "Host: localhost:1\r\nSec-Fetch-Site: same-site",
    ] {
        assert_eq!(ask(headers).await, 403, "{headers}");
    }
    assert_eq!(ask("Host: localhost:1\r\nOrigin: http://localhost:1").await, 200);
    browser.ask_with("GET /health", proxied, Value::Null).await.is(200);

    browser
        .ask("PUT /api/settings/dashboard.public_url", json!({"value": "https://agent.example"}))
        .await
        .is(200);
    assert_eq!(ask(proxied).await, 200);
    assert_eq!(ask("Host: agent.example\r\nOrigin: http://agent.example").await, 403);
    browser.ask_with("POST /api/login", proxied, json!({"token": browser.token})).await.head.has("; Secure");
    world.cli(&["dashboard"]).await.success().has("https://agent.example/#token=");
}

#[tokio::test]
async fn a_setting_is_checked_saved_and_applied_and_no_secret_comes_back() {
    let world = World::start().await;
    world.home.append("config.yaml", "# Mine\n");
    let browser = world.browser().await;
    let put = async |key: &str, value: &str| {
        browser.ask(&format!("PUT /api/settings/{key}"), json!({"value": value})).await
    };

    let before = world.home.read("config.yaml");
    put("agent.max_turns", "apple").await.is(400).has("agent.max_turns");
    put("agent.max_trns", "4").await.is(400).has("max_turns");
    put("agent..x", "4").await.is(400);
    put("model.api_key", "[masked-secret]").await.is(400);
    assert_eq!(world.home.read("config.yaml"), before);

    put("agent.system_prompt", "Speak like a pirate.").await.is(200).has("reloaded");
    put("OPENROUTER_API_KEY", "short").await.is(200).lacks("short");
    world.telegram.dm(ADA).chats("Hello").await;
    world.model.last_request().system().has("pirate");
    let listed = browser.get("/api/settings").await.json();
    listed.to_string().has("pirate").lacks(model::KEY).lacks(telegram::TOKEN).lacks("\"short\"");
    let secret =
        json!({"key": "TELEGRAM_BOT_TOKEN", "file": ".env", "secret": true, "set": true, "value": null});
    assert!(listed["settings"].as_array().unwrap().contains(&secret), "{listed}");

    browser.ask("DELETE /api/settings/agent.system_prompt", Value::Null).await.is(200);
    browser.ask("DELETE /api/settings/agent.system_prompt", Value::Null).await.is(404);
    world.home.read("config.yaml").has("# Mine").lacks("pirate");
}

#[tokio::test]
async fn the_first_run_leads_from_one_link_to_a_working_bot() {
    let mut world = World::stopped().await;
    world.home.set("model", Value::Null);
    std::fs::remove_file(world.home.path(".env")).unwrap();
    world.daemon.spawn(&["gateway", "run"]);
    world.daemon.logs("ssh -L").await;
    let browser = Browser::open(&world.daemon.log()).await;
    assert_eq!(browser.get("/api/setup").await.json()["model"], Value::Null);

    let choice =
        |key: &str| json!({"provider": world.model.base_url(), "api_key": key, "model": model::NAME});
    for route in ["POST /api/setup/models", "POST /api/setup/model"] {
        browser.ask(route, choice("the-wrong-key")).await.is(400).has("API key").lacks("the-wrong-key");
        assert!(!world.home.path(".env").exists());
        browser.ask(route, choice(model::KEY)).await.is(200).has(model::NAME);
    }
    browser.get("/api/setup").await.json()["model"].to_string().has(model::NAME);

    let bot = |token: &str| json!({"platform": "telegram", "credentials": {"TELEGRAM_BOT_TOKEN": token}});
    browser.ask("POST /api/setup/bot", bot("1:made-up-token")).await.is(400).has("refused").lacks("made-up");
    let waiting = browser.ask("POST /api/setup/bot", bot(telegram::TOKEN)).await.json();
    let (ada, eve) = (world.telegram.dm(ADA), world.telegram.dm(EVE));
    let shows = async |words: &str| {
        eventually(words, async || browser.get("/api/setup/owner").await.body.mentions(words).then_some(()))
            .await
    };
    eve.says("/start");
    shows("Eve (telegram:7666) wrote").await;
    world.cli(&["gateway", "reload"]).await.success();
    ada.says(&format!("/start {}", waiting["code"].as_str().unwrap()));
    ada.hears("You are my owner").await;
    shows("Ada (telegram:7101) is the owner").await;
    ada.asks("/whoami").await.has("owner role");

    assert_eq!(browser.ask("POST /api/setup/bot", bot("")).await.json()["state"], "done");
    world.cli(&["logs"]).await.success().has("starts in").lacks("#token").lacks(&browser.token);
    world.daemon.log().lacks(model::KEY).lacks(telegram::TOKEN);
}
