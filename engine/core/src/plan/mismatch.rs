//! Puts into words why an import does not fit its declaration.

use carina_lang::{Address, Code, Diagnostic, Resource, Step, is_sensitive};

use super::{AttrDiff, Effect, Plain, Planned};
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
    let (mut path, mut held, mut written) = (diff.path.clone(), diff.before.as_ref(), diff.after.as_ref());
    let mut is_hidden = path.0.iter().any(|step| matches!(step, Step::Key(key) if is_sensitive(key)));
    while let Some(step) = first_difference(held, written) {
        let names_a_secret = |value: &Planned| matches!(value, Planned::String(name) if is_sensitive(name));
        let is_secret_pair =
            |side: Option<&Planned>| matches!(side, Some(Planned::Map(fields)) if fields.values().any(names_a_secret));
        is_hidden |=
            matches!(&step, Step::Key(key) if is_sensitive(key)) || is_secret_pair(held) || is_secret_pair(written);
        [held, written] = [held, written].map(|side| side?.at(std::slice::from_ref(&step)));
        path.0.push(step);
    }
    let shown = |value: Option<&Planned>| match value {
        None => "not set".to_owned(),
        Some(Planned::Unknown(_)) => "not known yet".to_owned(),
        Some(Planned::Secret(_)) => "(secret)".to_owned(),
        Some(_) if is_hidden => "(secret)".to_owned(),
        Some(Planned::List(_)) => "a list".to_owned(),
        Some(Planned::Map(_)) => "a map".to_owned(),
        // A script, a document or a URL can hold a password too.
        Some(Planned::String(text)) if text.len() > LONGEST_VALUE || may_embed_a_secret(text) => {
            format!("a text of {} characters", text.chars().count())
        }
        Some(scalar) => serde_json::to_string(&Plain(scalar)).unwrap_or_default(),
    };
    format!("{path} is {} in AWS and {} in the files", shown(held), shown(written))
}

fn may_embed_a_secret(text: &str) -> bool {
    let has_login = text.contains("://") && text.contains('@');
    has_login || text.contains(['=', '{', '\n'])
}

fn first_difference(held: Option<&Planned>, written: Option<&Planned>) -> Option<Step> {
    match (held?, written?) {
        (Planned::Map(held), Planned::Map(written)) => {
            let key = written.keys().chain(held.keys()).find(|key| held.get(*key) != written.get(*key))?;
            Some(Step::Key(key.clone()))
        }
        (Planned::List(held), Planned::List(written)) => {
            (0..held.len().max(written.len())).find(|at| held.get(*at) != written.get(*at)).map(Step::Index)
        }
        _ => None,
    }
}
