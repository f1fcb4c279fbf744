//! The public API, and what every visitor gets from the driver behind it.

use petasos::{Agent, Tool};
use serde_json::json;

use crate::harness::{Reply, Words, World, model};

fn stock(name: &str) -> Tool {
    let parameters =
        json!({"type": "object", "required": ["item"], "properties": {"item": {"type": "string"}}});
    Tool::new(name, "Count an item.", parameters, |arguments| match arguments["item"].as_str() {
        Some("sandals") => Ok(format!("12 pairs, says {}", model::KEY)),
        _ => Err("the only item is sandals".to_owned()),
    })
}

fn open(world: &World, tools: Vec<Tool>) -> Result<Agent, String> {
    petasos::init();
    Agent::open(world.home.path(""), tools).map_err(|error| error.to_string())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_program_holds_conversations_beside_a_running_gateway() {
    let world = World::start().await;
    let agent = open(&world, Vec::new()).unwrap();
    let mut first = agent.conversation().unwrap();

    assert_eq!(first.ask("One").unwrap(), "echo: One");
    assert_eq!(agent.conversation().unwrap().ask("Apart").unwrap(), "echo: Apart");
    assert_eq!(first.ask("/new").unwrap(), "echo: /new");
    assert_eq!(world.model.last_request().said(), ["One", "/new"]);

    first.ask(" ").unwrap_err().to_string().has("empty");
    world.model.will(Reply::error(400, "No such thing"));
    first.ask("Fail").unwrap_err().to_string().has("No such thing");
    assert_eq!(first.ask("Again").unwrap(), "echo: Again");

    let sources: Vec<_> = world.sessions().await.iter().map(|session| session["source"].clone()).collect();
    assert_eq!(sources, ["library", "library"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_added_tool_passes_the_gate() {
    let world = World::stopped().await;
    let result_of = |agent: &Agent, arguments| {
        world.model.will_call("stock", arguments);
        world.model.will_say("Counted.");
        assert_eq!(agent.conversation().unwrap().ask("Count").unwrap(), "Counted.");
        world.model.last_request().result()
    };

    let agent = open(&world, vec![stock("stock")]).unwrap();
    result_of(&agent, json!({"item": "sandals"})).has("12 pairs").lacks(model::KEY);
    assert!(world.model.last_request().tools().contains(&"stock"));
    result_of(&agent, json!({"item": "hats"})).has("the only item");
    result_of(&agent, json!({})).has("item").lacks("the only item");

    let broken = Tool::new("stock", "", json!({"type": "object"}), |_| panic!("a bug in the program"));
    let agent = open(&world, vec![broken]).unwrap();
    let mut conversation = agent.conversation().unwrap();
    world.model.will_call("stock", json!({}));
    conversation.ask("Count").unwrap_err();
    conversation.ask("Still there?").unwrap().has("Still there?");

    world.home.set("platform_toolsets.library", json!(["file"]));
    let agent = open(&world, vec![stock("stock")]).unwrap();
    result_of(&agent, json!({"item": "sandals"})).has("turned off");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_unfit_tool_or_home_is_refused_with_the_reason() {
    let world = World::stopped().await;
    let refusal = |tools| open(&world, tools).unwrap_err();

    refusal(vec![stock("two words")]).has("letters");
    refusal(vec![stock("stock"), stock("stock")]).has("twice");
    refusal(vec![stock("terminal")]).has("built in");
    refusal(vec![stock("tool_call")]).has("built in");
    refusal(vec![Tool::new("bare", "", json!(null), |_| Ok(String::new()))]).has("object");
    world.home.write("config.yaml", "model: [");
    refusal(Vec::new()).has("config.yaml");
}

#[tokio::test]
async fn a_one_shot_names_only_files_that_its_tools_could_read() {
    let world = World::stopped().await;
    world.model.will_call("write_file", json!({"path": "chart.txt", "content": "hi"}));
    let chart = world.daemon.current_folder().canonicalize().unwrap().join("chart.txt");
    world.model.will_say(&format!(
        "Here.\nMEDIA:{}\nMEDIA:{}",
        chart.display(),
        world.home.path(".env").display()
    ));

    let output = world.cli(&["-z", "Draw"]).await;

    output.stderr.has("could not attach");
    assert_eq!(output.success(), format!("Here.\nMEDIA:{}\n", chart.display()));
}
