//! Keeps one issue open for each stack of the default branch that has drifted.

use std::collections::BTreeMap;

use carina_core::backend::get_with_retry;
use carina_core::state::LockInfo;
use carina_lang::BackendConfig;

use crate::access::Purpose;
use crate::engine::{Engine, PlanMode};
use crate::forge::{Issue, Issues};
use crate::render::{DriftKey, DriftStatus, drift_gone, drift_issue, problem_text};
use crate::repo::StackPath;
use crate::review::{Basis, Review};
use crate::workflow::context::JobContext;
use crate::workflow::plan::review_default_branch;

pub struct Drift {
    pub review: Review,
    /// For each stack whose state is in S3.
    pub statuses: Vec<(StackPath, DriftStatus)>,
}

/// An issue is closed only on evidence: one whose stack could not be planned stays as it is.
pub(in crate::workflow) async fn report_drift(ctx: &JobContext<'_>, issues: &dyn Issues) -> anyhow::Result<Drift> {
    let (main, review) = review_default_branch(ctx).await?;
    let index = ctx.index(&main, &main.tip, PlanMode::Full).await?;
    let mut open = BTreeMap::<DriftKey, Issue>::new();
    for issue in issues.our_open_issues().await? {
        if let Some(key) = DriftKey::on(&issue) {
            open.entry(key).or_insert(issue);
        }
    }
    let mut statuses = Vec::new();
    for stack in review.stacks.iter().filter(|stack| stack.basis == Basis::Cloud) {
        let issue = stack.affected.location.as_ref().and_then(|location| open.remove(&DriftKey::of(location)));
        let status = match (&stack.outcome, issue) {
            (Err(problems), _) => DriftStatus::NotPlanned(problems.first().map(problem_text).unwrap_or_default()),
            (Ok(annotated), issue) if annotated.drifted() == 0 => {
                if let Some(issue) = issue {
                    issues.close_issue(issue.number, &drift_gone(&issue, &main.tip)).await?;
                }
                DriftStatus::Steady
            }
            _ if is_being_applied(ctx.engine, index.backend(&stack.affected.path)).await => DriftStatus::Busy,
            (Ok(annotated), issue) => {
                let text = drift_issue(&stack.affected.path, annotated, ctx.default_branch);
                DriftStatus::Drifted(match issue {
                    None => issues.open_issue(&text).await?,
                    Some(issue) if issue.text == text => issue.number,
                    Some(issue) => issues.edit_issue(issue.number, &text).await.map(|()| issue.number)?,
                })
            }
        };
        statuses.push((stack.affected.path.clone(), status));
    }
    // The rest belong to stacks that are gone, unless a broken stack has hidden where its state is.
    if review.stacks.iter().all(|stack| stack.affected.location.is_some()) {
        for issue in open.values() {
            issues.close_issue(issue.number, &drift_gone(issue, &main.tip)).await?;
        }
    }
    Ok(Drift { review, statuses })
}

async fn is_being_applied(engine: &Engine, backend: Option<&BackendConfig>) -> bool {
    let lock = async {
        let cloud = engine.cloud(&backend?.into(), Purpose::Plan).ok()?;
        let store = cloud.backend(backend?).await.ok()?;
        let lock = get_with_retry(&*store.backend, &store.lock_key).await.ok()??;
        serde_json::from_slice::<LockInfo>(&lock.body).ok()
    };
    lock.await.is_some_and(|lock| lock.is_live())
}
