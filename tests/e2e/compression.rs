//! Conversations that outgrow the window.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::harness::{ADA, BOB, Person, Reply, Request, Words, World, eventually};

const SUMMARY: &str = "Goal: the gist of it";

fn asks_for_summary(request: &Request) -> bool {
    request.system().mentions("You write the summary")
}

fn summaries(world: &World) -> Vec<Request> {
    world.model.requests().into_iter().filter(asks_for_summary).collect()
}

/// As the scripted model counts.
fn tokens(request: &Request) -> usize {
    request.as_ref().len() / 4
}

fn obliging(request: &Request) -> Reply {
    Reply::say(if asks_for_summary(request) { SUMMARY } else { "Noted." })
}

fn overflow(window: usize) -> Reply {
    Reply::error(400, &format!("This model's maximum context length is {window} tokens."))
}

fn long(name: impl std::fmt::Display) -> String {
    format!("Part {name}. {}", "Some more words. ".repeat(200).trim_end())
}

async fn world_with(settings: Value) -> World {
    let world = World::start_with(settings).await;
    world.model.otherwise(obliging);
    world
}

async fn talk(person: &Person, turns: usize) {
    for turn in 0..turns {
        person.asks(&long(turn)).await.has("Noted.");
    }
}

#[tokio::test]
async fn compress_goes_on_in_a_numbered_child_and_keeps_the_original() {
    let world = world_with(json!({})).await;
    let ada = world.telegram.dm(ADA);
    ada.asks("/compress").await.has("too short");
    ada.asks("/title Round #7").await;
    talk(&ada, 6).await;

    ada.asks("/compress the numbers").await.has("Compressed");

    let request = world.model.last_request();
    request.has("Part 0.").has("topic: the numbers").has("Key Decisions").lacks("Part 5.");
    let sessions = world.sessions().await;
    let (child, parent) = (&sessions[0], &sessions[1]);
    assert_eq!((&child["title"], &child["parent_session_id"]), (&json!("Round #7 #2"), &parent["id"]));
    assert_eq!(parent["messages"].as_array().unwrap().len(), 12);

    talk(&ada, 3).await;
    world.model.last_request().has(SUMMARY).has("Part 5.");
    ada.asks("/compact").await.has("Compressed");
    world.model.last_request().has(&format!("<previous_summary>\\n{SUMMARY}"));
    assert_eq!(ada.asks("/sessions").await.has("Round #7 #3").text.matches("Round").count(), 1);
    ada.asks("/usage").await.has("This conversation: 11 calls");

    ada.asks("/retry").await.has("Noted.");
    assert_eq!(world.model.last_request().said().pop().unwrap(), long(2));
    ada.asks("/undo 99").await.has("Took back");
    ada.asks("/new").await;
    ada.asks("/resume round #7").await.has("#3");
    ada.asks("Still there?").await;
    assert_eq!(world.model.last_request().as_ref().matches(SUMMARY).count(), 1);
}

#[tokio::test]
async fn stop_ends_the_summary_of_compress_for_its_speaker_or_an_owner() {
    let world = world_with(json!({})).await;
    let (ada, bob) = (world.telegram.topic(ADA, 7), world.telegram.topic(BOB, 7));
    for turn in 0..6 {
        ada.asks(&format!("@pbot {}", long(turn))).await.has("Noted.");
    }

    for (asker, stopper) in [(&ada, &ada), (&bob, &bob), (&bob, &ada)] {
        let summary = world.model.will_hold(Reply::say(SUMMARY));
        asker.says("/compress");
        summary.reached().await;
        if std::ptr::eq(asker, &ada) {
            bob.asks("/stop").await.has("Nothing of yours");
        }
        let answers = [stopper.asks("/stop").await.text, stopper.next().await.text];
        answers.concat().has("Stopped.").has("It is unchanged");
    }

    assert_eq!(world.sessions().await.len(), 1);
    ada.asks("/usage").await.has("9 calls (3 estimated)");
    ada.asks("/compress").await.has("Compressed");
    ada.asks("/stop").await.has("Nothing of yours");
}

#[tokio::test]
async fn a_shutdown_does_not_wait_for_compress() {
    let mut world = world_with(json!({})).await;
    let bob = world.telegram.dm(BOB);
    talk(&bob, 6).await;
    let summary = world.model.will_hold(Reply::say(SUMMARY));
    bob.says("/compress");
    summary.reached().await;

    world.daemon.restart().await;

    bob.hears_up_to("it was interrupted. It is unchanged").await;
    assert_eq!(world.sessions().await.len(), 1);
}

#[tokio::test]
async fn a_passing_failure_of_the_summary_does_not_cost_a_turn_that_overflowed() {
    let world = world_with(json!({})).await;
    let bob = world.telegram.dm(BOB);
    talk(&bob, 10).await;
    world.model.will(overflow(12_000));
    world.model.will(Reply::error(503, "Overloaded"));

    bob.asks("More").await.has("I compressed");

    bob.hears("Noted.").await;
}

#[tokio::test]
async fn two_attempts_for_one_call_give_one_notice() {
    let world = world_with(json!({})).await;
    let bob = world.telegram.dm(BOB);
    talk(&bob, 20).await;
    world.model.otherwise(|request| match tokens(request) {
        _ if asks_for_summary(request) => Reply::say(SUMMARY),
        ..4000 => Reply::say("Noted."),
        ..20_000 if request.mentions(SUMMARY) => overflow(4000),
        _ => overflow(18_000),
    });

    bob.asks("More").await.has("I compressed");

    bob.hears("Noted.").await;
    assert_eq!(world.sessions().await.len(), 3);
}

#[tokio::test]
async fn the_conversations_model_summarises_when_the_side_model_cannot() {
    let world = world_with(json!({"auxiliary.compression.model": "small-scribe"})).await;
    let bob = world.telegram.dm(BOB);
    talk(&bob, 6).await;
    bob.asks("/compress").await.has("Compressed");
    world.model.last_request().has("small-scribe");
    talk(&bob, 6).await;
    world.model.will(Reply::error(404, "No such model"));

    bob.asks("/compress").await.has("Compressed");

    world.model.last_request().has("<transcript>").lacks("small-scribe");
    world.daemon.log().has("auxiliary.compression failed");
}

#[tokio::test]
async fn a_fallbacks_window_is_not_taken_for_the_main_models() {
    let mut world = World::stopped().await;
    world.home.set("model.context_length", 100_000);
    world.home.set("fallback_model", json!({"model": "small-spare"}));
    world.daemon.start().await;
    world.model.otherwise(obliging);
    let bob = world.telegram.dm(BOB);
    talk(&bob, 10).await;
    world.model.otherwise(|request| match tokens(request) {
        _ if !request.mentions("small-spare") => Reply::error(401, "Not for this model"),
        ..8000 => obliging(request),
        _ => overflow(8000),
    });

    bob.says("More");
    bob.hears_up_to("Noted.").await;

    bob.asks("/usage").await.has("of 100000 tokens");
}

#[tokio::test]
async fn prefill_messages_count_towards_the_window() {
    let prefill =
        json!([{"role": "user", "content": long("x").repeat(8)}, {"role": "assistant", "content": "Yes."}]);
    let world = world_with(json!({"model.context_length": 20_000, "prefill_messages": prefill})).await;
    let bob = world.telegram.dm(BOB);
    // Some servers report no usage, so nothing corrects the estimate.
    world.model.otherwise(|request| match asks_for_summary(request) {
        true => Reply::say(SUMMARY),
        false => Reply::with_usage("Noted.", json!({"prompt_tokens": 0, "completion_tokens": 0})),
    });

    for turn in 0..20 {
        bob.says(&long(turn));
        bob.hears_up_to("Noted.").await;
    }

    let largest = world.model.requests().iter().map(tokens).max();
    assert!(largest < Some(16_000), "{largest:?}");
}

#[tokio::test]
async fn a_failed_summary_changes_nothing_and_is_not_tried_on_every_turn() {
    for failure in [Reply::error(500, "Out of order"), Reply::say(" ")] {
        let world = world_with(json!({"model.context_length": 100_000, "compression.threshold": 0.1})).await;
        let bob = world.telegram.dm(BOB);
        world.model.otherwise(
            move |request| if asks_for_summary(request) { failure.clone() } else { obliging(request) },
        );

        for turn in 0..75 {
            bob.says(&long(turn));
            bob.hears_up_to("Noted.").await;
        }

        assert_eq!(summaries(&world).len(), 1);
        assert_eq!(bob.screen().iter().filter(|post| post.mentions("could not summarise")).count(), 1);
        assert_eq!(world.model.last_request().said(), (0..75).map(long).collect::<Vec<_>>());
        bob.asks("/compress").await.has("unchanged");
        assert_eq!(world.sessions().await.len(), 1);
    }
}

/// Ada's request takes many steps, and the model then refuses the history once.
fn script_a_long_task(world: &World) {
    let todos = json!([{"id": "1", "content": "Sand the door", "status": "completed"}, {"id": "2", "content": "Paint the door"}]);
    world.model.will_call("todo", json!({"todos": todos}));
    world.model.will_call("terminal", json!({"command": "mkdir shed && cd shed && echo once >> marks"}));
    for step in 0..8 {
        world
            .model
            .will_call("write_file", json!({"path": format!("{step}.txt"), "content": long(step).repeat(2)}));
    }
    world.model.will(overflow(12_000));
}

#[tokio::test]
async fn a_task_goes_on_across_the_switch_and_across_a_crash_on_either_side_of_it() {
    let mut world = world_with(json!({"skills.creation_nudge_interval": 0})).await;
    let ada = world.telegram.dm(ADA);
    let task = "Mend the door, **exactly** as I say.";
    script_a_long_task(&world);
    let before = world.model.will_hold(Reply::say("A summary that never arrives"));
    ada.says(task);

    before.reached().await;
    assert!(asks_for_summary(&world.model.last_request()));
    world.daemon.kill().await;
    assert_eq!(world.sessions().await.len(), 1);
    let held = Arc::new(AtomicUsize::new(0));
    let count = held.clone();
    world.model.will(overflow(12_000));
    world.model.otherwise(move |request| match asks_for_summary(request) {
        true => Reply::say(SUMMARY),
        false if count.fetch_add(1, SeqCst) == 0 => Reply::say("Never ends").stalled(),
        false => Reply::say("Mended."),
    });
    world.daemon.start().await;

    ada.hears("compressed").await;
    eventually("the child's first call", async || (held.load(SeqCst) == 1).then_some(())).await;
    let after = world.model.last_request();
    world.daemon.kill().await;
    world.model.will_call("terminal", json!({"command": "basename $PWD; cat marks"}));
    world.daemon.start().await;

    ada.hears_up_to("Mended.").await;
    let last = world.model.last_request();
    last.assert_extends(&after);
    last.has(SUMMARY).has("do not do it again").has("Paint the door").lacks("Sand the door");
    assert_eq!(last.said().pop().unwrap(), task);
    assert_eq!(last.result().has("shed").matches("once").count(), 1);
    assert_eq!((world.sessions().await.len(), world.exit_reasons().await), (2, vec!["answered".into()]));
    ada.asks("/retry").await.has("Mended.");
    assert_eq!(world.model.last_request().said().pop().unwrap(), task);
}

#[tokio::test]
async fn a_job_keeps_its_one_prompt_across_a_compression() {
    let world = world_with(json!({"skills.creation_nudge_interval": 0})).await;
    let task = "Mend the door, **exactly** as I say.";
    world.cli(&["cron", "create", "every 1d", task, "--name", "door"]).await.success();
    script_a_long_task(&world);

    world.cli(&["cron", "run", "door"]).await.success();

    let (first, last) = (world.model.requests().remove(0), world.model.last_request());
    last.has(SUMMARY).has("do not do it again");
    assert_eq!(last.texts("user").pop().unwrap().has(task), &first.texts("user")[0]);
}

#[tokio::test]
async fn a_result_too_large_for_the_window_is_shortened_with_a_mark_and_no_summary() {
    let world = world_with(json!({"model.context_length": 9000})).await;
    let ada = world.telegram.dm(ADA);
    world.model.will_call("terminal", json!({"command": "seq 10000 14500"}));

    ada.says("Count");
    ada.hears_up_to("Noted.").await;

    let request = world.model.last_request();
    request.result().has("10000").has("to fit the context window").has("14500");
    assert!(tokens(&request) < 9000);
    assert_eq!(world.model.calls(), 2);
}

#[tokio::test]
async fn what_can_never_fit_is_explained_after_a_few_attempts_and_not_summarised_again() {
    let world = world_with(json!({})).await;
    let bob = world.telegram.dm(BOB);
    talk(&bob, 10).await;
    world.model.otherwise(|_| overflow(8000));

    bob.says("And now?");
    bob.hears_up_to("could not get an answer").await;
    let tried = summaries(&world).len();
    bob.asks("And now?").await.has("/compress");

    assert!((1..=4).contains(&tried), "{tried}");
    assert_eq!(summaries(&world).len(), tried);
    assert_eq!(world.exit_reasons().await[10..], ["window_too_small"; 2]);
}

#[tokio::test]
async fn a_rate_limit_that_speaks_of_tokens_is_no_reason_to_compress() {
    let world = world_with(json!({})).await;
    let bob = world.telegram.dm(BOB);
    talk(&bob, 10).await;
    world.model.will(Reply::error(429, "request token limit reached: maximum context length is 8000 tokens"));

    bob.says("And now?");
    bob.hears_up_to("Noted.").await;

    let requests = world.model.requests();
    assert_eq!((requests.len(), &requests[11].body), (12, &requests[10].body));
}

#[tokio::test]
async fn an_unknown_window_is_learned_and_the_summary_fits_it_too() {
    for states_it in [true, false] {
        let world = world_with(json!({})).await;
        let bob = world.telegram.dm(BOB);
        talk(&bob, if states_it { 30 } else { 8 }).await;
        let refusals = Arc::new(AtomicUsize::new(0));
        let count = refusals.clone();
        world.model.otherwise(move |request| match tokens(request) {
            ..8000 => obliging(request),
            _ => {
                count.fetch_add(1, SeqCst);
                if states_it { overflow(8000) } else { Reply::error(400, "The input is too long.") }
            }
        });

        for turn in 0..15 {
            bob.says(&long(turn));
            bob.hears_up_to("Noted.").await;
        }

        assert_eq!(refusals.load(SeqCst), 1);
        assert!(summaries(&world).len() > 2);
    }
}

#[tokio::test]
async fn real_usage_counts_where_the_estimate_falls_short() {
    let world = world_with(json!({"model.context_length": 32_000})).await;
    let bob = world.telegram.dm(BOB);
    talk(&bob, 5).await;
    world.model.will(Reply::with_usage("Noted.", json!({"prompt_tokens": 26_000, "completion_tokens": 5})));
    talk(&bob, 1).await;

    bob.asks("More").await.has("compressed");
}

#[tokio::test]
async fn with_compression_off_an_overflow_is_only_explained() {
    let world = world_with(json!({"compression.enabled": false})).await;
    let bob = world.telegram.dm(BOB);
    talk(&bob, 5).await;
    world.model.will(overflow(4000));

    bob.asks("More").await.has("/compress");

    assert!(summaries(&world).is_empty());
}

#[tokio::test]
async fn a_thousand_turns_fit_a_window_of_32k_with_flat_memory() {
    let world = world_with(
        json!({"model.context_length": 32_000, "model.max_tokens": 8000, "display.busy_input_mode": "queue"}),
    )
    .await;
    let bob = world.telegram.dm(BOB);
    let largest = Arc::new(AtomicUsize::new(0));
    let size = largest.clone();
    world.model.otherwise(move |request| {
        size.fetch_max(tokens(request), SeqCst);
        let last = request.messages().last().unwrap();
        match last["role"] == "user" && last["content"].as_str().unwrap().ends_with("0.") {
            true => Reply::call("todo", json!({"todos": [{"id": "1", "content": "Go on. ".repeat(70)}]})),
            false => obliging(request),
        }
    });

    let mut peaks: Vec<u64> = Vec::new();
    for turn in 1..=1000 {
        bob.says(&format!("{} This is turn {turn}.", "Some more words. ".repeat(50)));
        bob.hears_up_to("Noted.").await;
        if turn == 100 {
            world.daemon.forget_peak_memory();
        }
        #[cfg(target_os = "linux")]
        peaks.extend((turn % 250 == 0).then(|| world.daemon.peak_memory_kb()));
    }

    // The answer needs its room in the window too.
    assert!((15_000..24_000).contains(&largest.load(SeqCst)), "{largest:?}");
    assert!(bob.screen().iter().filter(|post| post.mentions("compressed")).count() > 10);
    println!("the largest request: {largest:?} tokens; peak kB after each 250 turns: {peaks:?}");
    assert!(peaks.iter().all(|peak| *peak < peaks[0] + 2500), "{peaks:?}");
}
