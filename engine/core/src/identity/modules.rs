//! Keeps the name of a module call that has no `let` when its arguments change.
//!
//! Such a call is named by a hash of its arguments. Editing one would give every resource inside a new name, so the
//! call takes the hash of the instance in state that is most like it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use carina_lang::{Address, Code, Diagnostic, Naming, ResourceName, Suggestion};

use super::Matcher;
use super::assignment::assign;
use super::by_value::profile_of;
use super::profile::{Feature, Profile};

/// Unrelated SimHashes differ in about 32 of their 64 bits.
const NEAREST_STRANGER: u32 = 20;

/// The instances of one module in one parent.
#[derive(Default)]
struct Family {
    /// By the hash in the configuration: the resources inside.
    calls: BTreeMap<u64, Vec<usize>>,
    /// By the hash in state.
    stored: BTreeMap<u64, Stored>,
}

struct Stored {
    /// The hash that it was last declared under.
    declared: u64,
    rows: Vec<Address>,
}

pub(super) fn match_module_instances(matcher: &mut Matcher) {
    let deepest = matcher.config.resources.iter().map(|resource| resource.modules.len()).max().unwrap_or_default();
    for depth in 0..deepest {
        for (stem, family) in families_at(matcher, depth) {
            match_family(matcher, &stem, &family);
        }
    }
}

/// By what comes before the hash. A hash has a fixed length, so renaming an outer instance moves nothing.
fn families_at(matcher: &Matcher, depth: usize) -> BTreeMap<String, Family> {
    let mut families: BTreeMap<String, Family> = BTreeMap::new();
    for (index, resource) in matcher.config.resources.iter().enumerate() {
        let Some(instance) = resource.modules.get(depth).filter(|module| module.naming == Naming::Anonymous) else {
            continue;
        };
        if let Some(call) = matcher.matching.addresses[index].name.call_in_place_of_instance(&instance.name) {
            families.entry(call.stem.to_owned()).or_default().calls.entry(call.hash).or_default().push(index);
        }
    }
    for (address, row) in matcher.matching.state.rows.iter().filter(|(address, _)| matcher.is_free(address)) {
        for call in address.name.anonymous_calls() {
            if let Some(family) = families.get_mut(call.stem) {
                let declared = row.declared_as.as_ref().and_then(|name| name.call_in_place_of(&call));
                let new = || Stored { declared: declared.unwrap_or(call).hash, rows: Vec::new() };
                family.stored.entry(call.hash).or_insert_with(new).rows.push(address.clone());
            }
        }
    }
    families
}

fn written_in_rows(matcher: &Matcher, rows: &[Address]) -> BTreeSet<Feature> {
    let profile = |address: &Address| {
        Some(Profile::of_row(&*matcher.config.loader.catalog.get(&address.ty)?, &matcher.matching.state.rows[address]))
    };
    rows.iter().filter_map(profile).flat_map(|profile| profile.written).collect()
}

fn written_in_resources(matcher: &Matcher, resources: &[usize]) -> BTreeSet<Feature> {
    let profiles = resources.iter().filter_map(|index| profile_of(matcher, *index));
    profiles.flat_map(|profile| profile.written).collect()
}

fn match_family(matcher: &mut Matcher, stem: &str, family: &Family) {
    let last_declared: BTreeMap<u64, u64> =
        family.stored.iter().map(|(hash, stored)| (stored.declared, *hash)).collect();
    let mut kept: BTreeMap<u64, u64> =
        family.calls.keys().filter_map(|call| Some((*call, *last_declared.get(call)?))).collect();
    let in_use: BTreeSet<u64> = kept.values().copied().collect();
    let calls: Vec<u64> = family.calls.keys().copied().filter(|call| !kept.contains_key(call)).collect();
    let stored: Vec<u64> = family.stored.keys().copied().filter(|hash| !in_use.contains(hash)).collect();

    let mut candidates = Vec::new();
    let held: Vec<_> = stored.iter().map(|hash| written_in_rows(matcher, &family.stored[hash].rows)).collect();
    for (left, call) in calls.iter().enumerate().filter(|_| !stored.is_empty()) {
        let wanted = written_in_resources(matcher, &family.calls[call]);
        for (right, hash) in stored.iter().enumerate() {
            // Beyond the threshold the distance says nothing, so the last two left match and any more tie.
            let distance = (call ^ family.stored[hash].declared).count_ones().min(NEAREST_STRANGER);
            // What would have to be replaced says more than how alike the arguments are.
            let fixed = wanted.intersection(&held[right]).filter(|feature| feature.fixed).count();
            // A call also gets another hash with no edit, when a second call comes to share its usual one, or stops.
            let is_unchanged = wanted == held[right];
            candidates.push(((fixed, is_unchanged, Reverse(distance)), left, right));
        }
    }
    let assignment = assign(candidates);
    kept.extend(assignment.pairs.iter().map(|&(left, right)| (calls[left], stored[right])));
    for (left, rights) in &assignment.ties {
        let resource = &matcher.config.resources[family.calls[&calls[*left]][0]];
        let example = &family.stored[&stored[rights[0]]].rows[0];
        let to = example.with_name(with_hash(&example.name, stem, calls[*left]));
        let message = format!("cannot tell which instance in state the module call {stem}{:016x} is", calls[*left]);
        let block = Suggestion::moved(example, &to);
        let help = format!("change one call at a time, or move each of its resources, as in `{block}`");
        let error = Diagnostic::error(Code("ambiguous-identity"), message);
        matcher.errors.push(error.at(&resource.span).help(help).suggest(block));
    }

    for (call, resources) in &family.calls {
        let unused = || (0..).map(|step| call.wrapping_add(step)).find(|hash| !family.stored.contains_key(hash));
        let hash = kept.get(call).copied().or_else(unused).unwrap_or(*call);
        for &index in resources {
            let name = &mut matcher.matching.addresses[index].name;
            *name = with_hash(name, stem, hash);
        }
    }
}

/// Gives the call that starts with `stem` another hash.
fn with_hash(name: &ResourceName, stem: &str, hash: u64) -> ResourceName {
    name.anonymous_calls().find(|call| call.stem == stem).map_or_else(|| name.clone(), |call| call.name_with(hash))
}
