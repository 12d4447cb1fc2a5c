//! Starts and ends checks on a commit. A required check that never ends blocks the merge, so each is ended even when its
//! work fails.

use super::comments::job_error;
use super::context::JobContext;
use super::{Interrupted, Runtime};
use crate::event::CheckSubject;
use crate::forge::{Check, CheckId, CheckReport, Conclusion, ForgeError};
use crate::repo::ObjectId;

/// The check that branch protection can require.
pub const PLAN_CHECK: &str = "carina/plan";
/// On a commit of the default branch: how its merge or its direct push has ended.
pub const APPLY_CHECK: &str = "carina/apply";

/// `None` if the token may not make checks.
pub(super) async fn start_check(
    ctx: &JobContext<'_>,
    name: &'static str,
    commit: &ObjectId,
    subject: &CheckSubject,
) -> Result<Option<CheckId>, ForgeError> {
    let check = Check { name, commit: commit.clone(), external_id: subject.to_string() };
    let started = unless_read_only(ctx.runtime, ctx.forge.start_check(&check).await)?;
    ctx.running_checks.lock().extend(started);
    Ok(started)
}

pub(super) async fn finish_check(
    ctx: &JobContext<'_>,
    check: Option<CheckId>,
    report: &CheckReport,
) -> Result<(), ForgeError> {
    let Some(id) = check else { return Ok(()) };
    let finished = ctx.forge.finish_check(id, report).await;
    // GitHub may take a plain failure where it has refused the report.
    if !matches!(finished, Err(ForgeError::Rejected(_))) {
        ctx.running_checks.lock().retain(|running| *running != id);
    }
    finished
}

/// Ends a check with its report. With none, it is left to [`fail_running_checks`], for the error that ends the job.
pub(super) async fn finish_check_with(
    ctx: &JobContext<'_>,
    check: Option<CheckId>,
    report: anyhow::Result<CheckReport>,
) -> anyhow::Result<()> {
    let report = report?;
    ctx.handled().conclusion = Some(report.conclusion);
    Ok(finish_check(ctx, check, &report).await?)
}

/// For a job that has failed, panicked or run out of time.
pub(super) async fn fail_running_checks(ctx: &JobContext<'_>, error: &anyhow::Error) {
    let conclusion = if error.is::<Interrupted>() { Conclusion::Cancelled } else { Conclusion::Failure };
    let checks = std::mem::take(&mut *ctx.running_checks.lock());
    for id in checks {
        if let Err(error) = ctx.forge.finish_check(id, &job_error(error, ctx.retry).check(conclusion)).await {
            tracing::warn!("the failure could not be reported: {error}");
        }
    }
}

/// A workflow run for a fork has a token that can only read. Its summary and status stand in.
pub(super) fn unless_read_only<T>(runtime: Runtime, answer: Result<T, ForgeError>) -> Result<Option<T>, ForgeError> {
    match answer {
        Err(error @ ForgeError::Forbidden(_)) if runtime == Runtime::Action => {
            tracing::warn!("{error}; the job's summary has the result");
            Ok(None)
        }
        other => other.map(Some),
    }
}
