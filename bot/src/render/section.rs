//! One stack's part of the plan comment: its errors, changes, orphans, Unknowns and IAM statements.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use carina_core::plan::{Action, Cause, Change, DeleteReason, Summary, Target, Warning};
use carina_lang::{Address, Reason};
use indexmap::IndexSet;

use super::budget::Detail;
use super::diff::DiffBlock;
use super::plan::{PlanPage, Totals};
use super::risks::PullLink;
use super::text::{Code, Fenced, Few, Named, Place, count};
use crate::review::{Basis, Explained, Lookalike, Names, Note, Permissions, PolicyEffect, Problem, StackReview};

const MOST_UNKNOWNS_APART: usize = 6;

#[derive(Template)]
#[template(path = "plan/stack.md")]
pub(super) struct Section {
    path: Code,
    open: bool,
    has_local_state: bool,
    problems: Few<ProblemView>,
    planned: Option<Planned>,
}

struct Planned {
    totals: Totals,
    /// Each account and region that a change is made in.
    targets: Few<Code>,
    diff: Option<DiffBlock>,
    orphans: Few<Orphan>,
    unknowns: Few<UnknownGroup>,
    statements: Few<StatementRow>,
    shortages: Few<ShortageRow>,
    warnings: Few<(Code, Option<Place>)>,
}

struct ShortageRow {
    is_sure: bool,
    actions: Few<Code>,
    needed_by: Few<Code>,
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
    values: Few<Code>,
    waits_for: Few<Code>,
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
    conditions: Few<Code>,
}

#[derive(Template)]
#[template(source = "{% if all_except %}all except {% endif %}{{ names }}", ext = "md")]
struct NamesCell {
    all_except: bool,
    names: Few<Code>,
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
            path: Code::new(&stack.target.path),
            open,
            has_local_state: stack.basis == Basis::FilesLocalState,
            problems: Few::of(problems, detail.severe_rows).map(|problem| ProblemView::new(problem, detail.line_width)),
            planned: stack.outcome.as_ref().ok().map(|explained| planned(page, stack, explained, detail)),
        }
    }
}

fn planned(page: &PlanPage<'_>, stack: &StackReview, explained: &Explained, detail: &Detail) -> Planned {
    let plan = &explained.shown;
    let mut orphans: Vec<_> = explained
        .changes()
        .filter(|(change, _)| change.action == Action::Delete { reason: DeleteReason::Orphan })
        .collect();
    orphans.sort_by_key(|(_, note)| !note.loses_data);
    // The diff names every orphan too, and more cheaply.
    let most_orphans = detail.severe_rows.min(detail.mild_rows.max(10));
    let statements =
        explained.changes().flat_map(|(change, note)| note.policy_changes.iter().map(move |policy| (change, policy)));
    let names = |names: &Names| NamesCell {
        all_except: names.all_except,
        names: Few::codes(&names.names, detail.mild_rows.max(detail.in_sentence)).cell(),
    };
    let Permissions { denied, unsure } = &explained.permissions;
    let shortages = denied.iter().map(|one| (true, one)).chain(unsure.iter().map(|one| (false, one)));
    let targets: BTreeSet<_> = plan.changes.iter().map(|change| &change.target).collect();
    let orphans = Few::of(orphans, most_orphans);
    let advice = |change| advised_move(&plan.warnings, change);
    let in_table: Vec<_> = orphans.items.iter().filter_map(|(change, _)| advice(change)).collect();
    Planned {
        totals: Totals { summary: plan.summary(), has_changes: plan.has_changes() },
        targets: Few::codes(targets.into_iter().map(target_name), detail.in_sentence),
        diff: (plan.has_changes() || !plan.kept_drift.is_empty())
            .then(|| DiffBlock::new(plan, &explained.notes, detail)),
        orphans: orphans.map(|(change, note)| orphan(page, stack, change, note, advice(change))),
        unknowns: unknowns(page, explained, detail),
        statements: Few::of(statements, most_orphans).map(|(change, policy)| StatementRow {
            added: policy.added,
            on: Code::new(&change.address.name).cell(),
            effect: policy.statement.effect,
            actions: names(&policy.statement.actions),
            resources: names(&policy.statement.resources),
            principals: names(&policy.statement.principals),
            conditions: Few::codes(&policy.statement.conditions, detail.in_sentence).cell(),
        }),
        shortages: Few::of(shortages, detail.mild_rows.min(10)).map(|(is_sure, shortage)| ShortageRow {
            is_sure,
            actions: Few::codes(&shortage.actions, detail.in_sentence * 2).cell(),
            needed_by: Few::codes(shortage.needed_by.iter().map(|address| &address.name), detail.in_sentence).cell(),
        }),
        warnings: Few::of(&plan.warnings, detail.mild_rows.min(10)).map(|warning| {
            let help = warning.help.iter().filter(|help| !in_table.iter().any(|block| help.contains(block)));
            let text = help.fold(warning.message.clone(), |text, help| format!("{text}; {help}"));
            (Code::long(text), warning.location.as_ref().map(|location| page.place(location)))
        }),
    }
}

fn target_name(target: &Target) -> String {
    match &target.account {
        Some(account) => format!("{account} {}", target.region),
        None => target.region.clone(),
    }
}

/// The `moved` block that the engine suggests for an orphan. It knows better than a lookalike what the new name should be.
fn advised_move<'a>(warnings: &'a [Warning], orphan: &Change) -> Option<&'a str> {
    let start = format!("moved {{ from = {} ", written(&orphan.address));
    let mut helps = warnings.iter().filter_map(|warning| warning.help.as_deref());
    helps.find_map(|help| help[help.find(&start)?..].strip_suffix('`'))
}

fn orphan(page: &PlanPage<'_>, stack: &StackReview, change: &Change, note: &Note, advised: Option<&str>) -> Orphan {
    let holder = page.standings.get(&stack.target.path).and_then(|standing| standing.held_by.as_ref());
    let why = match (holder.filter(|hold| hold.created.contains(&change.address)), note.cause) {
        (Some(hold), _) => Orphaned::AppliedBy(PullLink::new(hold, page.repo_url())),
        _ if stack.target.deleted => Orphaned::StackDeleted,
        (_, Some(Cause::PullRequest)) => {
            Orphaned::Removed(note.declared_at.as_ref().map(|at| page.place_in_base(at).cell()))
        }
        (_, Some(Cause::Base | Cause::Drift)) => Orphaned::OnBase,
        (_, None) => Orphaned::Undeclared,
    };
    let block = |text: String| Code::long(text).cell();
    let from = written(&change.address);
    let removed = block(format!("removed {{ from = {from} }}"));
    let keep = match (advised, &note.lookalike, &change.identifier) {
        (Some(moved), ..) => Keep::Remade { moved: block(moved.to_owned()) },
        (_, Some(Lookalike { stack: None, address }), _) => Keep::Rename {
            to: Code::new(&address.name).cell(),
            moved: block(format!("moved {{ from = {from}  to = {} }}", written(address))),
        },
        (_, Some(Lookalike { stack: Some(other), address }), Some(identifier)) if stack.basis == Basis::Cloud => {
            Keep::Move {
                to: Code::new(other).cell(),
                removed,
                import: block(format!("import {{ to = {}  id = {} }}", written(address), literal(&identifier.0))),
            }
        }
        _ => Keep::Remove { removed },
    };
    let identifier = change.identifier.as_ref().filter(|identifier| identifier.0 != change.address.name);
    let identifier = identifier.map(|identifier| Code::new(identifier).cell());
    Orphan { what: Named::new(&change.address).cell(), identifier, why, keep }
}

fn written(address: &Address) -> String {
    format!("{} {}", address.ty, literal(&address.name))
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

fn unknowns(page: &PlanPage<'_>, explained: &Explained, detail: &Detail) -> Few<UnknownGroup> {
    let plan = &explained.shown;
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
    let are_few = found.iter().map(|(_, reason)| reason).collect::<BTreeSet<_>>().len() <= MOST_UNKNOWNS_APART;
    let mut groups: BTreeMap<_, (IndexSet<String>, IndexSet<&str>)> = BTreeMap::new();
    for (value, reason) in found {
        let (filler, waits_for) = filler(page, explained, reason);
        let group = groups.entry((filler, waits_for.filter(|_| are_few))).or_default();
        group.0.insert(value);
        group.1.extend(waits_for);
    }
    Few::of(groups, detail.mild_rows.max(detail.in_sentence)).map(|((filler, _), (values, waits_for))| UnknownGroup {
        filler,
        values: Few::codes(values, detail.in_sentence).cell(),
        waits_for: Few::codes(waits_for, detail.in_sentence).cell(),
    })
}

fn filler<'a>(page: &PlanPage<'_>, explained: &Explained, reason: &'a Reason) -> (Filler, Option<&'a str>) {
    match reason {
        Reason::GeneratedName => (Filler::GeneratedName, None),
        Reason::AfterApply { reference } => (Filler::ThisApply, Some(reference)),
        Reason::LoopElement { collection, .. } => (Filler::Loop, Some(collection)),
        Reason::Withheld { source } => (Filler::Withheld, Some(source)),
        Reason::UpstreamRef { binding, reference } => {
            let path = explained.upstreams.get(binding);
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
