//! GitHub's JSON, with only the fields that we read, so that a new field or value breaks nothing.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::forge::{self, CheckId, CommentId, Login, PullNumber, RepoId, RepoName, ReviewId, ReviewState};
use crate::repo::ObjectId;

#[derive(Deserialize)]
pub(super) struct User {
    pub login: Login,
    #[serde(rename = "type")]
    kind: Option<String>,
}

impl User {
    pub fn is_bot(&self) -> bool {
        self.kind.as_deref() == Some("Bot") || self.login.as_str().ends_with("[bot]")
    }
}

pub(super) fn login_of(user: Option<User>) -> Login {
    user.map_or_else(Login::ghost, |user| user.login)
}

#[derive(Deserialize)]
pub(super) struct AppProfile {
    pub slug: String,
}

#[derive(Deserialize)]
pub(super) struct Identified<T> {
    pub id: T,
}

#[derive(Deserialize)]
pub(super) struct Repository {
    pub id: Option<RepoId>,
    pub full_name: RepoName,
}

#[derive(Deserialize)]
pub(super) struct PullSummary {
    pub number: PullNumber,
    pub merged_at: Option<Timestamp>,
    merge_commit_sha: Option<String>,
    pub base: Option<SummaryBase>,
}

#[derive(Deserialize)]
pub(super) struct SummaryBase {
    pub repo: Option<Repository>,
}

impl PullSummary {
    pub fn into_merge(self) -> Option<forge::ListedMerge> {
        let commit = self.merge_commit_sha.and_then(|sha| sha.try_into().ok());
        Some(forge::ListedMerge { pull: self.number, at: self.merged_at?, commit })
    }
}

#[derive(Deserialize)]
pub(super) struct TimelineEvent {
    pub event: Option<String>,
    pub actor: Option<User>,
}

#[derive(Deserialize)]
pub(super) struct PullRequest {
    number: PullNumber,
    state: String,
    user: Option<User>,
    draft: Option<bool>,
    pub head: Branch,
    pub base: Branch,
    stack: Option<Stack>,
    commits: Option<usize>,
    merged: Option<bool>,
    merged_at: Option<Timestamp>,
    merged_by: Option<User>,
    /// Only a hint, so one that names no commit must not fail the whole pull request.
    merge_commit_sha: Option<String>,
}

#[derive(Deserialize)]
struct Stack {
    base: StackBase,
}

#[derive(Deserialize)]
struct StackBase {
    #[serde(rename = "ref")]
    name: String,
    sha: Option<ObjectId>,
}

#[derive(Deserialize)]
pub(super) struct Branch {
    #[serde(rename = "ref")]
    pub name: String,
    pub sha: ObjectId,
    /// Null once a fork has been deleted.
    pub repo: Option<Repository>,
}

impl From<PullRequest> for forge::PullRequest {
    fn from(pull: PullRequest) -> Self {
        let state = if pull.merged.unwrap_or(pull.merged_at.is_some()) {
            let merge = forge::Merge {
                by: login_of(pull.merged_by),
                at: pull.merged_at,
                commit: pull.merge_commit_sha.and_then(|sha| sha.try_into().ok()),
            };
            forge::PullState::Merged(merge)
        } else if pull.state == "open" {
            forge::PullState::Open
        } else {
            forge::PullState::Closed
        };
        let repos = pull.head.repo.zip(pull.base.repo);
        let is_stacked = pull.stack.is_some();
        let (base_branch, base) = match pull.stack {
            Some(Stack { base }) => (base.name, base.sha.unwrap_or(pull.base.sha)),
            None => (pull.base.name, pull.base.sha),
        };
        Self {
            number: pull.number,
            author: login_of(pull.user),
            state,
            draft: pull.draft.unwrap_or(false),
            from_fork: repos.is_none_or(|(head, base)| head.full_name != base.full_name),
            head: pull.head.sha,
            head_branch: pull.head.name,
            base_branch,
            base,
            is_stacked,
            commits: pull.commits,
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Review {
    id: ReviewId,
    user: Option<User>,
    state: String,
    commit_id: Option<ObjectId>,
    submitted_at: Option<Timestamp>,
}

impl Review {
    /// A comment or a pending review takes no side.
    pub fn into_model(self) -> Option<forge::PullReview> {
        let state = match self.state.to_ascii_uppercase().as_str() {
            "APPROVED" => ReviewState::Approves,
            "CHANGES_REQUESTED" => ReviewState::RequestsChanges,
            "DISMISSED" => ReviewState::Dismissed,
            _ => return None,
        };
        Some(forge::PullReview {
            id: self.id,
            by: self.user?.login,
            state,
            commit: self.commit_id,
            at: self.submitted_at,
        })
    }
}

#[derive(Deserialize)]
pub(super) struct Comment {
    pub id: CommentId,
    #[serde(flatten)]
    pub author: Author,
    pub body: Option<String>,
    html_url: Option<String>,
    pub created_at: Option<Timestamp>,
    updated_at: Option<Timestamp>,
}

/// Who wrote a comment or an issue.
#[derive(Deserialize)]
pub(super) struct Author {
    pub user: Option<User>,
    pub performed_via_github_app: Option<Identified<u64>>,
}

impl Comment {
    pub fn into_model(self, is_ours: bool) -> forge::Comment {
        let body = self.body.unwrap_or_default();
        forge::Comment { id: self.id, is_ours, body, url: self.html_url, updated_at: self.updated_at }
    }
}

#[derive(Serialize)]
pub(super) struct CommentBody<'a> {
    pub body: &'a str,
}

#[derive(Deserialize)]
pub(super) struct Permission {
    pub permission: String,
}

#[derive(Deserialize)]
pub(super) struct Membership {
    pub state: String,
}

#[derive(Deserialize)]
pub(super) struct CheckRun {
    pub id: CheckId,
    pub status: Option<String>,
    pub conclusion: Option<String>,
    pub external_id: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct CheckRuns {
    pub check_runs: Vec<CheckRun>,
}

#[derive(Serialize)]
pub(super) struct NewCheckRun<'a> {
    pub name: &'a str,
    pub head_sha: &'a ObjectId,
    pub external_id: &'a str,
    pub status: &'static str,
}

#[derive(Serialize)]
pub(super) struct FinishedCheckRun<'a> {
    status: &'static str,
    conclusion: forge::Conclusion,
    output: Output<'a>,
    actions: &'a [forge::Button],
}

#[derive(Serialize)]
struct Output<'a> {
    title: &'a str,
    summary: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
    annotations: Vec<Annotation<'a>>,
}

#[derive(Serialize)]
struct Annotation<'a> {
    path: &'a str,
    start_line: u32,
    end_line: u32,
    annotation_level: forge::AnnotationLevel,
    title: &'a str,
    message: &'a str,
}

impl<'a> From<&'a forge::CheckReport> for FinishedCheckRun<'a> {
    /// One request takes 50 annotations. More requests could repeat some, and nobody reads more.
    fn from(report: &'a forge::CheckReport) -> Self {
        let within = |text: &'a str, bytes| &text[..text.floor_char_boundary(bytes)];
        let annotations = report.annotations.iter().take(50).map(|annotation| Annotation {
            path: &annotation.path,
            start_line: annotation.line,
            end_line: annotation.line,
            annotation_level: annotation.level,
            title: within(&annotation.title, 255),
            message: within(&annotation.message, 8192),
        });
        let output = Output {
            title: within(&report.title, 255),
            summary: &report.summary,
            text: report.details.as_deref(),
            annotations: annotations.collect(),
        };
        Self { status: "completed", conclusion: report.conclusion, output, actions: report.button.as_slice() }
    }
}
