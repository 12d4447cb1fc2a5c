//! "Not known yet": who fills in each value that this apply does not simply fill in itself.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use carina_lang::Reason;
use indexmap::IndexSet;

use super::budget::Detail;
use super::text::{Code, Truncated, count};
use crate::review::{AnnotatedPlan, Review};

const MAX_UNKNOWNS_APART: usize = 6;

#[derive(Template)]
#[template(path = "plan/unknowns.md")]
pub(super) struct Unknowns {
    groups: Truncated<UnknownGroup>,
    /// The diff says what each of these waits for, so they are only counted.
    by_this_apply: usize,
    is_cut: bool,
}

struct UnknownGroup {
    filler: Filler,
    values: Truncated<Code>,
    waits_for: Truncated<Code>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Filler {
    Upstream { stack: Code, goes_first: bool },
    NextRead { error: Code, permission: Option<Code> },
    Loop,
    Withheld,
}

impl Unknowns {
    pub fn new(review: &Review, annotated: &AnnotatedPlan, detail: &Detail) -> Self {
        let plan = &annotated.shown;
        let mut found: Vec<(String, &Reason)> = Vec::new();
        for change in &plan.changes {
            for (path, unknown) in change.unknowns() {
                found.extend(unknown.reasons().map(|reason| (format!("{}.{path}", change.address.name), reason)));
            }
        }
        for pending in &plan.loops {
            found.extend(pending.unknown.reasons().map(|reason| (format!("{}[*]", pending.name), reason)));
        }
        for (name, export) in plan.changed_exports() {
            for (_, unknown) in export.after.iter().flat_map(|value| value.unknowns()) {
                found.extend(unknown.reasons().map(|reason| (format!("exports.{name}"), reason)));
            }
        }
        let (mut apart, mut by_this_apply) = (Vec::new(), BTreeSet::new());
        for (value, reason) in found {
            match filler(review, annotated, reason) {
                Some((filler, waits_for)) => apart.push((value, filler, waits_for)),
                None => _ = by_this_apply.insert(value),
            }
        }
        // A few are told apart by what they wait for. Many would bury who fills them in.
        let are_few = BTreeSet::from_iter(apart.iter().map(|(.., waits_for)| waits_for)).len() <= MAX_UNKNOWNS_APART;
        let mut groups: BTreeMap<_, (IndexSet<String>, IndexSet<&str>)> = BTreeMap::new();
        for (value, filler, waits_for) in apart {
            by_this_apply.remove(&value);
            let group = groups.entry((filler, are_few.then_some(waits_for))).or_default();
            group.0.insert(value);
            group.1.insert(waits_for);
        }
        let groups = Truncated::of(groups, detail.side_rows.max(detail.in_sentence));
        let groups = groups.map(|((filler, _), (values, waits_for))| UnknownGroup {
            filler,
            values: Truncated::codes(values, detail.in_sentence).cell(),
            waits_for: Truncated::codes(waits_for, detail.in_sentence).cell(),
        });
        Self { groups, by_this_apply: by_this_apply.len(), is_cut: detail.is_cut }
    }
}

/// `None` if it is simply this apply.
fn filler<'a>(review: &Review, annotated: &AnnotatedPlan, reason: &'a Reason) -> Option<(Filler, &'a str)> {
    Some(match reason {
        Reason::GeneratedName | Reason::AfterApply { .. } => return None,
        Reason::LoopElement { collection, .. } => (Filler::Loop, collection.as_str()),
        Reason::Withheld { source } => (Filler::Withheld, source.as_str()),
        Reason::UpstreamRef { binding, reference } => {
            let path = annotated.upstreams.get(binding);
            let goes_first = path.is_some_and(|path| review.applies(path));
            (
                Filler::Upstream { stack: path.map_or_else(|| Code::new(binding), Code::new).cell(), goes_first },
                reference.as_str(),
            )
        }
        Reason::PostCreateReadIncomplete { reference, detail } => {
            let permission = missing_permission(detail).map(|action| Code::new(action).cell());
            (Filler::NextRead { error: Code::new(detail).cell(), permission }, reference.as_str())
        }
    })
}

/// The IAM action in a message such as `... is not authorized to perform: logs:DescribeLogGroups on ...`.
fn missing_permission(error: &str) -> Option<&str> {
    error.split(|c: char| !(c.is_ascii_alphanumeric() || matches!(c, ':' | '-'))).find(|word| {
        word.split_once(':').is_some_and(|(service, action)| {
            let is_action =
                action.starts_with(|c: char| c.is_ascii_uppercase()) && action.chars().all(char::is_alphanumeric);
            service.starts_with(|c: char| c.is_ascii_lowercase()) && is_action
        })
    })
}
