//! Writes the file for a set of objects, each in the way that has been found to work for it so far.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use carina_edit::{Essentials, Gap, GapCause, ImportedResource, Piece, References, ValueWriter, essentials};
use carina_lang::{AttrPath, Diagnostics, Step};
use carina_schema::{Attributes, Catalog, ResourceType};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::DfsPostOrder;

use super::links::{Link, Linkable, links};
use super::names::Names;
use super::object::Object;
use super::secrets::secret_paths;

/// An object, and how far its code has had to depart from the plainest.
pub struct Entry {
    pub object: Object,
    /// Attributes that are written as they were read, with no references.
    pub verbatim: BTreeSet<String>,
    pub withheld: Vec<(AttrPath, GapCause)>,
    /// What would plan a change however it is written.
    pub differing: BTreeSet<AttrPath>,
}

/// What the stack's own files have.
#[derive(Default)]
pub struct Surroundings {
    pub bound: BTreeSet<String>,
    pub resources: Vec<Declared>,
    /// A `provider` block that they lack.
    pub preamble: String,
}

pub struct Declared {
    pub name: String,
    pub ty: Arc<ResourceType>,
    pub attributes: Attributes,
}

pub struct Draft {
    pub text: String,
    /// In the order of the text, so each comes after those that it refers to.
    pub sections: Vec<Section>,
}

pub struct Section {
    /// A position among the entries.
    pub entry: usize,
    pub name: String,
    pub range: Range<usize>,
    /// The entries that it refers to.
    pub uses: BTreeSet<usize>,
    /// Sentences on what the code does not say.
    pub remarks: Vec<String>,
}

impl Entry {
    pub fn new(object: Object) -> Self {
        let withheld = secret_paths(&object).into_iter().map(|path| (path, GapCause::Secret)).collect();
        Self { object, verbatim: BTreeSet::new(), withheld, differing: BTreeSet::new() }
    }
}

impl Draft {
    pub fn of(entries: &[Entry], around: &Surroundings, catalog: &Catalog) -> Result<Draft, Diagnostics> {
        let pruned = entries
            .iter()
            .map(|entry| essentials(&entry.object.ty, &entry.object.attributes, &entry.withheld, &entry.verbatim));
        let pruned = Vec::from_iter(pruned);
        let new = entries.iter().zip(&pruned).map(|(entry, pruned)| {
            let mut written = pruned.attributes.clone();
            written.retain(|name, _| !entry.verbatim.contains(name));
            Linkable { ty: &entry.object.ty, read: &entry.object.attributes, written }
        });
        let old = around.resources.iter().map(|old| Linkable {
            ty: &old.ty,
            read: &old.attributes,
            written: Attributes::new(),
        });
        let links = links(&Vec::from_iter(new.chain(old)));
        let mut names = vec![String::new(); entries.len()];
        names.extend(around.resources.iter().map(|old| old.name.clone()));

        let (mut draft, mut taken) =
            (Draft { text: around.preamble.clone(), sections: Vec::new() }, Names::beside(&around.bound));
        for position in order(entries.len(), &links) {
            let (entry, links) = (&entries[position], &links[position]);
            let is_parent = |link: &&Link| matches!(&link.path.0[..], [Step::Key(name)] if entry.object.ty.attribute(name).is_some_and(|field| field.required));
            let parent = links.iter().find(is_parent).map(|link| names[link.target].as_str());
            names[position] = taken.choose(&entry.object, parent);
            let references = references(links, &names);
            let writer = ValueWriter { ty: &entry.object.ty, bound: &around.bound, references: &references };
            let (source, remarks) = source_of(entry, &pruned[position], &names[position], writer, catalog)?;
            draft.text.push_str(if draft.text.is_empty() { "" } else { "\n" });
            let range = draft.text.len()..draft.text.len() + source.len();
            draft.text.push_str(&source);
            let uses = links.iter().map(|link| link.target).filter(|target| *target < entries.len()).collect();
            draft.sections.push(Section { entry: position, name: names[position].clone(), range, uses, remarks });
        }
        Ok(draft)
    }
}

/// Each after what it refers to. What most others refer to comes first, and so has the first choice of a name.
fn order(count: usize, links: &[Vec<Link>]) -> Vec<usize> {
    let (mut graph, mut users) = (DiGraph::<(), ()>::new(), vec![0_usize; links.len()]);
    links.iter().for_each(|_| _ = graph.add_node(()));
    for (user, link) in links.iter().enumerate().flat_map(|(user, links)| links.iter().map(move |link| (user, link))) {
        graph.update_edge(NodeIndex::new(user), NodeIndex::new(link.target), ());
        users[link.target] += 1;
    }
    let mut starts = Vec::from_iter(0..count);
    starts.sort_by_key(|position| std::cmp::Reverse(users[*position]));
    let (mut search, mut order) = (DfsPostOrder::empty(&graph), Vec::new());
    for start in starts {
        search.move_to(NodeIndex::new(start));
        order.extend(
            std::iter::from_fn(|| search.next(&graph)).map(NodeIndex::index).filter(|position| *position < count),
        );
    }
    order
}

fn references(links: &[Link], names: &[String]) -> References {
    let mut by_path: BTreeMap<&AttrPath, Vec<&Link>> = BTreeMap::new();
    links.iter().for_each(|link| by_path.entry(&link.path).or_default().push(link));
    let pieces = |mut links: Vec<&Link>| {
        links.sort_by_key(|link| link.range.start);
        let (mut pieces, mut done) = (Vec::new(), 0);
        for link in &links {
            pieces.push(Piece::Text(link.text[done..link.range.start].to_owned()));
            pieces.push(Piece::Reference(format!("{}.{}", names[link.target], link.attribute)));
            done = link.range.end;
        }
        pieces.extend(links.first().map(|link| Piece::Text(link.text[done..].to_owned())));
        pieces.retain(|piece| *piece != Piece::Text(String::new()));
        pieces
    };
    by_path.into_iter().map(|(path, links)| (path.clone(), pieces(links))).collect()
}

fn source_of(
    entry: &Entry,
    pruned: &Essentials,
    name: &str,
    writer: ValueWriter,
    catalog: &Catalog,
) -> Result<(String, Vec<String>), Diagnostics> {
    let Entry { object, differing, .. } = entry;
    let differences =
        differing.iter().map(|path| format!("{path} differs in AWS from what the files give, so it is ignored."));
    let remarks = Vec::from_iter(pruned.gaps.iter().map(remark).chain(differences));
    let is_written = |path: &&AttrPath| matches!(path.0.first(), Some(Step::Key(name)) if pruned.attributes.contains_key(name) || object.ty.holds_tags(name));
    let assumed = Vec::from_iter(object.assumed.iter().map(|name| AttrPath(vec![Step::Key(name.clone())])));
    let ignored = assumed
        .iter()
        .chain(differing)
        .filter(is_written)
        .chain(pruned.gaps.iter().filter_map(|gap| gap.ignored.as_ref()));
    let sources = (!object.sources.is_empty()).then(|| format!("From {}", object.sources.join(", ")));
    let resource = ImportedResource {
        writer,
        name,
        identifier: &object.identifier.0,
        attributes: &pruned.attributes,
        comments: sources.into_iter().chain(remarks.iter().cloned()).collect(),
        ignored: ignored.cloned().collect(),
        // A replacement would lack what the code lacks.
        prevent_destroy: !pruned.gaps.is_empty(),
    };
    Ok((resource.source(catalog)?, remarks))
}

fn remark(Gap { path, cause, ignored }: &Gap) -> String {
    let cause = match cause {
        GapCause::NotReturned => "AWS does not return it. Write it",
        GapCause::Secret => "it looks secret. Write it with secret(...)",
        GapCause::Refused => "the type's own rules refuse what AWS returned. Write it",
    };
    let directives = if ignored.is_some() { "the directives" } else { "prevent_destroy" };
    format!("{path} is missing: {cause}, and then take out {directives}.")
}
