//! Keeps one issue open for each stack of the default branch that has drifted.

use std::collections::{BTreeMap, BTreeSet};

use carina_core::plan::Plan;
use carina_lang::BackendConfig;
use jiff::Timestamp;

use crate::access::Purpose;
use crate::engine::PlanMode;
use crate::forge::{ForgeError, Issue, IssueNumber, Issues, PostedAt};
use crate::problem::Problem;
use crate::records::{DriftNote, PendingApply, Trigger};
use crate::render::{
    DriftKey, DriftStatus, drift_copy, drift_gone, drift_issue, last_comment_before, problem_text, shows_the_same,
    with_last_comment,
};
use crate::repo::{AffectedStack, StackIndex, StackPath, affected_stacks};
use crate::review::{AnnotatedPlan, Basis, Review, StackReview};
use crate::workflow::announcing::announce_drift;
use crate::workflow::context::{DefaultBranch, JobContext};
use crate::workflow::display::log_failure;
use crate::workflow::plan::look_for_drift;

pub struct Drift {
    pub review: Review,
    /// For each stack whose state is in S3.
    pub statuses: Vec<(StackPath, DriftStatus)>,
}

/// A stack that has drifted, as its issue now shows it.
pub(super) struct Look {
    pub stack: StackPath,
    pub plan: Plan,
    /// `None` if the issue had to be edited to show it.
    pub shown_since: Option<PostedAt>,
}

struct Reporter<'a> {
    ctx: &'a JobContext<'a>,
    issues: &'a dyn Issues,
    main: &'a DefaultBranch,
    index: &'a StackIndex,
}

/// An issue is closed only on evidence: one whose stack could not be planned stays as it is.
pub(in crate::workflow) async fn report_drift(ctx: &JobContext<'_>, issues: &dyn Issues) -> anyhow::Result<Drift> {
    let Some(main) = ctx.fetch_default_branch_if_any().await? else {
        return Ok(Drift { review: Review::default(), statuses: Vec::new() });
    };
    if let Some(error) = main.settings_error {
        return Err(error.into());
    }
    let index = ctx.index(&main, &main.tip, PlanMode::Full).await?;
    let stacks = affected_stacks(&index, &index, &index.stacks.keys().cloned().collect());
    let review = look_for_drift(ctx, &main.settings, &index, &stacks).await?;
    let reporter = Reporter { ctx, issues, main: &main, index: &index };
    let mut open = reporter.open_issues().await?;
    let mut statuses = Vec::new();
    for stack in review.stacks.iter().filter(|stack| stack.basis == Basis::Cloud) {
        let issue = stack.affected.location.as_ref().and_then(|location| open.remove(&DriftKey::of(location)));
        statuses.push((stack.affected.path.clone(), reporter.report(stack, issue.as_ref()).await?));
    }
    // The rest belong to stacks that are gone, unless a broken stack has hidden where its state is.
    if review.stacks.iter().all(|stack| stack.affected.location.is_some()) {
        for issue in open.values() {
            issues.close_issue(issue.number, &drift_gone(issue, &main.tip)).await?;
        }
    }
    match announce_drift(ctx, (&index, &main.tip), &review, &statuses).await {
        // The bot may then have no right to write, and looking again would not give it one.
        Err(error) if main.settings.plan_only => tracing::warn!("drift is not announced: {error:#}"),
        announced => announced?,
    }
    Ok(Drift { review, statuses })
}

pub(super) fn stack_of<'a>(issue: &Issue, index: &'a StackIndex) -> Option<&'a StackPath> {
    index.stacks.keys().find(|path| index.location(path).map(|at| DriftKey::of(&at)) == DriftKey::on(issue))
}

/// Brings one issue up to date. Gives its stack's status if that has no drift to act on.
pub(super) async fn look_again(
    ctx: &JobContext<'_>,
    issues: &dyn Issues,
    main: &DefaultBranch,
    issue: &Issue,
) -> anyhow::Result<Result<Look, DriftStatus>> {
    let index = ctx.index(main, &main.tip, PlanMode::Full).await?;
    let Some(path) = stack_of(issue, &index) else { return Ok(Err(DriftStatus::Steady)) };
    let mut stacks: Vec<AffectedStack> = affected_stacks(&index, &index, &BTreeSet::from([path.clone()]));
    stacks.retain(|stack| stack.path == *path);
    let review = look_for_drift(ctx, &main.settings, &index, &stacks).await?;
    let Some(stack) = review.stacks.first() else { return Ok(Err(DriftStatus::Steady)) };
    let status = Reporter { ctx, issues, main, index: &index }.report(stack, Some(issue)).await?;
    let (DriftStatus::Drifted(_), Ok(annotated)) = (&status, &stack.outcome) else { return Ok(Err(status)) };
    let is_shown = shows_the_same(&issue.text, &drift_issue(path, annotated, ctx.default_branch));
    let shown_since = is_shown.then(|| PostedAt { last_comment: last_comment_before(issue), at: None });
    Ok(Ok(Look { stack: path.clone(), plan: annotated.exact.clone(), shown_since }))
}

impl Reporter<'_> {
    /// Two looks at once may each have opened one. The oldest stays.
    async fn open_issues(&self) -> anyhow::Result<BTreeMap<DriftKey, Issue>> {
        let mut open = BTreeMap::<DriftKey, Issue>::new();
        for issue in self.issues.our_open_issues().await? {
            let Some(key) = DriftKey::on(&issue) else { continue };
            match open.get(&key) {
                Some(first) => self.issues.close_issue(issue.number, &drift_copy(&issue, first.number)).await?,
                None => _ = open.insert(key, issue),
            }
        }
        Ok(open)
    }

    async fn report(&self, stack: &StackReview, issue: Option<&Issue>) -> anyhow::Result<DriftStatus> {
        let status = self.update_issue(stack, issue).await?;
        // `plan_only` leaves the bucket alone, unless the operator has asked for a dashboard.
        if !self.main.settings.plan_only || self.ctx.display.dashboard().is_some() {
            log_failure(self.note(stack, &status).await);
        }
        Ok(status)
    }

    /// Keeps what `status` and the dashboard show in step with the issue.
    async fn note(&self, stack: &StackReview, status: &DriftStatus) -> anyhow::Result<()> {
        let Some(backend @ BackendConfig::S3(state)) = self.index.backend(&stack.affected.path) else { return Ok(()) };
        let found = match (status, &stack.outcome) {
            (DriftStatus::Drifted(_) | DriftStatus::DriftedWithoutIssue, Ok(annotated)) => Some(DriftNote {
                issue: if let DriftStatus::Drifted(issue) = status { Some(*issue) } else { None },
                since: Timestamp::now(),
                resources: annotated.drift.addresses().into_iter().cloned().collect(),
                outlasts_apply: !annotated.drift.unset.is_empty() || !annotated.shown.kept_drift.is_empty(),
                is_plan_only: self.main.settings.plan_only,
            }),
            (DriftStatus::Steady, _) => None,
            _ => return Ok(()),
        };
        let change = |old: Option<DriftNote>| {
            let found = found.clone()?;
            Some(DriftNote { since: old.map_or(found.since, |old| old.since), ..found })
        };
        Ok(self.ctx.record_store(state).await?.update_note(&backend.into(), change).await?)
    }

    async fn update_issue(&self, stack: &StackReview, issue: Option<&Issue>) -> anyhow::Result<DriftStatus> {
        let not_planned =
            |problems: &[Problem]| DriftStatus::NotPlanned(problems.first().map(problem_text).unwrap_or_default());
        let (path, annotated) = match &stack.outcome {
            Ok(annotated) => (&stack.affected.path, annotated),
            Err(problems) => return Ok(not_planned(problems)),
        };
        let has_drifted = annotated.drift.count() > 0;
        if !has_drifted && issue.is_none() {
            return Ok(DriftStatus::Steady);
        }
        match self.has_moved_on(path, annotated).await {
            Ok(false) => {}
            Ok(true) => return Ok(DriftStatus::Busy),
            Err(problems) => return Ok(not_planned(&problems)),
        }
        let text = drift_issue(path, annotated, self.ctx.default_branch);
        let Some(issue) = issue else {
            return match self.issues.open_issue(&text).await {
                // GitHub answers 410 where issues are disabled.
                Err(ForgeError::NotFound(_)) => Ok(DriftStatus::DriftedWithoutIssue),
                opened => Ok(DriftStatus::Drifted(opened?)),
            };
        };
        if !has_drifted {
            self.issues.close_issue(issue.number, &drift_gone(issue, &self.main.tip)).await?;
            self.forget_who_asked(path, issue.number).await.unwrap_or_else(|error| tracing::warn!("{error:#}"));
            return Ok(DriftStatus::Steady);
        }
        if !shows_the_same(&issue.text, &text) {
            let comments = self.ctx.forge.comments(issue.number.thread()).await?;
            let text = with_last_comment(text, comments.iter().map(|comment| comment.id).max());
            self.issues.edit_issue(issue.number, &text).await?;
        }
        Ok(DriftStatus::Drifted(issue.number))
    }

    async fn has_moved_on(&self, path: &StackPath, annotated: &AnnotatedPlan) -> Result<bool, Vec<Problem>> {
        let Some(backend) = self.index.backend(path) else { return Ok(false) };
        let cloud = self.ctx.engine.cloud(&backend.into(), Purpose::Plan)?;
        let store = carina_core::open_store(&*cloud, backend).await.map_err(Problem::from_engine)?;
        let planned = annotated.exact.state.as_ref();
        carina_core::has_moved_on(&store, planned, &self.ctx.engine.catalog).await.map_err(Problem::from_engine)
    }

    /// An undoing that the gate has stopped is on record, for whoever is to approve it.
    async fn forget_who_asked(&self, path: &StackPath, issue: IssueNumber) -> anyhow::Result<()> {
        let Some(backend @ BackendConfig::S3(state)) = self.index.backend(path) else { return Ok(()) };
        let (store, trigger, location) = (self.ctx.record_store(state).await?, Trigger::Drift(issue), backend.into());
        if store.pending_apply(self.ctx.repo, &trigger, &location).await?.is_some() {
            let if_queued = |pending: Option<PendingApply>| pending.filter(PendingApply::is_queued);
            store.update_pending_apply(self.ctx.repo, &trigger, &location, if_queued).await?;
        }
        Ok(())
    }
}
