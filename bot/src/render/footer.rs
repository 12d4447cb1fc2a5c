//! The plan comment's last line: what a merge would do, and what it would wait for.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use jiff::Timestamp;

use super::blocking::moment;
use super::plan::{PlanPage, Revisions};
use super::text::{Code, Truncated, count, seconds_up};
use crate::conflicts::Clash;
use crate::finding::{FindingId, Level};
use crate::gate::Blocker;
use crate::repo::StackPath;
use crate::review::{MergeEffect, StackReview};

#[derive(Template)]
#[template(path = "plan/footer.md")]
pub(super) struct Footer<'a> {
    head: Code,
    base: Code,
    base_branch: Code,
    /// In seconds, of the oldest read that was reused.
    age_of_reads: Option<usize>,
    merge_effect: &'a MergeEffect,
    stacks: usize,
    failures: usize,
    conflicts: usize,
    applies_something: bool,
    has_exceptions: bool,
    needs_allow_destroy: Truncated<Code>,
    needs_applier: Truncated<Code>,
    approvals: usize,
    denied: Truncated<Code>,
    unaccepted: Truncated<Code>,
    unaccepted_ids: Truncated<Code>,
    /// Some stacks, and those that they go after.
    after: Truncated<(Truncated<Code>, Truncated<Code>)>,
    manual: Truncated<Code>,
    freezes: Truncated<FreezeView>,
    unrecorded: Truncated<Code>,
    unrecorded_because: Option<Code>,
}

struct FreezeView {
    stacks: Truncated<Code>,
    /// `None` if it has begun.
    from: Option<String>,
    until: String,
}

impl<'a> Footer<'a> {
    /// A list names at most `in_sentence` items.
    pub(super) fn new(page: &'a PlanPage<'_>, revisions: &Revisions, in_sentence: usize) -> Self {
        let (review, stacks) = (page.review, &page.review.stacks);
        let unrecorded = page.notices.iter().filter_map(|(path, notices)| Some((path, notices.unrecorded.as_ref()?)));
        let awaited = Awaited::of(stacks);
        let ages = review.planned().filter_map(|(_, annotated)| Some(annotated.reused_reads?.age));
        Self {
            head: Code::new(revisions.head.short()),
            base: Code::new(revisions.base.short()),
            base_branch: Code::new(&revisions.base_branch),
            age_of_reads: ages
                .max()
                .filter(|_| page.tells_age_of_reads)
                .map(|age| seconds_up(age).try_into().unwrap_or(usize::MAX)),
            merge_effect: &page.merge_effect,
            stacks: stacks.len(),
            failures: review.failures(),
            conflicts: review.new_conflicts().count(),
            applies_something: stacks.iter().any(StackReview::applies_something),
            has_exceptions: page.notices.values().any(|one| one.forbidden.is_some() || one.held_by.is_some())
                || review.conflicts.iter().any(|one| one.conflict.clash() != Some(Clash::ManagedTwice))
                || stacks.iter().any(|stack| !stack.waiting_upstreams.is_empty()),
            needs_allow_destroy: Truncated::codes(&awaited.allow_destroy, in_sentence),
            needs_applier: Truncated::codes(&awaited.applier, in_sentence),
            approvals: awaited.approvals,
            denied: Truncated::codes(&awaited.denied, in_sentence),
            unaccepted: Truncated::codes(&awaited.unaccepted, in_sentence),
            unaccepted_ids: Truncated::codes(&awaited.unaccepted_ids, in_sentence),
            after: Truncated::of(&awaited.after, in_sentence)
                .map(|(first, stacks)| (Truncated::codes(stacks, in_sentence), Truncated::codes(*first, in_sentence))),
            manual: Truncated::codes(&awaited.manual, in_sentence),
            freezes: Truncated::of(&awaited.freezes, in_sentence).map(|((from, until), stacks)| FreezeView {
                stacks: Truncated::codes(stacks, in_sentence),
                from: from.map(moment),
                until: moment(until),
            }),
            unrecorded: Truncated::codes(unrecorded.clone().map(|(path, _)| path), in_sentence),
            unrecorded_because: unrecorded.clone().next().map(|(_, reason)| Code::long(reason)),
        }
    }

    /// Whether a list of what will wait follows.
    fn has_waits(&self) -> bool {
        !(self.unaccepted.is_empty() && self.after.is_empty() && self.manual.is_empty() && self.freezes.is_empty())
    }
}

/// What the gate says that a merge would wait for, over all stacks.
#[derive(Default)]
struct Awaited<'a> {
    allow_destroy: Vec<&'a StackPath>,
    applier: Vec<&'a StackPath>,
    approvals: usize,
    denied: BTreeSet<&'a StackPath>,
    unaccepted: BTreeSet<&'a StackPath>,
    unaccepted_ids: BTreeSet<&'a FindingId>,
    /// By the stacks that they go after.
    after: BTreeMap<&'a [StackPath], Vec<&'a StackPath>>,
    manual: Vec<&'a StackPath>,
    /// By the freeze's start, if that is still to come, and its end.
    freezes: BTreeMap<(Option<Timestamp>, Timestamp), BTreeSet<&'a StackPath>>,
}

impl<'a> Awaited<'a> {
    fn of(stacks: &'a [StackReview]) -> Self {
        let mut awaited = Self::default();
        for stack in stacks {
            let path = &stack.affected.path;
            if let Some(period) = &stack.coming_freeze {
                awaited.freezes.entry((Some(period.from), period.until)).or_default().insert(path);
            }
            for blocker in &stack.blockers {
                match blocker {
                    Blocker::NeedsAllowDestroy(_) => awaited.allow_destroy.push(path),
                    Blocker::NeedsApprovals { missing } => awaited.approvals = awaited.approvals.max(*missing),
                    Blocker::NeedsApplier(_) if stack.applies_something() => awaited.applier.push(path),
                    Blocker::NeedsApplier(_) => {}
                    Blocker::Findings(findings) => {
                        for finding in findings {
                            if finding.level == Level::Deny {
                                awaited.denied.insert(path);
                            } else {
                                awaited.unaccepted.insert(path);
                                awaited.unaccepted_ids.insert(&finding.id);
                            }
                        }
                    }
                    Blocker::After(first) => awaited.after.entry(first).or_default().push(path),
                    Blocker::Manual => awaited.manual.push(path),
                    Blocker::Frozen(period) => {
                        awaited.freezes.entry((None, period.until)).or_default().insert(path);
                    }
                    // The first three are alerts, and the plan shown is the one authorized.
                    Blocker::Held(_) | Blocker::Follows(_) | Blocker::Conflict(_) | Blocker::Differs(_) => {}
                }
            }
        }
        awaited
    }
}
