//! Which guardrails judge a change that has landed.
//!
//! They are those of the default branch's tip, so that correcting a policy or lifting a freeze frees what waits. But a
//! change cannot loosen its own: for as long as the guardrails are as it left them, it is judged by those before it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::policy::{Guardrails, PullFacts};
use crate::records::PendingApply;
use crate::repo::{ObjectId, Settings};
use crate::workflow::context::{DefaultBranch, JobContext};

/// What one pending apply is judged by.
#[derive(Clone)]
pub(in crate::workflow) struct Governing {
    pub guardrails: Arc<Guardrails>,
    pub pull_request: Option<PullFacts>,
}

/// Reads each commit's guardrails once.
pub(in crate::workflow) struct GuardrailReader<'a> {
    ctx: &'a JobContext<'a>,
    main: &'a DefaultBranch,
    /// `None` for a commit that is gone, or whose settings have a mistake.
    known: BTreeMap<ObjectId, Option<Arc<Guardrails>>>,
}

impl<'a> GuardrailReader<'a> {
    pub fn new(ctx: &'a JobContext<'a>, main: &'a DefaultBranch) -> Self {
        Self { ctx, main, known: BTreeMap::from([(main.tip.clone(), Some(main.guardrails.clone()))]) }
    }

    pub async fn governing(&mut self, pending: &PendingApply) -> anyhow::Result<Governing> {
        let mut guardrails = self.main.guardrails.clone();
        if !pending.trigger.is_before_merge()
            && self.at(&pending.commit).await?.is_some_and(|left| left.is_same(&guardrails))
            && let Some(before) = self.at(&pending.before).await?
        {
            guardrails = before;
        }
        let pull_request = pending.trigger.pull().zip(pending.author.clone());
        Ok(Governing { guardrails, pull_request: pull_request.map(|(number, author)| PullFacts { number, author }) })
    }

    async fn at(&mut self, commit: &ObjectId) -> anyhow::Result<Option<Arc<Guardrails>>> {
        if let Some(known) = self.known.get(commit) {
            return Ok(known.clone());
        }
        let mut read = None;
        if self.ctx.can_get(commit).await? {
            let tree = self.ctx.tree(self.main, commit).await?;
            read = Settings::read(&*tree).ok().map(|settings| Arc::new(Guardrails::read(settings, &tree)));
            tree.check_intact()?;
        }
        self.known.insert(commit.clone(), read.clone());
        Ok(read)
    }
}
