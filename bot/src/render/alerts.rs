//! Words the alerts, for the boxes at the top of the plan comment, from which a reviewer learns the worst.

use askama::Template;
use carina_core::plan::{AttrDiff, Cause, ReplaceReason, Uncovered};
use carina_lang::Address;

use super::budget::Detail;
use super::conflict::ConflictView;
use super::plan::PlanPage;
use super::text::{Code, Named, Place, PullLink, Truncated, count};
use super::value::both_values;
use crate::problem::Problem;
use crate::review::{Alert, AlertKind, Basis, Exposure, MergeEffect, SourceLine, Urgency, alerts};

/// More lines than this are not read in five seconds. Each stack's section has them all.
const MAX_LINES: usize = 8;

#[derive(Template)]
#[template(path = "plan/alert.md")]
pub(super) struct AlertView<'a> {
    stack: Code,
    kind: AlertKind<'a>,
    place: Option<Place>,
    merge_applies: bool,
    repo_url: Option<&'a str>,
    /// How many items a list may name.
    in_sentence: usize,
}

/// The dangers, then the warnings.
pub(super) fn alert_views<'a>(page: &'a PlanPage<'_>, detail: &Detail) -> [Truncated<AlertView<'a>>; 2] {
    let view = |Alert { stack, kind, line }: Alert<'a>| AlertView {
        stack: Code::new(&stack.affected.path),
        kind,
        place: line.map(|line| match line {
            SourceLine::Head(location) => page.place(location),
            SourceLine::Base(location) => page.place_in_base(location),
        }),
        merge_applies: page.merge_effect == MergeEffect::MergeApplies && stack.basis == Basis::Cloud,
        repo_url: page.repo_url(),
        in_sentence: detail.in_sentence,
    };
    let all = alerts(page.review, &page.merge_effect, &page.notices);
    let (dangers, warnings): (Vec<_>, Vec<_>) = all.into_iter().partition(|one| one.kind.level() == Urgency::Danger);
    [dangers, warnings].map(|level| Truncated::of(level, MAX_LINES.min(detail.in_sentence * 2)).map(view))
}

impl AlertView<'_> {
    fn codes<T: std::fmt::Display>(&self, items: impl IntoIterator<Item = T>) -> Truncated<Code> {
        Truncated::codes(items, self.in_sentence)
    }

    fn names(&self, resources: &[&Address]) -> Truncated<Code> {
        self.codes(resources.iter().map(|resource| &resource.name))
    }

    fn attribute_names(&self, attributes: &[(&Address, &String)]) -> Truncated<Code> {
        self.codes(attributes.iter().map(|(resource, attribute)| format!("{}.{attribute}", resource.name)))
    }

    fn part_names(&self, parts: &[Uncovered]) -> Truncated<Code> {
        self.codes(parts.iter().map(uncovered_name))
    }

    fn values(&self, diffs: &[&AttrDiff]) -> Truncated<Code> {
        Truncated::of(diffs, self.in_sentence.min(3)).map(|diff| Code::long(both_values(diff)))
    }
}

fn first_message(problems: &[Problem]) -> Option<Code> {
    let Problem::Error { message, .. } = problems.first()? else { return None };
    Some(Code::new(message.lines().next().unwrap_or_default()))
}

fn setting(attribute: &str, value: impl std::fmt::Display) -> Code {
    Code::new(format_args!("{attribute} = {value}"))
}

pub(super) fn uncovered_name(uncovered: &Uncovered) -> String {
    match uncovered {
        Uncovered::Action { address } => address.name.to_string(),
        Uncovered::Attribute { address, path } => format!("{}.{path}", address.name),
        Uncovered::Directive { address, path } => format!("{}.directives.{path}", address.name),
        Uncovered::Export { name } => format!("exports.{name}"),
    }
}
