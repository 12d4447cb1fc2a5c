//! The words for a finding and for a freeze that results, refusals and the plan comment's last line share.

use std::borrow::Borrow;
use std::fmt;

use jiff::Timestamp;

use super::text::{Code, Named};
use crate::finding::{Finding, Level};

/// A finding within a sentence: its ID, its resource and its message.
pub(super) struct FindingLine {
    id: String,
    resource: Option<Named>,
    message: Code,
    pub is_denial: bool,
}

impl FindingLine {
    pub fn new(finding: &Finding) -> Self {
        Self {
            id: finding.id.to_string(),
            resource: finding.resource.as_ref().map(Named::new),
            message: Code::long(&finding.message),
            is_denial: finding.level == Level::Deny,
        }
    }

    pub fn command(&self) -> Code {
        Code::new(format_args!("/carina accept {} REASON", self.id))
    }
}

impl fmt::Display for FindingLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Code::new(&self.id).fmt(f)?;
        self.resource.iter().try_for_each(|resource| write!(f, " on {resource}"))?;
        write!(f, ": {}", self.message)
    }
}

pub(super) fn moment(at: impl Borrow<Timestamp>) -> String {
    at.borrow().strftime("%a %-d %b %Y, %H:%M UTC").to_string()
}
