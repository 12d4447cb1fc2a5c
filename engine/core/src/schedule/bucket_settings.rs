//! Bucket settings and objects that must be written in an order, which files seldom spell out: each names just its bucket.

use std::collections::HashMap;

use carina_lang::{Node, ResourceId};
use carina_schema::{BucketSetting, object};
use petgraph::graph::NodeIndex;

use super::{Edge, Job, Schedule};
use crate::planner::ExecutablePlan;

/// It goes by kind and not by bucket, since replication needs versioning on its destinations too.
pub(super) fn order(executable: &ExecutablePlan, nodes: &HashMap<Node, NodeIndex>, graph: &mut Schedule) {
    let written = executable.config.resources.iter().enumerate().filter_map(|(index, resource)| {
        let job =
            nodes.get(&Node::Resource(ResourceId(index))).filter(|_| executable.decisions[index].action.acts())?;
        Some((&resource.address.ty, *job))
    });
    let mut in_place: HashMap<BucketSetting, NodeIndex> = HashMap::new();
    for (ty, job) in written {
        let mut point = |graph: &mut Schedule, of| *in_place.entry(of).or_insert_with(|| graph.add_node(Job::Junction));
        let prerequisites = match BucketSetting::of(ty) {
            Some(setting) => {
                let own = point(graph, setting);
                graph.add_edge(job, own, Edge::MakesRoom);
                setting.prerequisites()
            }
            None if object::is_object(ty) => BucketSetting::SHAPING_UPLOADS,
            None => continue,
        };
        for earlier in prerequisites {
            let earlier = point(graph, *earlier);
            graph.add_edge(earlier, job, Edge::MakesRoom);
        }
    }
}
