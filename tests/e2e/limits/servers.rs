//! What web sites, search services and MCP servers can answer.

mod documents;
mod home_assistant;
mod mcp;
mod studio;

use axum::extract::Path;
use axum::response::{IntoResponse, Redirect};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::chats::png;
use super::{KIB, call, call_bridged, edge, letters, numbered, padded, run};
use crate::harness::{Words, World, serve, stretched};

#[tokio::test]
async fn web_sites() {
    let hop = async |Path(left): Path<usize>| match left {
        0 => "Arrived".into_response(),
        _ => Redirect::temporary(&format!("/hops/{}", left - 1)).into_response(),
    };
    let sized = async |Path(size): Path<usize>| letters(size);
    let site = &serve(Router::new().route("/hops/{left}", get(hop)).route("/size/{size}", get(sized))).await;
    let world = World::start_with(json!({"security.allow_private_urls": true})).await;
    let read = async |urls: Vec<String>| call(&world, "web_extract", json!({"urls": urls})).await;

    edge(5, "Arrived", "1 to 5 URLs", async |n| read(vec![format!("{site}/hops/0"); n]).await).await;
    edge(8192, "Arrived", "at most 8192 bytes", async |n| {
        read(vec![padded(&format!("{site}/hops/0?"), n)]).await
    })
    .await;
    for (path, limit, works, refusal) in [
        ("hops", 10, "Arrived", "more than 10 redirects"),
        ("size", 15_000, "qq", "call again with offset 15000"),
    ] {
        edge(limit, works, refusal, async |n| read(vec![format!("{site}/{path}/{n}")]).await).await;
    }
    let heading = format!("URL: {site}/size/32000\n\n").len();
    edge(32_000, "qq", "read_file", async |n| {
        call(
            &world,
            "web_extract",
            json!({"urls": [format!("{site}/size/{}", n - heading)], "char_limit": n}),
        )
        .await
    })
    .await;
}

#[tokio::test]
#[ignore = "waits 45 s"]
async fn a_site_that_never_answers() {
    let site = serve(Router::new().fallback(std::future::pending::<()>)).await;
    let world = World::start_with(json!({"security.allow_private_urls": true})).await;
    call(&world, "web_extract", json!({"urls": [site]})).await.has("within 45 s");
}

#[tokio::test]
async fn a_search_service() {
    // A query that is a number gives the answer's size.
    let search = async |query: axum::extract::Query<std::collections::HashMap<String, String>>| {
        let found =
            json!({"results": [{"title": "Tides", "url": "https://a.test", "content": "Moon"}]}).to_string();
        stretched(found, query["q"].parse().unwrap_or(0))
    };
    let mut world = World::stopped().await;
    world.home.set_env("SEARXNG_URL", &serve(Router::new().fallback(search)).await);
    world.daemon.start().await;
    let search = async |query: String| call(&world, "web_search", json!({"query": query})).await;

    edge(400, "Tides", "1 to 400 characters", async |n| search("é".repeat(n)).await).await;
    edge(4_000_000, "Tides", "4 MB", async |n| search(n.to_string()).await).await;
}

/// The log of a gateway whose MCP server has these pages of tools, and what a call of the last gives.
async fn with_mcp_server(pages: Vec<Vec<Value>>, content: Vec<Value>) -> String {
    let last = format!("mcp__big__{}", pages.concat().last().unwrap()["name"].as_str().unwrap());
    let world = offered(pages, content).await;
    call_bridged(&world, &last, json!({})).await + &world.daemon.log()
}

/// A gateway whose MCP server has these pages of tools, which all answer with `content`.
async fn offered(pages: Vec<Vec<Value>>, content: Vec<Value>) -> World {
    let pages = std::sync::Arc::new(pages);
    let answer = async move |Json(request): Json<Value>| {
        let page = request["params"]["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
        let result = match request["method"].as_str().unwrap() {
            "initialize" => json!({
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "big", "version": "1"},
            }),
            "tools/list" => {
                json!({"tools": pages[page], "nextCursor": pages.get(page + 1).map(|_| (page + 1).to_string())})
            }
            "tools/call" => json!({"content": content}),
            _ => return axum::http::StatusCode::ACCEPTED.into_response(),
        };
        Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).into_response()
    };
    let url = serve(Router::new().route("/", post(answer))).await;
    let world = World::start_with(json!({"mcp_servers.big.url": url})).await;
    world.daemon.logs("MCP server big").await;
    world
}

fn tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

#[tokio::test]
async fn mcp_servers() {
    let offering =
        async |pages| with_mcp_server(pages, vec![json!({"type": "text", "text": "It ran"})]).await;

    edge(1000, "It ran", "only 1000 tools*tools.include", async |n| {
        offering(vec![numbered(n, |n| tool(&format!("t{n:04}")))]).await
    })
    .await;
    edge(128, "It ran", "128 KiB", async |n| {
        let schema = json!({"type": "object", "properties": {"a": {"type": "string", "enum": [letters(n * KIB - 500)]}}});
        offering(vec![vec![json!({"name": "a", "inputSchema": schema})]]).await
    })
    .await;
    for (length, is_offered) in [(256, true), (257, false)] {
        let log = offering(vec![vec![tool(&letters(length)), tool("a")]]).await;
        assert_eq!((log.mentions("with 2 tools"), log.mentions("256 bytes")), (is_offered, !is_offered));
    }
    edge(20, ".png", "limit is 20 files", async |n| {
        let image = json!({"type": "image", "mimeType": "image/png", "data": "VGVh"});
        with_mcp_server(vec![vec![tool("a")]], vec![image; n]).await
    })
    .await;
}

#[tokio::test]
#[ignore = "fetches 2,000 pages"]
async fn an_mcp_servers_pages() {
    edge(1000, "It ran", "limit of 1000 pages", async |n| {
        let pages = numbered(n, |n| vec![tool(&format!("t{n}"))]);
        with_mcp_server(pages, vec![json!({"type": "text", "text": "It ran"})]).await
    })
    .await;
}

#[tokio::test]
#[ignore = "reads 20 MB"]
async fn the_largest_download() {
    let site =
        serve(Router::new().route("/{size}", get(async |Path(size): Path<usize>| letters(size)))).await;
    let world = World::start_with(json!({"security.allow_private_urls": true})).await;
    edge(20_000_000, "qq", "larger than*20 MB", async |n| {
        call(&world, "web_extract", json!({"urls": [format!("{site}/{n}")]})).await
    })
    .await;
}

#[tokio::test]
async fn results_of_a_search() {
    let results =
        numbered(30, |n| json!({"title": "Tides", "url": format!("https://a.test/{n}"), "content": "Moon"}));
    let mut world = World::stopped().await;
    let service = Router::new().fallback(async move || Json(json!({"results": results})));
    world.home.set_env("SEARXNG_URL", &serve(service).await);
    world.daemon.start().await;
    for limit in [20, 21] {
        let found = call(&world, "web_search", json!({"query": "sea", "limit": limit})).await;
        assert_eq!(found.matches("Tides").count(), 20);
    }
}

#[tokio::test]
async fn what_the_model_sees_of_an_mcp_tool() {
    let described = async |tool: Value| {
        let world = offered(vec![vec![tool]], Vec::new()).await;
        call(&world, "tool_describe", json!({"name": "mcp__big__a"})).await
    };
    edge(4000, "qq", "q…", async |n| {
        described(json!({"name": "a", "description": letters(n), "inputSchema": {"type": "object"}})).await
    })
    .await;
    for (depth, is_seen) in [(24, true), (25, false)] {
        let wrap = |inner, _| json!({"type": "object", "properties": {"a": inner}});
        let schema = (0..depth).fold(json!({"type": "string", "description": "Deepest"}), wrap);
        let text = described(json!({"name": "a", "inputSchema": schema})).await;
        assert_eq!(text.has("properties").mentions("Deepest"), is_seen, "{text}");
    }
}

#[tokio::test]
async fn a_hubs_redirects() {
    edge(5, "exit 0*tea", "redirects too often", async |hops| {
        let hop = async |Path(left): Path<usize>| match left {
            0 => Json(json!({"skills": [{"name": "tea", "description": "Tea.", "files": ["SKILL.md"]}]}))
                .into_response(),
            _ => Redirect::temporary(&format!("/hops/{}", left - 1)).into_response(),
        };
        let first = async move || Redirect::temporary(&format!("/hops/{}", hops - 1));
        let hub = serve(Router::new().route("/hops/{left}", get(hop)).fallback(first)).await;
        run(&World::stopped().await, &["skills", "browse", &hub]).await
    })
    .await;
}

#[tokio::test]
async fn a_providers_list_of_models() {
    let models = numbered(5001, |n| json!({"id": format!("pot{n}")}));
    let provider = serve(Router::new().fallback(async move || Json(json!({"data": models})))).await;
    let world = World::stopped().await;
    world.home.set("model.base_url", provider);
    world.cli(&["model"]).await.success().has("pot4999").lacks("pot5000");
}

#[tokio::test]
async fn a_hubs_skills() {
    let skills =
        numbered(5001, |n| json!({"name": format!("pot{n}"), "description": "Tea.", "files": ["SKILL.md"]}));
    let hub = serve(Router::new().fallback(async move || Json(json!({"skills": skills})))).await;
    let offers = World::stopped().await.cli(&["skills", "browse", &hub, "--json"]).await.list();
    assert_eq!(offers.len(), 5000);
}

#[tokio::test]
async fn a_picture_to_edit() {
    let paint = async |picture: axum::body::Body| {
        axum::body::to_bytes(picture, usize::MAX).await.unwrap();
        Json(json!({"data": [{"b64_json": BASE64_STANDARD.encode(png(100))}]}))
    };
    let openai =
        json!({"base_url": serve(Router::new().fallback(paint)).await, "api_key": "key-of-the-painter"});
    let world = World::start_with(json!({"image_gen": {"provider": "openai", "openai": openai}})).await;
    edge(25_000_000, "MEDIA:", "25 MB", async |n| {
        world.home.write("workspace/a.png", png(n));
        call_bridged(&world, "image_generate", json!({"prompt": "Bluer", "image_url": "a.png"})).await
    })
    .await;
}

#[tokio::test]
async fn blocks_of_an_answer() {
    edge(4096, "exit 0*Read.", "ask for less", async |blocks| {
        let event = |data: Value| format!("event: {}\ndata: {data}\n\n", data["type"].as_str().unwrap());
        let block = |index: usize, block: Value| {
            event(json!({"type": "content_block_start", "index": index, "content_block": block}))
                + &event(json!({"type": "content_block_stop", "index": index}))
        };
        let stream = [
            event(json!({"type": "message_start", "message": {"usage": {"input_tokens": 1}}})),
            numbered(blocks - 1, |index| block(index, json!({"type": "redacted_thinking", "data": "VGVh"}))).concat(),
            event(json!({"type": "content_block_start", "index": blocks, "content_block": {"type": "text", "text": "Re"}})),
            event(json!({"type": "content_block_delta", "index": blocks, "delta": {"type": "text_delta", "text": "ad."}})),
            event(json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}})),
            event(json!({"type": "message_stop"})),
        ];
        let answer = ([("content-type", "text/event-stream")], stream.concat());
        let world = World::stopped().await;
        world.home.set("model.base_url", serve(Router::new().fallback(async move || answer)).await);
        world.home.set("model.api_mode", "anthropic_messages");
        run(&world, &["-z", "Hello"]).await
    })
    .await;
}
