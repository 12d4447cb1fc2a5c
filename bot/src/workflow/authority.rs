//! Who may apply a stack, and who has approved.

use std::collections::{BTreeMap, BTreeSet};

use carina_core::backend::StateLocation;

use super::proposals::Opinions;
use super::turn::Turn;
use crate::forge::{ForgeError, Login, PullRequest, Verdict};
use crate::records::{Grant, Obstacle};
use crate::repo::{Applier, Settings};

/// What the settings ask of an apply of one stack.
#[derive(Debug, Default)]
pub(super) struct Rules {
    pub approvals: usize,
    /// Someone from each list must ask for the apply.
    appliers: Vec<Vec<Applier>>,
}

impl Rules {
    /// The strictest of what each of `settings` asks.
    pub fn of<'a>(settings: impl IntoIterator<Item = &'a Settings>, location: &StateLocation) -> Self {
        let mut rules = Self::default();
        for rule in settings.into_iter().flat_map(|settings| settings.rules_for(location)) {
            rules.approvals = rules.approvals.max(rule.approvals);
            if let Some(appliers) = rule.appliers.as_ref().filter(|appliers| !rules.appliers.contains(appliers)) {
                rules.appliers.push(appliers.clone());
            }
        }
        rules
    }
}

impl Turn<'_> {
    /// What keeps a grant from counting.
    pub async fn shortcomings(&self, grant: &Grant, rules: &Rules) -> Result<Vec<Obstacle>, ForgeError> {
        let mut found = Vec::from_iter(self.unmet_appliers(rules, &grant.appliers).await?.map(Obstacle::NeedsApplier));
        if let missing @ 1.. = rules.approvals.saturating_sub(grant.approvers.len()) {
            found.push(Obstacle::NeedsApprovals { missing });
        }
        Ok(found)
    }

    /// The first list of appliers that has none of `people` on it.
    pub async fn unmet_appliers(
        &self,
        rules: &Rules,
        people: &BTreeSet<Login>,
    ) -> Result<Option<Vec<Applier>>, ForgeError> {
        for appliers in &rules.appliers {
            if !self.lists_any(appliers, people).await? {
                return Ok(Some(appliers.clone()));
            }
        }
        Ok(None)
    }

    async fn lists_any(&self, appliers: &[Applier], people: &BTreeSet<Login>) -> Result<bool, ForgeError> {
        for applier in appliers {
            for person in people {
                let is_listed = match applier {
                    Applier::User(login) => login == person,
                    Applier::Team(team) => self.forge.is_member(team, person).await?,
                };
                if is_listed {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Anyone may review a public repository, so only the reviews of writers count.
    pub async fn opinions(&self, pull: &PullRequest, verdicts: &[Verdict]) -> Result<Opinions, ForgeError> {
        let newest: BTreeMap<_, _> = verdicts.iter().map(|verdict| (&verdict.by, verdict)).collect();
        let mut opinions = Opinions::default();
        for (login, verdict) in newest {
            if *login != pull.author && self.forge.may_write(login).await? {
                opinions.0.insert(login.clone(), verdict.clone());
            }
        }
        Ok(opinions)
    }
}
