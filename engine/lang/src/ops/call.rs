//! One call of a built-in function. An argument that is read as `None` has not come yet.

use std::sync::Arc;

use super::{Outcome, operands};
use crate::term::{Field, Kind, Term};
use crate::ty::Ty;
use crate::{Diagnostic, Span, codes};

pub(super) type Called = Result<Outcome, Diagnostic>;

pub(super) struct Call<'a> {
    /// The function's name, in backticks.
    pub subject: String,
    pub arguments: &'a [Term],
    pub span: &'a Span,
}

pub(super) fn waits(ty: Ty) -> Called {
    Ok(Outcome::Waits(ty))
}

pub(super) fn waits_for_list(element: Ty) -> Called {
    waits(Ty::List(Arc::new(element)))
}

impl Call<'_> {
    pub fn text(&self, position: usize) -> Result<Option<&str>, Diagnostic> {
        operands::text(&self.subject, &self.arguments[position])
    }

    pub fn int(&self, position: usize) -> Result<Option<i64>, Diagnostic> {
        operands::int(&self.subject, &self.arguments[position])
    }

    /// A position or a length.
    pub fn count(&self, position: usize) -> Result<Option<usize>, Diagnostic> {
        let negative = |_| self.refusal(position, "takes no negative number").help("positions count from 0");
        self.int(position)?.map(|number| usize::try_from(number).map_err(negative)).transpose()
    }

    pub fn list(&self, position: usize) -> Result<Option<&[Term]>, Diagnostic> {
        operands::list(&self.subject, &self.arguments[position])
    }

    pub fn map(&self, position: usize) -> Result<Option<&[Field]>, Diagnostic> {
        operands::map(&self.subject, &self.arguments[position])
    }

    pub fn done(&self, kind: Kind) -> Called {
        Ok(Outcome::Done(Term::new(kind, self.span)))
    }

    pub fn refusal(&self, position: usize, complaint: &str) -> Diagnostic {
        Diagnostic::error(codes::CALL, format!("{} {complaint}", self.subject)).at(&self.arguments[position].span)
    }
}
