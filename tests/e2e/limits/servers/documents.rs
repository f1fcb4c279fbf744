//! What one web call, and the reading of one document, may cost.

use axum::Router;
use axum::extract::Path;
use axum::response::Html;
use serde_json::json;

use crate::harness::{Reply, Words, World, serve};
use crate::limits::{edge, letters, long_step, numbered};

async fn start() -> World {
    World::start_with(json!({"security.allow_private_urls": true})).await
}

async fn read(world: &World, url: String) -> String {
    long_step(world, 40, Reply::call("web_extract", json!({"urls": [url]}))).await
}

#[tokio::test]
#[ignore = "waits 150 s"]
async fn a_whole_call() {
    let (site, world) = (serve(Router::new().fallback(std::future::pending::<()>)).await, start().await);
    let arguments = numbered(5, |n| json!({"urls": vec![format!("{site}/{n}"); 5]}).to_string());
    let calls: Vec<_> = arguments.iter().map(|arguments| ("web_extract", arguments.as_str())).collect();

    // Eight are read at once, and each takes its 45 s. So the 25th begins after 135 s.
    let results = long_step(&world, 150, Reply::calls(&calls)).await;

    let count = |words| results.matches(words).count();
    assert_eq!((count("within 45 s"), count("within 150 s, since too many pages")), (24, 1), "{results}");
}

#[tokio::test]
#[ignore = "makes 40 MB of text"]
async fn the_text_of_a_document() {
    // The text spells out each link's address, so a small page makes much of it.
    let page = async |Path((links, rest)): Path<(usize, usize)>| {
        let links = "<a href=a>a</a>".repeat(links);
        Html(format!("<base href='http://a.test/{}/'>{links}{}", letters(100_000), letters(rest)))
    };
    let (site, world) =
        (serve(Router::new().route("/{links}/{rest}", axum::routing::get(page))).await, start().await);
    let one = read(&world, format!("{site}/1/0")).await;
    let length = one.split_once("15000 of ").and_then(|(_, rest)| rest.split_once('.')).expect(&one).0;
    let link: usize = length.parse().unwrap();

    edge(20_000_000, "15000 of 20000000.", "more than 20 MB of text", async |n| {
        read(&world, format!("{site}/{}/{}", n / link, n % link)).await
    })
    .await;
}

#[cfg(target_os = "linux")]
mod converter {
    //! Its limits are read from the kernel and then lowered, since using them up would strain the machine.

    use std::fs;

    use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};

    use super::*;
    use crate::harness::eventually;

    /// The soft and hard limits of the gateway's converter, once it has set them.
    fn limits_of(process: &std::path::Path, world: &World) -> Option<String> {
        let is_ours = fs::read_link(process.join("cwd")).ok()? == world.daemon.current_folder();
        let limits = fs::read_to_string(process.join("limits")).ok().filter(|_| is_ours)?;
        Some(limits.split_whitespace().collect::<Vec<_>>().join(" "))
            .filter(|it| it.contains("cpu time 20 21 "))
    }

    /// Reads a page whose parsing takes hours, and hands its converter to `hinder`.
    async fn read_an_endless_page(hinder: impl FnOnce(Pid)) -> String {
        let site = serve(Router::new().fallback(async || Html("<div>".repeat(500_000)))).await;
        let world = start().await;
        let catch = async {
            let (pid, limits) = eventually("the converter", async || {
                fs::read_dir("/proc").unwrap().flatten().find_map(|entry| {
                    let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
                    Some((pid, limits_of(&entry.path(), &world)?))
                })
            })
            .await;
            limits.has("data size 536870912 536870912 ");
            hinder(pid);
        };
        tokio::join!(read(&world, site), catch).0
    }

    fn lower(resource: Resource, current: u64, maximum: u64) -> impl FnOnce(Pid) {
        move |pid| {
            _ = prlimit(Some(pid), resource, Rlimit { current: Some(current), maximum: Some(maximum) })
                .unwrap()
        }
    }

    #[tokio::test]
    async fn memory() {
        read_an_endless_page(lower(Resource::Data, 1 << 20, 1 << 20)).await.has("in 512 MiB of memory");
    }

    #[tokio::test]
    async fn processor_time() {
        read_an_endless_page(lower(Resource::Cpu, 1, 21)).await.has("in 20 s of processor time");
    }

    #[tokio::test]
    #[ignore = "waits 40 s"]
    async fn time_in_all() {
        read_an_endless_page(|pid| kill_process(pid, Signal::STOP).unwrap())
            .await
            .has("not read within 40 s");
    }
}
