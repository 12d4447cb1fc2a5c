//! The built-in functions of numbers.

use super::call::{Call, Called, waits, waits_for_list};
use super::operands;
use crate::limits::{self, ELEMENT_BYTES};
use crate::term::{Kind, Term};
use crate::ty::Ty;

pub(super) fn choose(call: &Call, of_ints: fn(i64, i64) -> i64, of_floats: fn(f64, f64) -> f64) -> Called {
    let (a, b) = (&call.arguments[0], &call.arguments[1]);
    let both = operands::number(&call.subject, a)?.zip(operands::number(&call.subject, b)?);
    match (&a.exposed().kind, &b.exposed().kind, both) {
        (Kind::Int(a), Kind::Int(b), _) => call.done(Kind::Int(of_ints(*a, *b))),
        (_, _, Some((a, b))) => call.done(Kind::Float(of_floats(a, b))),
        (_, _, None) => waits(Ty::Any),
    }
}

pub(super) fn range(call: &Call) -> Called {
    let (Some(start), Some(end)) = (call.int(0)?, call.int(1)?) else { return waits_for_list(Ty::Int) };
    let count = usize::try_from(end.saturating_sub(start).max(0)).unwrap_or(usize::MAX);
    limits::check_size(count.saturating_mul(ELEMENT_BYTES), call.span)
        .map_err(|error| error.help("give `range` a start and an end that are nearer"))?;
    call.done(Kind::List((start..end).map(|number| Term::new(Kind::Int(number), call.span)).collect()))
}

pub(super) fn to_int(call: &Call) -> Called {
    match &call.arguments[0].exposed().kind {
        Kind::Int(number) => return call.done(Kind::Int(*number)),
        Kind::Pending(pending) if pending.ty.may_fit(&Ty::Int) => return waits(Ty::Int),
        _ => {}
    }
    let Some(text) = call.text(0)? else { return waits(Ty::Int) };
    let number = text.parse().map_err(|_| {
        let error = call.refusal(0, "takes the digits of a 64-bit integer, with or without a sign");
        error.help("`trim` removes space and line breaks around them")
    })?;
    call.done(Kind::Int(number))
}
