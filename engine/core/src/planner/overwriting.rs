//! A resource that sets the same thing as an attribute of another, as an inline policy and a queue's `policy` do.
//!
//! With both, each apply undoes the other. If one takes over from the other, the delete takes away what the attribute
//! has just been found to match.

use carina_lang::{Address, Code, Diagnostic, Mode, Resource, Suggestion};
use carina_schema::{Data, ResourceType};

use super::{Planner, as_resource};

const CODE: Code = Code("overwrites");

pub(super) fn check_overwriting(planner: &mut Planner) {
    let resources = &planner.inputs.config.resources;
    let set_by = |part: &ResourceType, whole: &Resource| {
        let (path, attribute) = part.overwrites()?;
        let is_set =
            whole.mode == Mode::Managed && whole.address.ty.path() == path && whole.attributes.contains_key(attribute);
        is_set.then_some(attribute)
    };
    for part in resources.iter().filter(|part| part.mode == Mode::Managed && part.schema.overwrites().is_some()) {
        for whole in part.depends_on.iter().copied().filter_map(as_resource) {
            let names_it =
                |name: &&str| part.attributes.get(*name).is_some_and(|one| one.value.resources().contains(&whole));
            let whole = &resources[whole.0];
            if let Some(attribute) = set_by(&part.schema, whole)
                && part.schema.attributes_naming(&whole.address.ty).iter().any(names_it)
            {
                planner.errors.push(both_set(CODE, &part.address, &whole.address, attribute).at(&part.span));
            }
        }
    }
    for part in planner.deletions.iter().filter(|part| part.schema.overwrites().is_some()) {
        for (whole, decision) in resources.iter().zip(&planner.decisions) {
            let kept = decision.as_ref().filter(|decision| !decision.action.is_new());
            let Some(identifier) = kept.and_then(|kept| kept.existing.as_ref()?.row.identifier.as_ref()) else {
                continue;
            };
            let names_it = |name: &&str| part.attributes.get(*name).and_then(Data::as_str) == Some(&identifier.0);
            if let Some(attribute) = set_by(&part.schema, whole)
                && part.schema.attributes_naming(&whole.address.ty).iter().any(names_it)
            {
                planner.errors.push(delete_undoes(CODE, &part.address, &whole.address, attribute).at(&whole.span));
            }
        }
    }
}

pub(super) fn both_set(code: Code, part: &Address, whole: &Address, attribute: &str) -> Diagnostic {
    Diagnostic::error(code, format!("{part} and the {attribute} of {whole} would overwrite each other"))
        .help(format!("take out either this resource or `{attribute}`"))
}

pub(super) fn delete_undoes(code: Code, part: &Address, whole: &Address, attribute: &str) -> Diagnostic {
    Diagnostic::error(code, format!("deleting {part} would undo the {attribute} of {whole}"))
        .help(format!("add `{}` to hand it over", Suggestion::removed(part)))
}
