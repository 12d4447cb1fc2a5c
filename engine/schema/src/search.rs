//! Finding an object of an `awscc` type by its attributes.
//!
//! What is written must be in the object, as AWS reads it back. A map or a struct may have more entries. A list has the
//! same elements in any order, and more only where AWS adds its own.

use serde_json::Value as Json;

use crate::{Additions, Attributes, Data, Field, ProviderKind, ReadBack, ResourceType, Shape};

/// The attributes that a `read` gives, as a test of objects.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    ty: &'a ResourceType,
    wanted: &'a Attributes,
}

/// Why the attributes that a `read` gives are not enough to find an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SearchObstacle {
    NotListable,
    /// See [`ResourceType::list_inputs`].
    ListInputsMissing,
    /// Nothing is given, although its objects have names.
    NothingGiven,
}

impl<'a> Search<'a> {
    pub fn new(ty: &'a ResourceType, wanted: &'a Attributes) -> Search<'a> {
        Search { ty, wanted }
    }

    /// Whether a `read` of the type takes any attribute, and not only those in [`ResourceType::read`].
    pub fn is_offered_for(ty: &ResourceType) -> bool {
        ty.name.provider() == ProviderKind::Awscc
    }

    /// Whether a `read` with these attributes has to list, because it lacks a part of the identifier.
    pub fn lists(ty: &ResourceType, is_given: impl Fn(&str) -> bool) -> bool {
        Search::is_offered_for(ty) && !ty.identifier_inputs().iter().all(|name| is_given(name))
    }

    pub fn obstacle(ty: &ResourceType, is_given: impl Fn(&str) -> bool) -> Option<SearchObstacle> {
        if !Search::lists(ty, &is_given) {
            None
        } else if ty.handlers.list.is_none() {
            Some(SearchObstacle::NotListable)
        } else if !ty.list_inputs.are_met(&is_given) {
            Some(SearchObstacle::ListInputsMissing)
        } else {
            let is_empty = !ty.root().fields.iter().any(|field| is_given(&field.name));
            (is_empty && !ty.is_identified_by_aws()).then_some(SearchObstacle::NothingGiven)
        }
    }

    /// The `ResourceModel` of the listing, if it takes any of what is given.
    pub fn list_model(self) -> Option<Json> {
        let inputs = &self.ty.list_inputs;
        let chosen = inputs.needs.iter().find(|group| group.iter().all(|name| self.wanted.contains_key(name)));
        // Some handlers refuse two alternatives at once.
        let is_sent = |name: &String| {
            chosen.is_some_and(|group| group.contains(name)) || !inputs.needs.iter().flatten().any(|need| need == name)
        };
        let property = |name: &String| {
            let field = self.ty.attribute(name)?;
            Some((field.cloud_name.clone(), self.ty.to_cloud(&field.shape, self.wanted.get(name)?)))
        };
        let model: serde_json::Map<_, _> =
            inputs.takes.iter().filter(|name| is_sent(name)).filter_map(property).collect();
        (!model.is_empty()).then_some(Json::Object(model))
    }

    pub fn matches(self, object: &Attributes) -> bool {
        self.differences(object).next().is_none()
    }

    /// The given attributes that `object` does not have so.
    pub fn differences(self, object: &Attributes) -> impl Iterator<Item = &'a str> {
        // AWS takes several spellings of an identifier, and has found the object by this one.
        let is_found = !Search::lists(self.ty, |name| self.wanted.contains_key(name));
        let differs = move |(name, wanted): &(&String, &Data)| {
            !(is_found && self.ty.identifier_inputs().contains(name) || self.has_attribute(name, wanted, object))
        };
        self.wanted.iter().filter(differs).map(|(name, _)| name.as_str())
    }

    /// Whether what a listing says of an object shows that it need not be read. Listings leave things out and give
    /// blanks, so only a text that is there counts.
    pub fn rules_out(self, listed: &Attributes) -> bool {
        let is_told = |name: &str| listed.get(name).and_then(Data::as_str).is_some_and(|text| !text.is_empty());
        self.differences(listed).any(is_told)
    }

    fn has_attribute(self, name: &str, wanted: &Data, object: &Attributes) -> bool {
        let Some(field) = self.ty.attribute(name) else { return false };
        if !self.ty.list_inputs.includes(name) {
            return self.has_field(field, wanted, object);
        }
        // The listing was narrowed by it. A read may leave the parent out, or give its ARN for its name.
        let names_it = |read: &Data| {
            wanted.as_str().zip(read.as_str()).is_some_and(|(wanted, read)| ReadBack::NameOrArn.same(wanted, read))
        };
        object.get(name).is_none_or(|read| names_it(read) || self.has(&field.shape, wanted, read))
    }

    fn has_field(self, field: &Field, wanted: &Data, holder: &Attributes) -> bool {
        let read = holder.get(&field.name).or_else(|| holder.get(field.read_as.as_ref()?));
        match read.or_else(|| field.default_beside(holder)) {
            Some(read) => self.has(&field.shape, wanted, read),
            // A read says these by leaving the value out.
            None => wanted.is_empty() || *wanted == Data::Bool(false),
        }
    }

    fn has(self, shape: &Shape, wanted: &Data, read: &Data) -> bool {
        match (shape, wanted, read) {
            _ if wanted == read => true,
            (Shape::Union(members), ..) => members.iter().any(|member| self.has(member, wanted, read)),
            (Shape::Document(_), ..) => self.ty.same(shape, wanted, read),
            (Shape::OneOrMany(element), ..) => {
                let [wanted, read] = [wanted, read].map(|data| data.as_list().unwrap_or(std::slice::from_ref(data)));
                wanted.len() == read.len() && self.has_each(element, wanted, read)
            }
            (Shape::Struct(id), Data::Map(wanted), Data::Map(read)) => wanted.iter().all(|(name, wanted)| {
                self.ty.structure(*id).field(name).is_some_and(|field| self.has_field(field, wanted, read))
            }),
            (_, Data::Map(wanted), Data::Map(read)) => wanted.iter().all(|(key, wanted)| {
                let shape = self.ty.shape_of_entry(shape, key).unwrap_or(&Shape::Json);
                read.get(key).is_some_and(|read| self.has(shape, wanted, read))
            }),
            (Shape::List(list), Data::List(wanted), Data::List(read)) => {
                (wanted.len() == read.len() || list.additions != Additions::None)
                    && self.has_each(&list.element, wanted, read)
            }
            (_, Data::List(wanted), Data::List(read)) => {
                wanted.len() == read.len() && self.has_each(&Shape::Json, wanted, read)
            }
            (Shape::Enum(values), Data::String(wanted), Data::String(read)) => {
                values.api_value(wanted).eq_ignore_ascii_case(&values.api_value(read))
            }
            (Shape::String(rules), Data::String(wanted), Data::String(read)) => rules.same(wanted, read),
            // Handlers often answer with a number or a boolean in a string.
            _ => {
                self.ty.same(shape, wanted, read)
                    || wanted.scalar_text().is_some_and(|text| Some(text) == read.scalar_text())
            }
        }
    }

    /// Whether each wanted element can have a read one to itself. A partial element may fit several.
    fn has_each(self, element: &Shape, wanted: &[Data], read: &[Data]) -> bool {
        if wanted.len() > read.len() {
            return false;
        }
        let fitting = |wanted| (0..read.len()).filter(|at| self.has(element, wanted, &read[*at])).collect();
        let fits: Vec<Vec<usize>> = wanted.iter().map(fitting).collect();
        let mut owners = vec![None; read.len()];
        (0..wanted.len()).all(|one| assign(one, &fits, &mut owners, &mut vec![false; read.len()]))
    }
}

/// Finds `one` a read element, moving those who have one on to another if need be.
fn assign(one: usize, fits: &[Vec<usize>], owners: &mut [Option<usize>], tried: &mut [bool]) -> bool {
    let free = fits[one].iter().copied().find(|at| owners[*at].is_none());
    let found = free.or_else(|| {
        fits[one].iter().copied().find(|at| {
            !std::mem::replace(&mut tried[*at], true)
                && owners[*at].is_some_and(|other| assign(other, fits, owners, tried))
        })
    });
    found.inspect(|at| owners[*at] = Some(one)).is_some()
}
