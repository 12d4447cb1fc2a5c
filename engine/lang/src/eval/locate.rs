//! Where a `use` or an `upstream_state` leads.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::scope::Scope;
use super::settings::Settings;
use super::{Evaluator, ROOT};
use crate::files::normalised;
use crate::module_lock::MEND;
use crate::tree::Body;
use crate::vocabulary::UPSTREAM_SETTINGS;
use crate::{BackendConfig, CommitId, Diagnostic, LOCK_FILE, RemoteSource, Revision, S3Config, Span, codes};

/// The modules that a stack uses, whether or not they can be read.
#[derive(Default)]
pub(super) struct UsedModules {
    pub local: BTreeSet<PathBuf>,
    pub remote: BTreeMap<RemoteSource, Option<CommitId>>,
}

/// A `source`, and where it is.
pub(super) struct Located {
    text: Arc<str>,
    pub span: Span,
    dir: Result<PathBuf, Diagnostic>,
    /// A directory that is gone is still read from, so deleting it affects the stack.
    pub place: PathBuf,
    /// For the older kind of module, which is one file.
    pub file: Option<String>,
}

impl Located {
    pub fn directory(&self) -> Result<&Path, Diagnostic> {
        self.dir.as_deref().map_err(Diagnostic::clone)
    }
}

pub(super) enum OtherStack {
    Source(Located),
    State(BackendConfig),
}

/// `None` if a mistake has been reported.
pub(super) fn module(evaluator: &mut Evaluator, body: &Body, scope: &Scope) -> Option<Located> {
    let settings = evaluator.settings("`use`", body, &["source"], scope);
    let mut source = local(evaluator, &settings, scope)?;
    // A directory may be called `github.com`, but a whole remote source always means the same.
    match source.text.parse() {
        Ok(remote) => (source.dir, source.file) = (pinned(evaluator, remote, &source.span), None),
        Err(cause) if source.dir.is_err() && RemoteSource::is_meant(&source.text) => {
            // A URL may hold a password, so the message does not repeat it.
            let error = Diagnostic::error(codes::MODULE, format!("this `source` names no module: {cause}"));
            evaluator.report.add(error.at(&source.span).help("write `github.com/OWNER/REPO//DIRECTORY?ref=TAG`"));
            return None;
        }
        // What is inside another repository changes only with its commit.
        Err(_) if evaluator.is_upstream() || Revision::holding(&evaluator.directory(scope.instance).path).is_some() => {
        }
        Err(_) => _ = evaluator.shared.modules.local.insert(source.place.clone()),
    }
    Some(source)
}

/// `None` if a mistake has been reported.
pub(super) fn other_stack(evaluator: &mut Evaluator, body: &Body, scope: &Scope) -> Option<OtherStack> {
    let settings = evaluator.settings("`upstream_state`", body, UPSTREAM_SETTINGS, scope);
    let Some(of_state) = settings.fields.iter().find(|field| &*field.key != "source") else {
        return local(evaluator, &settings, scope).map(OtherStack::Source);
    };
    if settings.get("source").is_some() {
        let error = Diagnostic::error(codes::UPSTREAM, format!("`{}` cannot stand beside `source`", of_state.key));
        let help = "name a stack of this repository by `source`, and another repository's by `bucket` and `key`";
        return evaluator.check(Err(error.at(&of_state.key_span).help(help)));
    }
    let state = evaluator.s3(&settings, body)?;
    Some(OtherStack::State(BackendConfig::S3(S3Config { auto_create: false, ..state })))
}

fn local(evaluator: &mut Evaluator, settings: &Settings, scope: &Scope) -> Option<Located> {
    let source = evaluator.required(settings, "source")?;
    let (text, span) = (evaluator.known_text("`source`", source)?, source.span.clone());
    let (dir, file) = match text.rsplit_once('/').unwrap_or((".", &text)) {
        (dir, file) if file.ends_with(".crn") => (dir, Some(file.to_owned())),
        _ => (&*text, None),
    };
    // Looking at the disk costs as much as this many steps.
    let spent = evaluator.spend(100 + text.len(), &span);
    evaluator.check(spent)?;
    let from = &evaluator.directory(scope.instance).path;
    let dir = evaluator.shared.sources.loader.files.locate(from, dir);
    let dir =
        dir.map_err(|error| unreadable(&text, &error, &span).help("`source` names a directory, relative to this file"));
    let place = dir.clone().unwrap_or_else(|_| normalised(&from.join(&*text)));
    Some(Located { text, span, dir, place, file })
}

/// The stack's lock file also pins what its modules take from other repositories.
fn pinned(evaluator: &mut Evaluator, source: RemoteSource, span: &Span) -> Result<PathBuf, Diagnostic> {
    let stack = evaluator.directory(ROOT);
    let lock = evaluator.shared.sources.lock(&stack.path);
    let commit = lock.iter().flatten().find_map(|lock| lock.0.get(&source.release)).cloned();
    if !evaluator.is_upstream() {
        evaluator.shared.modules.remote.insert(source.clone(), commit.clone());
    }
    let Some(commit) = commit else {
        let message = match lock? {
            Some(_) => format!("{LOCK_FILE} is stale: it does not pin {}", source.release),
            None => format!("there is no {LOCK_FILE} to pin {}", source.release),
        };
        return Err(Diagnostic::error(codes::MODULE, message).at(span).help(MEND));
    };
    let root = Revision { repository: source.release.repository.clone(), commit }.root();
    let found = evaluator.shared.sources.loader.files.locate(&root, &source.dir);
    found.map_err(|error| unreadable(&source.to_string(), &error, span))
}

fn unreadable(source: &str, error: &io::Error, span: &Span) -> Diagnostic {
    let cause = match error.kind() {
        io::ErrorKind::NotFound => "there is no such directory".to_owned(),
        io::ErrorKind::NotADirectory => "it is a file".to_owned(),
        _ => error.to_string(),
    };
    Diagnostic::error(codes::FILE, format!("cannot read `{source}`: {cause}")).at(span)
}
