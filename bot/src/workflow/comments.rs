//! Puts comments on a pull request, so that doing it twice leaves one.
//!
//! A job may be run again at any point. So each comment has a key as its first line, and a comment that has that key is
//! edited instead of being posted again.

use super::context::JobContext;
use super::{Interrupted, may_pass};
use crate::forge::{Comment, Forge, ForgeError, PullNumber};
use crate::markers::{CommentKey, is_final};
use crate::render::{Notice, Retry};

/// Makes our comment of that key say `body`. `comments` are the pull request's.
pub(super) async fn put_comment(
    forge: &dyn Forge,
    pull: PullNumber,
    comments: &[Comment],
    key: &CommentKey,
    body: &str,
) -> Result<Comment, ForgeError> {
    let ours: Vec<_> = comments.iter().filter(|comment| key.marks(comment)).collect();
    let Some((first, copies)) = ours.split_first() else { return forge.post_comment(pull, body).await };
    for copy in copies {
        match forge.delete_comment(copy.id).await {
            Ok(()) | Err(ForgeError::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
    }
    if first.body.trim_end() == body.trim_end() {
        return Ok((*first).clone());
    }
    match forge.edit_comment(first.id, body).await {
        Err(ForgeError::NotFound(_)) => forge.post_comment(pull, body).await,
        edited => edited,
    }
}

/// Two jobs can both find no comment, and both post one. The later of them sees both, and leaves the first.
pub(super) async fn drop_copies(
    forge: &dyn Forge,
    pull: PullNumber,
    key: &CommentKey,
    posted: &Comment,
) -> Result<(), ForgeError> {
    let comments = forge.comments(pull).await?;
    if comments.iter().filter(|comment| key.marks(comment)).count() > 1 {
        put_comment(forge, pull, &comments, key, &final_comment(&comments, key).unwrap_or(posted).body).await?;
    }
    Ok(())
}

/// Like [`put_comment`], but a result that is already there stays.
pub(super) async fn put_unless_final(
    forge: &dyn Forge,
    pull: PullNumber,
    key: &CommentKey,
    body: &str,
) -> Result<(), ForgeError> {
    let comments = forge.comments(pull).await?;
    if final_comment(&comments, key).is_none() {
        put_comment(forge, pull, &comments, key, body).await?;
    }
    Ok(())
}

pub(super) fn final_comment<'a>(comments: &'a [Comment], key: &CommentKey) -> Option<&'a Comment> {
    comments.iter().find(|comment| key.marks(comment) && is_final(comment))
}

/// Says on the pull request that the job has failed, if GitHub is still listening.
pub(super) async fn post_job_error(ctx: &JobContext<'_>, pull: PullNumber, key: &CommentKey, error: &anyhow::Error) {
    if !error.is::<Interrupted>()
        && let Err(error) = put_unless_final(ctx.forge, pull, key, &job_error(error, ctx.retry).comment(key)).await
    {
        tracing::warn!("the failure could not be reported: {error}");
    }
}

pub(super) fn job_error(error: &anyhow::Error, retry: Retry) -> Notice {
    let retry = if retry == Retry::IfItMayPass && may_pass(error) { Retry::Automatic } else { retry };
    Notice::JobError { error: format!("{error:#}"), retry }
}
