//! The commands on a drift issue: `/carina keep` opens a pull request that makes the files say what AWS has, and
//! `/carina apply` puts AWS back.
//!
//! An issue is no record, since any writer can edit it. So the stack is planned again, and the command counts only if
//! the issue showed exactly that plan when it was given.

use std::collections::BTreeSet;

use carina_core::plan::{Plan, PlanOptions, uncovered};
use carina_lang::BackendConfig;
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::answer::{Answer, ApplyRequest, named_stacks, refused};
use super::apply_command::is_answered;
use super::confirm::settings_refusal;
use super::drift::{Look, look_again, stack_of};
use crate::engine::PlanMode;
use crate::event::{Command, EventKind, Origin};
use crate::fixes::{OpenStack, Patch, keep_values};
use crate::forge::{Issue, Issues, Login, NewPull, PostedAt, PullNumber};
use crate::gate::Authorization;
use crate::neighbours::Neighbours;
use crate::records::{ApplyState, PendingApply, RecordStore, ReplyTo, Trigger, Work};
use crate::render::{Delivered, DriftKey, DriftStatus, NotCommitted, Notice, Refusal, keep_pull};
use crate::repo::{StackPath, affected_stacks};
use crate::workflow::apply::discover::MergeFinder;
use crate::workflow::apply::facts::landed_applies;
use crate::workflow::apply::{ApplyQueue, apply_landed, process_queue};
use crate::workflow::committing::{CommitRequest, Committed, commit, unless_refused};
use crate::workflow::context::{DefaultBranch, JobContext};
use crate::workflow::plan::KEEP_BRANCHES;

/// The issue that has the comment, if that is one of our open drift issues.
pub(super) async fn issue_of<'a>(
    ctx: &JobContext<'a>,
    origin: &Origin,
) -> anyhow::Result<Option<(&'a dyn Issues, Issue)>> {
    let Some(issues) = ctx.forge.issues() else { return Ok(None) };
    let is_it = |issue: &Issue| issue.number.thread() == origin.pull && DriftKey::on(issue).is_some();
    Ok(issues.our_open_issues().await?.into_iter().find(is_it).map(|issue| (issues, issue)))
}

pub(super) async fn run(ctx: &JobContext<'_>, origin: &Origin, command: &Command) -> anyhow::Result<Answer> {
    let Some((issues, issue)) = issue_of(ctx, origin).await? else { return Ok(refused(Refusal::DriftGone)) };
    match command {
        Command::Help => Ok(Some(Notice::Help)),
        Command::Status { stacks } => super::status::status(ctx, stacks).await,
        Command::Keep => keep(ctx, &issue, origin).await,
        Command::Apply { stacks, allow_destroy, override_freeze } => {
            let request = ApplyRequest {
                by: &origin.by,
                stacks,
                allow_destroy: *allow_destroy,
                overrides_freeze: *override_freeze,
            };
            undo(ctx, issues, &issue, origin, &request).await
        }
        Command::Plan { .. } | Command::Accept(_) | Command::Fix | Command::Unlock { .. } => {
            Ok(refused(Refusal::OnlyOnPull))
        }
    }
}

async fn keep(ctx: &JobContext<'_>, issue: &Issue, origin: &Origin) -> anyhow::Result<Answer> {
    let main = ctx.fetch_default_branch(&[]).await?;
    if let Some(error) = &main.settings_error {
        return Ok(refused(Refusal::BadSettings { error: error.clone() }));
    }
    let index = ctx.index(&main, &main.tip, PlanMode::Full).await?;
    let Some(stack) = stack_of(issue, &index) else { return Ok(refused(Refusal::DriftGone)) };
    let others = Neighbours::new(ctx.engine, &index, []).others(stack).await.into_values().flatten();
    let options =
        PlanOptions { users: others.map(|one| (one.location, one.state)).collect(), ..PlanOptions::default() };
    let mut patch = Patch::default();
    match OpenStack::open(ctx.engine, &index, stack).await {
        Ok(mut opened) => keep_values(&mut opened, &options, &mut patch).await,
        Err(problems) => patch.note_unplanned(stack, &problems),
    }
    let delivered = if patch.files.is_empty() {
        Delivered::Nothing
    } else {
        propose(ctx, &main, issue, stack, origin, &patch).await?.map_or_else(Delivered::Patch, Delivered::Pull)
    };
    Ok(Some(Notice::Fixed { patch, delivered }))
}

async fn propose(
    ctx: &JobContext<'_>,
    main: &DefaultBranch,
    issue: &Issue,
    stack: &StackPath,
    origin: &Origin,
    patch: &Patch,
) -> anyhow::Result<Result<PullNumber, NotCommitted>> {
    let subject = "Keep what was changed in AWS";
    let request = CommitRequest { patch, parent: &main.tip, subject, by: &origin.by };
    let Committed { id, writer } = match commit(ctx, &main.settings, request).await? {
        Ok(committed) => committed,
        Err(why) => return Ok(Err(why)),
    };
    // The same patch has the same branch, so that asking twice opens one pull request.
    let digest = hex::encode(&Sha256::digest(patch.unified_diff())[..4]);
    let branch = &format!("{KEEP_BRANCHES}{}-{digest}", issue.number.0);
    let (title, body) = keep_pull(stack, issue.number, &origin.by, patch);
    let opening = async {
        writer.create_branch(branch, &id).await?;
        writer.open_pull(&NewPull { branch, base_branch: ctx.default_branch, title, body }).await
    };
    let opened = unless_refused(opening.await)?;
    if let Ok(pull) = opened {
        // The runs of a pull request that a workflow's token opens wait for a person.
        ctx.follow_with(EventKind::PullChanged { pull });
    }
    Ok(opened)
}

async fn undo(
    ctx: &JobContext<'_>,
    issues: &dyn Issues,
    issue: &Issue,
    origin: &Origin,
    request: &ApplyRequest<'_>,
) -> anyhow::Result<Answer> {
    let mut queue = ApplyQueue::new(ctx.fetch_default_branch(&[]).await?);
    if let Some(refusal) = settings_refusal(&queue.main) {
        return Ok(refused(refusal));
    }
    // If this job is a second try, catching up takes up the first one's work.
    apply_landed(ctx, &mut queue, MergeFinder::new(ctx), Vec::new()).await?;
    queue.take_error()?;
    if !is_answered(ctx.forge, origin).await? {
        let look = match look_again(ctx, issues, &queue.main, issue).await? {
            Ok(look) => look,
            Err(DriftStatus::NotPlanned(why)) => return Ok(refused(Refusal::NotLookedAt { why })),
            Err(DriftStatus::Busy) => {
                return Ok(refused(Refusal::NotLookedAt { why: "it is being applied".to_owned() }));
            }
            Err(DriftStatus::Steady | DriftStatus::Drifted(_) | DriftStatus::DriftedWithoutIssue) => {
                return Ok(refused(Refusal::DriftGone));
            }
        };
        match enqueue(ctx, &queue.main, issue, origin, request, look).await? {
            Ok(store) => queue.add_stores([store]),
            Err(refusal) => return Ok(refused(refusal)),
        }
        process_queue(ctx, &mut queue).await?;
        queue.take_error()?;
    }
    if let Some((_, issue)) = issue_of(ctx, origin).await? {
        _ = look_again(ctx, issues, &queue.main, &issue).await?;
    }
    Ok(None)
}

/// Gives the store that has the new pending apply.
async fn enqueue(
    ctx: &JobContext<'_>,
    main: &DefaultBranch,
    issue: &Issue,
    origin: &Origin,
    request: &ApplyRequest<'_>,
    Look { stack, plan, shown_since }: Look,
) -> anyhow::Result<Result<RecordStore, Refusal>> {
    if let Err(refusal) = named_stacks(request.stacks, &BTreeSet::from([stack.clone()])) {
        return Ok(Err(refusal));
    }
    let index = ctx.index(main, &main.tip, PlanMode::Full).await?;
    let Some(BackendConfig::S3(state)) = index.backend(&stack) else { return Ok(Err(Refusal::LocalState { stack })) };
    let (store, location) = (ctx.record_store(state).await?, plan.location.clone());
    if let Some(hold) = store.status(&location).await?.hold {
        return Ok(Err(Refusal::Held { stack, hold, repo_url: ctx.forge.web_url() }));
    }
    if !landed_applies(ctx.repo, &store, &location).await?.is_empty() {
        return Ok(Err(Refusal::ChangeWaits { stack }));
    }
    let Some(posted_at) = shown_since.filter(|at| at.precedes(origin.comment, origin.at)) else {
        return Ok(Err(Refusal::PlanIsNewer { stack }));
    };
    if !plan.has_changes() {
        return Ok(Err(Refusal::NothingToUndo));
    }
    let readers = affected_stacks(&index, &index, &BTreeSet::from([stack.clone()])).len() - 1;
    if readers > 0 && plan.changed_exports().next().is_some() {
        return Ok(Err(Refusal::ChangesExports { stack }));
    }
    let is_frozen = main.settings.freezes(&location, (ctx.clock)()).any(|period| period.from <= (ctx.clock)());
    let trigger = Trigger::Drift(issue.number);
    let ask = |earlier: Option<PendingApply>| {
        let (author, mut authorization) = asked_so_far(earlier, &plan, posted_at, request);
        authorization.freeze_overriders.extend((is_frozen && request.overrides_freeze).then(|| request.by.clone()));
        Some(PendingApply {
            trigger: trigger.clone(),
            path: stack.clone(),
            location: location.clone(),
            commit: main.tip.clone(),
            before: main.tip.clone(),
            created_at: Timestamp::now(),
            author: Some(author),
            pushers: BTreeSet::new(),
            replace: Vec::new(),
            authorizations: vec![authorization],
            accepted_findings: Vec::new(),
            reply_to: ReplyTo::Command(origin.comment),
            merged_by: None,
            round: 0,
            work: Work::default(),
            state: ApplyState::Queued,
            posted: None,
        })
    };
    store.update_pending_apply(ctx.repo, &trigger, &location, ask).await?;
    Ok(Ok(store))
}

/// Whoever first asks for a plan is its author, and each other person who then asks for it approves it.
fn asked_so_far(
    earlier: Option<PendingApply>,
    plan: &Plan,
    posted_at: PostedAt,
    request: &ApplyRequest<'_>,
) -> (Login, Authorization) {
    let earlier = earlier.and_then(|mut one| one.author.zip(one.authorizations.pop()));
    let is_for_it =
        |(_, one): &(_, Authorization)| one.posted_at == posted_at && uncovered(plan, &[&one.plan]).is_empty();
    let first = || Authorization {
        plan: plan.clone(),
        posted_at,
        is_confirmation: false,
        planned_commit: None,
        appliers: BTreeSet::new(),
        approvers: BTreeSet::new(),
        allow_destroy: false,
        is_released: true,
        freeze_overriders: BTreeSet::new(),
    };
    let (author, mut authorization) = earlier.filter(is_for_it).unwrap_or_else(|| (request.by.clone(), first()));
    authorization.appliers.insert(request.by.clone());
    authorization.approvers.extend(Some(request.by.clone()).filter(|by| *by != author));
    authorization.allow_destroy |= request.allow_destroy;
    (author, authorization)
}
