//! What a change would do, and why.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use carina_core::backend::StateLocation;
use carina_core::plan::{Cause, Change, Plan, Summary};
use carina_lang::{Address, Colour, Diagnostics, Location, Severity};
use serde::{Deserialize, Serialize};

use super::mask::Masked;
use super::{Exposure, Permissions, PolicyChange};
use crate::repo::{SettingsError, StackPath, Target};

#[derive(Debug, Default)]
pub struct Review {
    /// In the order in which they apply.
    pub stacks: Vec<StackReview>,
    /// The files that the change leaves as the base has them, of those that the review points at.
    pub unchanged_files: BTreeSet<PathBuf>,
    /// In the settings as the change leaves them.
    pub settings_error: Option<SettingsError>,
    /// Each pattern in a rule's `state` that matches no stack, if the change edits the settings.
    pub idle_rules: Vec<String>,
    /// Only if the settings ask for formatting to be checked.
    pub unformatted: Vec<Location>,
}

#[derive(Debug)]
pub struct StackReview {
    pub target: Target,
    pub basis: Basis,
    pub approvals_required: usize,
    pub outcome: Result<Explained, Vec<Problem>>,
}

/// What the head was compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Cloud,
    /// The base's files, because this run may read nothing else.
    FilesOffline,
    /// The base's files, because the state is a local file that only its owner has.
    FilesLocalState,
}

#[derive(Debug)]
pub struct Explained {
    /// As the engine made it, for the record. It is never shown.
    pub exact: Plan,
    /// The same changes, with whatever is named like a secret masked.
    pub shown: Plan,
    /// One for each change.
    pub notes: Vec<Note>,
    /// The stack that each `upstream_state` binding reads.
    pub upstreams: BTreeMap<String, StackPath>,
    pub permissions: Permissions,
    pub(super) masked: Masked,
}

#[derive(Debug, Default)]
pub struct Note {
    /// `None` when there is no base to compare with.
    pub cause: Option<Cause>,
    /// One for each of the change's diffs, or none.
    pub diff_causes: Vec<Cause>,
    /// Where the base declares what is being deleted.
    pub declared_at: Option<Location>,
    /// It destroys or replaces something of a type that holds data.
    pub loses_data: bool,
    pub lookalike: Option<Lookalike>,
    pub policy_changes: Vec<PolicyChange>,
    /// The attributes with a policy that is secret or not known yet, in whole or in part.
    pub hidden_policies: Vec<String>,
    pub exposures: Vec<Exposure>,
}

impl Note {
    pub fn has_drift(&self) -> bool {
        self.cause.iter().chain(&self.diff_causes).any(|cause| *cause == Cause::Drift)
    }
}

/// A create so like a delete that both probably mean one resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lookalike {
    /// `None` within the same stack.
    pub stack: Option<StackPath>,
    pub address: Address,
}

/// Why a stack has no plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Problem {
    /// `text` has the place, the source line and the way out.
    Error {
        /// That of the diagnostic, if it was one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        code: Option<String>,
        message: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        help: Option<String>,
        text: String,
        location: Option<Location>,
    },
    SharedState {
        with: StackPath,
    },
    NotMigrated {
        from: StateLocation,
    },
    NoLongerAStack,
}

impl Problem {
    pub fn location(&self) -> Option<&Location> {
        match self {
            Self::Error { location, .. } => location.as_ref(),
            _ => None,
        }
    }

    pub fn from_diagnostics(diagnostics: &Diagnostics) -> Vec<Self> {
        let errors = diagnostics.0.iter().filter(|diagnostic| diagnostic.severity == Severity::Error);
        errors
            .map(|error| Self::Error {
                code: Some(error.code.0.to_owned()),
                message: error.message.clone(),
                help: error.help.clone(),
                text: error.render(Colour::Plain),
                location: error.span.as_ref().map(carina_lang::Span::location),
            })
            .collect()
    }

    pub fn from_engine(error: carina_core::Error) -> Vec<Self> {
        match error {
            carina_core::Error::Config(diagnostics) => Self::from_diagnostics(&diagnostics),
            other => vec![Self::plain(&other.into())],
        }
    }

    pub fn plain(error: &anyhow::Error) -> Self {
        let message = format!("{error:#}");
        Self::Error { text: format!("error: {message}"), code: None, message, help: None, location: None }
    }
}

impl Review {
    pub fn planned(&self) -> impl Iterator<Item = (&StackReview, &Explained)> {
        self.stacks.iter().filter_map(|stack| Some((stack, stack.outcome.as_ref().ok()?)))
    }

    /// Whether a merge would apply that stack.
    pub fn applies(&self, path: &StackPath) -> bool {
        self.planned().any(|(stack, _)| stack.target.path == *path && stack.basis != Basis::FilesLocalState)
    }

    pub fn failures(&self) -> usize {
        self.stacks.iter().filter(|stack| stack.outcome.is_err()).count()
    }

    pub fn has_changes(&self) -> bool {
        self.planned().any(|(_, explained)| explained.shown.has_changes())
    }

    pub fn totals(&self) -> Summary {
        self.planned().map(|(_, explained)| explained.shown.summary()).fold(Summary::default(), |sum, one| Summary {
            create: sum.create + one.create,
            update: sum.update + one.update,
            replace: sum.replace + one.replace,
            delete: sum.delete + one.delete,
            import: sum.import + one.import,
            moved: sum.moved + one.moved,
            forget: sum.forget + one.forget,
        })
    }
}

impl Explained {
    /// How many resources have changed in AWS.
    pub fn drifted(&self) -> usize {
        let undone = self.changes().filter(|(_, note)| note.has_drift()).map(|(change, _)| change);
        undone.chain(&self.shown.kept_drift).map(|change| &change.address).collect::<HashSet<_>>().len()
    }

    pub fn changes(&self) -> impl Iterator<Item = (&Change, &Note)> {
        self.shown.changes.iter().zip(&self.notes)
    }
}
