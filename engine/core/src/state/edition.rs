//! Tells from a listing of their bucket which of many states are still as they were read.
//!
//! Reading 500 states takes 1,000 requests, and listing them one. The listing shows the journals too, so a state whose
//! apply is running or has died is never taken for unchanged.

use std::collections::{BTreeMap, BTreeSet};

use super::journal::SegmentId;
use super::{Snapshot, Stored, retained};
use crate::backend::{Backend, BackendError, Page, Version, with_retry};

/// Each object that a snapshot was made from, with its version.
#[derive(Clone)]
pub struct Edition(BTreeMap<String, Version>);

impl Edition {
    /// `None` if the snapshot has a journal, which is about to change, or no bucket.
    pub fn of(snapshot: &Snapshot, state_key: &str) -> Option<Self> {
        let state = match &snapshot.stored {
            Stored::Present { version, .. } => Some((state_key.to_owned(), version.clone())),
            Stored::Absent => None,
            Stored::NoBucket => return None,
        };
        let retained = snapshot.retained.version.clone().map(|version| (retained::key_beside(state_key), version));
        snapshot.segments.is_empty().then(|| Self(state.into_iter().chain(retained).collect()))
    }

    /// `None` if the page ends before all of that state's objects.
    fn is_on(&self, page: &Page, state_key: &str) -> Option<bool> {
        let journal = SegmentId::prefix(state_key);
        let is_past = |key: &String| *key > journal && !key.starts_with(&journal);
        let in_journal = page.objects.range(journal.clone()..).take_while(|(key, _)| !is_past(key));
        let listed = page.objects.get_key_value(state_key).into_iter().chain(in_journal);
        (page.is_last || page.objects.keys().next_back().is_some_and(is_past)).then(|| listed.eq(&self.0))
    }
}

/// The keys of those of `states` that are known to be unchanged.
///
/// Each page starts at the first state that is still in question, so whatever else the bucket holds is skipped.
pub async fn unchanged(
    backend: &dyn Backend,
    states: &BTreeMap<String, Edition>,
) -> Result<BTreeSet<String>, BackendError> {
    let (mut left, mut found) = (states.iter().peekable(), BTreeSet::new());
    let last = states.keys().next_back().map_or("", String::as_str);
    while let Some((first, edition)) = left.next() {
        let after = &first[..first.floor_char_boundary(first.len().saturating_sub(1))];
        // Permission to list may be for one folder only.
        let prefix = after.rmatch_indices('/').map(|(end, _)| &after[..=end]).find(|folder| last.starts_with(folder));
        let page = with_retry(|| backend.list_page(prefix.unwrap_or_default(), after)).await?;
        found.extend((edition.is_on(&page, first) == Some(true)).then(|| first.clone()));
        while let Some(is_same) = left.peek().and_then(|(key, edition)| edition.is_on(&page, key)) {
            found.extend(left.next().filter(|_| is_same).map(|(key, _)| key.clone()));
        }
    }
    Ok(found)
}
