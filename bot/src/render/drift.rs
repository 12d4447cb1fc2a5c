//! A drifted stack's issue, and the summary of a look for drift.

use askama::Template;
use carina_core::backend::StateLocation;
use carina_core::plan::Cause;
use sha2::{Digest, Sha256};

use super::budget::{Size, fit};
use super::diff::DiffBlock;
use super::text::{Code, Few, count};
use crate::forge::{Issue, IssueNumber, IssueText};
use crate::repo::{ObjectId, StackPath};
use crate::review::{Explained, Note};

const MARKER: &str = "<!-- carina-bot:drift ";
const MOST_STACKS: usize = 200;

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
pub enum Finding {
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

pub fn drift_issue(path: &StackPath, explained: &Explained, branch: &str) -> IssueText {
    // Here drift is the rule, and only what is not drift needs a remark.
    let plain = |cause: &Cause| if *cause == Cause::Drift { Cause::PullRequest } else { *cause };
    let remarks = |note: &Note| Note {
        cause: note.cause.as_ref().map(plain),
        diff_causes: note.diff_causes.iter().map(plain).collect(),
        ..Note::default()
    };
    let notes: Vec<_> = explained.notes.iter().map(remarks).collect();
    let body = fit(Size::Comment, |detail| {
        super::markdown(&IssueView::Body {
            path: Code::new(path),
            branch: Code::new(branch),
            drifted: explained.drifted(),
            diff: Box::new(DiffBlock::new(&explained.shown, &notes, detail)),
            is_cut: detail.is_cut,
            command: Code::long(format_args!("/carina plan {path}")),
        })
    });
    let mut title = super::markdown(&IssueView::Title { path: Code::new(path) }).trim_end().to_owned();
    title.truncate(title.floor_char_boundary(255));
    IssueText { title, body: format!("{}\n{body}", DriftKey::of(&explained.shown.location).0) }
}

/// The issue's body, with a note below its first line.
pub fn drift_gone(issue: &Issue, commit: &ObjectId) -> String {
    let (marker, rest) = issue.text.body.split_once('\n').unwrap_or((&issue.text.body, ""));
    let note = super::markdown(&IssueView::Gone { commit: Code::new(commit.short()) });
    format!("{marker}\n{note}\n{}", &rest[..rest.floor_char_boundary(65_000)])
}

pub fn drift_summary(findings: &[(StackPath, Finding)]) -> String {
    #[derive(Template)]
    #[template(path = "drift/summary.md")]
    struct Summary<'a> {
        drifted: usize,
        stacks: usize,
        rows: Few<(Code, &'a Finding)>,
    }
    let notable = findings.iter().filter(|(_, finding)| *finding != Finding::Steady);
    super::markdown(&Summary {
        drifted: findings.iter().filter(|(_, finding)| matches!(finding, Finding::Drifted(_))).count(),
        stacks: findings.len(),
        rows: Few::of(notable, MOST_STACKS).map(|(path, finding)| (Code::new(path), finding)),
    })
}
