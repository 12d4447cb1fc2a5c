//! Says how to write here what was written for Terraform or CloudFormation.

use super::Evaluator;
use crate::{Diagnostic, codes};

/// Gives an error about `name` the advice for that type, if there is any, in place of a guess.
pub(super) fn advised(evaluator: &mut Evaluator, error: Diagnostic, name: &str) -> Diagnostic {
    const LONGEST_NAME: usize = 128;
    // It may be compared with every type's name. Exhaustion is reported at the next step.
    evaluator.shared.budget.charge(5000);
    let catalog = &evaluator.shared.sources.loader.catalog;
    match (name.len() <= LONGEST_NAME).then(|| carina_schema::advice(catalog, name)).flatten() {
        Some(advice) => {
            let is_advised = |replacement: &str| advice == format!("use `{replacement}`");
            let fix = error.fix.clone().filter(|fix| is_advised(&fix.replacement));
            Diagnostic { fix, ..error.help(advice) }
        }
        None => error,
    }
}

/// The same for the syntax error at `resource "aws_s3_bucket" "logs"`, or at `data aws_region`.
pub(super) fn with_advice_for_block(evaluator: &mut Evaluator, error: Diagnostic) -> Diagnostic {
    let span = error.span.clone().filter(|_| error.code == codes::SYNTAX && !evaluator.shared.budget.is_exhausted());
    let text = span.as_ref().and_then(|span| span.file.text.get(span.range.start..)).unwrap_or_default();
    let Some(rest) = ["resource ", "data "].iter().find_map(|keyword| text.strip_prefix(keyword)) else { return error };
    let mut words = rest.trim_start_matches([' ', '"', '\'']).split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    advised(evaluator, error, words.next().unwrap_or_default())
}
