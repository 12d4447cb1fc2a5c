//! The hidden lines in our comments, by which the bot knows them again. Only our own comments are believed.
//!
//! Later releases read them back, so a form that has been released never changes its meaning.

use std::collections::BTreeSet;
use std::fmt;

use sha2::{Digest, Sha256};

use crate::forge::{Comment, CommentId};
use crate::repo::{ObjectId, StackPath};

pub(crate) const PENDING: &str = "<!-- pending -->";

/// Which of our comments on a pull request this is. It prints as the comment's first line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CommentKey {
    Plan,
    Answer(CommentId),
    Applied(ObjectId),
    OtherJob(uuid::Uuid),
    /// Some of what that commit changes could not be queued.
    NotQueued(ObjectId),
    Closed(ObjectId),
    /// That head has left a state with no stack.
    AbandonedStates(ObjectId),
    /// The plans that were recorded for that merged head cannot all be read.
    UnreadableReviews(ObjectId),
}

impl CommentKey {
    pub fn marks(&self, comment: &Comment) -> bool {
        comment.is_ours && comment.body.lines().next() == Some(&self.to_string())
    }
}

impl fmt::Display for CommentKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plan => write!(f, "<!-- carina-bot:plan -->"),
            Self::Answer(id) => write!(f, "<!-- carina-bot:answer {id} -->"),
            Self::Applied(commit) => write!(f, "<!-- carina-bot:apply {commit} -->"),
            Self::OtherJob(job) => write!(f, "<!-- carina-bot:apply {job} -->"),
            Self::NotQueued(commit) => write!(f, "<!-- carina-bot:unfiled {commit} -->"),
            Self::Closed(head) => write!(f, "<!-- carina-bot:closed {head} -->"),
            Self::AbandonedStates(head) => write!(f, "<!-- carina-bot:stranded {head} -->"),
            Self::UnreadableReviews(head) => write!(f, "<!-- carina-bot:unreadable {head} -->"),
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

/// The last line of a result: which stacks it reports as applied. Two jobs can end one merge, and by this the second
/// sees whether the first has already told all that it would.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AppliedStamp(BTreeSet<String>);

impl AppliedStamp {
    const START: &str = "<!-- applied";
    /// So many fit in what a full page leaves of GitHub's limit. Beyond it, a result may be posted twice.
    const MAX_STACKS: usize = 40;

    /// `has_worked` tells a stack that was applied from one that was up to date.
    pub fn add(&mut self, path: &StackPath, commit: &ObjectId, has_worked: bool) {
        self.0.insert(hex::encode(&Sha256::digest(format!("{commit} {has_worked} {path}"))[..4]));
    }

    /// Empty for a comment that has none.
    pub fn on(comment: &Comment) -> Self {
        let line = comment.body.trim_end().lines().next_back().filter(|_| comment.is_ours);
        let stacks = line.and_then(|line| line.strip_prefix(Self::START)?.strip_suffix("-->"));
        Self(stacks.unwrap_or_default().split_whitespace().map(str::to_owned).collect())
    }

    pub fn includes(&self, other: &Self) -> bool {
        self.0.is_superset(&other.0)
    }
}

/// It prints as a paragraph of its own, or as nothing if no stack was applied.
impl fmt::Display for AppliedStamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return Ok(());
        }
        let stacks: Vec<_> = self.0.iter().take(Self::MAX_STACKS).map(String::as_str).collect();
        writeln!(f, "\n{} {} -->", Self::START, stacks.join(" "))
    }
}
