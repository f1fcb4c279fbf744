//! Voice and pictures.

mod aloud;
mod pictures;
mod services;
mod speech;

use serde_json::{Value, json};

use crate::harness::{Person, World};

/// The result that the model gets.
async fn call(world: &World, person: &Person, name: &str, arguments: Value) -> String {
    world.model.will_call("tool_call", json!({"name": name, "arguments": arguments}));
    world.model.will_say("Done.");
    person.says("Go");
    person.hears("Done.").await;
    world.model.last_request().result()
}

/// Has the model pass on the lines that `result` asks for.
fn pass_on(world: &World, person: &Person, result: &str) {
    world.model.will_say(result.split_once("answer:\n").expect(result).1);
    person.says("Send it");
}

/// The model, the tokens made and the cost of each call for `purpose`.
fn billed(world: &World, purpose: &str) -> Vec<(String, i64, Option<f64>)> {
    let database = world.home.database();
    let mut query = database.prepare("SELECT model, output, usd FROM usage WHERE purpose = ?").unwrap();
    let rows = query.query_map([purpose], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?))).unwrap();
    rows.map(Result::unwrap).collect()
}
