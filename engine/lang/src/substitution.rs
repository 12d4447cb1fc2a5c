//! Finishes a term, by putting values in the place of what is pending and computing what waited for them.

use crate::limits::{Budget, Size};
use crate::ops::{self, Operation, Operator, mismatch};
use crate::term::{Field, Kind, Pending, Source, Term};
use crate::ty::Ty;
use crate::{Diagnostic, Span, codes};

/// Gives the term for a reference, an export or a placeholder, or `None` to leave it pending.
type Supplier<'a> = dyn FnMut(&Pending, &Span) -> Result<Option<Term>, Diagnostic> + 'a;

pub(crate) fn substitute(term: &Term, supply: &mut Supplier, budget: &mut Budget) -> Result<Term, Diagnostic> {
    budget.spend(1, &term.span)?;
    if !term.holds_pending() {
        return Ok(term.clone());
    }
    let span = &term.span;
    let substituted = match &term.kind {
        Kind::List(items) => Term::list(all(items, supply, budget)?, span),
        Kind::Secret(inner) => substitute(inner, supply, budget)?.secret(),
        Kind::Map(fields) => {
            let entry = |field: &Field| Ok(field.holding(substitute(&field.value, supply, budget)?));
            Term::map(fields.iter().map(entry).collect::<Result<Vec<_>, Diagnostic>>()?, span)
        }
        Kind::Pending(pending) => match &pending.source {
            Source::Operation(operation, operands) => {
                compute(Waiting { term, ty: &pending.ty, operation, operands }, supply, budget)?
            }
            _ => {
                let supplied = supply(pending, span)?.unwrap_or_else(|| term.clone());
                budget.spend_bytes(supplied.bytes(), span)?;
                supplied.at(span)
            }
        },
        _ => term.clone(),
    };
    substituted.within_limits()
}

fn all(terms: &[Term], supply: &mut Supplier, budget: &mut Budget) -> Result<Vec<Term>, Diagnostic> {
    terms.iter().map(|term| substitute(term, supply, budget)).collect()
}

#[derive(Clone, Copy)]
struct Waiting<'a> {
    term: &'a Term,
    ty: &'a Ty,
    operation: &'a Operation,
    operands: &'a [Term],
}

impl Waiting<'_> {
    /// The result while the operand that decides it has not come.
    fn behind(self, first: &Term) -> Term {
        match first.latest_unknown().filter(|_| !first.holds_pending()) {
            Some(unknown) => Term::unknown(unknown, self.ty, &self.term.span).secret_if(first.is_secret()),
            None => self.term.clone(),
        }
    }
}

/// The first operand may decide that another is not needed, and a mistake in that one is then no mistake.
fn compute(waiting: Waiting, supply: &mut Supplier, budget: &mut Budget) -> Result<Term, Diagnostic> {
    let Waiting { term, operation, operands, .. } = waiting;
    let first = match (substitute(&operands[0], supply, budget), operation) {
        (Err(error), Operation::Fallback) if error.code == codes::NO_VALUE => Term::absent(&term.span),
        (first, _) => first?,
    };
    match (operation, &first.exposed().kind) {
        (Operation::Fallback, Kind::Absent) => substitute(&operands[1], supply, budget),
        (Operation::Fallback, _) if first.holds_pending() => Ok(term.clone()),
        (Operation::Fallback, Kind::Unknown(unknown)) => {
            Ok(Term::unknown(unknown.clone(), waiting.ty, &first.span).secret_if(first.is_secret()))
        }
        (Operation::Fallback, _)
        | (Operation::Operator(Operator::And), Kind::Bool(false))
        | (Operation::Operator(Operator::Or), Kind::Bool(true)) => Ok(first),
        (Operation::Choose | Operation::Each { .. }, _) if first.is_open() => Ok(waiting.behind(&first)),
        (Operation::Choose, Kind::Bool(truth)) => {
            ops::decided(substitute(&operands[if *truth { 1 } else { 2 }], supply, budget)?, first.is_secret())
        }
        (Operation::Choose, _) => Err(mismatch("`if`", "a Bool", &first)),
        (Operation::Each { of_loop, is_keyed }, _) => {
            let items = each(*of_loop, elements(&first, *is_keyed)?, &operands[1], supply, budget)?;
            compacted(Term::list(items, &term.span).secret_if(first.is_secret()), budget)
        }
        _ => {
            let operands = std::iter::once(first).chain(all(&operands[1..], supply, budget)?).collect();
            ops::apply(operation.clone(), operands, &term.span, budget)
        }
    }
}

/// A list or a map has no known shape while a member may yet turn out to be absent.
pub(crate) fn compacted(collection: Term, budget: &mut Budget) -> Result<Term, Diagnostic> {
    let exposed = collection.exposed();
    if !exposed.members().any(Term::may_be_absent) {
        return Ok(collection);
    }
    Ok(ops::apply(Operation::Compact, vec![exposed.clone()], &collection.span, budget)?
        .secret_if(collection.is_secret()))
}

/// Each index or key with its element. Those of a secret are secret.
pub(crate) fn elements(collection: &Term, is_keyed: bool) -> Result<Vec<[Term; 2]>, Diagnostic> {
    let hidden = |term: Term| if collection.is_secret() { term.secret().at(&collection.span) } else { term };
    match &collection.exposed().kind {
        Kind::List(items) if !is_keyed => {
            let indexed = |(index, item): (i64, &Term)| [Term::new(Kind::Int(index), &item.span), hidden(item.clone())];
            Ok((0..).zip(items.iter()).map(indexed).collect())
        }
        Kind::Map(fields) if is_keyed => {
            let keyed = |field: &Field| [Term::string(field.key.clone(), &field.key_span), field.value.clone()];
            Ok(fields.iter().map(|field| keyed(field).map(hidden)).collect())
        }
        _ => Err(wrong_collection(collection, is_keyed)),
    }
}

pub(crate) fn wrong_collection(collection: &Term, is_keyed: bool) -> Diagnostic {
    let error = mismatch("this loop", if is_keyed { "a map" } else { "a list" }, collection);
    match &collection.kind {
        Kind::Word(_) | Kind::Absent => error,
        _ => error.help("the forms are `for x in list`, `for (i, x) in list` and `for k, v in map`"),
    }
}

fn each(
    number: usize,
    elements: Vec<[Term; 2]>,
    body: &Term,
    supply: &mut Supplier,
    budget: &mut Budget,
) -> Result<Vec<Term>, Diagnostic> {
    let mut size = Size::default();
    let result = |variables: [Term; 2]| {
        let mut with_variables = |pending: &Pending, span: &Span| match pending.source {
            Source::Variable { of_loop, is_element, .. } if of_loop == number => {
                Ok(Some(variables[usize::from(is_element)].clone()))
            }
            _ => supply(pending, span),
        };
        size.add(substitute(body, &mut with_variables, budget)?)
    };
    elements.into_iter().map(result).collect()
}
