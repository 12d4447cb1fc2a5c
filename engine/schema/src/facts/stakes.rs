//! The settings of a type that a review watches: those that open it, unprotect it or shrink it.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Facts, FieldPath, Section};
use crate::TypeName;

/// What a [`Switch`] does to the resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hazard {
    /// Anyone can reach what is seldom meant for everyone, such as a database.
    Public,
    /// It faces the internet, as such a resource often should.
    InternetFacing,
    Administrator,
    Unprotected,
    Unencrypted,
    NoBackups,
}

/// The values of one field that bring a [`Hazard`] about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Switch {
    /// With none, any value is safe and only leaving it out is not.
    pub is: Vec<String>,
    /// It is so wherever nobody has set the field.
    pub by_default: bool,
    /// It is the common choice, so a new resource that has it is not remarked on.
    pub is_usual: bool,
    /// It is so where the field's own struct is written without it.
    pub if_left_out: bool,
    /// Paths that take the hazard away if one of them is set.
    pub unless: Vec<String>,
    /// The same, but only for the default.
    pub default_unless: Vec<String>,
    /// In a list of keys and values, only the element with this key counts.
    pub key: Option<String>,
}

/// Paths start at the top of the resource, and take no step for a list.
#[derive(Clone, Debug, Default)]
pub struct Stakes {
    pub switches: Vec<(Hazard, &'static str, &'static Switch)>,
    /// Numbers and instance classes.
    pub sizes: Vec<&'static str>,
    /// How long it keeps data or backups.
    pub retentions: Vec<&'static str>,
    /// With no retention set, it keeps everything.
    pub keeps_all_by_default: bool,
    /// What can go up and never down again.
    pub only_rises: Vec<&'static str>,
    /// Accounts or their principals, outside any policy.
    pub shared_with: Vec<&'static str>,
    /// What its rule or policy is put on.
    pub applies_to: Vec<&'static str>,
    /// Rules as a security group has them. The empty path is the resource itself.
    pub ingress_rules: Vec<&'static str>,
    /// Its policy caps what others allow, and grants nothing.
    pub policy_only_limits: bool,
    /// Lists that start empty, and of which each element gives access.
    pub grants: Vec<&'static str>,
    /// Other attributes that decide who has access.
    pub access_settings: Vec<&'static str>,
}

/// What it means to lose a resource that holds no data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remaking {
    /// Every change is a new revision, as with a task definition.
    Routine,
    /// It is a rule or a setting, and one made again is as good as the old.
    Easy,
}

impl Section {
    pub(super) fn switches(&self) -> impl Iterator<Item = (Hazard, &FieldPath, &Switch)> {
        let tables = [
            (Hazard::Public, &self.public_when),
            (Hazard::InternetFacing, &self.internet_facing_when),
            (Hazard::Administrator, &self.administrator_when),
            (Hazard::Unprotected, &self.unprotected_when),
            (Hazard::Unencrypted, &self.unencrypted_when),
            (Hazard::NoBackups, &self.no_backups_when),
        ];
        tables.into_iter().flat_map(|(hazard, table)| table.iter().map(move |(path, switch)| (hazard, path, switch)))
    }
}

impl TypeName {
    pub fn stakes(&self) -> Stakes {
        let facts = Facts::of(self);
        let paths = |list: fn(&'static Section) -> &'static Vec<FieldPath>| {
            Vec::from_iter(facts.all(list).map(|path| path.0.as_str()))
        };
        let switches = facts.all(Section::switches).map(|(hazard, path, switch)| (path.0.as_str(), (hazard, switch)));
        Stakes {
            switches: BTreeMap::from_iter(switches).into_iter().map(|(path, one)| (one.0, path, one.1)).collect(),
            sizes: paths(|facts| &facts.sizes),
            retentions: paths(|facts| &facts.retentions),
            keeps_all_by_default: facts.any(|facts| facts.keeps_all_by_default),
            only_rises: paths(|facts| &facts.only_rises),
            shared_with: paths(|facts| &facts.shared_with),
            applies_to: paths(|facts| &facts.applies_to),
            ingress_rules: (paths(|facts| &facts.ingress_rules).into_iter())
                .chain(facts.any(|facts| facts.is_ingress_rule).then_some(""))
                .collect(),
            policy_only_limits: facts.any(|facts| facts.policy_only_limits),
            grants: paths(|facts| &facts.grants),
            access_settings: paths(|facts| &facts.access_settings),
        }
    }

    /// `None` if losing it can hurt.
    pub fn remaking(&self) -> Option<Remaking> {
        Facts::of(self).first(|facts| facts.remaking)
    }
}
