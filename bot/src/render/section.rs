//! The part of the plan comment for one stack, or for several that change alike: errors, changes, orphans and IAM
//! statements.

use std::collections::BTreeSet;

use askama::Template;
use carina_core::plan::{AccountRegion, Action, Cause, Change, DeleteReason, Summary, Warning};
use carina_lang::Suggestion;
use indexmap::IndexMap;
use sha2::{Digest, Sha256};

use super::budget::Detail;
use super::cost::monthly_change;
use super::diff::{Context, DiffBlock, Shown};
use super::plan::{PlanPage, Totals};
use super::text::{Code, Fenced, Named, Place, PullLink, Truncated, count};
use super::unknowns::Unknowns;
use crate::problem::Problem;
use crate::review::{
    AnnotatedPlan, Basis, ChangeAnnotations, Lookalike, Names, Permissions, PolicyEffect, StackReview,
};

/// Stacks whose sections would read the same.
pub(super) struct Alike<'a> {
    /// Never empty.
    pub stacks: Vec<&'a StackReview>,
    /// But for the values that give way to Unknowns.
    old_values_differ: bool,
}

#[derive(Template)]
#[template(path = "plan/stack.md")]
pub(super) struct Section {
    /// As HTML.
    paths: Truncated<String>,
    /// Each account and region that a change is made in.
    targets: Truncated<Code>,
    open: bool,
    has_local_state: bool,
    problems: Truncated<ProblemView>,
    planned: Option<PlanSection>,
}

struct PlanSection {
    totals: Totals,
    cost: Option<String>,
    diff: Option<DiffBlock>,
    orphans: Truncated<Orphan>,
    unknowns: Unknowns,
    statements: Truncated<StatementRow>,
    missing_permissions: Truncated<MissingPermissionRow>,
    warnings: Truncated<(Code, Option<Place>)>,
}

struct MissingPermissionRow {
    is_sure: bool,
    actions: Truncated<Code>,
    needed_by: Truncated<Code>,
}

struct Orphan {
    what: Named,
    /// If the name does not say it.
    identifier: Option<Code>,
    why: Orphaned,
    keep: Keep,
}

enum Orphaned {
    Removed(Option<Place>),
    OnBase,
    StackDeleted,
    AppliedBy(PullLink),
    Undeclared,
}

enum Keep {
    Remove { removed: Code },
    Remade { moved: Code },
    Rename { to: Code, moved: Code },
    Move { to: Code, removed: Code, import: Code },
}

struct StatementRow {
    added: bool,
    on: Code,
    effect: PolicyEffect,
    actions: NamesCell,
    resources: NamesCell,
    principals: NamesCell,
    conditions: Truncated<Code>,
}

#[derive(Template)]
#[template(source = "{% if all_except %}all except {% endif %}{{ names }}", ext = "md")]
struct NamesCell {
    all_except: bool,
    names: Truncated<Code>,
}

#[derive(Template)]
#[template(path = "plan/problem.md")]
pub(super) enum ProblemView {
    #[template(block = "error")]
    Error { text: Fenced },
    #[template(block = "shared_state")]
    SharedState { with: Code },
    #[template(block = "not_migrated")]
    NotMigrated { from: Code },
    #[template(block = "no_longer_a_stack")]
    NoLongerAStack,
}

impl ProblemView {
    pub fn new(problem: &Problem, width: usize) -> Self {
        match problem {
            Problem::Error { text, .. } => Self::Error { text: Fenced::new(text, 24, width.saturating_mul(4)) },
            Problem::SharedState { with } => Self::SharedState { with: Code::new(with) },
            Problem::NotMigrated { from } => Self::NotMigrated { from: Code::new(from) },
            Problem::NoLongerAStack => Self::NoLongerAStack,
        }
    }
}

/// A problem as plain text, with its way out.
pub fn problem_text(problem: &Problem) -> String {
    match problem {
        Problem::Error { message, help: Some(help), .. } => format!("{message}\n{help}"),
        Problem::Error { message, .. } => message.clone(),
        other => super::markdown(&ProblemView::new(other, usize::MAX)).trim_end().to_owned(),
    }
}

impl<'a> Alike<'a> {
    /// In the order of each group's first stack.
    pub fn among(page: &PlanPage<'_>, stacks: Vec<&'a StackReview>) -> Vec<Self> {
        let outline = |stack: &StackReview| stack.outcome.as_ref().ok().map(|annotated| annotated.shown.summary());
        let outlines = Vec::from_iter(stacks.iter().map(|stack| outline(stack)));
        let digest = |stack, without_old_values| {
            let context = Context { without_old_values, ..Context::default() };
            Sha256::digest(Section::unnamed(page, stack, context, &Detail::WHOLE).to_string())
        };
        let mut groups: IndexMap<_, Vec<&StackReview>> = IndexMap::new();
        for (position, (stack, own)) in stacks.into_iter().zip(&outlines).enumerate() {
            let may_match = own.is_some() && outlines.iter().filter(|other| *other == own).nth(1).is_some();
            groups.entry(if may_match { Ok(digest(stack, true)) } else { Err(position) }).or_default().push(stack);
        }
        let alike = |stacks: Vec<&'a StackReview>| {
            let has_old_values = |stack: &&StackReview| {
                let plans = stack.outcome.iter().map(|annotated| &annotated.shown);
                plans.flat_map(|plan| &plan.changes).any(|change| !change.diffs.is_empty())
            };
            let may_differ = stacks.len() > 1 && stacks.iter().any(has_old_values);
            let digests = BTreeSet::from_iter(stacks.iter().filter(|_| may_differ).map(|stack| digest(stack, false)));
            Self { old_values_differ: digests.len() > 1, stacks }
        };
        groups.into_values().map(alike).collect()
    }
}

impl Section {
    /// `shown` is what the sections above have shown, if there are others.
    pub fn new(page: &PlanPage<'_>, alike: &Alike, open: bool, shown: Option<&mut Shown>, detail: &Detail) -> Self {
        let first = alike.stacks[0];
        let among = shown.map(|shown| (&first.affected.path, shown));
        let context = Context { cost: None, without_old_values: alike.old_values_differ, among };
        let changes = alike.stacks.iter().flat_map(|stack| &stack.outcome).flat_map(|one| &one.shown.changes);
        let targets: BTreeSet<_> = changes.map(|change| &change.target).collect();
        Self {
            paths: Truncated::of(&alike.stacks, detail.table_rows.max(detail.in_sentence))
                .map(|stack| Code::new(&stack.affected.path).html()),
            targets: Truncated::codes(targets.into_iter().map(target_name), detail.in_sentence),
            open,
            ..Self::unnamed(page, first, context, detail)
        }
    }

    pub fn without_changes(page: &PlanPage<'_>, stack: &StackReview) -> Self {
        let mut section = Self::unnamed(page, stack, Context::default(), &Detail::WHOLE);
        section.planned.iter_mut().for_each(|planned| planned.diff = None);
        section
    }

    fn unnamed(page: &PlanPage<'_>, stack: &StackReview, context: Context, detail: &Detail) -> Self {
        let problems = stack.outcome.as_ref().err().into_iter().flatten();
        Self {
            paths: Truncated::of([], 0),
            targets: Truncated::of([], 0),
            open: false,
            has_local_state: stack.basis == Basis::FilesLocalState,
            problems: Truncated::of(problems, detail.severe_rows)
                .map(|problem| ProblemView::new(problem, detail.line_width)),
            planned: stack.outcome.as_ref().ok().map(|annotated| planned(page, stack, annotated, context, detail)),
        }
    }
}

fn planned(
    page: &PlanPage<'_>,
    stack: &StackReview,
    annotated: &AnnotatedPlan,
    context: Context,
    detail: &Detail,
) -> PlanSection {
    let (cost, without_old_values) = (annotated.cost.as_ref(), context.without_old_values);
    let among = context.among;
    let plan = &annotated.shown;
    let mut orphans: Vec<_> = annotated
        .changes()
        .filter(|(change, _)| change.action == Action::Delete { reason: DeleteReason::Orphan })
        .collect();
    orphans.sort_by_key(|(_, note)| !note.loses_data);
    // The diff names every orphan too, and more cheaply.
    let most_orphans = detail.severe_rows.min(detail.side_rows);
    let statements =
        annotated.changes().flat_map(|(change, note)| note.policy_changes.iter().map(move |policy| (change, policy)));
    let names = |names: &Names| NamesCell {
        all_except: names.all_except,
        names: Truncated::codes(&names.names, detail.side_rows.max(detail.in_sentence)).cell(),
    };
    let Permissions { denied, unsure } = &annotated.permissions;
    let missing_permissions = denied.iter().map(|one| (true, one)).chain(unsure.iter().map(|one| (false, one)));
    let orphans = Truncated::of(orphans, most_orphans);
    let advice = |change| advised_move(&plan.warnings, change);
    let in_table: Vec<_> = orphans.items.iter().filter_map(|(change, _)| advice(change)).collect();
    PlanSection {
        totals: Totals { summary: plan.summary(), has_changes: plan.has_changes() },
        cost: cost.and_then(|cost| monthly_change(cost.after().0 - cost.before().0)),
        diff: (plan.has_changes() || !plan.kept_drift.is_empty()).then(|| {
            DiffBlock::in_context(
                plan,
                &annotated.notes,
                page.lines_of(stack),
                detail,
                Context { cost, among, without_old_values },
            )
        }),
        orphans: orphans.map(|(change, note)| orphan(page, stack, change, note, advice(change))),
        unknowns: Unknowns::new(page.review, annotated, detail),
        statements: Truncated::of(statements, most_orphans).map(|(change, policy)| StatementRow {
            added: policy.added,
            on: Code::new(&change.address.name).cell(),
            effect: policy.statement.effect,
            actions: names(&policy.statement.actions),
            resources: names(&policy.statement.resources),
            principals: names(&policy.statement.principals),
            conditions: Truncated::codes(&policy.statement.conditions, detail.in_sentence).cell(),
        }),
        missing_permissions: Truncated::of(missing_permissions, detail.mild_rows.min(10)).map(|(is_sure, missing)| {
            MissingPermissionRow {
                is_sure,
                actions: Truncated::codes(&missing.actions, detail.in_sentence * 2).cell(),
                needed_by: Truncated::codes(missing.needed_by.iter().map(|address| &address.name), detail.in_sentence)
                    .cell(),
            }
        }),
        warnings: Truncated::of(&plan.warnings, detail.mild_rows.min(10)).map(|warning| {
            let is_in_table = warning.suggestion.as_ref().is_some_and(|suggestion| in_table.contains(&suggestion));
            let help = warning.help.iter().filter(|_| !is_in_table);
            let text = help.fold(warning.message.clone(), |text, help| format!("{text}; {help}"));
            (Code::long(text), warning.location.as_ref().map(|location| page.place(location)))
        }),
    }
}

fn target_name(target: &AccountRegion) -> String {
    match &target.account {
        Some(account) => format!("{account} {}", target.region),
        None => target.region.clone(),
    }
}

/// The `moved` block that the engine suggests for an orphan. It knows the new name better than a lookalike does.
fn advised_move<'a>(warnings: &'a [Warning], orphan: &Change) -> Option<&'a Suggestion> {
    let mut suggestions = warnings.iter().filter_map(|warning| warning.suggestion.as_ref());
    suggestions.find(|suggestion| matches!(suggestion, Suggestion::Moved { from, .. } if *from == orphan.address))
}

fn orphan(
    page: &PlanPage<'_>,
    stack: &StackReview,
    change: &Change,
    note: &ChangeAnnotations,
    advised: Option<&Suggestion>,
) -> Orphan {
    let holder = page.notices.get(&stack.affected.path).and_then(|notices| notices.held_by.as_ref());
    let why = match (holder.filter(|hold| hold.created.contains(&change.address)), note.cause) {
        (Some(hold), _) => Orphaned::AppliedBy(PullLink::new(hold, page.repo_url())),
        _ if stack.affected.deleted => Orphaned::StackDeleted,
        (_, Some(Cause::PullRequest)) => {
            Orphaned::Removed(note.declared_at.as_ref().map(|at| page.place_in_base(at).cell()))
        }
        (_, Some(Cause::Base | Cause::Drift)) => Orphaned::OnBase,
        (_, None) => Orphaned::Undeclared,
    };
    let block = |suggestion: &Suggestion| Code::long(suggestion).cell();
    let removed = block(&Suggestion::removed(&change.address));
    let keep = match (advised, &note.lookalike, &change.identifier) {
        (Some(moved), ..) => Keep::Remade { moved: block(moved) },
        (_, Some(Lookalike { stack: None, address }), _) => Keep::Rename {
            to: Code::new(&address.name).cell(),
            moved: block(&Suggestion::moved(&change.address, address)),
        },
        (_, Some(Lookalike { stack: Some(other), address }), Some(identifier)) if stack.basis == Basis::Cloud => {
            Keep::Move {
                to: Code::new(other).cell(),
                removed,
                import: block(&Suggestion::import(address, &identifier.0)),
            }
        }
        _ => Keep::Remove { removed },
    };
    let identifier = change.identifier.as_ref().filter(|identifier| identifier.0 != change.address.name.as_str());
    let identifier = identifier.map(|identifier| Code::new(identifier).cell());
    Orphan { what: Named::new(&change.address).cell(), identifier, why, keep }
}

pub(super) fn is_destructive(summary: &Summary) -> bool {
    summary.replace + summary.delete > 0
}
