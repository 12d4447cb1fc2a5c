//! A person's word to go on with what has landed and is waiting, or has failed.

use std::collections::BTreeSet;

use carina_core::plan::{Plan, uncovered};

use super::authority::Rules;
use super::commands::{Answer, ApplyWish, named, refused};
use super::docket::Docket;
use super::landings::Tracer;
use super::turn::{Filed, Turn};
use super::{Confirmation, Origin, Seen};
use crate::forge::{Login, PullRequest, PullState};
use crate::records::{Grant, Obstacle, Reply, Run, Showing, Shown, Subject};
use crate::render::{Notice, Refusal};

impl Turn<'_> {
    pub async fn apply_on_request(
        &self,
        pull: PullRequest,
        origin: &Origin,
        wish: &ApplyWish<'_>,
    ) -> anyhow::Result<Answer> {
        let mut docket = Docket::new(self.trunk(&[]).await?);
        if let Some(refusal) = settings_refusal(&docket) {
            return Ok(refused(refusal));
        }
        if pull.base_branch != self.default_branch {
            return Ok(refused(Refusal::OtherBase { default_branch: self.default_branch.to_owned() }));
        }
        let mut tracer = Tracer::new(self);
        let told = Vec::from_iter(tracer.of_merge(&pull, &docket.trunk).await?);
        if pull.state == PullState::Open && !pull.from_fork {
            // An interrupted early apply may have its records in a bucket that only this branch names.
            docket.add(self.change(pull.clone(), None).await?.shelves);
        }
        self.catch_up(&mut docket, tracer, told).await?;

        let reply = Reply::Command(origin.comment);
        let runs = self.runs(&docket).await?;
        let is_under_way = runs.iter().any(|filed| filed.record.reply == reply);
        let answer = if is_under_way || self.is_answered(origin).await? {
            None
        } else if pull.state == PullState::Open {
            self.grant_early(&mut docket, pull, origin, wish).await?
        } else {
            let is_meant = |run: &Run| run.subject == Subject::Merge(pull.number);
            self.grant(&docket, &runs, &is_meant, wish, Some(origin)).await?
        };
        if answer.is_none() {
            self.work_off(&mut docket).await?;
            docket.close()?;
        }
        Ok(answer)
    }

    /// The button on a direct push's check, or a workflow that was run by hand.
    pub async fn confirmed(&self, confirmation: &Confirmation) -> anyhow::Result<()> {
        let Confirmation { by, seen, stacks, allow_destroy } = confirmation;
        let wish = ApplyWish { by, stacks, allow_destroy: *allow_destroy };
        if let Some(notice) = self.confirm_pushes(seen, &wish).await? {
            self.note_answer(&notice);
        }
        Ok(())
    }

    async fn confirm_pushes(&self, seen: &Seen, wish: &ApplyWish<'_>) -> anyhow::Result<Answer> {
        if !self.forge.may_write(wish.by).await? {
            return Ok(refused(Refusal::NoWriteAccess { who: wish.by.clone() }));
        }
        let mut docket = Docket::new(self.trunk(&[]).await?);
        if let Some(refusal) = settings_refusal(&docket) {
            return Ok(refused(refusal));
        }
        self.catch_up(&mut docket, Tracer::new(self), Vec::new()).await?;
        let runs = self.runs(&docket).await?;
        let mut meant = BTreeSet::new();
        for Filed { record: run, .. } in &runs {
            let Some(outcome) = &run.outcome else { continue };
            let Some(Shown::Check { token }) = &outcome.shown else { continue };
            let was_seen = match seen {
                Seen::Check { commit, offer } => token == offer && run.commit == *commit,
                Seen::Branch { tip } => *token != self.offer_token() && self.git.contains(tip, &outcome.commit).await?,
            };
            meant.extend(was_seen.then(|| (run.subject.clone(), run.location.clone())));
        }
        let is_meant = |run: &Run| meant.contains(&(run.subject.clone(), run.location.clone()));
        let mut answer = self.grant(&docket, &runs, &is_meant, wish, None).await?;
        if answer.is_none() {
            self.work_off(&mut docket).await?;
        } else if meant.is_empty() && self.handled().conclusion.is_some() {
            // Catching up has just applied or offered something, and that is the answer.
            answer = None;
        }
        docket.close().map(|()| answer)
    }

    /// Adds a person's word to the runs that they mean, and makes those due. With no `origin` they saw a check.
    async fn grant(
        &self,
        docket: &Docket,
        runs: &[Filed<Run>],
        is_meant: &(dyn Fn(&Run) -> bool + Sync),
        wish: &ApplyWish<'_>,
        origin: Option<&Origin>,
    ) -> anyhow::Result<Answer> {
        let mut meant: Vec<_> =
            runs.iter().filter(|filed| is_meant(&filed.record) && !filed.record.is_over()).collect();
        if meant.is_empty() {
            return Ok(refused(Refusal::NothingToApply));
        }
        match named(wish.stacks, &meant.iter().map(|filed| filed.record.path.clone()).collect()) {
            Ok(paths) => meant.retain(|filed| paths.is_empty() || paths.contains(&filed.record.path)),
            Err(refusal) => return Ok(refused(refusal)),
        }
        let mut reasons = Vec::new();
        for Filed { record: run, .. } in &meant {
            let rules = Rules::of([&docket.trunk.settings], &run.location);
            let unmet = self.unmet_appliers(&rules, &BTreeSet::from([wish.by.clone()])).await?;
            // Where an applier has already spoken, any writer may add the approval that is missing.
            let unmet = unmet.filter(|_| wish.allow_destroy || !run.lacks_only_approvals());
            reasons.extend(unmet.map(|appliers| Refusal::NotAnApplier { stack: run.path.clone(), appliers }));
        }
        if !reasons.is_empty() {
            return Ok(Some(Notice::Refused { reasons }));
        }
        for Filed { shelf, record } in meant {
            let on_same_stack = runs.iter().map(|filed| &filed.record).filter(|run| run.location == record.location);
            let authors = on_same_stack.flat_map(Run::writers).cloned().collect();
            let confirm = |run: Option<Run>| run.map(|run| confirm(run, wish, origin, &authors));
            shelf.update_run(self.repo, &record.subject, &record.location, confirm).await?;
        }
        Ok(None)
    }
}

fn settings_refusal(docket: &Docket) -> Option<Refusal> {
    let error = docket.trunk.settings_error.clone();
    error.map(|error| Refusal::BadSettings { error }).or(docket.trunk.settings.plan_only.then_some(Refusal::PlanOnly))
}

/// `authors` wrote what waits on the run's stack. An offer has all of that in it, so none of them approves one.
fn confirm(mut run: Run, wish: &ApplyWish<'_>, origin: Option<&Origin>, authors: &BTreeSet<Login>) -> Run {
    let was_seen = |showing: &Showing| origin.is_none_or(|origin| showing.precedes(origin.comment, origin.at));
    // If nobody knows who pushed, it may have been whoever confirms first.
    run.author.get_or_insert_with(|| wish.by.clone());
    let is_author = run.writers().any(|writer| writer == wish.by);
    let offer = run.outcome.as_ref().and_then(|outcome| outcome.offer.clone());
    let offered_at = run.outcome.as_ref().and_then(|outcome| match outcome.shown.as_ref()? {
        Shown::Comment(showing) => Some(*showing).filter(was_seen),
        Shown::Check { .. } => Some(Showing::default()),
    });
    let covers = |grant: &Grant, offer: &Plan| uncovered(offer, &[&grant.plan]).is_empty();
    // A grant may fit the offer and yet not have counted, since something else filled in its Unknowns.
    let mut obstacles = run.outcome.iter().flat_map(|outcome| &outcome.obstacles);
    let differs = obstacles.any(|obstacle| matches!(obstacle, Obstacle::Differs(_)));
    if let Some((offer, showing)) = offer.as_ref().zip(offered_at)
        && (differs || !run.grants.iter().any(|grant| covers(grant, offer)))
    {
        let (appliers, approvers) = Default::default();
        run.grants.push(Grant {
            plan: offer.clone(),
            showing,
            is_offer: true,
            offered_for: run.outcome.as_ref().map(|outcome| outcome.commit.clone()),
            appliers,
            approvers,
            allow_destroy: false,
        });
    }
    for grant in run.grants.iter_mut().filter(|grant| was_seen(&grant.showing)) {
        grant.appliers.insert(wish.by.clone());
        if !(is_author || grant.is_offer && authors.contains(wish.by)) {
            grant.approvers.insert(wish.by.clone());
        }
        grant.allow_destroy |= wish.allow_destroy && offer.as_ref().is_none_or(|offer| covers(grant, offer));
    }
    let reply = origin.map_or_else(|| run.reply.clone(), |origin| Reply::Command(origin.comment));
    run.make_due(reply);
    run
}
