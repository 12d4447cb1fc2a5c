//! Reads the records of one bucket's stacks.

use std::collections::{BTreeMap, BTreeSet};

use carina_core::apply;
use carina_core::backend::StateLocation;
use futures::StreamExt;

use super::StackOverview;
use crate::forge::RepoName;
use crate::records::{
    DriftNote, HistoryEntry, HistoryFilter, ListedStack, ProgressNote, RecordError, RecordStore, StackNote,
};
use crate::repo::StackPath;

pub(super) const READS_AT_ONCE: usize = 64;
/// Up to this many stacks, reading them all takes no longer than reading a few.
const FEW_STACKS: usize = 2 * READS_AT_ONCE;

/// For which stacks the applied commit is read, which takes a request each.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Extent {
    Whole,
    /// For these, and for those that may need attention. A few listings find the latter.
    Notable(BTreeSet<StackPath>),
}

/// `folders` are those under which the repository's records may be. It gives the stacks in the order of their paths, and
/// the damaged records that are about none of them.
pub async fn gather(
    store: &RecordStore,
    folders: &BTreeSet<RepoName>,
    listed: Vec<ListedStack>,
    extent: &Extent,
) -> (Vec<StackOverview>, Vec<String>) {
    let (mut stacks, problems) = match read_all(store, folders, &listed, extent).await {
        Ok(read) => read,
        Err(error) => {
            let error = error.with_causes();
            let unread = |stack| StackOverview::unread(stack, error.clone());
            let stacks = Vec::from_iter(listed.into_iter().map(unread));
            let problems = if stacks.is_empty() { vec![error] } else { Vec::new() };
            (stacks, problems)
        }
    };
    stacks.sort_by(|one, other| one.path.cmp(&other.path));
    (stacks, problems)
}

async fn read_all(
    store: &RecordStore,
    folders: &BTreeSet<RepoName>,
    listed: &[ListedStack],
    extent: &Extent,
) -> Result<(Vec<StackOverview>, Vec<String>), RecordError> {
    let of_folders = async {
        let (mut pending, mut damaged, mut planned) = (Vec::new(), Vec::new(), Vec::new());
        for folder in folders {
            let (listing, stacks) =
                tokio::try_join!(store.pending_applies(folder), store.planned_stacks(folder, listed))?;
            pending.extend(listing.records.into_iter().filter(|one| !one.is_finished()));
            damaged.extend(listing.damaged);
            planned.extend(stacks);
        }
        pending.sort_by_key(|one| one.created_at);
        Ok((pending, damaged, planned))
    };
    let ((pending, mut damaged, planned), drifted) = tokio::try_join!(of_folders, store.noted::<DriftNote>(listed))?;

    // Two directories may name one state, by mistake. Both are shown, with that state's records.
    let mut stacks = Vec::from_iter(listed.iter().cloned().map(StackOverview::listed));
    let mut known = BTreeSet::from_iter(listed.iter().map(|stack| &stack.location));
    let of_pending = pending.iter().map(|one| (&one.path, &one.location));
    for (path, location) in of_pending.chain(planned.iter().map(|one| (&one.path, &one.location))) {
        if known.insert(location) {
            stacks
                .push(StackOverview { is_unlisted: true, ..StackOverview::new(path.clone(), Some(location.clone())) });
        }
    }
    let mut by_location: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for one in &pending {
        by_location.entry(&one.location).or_default().push(one.clone());
    }
    // Only a pull request that has plans for a stack can hold it.
    let may_be_held = BTreeSet::from_iter(planned.iter().map(|one| &one.location));
    let is_whole = stacks.len() <= FEW_STACKS;
    let mut reads = Vec::new();
    for stack in &mut stacks {
        let Some(location) = stack.location.clone() else { continue };
        stack.pending = by_location.get(&location).cloned().unwrap_or_default();
        stack.unreadable.extend(damaged.extract_if(.., |one| one.is_for(&location)).map(|one| one.to_string()));
        let has_drifted = drifted.contains(&location);
        let is_asked_for = !matches!(extent, Extent::Notable(asked) if !is_whole && !asked.contains(&stack.path));
        if is_asked_for || has_drifted || !stack.pending.is_empty() || may_be_held.contains(&location) {
            reads.push(read_own(store, stack, location, has_drifted));
        }
    }
    futures::stream::iter(reads).buffer_unordered(READS_AT_ONCE).collect::<()>().await;
    let is_held_by_us = |stack: &StackOverview| {
        stack.hold.as_ref().is_some_and(|hold| folders.iter().any(|folder| folder.is_same(&hold.repo)))
    };
    stacks.retain(|stack| !stack.is_unlisted || !stack.pending.is_empty() || is_held_by_us(stack));
    Ok((stacks, damaged.iter().map(ToString::to_string).collect()))
}

async fn read_own(store: &RecordStore, stack: &mut StackOverview, location: StateLocation, has_drifted: bool) {
    let is_queued = stack.pending.iter().any(|one| one.is_queued());
    let (status, drift, progress) = tokio::join!(
        store.status(&location),
        note_if::<DriftNote>(has_drifted, store, &location),
        note_if::<ProgressNote>(is_queued, store, &location)
    );
    match status {
        Ok(status) => (stack.applied, stack.hold) = (Some(status.applied), status.hold),
        Err(error) => stack.unreadable.push(error.with_causes()),
    }
    if stack.hold.is_some() {
        match store.history(&location, &HistoryFilter::default(), 1, 1).await {
            Ok(mut history) => {
                let has_failed = |last: &HistoryEntry| last.before_merge && last.status == apply::Status::Failed;
                stack.holders_failure = history.entries.pop().filter(has_failed).map(|last| last.tasks);
                stack.unreadable.extend(history.damaged.iter().map(ToString::to_string));
            }
            Err(error) => stack.unreadable.push(error.with_causes()),
        }
    }
    match drift {
        Ok(drift) => stack.drift = drift,
        Err(error) => stack.unreadable.push(error.with_causes()),
    }
    // Without it the stack still shows as being applied, which is all that anyone must know.
    stack.progress = progress.unwrap_or_default();
}

async fn note_if<T: StackNote>(
    is_wanted: bool,
    store: &RecordStore,
    location: &StateLocation,
) -> Result<Option<T>, RecordError> {
    if is_wanted { store.note(location).await } else { Ok(None) }
}
