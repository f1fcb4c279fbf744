//! From the fake Telegram through llama.cpp's server and back. Any chat model will do, so nothing
//! here depends on what it says.
//!
//! The model gets no tools, and the window is small, so that a processor is enough to run it.

use serde_json::json;

use super::from_script;
use crate::harness::{BOB, Words, World, eventually};

/// Every wire that the server speaks.
const API_MODES: [&str; 3] = ["chat_completions", "codex_responses", "anthropic_messages"];
/// As the script starts the server.
const WINDOW: usize = 1024;

async fn world_with_key(api_mode: &str, key: &str) -> World {
    println!("{api_mode}");
    let mut world = World::stopped().await;
    world.home.set("model.api_mode", api_mode);
    world.home.set("model.base_url", from_script("INTEROP_LLAMA_URL"));
    world.home.set("model.api_key", key);
    world.home.set("model.max_tokens", 32);
    world.home.set("platform_toolsets.telegram", json!([]));
    world.daemon.start().await;
    world
}

#[tokio::test]
#[ignore = "needs llama-server: use tests/interop/run"]
async fn a_real_model_answers_two_turns() {
    for api_mode in API_MODES {
        let world = world_with_key(api_mode, &from_script("INTEROP_LLAMA_KEY")).await;
        let bob = world.telegram.dm(BOB);

        for question in ["What is the capital of France?", "And of Italy?"] {
            let answer = bob.asks(question).await;
            println!("{question} -> {}", answer.text);
            assert!(answer.text.chars().any(char::is_alphabetic));
        }

        assert_eq!(world.exit_reasons().await, ["answered", "answered"]);
        assert_eq!(world.model.calls(), 0, "the scripted model must play no part");
    }
}

#[tokio::test]
#[ignore = "needs llama-server: use tests/interop/run"]
async fn a_real_overflow_is_named() {
    for api_mode in API_MODES {
        let world = world_with_key(api_mode, &from_script("INTEROP_LLAMA_KEY")).await;
        let bob = world.telegram.dm(BOB);
        // Tokenizers spell these rare characters in two or three tokens each.
        let too_long: String = ('\u{3400}'..).take(WINDOW).collect();

        bob.asks(&too_long).await.has("/new");

        assert_eq!(world.exit_reasons().await, ["window_too_small"]);
    }
}

#[tokio::test]
#[ignore = "needs llama-server: use tests/interop/run"]
async fn a_real_overflow_recovers() {
    for api_mode in API_MODES {
        let world = world_with_key(api_mode, &from_script("INTEROP_LLAMA_KEY")).await;
        let bob = world.telegram.dm(BOB);

        // No window is configured, so only the server's refusal can lead to a second session.
        let mut turns = 0;
        while world.sessions().await.len() < 2 {
            turns += 1;
            assert!(turns < 20, "the window never overflowed");
            let numbers: String = (0..30).map(|number| format!("{} ", turns * 1000 + number)).collect();
            if bob.asks(&format!("{numbers}\nReply with OK.")).await.mentions("I compressed") {
                println!("after the overflow in turn {turns} -> {}", bob.next().await.text);
            }
        }

        world.daemon.log().has(&format!("exceeds the available context size ({WINDOW} tokens)"));
        println!("{}", bob.asks("/usage").await.has(&format!("of {WINDOW} tokens")).text);
        bob.says("What is the capital of France?");
        let ended = async || Some(world.exit_reasons().await).filter(|reasons| reasons.len() > turns);
        assert_eq!(eventually("the next turn's end", ended).await, vec!["answered"; turns + 1]);
        assert_eq!(world.model.calls(), 0, "the scripted model must play no part");
    }
}

#[tokio::test]
#[ignore = "needs llama-server: use tests/interop/run"]
async fn a_wrong_key_is_named_and_not_shown() {
    for api_mode in API_MODES {
        let world = world_with_key(api_mode, "not-the-right-key").await;

        world.telegram.dm(BOB).asks("Hello").await.lacks("not-the-right-key");

        assert_eq!(world.exit_reasons().await, ["provider_failed"]);
        world.daemon.log().has("model.api_key").lacks("not-the-right-key");
    }
}
