//! Bucket settings that S3 takes only in an order, which files seldom spell out: each names just its bucket.

use std::collections::HashMap;

use carina_lang::{Node, ResourceId};
use carina_schema::BucketSetting;
use petgraph::graph::NodeIndex;

use super::{Edge, Job, Schedule};
use crate::planner::ExecutablePlan;

/// It goes by kind and not by bucket, since replication needs versioning on its destinations too.
pub(super) fn order(executable: &ExecutablePlan, nodes: &HashMap<Node, NodeIndex>, graph: &mut Schedule) {
    let written = executable.config.resources.iter().enumerate().filter_map(|(index, resource)| {
        let setting = BucketSetting::of(&resource.address.ty).filter(|_| executable.decisions[index].action.acts())?;
        Some((setting, *nodes.get(&Node::Resource(ResourceId(index)))?))
    });
    let mut in_place: HashMap<BucketSetting, NodeIndex> = HashMap::new();
    for (setting, job) in written {
        let mut point = |graph: &mut Schedule, of| *in_place.entry(of).or_insert_with(|| graph.add_node(Job::Junction));
        let own = point(graph, setting);
        graph.add_edge(job, own, Edge::MakesRoom);
        for earlier in setting.prerequisites() {
            let earlier = point(graph, *earlier);
            graph.add_edge(earlier, job, Edge::MakesRoom);
        }
    }
}
