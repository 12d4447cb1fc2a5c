//! Words the alerts, for the boxes at the top of the plan comment, from which a reviewer learns the worst.

use askama::Template;
use carina_core::plan::{AttrDiff, Cause, ReplaceReason, Uncovered};
use carina_lang::Address;
use indexmap::{IndexMap, IndexSet};

use super::budget::Detail;
use super::conflict::ConflictView;
use super::findings::{Message, accept_command};
use super::plan::PlanPage;
use super::text::{Code, Named, Place, PullLink, Truncated, count};
use super::value::both_values;
use crate::checks::Check;
use crate::finding::{Finding, Level};
use crate::problem::Problem;
use crate::review::{Alert, AlertKind, Basis, MergeEffect, SourceLine, Urgency, alerts};

/// More lines than this are not read in five seconds.
const MAX_LINES: usize = 8;
const MAX_PLACES: usize = 3;

#[derive(Template)]
#[template(path = "plan/alert.md")]
pub(super) struct AlertView<'a> {
    /// All the stacks of which the same is said.
    stacks: Truncated<Code>,
    /// The first of them.
    stack: Code,
    kind: &'a AlertKind<'a>,
    places: Truncated<Place>,
    merge_applies: bool,
    repo_url: Option<&'a str>,
    /// How many items a list may name.
    in_sentence: usize,
    /// The same, for a finding that blocks: whoever accepts it should have seen all of it.
    when_blocking: usize,
}

pub(super) struct Alerts<'a> {
    pub dangers: Truncated<AlertView<'a>>,
    pub warnings: Truncated<AlertView<'a>>,
    /// The findings that the two boxes have no room for. The stacks' sections show what the other alerts are about.
    pub more_findings: Truncated<AlertView<'a>>,
}

/// A page's alerts, with those that read the same for several stacks made one. It serves every level of detail.
#[derive(Default)]
pub(super) struct MergedAlerts<'a> {
    all: Vec<Merged<'a>>,
    repo_url: Option<&'a str>,
}

struct Merged<'a> {
    kind: AlertKind<'a>,
    merge_applies: bool,
    /// Never empty.
    stacks: IndexSet<Code>,
    places: IndexMap<String, Place>,
}

impl<'a> MergedAlerts<'a> {
    pub fn new(page: &'a PlanPage<'_>) -> Self {
        let mut merged: IndexMap<_, Merged> = IndexMap::new();
        let all = alerts(page.review, &page.merge_effect, &page.notices);
        for (position, Alert { stack, kind, line }) in all.into_iter().enumerate() {
            let path = Code::new(&stack.affected.path);
            let merge_applies = page.merge_effect == MergeEffect::MergeApplies && stack.basis == Basis::Cloud;
            let view = AlertView {
                stacks: Truncated::of([], 0),
                stack: path.clone(),
                kind: &kind,
                places: Truncated::of([], 0),
                merge_applies,
                repo_url: page.repo_url(),
                in_sentence: usize::MAX,
                when_blocking: usize::MAX,
            };
            // Those that name `stack`, and not `stacks`, never read the same.
            let words = if page.review.stacks.len() > 1 { Ok(view.to_string()) } else { Err(position) };
            let (stacks, places) = Default::default();
            let Merged { stacks, places, .. } =
                merged.entry(words).or_insert(Merged { kind, merge_applies, stacks, places });
            stacks.insert(path);
            let place = line.map(|line| match line {
                SourceLine::Head(location) => page.place(location),
                SourceLine::Base(location) => page.place_in_base(location),
            });
            places.extend(place.map(|place| (place.to_string(), place)));
        }
        Self { all: merged.into_values().collect(), repo_url: page.repo_url() }
    }
}

impl<'a> Alerts<'a> {
    pub fn new(merged: &'a MergedAlerts<'a>, detail: &Detail) -> Self {
        let view = |one: &'a Merged<'a>| AlertView {
            stacks: Truncated::of(&one.stacks, detail.in_sentence).map(Code::clone),
            stack: one.stacks[0].clone(),
            kind: &one.kind,
            places: Truncated::of(one.places.values(), MAX_PLACES.min(detail.in_sentence)).map(Place::clone),
            merge_applies: one.merge_applies,
            repo_url: merged.repo_url,
            in_sentence: detail.in_sentence,
            when_blocking: detail.side_rows.max(detail.in_sentence),
        };
        let (dangers, warnings): (Vec<_>, Vec<_>) =
            merged.all.iter().partition(|one| one.kind.level() == Urgency::Danger);
        let mut more_findings = Vec::new();
        let [dangers, warnings] = [dangers, warnings].map(|mut items| {
            let rest = items.split_off(items.len().min(MAX_LINES).min(detail.in_sentence * 2));
            let more = rest.len();
            more_findings.extend(rest.into_iter().filter(|one| matches!(one.kind, AlertKind::Found { .. })));
            Truncated { items, more }.map(view)
        });
        Self { dangers, warnings, more_findings: Truncated::of(more_findings, detail.severe_rows).map(view) }
    }
}

impl AlertView<'_> {
    fn codes<T: std::fmt::Display>(&self, items: impl IntoIterator<Item = T>) -> Truncated<Code> {
        Truncated::codes(items, self.in_sentence)
    }

    fn names(&self, resources: &[&Address]) -> Truncated<Code> {
        self.codes(resources.iter().map(|resource| &resource.name))
    }

    fn most_of(&self, finding: &Finding) -> usize {
        if finding.level == Level::Warn { self.in_sentence } else { self.when_blocking }
    }

    fn resources_of(&self, finding: &Finding, resources: &[&Address]) -> String {
        match resources {
            [only] => Named::new(only).to_string(),
            _ => Truncated::codes(resources.iter().map(|resource| &resource.name), self.most_of(finding)).to_string(),
        }
    }

    fn messages_of(&self, finding: &Finding, messages: &[&str]) -> Truncated<Message> {
        Truncated::of(messages, self.most_of(finding)).map(|text| Message::new(text, finding.source))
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

pub(super) fn uncovered_name(uncovered: &Uncovered) -> String {
    match uncovered {
        Uncovered::Action { address } => address.name.to_string(),
        Uncovered::Attribute { address, path } => format!("{}.{path}", address.name),
        Uncovered::Directive { address, path } => format!("{}.directives.{path}", address.name),
        Uncovered::Export { name } => format!("exports.{name}"),
    }
}
