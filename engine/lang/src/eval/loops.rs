//! `for`: expanded at once if its collection is known, and otherwise checked as a template.

use std::collections::HashMap;
use std::sync::Arc;

use super::scope::{Scope, Site};
use super::{Evaluator, Handle};
use crate::expr::typed;
use crate::ops::mismatch;
use crate::term::{Field, Kind, Term, path_text};
use crate::tree::{For, Form, Variables};
use crate::ty::Ty;
use crate::{DeferredLoop, Diagnostic, Expr, LoopId, Node, Span, Step, codes, limits};

pub(crate) struct Instances {
    pub(super) members: Vec<Term>,
    /// Positions by a map's keys, or by a list's values if they are distinct strings.
    by_key: HashMap<Arc<str>, usize>,
    is_list: bool,
}

impl Instances {
    pub(super) fn find(&self, name: &str, step: &Step, span: &Span) -> Result<Term, Diagnostic> {
        let position = match step {
            Step::Index(index) => Some(*index).filter(|_| self.is_list),
            Step::Key(key) => self.by_key.get(key.as_str()).copied(),
        };
        let written = || path_text(name, std::slice::from_ref(step));
        if let Some(member) = position.and_then(|position| self.members.get(position)) {
            return Ok(member.clone().called(&written().into()));
        }
        let help = match self.members.len() {
            0 => "its collection is empty".to_owned(),
            _ if !self.is_list => format!("name one by its key, as in `{name}['KEY'].ATTRIBUTE`"),
            count => format!("they go from `{name}[0]` to `{name}[{}]`", count - 1),
        };
        Err(Diagnostic::error(codes::NO_VALUE, format!("the loop has no instance `{}`", written())).at(span).help(help))
    }
}

impl Evaluator<'_> {
    pub(super) fn repeat(
        &mut self,
        repetition: &For,
        span: &Span,
        scope: &Scope,
        site: &Site,
    ) -> Result<Option<Handle>, Diagnostic> {
        check_body(repetition)?;
        let mut collection = self.value(&repetition.collection, scope);
        let mut site = site.clone();
        if collection.is_open() {
            self.shared.budget.spend_bytes(collection.bytes(), span)?;
            site.after =
                self.edges(site.after.iter().copied().chain(collection.dependencies()).collect(), span)?.into();
            match self.collections.get(&site.name.current) {
                Some(known) => {
                    collection = typed(known, &Ty::of_term(&collection), &collection.span).within_limits()?
                }
                None => return self.defer(repetition, collection, span, scope, &site).map(Some),
            }
        }
        let instances = match (&collection.exposed().kind, &repetition.variables) {
            (Kind::Invalid, _) => return Ok(None),
            (Kind::List(_), _) if collection.is_secret() => {
                let error = Diagnostic::error(codes::TYPE, "a loop cannot go over a secret list").at(&collection.span);
                return Err(error.help("its instances would show its length: make only the elements secret"));
            }
            (Kind::List(items), Variables::Element(_) | Variables::Indexed(..)) => {
                self.over_list(repetition, items, scope, &site)?
            }
            (Kind::Map(_), Variables::Keyed(..)) if collection.is_secret() => {
                let error = Diagnostic::error(codes::TYPE, "a loop cannot go over a secret map").at(&collection.span);
                return Err(error.help("its keys would become names in state: make only the values secret"));
            }
            (Kind::Map(fields), Variables::Keyed(..)) => self.over_map(repetition, fields, scope, &site)?,
            _ => return Err(wrong_collection(repetition, &collection)),
        };
        Ok(Some(Handle::Loop(Arc::new(instances))))
    }

    fn over_list(
        &mut self,
        repetition: &For,
        items: &[Term],
        scope: &Scope,
        site: &Site,
    ) -> Result<Instances, Diagnostic> {
        self.spend(items.len(), &repetition.collection.span)?;
        let key_of = |(position, item): (usize, &Term)| match &item.kind {
            Kind::String(text) if text.len() <= limits::KEY_BYTES => Some((Arc::clone(text), position)),
            _ => None,
        };
        let by_key: HashMap<_, _> = items.iter().enumerate().filter_map(key_of).collect();
        let by_key = if by_key.len() == items.len() { by_key } else { HashMap::new() };
        let is_keyed = !by_key.is_empty() && matches!(repetition.variables, Variables::Element(_));
        let mut members = Vec::new();
        for (index, item) in items.iter().enumerate() {
            let name = site.name.element(index, item.text().filter(|_| is_keyed).map(|text| &**text));
            let scope = bind(repetition, Term::new(Kind::Int(index as i64), &item.span), item.clone(), scope);
            members.push(self.declare_branch(&repetition.body, scope, &site.named(name)));
            if self.report.is_closed() {
                break;
            }
        }
        Ok(Instances { members, by_key, is_list: true })
    }

    fn over_map(
        &mut self,
        repetition: &For,
        fields: &[Field],
        scope: &Scope,
        site: &Site,
    ) -> Result<Instances, Diagnostic> {
        let mut instances = Instances { members: Vec::new(), by_key: HashMap::new(), is_list: false };
        for field in fields {
            if field.key.len() > limits::KEY_BYTES {
                let message = format!("this key is longer than the limit of {} bytes for a name", limits::KEY_BYTES);
                return Err(limits::exceeded(message, &field.key_span));
            }
            let scope =
                bind(repetition, Term::string(Arc::clone(&field.key), &field.key_span), field.value.clone(), scope);
            instances.by_key.insert(Arc::clone(&field.key), instances.members.len());
            instances.members.push(self.declare_branch(
                &repetition.body,
                scope,
                &site.named(site.name.entry(&field.key)),
            ));
            if self.report.is_closed() {
                break;
            }
        }
        Ok(instances)
    }

    fn defer(
        &mut self,
        repetition: &For,
        collection: Term,
        span: &Span,
        scope: &Scope,
        site: &Site,
    ) -> Result<Handle, Diagnostic> {
        let ty = Ty::of_term(&collection);
        let (first, element) = match repetition.variables {
            Variables::Keyed(..) => (Ty::STRING, ty.map_value()),
            _ => (Ty::Int, ty.element()),
        };
        let element = element.ok_or_else(|| wrong_collection(repetition, &collection))?;
        let id = LoopId(self.loops.len());
        self.enrol(Node::Loop(id), scope.instance, span)?;
        let is_secret = collection.is_secret();
        let source = if let Kind::Pending(pending) = &collection.kind { pending.source.text() } else { None };
        let collection_text = source.unwrap_or_else(|| repetition.collection.span.masked_text());
        self.shared.budget.spend_bytes(collection_text.len(), span)?;
        self.loops.push(DeferredLoop {
            name: site.name.current.clone(),
            collection: Expr::new(collection, &self.meter),
            collection_text,
            depends_on: site.after.to_vec(),
            span: span.clone(),
        });
        let first = self.loop_placeholder(id, "key", first, span);
        let element = self.loop_placeholder(id, "element", element, span).secret_if(is_secret);
        let scope = bind(repetition, first, element, &scope.tentative());
        let site =
            Site { after: [Node::Loop(id)].into(), placeholder_for_loop: Some(id), ..site.named(site.name.template()) };
        Ok(Handle::Deferred(id, Arc::new(self.declare_branch(&repetition.body, scope, &site))))
    }
}

fn bind(repetition: &For, index_or_key: Term, element: Term, scope: &Scope) -> Scope {
    match &repetition.variables {
        Variables::Element(name) => scope.clone().with(name, element),
        Variables::Indexed(first, second) | Variables::Keyed(first, second) => {
            scope.clone().with(first, index_or_key).with(second, element)
        }
    }
}

fn check_body(repetition: &For) -> Result<(), Diagnostic> {
    let body = &repetition.body.result;
    let help = match &body.form {
        Form::For(_) => "loops do not nest: put the inner one in a module, and call that here",
        Form::Missing => return Ok(()),
        _ if body.is_declaration() => return Ok(()),
        _ => "a loop gives no list of values; `map('.field', list)` picks a field from each element",
    };
    let error = Diagnostic::error(codes::MISPLACED, "a loop's body must be a resource, a `read` or a module call");
    Err(error.at(&body.span).help(help))
}

fn wrong_collection(repetition: &For, collection: &Term) -> Diagnostic {
    let is_keyed = matches!(repetition.variables, Variables::Keyed(..));
    let error = mismatch("this loop", if is_keyed { "a map" } else { "a list" }, collection);
    match &collection.kind {
        Kind::Word(_) => error,
        Kind::Handle(_, Handle::Loop(_) | Handle::Deferred(..)) => {
            error.help("go over that loop's collection again, and index the loop")
        }
        _ => error.help("the forms are `for x in list`, `for (i, x) in list` and `for k, v in map`"),
    }
}
