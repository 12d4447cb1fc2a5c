//! The order of an apply, as a graph.
//!
//! Creates and updates follow the configuration. Deletes follow what state remembers, backwards: each
//! name has a "released" point that everything which used it passes first. The two orders can
//! contradict each other, so every edge has a strength, and the weakest in a cycle give way.

mod bucket_settings;
mod put_off;
mod unknown_at_delete;
mod uses;

use std::collections::HashMap;

use carina_lang::{Node, ResourceId, ResourceName};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

pub(crate) use put_off::put_off;
pub(crate) use unknown_at_delete::unknown_at_delete;

use crate::plan::{Goal, ReplaceOrder};
use crate::planner::{Deletion, ExecutablePlan, PlannedAction, UniqueName, depends_on};

pub(crate) type Schedule = DiGraph<Job, Edge>;

pub(crate) enum Job {
    Node(Node),
    Delete {
        deletion: Box<Deletion>,
        successor: Option<ResourceId>,
    },
    /// Only joins edges, which keeps their number linear.
    Junction,
}

impl Job {
    pub fn deletion(&self) -> Option<&Deletion> {
        if let Self::Delete { deletion, .. } = self { Some(deletion) } else { None }
    }
}

/// Weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Edge {
    /// Nothing is deleted for a successor that could not then be created.
    SuccessorIsPossible,
    /// A delete may free a name or a range that a create needs, or a bucket's setting may allow another.
    MakesRoom,
    /// What stays must stop using what goes.
    LetsGo,
    /// What goes must go before what it uses.
    GoesFirst,
    /// A create is sure to fail while its name is taken.
    FreesName,
    Needs,
}

impl Edge {
    /// Whether a failure at its start stops what is at its end.
    pub fn carries_failure(self) -> bool {
        self != Self::MakesRoom
    }
}

pub(crate) fn schedule(executable: &ExecutablePlan) -> Schedule {
    let mut builder = Builder {
        executable,
        graph: Schedule::new(),
        nodes: HashMap::new(),
        released: HashMap::new(),
        room: HashMap::new(),
        frees_name: HashMap::new(),
    };
    if executable.goal == Goal::Converge {
        builder.add_configuration();
        bucket_settings::order(executable, &builder.nodes, &mut builder.graph);
    }
    for deletion in &executable.deletions {
        let delete = builder.add_delete(deletion.clone(), None, Edge::GoesFirst);
        builder.make_room(delete, deletion);
    }
    builder.add_replacements();
    builder.add_what_stays();
    break_cycles(builder.graph)
}

struct Builder<'a> {
    executable: &'a ExecutablePlan,
    graph: Schedule,
    nodes: HashMap<Node, NodeIndex>,
    /// By name: nothing uses its old objects any more.
    released: HashMap<ResourceName, NodeIndex>,
    /// By type: what could be in a new object's way is gone.
    room: HashMap<String, NodeIndex>,
    frees_name: HashMap<UniqueName, NodeIndex>,
}

impl Builder<'_> {
    fn add_configuration(&mut self) {
        let config = &self.executable.config;
        for node in &config.order {
            let job = self.graph.add_node(Job::Node(*node));
            self.nodes.insert(*node, job);
            for dependency in depends_on(config, *node) {
                self.graph.add_edge(self.nodes[dependency], job, Edge::Needs);
            }
        }
    }

    fn add_replacements(&mut self) {
        let ExecutablePlan { config, matching, decisions, .. } = self.executable;
        for (index, decision) in decisions.iter().enumerate() {
            let (PlannedAction::Replace(order), Some(existing)) = (&decision.action, &decision.existing) else {
                continue;
            };
            let Some(identifier) = existing.row.identifier.clone() else { continue };
            let (id, resource) = (ResourceId(index), &config.resources[index]);
            if resource.directives.retain {
                continue;
            }
            let deletion = Deletion {
                address: matching.addresses[index].clone(),
                schema: resource.schema.clone(),
                provider: resource.provider,
                identifier,
                attributes: (*existing.current).clone(),
                dependencies: self.uses(id),
                force: resource.directives.force_delete,
            };
            let create = self.nodes[&Node::Resource(id)];
            if *order == ReplaceOrder::DeleteFirst {
                let delete = self.add_delete(deletion.clone(), Some(id), Edge::GoesFirst);
                self.make_room(delete, &deletion);
                self.graph.add_edge(delete, create, Edge::Needs);
                for dependency in &resource.depends_on {
                    self.graph.add_edge(self.nodes[dependency], delete, Edge::SuccessorIsPossible);
                }
            } else {
                let delete = self.add_delete(deletion, None, Edge::LetsGo);
                self.graph.add_edge(create, delete, Edge::Needs);
            }
        }
    }

    fn add_what_stays(&mut self) {
        let ExecutablePlan { config, matching, decisions, .. } = self.executable;
        if self.released.is_empty() {
            return;
        }
        for (index, decision) in decisions.iter().enumerate() {
            let id = ResourceId(index);
            let job = self.nodes[&Node::Resource(id)];
            if let (PlannedAction::Update(_), uses) = (&decision.action, self.uses(id)) {
                uses.iter().for_each(|name| self.releases(job, name, Edge::LetsGo));
            }
            let room = self.room.get(config.resources[index].address.ty.path()).filter(|_| decision.action.is_new());
            if let Some(room) = room {
                self.graph.add_edge(*room, job, Edge::MakesRoom);
            }
            self.wait_for_name(id, job);
        }
        for (position, held) in matching.held_by_loop(config).iter().enumerate() {
            let Some(&job) = self.nodes.get(&Node::Loop(carina_lang::LoopId(position))) else { continue };
            for address in held {
                matching.state.rows[address]
                    .dependency_bindings
                    .iter()
                    .for_each(|name| self.releases(job, name, Edge::LetsGo));
            }
        }
        // A value can be passed on: what uses a resource may hold what that resource refers to.
        for (address, row) in &matching.state.rows {
            let user = self.released_point(&address.name);
            row.dependency_bindings.iter().for_each(|name| self.releases(user, name, Edge::GoesFirst));
            if let Some(binding) = row.binding.as_ref().filter(|binding| **binding != address.name) {
                let by_binding = self.released_point(binding);
                self.graph.add_edge(by_binding, user, Edge::GoesFirst);
            }
        }
    }

    fn wait_for_name(&mut self, id: ResourceId, create: NodeIndex) {
        let ExecutablePlan { config, decisions, context, .. } = self.executable;
        let name = UniqueName::desired(&config.resources[id.0], &decisions[id.0], context);
        if let Some(delete) = name.and_then(|name| self.frees_name.get(&name)) {
            self.graph.add_edge(*delete, create, Edge::FreesName);
        }
    }

    /// The names that a resource's existing object may use. Only our own rows are sure to list them all.
    fn uses(&self, id: ResourceId) -> Vec<ResourceName> {
        let Some(existing) = &self.executable.decisions[id.0].existing else { return Vec::new() };
        let mut names = existing.row.dependency_bindings.clone();
        if existing.row.was_written_by_carina() {
            names.extend(self.executable.dependency_names(id));
        }
        names
    }

    fn add_delete(&mut self, deletion: Deletion, successor: Option<ResourceId>, strength: Edge) -> NodeIndex {
        let released = self.released_point(&deletion.address.name);
        let uses = deletion.dependencies.clone();
        let name =
            UniqueName::current(&deletion.schema, deletion.provider, &deletion.attributes, &self.executable.context);
        let delete = self.graph.add_node(Job::Delete { deletion: Box::new(deletion), successor });
        self.frees_name.extend(name.map(|name| (name, delete)));
        self.graph.add_edge(released, delete, Edge::Needs);
        uses.iter().for_each(|name| self.releases(delete, name, strength));
        delete
    }

    fn make_room(&mut self, delete: NodeIndex, deletion: &Deletion) {
        let graph = &mut self.graph;
        let room =
            *self.room.entry(deletion.address.ty.path().to_owned()).or_insert_with(|| graph.add_node(Job::Junction));
        graph.add_edge(delete, room, Edge::MakesRoom);
    }

    fn releases(&mut self, job: NodeIndex, name: &ResourceName, strength: Edge) {
        let released = self.released_point(name);
        self.graph.add_edge(job, released, strength);
    }

    fn released_point(&mut self, name: &ResourceName) -> NodeIndex {
        let graph = &mut self.graph;
        *self.released.entry(name.clone()).or_insert_with(|| graph.add_node(Job::Junction))
    }
}

/// `Needs` edges alone never form a cycle: the configuration has none, and a delete has no such edge
/// both to and from a create.
fn break_cycles(mut graph: Schedule) -> Schedule {
    for weakest in [Edge::SuccessorIsPossible, Edge::MakesRoom, Edge::LetsGo, Edge::GoesFirst, Edge::FreesName] {
        let mut component = vec![0; graph.node_count()];
        for (number, members) in kosaraju_scc(&graph).into_iter().enumerate() {
            members.into_iter().for_each(|member| component[member.index()] = number);
        }
        let in_cycle = |edge| {
            graph
                .edge_endpoints(edge)
                .is_some_and(|(a, b): (NodeIndex, NodeIndex)| component[a.index()] == component[b.index()])
        };
        let kept: Vec<_> = graph
            .edge_indices()
            .filter(|&edge| graph[edge] != weakest || !in_cycle(edge))
            .filter_map(|edge| Some((graph.edge_endpoints(edge)?, graph[edge])))
            .collect();
        // Removing edges one by one costs as much as their ends have edges.
        graph.clear_edges();
        for ((from, to), edge) in kept {
            graph.add_edge(from, to, edge);
        }
    }
    graph
}
