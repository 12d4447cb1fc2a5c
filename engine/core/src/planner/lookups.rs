//! Decides a data source: when it is read, and what is known of it until then.

use carina_lang::{Code, Config, Diagnostic, Fields, Mode, Node, Resource, ResourceId, Severity, Step, Value};
use carina_schema::{Attributes, DataSource, ResourceType, Search, Shape};
use hashbrown::HashSet;

use super::current::read_or_request;
use super::decision::{Decision, PlannedAction};
use super::reads::{Answer, ReadInput, ReadSubject};
use super::resource::new_change;
use super::{Planner, as_resource, depends_on};
use crate::plan::{Action, AttrDiff, Change, PlanValue, Refresh};
use crate::provider::Identifier;
use crate::secrets::{Agreement, mark_answer, mark_secrets};
use crate::state::State;

pub(crate) const LOOKUP: Code = Code("lookup");

pub(super) fn decide_read(planner: &mut Planner, id: ResourceId, mut desired: Fields) -> Decision {
    let inputs = planner.inputs;
    let resource = &inputs.config.resources[id.0];
    let region = &inputs.context.targets[resource.provider.0].region;
    let without_call = resource.schema.data_source.and_then(|source| source.known_in(region));
    let known = Value::Map(desired.clone()).expose().ok();
    let action = match (without_call, known) {
        // A preview has no region where that comes from another stack.
        (Some(_), _) if region.is_empty() => PlannedAction::Unread,
        (Some(outputs), _) => PlannedAction::Answered(
            outputs.map(|(name, text)| (name.to_owned(), Value::String(text.to_owned()))).into(),
        ),
        _ if resource.depends_on.iter().any(|node| must_wait_for(planner, resource, *node)) => {
            PlannedAction::ReadDuringApply
        }
        (None, None) if inputs.options.refresh == Refresh::Off => PlannedAction::Unread,
        (None, None) => PlannedAction::ReadDuringApply,
        (None, Some(known)) => {
            let about = ReadSubject::Query(known.to_json().to_string());
            let input = ReadInput::Inputs(desired.clone(), resource.span.clone());
            match read_or_request(planner, resource, &resource.address, about, input) {
                Some(Answer::Found(answer)) => PlannedAction::Answered(marked_answer(
                    inputs.config,
                    resource,
                    &answer,
                    &desired,
                    &inputs.matching.state,
                )),
                _ => PlannedAction::Unread,
            }
        }
    };
    if let PlannedAction::ReadDuringApply = action {
        let change = new_change(planner, id, Action::Read, &desired);
        planner.changes.push(change);
        let lasting = lasting_values(planner, resource, &desired);
        desired = lasting.into_iter().chain(desired).collect();
    }
    Decision { desired, existing: None, action }
}

pub(super) fn reads_secret(resource: &Resource) -> bool {
    resource.schema.data_source.and_then(DataSource::secret_output).is_some()
}

pub(crate) fn marked_answer(
    config: &Config,
    source: &Resource,
    answer: &Attributes,
    inputs: &Fields,
    state: &State,
) -> Fields {
    hide_if_telling(config, source, inputs, mark_answer(&source.schema, answer, inputs, state))
}

/// What is found by a part of a secret that was read from AWS would give that part away. A secret that the files
/// themselves give hides only its echoes, so that a user who is found by one has an ID that can be used.
fn hide_if_telling(config: &Config, source: &Resource, inputs: &Fields, answer: Fields) -> Fields {
    let mut pending = if inputs.values().any(Value::holds_secret) { source.depends_on.clone() } else { Vec::new() };
    let mut seen = HashSet::new();
    while let Some(node) = pending.pop() {
        if as_resource(node).is_some_and(|id| reads_secret(&config.resources[id.0])) {
            return answer.into_iter().map(|(name, value)| (name, Value::secret(value))).collect();
        }
        pending.extend(depends_on(config, node).iter().filter(|next| seen.insert(**next)));
    }
    answer
}

/// Waiting makes its answer unknown, and so replaces what is built on it. An update of a VPC's tags must not do that to
/// whatever uses a subnet that was looked up in the VPC.
fn must_wait_for(planner: &Planner, source: &Resource, node: Node) -> bool {
    let ty = &source.schema;
    let id = match node {
        _ if ty.data_source.is_some_and(DataSource::is_constant) => return false,
        Node::Resource(id) => id,
        Node::Wait(id) => return planner.unsatisfied.contains(&id),
        Node::Loop(_) => return true,
    };
    let other = &planner.inputs.config.resources[id.0].schema;
    match planner.decisions[id.0].as_ref().map(|decision| &decision.action) {
        Some(PlannedAction::Update(changed)) if source.directives.depends_on.is_empty() => match ty.data_source {
            Some(kind) => changed.iter().any(|path| kind.may_change_with(other, &path[0])),
            None => !lists(source) || other.cloud_name == ty.cloud_name,
        },
        action => action.is_some_and(PlannedAction::acts),
    }
}

fn lists(source: &Resource) -> bool {
    Search::lists(&source.schema, |name| source.attributes.contains_key(name))
}

fn known_values(fields: &Fields) -> Attributes {
    fields.iter().filter_map(|(name, value)| Some((name.clone(), value.expose().ok()?))).collect()
}

/// Whether a search is sure to find the object that a decision leaves behind.
fn will_match(ty: &ResourceType, wanted: &Fields, decision: &Decision) -> bool {
    let (known, mut written) = (known_values(wanted), known_values(&decision.desired));
    // The plan shows the outcome, which would be a comparison with the secret.
    written.retain(|name, _| !decision.desired[name].holds_secret());
    let mut object = match (&decision.action, decision.existing.as_ref().and_then(|now| now.observed.as_deref())) {
        (PlannedAction::Update(changed), Some(observed)) => {
            let is_kept = |name: &String| !changed.iter().any(|path| path[0] == *name);
            observed.clone().into_iter().filter(|(name, _)| is_kept(name)).collect()
        }
        _ => Attributes::new(),
    };
    written.into_iter().for_each(|(name, value)| _ = object.entry(name).or_insert(value));
    known.len() == wanted.len()
        && known.keys().all(|name| object.contains_key(name))
        && Search::new(ty, &known).matches(&object)
}

/// What a data source will find in an object that this plan only updates: its ID, its ARN and whatever else no
/// update can change. Were those unknown, an edit of a tag would replace all that is built on them.
fn lasting_values(planner: &Planner, source: &Resource, inputs: &Fields) -> Fields {
    let resources = &planner.inputs.config.resources;
    let targets = &planner.inputs.context.targets;
    let ty = &source.schema;
    let identifier = ty.identifier_of(&known_values(inputs)).map(Identifier);
    let updated = source.depends_on.iter().copied().filter_map(as_resource).find_map(|id| {
        let (resource, decision) = (&resources[id.0], planner.decisions[id.0].as_ref()?);
        let existing = decision.existing.as_ref()?;
        let is_found = || match &identifier {
            Some(_) => existing.row.identifier == identifier,
            None => lists(source) && will_match(ty, inputs, decision),
        };
        let is_it = resource.address.ty == source.address.ty
            && targets[resource.provider.0] == targets[source.provider.0]
            && !decision.action.is_new()
            && is_found();
        Some((existing.observed.as_ref()?, &decision.desired, &existing.row)).filter(|_| is_it)
    });
    let Some((observed, desired, row)) = updated else { return Fields::new() };
    let is_id = |name: &str| {
        let has_kind =
            matches!(ty.attribute(name).map(|field| &field.shape), Some(Shape::String(rules)) if rules.kind.is_some());
        has_kind || ty.primary_identifier.iter().any(|part| part.as_attribute() == Some(name))
    };
    let mut lasting = mark_secrets(observed, desired, &row.attributes, Agreement::Unsure);
    lasting.retain(|name, _| {
        ty.create_only.has_attribute(name)
            || ty.read_only.has_attribute(name) && is_id(name) && !ty.changes_on_every_update(name)
    });
    hide_if_telling(planner.inputs.config, source, inputs, lasting)
}

/// A data source that was read for this plan knows nothing of what the plan does to the stack's own objects.
pub(super) fn check_answers(planner: &mut Planner) {
    let resources = &planner.inputs.config.resources;
    let mut found = Vec::new();
    for (source, decision) in resources.iter().zip(&planner.decisions) {
        let Some(Decision { desired, action: PlannedAction::Answered(answer), .. }) = decision else { continue };
        if reads_secret(source) {
            let is_to_it = |change: &&Change| changes_secret(planner, source, desired, change);
            found.extend(planner.changes.iter().filter(is_to_it).find_map(|change| outdated(source, change)));
        }
        if source.schema.data_source.is_some() || desired.values().any(Value::holds_secret) {
            continue;
        }
        let identifier = source.schema.identifier_of(&known_values(answer)).map(Identifier);
        let target = &planner.inputs.context.targets[source.provider.0];
        let is_to_it = |change: &&Change| {
            change.identifier.is_some()
                && change.identifier == identifier
                && change.address.ty.path() == source.address.ty.path()
                && (change.target == *target || source.schema.is_global() && change.target.account == target.account)
        };
        found.extend(planner.changes.iter().filter(is_to_it).find_map(|change| outdated(source, change)));
        if lists(source) {
            let rival = resources.iter().zip(&planner.decisions).find(|(other, decision)| {
                let becomes_one = |decision: &Decision| {
                    decision.action.acts()
                        && decision.existing.as_ref().is_none_or(|existing| existing.row.identifier != identifier)
                        && will_match(&source.schema, desired, decision)
                };
                other.mode == Mode::Managed
                    && other.address.ty == source.address.ty
                    && planner.inputs.context.targets[other.provider.0] == *target
                    && decision.as_ref().is_some_and(becomes_one)
            });
            found.extend(rival.map(|(other, _)| {
                let message =
                    format!("{} will match {} too, so the next plan will find several", source.address, other.address);
                Diagnostic::warning(LOOKUP, message).at(&source.span).help("give it an attribute that tells them apart")
            }));
        }
    }
    for diagnostic in found {
        let is_error = diagnostic.severity == Severity::Error;
        if is_error { &mut planner.errors } else { &mut planner.warnings }.push(diagnostic);
    }
}

/// For a secret that the `read` spells out, and that it therefore does not wait for.
fn changes_secret(planner: &Planner, source: &Resource, inputs: &Fields, change: &Change) -> bool {
    let inputs_of = planner.inputs;
    let (Some(kind), Some(ty)) = (source.schema.data_source, inputs_of.config.loader.catalog.get(&change.address.ty))
    else {
        return false;
    };
    let name = ty.unique_name.as_ref().and_then(|name| change.before.as_ref()?.get(name));
    let names_it = |input: &Value| {
        let Value::String(input) = input else { return false };
        change.identifier.as_ref().is_some_and(|identifier| identifier.0 == *input)
            || matches!(name, Some(PlanValue::String(name)) if name == input)
    };
    let changes_value =
        |diff: &AttrDiff| matches!(diff.path.0.first(), Some(Step::Key(name)) if kind.may_change_with(&ty, name));
    kind.reads_from(&ty)
        && change.target == inputs_of.context.targets[source.provider.0]
        && inputs.values().any(names_it)
        && (change.destroys() || change.diffs.iter().any(changes_value))
}

fn outdated(source: &Resource, change: &Change) -> Option<Diagnostic> {
    let direct = format!("refer to `{}` itself", change.address.name);
    let (verb, help) = match change.action {
        Action::Update => ("updates", format!("it gives the values from before: {direct}")),
        Action::Replace { .. } => ("replaces", direct),
        Action::Delete { .. } => {
            ("deletes", "to keep the object and stop managing it, use a `removed` block".to_owned())
        }
        _ => return None,
    };
    let message = format!("the `read` {} finds {}, which this plan {verb}", source.address.name, change.address);
    // One that names its object may well mean whichever has that name.
    let is_lost = change.action != Action::Update && lists(source);
    let found = if is_lost { Diagnostic::error(LOOKUP, message) } else { Diagnostic::warning(LOOKUP, message) };
    Some(found.at(&source.span).help(help))
}
