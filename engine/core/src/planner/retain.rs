//! What the rest of a plan means for the objects that `on_delete = retain` leaves in the cloud.

use std::collections::{BTreeSet, HashMap};

use carina_lang::{Address, Code, Diagnostic, ResourceName, Suggestion};

use super::{PlannedAction, Planner, UniqueName};

pub(super) const RETAINED: Code = Code("retained");

/// An object that leaves state and stays in the cloud.
struct Left<'a> {
    address: &'a Address,
    name: Option<UniqueName>,
    uses: &'a [ResourceName],
}

pub(super) fn check_what_is_retained(planner: &mut Planner) {
    let (config, matching, context) = (planner.inputs.config, planner.inputs.matching, planner.inputs.context);
    let decided = || {
        let all = config.resources.iter().zip(&matching.addresses).zip(&planner.decisions);
        all.filter_map(|((resource, address), decision)| Some((resource, address, decision.as_ref()?)))
    };
    let mut left = Vec::from_iter(planner.retained.iter().map(|one| Left {
        address: &one.address,
        name: UniqueName::current(&one.schema, one.provider, &one.attributes, context),
        uses: &one.dependencies,
    }));
    for (resource, address, decision) in decided().filter(|(resource, ..)| resource.directives.retain) {
        if let (PlannedAction::Replace(_), Some(old)) = (&decision.action, &decision.existing) {
            let name = UniqueName::current(&resource.schema, resource.provider, &old.current, context);
            left.push(Left { address, name, uses: &old.row.dependency_bindings });
        }
    }
    if left.is_empty() {
        return;
    }

    // After a rename without `moved`, the old row would be dropped and the create would then find its name taken.
    let holders: HashMap<_, _> = left.iter().filter_map(|one| Some((one.name.as_ref()?, one.address))).collect();
    for (resource, address, decision) in decided().filter(|(resource, ..)| !resource.schema.names_can_repeat()) {
        let name =
            UniqueName::desired(resource, decision, context).filter(|_| resource.schema.unique_within().is_none());
        let Some(holder) = name.and_then(|name| holders.get(&name)) else { continue };
        let block = Suggestion::moved(holder, &resource.address);
        let message = format!("{address} needs the name of {holder}, which `on_delete = retain` leaves in AWS");
        let help = format!("if they are one, add `{block}`. If not, choose another name");
        planner.errors.push(Diagnostic::error(RETAINED, message).at(&resource.span).help(help).suggest(block));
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
