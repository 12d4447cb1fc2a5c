//! The hidden lines at the top of our comments. They are only believed in a comment that we posted.

use std::fmt;

use crate::forge::{Comment, CommentId};
use crate::records::Reply;
use crate::repo::ObjectId;

pub(super) const PENDING: &str = "<!-- pending -->";

/// Which of our comments on a pull request this is. It prints as the comment's first line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CommentKey {
    Plan,
    Answer(CommentId),
    Applied(ObjectId),
    Closed(ObjectId),
}

impl CommentKey {
    pub fn marks(&self, comment: &Comment) -> bool {
        comment.is_ours && comment.body.lines().next() == Some(&self.to_string())
    }
}

impl From<&Reply> for CommentKey {
    fn from(reply: &Reply) -> Self {
        match reply {
            Reply::Commit(commit) => Self::Applied(commit.clone()),
            Reply::Command(id) => Self::Answer(*id),
        }
    }
}

impl fmt::Display for CommentKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plan => write!(f, "<!-- carina-bot:plan -->"),
            Self::Answer(id) => write!(f, "<!-- carina-bot:answer {id} -->"),
            Self::Applied(commit) => write!(f, "<!-- carina-bot:apply {commit} -->"),
            Self::Closed(head) => write!(f, "<!-- carina-bot:closed {head} -->"),
        }
    }
}

/// Whether a comment gives an outcome, rather than progress.
pub fn is_final(comment: &Comment) -> bool {
    comment.body.lines().nth(1) != Some(PENDING)
}

/// The second line of the plan comment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlanStamp {
    pub head: ObjectId,
    /// `None` unless the comment shows a plan made with credentials.
    pub review_id: Option<String>,
}

impl PlanStamp {
    pub fn of(comment: &Comment) -> Option<Self> {
        let mut words = comment.body.lines().nth(1)?.strip_prefix("<!-- ")?.strip_suffix(" -->")?.split(' ');
        Some(Self { head: words.next()?.to_owned().try_into().ok()?, review_id: words.next().map(str::to_owned) })
    }
}

impl fmt::Display for PlanStamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.review_id {
            Some(id) => write!(f, "<!-- {} {id} -->", self.head),
            None => write!(f, "<!-- {} -->", self.head),
        }
    }
}
