//! A team's own rules, in Rego: a plan in, findings out.
//!
//! Policies come from the operator and from the default branch. The two sets never meet, so a repository cannot
//! redefine a rule that the operator's rely on. Each runs in a child process, since regorus has no hard limit on
//! time or memory. A set that cannot be read, or fails to run, denies.

mod child;
mod evaluator;
mod files;
mod heads;
mod input;
mod verdict;

use carina_lang::Location;
use serde::{Deserialize, Serialize};

pub use child::{COMMAND as CHILD_COMMAND, Limits, main as child_main};
pub use evaluator::Evaluator;
pub use files::PolicySet;
pub use input::{PullFacts, Subject};

use crate::repo::{Settings, Tree};

/// What one commit of the default branch asks of every change.
#[derive(Clone, Debug, Default)]
pub struct Guardrails {
    pub settings: Settings,
    pub policies: PolicySet,
}

impl Guardrails {
    /// `settings` are those of `tree`.
    pub fn read(settings: Settings, tree: &Tree) -> Self {
        Self { policies: PolicySet::of_repository(tree, &settings.policies), settings }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.settings.is_same(&other.settings) && self.policies == other.policies
    }
}

/// Why a set of policies gave no answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{}{message}", place.as_ref().map_or_else(String::new, |at| format!("{}:{}: ", at.file, at.line)))]
pub struct PolicyError {
    place: Option<Place>,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Place {
    file: String,
    line: u32,
    column: u32,
}

impl PolicyError {
    fn new(message: impl Into<String>) -> Self {
        Self { place: None, message: message.into() }
    }

    fn in_file(file: &str, message: impl Into<String>) -> Self {
        Self { place: Some(Place { file: file.to_owned(), line: 1, column: 1 }), message: message.into() }
    }

    pub fn location(&self) -> Option<Location> {
        self.place.as_ref().map(|Place { file, line, column }| Location {
            path: file.into(),
            line: *line,
            column: *column,
        })
    }
}
