//! What whoever runs the bot lets a repository reach. A repository cannot widen it.

mod ambient;
mod names;
mod rules;

use std::collections::BTreeSet;
use std::sync::Arc;

use carina_core::backend::StateLocation;
use carina_core::provider::Connector;

pub use ambient::AmbientAccess;
pub use names::{PlanInstead, RepoPattern, RoleArn, RolePattern, VariableName};
pub use rules::{AccessOptions, AccessRule, RuleBasedAccess};

use crate::forge::RepoName;
use crate::records::Records;

/// The workflow's only way to AWS and to the environment. It is asked often, so it must answer without I/O.
pub trait AccessControl: Send + Sync {
    /// The connection for the stack whose state is at `location`. The stack's files choose what it is then
    /// asked for (other states to read, roles to assume), so limits on those belong in the connection.
    fn cloud(
        &self,
        repo: &RepoName,
        location: &StateLocation,
        purpose: Purpose,
    ) -> Result<Arc<dyn Connector>, Forbidden>;

    /// Where that stack's reviews, holds and history are kept. Plans write there too.
    fn records(&self, repo: &RepoName, location: &StateLocation) -> Result<Records, Forbidden>;

    /// For finding a repository's records without its files.
    fn all_records(&self) -> Records;

    /// Every bucket in which the repository may keep a state. `None` if the operator has not named each.
    fn state_buckets(&self, repo: &RepoName) -> Option<BTreeSet<String>>;

    /// What `env()` may read. `stack` is `None` while stacks are being found, and for local state.
    fn environment(&self, repo: &RepoName, stack: Option<&StateLocation>) -> Environment;

    /// Whether the stacks of `repo` may read the files of `other`, as modules or as a submodule.
    fn may_take_modules_from(&self, repo: &RepoName, other: &RepoName) -> bool;

    /// Whose permissions a plan simulates, to say whether its apply will be allowed.
    fn apply_role(&self, repo: &RepoName, location: &StateLocation) -> ApplyRole;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Plan,
    Apply,
}

/// The cause and the way out, as the pull request shows them.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Forbidden(pub String);

/// The variables that `env()` may read.
#[derive(Clone, Debug)]
pub enum Environment {
    All,
    Only(Arc<BTreeSet<String>>),
}

impl Environment {
    pub fn only(names: impl IntoIterator<Item = String>) -> Self {
        Self::Only(Arc::new(names.into_iter().collect()))
    }

    pub fn allows(&self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(allowed) => allowed.contains(name),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ApplyRole {
    /// The credentials that plan also apply.
    Caller,
    Arn(String),
    /// Nothing is simulated.
    Unknown,
}
