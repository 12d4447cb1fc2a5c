//! `/carina status`, which only reads.

use std::collections::BTreeSet;

use carina_lang::BackendConfig;

use super::answer::{Answer, named_stacks, refused};
use crate::access::Purpose;
use crate::dashboard_url;
use crate::engine::PlanMode;
use crate::records::ListedStack;
use crate::render::{Notice, StatusPage};
use crate::status::{Extent, StackOverview, add_locks, gather};
use crate::workflow::context::JobContext;
use crate::workflow::display::{stacks_by_store, unusable_stacks};

pub(super) async fn status(ctx: &JobContext<'_>, names: &[String]) -> anyhow::Result<Answer> {
    let main = ctx.fetch_default_branch(&[]).await?;
    let index = ctx.index(&main, &main.tip, PlanMode::Full).await?;
    let (mut stacks, mut problems) = (Vec::new(), Vec::new());
    let (mut by_store, mut removals) = (stacks_by_store(ctx, &index).await?, Vec::new());
    for (store, _) in &by_store {
        match store.removals(ctx.repo).await {
            Ok(noted) => removals.extend(noted),
            Err(error) => problems.push(error.with_causes()),
        }
    }
    for state in removals.iter().filter_map(ListedStack::state) {
        if ctx.record_location(&state).is_ok_and(|place| by_store.iter().all(|(store, _)| *store.id() != place)) {
            by_store.push((ctx.record_store(&state).await?, Vec::new()));
        }
    }
    for (store, listed) in by_store {
        let (found, damage) = gather(&store, &BTreeSet::from([ctx.repo.clone()]), listed, &Extent::Whole).await;
        stacks.extend(found);
        problems.extend(damage);
    }
    // These have no records to read.
    stacks.extend(unusable_stacks(ctx, &index).into_iter().map(StackOverview::unusable));
    for path in index.stacks.keys().filter(|path| matches!(index.backend(path), Some(BackendConfig::Local { .. }))) {
        stacks.push(StackOverview { applied: Some(None), ..StackOverview::new(path.clone(), index.location(path)) });
    }
    stacks.sort_by(|one, other| one.path.cmp(&other.path));
    if !names.is_empty() {
        match named_stacks(names, &stacks.iter().map(|stack| stack.path.clone()).collect()) {
            Ok(named) => stacks.retain(|stack| named.contains(&stack.path)),
            Err(refusal) => return Ok(refused(refusal)),
        }
    }
    problems.extend(add_locks(&mut stacks, |location| ctx.engine.cloud(location, Purpose::Plan).ok()).await);
    let dashboard_url = ctx.display.dashboard().map(|url| url.join(&dashboard_url::repository(ctx.repo)));
    Ok(Some(Notice::Status { page: StatusPage { repo: ctx.repo.clone(), stacks, problems, dashboard_url } }))
}
