//! The `ha_*` tools against Home Assistant itself.

use serde_json::json;

use super::from_script;
use crate::harness::Words;
use crate::home_assistant::{ask, look_and_switch, world_at};

#[tokio::test]
#[ignore = "needs Home Assistant"]
async fn the_real_server_answers_as_the_fake_does() {
    let url = from_script("INTEROP_HASS_URL");
    look_and_switch(&world_at(&url, &from_script("INTEROP_HASS_TOKEN")).await).await;

    let world = world_at(&url, "not-the-token-0123456789").await;
    ask(&world, "ha_list_entities", json!({})).await.has("401").has("HASS_TOKEN");
}
