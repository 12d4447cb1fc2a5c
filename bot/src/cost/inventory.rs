//! A stack's resources before a plan, or after it. Some prices rest on another resource, as a service's does on its
//! task definition, and that one may be unchanged and so absent from the plan.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use carina_core::plan::{Action, Change, DeleteReason, Object, Plan, PlanValue, object};
use carina_core::state::State;
use carina_lang::{Address, Reason, Step};

use super::values::{Found, Gap, Values, known, not_set};

/// A type that the price of another rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    LaunchTemplate,
    LaunchConfiguration,
    TaskDefinition,
    DatabaseCluster,
}

impl Source {
    pub fn of(address: &Address) -> Option<Self> {
        Some(match address.ty.path() {
            "ec2.LaunchTemplate" => Self::LaunchTemplate,
            "autoscaling.LaunchConfiguration" => Self::LaunchConfiguration,
            "ecs.TaskDefinition" => Self::TaskDefinition,
            "rds.DbCluster" => Self::DatabaseCluster,
            _ => return None,
        })
    }

    /// The attributes by which others name it.
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::LaunchTemplate => &["launch_template_id", "launch_template_name"],
            Self::LaunchConfiguration => &["launch_configuration_name"],
            Self::TaskDefinition => &["task_definition_arn", "family"],
            Self::DatabaseCluster => &["db_cluster_identifier"],
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::LaunchTemplate => "launch template",
            Self::LaunchConfiguration => "launch configuration",
            Self::TaskDefinition => "task definition",
            Self::DatabaseCluster => "cluster",
        }
    }
}

/// One object, on both sides of the plan.
pub struct Entry<'a> {
    pub address: &'a Address,
    pub region: &'a str,
    /// `None` if the plan does nothing to it in AWS.
    pub change: Option<&'a Change>,
    before: Option<Cow<'a, Object>>,
    after: Option<Cow<'a, Object>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
}

impl<'a> Entry<'a> {
    pub fn values(&self, side: Side) -> Option<Values<'_>> {
        (if side == Side::Before { &self.before } else { &self.after }).as_deref().map(Values)
    }

    fn changed(change: &'a Change) -> Self {
        let (before, after) = match (&change.action, &change.before, &change.after) {
            (Action::Create { .. }, _, after) => (None, after.as_ref().map(Cow::Borrowed)),
            (Action::Delete { .. }, before, _) => (before.as_ref().map(Cow::Borrowed), None),
            (_, Some(before), Some(written)) => {
                let (before, after) = both_sides(change, before, written);
                (Some(Cow::Owned(before)), Some(Cow::Owned(after)))
            }
            (_, before, after) => {
                let same = before.as_ref().or(after.as_ref()).map(Cow::Borrowed);
                (same.clone(), same)
            }
        };
        let acts = !matches!(change.action, Action::Record | Action::Forget);
        Self { address: &change.address, region: &change.target.region, change: acts.then_some(change), before, after }
    }
}

/// What the files leave out stays as AWS has it, and what AWS does not return is as the files have it. So the two sides
/// differ only where the plan does, and a default that AWS filled in is never taken for a saving.
fn both_sides(change: &Change, read: &Object, written: &Object) -> (Object, Object) {
    let mut before = read.clone();
    for (name, value) in written {
        let differs =
            change.diffs.iter().any(|diff| matches!(diff.path.0.first(), Some(Step::Key(key)) if key == name));
        if !differs {
            before.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }
    let mut after = before.clone();
    change.diffs.iter().for_each(|diff| copy(&diff.path.0, written, &mut after));
    (before, after)
}

fn copy(path: &[Step], from: &Object, into: &mut Object) {
    let [Step::Key(key), rest @ ..] = path else { return };
    match (from.get(key), into.get_mut(key), rest.first()) {
        (Some(PlanValue::Map(from)), Some(PlanValue::Map(into)), Some(Step::Key(_))) => copy(rest, from, into),
        (None, Some(PlanValue::Map(into)), Some(Step::Key(_))) => copy(rest, &Object::new(), into),
        (Some(value), ..) => drop(into.insert(key.clone(), value.clone())),
        (None, ..) => drop(into.remove(key)),
    }
}

pub struct Inventory<'a> {
    pub entries: Vec<Entry<'a>>,
    /// The positions of the sources, by their names in the files and by their names in AWS.
    declared: BTreeMap<(Source, String), usize>,
    named: BTreeMap<(Source, &'a str, String), BTreeSet<usize>>,
    /// Why the unchanged resources are missing.
    unread: Option<Gap>,
}

impl<'a> Inventory<'a> {
    /// Has the resources that are `wanted`, and the sources.
    pub fn new(plan: &'a Plan, state: &'a Found<Option<State>>, wanted: impl Fn(&Address) -> bool) -> Self {
        let wanted = |address: &Address| wanted(address) || Source::of(address).is_some();
        let changes = plan.changes.iter().filter(|change| change.action != Action::Read && wanted(&change.address));
        let mut entries = Vec::from_iter(changes.map(Entry::changed));

        let is_deposed = |change: &Change| change.action == Action::Delete { reason: DeleteReason::Deposed };
        let row_of = |change: &Change| {
            change.moved_from.clone().map_or_else(|| change.address.clone(), |name| change.address.with_name(name))
        };
        let planned = BTreeSet::from_iter(plan.changes.iter().filter(|change| !is_deposed(change)).map(row_of));
        // A row that Carina wrote has no region. Its changed source, which is what could alter its price, has one.
        let usual_region = entries.first().map_or("", |entry| entry.region);
        for (address, row) in state.iter().flatten().flat_map(|state| &state.rows) {
            if wanted(address) && row.identifier.is_some() && !planned.contains(address) {
                let same = Some(Cow::<Object>::Owned(object(&row.attributes)));
                let region = row.region.as_deref().unwrap_or(usual_region);
                entries.push(Entry { address, region, change: None, before: same.clone(), after: same });
            }
        }

        let (mut declared, mut named) = (BTreeMap::new(), BTreeMap::<_, BTreeSet<_>>::new());
        for (position, entry) in entries.iter().enumerate().filter(|(_, entry)| !entry.change.is_some_and(is_deposed)) {
            let Some(source) = Source::of(entry.address) else { continue };
            if entry.after.is_some() {
                declared.insert((source, entry.address.name.to_string()), position);
            }
            for values in entry.before.iter().chain(&entry.after) {
                for value in source.names().iter().filter_map(|name| values.get(*name)) {
                    if let PlanValue::String(name) = value {
                        // A task definition also goes by the end of its ARN, as in `web:7`.
                        let end = name.rsplit_once('/').filter(|_| name.starts_with("arn:")).map(|(_, end)| end);
                        for name in end.into_iter().chain([name.as_str()]) {
                            named.entry((source, entry.region, name.to_lowercase())).or_default().insert(position);
                        }
                    }
                }
            }
        }
        Self { entries, declared, named, unread: state.as_ref().err().cloned() }
    }
}

/// One resource on one side of the plan, with the way to those that it names.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub values: Values<'a>,
    pub entry: &'a Entry<'a>,
    side: Side,
    inventory: &'a Inventory<'a>,
}

impl<'a> Subject<'a> {
    /// `None` if it does not exist on that side.
    pub fn new(inventory: &'a Inventory<'a>, entry: &'a Entry<'a>, side: Side) -> Option<Self> {
        Some(Self { values: entry.values(side)?, entry, side, inventory })
    }

    /// The resource of this stack that `path` in `block` names.
    pub fn follow(self, source: Source, block: Values<'a>, path: &str) -> Found<Subject<'a>> {
        let Self { inventory, side, .. } = self;
        let at = |position: &usize| Subject::new(inventory, &inventory.entries[*position], side);
        let value = block.raw(path)?.ok_or_else(|| not_set(path))?;
        if let PlanValue::Unknown(unknown) = value
            && let Some(Reason::AfterApply { reference }) = unknown.reasons().next()
            && let Some((name, _)) = reference.rsplit_once('.')
            && let Some(found) = inventory.declared.get(&(source, name.to_owned())).and_then(at)
        {
            return Ok(found);
        }
        let name = if let PlanValue::String(name) = known(value, path)? { name.to_lowercase() } else { String::new() };
        let named = inventory.named.get(&(source, self.entry.region, name));
        match Vec::from_iter(named.into_iter().flatten().filter_map(at))[..] {
            [only] => Ok(only),
            [] => Err(inventory.unread.clone().unwrap_or(Gap(format!("its {} is not in this stack", source.noun())))),
            _ => Err(Gap(format!("several resources could be its {}", source.noun()))),
        }
    }
}
