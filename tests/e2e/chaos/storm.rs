//! What goes wrong, life by life of the gateway. Each life but the last ends in `kill -9`.

use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use strum::VariantArray;
use tokio::time::sleep;

use self::Death::{Recovering, Starting, Working};
use super::Size;
use super::actor::Lapse;
use super::stage::{LATE_READ_BACK, Stage, send_fault};
use crate::harness::Fault;
use crate::harness::discord::Hangup;

const FAULTS: [Fault; 5] =
    [Fault::RateLimit(1), Fault::SERVER_ERROR, Fault::TakenBadGateway, Fault::Stall, Fault::TakenUnanswered];
/// Beside the sends, in the order of [`Stage::platforms`].
const OTHER_CALLS: [&[&str]; 3] = [
    &["getUpdates", "getUpdates", "editMessageText", "deleteMessage", "sendChatAction", "setMessageReaction"],
    &["list_messages", "get_bot_gateway", "update_message", "delete_message", "add_my_message_reaction"],
    &[
        "conversations.history",
        "conversations.replies",
        "apps.connections.open",
        "chat.update",
        "chat.delete",
        "users.conversations",
    ],
];
/// Series of deaths, which are shuffled. The longest can get a turn parked.
const DEATHS: [&[Death]; 10] = [
    &[Working],
    &[Starting, Working],
    &[Recovering, Working],
    &[Working],
    &[Starting, Recovering, Working],
    &[Working],
    &[Starting, Working],
    &[Working],
    &[Recovering, Recovering, Recovering, Recovering, Working],
    &[Working],
];
/// People wait a little while this many messages have not reached the model.
const LONGEST_BACKLOG: usize = 150;
/// A run goes on for at most this many more lives, until every kind of fault has hit.
const SPARE_LIVES: usize = 60;

#[derive(Clone, Copy, PartialEq, strum::Display, VariantArray)]
enum Death {
    #[strum(serialize = "kills: during start-up")]
    Starting,
    #[strum(serialize = "kills: during recovery")]
    Recovering,
    #[strum(serialize = "kills: at work")]
    Working,
}

#[derive(Clone, Copy, strum::Display, VariantArray)]
enum Mishap {
    #[strum(serialize = "dropped: HTTP connections")]
    CutWires,
    #[strum(serialize = "dropped: Discord's socket")]
    CutDiscord,
    #[strum(serialize = "dropped: Slack's socket")]
    CutSlack,
    #[strum(serialize = "full disk: spells in which a write failed")]
    FullDisk,
}

pub struct Storm<'a> {
    stage: &'a mut Stage,
    seed: u64,
    random: StdRng,
    /// How long the latest start-up took.
    start_up: Duration,
}

impl<'a> Storm<'a> {
    pub fn new(stage: &'a mut Stage, seed: u64) -> Self {
        Self { stage, seed, random: StdRng::seed_from_u64(seed), start_up: Duration::from_millis(20) }
    }

    /// Begins and ends with a running gateway.
    pub async fn rage(mut self, size: &Size) {
        let deaths: Vec<Death> = DEATHS.into_iter().flatten().copied().cycle().take(size.kills).collect();
        let mut series: Vec<&[Death]> = deaths.split_inclusive(|death| *death == Working).collect();
        series[1..].shuffle(&mut self.random);
        let deaths = series.concat();
        for (life, death) in deaths.iter().enumerate() {
            let working = deaths[life..].iter().filter(|death| **death == Working).count();
            let messages = size.messages.saturating_sub(self.stage.crowd.asked).div_ceil(working.max(1));
            self.live(life, *death, messages).await;
        }
        for life in size.kills.. {
            let missing = self.missing();
            if missing.is_empty() {
                break;
            }
            assert!(
                life < size.kills + SPARE_LIVES,
                "these never happened: {missing:?}\n{}",
                self.stage.tally
            );
            let death =
                Death::VARIANTS.iter().find(|death| life % 2 == 0 && missing.contains(&death.to_string()));
            self.live(life, death.copied().unwrap_or(Working), 50).await;
        }
        self.survive().await;
    }

    /// A restart would hide a process that a fault has stuck, so the last one meets every mishap and lives.
    async fn survive(&mut self) {
        self.random = StdRng::seed_from_u64(!self.seed);
        self.plant_faults();
        self.stage.until_up().await;
        self.work(30).await;
        for mishap in Mishap::VARIANTS {
            self.strike(*mishap).await;
        }
    }

    fn missing(&self) -> Vec<String> {
        let mut wanted = vec![
            LATE_READ_BACK.to_owned(),
            "tool calls: cut by a kill".into(),
            "tool calls: with a result".into(),
        ];
        wanted.extend(Death::VARIANTS.iter().map(Death::to_string));
        wanted.extend(Mishap::VARIANTS.iter().map(Mishap::to_string));
        wanted.extend(Lapse::VARIANTS.iter().map(Lapse::to_string));
        for name in self.stage.platforms.iter().map(|platform| platform.facts().name) {
            wanted.extend(FAULTS.iter().map(|fault| send_fault(name, fault)));
            wanted.extend([format!("{name}: faults on other calls"), format!("{name}: edits of previews")]);
        }
        wanted.retain(|what| self.stage.tally.of(what) == 0);
        wanted
    }

    /// The rest of the running process's life, its death, and the start of the next.
    async fn live(&mut self, life: usize, death: Death, messages: usize) {
        // A life's dice do not depend on how the lives before it went.
        self.random = StdRng::seed_from_u64(self.seed.rotate_left(32) ^ life as u64);
        self.plant_faults();
        match death {
            Starting => sleep(self.start_up.mul_f64(self.random.random())).await,
            Recovering => {
                self.start_up().await;
                self.pause(0..150).await;
            }
            Working => {
                self.start_up().await;
                self.work(messages).await;
            }
        }
        self.stage.sever(|stage| stage.process.kill()).await;
        self.stage.watch();
        // A start-up can be over sooner than the last.
        let death = match (self.stage.is_up, death) {
            (true, Starting) => Recovering,
            _ => death,
        };
        self.stage.tally.add(death, 1);
        self.stay_down();
        self.stage.start();
    }

    /// A kind that has not hit yet is always planted.
    fn wants(&mut self, what: &str, chance: f64) -> bool {
        self.random.random_bool(chance) || self.stage.tally.of(what) == 0
    }

    fn plant_faults(&mut self) {
        for (platform, other_calls) in self.stage.platforms.clone().iter().zip(OTHER_CALLS) {
            platform.heal();
            let facts = platform.facts();
            for fault in FAULTS {
                let (skip, call) =
                    (self.random.random_range(0..4), *other_calls.choose(&mut self.random).unwrap());
                if self.wants(&send_fault(facts.name, &fault), 0.4) {
                    platform.inject(fault.clone().on(facts.send).after(skip).times(1));
                }
                if self.wants(&format!("{}: faults on other calls", facts.name), 0.3) {
                    platform.inject(fault.on(call).after(skip).times(1));
                }
            }
        }
        let lapses =
            Lapse::VARIANTS.iter().copied().filter(|lapse| self.wants(&lapse.to_string(), 0.4)).collect();
        self.stage.notes.lock().unwrap().lapses = lapses;
    }

    async fn start_up(&mut self) {
        let (began, is_full) = (Instant::now(), self.random.random_bool(0.1));
        if is_full {
            self.fill_disk().await;
        }
        self.stage.until_up().await;
        if !is_full {
            self.start_up = began.elapsed();
        }
    }

    async fn work(&mut self, messages: usize) {
        let schedule = format!("{}s", self.random.random_range(1..4));
        self.stage.jobs.add(&self.stage.world, &self.stage.crowd.offices, &schedule).await;
        let mut mishaps = Vec::new();
        for mishap in Mishap::VARIANTS {
            let after = self.random.random_range(0..messages.max(1));
            mishaps.extend(self.wants(&mishap.to_string(), 0.25).then_some((after, *mishap)));
        }
        // Long enough for previews, whatever the number of messages.
        let (gap, patience) = (5000 / messages.max(1) as u64 + 1, Instant::now() + Duration::from_secs(4));
        let mut said = 0;
        while said < messages {
            self.pause(0..gap).await;
            while self.backlog() > LONGEST_BACKLOG && Instant::now() < patience {
                sleep(Duration::from_millis(20)).await;
            }
            said += self.stage.crowd.someone_speaks(&mut self.random);
            for (_, mishap) in mishaps.extract_if(.., |(after, _)| *after < said).collect::<Vec<_>>() {
                self.strike(mishap).await;
            }
            self.stage.watch();
        }
        self.pause(0..30).await;
    }

    fn backlog(&self) -> usize {
        self.stage.crowd.asked - self.stage.notes.lock().unwrap().seen.len()
    }

    async fn strike(&mut self, mishap: Mishap) {
        match mishap {
            Mishap::CutWires => self.stage.sever(|stage| stage.tally.add(mishap, stage.wires.cut())).await,
            Mishap::CutDiscord => {
                let how =
                    [Hangup::Cut, Hangup::CutAndForget, Hangup::AskToReconnect].choose(&mut self.random);
                if self.stage.discord.is_connected() {
                    self.stage.discord.hang_up(*how.unwrap());
                    self.stage.tally.add(mishap, 1);
                }
            }
            Mishap::CutSlack => self.stage.tally.add(mishap, self.stage.slack.cut_socket().into()),
            Mishap::FullDisk => self.fill_disk().await,
        }
    }

    /// Either no write works, or the log of the database ends partway, which tears a commit.
    async fn fill_disk(&mut self) {
        let log = self.stage.world.home.path("petasos.db-wal").metadata().map_or(0, |file| file.len());
        let room = (log as f64 * self.random.random_range(-1.0..1.0_f64).max(0.0)) as u64;
        let failed = self.stage.process.failed_writes();
        self.stage.process.limit_files(Some(room));
        for _ in 0..4 {
            self.stage.crowd.someone_speaks(&mut self.random);
            self.pause(20..150).await;
        }
        self.stage.process.limit_files(None);
        self.stage.tally.add(Mishap::FullDisk, (self.stage.process.failed_writes() > failed).into());
    }

    fn stay_down(&mut self) {
        self.stage.crowd.someone_speaks(&mut self.random);
        // The gateway would otherwise ration its connections to Discord, to one in two minutes.
        if self.stage.identifies > 30 {
            self.stage.identifies = 0;
            self.stage.as_time_would("DELETE FROM account_notes WHERE name = 'identifies'");
        }
        if self.wants(LATE_READ_BACK, 0.3) {
            self.stage.discord.forget_nonces();
            self.stage.as_time_would(
                "UPDATE outbox SET created_at = created_at - 100000 WHERE platform = 'discord' AND state = 'waiting'",
            );
        }
    }

    async fn pause(&mut self, millis: std::ops::Range<u64>) {
        sleep(Duration::from_millis(self.random.random_range(millis))).await;
    }
}
