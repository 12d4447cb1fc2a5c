//! How a branch has moved, and who moved it. A commit can name any author, but GitHub's own log cannot be made up.

use std::time::Duration;

use carina_core::retry::Backoff;
use jiff::Timestamp;
use serde::Deserialize;

use super::{GitHub, wire};
use crate::forge::{BranchMove, BranchPush, ForgeError, PullNumber, PushLog, url_segment};
use crate::repo::ObjectId;

/// How long a log that lacks the head commit is given to catch up.
fn catching_up() -> Backoff {
    Backoff::exact(Duration::from_secs(1), 2.0, Duration::from_secs(2), 2)
}

#[derive(Deserialize)]
pub(super) struct Activity {
    actor: Option<wire::User>,
    before: ObjectId,
    after: ObjectId,
    #[serde(rename = "activity_type")]
    kind: Option<String>,
    timestamp: Option<Timestamp>,
}

impl From<Activity> for BranchMove {
    fn from(Activity { before, after, kind, timestamp, .. }: Activity) -> Self {
        let is_merge = matches!(kind.as_deref(), Some("pr_merge" | "merge_queue_merge"));
        Self { before, after, is_merge, at: timestamp }
    }
}

impl GitHub {
    pub(super) async fn pushes_to_head(&self, number: PullNumber) -> Result<PushLog, ForgeError> {
        let withheld = PushLog { pushes: Vec::new(), reaches_head: false };
        let pull: wire::PullRequest = self.client().get(&self.path(&format!("pulls/{number}"))).await?;
        let wire::Branch { name, sha: head, repo: Some(repo) } = pull.head else { return Ok(withheld) };
        let path = format!("/repos/{}/activity?ref={}", repo.full_name, url_segment(&format!("refs/heads/{name}")));
        let mut backoff = catching_up();
        loop {
            let log = match self.client().list(&path).await {
                Ok(log) => leading_to(&head, log),
                // A private fork's log is not ours to read.
                Err(error @ (ForgeError::NotFound(_) | ForgeError::Forbidden(_))) => {
                    tracing::warn!("{error}");
                    return Ok(withheld);
                }
                Err(error) => return Err(error),
            };
            if log.reaches_head || !backoff.wait().await {
                return Ok(log);
            }
        }
    }
}

/// `log` is newest first. It also has what happened after the merge, and to earlier branches of the same name.
fn leading_to(head: &ObjectId, log: Vec<Activity>) -> PushLog {
    let later = log.iter().position(|activity| activity.after == *head);
    let mut log = log.into_iter().skip(later.unwrap_or(0)).peekable();
    let mut pushes = Vec::new();
    while let Some(Activity { actor, before, after, .. }) = log.next() {
        let is_creation = before.is_null();
        let restores = is_creation && log.peek().is_some_and(|older| older.after.is_null() && older.before == after);
        if restores || after.is_null() {
            continue;
        }
        pushes.push(BranchPush { by: wire::login_of(actor), before: (!is_creation).then_some(before), after });
        if is_creation {
            break;
        }
    }
    PushLog { pushes, reaches_head: later.is_some() }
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
        let log = leading_to(&head.repeat(40).try_into().unwrap(), serde_json::from_value(json!(log)).unwrap());
        log.pushes.iter().map(|push| push.by.to_string()).collect()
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
