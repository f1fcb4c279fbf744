//! Fills a home through the real binary, and keeps it under this version's name.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::{HOMES, PICTURE, RISKY, files_below, result_of, use_home};
use crate::harness::{ADA, BOB, EVE, Fault, Reply, User, Words, World, eventually, model, telegram};
use crate::webhooks;

/// Prompts and tool results name the home, so it is made at a path that tells nothing of the machine.
const PLACE: &str = "/tmp/petasos-kept-home";
const CAT: User = User { id: 7103, name: "Cat" };
const CONFIG: &str = "\
# The addresses come from the test's environment.
model:
  provider: custom
  default: scripted-model
  base_url: ${FAKE_MODEL_URL}
  api_key: ${FAKE_MODEL_KEY}
  price: {input: 1, output: 2}
timezone: Europe/Berlin
agent:
  max_turns: 40 # enough
session_reset:
  mode: none
memory:
  provider: holographic
  flush_min_turns: 0
budgets:
  per_person:
    daily_tokens: 1000000
streaming:
  enabled: false
display:
  tool_progress: off
dashboard:
  port: 0
platforms:
  telegram:
    unauthorized_dm_behavior: pair
    extra:
      base_url: ${FAKE_TELEGRAM_URL}
      base_file_url: ${FAKE_TELEGRAM_FILE_URL}
      poll_timeout: 1
  webhook:
    enabled: true
    extra:
      port: 0
";

#[tokio::test]
#[ignore = "writes tests/fixtures/homes/VERSION"]
async fn keep_a_home_of_this_version() {
    let (place, kept) = (Path::new(PLACE), Path::new(HOMES).join(env!("CARGO_PKG_VERSION")));
    assert!(!kept.exists(), "{} exists, and a released version's home is never made again", kept.display());
    fs::create_dir(place).expect("delete what an earlier run left there");
    let mut world = World::stopped().await;
    use_home(&mut world, place);
    let env = format!(
        "FAKE_MODEL_KEY={}\nTELEGRAM_BOT_TOKEN={}\nTELEGRAM_ALLOWED_USERS={},{}\nWEBHOOK_SECRET={}\n",
        model::KEY,
        telegram::TOKEN,
        ADA.id,
        BOB.id,
        webhooks::SECRET
    );
    fs::create_dir(place.join("scripts")).unwrap();
    for (name, text) in [
        ("config.yaml", CONFIG),
        (".env", &env),
        ("SOUL.md", "You are the head gardener.\n"),
        ("scripts/tank.sh", "echo full\n"),
    ] {
        fs::write(place.join(name), text).unwrap();
    }
    world.daemon.start().await;

    let_people_in(&world).await;
    teach(&world).await;
    talk_at_length(&world).await;
    set_up_errands(&world).await;
    world.cli(&["sessions", "search", "beans"]).await.success();
    leave_work_unfinished(&world).await;
    world.daemon.stop().await;

    // A backup has the database in one file, and no logs or caches.
    world.cli(&["backup", "-o", "saved"]).await.success();
    fs::remove_dir_all(place).unwrap();
    world.cli(&["restore", "saved"]).await.success();
    for file in
        files_below(place).into_iter().filter(|file| file.extension().is_none_or(|ending| ending != "lock"))
    {
        let copy = kept.join(file.strip_prefix(place).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, fs::read(file).unwrap()).unwrap();
    }
    fs::remove_dir_all(place).unwrap();
}

async fn let_people_in(world: &World) {
    world.telegram.dm(ADA).asks("/sethome").await;
    for user in [EVE, CAT] {
        let person = world.telegram.dm(user);
        person.asks("Let me in").await.has("pairing code");
        let requests = world.cli(&["pairing", "list", "--json"]).await.list();
        let code = requests.iter().find_map(|request| request["code"].as_str()).unwrap();
        world.cli(&["pairing", "approve", "telegram", code]).await.success();
        person.next().await;
    }
    world.cli(&["people", "link", "telegram:7102", "telegram:7103"]).await.success();
    world.cli(&["people", "role", "telegram:7666", "guest"]).await.success();
    world.telegram.dm(User { id: 7104, name: "Dan" }).asks("Me too").await.has("pairing code");
    world.telegram.group(BOB).says("Lunch is at noon");
    world.telegram.group(ADA).asks("@pbot when is lunch?").await;
}

async fn teach(world: &World) {
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    let skill = "---\nname: frost-check\ndescription: Checks for frost\n---\nRead the thermometer.\n";
    for (person, tool, arguments) in [
        (&ada, "memory", json!({"action": "add", "target": "user", "content": "Ada likes oolong"})),
        (&ada, "memory", json!({"action": "add", "target": "memory", "content": "The shed key is green"})),
        (&bob, "memory", json!({"action": "add", "target": "user", "content": "Bob cycles to work"})),
        (&bob, "write_file", json!({"path": "route.txt", "content": "Along the river.\n"})),
        (&ada, "fact_store", json!({"action": "add", "content": "The well is nine metres deep"})),
        (&ada, "skill_manage", json!({"action": "create", "name": "frost-check", "content": skill})),
    ] {
        result_of(world, person, tool, arguments).await.lacks("error");
    }
    ada.asks("/voice off").await;
    ada.asks("/new").await;
}

async fn talk_at_length(world: &World) {
    let ada = world.telegram.dm(ADA);
    ada.asks("/title Garden").await;
    for row in 0..6 {
        world.model.will_say("Noted.");
        ada.asks(&format!("Row {row} has beans. {}", "They grow well. ".repeat(200))).await.has("Noted.");
    }
    world.model.will_say("The rows are sown.");
    ada.asks("/compress").await.has("Compressed");

    result_of(world, &ada, "todo", json!({"todos": [{"id": "1", "content": "Buy twine"}]})).await;
    result_of(world, &ada, "terminal", json!({"command": "mkdir beds; echo Sow in May. > plan.txt"})).await;
    world.model.will_call("terminal", json!({"command": RISKY}));
    ada.presses(&ada.asks("Tidy up").await, "Always");
    ada.hears("echo: Tidy up").await;
    world.telegram.message(ADA, ada.place, world.telegram.media("photo", PICTURE, "The north bed"));
    ada.hears("The north bed").await;
    ada.chats("Forget this").await;
    ada.asks("/undo").await;
}

async fn set_up_errands(world: &World) {
    let ada = world.telegram.dm(ADA);
    let commands: [&[&str]; 7] = [
        &["cron", "create", "0 7 * * 1-5", "Look outside", "--name", "Weather", "--deliver", "telegram"],
        &["cron", "run", "Weather"],
        &["cron", "pause", "Weather"],
        &[
            "cron",
            "create",
            "every 1d",
            "--name",
            "Tank",
            "--script",
            "tank.sh",
            "--no-agent",
            "--deliver",
            "local",
        ],
        &["cron", "run", "Tank"],
        &["cron", "create", "2036-01-01T12:00:00Z", "--name", "Time capsule", "--reminder", "Dig it up"],
        &[
            "webhook",
            "subscribe",
            "gate",
            "--prompt",
            "{who} is at the gate",
            "--deliver",
            "telegram",
            "--secret",
            webhooks::SECRET,
        ],
    ];
    for command in commands {
        world.cli(command).await.success();
    }
    ada.hears("Look outside").await;
    let sender = webhooks::listener(world).await;
    assert_eq!(sender.post("gate", &[("X-GitHub-Delivery", "1")], r#"{"who": "A hen"}"#).await.0, 202);
    ada.hears("A hen is at the gate").await;
}

async fn leave_work_unfinished(world: &World) {
    let (ada, bob, eve) = (world.telegram.dm(ADA), world.telegram.dm(BOB), world.telegram.dm(EVE));
    let queue_has = async |queue: &str, count: u32| {
        eventually(queue, async || (world.status().await["queues"][queue] == count).then_some(())).await;
    };
    world.model.will_call("clarify", json!({"question": "Which city?", "choices": ["Lisbon", "Porto"]}));
    bob.asks("Book a hotel").await.has("Which city?");

    let topic = world.telegram.topic(ADA, 7);
    world
        .telegram
        .inject(Fault::Error(403, "Forbidden: not enough rights").on("sendMessage").in_chat_of(&topic));
    topic.says("@pbot Parked words");
    // The answer, and the notice about it.
    queue_has("parked", 2).await;

    world.telegram.inject(Fault::RateLimit(1).on("sendMessage").in_chat_of(&ada));
    world.model.will_say("The plan is attached.\nMEDIA:plan.txt");
    ada.says("Send me the plan");
    let is_refused = |call: &telegram::Call| call.params["text"] == "The plan is attached.";
    eventually("the refused send", async || world.telegram.calls("sendMessage").into_iter().find(is_refused))
        .await;

    let thinking = world.model.will_hold(Reply::say("Never heard."));
    eve.says("A cut turn");
    thinking.reached().await;
    eve.says("/queue A waiting letter");
    world.telegram.acknowledged().await;
}
