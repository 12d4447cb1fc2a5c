//! A stack's changes as one `diff` block, with like changes grouped.

use std::collections::{HashMap, HashSet};

use askama::Template;
use carina_core::plan::{Action, Cause, Change, DeleteReason, Plan, ReplaceOrder};
use carina_lang::{Address, ResourceName};
use carina_schema::Remaking;

use super::budget::Detail;
use super::change_rows::{PlanLines, Remark, Row, path_width, row_text};
use super::cost::monthly_change;
use super::text::{Truncated, count, one_line};
use super::value::{both_values, difference_lines};
use crate::cost::Cost;
use crate::repo::StackPath;
use crate::review::{ChangeAnnotations, inline_value};

const SMALLEST_GROUP: usize = 3;
const NAMES_PER_LINE: usize = 6;

/// Every line starts with a sign or `#`, so none can close the fence.
#[derive(Template)]
#[template(path = "plan/diff.md")]
pub(super) struct DiffBlock {
    /// How many moves a block above has shown, and its stack.
    same_moves: Option<(usize, String)>,
    groups: Vec<Group>,
    left_out: usize,
    loops: Truncated<PendingLoop>,
    waits: Truncated<String>,
    exports: Truncated<Row>,
    kept_drift: Truncated<String>,
}

/// What a block in the plan comment knows beyond its plan.
#[derive(Default)]
pub(super) struct Context<'a> {
    pub cost: Option<&'a Cost>,
    /// It stands for several stacks, which differ in the values that give way to Unknowns.
    pub without_old_values: bool,
    /// Its stack, and what the blocks above it have shown.
    pub among: Option<(&'a StackPath, &'a mut Shown)>,
}

/// What is on the page already, and under which stack.
#[derive(Default)]
pub(super) struct Shown {
    attributes: HashMap<Likeness, String>,
    moves: Vec<(HashSet<Move>, String)>,
}

/// To where, and from which name.
type Move = (Address, ResourceName);

impl Shown {
    /// The moves of an earlier stack, if this plan has them all. Otherwise this plan's are noted.
    fn same_moves(&mut self, plan: &Plan, stack: String) -> Option<(HashSet<Move>, String)> {
        let own: HashSet<_> = plan.changes.iter().filter_map(bare_move).collect();
        let earlier = self.moves.iter().find(|(moves, _)| moves.is_subset(&own)).cloned();
        if earlier.is_none() && own.len() > 1 {
            self.moves.push((own, stack));
        }
        earlier
    }
}

fn bare_move(change: &Change) -> Option<Move> {
    let is_bare = change.action == Action::Record
        && change.directives.is_empty()
        && change.imported.is_none()
        && !change.taken_back;
    Some((change.address.clone(), change.moved_from.clone().filter(|_| is_bare)?))
}

#[derive(PartialEq, Eq, Hash)]
struct Likeness(Address, &'static str, [u8; 32]);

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
    cost: Option<String>,
    /// The stack under which its attributes are.
    as_in: Option<String>,
    is_risky: bool,
    rows: Vec<Row>,
    hidden_rows: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Kind {
    Plain,
    Vanished,
    ReplaceDeleteFirst,
    ReplaceCreateFirst,
    NewRevision,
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

struct PendingLoop {
    name: String,
    collection: String,
    existing: usize,
}

impl DiffBlock {
    pub fn new(plan: &Plan, notes: &[ChangeAnnotations], detail: &Detail) -> Self {
        Self::in_context(plan, notes, &PlanLines::new(plan), detail, Context::default())
    }

    pub fn in_context(
        plan: &Plan,
        notes: &[ChangeAnnotations],
        lines: &PlanLines,
        detail: &Detail,
        mut context: Context,
    ) -> Self {
        let unexplained = ChangeAnnotations::default();
        let priced = context.cost.iter().flat_map(|cost| &cost.priced);
        let mut costs: HashMap<&Address, f64> = HashMap::new();
        priced.for_each(|one| *costs.entry(&one.resource).or_default() += one.after.0 - one.before.0);
        let (mut by_shape, mut likenesses) = (HashMap::<Shape, Vec<usize>>::new(), HashMap::new());
        let among = context.among.as_mut().filter(|_| detail.mild_rows == usize::MAX);
        let same_moves =
            among.and_then(|(stack, shown)| shown.same_moves(plan, one_line(stack.as_str(), detail.line_width)));
        let is_shown =
            |change| same_moves.as_ref().zip(bare_move(change)).is_some_and(|((moves, _), one)| moves.contains(&one));
        let mut creates = 0;
        for (position, change) in plan.changes.iter().enumerate().filter(|(_, change)| !is_shown(change)) {
            let note = notes.get(position).unwrap_or(&unexplained);
            let mut shape = Shape::new(change, note, detail);
            shape.cost = costs.remove(&change.address).and_then(monthly_change);
            let is_mild_create = !shape.is_risky && change.diffs.is_empty();
            creates += usize::from(is_mild_create);
            let most = match is_mild_create {
                true if creates > detail.creates_in_full => 0,
                true => detail.create_lines,
                false if shape.is_risky => detail.risky_lines,
                false => detail.update_lines,
            };
            if let Some(lines) = (most > 0).then(|| lines.of(position, change, note)).filter(|lines| !lines.is_empty())
            {
                if let Some((_, shown)) = &context.among {
                    let likeness = Likeness(change.address.clone(), shape.sign, lines.digest());
                    shape.as_in = shown.attributes.get(&likeness).cloned();
                    likenesses.insert(position, likeness);
                }
                if shape.as_in.is_none() {
                    let rows = lines.rows(most, context.without_old_values, detail);
                    (shape.rows, shape.hidden_rows) = (rows.items, rows.more);
                }
            }
            by_shape.entry(shape).or_default().push(position);
        }
        let mut grouped: Vec<(Shape, Vec<usize>)> = Vec::new();
        for (shape, members) in by_shape {
            if members.len() >= SMALLEST_GROUP || members.len() == 1 {
                grouped.push((shape, members));
            } else {
                grouped.extend(members.into_iter().map(|member| (shape.clone(), vec![member])));
            }
        }
        grouped.sort_by_key(|(shape, members)| (rank(&plan.changes[members[0]]), !shape.is_risky, members[0]));

        let name = |text: &str| one_line(text, detail.line_width);
        let (mut severe_left, mut mild_left, mut left_out) = (detail.severe_rows, detail.mild_rows, 0);
        let mut groups = Vec::new();
        for (shape, members) in grouped {
            let severe = shape.is_risky || plan.changes[members[0]].destroys();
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
            if let Some((stack, shown)) =
                context.among.as_mut().filter(|_| !shape.rows.is_empty() && shape.hidden_rows == 0)
            {
                let named = members.iter().take(most).filter_map(|member| likenesses.remove(member));
                shown.attributes.extend(named.map(|likeness| (likeness, name(stack.as_str()))));
            }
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
            same_moves: same_moves.map(|(moves, stack)| (moves.len(), stack)),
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
                ("-/+", if is_routine(change, note) { Kind::NewRevision } else { Kind::ReplaceCreateFirst })
            }
            Action::Replace { .. } if change.renamed_for_good().is_some() => ("-/+", Kind::ReplaceUnderLastingName),
            Action::Replace { .. } => ("-/+", Kind::ReplaceUnderTemporaryName),
            Action::Delete { reason: DeleteReason::Orphan } => ("-", Kind::Orphan),
            Action::Delete { reason: DeleteReason::Deposed } => ("-", Kind::Deposed(identifier().unwrap_or_default())),
            Action::Delete { .. } => ("-", Kind::Plain),
            Action::Forget => ("!", Kind::Forget),
            Action::Read => ("#", Kind::Read),
        };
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
            cost: None,
            as_in: None,
            is_risky: !note.flagged.is_empty() || change.destroys() && !is_routine(change, note),
            rows: Vec::new(),
            hidden_rows: 0,
        }
    }
}

fn is_routine(change: &Change, note: &ChangeAnnotations) -> bool {
    !note.loses_data && change.address.ty.remaking() == Some(Remaking::Routine)
}
