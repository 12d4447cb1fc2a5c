//! Finds the rows of resources whose names nobody chose: those in a `for`, an `if` or a module call that
//! has no `let`. Such a name changes when a file is reordered or the `let` is added, and the values do not.

use carina_lang::{Address, Alias, Naming, Node, ResourceId};
use carina_schema::TypeName;
use hashbrown::{HashMap, HashSet};

use super::Matcher;
use super::by_value::profile_of;
use super::profile::{Feature, Profile};
use crate::plan::AccountRegion;

/// More rows than this that are all alike are left to their names, which keeps the work linear.
const MAX_TWINS: usize = 64;

/// The free rows by everything that was written in them.
#[derive(Default)]
struct Rows {
    by_values: HashMap<(TypeName, AccountRegion, Vec<Feature>), Vec<Address>>,
    /// Where a row is now, by the address that it has in `by_values`, and the reverse.
    now_at: HashMap<Address, Address>,
    first_at: HashMap<Address, Address>,
}

pub(super) fn match_generated_names(matcher: &mut Matcher) {
    let config = matcher.config;
    let addresses = matcher.matching.addresses.iter().chain(matcher.matching.state.rows.keys());
    let types: HashSet<TypeName> =
        addresses.filter(|address| address.name.has_generated_scope()).map(|address| address.ty.clone()).collect();
    let mut rows = free_rows(matcher, &types);
    // What is where it belongs is matched first, so that a newcomer just like it cannot take its row.
    for may_move in [false, true] {
        for node in &config.order {
            let &Node::Resource(ResourceId(index)) = node else { continue };
            if matcher.matched[index] || !types.contains(&config.resources[index].address.ty) {
                continue;
            }
            let twins = twins_of(matcher, index, &rows);
            if let Some(home) = twins.iter().find(|twin| is_home(matcher, index, twin)) {
                matcher.claim(index, home.clone());
            } else if let Some(from) = may_move.then(|| origin_of(matcher, index, twins)).flatten() {
                move_in(matcher, index, from, &mut rows);
            }
        }
    }
}

fn free_rows(matcher: &Matcher, types: &HashSet<TypeName>) -> Rows {
    let mut rows = Rows::default();
    let matching = &matcher.matching;
    for (address, row) in matching.state.rows.iter().filter(|(address, _)| types.contains(&address.ty)) {
        let is_placed = matching.held.contains_key(address) || matcher.is_placed(address);
        let provider = matching.routes.get(address).filter(|_| matcher.is_free(address) && !is_placed);
        if let (Some(provider), Some(schema)) = (provider, matcher.config.loader.catalog.get(&address.ty)) {
            let written = Profile::of_row(&schema, row).written;
            let key = (address.ty.clone(), matcher.context.targets[provider.0].clone(), written);
            rows.by_values.entry(key).or_default().push(address.clone());
            rows.now_at.insert(address.clone(), address.clone());
            rows.first_at.insert(address.clone(), address.clone());
        }
    }
    rows
}

/// The free rows in which exactly the same was written.
fn twins_of(matcher: &Matcher, index: usize, rows: &Rows) -> Vec<Address> {
    let resource = &matcher.config.resources[index];
    let Some(Profile { written, .. }) = profile_of(matcher, index) else { return Vec::new() };
    let key = (resource.address.ty.clone(), matcher.context.targets[resource.provider.0].clone(), written);
    let twins = rows.by_values.get(&key).filter(|twins| twins.len() <= MAX_TWINS).into_iter().flatten();
    twins.map(|first| rows.now_at[first].clone()).filter(|twin| matcher.is_free(twin)).collect()
}

fn is_home(matcher: &Matcher, index: usize, row: &Address) -> bool {
    let (resource, own) = (&matcher.config.resources[index], &matcher.matching.addresses[index].name);
    let declared = matcher.matching.state.rows[row].declared_as.as_ref().unwrap_or(&row.name);
    match resource.naming {
        Naming::Anonymous => own.scope() == row.name.scope() && own.last_segment() == declared.last_segment(),
        Naming::Bound => {
            *own == row.name
                || resource.aliases.iter().any(|(Alias::ByValue(name) | Alias::Older(name))| *name == row.name)
        }
    }
}

/// The one twin that it can have come from. Within one scope, anonymous resources are matched later.
fn origin_of(matcher: &Matcher, index: usize, mut twins: Vec<Address>) -> Option<Address> {
    let own = &matcher.matching.addresses[index].name;
    let is_anonymous = matcher.config.resources[index].naming == Naming::Anonymous;
    twins.retain(|twin| own.has_generated_scope() || twin.name.has_generated_scope());
    twins.retain(|twin| !is_anonymous || own.scope() != twin.name.scope());
    if twins.len() > 1 {
        twins.retain(|twin| twin.name.below_root() == own.below_root());
    }
    twins.pop().filter(|_| twins.is_empty())
}

/// A row that is in the way takes the place that this one leaves.
fn move_in(matcher: &mut Matcher, index: usize, from: Address, rows: &mut Rows) {
    let own = matcher.matching.addresses[index].clone();
    if matcher.matching.state.rows.contains_key(&own) {
        let Some(other) = rows.first_at.get(&own).filter(|_| matcher.is_free(&own)).cloned() else { return };
        let aside = matcher.unused(own.clone());
        matcher.rename(&own, aside.clone());
        matcher.rename(&from, own.clone());
        matcher.rename(&aside, from.clone());
        rows.now_at.insert(other.clone(), from.clone());
        let moved = rows.first_at.insert(from, other);
        rows.now_at.extend(moved.map(|moved| (moved, own.clone())));
    } else if !matcher.taken.contains(&own) {
        matcher.rename(&from, own.clone());
    } else {
        return;
    }
    matcher.claim(index, own);
}
