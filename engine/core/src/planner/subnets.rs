//! When a subnet's successor can exist beside it. A load balancer or a cluster is then updated to use the new
//! one, where deleting first would replace it too.

use carina_lang::{Fields, Resource, ResourceId, Value};
use carina_schema::{AddressRange, Attributes, Cidr, Data};

use super::Planner;
use super::decision::Existing;

pub(super) enum SubnetRange {
    /// By an object in state.
    Current(Cidr),
    /// By a declaration.
    Desired(ResourceId, Cidr),
}

/// Whether it is a subnet that stays in its network, takes a range that no subnet has, and leaves one that no
/// subnet is known to want. If one turns out to, its create fails and the next apply finds the range free.
pub(super) fn moves_to_a_free_range(
    planner: &mut Planner,
    id: ResourceId,
    desired: &Fields,
    existing: &Existing,
) -> bool {
    let ty = &planner.inputs.config.resources[id.0].address.ty;
    let Some(names) = ty.address_range() else { return false };
    let (Some(old), Some(new), Some(Value::String(network))) =
        (current_range(names, &existing.current), desired_range(names, desired), desired.get(&names.within))
    else {
        return false;
    };
    let has_other_ranges = names.others.iter().any(|name| desired.contains_key(name));
    if !is_in(names, &existing.current, network) || has_other_ranges || old.overlaps(new) {
        return false;
    }
    if !planner.subnet_ranges.contains_key(network) {
        planner.subnet_ranges.insert(network.clone(), ranges_in(planner, ty.path(), names, network));
    }
    !planner.subnet_ranges[network].iter().any(|range| match range {
        SubnetRange::Current(range) => range.overlaps(new),
        SubnetRange::Desired(other, range) => *other != id && range.overlaps(old),
    })
}

/// Whether a new subnet wants addresses that an existing one has.
pub(crate) fn takes_range_of(names: &AddressRange, desired: &Fields, existing: &Attributes) -> bool {
    let is_neighbour =
        matches!(desired.get(&names.within), Some(Value::String(network)) if is_in(names, existing, network));
    is_neighbour
        && desired_range(names, desired).zip(current_range(names, existing)).is_some_and(|(new, old)| new.overlaps(old))
}

/// `subnet` is the type's path, which is the same under both providers.
fn ranges_in(planner: &Planner, subnet: &str, names: &AddressRange, network: &str) -> Vec<SubnetRange> {
    let rows = planner.inputs.matching.state.rows.iter().filter(|(address, _)| address.ty.path() == subnet);
    let objects = rows.flat_map(|(_, row)| row.deposed.iter().map(|old| &old.attributes).chain([&row.attributes]));
    let neighbours = objects.filter(|object| is_in(names, object, network));
    let taken = neighbours.filter_map(|object| current_range(names, object)).map(SubnetRange::Current);
    let declaration = |(index, resource): (usize, &Resource)| {
        let desired = resource.resolve(planner).ok()?;
        let is_neighbour = matches!(desired.get(&names.within), Some(Value::String(own)) if own == network);
        desired_range(names, &desired)
            .filter(|_| is_neighbour)
            .map(|range| SubnetRange::Desired(ResourceId(index), range))
    };
    let resources = planner.inputs.config.resources.iter().enumerate();
    let declared = resources.filter(|(_, resource)| resource.address.ty.path() == subnet);
    taken.chain(declared.filter_map(declaration)).collect()
}

fn is_in(names: &AddressRange, attributes: &Attributes, network: &str) -> bool {
    attributes.get(&names.within).and_then(Data::as_str) == Some(network)
}

fn current_range(names: &AddressRange, attributes: &Attributes) -> Option<Cidr> {
    Cidr::parse(attributes.get(&names.range)?.as_str()?)
}

fn desired_range(names: &AddressRange, desired: &Fields) -> Option<Cidr> {
    if let Value::String(range) = desired.get(&names.range)? { Cidr::parse(range) } else { None }
}
