//! Edits that the bot writes for a person: the blocks that keep a renamed object, and the values that AWS has.
//!
//! An edit is offered only once the stack has been planned with it, and that plan shows what the edit is for.

mod blocks;
mod patch;
mod values;

use std::sync::Arc;

use carina_core::Stack;
use carina_lang::{Config, Loader};

pub use blocks::write_blocks;
pub use patch::Patch;
pub use values::keep_values;

use crate::access::Purpose;
use crate::engine::{Engine, load_with};
use crate::problem::Problem;
use crate::render::problem_text;
use crate::repo::{StackIndex, StackPath};

/// A stack's files, and one reading of its state and its objects.
pub struct OpenStack {
    pub path: StackPath,
    pub config: Arc<Config>,
    pub state: Stack,
    /// Its directory is gone, so nothing can be written there.
    pub is_deleted: bool,
}

impl OpenStack {
    pub async fn open(engine: &Engine, index: &StackIndex, path: &StackPath) -> Result<Self, Vec<Problem>> {
        let config = engine.load(index, path, Purpose::Plan).await?;
        let cloud = engine.cloud(&(&config.backend).into(), Purpose::Plan)?;
        let state = Stack::open(cloud, &config.backend, &engine.catalog).await.map_err(Problem::from_engine)?;
        Ok(Self { path: path.clone(), config, state, is_deleted: false })
    }

    pub fn deleted(self) -> Self {
        Self { config: Arc::new(self.config.emptied()), is_deleted: true, ..self }
    }
}

/// The stack's files as the patch leaves them.
async fn patched(config: &Arc<Config>, patch: &Patch) -> Result<Arc<Config>, Vec<Problem>> {
    if patch.files.is_empty() {
        return Ok(config.clone());
    }
    let loader = Loader { files: Arc::new(patch.over(config.loader.files.clone())), ..config.loader.clone() };
    load_with(loader, &StackPath::new(&config.dir)).await
}

fn first_cause(problems: &[Problem]) -> String {
    let placed =
        |problem: &Problem| problem.location().map(|at| format!("{at}: ")).unwrap_or_default() + &problem_text(problem);
    problems.first().map(placed).unwrap_or_default()
}
