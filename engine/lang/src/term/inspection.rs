//! What is inside a term, and how a message speaks of it.

use super::{Kind, Source, Term};
use crate::ops::Operation;
use crate::{Node, Reason, Span, Unknown};

impl Term {
    /// Visits everything pending in it, at any depth.
    pub fn for_each_source(&self, visit: &mut dyn FnMut(&Source, &Span)) {
        if let Kind::Pending(pending) = &self.kind {
            visit(&pending.source, &self.span);
        }
        if self.holds_pending() {
            self.for_each_part(&mut |part| part.for_each_source(visit));
        }
    }

    /// The same, without the left side of any `??`, which may well have no value.
    pub fn for_each_required_source(&self, visit: &mut dyn FnMut(&Source, &Span)) {
        if let Kind::Pending(pending) = &self.kind {
            if let Source::Operation(Operation::Fallback, operands) = &pending.source {
                return operands.iter().skip(1).for_each(|operand| operand.for_each_required_source(visit));
            }
            visit(&pending.source, &self.span);
        }
        if self.holds_pending() {
            self.for_each_part(&mut |part| part.for_each_required_source(visit));
        }
    }

    /// May repeat.
    pub fn dependencies(&self) -> Vec<Node> {
        let mut nodes = Vec::new();
        self.for_each_source(&mut |source, _| match source {
            Source::Attribute(reference) => nodes.push(reference.through),
            Source::Placeholder { of_loop, .. } => nodes.extend(of_loop.map(Node::Loop)),
            Source::Export { .. } | Source::Variable { .. } | Source::Operation(..) => {}
        });
        nodes
    }

    /// One Unknown for all that it holds, with the reason that is settled last.
    pub fn latest_unknown(&self) -> Option<Unknown> {
        let mut latest: Option<Reason> = None;
        self.walk(&mut |term| {
            if let Kind::Unknown(unknown) = &term.kind {
                latest = latest.iter().chain(unknown.reasons()).max().cloned();
            }
        });
        latest.map(Unknown::new)
    }

    /// The first word, function or declaration in it, kept secret if it is inside a secret.
    pub fn first_non_data(&self) -> Option<Term> {
        match &self.kind {
            Kind::Word(_) | Kind::Closure(_) | Kind::Handle(..) | Kind::Absent => Some(self.clone()),
            Kind::List(items) => items.iter().find_map(Term::first_non_data),
            Kind::Map(fields) => fields.iter().find_map(|field| field.value.first_non_data()),
            Kind::Secret(inner) => inner.first_non_data().map(|found| found.secret().at(&self.span)),
            _ => None,
        }
    }

    fn walk(&self, visit: &mut dyn FnMut(&Term)) {
        visit(self);
        self.for_each_part(&mut |part| part.walk(visit));
    }

    /// A short string or a number, for a message. `None` for a secret and for anything else.
    pub fn shown(&self) -> Option<String> {
        const LONGEST: usize = 100;
        match &self.kind {
            Kind::String(text) | Kind::Enum(text) if text.len() <= LONGEST && !self.span.may_show_secret(text) => {
                Some(format!("'{}'", text.escape_debug()))
            }
            Kind::Int(number) if !self.span.may_show_secret(&number.to_string()) => Some(number.to_string()),
            _ => None,
        }
    }

    /// What it is, for a message: "a string". It never gives a value away.
    pub fn description(&self) -> String {
        let fixed = match &self.kind {
            Kind::Bool(_) => "a Bool",
            Kind::Int(_) => "an Int",
            Kind::Float(_) => "a Float",
            Kind::Duration(_) => "a Duration",
            Kind::String(_) | Kind::Enum(_) => "a String",
            Kind::List(_) => "a list",
            Kind::Map(_) => "a map",
            Kind::Word(word) if word.contains('.') => "an enum's word",
            Kind::Word(_) => "a bare word",
            Kind::Absent => "an absent value",
            Kind::Closure(_) => "a function that still lacks arguments",
            Kind::Unknown(_) | Kind::Invalid => "a value that is not known",
            Kind::Secret(inner) if matches!(inner.kind, Kind::Handle(..)) => "a declaration",
            Kind::Secret(inner) => return inner.description(),
            Kind::Handle(name, _) => return format!("the declaration `{name}`"),
            Kind::Pending(pending) => return pending.ty.description(),
        };
        fixed.to_owned()
    }
}
