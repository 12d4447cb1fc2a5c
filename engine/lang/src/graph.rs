//! Puts resources, waits and loops in dependency order.

use std::collections::VecDeque;

use hashbrown::{HashMap, HashSet};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::DfsPostOrder;

use crate::{Diagnostic, Node, Span, codes};

pub(crate) struct Vertex<'a> {
    pub node: Node,
    pub name: &'a str,
    pub depends_on: &'a [Node],
    pub span: &'a Span,
}

/// As near to the order of `vertices` as their dependencies allow, or an error for each cycle.
pub(crate) fn order(vertices: &[Vertex]) -> Result<Vec<Node>, Vec<Diagnostic>> {
    let mut graph = DiGraph::<(), ()>::new();
    let indices: HashMap<Node, NodeIndex> = vertices.iter().map(|vertex| (vertex.node, graph.add_node(()))).collect();
    for vertex in vertices {
        for dependency in vertex.depends_on {
            graph.add_edge(indices[&vertex.node], indices[dependency], ());
        }
    }
    let is_cyclic = |group: &Vec<NodeIndex>| group.len() > 1 || graph.contains_edge(group[0], group[0]);
    let describe = |group: Vec<NodeIndex>| {
        let chain = shortest_cycle(&graph, &group);
        let names: Vec<&str> = chain.iter().map(|index| vertices[index.index()].name).collect();
        let help = "each needs the one after it: remove a reference, or move that setting to a resource of its own";
        cycle(&names, vertices[chain[0].index()].span).help(help)
    };
    let errors: Vec<Diagnostic> = kosaraju_scc(&graph).into_iter().filter(is_cyclic).map(describe).collect();
    if !errors.is_empty() {
        return Err(errors);
    }
    let (mut order, mut search) = (Vec::with_capacity(vertices.len()), DfsPostOrder::empty(&graph));
    for start in graph.node_indices() {
        search.move_to(start);
        while let Some(index) = search.next(&graph) {
            order.push(vertices[index.index()].node);
        }
    }
    Ok(order)
}

/// Through the first of a group in which all reach each other.
fn shortest_cycle(graph: &DiGraph<(), ()>, group: &[NodeIndex]) -> Vec<NodeIndex> {
    let members: HashSet<NodeIndex> = group.iter().copied().collect();
    let start = group.iter().copied().min().unwrap_or_default();
    let mut came_from = HashMap::new();
    let mut frontier = VecDeque::from([start]);
    while let Some(here) = frontier.pop_front().filter(|_| !came_from.contains_key(&start)) {
        for next in graph.neighbors(here).filter(|next| members.contains(next)) {
            came_from.entry(next).or_insert_with(|| {
                frontier.push_back(next);
                here
            });
        }
    }
    let earlier = |here: &NodeIndex| came_from.get(here).copied().filter(|earlier| *earlier != start);
    let mut chain: Vec<NodeIndex> = std::iter::successors(Some(start), earlier).collect();
    chain[1..].reverse();
    chain
}

/// `names` has each member of the cycle once.
pub(crate) fn cycle(names: &[&str], span: &Span) -> Diagnostic {
    const MAX_SHOWN: usize = 20;
    let mut chain = names[..names.len().min(MAX_SHOWN)].join(" -> ");
    if names.len() > MAX_SHOWN {
        chain += &format!(" -> ({} more)", names.len() - MAX_SHOWN);
    }
    Diagnostic::error(codes::CYCLE, format!("this is a cycle: {chain} -> {}", names[0])).at(span)
}
