//! `/carina status`, which only reads.

use std::collections::BTreeSet;

use carina_lang::BackendConfig;

use super::answer::{Answer, named_stacks, refused};
use crate::access::Purpose;
use crate::dashboard_url;
use crate::engine::PlanMode;
use crate::render::{Notice, StatusPage};
use crate::status::{Extent, StackOverview, add_locks, gather};
use crate::workflow::context::{JobContext, location_of};
use crate::workflow::display::stacks_by_store;

pub(super) async fn status(ctx: &JobContext<'_>, names: &[String]) -> anyhow::Result<Answer> {
    let main = ctx.fetch_default_branch(&[]).await?;
    let index = ctx.index(&main, &main.tip, PlanMode::Full).await?;
    let (mut stacks, mut problems) = (Vec::new(), Vec::new());
    for (store, listed) in stacks_by_store(ctx, &index).await? {
        let (found, damage) = gather(&store, &BTreeSet::from([ctx.repo.clone()]), listed, &Extent::Whole).await;
        stacks.extend(found);
        problems.extend(damage);
    }
    // These have no records to read.
    for path in index.stacks.keys() {
        let stack = StackOverview::new(path.clone(), index.location(path));
        let unreadable = |why: String| StackOverview { unreadable: vec![why], ..stack.clone() };
        stacks.extend(match index.backend(path) {
            None => Some(StackOverview::without_backend(path.clone())),
            Some(BackendConfig::Local { .. }) => Some(StackOverview { applied: Some(None), ..stack.clone() }),
            Some(BackendConfig::S3(state)) => {
                ctx.engine.access_control.records(ctx.repo, &location_of(state)).err().map(|why| unreadable(why.0))
            }
        });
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
