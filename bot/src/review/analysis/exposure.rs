//! Access that a change newly opens to the world.

use std::collections::BTreeSet;

use carina_core::plan::{Action, Change, Object, PlanValue};
use carina_schema::{BucketSetting, TypeName};

use crate::review::{PolicyChange, inline_text};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exposure {
    /// `traffic` is such as `tcp 22`, or `None` for all of it.
    Ingress { traffic: Option<String>, source: String },
    /// A policy allows these actions to everyone, with no condition.
    Policy { actions: String },
    /// An attribute takes a value that makes the resource public.
    Setting { attribute: String, value: String },
}

const PUBLIC_ACCESS_BLOCK: &str = "public_access_block_configuration";

pub(in crate::review) fn opened_by(change: &Change, policy_changes: &[PolicyChange]) -> Vec<Exposure> {
    if !matches!(change.action, Action::Create { .. } | Action::Update | Action::Replace { .. }) {
        return Vec::new();
    }
    let of = |object: &Option<Object>| object.as_ref().map(|o| exposures(&change.address.ty, o)).unwrap_or_default();
    let public = policy_changes.iter().filter(|policy| policy.added && policy.statement.is_public());
    let policies = public
        .map(|policy| Exposure::Policy { actions: Vec::from_iter(policy.statement.actions.names.clone()).join(", ") });
    of(&change.after).difference(&of(&change.before)).cloned().chain(policies).collect()
}

fn exposures(ty: &TypeName, object: &Object) -> BTreeSet<Exposure> {
    let mut found = BTreeSet::new();
    // A switch that a public access block leaves out is turned off.
    let unset = || (BucketSetting::of(ty) == Some(BucketSetting::PublicAccessBlock)).then(|| "false".to_owned());
    for (attribute, public) in ty.public_settings() {
        if let Some(value) =
            object.get(attribute).map(inline_text).or_else(unset).filter(|value| public.contains(value))
        {
            found.insert(Exposure::Setting { attribute: attribute.to_owned(), value });
        }
    }
    if let Some(PlanValue::Map(blocks)) = object.get(PUBLIC_ACCESS_BLOCK) {
        found.extend(blocks.iter().filter(|(_, on)| **on == PlanValue::Bool(false)).map(|(name, _)| {
            Exposure::Setting { attribute: format!("{PUBLIC_ACCESS_BLOCK}.{name}"), value: "false".to_owned() }
        }));
    }
    if ty.is_ingress_rule() {
        found.extend(open_ingress(object));
    }
    if let Some(PlanValue::List(rules)) = object.get("security_group_ingress") {
        found.extend(
            rules.iter().filter_map(|rule| if let PlanValue::Map(rule) = rule { open_ingress(rule) } else { None }),
        );
    }
    found
}

fn open_ingress(rule: &Object) -> Option<Exposure> {
    let text = |name: &str| rule.get(name).map(inline_text);
    let source = ["cidr_ip", "cidr_ipv6"].into_iter().filter_map(text).find(|cidr| cidr.ends_with("/0"))?;
    let traffic = text("ip_protocol").filter(|protocol| protocol != "-1").map(|protocol| {
        match (text("from_port"), text("to_port")) {
            (Some(from), Some(to)) if from != to => format!("{protocol} {from}-{to}"),
            (Some(port), _) if port != "-1" => format!("{protocol} {port}"),
            _ => protocol,
        }
    });
    Some(Exposure::Ingress { traffic, source })
}
