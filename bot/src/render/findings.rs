//! A finding in words.

use std::fmt;

use super::text::{Code, one_line};
use crate::finding::{Finding, Level, Source};

/// A policy's message is all code. A built-in check's is our words, with values between backticks.
pub(super) struct Message(Vec<String>);

impl Message {
    pub fn new(text: &str, source: Source) -> Self {
        let pieces = Vec::from_iter(text.split('`'));
        // Hiding a secret may have taken a backtick away, and then values stand where our words should.
        let is_ours = |(position, words): (usize, &&str)| {
            let is_at_an_end = position == 0 || position + 1 == pieces.len();
            (is_at_an_end || !words.is_empty()) && words.chars().all(|c| c.is_ascii_alphanumeric() || " ,".contains(c))
        };
        if source != Source::BuiltIn || pieces.len() % 2 == 0 || !pieces.iter().enumerate().step_by(2).all(is_ours) {
            return Self(vec![Code::long(text).to_string()]);
        }
        let piece = |(position, piece): (usize, &&str)| match position % 2 {
            0 => (*piece).to_owned(),
            _ => Code::new(piece).to_string(),
        };
        Self(pieces.iter().enumerate().map(piece).collect())
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|piece| f.write_str(piece))
    }
}

pub(super) fn accept_command(finding: &Finding) -> String {
    format!("/carina accept {} REASON", finding.id)
}

/// As plain text on one line, with what stands in its way.
pub fn finding_text(finding: &Finding) -> String {
    let about = finding.resource.as_ref().map(|resource| format!("{resource}: ")).unwrap_or_default();
    let standing = match (finding.level, &finding.acceptance) {
        (Level::Deny, _) => " (denied)".to_owned(),
        (_, Some(acceptance)) => format!(" (accepted by {}: {})", acceptance.by.as_str(), acceptance.reason),
        (Level::Confirm, None) => format!(" (needs `{}`)", accept_command(finding)),
        (Level::Warn, None) => String::new(),
    };
    one_line(&format!("{about}{}", finding.message), 2000) + &one_line(&standing, 1000)
}
