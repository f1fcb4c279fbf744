//! The record of spending, and the budgets.

use serde_json::{Value, json};

use crate::harness::{ADA, BOB, Reply, Words, World, eventually};

/// A scripted call is 100 tokens in and 10 out, so it costs 12 cents.
fn price() -> Value {
    json!({"input": 1000, "output": 2000, "cached_input": 100})
}

async fn report(world: &World) -> Value {
    serde_json::from_str(&world.cli(&["usage", "--json"]).await.success()).unwrap()
}

#[tokio::test]
async fn each_person_sees_their_own_spending_and_an_owner_in_private_sees_all() {
    let world = World::start_with(json!({"model.price": price(), "model.context_length": 50_000})).await;
    let (ada, bob, ada_in_group) =
        (world.telegram.dm(ADA), world.telegram.dm(BOB), world.telegram.group(ADA));
    let usage = json!({"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 800}});
    world.model.will(Reply::with_usage("Hello.", usage));
    ada.asks("Hi").await;
    bob.chats("Hi").await;

    ada.asks("/usage").await.has("1000 of 50000").has("80% from the cache").has("$0.30").has("$0.42");
    ada.asks("/status").await.has("$0.42");
    ada.asks("/insights 7").await.has("1,100 tokens in").has("telegram:7102");
    bob.asks("/insights").await.has("$0.12").lacks("7101").lacks("$0.42");
    bob.asks("/status").await.has("$0.12");
    bob.asks("/insights soon").await.has("number of days");
    ada_in_group.asks("/insights@pbot").await.has("0 calls").lacks("7102");

    let report = report(&world).await;
    assert_eq!(
        (&report["total"]["calls"], &report["total"]["cached_input_tokens"]),
        (&json!(2), &json!(800))
    );
    assert_eq!(report["by_chat"][1]["name"], "telegram:7102");
    world.cli(&["usage", "--by", "person"]).await.success().has("telegram:7101").has("$0.42");

    let long_ago =
        "INSERT INTO usage (scope, speaker, session_id, model, input, cached_input, output, usd, day, at)
                    VALUES ('owner', '', '', '', 100, 0, 10, 0.5, '2020-01-01', 0)";
    world.home.database().execute(long_ago, []).unwrap();
    world
        .cli(&["status"])
        .await
        .success()
        .has("Month     1,120 tokens, cost $0.42")
        .has("In all    1,230 tokens, cost $0.92");
    assert_eq!(world.status().await["spend"]["today"]["cost_usd"], 0.42);
    world.daemon.get("/metrics").await.1.has("cost_usd_total 0.9").has("{price=\"known\"} 3");
}

#[tokio::test]
async fn an_unknown_price_is_unknown_and_a_dollar_budget_says_so() {
    let world = World::start_with(json!({"budgets.total.daily_usd": 5})).await;
    let ada = world.telegram.dm(ADA);
    ada.chats("Hi").await;

    world.daemon.log().has("budgets.total.daily_usd").has("price is unknown");
    ada.asks("/insights").await.has("cost unknown").lacks("$0");
    assert_eq!(report(&world).await["total"]["cost_usd"], Value::Null);
    world.cli(&["status"]).await.success().has("110 tokens, cost unknown").lacks("$0");
    assert_eq!(world.status().await["spend"]["total"].get("cost_usd"), Some(&Value::Null));
    world.daemon.get("/metrics").await.1.has("{price=\"unknown\"} 1").lacks("\npetasos_cost_usd_total");
    ada.asks("/model another-model").await.has("budgets in dollars do not count");
}

#[tokio::test]
async fn a_budget_stops_one_person_until_it_resets_and_the_owner_is_told_once() {
    let mut world =
        World::start_with(json!({"budgets.per_person.daily_tokens": "200", "timezone": "UTC"})).await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    ada.chats("Hi").await;
    bob.chats("One").await;
    bob.chats("Two").await;

    bob.asks("Three").await.has("budgets.per_person.daily_tokens").has("resets on").has("00:00 UTC");
    ada.hears("Bob").await.has("200 tokens");
    bob.asks("/compress").await.has("budget is used up");
    world.daemon.restart().await;
    bob.asks("/retry").await.has("resets");
    bob.asks("/usage").await.has("220 tokens of 200");
    ada.chats("Nothing more came").await;
    assert_eq!(world.model.calls(), 4);
    assert!(world.exit_reasons().await.contains(&"over_budget".to_owned()));

    world.home.database().execute("UPDATE daily_spend SET day = date(day, '-1 day')", []).unwrap();
    bob.asks("/retry").await.has("echo: Three");
}

#[tokio::test]
async fn dollar_budgets_bind_a_chat_and_the_whole_home_in_the_middle_of_a_turn() {
    let budgets = json!({"per_chat": {"daily_usd": 0.24}, "total": {"monthly_usd": 0.36}});
    let world = World::start_with(json!({"model.price": price(), "budgets": budgets})).await;
    let (ada, bob) = (world.telegram.dm(ADA), world.telegram.dm(BOB));
    world.model.otherwise(|_| Reply::call("todo", json!({})));

    ada.asks("Go").await.has("per_chat.daily_usd");
    assert_eq!(world.model.calls(), 2);
    bob.asks("Go").await.has("this month's").has("total.monthly_usd").lacks("$");
    assert_eq!(world.model.calls(), 3);
    ada.hears("$0.36").await;
    bob.asks("/usage").await.has("per_chat").lacks("budgets.total");
}

#[tokio::test]
async fn a_server_that_reports_no_usage_still_meets_the_budget() {
    let world = World::start_with(json!({"budgets.total.daily_tokens": 100})).await;
    let ada = world.telegram.dm(ADA);
    world.model.will(Reply::with_usage("Hello.", Value::Null));

    ada.asks("Hi").await.has("Hello.");

    ada.asks("Again").await.has("used up");
    ada.asks("/usage").await.has("1 estimated");
}

#[tokio::test]
async fn a_job_that_repeats_itself_stops_at_its_budget_and_its_owner_hears_once() {
    let world = World::start_with(json!({"budgets.per_job.daily_tokens": 300})).await;
    let ada = world.telegram.dm(ADA);
    ada.chats("Hi").await;
    let create = ["cron", "create", "every 1d", "Try", "--name", "Loop", "--deliver", "telegram:7101"];
    world.cli(&create).await.success();
    world.model.otherwise(|_| Reply::call("read_file", json!({"path": "missing"})));

    for runs in 1..=3 {
        world.cli(&["cron", "run", "Loop"]).await;
        let stopped =
            async || world.exit_reasons().await.iter().filter(|reason| *reason == "over_budget").count();
        eventually("the run's end", async || (stopped().await == runs).then_some(())).await;
    }

    ada.hears("per_job.daily_tokens").await;
    assert_eq!(world.model.calls(), 1 + 3);
    world.model.will_say("Chats have no job.");
    ada.asks("And me?").await.has("no job");
    assert_eq!(report(&world).await["by_job"][0]["calls"], 3);
}

#[tokio::test]
async fn a_job_without_a_budget_stops_at_the_repeat_and_step_limits_and_its_owner_hears_once() {
    for (steps, reason) in [(50, "loop_guard"), (2, "out_of_steps")] {
        let world = World::start_with(json!({"agent.max_turns": steps})).await;
        let ada = world.telegram.dm(ADA);
        ada.chats("Hi").await;
        let create = ["cron", "create", "every 1d", "Try", "--name", "Loop", "--deliver", "telegram:7101"];
        world.cli(&create).await.success();
        world.model.otherwise(|_| Reply::call("read_file", json!({"path": "missing"})));

        for _ in 0..2 {
            world.cli(&["cron", "run", "Loop"]).await.exits(1);
        }

        assert_eq!(world.exit_reasons().await, [reason, reason, "answered"]);
        assert!(world.model.calls() <= 21);
        ada.hears("Loop").await;
        world.model.will_say("Nothing more came.");
        ada.asks("And me?").await.has("Nothing more came.");
    }
}

#[tokio::test]
async fn a_budget_that_makes_no_sense_is_refused() {
    let world = World::stopped().await;
    for (key, value) in
        [("daily_usd", json!(-1)), ("daily_usd", json!("plenty")), ("daily_tokens", json!(1.5))]
    {
        world.home.set("budgets", json!({"total": {key: value}}));
        world.cli(&["usage"]).await.exits(78).has(&format!("budgets.total.{key}"));
    }
}

/// An answer that the server counts, and then fails.
fn billed_failure() -> Reply {
    Reply::say("Half").finish_reason("error")
}

#[tokio::test]
async fn failed_attempts_and_cache_writes_are_paid_for() {
    let price = json!({"input": 1000, "output": 2000, "cache_write": 1250});
    let world = World::start_with(json!({"model.price": price})).await;
    let ada = world.telegram.dm(ADA);
    let usage = json!({"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cache_write_tokens": 800}});
    world.model.will(billed_failure());
    world.model.will(Reply::error(503, "Overloaded"));
    world.model.will(Reply::with_usage("Hello.", usage));

    ada.asks("Hi").await.has("Hello.");
    ada.asks("/usage").await.has("2 calls,").has("$1.34");

    world.model.will(Reply::say("Half").cut());
    ada.chats("Again").await;
    ada.asks("/usage").await.has("4 calls (1 estimated)");

    let filtered = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "content_filter"}]});
    world.model.will(Reply::Raw(vec![format!("data: {filtered}\n\ndata: [DONE]\n\n").into_bytes()]));
    ada.asks("Something else").await.has("content filter");
    ada.asks("/usage").await.has("5 calls (2 estimated)");
}

#[tokio::test]
async fn what_was_spent_while_the_clock_was_far_ahead_uses_up_no_budget() {
    let world = World::start_with(json!({"budgets.total.daily_tokens": 100})).await;
    let ada = world.telegram.dm(ADA);
    ada.chats("Hi").await;

    world.home.database().execute("UPDATE daily_spend SET day = '2999-01-01'", []).unwrap();

    ada.chats("Again").await;
    ada.asks("Once more").await.has("used up");
}

#[tokio::test]
async fn a_budget_stops_retries_and_a_turn_that_is_handed_up() {
    let routing = json!({"enabled": true, "cheap_model": {"model": "cheap"}});
    let world =
        World::start_with(json!({"budgets.per_person.daily_tokens": 100, "smart_model_routing": routing}))
            .await;

    world.model.will(billed_failure());
    world.telegram.dm(ADA).asks("See www.example.org").await.has("used up");
    world.model.will_say("[HAND_UP]");
    world.telegram.dm(BOB).asks("Prove it").await.has("used up");

    assert_eq!(world.model.calls(), 2);
}

#[tokio::test]
async fn a_stopped_call_is_billed_to_the_model_that_had_it() {
    let world = World::start_with(json!({"fallback_model": {"model": "spare"}})).await;
    let ada = world.telegram.dm(ADA);
    world.model.will(Reply::error(404, "No such model"));
    let held = world.model.will_hold(Reply::say("Never."));
    ada.says("Hi");
    held.reached().await;

    ada.asks("/stop").await;

    let billed = async || report(&world).await["by_model"].get(0).cloned();
    assert_eq!(eventually("the bill", billed).await["name"], "spare");
}
