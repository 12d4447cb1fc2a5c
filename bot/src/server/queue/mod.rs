//! Where jobs wait: SQLite for one node, SQS for several.
//!
//! Both hand out one job of a group at a time, and hand out again a job whose worker has died.

mod job;
mod sqlite;
mod sqs;

use std::time::Duration;

use async_trait::async_trait;

pub use job::{QueuedJob, Task};
pub use sqlite::SqliteQueue;
pub use sqs::SqsQueue;

use crate::event::Lane;

#[async_trait]
pub trait Queue: Send + Sync {
    /// Returns once the job would survive a crash.
    async fn push(&self, job: &QueuedJob) -> anyhow::Result<()>;

    /// Waits for a job. One that a dropped call had already taken comes back by itself.
    async fn take(&self, lane: Lane) -> anyhow::Result<Claim>;

    async fn depth(&self) -> anyhow::Result<Depth>;
}

/// A job that no other worker gets until it is settled.
pub struct Claim {
    /// As stored. A newer node may have written what this one cannot read.
    pub body: String,
    /// From one. An attempt that ended in a crash counts.
    pub attempt: u32,
    pub receipt: Box<dyn Receipt>,
}

#[async_trait]
pub trait Receipt: Send + Sync {
    async fn settle(&self, how: &Settlement) -> anyhow::Result<()>;
}

#[derive(Clone, Debug)]
pub enum Settlement {
    Done,
    Retry {
        after: Duration,
    },
    /// This node is stopping, through no fault of the job's.
    Release,
    /// Puts it with the jobs that keep failing.
    GiveUp {
        reason: String,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Depth {
    /// Running ones included.
    pub unfinished: i64,
    pub given_up: i64,
}
