//! IAM changes, statement by statement.

use std::collections::BTreeSet;

use carina_core::plan::{Action, Change, Object, PlanValue};
use carina_lang::{PartialJson, Unknown};
use carina_schema::Data;

use crate::review::inline_text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyChange {
    pub added: bool,
    pub statement: Statement,
}

/// A statement without its spelling: one value equals a list of one, and order does not count.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Statement {
    pub effect: Effect,
    pub actions: Names,
    pub resources: Names,
    pub principals: Names,
    pub conditions: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    #[default]
    Allow,
    Deny,
    /// Whatever the managed policy in `resources` says.
    Attach,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Names {
    /// From `NotAction`, `NotResource` or `NotPrincipal`.
    pub all_except: bool,
    pub names: BTreeSet<String>,
}

impl Statement {
    pub fn is_public(&self) -> bool {
        let everyone = self.principals.all_except || self.principals.names.contains("*");
        self.effect == Effect::Allow && everyone && self.conditions.is_empty()
    }
}

pub(in crate::review) fn changes(change: &Change) -> Vec<PolicyChange> {
    let (mut before, mut after) = (BTreeSet::new(), BTreeSet::new());
    for (_, old, new) in changed_attributes(change) {
        before.extend(old.into_iter().flat_map(|(name, value)| statements(name, value)));
        after.extend(new.into_iter().flat_map(|(name, value)| statements(name, value)));
    }
    let listed = |added, statement: &Statement| PolicyChange { added, statement: statement.clone() };
    let added = after.difference(&before).map(|statement| listed(true, statement));
    added.chain(before.difference(&after).map(|statement| listed(false, statement))).collect()
}

/// The changed attributes whose new statements cannot all be read.
pub(in crate::review) fn hidden(change: &Change) -> Vec<String> {
    let new = changed_attributes(change).into_iter().filter_map(|(_, _, new)| new);
    new.filter(|(name, value)| hides_statements(name, value, false)).map(|(name, _)| name.clone()).collect()
}

fn hides_statements(name: &str, value: &PlanValue, in_statement: bool) -> bool {
    let word = plain(name);
    let is_policy =
        ["policy", "policies", "policydocument", "policytext", "statement"].iter().any(|end| word.ends_with(end));
    let in_statement = in_statement || word == "statement";
    match value {
        // A condition's secret, such as an external ID, only narrows a statement that is shown.
        _ if word == "condition" => false,
        PlanValue::Secret(_) => is_policy || in_statement,
        PlanValue::Unknown(unknown) => match partly_known_document(unknown) {
            Some(document) => hides_statements("", &document, in_statement),
            None => is_policy,
        },
        PlanValue::Map(fields) => fields.iter().any(|(name, value)| hides_statements(name, value, in_statement)),
        PlanValue::List(items) => items.iter().any(|item| hides_statements(name, item, in_statement)),
        _ => false,
    }
}

type Field<'a> = Option<(&'a String, &'a PlanValue)>;

/// The top-level attributes that a change touches, before and after.
fn changed_attributes(change: &Change) -> Vec<(&String, Field<'_>, Field<'_>)> {
    let (before, after) = (change.before.as_ref(), change.after.as_ref());
    let names: BTreeSet<&String> = match change.action {
        Action::Create { .. } | Action::Delete { .. } => {
            before.into_iter().chain(after).flat_map(Object::keys).collect()
        }
        _ => change
            .diffs
            .iter()
            .filter_map(|diff| match diff.path.0.first()? {
                carina_lang::Step::Key(name) => Some(name),
                carina_lang::Step::Index(_) => None,
            })
            .collect(),
    };
    names
        .into_iter()
        .map(|name| (name, before.and_then(|o| o.get_key_value(name)), after.and_then(|o| o.get_key_value(name))))
        .collect()
}

/// The statements at any depth of an attribute, in either spelling, also inside a string of JSON.
fn statements(name: &str, value: &PlanValue) -> Vec<Statement> {
    match value {
        _ if name == "managed_policy_arns" => {
            let attach = |arn| Statement {
                effect: Effect::Attach,
                resources: Names { all_except: false, names: [arn].into() },
                ..Statement::default()
            };
            leaves(value).into_iter().map(attach).collect()
        }
        PlanValue::Map(fields) if name.eq_ignore_ascii_case("statement") => statement(fields).into_iter().collect(),
        PlanValue::Map(fields) => fields.iter().flat_map(|(name, value)| statements(name, value)).collect(),
        PlanValue::List(items) => items.iter().flat_map(|item| statements(name, item)).collect(),
        PlanValue::String(text) if text.contains("\"Statement\"") => serde_json::from_str::<Data>(text)
            .map(|document| statements("", &PlanValue::from(&document)))
            .unwrap_or_default(),
        PlanValue::Unknown(unknown) => {
            partly_known_document(unknown).map(|document| statements("", &document)).unwrap_or_default()
        }
        _ => Vec::new(),
    }
}

/// A policy in a string with holes, as `json_encode` or a template makes of one that names a new resource.
fn partly_known_document(unknown: &Unknown) -> Option<PlanValue> {
    fn with_holes(data: &Data, json: &PartialJson) -> PlanValue {
        match data {
            Data::List(items) => PlanValue::List(items.iter().map(|item| with_holes(item, json)).collect()),
            Data::Map(fields) => {
                let key = |key: &String| inline_text(&with_holes(&Data::String(key.clone()), json));
                PlanValue::Map(fields.iter().map(|(name, value)| (key(name), with_holes(value, json))).collect())
            }
            _ => data.as_str().and_then(|text| json.restore(text)).map_or_else(|| data.into(), PlanValue::Unknown),
        }
    }
    let json = PartialJson::of(unknown).filter(|json| json.text.contains("\"Statement\""))?;
    Some(with_holes(&serde_json::from_str(&json.text).ok()?, &json))
}

fn statement(fields: &Object) -> Option<Statement> {
    let field = |wanted: &str| fields.iter().find(|(name, _)| plain(name) == wanted).map(|(_, value)| value);
    let names = |name: &str| match field(&format!("not{name}")) {
        Some(value) => Names { all_except: true, names: leaves(value) },
        None => Names { all_except: false, names: field(name).map(leaves).unwrap_or_default() },
    };
    let denies = matches!(field("effect")?, PlanValue::String(effect) if effect.eq_ignore_ascii_case("deny"));
    Some(Statement {
        effect: if denies { Effect::Deny } else { Effect::Allow },
        actions: names("action"),
        resources: names("resource"),
        principals: names("principal"),
        conditions: field("condition").map(conditions).unwrap_or_default(),
    })
}

fn plain(name: &str) -> String {
    name.replace('_', "").to_ascii_lowercase()
}

fn leaves(value: &PlanValue) -> BTreeSet<String> {
    match value {
        PlanValue::List(items) => items.iter().flat_map(leaves).collect(),
        PlanValue::Map(fields) => fields.values().flat_map(leaves).collect(),
        leaf => [inline_text(leaf)].into(),
    }
}

fn conditions(block: &PlanValue) -> BTreeSet<String> {
    let PlanValue::Map(operators) = block else { return leaves(block) };
    let mut found = BTreeSet::new();
    for (operator, tests) in operators {
        let operator = carina_schema::snake(operator);
        let values = |value| Vec::from_iter(leaves(value)).join(", ");
        match tests {
            PlanValue::Map(tests) => {
                found.extend(tests.iter().map(|(key, value)| format!("{key} {operator} {}", values(value))))
            }
            other => {
                found.insert(format!("{operator} {}", values(other)));
            }
        }
    }
    found
}
