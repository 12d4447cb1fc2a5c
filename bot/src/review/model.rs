//! What a change would do, and why.

use std::collections::BTreeMap;

use carina_core::plan::{Cause, Change, Plan, Summary, Uncovered};
use carina_core::recent_reads::ReusedReads;
use carina_lang::{Address, AttrPath, Location};

use super::declarations::Declarations;
use super::{Lasting, Permissions, PolicyChange, SourceLines};
use crate::conflicts::Conflict;
use crate::cost::Cost;
use crate::finding::{Finding, Level};
use crate::gate::{self, Authority, Blocker, Facts, Hold, Memberships, Request, Rules};
use crate::masking::Masked;
use crate::problem::Problem;
use crate::repo::{AffectedStack, FreezePeriod, Settings, SettingsError, StackPath};

#[derive(Debug, Default)]
pub struct Review {
    /// In the order in which they apply.
    pub stacks: Vec<StackReview>,
    /// Every location here is in the merged tree. This says where the two commits have those lines.
    pub lines: SourceLines,
    /// In the settings as the change leaves them.
    pub settings_error: Option<SettingsError>,
    /// Each pattern in a rule's `state` that matches no stack, if the change edits the settings.
    pub idle_rules: Vec<String>,
    /// Only if the settings ask for formatting to be checked.
    pub unformatted: Vec<Location>,
    pub conflicts: Vec<FoundConflict>,
    /// The stacks that the change does not affect and whose states could not be read, if it destroys or imports.
    pub unread: Vec<StackPath>,
    pub last_deletes: Vec<LastDeletes>,
}

#[derive(Debug)]
pub struct FoundConflict {
    pub stack: StackPath,
    pub conflict: Conflict,
    /// The change brings it about, and so fails the check.
    pub is_new: bool,
    pub location: Option<Location>,
}

/// What one stack deletes only after `users` have been applied.
#[derive(Debug)]
pub struct LastDeletes {
    pub stack: StackPath,
    pub resources: Vec<Address>,
    pub users: Vec<StackPath>,
}

#[derive(Debug)]
pub struct StackReview {
    pub affected: AffectedStack,
    pub basis: Basis,
    /// What the gate would say to a merge by nobody in particular, with no approvals.
    pub blockers: Vec<Blocker>,
    /// One that may have begun by the time of the merge.
    pub coming_freeze: Option<FreezePeriod>,
    /// The stacks that it reads, which earlier merges have left unapplied and this change does not touch.
    pub waiting_upstreams: Vec<StackPath>,
    pub outcome: Result<AnnotatedPlan, Vec<Problem>>,
}

impl StackReview {
    pub fn new(
        affected: AffectedStack,
        basis: Basis,
        outcome: Result<AnnotatedPlan, Vec<Problem>>,
        settings: &Settings,
    ) -> Self {
        let (blockers, coming_freeze, waiting_upstreams) = Default::default();
        let mut stack = Self { affected, basis, blockers, coming_freeze, waiting_upstreams, outcome };
        stack.ask_gate(settings, &[], &[]);
        stack
    }

    pub(super) fn ask_gate(&mut self, settings: &Settings, predecessors: &[StackPath], freezes: &[FreezePeriod]) {
        let rules = Rules::of(std::slice::from_ref(settings), self.affected.location.as_ref());
        let annotated = self.outcome.as_ref().ok().filter(|_| self.basis == Basis::Cloud);
        self.blockers = gate::decide(&Facts {
            plan: annotated.map(|annotated| &annotated.exact),
            removes_stack: self.affected.deleted,
            findings: annotated.map_or(&[], |annotated| &annotated.findings),
            waiting_predecessors: predecessors,
            freezes,
            ..Facts::new(&rules, Memberships::default(), Authority::Requested(Request::default()))
        });
    }

    /// Whether applying it would do anything.
    pub fn applies_something(&self) -> bool {
        self.basis == Basis::Cloud && self.outcome.as_ref().is_ok_and(|annotated| annotated.shown.has_changes())
    }
}

/// What will become of the plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MergeEffect {
    MergeApplies,
    PlanOnly,
    OtherBase {
        default_branch: String,
    },
    Preview,
    /// A merge queue's commit, or one stack on the command line.
    Unstated,
}

/// What the records say about a stack.
#[derive(Clone, Debug, Default)]
pub struct StackNotices {
    /// By another pull request.
    pub held_by: Option<Hold>,
    /// What an automatic plan has added to the accepted one.
    pub not_accepted: Vec<Uncovered>,
    /// Why the plan could not be recorded.
    pub unrecorded: Option<String>,
    /// Why whoever runs the bot does not let it be applied.
    pub forbidden: Option<String>,
}

/// What the head was compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Cloud,
    /// The base's files, because this run may read nothing else.
    FilesOffline,
    /// The base's files, because the state is a local file that only its owner has.
    FilesLocalState,
}

#[derive(Debug)]
pub struct AnnotatedPlan {
    /// As the engine made it, for the record. It is never shown.
    pub exact: Plan,
    /// The same changes, with whatever is named like a secret masked.
    pub shown: Plan,
    /// One for each change.
    pub notes: Vec<ChangeAnnotations>,
    /// The stack that each `upstream_state` binding reads.
    pub upstreams: BTreeMap<String, StackPath>,
    pub permissions: Permissions,
    /// Of the built-in checks and the policies.
    pub findings: Vec<Finding>,
    /// `None` if no prices were asked for.
    pub cost: Option<Cost>,
    /// Masked. It is empty unless drift was looked for.
    pub drift: carina_core::plan::Drift,
    pub reused_reads: Option<ReusedReads>,
    pub(super) masked: Masked,
    pub(super) declarations: Declarations,
}

#[derive(Debug, Default)]
pub struct ChangeAnnotations {
    /// `None` when there is no base to compare with.
    pub cause: Option<Cause>,
    /// One for each of the change's diffs, or none.
    pub diff_causes: Vec<Cause>,
    /// Where the base declares what is being deleted.
    pub declared_at: Option<Location>,
    /// It destroys or replaces something of a type that holds data.
    pub loses_data: bool,
    /// It creates something of such a type.
    pub makes_store: bool,
    pub lookalike: Option<Lookalike>,
    pub policy_changes: Vec<PolicyChange>,
    /// The attribute of each finding on it. The empty path is the whole resource.
    pub flagged: Vec<AttrPath>,
    /// What a revert would not put back.
    pub lasting: Vec<Lasting>,
}

/// A create so like a delete that both probably mean one resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lookalike {
    /// `None` within the same stack.
    pub stack: Option<StackPath>,
    pub address: Address,
}

impl Review {
    pub fn planned(&self) -> impl Iterator<Item = (&StackReview, &AnnotatedPlan)> {
        self.stacks.iter().filter_map(|stack| Some((stack, stack.outcome.as_ref().ok()?)))
    }

    /// Whether a merge would apply that stack.
    pub fn applies(&self, path: &StackPath) -> bool {
        self.planned().any(|(stack, _)| stack.affected.path == *path && stack.basis != Basis::FilesLocalState)
    }

    pub fn failures(&self) -> usize {
        self.stacks.iter().filter(|stack| stack.outcome.is_err()).count()
    }

    /// How many findings fail the check.
    pub fn denials(&self) -> usize {
        self.planned().flat_map(|(_, annotated)| &annotated.findings).filter(|one| one.level == Level::Deny).count()
    }

    pub fn new_conflicts(&self) -> impl Iterator<Item = &FoundConflict> {
        self.conflicts.iter().filter(|found| found.is_new)
    }

    pub fn has_changes(&self) -> bool {
        self.planned().any(|(_, annotated)| annotated.shown.has_changes())
    }

    pub fn totals(&self) -> Summary {
        self.planned().map(|(_, annotated)| annotated.shown.summary()).fold(Summary::default(), |sum, one| Summary {
            create: sum.create + one.create,
            update: sum.update + one.update,
            replace: sum.replace + one.replace,
            delete: sum.delete + one.delete,
            import: sum.import + one.import,
            moved: sum.moved + one.moved,
            forget: sum.forget + one.forget,
        })
    }
}

impl AnnotatedPlan {
    pub fn changes(&self) -> impl Iterator<Item = (&Change, &ChangeAnnotations)> {
        self.shown.changes.iter().zip(&self.notes)
    }
}
