//! Reads type annotations, and checks values against them.

use std::sync::Arc;

use carina_schema::{Lookup, ResourceType, Shape, StringKind, snake};

use super::instances::as_collection;
use super::{Evaluator, Handle};
use crate::directory::duplicates;
use crate::limits::ELEMENT_BYTES;
use crate::ops::mismatch;
use crate::term::{Field, Kind, Term};
use crate::tree::{Annotation, TypeForm};
use crate::ty::Ty;
use crate::{Diagnostic, Span, codes, vocabulary};

/// How far a value is checked.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Depth {
    Whole,
    /// Not inside a list or map. Carina checks functions so, and files that it accepts must pass.
    StackSummary,
}

const OLDER_NAMES: [(&str, &str); 6] = [
    ("string", "String"),
    ("bool", "Bool"),
    ("int", "Int"),
    ("float", "Float"),
    ("duration", "Duration"),
    ("cidr", "Ipv4Cidr"),
];

impl Evaluator<'_> {
    /// The value, or an invalid one if it does not have the type.
    pub(super) fn annotated(
        &mut self,
        value: Term,
        annotation: Option<&Annotation>,
        depth: Depth,
        subject: &dyn Fn() -> String,
    ) -> Term {
        let Some(annotation) = annotation else { return value };
        let ty = self.annotation(annotation);
        let span = value.span.clone();
        self.shared.budget.charge(if value.holds_pending() || has_optional_field(&ty) {
            value.bytes() / ELEMENT_BYTES
        } else {
            0
        });
        let checked = self.has_type(&value, &ty, depth, subject).map(|()| given_as(value, &ty));
        self.recover(checked, &span)
    }

    pub(super) fn annotation(&mut self, annotation: &Annotation) -> Ty {
        let ty = self.spend(1, &annotation.span).and_then(|()| self.type_of(annotation));
        self.check(ty).unwrap_or(Ty::Any)
    }

    fn type_of(&mut self, annotation: &Annotation) -> Result<Ty, Diagnostic> {
        let span = &annotation.span;
        Ok(match &annotation.form {
            TypeForm::Named(name) => self.named_type(name, span)?,
            TypeForm::Literal(text) => {
                self.shared.budget.spend_bytes(text.len(), span)?;
                Ty::Literal(text.as_str().into())
            }
            TypeForm::Union(members) => Ty::Union(members.iter().map(|member| self.annotation(member)).collect()),
            TypeForm::Struct(fields) => {
                self.report.extend(duplicates("the field", fields.iter().map(|(name, _)| name)));
                Ty::Struct(Arc::new(
                    fields.iter().map(|(name, ty)| (Arc::clone(&name.text), self.annotation(ty))).collect(),
                ))
            }
            TypeForm::Applied(function, inner) => match (function.as_str(), &inner.form) {
                ("list", _) => Ty::List(Arc::new(self.annotation(inner))),
                ("map", _) => Ty::Map(Arc::new(self.annotation(inner))),
                ("optional", _) => self.annotation(inner).optional(),
                ("ref", TypeForm::Named(name)) => self.older_reference(name, span),
                _ => {
                    let error = Diagnostic::error(codes::UNKNOWN_TYPE, format!("there is no type `{function}(...)`"));
                    return Err(error.at(span).help("only `list`, `map` and `optional` take a type"));
                }
            },
            TypeForm::Missing => Ty::Any,
        })
    }

    /// The oldest files have names such as `aws.vpc`, which no type has now.
    fn older_reference(&mut self, name: &str, span: &Span) -> Ty {
        let modern = match self.lookup_type(name) {
            Lookup::Found(schema) | Lookup::Older(schema) => schema.name.to_string(),
            _ => "String".to_owned(),
        };
        self.report.add(Diagnostic::older_spelling("`ref(...)`", span, &modern));
        Ty::Resource(modern.into())
    }

    fn named_type(&mut self, name: &str, span: &Span) -> Result<Ty, Diagnostic> {
        if let Some(ty) = basic_type(name) {
            return Ok(ty);
        }
        self.spend(16 + name.len(), span)?;
        if let Some((modern, ty)) = older_name(name).and_then(|modern| Some((modern, basic_type(modern)?))) {
            self.report.add(Diagnostic::older_spelling(&format!("`{name}`"), span, modern));
            return Ok(ty);
        }
        match self.lookup_type(name) {
            Lookup::Found(schema) => return Ok(Ty::Resource(schema.name.to_string().into())),
            Lookup::Older(schema) => {
                self.report.add(Diagnostic::older_spelling(&format!("`{name}`"), span, &schema.name.to_string()));
                return Ok(Ty::Resource(schema.name.to_string().into()));
            }
            _ => {}
        }
        self.type_in_schema(name).ok_or_else(|| {
            let names = vocabulary::type_names();
            let error = Diagnostic::error(codes::UNKNOWN_TYPE, format!("there is no type `{name}`")).at(span);
            match names.iter().find(|known| known.strip_prefix("aws.") == Some(name)) {
                Some(full) => error.help(format!("did you mean `{full}`?")).fix(span, *full),
                None => error
                    .help("use `String`, `Int`, `Float`, `Bool`, `Duration`, `list(T)` or `map(T)`")
                    .suggesting(name, span, names),
            }
        })
    }

    /// `aws.sqs.Queue.Url` or `aws.s3.Bucket.VersioningConfiguration.Status`: an attribute or an enum of a type.
    fn type_in_schema(&mut self, name: &str) -> Option<Ty> {
        let ["aws" | "awscc", service, resource, rest] = name.splitn(4, '.').collect::<Vec<_>>()[..] else {
            return None;
        };
        if (service, resource) == ("iam", "PolicyDocument") {
            return matches!(rest, "Version" | "Statement.Effect").then(|| Ty::Enum(name.into()));
        }
        let (Lookup::Found(schema) | Lookup::Older(schema)) = self.lookup_type(&format!("awscc.{service}.{resource}"))
        else {
            return None;
        };
        let last = rest.rsplit('.').next().unwrap_or(rest);
        if has_enum(&schema, last) {
            return Some(Ty::Enum(name.into()));
        }
        (matches!(rest, "Id" | "Arn") || schema.attribute(&snake(rest)).is_some()).then_some(Ty::STRING)
    }

    fn has_type(
        &mut self,
        value: &Term,
        ty: &Ty,
        depth: Depth,
        subject: &dyn Fn() -> String,
    ) -> Result<(), Diagnostic> {
        self.spend(1, &value.span)?;
        // The line that a secret's part is written on may be in a file that does not mask it.
        let inner = |term: &Term| if value.is_secret() { term.clone().secret().at(&value.span) } else { term.clone() };
        let refusal =
            |complaint: String| Diagnostic::error(codes::TYPE, format!("{} {complaint}", subject())).at(&value.span);
        let fits = match (&value.exposed().kind, ty) {
            (Kind::Invalid | Kind::Unknown(_), _) | (_, Ty::Any) => true,
            (Kind::Pending(pending), _) => {
                self.spend(pending.ty.comparisons_with(ty), &value.span)?;
                if let Some(complaint) = field_at_odds(&pending.ty, ty.present()) {
                    return Err(refusal(complaint).listing(&ty.present().field_names()));
                }
                pending.ty.may_fit(ty)
            }
            (Kind::Absent, _) if ty.may_be_absent() => true,
            (_, Ty::Union(_)) if ty.may_be_absent() => return self.has_type(value, ty.present(), depth, subject),
            (_, Ty::Union(members)) => {
                members.iter().any(|member| self.has_type(value, member, depth, &String::new).is_ok())
            }
            (Kind::Bool(_), Ty::Bool) | (Kind::Int(_), Ty::Int) | (Kind::Float(_), Ty::Float) => true,
            (Kind::Duration(_), Ty::Duration) | (Kind::Word(_), Ty::Enum(_)) => true,
            (Kind::String(text) | Kind::Enum(text), Ty::String(Some(kind))) => {
                self.shared.budget.spend_bytes(text.len(), &value.span)?;
                return kind.check(text).map_err(|violation| refusal(violation.to_string()));
            }
            (Kind::String(text) | Kind::Enum(text), Ty::Literal(only)) => text == only,
            (Kind::String(_) | Kind::Enum(_), _) => ty.is_text(),
            (Kind::Handle(_, handle), Ty::Resource(name)) => self.is_resource_of(handle, name),
            (Kind::Handle(..), Ty::List(_) | Ty::Map(_)) => {
                let collection = as_collection(self, value.clone())?;
                if !matches!(collection.exposed().kind, Kind::Handle(..)) {
                    return self.has_type(&collection, ty, depth, subject);
                }
                false
            }
            (Kind::List(_), Ty::List(_)) | (Kind::Map(_), Ty::Map(_) | Ty::Struct(_))
                if depth == Depth::StackSummary =>
            {
                true
            }
            (Kind::List(items), Ty::List(element)) => {
                let subject = || format!("each element of {}", subject());
                return items.iter().try_for_each(|item| self.has_type(&inner(item), element, depth, &subject));
            }
            (Kind::Map(fields), Ty::Map(element)) => {
                let subject = || format!("each value of {}", subject());
                return fields
                    .iter()
                    .try_for_each(|field| self.has_type(&inner(&field.value), element, depth, &subject));
            }
            (Kind::Map(fields), Ty::Struct(wanted)) => {
                self.spend(fields.len(), &value.span)?;
                if let Some(extra) = fields.iter().find(|field| !wanted.contains_key(&field.key)) {
                    if value.is_secret() {
                        return Err(refusal("has a field that it does not take".to_owned()).listing(&ty.field_names()));
                    }
                    let error = refusal(format!("takes no field `{}`", extra.key)).at(&extra.key_span);
                    return Err(error.listing(&ty.field_names()).suggesting(
                        &extra.key,
                        &extra.key_span,
                        ty.field_names(),
                    ));
                }
                return wanted.iter().try_for_each(|(name, ty)| {
                    let field = match value.exposed().field(name) {
                        Some(field) => field,
                        None if ty.may_be_absent() => return Ok(()),
                        None => return Err(refusal(format!("needs the field `{name}`"))),
                    };
                    self.has_type(&inner(&field.value), ty, depth, &|| format!("`{name}` of {}", subject()))
                });
            }
            _ => false,
        };
        if fits {
            return Ok(());
        }
        let wanted = ty.description();
        self.shared.budget.spend_bytes(wanted.len(), &value.span)?;
        match (value.exposed().text(), ty) {
            (Some(_), Ty::Literal(_) | Ty::Union(_)) => Err(refusal(format!(
                "takes {wanted}, not {}",
                value.shown().unwrap_or_else(|| "this String".to_owned())
            ))),
            _ => Err(mismatch(&subject(), &wanted, value)),
        }
    }

    /// Either provider's type of that name will do.
    fn is_resource_of(&self, handle: &Handle, name: &str) -> bool {
        let id = match handle {
            Handle::Resource(id) => *id,
            Handle::Wait(id) => self.waits[id.0].target,
            other => return matches!(other, Handle::StandIn(..)),
        };
        name.split_once('.').is_none_or(|(_, path)| path == self.resources[id.0].schema.name.path())
    }
}

/// Of two structs, such as an upstream's exports and an argument. That both are maps would explain nothing.
fn field_at_odds(given: &Ty, wanted: &Ty) -> Option<String> {
    let (Ty::Struct(given), Ty::Struct(wanted)) = (given, wanted) else { return None };
    let unfit = given.iter().find_map(|(name, given)| match wanted.get(name) {
        None => (!given.may_be_absent()).then(|| format!("takes no field `{name}`")),
        Some(wanted) => (!given.may_fit(wanted))
            .then(|| format!("takes {} as `{name}`, not {}", wanted.description(), given.description())),
    });
    let missing = || wanted.iter().find(|(name, wanted)| !wanted.may_be_absent() && !given.contains_key(*name));
    unfit.or_else(|| missing().map(|(name, _)| format!("needs the field `{name}`")))
}

/// Marks each reference that stands where the type says `optional`, and each optional field that is not given.
fn given_as(mut value: Term, ty: &Ty) -> Term {
    if !value.holds_pending() && !has_optional_field(ty) {
        return value;
    }
    let field = |field: &Field, ty: &Ty| field.holding(given_as(field.value.clone(), ty));
    let kind = match (&value.kind, ty.present()) {
        (Kind::List(items), Ty::List(element)) => {
            Kind::List(items.iter().map(|item| given_as(item.clone(), element)).collect())
        }
        (Kind::Map(fields), Ty::Map(element)) => Kind::Map(fields.iter().map(|one| field(one, element)).collect()),
        (Kind::Map(fields), Ty::Struct(types)) => {
            let given = fields.iter().map(|one| field(one, types.get(&one.key).unwrap_or(&Ty::Any))).collect();
            let absent = types.iter().filter(|(key, ty)| ty.may_be_absent() && value.field(key).is_none());
            return Term::new(Kind::Map(given), &value.span).lacking(absent.map(|(key, _)| Arc::clone(key)).collect());
        }
        _ => {
            value.marks.is_given_optionally |= ty.may_be_absent();
            return value;
        }
    };
    Term::new(kind, &value.span)
}

fn has_optional_field(ty: &Ty) -> bool {
    match ty.present() {
        Ty::List(element) | Ty::Map(element) => has_optional_field(element),
        Ty::Struct(types) => types.values().any(|ty| ty.may_be_absent() || has_optional_field(ty)),
        _ => false,
    }
}

fn basic_type(name: &str) -> Option<Ty> {
    Some(match name {
        "String" => Ty::STRING,
        "Int" => Ty::Int,
        "Float" => Ty::Float,
        "Bool" => Ty::Bool,
        "Duration" => Ty::Duration,
        "aws.Region" | "aws.AvailabilityZone" | "aws.AvailabilityZone.ZoneName" | "aws.AvailabilityZone.ZoneId" => {
            Ty::Enum(name.into())
        }
        "aws.iam.PolicyDocument" => Ty::Any,
        _ => Ty::String(Some(StringKind::by_name(name)?)),
    })
}

fn older_name(name: &str) -> Option<&'static str> {
    let listed = OLDER_NAMES.iter().find(|(older, _)| *older == name).map(|(_, modern)| *modern);
    let is_meant = |known: &&str| match name.strip_prefix("awscc.") {
        Some(rest) => known.strip_prefix("aws.") == Some(rest),
        None => name.contains('_') && snake(known) == name,
    };
    listed.or_else(|| vocabulary::type_names().into_iter().find(is_meant))
}

fn has_enum(schema: &ResourceType, short_name: &str) -> bool {
    let mut seen = std::collections::HashSet::new();
    let mut pending: Vec<&Shape> = schema.root().fields.iter().map(|field| &field.shape).collect();
    while let Some(shape) = pending.pop() {
        match shape {
            Shape::Enum(values) if values.short_name() == short_name => return true,
            Shape::List(list) => pending.push(&list.element),
            Shape::Map(map) => pending.push(&map.value),
            Shape::Union(members) => pending.extend(members),
            Shape::Struct(id) if seen.insert(*id) => {
                pending.extend(schema.structure(*id).fields.iter().map(|field| &field.shape))
            }
            _ => {}
        }
    }
    false
}
