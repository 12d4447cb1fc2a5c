//! Which applies someone wants to see.

use carina_core::plan::Change;
use carina_lang::Address;
use jiff::Timestamp;

use super::{Damaged, HistoryEntry, TaskRecord};
use crate::forge::Login;

/// An apply must meet all that is set.
#[derive(Clone, Debug, Default)]
pub struct HistoryFilter {
    /// A name, a type and a name, a type, an identifier, or a loop's or a module's name for all that is in it.
    pub resource: Option<String>,
    pub since: Option<Timestamp>,
    /// It is left out.
    pub until: Option<Timestamp>,
    /// Someone who applied, approved, accepted or overrode.
    pub by: Option<Login>,
}

/// Some of a stack's applies, newest first.
#[derive(Default)]
pub struct History {
    /// With a `resource` in the filter, each has only that resource's changes and steps.
    pub entries: Vec<HistoryEntry>,
    pub damaged: Vec<Damaged>,
    /// As `until`, it gives those that were not looked at.
    pub goes_on_before: Option<Timestamp>,
}

/// Goes through a history from the newest apply back, and so follows a resource to its earlier names.
pub(super) struct Sieve<'a> {
    filter: &'a HistoryFilter,
    known_as: Vec<Address>,
}

impl HistoryFilter {
    /// An entry's key has its time only to the microsecond.
    pub(super) fn covers(&self, at: Timestamp) -> bool {
        let [since, until, at] = [self.since, self.until, Some(at)].map(|time| time.map(Timestamp::as_microsecond));
        since <= at && until.is_none_or(|until| at < Some(until))
    }
}

impl<'a> Sieve<'a> {
    pub fn new(filter: &'a HistoryFilter) -> Self {
        Self { filter, known_as: Vec::new() }
    }

    pub fn pass(&mut self, mut entry: HistoryEntry) -> Option<HistoryEntry> {
        if let Some(wanted) = &self.filter.resource {
            self.narrow(&mut entry, wanted);
            if entry.plan.changes.is_empty() && entry.tasks.is_empty() {
                return None;
            }
        }
        self.filter.by.as_ref().is_none_or(|person| took_part(person, &entry)).then_some(entry)
    }

    fn narrow(&mut self, entry: &mut HistoryEntry, wanted: &str) {
        let former =
            |change: &Change| Some(Address { name: change.moved_from.clone()?, ty: change.address.ty.clone() });
        let is_meant = |address: &Address| is_named(address, wanted) || self.known_as.contains(address);
        let has_identifier = |record: &&TaskRecord| record.identifier.as_deref() == Some(wanted);
        let by_identifier =
            Vec::from_iter(entry.tasks.iter().filter(has_identifier).map(|one| one.task.address.clone()));
        entry.plan.changes.retain(|change| {
            is_meant(&change.address)
                || former(change).is_some_and(|former| is_meant(&former))
                || by_identifier.contains(&change.address)
                || change.identifier.as_ref().is_some_and(|identifier| identifier.0 == wanted)
        });
        let changed = Vec::from_iter(entry.plan.changes.iter().map(|change| &change.address));
        entry.tasks.retain(|record| is_meant(&record.task.address) || changed.contains(&&record.task.address));
        entry.plan.exports.clear();
        self.known_as.extend(entry.plan.changes.iter().filter_map(former));
    }
}

fn is_named(address: &Address, text: &str) -> bool {
    let is_inside = address.name.as_str().strip_prefix(text).is_some_and(|rest| rest.starts_with(['.', '[']));
    address.is_called(text) || is_inside || address.ty.to_string() == text
}

/// The command line records `alice@laptop`, whom `alice` finds too.
fn took_part(person: &Login, entry: &HistoryEntry) -> bool {
    let accepters = entry.accepted_findings.iter().filter_map(|finding| Some(&finding.acceptance.as_ref()?.by));
    let mut all = entry.appliers.iter().chain(&entry.approvers).chain(&entry.freeze_overriders).chain(accepters);
    all.any(|one| one == person || one.as_str().split_once('@').is_some_and(|(user, _)| Login::new(user) == *person))
}
