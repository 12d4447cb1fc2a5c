//! Growing pauses between attempts, with jitter so that callers do not return together.

use std::time::Duration;

pub(crate) struct Backoff {
    next: Duration,
    longest: Duration,
    retries_left: u32,
}

impl Backoff {
    /// Gives up after about three seconds, so that an interrupted run still ends in time.
    pub fn for_storage() -> Self {
        Self::new(Duration::from_millis(100), Duration::from_secs(1), 6)
    }

    /// For reading an object that was made a moment ago, and may not show yet.
    pub fn for_new_object() -> Self {
        Self::new(Duration::from_millis(500), Duration::from_secs(4), 4)
    }

    pub fn new(first: Duration, longest: Duration, retries: u32) -> Self {
        Self { next: first, longest, retries_left: retries }
    }

    /// Pauses, or says at once that no attempt is left.
    pub async fn wait(&mut self) -> bool {
        let Some(left) = self.retries_left.checked_sub(1) else { return false };
        self.retries_left = left;
        tokio::time::sleep(self.next.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        self.next = (self.next * 2).min(self.longest);
        true
    }
}
