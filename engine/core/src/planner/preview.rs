//! A plan from two configurations alone. The first one's state is made up: where the cloud would have
//! put a value there stands the reference to it, so the same reference in the second is no change.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use carina_lang::{Address, Config, Diagnostics, Fields, Part, Reason, ResourceId, Value};

use super::desired::DesiredState;
use super::executable::ExecutablePlan;
use super::reads::Observations;
use super::{Attempt, Inputs, plan};
use crate::context::PlanContext;
use crate::identity::{has_row, match_rows};
use crate::plan::{AccountRegion, Action, Change, Plan, PlanOptions, Refresh, covers};
use crate::provider::Identifier;
use crate::secrets::Digests;
use crate::state::{LastWrite, ResourceState, State};

/// Plans `head` as if `base` had been applied, with nothing read from state or the cloud.
pub fn preview(base: Option<&Arc<Config>>, head: &Arc<Config>) -> Result<Plan, Diagnostics> {
    let digests = Digests::passing();
    let base = base.map(|base| plan_offline(base, &State::new(), &digests)).transpose()?;
    let state = base.as_ref().map_or_else(State::new, |base| imagine(base, &digests));
    let base = base.map(|base| base.plan);
    let mut plan = plan_offline(head, &state, &digests)?.plan;
    // Warnings about rows that are missing mean nothing here.
    plan.warnings.clear();
    plan.changes.iter_mut().for_each(|change| change.identifier = None);
    if let Some(base) = base {
        drop_unchanged_loops(&mut plan, &base);
    }
    Ok(plan)
}

fn plan_offline(config: &Arc<Config>, state: &State, digests: &Digests) -> Result<ExecutablePlan, Diagnostics> {
    let mut config = Arc::clone(config);
    let mut context = PlanContext { location: (&config.backend).into(), targets: Vec::new(), upstreams: Vec::new() };
    loop {
        context.upstreams = vec![None; config.upstreams.len()];
        let region = |provider: &carina_lang::ProviderConfig| {
            provider.resolve(&context).map(|settings| settings.region).unwrap_or_default()
        };
        context.targets =
            config.providers.iter().map(|provider| AccountRegion { account: None, region: region(provider) }).collect();
        let inputs = Inputs {
            config: &config,
            context: &context,
            matching: &Arc::new(match_rows(&config, state, &context)?),
            observations: &Observations::default(),
            options: &PlanOptions { refresh: Refresh::Off, ..PlanOptions::default() },
            digests,
            stamp: None,
            is_offline_preview: true,
        };
        match plan(&inputs)? {
            Attempt::Done(executable) => return Ok(*executable),
            Attempt::Expand(collections) => config = Arc::new(config.expand(collections)?),
            Attempt::Ask(_) => unreachable!("a plan with refresh off asks nothing"),
        }
    }
}

fn imagine(base: &ExecutablePlan, digests: &Digests) -> State {
    let mut state = State::new();
    for (index, decision) in
        base.decisions.iter().enumerate().filter(|(index, _)| has_row(&base.config.resources[*index]))
    {
        let address = &base.matching.addresses[index];
        let desired = DesiredState {
            fields: symbolic_fields(&decision.desired, Placeholders::All),
            name_overrides: BTreeMap::new(),
        };
        let attributes = digests.for_row(address).hash_all(&desired.fields);
        let row = ResourceState {
            identifier: Some(Identifier(address.to_string())),
            last_write: LastWrite { written: attributes.clone(), ..LastWrite::default() },
            attributes,
            ..base.row(ResourceId(index), &desired)
        };
        state.rows.insert(address.clone(), Arc::new(row));
    }
    let spelt_out =
        |(name, value): (&String, &Value)| Some((name.clone(), symbolic(value, Placeholders::All).expose().ok()?));
    state.exports = base.plan.planned_exports().iter().filter_map(spelt_out).collect();
    state
}

/// A loop of unknown size has no rows to compare with, so its stand-ins are compared.
fn drop_unchanged_loops(head: &mut Plan, base: &Plan) {
    let (before, after) = (stand_ins(base), stand_ins(head));
    let is_unchanged = |name: &&String| {
        let Some((before, after)) = before.get(name.as_str()).zip(after.get(name.as_str())) else { return false };
        before.values().flatten().any(|change| matches!(change.action, Action::Create { .. }))
            && are_among(after, before)
            && are_among(before, after)
    };
    let unchanged: HashSet<_> = head.loops.iter().map(|pending| &pending.name).filter(is_unchanged).cloned().collect();
    head.loops.retain(|pending| !unchanged.contains(&pending.name));
    head.changes.retain(|change| change.placeholder_for_loop.as_ref().is_none_or(|name| !unchanged.contains(name)));
}

/// Those of one loop. Anonymous ones can share an address.
type StandIns<'a> = HashMap<&'a Address, Vec<&'a Change>>;

fn stand_ins(plan: &Plan) -> HashMap<&str, StandIns<'_>> {
    let mut by_loop: HashMap<&str, StandIns> = HashMap::new();
    for change in &plan.changes {
        if let Some(name) = &change.placeholder_for_loop {
            by_loop.entry(name).or_default().entry(&change.address).or_default().push(change);
        }
    }
    by_loop
}

fn are_among(some: &StandIns, others: &StandIns) -> bool {
    let namesakes = |change: &Change| others.get(&change.address).into_iter().flatten();
    some.values().flatten().all(|change| namesakes(change).any(|other| covers(other, change)))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Placeholders {
    All,
    /// Only what this plan leaves as it is, and merely cannot see.
    Unchanged,
}

pub(super) fn symbolic_fields(fields: &Fields, placeholders: Placeholders) -> Fields {
    fields.iter().map(|(name, value)| (name.clone(), symbolic(value, placeholders))).collect()
}

/// The value with Unknowns spelt out as what they wait for.
pub(super) fn symbolic(value: &Value, placeholders: Placeholders) -> Value {
    let is_unchanged = |reason: &Reason| matches!(reason, Reason::Withheld { .. } | Reason::UpstreamRef { .. });
    match value {
        Value::List(items) => Value::List(items.iter().map(|item| symbolic(item, placeholders)).collect()),
        Value::Map(fields) => Value::Map(symbolic_fields(fields, placeholders)),
        Value::Secret(secret) => Value::secret(symbolic(secret.expose(), placeholders)),
        Value::Unknown(unknown) if placeholders == Placeholders::All || unknown.reasons().all(is_unchanged) => {
            let text = |part: &Part| match part {
                Part::Text(text) => text.clone(),
                Part::Hole(reason) => format!("({})", crate::plan::waits_for(reason).unwrap_or("generated")),
            };
            Value::String(unknown.parts().iter().map(text).collect())
        }
        _ => value.clone(),
    }
}
