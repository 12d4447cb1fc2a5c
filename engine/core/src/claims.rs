//! Which objects and names a stack lays claim to, so that they can be compared with those of other stacks.
//!
//! A false match would stop a good change, and development and production often differ only in their account. So two
//! claims match only where they are known to be in one place.

use std::collections::HashMap;
use std::sync::Arc;

use carina_lang::Address;
use carina_schema::{Attributes, Catalog, Data, ResourceType};

use crate::plan::{AccountRegion, Action, Change, Object, Plan, PlanValue, ReplaceOrder};
use crate::planner::location_check::was_in;
use crate::provider::Identifier;
use crate::state::{ResourceState, State};

/// One object, or one name, that a row or a change stands for.
#[derive(Clone)]
pub struct Claim {
    pub address: Address,
    /// `None` for an object that has yet to be made.
    pub identifier: Option<Identifier>,
    /// The identifier, or the name if AWS will choose that.
    pub label: String,
    ty: Arc<ResourceType>,
    keys: Vec<Key>,
    place: Place,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Identifier(String),
    /// With the values that say within what it is unique.
    Name(String, Vec<String>),
}

#[derive(Clone)]
enum Place {
    Known(AccountRegion),
    /// Carina records none, though the row's values may give it away.
    OfRow(Arc<ResourceState>),
}

/// Claims that can be searched.
#[derive(Default)]
pub struct Claims {
    all: Vec<Claim>,
    by_key: HashMap<(String, Key), Vec<usize>>,
}

impl Claims {
    /// Every object in a state, deposed ones too.
    pub fn of_state(state: &State, catalog: &Catalog) -> Self {
        let mut claims = Self::default();
        for (address, row) in &state.rows {
            let Some(ty) = catalog.get(&address.ty) else { continue };
            let place = match (&row.account, &row.region) {
                (Some(_), Some(region)) => {
                    Place::Known(AccountRegion { account: row.account.clone(), region: region.clone() })
                }
                _ => Place::OfRow(Arc::clone(row)),
            };
            let deposed = row.deposed.iter().map(|old| (&old.identifier, &old.attributes));
            for (identifier, attributes) in row.identifier.iter().map(|id| (id, &row.attributes)).chain(deposed) {
                claims.add(Claim::new(address, &ty, Some(identifier), attributes, place.clone()));
            }
        }
        claims
    }

    /// What a plan imports, and the names that it gives to new objects.
    pub fn of_plan(plan: &Plan, catalog: &Catalog) -> Self {
        let mut claims = Self::default();
        for change in plan.changes.iter().filter(|change| change.placeholder_for_loop.is_none()) {
            let Some(ty) = catalog.get(&change.address.ty) else { continue };
            let place = Place::Known(change.target.clone());
            let of = |identifier, object| Claim::new(&change.address, &ty, identifier, &scalars(object), place.clone());
            if change.imported.is_some() {
                claims.add(of(change.identifier.as_ref(), change.before.as_ref()));
            } else if takes_its_name(change) {
                claims.add(of(None, change.after.as_ref()));
            }
        }
        claims
    }

    /// The objects that a plan deletes, with or without a successor.
    pub fn destroyed_by(plan: &Plan, catalog: &Catalog) -> Self {
        let mut claims = Self::default();
        for change in plan.changes.iter().filter(|change| change.destroys() && change.identifier.is_some()) {
            let Some(ty) = catalog.get(&change.address.ty) else { continue };
            let (attributes, place) = (scalars(change.before.as_ref()), Place::Known(change.target.clone()));
            claims.add(Claim::new(&change.address, &ty, change.identifier.as_ref(), &attributes, place));
        }
        claims
    }

    pub fn iter(&self) -> impl Iterator<Item = &Claim> {
        self.all.iter()
    }

    /// The first that is to the same object or name. Two objects that both exist are one only by their identifier.
    pub fn matching(&self, claim: &Claim) -> Option<&Claim> {
        let found =
            claim.keys.iter().filter_map(|key| self.by_key.get(&(claim.ty.name.path().to_owned(), key.clone())));
        let may_be_one =
            |other: &&Claim| claim.identifier.iter().zip(&other.identifier).all(|(one, other)| one == other);
        found.flatten().map(|position| &self.all[*position]).filter(may_be_one).find(|other| claim.is_beside(other))
    }

    fn add(&mut self, claim: Option<Claim>) {
        let Some(claim) = claim else { return };
        for key in &claim.keys {
            self.by_key.entry((claim.ty.name.path().to_owned(), key.clone())).or_default().push(self.all.len());
        }
        self.all.push(claim);
    }
}

impl Claim {
    /// `None` for a new object that has no name of its own, or none that is known yet.
    fn new(
        address: &Address,
        ty: &Arc<ResourceType>,
        identifier: Option<&Identifier>,
        attributes: &Attributes,
        place: Place,
    ) -> Option<Self> {
        let expected = identifier.map(|identifier| identifier.0.clone());
        let expected = expected.or_else(|| ty.identifier_of(attributes).filter(|_| ty.unique_within().is_none()));
        let keys: Vec<_> = expected.map(Key::Identifier).into_iter().chain(name_of(ty, attributes)).collect();
        let (Key::Identifier(label) | Key::Name(label, _)) = keys.first()?.clone();
        Some(Self { address: address.clone(), identifier: identifier.cloned(), label, ty: Arc::clone(ty), keys, place })
    }

    /// Two claims can match only if they have one of these in common.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().map(|(Key::Identifier(name) | Key::Name(name, _))| name.as_str())
    }

    fn is_beside(&self, other: &Self) -> bool {
        let is_unique_anywhere =
            self.identifier.is_some() && other.identifier.is_some() && self.ty.is_identified_by_aws();
        match (&self.place, &other.place) {
            (Place::Known(one), Place::Known(other)) => {
                one.account == other.account && (one.region == other.region || self.ty.is_global())
            }
            (Place::Known(place), Place::OfRow(row)) | (Place::OfRow(row), Place::Known(place)) => {
                is_unique_anywhere || was_in(&self.ty, row, place)
            }
            (Place::OfRow(_), Place::OfRow(_)) => is_unique_anywhere,
        }
    }
}

fn takes_its_name(change: &Change) -> bool {
    match &change.action {
        Action::Replace { order: ReplaceOrder::CreateFirst { temporary_name: Some(name) }, .. } => name.renamed_back,
        Action::Create { .. } | Action::Replace { .. } => true,
        _ => false,
    }
}

/// Only where the identifier does not say it all. A name that can be changed is a mere label, and one that cannot may
/// be unique only within a parent, as a security group's is within its VPC.
fn name_of(ty: &ResourceType, attributes: &Attributes) -> Option<Key> {
    let says_more = |name: &&String| {
        (ty.is_identified_by_aws() || ty.unique_within().is_some()) && ty.create_only.has_attribute(name)
    };
    let attribute = ty.unique_name.as_ref().filter(says_more).filter(|_| !ty.names_can_repeat())?;
    let is_parent = |name: &str, value: &Data| {
        let is_arn = value.as_str().is_some_and(|text| text.starts_with("arn:"));
        ty.may_name_parent(name) || is_arn && ty.create_only.has_attribute(name)
    };
    let parents = attributes.iter().filter(|(name, value)| *name != attribute && is_parent(name, value));
    let within = parents.map(|(_, value)| value.scalar_text()).collect::<Option<_>>()?;
    Some(Key::Name(attributes.get(attribute)?.as_str()?.to_owned(), within))
}

/// A value that is not known, or not a scalar, becomes an empty list, which no key can be made of.
fn scalars(object: Option<&Object>) -> Attributes {
    let scalar = |value: &PlanValue| match value {
        PlanValue::String(text) => Data::String(text.clone()),
        PlanValue::Int(number) => Data::Int(*number),
        _ => Data::List(Vec::new()),
    };
    object.into_iter().flatten().map(|(name, value)| (name.clone(), scalar(value))).collect()
}
