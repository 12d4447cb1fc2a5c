//! Which stacks a change affects, and in which order they apply.
//!
//! A stack is known by where its state is, so moving its directory is no deletion. An edit to a module affects each
//! stack that calls it, and then each stack that reads those. So does an edit to a file that a stack reads as data.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use carina_core::backend::StateLocation;
use carina_lang::{BackendConfig, RemoteSource, normalised};

use super::{StackIndex, StackPath};
use crate::stack_order::{Links, StackOrder};

/// One affected stack.
#[derive(Clone, Debug)]
pub struct AffectedStack {
    /// In the head, or in the base if the change deletes it.
    pub path: StackPath,
    /// `None` if its backend cannot be evaluated.
    pub location: Option<StateLocation>,
    /// Where the base has this stack, if it does.
    pub base_path: Option<StackPath>,
    pub deleted: bool,
    pub because: Vec<PlannedBecause>,
    /// The affected stacks that must be applied before it.
    pub after: Vec<StackPath>,
    /// The affected stacks that it read in the base, and no longer does.
    pub formerly_read: Vec<StackPath>,
    /// From 1. Stacks of one wave are independent of each other.
    pub wave: usize,
    pub conflict: Option<StateConflict>,
}

impl AffectedStack {
    /// A stack on its own, outside any change.
    pub fn alone(path: StackPath, location: Option<StateLocation>) -> Self {
        let (because, after, formerly_read) = Default::default();
        Self { path, location, base_path: None, deleted: false, because, after, formerly_read, wave: 1, conflict: None }
    }

    pub fn links(&self) -> Links<StackPath> {
        Links {
            stack: self.path.clone(),
            reads: if self.deleted { Vec::new() } else { self.after.clone() },
            formerly_read: self.formerly_read.clone(),
            is_deleted: self.deleted,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PlannedBecause {
    Added,
    Deleted,
    MovedFrom(StackPath),
    FilesChanged,
    ModuleChanged(StackPath),
    /// The lock file gives this module of another repository another commit, or none.
    Repinned(RemoteSource),
    /// A file that it reads as data, or a folder of them.
    FileChanged(PathBuf),
    Reads(StackPath),
    Requested,
}

/// A change that could orphan a whole state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StateConflict {
    SharedState {
        with: StackPath,
    },
    /// Harmless once the state has been migrated.
    LocationChanged {
        from: BackendConfig,
    },
    /// The directory keeps `.crn` files, and no longer has a provider or backend.
    NoLongerAStack,
}

/// The stacks that differ between two indexes, those named in `requested`, and all that read them, in the
/// order in which they apply.
pub fn affected_stacks(base: &StackIndex, head: &StackIndex, requested: &BTreeSet<StackPath>) -> Vec<AffectedStack> {
    let (in_base, in_head) = (base.by_location(), head.by_location());
    let mut stacks: BTreeMap<StackPath, AffectedStack> = BTreeMap::new();
    for path in head.stacks.keys() {
        let mut affected = surviving(base, head, path, &in_base, &in_head);
        if affected.because.is_empty() && requested.contains(path) {
            affected.because.push(PlannedBecause::Requested);
        }
        stacks.insert(path.clone(), affected);
    }
    let survivors: BTreeSet<_> = stacks.values().filter_map(|affected| affected.base_path.clone()).collect();
    let deleted: Vec<_> = base
        .stacks
        .keys()
        .filter(|path| !survivors.contains(path))
        .filter_map(|path| gone(base, head, path, &in_head))
        .collect();
    for affected in deleted {
        match stacks.get_mut(&affected.path) {
            // Another stack has taken the directory over, and nothing is left to name the old state.
            Some(heir) => heir.conflict = location_changed(base, &affected.path),
            None => {
                stacks.insert(affected.path.clone(), affected);
            }
        }
    }
    add_readers(head, &mut stacks);
    stacks.retain(|_, affected| !affected.because.is_empty());
    in_order(base, stacks)
}

type Locations<'a> = BTreeMap<StateLocation, Vec<&'a StackPath>>;

fn surviving(
    base: &StackIndex,
    head: &StackIndex,
    path: &StackPath,
    in_base: &Locations,
    in_head: &Locations,
) -> AffectedStack {
    let location = head.location(path);
    let same_state = location.as_ref().and_then(|location| in_base.get(location));
    let mut conflict = None;
    let base_path = match same_state {
        Some(paths) => Some(if paths.contains(&path) { path } else { paths[0] }),
        None => match base.location(path) {
            Some(old) if in_head.contains_key(&old) => None,
            Some(_) => {
                conflict = location.as_ref().and(location_changed(base, path));
                Some(path)
            }
            None => base.stacks.contains_key(path).then_some(path),
        },
    };
    let sharing = location.iter().flat_map(|location| &in_head[location]).find(|other| **other != path);
    if let Some(other) = sharing {
        conflict = Some(StateConflict::SharedState { with: (*other).clone() });
    }
    AffectedStack {
        path: path.clone(),
        location,
        because: base_path.map_or(vec![PlannedBecause::Added], |old| differences(base, old, head, path)),
        base_path: base_path.cloned(),
        deleted: false,
        after: Vec::new(),
        formerly_read: Vec::new(),
        wave: 0,
        conflict,
    }
}

fn location_changed(base: &StackIndex, path: &StackPath) -> Option<StateConflict> {
    base.stacks[path].backend.clone().map(|from| StateConflict::LocationChanged { from })
}

fn differences(base: &StackIndex, old: &StackPath, head: &StackIndex, new: &StackPath) -> Vec<PlannedBecause> {
    let (before, after) = (&base.stacks[old], &head.stacks[new]);
    let mut because = Vec::new();
    if old != new {
        because.push(PlannedBecause::MovedFrom(old.clone()));
    }
    if base.tree.fingerprint(old.dir()) != head.tree.fingerprint(new.dir()) {
        because.push(PlannedBecause::FilesChanged);
    }
    let own_files_same = because.is_empty();
    for module in before.modules.iter().chain(&after.modules).collect::<BTreeSet<_>>() {
        let edited = base.tree.fingerprint(module) != head.tree.fingerprint(module);
        let (was_used, is_used) = (before.modules.contains(module), after.modules.contains(module));
        // With the stack's own files unchanged, a module comes or goes through a link or another module.
        if (edited && was_used && is_used) || (own_files_same && was_used != is_used) {
            because.push(PlannedBecause::ModuleChanged(StackPath::new(module)));
        }
    }
    // It starts or stops reading any of these only through a change to something that it reads on both sides.
    let moved = |(source, commit): &(_, _)| before.remote_modules.get(*source).is_some_and(|old| old != *commit);
    because
        .extend(after.remote_modules.iter().filter(moved).map(|(source, _)| PlannedBecause::Repinned(source.clone())));
    let edited = |file: &&PathBuf| base.tree.content_fingerprint(file) != head.tree.content_fingerprint(file);
    let read_by_both = after.files.iter().filter(|file| before.files.binary_search(file).is_ok());
    let files: BTreeSet<_> = read_by_both.filter(edited).map(|file| normalised(file)).collect();
    because.extend(files.into_iter().map(PlannedBecause::FileChanged));
    if own_files_same {
        // One that was missing already is no reason to fail every other change.
        let has_gone = |dir| !head.tree.has_sources(dir) && base.tree.fingerprint(dir) != head.tree.fingerprint(dir);
        let lost = before.upstreams.iter().filter(|dir| !after.upstreams.contains(dir) || has_gone(dir));
        because.extend(lost.map(|dir| PlannedBecause::Reads(StackPath::new(dir))));
    }
    because
}

fn gone(base: &StackIndex, head: &StackIndex, path: &StackPath, in_head: &Locations) -> Option<AffectedStack> {
    // With no known location there is no state to empty, and a state that another stack keeps is not gone.
    let location = base.location(path).filter(|location| !in_head.contains_key(location))?;
    let is_module = head.stacks.values().any(|stack| stack.modules.iter().any(|module| module == path.dir()));
    Some(AffectedStack {
        path: path.clone(),
        location: Some(location),
        base_path: Some(path.clone()),
        deleted: true,
        because: vec![PlannedBecause::Deleted],
        after: Vec::new(),
        formerly_read: Vec::new(),
        wave: 0,
        conflict: (head.tree.has_sources(path.dir()) && !is_module).then_some(StateConflict::NoLongerAStack),
    })
}

fn add_readers(head: &StackIndex, stacks: &mut BTreeMap<StackPath, AffectedStack>) {
    let mut readers: BTreeMap<StackPath, BTreeSet<&StackPath>> = BTreeMap::new();
    for (path, summary) in &head.stacks {
        for upstream in &summary.upstreams {
            readers.entry(StackPath::new(upstream)).or_default().insert(path);
        }
    }
    let mut pending: Vec<_> = stacks.values().filter(|t| !t.because.is_empty()).map(|t| t.path.clone()).collect();
    while let Some(upstream) = pending.pop() {
        let is_deleted = stacks[&upstream].deleted;
        for path in readers.remove(&upstream).unwrap_or_default() {
            let Some(reader) = stacks.get_mut(path) else { continue };
            let reason = PlannedBecause::Reads(upstream.clone());
            if !reader.because.contains(&reason) {
                reader.because.push(reason);
            }
            if !is_deleted {
                reader.after.push(upstream.clone());
            }
            pending.push(path.clone());
        }
    }
}

fn in_order(base: &StackIndex, stacks: BTreeMap<StackPath, AffectedStack>) -> Vec<AffectedStack> {
    let mut stacks = Vec::from_iter(stacks.into_values());
    let now_at: BTreeMap<_, _> =
        stacks.iter().filter_map(|affected| Some((affected.base_path.clone()?, affected.path.clone()))).collect();
    for affected in &mut stacks {
        let upstreams = affected.base_path.iter().flat_map(|path| &base.stacks[path].upstreams);
        let read = upstreams.filter_map(|dir| now_at.get(&StackPath::new(dir)));
        affected.formerly_read = read.filter(|path| !affected.after.contains(path)).cloned().collect();
    }
    let links = Vec::from_iter(stacks.iter().map(AffectedStack::links));
    let order = StackOrder::new(&links);
    for (position, (affected, wave)) in stacks.iter_mut().zip(order.waves()).enumerate() {
        affected.after = order.follows(position).iter().map(|first| links[*first].stack.clone()).collect();
        affected.wave = wave;
    }
    stacks.sort_by_key(|affected| affected.wave);
    stacks
}
