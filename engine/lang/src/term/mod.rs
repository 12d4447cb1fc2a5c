//! Values during evaluation, when some parts are still to come.

mod inspection;

use std::collections::BTreeMap;
use std::sync::Arc;

use carina_syntax::ast::Scalar;

use crate::eval::Handle;
use crate::limits::{self, ELEMENT_BYTES};
use crate::ops::{Builtin, Operation};
use crate::ty::Ty;
use crate::{AttrPath, Diagnostic, LoopId, Node, Reason, ResourceId, Span, Step, Unknown, UpstreamId, Value};

/// Cloning one is cheap: its parts are shared.
#[derive(Clone)]
pub(crate) struct Term {
    pub kind: Kind,
    /// Where it was written, or last named.
    pub span: Span,
    /// Where it was last named before it first left a directory: for a module's argument, in the outermost caller.
    origin: Option<Arc<Span>>,
    summary: Summary,
    pub marks: Marks,
    /// The keys that a map might have had and has not: an `if` left them out, or they are optional and were not given.
    absent_keys: Option<Arc<Vec<Arc<str>>>>,
}

/// What a type said of a value, and the value itself does not show.
#[derive(Clone, Copy, Default)]
pub(crate) struct Marks {
    /// AWS gave it as an ID or ARN of some kind, so it is one whatever it looks like.
    pub is_vouched: bool,
    /// It is a string, even while it is Unknown.
    pub is_text: bool,
    /// It is Unknown, and may turn out to be no value at all.
    pub may_be_absent: bool,
    /// It came from an `if` with no `else`, or was given where the annotation says `optional`, so `??` asks whether it is there.
    pub is_given_optionally: bool,
}

impl Marks {
    pub fn of(ty: &Ty) -> Marks {
        Marks { is_text: ty.is_text(), may_be_absent: ty.may_be_absent(), ..Marks::default() }
    }
}

#[derive(Clone)]
pub(crate) enum Kind {
    Bool(bool),
    Int(i64),
    Float(f64),
    /// In seconds.
    Duration(i64),
    String(Arc<str>),
    /// A bare or dotted name that nothing defines. Only a schema can say whether it is an enum's value.
    Word(Arc<str>),
    /// The API value that a schema found for a word or a string.
    Enum(Arc<str>),
    List(Arc<[Term]>),
    /// Sorted by key.
    Map(Arc<[Field]>),
    Secret(Arc<Term>),
    Unknown(Unknown),
    Pending(Arc<Pending>),
    Closure(Arc<Closure>),
    /// A declaration, named without an attribute.
    Handle(Arc<str>, Handle),
    /// What an `if` with no `else` gives when its condition is false. A list or a map never holds it.
    Absent,
    /// The mistake has been reported, and what is made from this reports nothing more.
    Invalid,
}

#[derive(Clone)]
pub(crate) struct Field {
    pub key: Arc<str>,
    pub key_span: Span,
    pub value: Term,
    /// Written as `key { ... }` blocks, so the value is a list of maps.
    pub is_blocks: bool,
}

pub(crate) struct Pending {
    pub source: Source,
    pub ty: Ty,
}

pub(crate) enum Source {
    Attribute(Reference),
    Export {
        upstream: UpstreamId,
        binding: Arc<str>,
        path: Vec<Step>,
    },
    /// Stands for what a later evaluation will have: a deferred loop's element, or the argument of a
    /// module that is checked on its own.
    Placeholder {
        written: Arc<str>,
        reason: Reason,
        of_loop: Option<LoopId>,
    },
    /// A variable of a loop that gives a list, whose collection is still to come. It stands only inside that loop's
    /// [`Operation::Each`].
    Variable {
        name: Arc<str>,
        of_loop: usize,
        is_element: bool,
    },
    Operation(Operation, Vec<Term>),
}

#[derive(Clone)]
pub(crate) struct Reference {
    pub resource: ResourceId,
    /// The resource, or the wait that it is read through.
    pub through: Node,
    pub name: Arc<str>,
    pub path: Vec<Step>,
}

pub(crate) fn path_text(root: &str, path: &[Step]) -> String {
    let path = AttrPath(path.to_vec()).to_string();
    if path.is_empty() || path.starts_with('[') { format!("{root}{path}") } else { format!("{root}.{path}") }
}

pub(crate) enum Closure {
    Partial(Builtin, Vec<Term>),
    Composed(Term, Term),
}

/// What holds for a term with all its parts, kept so that asking takes no walk.
#[derive(Clone, Copy, Default)]
struct Summary {
    bytes: u32,
    depth: u8,
    nesting: u16,
    pending: bool,
    provisional: bool,
    invalid: bool,
    secret: bool,
}

impl Term {
    pub fn new(kind: Kind, span: &Span) -> Term {
        let (summary, marks) = Default::default();
        let mut term = Term { kind, span: span.clone(), origin: None, summary, marks, absent_keys: None };
        let mut summary = Summary::default();
        let mut bytes = ELEMENT_BYTES;
        match &term.kind {
            Kind::String(text) | Kind::Word(text) | Kind::Enum(text) => bytes += text.len(),
            Kind::Map(fields) => bytes += fields.iter().map(|field| field.key.len()).sum::<usize>(),
            Kind::Unknown(unknown) => bytes += unknown.bytes(),
            Kind::Handle(_, handle) => summary.nesting = handle.nesting().saturating_add(1),
            Kind::Invalid => summary.invalid = true,
            Kind::Secret(_) => summary.secret = true,
            Kind::Pending(pending) => {
                summary.pending = true;
                summary.provisional = matches!(pending.source, Source::Placeholder { .. });
                bytes += pending.source.bytes();
            }
            _ => {}
        }
        term.for_each_part(&mut |part| {
            bytes = bytes.saturating_add(part.bytes());
            summary.depth = summary.depth.max(part.summary.depth.saturating_add(1));
            summary.nesting = summary.nesting.max(part.summary.nesting.saturating_add(1));
            summary.pending |= part.summary.pending;
            summary.provisional |= part.summary.provisional;
            summary.invalid |= part.summary.invalid;
            summary.secret |= part.summary.secret;
        });
        term.summary = Summary { bytes: bytes.try_into().unwrap_or(u32::MAX), ..summary };
        term
    }

    pub fn scalar(scalar: Scalar, span: &Span) -> Term {
        let kind = match scalar {
            Scalar::Bool(value) => Kind::Bool(value),
            Scalar::Int(value) => Kind::Int(value),
            Scalar::Float(value) => Kind::Float(value),
            Scalar::Seconds(value) => Kind::Duration(value),
        };
        Term::new(kind, span)
    }

    pub fn string(text: impl Into<Arc<str>>, span: &Span) -> Term {
        Term::new(Kind::String(text.into()), span)
    }

    /// An index or a key as a value.
    pub fn of_step(step: &Step, span: &Span) -> Term {
        match step {
            Step::Index(index) => Term::new(Kind::Int(*index as i64), span),
            Step::Key(key) => Term::string(key.as_str(), span),
        }
    }

    pub fn list(items: impl IntoIterator<Item = Term>, span: &Span) -> Term {
        Term::new(Kind::List(items.into_iter().filter(|item| !item.is_absent()).collect()), span)
    }

    /// Of two fields with one key, the later wins.
    pub fn map(fields: impl IntoIterator<Item = Field>, span: &Span) -> Term {
        let mut fields: Vec<Field> = fields.into_iter().filter(|field| !field.value.is_absent()).collect();
        fields.reverse();
        fields.sort_by(|a, b| a.key.cmp(&b.key));
        fields.dedup_by(|a, b| a.key == b.key);
        Term::new(Kind::Map(fields.into()), span)
    }

    pub fn pending(source: Source, ty: Ty, span: &Span) -> Term {
        Term::new(Kind::Pending(Arc::new(Pending { source, ty })), span)
    }

    pub fn unknown(unknown: Unknown, ty: &Ty, span: &Span) -> Term {
        Term { marks: Marks::of(ty), ..Term::new(Kind::Unknown(unknown), span) }
    }

    pub fn absent(span: &Span) -> Term {
        Term::new(Kind::Absent, span)
    }

    pub fn invalid(span: &Span) -> Term {
        Term::new(Kind::Invalid, span)
    }

    pub fn from_value(value: &Value, span: &Span) -> Term {
        match value {
            Value::Bool(value) => Term::new(Kind::Bool(*value), span),
            Value::Int(value) => Term::new(Kind::Int(*value), span),
            Value::Float(value) => Term::new(Kind::Float(*value), span),
            Value::String(text) => Term::string(text.as_str(), span),
            Value::List(items) => Term::list(items.iter().map(|item| Term::from_value(item, span)), span),
            Value::Map(fields) => Term::map(
                fields.iter().map(|(key, value)| Field::new(key.as_str(), Term::from_value(value, span))),
                span,
            ),
            Value::Secret(secret) => Term::from_value(secret.expose(), span).secret(),
            Value::Unknown(unknown) => Term::new(Kind::Unknown(unknown.clone()), span),
        }
    }

    /// `None` if a part is pending or is not data.
    pub fn to_value(&self) -> Option<Value> {
        Some(match &self.kind {
            Kind::Bool(value) => Value::Bool(*value),
            Kind::Int(value) | Kind::Duration(value) => Value::Int(*value),
            Kind::Float(value) => Value::Float(*value),
            Kind::String(text) | Kind::Enum(text) => Value::String(text.to_string()),
            Kind::List(items) => Value::List(items.iter().map(Term::to_value).collect::<Option<_>>()?),
            Kind::Map(fields) => {
                let entry = |field: &Field| Some((field.key.to_string(), field.value.to_value()?));
                Value::Map(fields.iter().map(entry).collect::<Option<BTreeMap<_, _>>>()?)
            }
            Kind::Secret(inner) => Value::secret(inner.to_value()?),
            Kind::Unknown(unknown) => Value::Unknown(unknown.clone()),
            Kind::Word(_) | Kind::Pending(_) | Kind::Closure(_) | Kind::Handle(..) | Kind::Absent | Kind::Invalid => {
                return None;
            }
        })
    }

    #[must_use]
    pub fn at(mut self, span: &Span) -> Term {
        let earlier = std::mem::replace(&mut self.span, span.clone());
        if self.origin.is_none() && !earlier.shares_directory(span) {
            self.origin = Some(Arc::new(earlier));
        }
        self
    }

    /// It is computed from `sources`. If just one of them came from another directory, that is where it comes from too.
    #[must_use]
    pub fn made_from(mut self, sources: &[Term]) -> Term {
        let mut origins = sources.iter().filter_map(|source| source.origin.as_ref());
        if let (None, Some(only), None) = (&self.origin, origins.next(), origins.next()) {
            self.origin = Some(Arc::clone(only));
        }
        self
    }

    /// The place to edit in order to change it.
    pub fn origin(&self) -> &Span {
        self.origin.as_deref().unwrap_or(&self.span)
    }

    /// Reading one of these keys then gives an absent value, and is no mistake.
    #[must_use]
    pub fn lacking(mut self, keys: Vec<Arc<str>>) -> Term {
        if !keys.is_empty() && matches!(self.kind, Kind::Map(_)) {
            self.absent_keys = Some(Arc::new(keys));
        }
        self
    }

    pub fn lacks(&self, key: &str) -> bool {
        self.absent_keys.iter().flat_map(|keys| keys.iter()).any(|absent| **absent == *key)
    }

    /// A declaration under the name that messages call it by.
    #[must_use]
    pub fn called(mut self, name: &Arc<str>) -> Term {
        if let Kind::Handle(own, _) = &mut self.kind {
            *own = Arc::clone(name);
        }
        self
    }

    /// A placeholder for something else, which comes when this provisional term does.
    pub fn retyped(&self, ty: Ty) -> Term {
        let mut placeholder = None;
        self.for_each_source(&mut |source, _| {
            if let Source::Placeholder { written, reason, of_loop } = source {
                placeholder = Some(Source::Placeholder {
                    written: Arc::clone(written),
                    reason: reason.clone(),
                    of_loop: *of_loop,
                });
            }
        });
        placeholder.map_or_else(|| self.clone(), |source| Term::pending(source, ty, &self.span))
    }

    #[must_use]
    pub fn secret(self) -> Term {
        match self.kind {
            Kind::Secret(_) | Kind::Absent | Kind::Invalid => self,
            _ => Term::new(Kind::Secret(Arc::new(self.clone())), &self.span),
        }
    }

    #[must_use]
    pub fn secret_if(self, is_secret: bool) -> Term {
        if is_secret { self.secret() } else { self }
    }

    pub fn is_secret(&self) -> bool {
        matches!(self.kind, Kind::Secret(_))
    }

    /// Itself, or what it keeps secret.
    pub fn exposed(&self) -> &Term {
        if let Kind::Secret(inner) = &self.kind { inner } else { self }
    }

    /// Whether not even its outline is known yet.
    pub fn is_open(&self) -> bool {
        matches!(self.exposed().kind, Kind::Pending(_) | Kind::Unknown(_))
    }

    pub fn is_absent(&self) -> bool {
        matches!(self.kind, Kind::Absent)
    }

    /// Whether it is absent, or may turn out to be.
    pub fn may_be_absent(&self) -> bool {
        let exposed = self.exposed();
        match &exposed.kind {
            Kind::Pending(pending) => pending.ty.may_be_absent(),
            Kind::Unknown(_) => exposed.marks.may_be_absent,
            _ => self.is_absent(),
        }
    }

    /// The elements of a list, or the values of a map.
    pub fn members(&self) -> impl Iterator<Item = &Term> {
        let items: &[Term] = if let Kind::List(items) = &self.kind { items } else { &[] };
        let fields: &[Field] = if let Kind::Map(fields) = &self.kind { fields } else { &[] };
        items.iter().chain(fields.iter().map(|field| &field.value))
    }

    pub fn holds_pending(&self) -> bool {
        self.summary.pending
    }

    /// Whether it is made from a placeholder.
    pub fn is_provisional(&self) -> bool {
        self.summary.provisional
    }

    pub fn holds_secret(&self) -> bool {
        self.summary.secret
    }

    pub fn holds_invalid(&self) -> bool {
        self.summary.invalid
    }

    pub fn bytes(&self) -> usize {
        self.summary.bytes as usize
    }

    /// Its depth, with that of the declarations in it. Walking or dropping it takes that many calls on the stack.
    pub fn nesting(&self) -> u16 {
        self.summary.nesting
    }

    pub fn within_limits(self) -> Result<Term, Diagnostic> {
        limits::check_size(self.bytes(), &self.span)?;
        limits::check_depth(self.summary.depth.into(), &self.span)?;
        Ok(self)
    }

    pub fn field(&self, key: &str) -> Option<&Field> {
        let Kind::Map(fields) = &self.kind else { return None };
        fields.binary_search_by(|field| (*field.key).cmp(key)).ok().map(|position| &fields[position])
    }

    pub fn at_step(&self, step: &Step) -> Option<&Term> {
        match (&self.kind, step) {
            (Kind::List(items), Step::Index(index)) => items.get(*index),
            (_, Step::Key(key)) => self.field(key).map(|field| &field.value),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&Arc<str>> {
        if let Kind::String(text) | Kind::Enum(text) = &self.kind { Some(text) } else { None }
    }

    fn for_each_part(&self, visit: &mut dyn FnMut(&Term)) {
        match &self.kind {
            Kind::List(items) => items.iter().for_each(visit),
            Kind::Map(fields) => fields.iter().for_each(|field| visit(&field.value)),
            Kind::Secret(inner) => visit(inner),
            Kind::Pending(pending) => {
                if let Source::Operation(_, operands) = &pending.source {
                    operands.iter().for_each(visit);
                }
            }
            Kind::Closure(closure) => match &**closure {
                Closure::Partial(_, arguments) => arguments.iter().for_each(visit),
                Closure::Composed(first, second) => [first, second].into_iter().for_each(visit),
            },
            _ => {}
        }
    }
}

impl Source {
    /// As a reference to it is written, with the full name of what it reads.
    pub fn text(&self) -> Option<String> {
        match self {
            Source::Attribute(Reference { name, path, .. }) | Source::Export { binding: name, path, .. } => {
                Some(path_text(name, path))
            }
            Source::Placeholder { written, .. } | Source::Variable { name: written, .. } => Some(written.to_string()),
            Source::Operation(..) => None,
        }
    }

    fn bytes(&self) -> usize {
        let step = |step: &Step| ELEMENT_BYTES + if let Step::Key(key) = step { key.len() } else { 0 };
        match self {
            Source::Attribute(Reference { name, path, .. }) | Source::Export { binding: name, path, .. } => {
                name.len() + path.iter().map(step).sum::<usize>()
            }
            Source::Placeholder { written, reason, .. } => written.len() + reason.bytes(),
            Source::Variable { .. } | Source::Operation(..) => 0,
        }
    }
}

impl Field {
    pub fn new(key: impl Into<Arc<str>>, value: Term) -> Field {
        Field { key: key.into(), key_span: value.span.clone(), value, is_blocks: false }
    }

    #[must_use]
    pub fn holding(&self, value: Term) -> Field {
        Field { key: Arc::clone(&self.key), key_span: self.key_span.clone(), value, is_blocks: self.is_blocks }
    }
}
