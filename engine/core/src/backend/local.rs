//! A directory as a backend.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use sha2::{Digest, Sha256};

use super::{Backend, BackendError, Condition, Object, Page, Version};

/// Keeps each object in the file that its key names. Writes are atomic and synced, and processes that
/// share the directory exclude each other while they check a condition.
#[derive(Clone)]
pub struct LocalBackend {
    root: PathBuf,
}

const PAGE: usize = 1000;
const UNFINISHED: &str = ".tmp";

impl LocalBackend {
    pub fn new(root: &Path) -> Self {
        let root = if root.as_os_str().is_empty() { Path::new(".") } else { root };
        Self { root: root.to_owned() }
    }

    /// A key is data, so no part of it may name a parent or the root.
    fn path(&self, key: &str) -> PathBuf {
        key.split('/').fold(self.root.clone(), |path, part| match part {
            "" | "." | ".." => path.join(format!("%{part}")),
            _ => path.join(part),
        })
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, BackendError> {
        let path = self.path(key);
        let done = tokio::task::spawn_blocking(move || {
            work(&path).map_err(|error| match error.kind() {
                io::ErrorKind::AlreadyExists => BackendError::ConditionFailed,
                io::ErrorKind::PermissionDenied => BackendError::Denied(format!("{}: {error}", path.display())),
                _ => BackendError::Failed(format!("{}: {error}", path.display())),
            })
        });
        done.await.map_err(|error| BackendError::Failed(error.to_string()))?
    }
}

#[async_trait]
impl Backend for LocalBackend {
    async fn get(&self, key: &str) -> Result<Option<Object>, BackendError> {
        self.on_disk(key, read).await
    }

    async fn put(&self, key: &str, body: Vec<u8>, condition: Condition) -> Result<Version, BackendError> {
        let root = self.root.clone();
        self.on_disk(key, move |path| {
            let _exclusive = hold(&root)?;
            write(path, &body, &condition)
        })
        .await
    }

    async fn delete(&self, key: &str, version: Option<&Version>) -> Result<(), BackendError> {
        let (root, version) = (self.root.clone(), version.cloned());
        self.on_disk(key, move |path| {
            let _exclusive = hold(&root)?;
            if let Some(version) = &version {
                expect_version(path, version)?;
            }
            unless_missing(fs::remove_file(path))?;
            if parent(path) != root {
                // It fails unless that was the folder's last object.
                let _ = fs::remove_dir(parent(path));
            }
            Ok(())
        })
        .await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<String>, BackendError> {
        let (folder, start) = prefix.split_at(prefix.rfind('/').map_or(0, |slash| slash + 1));
        let (folder, start) = (folder.to_owned(), start.to_owned());
        self.on_disk(prefix, move |path| {
            let mut keys = Vec::new();
            collect_keys(parent(path), &folder, &start, &mut keys)?;
            keys.sort();
            Ok(keys)
        })
        .await
    }

    async fn list_page(&self, prefix: &str, after: &str) -> Result<Page, BackendError> {
        let mut keys = self.list(prefix).await?;
        keys.retain(|key| key.as_str() > after);
        let (store, is_last) = (self.clone(), keys.len() <= PAGE);
        self.on_disk("", move |_| {
            let mut page = Page { objects: Default::default(), is_last };
            for key in keys.into_iter().take(PAGE) {
                page.objects.extend(read(&store.path(&key))?.map(|object| (key, object.version)));
            }
            Ok(page)
        })
        .await
    }

    async fn create(&self) -> Result<(), BackendError> {
        self.on_disk("", |path| fs::create_dir_all(parent(path))).await
    }
}

fn read(path: &Path) -> io::Result<Option<Object>> {
    Ok(unless_missing(fs::read(path))?.map(|body| Object { version: version_of(&body), body }))
}

fn write(path: &Path, body: &[u8], condition: &Condition) -> io::Result<Version> {
    let directory = open_directory(parent(path))?;
    if let Condition::Matches(version) = condition {
        expect_version(path, version)?;
    }
    let mut unfinished = path.as_os_str().to_owned();
    unfinished.push(UNFINISHED);
    let mut file = File::create(&unfinished)?;
    if let Some(existing) = unless_missing(fs::metadata(path))? {
        file.set_permissions(existing.permissions())?;
    }
    file.write_all(body)?;
    file.sync_all()?;
    match condition {
        Condition::Matches(_) => fs::rename(&unfinished, path)?,
        // A link fails on an existing file, which also excludes Carina: it does not hold the directory.
        Condition::Absent => {
            let linked = fs::hard_link(&unfinished, path);
            fs::remove_file(&unfinished)?;
            linked?;
        }
    }
    directory.sync_all()?;
    Ok(version_of(body))
}

fn expect_version(path: &Path, version: &Version) -> io::Result<()> {
    match read(path)? {
        Some(object) if object.version == *version => Ok(()),
        _ => Err(io::ErrorKind::AlreadyExists.into()),
    }
}

/// Excludes every other writer until the result is dropped.
fn hold(root: &Path) -> io::Result<File> {
    let directory = open_directory(root)?;
    directory.lock()?;
    Ok(directory)
}

fn open_directory(path: &Path) -> io::Result<File> {
    // A file in the directory's place must not read as a failed condition.
    fs::create_dir_all(path).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => io::ErrorKind::NotADirectory.into(),
        _ => error,
    })?;
    File::open(path)
}

fn collect_keys(directory: &Path, folder: &str, start: &str, keys: &mut Vec<String>) -> io::Result<()> {
    for entry in unless_missing(fs::read_dir(directory))?.into_iter().flatten() {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !name.starts_with(start) || name.ends_with(UNFINISHED) {
            continue;
        }
        if entry.file_type()?.is_dir() {
            collect_keys(&entry.path(), &format!("{folder}{name}/"), "", keys)?;
        } else {
            keys.push(format!("{folder}{name}"));
        }
    }
    Ok(())
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn version_of(body: &[u8]) -> Version {
    Version(hex::encode(Sha256::digest(body)))
}
