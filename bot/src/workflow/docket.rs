//! Turns what has landed into runs: one record for each stack, kept until that stack is fully applied.

use std::collections::{BTreeMap, BTreeSet};

use carina_lang::S3Config;
use jiff::Timestamp;

use super::landings::{Landing, Source, Tracer};
use super::planning::standing_wishes;
use super::proposals::Opinions;
use super::pushers::Pushers;
use super::turn::{Filed, Trunk, Turn, location_of, state_of};
use crate::forge::{Login, Merge, PullRequest};
use crate::records::{Cursor, Grant, Proposal, Reply, Run, Shelf, ShelfId, Work};
use crate::render::CommentKey;
use crate::repo::{ObjectId, Settings, StackPath, Survey, affected};
use crate::review::Access;

/// The default branch, and the shelves on which its runs are.
pub(super) struct Docket {
    pub trunk: Trunk,
    shelves: BTreeMap<ShelfId, Shelf>,
    /// The shelves that could not be read or written. What follows their stacks waits.
    pub out_of_reach: BTreeSet<ShelfId>,
    /// The first failure that did not stop the rest of the work. The job ends with it.
    pub trouble: Option<anyhow::Error>,
}

impl Docket {
    pub fn new(trunk: Trunk) -> Self {
        Self { trunk, shelves: BTreeMap::new(), out_of_reach: BTreeSet::new(), trouble: None }
    }

    pub fn add(&mut self, shelves: impl IntoIterator<Item = Shelf>) {
        self.shelves.extend(shelves.into_iter().map(|shelf| (shelf.id().clone(), shelf)));
    }

    pub fn reachable(&self) -> Vec<Shelf> {
        self.shelves.values().filter(|shelf| !self.out_of_reach.contains(shelf.id())).cloned().collect()
    }

    pub fn note(&mut self, trouble: anyhow::Error) {
        tracing::warn!("{trouble:#}");
        self.trouble.get_or_insert(trouble);
    }

    pub fn close(self) -> anyhow::Result<()> {
        self.trouble.map_or(Ok(()), Err)
    }
}

/// What a merged pull request's reviewers saw and said.
#[derive(Default)]
struct Reviewed {
    proposals: Vec<Filed<Proposal>>,
    opinions: Opinions,
    pushers: BTreeSet<Login>,
}

impl Turn<'_> {
    /// Registers `told`, which an event names, and all that has landed since the branch was last looked at.
    pub async fn register(
        &self,
        docket: &mut Docket,
        tracer: &mut Tracer<'_>,
        told: Vec<Landing>,
    ) -> anyhow::Result<()> {
        let cursors = loop {
            self.find_shelves(docket, &told).await?;
            let cursors = self.cursors(docket).await;
            let mut is_behind = false;
            for cursor in cursors.values().flatten().collect::<BTreeSet<_>>() {
                is_behind |= !self.git.contains(&docket.trunk.tip, cursor).await?;
            }
            if !is_behind || self.is_still_tip(&docket.trunk).await? {
                break cursors;
            }
            docket.trunk = self.trunk(&[]).await?;
        };
        let tip = docket.trunk.tip.clone();
        let mut oldest = None;
        for cursor in cursors.values().flatten().collect::<BTreeSet<_>>() {
            if self.can_get(cursor).await && self.git.contains(oldest.unwrap_or(cursor), cursor).await? {
                oldest = Some(cursor);
            }
        }
        // With no cursor this is the bot's first look, and what landed before it is left alone.
        let start = oldest.or(told.first().map(|landing| &landing.advance.before)).unwrap_or(&tip);
        let mut landings = tracer.between(start, &tip).await?;
        landings.retain(|found| told.iter().all(|landing| landing.subject() != found.subject()));
        for landing in landings.iter().chain(&told) {
            self.register_landing(docket, landing).await?;
        }

        for shelf in docket.reachable() {
            let read = cursors.get(shelf.id()).cloned().flatten();
            if read.as_ref() == Some(&tip) {
                continue;
            }
            // If another job has moved it meanwhile, it may be further on.
            let advance = |now: Option<Cursor>| {
                now.filter(|now| Some(&now.commit) != read.as_ref()).unwrap_or(Cursor { commit: tip.clone() })
            };
            if let Err(error) = shelf.update_cursor(self.repo, advance).await {
                tracing::warn!("{:#}", anyhow::Error::from(error));
            }
        }
        Ok(())
    }

    /// A bucket whose last stack has just been deleted is named only by the commit before.
    async fn find_shelves(&self, docket: &mut Docket, told: &[Landing]) -> anyhow::Result<()> {
        let last_step = self.git.line(None, &docket.trunk.tip, 1).await?;
        let steps = last_step.iter().chain(told.iter().map(|landing| &landing.advance));
        let commits: BTreeSet<_> = steps.map(|step| step.before.clone()).chain([docket.trunk.tip.clone()]).collect();
        for commit in commits {
            let survey = self.survey(&docket.trunk, &commit, Access::Full).await?;
            docket.add(self.shelves(&[&survey]).await?);
        }
        Ok(())
    }

    /// One bucket that is out of reach must not hold up the stacks of the others.
    async fn cursors(&self, docket: &mut Docket) -> BTreeMap<ShelfId, Option<ObjectId>> {
        let mut cursors = BTreeMap::new();
        for shelf in docket.reachable() {
            match shelf.cursor(self.repo).await {
                Ok(cursor) => drop(cursors.insert(shelf.id().clone(), cursor.map(|cursor| cursor.commit))),
                Err(error) => {
                    tracing::warn!("{:#}", anyhow::Error::from(error));
                    docket.out_of_reach.insert(shelf.id().clone());
                }
            }
        }
        cursors
    }

    async fn register_landing(&self, docket: &mut Docket, landing: &Landing) -> anyhow::Result<()> {
        let base = self.survey(&docket.trunk, &landing.advance.before, Access::Full).await?;
        let head = self.survey(&docket.trunk, &landing.advance.after, Access::Full).await?;
        if Settings::read(&*head.tree).is_ok_and(|settings| settings.plan_only) {
            return Ok(());
        }
        docket.add(self.shelves(&[&base, &head]).await?);
        let reviewed = match &landing.source {
            Source::Merge(pull, _) => self.reviewed(pull, &landing.advance.before, &docket.reachable()).await?,
            Source::Push(_) => Reviewed::default(),
        };
        let mut is_complete = true;
        for target in affected(&base, &head, &standing_wishes(&reviewed.proposals, &head).into_keys().collect()) {
            let Some(state) = state_of(&target, &base, &head) else { continue };
            let Ok(records) = self.engine.policy.records(self.repo, &location_of(state)) else { continue };
            let filed = if docket.out_of_reach.contains(&records.shelf_id(state)) {
                Err(anyhow::anyhow!("the records of {} cannot be reached", location_of(state)))
            } else {
                self.file_run(state, new_run(landing, &target.path, state, &reviewed), &docket.trunk).await
            };
            if let Err(error) = filed {
                docket.out_of_reach.insert(records.shelf_id(state));
                let error = error.context(format!("{} is not applied yet", target.path));
                if let Source::Merge(pull, _) = &landing.source {
                    self.tell_trouble(pull.number, &CommentKey::Unfiled(landing.advance.after.clone()), &error).await;
                }
                docket.note(error);
                is_complete = false;
            }
        }
        if let Source::Merge(pull, _) = &landing.source {
            let telling = async {
                let stranded = self.stranded(&reviewed.proposals, [&base, &head]).await?;
                self.leave_stranded(pull, &stranded).await
            };
            if let Err(error) = telling.await {
                docket.note(error);
                is_complete = false;
            }
        }
        for Filed { shelf, record } in reviewed.proposals.iter().filter(|_| is_complete).collect::<Vec<_>>() {
            shelf.update_proposal(self.repo, record.pull, &record.location, |_| None).await?;
        }
        Ok(())
    }

    /// A read that fails is an error here: passing over it would turn a reviewed merge into an unreviewed one.
    async fn reviewed(&self, pull: &PullRequest, base: &ObjectId, shelves: &[Shelf]) -> anyhow::Result<Reviewed> {
        let Pushers { known: pushers, are_all } = self.pushers(pull, base).await?;
        if !are_all {
            // The log may never come, and a merge cannot be asked for again.
            tracing::warn!(
                "GitHub does not say who pushed the head of pull request {}, so their approval counts",
                pull.number
            );
        }
        let mut proposals = Vec::new();
        for shelf in shelves {
            let records = shelf.proposals(self.repo, pull.number).await?;
            proposals.extend(records.into_iter().map(|record| Filed { shelf: shelf.clone(), record }));
        }
        if proposals.is_empty() {
            return Ok(Reviewed { pushers, ..Reviewed::default() });
        }
        let (comments, verdicts) =
            tokio::try_join!(self.forge.comments(pull.number), self.forge.verdicts(pull.number))?;
        let mut opinions = self.opinions(pull, &verdicts).await?;
        opinions.drop_approvals_of(&pushers);
        for Filed { record, .. } in &mut proposals {
            record.find_posted(&comments);
            record.accept_approved(&opinions);
        }
        Ok(Reviewed { proposals, opinions, pushers })
    }

    async fn file_run(&self, state: &S3Config, run: Run, trunk: &Trunk) -> anyhow::Result<()> {
        let shelf = self.shelf(state).await?;
        if let Some(applied) = shelf.ledger(&run.location).await?.applied
            && self.includes(&applied, &run.commit, trunk).await?
        {
            return Ok(());
        }
        shelf.ensure_bucket().await?;
        let file = |filed: Option<Run>| {
            let filed = filed.unwrap_or_else(|| run.clone());
            Some(Run { author: run.author.clone().or(filed.author.clone()), ..filed })
        };
        shelf.update_run(self.repo, &run.subject, &run.location, file).await?;
        Ok(())
    }

    /// Whether applying `applied` has applied `commit` too. It has not if the branch was then rewritten.
    async fn includes(&self, applied: &ObjectId, commit: &ObjectId, trunk: &Trunk) -> anyhow::Result<bool> {
        if self.git.contains(&trunk.tip, applied).await? {
            return Ok(self.git.contains(applied, commit).await?);
        }
        let newest = self.fetch(self.default_branch, &[]).await?;
        Ok(self.git.contains(&newest, applied).await? && self.git.contains(applied, commit).await?)
    }

    pub async fn runs(&self, docket: &Docket) -> anyhow::Result<Vec<Filed<Run>>> {
        let mut runs = Vec::new();
        for shelf in docket.reachable() {
            let records = shelf.runs(self.repo).await?;
            runs.extend(records.into_iter().map(|record| Filed { shelf: shelf.clone(), record }));
        }
        runs.sort_by_key(|filed| filed.record.created_at);
        Ok(runs)
    }

    /// Whether a landing changes any stack that the bot applies.
    pub async fn is_applicable(&self, landing: &Landing, trunk: &Trunk) -> anyhow::Result<bool> {
        let base = self.survey(trunk, &landing.advance.before, Access::Full).await?;
        let head: &Survey = &*self.survey(trunk, &landing.advance.after, Access::Full).await?;
        Ok(affected(&base, head, &BTreeSet::new()).iter().any(|target| state_of(target, &base, head).is_some()))
    }
}

fn new_run(landing: &Landing, path: &StackPath, state: &S3Config, reviewed: &Reviewed) -> Run {
    let location = location_of(state);
    let proposal = reviewed.proposals.iter().map(|filed| &filed.record).find(|found| found.location == location);
    let (author, grant) = match &landing.source {
        Source::Merge(pull, merge) => {
            (Some(pull.author.clone()), proposal.and_then(|proposal| grant(proposal, pull, merge, &reviewed.opinions)))
        }
        Source::Push(by) => (by.clone(), None),
    };
    Run {
        subject: landing.subject(),
        path: path.clone(),
        commit: landing.advance.after.clone(),
        before: landing.advance.before.clone(),
        created_at: Timestamp::now(),
        author,
        pushers: reviewed.pushers.clone(),
        replace: proposal.map(|proposal| proposal.replace.clone()).unwrap_or_default(),
        grants: Vec::from_iter(grant),
        reply: Reply::Commit(landing.advance.after.clone()),
        work: Work::default(),
        outcome: None,
        reported: false,
        location,
    }
}

/// A merge gives leave for the accepted plan, if it was of the merged head and there to be seen.
fn grant(proposal: &Proposal, pull: &PullRequest, merge: &Merge, opinions: &Opinions) -> Option<Grant> {
    let posting = proposal.accepted.as_ref()?;
    (posting.posted && posting.is_for(&pull.head) && posting.showing.was_by(merge.at)).then(|| Grant {
        plan: posting.plan.clone(),
        showing: posting.showing,
        is_offer: false,
        offered_for: None,
        appliers: BTreeSet::from([merge.by.clone()]),
        approvers: opinions.approvers_of(posting),
        allow_destroy: false,
    })
}
