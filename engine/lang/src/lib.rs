//! Evaluates a directory of `.crn` files into a checked resource graph.
//!
//! [`load`] does everything that needs no state and no cloud. What is left is an [`Expr`], which the
//! planner finishes by handing in [`Facts`].

mod address;
mod allowance;
mod codes;
mod config;
mod conform;
mod data_files;
mod diagnostic;
mod directory;
mod eval;
mod expr;
mod files;
mod graph;
mod hashing;
pub mod limits;
mod loop_index;
mod masking;
mod module_lock;
mod naming;
mod ops;
mod partial_json;
mod remote;
mod report;
mod sensitive;
mod source;
mod sources;
mod substitution;
mod suggestion;
mod term;
mod tree;
mod ty;
mod unknown;
mod upload;
mod value;
pub mod vocabulary;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use carina_schema::Catalog;

pub use address::{Address, AnonymousCall, ResourceName};
pub use allowance::{Allowance, CutShort};
use allowance::{ChargedFiles, Reading};
pub use codes::OLDER_SPELLING;
pub use config::*;
pub use diagnostic::*;
pub use directory::{is_source, read_file};
use eval::{Evaluator, Purpose, Shared};
pub use expr::{Expr, Facts};
pub use files::*;
pub use limits::FILE_BYTES;
pub use loop_index::LoopIndex;
pub use masking::secret_literals;
pub use module_lock::{LATER_LOCK, LOCK_FILE, ModuleLock};
pub use partial_json::PartialJson;
pub use remote::*;
pub use sensitive::is_sensitive;
pub use source::*;
use sources::Sources;
pub use suggestion::Suggestion;
pub use unknown::*;
pub use upload::{FileChange, Upload, changed_files};
pub use value::*;

/// Everything outside the program that evaluation may consult.
#[derive(Clone)]
pub struct Loader {
    pub files: Arc<dyn Files>,
    pub host: Arc<dyn Host>,
    pub catalog: Arc<Catalog>,
    /// Planning what is loaded draws on it too.
    pub allowance: Allowance,
}

impl Loader {
    pub fn new(files: Arc<dyn Files>, host: Arc<dyn Host>, catalog: Arc<Catalog>) -> Self {
        Self { files, host, catalog, allowance: Allowance::default() }
    }

    fn charged(&self, reading: Reading) -> ChargedFiles<'_> {
        ChargedFiles { files: &*self.files, allowance: &self.allowance, reading }
    }
}

/// Evaluates and checks the configuration in `dir`. A failure holds every error, and the warnings too.
pub fn load(loader: &Loader, dir: &Path) -> Result<Config, Diagnostics> {
    evaluate(Sources::new(loader), dir, Purpose::Load, BTreeMap::new())
}

/// Finds out what `dir` is and what it reads, without checking resources. It never fails, so that a
/// broken stack is still known to be affected by a change.
pub fn summarise(loader: &Loader, dir: &Path) -> StackSummary {
    summarise_from(Sources::new(loader), dir)
}

/// The same with `lock` in place of the lock file, for whoever is writing that.
pub fn summarise_with_lock(loader: &Loader, dir: &Path, lock: &ModuleLock) -> StackSummary {
    let mut sources = Sources::new(loader);
    sources.given_lock = Some(Arc::new(lock.clone()));
    summarise_from(sources, dir)
}

fn summarise_from(mut sources: Sources, dir: &Path) -> StackSummary {
    let outlined = limits::with_stack(|| sources.root(dir).map(|root| eval::summarise(sources, &root)));
    outlined.unwrap_or_else(|_| StackSummary { may_be_stack: true, may_use_more: true, ..StackSummary::default() })
}

pub struct Validated {
    /// Data sources included. A loop of unknown size counts as one.
    pub resources: usize,
    pub warnings: Vec<Diagnostic>,
}

/// Like [`load`], but also takes a module's directory.
pub fn validate(loader: &Loader, dir: &Path) -> Result<Validated, Diagnostics> {
    let config = evaluate(Sources::new(loader), dir, Purpose::Validate, BTreeMap::new())?;
    let resources = config.resources.iter().filter(|resource| resource.placeholder_for_loop.is_none()).count();
    Ok(Validated { resources: resources + config.loops.len(), warnings: config.warnings })
}

fn evaluate(
    sources: Sources,
    dir: &Path,
    purpose: Purpose,
    collections: BTreeMap<String, Value>,
) -> Result<Config, Diagnostics> {
    let allowance = sources.loader.allowance.clone();
    let evaluated = limits::with_stack(|| {
        let mut shared = Shared::new(sources);
        let root = shared.sources.root(dir)?;
        loop {
            let evaluated = Evaluator::new(&mut shared, &root, purpose).run(collections.clone());
            if !shared.start_over() {
                return evaluated;
            }
        }
    });
    allowance.check().map_err(Diagnostic::from)?;
    evaluated
}
