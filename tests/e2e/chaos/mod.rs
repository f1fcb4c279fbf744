//! The real binary on three platforms at once, under kills and faults. `docs/chaos.md` has the method.
//!
//! The seed fixes what is said and what goes wrong, but not how the system schedules it.

mod actor;
mod crowd;
mod findings;
mod jobs;
mod process;
mod stage;
mod storm;
mod tally;
mod verdict;
mod wire;

use std::time::Instant;

use stage::Stage;
use storm::Storm;

struct Size {
    messages: usize,
    kills: usize,
    /// On each platform, beside one thread and one chat for jobs and alarms.
    private_chats: usize,
}

#[tokio::test]
async fn a_short_run() {
    run(
        "cargo test --workspace --test e2e chaos::a_short_run",
        Size { messages: 240, kills: 10, private_chats: 3 },
    )
    .await;
}

#[tokio::test]
#[ignore = "takes minutes"]
async fn the_full_run() {
    let (messages, kills) = (variable("CHAOS_MESSAGES", 10_000), variable("CHAOS_KILLS", 200));
    let command = "cargo test --release --workspace --test e2e chaos::the_full_run -- --ignored";
    run(
        &format!("CHAOS_MESSAGES={messages} CHAOS_KILLS={kills} {command}"),
        Size { messages, kills, private_chats: 15 },
    )
    .await;
}

async fn run(command: &str, size: Size) {
    let (seed, began) = (variable("CHAOS_SEED", 1), Instant::now());
    // Dropped last, so that its words end the output of any failure.
    let _advice = OnFailure(format!(
        "The seed was {seed}, and the gateway's log is {}. To repeat the run:\nCHAOS_SEED={seed} {command}",
        process::log_path(seed, size.kills).display()
    ));
    let mut stage = Stage::build(seed, &size).await;
    stage.open().await;

    Storm::new(&mut stage, seed).rage(&size).await;

    stage.heal().await;
    stage.settle().await;
    // A chat is answered in order, so these flush out whatever was still on its way.
    stage.crowd.all_speak();
    let figures = stage.settle().await;
    stage.close().await;
    println!("Seed {seed}, {:.0?}\n{figures}{}", began.elapsed(), stage.tally);
    assert!(figures.of("messages: answered") * 10 >= stage.crowd.asked * 9, "too much was only explained");
}

fn variable<T: std::str::FromStr>(name: &str, default: T) -> T {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is no number")))
}

struct OnFailure(String);

impl Drop for OnFailure {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0);
        }
    }
}
