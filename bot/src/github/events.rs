//! A webhook's or a workflow run's payload as an [`Event`].

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::wire::{self, Comment, Identified, User};
use crate::event::{CheckSubject, Confirmation, ConfirmedFrom, Event, EventKind, Origin, Push, parse_command};
use crate::forge::{InstallationId, Login, PullNumber, PullRequest, RepoName};
use crate::repo::ObjectId;

const HANDLED: [&str; 7] =
    ["pull_request", "pull_request_target", "issue_comment", "push", "merge_group", "check_run", "check_suite"];

/// `None` for an event that asks nothing of us.
pub fn parse_event(name: &str, payload: &[u8]) -> Result<Option<Event>, serde_json::Error> {
    if !HANDLED.contains(&name) {
        return Ok(None);
    }
    let payload: Payload = serde_json::from_slice(payload)?;
    let Repository { full_name: repo, default_branch } = payload.repository.clone();
    let installation = payload.installation.as_ref().map(|installation| installation.id);
    Ok(payload.event_kind(name).map(|kind| Event { repo, default_branch, installation, kind }))
}

/// The head that a `pull_request` event speaks of.
pub fn pull_head(payload: &[u8]) -> Option<ObjectId> {
    #[derive(Deserialize)]
    struct WithPull {
        pull_request: wire::PullRequest,
    }
    Some(PullRequest::from(serde_json::from_slice::<WithPull>(payload).ok()?.pull_request).head)
}

#[derive(Deserialize)]
struct Payload {
    #[serde(default)]
    action: String,
    repository: Repository,
    installation: Option<Identified<InstallationId>>,
    sender: Option<User>,
    pull_request: Option<Numbered>,
    changes: Option<Changes>,
    issue: Option<Issue>,
    comment: Option<Comment>,
    #[serde(rename = "ref")]
    reference: Option<String>,
    before: Option<ObjectId>,
    after: Option<ObjectId>,
    merge_group: Option<MergeGroup>,
    check_run: Option<CheckRun>,
    check_suite: Option<CheckSuite>,
    requested_action: Option<RequestedAction>,
}

#[derive(Clone, Deserialize)]
struct Repository {
    full_name: RepoName,
    default_branch: String,
}

#[derive(Deserialize)]
struct Numbered {
    number: PullNumber,
}

#[derive(Deserialize)]
struct Changes {
    base: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Issue {
    number: PullNumber,
    pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct MergeGroup {
    head_sha: ObjectId,
    base_sha: ObjectId,
}

#[derive(Deserialize)]
struct CheckRun {
    head_sha: ObjectId,
    external_id: Option<String>,
}

#[derive(Deserialize)]
struct CheckSuite {
    head_sha: ObjectId,
    #[serde(default)]
    pull_requests: Vec<Numbered>,
}

#[derive(Deserialize)]
struct RequestedAction {
    identifier: String,
}

impl Payload {
    fn event_kind(self, name: &str) -> Option<EventKind> {
        let by = self.sender.map_or_else(Login::ghost, |sender| sender.login);
        match (name, self.action.as_str()) {
            ("pull_request" | "pull_request_target", action) => {
                let pull = self.pull_request?.number;
                match action {
                    "opened" | "reopened" | "synchronize" | "ready_for_review" | "stacked" => {
                        Some(EventKind::PullChanged { pull })
                    }
                    "edited" => self.changes?.base.map(|_| EventKind::PullChanged { pull }),
                    "closed" => Some(EventKind::PullClosed { pull }),
                    _ => None,
                }
            }
            ("issue_comment", "created") => {
                let (issue, comment) = (self.issue?, self.comment?);
                let (pull, is_on_issue) = (issue.number, issue.pull_request.is_none());
                // No bot commands us, so that we and another bot cannot answer each other for ever.
                let by = comment.author.user.filter(|user| !user.is_bot())?.login;
                let origin = Origin { pull, comment: comment.id, by, at: comment.created_at, is_on_issue };
                Some(EventKind::Commented { origin, request: parse_command(&comment.body?)? })
            }
            ("push", _) => {
                let on_default = self.reference?.strip_prefix("refs/heads/") == Some(&self.repository.default_branch);
                let (before, after) = (self.before?, self.after.filter(|after| on_default && !after.is_null())?);
                Some(EventKind::BranchMoved { push: (!before.is_null()).then_some(Push { before, after, by }) })
            }
            ("merge_group", "checks_requested") => {
                self.merge_group.map(|group| EventKind::MergeGroup { head: group.head_sha, base: group.base_sha })
            }
            ("check_suite", "rerequested") => {
                let CheckSuite { head_sha: head, pull_requests } = self.check_suite?;
                Some(match pull_requests[..] {
                    [Numbered { number: pull }] => EventKind::Rerun { pull, head, by },
                    _ => EventKind::RerunAll { head, by },
                })
            }
            ("check_run", action) => {
                let CheckRun { head_sha: head, external_id } = self.check_run?;
                match (action, CheckSubject::parse(&external_id?)?) {
                    ("rerequested", CheckSubject::Pull(pull)) => Some(EventKind::Rerun { pull, head, by }),
                    ("rerequested", CheckSubject::MergeGroup { base }) => Some(EventKind::MergeGroup { head, base }),
                    ("rerequested", CheckSubject::Apply { .. }) => Some(EventKind::BranchMoved { push: None }),
                    ("requested_action", CheckSubject::Apply { token }) => Some(EventKind::Confirmed(Confirmation {
                        by,
                        seen: ConfirmedFrom::Check { commit: head, token },
                        stacks: Vec::new(),
                        allow_destroy: self.requested_action?.identifier == CheckSubject::DESTROY_BUTTON,
                    })),
                    _ => None,
                }
            }
            _ => None,
        }
    }
}
