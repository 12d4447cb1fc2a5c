//! The words for a finding and for a freeze that results, refusals and the plan comment's last line share.

use std::borrow::Borrow;
use std::fmt;

use jiff::Timestamp;

use super::findings::{Message, accept_command};
use super::text::{Code, Named};
use crate::finding::{Finding, Level};

/// A finding within a sentence: its ID, its resource and its message.
pub(super) struct FindingLine {
    id: Code,
    resource: Option<Named>,
    message: Message,
    pub command: Code,
    pub is_denial: bool,
}

impl FindingLine {
    pub fn new(finding: &Finding) -> Self {
        Self {
            id: Code::new(&finding.id),
            resource: finding.resource.as_ref().map(Named::new),
            message: Message::new(&finding.message, finding.source),
            command: Code::new(accept_command(finding)),
            is_denial: finding.level == Level::Deny,
        }
    }
}

impl fmt::Display for FindingLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)?;
        self.resource.iter().try_for_each(|resource| write!(f, " on {resource}"))?;
        write!(f, ": {}", self.message)
    }
}

pub(super) fn moment(at: impl Borrow<Timestamp>) -> String {
    at.borrow().strftime("%a %-d %b %Y, %H:%M UTC").to_string()
}
