//! How much of a webhook's payload a template takes.

use serde_json::{Value, json};

use super::webhooks;
use crate::harness::{Words, eventually};
use crate::limits::{KIB, edge, letters};

#[tokio::test]
async fn what_fills_a_template() {
    /// An object of so many bytes when it is indented.
    fn object(size: usize) -> Value {
        json!({"a": letters(size - "{\n  \"a\": \"\"\n}".len())})
    }
    type Row = (&'static str, usize, &'static str, &'static str, fn(usize) -> Value);
    let rows: [Row; 3] = [
        ("{__raw__}", 4000, "q\"\n}", "q\"\n…", object),
        ("{inner}", 2000, "q\"\n}", "q\"\n…", |n| json!({"inner": object(n)})),
        (
            "{a}{a}{a}{a}{b}",
            64 * KIB,
            "qz",
            "q…",
            |n| json!({"a": letters(16_000), "b": letters(n - 64_001) + "z"}),
        ),
    ];
    for (template, limit, whole, cut, payload) in rows {
        let (world, port) = webhooks(json!({"routes": {"fill": {"prompt": template}}})).await;
        edge(limit, whole, cut, async |n| {
            let before = world.model.calls();
            port.ask("POST /webhooks/fill", "", &payload(n).to_string()).await.has(" 202 ");
            eventually("the turn", async || (world.model.calls() > before).then_some(())).await;
            world.model.last_request().texts("user").pop().unwrap()
        })
        .await;
    }
}
