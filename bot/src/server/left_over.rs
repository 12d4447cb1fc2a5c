//! Finds the notifications that the last process did not send. Catching up does that too, so this is for when it is off.

use std::sync::Arc;

use super::Node;

pub(super) async fn send_notifications(node: Arc<Node>) {
    if let Err(error) = look(&node).await {
        tracing::warn!("cannot look for notifications to send: {error:#}");
    }
}

async fn look(node: &Node) -> anyhow::Result<()> {
    let mut first_failure = Ok(());
    for installation in node.github.installations().await?.iter().filter(|one| one.suspended_at.is_none()) {
        for installed in node.github.repositories(installation.id).await? {
            if node.served.includes(&installed.repo) && node.courier.wants_any(&installed.repo) {
                let github = node.github.repository(installation.id, &installed.repo);
                let workflow = &node.repositories.open(&installed.repo).await?.workflow;
                first_failure = first_failure.and(workflow.send_left_over(&github, &installed.default_branch).await);
            }
        }
    }
    first_failure
}
