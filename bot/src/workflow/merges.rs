//! What follows when the default branch moves, or a pull request is closed.

use std::collections::BTreeSet;

use anyhow::Context;

use super::docket::Docket;
use super::landings::{Landing, Source, Tracer};
use super::turn::{Filed, Turn};
use super::{Happening, Push};
use crate::forge::{PullNumber, PullRequest, PullState};
use crate::render::{CommentKey, still_live};
use crate::repo::affected;
use crate::review::Access;

impl Turn<'_> {
    pub async fn branch_moved(&self, push: Option<&Push>) -> anyhow::Result<()> {
        let mut docket = Docket::new(self.trunk(&[]).await?);
        if docket.trunk.settings.plan_only {
            return Ok(());
        }
        let mut tracer = Tracer::new(self);
        let mut told = Vec::new();
        if let Some(Push { before, after, by }) = push
            && self.git.contains(&docket.trunk.tip, after).await?
            && self.can_get(before).await
        {
            told = tracer.between(before, after).await?;
            for landing in &mut told {
                if let Source::Push(pusher) = &mut landing.source {
                    *pusher = Some(by.clone());
                }
            }
        }
        self.catch_up(&mut docket, tracer, told).await?;
        docket.close()
    }

    /// Registers and applies all that has landed, and finishes what earlier jobs have left.
    pub async fn catch_up(
        &self,
        docket: &mut Docket,
        mut tracer: Tracer<'_>,
        told: Vec<Landing>,
    ) -> anyhow::Result<()> {
        self.register(docket, &mut tracer, told).await?;
        self.work_off(docket).await
    }

    pub async fn pull_closed(&self, number: PullNumber) -> anyhow::Result<()> {
        let pull = self.forge.pull_request(number).await?;
        match pull.state {
            PullState::Open => Ok(()),
            // The records are out of reach, so this is left to a later job, as a lost event is.
            _ if !self.has_credentials => Ok(()),
            PullState::Merged(_) if pull.base_branch == self.default_branch => self.merged(&pull).await,
            PullState::Merged(_) | PullState::Closed => self.abandoned(&pull).await,
        }
    }

    /// An automatic plan, or the tidying up that a lost event has left undone.
    pub async fn plan_outdated(&self, number: PullNumber) -> anyhow::Result<()> {
        let pull = self.forge.pull_request(number).await?;
        match pull.state {
            PullState::Open => drop(self.plan(pull, None).await?),
            PullState::Merged(_) if pull.base_branch == self.default_branch => {}
            PullState::Merged(_) | PullState::Closed => self.follow_with(Happening::PullClosed { pull: number }),
        }
        Ok(())
    }

    async fn merged(&self, pull: &PullRequest) -> anyhow::Result<()> {
        let mut docket = Docket::new(self.trunk(&[]).await?);
        if docket.trunk.settings.plan_only {
            return Ok(());
        }
        let mut tracer = Tracer::new(self);
        let landing = tracer.of_merge(pull, &docket.trunk).await?;
        let landing = landing.with_context(|| format!("{} does not have the merge yet", self.default_branch))?;
        let is_applicable = self.is_applicable(&landing, &docket.trunk).await?;
        let key = CommentKey::Applied(landing.advance.after.clone());
        let ended = self.catch_up(&mut docket, tracer, vec![landing]).await;
        if let (Err(error), true) = (&ended, is_applicable) {
            self.tell_trouble(pull.number, &key, error).await;
        }
        ended.and_then(|()| docket.close())
    }

    /// Forgets the pull request's plans, and says what it has left live. Its holds stay.
    async fn abandoned(&self, pull: &PullRequest) -> anyhow::Result<()> {
        let trunk = self.trunk(&[&pull.head]).await?;
        if trunk.settings.plan_only {
            return Ok(());
        }
        let tip = self.survey(&trunk, &trunk.tip, Access::Full).await?;
        // A fork's files choose no bucket to read, and a fork holds nothing.
        let branch = if pull.from_fork { tip.clone() } else { self.survey(&trunk, &pull.head, Access::Full).await? };
        let mut held = BTreeSet::new();
        let proposals = self.proposals(&self.shelves(&[&tip, &branch]).await?, pull.number).await;
        for Filed { shelf, record } in &proposals {
            if shelf.ledger(&record.location).await?.hold.is_some_and(|hold| hold.is_by(self.repo, pull.number)) {
                held.insert(record.location.clone());
            } else {
                shelf.update_proposal(self.repo, pull.number, &record.location, |_| None).await?;
            }
        }
        let stranded = self.stranded(&proposals, [&tip, &branch]).await?;
        self.leave_stranded(pull, &stranded).await?;
        held.retain(|location| stranded.iter().all(|filed| filed.record.location != *location));
        if held.is_empty() {
            return Ok(());
        }
        let key = CommentKey::Closed(pull.head.clone());
        let comments = self.forge.comments(pull.number).await?;
        if comments.iter().any(|comment| key.marks(comment)) {
            return Ok(());
        }
        let is_held = |location: Option<_>| location.is_some_and(|location| held.contains(&location));
        let paths = tip.stacks.keys().filter(|path| is_held(tip.location(path))).cloned().collect();
        let mut targets = affected(&branch, &tip, &paths);
        targets.retain(|target| is_held(target.location.clone()));
        let revert = self.review(&trunk.settings, &branch, &tip, &targets).await?;
        let body = still_live(&key, &revert, self.default_branch);
        self.put_comment(pull.number, &comments, &key, &body).await?;
        self.handled().summary.push_str(&body);
        Ok(())
    }
}
