//! Finds the folder that has this repository's records, whatever it was called when they were written.

use super::context::JobContext;
use crate::forge::{RepoId, RepoName};
use crate::records::{Filing, Folders, RecordError, RecordStore};

pub(super) async fn find_filing(ctx: &JobContext<'_>, store: &RecordStore) -> anyhow::Result<Filing> {
    let Some(id) = ctx.forge.id().await? else { return Ok(Filing::ByName) };
    let folders = store.folders().await?;
    let folder = match folders.claimed_by(id) {
        Some(folder) => folder.clone(),
        None => claim(ctx, store, &folders, id).await?,
    };
    Ok(Filing::new(ctx.repo, folder))
}

async fn claim(ctx: &JobContext<'_>, store: &RecordStore, folders: &Folders, id: RepoId) -> anyhow::Result<RepoName> {
    let folder = own_unclaimed(ctx, store, folders).await?.unwrap_or_else(|| folders.vacant(ctx.repo, id));
    // The bucket may not exist yet. The next job comes to the same folder, and claims it then.
    if let Err(error) = store.claim_folder(&folder, id).await {
        tracing::debug!("{}", error.with_causes());
    }
    Ok(folder)
}

/// A folder with no ID is ours if it has our name, or a name that the forge still leads to us.
async fn own_unclaimed(
    ctx: &JobContext<'_>,
    store: &RecordStore,
    folders: &Folders,
) -> anyhow::Result<Option<RepoName>> {
    if let Some(folder) = folders.unclaimed().find(|folder| folder.is_same(ctx.repo)) {
        return Ok(Some(folder.clone()));
    }
    for folder in folders.unclaimed() {
        // Hundreds of repositories can share a bucket, so the forge is asked only about those with our history.
        let may_be_ours = match store.cursor(folder).await {
            Ok(Some(cursor)) => ctx.git.has(&cursor.commit).await?,
            Ok(None) | Err(RecordError::Unreadable(_)) => true,
            Err(error) => return Err(error.into()),
        };
        if may_be_ours && ctx.forge.answers_to(folder).await? {
            return Ok(Some(folder.clone()));
        }
    }
    Ok(None)
}
