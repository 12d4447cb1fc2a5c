//! Why a command could not go ahead.

use carina_lang::{Diagnostic, Diagnostics};

use crate::backend::{BackendError, StateLocation, StateStore};
use crate::lock_info::LockInfo;
use crate::provider::CloudError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The configuration cannot be planned as it stands.
    #[error(transparent)]
    Config(#[from] Diagnostics),
    #[error("cannot {doing}")]
    Cloud {
        doing: String,
        #[source]
        source: CloudError,
    },
    #[error("cannot {doing} {location}")]
    Backend {
        doing: &'static str,
        location: StateLocation,
        #[source]
        source: BackendError,
    },
    #[error("{location} is locked by {holder}. Wait for it to end or, if that run is dead, run `carina-bot force-unlock {}` in the stack's directory", holder.id)]
    Locked { location: StateLocation, holder: Box<LockInfo> },
    /// The state, its lock or its journal is not as it must be. The text has the way out.
    #[error("{location}: {problem}")]
    State { location: StateLocation, problem: String },
    /// The lock or the state went to another run, or an earlier request has yet to end.
    #[error("{location}: {problem}")]
    Unsettled { location: StateLocation, problem: String },
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// Whether trying again later may succeed, with nothing put right by anyone.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Cloud { source, .. } => source.kind.may_pass(),
            Self::Backend { source, .. } => {
                matches!(source, BackendError::Transient(_) | BackendError::ConditionFailed)
            }
            Self::Locked { .. } | Self::Unsettled { .. } => true,
            Self::Config(_) | Self::State { .. } | Self::Interrupted => false,
        }
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Config(diagnostic.into())
    }
}

impl StateStore {
    pub(crate) fn failed(&self, doing: &'static str, source: BackendError) -> Error {
        Error::Backend { doing, location: self.location.clone(), source }
    }

    pub(crate) fn unsettled(&self, problem: impl ToString) -> Error {
        Error::Unsettled { location: self.location.clone(), problem: problem.to_string() }
    }

    pub(crate) fn problem(&self, problem: impl ToString) -> Error {
        Error::State { location: self.location.clone(), problem: problem.to_string() }
    }
}

/// An error with its causes, for where only text can go.
pub(crate) fn chain(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
