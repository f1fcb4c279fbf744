//! Limits of hours and days, tried on a binary whose clocks libfaketime moves. The fakes keep the real time.

mod keeping;
mod platforms;
mod waits;

use std::cell::Cell;
use std::fs;

use tempfile::TempDir;

use crate::harness::{World, eventually};

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// The wall clock and the monotonic clock of every process that a world starts.
struct Clock {
    folder: TempDir,
    /// In seconds, how far they are ahead of the real ones.
    lead: Cell<u64>,
}

impl Clock {
    async fn with_stopped_world() -> (Self, World) {
        let clock = Self { folder: TempDir::new().unwrap(), lead: Cell::new(0) };
        clock.skip(0);
        let mut world = World::stopped().await;
        world.daemon.env.extend([
            ("LD_PRELOAD", super::from_script("INTEROP_LIBFAKETIME").into()),
            ("FAKETIME_TIMESTAMP_FILE", clock.folder.path().join("time").into()),
            ("FAKETIME_NO_CACHE", "1".into()),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "0".into()),
            ("NO_FAKE_STAT", "1".into()),
        ]);
        // A skip looks like a stalled turn, and like an outage of whatever was being polled.
        world.home.set("agent.gateway_timeout", DAY);
        world.home.set("gateway.outage_notice_seconds", 7 * DAY);
        (clock, world)
    }

    /// A process that sleeps notices only when something wakes it, such as the end of a poll.
    fn skip(&self, seconds: u64) {
        self.lead.set(self.lead.get() + seconds);
        self.write(&format!("+{}", self.lead.get()));
    }

    fn skip_to(&self, lead: u64) {
        self.skip(lead - self.lead.get());
    }

    /// Returns once the gateway has woken, and so has fired the timers that are due.
    async fn pass(&self, seconds: u64, world: &World) {
        // A send that is under way would time out, and be repeated.
        let unsent = "SELECT count(*) FROM outbox WHERE ended_at IS NULL";
        let count = || world.home.database().query_row(unsent, [], |row| row.get::<_, u32>(0)).unwrap();
        eventually("an empty outbox", async || (count() == 0).then_some(())).await;
        self.skip(seconds);
        // The first answer may be written in the same round as the timers fire.
        for _ in 0..2 {
            world.daemon.get("/health").await;
        }
    }

    /// For processes that have yet to start.
    fn speed_up(&self, times: u32) {
        self.write(&format!("+{} x{times}", self.lead.get()));
    }

    /// The file is read at each look at a clock, so it must never be half written.
    fn write(&self, setting: &str) {
        let draft = self.folder.path().join("draft");
        fs::write(&draft, setting).unwrap();
        fs::rename(draft, self.folder.path().join("time")).unwrap();
    }
}

/// How long to skip, and whether that is within the limit. The real time that a test takes comes on top.
fn around(limit: u64) -> [(u64, bool); 2] {
    [(limit - MINUTE, true), (limit, false)]
}

/// The rest of the log's first line with these words.
async fn logged_after(world: &World, words: &str) -> String {
    let rest = async || Some(world.daemon.log().split_once(words)?.1.split_once('\n')?.0.to_owned());
    eventually(words, rest).await
}
