//! A plan for the terminal, with Carina's symbols.

use anstyle::AnsiColor;
use carina_core::plan::{Action, Change, Effect, Plan, ReplaceOrder};
use carina_lang::Colour;

use super::terminal::{inert, paint};
use crate::checks::Check;
use crate::finding::{Finding, Level};
use crate::render::{both_values, change_lines, change_notes, finding_text, inline_value, monthly_change};
use crate::review::AnnotatedPlan;

const WIDEST_ALIGNED_PATH: usize = 40;

pub fn render(plan: &Plan, colour: Colour) -> String {
    render_with(plan, Vec::new(), colour)
}

/// With its findings and its cost.
pub fn render_annotated(annotated: &AnnotatedPlan, colour: Colour) -> String {
    let findings = Vec::from_iter(annotated.findings.iter().map(|one| finding(one, colour)));
    let findings = (!findings.is_empty()).then(|| format!("Findings:\n{}", findings.join("\n")));
    let mut cost = Vec::new();
    if let Some(known) = &annotated.cost {
        let line = |what: String, dollars| Some(format!("  {what}: {} a month", monthly_change(dollars)?));
        cost.extend(known.priced.iter().filter_map(|one| line(one.resource.to_string(), one.after.0 - one.before.0)));
        cost.extend(known.unpriced.iter().map(|one| format!("  {}: not priced: {}", one.resource, one.reason)));
        cost.extend(line("In all".to_owned(), known.after().0 - known.before().0));
    }
    let cost = (!cost.is_empty()).then(|| inert(&format!("Cost:\n{}", cost.join("\n"))));
    render_with(&annotated.shown, findings.into_iter().chain(cost).collect(), colour)
}

fn finding(finding: &Finding, colour: Colour) -> String {
    let is_grave = finding.level != Level::Warn || Check::of(finding).is_some_and(Check::can_hurt);
    let id = paint(colour, if is_grave { AnsiColor::Red } else { AnsiColor::Yellow }, &inert(&finding.id.0));
    let place = finding.location.iter().map(|location| inert(&format!("\n    --> {location}")));
    format!("  {id}: {}{}", finding_text(finding), String::from_iter(place))
}

/// `remarks` are paragraphs that go before the totals.
fn render_with(plan: &Plan, remarks: Vec<String>, colour: Colour) -> String {
    let mut paragraphs: Vec<String> = plan.kept_drift.iter().map(|change| kept_drift(change, colour)).collect();
    if !plan.has_changes() {
        let ending = if paragraphs.is_empty() { " Infrastructure is up-to-date." } else { "" };
        paragraphs.push(format!("No changes.{ending}\n"));
        return paragraphs.join("\n\n");
    }
    paragraphs.push("Execution Plan:".to_owned());
    paragraphs.extend(plan.changes.iter().map(|change| paragraph(plan, change, colour)));
    paragraphs.extend(plan.waits.iter().map(|wait| {
        inert(&format!(
            "  > {} (until {}.{} == {})",
            wait.name,
            wait.target.name,
            wait.path,
            inline_value(&wait.expected)
        ))
    }));
    let exports: Vec<String> = plan
        .changed_exports()
        .map(|(name, export)| {
            match (export.before.as_ref().map(inline_value), export.after.as_ref().map(inline_value)) {
                (Some(before), Some(after)) => format!("  ~ {name} = {before} -> {after}"),
                (None, Some(after)) => format!("  + {name} = {after}"),
                (_, None) => format!("  - {name}"),
            }
        })
        .map(|line| inert(&line.replace('\n', "\\n")))
        .collect();
    if !exports.is_empty() {
        paragraphs.push(format!("Exports:\n{}", exports.join("\n")));
    }
    paragraphs.extend(remarks);
    paragraphs.push(totals(plan));
    paragraphs.join("\n\n") + "\n"
}

fn paragraph(plan: &Plan, change: &Change, colour: Colour) -> String {
    let (symbol, tint) = match &change.action {
        Action::Create { .. } => ("+", AnsiColor::Green),
        Action::Replace { order: ReplaceOrder::DeleteFirst, .. } => ("-/+", AnsiColor::Red),
        Action::Replace { .. } => ("+/-", AnsiColor::Red),
        Action::Delete { .. } => ("-", AnsiColor::Red),
        Action::Read => ("<=", AnsiColor::Cyan),
        Action::Record if change.imported.is_some() => ("<-", AnsiColor::Cyan),
        Action::Record if change.moved_from.is_some() => ("->", AnsiColor::Cyan),
        Action::Update | Action::Record | Action::Forget => ("~", AnsiColor::Yellow),
    };
    let notes: String = change_notes(plan, change).into_iter().map(|note| format!(" ({note})")).collect();
    let heading = inert(&format!("{}{notes}", change.address).replace('\n', "\\n"));
    let mut text = format!("  {} {heading}", paint(colour, tint, symbol));
    let lines = change_lines(change);
    let width = lines
        .iter()
        .map(|line| line.path.chars().count())
        .filter(|width| *width <= WIDEST_ALIGNED_PATH)
        .max()
        .unwrap_or(0);
    for line in lines {
        let sign = match line.sign {
            '+' => paint(colour, AnsiColor::Green, "+"),
            '-' => paint(colour, AnsiColor::Red, "-"),
            _ => paint(colour, AnsiColor::Yellow, "~"),
        };
        let effect = match line.diff.map(|position| change.diffs[position].effect) {
            Some(Effect::ForcesReplacement) => paint(colour, AnsiColor::Red, " (forces replacement)"),
            Some(Effect::MayNeedReplacing) => paint(colour, AnsiColor::Yellow, " (may need replacing)"),
            Some(Effect::InPlace) | None => String::new(),
        };
        text += &format!("\n      {sign} {:width$} = {}{effect}", line.path, line.value);
    }
    if let Some(attribute) = change.renamed_for_good() {
        text += &format!(
            "\n      {} its {attribute} changes for good, and whatever spells the old one out will break. To keep it, add \
             `directives {{ delete_before_create = true }}`",
            paint(colour, AnsiColor::Red, "Caution:")
        );
    }
    if change.may_be_respelling {
        text += &format!(
            "\n      {} state does not say what was last written. If you have not edited what forces this, AWS only \
             spells it otherwise: write it as AWS has it",
            paint(colour, AnsiColor::Red, "Caution:")
        );
    }
    text
}

fn kept_drift(change: &Change, colour: Colour) -> String {
    let address = inert(&change.address.to_string().replace('\n', "\\n"));
    let name = inert(&change.address.name.as_str().replace('\n', "\\n"));
    let values: String = change.diffs.iter().map(|diff| format!("\n    {}", both_values(diff))).collect();
    format!(
        "{} {address} has drifted in a way that only a replacement can undo, so it is left as it is.{values}\n  \
         To keep this, write it as AWS has it. To undo it, pass `--replace {name}`.",
        paint(colour, AnsiColor::Red, "Caution:")
    )
}

fn totals(plan: &Plan) -> String {
    let summary = plan.summary();
    let with = |wanted: fn(&Change) -> bool| plan.changes.iter().filter(|change| wanted(change)).count();
    let parts = [
        (with(|change| change.action == Action::Read), "to read", false),
        (summary.import, "to import", false),
        (with(|change| change.taken_back), "to take back", false),
        (summary.create, "to add", true),
        (summary.update, "to change", true),
        (summary.replace, "to replace", false),
        (summary.delete, "to destroy", true),
        (summary.forget, "to remove from state", false),
        (summary.moved, "to move", false),
        (plan.waits.len(), "to wait for", false),
        (with(|change| !change.directives.is_empty()), "with changed directives", false),
    ];
    let shown = parts
        .into_iter()
        .filter(|(number, _, always)| *number > 0 || *always)
        .map(|(number, what, _)| format!("{number} {what}"));
    let extras = [(plan.loops.len(), "open-ended loop"), (plan.changed_exports().count(), "export change")];
    let extras =
        extras.into_iter().filter(|(number, _)| *number > 0).map(|(number, noun)| super::terminal::count(number, noun));
    format!("Plan: {}.", shown.chain(extras).collect::<Vec<_>>().join(", "))
}
