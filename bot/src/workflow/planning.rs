//! Plans a pull request, and brings its comment and its check up to date.

use std::collections::BTreeMap;
use std::sync::Arc;

use carina_core::plan::ReplaceRequest;

use super::posting::PLAN_CHECK;
use super::recording::Planned;
use super::turn::{Filed, Trunk, Turn};
use super::{CheckSubject, Happening, Interrupted};
use crate::forge::{CheckReport, Comment, Conclusion, ForgeError, PullNumber, PullRequest, PullState};
use crate::records::{Proposal, Shelf};
use crate::render::{CommentKey, Content, Notice, PlanPage, PlanStamp, Prospect, Size, plan_check};
use crate::repo::{ObjectId, StackPath, Survey, affected};
use crate::review::{Access, Comparison};

/// What a person asked of a plan.
#[derive(Default)]
pub(super) struct Request {
    /// The stacks to plan even if nothing in them changed, each with what to replace there.
    pub stacks: BTreeMap<StackPath, Vec<ReplaceRequest>>,
    /// A writer vouches for this head, so it is planned with credentials whoever wrote it.
    pub vouched_for: bool,
    /// There is to be a comment even if no stack is affected.
    pub always_comments: bool,
}

/// How planning a pull request ended.
pub(super) enum Posted {
    /// With the comment's address.
    Comment(Option<String>),
    Nothing,
    Superseded,
}

/// A pull request with what it would be merged into.
pub(super) struct Change {
    pub pull: PullRequest,
    pub trunk: Trunk,
    pub base_tip: ObjectId,
    pub access: Access,
    pub base: Arc<Survey>,
    /// The head merged into the base, or else the paths in conflict.
    pub head: Result<Arc<Survey>, Vec<String>>,
    /// Empty if nothing is recorded, as for a preview.
    pub shelves: Vec<Shelf>,
    pub proposals: Vec<Filed<Proposal>>,
}

impl Turn<'_> {
    pub async fn pull_changed(&self, number: PullNumber) -> anyhow::Result<()> {
        let pull = self.forge.pull_request(number).await?;
        if pull.state == PullState::Open {
            self.plan(pull, None).await?;
        }
        Ok(())
    }

    /// With no `request`, this is either the plan of a push or an automatic one.
    pub async fn plan(&self, pull: PullRequest, request: Option<&Request>) -> anyhow::Result<Posted> {
        let (head, subject) = (pull.head.clone(), CheckSubject::Pull(pull.number));
        let keeps_check = !self.has_credentials && self.has_full_plan(&pull).await?;
        let check = async { if keeps_check { Ok(None) } else { self.start_check(PLAN_CHECK, &head, &subject).await } };
        let (check, change) = tokio::join!(check, self.change(pull, request));
        let check = check?;
        let ended = match change {
            Ok(change) => self.plan_change(change, request).await,
            Err(error) => Err(error),
        };
        let (report, posted) = match ended {
            Ok((report, posted)) => (Ok(report), posted),
            Err(error) => (Err(error), Posted::Nothing),
        };
        self.settle_check(check, report).await?;
        Ok(posted)
    }

    pub async fn change(&self, pull: PullRequest, request: Option<&Request>) -> anyhow::Result<Change> {
        let trunk = self.trunk(&[&pull.head]).await?;
        let is_for_trunk = pull.base_branch == self.default_branch;
        let base_tip = if is_for_trunk { trunk.tip.clone() } else { self.fetch(&pull.base_branch, &[]).await? };
        let is_vouched_for = request.is_some_and(|request| request.vouched_for);
        let may_reach_aws = self.has_credentials
            && (is_vouched_for || self.trusts(&pull, &trunk).await? || self.has_full_plan(&pull).await?);
        let access = if may_reach_aws { Access::Full } else { Access::Offline };
        let (base, head) = tokio::try_join!(
            self.survey(&trunk, &base_tip, access),
            self.survey_merged(&trunk, &base_tip, &pull.head, access)
        )?;
        let mut shelves = Vec::new();
        if may_reach_aws && !trunk.settings.plan_only {
            shelves = self.shelves(&[&base, head.as_ref().unwrap_or(&base)]).await?;
        }
        let proposals = self.proposals(&shelves, pull.number).await;
        Ok(Change { pull, trunk, base_tip, access, base, head, shelves, proposals })
    }

    /// Whether every commit of the pull request is planned with credentials.
    pub async fn trusts(&self, pull: &PullRequest, trunk: &Trunk) -> Result<bool, ForgeError> {
        if trunk.settings.trusts(&pull.author) {
            return Ok(true);
        }
        Ok(!pull.from_fork && self.unless_read_only(self.forge.may_write(&pull.author).await)? == Some(true))
    }

    async fn has_full_plan(&self, pull: &PullRequest) -> Result<bool, ForgeError> {
        Ok(shows_full_plan(&self.forge.comments(pull.number).await?, pull))
    }

    async fn plan_change(&self, change: Change, request: Option<&Request>) -> anyhow::Result<(CheckReport, Posted)> {
        let head = match &change.head {
            Ok(head) => head,
            Err(files) => {
                let notice = Notice::Conflict { base_branch: change.pull.base_branch.clone(), files: files.clone() };
                return self.tell_no_plan(&change, &notice).await;
            }
        };
        let states = self.stranded_by(&change, head).await?;
        if !states.is_empty() {
            return self.tell_no_plan(&change, &Notice::Stranded { states }).await;
        }
        let wishes = change.wishes(request);
        let targets = affected(&change.base, head, &wishes.keys().cloned().collect());
        let (engine, settings, access) = (self.engine, &change.trunk.settings, change.access);
        let comparison = Comparison { engine, settings, access, base: &change.base, head, replace: &wishes };
        let review = tokio::select! {
            biased;
            () = self.shutdown.cancelled() => return Err(Interrupted.into()),
            () = self.superseded.cancelled(), if request.is_none() => return Ok(superseded()),
            review = comparison.review(&targets) => review,
        };
        let Some(comments) = self.comments_if_current(&change.pull).await? else { return Ok(superseded()) };

        let revisions = self.revisions(&change.pull.head, &change.base_tip, &change.pull.base_branch);
        let mut page = PlanPage::new(&review, Some(revisions), self.prospect(&change));
        let planned = Planned { change: &change, head, request, comments: &comments };
        let recorded = self.record(&planned, &mut page).await?;

        let mut posted = Posted::Nothing;
        let has_comment = comments.iter().any(|comment| CommentKey::Plan.marks(comment));
        let has_news = !targets.is_empty() || page.has_failed() || !review.idle_rules.is_empty();
        let is_due = has_news || has_comment || request.is_some_and(|r| r.always_comments);
        if is_due && !change.yields_to(&comments) {
            let body = page.comment(&stamp(&page, &change.pull, &comments), Size::Comment);
            let put = self.put_comment(change.pull.number, &comments, &CommentKey::Plan, &body).await;
            if let Some(comment) = self.unless_read_only(put)? {
                posted = Posted::Comment(comment.url.clone());
                self.note_posted(&recorded, comment).await;
                self.yield_to_newer_head(&change.pull).await?;
            }
        }
        let (report, summary) = (plan_check(&page), page.body(Size::StepSummary));
        let mut handled = self.handled();
        handled.summary.push_str(&summary);
        handled.review = Some(review);
        Ok((report, posted))
    }

    fn prospect(&self, change: &Change) -> Prospect {
        match change.access {
            Access::Offline => Prospect::Preview,
            Access::Full if change.pull.base_branch != self.default_branch => {
                Prospect::OtherBase { default_branch: self.default_branch.to_owned() }
            }
            Access::Full if change.trunk.settings.plan_only => Prospect::PlanOnly,
            Access::Full => Prospect::MergeApplies,
        }
    }

    /// Fails the check, and voids the earlier plans.
    async fn tell_no_plan(&self, change: &Change, notice: &Notice) -> anyhow::Result<(CheckReport, Posted)> {
        let pull = &change.pull;
        let Some(comments) = self.comments_if_current(pull).await? else { return Ok(superseded()) };
        self.void_proposals(change, Some(&pull.head)).await?;
        self.handled().summary.push_str(&notice.body());
        let has_comment = comments.iter().any(|comment| CommentKey::Plan.marks(comment));
        if change.yields_to(&comments) || (!has_comment && !self.touches_a_stack(change).await?) {
            return Ok((notice.check(Conclusion::Failure), Posted::Nothing));
        }
        let put = self.put_comment(pull.number, &comments, &CommentKey::Plan, &notice.plan_comment(&pull.head)).await;
        let posted = self.unless_read_only(put)?.map_or(Posted::Nothing, |comment| Posted::Comment(comment.url));
        Ok((notice.check(Conclusion::Failure), posted))
    }

    /// For a branch that cannot be merged: judged from where it left its base.
    async fn touches_a_stack(&self, change: &Change) -> anyhow::Result<bool> {
        let Some(start) = self.git.branch_point(&change.base_tip, &change.pull.head).await? else { return Ok(true) };
        let before = self.survey(&change.trunk, &start, change.access).await?;
        let after = self.survey(&change.trunk, &change.pull.head, change.access).await?;
        Ok(!affected(&before, &after, &Default::default()).is_empty())
    }

    /// `None` if the pull request is no longer the one that was planned.
    async fn comments_if_current(&self, pull: &PullRequest) -> Result<Option<Vec<Comment>>, ForgeError> {
        let (now, comments) = tokio::try_join!(self.forge.pull_request(pull.number), self.forge.comments(pull.number))?;
        Ok((now.state == PullState::Open && has_same_ends(&now, pull)).then_some(comments))
    }

    /// A newer head's plan may have been posted just before ours, and must be put back.
    async fn yield_to_newer_head(&self, pull: &PullRequest) -> Result<(), ForgeError> {
        if !has_same_ends(&self.forge.pull_request(pull.number).await?, pull) {
            self.follow_with(Happening::PullChanged { pull: pull.number });
        }
        Ok(())
    }
}

impl Change {
    /// The stacks that are planned on request, now or earlier, each with what to replace there.
    pub fn wishes(&self, request: Option<&Request>) -> BTreeMap<StackPath, Vec<ReplaceRequest>> {
        let mut wishes = standing_wishes(&self.proposals, self.head.as_ref().unwrap_or(&self.base));
        wishes.extend(request.iter().flat_map(|request| request.stacks.clone()));
        wishes
    }

    /// What is made without credentials never takes the place of the same commit's full plan.
    fn yields_to(&self, comments: &[Comment]) -> bool {
        self.access == Access::Offline && shows_full_plan(comments, &self.pull)
    }
}

/// Only a writer could have caused that comment, or edited it to say so.
fn shows_full_plan(comments: &[Comment], pull: &PullRequest) -> bool {
    PlanStamp::among(comments)
        .is_some_and(|stamp| stamp.head == pull.head && matches!(stamp.content, Content::Plan { .. }))
}

/// By where each stack is in `survey`, since its directory may have moved.
pub(super) fn standing_wishes(
    proposals: &[Filed<Proposal>],
    survey: &Survey,
) -> BTreeMap<StackPath, Vec<ReplaceRequest>> {
    let mut wishes = BTreeMap::new();
    for Filed { record, .. } in proposals.iter().filter(|filed| filed.record.requested) {
        let paths = survey.stacks.keys().filter(|path| survey.location(path).as_ref() == Some(&record.location));
        wishes.extend(paths.map(|path| (path.clone(), record.replace.clone())));
    }
    wishes
}

fn has_same_ends(one: &PullRequest, other: &PullRequest) -> bool {
    one.head == other.head && one.base_branch == other.base_branch
}

fn superseded() -> (CheckReport, Posted) {
    (Notice::Superseded.check(Conclusion::Cancelled), Posted::Superseded)
}

/// A preview keeps the point in the conversation at which its head was first shown.
fn stamp(page: &PlanPage<'_>, pull: &PullRequest, comments: &[Comment]) -> PlanStamp {
    let last_comment = match PlanStamp::among(comments) {
        Some(PlanStamp { head, content: Content::Preview { last_comment } }) if head == pull.head => last_comment,
        _ => comments.iter().map(|comment| comment.id).max(),
    };
    page.stamp(&pull.head, last_comment)
}
