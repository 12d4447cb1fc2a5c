//! The usual implementations of [`Files`] and [`Host`].

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use crate::{Answer, FileKind, Files, Host};

pub struct DiskFiles;

impl Files for DiskFiles {
    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            // A name that is not UTF-8 is kept, so that reading it fails rather than its resources vanish.
            if !entry.path().is_dir() {
                names.push(entry.file_name().to_string_lossy().into_owned());
            }
        }
        Ok(names)
    }

    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        // Opening a pipe would wait for ever.
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut bytes = Vec::new();
        if metadata.len() <= limit as u64 {
            fs::File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
        }
        if metadata.len() > limit as u64 || bytes.len() > limit {
            return Err(ErrorKind::FileTooLarge.into());
        }
        Ok(bytes)
    }

    /// The real path, made relative where it is under the working directory, since it is shown.
    fn locate(&self, from: &Path, source: &str) -> io::Result<PathBuf> {
        let real = from.join(source).canonicalize()?;
        if !real.is_dir() {
            return Err(ErrorKind::NotADirectory.into());
        }
        Ok(as_shown(real))
    }

    /// Each step is checked, as it is in git objects, so that a path cannot leave the repository and come back.
    fn find(&self, from: &Path, path: &str) -> io::Result<PathBuf> {
        let mut real = from.canonicalize()?;
        let root = repository_root(&real).map(Path::to_owned);
        for step in Path::new(path).components() {
            real = real.join(step).canonicalize()?;
            // Git's own folder is no part of any commit, and may hold a token.
            let is_outside = root.as_ref().is_some_and(|root| !real.starts_with(root));
            if is_outside || real.strip_prefix(root.as_deref().unwrap_or(&real)).is_ok_and(is_in_git_folder) {
                return Err(outside_repository());
            }
        }
        Ok(as_shown(real))
    }

    fn entries(&self, dir: &Path, limit: usize) -> io::Result<Vec<String>> {
        fs::read_dir(dir)?.take(limit).map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    /// Git looks only at the owner's bit.
    fn kind(&self, path: &Path) -> io::Result<FileKind> {
        Ok(match fs::metadata(path)? {
            metadata if metadata.is_dir() => FileKind::Folder,
            metadata if metadata.permissions().mode() & 0o100 != 0 => FileKind::Executable,
            _ => FileKind::File,
        })
    }
}

fn is_in_git_folder(path: &Path) -> bool {
    path.iter().any(|name| name.eq_ignore_ascii_case(".git"))
}

fn as_shown(real: PathBuf) -> PathBuf {
    let here = std::env::current_dir().and_then(|here| here.canonicalize());
    match here.ok().and_then(|here| real.strip_prefix(here).ok()) {
        Some(inside) if inside.as_os_str().is_empty() => PathBuf::from("."),
        Some(inside) => inside.to_owned(),
        None => real,
    }
}

/// The top of the git repository or submodule that holds a directory, given by its real path.
pub fn repository_root(dir: &Path) -> Option<&Path> {
    dir.ancestors().find(|dir| dir.join(".git").symlink_metadata().is_ok())
}

pub fn outside_repository() -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, "it is outside the repository")
}

/// The directory that holds a file, which for a bare name is `.`.
pub fn directory_of(file: &Path) -> &Path {
    file.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// How a directory's file is named: in `.`, by its bare name.
pub fn path_in(dir: &Path, name: impl AsRef<Path>) -> PathBuf {
    if dir == Path::new(".") { name.as_ref().to_owned() } else { dir.join(name) }
}

/// One name for a file on disk, however its directory is reached. The file need not exist.
pub fn real_path(file: &Path) -> PathBuf {
    let real = file.file_name().and_then(|name| Some(directory_of(file).canonicalize().ok()?.join(name)));
    real.or_else(|| std::path::absolute(file).ok()).unwrap_or_else(|| file.to_owned())
}

/// Files by their paths. A directory exists if there is a file somewhere under it.
#[derive(Clone, Debug, Default)]
pub struct MemoryFiles(BTreeMap<PathBuf, Vec<u8>>);

impl<P: AsRef<Path>, T: Into<Vec<u8>>> FromIterator<(P, T)> for MemoryFiles {
    fn from_iter<I: IntoIterator<Item = (P, T)>>(files: I) -> Self {
        Self(files.into_iter().map(|(path, text)| (normalised(path.as_ref()), text.into())).collect())
    }
}

impl Files for MemoryFiles {
    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let dir = self.locate(dir, ".")?;
        let inside = self.0.keys().filter(|path| path.parent() == Some(&dir));
        Ok(inside.filter_map(|path| path.file_name()).map(|name| name.to_string_lossy().into_owned()).collect())
    }

    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        let bytes = self.0.get(&normalised(path)).ok_or(ErrorKind::NotFound)?;
        if bytes.len() > limit { Err(ErrorKind::FileTooLarge.into()) } else { Ok(bytes.clone()) }
    }

    fn locate(&self, from: &Path, source: &str) -> io::Result<PathBuf> {
        let dir = normalised(&from.join(source));
        if self.0.contains_key(&dir) {
            return Err(ErrorKind::NotADirectory.into());
        }
        if self.0.keys().any(|path| path.starts_with(&dir)) { Ok(dir) } else { Err(ErrorKind::NotFound.into()) }
    }

    fn find(&self, from: &Path, path: &str) -> io::Result<PathBuf> {
        match normalised(&from.join(path)) {
            found if found.starts_with("..") => Err(outside_repository()),
            found if self.0.range(found.clone()..).next().is_some_and(|(path, _)| path.starts_with(&found)) => {
                Ok(found)
            }
            _ => Err(ErrorKind::NotFound.into()),
        }
    }

    fn entries(&self, dir: &Path, limit: usize) -> io::Result<Vec<String>> {
        let names: BTreeSet<_> = self.0.keys().filter_map(|path| path.strip_prefix(dir).ok()?.iter().next()).collect();
        Ok(names.into_iter().take(limit).map(|name| name.to_string_lossy().into_owned()).collect())
    }

    fn kind(&self, path: &Path) -> io::Result<FileKind> {
        Ok(if self.0.contains_key(path) { FileKind::File } else { FileKind::Folder })
    }
}

/// The path without `.`, and without `..` where a name stands before it.
pub fn normalised(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain
}

/// Answers from two tables, and refuses anything else.
#[derive(Clone, Default)]
pub struct FixedHost {
    pub variables: BTreeMap<String, String>,
    /// By ciphertext.
    pub plaintexts: BTreeMap<Vec<u8>, String>,
}

impl Host for FixedHost {
    fn env(&self, name: &str) -> Answer {
        let unset = || Answer::Refused("the variable is not set".to_owned());
        self.variables.get(name).cloned().map_or_else(unset, Answer::Plain)
    }

    fn decrypt(&self, ciphertext: &[u8], _: Option<&str>) -> Answer {
        let foreign = || Answer::Refused("no key decrypts it".to_owned());
        self.plaintexts.get(ciphertext).cloned().map_or_else(foreign, Answer::Secret)
    }
}
