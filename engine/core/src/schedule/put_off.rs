//! Which deletes must wait until other stacks have let go.
//!
//! A new network is made, the stacks that read it move there, and only then is the old one deleted. What the schedule
//! has after such a delete waits with it: the VPC outlives the subnet that a load balancer is still in.

use std::collections::HashMap;

use carina_lang::{Address, Node, ResourceId};
use petgraph::Direction;
use petgraph::graph::NodeIndex;
use petgraph::visit::{Dfs, EdgeFiltered, EdgeRef};

use super::uses::find_uses;
use super::{Job, Schedule, schedule};
use crate::plan::{Change, PlanOptions, PutOff, Tie};
use crate::planner::{Deletion, ExecutablePlan, takes_range_of};

pub(crate) fn put_off(executable: &ExecutablePlan, options: &PlanOptions) -> Vec<PutOff> {
    let PlanOptions { users, settled_users, .. } = options;
    if users.is_empty() || !executable.plan.changes.iter().any(Change::destroys) {
        return Vec::new();
    }
    let graph = schedule(executable);
    let (jobs, deletions): (Vec<_>, Vec<_>) =
        graph.node_indices().filter_map(|job| Some((job, graph[job].deletion()?))).unzip();
    let blocked = blocked_creates(executable, &graph);
    let mut uses = find_uses(&deletions, executable, users);

    let waiting = EdgeFiltered::from_fn(&graph, |edge| edge.weight().carries_failure());
    let mut search = Dfs::empty(&waiting);
    for (job, uses) in jobs.iter().zip(&mut uses) {
        uses.retain(|one| match one.tie {
            Tie::Holds => true,
            // Where it has to make room, it comes back, and the reader is updated afterwards.
            _ if blocked.contains_key(job) => false,
            Tie::Needs => true,
            Tie::Mentions => !settled_users.contains(&one.state),
        });
        search.stack.extend((!uses.is_empty()).then_some(*job));
    }
    while search.next(&waiting).is_some() {}

    let reached = jobs.iter().zip(deletions).zip(uses).filter(|((job, _), _)| search.discovered.contains(job.index()));
    reached
        .map(|((job, deletion), uses)| PutOff {
            address: deletion.address.clone(),
            identifier: deletion.identifier.clone(),
            blocks: blocked.get(job).filter(|_| !uses.is_empty()).map(|address| (*address).clone()),
            uses,
        })
        .collect()
}

/// For each delete that something new has to wait for, directly or through other deletes, that resource.
fn blocked_creates<'a>(executable: &'a ExecutablePlan, graph: &Schedule) -> HashMap<NodeIndex, &'a Address> {
    let waiting_resource = |job: NodeIndex| {
        let mut next = graph.edges(job).filter(|edge| edge.weight().carries_failure());
        next.find_map(|edge| if let Job::Node(Node::Resource(id)) = graph[edge.target()] { Some(id) } else { None })
    };
    let mut pending: Vec<_> = graph
        .node_indices()
        .filter_map(|job| {
            let deletion = graph[job].deletion()?;
            let id = waiting_resource(job).or_else(|| wants_its_range(executable, deletion))?;
            Some((job, &executable.matching.addresses[id.0]))
        })
        .collect();
    let mut blocked: HashMap<_, _> = pending.iter().copied().collect();
    while let Some((job, address)) = pending.pop() {
        for edge in graph.edges_directed(job, Direction::Incoming).filter(|edge| edge.weight().carries_failure()) {
            if !matches!(graph[edge.source()], Job::Node(_)) && !blocked.contains_key(&edge.source()) {
                blocked.insert(edge.source(), address);
                pending.push((edge.source(), address));
            }
        }
    }
    blocked
}

fn wants_its_range(executable: &ExecutablePlan, deletion: &Deletion) -> Option<ResourceId> {
    let names = deletion.address.ty.address_range()?;
    let mut declared = executable.config.resources.iter().zip(&executable.decisions);
    let position = declared.position(|(resource, decision)| {
        decision.action.is_new()
            && resource.address.ty.path() == deletion.address.ty.path()
            && takes_range_of(names, &decision.desired, &deletion.attributes)
    });
    position.map(ResourceId)
}
