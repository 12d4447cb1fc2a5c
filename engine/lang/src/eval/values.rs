//! Expressions that give a value.

use std::collections::BTreeMap;
use std::sync::Arc;

use carina_syntax::SyntaxKind;

use super::access::Absence;
use super::scope::Scope;
use super::{Evaluator, Handle, Purpose, value_loops};
use crate::ops::{self, Operation, Operator, mismatch};
use crate::substitution::compacted;
use crate::term::{Closure, Field, Kind, Source, Term};
use crate::tree::{Body, Branch, Entry, Expression, Form, If, Name, Statement};
use crate::ty::Ty;
use crate::{Diagnostic, Reason, Span, codes};

/// What `??` does with a reference on its left.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fallback {
    /// It gives the right side whatever the reference holds. That is a defect of Carina's, and mending
    /// it would change the plans of existing files.
    Always,
    WhenAbsent,
}

pub(super) enum Choice<'a> {
    Taken {
        branch: Option<&'a Branch>,
        is_secret: bool,
    },
    /// The condition is still to come, so both branches are checked.
    Undecided(Term),
    Invalid,
}

impl Evaluator<'_> {
    pub(super) fn value(&mut self, expression: &Expression, scope: &Scope) -> Term {
        let result = self.attempt(expression, scope);
        self.recover(result, &expression.span)
    }

    /// Leaves the expression's own failure to the caller. Those of its parts are reported.
    pub(super) fn attempt(&mut self, expression: &Expression, scope: &Scope) -> Result<Term, Diagnostic> {
        self.nested(&expression.span, |this| this.form(expression, scope))
    }

    fn form(&mut self, expression: &Expression, scope: &Scope) -> Result<Term, Diagnostic> {
        let span = &expression.span;
        match &expression.form {
            Form::Scalar(scalar) => Ok(Term::scalar(*scalar, span)),
            Form::String(text) => Term::string(Arc::clone(text), span).within_limits(),
            Form::Interpolated(pieces) => self.interpolated(pieces, span, scope),
            Form::Name(name) => self.name(name, span, scope),
            Form::List(items) => {
                let items = self.values(items, scope);
                self.gathered(Term::list(items, span))
            }
            Form::Map(body) => self.map(body, scope),
            Form::Call(function, arguments) => self.call(function, arguments, span, scope),
            Form::Access(base, accessors) => self.access(expression, base, accessors, scope, Absence::Mistake),
            Form::Unary(operator, operand) => self.unary(*operator, operand, span, scope),
            Form::Binary(SyntaxKind::Coalesce, left, right) => {
                // Carina has neither templates nor loops that give values.
                let mode = if scope.is_in_value_loop { Fallback::WhenAbsent } else { Fallback::Always };
                self.fallback(left, right, span, scope, mode)
            }
            Form::Binary(operator, left, right) => self.binary(*operator, left, right, span, scope),
            Form::If(choice) => self.conditional(choice, span, scope),
            Form::For(repetition) if !repetition.body.declares => value_loops::collect(self, repetition, span, scope),
            Form::Missing => Ok(Term::invalid(span)),
            _ => Err(misplaced(expression)),
        }
    }

    pub(super) fn values(&mut self, expressions: &[Expression], scope: &Scope) -> Vec<Term> {
        expressions.iter().map(|expression| self.value(expression, scope)).collect()
    }

    pub(super) fn operate(
        &mut self,
        operation: Operation,
        operands: Vec<Term>,
        span: &Span,
    ) -> Result<Term, Diagnostic> {
        ops::apply(operation, operands, span, &mut self.shared.budget)
    }

    fn name(&mut self, name: &Arc<str>, span: &Span, scope: &Scope) -> Result<Term, Diagnostic> {
        Ok(self.lookup(name, span, scope)?.unwrap_or_else(|| Term::new(Kind::Word(Arc::clone(name)), span)))
    }

    fn interpolated(&mut self, pieces: &[Expression], span: &Span, scope: &Scope) -> Result<Term, Diagnostic> {
        let pieces = self.values(pieces, scope);
        self.operate(Operation::Interpolate, pieces, span)
    }

    fn map(&mut self, body: &Body, scope: &Scope) -> Result<Term, Diagnostic> {
        self.spend(1 + body.entries.len(), &body.span)?;
        let fields = self.all_fields(body, scope, &mut |_, _, _| false);
        let absent =
            fields.iter().filter(|field| field.value.is_absent()).map(|field| Arc::clone(&field.key)).collect();
        Ok(self.gathered(Term::map(fields, &body.span))?.lacking(absent))
    }

    /// Finishes a list or a map. In a module on its own it keeps its shape, so that all its members are checked.
    pub(super) fn gathered(&mut self, collection: Term) -> Result<Term, Diagnostic> {
        let collection = collection.within_limits()?;
        if self.is_lone_module() { Ok(collection) } else { compacted(collection, &mut self.shared.budget) }
    }

    /// A body's entries, in the order of their keys. `intercept` may take an entry, and then says so.
    pub(super) fn fields(
        &mut self,
        body: &Body,
        scope: &Scope,
        intercept: &mut dyn FnMut(&mut Self, &Entry, &Scope) -> bool,
    ) -> Vec<Field> {
        self.all_fields(body, scope, intercept).into_iter().filter(|field| !field.value.is_absent()).collect()
    }

    /// With those that are absent.
    fn all_fields(
        &mut self,
        body: &Body,
        scope: &Scope,
        intercept: &mut dyn FnMut(&mut Self, &Entry, &Scope) -> bool,
    ) -> Vec<Field> {
        let mut scope = scope.clone();
        let mut fields: BTreeMap<&str, Field> = BTreeMap::new();
        let mut blocks: BTreeMap<&str, (&Name, Vec<Term>)> = BTreeMap::new();
        let field = |name: &Name, value, is_blocks| Field {
            key: Arc::clone(&name.text),
            key_span: name.span.clone(),
            value,
            is_blocks,
        };
        for entry in &body.entries {
            match entry {
                Entry::Local(local) => scope = self.with_local(local, scope),
                _ if intercept(self, entry, &scope) => {}
                Entry::Assign(assign) => {
                    fields.insert(&assign.name.text, field(&assign.name, self.value(&assign.value, &scope), false));
                }
                Entry::Block(name, inner) => {
                    let block = self.nested(&name.span, |this| this.map(inner, &scope));
                    let block = self.recover(block, &name.span).at(&name.span.through(&inner.span));
                    blocks.entry(&name.text).or_insert_with(|| (name, Vec::new())).1.push(block);
                }
            }
        }
        for (key, (name, items)) in blocks {
            let list = Term::list(items, &name.span).within_limits();
            fields.insert(key, field(name, self.recover(list, &name.span), true));
        }
        fields.into_values().collect()
    }

    fn unary(
        &mut self,
        token: SyntaxKind,
        operand: &Expression,
        span: &Span,
        scope: &Scope,
    ) -> Result<Term, Diagnostic> {
        let operand = self.value(operand, scope);
        match token {
            SyntaxKind::Not => self.operate(Operation::Operator(Operator::Not), vec![operand], span),
            _ => self.operate(
                Operation::Operator(Operator::Subtract),
                vec![Term::new(Kind::Int(0), span), operand],
                span,
            ),
        }
    }

    fn binary(
        &mut self,
        token: SyntaxKind,
        left: &Expression,
        right: &Expression,
        span: &Span,
        scope: &Scope,
    ) -> Result<Term, Diagnostic> {
        let left = self.value(left, scope);
        if let (SyntaxKind::And, Kind::Bool(false)) | (SyntaxKind::Or, Kind::Bool(true)) = (token, &left.exposed().kind)
        {
            return Ok(left.at(span));
        }
        let right = self.value(right, scope);
        if [&left, &right].iter().any(|side| matches!(side.kind, Kind::Handle(_, Handle::Nothing)))
            && [&left, &right].iter().any(|side| matches!(&side.kind, Kind::Word(word) if &**word == "null"))
        {
            let warning =
                Diagnostic::warning(codes::TYPE, "a declaration is never null, even if its condition is false");
            self.report.add(warning.at(span).help("test that condition itself"));
        }
        match Operator::of_token(token) {
            Some(operator) => self.operate(Operation::Operator(operator), vec![left, right], span),
            None => compose(left, right, span),
        }
    }

    /// An argument that is absent is one that is not given.
    pub(super) fn or_default(&mut self, given: Term, default: impl FnOnce(&mut Self) -> Option<Term>) -> Term {
        let Some(default) = given.may_be_absent().then(|| default(self)).flatten() else { return given };
        if given.is_absent() {
            return default;
        }
        let span = given.span.clone();
        let either = self.operate(Operation::Fallback, vec![given, default], &span);
        self.recover(either, &span)
    }

    /// Only the later syntax has chains, and it falls back when the value is absent.
    pub(super) fn fallback(
        &mut self,
        left: &Expression,
        right: &Expression,
        span: &Span,
        scope: &Scope,
        mode: Fallback,
    ) -> Result<Term, Diagnostic> {
        let otherwise = |this: &mut Self| match &right.form {
            Form::Binary(SyntaxKind::Coalesce, second, rest) => {
                this.nested(&right.span, |this| this.fallback(second, rest, &right.span, scope, Fallback::WhenAbsent))
            }
            _ => this.attempt(right, scope),
        };
        let is_chain = matches!(right.form, Form::Binary(SyntaxKind::Coalesce, ..));
        let first = match &left.form {
            Form::Access(base, accessors) => {
                self.nested(span, |this| this.access(left, base, accessors, scope, Absence::Expected))
            }
            _ => self.attempt(left, scope),
        };
        let first = match first {
            Err(error) if error.code == codes::NO_VALUE => return otherwise(self),
            first => first?,
        };
        match &first.exposed().kind {
            Kind::Word(word) if matches!(&left.form, Form::Name(name) if name == word) => {
                let error =
                    Diagnostic::error(codes::UNDEFINED, format!("`{}` is not defined", left.span.masked_text()));
                Err(error.at(&left.span).help("`??` is for a key or an element that may be missing"))
            }
            Kind::Absent => ops::decided(otherwise(self)?, first.is_secret()),
            Kind::Pending(_)
                if (first.marks.is_given_optionally || first.exposed().marks.is_given_optionally)
                    && !first.may_be_absent() =>
            {
                Ok(first)
            }
            Kind::Pending(pending) if mode == Fallback::Always && !is_chain && is_reference(&pending.source) => {
                let warning =
                    Diagnostic::warning(codes::FALLBACK, "this `??` always gives its right side, as it does in Carina");
                let help = "remove the left side; or, to fall back only when it is absent, bind the whole to a top-level `let`";
                self.report.add(warning.at(&left.span).help(help));
                otherwise(self)
            }
            kind if matches!(kind, Kind::Pending(_)) || first.may_be_absent() => {
                let second = otherwise(self)?;
                self.operate(Operation::Fallback, vec![first, second], span)
            }
            _ => Ok(first),
        }
    }

    fn conditional(&mut self, choice: &If, span: &Span, scope: &Scope) -> Result<Term, Diagnostic> {
        match self.choose(choice, scope)? {
            Choice::Taken { branch, is_secret } => {
                let mut result = branch.map_or(Term::absent(span), |branch| self.result_of(branch, scope.clone()));
                result.marks.is_given_optionally |= lacks_else(choice);
                ops::decided(result, is_secret)
            }
            Choice::Undecided(condition) if scope.is_in_value_loop => {
                value_loops::choose_later(self, choice, condition, span, scope)
            }
            Choice::Undecided(condition) => {
                let may_be_absent = self.both_results(choice, span, scope).iter().any(Term::may_be_absent);
                Ok(condition.retyped(Ty::Any.optional_if(may_be_absent)))
            }
            Choice::Invalid => Ok(Term::invalid(span)),
        }
    }

    pub(super) fn both_results(&mut self, choice: &If, span: &Span, scope: &Scope) -> [Term; 2] {
        [Some(&choice.then), choice.otherwise.as_ref()]
            .map(|branch| branch.map_or(Term::absent(span), |branch| self.result_of(branch, scope.clone())))
    }

    pub(super) fn result_of(&mut self, branch: &Branch, mut scope: Scope) -> Term {
        for statement in &branch.statements {
            match statement {
                Statement::Let(local) => scope = self.with_local(local, scope),
                Statement::Bare(declaration, _) => self.report.add(misplaced(declaration)),
                Statement::StateBlock(block) => {
                    let error = Diagnostic::error(codes::MISPLACED, "this block cannot stand in a value");
                    self.report
                        .add(error.at(&block.keyword.span).help("move it, with its `for` or `if`, to the top level"));
                }
            }
        }
        branch.result.as_ref().map_or(Term::invalid(&branch.span), |result| self.value(result, &scope))
    }

    pub(super) fn choose<'c>(&mut self, choice: &'c If, scope: &Scope) -> Result<Choice<'c>, Diagnostic> {
        let condition = self.value(&choice.condition, scope);
        let is_secret = condition.is_secret();
        match &condition.exposed().kind {
            Kind::Bool(true) => Ok(Choice::Taken { branch: Some(&choice.then), is_secret }),
            Kind::Bool(false) => Ok(Choice::Taken { branch: choice.otherwise.as_ref(), is_secret }),
            Kind::Invalid => Ok(Choice::Invalid),
            Kind::Pending(pending) if !pending.ty.may_fit(&Ty::Bool) => Err(mismatch("`if`", "a Bool", &condition)),
            _ if condition.is_open()
                && (scope.is_in_value_loop
                    || (scope.is_tentative && condition.is_provisional())
                    || self.purpose == Purpose::Trace) =>
            {
                Ok(Choice::Undecided(condition))
            }
            _ if condition.is_open() => Err(not_known("the condition of an `if`", &condition)),
            _ => Err(mismatch("`if`", "a Bool", &condition)),
        }
    }
}

/// Also at the end of a chain of `else if`.
fn lacks_else(mut choice: &If) -> bool {
    while let Some(otherwise) = &choice.otherwise {
        let Some(Expression { form: Form::If(next), .. }) = otherwise.result.as_ref() else { return false };
        choice = next;
    }
    true
}

fn is_reference(source: &Source) -> bool {
    matches!(source, Source::Attribute(_) | Source::Export { .. })
}

fn compose(first: Term, second: Term, span: &Span) -> Result<Term, Diagnostic> {
    let no_function = [&first, &second].into_iter().find(|side| !matches!(side.kind, Kind::Closure(_)));
    match no_function {
        Some(other) if other.holds_invalid() => Ok(Term::invalid(span)),
        Some(other) => Err(mismatch("`>>`", "two functions that each lack one argument", other)
            .help("as in `split(',') >> join('-')`; to pass a value on, use `|>`")),
        None => Term::new(Kind::Closure(Arc::new(Closure::Composed(first, second))), span).within_limits(),
    }
}

pub(super) fn not_known(what: &str, value: &Term) -> Diagnostic {
    let error = Diagnostic::error(codes::NOT_KNOWN, format!("{what} must be known while loading")).at(&value.span);
    match value.latest_unknown().and_then(|unknown| unknown.reasons().next().cloned()) {
        Some(Reason::Withheld { source }) => error.help(format!("it depends on {source}, which this run may not read")),
        _ => error.help("it cannot depend on a resource or on another stack"),
    }
}

pub(super) fn misplaced(expression: &Expression) -> Diagnostic {
    let (what, help) = match &expression.form {
        Form::For(_) => {
            ("a `for` that declares", "bind it with a top-level `let`, and write `for x in NAME { x.ATTRIBUTE }` here")
        }
        Form::Resource { .. } => {
            ("a resource", "declare it with a top-level `let`, and name one of its attributes here")
        }
        Form::ModuleCall { .. } => {
            ("a module call", "bind it with a top-level `let`; if a map is meant, write only `{ ... }`")
        }
        _ => ("this declaration", "it must be the whole right side of a top-level `let`"),
    };
    Diagnostic::error(codes::MISPLACED, format!("{what} cannot stand here")).at(&expression.span).help(help)
}
