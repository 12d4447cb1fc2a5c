//! What can be done with values. Loading and planning share it: an operation whose operands are still
//! to come is kept as it is, and applied again when they are there.

mod builtins;
mod call;
mod collections;
mod comparison;
mod json;
mod networks;
mod numbers;
mod objects;
mod operands;
mod operators;
mod steps;
mod strings;
mod tags;
mod text;
mod yaml;

pub(crate) use builtins::Builtin;
pub(crate) use operands::mismatch;
pub(crate) use operators::Operator;
pub(crate) use steps::{miss, step_for};

use crate::limits::{Budget, ELEMENT_BYTES};
use crate::term::{Kind, Source, Term};
use crate::ty::Ty;
use crate::{Diagnostic, Span, Step, codes};

#[derive(Clone)]
pub(crate) enum Operation {
    Interpolate,
    Call(Builtin),
    Operator(Operator),
    Step(Step),
    /// The first operand, unless it turns out to be absent.
    Fallback,
    /// Makes a map of a list of `key` and `value` maps.
    Pairs,
    /// The first operand's tags, overlaid by the second's.
    MergeTags,
    /// The media type for the extension of the first operand that has a known one.
    ContentType {
        otherwise: &'static str,
    },
    /// The digest of an object whose content is the operand.
    ContentDigest,
    /// The first operand's part at the second.
    Index,
    /// A list or a map, once it is known which of its members are absent.
    Compact,
    /// The second operand if the first is true, and else the third.
    Choose,
    /// The second operand for each element of the first, in place of the variables of the loop with this number.
    Each {
        of_loop: usize,
        is_keyed: bool,
    },
}

enum Outcome {
    Done(Term),
    /// An operand is needed and has not come. The result will have this type.
    Waits(Ty),
}

/// The result is secret if it tells anything about a secret. An error never shows an operand.
pub(crate) fn apply(
    operation: Operation,
    operands: Vec<Term>,
    span: &Span,
    budget: &mut Budget,
) -> Result<Term, Diagnostic> {
    if operands.iter().any(Term::holds_invalid) {
        return Ok(Term::invalid(span));
    }
    let is_secret = operation.tells_of_a_secret(&operands);
    // A secret's parts may be written in a file that does not mask them, so an error must not point there.
    let outcome =
        operation.outcome(&operands, span, budget).map_err(|error| if is_secret { error.at(span) } else { error })?;
    let is_picking = operation.is_picking();
    let read = match operation {
        _ if is_picking => 1,
        Operation::Call(builtin) if builtin.reads_every_part() => {
            operands.iter().map(|operand| 2 * operand.bytes() / ELEMENT_BYTES).sum()
        }
        _ => operands.iter().map(breadth).sum(),
    };
    let result = match outcome {
        Outcome::Done(result) => result.at(span).made_from(&operands),
        Outcome::Waits(ty) => postponed(operation, operands, ty, span, budget)?,
    };
    budget.spend(read + if is_picking { 0 } else { breadth(&result) }, span)?;
    decided(result, is_secret)?.within_limits()
}

/// A value that a secret may have chosen. Whether something is there cannot be kept secret.
pub(crate) fn decided(result: Term, by_secret: bool) -> Result<Term, Diagnostic> {
    if by_secret && result.is_absent() {
        let error = Diagnostic::error(codes::TYPE, "a secret cannot decide whether something is left out");
        return Err(error.at(&result.span).help("the plan would give it away: give a value in either case"));
    }
    Ok(result.secret_if(by_secret))
}

fn postponed(
    operation: Operation,
    operands: Vec<Term>,
    ty: Ty,
    span: &Span,
    budget: &mut Budget,
) -> Result<Term, Diagnostic> {
    if operands.iter().any(Term::holds_pending) {
        return Ok(Term::pending(Source::Operation(operation, operands), ty, span));
    }
    budget.spend_bytes(operands.iter().map(Term::bytes).sum(), span)?;
    Ok(match Term::list(operands, span).latest_unknown() {
        Some(unknown) => Term::unknown(unknown, &ty, span),
        None => Term::invalid(span),
    })
}

impl Operation {
    fn outcome(&self, operands: &[Term], span: &Span, budget: &mut Budget) -> Result<Outcome, Diagnostic> {
        match self {
            Operation::Interpolate => text::interpolate("an interpolation", operands, span),
            Operation::Call(builtin) => builtin.call(operands, span, budget),
            Operation::Operator(operator) => operator.apply(operands, span),
            Operation::Step(step) => steps::take(&operands[0], step, span),
            Operation::Index => steps::index(&operands[0], &operands[1], span),
            Operation::Compact if operands[0].members().any(Term::may_be_absent) => {
                Ok(Outcome::Waits(Ty::of_term(&operands[0])))
            }
            Operation::Compact => Ok(Outcome::Done(operands[0].clone())),
            // Their operands are not all to be computed, so `substitute` takes them apart itself.
            Operation::Choose | Operation::Each { .. } => Ok(Outcome::Waits(Ty::Any)),
            Operation::Fallback if operands[0].is_open() => {
                Ok(Outcome::Waits(Ty::Any.optional_if(operands[1].may_be_absent())))
            }
            Operation::Fallback => Ok(Outcome::Done(operands[0].clone())),
            Operation::ContentType { otherwise } => Ok(objects::content_type(operands, otherwise, span)),
            Operation::ContentDigest => objects::content_digest(&operands[0], span),
            Operation::Pairs => tags::from_pairs(&operands[0]),
            Operation::MergeTags => tags::merge(&operands[0], &operands[1]),
        }
    }

    /// Whether a secret decides the result, and is not only handed through.
    fn tells_of_a_secret(&self, operands: &[Term]) -> bool {
        match self {
            Operation::Call(builtin) if builtin.reads_every_part() => operands.iter().any(Term::holds_secret),
            Operation::Call(Builtin::ZipMap) => operands[0].holds_secret() || operands[1].is_secret(),
            Operation::Call(Builtin::Lookup) => operands[..2].iter().any(Term::is_secret),
            Operation::Fallback => operands[0].is_secret(),
            _ => operands.iter().any(Term::is_secret),
        }
    }

    /// It takes no longer for a large operand.
    fn is_picking(&self) -> bool {
        use Builtin::{Length, Lookup, Secret};
        matches!(
            self,
            Operation::Step(_) | Operation::Index | Operation::Fallback | Operation::Call(Length | Lookup | Secret)
        )
    }
}

/// The steps that it takes to read or build a term, its parts being shared.
fn breadth(term: &Term) -> usize {
    let term = term.exposed();
    1 + match &term.kind {
        Kind::List(items) => 2 * items.len(),
        Kind::Map(fields) => 3 * fields.len(),
        Kind::String(_) | Kind::Enum(_) | Kind::Word(_) | Kind::Unknown(_) => term.bytes() / ELEMENT_BYTES,
        Kind::Pending(pending) => match &pending.source {
            Source::Operation(_, operands) => 2 * operands.len(),
            _ => 0,
        },
        _ => 0,
    }
}
