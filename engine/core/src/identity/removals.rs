//! `removed`. The block says what became of a row, so it is followed before anything is guessed.

use carina_lang::{Address, Diagnostic, Naming, Removed, Severity, Suggestion};
use carina_schema::TypeName;
use hashbrown::{HashMap, HashSet};

use super::{Matcher, Matching, STATE_BLOCK, has_row};

pub(super) fn follow_removals(matcher: &mut Matcher) {
    let config = matcher.config;
    if config.removals.is_empty() {
        return;
    }
    let bound = config.resources.iter().filter(|resource| has_row(resource) && resource.naming == Naming::Bound);
    let declared: HashSet<&Address> = bound.map(|resource| &resource.address).collect();
    let Matching { state, forgotten, .. } = &mut matcher.matching;
    let known_as: HashMap<Address, &Address> = (state.rows.iter())
        .filter_map(|(address, row)| Some((address.with_name(row.declared_as.clone()?), address)))
        .collect();
    for removed in &config.removals {
        let mut addresses = [&removed.from].into_iter().chain(known_as.get(&removed.from).copied());
        match addresses.find(|address| state.rows.contains_key(*address)) {
            _ if declared.contains(&removed.from) => matcher.errors.push(
                Diagnostic::error(STATE_BLOCK, format!("{} is still declared", removed.from))
                    .at(&removed.span)
                    .help("remove its declaration, or this block"),
            ),
            Some(address) => {
                forgotten.insert(address.clone());
            }
            None => matcher.idle_removals.push(removed),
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
