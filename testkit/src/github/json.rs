//! The fake's objects as GitHub's API shows them.

use serde_json::{Value, json};

use super::auth::{APP_ID, APP_LOGIN};
use super::state::{CheckRun, Comment, Push, Review, State};

pub(super) fn user(login: &str) -> Value {
    json!({ "login": login, "type": if login.ends_with("[bot]") { "Bot" } else { "User" } })
}

pub(super) fn repository(full_name: &str) -> Value {
    let (owner, name) = full_name.split_once('/').expect("OWNER/REPO");
    json!({ "name": name, "full_name": full_name, "owner": user(owner), "default_branch": "main" })
}

pub(super) fn pull(state: &State, repo: &str, number: u64) -> Value {
    let pull = &state.repos[repo].pulls[&number];
    let head_repo = if pull.from_fork { format!("{}/fork", pull.author) } else { repo.to_owned() };
    let merge = pull.merge.as_ref();
    let mut value = json!({
        "number": number,
        "state": if pull.open { "open" } else { "closed" },
        "draft": pull.draft,
        "user": user(&pull.author),
        "head": { "ref": format!("change-{number}"), "sha": pull.head_sha, "repo": repository(&head_repo) },
        "base": { "ref": pull.base, "sha": pull.base_sha, "repo": repository(repo) },
        "merged": merge.is_some(),
        "merged_at": merge.map(|merge| merge.at),
        "merged_by": merge.map(|merge| user(&merge.by)),
        "updated_at": pull.updated_at,
    });
    if !state.omit_merge_commits {
        value["merge_commit_sha"] = json!(merge.and_then(|merge| merge.commits.last()));
    }
    value
}

/// Lists give less than a single pull request does.
pub(super) fn pull_in_list(state: &State, repo: &str, number: u64) -> Value {
    let mut value = pull(state, repo, number);
    let fields = value.as_object_mut().expect("an object");
    fields.remove("merged");
    fields.remove("merged_by");
    value
}

pub(super) fn comment(repo: &str, comment: &Comment) -> Value {
    json!({
        "id": comment.id,
        "html_url": format!("https://github.test/{repo}/pull/{}#issuecomment-{}", comment.issue, comment.id),
        "user": user(&comment.author),
        "body": comment.body,
        "created_at": comment.created_at,
        "updated_at": comment.updated_at,
        "performed_via_github_app": (comment.author == APP_LOGIN).then(|| json!({ "id": APP_ID })),
    })
}

pub(super) fn review(review: &Review) -> Value {
    json!({
        "id": review.id,
        "user": user(&review.author),
        "state": review.state,
        "commit_id": review.commit,
        "submitted_at": review.at,
    })
}

pub(super) fn activity(push: &Push) -> Value {
    json!({ "actor": user(&push.by), "before": push.before.clone().unwrap_or_else(|| "0".repeat(40)), "after": push.after })
}

pub(super) fn check_run(check: &CheckRun) -> Value {
    json!({
        "id": check.id,
        "name": check.name,
        "head_sha": check.head_sha,
        "external_id": check.external_id,
        "status": if check.conclusion.is_some() { "completed" } else { "in_progress" },
        "conclusion": check.conclusion,
        "pull_requests": [],
    })
}
