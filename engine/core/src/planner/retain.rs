//! What the rest of a plan means for the objects that `on_delete = retain` leaves in the cloud.

use std::collections::BTreeSet;

use carina_lang::{Address, Code, Diagnostic, ProviderId, ResourceName, Suggestion};
use carina_schema::{Attributes, BucketSetting, Data, ResourceType};
use hashbrown::HashMap;

use super::{Deletion, PlannedAction, Planner, UniqueName};
use crate::provider::Identifier;

pub(super) const RETAINED: Code = Code("retained");

/// An object that leaves state, with or without a successor.
struct Leaving<'a> {
    address: &'a Address,
    schema: &'a ResourceType,
    provider: ProviderId,
    identifier: &'a Identifier,
    attributes: &'a Attributes,
    uses: &'a [ResourceName],
}

impl<'a> From<&'a Deletion> for Leaving<'a> {
    fn from(Deletion { address, schema, provider, identifier, attributes, dependencies, .. }: &'a Deletion) -> Self {
        Self { address, schema, provider: *provider, identifier, attributes, uses: dependencies }
    }
}

pub(super) fn check_what_is_retained(planner: &mut Planner) {
    let (config, matching, context) = (planner.inputs.config, planner.inputs.matching, planner.inputs.context);
    if !planner.changes.iter().any(|change| change.retained) {
        return;
    }
    let decided = || {
        let all = config.resources.iter().zip(&matching.addresses).zip(&planner.decisions);
        all.filter_map(|((resource, address), decision)| Some((resource, address, decision.as_ref()?)))
    };
    let [mut left, mut deleted] =
        [&planner.retained, &planner.deletions].map(|all| Vec::from_iter(all.iter().map(Leaving::from)));
    for (resource, address, decision) in decided() {
        if let (PlannedAction::Replace(_), Some(old)) = (&decision.action, &decision.existing)
            && let Some(identifier) = &old.row.identifier
        {
            let (schema, provider, uses) = (&*resource.schema, resource.provider, &*old.row.dependency_bindings);
            let leaving = Leaving { address, schema, provider, identifier, attributes: &old.current, uses };
            if resource.directives.retain { &mut left } else { &mut deleted }.push(leaving);
        }
    }

    // After a rename without `moved`, the old row would be dropped and the create would then find its name taken.
    let holders: HashMap<_, _> = (left.iter())
        .filter_map(|one| Some((UniqueName::current(one.schema, one.provider, one.attributes, context)?, one.address)))
        .collect();
    for (resource, address, decision) in decided().filter(|(resource, ..)| !resource.schema.names_can_repeat()) {
        let name =
            UniqueName::desired(resource, decision, context).filter(|_| resource.schema.unique_within().is_none());
        let Some(holder) = name.and_then(|name| holders.get(&name)) else { continue };
        let block = Suggestion::moved(holder, &resource.address);
        let message = format!("{address} needs the name of {holder}, which `on_delete = retain` leaves in AWS");
        let help = format!("if they are one, add `{block}`. If not, choose another name");
        planner.errors.push(Diagnostic::error(RETAINED, message).at(&resource.span).help(help).suggest(block));
    }

    let is_beside =
        |(part, whole): &(&Leaving, &Leaving)| context.targets[part.provider.0] == context.targets[whole.provider.0];
    for (part, whole) in parts_among(&left, &deleted).filter(is_beside) {
        let message = format!("{} cannot be retained: it goes with {}, which is deleted", part.address, whole.address);
        let help = "give that `on_delete = retain` too. To let both go, take the directive away, or forget this one with a `removed` block";
        planner.errors.push(Diagnostic::error(RETAINED, message).help(help));
    }
    for (part, whole) in parts_among(&deleted, &left).filter(is_beside) {
        let message = format!("{} stays in AWS, but loses {}, which is deleted", whole.address, part.address);
        let help = "to leave it as it is, give that `on_delete = retain` too, or forget it with a `removed` block";
        planner.warnings.push(Diagnostic::warning(RETAINED, message).help(help));
    }

    // A database that is kept is of no use without the key that encrypts it.
    let destroyed = planner.changes.iter().filter(|change| change.destroys());
    let destroyed: HashMap<_, _> =
        destroyed.map(|change| (change.moved_from.as_ref().unwrap_or(&change.address.name), &change.address)).collect();
    let mut pairs = BTreeSet::new();
    for one in &left {
        pairs.extend(one.uses.iter().filter_map(|name| Some((one.address, *destroyed.get(name)?))));
    }
    for (kept, used) in pairs {
        let message = format!("{kept} stays in AWS, but {used}, which it uses, is deleted");
        let help = "AWS may refuse that, or what stays may stop working. To keep both, give that `on_delete = retain` too, and apply it while it is still declared";
        planner.warnings.push(Diagnostic::warning(RETAINED, message).help(help));
    }
}

/// Each of `parts` with the one of `wholes` that it belongs to, as a public access block does to its bucket.
fn parts_among<'a>(
    parts: &'a [Leaving<'a>],
    wholes: &'a [Leaving<'a>],
) -> impl Iterator<Item = (&'a Leaving<'a>, &'a Leaving<'a>)> {
    let mut by_identifier: HashMap<&str, Vec<&Leaving>> = HashMap::new();
    // A setting has its bucket's identifier, and holds nothing itself.
    for whole in wholes.iter().filter(|whole| BucketSetting::of(&whole.address.ty).is_none()) {
        by_identifier.entry(&whole.identifier.0).or_default().push(whole);
    }
    parts.iter().filter_map(move |part| {
        let holder = |(name, value): (&String, &Data)| {
            let is_named = |whole: &&&Leaving| {
                whole.address.ty.path() != part.address.ty.path()
                    && part.schema.attributes_naming(&whole.address.ty).contains(&name.as_str())
            };
            by_identifier.get(value.as_str()?)?.iter().find(is_named).copied()
        };
        Some((part, part.attributes.iter().find_map(holder)?))
    })
}
