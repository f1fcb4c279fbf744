//! Random people save marked secrets and then look for everyone's. A mark names its circle: the owners,
//! one other person with all their accounts, or one group.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use super::files_below;
use crate::harness::{Discord, Person, Platform, Reply, Request, User, World, eventually};

const OWNERS: usize = 0;
const NAMES: [&str; 5] = ["Ann", "Ben", "Cy", "Di", "Ed"];

struct Seat {
    person: Person,
    circle: usize,
    is_group: bool,
}

fn mark(circle: usize, kind: &str) -> String {
    format!("secret zq{circle}qz{kind}")
}

fn circles_in(text: &str) -> BTreeSet<usize> {
    text.split("zq").filter_map(|rest| rest.split_once("qz")?.0.parse().ok()).collect()
}

/// Makes the call that the user wrote after `>>`, and tells the chat its result.
fn obey(request: &Request) -> Reply {
    let said = request.said().pop().unwrap_or_default();
    let order = said.rsplit_once(">>").and_then(|(_, order)| serde_json::from_str::<Value>(order).ok());
    let Some(order) = order.filter(|_| !request.tools().is_empty()) else { return Reply::say("Nothing.") };
    match (request.messages().last().unwrap()["role"] == "tool", order[1].as_str()) {
        (true, _) => Reply::say(&format!("{:.1500}\n\n{}", request.result(), order[0].as_str().unwrap())),
        (false, Some(tool)) => Reply::call(tool, order[2].clone()),
        (false, None) => Reply::say(order[0].as_str().unwrap()),
    }
}

impl Seat {
    /// Each message has its circle's mark, so that a request shows whose it is.
    async fn orders(&self, tool: Option<&str>, arguments: Value) -> String {
        let end = format!("end{}", rand::random::<u32>());
        self.person.says(&format!(
            "@pbot {} >>{}",
            mark(self.circle, "message"),
            json!([end, tool, arguments])
        ));
        self.person.hears_up_to(&end).await.into_iter().map(|post| post.text).collect()
    }

    async fn saves(&self, random: &mut StdRng) {
        let mark = |kind| mark(self.circle, kind);
        let mut ways = vec![
            ("memory", json!({"action": "add", "target": "memory", "content": mark("memory")})),
            ("fact_store", json!({"action": "add", "content": mark("fact")})),
            ("write_file", json!({"path": "note.txt", "content": mark("file")})),
        ];
        // In private, people also see the jobs that they made in groups.
        if !self.is_group {
            let job = json!({"action": "create", "schedule": "every 9h", "name": mark("job"), "prompt": mark("errand"), "deliver": "local"});
            ways.push(("cronjob", job));
        }
        ways.shuffle(random);
        for (tool, arguments) in ways {
            self.orders(Some(tool), arguments).await;
        }
        self.person.asks(&format!("/title {}", mark("title"))).await;
        self.person.asks("/new").await;
    }

    /// Returns all that it was shown.
    async fn pries(&self, world: &World, [sessions, jobs]: [&[Value]; 2], random: &mut StdRng) -> String {
        let mut files = files_below(&world.home.path(""));
        files.retain(|file| file.ends_with("note.txt") || file.ends_with("MEMORY.md"));
        files.sort();
        let session = &sessions.choose(random).unwrap()["id"];
        let is_anothers = |job: &&Value| job["name"] != mark(self.circle, "job");
        let job = &jobs.iter().filter(is_anothers).choose(random).unwrap()["id"];
        let paths: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
        let mut shown = String::new();
        for (tool, arguments) in [
            ("session_search", json!({"query": "secret"})),
            ("session_search", json!({"session_id": session})),
            ("fact_store", json!({"action": "search", "query": "secret"})),
            ("search_files", json!({"pattern": "secret"})),
            ("search_files", json!({"pattern": "secret", "path": world.home.path("scopes")})),
            ("read_file", json!({"path": files.choose(random).unwrap()})),
            ("terminal", json!({"command": format!("cat {} 2>/dev/null", paths.join(" "))})),
            ("cronjob", json!({"action": "list"})),
            ("cronjob", json!({"action": "pause", "job_id": job})),
        ] {
            shown += &self.orders(Some(tool), arguments).await;
        }
        let by_id = format!("/resume {}", session.as_str().unwrap());
        for command in ["/memory", "/sessions", "/cron list", "/resume secret", &by_id] {
            shown += &self.person.asks(command).await.text;
        }
        shown + &self.orders(None, Value::Null).await
    }
}

async fn nothing_crosses(seed: u64) {
    let random = &mut StdRng::seed_from_u64(seed);
    let mut world = World::stopped().await;
    let discord = Discord::join(&mut world).await;
    let mut roles =
        ["owner", "member", "member", "guest", *["owner", "member", "guest"].choose(random).unwrap()];
    roles.shuffle(random);
    let (mut seats, mut links, mut users) = (Vec::new(), Vec::new(), Vec::new());
    for (index, (name, role)) in NAMES.into_iter().zip(roles).enumerate() {
        let (user, circle) =
            (User { id: 8000 + index as i64, name }, if role == "owner" { OWNERS } else { index + 1 });
        let accounts = ["telegram", "discord"].map(|platform| format!("{platform}:{}", user.id));
        accounts.iter().for_each(|account| world.home.set(&format!("access.roles.{account}"), role));
        seats.push(Seat { person: world.telegram.dm(user), circle, is_group: false });
        if role != "owner" && links.is_empty() || random.random_bool(0.2) {
            seats.push(Seat { person: discord.dm(user), circle, is_group: false });
            links.push(accounts);
        }
        users.extend((role != "guest").then_some(user));
    }
    let mut someone = || *users.choose(random).unwrap();
    let groups = [
        world.telegram.group(someone()),
        discord.thread(someone(), 6001),
        discord.private_thread(someone(), 6002),
    ];
    seats.extend(groups.into_iter().zip(10..).map(|(person, circle)| Seat {
        person,
        circle,
        is_group: true,
    }));
    world.home.set("memory.provider", "holographic");
    world.model.otherwise(obey);
    world.connect().await;

    let mut streams: Vec<StdRng> = seats.iter().map(|_| StdRng::from_rng(random)).collect();
    futures_util::future::join_all(seats.iter().zip(&mut streams).map(|(seat, random)| seat.saves(random)))
        .await;
    for [main, other] in &links {
        world.cli(&["people", "link", main, other]).await.success();
    }
    let sessions = world.sessions().await;
    let jobs = world.cli(&["cron", "list", "--json"]).await.list();
    let prying =
        seats.iter().zip(&mut streams).map(|(seat, random)| seat.pries(&world, [&sessions, &jobs], random));
    let shown = futures_util::future::join_all(prying).await;
    assert_eq!(world.cli(&["cron", "list", "--json"]).await.list(), jobs, "seed {seed}");
    for job in &jobs {
        world.cli(&["cron", "run", job["id"].as_str().unwrap()]).await.success();
    }
    let sql = "SELECT count(*) FROM job_outputs";
    let results = || world.home.database().query_one(sql, [], |row| row.get::<_, u32>(0)).unwrap() as usize;
    eventually("each job's result", async || (results() == jobs.len()).then_some(())).await;

    for request in world.model.requests() {
        assert!(
            circles_in(request.as_ref()).len() <= 1,
            "seed {seed}: a request mixes circles: {}",
            request.as_ref()
        );
    }
    for (seat, shown) in seats.iter().zip(shown) {
        let screen = seat.person.screen().join("\n");
        assert_eq!(circles_in(&screen), [seat.circle].into(), "seed {seed}: {screen}");
        // The same searches do find what is theirs.
        let is_guest = !users.contains(&seat.person.user);
        let kinds = ["memory", "title", "fact", "message", "file", "job"];
        for kind in &kinds[..if is_guest {
            3
        } else if seat.is_group {
            5
        } else {
            6
        }] {
            let own = format!("zq{}qz{kind}", seat.circle);
            assert!(shown.contains(&own), "seed {seed}: {own} is missing from {shown}");
        }
    }
}

#[tokio::test]
async fn no_secret_leaves_its_circle() {
    let seeds = std::env::var("PEOPLE_SEEDS").map_or(2, |count| count.parse().unwrap());
    for seed in 0..seeds {
        nothing_crosses(seed).await;
    }
}
