//! What checking, masking and showing a plan will take of a pull request's allowance, beyond making it.

use carina_core::plan::{Plan, PlanValue};
use carina_lang::Part;

/// Each value is looked at by every check, and is drawn again for each level of detail that is tried.
const VALUE: usize = 512;
/// A text that is JSON is parsed and copied twice, and each of its objects takes room for eleven fields.
const JSON_OBJECT: usize = 2048;

pub(super) fn of(plan: &Plan) -> usize {
    let changes = plan.changes.iter().flat_map(|change| change.before.iter().chain(&change.after));
    let exports = plan.exports.values().flat_map(|export| export.before.iter().chain(&export.after));
    changes.flat_map(|object| object.values()).chain(exports).map(of_value).sum()
}

fn of_value(value: &PlanValue) -> usize {
    let of_part = |part: &Part| if let Part::Text(text) = part { of_text(text) } else { VALUE };
    VALUE
        + match value {
            PlanValue::String(text) => of_text(text),
            PlanValue::Unknown(unknown) => unknown.parts().iter().map(of_part).sum(),
            PlanValue::List(items) => items.iter().map(of_value).sum(),
            PlanValue::Map(fields) => fields.values().map(of_value).sum(),
            _ => 0,
        }
}

fn of_text(text: &str) -> usize {
    JSON_OBJECT * text.matches('{').count() + VALUE * text.matches([',', '[']).count()
}
