//! Compares whole values, for `contains`, `distinct` and `sort`. Values of different types are unequal, except that
//! `1` is `1.0`.

use std::cmp::Ordering;

use super::mismatch;
use crate::Diagnostic;
use crate::term::{Kind, Term};

/// A value with no part still to come.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Known<'a> {
    Bool(bool),
    Number(Number),
    Duration(i64),
    Text(&'a str),
    List(Vec<Known<'a>>),
    Map(Vec<(&'a str, Known<'a>)>),
}

/// The nearest float, and what an integer has beyond it. A float alone would make large integers equal.
#[derive(PartialEq)]
pub(super) struct Number(f64, i128);

impl Eq for Number {}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        // No value is NaN.
        self.0.partial_cmp(&other.0).unwrap_or(Ordering::Equal).then(self.1.cmp(&other.1))
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<'a> Known<'a> {
    pub fn of(term: &'a Term) -> Option<Known<'a>> {
        Some(match &term.exposed().kind {
            Kind::Bool(value) => Known::Bool(*value),
            Kind::Int(value) => Known::Number(Number(*value as f64, i128::from(*value) - *value as f64 as i128)),
            Kind::Float(value) => Known::Number(Number(*value, 0)),
            Kind::Duration(seconds) => Known::Duration(*seconds),
            Kind::String(text) | Kind::Enum(text) => Known::Text(text),
            Kind::List(items) => Known::List(items.iter().map(Known::of).collect::<Option<_>>()?),
            Kind::Map(fields) => Known::Map(
                fields.iter().map(|field| Some((&*field.key, Known::of(&field.value)?))).collect::<Option<_>>()?,
            ),
            _ => return None,
        })
    }
}

/// Refuses a word, a function or a declaration at any depth.
pub(super) fn check(subject: &str, term: &Term) -> Result<(), Diagnostic> {
    term.first_non_data().map_or(Ok(()), |other| Err(mismatch(subject, "data", &other)))
}

pub(super) fn have_an_order(a: &Term, b: &Term) -> bool {
    use Kind::*;
    matches!(
        (&a.exposed().kind, &b.exposed().kind),
        (Int(_) | Float(_), Int(_) | Float(_))
            | (Duration(_), Duration(_))
            | (String(_) | Enum(_), String(_) | Enum(_))
    )
}

/// `None` if it turns on a part that is still to come. It takes no longer than the smaller value takes to read.
pub(super) fn are_equal(a: &Term, b: &Term) -> Option<bool> {
    match (&a.exposed().kind, &b.exposed().kind) {
        _ if a.is_open() || b.is_open() => None,
        (Kind::List(a), Kind::List(b)) if a.len() == b.len() => all_equal(a.iter().zip(b.iter())),
        (Kind::Map(a), Kind::Map(b)) if a.iter().map(|field| &field.key).eq(b.iter().map(|field| &field.key)) => {
            all_equal(a.iter().zip(b.iter()).map(|(a, b)| (&a.value, &b.value)))
        }
        (Kind::List(_) | Kind::Map(_), _) | (_, Kind::List(_) | Kind::Map(_)) => Some(false),
        _ => Some(Known::of(a) == Known::of(b)),
    }
}

fn all_equal<'a>(pairs: impl Iterator<Item = (&'a Term, &'a Term)>) -> Option<bool> {
    let mut answer = Some(true);
    for (a, b) in pairs {
        match are_equal(a, b) {
            Some(true) => {}
            Some(false) => return Some(false),
            None => answer = None,
        }
    }
    answer
}
