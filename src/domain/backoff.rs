//! Waits between attempts.

use std::time::Duration;

/// Doubles from a first wait up to a longest one.
#[derive(Clone, Debug)]
pub(crate) struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub(crate) const fn new(first: Duration, longest: Duration) -> Self {
        Self { next: first, longest }
    }

    /// Up to a quarter shorter than its step, so that those who failed together do not retry together.
    pub(crate) fn wait(&mut self) -> Duration {
        let step = self.next;
        self.next = (step * 2).min(self.longest);
        step.mul_f64(rand::random_range(0.75..=1.0))
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::new(Duration::from_millis(250), Duration::from_secs(15))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_the_longest_and_stay_there() {
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(6));
        for step in [1.0, 2.0, 4.0].into_iter().chain([6.0; 1000]) {
            assert!((step * 0.75..=step).contains(&backoff.wait().as_secs_f64()));
        }
    }
}
