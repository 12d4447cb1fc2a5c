//! Arithmetic, comparison and logic.

use std::cmp::Ordering;

use carina_syntax::SyntaxKind;

use super::{Outcome, mismatch, operands};
use crate::term::{Kind, Term};
use crate::ty::Ty;
use crate::{Diagnostic, Span, codes};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    And,
    Or,
    Not,
}

const SPELLINGS: [(Operator, SyntaxKind, &str); 14] = [
    (Operator::Add, SyntaxKind::Plus, "`+`"),
    (Operator::Subtract, SyntaxKind::Minus, "`-`"),
    (Operator::Multiply, SyntaxKind::Star, "`*`"),
    (Operator::Divide, SyntaxKind::Slash, "`/`"),
    (Operator::Remainder, SyntaxKind::Percent, "`%`"),
    (Operator::Equal, SyntaxKind::Equal, "`==`"),
    (Operator::NotEqual, SyntaxKind::NotEqual, "`!=`"),
    (Operator::Less, SyntaxKind::Less, "`<`"),
    (Operator::LessOrEqual, SyntaxKind::LessOrEqual, "`<=`"),
    (Operator::Greater, SyntaxKind::Greater, "`>`"),
    (Operator::GreaterOrEqual, SyntaxKind::GreaterOrEqual, "`>=`"),
    (Operator::And, SyntaxKind::And, "`&&`"),
    (Operator::Or, SyntaxKind::Or, "`||`"),
    (Operator::Not, SyntaxKind::Not, "`!`"),
];

impl Operator {
    pub fn of_token(token: SyntaxKind) -> Option<Operator> {
        SPELLINGS.iter().find(|(_, kind, _)| *kind == token).map(|(operator, ..)| *operator)
    }

    /// In backticks.
    pub fn symbol(self) -> &'static str {
        SPELLINGS.iter().find(|(operator, ..)| *operator == self).map_or("", |(.., symbol)| symbol)
    }

    /// `Not` takes one operand, and the others two.
    pub(super) fn apply(self, operands: &[Term], span: &Span) -> Result<Outcome, Diagnostic> {
        let (left, right) = (&operands[0], &operands[operands.len() - 1]);
        let truth = match self {
            Self::Add | Self::Subtract | Self::Multiply | Self::Divide | Self::Remainder => {
                return self.calculate(left, right, span);
            }
            Self::Not => operands::boolean(self.symbol(), left)?.map(|value| !value),
            Self::And | Self::Or => {
                let both = operands::boolean(self.symbol(), left)?.zip(operands::boolean(self.symbol(), right)?);
                both.map(|(left, right)| if self == Self::And { left && right } else { left || right })
            }
            Self::Equal => self.are_equal(left, right)?,
            Self::NotEqual => self.are_equal(left, right)?.map(|equal| !equal),
            Self::Less => self.order(left, right)?.map(Ordering::is_lt),
            Self::LessOrEqual => self.order(left, right)?.map(Ordering::is_le),
            Self::Greater => self.order(left, right)?.map(Ordering::is_gt),
            Self::GreaterOrEqual => self.order(left, right)?.map(Ordering::is_ge),
        };
        Ok(truth.map_or(Outcome::Waits(Ty::Bool), |truth| Outcome::Done(Term::new(Kind::Bool(truth), span))))
    }

    fn calculate(self, left: &Term, right: &Term, span: &Span) -> Result<Outcome, Diagnostic> {
        let int = |operand: &Term| {
            operands::int(self.symbol(), operand).map_err(|error| match operand.exposed().kind {
                Kind::String(_) if self == Self::Add => error.help("join strings by interpolation: \"${a}${b}\""),
                _ => error,
            })
        };
        let (Some(left), Some(right)) = (int(left)?, int(right)?) else { return Ok(Outcome::Waits(Ty::Int)) };
        let failure = |message| Diagnostic::error(codes::INVALID_VALUE, message).at(span);
        let result = match self {
            Self::Divide | Self::Remainder if right == 0 => return Err(failure("this divides by zero")),
            Self::Add => left.checked_add(right),
            Self::Subtract => left.checked_sub(right),
            Self::Multiply => left.checked_mul(right),
            Self::Divide => left.checked_div(right),
            _ => left.checked_rem(right),
        };
        let result = result.ok_or_else(|| failure("the result does not fit in a 64-bit integer"))?;
        Ok(Outcome::Done(Term::new(Kind::Int(result), span)))
    }

    fn are_equal(self, left: &Term, right: &Term) -> Result<Option<bool>, Diagnostic> {
        let is_null = |term: &Term| matches!(&term.kind, Kind::Word(word) if &**word == "null");
        Ok(Some(match (&left.exposed().kind, &right.exposed().kind) {
            _ if is_null(left) || is_null(right) => {
                let other = if is_null(left) { right } else { left };
                if other.is_open() && other.may_be_absent() {
                    return Ok(None);
                }
                is_null(other) || other.is_absent()
            }
            (Kind::String(a) | Kind::Enum(a), Kind::String(b) | Kind::Enum(b)) => a == b,
            (Kind::Bool(a), Kind::Bool(b)) => a == b,
            _ => {
                return Ok(self.compare(left, right, "two Strings, numbers, Bools or Durations")?.map(Ordering::is_eq));
            }
        }))
    }

    fn order(self, left: &Term, right: &Term) -> Result<Option<Ordering>, Diagnostic> {
        self.compare(left, right, "two numbers or two Durations")
    }

    fn compare(self, left: &Term, right: &Term, wanted: &str) -> Result<Option<Ordering>, Diagnostic> {
        let is_scalar = |term: &&Term| {
            use Kind::*;
            term.is_open()
                || matches!(term.exposed().kind, Bool(_) | Int(_) | Float(_) | Duration(_) | String(_) | Enum(_))
        };
        if let Some(other) = [left, right].into_iter().find(|term| !is_scalar(term)) {
            return Err(mismatch(self.symbol(), wanted, other));
        }
        match (&left.exposed().kind, &right.exposed().kind) {
            _ if left.is_open() || right.is_open() => Ok(None),
            (Kind::Int(a), Kind::Int(b)) | (Kind::Duration(a), Kind::Duration(b)) => Ok(Some(a.cmp(b))),
            (Kind::Int(_) | Kind::Float(_), Kind::Int(_) | Kind::Float(_)) => {
                let both = operands::number(self.symbol(), left)?.zip(operands::number(self.symbol(), right)?);
                Ok(both.map(|(a, b)| a.partial_cmp(&b).unwrap_or(Ordering::Equal)))
            }
            _ => {
                let (symbol, left_is, right_is) = (self.symbol(), left.description(), right.description());
                let message = format!("{symbol} takes {wanted}, not {left_is} and {right_is}");
                Err(Diagnostic::error(codes::TYPE, message).at(&right.span))
            }
        }
    }
}
