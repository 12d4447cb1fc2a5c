//! Types: of annotations, of attributes, and of values that are still to come.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use carina_schema::{Fit, ResourceType, Shape, StringKind, StructId};

use crate::Step;
use crate::term::{Kind, Term};

#[derive(Clone)]
pub enum Ty {
    /// Nothing is known of it, so it fits everywhere.
    Any,
    Bool,
    Int,
    Float,
    Duration,
    String(Option<StringKind>),
    /// That one string.
    Literal(Arc<str>),
    /// A string or an enum's word, under the name that it was annotated with.
    Enum(Arc<str>),
    /// A resource of this type or, in practice, its ID.
    Resource(Arc<str>),
    List(Arc<Ty>),
    Map(Arc<Ty>),
    Struct(Arc<BTreeMap<Arc<str>, Ty>>),
    /// A schema's struct, which may contain itself.
    Schema(Arc<ResourceType>, StructId),
    Union(Arc<[Ty]>),
    /// No value. `optional(T)` is the union of `T` and this.
    Absent,
}

/// Why a step cannot be taken.
pub enum Miss {
    NoSuchField,
    WrongKind,
}

impl Ty {
    pub const STRING: Ty = Ty::String(None);

    #[must_use]
    pub fn optional(self) -> Ty {
        if self.may_be_absent() { self } else { Ty::Union([self, Ty::Absent].into()) }
    }

    #[must_use]
    pub fn optional_if(self, may_be_absent: bool) -> Ty {
        if may_be_absent { self.optional() } else { self }
    }

    /// The `T` of `optional(T)`, and any other type itself.
    pub fn present(&self) -> &Ty {
        if let Ty::Union(members) = self
            && let [present, Ty::Absent] = &members[..]
        {
            present
        } else {
            self
        }
    }

    pub fn may_be_absent(&self) -> bool {
        matches!(self, Ty::Absent) || !std::ptr::eq(self, self.present())
    }

    /// A type that a value of either has.
    pub(crate) fn either(&self, other: &Ty) -> Ty {
        let present = [self, other].into_iter().filter(|ty| !matches!(ty, Ty::Absent)).map(|ty| ty.present().clone());
        Ty::common(present).optional_if(self.may_be_absent() || other.may_be_absent())
    }

    pub fn of_shape(schema: &Arc<ResourceType>, shape: &Shape) -> Ty {
        let of = |shape: &Shape| Ty::of_shape(schema, shape);
        match shape {
            Shape::String(rules) => Ty::String(rules.kind),
            Shape::Enum(_) => Ty::STRING,
            Shape::Int(_) => Ty::Int,
            Shape::Float(_) => Ty::Float,
            Shape::Bool => Ty::Bool,
            Shape::List(list) => Ty::List(Arc::new(of(&list.element))),
            Shape::Map(map) => Ty::Map(Arc::new(of(&map.value))),
            Shape::Struct(id) => Ty::Schema(Arc::clone(schema), *id),
            Shape::OneOrMany(element) => Ty::Union([of(element), Ty::List(Arc::new(of(element)))].into()),
            Shape::Union(members) => Ty::Union(members.iter().map(of).collect()),
            Shape::Json | Shape::Document(_) => Ty::Any,
        }
    }

    /// The type that a value shows. A mixed or empty list's elements may be anything, and so may a value
    /// whose type would be slow to compare.
    pub(crate) fn of_term(term: &Term) -> Ty {
        const MAX_PARTS: usize = 2000;
        let (ty, mut room) = (Ty::shown_by(term), MAX_PARTS);
        if ty.has_at_most(&mut room) { ty } else { Ty::Any.optional_if(ty.may_be_absent()) }
    }

    fn shown_by(term: &Term) -> Ty {
        match &term.kind {
            Kind::Bool(_) => Ty::Bool,
            Kind::Int(_) => Ty::Int,
            Kind::Float(_) => Ty::Float,
            Kind::Duration(_) => Ty::Duration,
            Kind::String(_) | Kind::Enum(_) => Ty::STRING,
            Kind::Absent => Ty::Absent,
            Kind::Unknown(_) if term.marks.is_text => Ty::STRING,
            Kind::Unknown(_) => Ty::Any.optional_if(term.may_be_absent()),
            Kind::Secret(inner) => Ty::shown_by(inner),
            Kind::Pending(pending) => pending.ty.clone(),
            Kind::List(items) => Ty::List(Arc::new(Ty::common(items.iter().map(Ty::shown_by)))),
            Kind::Map(fields) => Ty::Struct(Arc::new(
                fields.iter().map(|field| (Arc::clone(&field.key), Ty::shown_by(&field.value))).collect(),
            )),
            Kind::Word(_) | Kind::Closure(_) | Kind::Handle(..) | Kind::Invalid => Ty::Any,
        }
    }

    /// A type that all of these have.
    fn common(mut types: impl Iterator<Item = Ty>) -> Ty {
        let Some(first) = types.next() else { return Ty::Any };
        types.fold(first, |common, next| match (&common, &next) {
            (Ty::String(a), Ty::String(b)) if a == b => common,
            (Ty::String(_), Ty::String(_)) => Ty::STRING,
            (Ty::Bool, Ty::Bool) | (Ty::Int, Ty::Int) | (Ty::Float, Ty::Float) => common,
            _ => Ty::Any,
        })
    }

    /// The type of a list's elements. `None` if it cannot be a list.
    pub fn element(&self) -> Option<Ty> {
        match self {
            Ty::List(element) => Some((**element).clone()),
            Ty::Any | Ty::Union(_) => Some(Ty::Any),
            _ => None,
        }
    }

    /// The type of a map's values. `None` if it cannot be a map.
    pub fn map_value(&self) -> Option<Ty> {
        match self {
            Ty::Map(value) => Some((**value).clone()),
            Ty::Struct(fields) => Some(Ty::common(fields.values().cloned())),
            Ty::Any | Ty::Union(_) | Ty::Schema(..) => Some(Ty::Any),
            _ => None,
        }
    }

    /// The type one step inside, and the step under its proper name.
    pub fn step(&self, step: &Step) -> Result<(Step, Ty), Miss> {
        let found = match (self, step) {
            (Ty::Schema(schema, id), Step::Key(key)) => {
                let (field, _) = schema.structure(*id).lookup(key).ok_or(Miss::NoSuchField)?;
                return Ok((Step::Key(field.name.clone()), Ty::of_shape(schema, &field.shape)));
            }
            (Ty::Struct(fields), Step::Key(key)) => fields.get(key.as_str()).cloned().ok_or(Miss::NoSuchField)?,
            (Ty::Resource(_), Step::Key(_)) => Ty::Any,
            (_, Step::Key(_)) => self.map_value().ok_or(Miss::WrongKind)?,
            (_, Step::Index(_)) => self.element().ok_or(Miss::WrongKind)?,
        };
        Ok((step.clone(), found))
    }

    pub fn field_names(&self) -> Vec<&str> {
        match self {
            Ty::Schema(schema, id) => schema.structure(*id).fields.iter().map(|field| field.name.as_str()).collect(),
            Ty::Struct(fields) => fields.keys().map(|name| &**name).collect(),
            _ => Vec::new(),
        }
    }

    /// Whether a value of this type can be one of `target`. What only the value can tell is left to the value.
    pub fn may_fit(&self, target: &Ty) -> bool {
        match (self, target) {
            (Ty::Any, _) | (_, Ty::Any) => true,
            (Ty::Union(members), _) => members.iter().any(|member| member.may_fit(target)),
            (_, Ty::Union(members)) => members.iter().any(|member| self.may_fit(member)),
            (Ty::Bool, Ty::Bool) | (Ty::Int, Ty::Int | Ty::Float) | (Ty::Float, Ty::Float) => true,
            (Ty::Duration, Ty::Duration) => true,
            (Ty::String(source), Ty::String(Some(kind))) => kind.admits(*source) != Fit::No,
            (Ty::Literal(a), Ty::Literal(b)) => a == b,
            (Ty::List(a), Ty::List(b)) | (Ty::Map(a), Ty::Map(b)) => a.may_fit(b),
            (Ty::Struct(fields), Ty::Map(value)) => fields.values().all(|field| field.may_fit(value)),
            (Ty::Struct(a), Ty::Struct(b)) => {
                a.iter().all(|(name, given)| b.get(name).map_or(given.may_be_absent(), |wanted| given.may_fit(wanted)))
                    && b.iter().all(|(name, wanted)| wanted.may_be_absent() || a.contains_key(name))
            }
            _ => (self.is_text() && target.is_text()) || (self.is_map() && target.is_map()),
        }
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Ty::String(_) | Ty::Literal(_) | Ty::Enum(_) | Ty::Resource(_))
    }

    pub fn is_map(&self) -> bool {
        matches!(self, Ty::Map(_) | Ty::Struct(_) | Ty::Schema(..))
    }

    /// A bound on the work of [`Ty::may_fit`].
    pub(crate) fn comparisons_with(&self, target: &Ty) -> usize {
        const MAX_COUNTED: usize = 1 << 20;
        let size = |ty: &Ty| {
            let mut room = MAX_COUNTED;
            ty.has_at_most(&mut room);
            MAX_COUNTED - room
        };
        size(self).saturating_mul(size(target))
    }

    fn has_at_most(&self, parts: &mut usize) -> bool {
        let Some(left) = parts.checked_sub(1) else { return false };
        *parts = left;
        match self {
            Ty::List(inner) | Ty::Map(inner) => inner.has_at_most(parts),
            Ty::Struct(fields) => fields.values().all(|field| field.has_at_most(parts)),
            Ty::Union(members) => members.iter().all(|member| member.has_at_most(parts)),
            _ => true,
        }
    }

    /// With its article: "a String".
    pub fn description(&self) -> String {
        let name = match self {
            Ty::Absent => return "an absent value".to_owned(),
            _ if self.may_be_absent() => return self.present().description(),
            Ty::Any => return "a value that is not known yet".to_owned(),
            Ty::Literal(_) | Ty::Union(_) => return self.to_string(),
            Ty::Struct(_) | Ty::Schema(..) => "map".to_owned(),
            _ => self.to_string(),
        };
        format!("{} {name}", if name.starts_with(['a', 'I']) { "an" } else { "a" })
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Ty::Any => f.write_str("any"),
            Ty::Absent => f.write_str("absent"),
            Ty::Bool => f.write_str("Bool"),
            Ty::Int => f.write_str("Int"),
            Ty::Float => f.write_str("Float"),
            Ty::Duration => f.write_str("Duration"),
            Ty::String(kind) => f.write_str(kind.map_or("String", StringKind::name)),
            Ty::Literal(text) => write!(f, "'{text}'"),
            Ty::Enum(name) | Ty::Resource(name) => f.write_str(name),
            Ty::List(element) => write!(f, "list({element})"),
            Ty::Map(value) => write!(f, "map({value})"),
            Ty::Schema(schema, id) => f.write_str(&schema.structure(*id).name),
            Ty::Union(_) if self.may_be_absent() => write!(f, "optional({})", self.present()),
            Ty::Union(members) => f.write_str(&members.iter().map(Ty::to_string).collect::<Vec<_>>().join(" | ")),
            Ty::Struct(fields) => {
                let fields: Vec<String> = fields.iter().map(|(name, ty)| format!("{name}: {ty}")).collect();
                write!(f, "struct {{ {} }}", fields.join(", "))
            }
        }
    }
}
