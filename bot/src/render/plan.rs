//! The plan comment.

use std::collections::BTreeMap;
use std::fmt::Write;

use askama::Template;
use carina_core::plan::{PlanDelta, Summary};
use carina_lang::Location;
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::alerts::{Alerts, MergedAlerts};
use super::budget::{Detail, Size, fit};
use super::change_rows::PlanLines;
use super::cost::CostView;
use super::diff::Shown;
use super::footer::Footer;
use super::revert::RevertView;
use super::section::{Alike, Section, is_destructive};
use super::text::{Code, Place, Truncated, count, one_line};
use crate::forge::CommentId;
use crate::markers::{CommentKey, Content, PlanStamp};
use crate::masking::drop_unchanged_exports;
use crate::records::{FullPlan, FullStackPlan};
use crate::repo::{AffectedStack, ObjectId, PlannedBecause, Settings, StackPath};
use crate::review::{AnnotatedPlan, Basis, Line, MergeEffect, Review, StackNotices, StackReview};

/// A comment with more changes than this starts with its harmless stacks folded.
const MAX_CHANGES_UNFOLDED: usize = 30;
const LARGEST_GRAPH: usize = 12;

pub struct PlanPage<'a> {
    pub review: &'a Review,
    pub revisions: Option<Revisions>,
    pub merge_effect: MergeEffect,
    pub notices: BTreeMap<StackPath, StackNotices>,
    pub since_last_push: Option<SinceLastPush>,
    /// Where the dashboard has all of it.
    pub full_plan_url: Option<String>,
    /// Off where two pages are compared, since the age differs at each plan.
    pub tells_age_of_reads: bool,
    /// For each stack of the review.
    lines: Vec<PlanLines>,
}

#[derive(Clone, Debug)]
pub struct Revisions {
    pub head: ObjectId,
    pub base: ObjectId,
    pub base_branch: String,
    pub repo_url: Option<String>,
}

#[derive(Clone, Debug)]
pub struct SinceLastPush {
    pub head: ObjectId,
    /// Only the stacks whose plan differs.
    pub deltas: Vec<(StackPath, PlanDelta)>,
}

/// One stack's plan, whole, as the comment would show it.
pub fn plan_markdown(annotated: AnnotatedPlan, dir: &str) -> String {
    let settings = Settings::default();
    let affected = AffectedStack::alone(StackPath::new(dir.as_ref()), Some(annotated.shown.location.clone()));
    let stack = StackReview::new(affected, Basis::Cloud, Ok(annotated), &settings);
    PlanPage::new(&Review { stacks: vec![stack], ..Review::default() }, None, MergeEffect::Unstated).body(Size::Whole)
}

impl<'a> PlanPage<'a> {
    pub fn new(review: &'a Review, revisions: Option<Revisions>, merge_effect: MergeEffect) -> Self {
        Self {
            review,
            revisions,
            merge_effect,
            notices: BTreeMap::new(),
            since_last_push: None,
            full_plan_url: None,
            tells_age_of_reads: true,
            lines: Vec::from_iter(review.stacks.iter().map(|stack| {
                stack.outcome.as_ref().map(|annotated| PlanLines::new(&annotated.shown)).unwrap_or_default()
            })),
        }
    }

    /// `last_comment` is the newest comment from before this head was first shown.
    pub fn stamp(&self, head: &ObjectId, last_comment: Option<CommentId>) -> PlanStamp {
        let content = match self.merge_effect {
            MergeEffect::Preview => Content::Preview { last_comment },
            _ => Content::Plan { digest: self.digest() },
        };
        PlanStamp { head: head.clone(), content }
    }

    /// Changes with the plans on the page, and tells nothing of what is masked.
    pub fn digest(&self) -> String {
        hex::encode(&Sha256::digest(self.review.to_timeless_json().unwrap_or_default())[..8])
    }

    pub fn comment(&self, stamp: &PlanStamp, size: Size) -> String {
        format!("{}\n{stamp}\n{}", CommentKey::Plan, self.body(size))
    }

    pub fn body(&self, size: Size) -> String {
        self.fitted(Part::Whole, size)
    }

    /// For a check, which has room for the overview and the stacks' details apart.
    pub(super) fn part(&self, part: Part) -> String {
        self.fitted(part, Size::Comment)
    }

    fn fitted(&self, part: Part, size: Size) -> String {
        let sections = if part == Part::Overview { Vec::new() } else { self.sections() };
        let alerts = if part == Part::Details { MergedAlerts::default() } else { MergedAlerts::new(self) };
        fit(size, |detail| super::markdown(&self.view(&sections, &alerts, detail, part)))
    }

    /// For the dashboard, with nothing left out.
    pub fn in_full(&self, head: &ObjectId, at: Timestamp) -> FullPlan {
        let stack = |stack: &StackReview| {
            let annotated = stack.outcome.as_ref().ok();
            let mut plan = annotated.map(|annotated| annotated.shown.clone());
            plan.iter_mut().for_each(drop_unchanged_exports);
            FullStackPlan {
                path: stack.affected.path.clone(),
                remarks: super::markdown(&Section::without_changes(self, stack)),
                plan,
                causes: annotated.iter().flat_map(|annotated| &annotated.notes).map(|note| note.cause).collect(),
            }
        };
        FullPlan {
            at,
            head: head.clone(),
            title: self.title().to_string(),
            overview: super::markdown(&self.view(&[], &MergedAlerts::new(self), &Detail::WHOLE, Part::Overview)),
            stacks: self.review.stacks.iter().map(stack).collect(),
        }
    }

    pub fn has_failed(&self) -> bool {
        let review = self.review;
        review.failures() + review.new_conflicts().count() + review.unformatted.len() + review.denials() > 0
            || review.settings_error.is_some()
    }

    pub(super) fn title(&self) -> Title {
        Title {
            totals: Totals { summary: self.review.totals(), has_changes: self.review.has_changes() },
            stacks: self.review.stacks.len(),
            failures: self.review.failures(),
            conflicts: self.review.new_conflicts().count(),
            denials: self.review.denials(),
            has_bad_settings: self.review.settings_error.is_some(),
            unformatted: self.review.unformatted.len(),
        }
    }

    pub(super) fn repo_url(&self) -> Option<&str> {
        self.revisions.as_ref()?.repo_url.as_deref()
    }

    pub(super) fn lines_of(&self, stack: &StackReview) -> &PlanLines {
        &self.lines[self.review.stacks.element_offset(stack).expect("a page shows only its review's stacks")]
    }

    pub(super) fn place(&self, location: &Location) -> Place {
        let on_line = |line| Location { line, ..location.clone() };
        match self.review.lines.find(location) {
            Line::Base(line) => self.place_in_base(&on_line(line)),
            Line::Head(line) => Place::new(
                &on_line(line),
                self.repo_url().zip(self.revisions.as_ref().map(|revisions| &revisions.head)),
            ),
        }
    }

    pub(super) fn place_in_base(&self, location: &Location) -> Place {
        Place::new(location, self.repo_url().zip(self.revisions.as_ref().map(|revisions| &revisions.base)))
    }

    fn sections(&self) -> Vec<Alike<'a>> {
        let notable = |stack: &&StackReview| {
            stack.basis == Basis::FilesLocalState
                || stack.outcome.as_ref().map_or(true, |e| {
                    e.shown.has_changes() || !e.shown.warnings.is_empty() || !e.shown.kept_drift.is_empty()
                })
        };
        Alike::among(self, self.review.stacks.iter().filter(notable).collect())
    }

    fn view<'v>(
        &'v self,
        sections: &[Alike],
        alerts: &'v MergedAlerts<'v>,
        detail: &Detail,
        part: Part,
    ) -> PlanView<'v> {
        let stacks = &self.review.stacks;
        let firsts = sections.iter().flat_map(|alike| &alike.stacks[0].outcome);
        let changes: usize = firsts.map(|annotated| annotated.shown.changes.len()).sum();
        let is_unchanged = |stack: &&StackReview| stack.outcome.as_ref().is_ok_and(|one| !one.shown.has_changes());
        let (unchanged, listed): (Vec<_>, Vec<_>) = stacks.iter().partition(is_unchanged);
        let unchanged = unchanged.iter().filter(|stack| stacks.len() > 1 || !stack.affected.because.is_empty());
        let columns = columns(&self.review.totals());
        let mut shown = (sections.len() > 1).then(Shown::default);
        PlanView {
            part,
            title: self.title(),
            merge_effect: &self.merge_effect,
            settings_error: self.review.settings_error.as_ref().map(Code::long),
            idle_rules: Truncated::codes(&self.review.idle_rules, detail.in_sentence),
            unformatted: Truncated::codes(
                self.review.unformatted.iter().map(|at| at.path.display()),
                detail.in_sentence,
            ),
            unread: Truncated::codes(&self.review.unread, detail.in_sentence),
            alerts: Alerts::new(alerts, detail),
            cost: CostView::new(self.review, detail.in_sentence),
            rows: worst_first(listed.iter().filter(|_| needs_table(stacks)), |stack| **stack, detail.table_rows)
                .map(|stack| row(stack, &columns, detail)),
            columns,
            unchanged: Truncated::of(unchanged, detail.in_sentence * 2).map(|stack| unchanged_name(&stack.affected)),
            revert: self.revisions.as_ref().and_then(|_| RevertView::new(self.review, detail.in_sentence.min(3))),
            graph: graph(&listed).filter(|_| detail.stack_sections >= LARGEST_GRAPH),
            last_deletes: Truncated::of(&self.review.last_deletes, detail.table_rows).map(|last| LastDeletesView {
                stack: Code::new(&last.stack),
                resources: Truncated::codes(last.resources.iter().map(|address| &address.name), detail.in_sentence),
                users: Truncated::codes(&last.users, detail.in_sentence),
            }),
            since: self.since_last_push.as_ref().map(|since| Since {
                head: Code::new(since.head.short()),
                deltas: Truncated::of(&since.deltas, detail.in_sentence).map(|(path, delta)| {
                    let names = |names| Truncated::codes(names, detail.in_sentence);
                    Delta {
                        stack: Code::new(path),
                        added: names(&delta.added),
                        altered: names(&delta.altered),
                        dropped: names(&delta.dropped),
                    }
                }),
            }),
            sections: worst_first(sections.iter(), |alike| alike.stacks[0], detail.stack_sections).map(|alike| {
                let open = alike.stacks[0].outcome.is_err() || changes <= MAX_CHANGES_UNFOLDED;
                Section::new(self, alike, open, shown.as_mut(), detail)
            }),
            is_cut: detail.is_cut,
            full_plan_url: self.full_plan_url.as_deref(),
            whole_command: self.revisions.as_ref().map(|Revisions { base, head, .. }| {
                Code::new(format_args!("carina-bot review --base {} --head {} --full", base.short(), head.short()))
            }),
            footer: self.revisions.as_ref().map(|revisions| Footer::new(self, revisions, detail.in_sentence)),
        }
    }
}

/// A table of one row says nothing new if the reason is plain and the stack's section follows.
fn needs_table(stacks: &[StackReview]) -> bool {
    let [only] = stacks else { return true };
    !matches!(only.affected.because[..], [] | [PlannedBecause::FilesChanged | PlannedBecause::Added])
}

/// That a moved directory changes nothing is just what its reviewer wants to know.
fn unchanged_name(stack: &AffectedStack) -> String {
    let moved = stack.because.iter().find_map(|reason| match reason {
        PlannedBecause::MovedFrom(path) => Some(format!(" (moved from {})", Code::new(path))),
        _ => None,
    });
    format!("{}{}", Code::new(&stack.path), moved.unwrap_or_default())
}

/// A heading, and what is counted under it.
type Column = (&'static str, fn(&Summary) -> usize);

/// Only those that some stack has a count for.
fn columns(totals: &Summary) -> Vec<Column> {
    let all: [Column; 7] = [
        ("Add", |summary| summary.create),
        ("Change", |summary| summary.update),
        ("Replace", |summary| summary.replace),
        ("Destroy", |summary| summary.delete),
        ("Import", |summary| summary.import),
        ("Move", |summary| summary.moved),
        ("Forget", |summary| summary.forget),
    ];
    all.into_iter().filter(|(_, count)| count(totals) > 0).collect()
}

/// Keeps the order of applying, and drops the least alarming stacks if not all fit.
fn worst_first<'a, T>(
    items: impl Iterator<Item = T>,
    stack: impl Fn(&T) -> &'a StackReview,
    most: usize,
) -> Truncated<T> {
    let mut ranked: Vec<_> = items.enumerate().collect();
    ranked.sort_by_cached_key(|(_, item)| match &stack(item).outcome {
        Ok(annotated) if is_destructive(&annotated.shown.summary()) || !annotated.findings.is_empty() => 0,
        Err(_) => 1,
        Ok(annotated) if annotated.shown.has_changes() => 2,
        Ok(_) => 3,
    });
    let mut kept = Truncated::of(ranked, most);
    kept.items.sort_by_key(|(position, _)| *position);
    kept.map(|(_, stack)| stack)
}

fn row(stack: &StackReview, columns: &[Column], detail: &Detail) -> Row {
    let cell = |path: &StackPath| Code::new(path).cell();
    let because = Truncated::of(&stack.affected.because, detail.in_sentence).map(|reason| match reason {
        PlannedBecause::Added => Because::Added,
        PlannedBecause::Deleted => Because::Deleted,
        PlannedBecause::MovedFrom(path) => Because::MovedFrom(cell(path)),
        PlannedBecause::FilesChanged => Because::FilesChanged,
        PlannedBecause::ModuleChanged(path) => Because::ModuleChanged(cell(path)),
        PlannedBecause::Repinned(source) => Because::ModuleChanged(Code::new(source).cell()),
        PlannedBecause::FileChanged(path) => Because::FileChanged(cell(&StackPath::new(path))),
        PlannedBecause::Reads(path) => Because::Reads(cell(path)),
        PlannedBecause::Requested => Because::Requested,
    });
    let counts = stack.outcome.as_ref().ok().map(|annotated| annotated.shown.summary());
    Row {
        wave: stack.affected.wave,
        path: cell(&stack.affected.path),
        has_failed: counts.is_none(),
        counts: columns.iter().map(|(_, count)| counts.as_ref().map_or(0, count)).collect(),
        because,
    }
}

/// Mermaid's lines, if the order is more than the table's numbers can say and small enough to take in.
fn graph(stacks: &[&StackReview]) -> Option<String> {
    let node = |path: &StackPath| stacks.iter().position(|stack| stack.affected.path == *path);
    let is_chain = stacks.windows(2).all(|pair| pair[0].affected.wave < pair[1].affected.wave);
    let mut edges = stacks.iter().flat_map(|stack| &stack.affected.after).filter_map(node);
    if stacks.len() > LARGEST_GRAPH || is_chain || edges.next().is_none() {
        return None;
    }
    let mut lines = String::new();
    for (position, stack) in stacks.iter().enumerate() {
        // Mermaid has its own markup, and draws links in labels.
        let plain = |c: char| if c.is_alphanumeric() || "/._-".contains(c) { c } else { '_' };
        let label: String = one_line(stack.affected.path.as_str(), 60).chars().map(plain).collect();
        let _ = writeln!(lines, "  s{position}[\"{label}\"]");
        for first in stack.affected.after.iter().filter_map(node) {
            let _ = writeln!(lines, "  s{first} --> s{position}");
        }
    }
    Some(lines.trim_end().to_owned())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Whole,
    Overview,
    Details,
}

#[derive(Template)]
#[template(path = "plan/comment.md")]
struct PlanView<'a> {
    part: Part,
    title: Title,
    merge_effect: &'a MergeEffect,
    settings_error: Option<Code>,
    idle_rules: Truncated<Code>,
    unformatted: Truncated<Code>,
    unread: Truncated<Code>,
    alerts: Alerts<'a>,
    cost: Option<CostView>,
    columns: Vec<Column>,
    rows: Truncated<Row>,
    unchanged: Truncated<String>,
    revert: Option<RevertView<'a>>,
    graph: Option<String>,
    last_deletes: Truncated<LastDeletesView>,
    since: Option<Since>,
    sections: Truncated<Section>,
    is_cut: bool,
    full_plan_url: Option<&'a str>,
    whole_command: Option<Code>,
    footer: Option<Footer<'a>>,
}

#[derive(Template)]
#[template(path = "plan/title.md")]
pub(super) struct Title {
    totals: Totals,
    stacks: usize,
    failures: usize,
    conflicts: usize,
    denials: usize,
    has_bad_settings: bool,
    unformatted: usize,
}

#[derive(Template)]
#[template(path = "plan/totals.md")]
pub(super) struct Totals {
    pub summary: Summary,
    pub has_changes: bool,
}

impl Totals {
    /// The counts that are not zero, each with its word.
    fn counts(&self, words: &[&'static str; 7]) -> Vec<(usize, &'static str)> {
        let Summary { create, update, replace, delete, import, moved, forget } = self.summary;
        [create, update, replace, delete, import, moved, forget]
            .into_iter()
            .zip(*words)
            .filter(|(n, _)| *n > 0)
            .collect()
    }
}

struct Row {
    wave: usize,
    path: Code,
    has_failed: bool,
    counts: Vec<usize>,
    because: Truncated<Because>,
}

enum Because {
    Added,
    Deleted,
    MovedFrom(Code),
    FilesChanged,
    ModuleChanged(Code),
    FileChanged(Code),
    Reads(Code),
    Requested,
}

struct LastDeletesView {
    stack: Code,
    resources: Truncated<Code>,
    users: Truncated<Code>,
}

struct Since {
    head: Code,
    deltas: Truncated<Delta>,
}

struct Delta {
    stack: Code,
    added: Truncated<Code>,
    altered: Truncated<Code>,
    dropped: Truncated<Code>,
}
