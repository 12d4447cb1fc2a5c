//! The files as the editor has them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use carina_edit::Overlay;
use carina_lang::{Answer, FILE_BYTES, FileKind, Files, Host, Loader, ModuleLock, RemoteSource, Revision};
use carina_schema::Catalog;
use lsp_types::Uri;

use crate::document::{Document, uri_of};

pub struct Workspace {
    pub catalog: Arc<Catalog>,
    files: Overlay,
    /// The open files, under the editor's own names for them.
    uris: HashMap<PathBuf, Uri>,
    parsed: RefCell<HashMap<PathBuf, Rc<Document>>>,
}

impl Workspace {
    pub fn new(catalog: Arc<Catalog>, saved: Arc<dyn Files>) -> Workspace {
        let files = Overlay::new(Arc::new(AbsoluteFiles(saved)));
        Workspace { catalog, files, uris: HashMap::new(), parsed: RefCell::default() }
    }

    pub fn edit(&mut self, path: PathBuf, uri: Uri, text: String) {
        self.files.unsaved.insert(path.clone(), text.into());
        self.uris.insert(path, uri);
    }

    pub fn close(&mut self, path: &Path) {
        self.files.unsaved.remove(path);
        self.uris.remove(path);
        self.parsed.get_mut().remove(path);
    }

    pub fn open_files(&self) -> impl Iterator<Item = &Path> {
        self.files.unsaved.keys().map(PathBuf::as_path)
    }

    /// A file of another repository has none, since it is in no folder that an editor could open.
    pub fn uri(&self, path: &Path) -> Option<Uri> {
        if Revision::holding(path).is_some() {
            return None;
        }
        self.uris.get(path).cloned().or_else(|| uri_of(path))
    }

    pub fn loader(&self) -> Loader {
        Loader::new(Arc::new(self.files.clone()), Arc::new(Offline), Arc::clone(&self.catalog))
    }

    /// A file is parsed again only when its text has changed.
    pub fn document(&self, path: &Path) -> Option<Rc<Document>> {
        let text = String::from_utf8(self.files.read(path, FILE_BYTES).ok()?).ok()?;
        let mut parsed = self.parsed.borrow_mut();
        if parsed.get(path).is_none_or(|document| *document.text != *text) {
            parsed.insert(path.to_owned(), Rc::new(Document::new(path.to_owned(), text.into())));
        }
        parsed.get(path).cloned()
    }

    pub fn documents(&self, dir: &Path) -> Vec<Rc<Document>> {
        let names = self.files.list(dir).unwrap_or_default();
        names
            .iter()
            .filter(|name| carina_lang::is_source(name))
            .filter_map(|name| self.document(&dir.join(name)))
            .collect()
    }

    pub fn locate(&self, from: &Path, source: &str) -> Option<PathBuf> {
        let Ok(RemoteSource { release, dir }) = source.parse() else { return self.files.locate(from, source).ok() };
        let mut lock = ModuleLock::read(&self.files, ModuleLock::find(&self.files, from).ok()??).ok()?;
        let revision = Revision { commit: lock.0.remove(&release)?, repository: release.repository };
        self.files.locate(&revision.root(), &dir).ok()
    }

    /// What `file` reads for this path.
    pub fn find(&self, from: &Path, path: &str) -> Option<PathBuf> {
        self.files.find(from, path).ok()
    }
}

/// The disk, with paths that do not depend on where the editor started the server.
struct AbsoluteFiles(Arc<dyn Files>);

impl Files for AbsoluteFiles {
    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.0.list(dir)
    }

    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        self.0.read(path, limit)
    }

    fn locate(&self, from: &Path, source: &str) -> io::Result<PathBuf> {
        std::path::absolute(self.0.locate(from, source)?)
    }

    fn find(&self, from: &Path, path: &str) -> io::Result<PathBuf> {
        std::path::absolute(self.0.find(from, path)?)
    }

    fn entries(&self, dir: &Path, limit: usize) -> io::Result<Vec<String>> {
        self.0.entries(dir, limit)
    }

    fn kind(&self, path: &Path) -> io::Result<FileKind> {
        self.0.kind(path)
    }
}

/// An editor seldom has the variables that a plan has, so a missing one is no mistake here.
struct Offline;

impl Host for Offline {
    fn env(&self, name: &str) -> Answer {
        std::env::var(name).map_or(Answer::Withheld, Answer::Plain)
    }

    fn decrypt(&self, _: &[u8], _: Option<&str>) -> Answer {
        Answer::Withheld
    }
}
