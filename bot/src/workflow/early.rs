//! `/carina apply` on an open pull request.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::applying::Errand;
use super::authority::Rules;
use super::backlog::disinterested;
use super::commands::{Answer, ApplyWish, named, refused};
use super::docket::Docket;
use super::planning::Change;
use super::proposals::Opinions;
use super::pushers::Pushers;
use super::turn::{Filed, Turn};
use super::{Origin, gate};
use crate::forge::{Login, PullNumber, PullRequest, PullState, Stance};
use crate::records::{Grant, Outcome, Posting, Proposal, Reply, Run, Subject, Work};
use crate::render::{Notice, Refusal};
use crate::repo::{Target, affected};
use crate::review::Access;

/// A command, with all that it is judged by.
struct Case<'a> {
    change: &'a Change,
    origin: &'a Origin,
    wish: &'a ApplyWish<'a>,
    opinions: Opinions,
    pushers: BTreeSet<Login>,
}

impl Turn<'_> {
    /// Files a run for each stack, or else names all that is missing and files none.
    pub async fn grant_early(
        &self,
        docket: &mut Docket,
        pull: PullRequest,
        origin: &Origin,
        wish: &ApplyWish<'_>,
    ) -> anyhow::Result<Answer> {
        if !docket.trunk.settings.apply_before_merge {
            return Ok(refused(Refusal::OnlyAfterMerge));
        }
        if pull.from_fork {
            return Ok(refused(Refusal::Fork));
        }
        let (comments, verdicts) =
            tokio::try_join!(self.forge.comments(pull.number), self.forge.verdicts(pull.number))?;
        let mut opinions = self.opinions(&pull, &verdicts).await?;
        let mut change = self.change(pull, None).await?;
        let Pushers { known: pushers, are_all } = self.pushers(&change.pull, &change.base_tip).await?;
        opinions.drop_approvals_of(&pushers);
        // Branch protection does not bind an early apply, so it always takes two people.
        opinions.drop_approvals_of(&BTreeSet::from([wish.by.clone()]));
        change.proposals.iter_mut().for_each(|filed| filed.record.find_posted(&comments));
        let Ok(head) = &change.head else { return Ok(refused(Refusal::Conflict)) };
        let targets = affected(&change.base, head, &change.wishes(None).into_keys().collect());
        let chosen = match named(wish.stacks, &targets.iter().map(|target| target.path.clone()).collect()) {
            Ok(paths) => paths,
            Err(refusal) => return Ok(refused(refusal)),
        };

        let mut reasons = Vec::from_iter(change.pull.draft.then_some(Refusal::Draft));
        reasons.extend((!are_all).then_some(Refusal::PushersUnknown));
        let objectors = opinions.with(Stance::RequestsChanges);
        reasons.extend(objectors.map(|verdict| Refusal::ChangesRequested { by: verdict.by.clone() }));
        let case = Case { change: &change, origin, wish, opinions, pushers };
        let (mut runs, mut left_out) = (Vec::new(), BTreeSet::new());
        for target in &targets {
            let stack = target.path.clone();
            let is_local = matches!(target.location, Some(carina_core::backend::StateLocation::Local { .. }));
            match case.shown(target) {
                _ if is_local => reasons.extend(chosen.contains(&stack).then_some(Refusal::LocalState { stack })),
                Some((_, posting)) if !posting.plan.has_changes() => {}
                _ if !chosen.is_empty() && !chosen.contains(&stack) => drop(left_out.insert(stack)),
                None => reasons.push(Refusal::NotPlanned { stack }),
                Some((proposal, posting)) => {
                    let firsts = target.after.iter().filter(|first| left_out.contains(*first));
                    reasons
                        .extend(firsts.map(|first| Refusal::GoesSecond { stack: stack.clone(), first: first.clone() }));
                    reasons.extend(self.objections(&case, target, proposal, posting).await?);
                    runs.push(Filed { shelf: proposal.shelf.clone(), record: case.run(&proposal.record, posting) });
                }
            }
        }
        if reasons.is_empty() && runs.is_empty() {
            reasons.push(Refusal::NothingToApply);
        }
        if !reasons.is_empty() {
            return Ok(Some(Notice::Refused { reasons }));
        }
        for Filed { shelf, record: run } in runs {
            // From now on the stack is planned even if a push takes the change back, which must then be undone.
            let keep = |proposal: Option<Proposal>| {
                let mut proposal = Proposal { requested: true, ..proposal? };
                proposal.find_posted(&comments);
                proposal.accept_approved(&case.opinions);
                Some(proposal)
            };
            shelf.update_proposal(self.repo, change.pull.number, &run.location, keep).await?;
            shelf.update_run(self.repo, &run.subject, &run.location, |_| Some(run.clone())).await?;
            docket.add([shelf]);
        }
        Ok(None)
    }

    async fn objections(
        &self,
        case: &Case<'_>,
        target: &Target,
        proposal: &Filed<Proposal>,
        posting: &Posting,
    ) -> anyhow::Result<Vec<Refusal>> {
        let stack = || target.path.clone();
        if !posting.showing.precedes(case.origin.comment, case.origin.at) {
            return Ok(vec![Refusal::PlanIsNewer { stack: stack() }]);
        }
        let settings = std::slice::from_ref(&case.change.trunk.settings);
        let rules = Rules::of(settings, &proposal.record.location);
        let mut found = Vec::new();
        if let Some(appliers) = self.unmet_appliers(&rules, &BTreeSet::from([case.wish.by.clone()])).await? {
            found.push(Refusal::NotAnApplier { stack: stack(), appliers });
        }
        let approvers = case.opinions.approvers_of(posting);
        let backlog = self.backlog(&proposal.shelf, &proposal.record.location).await?;
        let approvals = disinterested(&approvers, &backlog, &rules).len();
        if let missing @ 1.. = rules.approvals.max(1).saturating_sub(approvals) {
            let outdated = case.opinions.with(Stance::Approves).count() > approvers.len();
            found.push(Refusal::NeedsApprovals { stack: stack(), missing, outdated });
        }
        if !case.wish.allow_destroy && !gate::losses(&posting.plan, target.deleted, settings).is_empty() {
            found.push(Refusal::NeedsAllowDestroy { stack: stack() });
        }
        let hold = proposal.shelf.ledger(&proposal.record.location).await?.hold;
        if let Some(hold) = hold.filter(|hold| !hold.is_by(self.repo, case.change.pull.number)) {
            found.push(Refusal::Held { stack: stack(), hold, repo_url: self.forge.web_url() });
        }
        Ok(found)
    }

    /// The errands of each pull request. A run is dropped if its pull request has changed since the command.
    pub async fn early_errands(&self, docket: &Docket, runs: Vec<Filed<Run>>) -> anyhow::Result<Vec<Vec<Errand>>> {
        let trunk = &docket.trunk;
        let mut by_pull: BTreeMap<PullNumber, Vec<Filed<Run>>> = BTreeMap::new();
        for filed in runs {
            if let Some(pull) = filed.record.subject.pull() {
                by_pull.entry(pull).or_default().push(filed);
            }
        }
        let mut all = Vec::new();
        for (number, runs) in by_pull {
            let pull = self.forge.pull_request(number).await?;
            let base = self.survey(trunk, &trunk.tip, Access::Full).await?;
            let is_meant = |run: &Run| {
                pull.state == PullState::Open && pull.base_branch == self.default_branch && pull.head == run.commit
            };
            let mut head = None;
            if runs.iter().any(|filed| is_meant(&filed.record)) && self.can_get(&pull.head).await {
                head = self.survey_merged(trunk, &trunk.tip, &pull.head, Access::Full).await?.ok();
            }
            let paths = runs.iter().map(|filed| filed.record.path.clone()).collect();
            let targets = head.as_ref().map(|head| affected(&base, head, &paths)).unwrap_or_default();
            let mut errands = Vec::new();
            for Filed { shelf, record: run } in runs {
                let target = targets.iter().find(|target| target.location.as_ref() == Some(&run.location));
                let Some((target, head)) = target.zip(head.as_ref()).filter(|_| is_meant(&run)) else {
                    let gone = Outcome::gone(run.commit.clone());
                    self.conclude_runs(&shelf, &[run], Some(&gone), &Work::default()).await?;
                    continue;
                };
                errands.push(Errand {
                    target: target.clone(),
                    location: run.location.clone(),
                    survey: if target.deleted { base.clone() } else { head.clone() },
                    commit: pull.head.clone(),
                    shelf,
                    runs: vec![run],
                    settings: vec![trunk.settings.clone()],
                    unknown_upstream: None,
                });
            }
            errands.sort_by_key(|errand| errand.target.wave);
            all.push(errands);
        }
        Ok(all)
    }
}

impl<'a> Case<'a> {
    /// The plan of the newest commit, as the comment shows it.
    fn shown(&self, target: &Target) -> Option<(&'a Filed<Proposal>, &'a Posting)> {
        let proposals = &self.change.proposals;
        let proposal = proposals.iter().find(|filed| Some(&filed.record.location) == target.location.as_ref())?;
        let posting = proposal.record.current()?;
        (posting.posted && posting.is_for(&self.change.pull.head)).then_some((proposal, posting))
    }

    fn run(&self, proposal: &Proposal, posting: &Posting) -> Run {
        let pull = &self.change.pull;
        Run {
            subject: Subject::Early(pull.number),
            path: proposal.path.clone(),
            location: proposal.location.clone(),
            commit: pull.head.clone(),
            before: self.change.trunk.tip.clone(),
            created_at: Timestamp::now(),
            author: Some(pull.author.clone()),
            pushers: self.pushers.clone(),
            replace: proposal.replace.clone(),
            grants: vec![Grant {
                plan: posting.plan.clone(),
                showing: posting.showing,
                is_offer: false,
                offered_for: None,
                appliers: BTreeSet::from([self.wish.by.clone()]),
                approvers: self.opinions.approvers_of(posting),
                allow_destroy: self.wish.allow_destroy,
            }],
            reply: Reply::Command(self.origin.comment),
            work: Work::default(),
            outcome: None,
            reported: false,
        }
    }
}
