//! Decides which row in state belongs to which resource in the configuration.
//!
//! A resource with a `let` is found by its name. One without has a name made from its values, so an edit renames it,
//! and by name alone it would be deleted and made again. Such resources are matched by what is written in them.

mod assignment;
mod by_value;
mod generated;
mod modules;
mod moves;
mod profile;
mod removals;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use carina_lang::{
    Address, Alias, Code, Config, Diagnostic, Diagnostics, LoopIndex, Mode, Moved, Naming, ProviderId, Removed,
    Resource, ResourceName,
};
use hashbrown::{HashMap, HashSet};

use self::by_value::match_values;
use self::generated::match_generated_names;
use self::modules::match_module_instances;
use self::moves::{check_destinations, follow_moves, follow_moves_in_anonymous_calls, take_back_unclaimed};
use self::removals::{check_idle_removals, follow_removals};
use crate::backend::StateLocation;
use crate::context::PlanContext;
use crate::state::{ResourceState, State};

const STATE_BLOCK: Code = Code("state-block");

#[derive(Clone)]
pub(crate) struct Matching {
    /// With every move made.
    pub state: State,
    /// What state calls each resource, by its position in the configuration.
    pub addresses: Vec<Address>,
    /// From the new address to the old.
    pub moves: BTreeMap<Address, Address>,
    pub forgotten: BTreeSet<Address>,
    /// Rows that may belong to a loop whose size is not known yet, each with the name that the files give it.
    pub held: BTreeMap<Address, ResourceName>,
    /// Rows that nothing declares, other than the bucket that holds the state.
    pub orphans: Vec<Address>,
    /// The provider through which each row that is not forgotten is reached.
    pub routes: HashMap<Address, ProviderId>,
    pub warnings: Vec<Diagnostic>,
}

impl Matching {
    /// The rows that may belong to each loop, by its position in the configuration.
    pub fn held_by_loop(&self, config: &Config) -> Vec<Vec<Address>> {
        let (loops, mut held) = (loops_of(config), vec![Vec::new(); config.loops.len()]);
        for (address, declared) in &self.held {
            loops.around(declared).for_each(|position| held[*position].push(address.clone()));
        }
        held
    }
}

/// The positions of the loops of unknown size.
pub(crate) fn loops_of(config: &Config) -> LoopIndex<'_, usize> {
    config.loops.iter().map(|pending| pending.name.as_str()).zip(0..).collect()
}

pub(crate) fn match_rows(config: &Config, state: &State, context: &PlanContext) -> Result<Matching, Diagnostics> {
    let mut matcher = Matcher {
        config,
        context,
        stored: state,
        matching: Matching {
            state: state.clone(),
            addresses: config.resources.iter().map(|resource| resource.address.clone()).collect(),
            moves: BTreeMap::new(),
            forgotten: BTreeSet::new(),
            held: BTreeMap::new(),
            orphans: Vec::new(),
            routes: HashMap::with_capacity(state.rows.len()),
            warnings: Vec::new(),
        },
        taken: HashSet::with_capacity(config.resources.len()),
        matched: config.resources.iter().map(|resource| !has_row(resource)).collect(),
        idle_removals: Vec::new(),
        destinations: Vec::new(),
        carried: BTreeSet::new(),
        errors: Vec::new(),
    };
    follow_moves(&mut matcher);
    follow_removals(&mut matcher);
    matcher.route_rows();
    matcher.stop_at_errors()?;
    match_module_instances(&mut matcher);
    follow_moves_in_anonymous_calls(&mut matcher);
    matcher.hold_rows();
    matcher.match_chosen_names();
    match_generated_names(&mut matcher);
    matcher.match_names(|_| true);
    match_values(&mut matcher);
    matcher.stop_at_errors()?;
    check_destinations(&mut matcher);
    take_back_unclaimed(&mut matcher);
    matcher.finish();
    check_idle_removals(&mut matcher);
    matcher.stop_at_errors()?;
    Ok(matcher.matching)
}

/// Data sources and the stand-ins for loops have none.
pub(crate) fn has_row(resource: &Resource) -> bool {
    resource.mode == Mode::Managed && resource.placeholder_for_loop.is_none()
}

pub(crate) fn holds_state(address: &Address, row: &ResourceState, location: &StateLocation) -> bool {
    let StateLocation::S3 { bucket, .. } = location else { return false };
    address.ty.can_hold_state() && row.identifier.as_ref().is_some_and(|identifier| identifier.0 == *bucket)
}

struct Matcher<'a> {
    config: &'a Config,
    context: &'a PlanContext,
    /// Before any move.
    stored: &'a State,
    matching: Matching,
    /// Rows that belong to a resource.
    taken: HashSet<Address>,
    /// By resource: nothing more is looked for.
    matched: Vec<bool>,
    idle_removals: Vec<&'a Removed>,
    /// The `moved` blocks whose `to` has just been given rows, with those rows.
    destinations: Vec<(Moved, Vec<Address>)>,
    /// Rows that have only moved along with their loop or module call. Within that, they are matched as if they had not.
    carried: BTreeSet<Address>,
    errors: Vec<Diagnostic>,
}

impl Matcher<'_> {
    fn route_rows(&mut self) {
        let Matching { state, forgotten, routes, .. } = &mut self.matching;
        for (address, row) in state.rows.iter().filter(|(address, _)| !forgotten.contains(*address)) {
            match self.context.route(self.config, address, row) {
                Ok(provider) => {
                    routes.insert(address.clone(), provider);
                }
                Err(_) if holds_state(address, row, &self.context.location) => {}
                Err(error) => self.errors.push(error),
            }
        }
    }

    fn hold_rows(&mut self) {
        let Matching { state, forgotten, held, .. } = &mut self.matching;
        let loops = loops_of(self.config);
        for (address, row) in state.rows.iter().filter(|(address, _)| !forgotten.contains(*address)) {
            let name = row.declared_as.as_ref().unwrap_or(&address.name);
            if loops.around(name).next().is_some() {
                held.insert(address.clone(), name.clone());
            }
        }
    }

    /// Whether a move has put this very row where it is.
    fn is_placed(&self, address: &Address) -> bool {
        self.matching.moves.contains_key(address) && !self.carried.contains(address)
    }

    fn is_orphan(&self, address: &Address) -> bool {
        self.is_free(address) && !self.matching.held.contains_key(address)
    }

    /// What a block is about to import, or has just moved into place, is not looked for elsewhere.
    fn match_chosen_names(&mut self) {
        let config = self.config;
        let imported = config.imports.iter().map(|import| import.to.clone());
        let moved = self.matching.moves.keys().filter(|address| self.is_placed(address));
        let placed: HashSet<Address> = imported.chain(moved.cloned()).collect();
        self.match_names(|address| !address.name.has_generated_scope() || placed.contains(address));
        for (index, resource) in config.resources.iter().enumerate() {
            if !self.matched[index] && placed.contains(&resource.address) {
                self.claim(index, resource.address.clone());
            }
        }
    }

    /// A name keyed by value wins over the index, and an older spelling comes last.
    fn match_names(&mut self, is_included: impl Fn(&Address) -> bool) {
        for round in 0..3 {
            for (index, resource) in self.config.resources.iter().enumerate() {
                if self.matched[index] || resource.naming == Naming::Anonymous || !is_included(&resource.address) {
                    continue;
                }
                let own = &self.matching.addresses[index];
                let aliases = resource.aliases.iter().filter_map(|alias| match (round, alias) {
                    (0, Alias::ByValue(name)) | (2, Alias::Older(name)) => Some(name),
                    _ => None,
                });
                let mut names = aliases.chain((round == 1).then_some(&own.name));
                let found = names.find_map(|name| {
                    Some(Address { ty: own.ty.clone(), name: name.clone() }).filter(|a| self.is_free(a))
                });
                if let Some(address) = found {
                    self.claim(index, address);
                }
            }
        }
    }

    fn is_free(&self, address: &Address) -> bool {
        !self.taken.contains(address)
            && self.matching.state.rows.contains_key(address)
            && !self.matching.forgotten.contains(address)
    }

    fn claim(&mut self, resource: usize, address: Address) {
        self.matched[resource] = true;
        self.taken.insert(address.clone());
        self.matching.addresses[resource] = address;
    }

    /// `wanted`, or the next name like it if a row has that one.
    fn unused(&self, mut wanted: Address) -> Address {
        while self.matching.state.rows.contains_key(&wanted) || self.taken.contains(&wanted) {
            wanted.name = wanted.name.next();
        }
        wanted
    }

    fn rename(&mut self, from: &Address, to: Address) {
        let Matching { state, moves, routes, .. } = &mut self.matching;
        let Some(mut row) = state.rows.remove(from) else { return };
        Arc::make_mut(&mut row).declared_as = None;
        state.rows.insert(to.clone(), row);
        if let Some(provider) = routes.remove(from) {
            routes.insert(to.clone(), provider);
        }
        self.carried.remove(from);
        let origin = moves.remove(from).unwrap_or_else(|| from.clone());
        if to != origin {
            moves.insert(to, origin);
        }
    }

    fn stop_at_errors(&mut self) -> Result<(), Diagnostics> {
        if self.errors.is_empty() { Ok(()) } else { Err(Diagnostics(std::mem::take(&mut self.errors))) }
    }

    /// After `logs[0]` has been moved to `logs.a`, the block would also move a new `logs[0]`. So that goes by its value too.
    fn name_out_of_the_way<'r>(&self, resource: &'r Resource) -> Option<&'r ResourceName> {
        let (by_value, name) = (resource.aliases.iter().find_map(Alias::by_value)?, &resource.address.name);
        let would_move = |block: &Moved| {
            block.ty.as_ref().is_none_or(|ty| *ty == resource.address.ty)
                && name.rebased(&block.from, &block.to).is_some()
                && by_value.rebased(&block.from, &block.to).is_none()
        };
        self.config.moves.iter().any(would_move).then_some(by_value)
    }

    fn finish(&mut self) {
        for (index, resource) in self.config.resources.iter().enumerate() {
            if !self.matched[index] && resource.naming == Naming::Anonymous {
                let address = self.unused(self.matching.addresses[index].clone());
                self.claim(index, address);
            } else if let Some(name) = self.name_out_of_the_way(resource).filter(|_| !self.matched[index]) {
                self.claim(index, resource.address.with_name(name.clone()));
            }
        }
        self.rename_dependencies();
        let rows = self.matching.state.rows.iter();
        let (kept, orphans): (Vec<_>, Vec<_>) = rows
            .filter(|(address, _)| self.is_orphan(address))
            .partition(|(address, row)| holds_state(address, row, &self.context.location));
        for (address, _) in kept {
            let message = format!("{address} is no longer declared, and is kept because it holds this state");
            self.matching.warnings.push(Diagnostic::warning(STATE_BLOCK, message).help("a `removed` block forgets it"));
        }
        self.matching.orphans = orphans.into_iter().map(|(address, _)| address.clone()).collect();
    }

    /// Deletes are ordered by these names, so they must follow a move.
    fn rename_dependencies(&mut self) {
        let Matching { state, moves, .. } = &mut self.matching;
        let renamed: HashMap<&ResourceName, &ResourceName> =
            moves.iter().map(|(to, from)| (&from.name, &to.name)).collect();
        let mentions = |names: &[ResourceName]| names.iter().any(|name| renamed.contains_key(name));
        for (address, row) in &mut state.rows {
            if moves.contains_key(address) && row.binding.is_some() {
                Arc::make_mut(row).binding = Some(address.name.to_string().into());
            }
            if mentions(&row.dependency_bindings) || row.deposed.iter().any(|old| mentions(&old.dependency_bindings)) {
                let row = Arc::make_mut(row);
                let deposed = row.deposed.iter_mut().flat_map(|old| &mut old.dependency_bindings);
                for name in deposed.chain(&mut row.dependency_bindings) {
                    *name = renamed.get(name).map_or_else(|| name.clone(), |new| (*new).clone());
                }
            }
        }
    }
}
