//! When a branch was under `plan_only`. Nothing is recorded meanwhile, so only the settings file's history can say.

use super::settings::SETTINGS_FILE;
use super::{GitError, ObjectId, Repository, Settings, Tree};

/// `tree` is that of `commit`. A file with a mistake can turn `plan_only` on, and never off.
pub async fn is_on(git: &Repository, commit: &ObjectId, tree: &Tree) -> Result<bool, GitError> {
    if let Some(is_on) = setting_in(tree)? {
        return Ok(is_on);
    }
    for version in git.changes_to(SETTINGS_FILE, commit).await? {
        if let Some(is_on) = setting_in(&*git.tree(&version).await?)? {
            return Ok(is_on);
        }
    }
    Ok(false)
}

/// Where the branch was before `plan_only` was last turned on, or its first commit if that already had it.
pub async fn last_start(git: &Repository, tip: &ObjectId) -> Result<Option<ObjectId>, GitError> {
    let mut turned_on = None;
    for version in git.changes_to(SETTINGS_FILE, tip).await? {
        match setting_in(&*git.tree(&version).await?)? {
            Some(true) => turned_on = Some(version),
            Some(false) if turned_on.is_some() => break,
            Some(false) | None => {}
        }
    }
    let Some(commit) = turned_on else { return Ok(None) };
    Ok(Some(git.line(None, &commit, 1).await?.pop().map_or(commit, |step| step.before)))
}

/// `None` for a file with a mistake. One that could not be fetched may say anything, so that is an error.
fn setting_in(tree: &Tree) -> Result<Option<bool>, GitError> {
    let setting = Settings::read_plan_only(tree);
    tree.check_reads().map(|()| setting)
}
