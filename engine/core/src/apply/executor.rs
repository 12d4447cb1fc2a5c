//! Runs a schedule: each job as soon as those before it are done. A failure stops only what depends on it.
//!
//! If a VPC fails to be created, its subnets are skipped and a queue beside it is still made.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use carina_lang::{Address, Node};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use petgraph::Direction;
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::jobs::Jobs;
use super::{ApplyOptions, Event, Operation, Outcome, Task, TaskResult};
use crate::plan::object;
use crate::planner::PlannedAction;
use crate::schedule::{Job, Schedule, schedule};

const JOURNAL_EVERY: Duration = Duration::from_millis(250);

/// Why a job is not run. A later variant outranks an earlier one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum SkipReason {
    /// It waits for a loop whose size the next round will know, or for another stack to let go.
    Postponed,
    Stopped,
    Failure(Address),
}

pub(super) async fn execute(jobs: &Jobs<'_>, options: &ApplyOptions) -> Vec<TaskResult> {
    let graph = schedule(jobs.executable);
    let run = Run::new(&graph, jobs, options);
    let due = graph.node_weights().zip(&run.skip_reasons).filter(|(_, reason)| reason.is_none());
    options.tell(Event::Applying { tasks: due.filter_map(|(job, _)| task_of(jobs, job)).count() });
    let done = CancellationToken::new();
    let running = async {
        let results = run.finish().await;
        done.cancel();
        results
    };
    // Writes are never dropped half way, so this is joined and not raced.
    let journalling = async {
        while done.run_until_cancelled(sleep(JOURNAL_EVERY)).await.is_some() && jobs.writer.flush().await.is_ok() {}
    };
    tokio::join!(running, journalling).0
}

struct Run<'a> {
    graph: &'a Schedule,
    jobs: &'a Jobs<'a>,
    options: &'a ApplyOptions,
    waiting_on: Vec<usize>,
    skip_reasons: Vec<Option<SkipReason>>,
    ready: VecDeque<NodeIndex>,
    results: Vec<TaskResult>,
}

impl<'a> Run<'a> {
    fn new(graph: &'a Schedule, jobs: &'a Jobs<'a>, options: &'a ApplyOptions) -> Self {
        let waiting_on: Vec<usize> =
            graph.node_indices().map(|job| graph.edges_directed(job, Direction::Incoming).count()).collect();
        let ready = graph.node_indices().filter(|job| waiting_on[job.index()] == 0).collect();
        let put_off: HashSet<_> =
            jobs.executable.plan.put_off.iter().map(|one| (&one.address, &one.identifier)).collect();
        let is_put_off =
            |job: &Job| job.deletion().is_some_and(|one| put_off.contains(&(&one.address, &one.identifier)));
        Self {
            graph,
            jobs,
            options,
            waiting_on,
            skip_reasons: graph.node_weights().map(|job| is_put_off(job).then_some(SkipReason::Postponed)).collect(),
            ready,
            results: Vec::new(),
        }
    }

    async fn finish(mut self) -> Vec<TaskResult> {
        let mut running = FuturesUnordered::new();
        let mut queued: VecDeque<(NodeIndex, Task)> = VecDeque::new();
        // A wait only polls, and must not keep out the very job that would end it.
        let mut working = 0;
        loop {
            while let Some(job) = self.ready.pop_front() {
                match (task_of(self.jobs, &self.graph[job]), self.skip_reasons[job.index()].take()) {
                    (Some(task), None) if task.operation == Operation::Wait => queued.push_front((job, task)),
                    (Some(task), None) => queued.push_back((job, task)),
                    (None, None) if matches!(self.graph[job], Job::Node(Node::Loop(_))) => {
                        self.pass(job, Some(&SkipReason::Postponed))
                    }
                    (task, skip_reason) => self.skip(job, task, skip_reason),
                }
            }
            let is_stopping = self.jobs.stop.starting.is_cancelled() || self.jobs.writer.trouble().await.is_some();
            let may_start = |(_, task): &mut (_, Task)| {
                is_stopping || working < self.options.parallelism.max(1) || task.operation == Operation::Wait
            };
            if let Some((job, task)) = queued.pop_front_if(may_start) {
                if is_stopping {
                    self.skip(job, Some(task), Some(SkipReason::Stopped));
                } else {
                    working += usize::from(task.operation != Operation::Wait);
                    self.options.tell(Event::Started(task.clone()));
                    running.push(perform(self.jobs, job, &self.graph[job], task));
                }
                continue;
            }
            let Some((job, result)) = running.next().await else { return self.results };
            working -= usize::from(result.task.operation != Operation::Wait);
            let skip_reason = match result.outcome {
                Outcome::Done | Outcome::Partial { .. } => None,
                Outcome::Skipped { .. } => Some(SkipReason::Stopped),
                Outcome::Failed { .. } | Outcome::Unsettled { .. } => {
                    Some(SkipReason::Failure(result.task.address.clone()))
                }
            };
            self.report(result);
            self.pass(job, skip_reason.as_ref());
        }
    }

    fn skip(&mut self, job: NodeIndex, task: Option<Task>, skip_reason: Option<SkipReason>) {
        if let Some(task) = task.filter(|_| skip_reason != Some(SkipReason::Postponed)) {
            let after =
                if let Some(SkipReason::Failure(address)) = &skip_reason { Some(address.clone()) } else { None };
            self.report(TaskResult {
                task,
                outcome: Outcome::Skipped { after },
                identifier: None,
                attributes: None,
                stored_otherwise: Vec::new(),
                elapsed: Duration::ZERO,
            });
        }
        self.pass(job, skip_reason.as_ref());
    }

    fn pass(&mut self, job: NodeIndex, skip_reason: Option<&SkipReason>) {
        for edge in self.graph.edges(job) {
            let next = edge.target().index();
            if edge.weight().carries_failure() && skip_reason > self.skip_reasons[next].as_ref() {
                self.skip_reasons[next] = skip_reason.cloned();
            }
            self.waiting_on[next] -= 1;
            if self.waiting_on[next] == 0 {
                self.ready.push_back(edge.target());
            }
        }
    }

    fn report(&mut self, result: TaskResult) {
        // The names beside a value can say that it is to be masked.
        let attributes = result.attributes.as_ref().filter(|_| !result.stored_otherwise.is_empty()).cloned();
        self.options.tell(Event::Finished(TaskResult { attributes, ..result.clone() }));
        self.results.push(result);
    }
}

async fn perform(jobs: &Jobs<'_>, index: NodeIndex, job: &Job, task: Task) -> (NodeIndex, TaskResult) {
    let started = Instant::now();
    let result = match job {
        Job::Node(Node::Resource(id)) => jobs.resource(*id).await,
        Job::Node(Node::Wait(id)) => jobs.wait(*id).await,
        Job::Delete { deletion, successor } => jobs.delete(deletion, *successor).await,
        Job::Node(Node::Loop(_)) | Job::Junction => Outcome::Done.into(),
    };
    let is_written = matches!(task.operation, Operation::Create | Operation::Update) && result.identifier.is_some();
    let attributes = jobs.writer.row(&task.address).filter(|_| is_written).map(|row| object(&row.attributes));
    (
        index,
        TaskResult {
            task,
            outcome: result.outcome,
            identifier: result.identifier,
            attributes,
            stored_otherwise: result.stored_otherwise,
            elapsed: started.elapsed(),
        },
    )
}

/// `None` for a job that only keeps the order.
fn task_of(jobs: &Jobs, job: &Job) -> Option<Task> {
    let executable = jobs.executable;
    let (address, operation) = match job {
        Job::Node(Node::Resource(id)) if executable.config.resources[id.0].placeholder_for_loop.is_none() => {
            let operation = match executable.decisions[id.0].action {
                PlannedAction::Create | PlannedAction::Replace(_) => Operation::Create,
                PlannedAction::Update(_) => Operation::Update,
                PlannedAction::ReadDuringApply => Operation::Read,
                PlannedAction::Keep | PlannedAction::Answered(_) | PlannedAction::Unread => return None,
            };
            (&executable.matching.addresses[id.0], operation)
        }
        Job::Node(Node::Wait(id)) if executable.waits.contains(id) => {
            (&executable.matching.addresses[executable.config.waits[id.0].target.0], Operation::Wait)
        }
        Job::Delete { deletion, .. } => (&deletion.address, Operation::Delete),
        Job::Node(_) | Job::Junction => return None,
    };
    Some(Task { address: address.clone(), operation })
}
