//! A drifted stack's issue, and the summary of a look for drift.

use askama::Template;
use carina_core::backend::StateLocation;
use carina_core::plan::Cause;
use sha2::{Digest, Sha256};

use super::budget::{Size, fit};
use super::diff::DiffBlock;
use super::text::{Code, Truncated, count};
use crate::forge::{Issue, IssueNumber, IssueText};
use crate::repo::{ObjectId, StackPath};
use crate::review::{AnnotatedPlan, ChangeAnnotations};

const MARKER: &str = "<!-- carina-bot:drift ";
const MAX_STACKS: usize = 200;

/// An issue's first line. It follows the state, so moving the stack's directory keeps the issue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DriftKey(String);

impl DriftKey {
    pub fn of(location: &StateLocation) -> Self {
        Self(format!("{MARKER}{} -->", hex::encode(&Sha256::digest(location.to_string())[..16])))
    }

    pub fn on(issue: &Issue) -> Option<Self> {
        issue.text.body.lines().next().filter(|line| line.starts_with(MARKER)).map(|line| Self(line.to_owned()))
    }
}

/// What became of one stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DriftStatus {
    Drifted(IssueNumber),
    Steady,
    /// An apply is running, so state and AWS may differ for the moment.
    Busy,
    NotPlanned(String),
}

#[derive(Template)]
#[template(path = "drift/issue.md")]
enum IssueView {
    #[template(block = "title")]
    Title { path: Code },
    #[template(block = "body")]
    Body { path: Code, branch: Code, drifted: usize, diff: Box<DiffBlock>, is_cut: bool, command: Code },
    #[template(block = "gone")]
    Gone { commit: Code },
}

pub fn drift_issue(path: &StackPath, annotated: &AnnotatedPlan, branch: &str) -> IssueText {
    // Here drift is the rule, and only what is not drift needs a remark.
    let plain = |cause: &Cause| if *cause == Cause::Drift { Cause::PullRequest } else { *cause };
    let remarks = |note: &ChangeAnnotations| ChangeAnnotations {
        cause: note.cause.as_ref().map(plain),
        diff_causes: note.diff_causes.iter().map(plain).collect(),
        ..ChangeAnnotations::default()
    };
    let notes: Vec<_> = annotated.notes.iter().map(remarks).collect();
    let body = fit(Size::Comment, |detail| {
        super::markdown(&IssueView::Body {
            path: Code::new(path),
            branch: Code::new(branch),
            drifted: annotated.drifted(),
            diff: Box::new(DiffBlock::new(&annotated.shown, &notes, detail)),
            is_cut: detail.is_cut,
            command: Code::long(format_args!("/carina plan {path}")),
        })
    });
    let mut title = super::markdown(&IssueView::Title { path: Code::new(path) }).trim_end().to_owned();
    title.truncate(title.floor_char_boundary(255));
    IssueText { title, body: format!("{}\n{body}", DriftKey::of(&annotated.shown.location).0) }
}

/// The issue's body, with a note below its first line.
pub fn drift_gone(issue: &Issue, commit: &ObjectId) -> String {
    let (marker, rest) = issue.text.body.split_once('\n').unwrap_or((&issue.text.body, ""));
    let note = super::markdown(&IssueView::Gone { commit: Code::new(commit.short()) });
    format!("{marker}\n{note}\n{}", &rest[..rest.floor_char_boundary(65_000)])
}

pub fn drift_summary(statuses: &[(StackPath, DriftStatus)]) -> String {
    #[derive(Template)]
    #[template(path = "drift/summary.md")]
    struct Summary<'a> {
        drifted: usize,
        stacks: usize,
        rows: Truncated<(Code, &'a DriftStatus)>,
    }
    let notable = statuses.iter().filter(|(_, status)| *status != DriftStatus::Steady);
    super::markdown(&Summary {
        drifted: statuses.iter().filter(|(_, status)| matches!(status, DriftStatus::Drifted(_))).count(),
        stacks: statuses.len(),
        rows: Truncated::of(notable, MAX_STACKS).map(|(path, status)| (Code::new(path), status)),
    })
}
