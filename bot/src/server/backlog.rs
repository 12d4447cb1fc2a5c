//! The open pull requests that catching up finds with no plan, which on a first install are all of them.
//!
//! Nobody waits for these, and GitHub limits what an installation writes. So they enter the queue a few at a time, newest
//! first, and only while there is room under the limits. No webhook's job is held back, and its writes take from that room.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Node;
use super::queue::{QueuedJob, Task};
use crate::event::{Event, EventKind};
use crate::forge::{InstallationId, PullNumber, RepoName};
use crate::github::{Installed, OpenPull, RecentWrites};

/// GitHub allows 80 and 500. The rest is kept for commands and merges.
const WRITES_A_MINUTE: usize = 60;
const WRITES_AN_HOUR: usize = 400;
/// A check's start, the comment and the check's end.
const WRITES_A_PLAN: usize = 3;
/// So that a lost webhook is made up for even where the webhooks alone use up the room.
const ALWAYS_AN_HOUR: usize = 20;
/// What a `/carina plan` can find ahead of it.
const QUEUED_AT_ONCE: usize = 8;
/// One that has not ended on this node by then is taken to have ended on another.
const LONGEST_QUEUED: Duration = Duration::from_mins(5);
const LOOK_EVERY: Duration = Duration::from_millis(200);

pub(super) struct Backlog {
    /// No node knows what the others write or have planned. So each catch-up queues one batch, and leaves the rest.
    is_shared: bool,
    left: Mutex<HashMap<RepoName, Left>>,
    /// In the last hour.
    queued: Mutex<Vec<Queued>>,
}

/// What one catch-up has yet to look at.
struct Left {
    installed: Installed,
    delivery: String,
    /// Oldest first.
    pulls: Vec<OpenPull>,
}

struct Queued {
    installation: InstallationId,
    repo: RepoName,
    pull: PullNumber,
    at: Instant,
    /// On this node, whose count of writes then has them.
    has_ended: bool,
}

impl Queued {
    fn is_under_way(&self) -> bool {
        !self.has_ended && self.at.elapsed() < LONGEST_QUEUED
    }
}

impl Backlog {
    pub fn new(is_shared: bool) -> Self {
        Self { is_shared, left: Mutex::default(), queued: Mutex::default() }
    }

    /// For every event whose job has ended well.
    pub fn note_ended(&self, event: &Event) {
        let is_it =
            |one: &&mut Queued| one.repo == event.repo && event.kind == EventKind::PullChanged { pull: one.pull };
        self.queued.lock().iter_mut().filter(is_it).for_each(|one| one.has_ended = true);
    }

    /// Takes a place for that pull request, if there is one.
    fn admit(&self, installed: &Installed, pull: PullNumber, writes: RecentWrites) -> bool {
        let Installed { repo, installation, .. } = installed;
        let mut all = self.queued.lock();
        let has_room = self.has_room(&mut all, *installation, writes);
        if has_room {
            all.push(Queued {
                installation: *installation,
                repo: repo.clone(),
                pull,
                at: Instant::now(),
                has_ended: false,
            });
        }
        has_room
    }

    fn has_room(&self, all: &mut Vec<Queued>, installation: InstallationId, writes: RecentWrites) -> bool {
        all.retain(|one| one.at.elapsed() < Duration::from_hours(1));
        let count = |is_counted: fn(&Queued) -> bool| {
            all.iter().filter(|one| one.installation == installation && is_counted(one)).count()
        };
        let (under_way, unseen) = (count(Queued::is_under_way), count(|one| !one.has_ended));
        let fits = writes.in_a_minute + WRITES_A_PLAN * (under_way + 1) <= WRITES_A_MINUTE
            && writes.in_an_hour + WRITES_A_PLAN * (unseen + 1) <= WRITES_AN_HOUR;
        (fits || count(|_| true) < ALWAYS_AN_HOUR) && (self.is_shared || under_way < QUEUED_AT_ONCE)
    }

    fn is_under_way(&self, repo: &RepoName, pull: PullNumber) -> bool {
        // Whether another node has ended it, or given it up, only its check tells.
        !self.is_shared
            && self.queued.lock().iter().any(|one| one.repo == *repo && one.pull == pull && one.is_under_way())
    }
}

/// A catch-up's part: it queues what there is room for, and leaves the rest to [`go_on`].
pub(super) async fn take_on(
    node: &Node,
    installed: &Installed,
    delivery: &str,
    open: Vec<OpenPull>,
) -> anyhow::Result<()> {
    let open: HashSet<_> = open.into_iter().collect();
    let repository = node.repositories.open(&installed.repo).await?;
    let mut pulls = {
        let mut planned = repository.planned.lock().await;
        planned.retain(|pull| open.contains(pull));
        Vec::from_iter(open.into_iter().filter(|pull| !planned.contains(pull)))
    };
    pulls.sort_by_key(|pull| pull.number);
    node.backlog.left.lock().remove(&installed.repo);
    queue_some(node, Left { installed: installed.clone(), delivery: delivery.to_owned(), pulls }).await
}

pub(super) async fn go_on(node: Arc<Node>) {
    let backlog = &node.backlog;
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let has_room = |_: &RepoName, left: &mut Left| {
            let installation = left.installed.installation;
            backlog.has_room(&mut backlog.queued.lock(), installation, node.github.recent_writes(installation))
        };
        let ready = Vec::from_iter(backlog.left.lock().extract_if(has_room));
        for (repo, left) in ready {
            if let Err(error) = queue_some(&node, left).await {
                tracing::warn!(%repo, "the pull requests with no plan are left to the next catch-up: {error:#}");
            }
        }
    }
}

async fn queue_some(node: &Node, mut left: Left) -> anyhow::Result<()> {
    let (backlog, installed @ Installed { repo, installation, .. }) = (&node.backlog, &left.installed);
    let (github, writes) = (node.github.repository(*installation, repo), || node.github.recent_writes(*installation));
    while let Some(pull) = left.pulls.pop() {
        if backlog.is_under_way(repo, pull.number) {
            continue;
        }
        let has_room = backlog.has_room(&mut backlog.queued.lock(), *installation, writes());
        if has_room {
            let repository = node.repositories.open(repo).await?;
            if !repository.workflow.lacks_plan(&github, pull.number).await? {
                repository.planned.lock().await.insert(pull);
                continue;
            }
        }
        if !has_room || !backlog.admit(installed, pull.number, writes()) {
            left.pulls.push(pull);
            break;
        }
        tracing::info!(%repo, pull = pull.number.0, "found a pull request with no current plan");
        let event = installed.event(EventKind::PullChanged { pull: pull.number });
        node.queue.push(&QueuedJob::new(&left.delivery, Task::Event(event))).await?;
    }
    if !left.pulls.is_empty() && !backlog.is_shared {
        backlog.left.lock().entry(left.installed.repo.clone()).or_insert(left);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_mins(1);

    /// Plans 500 pull requests as fast as it is let, beside a write of somebody else's every `seconds`. Gives the most
    /// writes in any minute and in any hour, and the hours that it took.
    async fn first_install(seconds: u64) -> (usize, usize, u64) {
        let repo = RepoName::try_from("acme/infra".to_owned()).unwrap();
        let installed = Installed { repo, default_branch: "main".to_owned(), installation: InstallationId(1) };
        let (backlog, started) = (Backlog::new(false), Instant::now());
        let (mut writes, mut next, mut most) = (Vec::<Instant>::new(), 0, (0, 0));
        while next < 500 {
            let within = |time| writes.len() - writes.partition_point(|at| at.elapsed() > time);
            let recent = RecentWrites { in_a_minute: within(MINUTE), in_an_hour: within(60 * MINUTE) };
            most = (recent.in_a_minute.max(most.0), recent.in_an_hour.max(most.1));
            let first = next;
            while backlog.admit(&installed, PullNumber(next), recent) {
                next += 1;
            }
            assert!(next - first <= QUEUED_AT_ONCE as u64);
            tokio::time::advance(Duration::from_secs(1)).await;
            for pull in first..next {
                writes.extend([Instant::now(); WRITES_A_PLAN]);
                backlog.note_ended(&installed.event(EventKind::PullChanged { pull: PullNumber(pull) }));
            }
            writes.extend(started.elapsed().as_secs().is_multiple_of(seconds).then(Instant::now));
        }
        (most.0, most.1, started.elapsed().as_secs() / 3600)
    }

    #[tokio::test(start_paused = true)]
    async fn a_first_install_keeps_within_the_limits_and_leaves_room() {
        assert_eq!(first_install(u64::MAX).await, (60, 399, 3));
        let (in_a_minute, in_an_hour, _) = first_install(40).await;
        assert!(in_a_minute <= 80 && in_an_hour <= 500, "{in_a_minute} and {in_an_hour}");
    }

    #[tokio::test(start_paused = true)]
    async fn it_ends_even_where_webhooks_use_up_the_room() {
        assert!(first_install(8).await.2 < 26);
    }
}
