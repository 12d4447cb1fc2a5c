//! A point in time on both clocks, since neither can be trusted alone to say how long ago something was.
//!
//! The wall clock can be set back, and the monotonic one stands still while the machine is suspended.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub wall: Timestamp,
    pub monotonic: Instant,
}

impl Moment {
    pub fn now() -> Self {
        Self { wall: Timestamp::now(), monotonic: Instant::now() }
    }

    /// By whichever clock has gone further.
    pub fn since(self, earlier: Self) -> Duration {
        let by_wall = Duration::try_from(self.wall.duration_since(earlier.wall)).unwrap_or_default();
        by_wall.max(self.monotonic.saturating_duration_since(earlier.monotonic))
    }

    pub fn elapsed(self) -> Duration {
        Self::now().since(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_clock_that_is_set_back_nor_a_suspension_hides_time() {
        let (then, minute) = (Moment::now(), Duration::from_mins(1));
        let set_back = Moment { wall: then.wall - 60 * minute, monotonic: then.monotonic + minute };
        let suspended = Moment { wall: then.wall + 60 * minute, monotonic: then.monotonic + minute };
        assert_eq!((set_back.since(then), suspended.since(then)), (minute, 60 * minute));
    }
}
