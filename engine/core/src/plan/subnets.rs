//! When a subnet's successor can exist beside it. A load balancer or a cluster is then updated to use the new
//! one, where deleting first would replace it too.

use carina_lang::{Fields, Resource, ResourceId, Value};
use carina_schema::Attributes;
use ipnet::Ipv4Net;

use super::decision::Existing;
use super::planner::Planner;

const SUBNET: &str = "ec2.Subnet";
const RANGE: &str = "cidr_block";
const VPC: &str = "vpc_id";

pub(super) enum SubnetRange {
    /// By an object in state.
    Held(Ipv4Net),
    /// By a declaration. `None` if it is not known yet.
    Wanted(ResourceId, Option<Ipv4Net>),
}

impl Planner<'_> {
    /// Whether it is a subnet that stays in its VPC, takes a range that no subnet has, and leaves one that no
    /// subnet wants. Subnets of other VPCs count too, which errs towards deleting first.
    pub(super) fn moves_to_a_free_range(&self, id: ResourceId, written: &Fields, existing: &Existing) -> bool {
        if self.inputs.config.resources[id.0].address.ty.path() != SUBNET {
            return false;
        }
        let (Some(old), Some(new)) = (held(&existing.current), wanted(written)) else { return false };
        let stays_in_vpc = written.get(VPC) == existing.current.get(VPC).map(Value::from).as_ref();
        let has_other_ranges = written.keys().any(|name| name.starts_with("ipv6_") || name.contains("ipam"));
        let is_in_the_way = |range: &SubnetRange| match range {
            SubnetRange::Held(range) => overlap(range, &new),
            SubnetRange::Wanted(other, range) => *other != id && range.is_none_or(|range| overlap(&range, &old)),
        };
        stays_in_vpc
            && !has_other_ranges
            && !overlap(&old, &new)
            && !self.subnet_ranges.get_or_init(|| self.gather_ranges()).iter().any(is_in_the_way)
    }

    fn gather_ranges(&self) -> Vec<SubnetRange> {
        let rows = self.inputs.matching.state.rows.iter().filter(|(address, _)| address.ty.path() == SUBNET);
        let objects = rows.flat_map(|(_, row)| row.deposed.iter().map(|old| &old.attributes).chain([&row.attributes]));
        let declaration = |(index, resource): (usize, &Resource)| {
            SubnetRange::Wanted(ResourceId(index), resource.resolve(self).ok().as_ref().and_then(wanted))
        };
        let resources = self.inputs.config.resources.iter().enumerate();
        let declared = resources
            .filter(|(_, resource)| resource.address.ty.path() == SUBNET && resource.attributes.contains_key(RANGE));
        objects.filter_map(held).map(SubnetRange::Held).chain(declared.map(declaration)).collect()
    }
}

fn held(attributes: &Attributes) -> Option<Ipv4Net> {
    attributes.get(RANGE)?.as_str()?.parse().ok()
}

fn wanted(written: &Fields) -> Option<Ipv4Net> {
    if let Value::String(range) = written.get(RANGE)? { range.parse().ok() } else { None }
}

fn overlap(one: &Ipv4Net, other: &Ipv4Net) -> bool {
    one.contains(other) || other.contains(one)
}
