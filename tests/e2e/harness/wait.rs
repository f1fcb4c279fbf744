//! Waiting for conditions. The deadline only ends a test that would otherwise hang.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::sync::watch;

pub static DEADLINE: LazyLock<Duration> = LazyLock::new(|| {
    let seconds = std::env::var("E2E_DEADLINE").map_or(60, |text| text.parse().expect("E2E_DEADLINE"));
    Duration::from_secs(seconds)
});

pub async fn in_time<T>(what: &str, work: impl Future<Output = T>) -> T {
    tokio::time::timeout(*DEADLINE, work).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// For conditions that announce no change, such as files and processes.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    in_time(what, async {
        loop {
            if let Some(found) = check().await {
                return found;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await
}

/// Waits `seconds` longer than other waits do.
pub async fn at_length(seconds: u64, what: &str, holds: impl Fn() -> bool) {
    let looking = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    let outcome = tokio::time::timeout(Duration::from_secs(seconds) + *DEADLINE, looking).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"));
}

/// State that a fake server and a test share, and that either can wait on.
#[derive(Default)]
pub struct Shared<T>(watch::Sender<T>);

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Shared<T> {
    pub fn read<R>(&self, look: impl FnOnce(&T) -> R) -> R {
        look(&self.0.borrow())
    }

    pub fn change<R>(&self, edit: impl FnOnce(&mut T) -> R) -> R {
        let mut result = None;
        self.0.send_modify(|state| result = Some(edit(state)));
        result.unwrap()
    }

    /// Waits without a deadline.
    pub async fn until(&self, holds: impl FnMut(&T) -> bool) {
        drop(self.0.subscribe().wait_for(holds).await);
    }

    pub async fn wait<R>(&self, what: &str, mut find: impl FnMut(&T) -> Option<R>) -> R {
        let mut found = None;
        let search = self.until(|state| {
            found = find(state);
            found.is_some()
        });
        in_time(what, search).await;
        found.unwrap()
    }
}
