//! The change in fixed monthly cost.

use askama::Template;
use indexmap::{IndexMap, IndexSet};

use super::text::{Code, Truncated};
use crate::review::Review;

const MAX_REASONS: usize = 3;

/// It has one dollar sign, since GitHub may take what lies between two for mathematics.
#[derive(Template)]
#[template(path = "plan/cost.md")]
pub(super) struct CostView {
    total: Option<String>,
    /// The resources, by reason.
    unpriced: Truncated<(Truncated<Code>, Code)>,
}

impl CostView {
    /// `None` if nothing changes and nothing is in doubt.
    pub fn new(review: &Review, in_sentence: usize) -> Option<Self> {
        let costs = || review.planned().filter_map(|(_, annotated)| annotated.cost.as_ref());
        let mut by_reason: IndexMap<&str, IndexSet<_>> = IndexMap::new();
        for one in costs().flat_map(|cost| &cost.unpriced) {
            by_reason.entry(&one.reason).or_default().insert(&one.resource.name);
        }
        let total = monthly_change(costs().map(|cost| cost.after().0 - cost.before().0).sum());
        let unpriced = Truncated::of(by_reason, MAX_REASONS.min(in_sentence))
            .map(|(reason, names)| (Truncated::codes(names, MAX_REASONS.min(in_sentence)), Code::new(reason)));
        (total.is_some() || !unpriced.is_empty()).then_some(Self { total, unpriced })
    }
}

/// `+$1,234.50`, or `None` for less than half a cent.
pub fn monthly_change(dollars: f64) -> Option<String> {
    let cents = (dollars.abs() * 100.0).round() as u64;
    let whole = (cents / 100).to_string();
    let groups = Vec::from_iter(whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy));
    let sign = if dollars < 0.0 { '-' } else { '+' };
    (cents > 0).then(|| format!("{sign}${}.{:02}", groups.join(","), cents % 100))
}
