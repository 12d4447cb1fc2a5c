//! What an apply did, or why it waits.

use askama::Template;
use carina_core::apply::{Operation, Outcome as TaskOutcome};
use carina_core::plan::{Action, Plan, Uncovered};
use carina_lang::Step as PathStep;

use super::alerts::uncovered_name;
use super::blocking::{FindingLine, moment};
use super::budget::{Detail, Size, fit};
use super::conflict::ConflictView;
use super::diff::DiffBlock;
use super::reply::heading;
use super::section::ProblemView;
use super::text::{Code, Fenced, Mention, Named, PullLink, Truncated, count};
use super::value::sent_and_stored;
use crate::event::CheckSubject;
use crate::forge::{Button, CheckReport, Conclusion};
use crate::gate::Blocker;
use crate::markers::{AppliedStamp, CommentKey};
use crate::masking::mask;
use crate::records::{ApplyState, PendingApply, StateEdit, Trigger};
use crate::repo::ObjectId;
use crate::review::inline_value;

/// What a reader is told of a stack, from the mildest to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ResultKind {
    Applied,
    Waiting,
    Failed,
}

impl ResultKind {
    /// `None` while it is queued.
    pub fn of(state: &ApplyState) -> Option<Self> {
        match state {
            ApplyState::Queued => None,
            ApplyState::Applied { .. } => Some(Self::Applied),
            ApplyState::Blocked { .. } | ApplyState::PutOff { .. } | ApplyState::Dropped { .. } => Some(Self::Waiting),
            ApplyState::Failed { .. } => Some(Self::Failed),
        }
    }
}

impl From<ResultKind> for Conclusion {
    fn from(kind: ResultKind) -> Self {
        match kind {
            ResultKind::Applied => Self::Success,
            ResultKind::Waiting => Self::ActionRequired,
            ResultKind::Failed => Self::Failure,
        }
    }
}

/// The result of one pull request or push, from its pending applies that are no longer queued.
pub struct ResultPage<'a> {
    pub applies: &'a [PendingApply],
    pub repo_url: Option<String>,
    /// In the Action a check's button starts nothing, and a person runs the workflow instead.
    pub has_buttons: bool,
}

#[derive(Template)]
#[template(path = "apply/result.md")]
struct ResultView {
    applied: usize,
    waiting: usize,
    failed: usize,
    has_changed_something: bool,
    /// Who is to hear that a merge has failed.
    merger: Option<Mention>,
    /// The resources that could not be read back, or whose update AWS ignored.
    unverified: Truncated<Code>,
    confirm: Confirm,
    /// Something waits that a person's word would let go on.
    needs_confirmation: bool,
    needs_allow_destroy: bool,
    stacks: Truncated<StackView>,
    is_cut: bool,
}

/// How a person says "go on".
#[derive(Clone, Copy, PartialEq, Eq)]
enum Confirm {
    Comment,
    CommentBeforeMerge,
    CommentOnIssue,
    Button,
    Dispatch,
}

impl Confirm {
    /// Whether what waits stays in the queue, and so can go on by itself.
    fn keeps_waiting(self) -> bool {
        !matches!(self, Self::CommentBeforeMerge | Self::CommentOnIssue)
    }
}

struct StackView {
    path: Code,
    commit: Code,
    kind: ResultKind,
    /// Created, updated, deleted.
    counts: [usize; 3],
    blockers: Truncated<BlockerView>,
    differences: Truncated<Difference>,
    problems: Truncated<ProblemView>,
    task_problems: Truncated<TaskProblem>,
    stored_otherwise: Truncated<(Named, Code)>,
    done: Truncated<Done>,
    state_edits: Truncated<StateEditView>,
    skipped: Truncated<Code>,
    filled: Truncated<(Code, Code)>,
    plan_to_confirm: Option<DiffBlock>,
    needs_confirmation: bool,
}

enum BlockerView {
    Unreviewed,
    Differs,
    NeedsAllowDestroy(Truncated<Named>),
    NeedsApprovals(usize),
    NeedsApplier(Truncated<Code>),
    Held(PullLink),
    Follows(Code),
    Conflict(Box<ConflictView>),
    Findings(Truncated<FindingLine>),
    After(Truncated<Code>),
    Manual { is_its_turn: bool },
    Frozen { until: String, overriders: Truncated<Code> },
    Dropped,
    PutOff { deletes: Truncated<Named>, waits_for: Truncated<Code>, kept_by: Truncated<Code> },
}

enum StateEditView {
    Imported(Named, Option<Code>),
    Moved(Named, Code),
    Forgotten(Named, Option<Code>),
}

struct Difference {
    what: Code,
    reviewed: Option<Code>,
    now: Option<Code>,
}

struct TaskProblem {
    what: Named,
    /// Of an object that was to be deleted, whose address may be its successor's by now.
    identifier: Option<Code>,
    operation: Operation,
    kind: TaskProblemKind,
    text: Fenced,
}

enum TaskProblemKind {
    Failed,
    Unverified,
    Unsettled,
}

struct Done {
    what: Named,
    operation: Operation,
    identifier: Option<Code>,
}

impl ResultPage<'_> {
    pub fn comment(&self, key: &CommentKey) -> String {
        format!("{key}\n{}{}", self.body(Size::Comment), self.stamp())
    }

    pub fn body(&self, size: Size) -> String {
        fit(size, |detail| super::markdown(&self.view(detail)))
    }

    /// For a check or a job, where the reader is not on the pull request.
    pub fn summary(&self) -> String {
        let body = self.body(Size::Comment);
        match self.applies.first().map(|pending| &pending.trigger) {
            Some(Trigger::Merge(pull)) if self.worst() != ResultKind::Applied => {
                format!("{body}\nThis is the result of #{pull}. A command goes in a comment there.\n")
            }
            _ => body,
        }
    }

    pub fn stamp(&self) -> AppliedStamp {
        let mut stamp = AppliedStamp::default();
        for (pending, _, commit) in self.ended().filter(|(_, kind, _)| *kind == ResultKind::Applied) {
            stamp.add(&pending.path, commit, !pending.work.is_empty());
        }
        stamp
    }

    fn worst(&self) -> ResultKind {
        self.ended().map(|(_, kind, _)| kind).max().unwrap_or(ResultKind::Applied)
    }

    pub fn check(&self) -> CheckReport {
        let conclusion = Conclusion::from(self.worst());
        let button = if self.needs_allow_destroy() {
            Button {
                identifier: CheckSubject::DESTROY_BUTTON,
                label: "Apply and destroy",
                description: "Apply this plan, destroying data",
            }
        } else {
            Button { identifier: CheckSubject::APPLY_BUTTON, label: "Apply", description: "Apply this plan" }
        };
        let button = Some(button).filter(|_| self.confirm() == Confirm::Button && conclusion != Conclusion::Success);
        let summary = self.summary();
        CheckReport { conclusion, title: heading(&summary), summary, details: None, annotations: Vec::new(), button }
    }

    fn ended(&self) -> impl Iterator<Item = (&PendingApply, ResultKind, &ObjectId)> {
        self.applies.iter().filter_map(|one| Some((one, ResultKind::of(&one.state)?, one.state.planned_commit()?)))
    }

    fn needs_allow_destroy(&self) -> bool {
        let mut blockers = self.applies.iter().flat_map(|pending| pending.state.blockers());
        blockers.any(|blocker| matches!(blocker, Blocker::NeedsAllowDestroy(_)))
    }

    fn confirm(&self) -> Confirm {
        match self.applies.first().map(|pending| &pending.trigger) {
            Some(Trigger::Push(_)) if self.has_buttons => Confirm::Button,
            Some(Trigger::Push(_)) => Confirm::Dispatch,
            Some(Trigger::BeforeMerge(_)) => Confirm::CommentBeforeMerge,
            Some(Trigger::Drift(_)) => Confirm::CommentOnIssue,
            _ => Confirm::Comment,
        }
    }

    fn view(&self, detail: &Detail) -> ResultView {
        let count_of = |wanted| self.ended().filter(|(_, kind, _)| *kind == wanted).count();
        let mut ended: Vec<_> = self.ended().collect();
        ended.sort_by_key(|(_, kind, _)| std::cmp::Reverse(*kind));
        let tasks = self.ended().flat_map(|(pending, ..)| &pending.work.tasks);
        let unverified = tasks.filter(|record| matches!(record.outcome, TaskOutcome::Partial { .. }));
        ResultView {
            applied: count_of(ResultKind::Applied),
            waiting: count_of(ResultKind::Waiting),
            failed: count_of(ResultKind::Failed),
            has_changed_something: self.ended().any(|(pending, ..)| !pending.work.is_empty()),
            merger: self.applies.iter().find_map(merger),
            unverified: Truncated::codes(unverified.map(|record| &record.task.address.name), detail.in_sentence),
            confirm: self.confirm(),
            needs_confirmation: self.applies.iter().any(needs_confirmation),
            needs_allow_destroy: self.needs_allow_destroy(),
            stacks: Truncated::of(ended, detail.stack_sections)
                .map(|(pending, kind, commit)| self.stack(pending, kind, commit, detail)),
            is_cut: detail.is_cut,
        }
    }

    fn stack(&self, pending: &PendingApply, kind: ResultKind, commit: &ObjectId, detail: &Detail) -> StackView {
        let tasks = &pending.work.tasks;
        let done = || tasks.iter().filter(|record| record.outcome == TaskOutcome::Done);
        let count_of = |operation| done().filter(|record| record.task.operation == operation).count();
        let task_problems = tasks.iter().filter_map(|record| match &record.outcome {
            TaskOutcome::Failed { error, help } => Some((
                record,
                TaskProblemKind::Failed,
                help.iter().fold(error.clone(), |text, help| format!("{text}\n{help}")),
            )),
            TaskOutcome::Partial { detail } => Some((record, TaskProblemKind::Unverified, detail.clone())),
            TaskOutcome::Unsettled { detail } => Some((record, TaskProblemKind::Unsettled, detail.clone())),
            TaskOutcome::Done | TaskOutcome::Skipped { .. } => None,
        });
        let stored_otherwise =
            tasks.iter().flat_map(|record| record.stored_otherwise.iter().map(move |diff| (record, diff)));
        let skipped = tasks.iter().filter(|record| matches!(record.outcome, TaskOutcome::Skipped { .. }));
        let plan_to_confirm = pending.state.plan_to_confirm().map(masked);
        let reviewed = pending.authorizations.last().map(|authorization| masked(&authorization.plan));
        let problems = if let ApplyState::Failed { problems, .. } = &pending.state { problems.as_slice() } else { &[] };
        let blockers = pending.state.blockers().iter().map(|blocker| self.blocker(pending, blocker, detail));
        let other_reason = match &pending.state {
            ApplyState::Dropped { .. } => Some(BlockerView::Dropped),
            ApplyState::PutOff { deletes, waits_for, kept_by, .. } => Some(BlockerView::PutOff {
                deletes: Truncated::of(deletes, detail.in_sentence).map(Named::new),
                waits_for: Truncated::codes(waits_for, detail.in_sentence),
                kept_by: Truncated::codes(kept_by, detail.in_sentence),
            }),
            _ => None,
        };
        let uncovered = pending.state.blockers().iter().flat_map(|blocker| match blocker {
            Blocker::Differs(uncovered) if reviewed.is_some() => uncovered.as_slice(),
            _ => &[],
        });
        StackView {
            path: Code::new(&pending.path),
            commit: Code::new(commit.short()),
            kind,
            counts: [Operation::Create, Operation::Update, Operation::Delete].map(count_of),
            blockers: Truncated::of(blockers.chain(other_reason), detail.in_sentence * 2),
            differences: Truncated::of(uncovered, detail.severe_rows.min(200)).map(|uncovered| {
                let in_plan =
                    |plan: &Option<Plan>| describe(plan.as_ref()?, uncovered).map(|text| Code::new(text).cell());
                Difference {
                    what: Code::new(uncovered_name(uncovered)).cell(),
                    reviewed: in_plan(&reviewed),
                    now: in_plan(&plan_to_confirm),
                }
            }),
            problems: Truncated::of(problems, detail.severe_rows)
                .map(|problem| ProblemView::new(problem, detail.line_width)),
            task_problems: Truncated::of(task_problems, detail.severe_rows).map(|(record, kind, text)| TaskProblem {
                what: Named::new(&record.task.address),
                identifier: record
                    .identifier
                    .as_ref()
                    .map(Code::new)
                    .filter(|_| record.task.operation == Operation::Delete),
                operation: record.task.operation,
                kind,
                text: Fenced::new(&text, 12, detail.line_width.saturating_mul(6)),
            }),
            stored_otherwise: Truncated::of(stored_otherwise, detail.mild_rows.min(20))
                .map(|(record, diff)| (Named::new(&record.task.address), Code::long(sent_and_stored(diff)))),
            done: Truncated::of(done(), detail.mild_rows).map(|record| Done {
                what: Named::new(&record.task.address).cell(),
                operation: record.task.operation,
                identifier: record.identifier.as_ref().map(|identifier| Code::new(identifier).cell()),
            }),
            state_edits: Truncated::of(&pending.work.state_edits, detail.mild_rows).map(StateEditView::from),
            skipped: Truncated::codes(
                skipped.map(|record| &record.task.address.name),
                detail.mild_rows.max(detail.in_sentence),
            ),
            filled: Truncated::of(&pending.work.filled, detail.mild_rows).map(|filled| {
                (
                    Code::new(format_args!("{}.{}", filled.resource, filled.path)).cell(),
                    Code::new(inline_value(&filled.value)).cell(),
                )
            }),
            plan_to_confirm: plan_to_confirm
                .as_ref()
                .filter(|plan| plan.has_changes())
                .map(|plan| DiffBlock::new(plan, &[], detail)),
            needs_confirmation: needs_confirmation(pending),
        }
    }

    fn blocker(&self, pending: &PendingApply, blocker: &Blocker, detail: &Detail) -> BlockerView {
        match blocker {
            Blocker::Differs(_) if pending.authorizations.is_empty() => BlockerView::Unreviewed,
            Blocker::Differs(_) => BlockerView::Differs,
            Blocker::NeedsAllowDestroy(addresses) => {
                BlockerView::NeedsAllowDestroy(Truncated::of(addresses, detail.in_sentence).map(Named::new))
            }
            Blocker::NeedsApprovals { missing } => BlockerView::NeedsApprovals(*missing),
            Blocker::NeedsApplier(appliers) => {
                BlockerView::NeedsApplier(Truncated::codes(appliers, detail.in_sentence))
            }
            Blocker::Held(hold) => BlockerView::Held(PullLink::new(hold, self.repo_url.as_deref())),
            Blocker::Findings(findings) => {
                BlockerView::Findings(Truncated::of(findings, detail.severe_rows.min(50)).map(FindingLine::new))
            }
            Blocker::After(first) => BlockerView::After(Truncated::codes(first, detail.in_sentence)),
            Blocker::Manual => BlockerView::Manual { is_its_turn: is_its_turn(pending) },
            Blocker::Frozen(period) => BlockerView::Frozen {
                until: moment(period.until),
                overriders: Truncated::codes(&period.overriders, detail.in_sentence),
            },
            Blocker::Follows(path) => BlockerView::Follows(Code::new(path)),
            Blocker::Conflict(conflict) => {
                BlockerView::Conflict(Box::new(ConflictView::new(&Code::new(&pending.path), conflict)))
            }
        }
    }
}

impl From<&StateEdit> for StateEditView {
    fn from(edit: &StateEdit) -> Self {
        match edit {
            StateEdit::Imported { address, identifier } => {
                Self::Imported(Named::new(address), identifier.as_ref().map(Code::new))
            }
            StateEdit::Moved { address, from } => Self::Moved(Named::new(address), Code::new(from)),
            StateEdit::Forgotten { address, identifier } => {
                Self::Forgotten(Named::new(address), identifier.as_ref().map(Code::new))
            }
        }
    }
}

/// A bot that merged reads no comments, so the author stands in for it.
fn merger(pending: &PendingApply) -> Option<Mention> {
    Mention::new(pending.merged_by.as_ref()?).or_else(|| Mention::new(pending.author.as_ref()?))
}

/// Whether a person's word would bring it nearer to being applied.
fn needs_confirmation(pending: &PendingApply) -> bool {
    pending.state.blockers().iter().any(|blocker| match blocker {
        Blocker::Follows(_)
        | Blocker::Conflict(_)
        | Blocker::Findings(_)
        | Blocker::After(_)
        | Blocker::Frozen(_)
        | Blocker::Held(_) => false,
        Blocker::Manual => is_its_turn(pending),
        Blocker::Differs(_)
        | Blocker::NeedsApplier(_)
        | Blocker::NeedsApprovals { .. }
        | Blocker::NeedsAllowDestroy(_) => true,
    })
}

fn is_its_turn(pending: &PendingApply) -> bool {
    !pending.state.blockers().iter().any(Blocker::awaits_turn)
}

fn masked(plan: &Plan) -> Plan {
    let mut plan = plan.clone();
    mask(&mut plan);
    plan
}

/// What one plan does at the place that differs.
fn describe(plan: &Plan, uncovered: &Uncovered) -> Option<String> {
    let change = |address: &carina_lang::Address| plan.changes.iter().find(|change| change.address == *address);
    let shown = |value: Option<&_>| value.map_or_else(|| "(none)".to_owned(), inline_value);
    let in_diffs = |diffs: &[carina_core::plan::AttrDiff], path: &carina_lang::AttrPath| {
        let diff = diffs.iter().find(|diff| diff.path == *path)?;
        Some(format!("{} -> {}", shown(diff.before.as_ref()), shown(diff.after.as_ref())))
    };
    match uncovered {
        Uncovered::Action { address } => {
            let change = change(address)?;
            let verb = match change.action {
                Action::Create { .. } => "create",
                Action::Update => "update",
                Action::Replace { .. } => "replace",
                Action::Delete { .. } => "destroy",
                Action::Forget => "forget",
                Action::Read => "read",
                Action::Record => "record",
            };
            Some(
                change.identifier.as_ref().map_or_else(|| verb.to_owned(), |identifier| format!("{verb} {identifier}")),
            )
        }
        Uncovered::Attribute { address, path } => {
            let change = change(address)?;
            in_diffs(&change.diffs, path).or_else(|| {
                let (PathStep::Key(name), rest) = path.0.split_first()? else { return None };
                change.after.as_ref()?.get(name)?.at(rest).filter(|_| change.action != Action::Update).map(inline_value)
            })
        }
        Uncovered::Directive { address, path } => in_diffs(&change(address)?.directives, path),
        Uncovered::Export { name } => plan.exports.get(name).map(|export| shown(export.after.as_ref())),
    }
}
