//! The default branch has moved, or it is time to see whether it has. A merge sends this event and that of its pull
//! request, in either order, and whichever comes first applies it.

use crate::event::Push;
use crate::workflow::apply::discover::{MergeFinder, Source};
use crate::workflow::apply::{ApplyQueue, apply_own};
use crate::workflow::context::JobContext;

pub(in crate::workflow) async fn branch_moved(ctx: &JobContext<'_>, push: Option<&Push>) -> anyhow::Result<()> {
    let main = match push {
        Some(_) => Some(ctx.fetch_default_branch(&[]).await?),
        None => ctx.fetch_default_branch_if_any().await?,
    };
    let Some(mut queue) = main.map(ApplyQueue::new) else { return Ok(()) };
    if queue.main.settings.plan_only {
        return Ok(());
    }
    let mut finder = MergeFinder::new(ctx);
    let mut from_event = Vec::new();
    if let Some(Push { before, after, by }) = push
        && ctx.git.contains(&queue.main.tip, after).await?
        && ctx.can_get(before).await?
    {
        from_event = finder.between(&queue.main, before, after).await?;
        for update in &mut from_event {
            if let Source::Push(pusher) = &mut update.source {
                *pusher = Some(by.clone());
            }
        }
    }
    apply_own(ctx, &mut queue, finder, from_event).await?;
    queue.take_error()
}
