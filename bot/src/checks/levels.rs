//! The `[checks]` table of the settings.

use std::collections::BTreeMap;

use carina_core::plan::{Object, Plan, PlanValue};
use carina_lang::Step;
use serde::Deserialize;
use toml::Spanned;

use super::{Check, Risk};
use crate::finding::{Finding, FindingId, Level, Source};

/// An ID that this release does not know is kept and ignored, so that a later release's settings stop nothing.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct CheckLevels(BTreeMap<String, Spanned<Setting>>);

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Setting {
    Deny,
    Confirm,
    Warn,
    Off,
}

impl CheckLevels {
    /// `None` if it is off.
    pub fn of(&self, check: Check) -> Option<Level> {
        match self.0.get(check.id()).map(Spanned::get_ref) {
            Some(Setting::Deny) => Some(Level::Deny),
            Some(Setting::Confirm) => Some(Level::Confirm),
            Some(Setting::Warn) | None => Some(Level::Warn),
            Some(Setting::Off) => None,
        }
    }

    /// Whether any check is raised to `confirm` or `deny`.
    pub fn can_block(&self) -> bool {
        self.0.values().any(|setting| matches!(setting.get_ref(), Setting::Deny | Setting::Confirm))
    }

    /// The offset of a setting whose ID names no check, and what to say of it.
    pub(crate) fn mistake(&self) -> Option<(usize, String)> {
        let (id, setting) = self.0.iter().find(|(id, _)| Check::named(id).is_none())?;
        let ids = Check::ALL.map(Check::id);
        let way_out = match carina_schema::nearest(id, ids) {
            Some(near) => format!("did you mean {near:?}?"),
            None => format!("they are {}", ids.join(", ")),
        };
        Some((setting.span().start, format!("{id:?} is no built-in check; {way_out}")))
    }

    pub(crate) fn finding(&self, risk: &Risk, plan: &Plan) -> Option<Finding> {
        // Nobody wants to hear that a check which is off could not be made.
        let asked = self.of(risk.on_behalf_of)?;
        // An Unknown is checked once it is known. A secret never is, and must be no way around a check that blocks.
        let value = plan.changes[risk.change].after.as_ref().and_then(|after| value_near(after, &risk.path.0));
        let level = if asked != Level::Warn && value.is_some_and(has_secret) { asked } else { self.of(risk.check)? };
        Some(Finding {
            id: FindingId(risk.check.id().to_owned()),
            level,
            source: Source::BuiltIn,
            message: risk.message.clone(),
            resource: Some(plan.changes[risk.change].address.clone()),
            path: Some(risk.path.clone()).filter(|path| !path.0.is_empty()),
            location: None,
            acceptance: None,
        })
    }
}

fn has_secret(value: &PlanValue) -> bool {
    match value {
        PlanValue::List(items) => items.iter().any(has_secret),
        PlanValue::Map(fields) => fields.values().any(has_secret),
        other => matches!(other, PlanValue::Secret(_)),
    }
}

/// The value at `path`, or the nearest around it, such as a document's text.
fn value_near<'a>(object: &'a Object, path: &[Step]) -> Option<&'a PlanValue> {
    let [Step::Key(name), rest @ ..] = path else { return None };
    (0..=rest.len()).rev().find_map(|depth| object.get(name)?.at(&rest[..depth]))
}
