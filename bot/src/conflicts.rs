//! What goes wrong between stacks although each one's plan is sound.
//!
//! One object has one owner among a repository's stacks, and nothing is deleted while another stack needs it. Nothing
//! here does I/O: the review, the gate and `plan -r` each bring the states and plans that they have.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use carina_core::backend::StateLocation;
use carina_core::claims::{Claim, Claims};
use carina_core::plan::{Action, Change, Plan, PutOff, Tie, Use};
use carina_core::provider::Identifier;
use carina_lang::{Address, Location, Reason, Step};
use carina_schema::Catalog;

use crate::repo::StackPath;

/// What one stack has against `other`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Conflict {
    /// `object` is an identifier or a name. `ours` and `theirs` are the resources that stand for it, or use it.
    Object { clash: Clash, object: String, ours: Address, other: StackPath, theirs: Address },
    /// This stack reads an export that is never saved.
    SecretExport { name: String, other: StackPath },
}

/// Where both stacks see one conflict, the earlier variant says it better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clash {
    ImportsDestroyed,
    /// The other stack has it and keeps it, or imports it too.
    ImportsManaged,
    /// The other stack gives the name up in the same change, which nothing orders.
    NamePasses,
    NameTaken,
    DestroysClaimed,
    /// Both states have it already.
    ManagedTwice,
    /// It has to be deleted before the successor exists to which the other stack could move.
    NoOrder,
    /// The other stack's plan does not let go of it.
    StillUsed,
}

/// One stack, as the others see it.
#[derive(Clone, Copy)]
pub struct Party<'a> {
    pub path: &'a StackPath,
    pub location: &'a StateLocation,
    /// What its state has.
    pub held: &'a Claims,
    /// With none, it is taken to keep all that it has.
    pub plan: Option<&'a Plan>,
}

/// What a stack's plan does with an object that it has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Kept,
    Destroyed,
    Forgotten,
}

/// The stacks of a repository, by what they claim.
pub struct Parties<'a> {
    all: Vec<Claimant<'a>>,
    by_name: HashMap<String, BTreeSet<usize>>,
}

struct Claimant<'a> {
    party: Party<'a>,
    /// What its plan imports or names anew.
    wanted: Claims,
    fates: HashMap<(&'a str, &'a Identifier), Fate>,
}

impl<'a> Parties<'a> {
    pub fn new(parties: impl IntoIterator<Item = Party<'a>>, catalog: &Catalog) -> Self {
        let all: Vec<_> = parties.into_iter().map(|party| Claimant::new(party, catalog)).collect();
        let mut by_name: HashMap<_, BTreeSet<_>> = HashMap::new();
        for (position, one) in all.iter().enumerate() {
            for name in one.party.held.iter().chain(one.wanted.iter()).flat_map(Claim::names) {
                by_name.entry(name.to_owned()).or_default().insert(position);
            }
        }
        Self { all, by_name }
    }

    /// Over the objects and names that one stack has or wants, and another does too.
    pub fn claimed_twice(&self, path: &StackPath) -> Vec<Conflict> {
        let Some(own) = self.find(path) else { return Vec::new() };
        let mut found = Vec::new();
        let claims = own.wanted.iter().map(|claim| (claim, None));
        for (claim, fate) in claims.chain(own.party.held.iter().map(|claim| (claim, Some(own.fate(claim))))) {
            let others: BTreeSet<_> = claim.names().filter_map(|name| self.by_name.get(name)).flatten().collect();
            for other in others.into_iter().map(|position| &self.all[*position]) {
                let clash = fate.map_or_else(|| other.against_wanted(claim), |fate| other.against_held(claim, fate));
                if let Some((clash, theirs)) = clash.filter(|_| other.party.location != own.party.location) {
                    let object = if theirs.identifier.is_some() { &theirs.label } else { &claim.label };
                    found.push(other.conflict(clash, object, &claim.address, &theirs.address));
                }
            }
        }
        found
    }

    /// Over the deletes that one stack's plan puts off, and that would wait for ever. `goes_first` says which stacks are
    /// done before it begins.
    pub fn never_freed(&self, path: &StackPath, goes_first: impl Fn(&StackPath) -> bool) -> Vec<Conflict> {
        let mut found = Vec::new();
        for put_off in self.find(path).iter().flat_map(|own| own.party.plan).flat_map(|plan| &plan.put_off) {
            let mut named = BTreeSet::new();
            for one in put_off.uses.iter().filter(|one| one.tie > Tie::Mentions) {
                let Some(user) = self.all.iter().find(|user| *user.party.location == one.state) else { continue };
                let lets_go = user.party.plan.is_some_and(|plan| lets_go(plan, one));
                let clash = match put_off.blocks {
                    Some(_) if !(lets_go && goes_first(user.party.path)) => Clash::NoOrder,
                    _ if !lets_go => Clash::StillUsed,
                    _ => continue,
                };
                if named.insert(&one.state) {
                    found.push(Conflict::over_use(clash, put_off, user.party.path, one));
                }
            }
        }
        found
    }

    /// `upstreams` are the stacks that it reads, by binding.
    pub fn secret_reads(&self, path: &StackPath, upstreams: &BTreeMap<String, StackPath>) -> Vec<Conflict> {
        let mut found = Vec::new();
        for (binding, export) in self.find(path).iter().flat_map(|own| own.party.plan).flat_map(awaited_exports) {
            let Some(Party { path: other, plan: Some(plan), .. }) =
                upstreams.get(binding).and_then(|path| self.find(path)).map(|upstream| upstream.party)
            else {
                continue;
            };
            let secrets = plan.secret_exports.iter().filter(|name| export.is_none_or(|export| export == *name));
            found.extend(secrets.map(|name| Conflict::SecretExport { name: name.clone(), other: other.clone() }));
        }
        found
    }

    fn find(&self, path: &StackPath) -> Option<&Claimant<'a>> {
        self.all.iter().find(|one| one.party.path == path)
    }
}

impl<'a> Claimant<'a> {
    fn new(party: Party<'a>, catalog: &Catalog) -> Self {
        let fate = |change: &'a Change| {
            let fate = match change.action {
                Action::Forget => Fate::Forgotten,
                _ if change.retained => Fate::Forgotten,
                _ if change.destroys() => Fate::Destroyed,
                _ => return None,
            };
            Some(((change.address.ty.path(), change.identifier.as_ref()?), fate))
        };
        let fates = party.plan.iter().flat_map(|plan| &plan.changes).filter_map(fate).collect();
        Self { party, wanted: party.plan.map(|plan| Claims::of_plan(plan, catalog)).unwrap_or_default(), fates }
    }

    fn fate(&self, claim: &Claim) -> Fate {
        let found = claim.identifier.as_ref().and_then(|id| self.fates.get(&(claim.address.ty.path(), id)).copied());
        found.unwrap_or(Fate::Kept)
    }

    /// What speaks against another stack's importing an object, or giving a new one a name.
    fn against_wanted(&self, claim: &Claim) -> Option<(Clash, &Claim)> {
        let held = self.party.held.matching(claim).map(|theirs| (self.fate(theirs), theirs));
        Some(match (claim.identifier.is_some(), held, self.wanted.matching(claim)) {
            (true, Some((Fate::Destroyed, theirs)), _) => (Clash::ImportsDestroyed, theirs),
            (true, Some((Fate::Kept, theirs)), _) | (true, _, Some(theirs)) => (Clash::ImportsManaged, theirs),
            (false, Some((Fate::Kept, theirs)), _) | (false, _, Some(theirs)) => (Clash::NameTaken, theirs),
            (false, Some((Fate::Destroyed | Fate::Forgotten, theirs)), None) => (Clash::NamePasses, theirs),
            (true, Some((Fate::Forgotten, _)), None) | (_, None, None) => return None,
        })
    }

    /// What speaks against the `fate` that another stack has for an object in its state.
    fn against_held(&self, claim: &Claim, fate: Fate) -> Option<(Clash, &Claim)> {
        let kept = self.party.held.matching(claim).filter(|theirs| self.fate(theirs) == Fate::Kept);
        let imported = || self.wanted.matching(claim).filter(|theirs| theirs.identifier.is_some());
        match fate {
            Fate::Kept => Some((Clash::ManagedTwice, kept?)),
            Fate::Destroyed => Some((Clash::DestroysClaimed, kept.or_else(imported)?)),
            Fate::Forgotten => None,
        }
    }

    fn conflict(&self, clash: Clash, object: &str, ours: &Address, theirs: &Address) -> Conflict {
        let (object, other) = (object.to_owned(), self.party.path.clone());
        Conflict::Object { clash, object, ours: ours.clone(), other, theirs: theirs.clone() }
    }
}

impl Conflict {
    pub fn over_use(clash: Clash, put_off: &PutOff, user: &StackPath, by: &Use) -> Self {
        let (object, ours) = (put_off.identifier.0.clone(), put_off.address.clone());
        Self::Object { clash, object, ours, other: user.clone(), theirs: by.address.clone() }
    }

    pub fn other(&self) -> &StackPath {
        let (Self::Object { other, .. } | Self::SecretExport { other, .. }) = self;
        other
    }

    pub fn clash(&self) -> Option<Clash> {
        if let Self::Object { clash, .. } = self { Some(*clash) } else { None }
    }

    /// Whether this, which `stack` has, is what `theirs` says from the side of `their_stack`.
    pub fn mirrors(&self, stack: &StackPath, theirs: &Self, their_stack: &StackPath) -> bool {
        let (Self::Object { clash, object, other, .. }, Self::Object { object: same, other: back, .. }) =
            (self, theirs)
        else {
            return false;
        };
        *clash < Clash::NoOrder && object == same && other == their_stack && back == stack
    }

    /// The line in the stack's own files, if `plan` has one.
    pub fn location<'a>(&self, plan: &'a Plan) -> Option<&'a Location> {
        let is_concerned = |change: &&Change| match self {
            Self::Object { ours, .. } => change.address == *ours,
            Self::SecretExport { name, .. } => {
                let mut reasons = change.unknowns().into_iter().flat_map(|(_, unknown)| unknown.reasons());
                reasons.any(|reason| awaited_export(reason).is_some_and(|(_, export)| export == Some(name)))
            }
        };
        plan.changes.iter().filter(is_concerned).find_map(|change| change.location.as_ref())
    }
}

/// The exports that a plan reads and does not know, each as its binding and its name. With no name, all are read.
pub fn awaited_exports(plan: &Plan) -> BTreeSet<(&str, Option<&str>)> {
    let in_exports = plan.exports.values().flat_map(|export| &export.after).flat_map(|after| after.unknowns());
    let unknowns = plan.changes.iter().flat_map(Change::unknowns).chain(in_exports).map(|(_, unknown)| unknown);
    let unknowns = unknowns.chain(plan.loops.iter().map(|pending| &pending.unknown));
    unknowns.flat_map(|unknown| unknown.reasons()).filter_map(awaited_export).collect()
}

fn awaited_export(reason: &Reason) -> Option<(&str, Option<&str>)> {
    let Reason::UpstreamRef { binding, reference } = reason else { return None };
    let mut words = reference.strip_prefix(binding)?.split(['.', '[', ']', '\'', '"']);
    Some((binding, words.find(|word| !word.is_empty())))
}

/// Whether a plan ends one use. An instance of a loop whose size is not known yet is given the benefit of the doubt.
fn lets_go(plan: &Plan, one: &Use) -> bool {
    let is_user = |change: &&Change| {
        change.address.ty == one.address.ty
            && *change.moved_from.as_ref().unwrap_or(&change.address.name) == one.address.name
    };
    let ends_it = |change: &Change| {
        let mut attributes = change.diffs.iter().filter_map(|diff| diff.path.0.first());
        change.destroys()
            || matches!(change.action, Action::Create { .. })
            || attributes.any(|step| matches!(step, Step::Key(name) if *name == one.attribute))
    };
    plan.changes.iter().filter(is_user).any(ends_it)
        || plan.loops.iter().any(|pending| pending.existing.contains(&one.address))
}
