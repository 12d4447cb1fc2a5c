//! What a built-in check or a policy has against a plan, as data.
//!
//! The gate, the comment, the annotations and the JSON only read findings.

use std::fmt;

use carina_lang::{Address, AttrPath, Location};
use serde::{Deserialize, Serialize};

use crate::people::Login;

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub id: FindingId,
    pub level: Level,
    pub source: Source,
    /// Plain text, which may hold anyone's words.
    pub message: String,
    /// `None` if it is about the whole stack.
    pub resource: Option<Address>,
    pub path: Option<AttrPath>,
    /// The line that caused it.
    pub location: Option<Location>,
    /// Only one at [`Level::Confirm`] can have one.
    pub acceptance: Option<Acceptance>,
}

/// The name by which settings and `/carina accept` know a finding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FindingId(pub String);

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// Fails the check and blocks the apply.
    Deny,
    /// Blocks the apply until someone accepts it.
    Confirm,
    Warn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    BuiltIn,
    /// A policy on the default branch.
    Repository,
    /// A policy of whoever runs the bot.
    Operator,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Acceptance {
    pub by: Login,
    pub reason: String,
}

impl Finding {
    /// Whether it stands in the way of an apply.
    pub fn blocks(&self) -> bool {
        self.level == Level::Deny || self.level == Level::Confirm && self.acceptance.is_none()
    }
}

impl fmt::Display for FindingId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
