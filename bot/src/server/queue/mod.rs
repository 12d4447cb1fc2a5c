//! Where jobs wait: SQLite for one node, SQS for several.
//!
//! Both hand out one job of a group at a time, and hand out again a job whose worker has died.

mod job;
mod sqlite;
mod sqlite_file;
mod sqs;

use std::time::Duration;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

pub use job::{QueuedJob, Task};
pub use sqlite::SqliteQueue;
pub use sqs::SqsQueue;

use crate::event::Lane;

#[async_trait]
pub trait Queue: Send + Sync {
    /// Returns once the job would survive a crash.
    async fn push(&self, job: &QueuedJob) -> anyhow::Result<()>;

    /// For a timer's job, which every node sends. A shared queue keeps one of them.
    async fn push_once(&self, job: &QueuedJob) -> anyhow::Result<()> {
        self.push(job).await
    }

    /// Brings jobs to this node while it `can_work`, and gives back those not begun once it is `stopping`.
    async fn fetch(&self, _can_work: &(dyn Fn() -> bool + Sync), _stopping: &CancellationToken) {}

    /// Waits for a job. One that a dropped call had already taken comes back by itself.
    async fn take(&self, lane: Lane) -> anyhow::Result<Claim>;

    /// Fails if a job could not be stored or handed out now.
    async fn probe(&self) -> anyhow::Result<Depth>;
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

    /// Whether a job that is never settled comes back while this process lives.
    fn lapses(&self) -> bool;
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
