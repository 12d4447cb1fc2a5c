//! A `for` whose body is a value, which gives a list.
//!
//! If the collection is still to come, the body is evaluated once, with its variables pending, and the planner fills
//! them in for each element. So inside such a loop a condition or an index may be pending too.

use std::sync::Arc;

use super::access::Absence;
use super::instances::{as_collection, is_left_out};
use super::loops::{bind, check_form, some_instance, variable_types};
use super::scope::Scope;
use super::{Evaluator, Handle};
use crate::limits::Size;
use crate::ops::Operation;
use crate::substitution::elements;
use crate::term::{Field, Kind, Source, Term};
use crate::tree::{Accessor, Expression, For, If, Variables};
use crate::ty::Ty;
use crate::{Diagnostic, Span, Step};

pub(super) fn collect(
    evaluator: &mut Evaluator,
    repetition: &For,
    span: &Span,
    scope: &Scope,
) -> Result<Term, Diagnostic> {
    let written = evaluator.value(&repetition.collection, scope);
    let scope = scope.in_value_loop();
    let variables = match &written.kind {
        Kind::Invalid => return Ok(Term::invalid(span)),
        Kind::Handle(name, Handle::Loop(instances)) => {
            check_form(repetition, instances, &written)?;
            evaluator.shared.budget.spend_bytes(instances.bytes(name), span)?;
            let present = instances.all(name).filter(|(_, member)| !is_left_out(member));
            present.map(|(step, member)| [Term::of_step(step, &written.span), member]).collect()
        }
        _ => {
            let collection = as_collection(evaluator, written.clone())?;
            if collection.is_open() {
                let element = some_instance(evaluator, &written);
                return wait_for(evaluator, repetition, collection, element, span, &scope);
            }
            elements(&collection, matches!(repetition.variables, Variables::Keyed(..)))?
        }
    };
    evaluator.spend(variables.len(), span)?;
    let (mut items, mut size) = (Vec::new(), Size::default());
    for [first, element] in variables {
        let item = evaluator.result_of(&repetition.body, bind(repetition, first, element, &scope));
        // The same mistake would be met for every other element.
        if item.holds_invalid() {
            return Ok(Term::invalid(span));
        }
        items.push(size.add(item)?);
    }
    Ok(evaluator.gathered(Term::list(items, span))?.secret_if(written.is_secret()))
}

fn wait_for(
    evaluator: &mut Evaluator,
    repetition: &For,
    collection: Term,
    instance: Option<Term>,
    span: &Span,
    scope: &Scope,
) -> Result<Term, Diagnostic> {
    let (first, element) = variable_types(repetition, &collection)?;
    let of_loop = evaluator.waiting_loops;
    evaluator.waiting_loops += 1;
    let variable = |name: &str, ty, is_element| {
        Term::pending(Source::Variable { name: name.into(), of_loop, is_element }, ty, span)
    };
    let is_keyed = matches!(repetition.variables, Variables::Keyed(..));
    let first = variable("key", first, false).secret_if(is_keyed && collection.is_secret());
    let element = instance.unwrap_or_else(|| variable("element", element, true)).secret_if(collection.is_secret());
    let body = evaluator.result_of(&repetition.body, bind(repetition, first, element, scope));
    if body.holds_invalid() {
        return Ok(Term::invalid(span));
    }
    let ty = Ty::List(Arc::new(if body.is_absent() { Ty::Any } else { Ty::of_term(&body).present().clone() }));
    let is_secret = collection.is_secret();
    let source = Source::Operation(Operation::Each { of_loop, is_keyed }, vec![collection, body]);
    Term::pending(source, ty, span).secret_if(is_secret).within_limits()
}

/// An `if` whose condition is still to come. Both branches are checked now.
pub(super) fn choose_later(
    evaluator: &mut Evaluator,
    choice: &If,
    condition: Term,
    span: &Span,
    scope: &Scope,
) -> Result<Term, Diagnostic> {
    let [then, otherwise] = evaluator.both_results(choice, span, scope);
    if then.holds_invalid() || otherwise.holds_invalid() {
        return Ok(Term::invalid(span));
    }
    let (ty, is_secret) = (Ty::of_term(&then).either(&Ty::of_term(&otherwise)), condition.is_secret());
    let source = Source::Operation(Operation::Choose, vec![condition, then, otherwise]);
    Term::pending(source, ty, span).secret_if(is_secret).within_limits()
}

/// `base[index]` and the accessors after it, where the index is still to come.
///
/// The planner knows no declarations. So for `subnets[zone].subnet_id`, the attribute is taken of every instance now,
/// and the index picks among the results.
pub(super) fn index_later(
    evaluator: &mut Evaluator,
    base: &Term,
    index: Term,
    rest: &[Accessor],
    whole: &Expression,
    scope: &Scope,
    absence: Absence,
) -> Result<Term, Diagnostic> {
    let span = &whole.span;
    evaluator.shared.budget.spend_bytes(base.bytes(), span)?;
    let key = |step: &Step| match step {
        Step::Index(index) => index.to_string(),
        Step::Key(key) => key.clone(),
    };
    let declares = || base.first_non_data().is_some_and(|found| matches!(found.kind, Kind::Handle(..)));
    let members: Vec<(String, Term)> = match &base.kind {
        Kind::Handle(name, Handle::Loop(instances)) => {
            evaluator.shared.budget.spend_bytes(2 * instances.bytes(name), span)?;
            let mut members: Vec<_> = instances.all(name).map(|(step, member)| (key(step), member)).collect();
            let values = instances.by_key.iter().filter(|_| instances.is_list);
            members.extend(Vec::from_iter(values.map(|(value, at)| (value.to_string(), members[*at].1.clone()))));
            members
        }
        Kind::List(items) if declares() => {
            (0..).zip(items.iter()).map(|(at, item)| (key(&Step::Index(at)), item.clone())).collect()
        }
        Kind::Map(fields) if declares() => {
            fields.iter().map(|field| (field.key.to_string(), field.value.clone())).collect()
        }
        _ => {
            let element = match some_instance(evaluator, base) {
                Some(instance) => instance,
                None => {
                    let base = as_collection(evaluator, base.clone())?;
                    evaluator.operate(Operation::Index, vec![base, index], span)?
                }
            };
            return evaluator.follow(element, rest, whole, scope, absence);
        }
    };
    let mut table = Vec::new();
    for (key, member) in members.into_iter().filter(|(_, member)| !is_left_out(member)) {
        table.push(Field::new(key, evaluator.follow(member, rest, whole, scope, Absence::Mistake)?));
    }
    let table = Term::map(table, span).within_limits()?;
    let key = evaluator.operate(Operation::Interpolate, vec![index], span)?;
    evaluator.operate(Operation::Index, vec![table, key], span)
}
