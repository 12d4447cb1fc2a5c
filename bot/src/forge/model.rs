//! Pull requests, comments and checks, with only what the workflow reads.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::people::Login;
use crate::repo::ObjectId;

macro_rules! number_newtype {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

number_newtype!(PullNumber, CommentId, ReviewId, CheckId, InstallationId, RepoId);

/// `OWNER/REPO`, safe as part of a path, a URL or a key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RepoName(String);

impl RepoName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// For files on disk that are of no known repository.
    pub fn local() -> Self {
        Self("local/repository".to_owned())
    }

    /// GitHub's names ignore case.
    pub fn is_same(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }

    /// Tells two repositories apart that have had one name.
    pub fn with_id(&self, id: RepoId) -> Self {
        Self(format!("{self}.{id}"))
    }
}

impl TryFrom<String> for RepoName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_name = |part: &str| {
            !matches!(part, "" | "." | "..") && part.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.".contains(&c))
        };
        match text.split_once('/') {
            Some((owner, name)) if is_name(owner) && is_name(name) => Ok(Self(text)),
            _ => Err(format!("{text:?} is not OWNER/REPO")),
        }
    }
}

impl fmt::Display for RepoName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug)]
pub struct PullRequest {
    pub number: PullNumber,
    pub author: Login,
    pub state: PullState,
    pub draft: bool,
    pub from_fork: bool,
    pub head: ObjectId,
    pub head_branch: String,
    /// Where it lands. In a stack that is the stack's base, and not the branch of the pull request below.
    pub base_branch: String,
    /// Where the base was when the pull request last changed. It may have moved on since.
    pub base: ObjectId,
    /// Merging it may land the pull requests below it too.
    pub is_stacked: bool,
    /// How many commits it has, if the forge says.
    pub commits: Option<usize>,
}

impl PullRequest {
    pub fn has_same_ends(&self, other: &Self) -> bool {
        self.head == other.head && self.base_branch == other.base_branch
    }

    /// Whether a plan of the pull request as it was `earlier` is of no use any more.
    pub fn supersedes(&self, earlier: &Self) -> bool {
        self.state != PullState::Open || !self.has_same_ends(earlier)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PullState {
    Open,
    Closed,
    Merged(Merge),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Merge {
    /// After a merge queue, whoever added it to the queue.
    pub by: Login,
    pub at: Option<Timestamp>,
    pub commit: Option<ObjectId>,
}

/// A merged pull request, as a list gives it.
#[derive(Clone, Debug)]
pub struct ListedMerge {
    pub pull: PullNumber,
    pub at: Timestamp,
    /// The last commit that it put on its base.
    pub commit: Option<ObjectId>,
}

/// An entry in the forge's own log of a branch.
#[derive(Clone, Debug)]
pub struct BranchMove {
    pub before: ObjectId,
    pub after: ObjectId,
    /// A pull request or a merge queue moved it.
    pub is_merge: bool,
    pub at: Option<Timestamp>,
}

/// The pushes that made a pull request's branch what it is.
#[derive(Clone, Debug)]
pub struct PushLog {
    pub pushes: Vec<BranchPush>,
    /// If not, the log is withheld or behind, and others may have pushed too.
    pub reaches_head: bool,
}

#[derive(Clone, Debug)]
pub struct BranchPush {
    pub by: Login,
    /// `None` if it created the branch.
    pub before: Option<ObjectId>,
    pub after: ObjectId,
}

/// A submitted review that takes a side.
#[derive(Clone, Debug)]
pub struct PullReview {
    pub id: ReviewId,
    pub by: Login,
    pub state: ReviewState,
    pub commit: Option<ObjectId>,
    pub at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReviewState {
    Approves,
    RequestsChanges,
    Dismissed,
}

#[derive(Clone, Debug)]
pub struct Comment {
    pub id: CommentId,
    /// Whether this very App or token posted it.
    pub is_ours: bool,
    pub body: String,
    pub url: Option<String>,
    pub updated_at: Option<Timestamp>,
}

/// When something appeared on a pull request. GitHub's clock has whole seconds, so the order of comments counts too.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PostedAt {
    /// The newest comment just before.
    pub last_comment: Option<CommentId>,
    pub at: Option<Timestamp>,
}

impl PostedAt {
    pub fn was_by(&self, time: Option<Timestamp>) -> bool {
        self.at.zip(time).is_none_or(|(posted, time)| posted <= time)
    }

    /// Whether the author of a comment could have seen it.
    pub fn precedes(&self, comment: CommentId, written: Option<Timestamp>) -> bool {
        self.last_comment < Some(comment) && self.was_by(written)
    }
}

#[derive(Clone, Debug)]
pub struct Check {
    pub name: &'static str,
    pub commit: ObjectId,
    /// Comes back when someone re-runs the check or clicks its button.
    pub external_id: String,
}

#[derive(Clone, Debug)]
pub struct CheckReport {
    pub conclusion: Conclusion,
    pub title: String,
    pub summary: String,
    pub details: Option<String>,
    pub annotations: Vec<Annotation>,
    pub button: Option<Button>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    Success,
    Failure,
    ActionRequired,
    Cancelled,
}

#[derive(Clone, Debug)]
pub struct Annotation {
    pub path: String,
    pub line: u32,
    pub level: AnnotationLevel,
    pub title: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AnnotationLevel {
    Failure,
    Warning,
}

#[derive(Clone, Debug, Serialize)]
pub struct Button {
    pub identifier: &'static str,
    pub label: &'static str,
    pub description: &'static str,
}
