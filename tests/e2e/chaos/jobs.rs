//! Scheduled jobs. Each run calls a tool, and then answers in an office.

use chrono::Utc;

use super::crowd::Chat;
use crate::harness::World;

pub struct Job {
    pub id: String,
    /// Its name, and its whole prompt.
    pub name: String,
    pub office: usize,
    /// For one that runs each minute: the minute before it was made.
    since: Option<i64>,
    /// How many slots it has had at most.
    pub slots: usize,
}

#[derive(Default)]
pub struct Jobs(pub Vec<Job>);

const EACH_MINUTE: &str = "* * * * *";

impl Jobs {
    pub async fn add_recurring(&mut self, world: &World, offices: &[Chat]) {
        self.add(world, offices, EACH_MINUTE).await;
    }

    /// The shell makes it, which writes to the store beside the gateway.
    pub async fn add(&mut self, world: &World, offices: &[Chat], schedule: &str) {
        let (name, office) = (format!("job{}", self.0.len()), self.0.len() % offices.len());
        let (since, target) = ((schedule == EACH_MINUTE).then(minute), offices[office].address());
        let made = world
            .cli(&["cron", "create", schedule, &name, "--name", &name, "--deliver", &target])
            .await
            .success();
        let is_id = |word: &&str| word.len() == 12 && word.chars().all(|c| c.is_ascii_hexdigit());
        let id = made.split(|c: char| !c.is_alphanumeric()).find(is_id).expect(&made).to_owned();
        self.0.push(Job { id, name, office, since, slots: 1 });
    }

    pub async fn pause_recurring(&mut self, world: &World) {
        for job in &mut self.0 {
            if let Some(since) = job.since {
                world.cli(&["cron", "pause", &job.id]).await.success();
                job.slots = (minute() - since) as usize;
            }
        }
    }
}

impl Job {
    pub fn runs_once(&self) -> bool {
        self.since.is_none()
    }
}

fn minute() -> i64 {
    Utc::now().timestamp() / 60
}
