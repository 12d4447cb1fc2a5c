//! Makes a patch into a commit, where the repository has opted in and the forge allows it.

use std::io::ErrorKind;
use std::path::Path;

use carina_lang::{FILE_BYTES, FileKind, Files};

use super::context::JobContext;
use super::reviewers::REQUESTED_BY;
use crate::fixes::Patch;
use crate::forge::{ForgeError, Login, NewCommit, NewFile, Writer};
use crate::render::NotCommitted;
use crate::repo::{ObjectId, Settings, Tree};

/// A commit that is on no branch yet.
pub(super) struct Committed {
    pub id: ObjectId,
    pub writer: Box<dyn Writer>,
}

pub(super) struct CommitRequest<'a> {
    pub patch: &'a Patch,
    pub parent: &'a ObjectId,
    pub subject: &'a str,
    /// They count as its author.
    pub by: &'a Login,
}

pub(super) async fn commit(
    ctx: &JobContext<'_>,
    settings: &Settings,
    CommitRequest { patch, parent, subject, by }: CommitRequest<'_>,
) -> anyhow::Result<Result<Committed, NotCommitted>> {
    if !settings.commit_fixes {
        return Ok(Err(NotCommitted::NotOptedIn));
    }
    let tree = ctx.git.tree(parent).await?;
    let files = new_files(patch, &tree);
    tree.check_intact()?;
    let Some(files) = files else { return Ok(Err(NotCommitted::Behind)) };
    let (parent_tree, message) = (ctx.git.tree_of(parent).await?, format!("{subject}\n\n{REQUESTED_BY}: {by}\n"));
    let commit = NewCommit { parent: parent.clone(), parent_tree, message, files };
    let committing = async {
        let writer = ctx.forge.writer().await?;
        Ok(Committed { id: writer.commit(&commit).await?, writer })
    };
    Ok(unless_refused(committing.await)?)
}

/// An outage fails the job, which is tried again. A refusal would only be repeated, so the answer has the patch.
pub(super) fn unless_refused<T>(result: Result<T, ForgeError>) -> Result<Result<T, NotCommitted>, ForgeError> {
    match result {
        Err(outage @ ForgeError::Unavailable(_)) => Err(outage),
        result => Ok(result.map_err(|refusal| NotCommitted::Refused(refusal.to_string()))),
    }
}

/// `None` if a file is not as the patch has it before, so that writing it would change more than the patch shows.
fn new_files(patch: &Patch, tree: &Tree) -> Option<Vec<NewFile>> {
    let root = Path::new("");
    let mut files = Vec::new();
    for (path, edit) in &patch.files {
        // A file is written where a link leads, and the link stays.
        let real = match (tree.find(root, path.to_str()?), &edit.before) {
            (Ok(real), Some(before)) if tree.read(&real, FILE_BYTES).ok()? == before.as_bytes() => real,
            (Err(error), None) if error.kind() == ErrorKind::NotFound => {
                tree.find(root, path.parent()?.to_str()?).ok()?.join(path.file_name()?)
            }
            _ => return None,
        };
        let is_executable = tree.kind(&real).is_ok_and(|kind| kind == FileKind::Executable);
        files.push(NewFile { path: real.to_str()?.to_owned(), text: edit.after.clone(), is_executable });
    }
    Some(files)
}
