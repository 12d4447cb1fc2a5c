//! Puts comments and checks on GitHub, so that doing it twice leaves one.

use super::turn::Turn;
use super::{CheckSubject, Door};
use crate::forge::{Check, CheckId, CheckReport, Comment, Conclusion, ForgeError, PullNumber};
use crate::render::{CommentKey, Notice, is_final};
use crate::repo::ObjectId;

/// The check that branch protection can require.
pub const PLAN_CHECK: &str = "carina/plan";
/// On a commit that was pushed straight to the default branch.
pub const APPLY_CHECK: &str = "carina/apply";

impl Turn<'_> {
    /// Makes our comment of that key say `body`. `comments` are the pull request's.
    pub async fn put_comment(
        &self,
        pull: PullNumber,
        comments: &[Comment],
        key: &CommentKey,
        body: &str,
    ) -> Result<Comment, ForgeError> {
        let ours: Vec<_> = comments.iter().filter(|comment| key.marks(comment)).collect();
        let Some((first, copies)) = ours.split_first() else { return self.forge.post_comment(pull, body).await };
        for copy in copies {
            match self.forge.delete_comment(copy.id).await {
                Ok(()) | Err(ForgeError::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        if first.body.trim_end() == body.trim_end() {
            return Ok((*first).clone());
        }
        match self.forge.edit_comment(first.id, body).await {
            Err(ForgeError::NotFound(_)) => self.forge.post_comment(pull, body).await,
            edited => edited,
        }
    }

    /// Like [`Turn::put_comment`], but an outcome that is already there stays.
    pub async fn put_unless_final(&self, pull: PullNumber, key: &CommentKey, body: &str) -> Result<(), ForgeError> {
        let comments = self.forge.comments(pull).await?;
        if final_comment(&comments, key).is_none() {
            self.put_comment(pull, &comments, key, body).await?;
        }
        Ok(())
    }

    /// Says on the pull request that the job has failed, if GitHub is still listening.
    pub async fn tell_trouble(&self, pull: PullNumber, key: &CommentKey, error: &anyhow::Error) {
        if !error.is::<super::Interrupted>()
            && let Err(error) = self.put_unless_final(pull, key, &self.trouble(error).comment(key)).await
        {
            tracing::warn!("the failure could not be reported: {error}");
        }
    }

    pub fn trouble(&self, error: &anyhow::Error) -> Notice {
        Notice::Trouble { error: format!("{error:#}"), retry: self.retry }
    }

    /// `None` if the token may not make checks.
    pub async fn start_check(
        &self,
        name: &'static str,
        commit: &ObjectId,
        subject: &CheckSubject,
    ) -> Result<Option<CheckId>, ForgeError> {
        let check = Check { name, commit: commit.clone(), external_id: subject.to_string() };
        self.unless_read_only(self.forge.start_check(&check).await)
    }

    pub async fn finish_check(&self, check: Option<CheckId>, report: &CheckReport) -> Result<(), ForgeError> {
        match check {
            Some(id) => self.forge.finish_check(id, report).await,
            None => Ok(()),
        }
    }

    /// Ends a check whatever became of its work, so that it never hangs.
    pub async fn settle_check(&self, check: Option<CheckId>, ended: anyhow::Result<CheckReport>) -> anyhow::Result<()> {
        match ended {
            Ok(report) => {
                self.handled().conclusion = Some(report.conclusion);
                Ok(self.finish_check(check, &report).await?)
            }
            Err(error) => {
                let conclusion =
                    if error.is::<super::Interrupted>() { Conclusion::Cancelled } else { Conclusion::Failure };
                if let Err(error) = self.finish_check(check, &self.trouble(&error).check(conclusion)).await {
                    tracing::warn!("the failure could not be reported: {error}");
                }
                Err(error)
            }
        }
    }

    /// A workflow run for a fork has a token that can only read. Its summary and status stand in.
    pub fn unless_read_only<T>(&self, answer: Result<T, ForgeError>) -> Result<Option<T>, ForgeError> {
        match answer {
            Err(error @ ForgeError::Forbidden(_)) if self.door == Door::Action => {
                tracing::warn!("{error}; the job's summary has the result");
                Ok(None)
            }
            other => other.map(Some),
        }
    }
}

pub(super) fn final_comment<'a>(comments: &'a [Comment], key: &CommentKey) -> Option<&'a Comment> {
    comments.iter().find(|comment| key.marks(comment) && is_final(comment))
}
