//! Finds the `.crn` files and the stacks below a directory on disk.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use carina_lang::{DiskFiles, Files, Loader, MemoryFiles};

use crate::repo::{SETTINGS_FILE, Settings};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Flat,
    /// Subdirectories too, except hidden ones and links.
    Recursive,
}

/// Each directory that has `.crn` files, with their names, in order.
pub fn source_files(top: &Path, depth: Depth) -> anyhow::Result<Vec<(PathBuf, Vec<PathBuf>)>> {
    let (mut sources, mut waiting) = (Vec::new(), vec![top.to_owned()]);
    while let Some(dir) = waiting.pop() {
        let entries = std::fs::read_dir(&dir).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let mut names = Vec::new();
        for entry in entries.with_context(|| format!("cannot read the directory {}", dir.display()))? {
            let name = entry.file_name();
            if entry.file_type()?.is_dir() {
                let is_taken = depth == Depth::Recursive && !name.to_string_lossy().starts_with('.');
                waiting.extend(is_taken.then(|| carina_lang::path_in(&dir, name)));
            } else if carina_lang::is_source(&name.to_string_lossy()) {
                names.push(PathBuf::from(name));
            }
        }
        names.sort();
        if !names.is_empty() {
            sources.push((dir, names));
        }
    }
    if sources.is_empty() {
        let advice = if depth == Depth::Recursive { "" } else { "; -r looks in its subdirectories too" };
        bail!("{} has no .crn file{advice}", top.display());
    }
    sources.sort();
    Ok(sources)
}

/// The stacks and modules below `top`, named as the stacks that read or use them name them. What the repository's
/// settings exclude is left out, unless `top` is itself excluded and so was asked for by name.
pub fn source_dirs(top: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let found = source_files(top, Depth::Recursive)?;
    let real_top = top.canonicalize()?;
    let (root, settings) = settings_above(&real_top)?;
    let is_excluded = |dir: &Path| dir.strip_prefix(root).is_ok_and(|inside| settings.excludes(inside));
    let mut dirs = Vec::new();
    for (dir, _) in found {
        if is_excluded(&real_top) || !is_excluded(&dir.canonicalize()?) {
            dirs.push(DiskFiles.locate(&dir, ".")?);
        }
    }
    Ok(dirs)
}

/// As in a pull request, what cannot be read counts as a stack, so that it fails by name.
pub fn stack_dirs(loader: &Loader, top: &Path) -> anyhow::Result<Vec<PathBuf>> {
    stacks_among(loader, top, source_dirs(top)?)
}

/// With those that the settings exclude.
pub fn all_stack_dirs(loader: &Loader, top: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let dirs = source_files(top, Depth::Recursive)?.into_iter().map(|(dir, _)| DiskFiles.locate(&dir, "."));
    stacks_among(loader, top, dirs.collect::<Result<_, _>>()?)
}

fn stacks_among(loader: &Loader, top: &Path, dirs: Vec<PathBuf>) -> anyhow::Result<Vec<PathBuf>> {
    let mut all = Vec::from_iter(dirs.into_iter().map(|dir| (carina_lang::summarise(loader, &dir), dir)));
    all.retain(|(summary, _)| summary.is_stack || summary.may_be_stack);
    let modules: BTreeSet<_> = all.iter().flat_map(|(summary, _)| summary.modules.clone()).collect();
    all.retain(|(summary, dir)| summary.is_stack || !modules.contains(dir));
    if all.is_empty() {
        bail!("there is no stack below {}: no directory has a `provider` or `backend` block", top.display());
    }
    Ok(all.into_iter().map(|(_, dir)| dir).collect())
}

/// The root of the git repository that `dir` is in, or else `dir`, with the settings there.
fn settings_above(dir: &Path) -> anyhow::Result<(&Path, Settings)> {
    let root = dir.ancestors().find(|dir| dir.join(".git").exists()).unwrap_or(dir);
    let file = root.join(SETTINGS_FILE);
    let files = match std::fs::read(&file) {
        Ok(bytes) => MemoryFiles::from_iter([(SETTINGS_FILE, bytes)]),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => MemoryFiles::default(),
        Err(error) => return Err(error).with_context(|| format!("cannot read {}", file.display())),
    };
    Ok((root, Settings::read(&files)?))
}

/// Whole or not at all, through a link, and with the same permissions.
pub fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let real = path.canonicalize()?;
    let mut file = tempfile::NamedTempFile::new_in(carina_lang::directory_of(&real))?;
    file.write_all(text.as_bytes())?;
    file.as_file().set_permissions(real.metadata()?.permissions())?;
    file.as_file().sync_all()?;
    file.persist(real)?;
    Ok(())
}
