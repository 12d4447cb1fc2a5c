//! The built-in checks.

use std::collections::BTreeMap;

use carina_core::plan::Plan;
use serde::Deserialize;

use crate::finding::{Finding, FindingId, Level};

/// The `[checks]` table of the settings: the levels that differ from `warn`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct CheckLevels(pub BTreeMap<FindingId, Level>);

impl CheckLevels {
    /// Whether any check is raised to `confirm` or `deny`.
    pub fn can_block(&self) -> bool {
        self.0.values().any(|level| *level != Level::Warn)
    }
}

/// What the checks find in a plan whose secrets are masked by name. The findings have no location yet.
pub fn run(_plan: &Plan, _levels: &CheckLevels) -> Vec<Finding> {
    Vec::new()
}
