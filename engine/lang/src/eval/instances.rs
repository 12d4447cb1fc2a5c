//! What a loop has declared, and how that is read as a collection.

use std::sync::Arc;

use hashbrown::HashMap;

use super::{Evaluator, Handle};
use crate::ops::Builtin;
use crate::term::{Field, Kind, Term, path_text};
use crate::ty::Ty;
use crate::{Diagnostic, Span, Step, codes};

pub(crate) struct Instances {
    /// One for each element of the collection, with [`Handle::Nothing`] where an `if` left it out.
    pub(super) members: Vec<(Step, Term)>,
    /// Positions by a map's keys, or by a list's values if they are distinct strings.
    pub(super) by_key: Arc<HashMap<Arc<str>, usize>>,
    pub(super) is_list: bool,
}

pub(crate) struct Group {
    /// All that `depends_on` waits for.
    pub(super) declared: Vec<Term>,
    /// What its name stands for: the result, or else a map of its `let`s.
    pub(super) value: Term,
}

/// What a name for `term` gives.
pub(super) fn ungrouped(term: Term) -> Term {
    match &term.kind {
        Kind::Handle(name, Handle::Group(group)) => ungrouped(group.value.clone().called(name).at(&term.span)),
        _ => term,
    }
}

pub(super) fn is_left_out(member: &Term) -> bool {
    matches!(member.kind, Kind::Handle(_, Handle::Nothing) | Kind::Absent)
}

impl Instances {
    pub(super) fn find(&self, name: &str, step: &Step, span: &Span) -> Result<Term, Diagnostic> {
        let position = match step {
            Step::Index(index) => Some(*index).filter(|_| self.is_list),
            Step::Key(key) => self.by_key.get(key.as_str()).copied(),
        };
        let written = || path_text(name, std::slice::from_ref(step));
        if let Some((_, member)) = position.and_then(|position| self.members.get(position)) {
            return Ok(ungrouped(member.clone()).called(&written().into()));
        }
        let help = match self.members.len() {
            0 => "its collection is empty".to_owned(),
            _ if !self.is_list => format!("name one by its key, as in `{name}['KEY'].ATTRIBUTE`"),
            count => format!("they go from `{name}[0]` to `{name}[{}]`", count - 1),
        };
        Err(Diagnostic::error(codes::NO_VALUE, format!("the loop has no instance `{}`", written())).at(span).help(help))
    }

    /// Each instance with its index or key, those that are left out included.
    pub(super) fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a Step, Term)> {
        self.members.iter().map(move |(step, member)| {
            (step, ungrouped(member.clone()).called(&path_text(name, std::slice::from_ref(step)).into()))
        })
    }

    /// What it takes to go through them all.
    pub(super) fn bytes(&self, name: &str) -> usize {
        let key = |(step, _): &(Step, Term)| if let Step::Key(key) = step { key.len() } else { 0 };
        self.members.len() * (64 + name.len()) + self.members.iter().map(key).sum::<usize>()
    }
}

/// A loop's instances as a list or a map, without those that are left out. Anything else is given back as it is.
pub(super) fn as_collection(evaluator: &mut Evaluator, term: Term) -> Result<Term, Diagnostic> {
    let span = &term.span;
    let collection = match &term.exposed().kind {
        Kind::Handle(name, Handle::Loop(instances)) => {
            evaluator.shared.budget.spend_bytes(instances.bytes(name), span)?;
            let present = instances.all(name).filter(|(_, member)| !is_left_out(member));
            let entry = |(step, member): (&Step, Term)| match step {
                Step::Key(key) => Some(Field::new(key.as_str(), member)),
                Step::Index(_) => None,
            };
            match instances.is_list {
                true => Term::list(present.map(|(_, member)| member), span),
                false => Term::map(present.filter_map(entry), span),
            }
        }
        Kind::Handle(name, Handle::Deferred(id, _)) => evaluator.loop_placeholder(*id, name, Ty::Any, span),
        Kind::Handle(name, Handle::StandIn(id, counterpart))
            if matches!(counterpart.1.kind, Kind::Handle(_, Handle::Loop(_) | Handle::Deferred(..))) =>
        {
            evaluator.loop_placeholder(*id, name, Ty::Any, span)
        }
        _ => return Ok(term),
    };
    collection.secret_if(term.is_secret()).within_limits()
}

/// The arguments of a built-in, with each loop that it looks into made a collection.
pub(super) fn as_arguments(
    evaluator: &mut Evaluator,
    builtin: Builtin,
    arguments: Vec<Term>,
) -> Result<Vec<Term>, Diagnostic> {
    let argument = |(position, argument): (usize, Term)| match (builtin, position) {
        (Builtin::Secret, _) | (Builtin::Lookup, 2) => Ok(argument),
        (Builtin::Flatten, _) => {
            let outer = as_collection(evaluator, argument)?;
            let Kind::List(items) = &outer.kind else { return Ok(outer) };
            let inner: Result<Vec<_>, _> = items.iter().map(|item| as_collection(evaluator, item.clone())).collect();
            Term::list(inner?, &outer.span).within_limits()
        }
        _ => as_collection(evaluator, argument),
    };
    arguments.into_iter().enumerate().map(argument).collect()
}

/// `map('.arn', queues)`, which only the evaluator can answer. `None` if the collection holds no declaration.
pub(super) fn pick(evaluator: &mut Evaluator, arguments: &[Term], span: &Span) -> Result<Option<Term>, Diagnostic> {
    let collection = &arguments[1];
    let key = arguments[0].text().and_then(|selector| selector.strip_prefix('.'));
    let Some(key) = key.filter(|_| collection.members().any(|member| matches!(member.kind, Kind::Handle(..)))) else {
        return Ok(None);
    };
    let mut picked = Vec::new();
    for member in collection.members() {
        evaluator.spend(2, span)?;
        picked.push(evaluator.step(member, Step::Key(key.to_owned()), span)?);
    }
    let picked = match &collection.kind {
        Kind::Map(fields) => Term::map(fields.iter().zip(picked).map(|(field, value)| field.holding(value)), span),
        _ => Term::list(picked, span),
    };
    evaluator.gathered(picked).map(Some)
}
