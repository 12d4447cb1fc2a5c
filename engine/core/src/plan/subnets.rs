//! When a subnet's successor can exist beside it. A load balancer or a cluster is then updated to use the new
//! one, where deleting first would replace it too.

use carina_lang::{Fields, Resource, ResourceId, Value};
use carina_schema::{AddressRange, Attributes, Cidr, Data};

use super::decision::Existing;
use super::planner::Planner;

pub(super) enum SubnetRange {
    /// By an object in state.
    Held(Cidr),
    /// By a declaration.
    Wanted(ResourceId, Cidr),
}

impl Planner<'_> {
    /// Whether it is a subnet that stays in its network, takes a range that no subnet has, and leaves one that no
    /// subnet is known to want. If one turns out to, its create fails and the next apply finds the range free.
    pub(super) fn moves_to_a_free_range(&mut self, id: ResourceId, written: &Fields, existing: &Existing) -> bool {
        let ty = &self.inputs.config.resources[id.0].address.ty;
        let Some(names) = ty.address_range() else { return false };
        let (Some(old), Some(new), Some(Value::String(network))) =
            (held(names, &existing.current), wanted(names, written), written.get(&names.within))
        else {
            return false;
        };
        let has_other_ranges = names.others.iter().any(|name| written.contains_key(name));
        if !is_in(names, &existing.current, network) || has_other_ranges || old.overlaps(new) {
            return false;
        }
        if !self.subnet_ranges.contains_key(network) {
            self.subnet_ranges.insert(network.clone(), self.ranges_in(ty.path(), names, network));
        }
        !self.subnet_ranges[network].iter().any(|range| match range {
            SubnetRange::Held(range) => range.overlaps(new),
            SubnetRange::Wanted(other, range) => *other != id && range.overlaps(old),
        })
    }

    /// `subnet` is the type's path, which is the same under both providers.
    fn ranges_in(&self, subnet: &str, names: &AddressRange, network: &str) -> Vec<SubnetRange> {
        let rows = self.inputs.matching.state.rows.iter().filter(|(address, _)| address.ty.path() == subnet);
        let objects = rows.flat_map(|(_, row)| row.deposed.iter().map(|old| &old.attributes).chain([&row.attributes]));
        let neighbours = objects.filter(|object| is_in(names, object, network));
        let taken = neighbours.filter_map(|object| held(names, object)).map(SubnetRange::Held);
        let declaration = |(index, resource): (usize, &Resource)| {
            let written = resource.resolve(self).ok()?;
            let is_neighbour = matches!(written.get(&names.within), Some(Value::String(own)) if own == network);
            wanted(names, &written).filter(|_| is_neighbour).map(|range| SubnetRange::Wanted(ResourceId(index), range))
        };
        let resources = self.inputs.config.resources.iter().enumerate();
        let declared = resources.filter(|(_, resource)| resource.address.ty.path() == subnet);
        taken.chain(declared.filter_map(declaration)).collect()
    }
}

fn is_in(names: &AddressRange, attributes: &Attributes, network: &str) -> bool {
    attributes.get(&names.within).and_then(Data::as_str) == Some(network)
}

fn held(names: &AddressRange, attributes: &Attributes) -> Option<Cidr> {
    Cidr::parse(attributes.get(&names.range)?.as_str()?)
}

fn wanted(names: &AddressRange, written: &Fields) -> Option<Cidr> {
    if let Value::String(range) = written.get(&names.range)? { Cidr::parse(range) } else { None }
}
