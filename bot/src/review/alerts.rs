//! Decides what a reviewer must be told before reading the plan, and how urgent each thing is.
//!
//! An alert is data. The comment words it, and whatever else needs to know of a risk reads the same alert.

use std::collections::{BTreeMap, BTreeSet};

use carina_core::plan::{Action, AttrDiff, Cause, Change, DeleteReason, Effect, ReplaceReason, Uncovered};
use carina_core::provider::Identifier;
use carina_lang::{Address, AttrPath, Location, Reason, Unknown};
use carina_schema::Remaking;
use indexmap::IndexMap;

use super::{AnnotatedPlan, Basis, ChangeAnnotations, MergeEffect, PolicyEffect, Review, StackNotices, StackReview};
use crate::checks::Check;
use crate::conflicts::Conflict;
use crate::finding::{Finding, Level};
use crate::gate::Hold;
use crate::problem::Problem;
use crate::repo::StackPath;

pub struct Alert<'a> {
    pub stack: &'a StackReview,
    pub kind: AlertKind<'a>,
    pub line: Option<SourceLine<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Danger,
    Warning,
}

#[derive(Clone, Copy)]
pub enum SourceLine<'a> {
    Head(&'a Location),
    /// For what the pull request deletes.
    Base(&'a Location),
}

pub enum AlertKind<'a> {
    NotPlanned {
        problems: &'a [Problem],
    },
    Conflict {
        conflict: &'a Conflict,
        is_new: bool,
    },
    RemovesStack {
        resources: usize,
    },
    Destroys(Loss<'a>),
    /// `dependents` are replaced because this is.
    Replaces {
        loss: Loss<'a>,
        reason: ReplaceReason,
        attributes: Vec<&'a AttrPath>,
        dependents: Vec<&'a Address>,
    },
    /// The old object still has the name when its successor is made, and that cannot be renamed afterwards.
    RenamesForGood {
        resource: &'a Address,
        attribute: &'a str,
    },
    MayBeRespelling {
        resource: &'a Address,
        diffs: Vec<&'a AttrDiff>,
    },
    KeepsDrift {
        resource: &'a Address,
        diffs: Vec<&'a AttrDiff>,
    },
    /// One check or policy says the same of each of these resources. There are none if it is about the whole stack.
    Found {
        first: &'a Finding,
        resources: Vec<&'a Address>,
        messages: Vec<&'a str>,
    },
    NotAccepted {
        parts: &'a [Uncovered],
    },
    Held {
        hold: &'a Hold,
    },
    Forbidden {
        reason: &'a str,
    },
    UpstreamNotApplied {
        upstreams: BTreeSet<&'a StackPath>,
    },
    FollowsWaiting {
        upstreams: &'a [StackPath],
    },
    MayReplace {
        resource: &'a Address,
        attributes: Vec<&'a AttrPath>,
    },
    ChangesIam {
        added: usize,
        removed: usize,
        newly_allowed: BTreeSet<&'a String>,
    },
    Denied {
        actions: BTreeSet<&'a String>,
    },
    FromBase {
        resources: Vec<&'a Address>,
    },
}

/// An object that is deleted, with or without a successor.
pub struct Loss<'a> {
    pub resource: &'a Address,
    /// The object, if it is not the one that the resource goes on with.
    pub deposed: Option<&'a Identifier>,
    /// The old object, if it is not deleted after all but left in AWS.
    pub retained: Option<&'a Identifier>,
    pub holds_data: bool,
    /// It is made again at no loss, and so is all that it takes along.
    pub is_mild: bool,
    pub cause: Option<Cause>,
    pub has_lookalike: bool,
}

impl AlertKind<'_> {
    pub fn level(&self) -> Urgency {
        self.urgency().0
    }

    /// The level, and the place within it.
    fn urgency(&self) -> (Urgency, u8) {
        match self {
            Self::Conflict { is_new: true, .. } | Self::RemovesStack { .. } => (Urgency::Danger, 0),
            Self::Conflict { is_new: false, .. } | Self::FollowsWaiting { .. } => (Urgency::Warning, 0),
            Self::Destroys(loss) | Self::Replaces { loss, .. } if loss.holds_data => (Urgency::Danger, 1),
            Self::NotPlanned { .. } => (Urgency::Danger, 2),
            Self::Found { first, .. } => match (first.level, Check::of(first)) {
                (Level::Deny, _) => (Urgency::Danger, 0),
                _ if first.acceptance.is_some() => (Urgency::Warning, 1),
                (Level::Confirm, _) => (Urgency::Danger, 1),
                (_, Some(check)) if check.can_hurt() => (Urgency::Danger, 3),
                _ => (Urgency::Warning, 1),
            },
            Self::Destroys(loss) | Self::Replaces { loss, .. } if loss.is_mild => (Urgency::Warning, 2),
            Self::Replaces { .. } | Self::RenamesForGood { .. } | Self::MayBeRespelling { .. } => (Urgency::Danger, 4),
            Self::Destroys(_) | Self::KeepsDrift { .. } => (Urgency::Danger, 5),
            Self::NotAccepted { .. } | Self::Held { .. } | Self::Forbidden { .. } | Self::UpstreamNotApplied { .. } => {
                (Urgency::Warning, 0)
            }
            Self::MayReplace { .. } | Self::ChangesIam { .. } | Self::Denied { .. } => (Urgency::Warning, 1),
            Self::FromBase { .. } => (Urgency::Warning, 2),
        }
    }
}

/// The most urgent first.
pub fn alerts<'a>(
    review: &'a Review,
    merge_effect: &MergeEffect,
    notices: &'a BTreeMap<StackPath, StackNotices>,
) -> Vec<Alert<'a>> {
    let mut all = Vec::new();
    for stack in &review.stacks {
        let mut found = StackAlerts { stack, all: &mut all };
        let plan = match &stack.outcome {
            Ok(plan) => plan,
            Err(problems) => {
                let line = problems.first().and_then(Problem::location).map(SourceLine::Head);
                found.add_at(line, AlertKind::NotPlanned { problems });
                continue;
            }
        };
        for one in review.conflicts.iter().filter(|one| one.stack == stack.affected.path) {
            let kind = AlertKind::Conflict { conflict: &one.conflict, is_new: one.is_new };
            found.add_at(one.location.as_ref().map(SourceLine::Head), kind);
        }
        if *merge_effect == MergeEffect::MergeApplies && !stack.waiting_upstreams.is_empty() {
            found.add(AlertKind::FollowsWaiting { upstreams: &stack.waiting_upstreams });
        }
        found.in_changes(plan);
        found.in_findings(plan);
        found.in_iam(plan);
        let mut upstreams = unapplied_upstreams(review, plan);
        upstreams.retain(|path| !stack.waiting_upstreams.contains(path));
        if *merge_effect == MergeEffect::MergeApplies && stack.basis == Basis::Cloud && !upstreams.is_empty() {
            found.add(AlertKind::UpstreamNotApplied { upstreams });
        }
        found.in_causes(plan);
        if let Some(notices) = notices.get(&stack.affected.path) {
            found.in_notices(notices);
        }
    }
    let id = |alert: &Alert<'a>| match alert.kind {
        AlertKind::Found { first, .. } => Ok((Check::of(first), &first.id)),
        _ => Err(()),
    };
    all.sort_by_cached_key(|alert| (alert.kind.urgency(), id(alert)));
    all
}

struct StackAlerts<'a, 'b> {
    stack: &'a StackReview,
    all: &'b mut Vec<Alert<'a>>,
}

impl<'a> StackAlerts<'a, '_> {
    fn add(&mut self, kind: AlertKind<'a>) {
        self.add_at(None, kind);
    }

    fn add_at(&mut self, line: Option<SourceLine<'a>>, kind: AlertKind<'a>) {
        self.all.push(Alert { stack: self.stack, kind, line });
    }

    fn in_changes(&mut self, plan: &'a AnnotatedPlan) {
        let (is_removed, resources) = (self.stack.affected.deleted, plan.shown.summary().delete);
        if is_removed && resources > 0 {
            self.add(AlertKind::RemovesStack { resources });
        }
        let mut dependents: BTreeMap<&Address, Vec<&Address>> = BTreeMap::new();
        for change in &plan.shown.changes {
            for leader in replaced_because_of(change) {
                dependents.entry(leader).or_default().push(&change.address);
            }
        }
        for (change, note) in plan.changes() {
            let resource = &change.address;
            let is_in_another_alert = is_removed || !replaced_because_of(change).is_empty();
            let is_replaced = matches!(change.action, Action::Replace { .. });
            if (change.destroys() || is_replaced) && (note.loses_data || !is_in_another_alert) {
                self.add_loss(change, note, dependents.get(resource).cloned().unwrap_or_default());
            }
            if let Some(attribute) = change.renamed_for_good() {
                let line = change.location.as_ref().map(SourceLine::Head);
                self.add_at(line, AlertKind::RenamesForGood { resource, attribute });
            }
            // What the base does not plan is this pull request's own edit.
            if change.may_be_respelling && note.cause != Some(Cause::PullRequest) {
                let forcing: Vec<_> = diffs_with(change, Effect::ForcesReplacement).collect();
                let diffs = if forcing.is_empty() { change.diffs.iter().collect() } else { forcing };
                self.add(AlertKind::MayBeRespelling { resource, diffs });
            }
            let attributes: Vec<_> = diffs_with(change, Effect::MayNeedReplacing).map(|diff| &diff.path).collect();
            if change.action == Action::Update && !attributes.is_empty() {
                self.add(AlertKind::MayReplace { resource, attributes });
            }
        }
        for Change { address, diffs, .. } in &plan.shown.kept_drift {
            let line = diffs.iter().find_map(|diff| diff.location.as_ref()).map(SourceLine::Head);
            self.add_at(line, AlertKind::KeepsDrift { resource: address, diffs: diffs.iter().collect() });
        }
    }

    fn add_loss(&mut self, change: &'a Change, note: &'a ChangeAnnotations, dependents: Vec<&'a Address>) {
        let forcing = || diffs_with(change, Effect::ForcesReplacement);
        let in_head = forcing().find_map(|diff| diff.location.as_ref()).or(change.location.as_ref());
        let line = note.declared_at.as_ref().map(SourceLine::Base).or(in_head.map(SourceLine::Head));
        let remaking = |address: &Address| address.ty.remaking().filter(|_| !note.loses_data);
        let all = || dependents.iter().copied().chain([&change.address]).map(remaking);
        let is_replaced = matches!(change.action, Action::Replace { .. });
        if is_replaced && all().all(|remaking| remaking == Some(Remaking::Routine)) {
            return;
        }
        let loss = Loss {
            resource: &change.address,
            deposed: change
                .identifier
                .as_ref()
                .filter(|_| change.action == Action::Delete { reason: DeleteReason::Deposed }),
            retained: change.identifier.as_ref().filter(|_| change.retained),
            holds_data: note.loses_data,
            is_mild: all().all(|remaking| remaking.is_some()),
            cause: note.cause,
            has_lookalike: note.lookalike.is_some(),
        };
        let kind = match change.action {
            Action::Replace { reason, .. } => {
                AlertKind::Replaces { loss, reason, attributes: forcing().map(|diff| &diff.path).collect(), dependents }
            }
            _ => AlertKind::Destroys(loss),
        };
        self.add_at(line, kind);
    }

    fn in_findings(&mut self, plan: &'a AnnotatedPlan) {
        let mut by_resource: IndexMap<_, (&Finding, Vec<&str>)> = IndexMap::new();
        for finding in &plan.findings {
            let acceptance = finding.acceptance.as_ref().map(|one| (one.by.as_str(), &one.reason));
            let key = (finding.level as u8, finding.source as u8, &finding.id, acceptance);
            by_resource.entry((key, &finding.resource)).or_insert((finding, Vec::new())).1.push(&finding.message);
        }
        let mut by_messages: IndexMap<_, (&Finding, Vec<&Address>)> = IndexMap::new();
        for ((key, resource), (first, messages)) in by_resource {
            by_messages.entry((key, resource.is_some(), messages)).or_insert((first, Vec::new())).1.extend(resource);
        }
        for ((.., messages), (first, resources)) in by_messages {
            self.add_at(first.location.as_ref().map(SourceLine::Head), AlertKind::Found { first, resources, messages });
        }
    }

    fn in_iam(&mut self, plan: &'a AnnotatedPlan) {
        let statements = || plan.notes.iter().flat_map(|note| &note.policy_changes);
        let added = statements().filter(|statement| statement.added).count();
        let removed = statements().count() - added;
        if added + removed > 0 {
            let newly_allowed = plan.notes.iter().flat_map(newly_allowed).collect();
            self.add(AlertKind::ChangesIam { added, removed, newly_allowed });
        }
        let actions: BTreeSet<_> = plan.permissions.denied.iter().flat_map(|missing| &missing.actions).collect();
        if !actions.is_empty() {
            self.add(AlertKind::Denied { actions });
        }
    }

    fn in_causes(&mut self, plan: &'a AnnotatedPlan) {
        let pending = plan
            .changes()
            .filter(|(_, note)| note.cause == Some(Cause::Base) || note.diff_causes.contains(&Cause::Base));
        let resources = Vec::from_iter(pending.map(|(change, _)| &change.address));
        if !resources.is_empty() {
            self.add(AlertKind::FromBase { resources });
        }
    }

    fn in_notices(&mut self, notices: &'a StackNotices) {
        if let Some(hold) = &notices.held_by {
            self.add(AlertKind::Held { hold });
        }
        if let Some(reason) = &notices.forbidden {
            self.add(AlertKind::Forbidden { reason });
        }
        if !notices.not_accepted.is_empty() {
            self.add(AlertKind::NotAccepted { parts: &notices.not_accepted });
        }
    }
}

/// The actions of added statements that no removed statement of the same resource had.
fn newly_allowed(note: &ChangeAnnotations) -> BTreeSet<&String> {
    let allowed = |added| -> BTreeSet<_> {
        let statements = note.policy_changes.iter().filter(|change| change.added == added).map(|c| &c.statement);
        let allowing = statements.filter(|one| one.effect == PolicyEffect::Allow && !one.actions.all_except);
        allowing.flat_map(|statement| &statement.actions.names).collect()
    };
    &allowed(true) - &allowed(false)
}

/// The stacks that a plan waits for, and that the merge does not apply.
fn unapplied_upstreams<'a>(review: &Review, plan: &'a AnnotatedPlan) -> BTreeSet<&'a StackPath> {
    let in_changes = plan.shown.changes.iter().flat_map(Change::unknowns).map(|(_, unknown)| unknown);
    let unknowns = in_changes.chain(plan.shown.loops.iter().map(|pending| &pending.unknown));
    let mut upstreams = BTreeSet::new();
    for reason in unknowns.flat_map(Unknown::reasons) {
        if let Reason::UpstreamRef { binding, .. } = reason {
            upstreams.extend(plan.upstreams.get(binding));
        }
    }
    upstreams.retain(|path| !review.applies(path));
    upstreams
}

fn replaced_because_of(change: &Change) -> &[Address] {
    match &change.action {
        Action::Replace { follows, .. } => follows,
        _ => &[],
    }
}

fn diffs_with(change: &Change, effect: Effect) -> impl Iterator<Item = &AttrDiff> {
    change.diffs.iter().filter(move |diff| diff.effect == effect)
}
