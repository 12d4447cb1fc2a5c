//! A drifted stack's issue, and the summary of a look for drift.

use askama::Template;
use carina_core::backend::StateLocation;
use carina_core::plan::{Cause, Drift};
use sha2::{Digest, Sha256};

use super::budget::{Size, fit};
use super::diff::DiffBlock;
use super::text::{Code, Truncated, count, one_line};
use super::value::change_lines;
use crate::forge::{CommentId, Issue, IssueNumber, IssueText};
use crate::repo::{ObjectId, StackPath};
use crate::review::{AnnotatedPlan, ChangeAnnotations};

const MARKER: &str = "<!-- carina-bot:drift ";
/// The second line of an issue that has been edited. It has the newest comment from before the edit.
const EDITED: &str = "<!-- carina-bot:edited-after ";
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
    /// The repository has issues disabled.
    DriftedWithoutIssue,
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
    Body {
        path: Code,
        branch: Code,
        drifted: usize,
        lines: Truncated<String>,
        has_unset: bool,
        diff: Option<Box<DiffBlock>>,
        is_cut: bool,
    },
    #[template(block = "gone")]
    Gone { commit: Code },
    #[template(block = "copy")]
    Copy { first: u64 },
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
    let lines = drift_lines(&annotated.drift);
    let body = fit(Size::Comment, |detail| {
        super::markdown(&IssueView::Body {
            path: Code::new(path),
            branch: Code::new(branch),
            drifted: annotated.drift.count(),
            lines: Truncated::of(&lines, detail.mild_rows).map(|line| one_line(line, detail.line_width)),
            has_unset: !annotated.drift.unset.is_empty(),
            diff: annotated.shown.has_changes().then(|| Box::new(DiffBlock::new(&annotated.shown, &notes, detail))),
            is_cut: detail.is_cut,
        })
    });
    let mut title = super::markdown(&IssueView::Title { path: Code::new(path) }).trim_end().to_owned();
    title.truncate(title.floor_char_boundary(255));
    IssueText { title, body: format!("{}\n{body}", DriftKey::of(&annotated.shown.location).0) }
}

/// From what the last apply left to what AWS has. Each starts with a sign, so none can close a fence.
pub fn drift_lines(drift: &Drift) -> Vec<String> {
    let name = |address: &carina_lang::Address| one_line(&address.to_string(), usize::MAX);
    let mut lines =
        Vec::from_iter(drift.vanished.iter().map(|one| format!("- {}  # deleted outside Carina", name(one))));
    let changed = drift.changed.iter().map(|change| (change, ""));
    for (change, remark) in changed.chain(drift.unset.iter().map(|change| (change, "  # not set in the files"))) {
        lines.push(format!("! {}{remark}", name(&change.address)));
        lines.extend(
            change_lines(change).iter().map(|line| format!("{}     {} = {}", line.sign, line.path, line.value)),
        );
    }
    lines
}

/// A command counts only for what the issue showed when it was written, so an edit says where it falls among them.
pub fn with_last_comment(text: IssueText, last: Option<CommentId>) -> IssueText {
    let Some(last) = last else { return text };
    IssueText { body: text.body.replacen('\n', &format!("\n{EDITED}{} -->\n", last.0), 1), ..text }
}

pub fn last_comment_before(issue: &Issue) -> Option<CommentId> {
    issue.text.body.lines().nth(1)?.strip_prefix(EDITED)?.strip_suffix(" -->")?.parse().ok().map(CommentId)
}

pub fn shows_the_same(one: &IssueText, other: &IssueText) -> bool {
    let is_shown = |line: &&str| !line.starts_with(EDITED);
    let [lines, others] = [one, other].map(|text| text.body.trim_end().lines().filter(is_shown));
    one.title == other.title && lines.eq(others)
}

pub fn drift_gone(issue: &Issue, commit: &ObjectId) -> String {
    with_note(issue, &IssueView::Gone { commit: Code::new(commit.short()) })
}

pub fn drift_copy(issue: &Issue, first: IssueNumber) -> String {
    with_note(issue, &IssueView::Copy { first: first.0 })
}

/// The issue's body, with the note below its first line.
fn with_note(issue: &Issue, note: &IssueView) -> String {
    let (marker, rest) = issue.text.body.split_once('\n').unwrap_or((&issue.text.body, ""));
    let note = super::markdown(note);
    format!("{marker}\n{note}\n{}", &rest[..rest.floor_char_boundary(65_000)])
}

pub fn drift_summary(statuses: &[(StackPath, DriftStatus)]) -> String {
    #[derive(Template)]
    #[template(path = "drift/summary.md")]
    struct Summary<'a> {
        drifted: usize,
        stacks: usize,
        /// Those that could not be looked at, and are not among `stacks`.
        missed: usize,
        rows: Truncated<(Code, &'a DriftStatus)>,
    }
    let notable = statuses.iter().filter(|(_, status)| *status != DriftStatus::Steady);
    let missed = notable
        .clone()
        .filter(|(_, status)| !matches!(status, DriftStatus::Drifted(_) | DriftStatus::DriftedWithoutIssue))
        .count();
    super::markdown(&Summary {
        missed,
        drifted: statuses
            .iter()
            .filter(|(_, status)| matches!(status, DriftStatus::Drifted(_) | DriftStatus::DriftedWithoutIssue))
            .count(),
        stacks: statuses.len() - missed,
        rows: Truncated::of(notable, MAX_STACKS).map(|(path, status)| (Code::new(path), status)),
    })
}
