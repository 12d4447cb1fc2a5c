//! A `for` that declares: expanded at once if its collection is known, and otherwise checked as a template.

use std::sync::Arc;

use hashbrown::HashMap;

use super::instances::{Instances, as_collection, is_left_out, ungrouped};
use super::scope::{Scope, Site};
use super::{Evaluator, Handle};
use crate::expr::typed;
use crate::substitution::wrong_collection;
use crate::term::{Field, Kind, Term};
use crate::tree::{For, Variables};
use crate::ty::Ty;
use crate::{DeferredLoop, Diagnostic, Expr, LoopId, Node, Span, Step, codes, limits};

impl Evaluator<'_> {
    pub(super) fn repeat(
        &mut self,
        repetition: &For,
        span: &Span,
        scope: &Scope,
        site: &Site,
    ) -> Result<Option<Handle>, Diagnostic> {
        let written = self.value(&repetition.collection, scope);
        if let Kind::Handle(name, Handle::Loop(instances)) = &written.kind {
            check_form(repetition, instances, &written)?;
            return Ok(Some(Handle::Loop(Arc::new(self.over_instances(repetition, name, instances, scope, site)?))));
        }
        let mut collection = as_collection(self, written.clone())?;
        let mut site = site.clone();
        if collection.is_open() {
            self.shared.budget.spend_bytes(collection.bytes(), span)?;
            site.after =
                self.edges(site.after.iter().copied().chain(collection.dependencies()).collect(), span)?.into();
            match self.collections.get(&site.name.current) {
                Some(known) => {
                    collection = typed(known, &Ty::of_term(&collection), &collection.span).within_limits()?
                }
                None => {
                    let instance = some_instance(self, &written);
                    return self.defer(repetition, collection, instance, span, scope, &site).map(Some);
                }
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
            _ => return Err(wrong_collection(&collection, matches!(repetition.variables, Variables::Keyed(..)))),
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
            members.push((Step::Index(index), self.declare_branch(&repetition.body, scope, &site.named(name))));
            if self.report.is_closed() {
                break;
            }
        }
        Ok(Instances { members, by_key: Arc::new(by_key), is_list: true })
    }

    /// Each keeps the index or key of the instance that it is for, so leaving one out renames no other.
    fn over_instances(
        &mut self,
        repetition: &For,
        name: &str,
        source: &Instances,
        scope: &Scope,
        site: &Site,
    ) -> Result<Instances, Diagnostic> {
        let span = &repetition.collection.span;
        self.shared.budget.spend_bytes(source.bytes(name), span)?;
        let mut members = Vec::new();
        for (step, member) in source.all(name) {
            let name = match step {
                Step::Index(index) => site.name.element(*index, None),
                Step::Key(key) => site.name.entry(key),
            };
            let declared = if is_left_out(&member) {
                member
            } else {
                let scope = bind(repetition, Term::of_step(step, span), member, scope);
                self.declare_branch(&repetition.body, scope, &site.named(name))
            };
            members.push((step.clone(), declared));
            if self.report.is_closed() {
                break;
            }
        }
        Ok(Instances { members, by_key: Arc::clone(&source.by_key), is_list: source.is_list })
    }

    fn over_map(
        &mut self,
        repetition: &For,
        fields: &[Field],
        scope: &Scope,
        site: &Site,
    ) -> Result<Instances, Diagnostic> {
        let (mut members, mut by_key) = (Vec::new(), HashMap::new());
        for field in fields {
            if field.key.len() > limits::KEY_BYTES {
                let message = format!("this key is longer than the limit of {} bytes for a name", limits::KEY_BYTES);
                return Err(limits::exceeded(message, &field.key_span));
            }
            let scope =
                bind(repetition, Term::string(Arc::clone(&field.key), &field.key_span), field.value.clone(), scope);
            by_key.insert(Arc::clone(&field.key), members.len());
            let member = self.declare_branch(&repetition.body, scope, &site.named(site.name.entry(&field.key)));
            members.push((Step::Key(field.key.to_string()), member));
            if self.report.is_closed() {
                break;
            }
        }
        Ok(Instances { members, by_key: Arc::new(by_key), is_list: false })
    }

    fn defer(
        &mut self,
        repetition: &For,
        collection: Term,
        instance: Option<Term>,
        span: &Span,
        scope: &Scope,
        site: &Site,
    ) -> Result<Handle, Diagnostic> {
        let (first, element) = variable_types(repetition, &collection)?;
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
        let element =
            instance.unwrap_or_else(|| self.loop_placeholder(id, "element", element, span)).secret_if(is_secret);
        let scope = bind(repetition, first, element, &scope.tentative());
        let site =
            Site { after: [Node::Loop(id)].into(), placeholder_for_loop: Some(id), ..site.named(site.name.template()) };
        Ok(Handle::Deferred(id, Arc::new(self.declare_branch(&repetition.body, scope, &site))))
    }
}

pub(super) fn bind(repetition: &For, index_or_key: Term, element: Term, scope: &Scope) -> Scope {
    match &repetition.variables {
        Variables::Element(name) => scope.clone().with(name, element),
        Variables::Indexed(first, second) | Variables::Keyed(first, second) => {
            scope.clone().with(first, index_or_key).with(second, element)
        }
    }
}

/// Those of the index or key, and of the element.
pub(super) fn variable_types(repetition: &For, collection: &Term) -> Result<(Ty, Ty), Diagnostic> {
    let (ty, is_keyed) = (Ty::of_term(collection), matches!(repetition.variables, Variables::Keyed(..)));
    let (first, element) =
        if is_keyed { (Ty::STRING, ty.present().map_value()) } else { (Ty::Int, ty.present().element()) };
    Ok((first, element.ok_or_else(|| wrong_collection(collection, is_keyed))?))
}

/// What stands for any instance, if `collection` is a loop of unknown size.
pub(super) fn some_instance(evaluator: &Evaluator, collection: &Term) -> Option<Term> {
    let Kind::Handle(_, Handle::Deferred(id, template)) = &collection.kind else { return None };
    let written = format!("{}[*]", evaluator.loops[id.0].name);
    Some(evaluator.stand_in(*id, written, ungrouped((**template).clone()), &collection.span))
}

/// One variable takes the instances of either kind of loop.
pub(super) fn check_form(repetition: &For, instances: &Instances, written: &Term) -> Result<(), Diagnostic> {
    let (over, form) = match (&repetition.variables, instances.is_list) {
        (Variables::Keyed(..), true) => ("a list", "for (i, x) in"),
        (Variables::Indexed(..), false) => ("a map", "for k, x in"),
        _ => return Ok(()),
    };
    let error = Diagnostic::error(codes::TYPE, format!("these are the instances of a loop over {over}"));
    Err(error.at(&written.span).help(format!("write `{form} ...`")))
}
