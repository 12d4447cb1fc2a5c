//! A bucket has one of each setting, and a write replaces it whole. So two declarations of one would undo each other
//! at every apply, and a create can overwrite what nobody has declared.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use carina_lang::{Address, Code, Diagnostic, Mode, Part, Reason, Resource, ResourceId, Value};
use carina_schema::BucketSetting;

use super::overwriting::{both_set, delete_undoes};
use super::reads::{Answer, ReadInput, ReadKey, ReadRequest, ReadSubject};
use super::{Decision, PlannedAction, Planner};
use crate::plan::{AccountRegion, Refresh};
use crate::provider::Identifier;
use crate::state::ResourceState;

const CODE: Code = Code("bucket-setting");

/// A bucket or a setting.
struct Declared<'a> {
    id: ResourceId,
    resource: &'a Resource,
    address: &'a Address,
    decision: &'a Decision,
    target: &'a AccountRegion,
    /// The bucket's name.
    name: Option<Value>,
}

#[derive(Default)]
struct Findings {
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
    reads: Vec<ReadRequest>,
}

pub(super) fn check_bucket_settings(planner: &mut Planner) {
    let mut found = Findings::default();
    let settings = declared(planner, |resource| BucketSetting::of(&resource.address.ty).is_some());
    let buckets = declared(planner, |resource| resource.address.ty.path() == "s3.Bucket");
    let by_id: HashMap<_, _> = buckets.iter().map(|bucket| (bucket.id, bucket)).collect();
    let by_name: BTreeMap<_, _> = buckets.iter().rev().filter_map(|bucket| Some((bucket.key()?, bucket))).collect();
    let mut firsts = BTreeMap::new();
    for setting in &settings {
        let bucket = named_by_output(planner, setting).and_then(|id| by_id.get(&id));
        let bucket = bucket.or_else(|| by_name.get(&setting.key()?)).copied();
        let first = setting.key().map(|key| *firsts.entry((&setting.address.ty, key)).or_insert(setting));
        found.errors.extend(rival_of(setting, first.filter(|first| first.id != setting.id), bucket));
        if bucket.is_none_or(|bucket| !bucket.decision.action.is_new()) {
            warn_of_overwriting(planner, setting, &mut found);
        }
    }
    check_deletions(planner, &buckets, &mut found);
    planner.errors.extend(found.errors);
    planner.warnings.extend(found.warnings);
    planner.reads.extend(found.reads);
}

fn declared<'a>(planner: &'a Planner, is_wanted: impl Fn(&Resource) -> bool) -> Vec<Declared<'a>> {
    let inputs = planner.inputs;
    let one = |(index, resource): (usize, &'a Resource)| {
        let is_real = resource.mode == Mode::Managed && resource.placeholder_for_loop.is_none();
        let decision = planner.decisions[index].as_ref().filter(|_| is_real && is_wanted(resource))?;
        let written = ["bucket", "bucket_name"].iter().find_map(|name| decision.desired.get(*name)).cloned();
        let old = decision.existing.as_ref().filter(|_| !decision.action.is_new());
        let name = old.and_then(|old| Some(Value::String(old.row.identifier.clone()?.0))).or(written);
        let (address, target) = (&inputs.matching.addresses[index], &inputs.context.targets[resource.provider.0]);
        Some(Declared { id: ResourceId(index), resource, address, decision, target, name })
    };
    inputs.config.resources.iter().enumerate().filter_map(one).collect()
}

impl Declared<'_> {
    /// The same for all that are for one bucket.
    fn key(&self) -> Option<(Option<&str>, Vec<Part>)> {
        let name = match self.name.as_ref()? {
            // Names that have yet to be generated look alike, and will differ.
            Value::Unknown(name) if name.reasons().all(|reason| *reason != Reason::GeneratedName) => {
                name.parts().to_vec()
            }
            Value::String(name) => vec![Part::Text(name.clone())],
            _ => return None,
        };
        Some((self.target.account.as_ref().map(|account| account.0.as_str()), name))
    }
}

/// The resource whose output, which the apply will give, is the whole name of the setting's bucket.
fn named_by_output(planner: &Planner, setting: &Declared) -> Option<ResourceId> {
    let Some(Value::Unknown(name)) = &setting.name else { return None };
    let [Part::Hole(Reason::AfterApply { reference })] = name.parts() else { return None };
    planner.origins.borrow().get(reference).copied()
}

/// `earlier` is a setting of the same type for the same bucket.
fn rival_of(setting: &Declared, earlier: Option<&Declared>, bucket: Option<&Declared>) -> Option<Diagnostic> {
    let address = setting.address;
    let error = match earlier {
        Some(Declared { address: other, .. }) => {
            let message = format!("{address} and {other} are for one bucket, and each would overwrite the other");
            Diagnostic::error(CODE, message).help("put all of it in one of them")
        }
        None => both_set(CODE, address, bucket?.address, same_attribute(address, bucket?)?),
    };
    Some(error.at(&setting.resource.span))
}

/// The attribute by which the bucket's own declaration sets the same thing.
fn same_attribute(setting: &Address, bucket: &Declared) -> Option<&'static str> {
    let attributes = BucketSetting::of(&setting.ty)?.attributes_of_bucket();
    attributes.iter().copied().find(|name| bucket.resource.attributes.contains_key(*name))
}

fn warn_of_overwriting(planner: &Planner, setting: &Declared, found: &mut Findings) {
    let Declared { resource, address, decision, .. } = *setting;
    let Some(Value::String(name)) = &setting.name else { return };
    let inputs = planner.inputs;
    let is_ours = planner.deletions.iter().any(|old| old.address.ty == address.ty && old.identifier.0 == *name)
        || decision.existing.as_ref().and_then(|old| old.row.identifier.as_ref()).is_some_and(|old| old.0 == *name);
    let is_put = matches!(decision.action, PlannedAction::Create | PlannedAction::Replace(_));
    if !is_put || is_ours || inputs.options.refresh != Refresh::Live {
        return;
    }
    let identifier = Identifier(name.clone());
    let about = ReadSubject::Object(identifier.clone());
    let key = ReadKey { target: setting.target.clone(), ty: address.ty.clone(), about };
    match inputs.observations.0.get(&key) {
        None => found.reads.push(ReadRequest {
            key,
            provider: resource.provider,
            schema: Arc::clone(&resource.schema),
            address: address.clone(),
            input: ReadInput::Row(Arc::new(ResourceState { identifier: Some(identifier), ..ResourceState::default() })),
        }),
        Some(Answer::Found(held)) => {
            let differing = held.iter().filter(|(name, held)| decision.desired.get(*name) != Some(&Value::from(*held)));
            let names: Vec<&str> = differing.map(|(name, _)| name.as_str()).collect();
            if !names.is_empty() {
                let message = format!("{address} overwrites what the bucket {name} has now: {}", names.join(", "));
                let help = format!("to see the differences first, import it with `id = '{name}'`");
                found.warnings.push(Diagnostic::warning(CODE, message).at(&resource.span).help(help));
            }
        }
        Some(_) => {}
    }
}

fn check_deletions(planner: &Planner, buckets: &[Declared], found: &mut Findings) {
    for deletion in &planner.deletions {
        let (address, name) = (&deletion.address, &deletion.identifier);
        let Some(setting) = BucketSetting::of(&address.ty) else { continue };
        let is_for_bucket = |row: &ResourceState| row.identifier.as_ref() == Some(name);
        let bucket = buckets.iter().find(|bucket| bucket.name == Some(Value::String(name.0.clone())));
        if let Some((bucket, attribute)) = bucket.and_then(|bucket| Some((bucket, same_attribute(address, bucket)?)))
            && setting != BucketSetting::ObjectLock
            && !bucket.decision.action.is_new()
        {
            found.errors.push(delete_undoes(CODE, address, bucket.address, attribute).at(&bucket.resource.span));
        }
        let is_locked =
            planner.inputs.matching.state.rows.iter().any(|(other, row)| {
                BucketSetting::of(&other.ty) == Some(BucketSetting::ObjectLock) && is_for_bucket(row)
            });
        let is_bucket_deleted =
            planner.deletions.iter().any(|other| other.address.ty.path() == "s3.Bucket" && other.identifier == *name);
        if is_locked && !is_bucket_deleted && matches!(setting, BucketSetting::ObjectLock | BucketSetting::Versioning) {
            let message = format!(
                "{address} is only forgotten: S3 keeps Object Lock, its default retention and versioning on for {name}"
            );
            found.warnings.push(Diagnostic::warning(CODE, message));
        }
    }
}
