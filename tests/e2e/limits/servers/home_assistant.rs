//! What Home Assistant can answer, and how much of it the model sees.

use axum::Router;
use serde_json::json;

use crate::harness::{serve, stretched};
use crate::home_assistant::{ask, world_at};
use crate::limits::{edge, letters};

async fn list(states: String) -> String {
    let server = serve(Router::new().fallback(async move || states)).await;
    ask(&world_at(&server, "token-of-the-house").await, "ha_list_entities", json!({})).await
}

#[tokio::test]
#[ignore = "reads 32 MB"]
async fn the_largest_answer() {
    let states = json!([{"entity_id": "light.hall", "state": "on"}]).to_string();
    edge(16_000_000, "light.hall", "more than 16 MB", async |n| list(stretched(states.clone(), n)).await)
        .await;
}

#[tokio::test]
async fn the_part_that_is_shown() {
    let entity = |id: &str, size: usize| {
        let frame = json!({"entity_id": id, "state": ""}).to_string().len();
        json!({"entity_id": id, "state": letters(size - frame)})
    };
    edge(14_000, "light.a*light.b", r#"light.a*"next_offset":1"#, async |n| {
        list(json!([entity("light.a", 7000), entity("light.b", n - 7000)]).to_string()).await
    })
    .await;
}
