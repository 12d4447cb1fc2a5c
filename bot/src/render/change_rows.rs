//! The lines below each resource in a `diff` block.
//!
//! A page is drawn at several levels of detail. Taking a change's values apart is most of that work, so it is done once.

use std::collections::HashSet;
use std::sync::OnceLock;

use carina_core::plan::{Cause, Change, Effect, Plan};
use sha2::{Digest, Sha256};

use super::budget::Detail;
use super::text::{Truncated, one_line};
use super::value::{Line, change_lines};
use crate::review::ChangeAnnotations;

const WIDEST_ALIGNED_PATH: usize = 40;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Row {
    pub text: String,
    pub remark: Remark,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Remark {
    Nothing,
    Forces,
    MayForce,
    Base,
    Drift,
}

/// Those of one plan's changes, each made when it is first shown.
#[derive(Default)]
pub(super) struct PlanLines(Vec<OnceLock<ChangeLines>>);

pub(super) struct ChangeLines {
    lines: Vec<(Line, Remark)>,
    /// For each line, the position of the first finding that is about it.
    first_findings: Vec<usize>,
    digest: OnceLock<[u8; 32]>,
}

impl PlanLines {
    pub fn new(plan: &Plan) -> Self {
        Self(plan.changes.iter().map(|_| OnceLock::new()).collect())
    }

    pub fn of(&self, position: usize, change: &Change, note: &ChangeAnnotations) -> &ChangeLines {
        self.0[position].get_or_init(|| {
            let lines = change_lines(change);
            let first_findings = first_findings(&lines, note);
            let remarked = |line| {
                let remark = remark(change, note, &line);
                (line, remark)
            };
            ChangeLines { lines: lines.into_iter().map(remarked).collect(), first_findings, digest: OnceLock::new() }
        })
    }
}

impl ChangeLines {
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// The same for two changes whose lines read the same, but for the values that give way to Unknowns.
    pub fn digest(&self) -> [u8; 32] {
        *self.digest.get_or_init(|| {
            let mut digest = Sha256::new();
            // No line has a line break in it.
            for (line, remark) in &self.lines {
                digest.update(format!("{}{}{}\n{}\n", *remark as u8, line.sign, line.path, without_old_value(line)));
            }
            digest.finalize().into()
        })
    }

    /// What forces a replacement comes first. If not all fit, what has a finding comes next.
    pub fn rows(&self, most: usize, without_old_values: bool, detail: &Detail) -> Truncated<Row> {
        let all = self.lines.iter().zip(&self.first_findings);
        let of_kind = |kind: (bool, bool)| {
            all.clone().filter_map(move |(line, finding)| {
                ((line.1 == Remark::Forces, self.lines.len() > most && *finding < most) == kind).then_some(line)
            })
        };
        let kinds = [(true, true), (true, false), (false, true), (false, false)];
        let items = Vec::from_iter(kinds.into_iter().flat_map(of_kind).take(most));
        let width = path_width(items.iter().map(|(line, _)| line));
        Truncated { more: self.lines.len() - items.len(), items }.map(|(line, remark)| {
            let text = match without_old_values {
                true => row_text(&Line { value: without_old_value(line), ..line.clone() }, width, detail),
                false => row_text(line, width, detail),
            };
            Row { text, remark: *remark }
        })
    }
}

/// A finding is about the lines at and below its path, or about the line that has its value within.
fn first_findings(lines: &[Line], note: &ChangeAnnotations) -> Vec<usize> {
    let mut first = vec![usize::MAX; lines.len()];
    if note.flagged.is_empty() {
        return first;
    }
    let mut by_path = Vec::from_iter(lines.iter().map(|line| line.path.as_str()).zip(0_usize..));
    by_path.sort_unstable();
    let mut seen = HashSet::new();
    for (finding, path) in note.flagged.iter().enumerate().filter(|(_, path)| !path.0.is_empty()) {
        let path = path.to_string();
        if seen.contains(&path) {
            continue;
        }
        let (before, after) = by_path.split_at(by_path.partition_point(|(own, _)| **own < *path));
        let around = before.iter().rev().take_while(|(own, _)| path.starts_with(own));
        for (_, line) in after.iter().take_while(|(own, _)| own.starts_with(&path)).chain(around) {
            first[*line] = finding.min(first[*line]);
        }
        seen.insert(path);
    }
    first
}

/// An ID that gives way to an Unknown is another one in each stack, which does not make it another change.
fn without_old_value(line: &Line) -> String {
    line.unknown_at.map_or_else(|| line.value.clone(), |start| format!("… -> {}", &line.value[start..]))
}

fn remark(change: &Change, note: &ChangeAnnotations, line: &Line) -> Remark {
    let Some(position) = line.diff else { return Remark::Nothing };
    let own_cause = note.diff_causes.get(position).filter(|cause| Some(**cause) != note.cause);
    match (change.diffs[position].effect, own_cause) {
        (Effect::ForcesReplacement, _) => Remark::Forces,
        (Effect::MayNeedReplacing, _) => Remark::MayForce,
        (_, Some(Cause::Base)) => Remark::Base,
        (_, Some(Cause::Drift)) => Remark::Drift,
        _ => Remark::Nothing,
    }
}

pub(super) fn path_width<'a>(lines: impl IntoIterator<Item = &'a Line>) -> usize {
    let widths = lines.into_iter().map(|line| line.path.chars().count());
    widths.filter(|width| *width <= WIDEST_ALIGNED_PATH).max().unwrap_or(0)
}

pub(super) fn row_text(Line { sign, path, value, .. }: &Line, width: usize, detail: &Detail) -> String {
    let (path, value) = (one_line(path, detail.line_width), one_line(value, detail.line_width));
    format!("{sign}     {path:width$} = {value}")
}
