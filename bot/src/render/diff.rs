//! A stack's changes as one `diff` block, with like changes grouped.

use std::collections::HashMap;

use askama::Template;
use carina_core::plan::{Action, Cause, Change, DeleteReason, Effect, Plan, ReplaceOrder};

use super::budget::Detail;
use super::text::{Truncated, count, one_line};
use super::value::{Line, both_values, change_lines, difference_lines};
use crate::review::{ChangeAnnotations, inline_value};

const SMALLEST_GROUP: usize = 3;
const WIDEST_ALIGNED_PATH: usize = 40;
const NAMES_PER_LINE: usize = 6;

/// Every line starts with a sign or `#`, so none can close the fence.
#[derive(Template)]
#[template(path = "plan/diff.md")]
pub(super) struct DiffBlock {
    groups: Vec<Group>,
    left_out: usize,
    loops: Truncated<PendingLoop>,
    waits: Truncated<String>,
    exports: Truncated<Row>,
    kept_drift: Truncated<String>,
}

/// One resource, or several with the same change.
struct Group {
    shape: Shape,
    size: usize,
    name: String,
    /// A group's members, a few to a line.
    name_lines: Vec<String>,
    unnamed: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Shape {
    sign: &'static str,
    ty: String,
    kind: Kind,
    origin: Origin,
    moved_from: Option<String>,
    imported: Option<String>,
    taken_back: Option<String>,
    rows: Vec<Row>,
    hidden_rows: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Kind {
    Plain,
    Vanished,
    ReplaceDeleteFirst,
    ReplaceCreateFirst,
    ReplaceUnderTemporaryName,
    ReplaceUnderLastingName,
    ReplaceRetaining(String),
    Retained(String),
    Orphan,
    /// With its identifier, since its address is also that of the object in use.
    Deposed(String),
    Forget,
    Read,
    LoopTemplate,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Origin {
    Unremarkable,
    Base,
    Drift,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Row {
    text: String,
    remark: Remark,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Remark {
    Nothing,
    Forces,
    MayForce,
    Base,
    Drift,
}

struct PendingLoop {
    name: String,
    collection: String,
    existing: usize,
}

impl DiffBlock {
    pub fn new(plan: &Plan, notes: &[ChangeAnnotations], detail: &Detail) -> Self {
        let unexplained = ChangeAnnotations::default();
        let mut by_shape: HashMap<Shape, Vec<usize>> = HashMap::new();
        for (position, change) in plan.changes.iter().enumerate() {
            let shape = Shape::new(change, notes.get(position).unwrap_or(&unexplained), detail);
            by_shape.entry(shape).or_default().push(position);
        }
        let mut grouped: Vec<(Shape, Vec<usize>)> = Vec::new();
        for (shape, members) in by_shape {
            if members.len() >= SMALLEST_GROUP {
                grouped.push((shape, members));
            } else {
                grouped.extend(members.into_iter().map(|member| (shape.clone(), vec![member])));
            }
        }
        grouped.sort_by_key(|(_, members)| (rank(&plan.changes[members[0]]), members[0]));

        let name = |text: &str| one_line(text, detail.line_width);
        let (mut severe_left, mut mild_left, mut left_out) = (detail.severe_rows, detail.mild_rows, 0);
        let mut groups = Vec::new();
        for (shape, members) in grouped {
            let severe = plan.changes[members[0]].destroys();
            let (left, most) = if severe {
                (&mut severe_left, detail.severe_rows)
            } else {
                (&mut mild_left, detail.mild_rows.min(detail.group_names))
            };
            if *left == 0 {
                left_out += members.len();
                continue;
            }
            *left -= 1;
            let names = Truncated::of(&members, most).map(|member| name(plan.changes[*member].address.name.as_str()));
            let name_lines = names.items.chunks(NAMES_PER_LINE).map(|line| line.join(", ")).collect();
            groups.push(Group {
                shape,
                size: members.len(),
                name: names.items[0].clone(),
                name_lines,
                unnamed: names.more,
            });
        }

        let exports = plan
            .changed_exports()
            .flat_map(|(name, export)| difference_lines(name, export.before.as_ref(), export.after.as_ref()));
        let exports = Truncated::of(exports, detail.mild_rows);
        let width = path_width(&exports.items);
        let kept_drift = plan.kept_drift.iter().flat_map(|change| change.diffs.iter().map(move |diff| (change, diff)));
        Self {
            groups,
            left_out,
            loops: Truncated::of(&plan.loops, detail.mild_rows).map(|pending| PendingLoop {
                name: name(&pending.name),
                collection: name(&pending.collection),
                existing: pending.existing.len(),
            }),
            kept_drift: Truncated::of(kept_drift, detail.mild_rows)
                .map(|(change, diff)| format!("{}: {}", name(&change.address.to_string()), both_values(diff))),
            waits: Truncated::of(&plan.waits, detail.mild_rows)
                .map(|wait| name(&format!("{}.{} == {}", wait.target.name, wait.path, inline_value(&wait.expected)))),
            exports: exports.map(|line| Row { text: row_text(&line, width, detail), remark: Remark::Nothing }),
        }
    }
}

/// The worst comes first.
fn rank(change: &Change) -> u8 {
    match change.action {
        Action::Delete { .. } => 0,
        Action::Replace { .. } => 1,
        Action::Update => 2,
        Action::Create { .. } => 3,
        Action::Forget | Action::Read | Action::Record => 4,
    }
}

impl Shape {
    fn new(change: &Change, note: &ChangeAnnotations, detail: &Detail) -> Self {
        let text = |text: &str| one_line(text, detail.line_width);
        let identifier = || change.identifier.as_ref().map(|identifier| text(&identifier.0));
        // A preview knows no identifier.
        let retained = || identifier().filter(|known| !known.is_empty()).unwrap_or_else(|| "the object".to_owned());
        let (sign, kind) = match &change.action {
            Action::Create { .. } if change.placeholder_for_loop.is_some() => ("+", Kind::LoopTemplate),
            Action::Create { vanished: true } => ("+", Kind::Vanished),
            Action::Create { .. } => ("+", Kind::Plain),
            Action::Update | Action::Record => ("!", Kind::Plain),
            Action::Replace { .. } if change.retained => ("-/+", Kind::ReplaceRetaining(retained())),
            Action::Forget if change.retained => ("!", Kind::Retained(retained())),
            Action::Replace { order: ReplaceOrder::DeleteFirst, .. } => ("-/+", Kind::ReplaceDeleteFirst),
            Action::Replace { order: ReplaceOrder::CreateFirst { temporary_name: None }, .. } => {
                ("-/+", Kind::ReplaceCreateFirst)
            }
            Action::Replace { .. } if change.renamed_for_good().is_some() => ("-/+", Kind::ReplaceUnderLastingName),
            Action::Replace { .. } => ("-/+", Kind::ReplaceUnderTemporaryName),
            Action::Delete { reason: DeleteReason::Orphan } => ("-", Kind::Orphan),
            Action::Delete { reason: DeleteReason::Deposed } => ("-", Kind::Deposed(identifier().unwrap_or_default())),
            Action::Delete { .. } => ("-", Kind::Plain),
            Action::Forget => ("!", Kind::Forget),
            Action::Read => ("#", Kind::Read),
        };
        let most = if change.diffs.is_empty() { detail.create_lines } else { detail.update_lines };
        let mut lines = if most == 0 { Vec::new() } else { change_lines(change) };
        lines.sort_by_key(|line| remark(change, note, line) != Remark::Forces);
        let lines = Truncated::of(lines, most);
        let width = path_width(&lines.items);
        let rows = lines.map(|line| Row { text: row_text(&line, width, detail), remark: remark(change, note, &line) });
        Self {
            sign,
            ty: text(&change.address.ty.to_string()),
            kind,
            origin: match note.cause {
                Some(Cause::Base) => Origin::Base,
                Some(Cause::Drift) => Origin::Drift,
                Some(Cause::PullRequest) | None => Origin::Unremarkable,
            },
            moved_from: change.moved_from.as_ref().map(|name| text(name.as_str())),
            imported: change.imported.and_then(|_| identifier()),
            taken_back: identifier().filter(|_| change.taken_back),
            rows: rows.items,
            hidden_rows: rows.more,
        }
    }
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

fn path_width(lines: &[Line]) -> usize {
    lines.iter().map(|line| line.path.chars().count()).filter(|width| *width <= WIDEST_ALIGNED_PATH).max().unwrap_or(0)
}

fn row_text(Line { sign, path, value, .. }: &Line, width: usize, detail: &Detail) -> String {
    let (path, value) = (one_line(path, detail.line_width), one_line(value, detail.line_width));
    format!("{sign}     {path:width$} = {value}")
}
