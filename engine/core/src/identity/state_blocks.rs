//! `moved` and `removed`.
//!
//! These blocks say what became of a row, so they are followed before anything is guessed. A block that would lose an
//! object, such as a move to a name that nothing declares, is an error.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use carina_lang::{Address, Alias, Diagnostic, Moved, Naming, Removed, ResourceName, Severity, Suggestion};
use carina_schema::TypeName;

use super::{Matcher, Matching, STATE_BLOCK, has_row};
use crate::state::ResourceState;

/// A cycle of blocks ends here too.
const LONGEST_CHAIN: usize = 100;

pub(super) fn follow_state_blocks(matcher: &mut Matcher) {
    let config = matcher.config;
    if config.moves.is_empty() && config.removals.is_empty() {
        return;
    }
    let bound = || config.resources.iter().filter(|resource| has_row(resource) && resource.naming == Naming::Bound);
    let declared: HashSet<&Address> = bound().map(|resource| &resource.address).collect();
    let by_value: HashSet<&ResourceName> =
        bound().flat_map(|resource| &resource.aliases).filter_map(Alias::by_value).collect();
    let still_declared = |from: &Address| {
        Diagnostic::error(STATE_BLOCK, format!("{from} is still declared"))
            .help("remove its declaration, or this block")
    };
    let declared_as = |(address, row): (&Address, &Arc<ResourceState>)| {
        Some((Address { ty: address.ty.clone(), name: row.declared_as.clone()? }, address.clone()))
    };
    let known_as: HashMap<Address, Address> = matcher.matching.state.rows.iter().filter_map(declared_as).collect();
    let from_there: HashMap<&Address, &Moved> = config.moves.iter().map(|moved| (&moved.from, moved)).collect();
    for moved in &config.moves {
        let chain = std::iter::successors(Some(moved), |moved| from_there.get(&moved.to).copied());
        let last = chain.take(LONGEST_CHAIN).last().unwrap_or(moved);
        let is_there = |address: &Address| matcher.matching.state.rows.contains_key(address);
        match (is_there(&moved.from), is_there(&last.to) || known_as.get(&last.to).is_some_and(is_there)) {
            // A loop's instance may go from its index to its value, and be the same resource throughout.
            _ if declared.contains(&moved.from) && !by_value.contains(&moved.to.name) => {
                matcher.errors.push(still_declared(&moved.from).at(&moved.span));
            }
            (true, true) => matcher.errors.push(
                Diagnostic::error(STATE_BLOCK, format!("state has both {} and {}", moved.from, last.to))
                    .at(&moved.span)
                    .help("a move would lose one of them: remove this block, or forget one with `removed` first"),
            ),
            (true, false) => {
                matcher.rename(&moved.from, last.to.clone());
                matcher.destinations.push(last);
            }
            (false, true) => {}
            (false, false) => matcher.matching.warnings.push(
                Diagnostic::warning(STATE_BLOCK, format!("nothing is moved: state has no {}", moved.from))
                    .at(&moved.span)
                    .help("`carina-bot state list` gives the names"),
            ),
        }
    }
    for removed in &config.removals {
        let mut addresses = [&removed.from].into_iter().chain(known_as.get(&removed.from));
        match addresses.find(|address| matcher.matching.state.rows.contains_key(*address)) {
            _ if declared.contains(&removed.from) => {
                matcher.errors.push(still_declared(&removed.from).at(&removed.span))
            }
            Some(address) => {
                matcher.matching.forgotten.insert(address.clone());
            }
            None => matcher.idle_removals.push(removed),
        }
    }
}

/// Nobody moves a resource in order to delete it.
pub(super) fn check_destinations(matcher: &mut Matcher) {
    for Moved { to, span, .. } in &matcher.destinations {
        if matcher.matching.orphans.binary_search(to).is_ok() {
            let error = Diagnostic::error(
                STATE_BLOCK,
                format!("{to} is not declared, so what is moved there would be deleted"),
            );
            matcher.errors.push(error.at(span).help("check the name. To delete it, remove this block"));
        }
    }
}

/// A `removed` block that names no row is usually done with. But if it was meant for an orphan, that
/// is deleted when it was to be kept.
pub(super) fn check_idle_removals(matcher: &mut Matcher) {
    let Matching { state, orphans, warnings, .. } = &mut matcher.matching;
    let mut by_type: HashMap<&TypeName, Vec<&Address>> = HashMap::new();
    orphans.iter().for_each(|orphan| by_type.entry(&orphan.ty).or_default().push(orphan));
    for Removed { from, span } in &matcher.idle_removals {
        let Some(orphans) = by_type.get(&from.ty) else { continue };
        let is_meant = |orphan: &&&Address| {
            orphan.name.is_instance_of(from.name.as_str())
                || state.rows[**orphan].identifier.as_ref().is_some_and(|identifier| identifier.0 == from.name.as_str())
        };
        let meant = orphans.iter().find(is_meant);
        let orphan = meant.unwrap_or(&orphans[0]);
        let message = format!("state has no {from}, so this block keeps nothing, and {orphan} would be deleted");
        let block = Suggestion::removed(orphan);
        let help = format!("to keep that, write `{block}`. If not, delete this block");
        let error = Diagnostic::error(STATE_BLOCK, message).at(span).help(help).suggest(block);
        match meant {
            Some(_) => matcher.errors.push(error),
            None => warnings.push(Diagnostic { severity: Severity::Warning, ..error }),
        }
    }
}
