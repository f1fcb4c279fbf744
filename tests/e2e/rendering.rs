//! How Markdown arrives in Telegram. The fake itself refuses bad HTML and long messages.

use crate::harness::{ADA, Fault, Post, Reply, Words, World};

/// The messages in which this reply arrives.
async fn delivered(reply: &str) -> Vec<Post> {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.model.will_say(reply);
    let mut posts = vec![ada.asks("Show me").await];
    ada.says("Thanks");
    posts.extend(ada.hears_up_to("echo: Thanks").await);
    posts.pop();
    posts
}

fn joined(posts: &[Post]) -> String {
    posts.iter().map(|post| post.text.as_str()).collect()
}

#[tokio::test]
async fn emoji_are_counted_as_telegram_counts_them() {
    let reply = "😀".repeat(3000);
    let posts = delivered(&reply).await;
    assert_eq!((posts.len(), joined(&posts)), (2, reply));
}

#[tokio::test]
async fn no_cut_goes_through_a_flag() {
    // The padding shifts the flags, so one lies across the cut wherever that is.
    for padding in ["", "ab"] {
        let reply = format!("{padding}{}", "🇩🇪".repeat(1500));
        let posts = delivered(&reply).await;
        assert!(posts.iter().all(|post| post.text.ends_with("🇩🇪")));
        assert_eq!(joined(&posts), reply);
    }
}

#[tokio::test]
async fn a_long_code_block_closes_and_reopens() {
    let code: Vec<String> = (0..400).map(|line| format!("if a < {line} && b > 0 {{ *c }}")).collect();
    let posts = delivered(&format!("```rust\n{}\n```", code.join("\n"))).await;

    assert!(posts.len() > 2);
    for post in &posts {
        post.markup.has("<pre>").has("language-rust");
    }
    assert_eq!(posts.iter().flat_map(|post| post.text.lines()).collect::<Vec<_>>(), code);
}

#[tokio::test]
async fn special_characters_stay_text() {
    let posts = delivered("**Ann <ann@example.org>** & a_b_c, 1 < 2, <script>x</script>").await;
    posts[0].has("ann@example.org").has("& a_b_c, 1 < 2, <script>x</script>").lacks("**");
    posts[0].markup.has("<b>Ann");
}

#[tokio::test]
async fn a_table_is_aligned_and_a_file_name_is_no_link() {
    let posts =
        delivered("| Item | Price |\n|---|---|\n| Tea | 3 |\n| Espresso | 4 |\n\nRun setup.sh now.").await;

    let column = |cell: &str| posts[0].text.lines().find_map(|line| line.find(cell)).unwrap();
    assert_eq!(column("3"), column("4"));
    // Telegram links whatever looks like a domain, except in code.
    posts[0].markup.has("<pre>").has("<code>setup.sh</code>");
}

#[tokio::test]
async fn refused_markup_is_sent_once_as_plain_text() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);
    world.model.will_say("**Salt** & pepper");
    let refusal =
        Fault::Error(400, "Bad Request: can't parse entities: Unsupported start tag at byte offset 0");
    world.telegram.inject(refusal.on("sendMessage").times(1));

    ada.asks("What do I need?").await.has("Salt").has("& pepper").lacks("<b>").lacks("repeat");

    assert!(world.telegram.calls("sendMessage")[1].params["parse_mode"].is_null());
    ada.chats("Thanks").await;
}

#[tokio::test]
async fn wide_text_survives_titles_errors_and_logs() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);

    // Three paddings put every byte of a character at any limit.
    for padding in ["", "a", "ab"] {
        let text = format!("{padding}{}", "你好世界".repeat(500));
        ada.chats(&text).await;
        world.model.will(Reply::error(400, &text));
        ada.asks("Fail").await.has("你好");
        ada.asks("/status").await;
        ada.asks("/sessions").await.has("你好");
        ada.asks("/undo 2").await;
        ada.asks("/new").await;
    }
    world.cli(&["sessions", "list"]).await.success().has("你好");
    world.daemon.log().lacks("panicked");
}

#[tokio::test]
async fn wide_text_survives_the_question_about_a_long_command() {
    let world = World::start().await;
    let ada = world.telegram.dm(ADA);

    for padding in ["", "a", "ab"] {
        let command = format!("rm -rf {padding}{}", "你好世界".repeat(500));
        world.model.will_call("terminal", serde_json::json!({"command": command}));
        world.model.will_say("Finished.");
        ada.asks("Tidy up").await.has("你好").lacks("\u{fffd}");
        ada.asks("/status").await;
        ada.says("/deny");
        ada.hears_up_to("Finished.").await;
    }
    world.daemon.log().lacks("panicked");
}
