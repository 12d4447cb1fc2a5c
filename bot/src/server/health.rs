//! Whether this node can store a webhook and work on it. The routes only read what the probes find, so that nobody can
//! make us call the queue.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use parking_lot::Mutex;

use super::metrics::Metrics;
use super::queue::Queue;

/// A queue or a disk that hangs has failed too.
const LONGEST_PROBE: Duration = Duration::from_secs(10);
/// More than a file system keeps in its own records, and enough for a small fetch.
const PROBE_BYTES: usize = 64 << 10;

/// Anyone may read these words, so the cause itself, which names paths and accounts, is only in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Ailment {
    #[error("the disk of data_dir is full")]
    DiskFull,
    #[error("data_dir cannot be written; the log has the cause")]
    DiskFails,
    #[error("the queue does not answer; the log has the cause")]
    QueueFails,
}

pub(super) struct Health {
    probe_file: PathBuf,
    ailment: Mutex<Option<Ailment>>,
}

impl Health {
    pub fn new(probe_file: PathBuf) -> Self {
        Self { probe_file, ailment: Mutex::default() }
    }

    pub fn ailment(&self) -> Option<Ailment> {
        *self.ailment.lock()
    }

    /// Every job fetches with git.
    pub fn can_work(&self) -> bool {
        !matches!(self.ailment(), Some(Ailment::DiskFull | Ailment::DiskFails))
    }

    pub async fn probe(&self, queue: &dyn Queue, metrics: &Metrics) {
        let (disk, queue) = tokio::join!(self.probe_disk(), probe_queue(queue, metrics));
        let found = disk.and(queue).err();
        let before = std::mem::replace(&mut *self.ailment.lock(), found);
        if before.is_some() && found.is_none() {
            tracing::info!("ready again");
        }
    }

    async fn probe_disk(&self) -> Result<(), Ailment> {
        let written =
            tokio::time::timeout(LONGEST_PROBE, tokio::fs::write(&self.probe_file, vec![1; PROBE_BYTES])).await;
        written.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|error| {
            tracing::error!("cannot write {}: {error}", self.probe_file.display());
            match error.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Ailment::DiskFull,
                _ => Ailment::DiskFails,
            }
        })?;
        // If it were kept, the next probe would find its room again on a disk that is full for all else.
        let _ = tokio::fs::remove_file(&self.probe_file).await;
        Ok(())
    }
}

async fn probe_queue(queue: &dyn Queue, metrics: &Metrics) -> Result<(), Ailment> {
    let depth = tokio::time::timeout(LONGEST_PROBE, queue.probe()).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
    let depth = depth.map_err(|error| {
        tracing::error!("the queue does not answer: {error:#}");
        Ailment::QueueFails
    })?;
    metrics.queue_jobs.set(depth.unfinished);
    metrics.given_up_jobs.set(depth.given_up);
    Ok(())
}
