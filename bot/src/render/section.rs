//! One stack's part of the plan comment: its errors, changes, orphans, Unknowns and IAM statements.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use carina_core::plan::{AccountRegion, Action, Cause, Change, DeleteReason, Summary, Warning};
use carina_lang::{Reason, Suggestion};
use indexmap::IndexSet;

use super::budget::Detail;
use super::diff::DiffBlock;
use super::plan::{PlanPage, Totals};
use super::text::{Code, Fenced, Named, Place, PullLink, Truncated, count};
use crate::problem::Problem;
use crate::review::{
    AnnotatedPlan, Basis, ChangeAnnotations, Lookalike, Names, Permissions, PolicyEffect, StackReview,
};

const MAX_UNKNOWNS_APART: usize = 6;

#[derive(Template)]
#[template(path = "plan/stack.md")]
pub(super) struct Section {
    path: Code,
    open: bool,
    has_local_state: bool,
    problems: Truncated<ProblemView>,
    planned: Option<PlanSection>,
}

struct PlanSection {
    totals: Totals,
    /// Each account and region that a change is made in.
    targets: Truncated<Code>,
    diff: Option<DiffBlock>,
    orphans: Truncated<Orphan>,
    unknowns: Truncated<UnknownGroup>,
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

struct UnknownGroup {
    filler: Filler,
    values: Truncated<Code>,
    waits_for: Truncated<Code>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Filler {
    ThisApply,
    GeneratedName,
    Upstream { stack: Code, goes_first: bool },
    NextRead { error: Code, permission: Option<Code> },
    Loop,
    Withheld,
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

impl Section {
    pub fn new(page: &PlanPage<'_>, stack: &StackReview, open: bool, detail: &Detail) -> Self {
        let problems = stack.outcome.as_ref().err().into_iter().flatten();
        Self {
            path: Code::new(&stack.affected.path),
            open,
            has_local_state: stack.basis == Basis::FilesLocalState,
            problems: Truncated::of(problems, detail.severe_rows)
                .map(|problem| ProblemView::new(problem, detail.line_width)),
            planned: stack.outcome.as_ref().ok().map(|annotated| planned(page, stack, annotated, detail)),
        }
    }
}

fn planned(page: &PlanPage<'_>, stack: &StackReview, annotated: &AnnotatedPlan, detail: &Detail) -> PlanSection {
    let plan = &annotated.shown;
    let mut orphans: Vec<_> = annotated
        .changes()
        .filter(|(change, _)| change.action == Action::Delete { reason: DeleteReason::Orphan })
        .collect();
    orphans.sort_by_key(|(_, note)| !note.loses_data);
    // The diff names every orphan too, and more cheaply.
    let most_orphans = detail.severe_rows.min(detail.mild_rows.max(10));
    let statements =
        annotated.changes().flat_map(|(change, note)| note.policy_changes.iter().map(move |policy| (change, policy)));
    let names = |names: &Names| NamesCell {
        all_except: names.all_except,
        names: Truncated::codes(&names.names, detail.mild_rows.max(detail.in_sentence)).cell(),
    };
    let Permissions { denied, unsure } = &annotated.permissions;
    let missing_permissions = denied.iter().map(|one| (true, one)).chain(unsure.iter().map(|one| (false, one)));
    let targets: BTreeSet<_> = plan.changes.iter().map(|change| &change.target).collect();
    let orphans = Truncated::of(orphans, most_orphans);
    let advice = |change| advised_move(&plan.warnings, change);
    let in_table: Vec<_> = orphans.items.iter().filter_map(|(change, _)| advice(change)).collect();
    PlanSection {
        totals: Totals { summary: plan.summary(), has_changes: plan.has_changes() },
        targets: Truncated::codes(targets.into_iter().map(target_name), detail.in_sentence),
        diff: (plan.has_changes() || !plan.kept_drift.is_empty())
            .then(|| DiffBlock::new(plan, &annotated.notes, detail)),
        orphans: orphans.map(|(change, note)| orphan(page, stack, change, note, advice(change))),
        unknowns: unknowns(page, annotated, detail),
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

fn unknowns(page: &PlanPage<'_>, annotated: &AnnotatedPlan, detail: &Detail) -> Truncated<UnknownGroup> {
    let plan = &annotated.shown;
    let mut found: Vec<(String, &Reason)> = Vec::new();
    for change in &plan.changes {
        for (path, unknown) in change.unknowns() {
            found.extend(unknown.reasons().map(|reason| (format!("{}.{path}", change.address.name), reason)));
        }
    }
    for pending in &plan.loops {
        found.extend(pending.unknown.reasons().map(|reason| (format!("{}[*]", pending.name), reason)));
    }
    for (name, export) in plan.changed_exports() {
        for (_, unknown) in export.after.iter().flat_map(|value| value.unknowns()) {
            found.extend(unknown.reasons().map(|reason| (format!("exports.{name}"), reason)));
        }
    }
    // A few are told apart by what they wait for. Many would bury who fills them in.
    let are_few = found.iter().map(|(_, reason)| reason).collect::<BTreeSet<_>>().len() <= MAX_UNKNOWNS_APART;
    let mut groups: BTreeMap<_, (IndexSet<String>, IndexSet<&str>)> = BTreeMap::new();
    for (value, reason) in found {
        let (filler, waits_for) = filler(page, annotated, reason);
        let group = groups.entry((filler, waits_for.filter(|_| are_few))).or_default();
        group.0.insert(value);
        group.1.extend(waits_for);
    }
    Truncated::of(groups, detail.mild_rows.max(detail.in_sentence)).map(|((filler, _), (values, waits_for))| {
        UnknownGroup {
            filler,
            values: Truncated::codes(values, detail.in_sentence).cell(),
            waits_for: Truncated::codes(waits_for, detail.in_sentence).cell(),
        }
    })
}

fn filler<'a>(page: &PlanPage<'_>, annotated: &AnnotatedPlan, reason: &'a Reason) -> (Filler, Option<&'a str>) {
    match reason {
        Reason::GeneratedName => (Filler::GeneratedName, None),
        Reason::AfterApply { reference } => (Filler::ThisApply, Some(reference)),
        Reason::LoopElement { collection, .. } => (Filler::Loop, Some(collection)),
        Reason::Withheld { source } => (Filler::Withheld, Some(source)),
        Reason::UpstreamRef { binding, reference } => {
            let path = annotated.upstreams.get(binding);
            let goes_first = path.is_some_and(|path| page.review.applies(path));
            (
                Filler::Upstream { stack: path.map_or_else(|| Code::new(binding), Code::new).cell(), goes_first },
                Some(reference),
            )
        }
        Reason::PostCreateReadIncomplete { reference, detail } => {
            let permission = missing_permission(detail).map(|action| Code::new(action).cell());
            (Filler::NextRead { error: Code::new(detail).cell(), permission }, Some(reference))
        }
    }
}

/// The IAM action in a message such as `... is not authorized to perform: logs:DescribeLogGroups on ...`.
fn missing_permission(error: &str) -> Option<&str> {
    error.split(|c: char| !(c.is_ascii_alphanumeric() || matches!(c, ':' | '-'))).find(|word| {
        word.split_once(':').is_some_and(|(service, action)| {
            let is_action =
                action.starts_with(|c: char| c.is_ascii_uppercase()) && action.chars().all(char::is_alphanumeric);
            service.starts_with(|c: char| c.is_ascii_lowercase()) && is_action
        })
    })
}

pub(super) fn is_destructive(summary: &Summary) -> bool {
    summary.replace + summary.delete > 0
}
