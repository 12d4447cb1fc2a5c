//! Decides which of the objects that were found are imported, so that each thing has one owner and one declaration.

use std::collections::{BTreeMap, BTreeSet};

use carina_schema::{Attributes, BucketSetting, Data, InlineElement, InlineList, ResourceType, Shape};

use super::cloudformation::Ownership;
use super::managed::Managed;
use super::object::{Object, Omission, Reason};

pub struct Sieve<'a> {
    pub managed: &'a Managed,
    pub cloudformation: &'a Ownership,
    pub default_network_ids: &'a BTreeSet<String>,
}

/// An object, and why it is left out if it is.
type Judged = (Object, Option<Reason>);

impl Sieve<'_> {
    pub fn sift(&self, found: Vec<Object>, omissions: &mut Vec<Omission>) -> Vec<Object> {
        let mut once: BTreeMap<_, Object> = BTreeMap::new();
        for object in found {
            let first = once.entry((object.ty.name.clone(), object.identifier.0.clone()));
            first.and_modify(|first| first.sources.extend(object.sources.clone())).or_insert(object);
        }
        let twin_of = |object: &Object| {
            let (other, attribute) = object.ty.same_as()?;
            let found = once.get(&(other.clone(), object.identifier.0.clone())).map(|twin| &twin.attributes);
            let twin = found.or_else(|| Some(&self.managed.get(&other, &object.identifier.0)?.attributes))?;
            let has_it = twin.get(attribute).is_some_and(|value| value.as_list().is_none_or(|items| !items.is_empty()));
            has_it.then(|| Reason::Covered(format!("{other} {}", object.identifier)))
        };
        // A stack may have the object under the type that gives way.
        let held_twins = BTreeMap::from_iter(self.managed.all().filter_map(|held| {
            let (other, attribute) = held.ty.same_as()?;
            let is_whole = held.ty.identifier_inputs().iter().any(|part| part == attribute);
            is_whole.then(|| ((other, held.identifier.clone()), &held.stack))
        }));
        let judge = |(key, object): (_, &Object)| {
            let as_twin = || held_twins.get(key).map(|stack| Reason::Managed((*stack).clone()));
            (object.clone(), self.reason_against(object).or_else(as_twin).or_else(|| twin_of(object)))
        };
        let mut judged: Vec<Judged> = once.iter().map(judge).collect();
        self.keep_elements_once(&mut judged);
        let mut kept = Vec::new();
        for (mut object, reason) in judged {
            match reason {
                Some(reason) => omissions.push(object.omitted(reason)),
                None => {
                    self.leave_settings_to_their_stacks(&mut object);
                    kept.push(object);
                }
            }
        }
        kept
    }

    fn reason_against(&self, object: &Object) -> Option<Reason> {
        let is_default = |part: &str| object.ty.name.service() == "ec2" && self.default_network_ids.contains(part);
        if let Some(held) = self.managed.holder_of(object) {
            Some(Reason::Managed(held.stack.clone()))
        } else if object.is_asked_for {
            None
        } else if object.is_made_by_aws || object.identifier.0.split('|').any(is_default) {
            Some(Reason::MadeByAws(object.ty.name.clone()))
        } else if self.managed.holds_state(object) {
            Some(Reason::HoldsState)
        } else {
            let is_stack = self.cloudformation.is_stack_with_members(object);
            is_stack.then(|| Reason::Covered("the resources that it has made".to_owned()))
        }
    }

    /// A security group's read has every rule, and each rule is also listed as an object of its own.
    fn keep_elements_once(&self, judged: &mut [Judged]) {
        let mut by_type: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (position, (object, _)) in judged.iter().enumerate() {
            by_type.entry(object.ty.name.path().to_owned()).or_default().push(position);
        }
        let siblings_of = |list: &InlineList| by_type.get(&list.sibling).into_iter().flatten().copied();
        // A stack that writes the list owns all of it.
        for held in self.managed.all() {
            for list in held.ty.inline_lists.iter().filter(|list| held.written.contains(&list.attribute)) {
                for position in siblings_of(list).filter(|_| is_struct(list)) {
                    let (sibling, reason) = &mut judged[position];
                    if element_for(&held.ty, &held.identifier, &held.attributes, list, &sibling.attributes).is_some() {
                        reason.get_or_insert(Reason::Managed(held.stack.clone()));
                    }
                }
            }
        }
        for position in 0..judged.len() {
            let (ty, identifier) = (judged[position].0.ty.clone(), judged[position].0.identifier.0.clone());
            for list in &ty.inline_lists {
                for held in self.managed.all().filter(|held| held.ty.name.path() == list.sibling) {
                    let whole = &mut judged[position].0.attributes;
                    let element = element_for(&ty, &identifier, whole, list, &held.attributes);
                    remove_element(whole, list, element.filter(|_| held.written.contains(&list.naming)));
                }
                for at in siblings_of(list) {
                    let ((whole, whole_reason), (sibling, reason)) = (&judged[position], &judged[at]);
                    let element = element_for(&ty, &identifier, &whole.attributes, list, &sibling.attributes);
                    if element.is_none() || reason.is_some() {
                        continue;
                    }
                    let is_separate = list.prefers_sibling
                        || sibling.is_asked_for
                        || list.usually_separate.iter().any(|name| sibling.attributes.contains_key(name));
                    match whole_reason {
                        Some(Reason::MadeByAws(_)) if is_struct(list) && !sibling.is_asked_for => {
                            judged[at].1 = Some(Reason::MadeByAws(sibling.ty.name.clone()));
                        }
                        _ if !is_struct(list) && !list.prefers_sibling => {}
                        _ if is_separate => remove_element(&mut judged[position].0.attributes, list, element),
                        _ => judged[at].1 = Some(Reason::Covered(format!("the {} of {identifier}", list.attribute))),
                    }
                }
            }
        }
    }

    fn leave_settings_to_their_stacks(&self, object: &mut Object) {
        if object.ty.can_hold_state() {
            let of_bucket = self.managed.all().filter(|held| held.identifier == object.identifier.0);
            let settings = of_bucket.filter_map(|held| BucketSetting::of(&held.ty.name));
            settings
                .flat_map(|setting| setting.attributes_of_bucket())
                .for_each(|name| _ = object.attributes.remove(*name));
        }
    }
}

/// Such a sibling is nothing but the element. Any other, such as a policy in a role's list, is an object in its own right.
fn is_struct(list: &InlineList) -> bool {
    list.element == InlineElement::SameFields
}

/// The position of the element that a sibling stands for.
fn element_for(
    ty: &ResourceType,
    identifier: &str,
    whole: &Attributes,
    list: &InlineList,
    sibling: &Attributes,
) -> Option<usize> {
    let named = sibling.get(&list.naming)?;
    named.as_list().unwrap_or(std::slice::from_ref(named)).iter().find(|name| name.as_str() == Some(identifier))?;
    let Shape::List(shape) = &ty.attribute(&list.attribute)?.shape else { return None };
    whole.get(&list.attribute)?.as_list()?.iter().position(|element| match (&list.element, element) {
        (InlineElement::Attribute(name), _) => sibling.get(name) == Some(element),
        (InlineElement::SameFields, Data::Map(fields)) => {
            let is_set = |value: &&Data| value.as_str() != Some("") && **value != Data::Int(-1);
            let agrees =
                |name: &String| match (ty.shape_of_entry(&shape.element, name), sibling.get(name).filter(is_set)) {
                    (Some(shape), Some(value)) => fields.get(name).is_some_and(|own| ty.same(shape, value, own)),
                    _ => true,
                };
            sibling.keys().all(agrees)
        }
        (InlineElement::SameFields, _) => false,
    })
}

fn remove_element(whole: &mut Attributes, list: &InlineList, position: Option<usize>) {
    if let (Some(Data::List(items)), Some(position)) = (whole.get_mut(&list.attribute), position) {
        items.remove(position);
    }
}
