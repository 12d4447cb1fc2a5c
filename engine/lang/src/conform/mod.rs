//! Checks values against a resource type, and puts them in its shape: words become API values, and
//! blocks go under their attribute's name. Doing it twice changes nothing.

mod enums;
mod free_form;
mod json_text;
mod lookups;
mod policy;
mod regions;
mod structs;

use std::sync::Arc;

use carina_schema::{Bounds, ListShape, MapShape, PathCursor, ResourceType, Shape, Violation};
use hashbrown::HashSet;

pub(crate) use enums::{Spelling, enum_value, place_of};
pub(crate) use lookups::secret_input;
pub(crate) use regions::region_warning;

use crate::limits::{Budget, ELEMENT_BYTES};
use crate::ops::{self, Operation, mismatch};
use crate::term::{Field, Kind, Term};
use crate::ty::Ty;
use crate::{AttrPath, Diagnostic, Severity, Span, Step, codes, is_sensitive};

/// For one resource. Past it the rest of its values are not looked at.
const MAX_DIAGNOSTICS: usize = 200;

pub(crate) struct Conformer<'a> {
    schema: &'a Arc<ResourceType>,
    budget: &'a mut Budget,
    /// `None` where an older spelling is not to be mentioned.
    spelling: Option<Spelling<'a>>,
    path: Vec<Step>,
    /// Where the secret around the value is named. Neither values nor keys may then be shown, nor the
    /// lines that they are written on, which may be in a file that does not know them to be secret.
    secret: Option<Span>,
    is_in_free_form: bool,
    /// The values are those that a `read` looks for, so a struct need not be whole and may have outputs.
    pub is_search: bool,
    /// From `ignore_changes`. A required value at or below one of these may be absent, and then joins `left_out`.
    pub ignored: &'a [AttrPath],
    pub left_out: Vec<AttrPath>,
    errors: usize,
    pub diagnostics: Vec<Diagnostic>,
}

impl<'a> Conformer<'a> {
    pub fn new(schema: &'a Arc<ResourceType>, budget: &'a mut Budget, spelling: Option<Spelling<'a>>) -> Self {
        Conformer {
            schema,
            budget,
            spelling,
            path: Vec::new(),
            secret: None,
            is_in_free_form: false,
            is_search: false,
            ignored: &[],
            left_out: Vec::new(),
            errors: 0,
            diagnostics: Vec::new(),
        }
    }

    /// A value that is for the top-level attribute `name`, or a part of it.
    pub fn attribute(&mut self, name: &str, shape: &Shape, value: &Term) -> Term {
        let read_only = self.schema.read_only.cursor().field(name);
        self.inside(Step::Key(name.to_owned()), |this| this.value(value, shape, read_only))
    }

    fn inside<T>(&mut self, step: Step, visit: impl FnOnce(&mut Self) -> T) -> T {
        if self.secret.is_some() {
            return visit(self);
        }
        self.path.push(step);
        let result = visit(self);
        self.path.pop();
        result
    }

    fn subject(&self) -> String {
        let path = AttrPath(self.path.clone());
        if self.path.is_empty() { self.schema.name.to_string() } else { format!("`{path}`") }
    }

    fn report(&mut self, diagnostic: Diagnostic) {
        // A union tries its members, and may word many complaints that are never shown.
        const STEPS_TO_WORD_IT: usize = 100;
        if diagnostic.severity == Severity::Error {
            self.errors += 1;
            self.budget.charge(STEPS_TO_WORD_IT);
        }
        self.diagnostics.push(match &self.secret {
            Some(span) => Diagnostic { fix: None, ..diagnostic.at(span) },
            None => diagnostic,
        });
    }

    fn refuse(&mut self, error: Diagnostic, value: &Term) -> Term {
        self.report(error);
        Term::invalid(&value.span)
    }

    fn hidden(&self, value: &Term) -> Term {
        value.clone().secret_if(self.secret.is_some())
    }

    /// For a message, which must not quote what a plan would mask for its attribute's name.
    fn quotable(&self, value: &Term) -> Term {
        let is_named_secret = self.path.iter().any(|step| matches!(step, Step::Key(key) if is_sensitive(key)));
        value.clone().secret_if(self.secret.is_some() || (is_named_secret && matches!(value.kind, Kind::String(_))))
    }

    fn value(&mut self, value: &Term, shape: &Shape, read_only: PathCursor) -> Term {
        let is_leaf = !matches!(value.kind, Kind::List(_) | Kind::Map(_) | Kind::Secret(_));
        let steps = 1 + if is_leaf { value.bytes() / ELEMENT_BYTES } else { 0 };
        if self.errors >= MAX_DIAGNOSTICS {
            return Term::invalid(&value.span);
        }
        if let Err(error) = self.budget.spend(steps, &value.span) {
            self.errors = MAX_DIAGNOSTICS;
            return self.refuse(error, value);
        }
        let conformed = match (&value.kind, shape) {
            (Kind::Invalid | Kind::Unknown(_), _) => value.clone(),
            (Kind::Secret(inner), _) => {
                let outer = self.secret.clone();
                self.secret.get_or_insert_with(|| value.span.clone());
                let conformed = self.value(inner, shape, read_only);
                self.secret = outer;
                conformed.secret().at(&value.span)
            }
            (_, Shape::Enum(values)) if enums::written(value).is_some() => self.enumerated(value, values),
            (Kind::Pending(pending), _) => self.pending(value, &pending.ty, shape),
            (_, Shape::Union(members)) => self.union(value, members, shape, read_only),
            (Kind::String(text) | Kind::Enum(text), Shape::String(rules)) => self.checked(value, rules.check(text)),
            (Kind::Int(number), Shape::Int(rules)) => self.checked(value, rules.check(*number)),
            (Kind::Int(number), Shape::Float(rules)) => self.checked(value, rules.check(*number as f64)),
            (Kind::Float(number), Shape::Float(rules)) => self.checked(value, rules.check(*number)),
            (Kind::Word(word), Shape::String(_)) if let Some(place) = place_of(word) => {
                self.diagnostics.extend(region_warning(&place, &self.hidden(value)));
                self.value(&Term::string(place, &value.span), shape, read_only)
            }
            (Kind::Bool(_), Shape::Bool) => value.clone(),
            (Kind::List(items), Shape::List(list)) => self.list(value, items, list, read_only),
            (Kind::List(items), Shape::OneOrMany(element)) => self.elements(value, items, element, read_only),
            (_, Shape::OneOrMany(element)) => self.value(value, element, read_only),
            (Kind::List(_), Shape::Map(map)) if map.pairs => self.pairs(value, shape, read_only),
            (Kind::Map(fields), Shape::Map(map)) => self.map(value, fields, map, read_only),
            (Kind::Map(fields), Shape::Struct(id)) => self.structure(value, fields, *id, read_only),
            (Kind::String(text), Shape::Document(document)) => self.document_text(value, text, document),
            (_, Shape::Document(document)) => self.value(value, &document.content, read_only),
            (Kind::List(_) | Kind::Map(_), Shape::Json) if !self.is_in_free_form => self.free_form(value, read_only),
            (Kind::List(items), Shape::Json) => self.elements(value, items, shape, read_only),
            (Kind::Map(fields), Shape::Json) => self.entries(value, fields, shape, read_only),
            (Kind::Duration(_), Shape::Json) => self.free_form_duration(value),
            (Kind::Bool(_) | Kind::Int(_) | Kind::Float(_), Shape::Json) => value.clone(),
            (Kind::String(_) | Kind::Enum(_), Shape::Json) => value.clone(),
            _ => self.wrong_type(value, shape),
        };
        conformed.made_from(std::slice::from_ref(value))
    }

    fn wrong_type(&mut self, value: &Term, shape: &Shape) -> Term {
        let error = mismatch(&self.subject(), &wanted(shape), &self.quotable(value));
        let help = match (&value.kind, shape) {
            _ if error.help.is_some() => return self.refuse(error, value),
            (Kind::Duration(_), Shape::Int(_)) => "write a plain number, in the unit that AWS documents for it",
            (Kind::Int(_) | Kind::Float(_) | Kind::Bool(_), Shape::String(_)) => "put it in quotes",
            (Kind::String(_), Shape::Bool) => "write `true` or `false`, without quotes",
            (Kind::String(_), Shape::Int(_) | Shape::Float(_)) => "write a number, without quotes",
            (_, Shape::List(_)) => "put it in `[` and `]`",
            _ => return self.refuse(error.help(self.pointer()), value),
        };
        self.refuse(error.help(help), value)
    }

    fn pointer(&self) -> String {
        format!("`carina-bot schema show {}` lists what it takes", self.schema.name)
    }

    fn checked(&mut self, value: &Term, violations: impl IntoIterator<Item = Violation>) -> Term {
        let is_waived = |violation: &Violation| value.marks.is_vouched && matches!(violation, Violation::Kind(_));
        for violation in violations.into_iter().filter(|violation| !is_waived(violation)) {
            let given = self.quotable(value).shown().map(|shown| format!(", and is {shown}")).unwrap_or_default();
            let message = format!("{} {violation}{given}", self.subject());
            self.report(Diagnostic::error(codes::INVALID_VALUE, message).at(&value.span));
        }
        value.clone()
    }

    fn pending(&mut self, value: &Term, ty: &Ty, shape: &Shape) -> Term {
        let target = Ty::of_shape(self.schema, shape);
        let may_be_pairs = matches!(shape, Shape::Map(map) if map.pairs) && ty.element().is_some();
        if may_be_pairs || ty.may_fit(&target) {
            return value.clone();
        }
        let message = format!("{} takes {}, and this is {}", self.subject(), target.description(), ty.description());
        let error = Diagnostic::error(codes::TYPE, message).at(&value.span);
        let help = match target {
            Ty::String(_) if !ty.is_text() && !ty.is_map() && ty.element().is_none() => "\"${...}\" makes text of it",
            _ => "check that this names the right resource and attribute",
        };
        self.refuse(error.help(help), value)
    }

    /// If no member fits, the complaints are those of the member that comes nearest.
    fn union(&mut self, value: &Term, members: &[Shape], shape: &Shape, read_only: PathCursor) -> Term {
        let (spelling, errors, reported) = (self.spelling.take(), self.errors, self.diagnostics.len());
        let mut nearest: Option<Vec<Diagnostic>> = None;
        let mut fitted = None;
        for member in members.iter().filter(|member| has_outline(value, member)) {
            let conformed = self.value(value, member, read_only);
            if self.errors == errors || self.budget.is_exhausted() {
                fitted = Some(conformed);
                break;
            }
            self.errors = errors;
            let complaints = self.diagnostics.split_off(reported);
            nearest = nearest.filter(|nearest| nearest.len() <= complaints.len()).or(Some(complaints));
        }
        self.spelling = spelling;
        match (fitted, nearest) {
            (Some(fitted), _) => fitted,
            (None, None) => self.wrong_type(value, shape),
            (None, Some(complaints)) => {
                complaints.into_iter().for_each(|complaint| self.report(complaint));
                Term::invalid(&value.span)
            }
        }
    }

    fn list(&mut self, value: &Term, items: &[Term], list: &ListShape, read_only: PathCursor) -> Term {
        self.count(items.len(), list.count, ["element", "elements"], &value.span);
        let conformed = self.elements(value, items, &list.element, read_only);
        if let (true, Kind::List(items)) = (list.unique, &conformed.kind) {
            let mut seen = HashSet::new();
            let known = |item: &Term| Some(item.to_value()?.expose().ok()?.to_json().to_string());
            if let Some(again) = items.iter().find(|item| known(item).is_some_and(|text| !seen.insert(text))) {
                let error = Diagnostic::error(codes::INVALID_VALUE, format!("{} has an element twice", self.subject()));
                self.report(error.at(&again.span).help("AWS takes each only once: remove one"));
            }
        }
        conformed
    }

    fn elements(&mut self, value: &Term, items: &[Term], shape: &Shape, read_only: PathCursor) -> Term {
        let element =
            |(index, item)| self.inside(Step::Index(index), |this| this.value(item, shape, read_only.element()));
        Term::list(items.iter().enumerate().map(element), &value.span)
    }

    fn pairs(&mut self, value: &Term, shape: &Shape, read_only: PathCursor) -> Term {
        match ops::apply(Operation::Pairs, vec![value.clone()], &value.span, self.budget) {
            Ok(map) => self.value(&map, shape, read_only),
            Err(error) => self.refuse(error, value),
        }
    }

    fn map(&mut self, value: &Term, fields: &[Field], map: &MapShape, read_only: PathCursor) -> Term {
        self.count(fields.len(), map.count, ["entry", "entries"], &value.span);
        let has = |name: &str| fields.iter().any(|field| field.key.eq_ignore_ascii_case(name));
        if map.pairs && has("key") && has("value") {
            let message = format!("{} has both `key` and `value`, which would be two tags", self.subject());
            let error = Diagnostic::error(codes::INVALID_VALUE, message).at(&value.span);
            self.report(error.help("write each tag's key on the left: `{ Name = 'web' }`"));
        }
        for field in fields {
            if let Some(violation) = map.key.check(&field.key).first().filter(|_| self.errors < MAX_DIAGNOSTICS) {
                let message = format!("each key of {} {violation}", self.subject());
                self.report(Diagnostic::error(codes::INVALID_VALUE, message).at(&field.key_span));
            }
        }
        self.entries(value, fields, &map.value, read_only)
    }

    fn entries(&mut self, value: &Term, fields: &[Field], shape: &Shape, read_only: PathCursor) -> Term {
        let entry = |field: &Field| {
            self.budget.charge(field.key.len() / ELEMENT_BYTES);
            let step = Step::Key(field.key.to_string());
            field.holding(self.inside(step, |this| this.member(field, shape, read_only.field(&field.key))))
        };
        Term::new(Kind::Map(fields.iter().map(entry).collect()), &value.span)
    }

    fn count(&mut self, count: usize, bounds: Bounds<usize>, [one, many]: [&str; 2], span: &Span) {
        let too_few = bounds.under(count).map(|min| ("at least", min));
        if let Some((side, limit)) = too_few.or(bounds.over(count).map(|max| ("at most", max))) {
            let noun = if limit == 1 { one } else { many };
            let message = format!("{} must have {side} {limit} {noun}", self.subject());
            self.report(Diagnostic::error(codes::INVALID_VALUE, message).at(span));
        }
    }
}

fn has_outline(value: &Term, shape: &Shape) -> bool {
    match (&value.kind, shape) {
        (_, Shape::Json | Shape::Document(_) | Shape::OneOrMany(_) | Shape::Union(_)) => true,
        (_, Shape::Enum(_)) => enums::written(value).is_some(),
        (Kind::List(_), Shape::Map(map)) => map.pairs,
        (Kind::String(_) | Kind::Enum(_), Shape::String(_))
        | (Kind::Int(_), Shape::Int(_) | Shape::Float(_))
        | (Kind::Float(_), Shape::Float(_))
        | (Kind::Bool(_), Shape::Bool)
        | (Kind::List(_), Shape::List(_))
        | (Kind::Map(_), Shape::Map(_) | Shape::Struct(_)) => true,
        _ => false,
    }
}

fn wanted(shape: &Shape) -> String {
    match shape {
        Shape::String(_) => "a String".to_owned(),
        Shape::Enum(values) => format!("a value of the enum {}", values.short_name()),
        Shape::Int(_) => "an Int".to_owned(),
        Shape::Float(_) => "a number".to_owned(),
        Shape::Bool => "a Bool".to_owned(),
        Shape::List(_) => "a list".to_owned(),
        Shape::Map(_) | Shape::Struct(_) => "a map".to_owned(),
        Shape::OneOrMany(element) => format!("{} or a list", wanted(element)),
        Shape::Json | Shape::Document(_) => "data".to_owned(),
        Shape::Union(members) => {
            let mut names: Vec<String> = members.iter().map(wanted).collect();
            names.dedup();
            names.join(" or ")
        }
    }
}
