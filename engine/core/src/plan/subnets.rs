//! When a subnet's successor can exist beside it. A load balancer or a cluster is then updated to use the new
//! one, where deleting first would replace it too.

use carina_lang::{Fields, Resource, ResourceId, Value};
use carina_schema::{Attributes, Data};
use ipnet::Ipv4Net;

use super::decision::Existing;
use super::planner::Planner;

const SUBNET: &str = "ec2.Subnet";
const RANGE: &str = "cidr_block";
const VPC: &str = "vpc_id";

pub(super) enum SubnetRange {
    /// By an object in state.
    Held(Ipv4Net),
    /// By a declaration.
    Wanted(ResourceId, Ipv4Net),
}

impl Planner<'_> {
    /// Whether it is a subnet that stays in its VPC, takes a range that no subnet has, and leaves one that no
    /// subnet is known to want. If one turns out to, its create fails and the next apply finds the range free.
    pub(super) fn moves_to_a_free_range(&mut self, id: ResourceId, written: &Fields, existing: &Existing) -> bool {
        let is_subnet = self.inputs.config.resources[id.0].address.ty.path() == SUBNET;
        let (true, Some(old), Some(new), Some(Value::String(vpc))) =
            (is_subnet, held(&existing.current), wanted(written), written.get(VPC))
        else {
            return false;
        };
        let has_other_ranges = written.keys().any(|name| name.starts_with("ipv6_") || name.contains("ipam"));
        if !is_in(&existing.current, vpc) || has_other_ranges || overlap(&old, &new) {
            return false;
        }
        if !self.subnet_ranges.contains_key(vpc) {
            self.subnet_ranges.insert(vpc.clone(), self.ranges_in(vpc));
        }
        !self.subnet_ranges[vpc].iter().any(|range| match range {
            SubnetRange::Held(range) => overlap(range, &new),
            SubnetRange::Wanted(other, range) => *other != id && overlap(range, &old),
        })
    }

    fn ranges_in(&self, vpc: &str) -> Vec<SubnetRange> {
        let rows = self.inputs.matching.state.rows.iter().filter(|(address, _)| address.ty.path() == SUBNET);
        let objects = rows.flat_map(|(_, row)| row.deposed.iter().map(|old| &old.attributes).chain([&row.attributes]));
        let taken = objects.filter(|object| is_in(object, vpc)).filter_map(held).map(SubnetRange::Held);
        let declaration = |(index, resource): (usize, &Resource)| {
            let written = resource.resolve(self).ok()?;
            let is_neighbour = matches!(written.get(VPC), Some(Value::String(own)) if own == vpc);
            wanted(&written).filter(|_| is_neighbour).map(|range| SubnetRange::Wanted(ResourceId(index), range))
        };
        let resources = self.inputs.config.resources.iter().enumerate();
        let declared = resources.filter(|(_, resource)| resource.address.ty.path() == SUBNET);
        taken.chain(declared.filter_map(declaration)).collect()
    }
}

fn is_in(attributes: &Attributes, vpc: &str) -> bool {
    attributes.get(VPC).and_then(Data::as_str) == Some(vpc)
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
