//! What people in a chat can count on.

use base64::prelude::{BASE64_STANDARD, Engine};
use petasos_adapter::Admission;
use serde_json::{Value, json};

use super::Subject;
use crate::harness::model::Hold;
use crate::harness::{ADA, BOB, EVE, Fault, Post, Reply, Words, World};

const REPEAT_MARK: &str = "may be a repeat";

fn last_message(world: &World) -> String {
    world.model.last_request().texts("user").pop().unwrap()
}

pub async fn a_stranger_gets_no_download_and_no_model_call(world: &mut World, platform: &Subject) {
    world.home.set(&format!("{}.unauthorized_dm_behavior", platform.connector.name), "pair");
    world.connect().await;
    let (ada, eve) = (platform.in_private(ADA), platform.in_private(EVE));
    let pairs = platform.connector.admission == Admission::Lists;

    for eve in platform.has_shared_chats().then(|| platform.in_thread(EVE)).iter().chain([&eve]) {
        match platform.can.max_download {
            0 => eve.says("@pbot open up"),
            _ => eve.sends_file("invoice.pdf", b"%PDF", "@pbot open this"),
        };
    }
    if pairs {
        eve.hears("pairing code").await;
    }
    ada.says("Hello");
    ada.hears_up_to("echo: ").await.last().unwrap().has("Hello");
    platform.chats(&ada, "Again").await;

    let elsewhere =
        platform.transcript().read(|it| it.posts.iter().filter(|it| it.place != ada.place).count());
    let downloads = platform.calls(platform.facts().download).len();
    assert_eq!((downloads, world.model.calls(), elsewhere), (0, 2, usize::from(pairs)));
}

pub async fn only_an_allowlist_makes_an_owner(world: &mut World, platform: &Subject) {
    world.connect().await;
    let ada = platform.in_private(ADA);

    platform.chats(&ada, "Hello").await;

    let has_a_shell = world.model.last_request().tools().contains(&"terminal");
    assert_eq!(has_a_shell, platform.connector.admission == Admission::Lists);
    assert_eq!(ada.screen().len(), 1);
}

pub async fn a_repeated_event_does_nothing_even_in_a_new_process(world: &mut World, platform: &Subject) {
    world.connect().await;
    let ada = platform.in_private(ADA);
    platform.chats(&ada, "One").await;
    let repeat = platform.last_event();

    repeat();
    platform.chats(&ada, "Two").await;
    world.daemon.stop().await;
    world.connect().await;
    repeat();

    platform.chats(&ada, "Three").await;
    assert_eq!(world.model.calls(), 3);
}

/// Where the platform keeps nothing, what it handed over before a kill is answered.
pub async fn what_is_sent_during_downtime_is_answered_once(world: &mut World, platform: &Subject) {
    world.connect().await;
    let (ada, bob) = (platform.in_private(ADA), platform.in_thread(BOB));
    let in_group = platform.can.catches_up && platform.can.groups;
    platform.chats(&ada, "Before").await;

    if platform.can.catches_up {
        world.daemon.stop().await;
        ada.says("Meanwhile");
    } else {
        let hold = world.model.will_hold(Reply::say("Never sent."));
        ada.says("Meanwhile");
        hold.reached().await;
        world.daemon.kill().await;
    }
    if in_group {
        bob.says("Only talk");
        bob.says("@pbot a question");
    }
    world.connect().await;

    ada.hears("echo: ").await.has("Meanwhile");
    if in_group {
        bob.hears("a question").await.has("Only talk");
    }
    platform.chats(&ada, "After").await;
    assert_eq!(world.model.calls(), 3 + usize::from(in_group || !platform.can.catches_up));
}

pub async fn a_kill_around_a_send_loses_nothing_and_repeats_only_with_a_mark(
    world: &mut World,
    platform: &Subject,
) {
    let (facts, ada, reads_back) = (platform.facts(), platform.in_private(ADA), platform.can.read_back);
    platform.make_ada_the_owner(world);
    world.home.write("workspace/plan.txt", "Step one");
    world.connect().await;
    let mut rounds = vec![
        (Fault::Stall, facts.send, "Killed before."),
        (Fault::TakenUnanswered, facts.send, "Killed after."),
    ];
    if platform.can.max_upload > 0 {
        rounds.push((Fault::TakenUnanswered, facts.upload, "MEDIA:plan.txt"));
    }
    let turns = 2 * rounds.len();
    for (fault, call, answer) in rounds {
        let (arrives, failures) = (fault == Fault::TakenUnanswered, platform.failures(call));
        let is_answer = |post: Post| {
            assert!(
                post.mentions(answer) || post.file.as_ref().is_some_and(|file| answer.ends_with(&file.name)),
                "{post:?}"
            );
            post
        };
        world.model.will_say(answer);
        platform.inject(fault.on(call).times(1));
        ada.says("Tell me");
        platform.failed(call, failures + 1).await;
        if arrives {
            is_answer(ada.next().await).lacks(REPEAT_MARK);
        }

        world.daemon.kill().await;
        world.connect().await;

        if !arrives || !(reads_back || facts.drops_repeats) {
            let marked_apart = !reads_back && !facts.captions && answer.starts_with("MEDIA:");
            if marked_apart {
                ada.hears(REPEAT_MARK).await;
            }
            assert_eq!(is_answer(ada.next().await).mentions(REPEAT_MARK), !reads_back && !marked_apart);
        }
        platform.chats(&ada, "Thanks").await;
    }
    assert_eq!(world.model.calls(), turns, "no turn may run twice");
}

pub async fn a_long_reply_arrives_whole_through_a_rate_limit(world: &mut World, platform: &Subject) {
    world.connect().await;
    let (ada, send) = (platform.in_private(ADA), platform.facts().send);
    // Where one message holds a book, the limit strikes that one message.
    let splits = platform.can.max_text <= 70_000;
    let count = if splits { 1200.max(platform.can.max_text / 5) } else { 1200 };
    let words: Vec<String> = (0..count).map(|number| format!("😀w{number}")).collect();
    world.model.will_say(&words.join(" "));
    platform.inject(Fault::RateLimit(1).on(send).after(splits.into()).times(1));

    ada.says("Tell me everything");

    let parts = ada.hears_up_to(&words[count - 1]).await;
    assert!(parts.iter().flat_map(|part| part.text.split_whitespace()).eq(&words), "{parts:?}");
    platform.chats(&ada, "Thanks").await;
    assert_eq!(platform.failures(send), 1, "nothing may be tried during the wait");
}

/// Where no file can be sent, the chat is told so.
pub async fn files_go_both_ways(world: &mut World, platform: &Subject) {
    platform.make_ada_the_owner(world);
    world.connect().await;
    let (ada, download) = (platform.in_thread(ADA), platform.facts().download);
    let (image, report) = (b"\x89PNG\r\n\x1a\npixels", [0, 159, 255].repeat(100_000));

    if platform.can.max_download > 0 {
        world.model.will_say("A cat.");
        ada.sends_file("cat.png", image, &platform.addressed("what is this?"));
        ada.hears("A cat.").await;
        world.model.last_request().has(&format!("data:image/png;base64,{}", BASE64_STANDARD.encode(image)));

        world.model.otherwise(|request| {
            let message = request.texts("user").pop().unwrap();
            let path = message.split_once("saved as ").and_then(|(_, rest)| rest.split_once(']')).unwrap().0;
            Reply::say(&format!("Here.\nMEDIA:{path}"))
        });
        ada.sends_file("report.bin", &report, &platform.addressed("send it back"));
    } else {
        world.home.write("workspace/report.bin", &report);
        world.model.will_say("Here.\nMEDIA:report.bin");
        platform.in_private(ADA).says("Send the report");
    }

    let ada = if platform.can.max_download > 0 { ada } else { platform.in_private(ADA) };
    if platform.can.max_upload > 0 {
        assert_eq!(ada.next().await.text, "Here.");
        let file = ada.next().await.file.unwrap();
        assert!(file.name.ends_with("report.bin") && *file.bytes == *report, "{file:?}");
    } else {
        let posts = ada.hears_up_to("takes no files").await;
        posts[0].has("Here.");
        assert!(posts.iter().all(|post| post.file.is_none()));
    }
    let fetches = platform.can.max_download > 0 && !download.is_empty();
    assert_eq!(platform.calls(download).len(), if fetches { 2 } else { 0 });
}

pub async fn no_crowd_is_pinged(world: &mut World, platform: &Subject) {
    world.connect().await;
    world.model.will_say(
        "@everyone @here @all @channel @room <!channel> <!everyone> <!subteam^S77> <@&77> \
         <at user_id=\"all\"></at> <qqbot-at-everyone /> [all](tg://user?id=7102)",
    );

    platform.in_thread(ADA).asks(&platform.addressed("shout")).await.has("everyone");

    assert_eq!(platform.pings(), [""; 0]);
}

/// By button, or else in words. Where no person writes, a command is not even asked about.
pub async fn the_asker_approves_and_a_stranger_cannot(world: &mut World, platform: &Subject) {
    let has_people = platform.connector.admission != Admission::Events;
    if has_people {
        platform.make_ada_the_owner(world);
    }
    world.connect().await;
    let (ada, eve) = (platform.in_thread(ADA), platform.in_thread(EVE));
    world.model.will_call("terminal", json!({"command": "rm -rf scratch; echo $((6 * 7))"}));
    world.model.will_say("Finished.");
    let question = ada.asks(&platform.addressed("tidy up")).await;

    if !has_people {
        question.has("Finished.");
        world.model.last_request().result().lacks("42");
    } else if platform.can.buttons {
        eve.presses(question.has("May I run"), "Deny");
        ada.presses(&question, "Allow once");

        ada.hears_up_to("Finished.").await;
        world.model.last_request().result().has("42");
        if platform.can.edits {
            assert_eq!(ada.now_reads(&question).has("Allowed once by Ada").buttons, []);
        }
    } else {
        assert_eq!(question.has("May I run").has("/approve").buttons, []);
        eve.says(&platform.addressed("/deny"));
        ada.says(&platform.addressed("/approve"));

        ada.hears_up_to("Finished.").await;
        world.model.last_request().result().has("42");
    }
}

/// Where nothing can be edited, the full text is all that is sent.
pub async fn a_preview_ends_as_the_full_text_once(world: &mut World, platform: &Subject) {
    world.home.set("streaming.enabled", Value::Null);
    world.connect().await;
    let (ada, hold) = (platform.in_thread(ADA), Hold::default());
    let halting = |hold: &Hold| {
        Reply::Halting("The first half of a slow answer, ", hold.clone(), "and the rest.".into())
    };
    world.model.will(halting(&hold));
    if platform.can.edits && platform.can.read_back {
        platform.inject(Fault::TakenBadGateway.on(platform.facts().send).times(1));
    }

    ada.says(&platform.addressed("take your time"));
    let first = if platform.can.edits {
        let preview = ada.hears("▍").await;
        hold.release();
        preview
    } else {
        // A later turn's preview on Telegram shows that the time for one has passed.
        hold.reached().await;
        let later = Hold::default();
        world.model.will(halting(&later));
        world.telegram.dm(BOB).asks("Take your time").await.has("▍");
        hold.release();
        later.release();
        ada.next().await
    };

    ada.ends_with(&["The first half of a slow answer, and the rest."]).await;
    ada.now_reads(&first).has("the rest");
}

/// Where the bot hears only what is meant for it, a chat keeps its history across a restart.
pub async fn a_thread_is_followed_with_the_talk_that_was_missed(world: &mut World, platform: &Subject) {
    if platform.can.groups && platform.in_thread(ADA).place.thread.is_none() {
        // People share a conversation by default only in a thread.
        world.home.set("group_sessions_per_user", false);
    }
    world.connect().await;
    let (ada, bob, eve) = (platform.in_thread(ADA), platform.in_thread(BOB), platform.in_thread(EVE));
    world.model.otherwise(|_| Reply::say("Noted."));
    if platform.can.groups {
        bob.says("The key is under the mat");
        let repeat_talk = platform.last_event();
        eve.says("A stranger's words");

        ada.asks("@pbot where is it?").await;
        last_message(world).has("under the mat").lacks("stranger");
        repeat_talk();
        let mention = if platform.can.follows_threads { "" } else { "@pbot " };
        bob.asks(&format!("{mention}Thanks")).await;
    } else {
        ada.asks(&platform.addressed("where is it?")).await;
        world.daemon.stop().await;
        world.connect().await;
        ada.asks(&platform.addressed("Thanks")).await;
    }

    last_message(world).has("Thanks").lacks("under the mat");
    world.model.last_request().has("where is it?");
    assert_eq!(world.model.calls(), 2);
}

pub async fn a_mention_is_needed_only_among_several(world: &mut World, platform: &Subject) {
    platform.facts().strict_threads.into_iter().for_each(|key| world.home.set(key, true));
    world.connect().await;
    let (ada, bob) = (platform.in_thread(ADA), platform.in_thread(BOB));
    ada.asks(&platform.addressed("hello")).await;

    if platform.can.groups {
        bob.says("The key is under the mat");
        ada.asks("@pbot where is it?").await.has("where is it?");
        last_message(world).has("\": \"The key is under the mat\"").has("Bob");
    } else {
        platform.chats(&platform.in_private(BOB), "No mention").await;
    }
    assert_eq!(world.model.calls(), 2);
}

pub async fn a_menu_has_buttons_or_says_what_to_type(world: &mut World, platform: &Subject) {
    platform.make_ada_the_owner(world);
    world.connect().await;

    let menu = platform.in_private(ADA).asks("/reasoning").await;

    if platform.connector.admission == Admission::Events {
        menu.has("echo: ");
    } else {
        assert_eq!(menu.buttons.is_empty(), !platform.can.buttons, "{menu:?}");
        assert!(platform.can.buttons || menu.mentions("/reasoning high"), "{menu:?}");
    }
}
