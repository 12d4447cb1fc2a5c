//! `/carina unlock`, which releases holds. It takes an applier, since the next apply there undoes what the holder made.

use std::collections::BTreeSet;

use carina_lang::BackendConfig;

use super::answer::{Answer, named_stacks, refused};
use crate::engine::PlanMode;
use crate::event::EventKind;
use crate::forge::{Login, PullRequest};
use crate::gate::Rules;
use crate::render::{Notice, Refusal};
use crate::workflow::apply::facts::memberships_of;
use crate::workflow::context::{JobContext, location_of};
use crate::workflow::recorded::RecordedPlans;

/// With no stack named, it releases only the pull request's own holds.
pub(super) async fn unlock(
    ctx: &JobContext<'_>,
    pull: &PullRequest,
    by: &Login,
    names: &[String],
) -> anyhow::Result<Answer> {
    let main = ctx.fetch_default_branch(&[&pull.head]).await?;
    if let Some(error) = &main.settings_error {
        return Ok(refused(Refusal::BadSettings { error: error.clone() }));
    }
    let tip = ctx.index(&main, &main.tip, PlanMode::Full).await?;
    let branch = if pull.from_fork { tip.clone() } else { ctx.index(&main, &pull.head, PlanMode::Full).await? };
    let mut candidates = Vec::new();
    if names.is_empty() {
        let stores = ctx.record_stores(&[&tip, &branch]).await;
        candidates = RecordedPlans::read(ctx.repo, &stores, pull.number, [&tip, &branch]).await.stacks();
    }
    let paths = match named_stacks(names, &tip.stacks.keys().chain(branch.stacks.keys()).cloned().collect()) {
        Ok(paths) => paths,
        Err(refusal) => return Ok(refused(refusal)),
    };
    for path in paths {
        if let Some(BackendConfig::S3(state)) = tip.backend(&path).or(branch.backend(&path)) {
            candidates.push((path, location_of(state), ctx.record_store(state).await?));
        }
    }

    let mut held = Vec::new();
    for (stack, location, store) in candidates {
        let hold = store.status(&location).await?.hold;
        if hold.is_some_and(|hold| !names.is_empty() || hold.is_by(ctx.repo, pull.number)) {
            let rules = Rules::of(std::slice::from_ref(&main.settings), Some(&location));
            let memberships = memberships_of(ctx.forge, &rules.appliers, by).await?;
            if let Some(appliers) = rules.unmet_appliers(&BTreeSet::from([by.clone()]), &memberships) {
                return Ok(refused(Refusal::NotAnApplier { stack, appliers }));
            }
            held.push((stack, location, store));
        }
    }
    let mut stacks = Vec::new();
    for (stack, location, store) in held {
        store.update_status(&location, |status| status.release_hold()).await?;
        for pull in store.pulls_that_plan(ctx.repo, &[location]).await? {
            ctx.follow_with(EventKind::PlanOutdated { pull });
        }
        stacks.push(stack);
    }
    Ok(if stacks.is_empty() { refused(Refusal::NothingHeld) } else { Some(Notice::Unlocked { stacks }) })
}
