//! A state that a pull request was applied to, and that a later push has left with no stack.

use carina_core::backend::StateLocation;

use super::planning::Change;
use super::turn::{Filed, Turn};
use crate::forge::{PullRequest, PullState};
use crate::records::{Ledger, Proposal};
use crate::render::{CommentKey, Notice};
use crate::repo::Survey;

impl Turn<'_> {
    /// The proposals whose state their pull request holds, and no stack of `surveys` names.
    pub async fn stranded<'a>(
        &self,
        proposals: &'a [Filed<Proposal>],
        surveys: [&Survey; 2],
    ) -> anyhow::Result<Vec<&'a Filed<Proposal>>> {
        let mut found = Vec::new();
        for filed @ Filed { shelf, record } in proposals {
            let names_it = |survey: &&Survey| {
                survey.stacks.keys().any(|path| survey.location(path).as_ref() == Some(&record.location))
            };
            if record.requested
                && !surveys.iter().any(names_it)
                && shelf.ledger(&record.location).await?.hold.is_some_and(|hold| hold.is_by(self.repo, record.pull))
            {
                found.push(filed);
            }
        }
        Ok(found)
    }

    /// What an open pull request would strand. A stack that is only broken gets its own errors instead.
    pub async fn stranded_by(&self, change: &Change, head: &Survey) -> anyhow::Result<Vec<StateLocation>> {
        if change.pull.base_branch != self.default_branch {
            return Ok(Vec::new());
        }
        let mut found = self.stranded(&change.proposals, [&change.base, head]).await?;
        found.retain(|filed| head.stacks.get(&filed.record.path).is_none_or(|outline| outline.backend.is_some()));
        Ok(locations(&found))
    }

    /// For a pull request that is no longer open. A merge ends its holds, so that another can take the states up.
    pub async fn leave_stranded(&self, pull: &PullRequest, stranded: &[&Filed<Proposal>]) -> anyhow::Result<()> {
        if stranded.is_empty() {
            return Ok(());
        }
        let is_merged = matches!(pull.state, PullState::Merged(_)) && pull.base_branch == self.default_branch;
        let notice = Notice::LeftStranded { states: locations(stranded), is_held: !is_merged };
        let key = CommentKey::Stranded(pull.head.clone());
        self.put_unless_final(pull.number, &key, &notice.comment(&key)).await?;
        self.handled().summary.push_str(&notice.body());
        if is_merged {
            for Filed { shelf, record } in stranded {
                let release = |ledger: &mut Ledger| {
                    ledger.hold.take_if(|hold| hold.is_by(self.repo, pull.number));
                };
                shelf.update_ledger(&record.location, release).await?;
            }
        }
        Ok(())
    }
}

fn locations(proposals: &[&Filed<Proposal>]) -> Vec<StateLocation> {
    proposals.iter().map(|filed| filed.record.location.clone()).collect()
}
