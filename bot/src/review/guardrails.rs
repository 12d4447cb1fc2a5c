//! Holds a review to the guardrails of the default branch, so that its comment can say what will stop or wait.

use std::collections::{BTreeMap, BTreeSet};

use carina_core::backend::StateLocation;
use carina_core::plan::Plan;
use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};

use super::folder::order_of;
use super::{Review, StackReview};
use crate::engine::Engine;
use crate::finding::{Finding, FindingId, Level, Source};
use crate::gate::{AcceptedFinding, mark_accepted};
use crate::policy::{Guardrails, PullFacts, Subject};
use crate::repo::{Settings, SettingsError, StackIndex, StackPath, affected_stacks};

/// A freeze that begins later than this is not mentioned. A weekly one would otherwise be on every comment.
const FREEZE_NOTICE: SignedDuration = SignedDuration::from_hours(48);
const UNKNOWN_AT_DELETE: &str = "unknown-at-delete";

/// What a change is judged by.
pub struct Scrutiny<'a> {
    pub guardrails: &'a Guardrails,
    pub pull_request: Option<PullFacts>,
    /// On the pull request, and for what has landed and waits.
    pub accepted: BTreeMap<StateLocation, Vec<AcceptedFinding>>,
    pub now: Timestamp,
}

impl<'a> Scrutiny<'a> {
    /// Of a change that has no pull request.
    pub fn new(guardrails: &'a Guardrails, now: Timestamp) -> Self {
        Self { guardrails, pull_request: None, accepted: BTreeMap::new(), now }
    }

    /// `waiting` are the states that earlier changes have yet to be applied to.
    pub(super) async fn judge(
        &self,
        review: &mut Review,
        engine: &Engine,
        head: &StackIndex,
        waiting: &BTreeSet<StateLocation>,
    ) {
        join_all(review.stacks.iter_mut().map(|stack| self.add_findings(stack, engine))).await;
        let settings = &self.guardrails.settings;
        let is_unapplied = |stack: &&StackReview| stack.applies_something() || stack.outcome.is_err();
        let affected = review.stacks.iter().filter(is_unapplied).map(|stack| &stack.affected);
        let mut unapplied: BTreeMap<_, _> =
            affected.filter_map(|stack| Some((stack.path.clone(), stack.location.clone()?))).collect();
        let all = head.stacks.keys().filter_map(|path| Some((path.clone(), head.location(path)?)));
        unapplied.extend(all.filter(|(_, location)| waiting.contains(location)));
        for stack in &mut review.stacks {
            let Some(location) = &stack.affected.location else { continue };
            let first = unapplied.iter().filter(|(_, first)| settings.goes_after(location, first));
            let predecessors: Vec<StackPath> = first.map(|(path, _)| path.clone()).collect();
            let (begun, coming): (Vec<_>, Vec<_>) =
                settings.freezes(location, self.now).partition(|period| period.from <= self.now);
            let next = coming.into_iter().min_by_key(|period| period.from);
            stack.coming_freeze = next.filter(|period| {
                begun.is_empty() && stack.applies_something() && self.now.duration_until(period.from) <= FREEZE_NOTICE
            });
            stack.ask_gate(settings, &predecessors, &begun);
        }
        put_in_order(&mut review.stacks, settings);
    }

    async fn add_findings(&self, stack: &mut StackReview, engine: &Engine) {
        let Ok(annotated) = &mut stack.outcome else { return };
        let Guardrails { settings, policies } = self.guardrails;
        let subject = Subject {
            repo: &engine.repo,
            stack: &stack.affected.path,
            plan: &annotated.exact,
            cost: annotated.cost.as_ref(),
            pull_request: self.pull_request.as_ref(),
        };
        let mut findings = engine.evaluator.findings(policies, subject).await;
        if engine.evaluator.has_policies(policies) || settings.checks.can_block() {
            findings.extend(unknown_at_delete(&annotated.exact));
        }
        annotated.add_findings(findings);
        let accepted = self.accepted.get(&annotated.exact.location).into_iter().flatten();
        let accepted = accepted.filter(|one| one.is_as_unknown_in(&annotated.exact));
        mark_accepted(&mut annotated.findings, &annotated.exact, accepted);
    }

    /// Finds the mistakes in the policies and the order that the change leaves. `settings` are the head's.
    pub(super) async fn check_head(
        &self,
        settings: &Settings,
        engine: &Engine,
        head: &StackIndex,
    ) -> Result<(), SettingsError> {
        let proposed = Guardrails::read(settings.clone(), &head.tree);
        if proposed.policies != self.guardrails.policies
            && let Err(error) = engine.evaluator.check(&proposed.policies).await
        {
            return Err(match error.location() {
                Some(at) => SettingsError { file: at.path, line: at.line, column: at.column, message: error.message },
                None => settings.policies_mistake(error.message),
            });
        }
        check_order(settings, head)
    }
}

fn unknown_at_delete(plan: &Plan) -> impl Iterator<Item = Finding> {
    plan.unknown_at_delete.iter().map(|(address, path)| Finding {
        id: FindingId(UNKNOWN_AT_DELETE.to_owned()),
        level: Level::Warn,
        source: Source::BuiltIn,
        message: format!(
            "{path} is known only after the old object is deleted. If a policy then stops the new one, there is neither"
        ),
        resource: Some(address.clone()),
        path: Some(path.clone()),
        location: None,
        acceptance: None,
    })
}

/// Each stack, with one that the settings put before it.
fn pairs(settings: &Settings, locations: &[Option<&StateLocation>]) -> Vec<(usize, usize)> {
    let known = || locations.iter().enumerate().filter_map(|(position, location)| Some((position, (*location)?)));
    let before = |(then, location)| {
        known().filter(move |(_, first)| settings.goes_after(location, first)).map(move |(first, _)| (first, then))
    };
    known().filter(|_| settings.has_order()).flat_map(before).collect()
}

fn put_in_order(stacks: &mut [StackReview], settings: &Settings) {
    let pairs = pairs(settings, &Vec::from_iter(stacks.iter().map(|stack| stack.affected.location.as_ref())));
    if pairs.is_empty() {
        return;
    }
    let mut order = order_of(stacks.iter().map(|stack| &stack.affected));
    for (first, then) in pairs {
        order.put_after(first, then);
    }
    for (stack, wave) in stacks.iter_mut().zip(order.waves()) {
        stack.affected.wave = wave;
    }
    stacks.sort_by_key(|stack| stack.affected.wave);
}

/// Stacks that wait for each other would wait for ever.
fn check_order(settings: &Settings, head: &StackIndex) -> Result<(), SettingsError> {
    if !settings.has_order() {
        return Ok(());
    }
    let stacks = affected_stacks(head, head, &head.stacks.keys().cloned().collect());
    let mut order = order_of(&stacks);
    for (first, then) in pairs(settings, &Vec::from_iter(stacks.iter().map(|stack| stack.location.as_ref()))) {
        if let (false, Some(earlier), Some(later)) =
            (order.put_after(first, then), &stacks[first].location, &stacks[then].location)
        {
            let (first, then) = (&stacks[first].path, &stacks[then].path);
            let message = format!(
                "{then} cannot go after {first}, which reads it or goes after it; narrow this rule's `state` or `after`"
            );
            return Err(settings.order_mistake(later, earlier, message));
        }
    }
    Ok(())
}
