//! `cron.max_parallel_jobs`. The seats outlast a reload, which may change their number while they are taken.

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

pub(super) struct Seats {
    free: Semaphore,
    count: Mutex<Count>,
}

struct Count {
    wanted: usize,
    /// More than are wanted, while runs from before a reload hold the rest.
    present: usize,
}

impl Seats {
    pub(super) fn new(wanted: usize) -> Self {
        Self { free: Semaphore::new(wanted), count: Mutex::new(Count { wanted, present: wanted }) }
    }

    pub(super) fn resize(&self, wanted: usize) {
        let mut count = self.count.lock();
        self.free.add_permits(wanted.saturating_sub(count.present));
        let removed = self.free.forget_permits(count.present.saturating_sub(wanted));
        *count = Count { wanted, present: count.present.max(wanted) - removed };
    }

    pub(super) async fn take(&self) -> Option<SemaphorePermit<'_>> {
        loop {
            let seat = self.free.acquire().await.ok()?;
            let mut count = self.count.lock();
            if count.present == count.wanted {
                return Some(seat);
            }
            count.present -= 1;
            seat.forget();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_new_number_counts_the_seats_that_are_taken() {
        let seats = Seats::new(3);
        let take_all = || std::iter::from_fn(|| seats.take().now_or_never()).collect::<Vec<_>>();
        let mut taken = take_all();
        seats.resize(1);
        taken.truncate(1);
        assert_eq!(take_all().len(), 0);
        seats.resize(4);
        assert_eq!(take_all().len(), 3);
        seats.resize(2);
        assert_eq!(take_all().len(), 1);
    }
}
