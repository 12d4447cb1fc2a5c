//! A comment that starts with `/carina`. Each command ends in one comment, which also marks it as done: a job that is
//! run again finds that comment and stops.

use super::answer::{Answer, ApplyRequest, add_to_job_result, refused};
use super::{accept, apply_command, drift_commands, fix, plan_command, status, unlock};
use crate::event::{Command, EventKind, Mistake, Origin};
use crate::forge::{Comment, PullState};
use crate::markers::CommentKey;
use crate::render::{Notice, Refusal};
use crate::workflow::comments::{final_comment, post_job_error, put_unless_final};
use crate::workflow::context::JobContext;

/// Reacts at once. The work is another event, since it may wait in its lane behind a long apply.
pub(in crate::workflow) async fn commented(
    ctx: &JobContext<'_>,
    origin: &Origin,
    request: &Result<Command, Mistake>,
) -> anyhow::Result<()> {
    if origin.is_on_issue && drift_commands::issue_of(ctx, origin).await?.is_none() {
        return Ok(());
    }
    if let Err(error) = ctx.forge.acknowledge(origin.comment).await {
        tracing::info!("the command got no reaction: {error}");
    }
    match request {
        Ok(command) => ctx.follow_with(EventKind::Commanded { origin: origin.clone(), command: command.clone() }),
        Err(mistake) => post_answer(ctx, origin, &Notice::Mistake { mistake: mistake.clone() }).await?,
    }
    Ok(())
}

pub(in crate::workflow) async fn commanded(
    ctx: &JobContext<'_>,
    origin: &Origin,
    command: &Command,
) -> anyhow::Result<()> {
    let key = CommentKey::Answer(origin.comment);
    let comments = ctx.forge.comments(origin.pull).await?;
    if final_comment(&comments, &key).is_some() {
        return Ok(());
    }
    match run_command(ctx, origin, command, &comments).await {
        Ok(Some(notice)) => post_answer(ctx, origin, &notice).await,
        Ok(None) => Ok(()),
        Err(error) => {
            post_job_error(ctx, origin.pull, &key, &error).await;
            Err(error)
        }
    }
}

async fn run_command(
    ctx: &JobContext<'_>,
    origin: &Origin,
    command: &Command,
    comments: &[Comment],
) -> anyhow::Result<Answer> {
    if *command != Command::Help && !ctx.forge.may_write(&origin.by).await? {
        return Ok(refused(Refusal::NoWriteAccess { who: origin.by.clone() }));
    }
    if origin.is_on_issue {
        return drift_commands::run(ctx, origin, command).await;
    }
    let pull = ctx.forge.pull_request(origin.pull).await?;
    match (command, &pull.state) {
        (Command::Help, _) => Ok(Some(Notice::Help)),
        (Command::Unlock { stacks }, _) => unlock::unlock(ctx, &pull, &origin.by, stacks).await,
        (Command::Status { stacks }, _) => status::status(ctx, stacks).await,
        (Command::Keep, _) => Ok(refused(Refusal::OnlyOnDriftIssue)),
        (_, PullState::Closed) => Ok(refused(Refusal::Closed)),
        (Command::Plan { .. } | Command::Fix, PullState::Merged(_)) => Ok(refused(Refusal::Merged)),
        (Command::Fix, PullState::Open) => fix::fix(ctx, pull, origin).await,
        (Command::Plan { stacks, replace }, PullState::Open) => {
            plan_command::plan(ctx, pull, origin, stacks, replace, comments).await
        }
        (Command::Accept(request), _) => accept::accept(ctx, pull, origin, request, comments).await,
        (Command::Apply { stacks, allow_destroy, override_freeze }, _) => {
            let request = ApplyRequest {
                by: &origin.by,
                stacks,
                allow_destroy: *allow_destroy,
                overrides_freeze: *override_freeze,
            };
            apply_command::apply(ctx, pull, origin, &request).await
        }
    }
}

async fn post_answer(ctx: &JobContext<'_>, origin: &Origin, notice: &Notice) -> anyhow::Result<()> {
    add_to_job_result(&mut ctx.handled(), notice);
    let key = CommentKey::Answer(origin.comment);
    Ok(put_unless_final(ctx.forge, origin.pull, &key, &notice.comment(&key)).await?)
}
