//! A pull request with what it would be merged into, and whether it may be planned with credentials.
//!
//! A plan runs the pull request's files against AWS. So one from a fork, or from someone without write access, gets only
//! a preview until a writer vouches for its head with `/carina plan`.

use std::collections::BTreeMap;
use std::sync::Arc;

use carina_core::plan::ReplaceRequest;

use super::PlanRequest;
use super::unchanged::was_planned_in_full;
use crate::engine::PlanMode;
use crate::forge::{Comment, ForgeError, PullRequest};
use crate::markers::{Content, PlanStamp};
use crate::records::{Located, PullPlans, RecordLocation, RecordStore};
use crate::render::Refusal;
use crate::repo::{ObjectId, Settings, StackIndex, StackPath};
use crate::workflow::checks::unless_read_only;
use crate::workflow::context::{DefaultBranch, JobContext, NoHead};
use crate::workflow::recorded::{RecordedPlans, UnreadablePlans};

/// Begins the name of each branch that `/carina keep` makes.
pub(in crate::workflow) const KEEP_BRANCHES: &str = "carina/keep-";

/// The stacks to plan even if nothing in them changed, each with what to replace there.
pub(in crate::workflow) type RequestedStacks = BTreeMap<StackPath, Vec<ReplaceRequest>>;

pub(in crate::workflow) struct PullContext {
    pub pull: PullRequest,
    pub main: DefaultBranch,
    pub base_tip: ObjectId,
    pub mode: PlanMode,
    pub base: Arc<StackIndex>,
    /// The head merged into the base, if it can be.
    pub head: Result<Arc<StackIndex>, NoHead>,
    /// Empty if nothing is recorded, as for a preview.
    pub stores: Vec<RecordStore>,
    pub plans: Vec<Located<PullPlans>>,
    pub unreadable: Vec<UnreadablePlans>,
    pub out_of_reach: BTreeMap<RecordLocation, anyhow::Error>,
}

impl PullContext {
    pub async fn load(ctx: &JobContext<'_>, pull: PullRequest, request: Option<&PlanRequest>) -> anyhow::Result<Self> {
        let main = ctx.fetch_default_branch(&[&pull.head]).await?;
        Self::load_onto(ctx, main, pull, request).await
    }

    /// For an automatic plan.
    pub(super) async fn load_again(ctx: &JobContext<'_>, pull: PullRequest) -> anyhow::Result<Self> {
        let main = ctx.fetch_default_branch(&[&pull.head]).await?;
        let vouched_for = ctx.has_credentials && was_planned_in_full(ctx, &main, &pull).await;
        Self::load_onto(ctx, main, pull, Some(&PlanRequest { vouched_for, ..PlanRequest::default() })).await
    }

    async fn load_onto(
        ctx: &JobContext<'_>,
        main: DefaultBranch,
        pull: PullRequest,
        request: Option<&PlanRequest>,
    ) -> anyhow::Result<Self> {
        let is_for_main = pull.base_branch == ctx.default_branch;
        let base_tip = if is_for_main { main.tip.clone() } else { ctx.fetch(&pull.base_branch, &[]).await? };
        let is_vouched_for = request.is_some_and(|request| request.vouched_for);
        let may_reach_aws = ctx.has_credentials
            && (is_vouched_for
                || is_trusted(ctx, &pull, &main.settings).await?
                || shows_full_plan(&ctx.forge.comments(pull.number).await?, &pull));
        let mode = if may_reach_aws { PlanMode::Full } else { PlanMode::Offline };
        let base = ctx.index(&main, &base_tip, mode).await?;
        let head = ctx.index_merged(&main, &base_tip, &pull.head, mode).await?;
        let mut stores = Vec::new();
        if may_reach_aws && !main.settings.plan_only {
            stores = ctx.record_stores(&[&base, head.as_ref().unwrap_or(&base)]).await;
        }
        let RecordedPlans { plans, unreadable, out_of_reach } =
            RecordedPlans::read(ctx.repo, &stores, pull.number, [head.as_ref().unwrap_or(&base), &base]).await;
        Ok(Self { pull, main, base_tip, mode, base, head, stores, plans, unreadable, out_of_reach })
    }

    /// Those that were asked for earlier, or may have been since their record cannot be read, and those of `request`.
    pub fn requested_stacks(&self, request: Option<&PlanRequest>) -> RequestedStacks {
        let mut stacks = requested_stacks(&self.plans, self.head.as_ref().unwrap_or(&self.base));
        stacks.extend(self.unreadable.iter().map(|one| (one.path.clone(), Vec::new())));
        stacks.extend(request.iter().flat_map(|request| request.stacks.clone()));
        stacks
    }

    /// The head, or why a command that needs it is refused.
    pub fn head_or_refusal(&self) -> Result<&Arc<StackIndex>, Refusal> {
        self.head.as_ref().map_err(|cause| match cause {
            NoHead::Conflict(_) => Refusal::Conflict,
            NoHead::CutShort(_) => Refusal::TooLarge,
        })
    }

    /// What is made without credentials never takes the place of the same commit's full plan.
    pub(super) fn yields_to(&self, comments: &[Comment]) -> bool {
        self.mode == PlanMode::Offline && shows_full_plan(comments, &self.pull)
    }
}

/// Whether every commit of the pull request is planned with credentials.
async fn is_trusted(ctx: &JobContext<'_>, pull: &PullRequest, settings: &Settings) -> Result<bool, ForgeError> {
    if settings.trusts(&pull.author) {
        return Ok(true);
    }
    // A writer has asked for it, and the bot has no write access that GitHub would tell of.
    if !pull.from_fork && pull.head_branch.starts_with(KEEP_BRANCHES) && ctx.forge.is_us(&pull.author).await? {
        return Ok(true);
    }
    Ok(!pull.from_fork && unless_read_only(ctx.runtime, ctx.forge.may_write(&pull.author).await)? == Some(true))
}

/// Only a writer could have caused that comment, or edited it to say so.
pub(super) fn shows_full_plan(comments: &[Comment], pull: &PullRequest) -> bool {
    PlanStamp::among(comments)
        .is_some_and(|stamp| stamp.head == pull.head && matches!(stamp.content, Content::Plan { .. }))
}

/// By where each stack is in `index`, since its directory may have moved.
pub(in crate::workflow) fn requested_stacks(plans: &[Located<PullPlans>], index: &StackIndex) -> RequestedStacks {
    let mut stacks = RequestedStacks::new();
    for Located { record, .. } in plans.iter().filter(|one| one.record.requested) {
        let paths = index.stacks.keys().filter(|path| index.location(path).as_ref() == Some(&record.location));
        stacks.extend(paths.map(|path| (path.clone(), record.replace.clone())));
    }
    stacks
}
