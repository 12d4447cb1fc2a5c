//! The built-in functions of lists and maps.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::call::{Call, Called, waits, waits_for_list};
use super::comparison::{self, Known};
use super::{Outcome, mismatch, operands};
use crate::Diagnostic;
use crate::term::{Field, Kind, Term};
use crate::ty::Ty;

fn waits_for_map() -> Called {
    waits(Ty::Map(Arc::new(Ty::Any)))
}

/// The result is to be some of the elements of the argument at `position`.
fn waits_for_elements(call: &Call, position: usize) -> Called {
    waits_for_list(Ty::of_term(&call.arguments[position]).element().unwrap_or(Ty::Any))
}

pub(super) fn concat(call: &Call) -> Called {
    let (Some(extra), Some(base)) = (call.list(0)?, call.list(1)?) else { return waits_for_list(Ty::Any) };
    call.done(Kind::List(base.iter().chain(extra).cloned().collect()))
}

pub(super) fn flatten(call: &Call) -> Called {
    let Some(items) = call.list(0)? else { return waits_for_list(Ty::Any) };
    let mut flat = Vec::new();
    for item in items {
        match &item.exposed().kind {
            Kind::List(inner) => flat.extend(inner.iter().cloned()),
            Kind::Pending(pending) if pending.ty.element().is_some() => return waits_for_list(Ty::Any),
            Kind::Unknown(unknown) if !unknown.is_partly_known() && !item.exposed().marks.is_text => {
                return waits_for_list(Ty::Any);
            }
            _ => flat.push(item.clone()),
        }
    }
    // The length would tell of a secret list's.
    let hides_a_list = items.iter().any(|item| item.is_secret() && matches!(item.exposed().kind, Kind::List(_)));
    Ok(Outcome::Done(Term::list(flat, call.span).secret_if(hides_a_list)))
}

pub(super) fn length(call: &Call) -> Called {
    let value = &call.arguments[0];
    let length = match &value.exposed().kind {
        Kind::String(text) | Kind::Enum(text) => text.len(),
        Kind::List(items) => items.len(),
        Kind::Map(fields) => fields.len(),
        Kind::Pending(_) | Kind::Unknown(_) => return waits(Ty::Int),
        _ => return Err(mismatch(&call.subject, "a list, a map or a String", value)),
    };
    call.done(Kind::Int(length as i64))
}

pub(super) fn keys(call: &Call) -> Called {
    let Some(fields) = call.map(0)? else { return waits_for_list(Ty::STRING) };
    call.done(Kind::List(fields.iter().map(|field| Term::string(field.key.clone(), call.span)).collect()))
}

pub(super) fn values(call: &Call) -> Called {
    let Some(fields) = call.map(0)? else { return waits_for_list(Ty::Any) };
    call.done(Kind::List(fields.iter().map(|field| field.value.clone()).collect()))
}

pub(super) fn lookup(call: &Call) -> Called {
    let (Some(_), Some(key)) = (call.map(0)?, call.text(1)?) else {
        let (map, default) = (call.arguments[0].exposed(), &call.arguments[2]);
        // Only where the result is Unknown, which is paid for by the size of the arguments.
        let is_text = !call.arguments.iter().any(Term::holds_pending)
            && !map.is_open()
            && map.members().chain([default]).all(|value| Ty::of_term(value).is_text());
        return waits(if is_text { Ty::STRING } else { Ty::Any.optional_if(default.may_be_absent()) });
    };
    let found = call.arguments[0].exposed().field(key);
    Ok(Outcome::Done(found.map_or(&call.arguments[2], |field| &field.value).clone()))
}

pub(super) fn pick(call: &Call) -> Called {
    let Some(selector) = call.text(0)? else { return waits(Ty::Any) };
    let key = selector.strip_prefix('.').ok_or_else(|| {
        call.refusal(0, "takes a field's name with a dot before it").help("as in `map('.id', items)`")
    })?;
    let collection = &call.arguments[1];
    let field_of = |element: &Term| {
        let hidden = element.clone().secret_if(collection.is_secret());
        if operands::map(&call.subject, &hidden)?.is_none() {
            return Ok(None);
        }
        let lacking = || call.refusal(1, "needs the field in every element, and one lacks it");
        let field = element.exposed().field(key).ok_or_else(lacking)?;
        Ok::<_, Diagnostic>(Some(field.value.clone().secret_if(element.is_secret())))
    };
    let picked = match &collection.exposed().kind {
        Kind::List(items) => items.iter().map(field_of).collect::<Result<Option<_>, _>>()?.map(Kind::List),
        Kind::Map(fields) => {
            let picked = fields.iter().map(|field| Ok(field_of(&field.value)?.map(|value| field.holding(value))));
            picked.collect::<Result<Option<_>, Diagnostic>>()?.map(Kind::Map)
        }
        Kind::Pending(_) | Kind::Unknown(_) => None,
        _ => return Err(mismatch(&call.subject, "a list or a map", collection)),
    };
    picked.map_or(waits(Ty::Any), |picked| call.done(picked))
}

pub(super) fn merge(call: &Call) -> Called {
    let (Some(extra), Some(base)) = (call.map(0)?, call.map(1)?) else { return waits_for_map() };
    Ok(Outcome::Done(Term::map(base.iter().chain(extra).cloned(), call.span)))
}

pub(super) fn zip_map(call: &Call) -> Called {
    let (Some(keys), Some(values)) = (call.list(0)?, call.list(1)?) else { return waits_for_map() };
    if keys.len() != values.len() {
        return Err(call.refusal(1, "takes as many values as keys").help("make both lists from one collection"));
    }
    let field = |(key, value): (&Term, &Term)| {
        let key = key.clone().secret_if(call.arguments[0].is_secret());
        let text = operands::text("a key of `zip_map`", &key)?;
        Ok(text.map(|text| Field { key_span: key.span.clone(), ..Field::new(text, value.clone()) }))
    };
    let fields: Vec<Option<Field>> = keys.iter().zip(values).map(field).collect::<Result<_, Diagnostic>>()?;
    let Some(fields) = fields.into_iter().collect::<Option<Vec<_>>>() else { return waits_for_map() };
    Ok(Outcome::Done(Term::map(fields, call.span)))
}

/// One element that is known to be equal decides, whatever the others turn out to be.
pub(super) fn contains(call: &Call) -> Called {
    let (item, collection) = (&call.arguments[0], &call.arguments[1]);
    let found = match &collection.exposed().kind {
        Kind::Map(_) => call.text(0)?.map(|key| collection.exposed().field(key).is_some()),
        Kind::String(text) | Kind::Enum(text) => call.text(0)?.map(|piece| text.contains(piece)),
        Kind::List(items) => {
            call.arguments.iter().try_for_each(|argument| comparison::check(&call.subject, argument))?;
            let answers: Vec<Option<bool>> = items.iter().map(|other| comparison::are_equal(item, other)).collect();
            let is_found = answers.contains(&Some(true));
            (is_found || !answers.contains(&None)).then_some(is_found)
        }
        Kind::Pending(_) | Kind::Unknown(_) => None,
        _ => return Err(mismatch(&call.subject, "a list, a map or a String", collection)),
    };
    found.map_or(waits(Ty::Bool), |found| call.done(Kind::Bool(found)))
}

pub(super) fn slice(call: &Call) -> Called {
    let (Some(start), Some(end), Some(items)) = (call.count(0)?, call.count(1)?, call.list(2)?) else {
        return waits_for_elements(call, 2);
    };
    call.done(Kind::List(items.iter().take(end).skip(start).cloned().collect()))
}

pub(super) fn sort(call: &Call) -> Called {
    let Some(items) = call.list(0)? else { return waits_for_elements(call, 0) };
    let mut known = items.iter().filter(|item| !item.is_open()).peekable();
    let first = known.peek().copied();
    if let Some(odd) = first.and_then(|first| known.find(|item| !comparison::have_an_order(first, item))) {
        let error = call.refusal(0, "takes a list of only Strings, only numbers or only Durations");
        return Err(error.at(&odd.span).help("`to_string` makes a String of a number"));
    }
    if items.iter().any(Term::is_open) {
        return waits_for_elements(call, 0);
    }
    let mut sorted = items.to_vec();
    sorted.sort_by(|a, b| Known::of(a).zip(Known::of(b)).map_or(Ordering::Equal, |(a, b)| a.cmp(&b)));
    call.done(Kind::List(sorted.into()))
}

pub(super) fn distinct(call: &Call) -> Called {
    let Some(items) = call.list(0)? else { return waits_for_elements(call, 0) };
    comparison::check(&call.subject, &call.arguments[0])?;
    let Some(known) = items.iter().map(Known::of).collect::<Option<Vec<_>>>() else {
        return waits_for_elements(call, 0);
    };
    let mut seen = BTreeSet::new();
    let firsts = items.iter().zip(known).filter_map(|(item, known)| seen.insert(known).then(|| item.clone()));
    call.done(Kind::List(firsts.collect()))
}
