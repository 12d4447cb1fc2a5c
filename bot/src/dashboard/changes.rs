//! A plan's changes and a history's applies, as the pages show them.

use std::collections::HashMap;

use carina_core::apply::{Outcome, Status};
use carina_core::plan::{Action, Cause, Change, Effect, Plan};
use carina_lang::Address;

use super::parts::{GitHubLinks, Link, Moment, plain, plain_lines};
use crate::dashboard_url;
use crate::records::{HistoryEntry, TaskRecord};
use crate::render::{Line, Subject, both_values, change_lines, change_notes, difference_lines, inline_value, verb};
use crate::repo::StackPath;

/// The kinds of change that a filter offers, each with its word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Destroy,
    Replace,
    Change,
    Add,
    /// State alone changes, or something is read.
    Other,
}

pub(super) struct ChangeView {
    pub kind: Kind,
    pub verb: &'static str,
    pub ty: String,
    pub name: String,
    pub notes: Vec<String>,
    pub lines: Vec<LineView>,
    /// Of a step that did not simply succeed.
    pub trouble: Option<Trouble>,
    pub history_url: Option<String>,
    pub is_open: bool,
}

pub(super) struct LineView {
    pub sign: char,
    pub path: String,
    pub value: String,
    pub remark: Option<&'static str>,
}

pub(super) struct Trouble {
    pub word: &'static str,
    pub text: String,
}

/// One entry of a history.
pub(super) struct ApplyView {
    pub at: Moment,
    pub ending: &'static str,
    pub tone: &'static str,
    pub pulls: Vec<(Link, String)>,
    pub commit: Option<Link>,
    /// Who took part, and how.
    pub people: Vec<String>,
    pub totals: String,
    pub changes: Vec<ChangeView>,
    pub left_out: usize,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::Add, Self::Change, Self::Replace, Self::Destroy, Self::Other];

    fn of(action: &Action) -> Self {
        match action {
            Action::Create { .. } => Self::Add,
            Action::Update => Self::Change,
            Action::Replace { .. } => Self::Replace,
            Action::Delete { .. } => Self::Destroy,
            Action::Forget | Action::Read | Action::Record => Self::Other,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Destroy => "destroy",
            Self::Replace => "replace",
            Self::Change => "change",
            Self::Add => "add",
            Self::Other => "other",
        }
    }
}

impl LineView {
    fn new(line: Line, remark: Option<&'static str>) -> Self {
        Self { sign: if line.sign == '!' { '~' } else { line.sign }, path: line.path, value: line.value, remark }
    }

    pub fn class(&self) -> &'static str {
        match self.sign {
            '+' => "add",
            '-' => "destroy",
            _ => "change",
        }
    }
}

impl ChangeView {
    /// `plan` must be masked.
    fn new(plan: &Plan, change: &Change, cause: Option<Cause>) -> Self {
        let kind = Kind::of(&change.action);
        let line = |line: Line| {
            let remark = line.diff.and_then(|position| match change.diffs[position].effect {
                Effect::ForcesReplacement => Some("forces the replacement"),
                Effect::MayNeedReplacing => Some("may need a replacement"),
                Effect::InPlace => None,
            });
            LineView::new(line, remark)
        };
        let cause = cause.and_then(|cause| match cause {
            Cause::Base => Some("already pending on the base"),
            Cause::Drift => Some("drift: changed in AWS, not by this pull request"),
            Cause::PullRequest => None,
        });
        let verb = match change.action {
            Action::Forget => "forget",
            Action::Read => "read",
            Action::Record if change.imported.is_some() => "import",
            Action::Record if change.moved_from.is_some() => "move",
            Action::Record => "record",
            _ => kind.name(),
        };
        Self {
            notes: change_notes(plan, change).iter().map(plain).chain(cause.map(str::to_owned)).collect(),
            lines: change_lines(change).into_iter().map(line).collect(),
            ty: plain(&change.address.ty),
            ..Self::bare(kind, verb, &change.address.name)
        }
    }

    fn bare(kind: Kind, verb: &'static str, name: impl std::fmt::Display) -> Self {
        let (ty, notes, lines, trouble, history_url) = Default::default();
        Self { kind, verb, ty, name: plain(name), notes, lines, trouble, history_url, is_open: false }
    }

    /// `text` is in lower case.
    pub fn mentions(&self, text: &str) -> bool {
        let in_lines = self.lines.iter().flat_map(|line| [&line.path, &line.value]);
        let has_it = |own: &String| own.to_lowercase().contains(text);
        has_it(&format!("{} {}", self.ty, self.name)) || self.notes.iter().chain(in_lines).any(has_it)
    }
}

/// All that a masked plan does, the worst first. `causes` has one for each change, or none.
pub(super) fn of_plan(plan: &Plan, causes: &[Option<Cause>]) -> Vec<ChangeView> {
    let cause = |position: usize| causes.get(position).copied().flatten();
    let mut views =
        Vec::from_iter(plan.changes.iter().enumerate().map(|(at, one)| ChangeView::new(plan, one, cause(at))));
    views.sort_by_key(|view| view.kind);
    views.extend(besides_resources(plan));
    views
}

fn besides_resources(plan: &Plan) -> Vec<ChangeView> {
    let other = |verb, name: String, note: String| ChangeView {
        notes: vec![plain(note)],
        ..ChangeView::bare(Kind::Other, verb, name)
    };
    let loops = plan
        .loops
        .iter()
        .map(|one| other("loop", one.name.clone(), format!("its size is known with {}", one.collection)));
    let waits = plan.waits.iter().map(|wait| {
        other(
            "wait",
            wait.name.clone(),
            format!("until {}.{} == {}", wait.target.name, wait.path, inline_value(&wait.expected)),
        )
    });
    let kept = plan.kept_drift.iter().flat_map(|change| change.diffs.iter().map(move |diff| (&change.address, diff)));
    let kept = kept.map(|(address, diff)| {
        other("drift", address.to_string(), format!("only a replacement undoes it: {}", both_values(diff)))
    });
    let exports =
        plan.changed_exports().flat_map(|(name, one)| difference_lines(name, one.before.as_ref(), one.after.as_ref()));
    let lines = Vec::from_iter(exports.map(|line| LineView::new(line, None)));
    let exports =
        (!lines.is_empty()).then(|| ChangeView { lines, ..ChangeView::bare(Kind::Other, "export", "exports") });
    loops.chain(waits).chain(kept).chain(exports).collect()
}

/// `2 to add, 1 to destroy`
pub(super) fn totals(plan: &Plan, words: [&str; 7]) -> String {
    let all = plan.summary();
    let counts = [all.create, all.update, all.replace, all.delete, all.import, all.moved, all.forget];
    let parts =
        counts.iter().zip(words).filter(|(number, _)| **number > 0).map(|(number, word)| format!("{number} {word}"));
    match Vec::from_iter(parts).join(", ") {
        none if none.is_empty() && plan.has_changes() => "other changes only".to_owned(),
        none if none.is_empty() => "no changes".to_owned(),
        some => some,
    }
}

pub(super) const TO_DO: [&str; 7] =
    ["to add", "to change", "to replace", "to destroy", "to import", "to move", "to forget"];
const DONE: [&str; 7] = ["added", "changed", "replaced", "destroyed", "imported", "moved", "forgotten"];

impl Trouble {
    pub fn of(record: &TaskRecord) -> Option<Self> {
        let (word, text) = match &record.outcome {
            Outcome::Done => return None,
            Outcome::Failed { error, help } => {
                ("failed", Vec::from_iter([error].into_iter().chain(help).cloned()).join("\n"))
            }
            Outcome::Partial { detail } => ("not confirmed", detail.clone()),
            Outcome::Unsettled { detail } => ("may still be running", detail.clone()),
            Outcome::Skipped { after: Some(first) } => ("not begun", format!("It comes after {first}.")),
            Outcome::Skipped { after: None } => ("not begun", "The apply was stopping.".to_owned()),
        };
        Some(Self { word, text: plain_lines(&text) })
    }
}

impl ApplyView {
    /// It shows at most `most` changes, those with trouble first.
    pub fn new(entry: &HistoryEntry, stack: &StackPath, github: &GitHubLinks, most: usize) -> Self {
        let mut steps: HashMap<&Address, Vec<&TaskRecord>> = HashMap::new();
        entry.tasks.iter().for_each(|record| steps.entry(&record.task.address).or_default().push(record));
        let trouble = |address: &Address| steps.get(address)?.iter().find_map(|record| Trouble::of(record));
        let mut planned = Vec::from_iter(entry.plan.changes.iter().map(|change| (change, trouble(&change.address))));
        planned.sort_by_key(|(change, trouble)| (trouble.is_none(), Kind::of(&change.action)));
        let left_out = planned.len().saturating_sub(most);
        let linked = |view, address| ChangeView {
            history_url: Some(dashboard_url::resource(&github.repo, stack, address)),
            ..view
        };
        let mut changes = Vec::from_iter(planned.into_iter().take(most).map(|(change, trouble)| {
            linked(ChangeView { trouble, ..ChangeView::new(&entry.plan, change, None) }, &change.address)
        }));
        // A loop's instances are not in the plan if its size was found out on the way.
        entry.plan.changes.iter().for_each(|change| _ = steps.remove(&change.address));
        let unplanned = Vec::from_iter(entry.tasks.iter().filter(|record| steps.contains_key(&record.task.address)));
        changes.extend(unplanned.iter().take(most).map(|record| {
            let view = ChangeView::bare(Kind::Other, verb(record.task.operation), &record.task.address.name);
            linked(
                ChangeView { ty: plain(&record.task.address.ty), trouble: Trouble::of(record), ..view },
                &record.task.address,
            )
        }));
        changes.extend(besides_resources(&entry.plan));
        let (tone, words) = match entry.status {
            Status::Applied | Status::Partial => ("current", DONE),
            Status::Declined | Status::Interrupted => ("waiting", TO_DO),
            Status::Failed => ("failed", TO_DO),
        };
        // A renamed repository keeps its numbers, and another one that has had this state does not share them.
        let theirs = GitHubLinks { repo: entry.repo.clone(), ..github.clone() };
        let pull = |pull: &_| (theirs.to(&Subject::Pull(None, *pull)), dashboard_url::pull(&github.repo, *pull));
        let commit = Subject::Commit(entry.commit.clone());
        Self {
            at: Moment(entry.at),
            ending: entry.ending(),
            tone,
            pulls: entry.pulls.iter().map(pull).collect(),
            commit: match entry.command_line {
                _ if entry.commit.is_null() => None,
                Some(_) => Some(Link { text: commit.to_string(), url: None }),
                None => Some(theirs.to(&commit)),
            },
            people: entry.credits().iter().map(plain).collect(),
            totals: totals(&entry.plan, words),
            changes,
            left_out: left_out + unplanned.len().saturating_sub(most),
        }
    }
}
