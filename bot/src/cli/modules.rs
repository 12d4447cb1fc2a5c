//! `modules update`.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use carina_lang::{
    CommitId, Diagnostics, LATER_LOCK, LOCK_FILE, Loader, ModuleLock, directory_of, is_source, repository_root,
};

use super::{Exit, terminal, workspace};
use crate::repo::{Fetch, OtherRepositories, RepositoryFiles};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the commit that each tag names now into carina-modules.lock
    Update {
        /// Only the tags that are used in this directory or below it
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
}

pub fn run(Command::Update { dir }: &Command) -> anyhow::Result<Exit> {
    let others = workspace::other_repositories(Fetch::IfMissing);
    let loader = Loader { files: Arc::new(RepositoryFiles::of_disk(others.clone())), ..workspace::offline_loader() };
    let top = dir.canonicalize().with_context(|| format!("cannot read the directory {}", dir.display()))?;
    let mut by_lock: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
    for dir in configurations(&top)? {
        let lock = match ModuleLock::find(&*loader.files, &dir).map_err(Diagnostics::from)? {
            Some(found) => std::path::absolute(found)?,
            None => repository_root(&top).unwrap_or(&top).join(LOCK_FILE),
        };
        by_lock.entry(lock).or_default().push(dir);
    }
    ensure!(!by_lock.is_empty(), "there is no .crn file in {} or below it", dir.display());
    for (path, dirs) in &by_lock {
        update(&loader, &others, path, dirs, directory_of(path).starts_with(&top))?;
    }
    Ok(Exit::Success)
}

/// `is_whole` says that no other directory uses this lock file, so that what none of `dirs` uses can go.
fn update(
    loader: &Loader,
    others: &OtherRepositories,
    path: &Path,
    dirs: &[PathBuf],
    mut is_whole: bool,
) -> anyhow::Result<()> {
    let old = match path.exists().then(|| ModuleLock::read(&*loader.files, path.to_owned())).transpose() {
        Err(error) if error.code == LATER_LOCK => return Err(Diagnostics::from(error).into()),
        Err(error) => {
            let top = directory_of(path).display();
            ensure!(is_whole, "{}: {}. Run this in {top}, to write it afresh", path.display(), error.message);
            terminal::warn(&format!("{}: {}. It is written afresh", path.display(), error.message));
            Some(ModuleLock::default())
        }
        Ok(old) => old,
    };
    let mut new = ModuleLock::default();
    for dir in dirs {
        if !pin_all(loader, others, dir, &mut new)? {
            terminal::warn(&format!("{} may use more modules than were found: run `validate` there", dir.display()));
            is_whole = false;
        }
    }
    let Some(ModuleLock(old)) = old.or_else(|| (!new.0.is_empty()).then(ModuleLock::default)) else {
        return Ok(terminal::print("No module comes from another repository.\n")?);
    };
    let short = |commit: &CommitId| commit.to_string()[..7].to_owned();
    let mut report = String::new();
    for (release, commit) in &new.0 {
        report += &match old.get(release) {
            None => format!("{release}: pinned to {}\n", short(commit)),
            Some(before) if before == commit => format!("{release}: still {}\n", short(commit)),
            Some(before) => format!("{release}: moved from {} to {}\n", short(before), short(commit)),
        };
    }
    for (release, commit) in old {
        if !is_whole {
            new.0.entry(release).or_insert(commit);
        } else if !new.0.contains_key(&release) {
            report += &format!("{release}: no longer used\n");
        }
    }
    write(path, &new.to_string()).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(terminal::print(&format!("{report}Wrote {}.\n", terminal::inert(&path.display().to_string())))?)
}

/// A module shows what it uses itself only once it is pinned. Gives whether all have been found.
fn pin_all(loader: &Loader, others: &OtherRepositories, dir: &Path, lock: &mut ModuleLock) -> anyhow::Result<bool> {
    loop {
        let summary = carina_lang::summarise_with_lock(loader, dir, lock);
        others.check_intact()?;
        let mut unpinned = summary.remote_modules.into_iter().filter(|(_, commit)| commit.is_none()).peekable();
        if unpinned.peek().is_none() {
            return Ok(!summary.may_use_more);
        }
        for (source, _) in unpinned {
            let commit = others.resolve(&source.release);
            let commit = commit.with_context(|| format!("cannot pin {source}, which {} uses", dir.display()))?;
            lock.0.insert(source.release, commit);
        }
    }
}

/// The directories with `.crn` files. Links and other repositories are left out, and hidden directories are not: the bot
/// finds stacks in them.
fn configurations(top: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let (mut found, mut waiting) = (Vec::new(), vec![top.to_owned()]);
    while let Some(dir) = waiting.pop() {
        let entries = std::fs::read_dir(&dir).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        for entry in entries.with_context(|| format!("cannot read the directory {}", dir.display()))? {
            if !entry.file_type()?.is_dir() {
                found.extend(is_source(&entry.file_name().to_string_lossy()).then(|| dir.clone()));
            } else if entry.file_name() != ".git" && !entry.path().join(".git").exists() {
                waiting.push(entry.path());
            }
        }
    }
    found.sort();
    found.dedup();
    Ok(found)
}

/// Whole or not at all.
fn write(path: &Path, text: &str) -> std::io::Result<()> {
    let permissions = std::fs::Permissions::from_mode(0o666);
    let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(directory_of(path))?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}
