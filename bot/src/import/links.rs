//! Finds the IDs, ARNs and names in one resource that are another's, so that they can be written as references.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use carina_lang::{AttrPath, Step};
use carina_schema::{Attributes, Data, Handle, HandleKind, ResourceType};
use petgraph::algo::{DfsSpace, has_path_connecting};
use petgraph::graph::{DiGraph, NodeIndex};

/// A shorter ID turns up inside other text by chance.
const SHORTEST_EMBEDDED: usize = 10;

/// A resource that can be referred to. Those that are being written come first.
pub struct Linkable<'a> {
    pub ty: &'a ResourceType,
    pub read: &'a Attributes,
    /// The values in which to look for references. Empty for a resource that the stack has already.
    pub written: Attributes,
}

pub struct Link {
    pub path: AttrPath,
    pub text: String,
    /// The part of `text` that is the target's.
    pub range: Range<usize>,
    pub target: usize,
    pub attribute: String,
}

struct Targets<'a> {
    resources: &'a [Linkable<'a>],
    /// What AWS chose, if only one resource has a good claim to it.
    ids: BTreeMap<&'a str, (usize, Handle<'a>)>,
    names: BTreeMap<&'a str, Vec<(usize, Handle<'a>)>>,
    embedded: Option<AhoCorasick>,
}

/// By resource. They form no cycle: where two resources name each other, a plain value stays in the weaker place.
pub fn links(resources: &[Linkable]) -> Vec<Vec<Link>> {
    let targets = Targets::new(resources);
    let mut candidates = Vec::new();
    for (user, resource) in resources.iter().enumerate() {
        for (name, value) in resource.written.iter().filter(|(name, _)| !resource.ty.holds_tags(name)) {
            each_text(value, &mut vec![Step::Key(name.clone())], &mut |path, text| {
                candidates.extend(targets.links_in(user, path, text).into_iter().map(|link| (user, link)));
            });
        }
    }
    // A subnet needs its VPC more than a policy needs what it mentions.
    candidates.sort_by_key(|(_, link)| (link.range.len() < link.text.len(), link.path.0.len()));
    let mut graph = DiGraph::<(), ()>::new();
    resources.iter().for_each(|_| _ = graph.add_node(()));
    let (mut space, mut links) = (DfsSpace::new(&graph), Vec::from_iter(resources.iter().map(|_| Vec::new())));
    for (user, link) in candidates {
        let (from, to) = (NodeIndex::new(user), NodeIndex::new(link.target));
        if !has_path_connecting(&graph, to, from, Some(&mut space)) {
            graph.update_edge(from, to, ());
            links[user].push(link);
        }
    }
    links
}

impl<'a> Targets<'a> {
    fn new(resources: &'a [Linkable<'a>]) -> Self {
        let (mut claims, mut names) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for (position, resource) in resources.iter().enumerate() {
            for handle in resource.ty.handles(resource.read) {
                let index = if handle.kind == HandleKind::Name { &mut names } else { &mut claims };
                index.entry(handle.value).or_default().push((position, handle));
            }
        }
        let best = |claims: Vec<(usize, Handle<'a>)>| {
            // `group_id` says more than `id`.
            let best = *claims.iter().max_by_key(|(_, handle)| (handle.kind, handle.attribute.len()))?;
            claims.iter().all(|(owner, handle)| *owner == best.0 || handle.kind < best.1.kind).then_some(best)
        };
        let ids = BTreeMap::from_iter(claims.into_iter().filter_map(|(value, claims)| Some((value, best(claims)?))));
        let long = BTreeSet::from_iter(ids.keys().filter(|id| id.len() >= SHORTEST_EMBEDDED));
        let embedded = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(long).ok();
        Self { resources, ids, names, embedded }
    }

    fn links_in(&self, user: usize, path: &[Step], text: &str) -> Vec<Link> {
        let field =
            path.iter().rev().find_map(|step| if let Step::Key(key) = step { Some(key.as_str()) } else { None });
        let (field, own) = (field.unwrap_or_default(), self.resources[user].ty);
        let link = |range: Range<usize>, (target, handle): (usize, Handle)| Link {
            path: AttrPath(path.to_vec()),
            text: text.to_owned(),
            range,
            target,
            attribute: handle.attribute.to_owned(),
        };
        if field.ends_with("description") || field.ends_with("comment") {
            return Vec::new();
        }
        let fits =
            |(target, _): &&(usize, Handle)| *target != user && self.resources[*target].ty.is_named_in(own, field);
        let named = Vec::from_iter(self.names.get(text).into_iter().flatten().filter(fits));
        let named = named.first().filter(|first| named.iter().all(|other| other.0 == first.0)).copied();
        if let Some(whole) = self.ids.get(text).or(named) {
            return vec![link(0..text.len(), *whole)];
        }
        let is_word = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
        let found = self.embedded.iter().flat_map(|ids| ids.find_iter(text)).map(|found| found.range());
        // The bucket `logs` is not in `arn:aws:s3:::logs-archive`, nor in `arn:aws:s3:::logs.example.com`.
        let stands_alone = |range: &Range<usize>| {
            let is_cut = text[range.clone()].starts_with("arn:") && text[range.end..].starts_with('.');
            !text[..range.start].ends_with(is_word) && !text[range.end..].starts_with(is_word) && !is_cut
        };
        found.filter(stands_alone).filter_map(|range| Some(link(range.clone(), *self.ids.get(&text[range])?))).collect()
    }
}

fn each_text(value: &Data, path: &mut Vec<Step>, visit: &mut impl FnMut(&[Step], &str)) {
    let inner: Vec<(Step, &Data)> = match value {
        Data::String(text) => return visit(path, text),
        Data::List(items) => items.iter().enumerate().map(|(index, item)| (Step::Index(index), item)).collect(),
        Data::Map(entries) => entries.iter().map(|(key, entry)| (Step::Key(key.clone()), entry)).collect(),
        _ => return,
    };
    for (step, value) in inner {
        path.push(step);
        each_text(value, path, visit);
        path.pop();
    }
}
