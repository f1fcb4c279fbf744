//! The gateway and all around it: setting it up, watching it, and waiting for it to come to rest.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use tokio::time::sleep;

use super::actor::{self, Notes};
use super::crowd::Crowd;
use super::jobs::Jobs;
use super::process::{self, Process};
use super::tally::Tally;
use super::wire::Wires;
use super::{Size, verdict};
use crate::harness::telegram::Call;
use crate::harness::{DEADLINE, Discord, Fault, Platform, Slack, World, eventually};

/// How Telegram answers a repeat of an edit or a deletion that had taken effect.
const HARMLESS: [&str; 2] = ["message is not modified", "message to delete not found"];
pub const LATE_READ_BACK: &str = "discord: read-backs past the nonce's time";

pub struct Stage {
    pub process: Process,
    pub world: World,
    pub discord: Discord,
    pub slack: Slack,
    pub platforms: [Arc<dyn Platform>; 3],
    pub wires: Wires,
    pub crowd: Crowd,
    pub jobs: Jobs,
    pub notes: Arc<Mutex<Notes>>,
    pub tally: Tally,
    /// What was sent to Telegram, took effect and was not confirmed.
    pub unconfirmed: HashSet<String>,
    /// For each kill and cut: how many posts Telegram had just before it, and once all had landed.
    pub breaks: Vec<(usize, usize)>,
    /// The running process has called Telegram, so its start-up is over.
    pub is_up: bool,
    pub identifies: usize,
}

impl Stage {
    pub async fn build(seed: u64, size: &Size) -> Self {
        let (mut world, wires, tally) = (World::stopped().await, Wires::new(), Tally::default());
        let (discord, slack) = (Discord::join(&mut world).await, Slack::join(&mut world).await);
        slack.give_full_pages();
        let home = &world.home;
        for (name, url) in [
            ("telegram", world.telegram.base_url()),
            ("discord", discord.origin()),
            ("slack", slack.base_url()),
        ] {
            home.set(&format!("platforms.{name}.extra.base_url"), wires.to(&url).await);
        }
        home.set("streaming.enabled", true);
        home.set("display.tool_progress", "new");
        home.set("model.timeout", 5);
        home.set("model.context_length", 1_000_000);

        let platforms: [Arc<dyn Platform>; 3] =
            [Arc::new(world.telegram.clone()), Arc::new(discord.clone()), Arc::new(slack.clone())];
        let mut crowd = Crowd::default();
        platforms.iter().for_each(|platform| crowd.gather(home, platform, size.private_chats));
        Self {
            process: Process::new(&world.daemon, process::log_path(seed, size.kills)),
            notes: actor::cast(&world.model, tally.clone()),
            world,
            discord,
            slack,
            platforms,
            wires,
            crowd,
            jobs: Jobs::default(),
            tally,
            unconfirmed: HashSet::new(),
            breaks: Vec::new(),
            is_up: false,
            identifies: 0,
        }
    }

    /// Everyone speaks once in calm, since Discord gives no way to find a first DM that was missed.
    pub async fn open(&mut self) {
        self.start();
        for platform in &self.platforms {
            platform.connects_after(0).await;
        }
        // An owner's first chat is where alarms go.
        for office in &self.crowd.offices {
            office.person.chats("Hello").await;
        }
        self.crowd.all_speak();
        self.settle().await;
        for _ in 0..self.crowd.offices.len() {
            self.jobs.add_recurring(&self.world, &self.crowd.offices).await;
        }
    }

    pub fn start(&mut self) {
        self.watch();
        self.is_up = false;
        self.process.start();
    }

    pub async fn until_up(&mut self) {
        eventually("the end of the start-up", async || {
            self.process.running();
            self.watch();
            self.is_up.then_some(())
        })
        .await;
    }

    /// Does something that leaves the sends of that moment unconfirmed.
    pub async fn sever(&mut self, act: impl FnOnce(&mut Self)) {
        let posts = |stage: &Self| stage.platforms[0].transcript().read(|transcript| transcript.posts.len());
        let before = posts(self);
        act(self);
        // The fakes share this thread, and have yet to read what was on its way.
        sleep(Duration::from_millis(10)).await;
        for _ in 0..20 {
            tokio::task::yield_now().await;
        }
        self.breaks.push((before, posts(self)));
    }

    /// Counts the faults that have hit, and lets the fakes forget their calls.
    pub fn watch(&mut self) {
        self.world.model.forget_requests();
        let calls = [self.world.telegram.take_calls(), self.discord.take_calls(), self.slack.take_calls()];
        for (platform, calls) in self.platforms.clone().iter().zip(calls) {
            calls.into_iter().for_each(|call| self.note(platform.as_ref(), call));
            let mut refusals = platform.take_refusals();
            refusals.retain(|refusal| !HARMLESS.iter().any(|words| refusal.ends_with(words)));
            assert_eq!(refusals, [""; 0], "the gateway sent requests that the real service refuses");
        }
    }

    fn note(&mut self, platform: &dyn Platform, Call { method, params, fault }: Call) {
        let facts = platform.facts();
        match method.as_str() {
            "getMe" => self.is_up = true,
            "get_bot_gateway" => self.identifies += 1,
            "get_my_user" => self.tally.add(LATE_READ_BACK, 1),
            "editMessageText" | "update_message" | "chat.update" => {
                self.tally.add(format!("{}: edits of previews", facts.name), 1)
            }
            _ => {}
        }
        let Some(fault) = fault else { return };
        if method == facts.send {
            self.tally.add(send_fault(facts.name, &fault), 1);
        } else {
            self.tally.add(format!("{}: faults on other calls", facts.name), 1);
        }
        if method == "sendMessage" && matches!(fault, Fault::TakenBadGateway | Fault::TakenUnanswered) {
            self.unconfirmed.insert(params["text"].as_str().unwrap().to_owned());
        }
    }

    /// While the gateway is down, changes the store as a long downtime would.
    pub fn as_time_would(&self, sql: &str) {
        let database = self.world.home.database();
        // Folding the log into the file is left to the gateway's own recovery.
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
        database.execute(sql, []).unwrap();
    }

    /// The gateway is not started anew: it must recover as it is.
    pub async fn heal(&mut self) {
        self.platforms.iter().for_each(|platform| platform.heal());
        self.notes.lock().unwrap().lapses.clear();
        self.process.limit_files(None);
        // Ends the calls that hang.
        self.sever(|stage| _ = stage.wires.cut()).await;
        self.jobs.pause_recurring(&self.world).await;
    }

    /// Waits until every check holds, and fails once the chats have stood still for the usual deadline.
    pub async fn settle(&mut self) -> Tally {
        let (mut posts, mut moved) = (0, Instant::now());
        loop {
            sleep(Duration::from_millis(300)).await;
            self.process.running();
            self.watch();
            let now = self
                .platforms
                .iter()
                .map(|it| it.transcript().read(|transcript| transcript.posts.len()))
                .sum();
            if std::mem::replace(&mut posts, now) != now {
                moved = Instant::now();
                continue;
            }
            let is_last_look = moved.elapsed() > *DEADLINE;
            match verdict::reach(self).await {
                Ok(figures) => return figures,
                Err(problems) => assert!(!is_last_look, "{}\n{}", problems.join("\n"), self.tally),
            }
            // A verdict on a long run is costly.
            sleep(moved.elapsed().min(Duration::from_secs(5))).await;
        }
    }

    pub async fn close(&mut self) {
        self.sever(|stage| stage.process.kill()).await;
        self.watch();
        let check = self.world.home.database().query_row("PRAGMA integrity_check", [], |row| row.get(0));
        assert_eq!(check, Ok("ok".to_owned()));
        assert_eq!(self.process.panics(), 0, "panics in the gateway's log");
    }
}

pub fn send_fault(platform: &str, fault: &Fault) -> String {
    let what = match fault {
        Fault::RateLimit(_) => "429",
        Fault::Error(..) => "5xx",
        Fault::Stall => "stall",
        Fault::TakenUnanswered => "stall after taking effect",
        Fault::TakenBadGateway => "5xx after taking effect",
    };
    format!("{platform}: send: {what}")
}
