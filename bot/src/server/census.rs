//! Counts the stacks by status, for the metrics. Each node counts them all, so any one node's numbers are the whole.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};

use super::Node;
use crate::forge::{Forge, RepoName};
use crate::records::Buckets;
use crate::repo::StackPath;
use crate::status::{BucketFinder, Extent, Reader, ServedRepo, Status};

/// Between these, a node counts a repository again when one of its own jobs may have changed something there.
const COUNT_ALL_EVERY: Duration = Duration::from_mins(5);
const FIRST_COUNT_AFTER: Duration = Duration::from_mins(1);
const PATIENCE: Duration = Duration::from_mins(1);

/// The repositories to count again.
#[derive(Default)]
pub(super) struct Recounts {
    due: Mutex<BTreeMap<RepoName, ServedRepo>>,
    asked: Notify,
}

struct Count {
    by_status: BTreeMap<Status, usize>,
    /// Once applied, a stack stays so. Only for these must it be asked again.
    maybe_never_applied: BTreeSet<StackPath>,
}

impl Recounts {
    pub fn ask(&self, repo: ServedRepo) {
        self.due.lock().insert(repo.name.clone(), repo);
        self.asked.notify_one();
    }
}

/// Without `catches_up` the operator wants no polling, so only this node's own jobs lead to a count.
pub(super) async fn keep_counting(node: Arc<Node>, reader: Arc<Reader>, catches_up: bool) {
    let (mut counts, mut next_round) = (HashMap::<RepoName, Count>::new(), Instant::now() + FIRST_COUNT_AFTER);
    loop {
        tokio::select! {
            () = node.recounts.asked.notified() => {}
            () = sleep_until(next_round), if catches_up => {
                next_round = Instant::now() + COUNT_ALL_EVERY;
                match served(&node).await {
                    Ok(all) => {
                        counts.retain(|name, _| all.iter().any(|repo| repo.name == *name));
                        all.into_iter().for_each(|repo| node.recounts.ask(repo));
                    }
                    Err(error) => tracing::warn!("cannot count the stacks: {error:#}"),
                }
            }
        }
        let due = std::mem::take(&mut *node.recounts.due.lock());
        for (name, repo) in due {
            let extent =
                counts.get(&name).map_or(Extent::Whole, |last| Extent::Notable(last.maybe_never_applied.clone()));
            // What cannot be read must not make a failed stack's number drop, so the last count stays.
            let Ok(overview) = timeout(PATIENCE, reader.overview(&repo, &extent)).await else { continue };
            if overview.problems.is_empty() || !overview.stacks.is_empty() {
                let maybe_never_applied =
                    overview.paths_where(|stack| stack.applied == Some(None) || !stack.unreadable.is_empty());
                let by_status = Status::ALL.map(|status| (status, overview.count(status))).into();
                counts.insert(name, Count { by_status, maybe_never_applied });
            }
        }
        for status in Status::ALL {
            node.metrics.count_stacks(status, counts.values().map(|count| count.by_status[&status]).sum());
        }
    }
}

async fn served(node: &Node) -> anyhow::Result<Vec<ServedRepo>> {
    let mut all = Vec::new();
    for installation in node.github.installations().await?.iter().filter(|one| one.suspended_at.is_none()) {
        for one in node.github.repositories(installation.id).await? {
            if node.served.includes(&one.repo) {
                let id = node.github.repository(one.installation, &one.repo).id().await?;
                all.push(ServedRepo {
                    name: one.repo,
                    id,
                    default_branch: one.default_branch,
                    installation: Some(one.installation),
                });
            }
        }
    }
    Ok(all)
}

#[async_trait]
impl BucketFinder for Node {
    async fn state_buckets(&self, repo: &ServedRepo) -> anyhow::Result<Buckets> {
        let github = self.github.repository(repo.installation.context("it has no installation")?, &repo.name);
        self.repositories.open(&repo.name).await?.workflow.state_buckets(&github, &repo.default_branch).await
    }
}
