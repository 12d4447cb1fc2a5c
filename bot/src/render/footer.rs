//! The plan comment's last line: what a merge would do, and what it would wait for.

use askama::Template;

use super::plan::{PlanPage, Revisions};
use super::text::{Code, Truncated, count};
use crate::conflicts::Clash;
use crate::gate::Blocker;
use crate::repo::StackPath;
use crate::review::{MergeEffect, StackReview};

#[derive(Template)]
#[template(path = "plan/footer.md")]
pub(super) struct Footer<'a> {
    head: Code,
    base: Code,
    base_branch: Code,
    merge_effect: &'a MergeEffect,
    stacks: usize,
    failures: usize,
    conflicts: usize,
    applies_something: bool,
    has_exceptions: bool,
    needs_allow_destroy: Truncated<Code>,
    needs_applier: Truncated<Code>,
    approvals: usize,
    unrecorded: Truncated<Code>,
    unrecorded_because: Option<Code>,
}

impl<'a> Footer<'a> {
    /// A list names at most `in_sentence` items.
    pub(super) fn new(page: &'a PlanPage<'_>, revisions: &Revisions, in_sentence: usize) -> Self {
        let (review, stacks) = (page.review, &page.review.stacks);
        let unrecorded = page.notices.iter().filter_map(|(path, notices)| Some((path, notices.unrecorded.as_ref()?)));
        let awaited = Awaited::of(stacks);
        Self {
            head: Code::new(revisions.head.short()),
            base: Code::new(revisions.base.short()),
            base_branch: Code::new(&revisions.base_branch),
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
            unrecorded: Truncated::codes(unrecorded.clone().map(|(path, _)| path), in_sentence),
            unrecorded_because: unrecorded.clone().next().map(|(_, reason)| Code::long(reason)),
        }
    }
}

/// What the gate says that a merge would wait for, over all stacks.
#[derive(Default)]
struct Awaited<'a> {
    allow_destroy: Vec<&'a StackPath>,
    applier: Vec<&'a StackPath>,
    approvals: usize,
}

impl<'a> Awaited<'a> {
    fn of(stacks: &'a [StackReview]) -> Self {
        let mut awaited = Self::default();
        for stack in stacks {
            for blocker in &stack.blockers {
                match blocker {
                    Blocker::NeedsAllowDestroy(_) => awaited.allow_destroy.push(&stack.affected.path),
                    Blocker::NeedsApprovals { missing } => awaited.approvals = awaited.approvals.max(*missing),
                    Blocker::NeedsApplier(_) if stack.applies_something() => awaited.applier.push(&stack.affected.path),
                    Blocker::NeedsApplier(_) => {}
                    // The first three are alerts, and the plan shown is the one authorized.
                    Blocker::Held(_) | Blocker::Follows(_) | Blocker::Conflict(_) | Blocker::Differs(_) => {}
                }
            }
        }
        awaited
    }
}
