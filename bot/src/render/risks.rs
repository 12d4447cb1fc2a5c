//! The boxes at the top of the plan comment, from which a reviewer learns the worst.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use carina_core::plan::{Action, AttrDiff, Cause, Change, Effect, ReplaceReason, Uncovered};
use carina_lang::{Address, Reason, Unknown};

use super::budget::Detail;
use super::plan::{PlanPage, Prospect};
use super::text::{Code, Few, Named, Place, count};
use super::value::both_values;
use crate::records::Hold;
use crate::repo::StackPath;
use crate::review::{Basis, Explained, Exposure, Note, PolicyEffect, Problem, StackReview, destroys};

/// More lines than this are not read in five seconds. Each stack's section has them all.
const MOST_LINES: usize = 8;

#[derive(Template)]
#[template(path = "plan/risk.md")]
pub(super) struct Risk {
    stack: Code,
    kind: RiskKind,
    merge_applies: bool,
}

enum RiskKind {
    Unplanned { errors: usize, first: Option<(Code, Option<Place>)> },
    RemovesStack { resources: usize },
    Destroys(Loss),
    Replaces { loss: Loss, reason: ReplaceReason, attributes: Few<Code>, drags: Few<Code> },
    MayBeRespelling { what: Named, values: Few<Code> },
    KeepsDrift { what: Named, place: Option<Place>, values: Few<Code> },
    OpensIngress { what: Named, place: Option<Place>, traffic: Option<Code>, source: Code },
    OpensPolicy { what: Named, place: Option<Place>, actions: Code },
    OpensSetting { what: Named, place: Option<Place>, setting: Code },
    Unconfirmed { names: Few<Code> },
    Held { holder: PullLink },
    Forbidden { reason: Code },
    Stranded { upstreams: Few<Code> },
    MayReplace { what: Named, attributes: Few<Code> },
    ChangesIam { added: usize, removed: usize, newly_allowed: Few<Code> },
    HiddenIam { names: Few<Code> },
    Denied { actions: Few<Code> },
    UndoesDrift { names: Few<Code> },
    FromBase { names: Few<Code> },
}

struct Loss {
    what: Named,
    place: Option<Place>,
    holds_data: bool,
    cause: Option<Cause>,
    has_lookalike: bool,
}

/// `#12`, or `OWNER/REPO#12` in another repository. Both parts have been validated.
pub(super) struct PullLink(String);

impl PullLink {
    pub fn new(hold: &Hold, repo_url: Option<&str>) -> Self {
        let is_here = repo_url.is_none_or(|url| url.ends_with(&format!("/{}", hold.repo)));
        Self(format!("{}#{}", if is_here { "" } else { hold.repo.as_str() }, hold.pull))
    }
}

impl std::fmt::Display for PullLink {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl RiskKind {
    /// Up to 5 is a danger, and the rest are warnings.
    fn rank(&self) -> u8 {
        match self {
            Self::RemovesStack { .. } => 0,
            Self::Destroys(loss) | Self::Replaces { loss, .. } if loss.holds_data => 1,
            Self::Unplanned { .. } => 2,
            Self::OpensIngress { .. } | Self::OpensPolicy { .. } | Self::OpensSetting { .. } => 3,
            Self::Replaces { .. } | Self::MayBeRespelling { .. } => 4,
            Self::Destroys(_) | Self::KeepsDrift { .. } => 5,
            Self::Unconfirmed { .. } | Self::Held { .. } | Self::Forbidden { .. } | Self::Stranded { .. } => 6,
            Self::MayReplace { .. } | Self::ChangesIam { .. } | Self::HiddenIam { .. } | Self::Denied { .. } => 7,
            Self::UndoesDrift { .. } | Self::FromBase { .. } => 8,
        }
    }
}

/// The dangers, then the warnings.
pub(super) fn risks(page: &PlanPage<'_>, detail: &Detail) -> (Few<Risk>, Few<Risk>) {
    let mut all = Vec::new();
    for stack in &page.review.stacks {
        let kinds = match &stack.outcome {
            Ok(explained) => of_stack(page, stack, explained, detail),
            Err(problems) => vec![unplanned(page, problems)],
        };
        let merge_applies = page.prospect == Prospect::MergeApplies && stack.basis == Basis::Cloud;
        all.extend(kinds.into_iter().map(|kind| Risk { stack: Code::new(&stack.target.path), kind, merge_applies }));
    }
    all.sort_by_key(|risk| risk.kind.rank());
    let warnings = all.split_off(all.partition_point(|risk| risk.kind.rank() <= 5));
    let most = MOST_LINES.min(detail.in_sentence * 2);
    (Few::of(all, most), Few::of(warnings, most))
}

fn unplanned(page: &PlanPage<'_>, problems: &[Problem]) -> RiskKind {
    let first = match problems.first() {
        Some(Problem::Error { message, location, .. }) => {
            Some((Code::new(message.lines().next().unwrap_or_default()), location.as_ref().map(|at| page.place(at))))
        }
        _ => None,
    };
    RiskKind::Unplanned { errors: problems.len(), first }
}

fn of_stack(page: &PlanPage<'_>, stack: &StackReview, explained: &Explained, detail: &Detail) -> Vec<RiskKind> {
    let mut risks = Vec::new();
    let resources = explained.shown.summary().delete;
    if stack.target.deleted && resources > 0 {
        risks.push(RiskKind::RemovesStack { resources });
    }
    let mut dragged: BTreeMap<&Address, Vec<&str>> = BTreeMap::new();
    for change in &explained.shown.changes {
        for leader in leaders(change) {
            dragged.entry(leader).or_default().push(&change.address.name);
        }
    }
    for (change, note) in explained.changes() {
        let is_told_elsewhere = stack.target.deleted || !leaders(change).is_empty();
        if destroys(change) && (note.loses_data || !is_told_elsewhere) {
            let drags = Few::codes(dragged.get(&change.address).into_iter().flatten(), detail.in_sentence);
            risks.push(loss(page, change, note, drags, detail));
        }
        // What the base does not plan is this pull request's own edit.
        if change.may_be_respelling && note.cause != Some(Cause::PullRequest) {
            let is_forced = change.diffs.iter().any(|diff| diff.effect == Effect::ForcesReplacement);
            let deciding = change.diffs.iter().filter(|diff| !is_forced || diff.effect == Effect::ForcesReplacement);
            risks.push(RiskKind::MayBeRespelling {
                what: Named::new(&change.address),
                values: values(deciding, detail),
            });
        }
        let attributes = paths(change, Effect::MayNeedReplacing, detail);
        if change.action == Action::Update && !attributes.is_empty() {
            risks.push(RiskKind::MayReplace { what: Named::new(&change.address), attributes });
        }
        risks.extend(note.exposures.iter().map(|exposure| opening(page, change, exposure)));
    }
    risks.extend(explained.shown.kept_drift.iter().map(|change| RiskKind::KeepsDrift {
        what: Named::new(&change.address),
        place: change.diffs.iter().find_map(|diff| diff.location.as_ref()).map(|location| page.place(location)),
        values: values(change.diffs.iter(), detail),
    }));

    let statements =
        |added| explained.notes.iter().flat_map(|note| &note.policy_changes).filter(|p| p.added == added).count();
    let (added, removed) = (statements(true), statements(false));
    let newly_allowed =
        Few::codes(explained.notes.iter().flat_map(newly_allowed).collect::<BTreeSet<_>>(), detail.in_sentence);
    risks.extend((added + removed > 0).then_some(RiskKind::ChangesIam { added, removed, newly_allowed }));
    let hidden = explained.changes().flat_map(|(change, note)| {
        note.hidden_policies.iter().map(|attribute| format!("{}.{attribute}", change.address.name))
    });
    let names = Few::codes(hidden, detail.in_sentence);
    risks.extend((!names.is_empty()).then_some(RiskKind::HiddenIam { names }));
    let denied: BTreeSet<_> = explained.permissions.denied.iter().flat_map(|shortage| &shortage.actions).collect();
    risks.extend((!denied.is_empty()).then(|| RiskKind::Denied { actions: Few::codes(denied, detail.in_sentence) }));
    let upstreams = Few::codes(unapplied_upstreams(page, explained), detail.in_sentence);
    if page.prospect == Prospect::MergeApplies && stack.basis == Basis::Cloud && !upstreams.is_empty() {
        risks.push(RiskKind::Stranded { upstreams });
    }
    let caused_by = |cause| {
        let changes =
            explained.changes().filter(|(_, note)| note.cause == Some(cause) || note.diff_causes.contains(&cause));
        Some(Few::codes(changes.map(|(change, _)| &change.address.name), detail.in_sentence))
            .filter(|names| !names.is_empty())
    };
    risks.extend(caused_by(Cause::Drift).map(|names| RiskKind::UndoesDrift { names }));
    risks.extend(caused_by(Cause::Base).map(|names| RiskKind::FromBase { names }));
    if let Some(standing) = page.standings.get(&stack.target.path) {
        risks.extend(
            standing.held_by.iter().map(|hold| RiskKind::Held { holder: PullLink::new(hold, page.repo_url()) }),
        );
        risks.extend(standing.forbidden.iter().map(|reason| RiskKind::Forbidden { reason: Code::long(reason) }));
        let names = Few::codes(standing.unconfirmed.iter().map(uncovered_name), detail.in_sentence);
        risks.extend((!names.is_empty()).then_some(RiskKind::Unconfirmed { names }));
    }
    risks
}

/// The actions of added statements that no removed statement of the same resource had.
fn newly_allowed(note: &Note) -> BTreeSet<&String> {
    let allowed = |added| -> BTreeSet<_> {
        let statements = note.policy_changes.iter().filter(|change| change.added == added).map(|c| &c.statement);
        let allowing = statements.filter(|one| one.effect == PolicyEffect::Allow && !one.actions.all_except);
        allowing.flat_map(|statement| &statement.actions.names).collect()
    };
    &allowed(true) - &allowed(false)
}

/// The stacks that a plan waits for, and that the merge does not apply.
fn unapplied_upstreams<'a>(page: &PlanPage<'_>, explained: &'a Explained) -> BTreeSet<&'a StackPath> {
    let in_changes = explained.shown.changes.iter().flat_map(Change::unknowns).map(|(_, unknown)| unknown);
    let unknowns = in_changes.chain(explained.shown.loops.iter().map(|pending| &pending.unknown));
    let mut upstreams = BTreeSet::new();
    for reason in unknowns.flat_map(Unknown::reasons) {
        if let Reason::UpstreamRef { binding, .. } = reason {
            upstreams.extend(explained.upstreams.get(binding));
        }
    }
    upstreams.retain(|path| !page.review.applies(path));
    upstreams
}

pub(super) fn uncovered_name(uncovered: &Uncovered) -> String {
    match uncovered {
        Uncovered::Action { address } => address.name.clone(),
        Uncovered::Attribute { address, path } => format!("{}.{path}", address.name),
        Uncovered::Directive { address, path } => format!("{}.directives.{path}", address.name),
        Uncovered::Export { name } => format!("exports.{name}"),
    }
}

fn leaders(change: &Change) -> &[Address] {
    match &change.action {
        Action::Replace { follows, .. } => follows,
        _ => &[],
    }
}

fn paths(change: &Change, effect: Effect, detail: &Detail) -> Few<Code> {
    Few::codes(change.diffs.iter().filter(|diff| diff.effect == effect).map(|diff| &diff.path), detail.in_sentence)
}

fn values<'a>(diffs: impl Iterator<Item = &'a AttrDiff>, detail: &Detail) -> Few<Code> {
    Few::of(diffs, detail.in_sentence.min(3)).map(|diff| Code::long(both_values(diff)))
}

fn loss(page: &PlanPage<'_>, change: &Change, note: &Note, drags: Few<Code>, detail: &Detail) -> RiskKind {
    let forcing = change
        .diffs
        .iter()
        .filter(|diff| diff.effect == Effect::ForcesReplacement)
        .find_map(|diff| diff.location.as_ref());
    let place = match &note.declared_at {
        Some(location) => Some(page.place_in_base(location)),
        None => forcing.or(change.location.as_ref()).map(|location| page.place(location)),
    };
    let loss = Loss {
        what: Named::new(&change.address),
        place,
        holds_data: note.loses_data,
        cause: note.cause,
        has_lookalike: note.lookalike.is_some(),
    };
    match change.action {
        Action::Replace { reason, .. } => {
            RiskKind::Replaces { loss, reason, attributes: paths(change, Effect::ForcesReplacement, detail), drags }
        }
        _ => RiskKind::Destroys(loss),
    }
}

fn opening(page: &PlanPage<'_>, change: &Change, exposure: &Exposure) -> RiskKind {
    let (what, place) = (Named::new(&change.address), change.location.as_ref().map(|location| page.place(location)));
    match exposure {
        Exposure::Ingress { traffic, source } => {
            RiskKind::OpensIngress { what, place, traffic: traffic.as_ref().map(Code::new), source: Code::new(source) }
        }
        Exposure::Policy { actions } => RiskKind::OpensPolicy { what, place, actions: Code::new(actions) },
        Exposure::Setting { attribute, value } => {
            RiskKind::OpensSetting { what, place, setting: Code::new(format_args!("{attribute} = {value}")) }
        }
    }
}
