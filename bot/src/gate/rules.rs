//! What a repository's settings ask of an apply of one stack: who must ask for it and how, and how many must approve.

use std::collections::BTreeSet;

use carina_core::backend::StateLocation;

use super::Blocker;
use crate::forge::{Login, Team};
use crate::repo::{Applier, ApplyMode, Settings};

/// The strictest of several versions of the settings, so that a change cannot loosen its own rules.
#[derive(Debug)]
pub struct Rules<'a> {
    pub(super) approvals: usize,
    /// Someone from each list must ask for the apply.
    pub appliers: Vec<&'a [Applier]>,
    pub(super) is_manual: bool,
    pub(super) settings: &'a [Settings],
}

/// Who is known to be in which team.
#[derive(Debug, Default)]
pub struct Memberships(BTreeSet<(Team, Login)>);

impl<'a> Rules<'a> {
    /// No rule matches a stack whose state's location is not known.
    pub fn of(settings: &'a [Settings], location: Option<&'a StateLocation>) -> Self {
        let mut rules = Self { approvals: 0, appliers: Vec::new(), is_manual: false, settings };
        let matching = location.into_iter().flat_map(|at| settings.iter().flat_map(move |one| one.rules_for(at)));
        for rule in matching {
            rules.approvals = rules.approvals.max(rule.approvals);
            rules.is_manual |= rule.apply == ApplyMode::Manual;
            if let Some(appliers) = rule.appliers.as_deref().filter(|appliers| !rules.appliers.contains(appliers)) {
                rules.appliers.push(appliers);
            }
        }
        rules
    }

    /// The first list of appliers that has none of `people` on it.
    pub fn unmet_appliers(&self, people: &BTreeSet<Login>, memberships: &Memberships) -> Option<Vec<Applier>> {
        self.appliers.iter().find(|appliers| !memberships.lists_any(appliers, people)).map(|appliers| appliers.to_vec())
    }

    pub(super) fn unmet(
        &self,
        appliers: &BTreeSet<Login>,
        approvals: usize,
        is_before_merge: bool,
        memberships: &Memberships,
    ) -> Vec<Blocker> {
        let mut unmet = Vec::from_iter(self.unmet_appliers(appliers, memberships).map(Blocker::NeedsApplier));
        // Branch protection does not bind an apply before the merge, so that always takes two people.
        let required = if is_before_merge { self.approvals.max(1) } else { self.approvals };
        if let missing @ 1.. = required.saturating_sub(approvals) {
            unmet.push(Blocker::NeedsApprovals { missing });
        }
        unmet
    }
}

impl Memberships {
    pub fn add(&mut self, team: &Team, member: &Login) {
        self.0.insert((team.clone(), member.clone()));
    }

    pub fn lists_any(&self, appliers: &[Applier], people: &BTreeSet<Login>) -> bool {
        appliers.iter().any(|applier| match applier {
            Applier::User(login) => people.contains(login),
            Applier::Team(team) => self.0.iter().any(|(known, member)| known == team && people.contains(member)),
        })
    }
}
