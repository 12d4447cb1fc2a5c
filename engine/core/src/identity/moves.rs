//! `moved`.
//!
//! The block says what became of a row, so it is followed before anything is guessed. One with a type moves one row,
//! and one without moves all that lies within its name. Each row follows the closest block that names it, and then the
//! next, so `app.old` can become `web.old` by the stack's block and `web.new` by the module's. A block that would lose
//! an object, such as a move to a name that nothing declares, is an error.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use carina_lang::{Address, Alias, Diagnostic, Mode, Moved, Naming, ResourceName, Severity};
use carina_schema::TypeName;

use super::{Matcher, STATE_BLOCK, has_row};

/// Keeps the work for each row small.
const LONGEST_CHAIN: usize = 100;

pub(super) fn follow_moves(matcher: &mut Matcher) {
    let config = matcher.config;
    follow(matcher, &Vec::from_iter(config.moves.iter().filter(|moved| !is_in_anonymous_call(moved)).cloned()));
}

/// Such a call may have another hash in state, so its module's blocks wait until the call has been matched.
pub(super) fn follow_moves_in_anonymous_calls(matcher: &mut Matcher) {
    let config = matcher.config;
    if !config.moves.iter().any(is_in_anonymous_call) {
        return;
    }
    let mut in_state: HashMap<&str, &str> = HashMap::new();
    for (resource, address) in config.resources.iter().zip(&matcher.matching.addresses) {
        // A hash has a fixed length.
        let modules = resource.modules.iter().map(|module| module.name.as_str());
        in_state.extend(modules.filter_map(|name| Some((name, address.name.as_str().get(..name.len())?))));
    }
    let as_in_state = |moved: &Moved| {
        let module = moved.module.as_ref()?;
        let stored = ResourceName::from(*in_state.get(module.as_str())?);
        let (from, to) = (moved.from.rebased(module, &stored)?, moved.to.rebased(module, &stored)?);
        Some(Moved { from, to, ..moved.clone() })
    };
    // The blocks as they are written move each row's `declared_as`.
    let written = config.moves.iter().filter(|moved| is_in_anonymous_call(moved));
    let blocks: Vec<Moved> = written.clone().cloned().chain(written.filter_map(as_in_state)).collect();
    follow(matcher, &blocks);
}

fn is_in_anonymous_call(moved: &Moved) -> bool {
    moved.module.as_ref().is_some_and(|module| {
        moved.from.anonymous_calls().next().is_some_and(|call| call.stem.len() < module.as_str().len())
    })
}

/// A set of names that also answers for the loops and module calls around them.
#[derive(Default)]
struct Names<'a>(HashSet<(Option<&'a TypeName>, &'a str)>);

impl<'a> Names<'a> {
    fn add(&mut self, ty: &'a TypeName, name: &'a ResourceName) {
        self.0.insert((Some(ty), name.as_str()));
        self.add_owners(name);
    }

    fn add_owners(&mut self, name: &'a ResourceName) {
        self.0.extend(name.and_owners().map(|owner| (None, owner)));
    }

    fn has(&self, ty: Option<&TypeName>, name: &ResourceName) -> bool {
        self.0.contains(&(ty, name.as_str()))
    }
}

/// The blocks by what they move.
struct Routes<'a> {
    blocks: &'a [Moved],
    by_origin: HashMap<(Option<&'a TypeName>, &'a str), usize>,
    declared: Names<'a>,
    stored: Names<'a>,
}

impl Routes<'_> {
    /// Where a name ends up, and the positions of the blocks that take it there.
    fn end_of(&self, ty: Option<&TypeName>, start: &ResourceName) -> (ResourceName, Vec<usize>) {
        let (mut name, mut taken) = (start.clone(), Vec::new());
        while taken.len() < LONGEST_CHAIN {
            let keys = [(ty, name.as_str())].into_iter().chain(name.and_owners().map(|owner| (None, owner)));
            let next = keys.filter_map(|key| self.by_origin.get(&key).copied()).find_map(|position| {
                let block = &self.blocks[position];
                let applies = !taken.contains(&position) && !self.is_spent(block, &name);
                Some((position, name.rebased(&block.from, &block.to).filter(|_| applies)?))
            });
            let Some((position, moved)) = next else { break };
            taken.push(position);
            name = moved;
        }
        (name, taken)
    }

    /// After `app` has become `app[0]`, the block must move neither that nor `app[1]`.
    fn is_spent(&self, block: &Moved, name: &ResourceName) -> bool {
        let mut inner = name.and_owners().take_while(|owner| owner.len() > block.from.as_str().len());
        is_inward(block)
            && (self.stored.has(None, &block.to) || inner.any(|owner| self.declared.0.contains(&(None, owner))))
    }
}

fn is_inward(block: &Moved) -> bool {
    block.ty.is_none() && block.to.is_within(&block.from)
}

/// One row's way through the blocks.
struct Journey {
    from: Address,
    to: Address,
    declared_as: Option<ResourceName>,
    last_block: usize,
    is_carried: bool,
}

fn follow(matcher: &mut Matcher, blocks: &[Moved]) {
    if blocks.is_empty() {
        return;
    }
    let (journeys, diagnostics) = plan_journeys(matcher, blocks);
    let (errors, warnings): (Vec<_>, Vec<_>) =
        diagnostics.into_iter().partition(|found| found.severity == Severity::Error);
    matcher.errors.extend(errors);
    matcher.matching.warnings.extend(warnings);

    let mut arrivals: BTreeMap<usize, Vec<Address>> = BTreeMap::new();
    for Journey { from, to, declared_as, last_block, is_carried } in journeys {
        if matcher.matching.state.rows.contains_key(&to) {
            let error = Diagnostic::error(STATE_BLOCK, format!("state has both {from} and {to}"));
            let help = "a move would lose one of them: remove this block, or forget one with `removed` first";
            matcher.errors.push(error.at(&blocks[last_block].span).help(help));
            continue;
        }
        rename_as(matcher, &from, &to, declared_as);
        if is_carried {
            matcher.carried.insert(to.clone());
        }
        arrivals.entry(last_block).or_default().push(to);
    }
    matcher.destinations.extend(arrivals.into_iter().map(|(block, rows)| (blocks[block].clone(), rows)));
}

fn rename_as(matcher: &mut Matcher, from: &Address, to: &Address, declared_as: Option<ResourceName>) {
    matcher.rename(from, to.clone());
    if let Some(row) = matcher.matching.state.rows.get_mut(to) {
        Arc::make_mut(row).declared_as = declared_as;
    }
}

fn plan_journeys(matcher: &Matcher, blocks: &[Moved]) -> (Vec<Journey>, Vec<Diagnostic>) {
    let (config, rows) = (matcher.config, &matcher.matching.state.rows);
    let (mut declared, mut by_value, mut stored) = (Names::default(), Names::default(), Names::default());
    for (resource, address) in config.resources.iter().zip(&matcher.matching.addresses) {
        if has_row(resource) && resource.naming == Naming::Bound {
            declared.add(&address.ty, &address.name);
            resource.aliases.iter().filter_map(Alias::by_value).for_each(|name| by_value.add(&address.ty, name));
        } else if resource.mode == Mode::Managed {
            declared.add_owners(&address.name);
        }
    }
    for (address, row) in rows {
        [&address.name].into_iter().chain(&row.declared_as).for_each(|name| stored.add(&address.ty, name));
    }
    let (mut by_origin, mut diagnostics) = (HashMap::new(), Vec::new());
    for (position, block) in blocks.iter().enumerate() {
        let ty = block.ty.as_ref();
        // A loop's instance may go from its index to its value, and be the same resource throughout.
        let is_rekeyed = ty.is_some() && by_value.has(ty, &block.to);
        if declared.has(ty, &block.from) && !is_rekeyed && !is_inward(block) {
            let error = Diagnostic::error(STATE_BLOCK, format!("{} is still declared", named(ty, &block.from)));
            diagnostics.push(error.at(&block.span).help("remove its declaration, or this block"));
        } else {
            by_origin.insert((ty, block.from.as_str()), position);
        }
    }
    let routes = Routes { blocks, by_origin, declared, stored };

    let removed: HashSet<&Address> = config.removals.iter().map(|removed| &removed.from).collect();
    let (mut journeys, mut used) = (Vec::new(), HashSet::new());
    for (address, row) in rows.iter().filter(|(address, _)| !removed.contains(address)) {
        let is_whole = |taken: &[usize]| taken.iter().all(|position| blocks[*position].ty.is_none());
        let is_relative = |position: &usize| blocks[*position].ty.is_none() || blocks[*position].module.is_some();
        let own = routes.end_of(Some(&address.ty), &address.name);
        let known_as = row.declared_as.as_ref().map(|name| routes.end_of(Some(&address.ty), name));
        let (name, taken, declared_as) = match (own, known_as) {
            // Keyed by value or in an older spelling, a row's own name does not show which loop or module call it is in.
            ((_, none), Some((name, taken)))
                if none.is_empty() && taken.iter().all(is_relative) && name != address.name =>
            {
                (name, taken, None)
            }
            ((name, taken), known_as) => {
                let declared_as = known_as.map(|(name, _)| name).filter(|_| is_whole(&taken));
                (name, taken, declared_as)
            }
        };
        let Some(&last_block) = taken.last() else { continue };
        let is_carried = name != blocks[last_block].to;
        journeys.push(Journey {
            from: address.clone(),
            to: address.with_name(name),
            declared_as,
            last_block,
            is_carried,
        });
        used.extend(taken);
    }

    let mut arriving = Names::default();
    journeys.iter().for_each(|journey| arriving.add(&journey.to.ty, &journey.to.name));
    // A module's block is for those of its calls that are older than the block, so it may well find nothing.
    let mut idle: Vec<usize> = routes.by_origin.values().copied().filter(|position| !used.contains(position)).collect();
    idle.sort_unstable();
    for block in idle.into_iter().map(|position| &blocks[position]).filter(|block| block.module.is_none()) {
        let ty = block.ty.as_ref();
        let end = routes.end_of(ty, &block.to).0;
        if !routes.stored.has(ty, &block.to) && !routes.stored.has(ty, &end) && !arriving.has(ty, &end) {
            let message = format!("nothing is moved: state has no {}", named(ty, &block.from));
            let help = match ty.is_some() && routes.stored.has(None, &block.from) {
                true => "to move a whole loop or module call, leave out both types",
                false => "`carina-bot state list` gives the names",
            };
            diagnostics.push(Diagnostic::warning(STATE_BLOCK, message).at(&block.span).help(help));
        }
    }
    (journeys, diagnostics)
}

fn named(ty: Option<&TypeName>, name: &ResourceName) -> String {
    ty.map_or_else(|| name.to_string(), |ty| format!("{ty} {name}"))
}

/// Nobody moves a resource in order to delete it. A part of a loop or a module call may go while the rest moves.
pub(super) fn check_destinations(matcher: &mut Matcher) {
    for (block, rows) in &matcher.destinations {
        if rows.iter().all(|row| matcher.is_orphan(row)) {
            let to = named(block.ty.as_ref(), &block.to);
            let error = Diagnostic::error(
                STATE_BLOCK,
                format!("{to} is not declared, so what is moved there would be deleted"),
            );
            matcher.errors.push(error.at(&block.span).help("check the name. To delete it, remove this block"));
        }
    }
}

/// A row that was carried along and found no resource keeps the name that state has. A plan shows no move for it, and
/// the digests of its secrets are salted with that name.
pub(super) fn take_back_unclaimed(matcher: &mut Matcher) {
    for address in std::mem::take(&mut matcher.carried) {
        let is_vacant =
            |origin: &&Address| !matcher.matching.state.rows.contains_key(*origin) && !matcher.taken.contains(*origin);
        let origin = matcher.matching.moves.get(&address).filter(is_vacant);
        let Some(origin) = origin.filter(|_| !matcher.taken.contains(&address)).cloned() else { continue };
        let declared_as = matcher.stored.rows.get(&origin).and_then(|row| row.declared_as.clone());
        rename_as(matcher, &address, &origin, declared_as);
        if let Some(name) = matcher.matching.held.remove(&address) {
            matcher.matching.held.insert(origin.clone(), name);
        }
        if matcher.matching.forgotten.remove(&address) {
            matcher.matching.forgotten.insert(origin);
        }
    }
}
