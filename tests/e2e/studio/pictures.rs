use axum::Router;
use axum::routing::get;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::services::{FAL_KEY, OPENAI_KEY, Services, png};
use super::{billed, call, pass_on};
use crate::harness::{ADA, BOB, EVE, Model, Reply, Words, World, model, serve};

async fn with_painter(provider: &str) -> (World, Services) {
    let (world, services) = (World::stopped().await, Services::start().await);
    world.home.set("image_gen.provider", provider);
    world.home.set(
        "image_gen.openai",
        json!({"base_url": format!("{}/v1", services.origin), "api_key": OPENAI_KEY}),
    );
    world.home.set("image_gen.fal.base_url", services.origin.as_str());
    world.home.set_env("FAL_KEY", FAL_KEY);
    (world, services)
}

#[tokio::test]
async fn the_vision_model_sees_a_file_or_a_url_and_is_billed() {
    let (mut world, eyes) = (World::stopped().await, Model::start().await);
    let site = serve(Router::new().route("/cat", get(async || png("cat")))).await;
    world.home.set(
        "auxiliary.vision",
        json!({"model": "eyes", "base_url": eyes.base_url(), "api_key": model::KEY}),
    );
    world.home.set("security.allow_private_urls", true);
    world.home.write("workspace/dog.png", png("dog"));
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);

    for (source, animal) in [("dog.png".to_owned(), "dog"), (format!("{site}/cat"), "cat")] {
        eyes.will_say(&format!("It is a {animal}."));
        let result =
            call(&world, &ada, "vision_analyze", json!({"image_url": source, "question": "What is it?"}))
                .await;
        result.has(&format!("It is a {animal}."));
        eyes.last_request().has("What is it?").has(&BASE64_STANDARD.encode(png(animal)));
    }
    assert_eq!(billed(&world, "vision").iter().filter(|(model, ..)| model == "eyes").count(), 2);
    assert_eq!(world.home.path("spool").read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn vision_reads_only_images_within_the_speakers_reach() {
    let world = World::start().await;
    let site = serve(Router::new().route("/cat", get(async || png("cat")))).await;
    world.home.write("private.png", png("private"));
    world.home.write("workspace/notes.png", "plain words");
    world.home.write("workspace/huge.png", png(&"x".repeat(5_000_000)));
    let ada = world.telegram.dm(ADA);

    for (source, refusal) in [
        (world.home.path("private.png").display().to_string(), "outside what is granted"),
        (format!("{site}/cat"), "security.allow_private_urls"),
        ("notes.png".to_owned(), "not a JPEG"),
        ("huge.png".to_owned(), "5 MB"),
    ] {
        call(&world, &ada, "vision_analyze", json!({"image_url": source, "question": "What?"}))
            .await
            .has(refusal);
    }
    assert_eq!(billed(&world, "vision"), []);
}

#[tokio::test]
async fn a_used_up_budget_stops_the_paid_calls_of_the_same_step() {
    let (mut world, services) = with_painter("openai").await;
    world.home.set("budgets.per_person.daily_tokens", 4000);
    world.home.write("workspace/a.png", png("a"));
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);
    let arguments = json!({"prompt": "Bluer", "question": "What?", "image_url": "a.png"});
    let [edit, look] = ["image_generate", "vision_analyze"]
        .map(|name| json!({"name": name, "arguments": arguments}).to_string());

    world.model.will(Reply::calls(&[("tool_call", &edit), ("tool_call", &edit), ("tool_call", &look)]));
    ada.says("Go");

    ada.hears("budget is used up").await;
    assert_eq!((services.asked().len(), world.model.calls()), (1, 1));
}

#[tokio::test]
async fn pictures_of_one_step_do_not_overshoot_a_budget_together() {
    let (mut world, services) = with_painter("openai").await;
    world.home.set("budgets.per_person.daily_tokens", 4000);
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);
    let [fox, owl, elk] = ["A fox", "An owl", "An elk"]
        .map(|prompt| json!({"name": "image_generate", "arguments": {"prompt": prompt}}).to_string());

    world.model.will(Reply::calls(&[("tool_call", &fox), ("tool_call", &owl), ("tool_call", &elk)]));
    services.hold(true);
    ada.says("Go");
    services.reached(1).await;
    // Meanwhile the others would reach the service too.
    ada.asks("/status").await;
    services.hold(false);

    ada.hears("budget is used up").await;
    assert_eq!(services.asked().len(), 1);
}

#[tokio::test]
async fn openai_draws_and_edits() {
    let (mut world, services) = with_painter("openai").await;
    world.home.set("image_gen.model", "gpt-image-2-high");
    world.home.set("image_gen.price", 0.25);
    world.home.write("workspace/a.png", png("original"));
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);

    let result =
        call(&world, &ada, "image_generate", json!({"prompt": "A fox", "aspect_ratio": "portrait"})).await;
    assert_eq!([&services.last()["size"], &services.last()["quality"]], ["1024x1536", "high"]);
    pass_on(&world, &ada, &result);
    let photo = ada.gets_file("picture.png").await;
    assert_eq!((photo.kind.as_str(), &*photo.bytes), ("photo", &*png("new")));

    call(&world, &ada, "image_generate", json!({"prompt": "Bluer", "image_url": "a.png"}))
        .await
        .has("MEDIA:");
    services.last()["image"].as_str().unwrap().has("original");
    call(&world, &ada, "image_generate", json!({"prompt": "forbidden"})).await.has("Not acceptable here");
    assert_eq!(billed(&world, "image"), vec![("gpt-image-2".to_owned(), 5000, Some(0.25)); 2]);
}

#[tokio::test]
async fn what_fal_makes_is_downloaded_under_the_address_rules() {
    let (mut world, services) = with_painter("auto").await;
    world.home.write("workspace/a.png", png("original"));
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);
    call(&world, &ada, "image_generate", json!({"prompt": "A fox"})).await.has("security.allow_private_urls");
    assert_eq!(services.last()["image_size"], "landscape_16_9");

    world.home.set("security.allow_private_urls", true);
    world.daemon.restart().await;
    call(&world, &ada, "image_generate", json!({"prompt": "Bluer", "image_url": "a.png"}))
        .await
        .has("MEDIA:");

    let original = format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png("original")));
    assert_eq!(services.last()["image_urls"], json!([original]));
    assert_eq!(std::fs::read(world.home.path("workspace/attachments/picture.png")).unwrap(), png("from fal"));
}

#[tokio::test]
async fn guests_buy_nothing_and_members_only_what_a_budget_can_count() {
    let (mut world, services) = with_painter("openai").await;
    world.home.set("budgets.per_person.daily_usd", 5);
    world.home.set("access.roles", json!({"telegram:7102": "member"}));
    world.home.set_env("TELEGRAM_ALLOW_ALL_USERS", "true");
    world.daemon.start().await;
    let fox = json!({"prompt": "A fox"});

    call(&world, &world.telegram.dm(EVE), "image_generate", fox.clone()).await.lacks("MEDIA:");
    call(&world, &world.telegram.dm(BOB), "image_generate", fox.clone()).await.has("image_gen.price");
    assert!(services.asked().is_empty());
    call(&world, &world.telegram.dm(ADA), "image_generate", fox).await.has("MEDIA:");
}

#[tokio::test]
async fn stop_ends_a_drawing() {
    let (mut world, services) = with_painter("openai").await;
    world.daemon.start().await;
    let ada = world.telegram.dm(ADA);
    services.hold(true);
    world.model.will_call("tool_call", json!({"name": "image_generate", "arguments": {"prompt": "A fox"}}));
    ada.says("Go");
    services.reached(1).await;

    ada.says("/stop");

    ada.hears("Stopped").await;
    assert_eq!(billed(&world, "image").len(), 1);
}
