//! Previews of slow answers, and the line about tools.

use serde_json::json;

use crate::harness::model::Hold;
use crate::harness::{ADA, Fault, LongCommand, Person, Platform, Reply, Words, World, eventually, model};

const START: &str = "The first half of a slow answer";

async fn with_defaults() -> (World, Person) {
    let world = World::start_with(json!({"streaming.enabled": null, "display.tool_progress": null})).await;
    let ada = world.telegram.dm(ADA);
    (world, ada)
}

async fn previewed(world: &World, ada: &Person, rest: &str) -> Hold {
    let hold = Hold::default();
    world.model.will(Reply::Halting(START, hold.clone(), rest.to_owned()));
    ada.asks("Take your time").await.has("The first half").has("▍");
    hold
}

#[tokio::test]
async fn an_answer_that_comes_at_once_is_one_send_however_late() {
    let (world, ada) = with_defaults().await;
    let thinking = world.model.will_hold(Reply::say("All at once, after some thought."));
    ada.says("Think");
    ada.sees_typing().await;

    thinking.release();

    ada.ends_with(&["All at once, after some thought."]).await;
    assert_eq!(world.telegram.calls("sendMessage").len(), 1);
}

#[tokio::test]
async fn a_long_answer_goes_on_below_its_preview() {
    let (world, ada) = with_defaults().await;

    previewed(&world, &ada, &format!(". {}The end.", "More words. ".repeat(500))).await.release();

    ada.hears_up_to("The end.").await;
    let screen = ada.screen().concat();
    assert_eq!((screen.lacks("▍").matches(START).count(), screen.matches("More").count()), (1, 500));
}

#[tokio::test]
async fn the_full_text_arrives_once_whatever_becomes_of_the_last_edit() {
    for fault in [
        Fault::Error(400, "Bad Request: message can't be edited"),
        Fault::TakenBadGateway,
        Fault::RateLimit(1),
    ] {
        let (world, ada) = with_defaults().await;
        let hold = previewed(&world, &ada, ", done.").await;
        world.telegram.inject(fault.on("editMessageText").times(1));

        hold.release();

        ada.ends_with(&[&format!("{START}, done.")]).await;
        world.telegram.take_refusals();
    }
}

#[tokio::test]
async fn a_rate_limit_holds_back_previews_and_edits_too() {
    let (world, ada) = with_defaults().await;
    world.telegram.inject(Fault::RateLimit(3).on("sendChatAction").times(1));
    let hold = previewed(&world, &ada, ", done.").await;
    world.telegram.inject(Fault::RateLimit(2).on("editMessageText").times(1));

    hold.release();

    ada.ends_with(&[&format!("{START}, done.")]).await;
    let refused =
        ["sendChatAction", "sendMessage", "editMessageText"].map(|call| world.telegram.failures(call));
    assert_eq!(refused, [1, 0, 1], "nothing may be tried during a wait");
}

#[tokio::test]
async fn after_a_crash_the_answer_replaces_the_old_preview() {
    let (mut world, ada) = with_defaults().await;
    previewed(&world, &ada, "never").await;
    let stored = || world.home.database().query_row("SELECT 1 FROM previews", [], |_| Ok(())).ok();
    eventually("the preview to be stored", async || stored()).await;
    world.model.will_say("A second try.");

    world.daemon.kill().await;
    world.daemon.start().await;

    ada.ends_with(&["A second try."]).await;
}

#[tokio::test]
async fn a_stopped_answer_leaves_no_preview() {
    let (world, ada) = with_defaults().await;
    previewed(&world, &ada, "never").await;

    ada.says("/stop");

    ada.ends_with(&["Stopped."]).await;
}

#[tokio::test]
async fn tools_get_one_quiet_line_that_stays_only_when_asked() {
    for stays in [false, true] {
        let (world, ada) = with_defaults().await;
        if stays {
            ada.asks("/verbose").await.has("all");
        }
        let mut command = LongCommand::new(&world.home);
        world.model.will(command.call());
        world.model.will_say("Finished.");

        let line = ada.asks("Work").await.has("terminal").clone();
        command.started().await;
        command.finish(&world.home);

        ada.hears("Finished.").await;
        ada.chats("Thanks").await;
        assert_eq!(ada.now_reads(&line).deleted, !stays);
        let sends = world.telegram.calls("sendMessage");
        let quiet = |words: &str| {
            sends.iter().find(|send| send.params["text"].to_string().contains(words)).unwrap().params["disable_notification"]
                == true
        };
        assert!(quiet("terminal") && !quiet("Finished."));
    }
}

#[tokio::test]
async fn no_preview_shows_a_piece_of_a_secret() {
    let (world, ada) = with_defaults().await;
    let (piece, mut command) = (&model::KEY[..12], LongCommand::new(&world.home));
    let hold = Hold::default();
    world.model.will(Reply::Halting(
        "The key that you asked for is key-of-the-scripted",
        hold.clone(),
        model::KEY[19..].to_owned(),
    ));
    ada.asks("What is the key?").await.has("▍").lacks(piece);
    hold.release();

    // The line about tools cuts its text short.
    let Reply::Stream { mut deltas, .. } = command.call() else { unreachable!() };
    deltas.insert(0, json!({"content": format!("{} {}", "a".repeat(175), model::KEY)}));
    world.model.will(Reply::deltas(deltas));
    ada.says("/queue Work");
    command.started().await;
    ada.hears("terminal").await.lacks(piece);
}

#[tokio::test]
async fn no_preview_shows_reasoning() {
    let (world, ada) = with_defaults().await;
    let hold = Hold::default();
    let first = "<think>my plan</think>The first half of a slow answer <think>my other plan";
    world.model.will(Reply::Halting(first, hold.clone(), "</think>is all.".to_owned()));

    ada.asks("Take your time").await.has("The first half").has("▍").lacks("plan").lacks("<");
    hold.release();

    ada.ends_with(&[&format!("{START} is all.")]).await;
}
