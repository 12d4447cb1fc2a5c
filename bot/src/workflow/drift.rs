//! Keeps one issue open for each stack of the default branch that has drifted.

use std::collections::BTreeMap;

use carina_core::backend::get_patiently;
use carina_core::state::LockInfo;
use carina_lang::BackendConfig;
use jiff::Timestamp;

use super::Workflow;
use crate::forge::{Forge, Issue, Issues};
use crate::policy::Purpose;
use crate::render::{DriftKey, Finding, drift_gone, drift_issue, problem_text};
use crate::repo::{Settings, StackPath};
use crate::review::{Access, Basis, Review};

pub struct Drift {
    pub review: Review,
    /// For each stack whose state is in S3.
    pub findings: Vec<(StackPath, Finding)>,
}

impl Workflow {
    /// An issue is closed only on evidence: one whose stack could not be planned stays as it is.
    pub async fn report_drift(&self, forge: &dyn Forge, issues: &dyn Issues, branch: &str) -> anyhow::Result<Drift> {
        let (commit, review) = self.review_branch(forge, branch).await?;
        let tree = self.git.tree(&commit).await?;
        let settings = Settings::read(&*tree)?;
        let survey = self.engine.survey(tree, &settings, Access::Full).await;
        let mut open = BTreeMap::<DriftKey, Issue>::new();
        for issue in issues.our_open_issues().await? {
            if let Some(key) = DriftKey::on(&issue) {
                open.entry(key).or_insert(issue);
            }
        }
        let mut findings = Vec::new();
        for stack in review.stacks.iter().filter(|stack| stack.basis == Basis::Cloud) {
            let issue = stack.target.location.as_ref().and_then(|location| open.remove(&DriftKey::of(location)));
            let finding = match (&stack.outcome, issue) {
                (Err(problems), _) => Finding::NotPlanned(problems.first().map(problem_text).unwrap_or_default()),
                (Ok(explained), issue) if explained.drifted() == 0 => {
                    if let Some(issue) = issue {
                        issues.close_issue(issue.number, &drift_gone(&issue, &commit)).await?;
                    }
                    Finding::Steady
                }
                _ if self.is_being_applied(survey.backend(&stack.target.path)).await => Finding::Busy,
                (Ok(explained), issue) => {
                    let text = drift_issue(&stack.target.path, explained, branch);
                    Finding::Drifted(match issue {
                        None => issues.open_issue(&text).await?,
                        Some(issue) if issue.text == text => issue.number,
                        Some(issue) => issues.edit_issue(issue.number, &text).await.map(|()| issue.number)?,
                    })
                }
            };
            findings.push((stack.target.path.clone(), finding));
        }
        // The rest belong to stacks that are gone, unless a broken stack has hidden where its state is.
        if review.stacks.iter().all(|stack| stack.target.location.is_some()) {
            for issue in open.values() {
                issues.close_issue(issue.number, &drift_gone(issue, &commit)).await?;
            }
        }
        Ok(Drift { review, findings })
    }

    async fn is_being_applied(&self, backend: Option<&BackendConfig>) -> bool {
        let lock = async {
            let cloud = self.engine.cloud(&backend?.into(), Purpose::Plan).ok()?;
            let site = cloud.backend(backend?).await.ok()?;
            let lock = get_patiently(&*site.backend, &site.lock_key).await.ok()??;
            serde_json::from_slice::<LockInfo>(&lock.body).ok()
        };
        lock.await.is_some_and(|lock| lock.expires > Timestamp::now())
    }
}
