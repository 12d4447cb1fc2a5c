//! Finds the values that come too late to stop the delete of a replacement that deletes first.
//!
//! Such a delete waits for all that its successor needs, if it can. A subnet cannot wait for its new VPC when the old
//! VPC has to go first, so it is deleted before anyone knows where its successor will be.

use std::collections::{HashMap, HashSet};

use carina_lang::{Address, AttrPath, Node, Reason, ResourceId};
use petgraph::Direction;

use super::{Job, schedule};
use crate::plan::{Action, Change, ReplaceOrder};
use crate::planner::ExecutablePlan;

pub(crate) fn unknown_at_delete(executable: &ExecutablePlan) -> Vec<(Address, AttrPath)> {
    let ExecutablePlan { plan, config, decisions, .. } = executable;
    let is_at_risk = |change: &&Change| {
        matches!(change.action, Action::Replace { order: ReplaceOrder::DeleteFirst, .. })
            && !change.unknowns().is_empty()
    };
    let at_risk: HashMap<_, _> = plan.changes.iter().filter(is_at_risk).map(|one| (&one.address, one)).collect();
    if at_risk.is_empty() {
        return Vec::new();
    }
    let resource_of = |node: &Node| match node {
        Node::Resource(id) => Some(*id),
        Node::Wait(id) => Some(config.waits[id.0].target),
        Node::Loop(_) => None,
    };
    let graph = schedule(executable);
    let mut found = Vec::new();
    for job in graph.node_indices() {
        let Job::Delete { deletion, successor: Some(successor) } = &graph[job] else { continue };
        let Some(change) = at_risk.get(&deletion.address) else { continue };
        let earlier = graph.neighbors_directed(job, Direction::Incoming).map(|earlier| &graph[earlier]);
        let awaited: HashSet<_> =
            earlier.filter_map(|job| if let Job::Node(node) = job { Some(node) } else { None }).collect();
        let needs = config.resources[successor.0].depends_on.iter();
        let (early, late): (Vec<_>, Vec<_>) = needs.partition(|node| awaited.contains(node));
        if !late.into_iter().filter_map(resource_of).any(|id| decisions[id.0].action.acts()) {
            continue;
        }
        let gives = |id: ResourceId, reference: &str| {
            let rest = reference.strip_prefix(config.resources[id.0].address.name.as_str());
            rest.is_some_and(|rest| rest.starts_with('.'))
        };
        let comes_late = |reason: &Reason| {
            matches!(reason, Reason::AfterApply { reference }
                if !early.iter().copied().filter_map(resource_of).any(|id| gives(id, reference)))
        };
        let unknowns = change.unknowns().into_iter().filter(|(_, unknown)| unknown.reasons().any(comes_late));
        found.extend(unknowns.map(|(path, _)| (change.address.clone(), path)));
    }
    found
}
