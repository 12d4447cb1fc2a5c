//! What `/carina fix` and `/carina keep` answer, and the pull request that the second opens.

use askama::Template;

use super::text::{Code, Truncated};
use crate::fixes::Patch;
use crate::forge::{IssueNumber, Login, PullNumber};
use crate::repo::{ObjectId, StackPath};

/// With the lists beside it, this fits a comment.
const LONGEST_DIFF: usize = 20_000;
const MAX_LISTED: usize = 20;

/// What became of a patch.
#[derive(Debug)]
pub enum Delivered {
    /// It changes no file.
    Nothing,
    Commit(ObjectId),
    Pull(PullNumber),
    /// It is in the answer.
    Patch(NotCommitted),
}

#[derive(Debug)]
pub enum NotCommitted {
    NotOptedIn,
    Fork,
    DefaultBranch,
    /// The branch lacks some of what the base has in those files.
    Behind,
    Refused(String),
}

#[derive(Template)]
#[template(path = "reply/patch.md")]
pub(super) struct PatchView {
    done: Truncated<Code>,
    left: Truncated<Code>,
}

impl PatchView {
    pub fn new(patch: &Patch) -> Self {
        let [done, left] = [&patch.done, &patch.left].map(|lines| Truncated::of(lines, MAX_LISTED).map(Code::long));
        Self { done, left }
    }
}

/// Byte for byte, so that `git apply` takes it. Nothing in it can close a fence that is longer than its own backticks.
pub(super) fn fenced_diff(patch: &Patch) -> Option<String> {
    let diff = Some(patch.unified_diff()).filter(|diff| diff.len() <= LONGEST_DIFF && !patch.shows_secret())?;
    let fence = "`".repeat(diff.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    Some(format!("{fence}diff\n{diff}{fence}\n")).filter(|fenced| fenced.len() <= 2 * LONGEST_DIFF)
}

/// The title and the description.
pub fn keep_pull(stack: &StackPath, issue: IssueNumber, by: &Login, patch: &Patch) -> (String, String) {
    #[derive(Template)]
    #[template(path = "drift/keep.md")]
    struct Description {
        stack: Code,
        issue: u64,
        by: Code,
        patch: PatchView,
    }
    let (stack, by) = (Code::new(stack), Code::new(by));
    let mut title = format!("Keep what was changed in AWS in {stack}");
    title.truncate(title.floor_char_boundary(255));
    (title, super::markdown(&Description { stack, issue: issue.0, by, patch: PatchView::new(patch) }))
}
