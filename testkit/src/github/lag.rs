//! GitHub's lag: for a while after a branch moves, some of its answers do not know of that.

use super::FakeGitHub;

/// Which answers lack what has happened since the lag began.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lag {
    /// What `commits/SHA/pulls` answers for such a commit: 200 with an empty list, 404 or 422.
    pub index: Option<u16>,
    /// A branch's activity log.
    pub log: bool,
    /// The list of closed pull requests.
    pub list: bool,
}

impl Lag {
    pub const NONE: Self = Self { index: None, log: false, list: false };
    pub const INDEX: Self = Self { index: Some(200), ..Self::NONE };
    pub const INDEX_AND_LOG: Self = Self { log: true, ..Self::INDEX };
    /// Only the pull request itself says that it is merged.
    pub const ALL: Self = Self { list: true, ..Self::INDEX_AND_LOG };
}

#[derive(Default)]
pub(super) struct Lagging {
    lag: Lag,
    since: u64,
}

impl Lagging {
    /// The lag for something that happened at `serial`.
    pub fn of(&self, serial: u64) -> Lag {
        if serial > self.since { self.lag } else { Lag::NONE }
    }
}

impl FakeGitHub {
    /// Hides the merges and pushes from now on, until this is called again.
    pub fn set_lag(&self, lag: Lag) {
        let mut state = self.shared.state();
        state.lagging = Lagging { lag, since: state.next_id() };
    }
}
