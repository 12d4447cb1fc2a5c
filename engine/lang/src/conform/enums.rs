//! Finds the API value of whatever stands in an enum's place.

use std::sync::Arc;

use carina_schema::{EnumMiss, EnumShape, EnumValue, Openness, Resolved, Written};
use hashbrown::HashSet;

use super::Conformer;
use super::regions::{lists_regions, new_region, region_warning};
use crate::ops::mismatch;
use crate::term::{Kind, Source, Term};
use crate::{Diagnostic, Span, codes};

/// What it takes to offer today's spelling without changing what a file means.
#[derive(Clone, Copy)]
pub(crate) struct Spelling<'a> {
    /// A quoted string outside this block may serve as text elsewhere.
    pub block: &'a Span,
    /// The names that would be taken for a binding and not for a word.
    pub bound: &'a HashSet<Arc<str>>,
}

/// A declaration is no value, so `domain = vpc` means the word even beside `let vpc = ...`.
pub(super) fn written(value: &Term) -> Option<Written<'_>> {
    match &value.kind {
        Kind::Word(word) | Kind::Handle(word, _) => Some(Written::Word(word)),
        Kind::String(text) | Kind::Enum(text) => Some(Written::Text(text)),
        Kind::Pending(pending) => match &pending.source {
            Source::Export { binding, path, .. } if path.is_empty() => Some(Written::Word(binding)),
            _ => None,
        },
        _ => None,
    }
}

/// The API value, and a warning if it is written in an older way or is a region that we do not know.
pub(crate) fn enum_value(
    subject: &str,
    value: &Term,
    shape: &EnumShape,
    spelling: Option<Spelling>,
) -> Result<(String, Option<Diagnostic>), Diagnostic> {
    let wanted = || format!("a value of the enum {}", shape.short_name());
    let written = written(value.exposed()).ok_or_else(|| mismatch(subject, &wanted(), value))?;
    let resolved = match shape.resolve(written) {
        Ok(resolved) => resolved,
        Err(miss) => {
            let api =
                new_region(shape, written).ok_or_else(|| refusal(subject, value, written, shape, miss, spelling))?;
            Resolved { api, modern: None }
        }
    };
    if !shape.values.iter().any(|known| known.api == resolved.api)
        && lists_regions(shape)
        && let Some(warning) = region_warning(&resolved.api, value)
    {
        return Ok((resolved.api, Some(warning)));
    }
    let warning =
        resolved.modern.zip(spelling).filter(|_| is_literal(value, written)).and_then(|(modern, spelling)| {
            let modern = match written {
                Written::Text(_) if !spelling.block.contains(&value.span) => return None,
                Written::Text(_) if shape.name == "aws.Region" => format!("{}.{modern}", shape.name),
                _ if spelling.bound.contains(modern.as_str()) => format!("{}.{modern}", shape.short_name()),
                _ => modern,
            };
            let is_shadowed = modern.split('.').next().is_some_and(|root| spelling.bound.contains(root));
            let older = format!("`{}`", value.span.masked_text());
            (!is_shadowed).then(|| Diagnostic::older_spelling(&older, &value.span, &modern))
        });
    Ok((resolved.api, warning))
}

/// Whether the source has this very value there, and not a name or a call that gives it.
fn is_literal(value: &Term, written: Written) -> bool {
    let source = value.span.text();
    !value.is_secret()
        && match written {
            Written::Word(word) => source == word,
            Written::Text(text) => {
                source.strip_prefix(['\'', '"']).and_then(|rest| rest.strip_suffix(['\'', '"'])) == Some(text)
            }
        }
}

/// Where a `let` has taken the word, the value must be written in quotes.
fn unshadowed(source: String, shape: &EnumShape, spelling: Option<Spelling>) -> String {
    let is_bound = |word: &str| spelling.is_some_and(|spelling| spelling.bound.contains(word));
    if !is_bound(source.split('.').next().unwrap_or_default()) {
        return source;
    }
    match shape.resolve(Written::Word(&source)) {
        Ok(Resolved { api, .. }) => format!("'{api}'"),
        Err(_) => source,
    }
}

fn refusal(
    subject: &str,
    value: &Term,
    written: Written,
    shape: &EnumShape,
    miss: EnumMiss,
    spelling: Option<Spelling>,
) -> Diagnostic {
    let given = match written {
        Written::Word(word) if !value.is_secret() => format!("`{word}`"),
        _ => value.shown().unwrap_or_else(|| "this value".to_owned()),
    };
    let error = Diagnostic::error(codes::INVALID_VALUE, format!("{subject} does not take {given}")).at(&value.span);
    let writable = |value: &EnumValue| unshadowed(shape.source_for(&value.api), shape, spelling);
    match miss {
        EnumMiss::OtherEnum { qualifier } if !value.is_secret() => {
            error.help(format!("`{qualifier}` is another enum; this one is `{}`", shape.name))
        }
        EnumMiss::UnknownValue { suggestion: Some(word) } if !value.is_secret() => {
            let word = unshadowed(word, shape, spelling);
            let error = error.help(format!("did you mean `{word}`?"));
            if is_literal(value, written) { error.fix(&value.span, word) } else { error }
        }
        _ if shape.openness == Openness::Closed => error.listing(&Vec::from_iter(shape.values.iter().map(writable))),
        _ => error.help("put the value in quotes, as AWS spells it"),
    }
}

/// The region or zone that a word such as `aws.Region.eu_west_1` names, whatever it is given to.
pub(crate) fn place_of(word: &str) -> Option<String> {
    let (qualifier, _) = word.rsplit_once('.')?;
    let is_place = matches!(
        qualifier.strip_prefix("awscc.").or(qualifier.strip_prefix("aws."))?,
        "Region" | "AvailabilityZone" | "AvailabilityZone.ZoneName"
    );
    let resolved = is_place.then(|| EnumShape::new(qualifier, [], Openness::Place).resolve(Written::Word(word)))?;
    resolved.ok().map(|place| place.api)
}

impl Conformer<'_> {
    pub(super) fn enumerated(&mut self, value: &Term, shape: &EnumShape) -> Term {
        if let Kind::Enum(api) = &value.kind
            && shape.values.iter().any(|known| known.api == **api)
        {
            return value.clone();
        }
        match enum_value(&self.subject(), &self.hidden(value), shape, self.spelling) {
            Ok((api, warning)) => {
                self.diagnostics.extend(warning);
                Term::new(Kind::Enum(api.into()), &value.span)
            }
            Err(error) => self.refuse(error, value),
        }
    }
}
