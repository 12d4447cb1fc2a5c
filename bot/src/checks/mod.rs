//! The built-in checks: what a plan newly opens, grants, unprotects, shrinks or overwrites.
//!
//! They are a pure function of the plan, so the gate can ask again of a fresh plan or of one change. What a type has at
//! stake is in the type facts, and only IAM's language and a security group's rules are known here.
//!
//! An acceptance is tied to a finding's message. So a message names nothing that may be unknown in one plan and known
//! in the next, and each value in it stands between backticks.

mod amounts;
mod coverage;
mod drift;
mod grants;
mod ingress;
mod levels;
mod list;
mod principals;
mod subject;
mod switches;

use std::collections::{HashMap, HashSet};

use carina_core::plan::Plan;
use carina_lang::Allowance;

pub use amounts::rises_for_good;
pub use levels::CheckLevels;
pub use list::Check;
pub use subject::Risk;

use self::subject::{Subject, Surroundings};
use crate::finding::Finding;
use crate::masking::Masked;
use crate::statements::Policies;

/// What the allowance is charged for comparing two names. That takes time and no memory.
const COMPARISON: usize = 32;
/// A risk becomes a finding, an alert and an annotation, each with its message.
const RISK: usize = 1024;
const RISK_COPIES: usize = 4;

/// What the checks find in a plan as the engine made it. The findings hold no secret, and have no location yet.
pub fn run(plan: &Plan, levels: &CheckLevels) -> Vec<Finding> {
    let mut plan = plan.clone();
    let masked = Masked::by_name(&mut plan);
    risks(&plan, &masked, &Allowance::default()).iter().filter_map(|risk| levels.finding(risk, &plan)).collect()
}

/// `plan` is masked by name, and its copies of `masked` are not hidden yet: a password of `0.0.0.0/0` would hide an
/// open port. It stops where the allowance ends.
pub(crate) fn risks(plan: &Plan, masked: &Masked, allowance: &Allowance) -> Vec<Risk> {
    let around = Surroundings::of(plan, masked);
    let (mut stakes, mut all) = (HashMap::new(), Vec::new());
    for (position, change) in plan.changes.iter().enumerate() {
        let stakes = stakes.entry(&change.address.ty).or_insert_with(|| change.address.ty.stakes());
        let Some(subject) = Subject::new(position, change, stakes, &around) else { continue };
        let new = Policies::of(subject.changed_attributes());
        let old = Policies::of(subject.before.into_iter().flatten().filter(|_| !new.statements.is_empty()));
        if allowance.charge(COMPARISON.saturating_mul(coverage::comparisons(&old, &new))).is_err() {
            break;
        }
        switches::check(&subject);
        ingress::check(&subject);
        grants::check(&subject, &old, &new);
        principals::check(&subject, &old, &new);
        amounts::check(&subject);
        drift::check(&subject);
        let mut said = HashSet::new();
        let new_risks = subject.into_risks().into_iter().filter(|risk| said.insert((risk.check, risk.message.clone())));
        // The next change's charge finds out whether this one has failed.
        all.extend(new_risks.inspect(|risk| _ = allowance.charge(RISK + RISK_COPIES * risk.message.len())));
    }
    all
}
