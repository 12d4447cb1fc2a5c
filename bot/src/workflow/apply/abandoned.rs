//! A held state that no stack names any more.
//!
//! A pull request adds a stack and is applied before its merge. Then a push deletes that stack again, or gives it
//! another state. What was created is now in a state that no files describe, so no plan would ever show it.

use carina_core::backend::StateLocation;

use crate::forge::{PullRequest, PullState, RepoName};
use crate::markers::CommentKey;
use crate::records::{Located, PullPlans};
use crate::render::Notice;
use crate::repo::StackIndex;
use crate::workflow::comments::put_unless_final;
use crate::workflow::context::JobContext;

/// Those of `plans` whose state their pull request holds, and no stack of `indexes` names.
pub(in crate::workflow) async fn abandoned_states<'a>(
    repo: &RepoName,
    plans: &'a [Located<PullPlans>],
    indexes: [&StackIndex; 2],
) -> anyhow::Result<Vec<&'a Located<PullPlans>>> {
    let mut found = Vec::new();
    for located @ Located { store, record } in plans {
        let names_it = |index: &&StackIndex| {
            index.stacks.keys().any(|path| index.location(path).as_ref() == Some(&record.location))
        };
        if record.requested
            && !indexes.iter().any(names_it)
            && store.status(&record.location).await?.is_held_by(repo, record.pull)
        {
            found.push(located);
        }
    }
    Ok(found)
}

/// Says which states a pull request that is no longer open has abandoned, and gives them. A merge ends its holds on
/// them, so that another pull request can take them up.
pub(in crate::workflow) async fn report_abandoned_states(
    ctx: &JobContext<'_>,
    pull: &PullRequest,
    plans: &[Located<PullPlans>],
    indexes: [&StackIndex; 2],
) -> anyhow::Result<Vec<StateLocation>> {
    let abandoned = abandoned_states(ctx.repo, plans, indexes).await?;
    let states: Vec<_> = abandoned.iter().map(|one| one.record.location.clone()).collect();
    if states.is_empty() {
        return Ok(states);
    }
    let is_merged = matches!(pull.state, PullState::Merged(_)) && pull.base_branch == ctx.default_branch;
    let notice = Notice::AbandonedStates { states: states.clone(), is_held: !is_merged };
    let key = CommentKey::AbandonedStates(pull.head.clone());
    put_unless_final(ctx.forge, pull.number, &key, &notice.comment(&key)).await?;
    ctx.handled().summary.push_str(&notice.body());
    if is_merged {
        for Located { store, record } in abandoned {
            store.update_status(&record.location, |status| status.release_hold_of(ctx.repo, pull.number)).await?;
        }
    }
    Ok(states)
}
