//! What an apply did, or why it waits.

use std::collections::BTreeMap;

use askama::Template;
use carina_core::apply::{Delay, Operation, Outcome as StepOutcome, Task};
use carina_core::plan::{Action, Plan, Uncovered};
use carina_lang::Step as PathStep;

use super::budget::{Detail, Size, fit};
use super::diff::DiffBlock;
use super::marker::{CommentKey, PENDING};
use super::reply::heading;
use super::risks::{PullLink, uncovered_name};
use super::section::ProblemView;
use super::text::{Code, Fenced, Few, Named, count};
use super::value::sent_and_stored;
use crate::forge::{Button, CheckReport, Comment, Conclusion};
use crate::records::{Ending, Obstacle, Outcome, Run, Subject};
use crate::repo::StackPath;
use crate::review::{Review, inline_value, mask};
use crate::workflow::CheckSubject;

/// The ended runs of one pull request or push.
pub struct ResultPage<'a> {
    pub runs: &'a [Run],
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
    /// The resources that could not be read back, or whose update AWS ignored.
    unconfirmed: Few<Code>,
    confirm: Confirm,
    needs_allow_destroy: bool,
    stacks: Few<StackResult>,
    is_cut: bool,
}

/// How a person says "go on".
#[derive(Clone, Copy, PartialEq, Eq)]
enum Confirm {
    Comment,
    CommentBeforeMerge,
    Button,
    Dispatch,
}

struct StackResult {
    path: Code,
    commit: Code,
    ending: Ending,
    /// Created, updated, deleted.
    counts: [usize; 3],
    obstacles: Few<ObstacleView>,
    differences: Few<Difference>,
    problems: Few<ProblemView>,
    troubles: Few<Trouble>,
    stored_otherwise: Few<(Named, Code)>,
    done: Few<Done>,
    skipped: Few<Code>,
    filled: Few<(Code, Code)>,
    offer: Option<DiffBlock>,
}

enum ObstacleView {
    Unreviewed,
    Differs,
    NeedsAllowDestroy(Few<Named>),
    NeedsApprovals(usize),
    NeedsApplier(Few<Code>),
    Held(PullLink),
    Follows(Code),
    Gone,
}

struct Difference {
    what: Code,
    reviewed: Option<Code>,
    now: Option<Code>,
}

struct Trouble {
    what: Named,
    operation: Operation,
    kind: TroubleKind,
    text: Fenced,
}

enum TroubleKind {
    Failed,
    Unconfirmed,
    Unsettled,
}

struct Done {
    what: Named,
    operation: Operation,
    identifier: Option<Code>,
}

impl ResultPage<'_> {
    pub fn comment(&self, key: &CommentKey) -> String {
        format!("{key}\n{}", self.body(Size::Comment))
    }

    pub fn body(&self, size: Size) -> String {
        fit(size, |detail| super::markdown(&self.view(detail)))
    }

    /// Whether `posted` already says all that this page would. Another job may have posted it, from more runs.
    pub fn is_told_by(&self, key: &CommentKey, posted: &Comment) -> bool {
        let ours = self.comment(key);
        let has_every_stack =
            ours.lines().filter(|line| line.starts_with("#### ")).all(|line| posted.body.contains(line));
        let is_uneventful = self.runs.iter().all(|run| run.work.steps.is_empty());
        posted.body.trim_end() == ours.trim_end()
            || (self.worst() == Ending::Applied && (has_every_stack || is_uneventful))
    }

    fn worst(&self) -> Ending {
        self.ended().map(|(_, outcome)| outcome.ending).max().unwrap_or(Ending::Applied)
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
        let summary = self.body(Size::Comment);
        CheckReport { conclusion, title: heading(&summary), summary, details: None, annotations: Vec::new(), button }
    }

    fn ended(&self) -> impl Iterator<Item = (&Run, &Outcome)> {
        self.runs.iter().filter_map(|run| Some((run, run.outcome.as_ref()?)))
    }

    fn needs_allow_destroy(&self) -> bool {
        let mut obstacles = self.ended().flat_map(|(_, outcome)| &outcome.obstacles);
        obstacles.any(|obstacle| matches!(obstacle, Obstacle::NeedsAllowDestroy(_)))
    }

    fn confirm(&self) -> Confirm {
        match self.runs.first().map(|run| &run.subject) {
            Some(Subject::Push(_)) if self.has_buttons => Confirm::Button,
            Some(Subject::Push(_)) => Confirm::Dispatch,
            Some(Subject::Early(_)) => Confirm::CommentBeforeMerge,
            _ => Confirm::Comment,
        }
    }

    fn view(&self, detail: &Detail) -> ResultView {
        let ending = |wanted| self.ended().filter(|(_, outcome)| outcome.ending == wanted).count();
        let mut ended: Vec<_> = self.ended().collect();
        ended.sort_by_key(|(_, outcome)| std::cmp::Reverse(outcome.ending));
        let steps = self.ended().flat_map(|(run, _)| &run.work.steps);
        let unconfirmed = steps.filter(|step| matches!(step.outcome, StepOutcome::Partial { .. }));
        ResultView {
            applied: ending(Ending::Applied),
            waiting: ending(Ending::Waiting),
            failed: ending(Ending::Failed),
            has_changed_something: self.ended().any(|(run, _)| !run.work.steps.is_empty()),
            unconfirmed: Few::codes(unconfirmed.map(|step| &step.task.address.name), detail.in_sentence),
            confirm: self.confirm(),
            needs_allow_destroy: self.needs_allow_destroy(),
            stacks: Few::of(ended, detail.stack_sections).map(|(run, outcome)| self.stack(run, outcome, detail)),
            is_cut: detail.is_cut,
        }
    }

    fn stack(&self, run: &Run, outcome: &Outcome, detail: &Detail) -> StackResult {
        let steps = &run.work.steps;
        let done = || steps.iter().filter(|step| step.outcome == StepOutcome::Done);
        let count_of = |operation| done().filter(|step| step.task.operation == operation).count();
        let troubles = steps.iter().filter_map(|step| match &step.outcome {
            StepOutcome::Failed { error, help } => Some((
                step,
                TroubleKind::Failed,
                help.iter().fold(error.clone(), |text, help| format!("{text}\n{help}")),
            )),
            StepOutcome::Partial { detail } => Some((step, TroubleKind::Unconfirmed, detail.clone())),
            StepOutcome::Unsettled { detail } => Some((step, TroubleKind::Unsettled, detail.clone())),
            StepOutcome::Done | StepOutcome::Skipped { .. } => None,
        });
        let stored_otherwise = steps.iter().flat_map(|step| step.stored_otherwise.iter().map(move |diff| (step, diff)));
        let skipped = steps.iter().filter(|step| matches!(step.outcome, StepOutcome::Skipped { .. }));
        let offer = outcome.offer.as_ref().map(masked);
        let reviewed = run.grants.last().map(|grant| masked(&grant.plan));
        let uncovered = outcome.obstacles.iter().flat_map(|obstacle| match obstacle {
            Obstacle::Differs(uncovered) if reviewed.is_some() => uncovered.as_slice(),
            _ => &[],
        });
        StackResult {
            path: Code::new(&run.path),
            commit: Code::new(outcome.commit.short()),
            ending: outcome.ending,
            counts: [Operation::Create, Operation::Update, Operation::Delete].map(count_of),
            obstacles: Few::of(&outcome.obstacles, detail.in_sentence * 2)
                .map(|obstacle| self.obstacle(run, obstacle, detail)),
            differences: Few::of(uncovered, detail.severe_rows.min(200)).map(|uncovered| {
                let in_plan =
                    |plan: &Option<Plan>| describe(plan.as_ref()?, uncovered).map(|text| Code::new(text).cell());
                Difference {
                    what: Code::new(uncovered_name(uncovered)).cell(),
                    reviewed: in_plan(&reviewed),
                    now: in_plan(&offer),
                }
            }),
            problems: Few::of(&outcome.problems, detail.severe_rows)
                .map(|problem| ProblemView::new(problem, detail.line_width)),
            troubles: Few::of(troubles, detail.severe_rows).map(|(step, kind, text)| Trouble {
                what: Named::new(&step.task.address),
                operation: step.task.operation,
                kind,
                text: Fenced::new(&text, 12, detail.line_width.saturating_mul(6)),
            }),
            stored_otherwise: Few::of(stored_otherwise, detail.mild_rows.min(20))
                .map(|(step, diff)| (Named::new(&step.task.address), Code::long(sent_and_stored(diff)))),
            done: Few::of(done(), detail.mild_rows).map(|step| Done {
                what: Named::new(&step.task.address).cell(),
                operation: step.task.operation,
                identifier: step.identifier.as_ref().map(|identifier| Code::new(identifier).cell()),
            }),
            skipped: Few::codes(skipped.map(|step| &step.task.address.name), detail.mild_rows.max(detail.in_sentence)),
            filled: Few::of(&run.work.filled, detail.mild_rows).map(|filled| {
                (
                    Code::new(format_args!("{}.{}", filled.resource, filled.path)).cell(),
                    Code::new(inline_value(&filled.value)).cell(),
                )
            }),
            offer: offer.as_ref().filter(|plan| plan.has_changes()).map(|plan| DiffBlock::new(plan, &[], detail)),
        }
    }

    fn obstacle(&self, run: &Run, obstacle: &Obstacle, detail: &Detail) -> ObstacleView {
        match obstacle {
            Obstacle::Differs(_) if run.grants.is_empty() => ObstacleView::Unreviewed,
            Obstacle::Differs(_) => ObstacleView::Differs,
            Obstacle::NeedsAllowDestroy(addresses) => {
                ObstacleView::NeedsAllowDestroy(Few::of(addresses, detail.in_sentence).map(Named::new))
            }
            Obstacle::NeedsApprovals { missing } => ObstacleView::NeedsApprovals(*missing),
            Obstacle::NeedsApplier(appliers) => ObstacleView::NeedsApplier(Few::codes(appliers, detail.in_sentence)),
            Obstacle::Held(hold) => ObstacleView::Held(PullLink::new(hold, self.repo_url.as_deref())),
            Obstacle::Follows(path) => ObstacleView::Follows(Code::new(path)),
            Obstacle::Gone => ObstacleView::Gone,
        }
    }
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

/// How far one stack's apply has got.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Activity {
    pub waiting_for: Option<String>,
    pub tasks: Option<usize>,
    pub finished: usize,
    pub running: Vec<Task>,
    /// Those of `running` that AWS has refused for now.
    pub delayed: Vec<(Task, Delay)>,
}

#[derive(Template)]
#[template(path = "apply/progress.md")]
struct Progress<'a> {
    stacks: Few<(&'a StackPath, &'a Activity)>,
    interrupted: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Running,
    Interrupted,
}

pub fn progress(key: &CommentKey, stacks: &BTreeMap<StackPath, Activity>, stage: Stage) -> String {
    let interrupted = stage == Stage::Interrupted;
    format!("{key}\n{PENDING}\n{}", super::markdown(&Progress { stacks: Few::of(stacks, 20), interrupted }))
}

fn running_names(activity: &Activity) -> Few<Code> {
    Few::codes(activity.running.iter().map(|task| &task.address.name), 4)
}

#[derive(Template)]
#[template(path = "apply/still_live.md")]
struct StillLive {
    default_branch: Code,
    stacks: Few<(Code, Result<DiffBlock, Few<ProblemView>>)>,
}

/// For a pull request that was applied and then closed. `revert` plans the default branch over what it applied.
pub fn still_live(key: &CommentKey, revert: &Review, default_branch: &str) -> String {
    let body = fit(Size::Comment, |detail| {
        let stacks = Few::of(&revert.stacks, detail.stack_sections).map(|stack| {
            let outcome =
                match &stack.outcome {
                    Ok(explained) => Ok(DiffBlock::new(&explained.shown, &[], detail)),
                    Err(problems) => Err(Few::of(problems, detail.severe_rows)
                        .map(|problem| ProblemView::new(problem, detail.line_width))),
                };
            (Code::new(&stack.target.path), outcome)
        });
        super::markdown(&StillLive { default_branch: Code::new(default_branch), stacks })
    });
    format!("{key}\n{body}")
}
