//! What checking, masking and showing a plan will take of a pull request's allowance, beyond making it.

use carina_core::plan::{Plan, PlanValue};
use carina_lang::{Allowance, CutShort, Part};

use crate::json_text::json_in;

/// Each value is looked at by every check, and is drawn again for each level of detail that is tried.
const VALUE: usize = 512;
/// A text that is JSON is parsed and copied twice, and each of its objects takes room for eleven fields.
const JSON_OBJECT: usize = 2048;
/// Each line of a text is shown apart.
const LINE: usize = 384;
/// Each value and each line is shown with its whole path, so a long key above a long list is kept many times.
const PATH_BYTE: usize = 6;
/// What a step adds to a path, beside its key.
const STEP_BYTES: usize = 4;

pub(super) fn charge(plan: &Plan, allowance: &Allowance) -> Result<(), CutShort> {
    let changes = plan.changes.iter().flat_map(|change| change.before.iter().chain(&change.after)).flatten();
    let exports = plan
        .exports
        .iter()
        .flat_map(|(name, export)| export.before.iter().chain(&export.after).map(move |value| (name, value)));
    changes.chain(exports).try_for_each(|(name, value)| charge_value(value, name.len(), VALUE, allowance))
}

/// `own` is what each value takes beside its path. Within a text, that has been charged with the text.
fn charge_value(value: &PlanValue, path: usize, own: usize, allowance: &Allowance) -> Result<(), CutShort> {
    let inside = |key: usize, value| charge_value(value, path + STEP_BYTES + key, own, allowance);
    let of_part = |part: &Part| if let Part::Text(text) = part { of_text(text, path) } else { VALUE };
    allowance.charge(own + PATH_BYTE * path)?;
    match value {
        PlanValue::List(items) => return items.iter().try_for_each(|item| inside(0, item)),
        PlanValue::Map(fields) => return fields.iter().try_for_each(|(key, field)| inside(key.len(), field)),
        PlanValue::String(text) => allowance.charge(of_text(text, path))?,
        PlanValue::Unknown(unknown) => allowance.charge(unknown.parts().iter().map(of_part).sum())?,
        _ => return Ok(()),
    }
    // Only now is it known that there is room to parse it.
    json_in(value).map_or(Ok(()), |document| charge_value(&document, path, 0, allowance))
}

fn of_text(text: &str, path: usize) -> usize {
    JSON_OBJECT * text.matches('{').count()
        + VALUE * text.matches([',', '[']).count()
        + (LINE + PATH_BYTE * path) * text.matches('\n').count()
}
