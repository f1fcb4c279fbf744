//! The dashboard's routes for the operator.

use serde_json::{Value, json};

use crate::harness::{ADA, BOB, Browser, EVE, Fault, Reply, Words, World, eventually, model};

const BLOCKED: Fault = Fault::Error(403, "Forbidden: bot was blocked by the user");

#[tokio::test]
async fn the_overview_has_every_day_and_an_unknown_cost_is_null() {
    let world = World::start().await;
    let operator = world.browser().await;
    let usage =
        json!({"prompt_tokens": 100, "completion_tokens": 9, "prompt_tokens_details": {"cached_tokens": 80}});
    world.model.will(Reply::with_usage("Hello.", usage));
    world.telegram.dm(ADA).asks("Hi").await;

    let overview = operator.get("/api/overview?days=3").await.json();
    assert_eq!((&overview["health"], &overview["faults"]), (&json!("ok"), &json!([])));
    assert_eq!(overview["platforms"][0]["platform"], "telegram");
    let days = overview["days"].as_array().unwrap();
    assert_eq!((days.len(), &days[0]["calls"], &days[0]["cost_usd"]), (3, &json!(0), &json!(0.0)));
    let used = days.iter().find(|day| day["calls"] != 0).unwrap();
    assert_eq!((&used["cached_input_tokens"], &used["cost_usd"]), (&json!(80), &Value::Null));
    for path in ["overview?days=0", "outbox?limit=1001", "logs?level=loud", "people?offset=-1"] {
        operator.ask(&format!("GET /api/{path}"), Value::Null).await.is(400);
    }
    let stranger = Browser { cookie: String::new(), ..operator };
    for path in
        ["overview", "outbox", "people", "pairing", "scopes", "memory", "skills", "logs", "sessions/x/trails"]
    {
        stranger.get(&format!("/api/{path}")).await.is(401);
    }
}

#[tokio::test]
async fn a_trail_follows_a_message_until_it_is_parked_retried_and_sent() {
    let world = World::start().await;
    let (operator, ada) = (world.browser().await, world.telegram.dm(ADA));
    ada.chats("First").await;
    world.home.write("workspace/plan.txt", "the plan");
    world.model.will_call("read_file", json!({"path": "plan.txt"}));
    world.model.will_say("Here it is.");
    world.telegram.inject(BLOCKED.on("sendMessage").in_chat_of(&ada));
    // The excerpt would end inside the key.
    ada.says(&format!("{} {}", "x".repeat(293), model::KEY));
    let parked =
        async || Some(operator.get("/api/overview").await.json()).filter(|it| it["queues"]["parked"] == 2);
    eventually("the answer and the notice to be parked", parked).await["faults"].to_string().has("blocked");

    let trails =
        format!("/api/sessions/{}/trails?limit=1", world.sessions().await[0]["id"].as_str().unwrap());
    let page = operator.get(&trails).await.json();
    let trail = &page["data"][0];
    trail["text"].to_string().has("xxx").lacks(&model::KEY[..6]);
    assert!(trail["received_at"].is_string() && trail["ended_at"].is_string(), "{trail}");
    assert_eq!(
        (&trail["exit_reason"], &trail["tools"][0]["name"]),
        (&json!("answered"), &json!("read_file"))
    );
    trail["tools"][0]["result"].to_string().has("the plan");
    trail["deliveries"].to_string().has("parked").has("blocked");
    let older = operator.get(&format!("{trails}&before={}", page["next"])).await.json();
    assert_eq!((&older["data"][0]["text"], &older["next"]), (&json!("First"), &Value::Null));
    assert_eq!(older["data"][0]["deliveries"][0]["state"], "sent");
    operator.ask("GET /api/sessions/none/trails", Value::Null).await.is(404);

    let outbox = operator.get("/api/outbox").await.json();
    let (notice, answer) = (&outbox["data"][0]["id"], &outbox["data"][1]["id"]);
    assert_eq!(*answer, trail["deliveries"][0]["id"]);
    world.telegram.heal();
    operator.ask(&format!("POST /api/outbox/{notice}/drop"), Value::Null).await.is(200);
    operator.ask(&format!("POST /api/outbox/{notice}/retry"), Value::Null).await.is(404);
    operator.ask(&format!("POST /api/outbox/{answer}/retry"), Value::Null).await.is(200);
    ada.hears("Here it is.").await;
    let sent = async || {
        (operator.get(&trails).await.json()["data"][0]["deliveries"][0]["state"] == "sent").then_some(())
    };
    eventually("the trail to end in a send", sent).await;
}

#[tokio::test]
async fn strangers_are_allowed_or_denied_and_a_role_applies_at_once() {
    let world = World::start_with(json!({"telegram.unauthorized_dm_behavior": "pair"})).await;
    let (operator, eve) = (world.browser().await, world.telegram.dm(EVE));
    let knock = async || {
        eve.asks("Let me in").await.has("pairing code");
        json!({"platform": "telegram", "code": operator.get("/api/pairing").await.json()["data"][0]["code"]})
    };
    let denied = knock().await;
    assert_eq!(operator.get("/api/overview").await.json()["pairing_requests"], 1);
    operator.ask("POST /api/pairing/deny", denied.clone()).await.is(200);
    // More than the wrong codes that lock pairing.
    for _ in 0..6 {
        operator.ask("POST /api/pairing/allow", denied.clone()).await.is(404);
    }
    world.home.database().execute("DELETE FROM pairings", []).unwrap();
    operator.ask("POST /api/pairing/allow", knock().await).await.is(200).has("member");
    eve.hears("You are in").await;

    let role = format!("/api/people/telegram:{}/role", EVE.id);
    operator.ask(&format!("PUT {role}"), json!({"role": "guest"})).await.is(200);
    eve.asks("/whoami").await.has("guest");
    let found = operator.get("/api/people?q=EVE").await.json();
    assert_eq!((&found["total"], &found["data"][0]["role"]), (&json!(1), &json!("guest")));
    for body in [json!({}), json!({"role": "king"})] {
        operator.ask(&format!("PUT {role}"), body).await.is(400);
    }
    operator.ask("PUT /api/people/pigeon:7/role", json!({"role": "owner"})).await.is(400);
    operator.ask(&format!("PUT {role}"), json!({"role": null})).await.is(200);
    eve.asks("/whoami").await.has("member");
}

#[tokio::test]
async fn memory_stays_in_its_scope_and_a_removal_leaves_the_prompt() {
    let world = World::start().await;
    let (operator, bob) = (world.browser().await, world.telegram.dm(BOB));
    let scope = format!("person:telegram:{}", BOB.id);
    let note = |text: &str| json!({"scope": scope, "target": "user", "text": text});
    operator.ask("POST /api/memory", note("Keeps bees")).await.is(404);
    bob.chats("Hello").await;
    assert_eq!(operator.get("/api/scopes?offset=1").await.json()["data"][0]["scope"], scope);
    operator.ask("POST /api/memory", note("Keeps bees")).await.is(200);
    operator.ask("POST /api/memory", note(model::KEY)).await.is(400);
    operator.ask("POST /api/memory", note(&"long ".repeat(400))).await.is(409);
    assert_eq!(operator.get("/api/memory").await.json()["data"], json!([]));
    bob.asks("/new").await;
    bob.chats("Again").await;
    world.model.last_request().system().has("Keeps bees");

    let listed = operator.get(&format!("/api/memory?scope={scope}")).await.json();
    let entry = format!("/api/memory/{}", listed["data"][0]["id"].as_str().unwrap());
    operator.ask(&format!("DELETE {entry}"), Value::Null).await.is(404);
    operator.ask(&format!("DELETE {entry}?scope={scope}"), Value::Null).await.is(200);
    bob.chats("And now").await;
    world.model.last_request().system().lacks("Keeps bees");

    world.home.write("memories/MEMORY.md", format!("The key is {}", model::KEY));
    operator.get("/api/memory").await.json().to_string().has("The key is").lacks(model::KEY);
}

#[tokio::test]
async fn a_skill_is_read_and_switched() {
    let world = World::start().await;
    let operator = world.browser().await;
    world.home.write("skills/tea/SKILL.md", "---\nname: tea\ndescription: Brews tea\n---\nWarm the pot.\n");
    operator.get("/api/skills/tea").await.json()["text"].to_string().has("Warm the pot");
    for (enabled, state) in [(false, "disabled"), (true, "enabled")] {
        operator.ask("PUT /api/skills/tea", json!({"enabled": enabled})).await.is(200);
        let skills = operator.get("/api/skills").await.json();
        let tea = skills["data"].as_array().unwrap().iter().find(|skill| skill["name"] == "tea").unwrap();
        assert_eq!(tea["state"], state);
    }
    operator.ask("GET /api/skills/coffee", Value::Null).await.is(404);
    operator.ask("PUT /api/skills/coffee", json!({"enabled": false})).await.is(404);
}

#[tokio::test]
async fn the_log_is_filtered_masked_and_read_only_so_far_back() {
    let world = World::start().await;
    let operator = world.browser().await;
    let lines =
        format!("t WARN kettle one\nt INFO kettle two\nt ERROR Kettle {}\nt WARN stove\n", model::KEY);
    world.home.write("logs/gateway.log.1", lines);
    let levels = async |filter: &str| {
        let found = operator.get(&format!("/api/logs?q=kettle&{filter}")).await.json();
        found.to_string().lacks(model::KEY);
        found["data"].as_array().unwrap().iter().map(|line| line["level"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(levels("level=warning").await, ["warning", "error"]);
    assert_eq!(levels("limit=2").await, ["info", "error"]);

    world.home.write(
        "logs/gateway.log.2",
        format!("t INFO kettle beyond\n{}\nt INFO kettle near\n", " ".repeat(32 << 20)),
    );
    assert_eq!(levels("").await, ["info", "warning", "info", "error"]);
}
