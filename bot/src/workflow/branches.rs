//! Plans that belong to no pull request: a merge queue's commit, and a whole branch.

use std::collections::BTreeMap;

use super::posting::PLAN_CHECK;
use super::turn::Turn;
use super::{CheckSubject, Interrupted};
use crate::forge::CheckReport;
use crate::render::{PlanPage, Prospect, Size, plan_check};
use crate::repo::{ObjectId, Settings, Survey, Target, affected};
use crate::review::{Access, Comparison, Review};

impl Turn<'_> {
    /// Only the check: what a merge applies is still the plan on its pull request.
    pub async fn merge_group(&self, head: &ObjectId, base: &ObjectId) -> anyhow::Result<()> {
        let check = self.start_check(PLAN_CHECK, head, &CheckSubject::MergeGroup { base: base.clone() }).await?;
        self.settle_check(check, self.plan_group(head, base).await).await
    }

    async fn plan_group(&self, head: &ObjectId, base: &ObjectId) -> anyhow::Result<CheckReport> {
        let trunk = self.trunk(&[head, base]).await?;
        let before = self.survey(&trunk, base, Access::Full).await?;
        let after = self.survey(&trunk, head, Access::Full).await?;
        let targets = affected(&before, &after, &Default::default());
        let review = self.review(&trunk.settings, &before, &after, &targets).await?;
        let page = PlanPage::new(&review, Some(self.revisions(head, base, self.default_branch)), Prospect::Unstated);
        let (report, summary) = (plan_check(&page), page.body(Size::StepSummary));
        let mut handled = self.handled();
        (handled.summary, handled.review) = (summary, Some(review));
        Ok(report)
    }

    pub async fn review_trunk(&self) -> anyhow::Result<(ObjectId, Review)> {
        let trunk = self.trunk(&[]).await?;
        if let Some(error) = trunk.settings_error {
            return Err(error.into());
        }
        let survey = self.survey(&trunk, &trunk.tip, Access::Full).await?;
        let targets = affected(&survey, &survey, &survey.stacks.keys().cloned().collect());
        let review = self.review(&trunk.settings, &survey, &survey, &targets).await?;
        Ok((trunk.tip, review))
    }

    pub async fn review(
        &self,
        settings: &Settings,
        base: &Survey,
        head: &Survey,
        targets: &[Target],
    ) -> Result<Review, Interrupted> {
        let replace = &BTreeMap::new();
        let comparison = Comparison { engine: self.engine, settings, access: Access::Full, base, head, replace };
        self.shutdown.run_until_cancelled(comparison.review(targets)).await.ok_or(Interrupted)
    }
}
