//! Puts into words why an import does not fit its declaration.

use carina_lang::{Address, Code, Diagnostic, Resource, Step, is_sensitive};

use crate::plan::{AttrDiff, Effect, Plain, PlanValue};
use crate::provider::Identifier;

const LONGEST_VALUE: usize = 200;

/// An import that would replace its object is nearly always a mistake in the declaration, or in the id.
pub(super) fn import_would_replace(
    resource: &Resource,
    address: &Address,
    identifier: Option<&Identifier>,
    diffs: &[AttrDiff],
) -> Diagnostic {
    let forcing: Vec<&AttrDiff> = diffs.iter().filter(|diff| diff.effect == Effect::ForcesReplacement).collect();
    let deciding = if forcing.is_empty() { diffs.iter().collect() } else { forcing };
    let causes: Vec<String> = deciding.iter().map(|diff| both_values(diff)).collect();
    let cause = if causes.is_empty() { "what it is a part of is replaced".to_owned() } else { causes.join("; ") };
    let identifier = identifier.map_or("", |identifier| &identifier.0);
    let span = deciding.first().and_then(|diff| match diff.path.0.first()? {
        Step::Key(name) => Some(&resource.attributes.get(name)?.span),
        Step::Index(_) => None,
    });
    Diagnostic::error(Code("import-replaces"), format!("importing {identifier} as {address} would replace it: {cause}"))
        .at(span.unwrap_or(&resource.span))
        .help(format!(
            "write the value as AWS has it, or check the id. To replace it all the same, pass `--replace {}`",
            address.name
        ))
}

/// Names the first scalar that differs. No whole list or map is shown, since a password may be anywhere in it.
fn both_values(diff: &AttrDiff) -> String {
    let (mut path, mut current, mut desired) = (diff.path.clone(), diff.before.as_ref(), diff.after.as_ref());
    let mut is_hidden = path.0.iter().any(|step| matches!(step, Step::Key(key) if is_sensitive(key)));
    while let Some(step) = first_difference(current, desired) {
        let names_a_secret = |value: &PlanValue| matches!(value, PlanValue::String(name) if is_sensitive(name));
        let is_secret_pair = |side: Option<&PlanValue>| matches!(side, Some(PlanValue::Map(fields)) if fields.values().any(names_a_secret));
        is_hidden |=
            matches!(&step, Step::Key(key) if is_sensitive(key)) || is_secret_pair(current) || is_secret_pair(desired);
        [current, desired] = [current, desired].map(|side| side?.at(std::slice::from_ref(&step)));
        path.0.push(step);
    }
    let shown = |value: Option<&PlanValue>| match value {
        None => "not set".to_owned(),
        Some(PlanValue::Unknown(_)) => "not known yet".to_owned(),
        Some(PlanValue::Secret(_)) => "(secret)".to_owned(),
        Some(_) if is_hidden => "(secret)".to_owned(),
        Some(PlanValue::List(_)) => "a list".to_owned(),
        Some(PlanValue::Map(_)) => "a map".to_owned(),
        // A script, a document or a URL can hold a password too.
        Some(PlanValue::String(text)) if text.len() > LONGEST_VALUE || may_embed_a_secret(text) => {
            format!("a text of {} characters", text.chars().count())
        }
        Some(scalar) => serde_json::to_string(&Plain(scalar)).unwrap_or_default(),
    };
    format!("{path} is {} in AWS and {} in the files", shown(current), shown(desired))
}

fn may_embed_a_secret(text: &str) -> bool {
    let has_login = text.contains("://") && text.contains('@');
    has_login || text.contains(['=', '{', '\n'])
}

fn first_difference(current: Option<&PlanValue>, desired: Option<&PlanValue>) -> Option<Step> {
    match (current?, desired?) {
        (PlanValue::Map(current), PlanValue::Map(desired)) => {
            let key = desired.keys().chain(current.keys()).find(|key| current.get(*key) != desired.get(*key))?;
            Some(Step::Key(key.clone()))
        }
        (PlanValue::List(current), PlanValue::List(desired)) => {
            (0..current.len().max(desired.len())).find(|at| current.get(*at) != desired.get(*at)).map(Step::Index)
        }
        _ => None,
    }
}
