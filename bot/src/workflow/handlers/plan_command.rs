//! `/carina plan`. On a fork's pull request it also vouches for the head, which is then planned with credentials.

use carina_core::plan::ReplaceRequest;

use super::answer::{Answer, named_stacks, refused};
use crate::engine::PlanMode;
use crate::event::Origin;
use crate::forge::{Comment, PullRequest};
use crate::markers::{Content, PlanStamp};
use crate::render::{Notice, Refusal};
use crate::workflow::context::JobContext;
use crate::workflow::plan::{PlanComment, PlanRequest, PullContext, plan_pull};

pub(super) async fn plan(
    ctx: &JobContext<'_>,
    pull: PullRequest,
    origin: &Origin,
    stacks: &[String],
    replace: &[String],
    comments: &[Comment],
) -> anyhow::Result<Answer> {
    if !replace.is_empty() && stacks.len() != 1 {
        return Ok(refused(Refusal::ReplaceNeedsOneStack));
    }
    // Only a preview that was there before the command shows which commit its author meant.
    let vouched_for = PlanStamp::among(comments).is_some_and(|stamp| match stamp.content {
        Content::Preview { last_comment } => stamp.head == pull.head && last_comment < Some(origin.comment),
        Content::Plan { .. } | Content::Notice => false,
    });
    let mut request = PlanRequest { vouched_for, ..PlanRequest::default() };
    ctx.note_planning(&pull);
    let loaded = PullContext::load(ctx, pull.clone(), Some(&request)).await?;
    if let Ok(head) = &loaded.head {
        if loaded.mode == PlanMode::Offline {
            return Ok(match plan_pull(ctx, pull, Some(&PlanRequest { always_comments: true, ..request })).await? {
                PlanComment::Superseded => Some(Notice::Superseded),
                _ => refused(Refusal::PushedSince),
            });
        }
        let known = loaded.base.stacks.keys().chain(head.stacks.keys()).cloned().collect();
        let replace = replace.iter().map(ReplaceRequest::new);
        match named_stacks(stacks, &known) {
            Ok(paths) if paths.len() > 1 && replace.len() > 0 => return Ok(refused(Refusal::ReplaceNeedsOneStack)),
            Ok(paths) => request.stacks = paths.into_iter().map(|path| (path, replace.clone().collect())).collect(),
            Err(refusal) => return Ok(refused(refusal)),
        }
    }
    let head = pull.head.clone();
    Ok(Some(match plan_pull(ctx, pull, Some(&request)).await? {
        PlanComment::Superseded => Notice::Superseded,
        _ if let Err(refusal) = loaded.head_or_refusal() => Notice::Refused { reasons: vec![refusal] },
        PlanComment::Posted(url) => Notice::Planned { head, url },
        PlanComment::Unchanged => Notice::Planned { head, url: None },
        PlanComment::NotPosted => Notice::NoStackAffected,
    }))
}
