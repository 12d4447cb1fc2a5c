//! Does one job.

use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use carina_core::retry::Backoff;
use jiff::Timestamp;

use super::queue::{QueuedJob, Task};
use super::repositories::Repository;
use super::{Node, backlog};
use crate::event::{Command, Event, EventKind, Lane};
use crate::forge::Forge;
use crate::github::{GitHub, Installed};
use crate::render::{DriftStatus, Retry};
use crate::repo::GitError;
use crate::status::ServedRepo;
use crate::workflow::{self, FollowUpQueue, Interrupted, Stocktaking};

pub(super) async fn handle(node: &Node, job: &QueuedJob, retry: Retry) -> anyhow::Result<()> {
    let repo = job.task.repo();
    // The settings may have changed since the job was queued.
    if !node.served.includes(repo) {
        return Ok(());
    }
    let github = node.github.repository(job.task.installation().context("the job names no installation")?, repo);
    if let (Some(head), Some(pull)) = (&job.head, job.task.pull())
        && github.pull_request(pull).await?.head != *head
    {
        tracing::info!("superseded by a newer push");
        return Ok(());
    }
    let repository = node.repositories.open(repo).await?;
    let handler = Handler { node, delivery: &job.delivery, github: &github, repository: &repository };
    let handled = match &job.task {
        Task::Event(event) => handler.event(event, retry).await.inspect(|()| node.backlog.note_ended(event)),
        Task::CatchUp(installed) => handler.until_interrupted(handler.queue_missed_events(installed)).await,
        Task::Drift(installed) => handler.until_interrupted(handler.drift(installed)).await,
    };
    if let Some(default_branch) = branch_to_recount(&job.task)
        && handled.is_ok()
        && let Ok(id) = github.id().await
    {
        let default_branch = default_branch.to_owned();
        node.recounts.ask(ServedRepo { name: repo.clone(), id, default_branch, installation: job.task.installation() });
    }
    if handled.as_ref().is_err_and(|error| error.chain().any(|cause| cause.is::<GitError>())) {
        repository.suspect_damage();
    }
    handled
}

/// `None` for a task that changes no stack's status.
fn branch_to_recount(task: &Task) -> Option<&str> {
    match task {
        Task::Event(event) => {
            let unlocks = matches!(event.kind, EventKind::Commanded { command: Command::Unlock { .. }, .. });
            (unlocks || event.kind.lane() == Lane::Apply).then_some(&event.default_branch)
        }
        Task::Drift(installed) => Some(&installed.default_branch),
        Task::CatchUp(_) => None,
    }
}

struct Handler<'a> {
    node: &'a Node,
    delivery: &'a str,
    github: &'a GitHub,
    repository: &'a Repository,
}

impl Handler<'_> {
    async fn event(&self, event: &Event, retry: Retry) -> anyhow::Result<()> {
        let (shutdown, follow_up_queue) = (self.node.interrupt.clone(), FollowUps { handler: self, event });
        let job = workflow::Job {
            shutdown,
            retry,
            follow_up_queue: Some(&follow_up_queue),
            ..workflow::Job::new(event, self.github)
        };
        let _watch = event.installation.and_then(|installation| {
            let github = self.node.github.repository(installation, &event.repo);
            self.node.running_plans.watch(&job, github, self.node.shares_queue)
        });
        let handled = self.repository.workflow.handle(&job).await?;
        if let Some(at) = handled.thaws_at {
            self.node.thaws.expect(at, event);
        }
        Ok(())
    }

    async fn queue_missed_events(&self, installed: &Installed) -> anyhow::Result<()> {
        self.enqueue(installed.event(EventKind::BranchMoved { push: None })).await?;
        backlog::take_on(self.node, installed, self.delivery, self.github.open_pulls().await?).await?;
        self.repository.workflow.take_stock(self.github, &installed.default_branch, Stocktaking::Missing).await;
        self.node.metrics.last_catch_up.set(Timestamp::now().as_second());
        Ok(())
    }

    async fn drift(&self, installed: &Installed) -> anyhow::Result<()> {
        let drift = self.repository.workflow.report_drift(self.github, self.github, &installed.default_branch).await?;
        self.repository.workflow.take_stock(self.github, &installed.default_branch, Stocktaking::All).await;
        for (stack, status) in &drift.statuses {
            match status {
                DriftStatus::Drifted(issue) => tracing::info!(%stack, issue = issue.0, "has drifted"),
                DriftStatus::DriftedWithoutIssue => tracing::warn!(%stack, "has drifted, and issues are disabled"),
                DriftStatus::NotPlanned(why) => tracing::warn!(%stack, "cannot look for drift: {why}"),
                DriftStatus::Steady | DriftStatus::Busy => {}
            }
        }
        Ok(())
    }

    async fn enqueue(&self, event: Event) -> anyhow::Result<()> {
        self.node.queue.push(&QueuedJob::new(self.delivery, Task::Event(event))).await
    }

    /// For work that holds no lock, and so can be dropped at any point.
    async fn until_interrupted(&self, work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
        self.node.interrupt.run_until_cancelled(work).await.ok_or(Interrupted)?
    }
}

struct FollowUps<'a> {
    handler: &'a Handler<'a>,
    event: &'a Event,
}

#[async_trait]
impl FollowUpQueue for FollowUps<'_> {
    /// It waits out a minute's trouble with the queue, which could not take the job's own retry either.
    async fn send(&self, kind: EventKind) -> anyhow::Result<()> {
        let push = || self.handler.enqueue(Event { kind: kind.clone(), ..self.event.clone() });
        let is_worth_repeating = |error: &anyhow::Error| {
            tracing::warn!("cannot queue what follows from this job: {error:#}");
            !self.handler.node.interrupt.is_cancelled()
        };
        let pause = Duration::from_secs(2);
        Backoff::exact(pause, 1.0, pause, 30).retry(push, is_worth_repeating).await
    }
}
