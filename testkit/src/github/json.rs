//! The fake's objects as GitHub's API shows them.

use serde_json::{Value, json};

use super::Visibility;
use super::auth::{APP_ID, APP_LOGIN};
use super::state::{CheckRun, Comment, Move, Push, Review, State, now};

pub(super) fn user(login: &str) -> Value {
    json!({ "login": login, "type": if login.ends_with("[bot]") { "Bot" } else { "User" } })
}

pub(super) fn repository(state: &State, full_name: &str) -> Value {
    // Forks and their parents are not kept, and share an ID that no other repository has.
    let id = state.repos.get(full_name).map_or(1, |repo| repo.id);
    let (owner, name) = full_name.split_once('/').expect("OWNER/REPO");
    json!({ "id": id, "name": name, "full_name": full_name, "owner": user(owner), "default_branch": "main",
        "private": state.visibility(full_name) != Some(Visibility::Public) })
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
        "head": { "ref": pull.branch, "sha": pull.head_sha, "repo": repository(state, &head_repo) },
        "base": { "ref": pull.base, "sha": pull.base_sha, "repo": repository(state, repo) },
        "commits": pull.commits,
        "merged": merge.is_some(),
        "merged_at": merge.map(|merge| merge.at),
        "merged_by": merge.map(|merge| user(&merge.by)),
        "updated_at": pull.updated_at,
    });
    if let Some(base) = &pull.stack_base {
        value["stack"] = json!({ "base": { "ref": base, "sha": state.repos[repo].git.tip(base) } });
    }
    if !state.omit_merge_commits {
        value["merge_commit_sha"] = json!(merge.and_then(|merge| merge.commits.last()));
    }
    value
}

/// Lists give less than a single pull request does.
pub(super) fn pull_in_list(state: &State, repo: &str, number: u64) -> Value {
    let mut value = pull(state, repo, number);
    let fields = value.as_object_mut().expect("an object");
    fields.remove("commits");
    fields.remove("merged");
    fields.remove("merged_by");
    value
}

/// A merged pull request of the repository that a fork was made from.
pub(super) fn parents_pull(state: &State, number: u64, commit: &str) -> Value {
    let base = json!({ "ref": "main", "sha": commit, "repo": repository(state, "upstream/infra") });
    json!({ "number": number, "state": "closed", "merged_at": now(), "merge_commit_sha": commit, "base": base })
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

pub(super) fn branch_activity(moved: &Move) -> Value {
    let mut value = activity(&moved.push);
    value["activity_type"] = moved.kind.into();
    value["timestamp"] = json!(moved.at);
    value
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
