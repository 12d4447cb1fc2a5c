//! The hidden lines at the top of our comments. They are only believed in a comment that we posted.
//!
//! Later releases read them back, so a form that has been released never changes its meaning.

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
    Along(uuid::Uuid),
    /// Some of what that commit changes could not be recorded.
    Unfiled(ObjectId),
    Closed(ObjectId),
    /// That head has left a state with no stack.
    Stranded(ObjectId),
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
            Reply::Along(job) => Self::Along(*job),
        }
    }
}

impl fmt::Display for CommentKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plan => write!(f, "<!-- carina-bot:plan -->"),
            Self::Answer(id) => write!(f, "<!-- carina-bot:answer {id} -->"),
            Self::Applied(commit) => write!(f, "<!-- carina-bot:apply {commit} -->"),
            Self::Along(job) => write!(f, "<!-- carina-bot:apply {job} -->"),
            Self::Unfiled(commit) => write!(f, "<!-- carina-bot:unfiled {commit} -->"),
            Self::Closed(head) => write!(f, "<!-- carina-bot:closed {head} -->"),
            Self::Stranded(head) => write!(f, "<!-- carina-bot:stranded {head} -->"),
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
    pub content: Content,
}

/// What the plan comment holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    /// A plan made with credentials. `digest` changes with what it shows.
    Plan {
        digest: String,
    },
    /// `last_comment` was the newest comment when this head was first previewed.
    Preview {
        last_comment: Option<CommentId>,
    },
    Notice,
}

impl PlanStamp {
    /// From our plan comment among `comments`.
    pub fn among(comments: &[Comment]) -> Option<Self> {
        let line = comments.iter().find(|comment| CommentKey::Plan.marks(comment))?.body.lines().nth(1)?;
        let mut words = line.strip_prefix("<!-- ")?.strip_suffix(" -->")?.split(' ');
        let head = words.next()?.to_owned().try_into().ok()?;
        let content = match (words.next(), words.next()) {
            (Some("plan"), Some(digest)) => Content::Plan { digest: digest.to_owned() },
            (Some("preview"), id) => {
                Content::Preview { last_comment: id.and_then(|id| id.parse().ok()).map(CommentId) }
            }
            _ => Content::Notice,
        };
        Some(Self { head, content })
    }
}

impl fmt::Display for PlanStamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<!-- {}", self.head)?;
        match &self.content {
            Content::Plan { digest } => write!(f, " plan {digest}")?,
            Content::Preview { last_comment: Some(id) } => write!(f, " preview {id}")?,
            Content::Preview { last_comment: None } => f.write_str(" preview")?,
            Content::Notice => {}
        }
        f.write_str(" -->")
    }
}
