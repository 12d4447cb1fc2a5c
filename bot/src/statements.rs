//! Finds the IAM statements in an attribute: at any depth, in either spelling, and inside a string of JSON.

use carina_core::plan::{Object, PlanValue};
use carina_lang::{AttrPath, Step};

use crate::json_text::json_in;

#[derive(Clone, Debug, Default)]
pub struct Statement {
    pub path: AttrPath,
    pub effect: Effect,
    pub actions: Names,
    pub resources: Names,
    pub principals: Names,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    #[default]
    Allow,
    Deny,
    /// Whatever the managed policy in `resources` says.
    Attach,
}

#[derive(Clone, Debug, Default)]
pub struct Names {
    /// From `NotAction`, `NotResource` or `NotPrincipal`.
    pub all_except: bool,
    pub leaves: Vec<Leaf>,
}

/// A value that is no list and no map.
#[derive(Clone, Debug)]
pub struct Leaf {
    pub path: AttrPath,
    pub value: PlanValue,
}

/// Where a whole operator or block is secret or not known yet, what lies below it is empty.
#[derive(Clone, Debug)]
pub struct Condition {
    /// In snake case.
    pub operator: String,
    pub key: String,
    pub values: Vec<Leaf>,
}

/// What one or more attributes hold.
#[derive(Default)]
pub struct Policies {
    pub statements: Vec<Statement>,
    /// The secrets and Unknowns that stand for statements, or for parts of one.
    pub unreadable: Vec<Leaf>,
}

impl Policies {
    pub fn of<'a>(attributes: impl IntoIterator<Item = (&'a String, &'a PlanValue)>) -> Self {
        let mut found = Self::default();
        for (name, value) in attributes {
            found.read(name, value, &mut vec![Step::Key(name.clone())]);
        }
        found
    }

    fn read(&mut self, name: &str, value: &PlanValue, path: &mut Vec<Step>) {
        let mut inside = |this: &mut Self, step, name, value| {
            path.push(step);
            this.read(name, value, path);
            path.pop();
        };
        match value {
            _ if matches!(name, "managed_policy_arns" | "managed_policies") => {
                self.statements.extend(leaves(value, path).into_iter().map(|arn| Statement {
                    path: arn.path.clone(),
                    effect: Effect::Attach,
                    resources: Names { all_except: false, leaves: vec![arn] },
                    ..Statement::default()
                }));
            }
            PlanValue::Map(fields) if name.eq_ignore_ascii_case("statement") => self.add(fields, path),
            PlanValue::Map(fields) => {
                fields.iter().for_each(|(name, value)| inside(self, Step::Key(name.clone()), name, value));
            }
            PlanValue::List(items) => {
                items.iter().enumerate().for_each(|(index, item)| inside(self, Step::Index(index), name, item));
            }
            PlanValue::String(text) if !text.contains("\"Statement\"") => {}
            _ => match json_in(value) {
                Some(document) => self.read("", &document, path),
                None if matches!(value, PlanValue::Secret(_) | PlanValue::Unknown(_)) && names_a_policy(name) => {
                    self.unreadable.push(Leaf { path: AttrPath(path.clone()), value: value.clone() });
                }
                None => {}
            },
        }
    }

    fn add(&mut self, fields: &Object, path: &[Step]) {
        let field = |wanted: &str| {
            let (name, value) = fields.iter().find(|(name, _)| plain(name) == wanted)?;
            Some((value, below(path, Step::Key(name.clone()))))
        };
        let Some((effect, _)) = field("effect") else { return };
        let names = |name: &str| {
            let negated = field(&format!("not{name}"));
            let all_except = negated.is_some();
            let found = negated.or_else(|| field(name));
            Names { all_except, leaves: found.map(|(value, path)| leaves(value, &path)).unwrap_or_default() }
        };
        let denies = matches!(effect, PlanValue::String(effect) if effect.eq_ignore_ascii_case("deny"));
        let statement = Statement {
            path: AttrPath(path.to_vec()),
            effect: if denies { Effect::Deny } else { Effect::Allow },
            actions: names("action"),
            resources: names("resource"),
            principals: names("principal"),
            conditions: field("condition").map(|(block, path)| conditions(block, &path)).unwrap_or_default(),
        };
        // A condition's secret, such as an external ID, only narrows a statement that is shown.
        let parts = [&statement.actions, &statement.resources, &statement.principals].map(|names| &names.leaves);
        self.unreadable
            .extend(parts.into_iter().flatten().filter(|leaf| matches!(leaf.value, PlanValue::Secret(_))).cloned());
        self.statements.push(statement);
    }
}

fn names_a_policy(name: &str) -> bool {
    let word = plain(name);
    ["policy", "policies", "policydocument", "policytext", "statement"].iter().any(|end| word.ends_with(end))
}

fn plain(name: &str) -> String {
    name.replace('_', "").to_ascii_lowercase()
}

pub fn below(path: &[Step], step: Step) -> Vec<Step> {
    path.iter().cloned().chain([step]).collect()
}

pub fn leaves(value: &PlanValue, path: &[Step]) -> Vec<Leaf> {
    let inside = |step, value| leaves(value, &below(path, step));
    match value {
        PlanValue::List(items) => {
            items.iter().enumerate().flat_map(|(at, item)| inside(Step::Index(at), item)).collect()
        }
        PlanValue::Map(fields) => {
            fields.iter().flat_map(|(key, value)| inside(Step::Key(key.clone()), value)).collect()
        }
        leaf => vec![Leaf { path: AttrPath(path.to_vec()), value: leaf.clone() }],
    }
}

fn conditions(block: &PlanValue, path: &[Step]) -> Vec<Condition> {
    let condition = |operator: &str, key: &str, value, path: &[Step]| Condition {
        operator: carina_schema::snake(operator),
        key: key.to_owned(),
        values: leaves(value, path),
    };
    let PlanValue::Map(operators) = block else { return vec![condition("", "", block, path)] };
    let mut found = Vec::new();
    for (operator, tests) in operators {
        let path = below(path, Step::Key(operator.clone()));
        match tests {
            PlanValue::Map(tests) => found.extend(
                tests.iter().map(|(key, value)| condition(operator, key, value, &below(&path, Step::Key(key.clone())))),
            ),
            other => found.push(condition(operator, "", other, &path)),
        }
    }
    found
}
