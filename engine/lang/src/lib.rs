//! Evaluates a directory of `.crn` files into a checked resource graph.
//!
//! [`load`] does everything that needs no state and no cloud. What is left is an [`Expr`], which the
//! planner finishes by handing in [`Facts`].

mod config;
mod diagnostic;
mod expr;
mod files;
mod masking;
mod source;
mod unknown;
mod value;

use std::path::Path;
use std::sync::Arc;

use carina_schema::Catalog;

pub use config::*;
pub use diagnostic::*;
pub use expr::*;
pub use files::*;
pub use source::*;
pub use unknown::*;
pub use value::*;

/// Everything outside the program that evaluation may consult.
#[derive(Clone)]
pub struct Loader {
    pub files: Arc<dyn Files>,
    pub host: Arc<dyn Host>,
    pub catalog: Arc<Catalog>,
}

/// Evaluates and checks the configuration in `dir`. A failure holds every error, and the warnings too.
pub fn load(_loader: &Loader, _dir: &Path) -> Result<Config, Diagnostics> {
    todo!()
}

/// Finds out what `dir` is and what it reads, without checking resources. It never fails, so that a
/// broken stack is still known to be affected by a change.
pub fn outline(_loader: &Loader, _dir: &Path) -> Outline {
    todo!()
}

pub struct Validated {
    /// Data sources included. A loop of unknown size counts as one.
    pub resources: usize,
    pub warnings: Vec<Diagnostic>,
}

/// Like [`load`], but also takes a module's directory, and warns of what is unused.
pub fn validate(_loader: &Loader, _dir: &Path) -> Result<Validated, Diagnostics> {
    todo!()
}
