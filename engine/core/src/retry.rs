//! The one way in which anything is tried again: after pauses that grow, and at one layer only.
//!
//! A pause is drawn from the upper half of its nominal length, so that callers who failed together do not return
//! together. The AWS SDK's and octocrab's own retries are off wherever this is used, since two layers multiply.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder, Retryable};

use crate::provider::{CloudError, ErrorKind};

/// The pauses between attempts. It ends when no attempt is left.
pub struct Backoff(ExponentialBackoff);

impl Backoff {
    /// Doubles from `first` up to `longest`.
    pub fn new(first: Duration, longest: Duration, retries: usize) -> Self {
        // The jitter adds up to the pause itself.
        Self(builder(first / 2, longest / 2, retries).with_jitter().build())
    }

    /// With no jitter, for pauses that are promised to add up to a certain time.
    pub fn exact(first: Duration, factor: f32, longest: Duration, retries: usize) -> Self {
        Self(builder(first, longest, retries).with_factor(factor).build())
    }

    /// Gives up after about three seconds, so that an interrupted run still ends in time.
    pub(crate) fn for_storage() -> Self {
        Self::new(Duration::from_millis(100), Duration::from_secs(1), 6)
    }

    /// For reading an object that was made a moment ago, and may not show yet.
    pub(crate) fn for_new_object() -> Self {
        Self::new(Duration::from_millis(500), Duration::from_secs(4), 4)
    }

    /// Pauses, or says at once that no attempt is left.
    pub async fn wait(&mut self) -> bool {
        let Some(pause) = self.next() else { return false };
        tokio::time::sleep(pause).await;
        true
    }

    /// Repeats a call that is safe to repeat, while its error `is_transient`.
    pub async fn retry<T, E, F: Future<Output = Result<T, E>>>(
        self,
        call: impl FnMut() -> F,
        is_transient: impl FnMut(&E) -> bool,
    ) -> Result<T, E> {
        call.retry(self).when(is_transient).await
    }
}

impl Iterator for Backoff {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        self.0.next()
    }
}

fn builder(first: Duration, longest: Duration, retries: usize) -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).with_max_times(retries)
}

/// Repeats a call to the cloud. Each kind of transient failure has its own number of attempts.
///
/// The engine wraps each call of a provider in this. A provider that reads a long series, such as the pages of a list,
/// wraps each read too, so that one throttled page does not start the list again. An error that has used up its
/// attempts there is marked, and is not tried again here.
pub async fn retry_cloud_call<T, F: Future<Output = Result<T, CloudError>>>(
    mut call: impl FnMut() -> F,
) -> Result<T, CloudError> {
    let mut throttled = Backoff::new(Duration::from_millis(200), Duration::from_secs(20), 20);
    let mut busy = Backoff::new(Duration::from_secs(1), Duration::from_secs(30), 20);
    let mut broken = Backoff::new(Duration::from_millis(250), Duration::from_secs(5), 5);
    loop {
        let error = match call().await {
            Err(error) if !error.was_retried => error,
            answer => return answer,
        };
        let backoff = match error.kind {
            ErrorKind::Throttled => &mut throttled,
            ErrorKind::Busy => &mut busy,
            ErrorKind::Transient => &mut broken,
            _ => return Err(error),
        };
        if !backoff.wait().await {
            return Err(CloudError { was_retried: true, ..error });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn each_pause_is_in_the_upper_half_of_its_length() {
        let pauses: Vec<_> = Backoff::new(Duration::from_secs(2), Duration::from_secs(8), 5).collect();
        assert_eq!(pauses.len(), 5);
        for (pause, nominal) in pauses.iter().zip([2.0, 4.0, 8.0, 8.0, 8.0]) {
            assert!((nominal / 2.0..=nominal).contains(&pause.as_secs_f64()), "{pauses:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_failure_is_tried_again_at_one_layer_only() {
        let attempts = Cell::new(0);
        let read = || async {
            attempts.set(attempts.get() + 1);
            Err::<(), _>(CloudError::new(ErrorKind::Transient, "InternalFailure", "down"))
        };
        let error = retry_cloud_call(|| retry_cloud_call(read)).await.unwrap_err();
        assert_eq!((error.kind, attempts.get()), (ErrorKind::Transient, 6));
    }
}
