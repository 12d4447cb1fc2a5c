//! Who pushed to a pull request's branch. A commit can name any author, but GitHub's own log cannot be made up.

use serde::Deserialize;

use super::{GitHub, wire};
use crate::forge::{BranchPush, ForgeError, PullNumber, url_segment};
use crate::repo::ObjectId;

#[derive(Deserialize)]
struct Activity {
    actor: Option<wire::User>,
    before: ObjectId,
    after: ObjectId,
}

impl GitHub {
    pub(super) async fn pushes_to_head(&self, number: PullNumber) -> Result<Vec<BranchPush>, ForgeError> {
        let pull: wire::PullRequest = self.client().get(&self.path(&format!("pulls/{number}"))).await?;
        let wire::Branch { name, sha: head, repo: Some(repo) } = pull.head else { return Ok(Vec::new()) };
        let path = format!("/repos/{}/activity?ref={}", repo.full_name, url_segment(&format!("refs/heads/{name}")));
        match self.client().list(&path).await {
            Ok(log) => Ok(leading_to(&head, log)),
            // A private fork's log is not ours to read.
            Err(error @ (ForgeError::NotFound(_) | ForgeError::Forbidden(_))) => {
                tracing::warn!("only its author is known to have pushed to pull request {number}: {error}");
                Ok(Vec::new())
            }
            Err(error) => Err(error),
        }
    }
}

/// `log` is newest first. It also has what happened after the merge, and to earlier branches of the same name.
fn leading_to(head: &ObjectId, log: Vec<Activity>) -> Vec<BranchPush> {
    let later = log.iter().position(|activity| activity.after == *head).unwrap_or(0);
    let mut pushes = Vec::new();
    for Activity { actor, before, after } in log.into_iter().skip(later).filter(|activity| !activity.after.is_null()) {
        let is_creation = before.is_null();
        pushes.push(BranchPush { by: wire::login_of(actor), before: (!is_creation).then_some(before), after });
        if is_creation {
            break;
        }
    }
    pushes
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pushers(head: &str) -> Vec<String> {
        let log =
            [("later", "2", "3"), ("second", "1", "2"), ("first", "0", "1"), ("old", "9", "0"), ("old", "0", "9")];
        let log = log.map(|(login, before, after)| {
            json!({ "actor": { "login": login }, "before": before.repeat(40), "after": after.repeat(40) })
        });
        let pushes = leading_to(&head.repeat(40).try_into().unwrap(), serde_json::from_value(json!(log)).unwrap());
        pushes.iter().map(|push| push.by.to_string()).collect()
    }

    #[test]
    fn only_the_pushes_from_the_branchs_creation_to_its_head_count() {
        assert_eq!(pushers("2"), ["second", "first"]);
    }

    #[test]
    fn a_log_that_lacks_the_head_counts_whole() {
        assert_eq!(pushers("4"), ["later", "second", "first"]);
    }
}
