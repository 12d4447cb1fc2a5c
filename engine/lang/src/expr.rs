//! What is left of an expression once everything known at load time is evaluated.

use std::fmt;
use std::sync::Arc;

use crate::limits::Meter;
use crate::ops;
use crate::substitution::substitute;
use crate::term::{Field, Kind, Pending, Source, Term, path_text};
use crate::ty::Ty;
use crate::{Diagnostic, Diagnostics, Fields, Reason, ResourceId, Span, Step, Unknown, UpstreamId, Value, codes};

/// What the planner knows. It asks about a resource only after it has settled that resource's dependencies.
pub trait Facts {
    /// The value at `path` (never empty) in a resource or data source: Unknown if it is still to come,
    /// and `None` if it is known to be absent.
    fn attribute(&self, resource: ResourceId, path: &[Step]) -> Option<Value>;

    /// Another stack's exports, or `None` if it has no state yet. An export that is missing, and any
    /// Unknown inside one, becomes an Unknown that names the upstream.
    fn exports(&self, upstream: UpstreamId) -> Option<&Fields>;
}

#[derive(Clone)]
pub struct Expr {
    pub(crate) term: Term,
    /// `None` if nothing is pending.
    pub(crate) meter: Option<Arc<Meter>>,
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Expr({:?})", self.term.span)
    }
}

impl Expr {
    /// All that are made from one `meter` share one limit on the work of resolving them.
    pub(crate) fn new(term: Term, meter: &Meter) -> Expr {
        Expr { meter: term.holds_pending().then(|| Arc::new(meter.sibling())), term }
    }

    pub fn resolve(&self, facts: &dyn Facts) -> Result<Value, Diagnostics> {
        Ok(data(&self.finish(facts)?)?)
    }

    /// The resources that it refers to. One may come twice.
    pub fn resources(&self) -> Vec<ResourceId> {
        let mut found = Vec::new();
        self.term.for_each_source(&mut |source, _| {
            if let Source::Attribute(reference) = source {
                found.push(reference.resource);
            }
        });
        found
    }

    /// The term with nothing pending in it.
    pub(crate) fn finish(&self, facts: &dyn Facts) -> Result<Term, Diagnostic> {
        let Some(meter) = &self.meter else { return Ok(self.term.clone()) };
        meter.measure(|budget| substitute(&self.term, &mut |pending, span| answer(pending, span, facts), budget))
    }
}

pub(crate) fn data(term: &Term) -> Result<Value, Diagnostic> {
    term.to_value().ok_or_else(|| ops::mismatch("this place", "data", &term.first_non_data().unwrap_or(term.clone())))
}

fn answer(pending: &Pending, span: &Span, facts: &dyn Facts) -> Result<Option<Term>, Diagnostic> {
    let (value, help) = match &pending.source {
        Source::Attribute(reference) => {
            let help =
                "it is not written on that resource, and AWS returns none: set it there, or use another attribute";
            (facts.attribute(reference.resource, &reference.path), help)
        }
        Source::Export { upstream, binding, path } => {
            let help = "the other stack's saved exports lack it: check the key, or apply that stack";
            (export(facts.exports(*upstream), binding, path, &pending.ty), help)
        }
        Source::Placeholder { reason, .. } => (Some(Value::Unknown(Unknown::new(reason.clone()))), ""),
        Source::Variable { .. } | Source::Operation(..) => return Ok(None),
    };
    let value = value.ok_or_else(|| {
        let message = format!("`{}` has no value", pending.source.text().unwrap_or_default());
        Diagnostic::error(codes::NO_VALUE, message).at(span).help(help)
    })?;
    Ok(Some(typed(&value, &pending.ty, span)))
}

/// Gives back what a type says of a value and state does not keep.
pub(crate) fn typed(value: &Value, ty: &Ty, span: &Span) -> Term {
    let mut term = match (value, ty) {
        (Value::Int(seconds), Ty::Duration) => Term::new(Kind::Duration(*seconds), span),
        (Value::List(items), Ty::List(element)) => {
            Term::list(items.iter().map(|item| typed(item, element, span)), span)
        }
        (Value::Map(fields), Ty::Map(_) | Ty::Struct(_)) => {
            let field = |(key, value): (&String, &Value)| {
                let ty = ty.step(&Step::Key(key.clone())).map_or(Ty::Any, |(_, ty)| ty);
                Field::new(key.as_str(), typed(value, &ty, span))
            };
            Term::map(fields.iter().map(field), span)
        }
        (Value::Unknown(unknown), _) => Term::unknown(unknown.clone(), ty, span),
        _ => Term::from_value(value, span),
    };
    term.marks.is_vouched =
        matches!(ty, Ty::String(Some(kind)) if kind.id_prefix().is_some() || kind.arn_parts().is_some());
    term
}

fn export(exports: Option<&Fields>, binding: &str, path: &[Step], ty: &Ty) -> Option<Value> {
    let awaited = |path: &[Step]| {
        let reason = Reason::UpstreamRef { binding: binding.to_owned(), reference: path_text(binding, path) };
        Value::Unknown(Unknown::new(reason))
    };
    let Some(exports) = exports else { return Some(awaited(path)) };
    let [Step::Key(name), rest @ ..] = path else {
        let declared = ty.field_names();
        let names = if matches!(ty, Ty::Struct(_)) { declared } else { exports.keys().map(String::as_str).collect() };
        let one = |name: &str| export(Some(exports), binding, &[Step::Key(name.to_owned())], &Ty::Any);
        return Some(Value::Map(names.into_iter().filter_map(|name| Some((name.to_owned(), one(name)?))).collect()));
    };
    let Some(mut value) = exports.get(name) else { return Some(awaited(path)) };
    for step in rest {
        value = match (value, step) {
            (Value::Map(fields), Step::Key(key)) => fields.get(key)?,
            (Value::List(items), Step::Index(index)) => items.get(*index)?,
            (Value::Unknown(_), _) => break,
            _ => return None,
        };
    }
    Some(with_unknowns_as(value, &awaited(path)))
}

fn with_unknowns_as(value: &Value, awaited: &Value) -> Value {
    match value {
        Value::Unknown(_) => awaited.clone(),
        Value::List(items) => Value::List(items.iter().map(|item| with_unknowns_as(item, awaited)).collect()),
        Value::Map(fields) => {
            Value::Map(fields.iter().map(|(key, value)| (key.clone(), with_unknowns_as(value, awaited))).collect())
        }
        Value::Secret(secret) => Value::secret(with_unknowns_as(secret.expose(), awaited)),
        _ => value.clone(),
    }
}
