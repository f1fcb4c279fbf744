//! Gives the agent a tool: `cargo run --example tool ~/.petasos`

use petasos::{Agent, Tool};
use serde_json::json;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    petasos::init();
    let home = std::env::args_os().nth(1).ok_or("name a home, such as ~/.petasos")?;

    let parameters =
        json!({"type": "object", "required": ["item"], "properties": {"item": {"type": "string"}}});
    let stock = Tool::new(
        "stock",
        "Count an item in the warehouse.",
        parameters,
        |arguments| match arguments["item"].as_str() {
            Some("sandals") => Ok("12 pairs".to_owned()),
            _ => Err("the only item is sandals".to_owned()),
        },
    );

    let agent = Agent::open(home, vec![stock])?;
    println!("{}", agent.conversation()?.ask("How many sandals do we have?")?);
    Ok(())
}
