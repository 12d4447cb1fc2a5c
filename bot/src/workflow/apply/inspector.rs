//! Asks the checks and the policies about one stack's apply: about its plan for the gate, and again about each request
//! whose values that plan did not know.
//!
//! They always see the whole plan, since a rule may be about two resources together. The requests that come while they
//! are being asked are judged together in the next turn, so a large apply does not ask once for each.

use std::collections::HashSet;
use std::sync::Arc;

use carina_core::plan::{Change, Plan};
use carina_lang::{Address, Config};
use parking_lot::Mutex;

use super::governing::Governing;
use super::order::StackApply;
use crate::access::Purpose;
use crate::checks;
use crate::cost::{self, Cost};
use crate::engine::Engine;
use crate::finding::{Finding, Level};
use crate::gate::{AcceptedFinding, mark_accepted};
use crate::policy::Subject;
use crate::records::PendingApply;

pub(super) struct Inspector<'a> {
    engine: &'a Engine,
    stack: &'a StackApply,
    config: Arc<Config>,
    /// `None` until there is a plan, and if nothing could block one.
    case: Mutex<Option<Case>>,
    /// What was last found, and in which revision of the case.
    latest: tokio::sync::Mutex<(usize, Vec<Finding>)>,
    tally: Mutex<Tally>,
}

/// The plan, with each value filled in that has become known.
#[derive(Clone)]
struct Case {
    plan: Plan,
    cost: Option<Cost>,
    accepted: Vec<AcceptedFinding>,
    revision: usize,
}

/// What the inspections have come to.
#[derive(Default)]
pub(super) struct Tally {
    /// The findings that an acceptance has let pass.
    pub accepted: Vec<Finding>,
    /// Those that have stopped a request.
    pub stopping: Vec<Finding>,
    /// The resources whose requests were stopped, or are being asked about.
    pub unsent: HashSet<Address>,
}

impl<'a> Inspector<'a> {
    pub fn new(engine: &'a Engine, stack: &'a StackApply, config: Arc<Config>) -> Self {
        Self { engine, stack, config, case: Mutex::default(), latest: Default::default(), tally: Mutex::default() }
    }

    /// The findings at `deny` and `confirm`, with the acceptances that `pending` have. Those are oldest first.
    pub async fn inspect(&self, plan: &Plan, pending: &[PendingApply]) -> Vec<Finding> {
        let has_policies = |one: &Governing| self.engine.evaluator.has_policies(&one.guardrails.policies);
        let governing = &self.stack.governing;
        if !governing.iter().any(|one| has_policies(one) || one.guardrails.settings.checks.can_block()) {
            return Vec::new();
        }
        let mut cost = None;
        // As the plan role, so that a policy has the prices that it had at the review.
        if let (true, Ok(cloud)) =
            (governing.iter().any(has_policies), self.engine.cloud(&plan.location, Purpose::Plan))
        {
            cost = Some(cost::estimate(plan, &self.config, &cloud).await);
        }
        let (changes, mut accepted) = (Vec::from_iter(pending.iter().map(PendingApply::as_change)), Vec::new());
        for (position, one) in pending.iter().enumerate() {
            let standing = one.accepted_findings.iter().filter(|one| one.outlasts(&changes[position + 1..], plan));
            accepted.extend(standing.cloned());
        }
        let revision = self.latest.lock().await.0 + 1;
        *self.case.lock() = Some(Case { plan: plan.clone(), cost, accepted, revision });
        self.findings_from(revision).await
    }

    /// An `Err` says why the request may not be sent.
    pub async fn inspect_request(&self, change: &Change) -> Result<(), String> {
        let Some(revision) = self.case.lock().as_mut().and_then(|case| case.take_in(change)) else { return Ok(()) };
        self.tally.lock().unsent.insert(change.address.clone());
        let mut findings = self.findings_from(revision).await;
        let mut tally = self.tally.lock();
        // A finding on a resource that is stopped itself is no reason to stop another.
        let is_stopped = |resource: &Address| *resource != change.address && tally.unsent.contains(resource);
        findings.retain(|finding| finding.blocks() && !finding.resource.as_ref().is_some_and(is_stopped));
        if findings.is_empty() {
            tally.unsent.remove(&change.address);
            return Ok(());
        }
        let reasons = Vec::from_iter(findings.iter().map(|finding| format!("{}: {}", finding.id, finding.message)));
        add_new(&mut tally.stopping, findings);
        Err(format!(
            "nothing was sent, because of what the guardrails found once its values were known\n{}",
            reasons.join("\n")
        ))
    }

    pub fn take_tally(&self) -> Tally {
        std::mem::take(&mut self.tally.lock())
    }

    /// Those of that revision, or of a later one.
    async fn findings_from(&self, revision: usize) -> Vec<Finding> {
        let mut latest = self.latest.lock().await;
        let case = (latest.0 < revision).then(|| self.case.lock().clone()).flatten();
        if let Some(case) = case {
            *latest = (case.revision, self.find(&case).await);
            let accepted = latest.1.iter().filter(|finding| finding.acceptance.is_some());
            add_new(&mut self.tally.lock().accepted, accepted.cloned());
        }
        latest.1.clone()
    }

    async fn find(&self, Case { plan, cost, accepted, .. }: &Case) -> Vec<Finding> {
        let mut findings = Vec::new();
        for Governing { guardrails, pull_request } in &self.stack.governing {
            let mut found = checks::run(plan, &guardrails.settings.checks);
            let (repo, stack) = (&self.engine.repo, &self.stack.affected.path);
            let subject = Subject { repo, stack, plan, cost: cost.as_ref(), pull_request: pull_request.as_ref() };
            found.extend(self.engine.evaluator.findings(&guardrails.policies, subject).await);
            add_new(&mut findings, found.into_iter().filter(|finding| finding.level != Level::Warn));
        }
        mark_accepted(&mut findings, plan, accepted);
        findings
    }
}

impl Case {
    /// Gives the revision that has the change, or `None` if it was judged just as it is.
    fn take_in(&mut self, change: &Change) -> Option<usize> {
        let is_same_resource = |other: &&mut Change| other.address == change.address && other.after.is_some();
        match self.plan.changes.iter_mut().find(is_same_resource) {
            Some(judged) if judged.after == change.after => return None,
            Some(judged) => judged.clone_from(change),
            // An instance of a loop whose size was not known.
            None => self.plan.changes.push(change.clone()),
        }
        self.revision += 1;
        Some(self.revision)
    }
}

fn add_new(known: &mut Vec<Finding>, more: impl IntoIterator<Item = Finding>) {
    for finding in more {
        if !known.contains(&finding) {
            known.push(finding);
        }
    }
}
