//! Checks the file against the bundle. Lowering passes over a fact that fits nothing, so a typo would go unseen.

use std::sync::Arc;

use super::{FieldName, FieldPath, InlineElement, Section, entries};
use crate::bundle;
use crate::lower::{Located, fields_at};
use crate::{Additions, Catalog, Data, Field, ProviderKind, ReadBack, ResourceType, Shape, TypeName};

#[test]
fn sections_are_sorted_and_the_file_is_one_toml_document() {
    let scopes: Vec<String> = entries().iter().map(|entry| entry.scope.to_lowercase()).collect();
    let misplaced: Vec<_> = scopes.windows(2).filter(|pair| pair[0] >= pair[1]).collect();
    assert!(misplaced.is_empty(), "{misplaced:?}");
    assert_eq!(super::FILE.parse::<toml::Table>().unwrap().len(), scopes.len());
}

#[test]
fn every_fact_fits_a_bundled_type() {
    let catalog = Catalog::bundled();
    let mut wrong = Vec::new();
    for entry in entries() {
        let names = bundle::entries()
            .iter()
            .map(|bundled| bundled.path)
            .chain(crate::aws::paths().chain([crate::object::PATH]));
        let names = names.filter(|path| entry.reach(path).is_some());
        let names: Vec<&str> = names.collect();
        let of_both = |path| ProviderKind::ALL.map(|provider| catalog.get(&TypeName::new(provider, path)));
        let types = names.iter().copied().flat_map(of_both).flatten().collect();
        let mut check = Check { catalog: &catalog, types, wrong: Vec::new() };
        check.expect(!names.is_empty(), "no type has such a name");
        check.stakes(entry.section());
        check.relations(entry.section());
        check.writing(entry.section());
        check.reading(entry.section());
        check.updating(entry.section());
        check.importing(entry.section());
        wrong.extend(check.wrong.iter().map(|problem| format!("[{}] {problem}", entry.scope)));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_index_says_of_each_listing_what_the_schema_does() {
    for (entry, source) in bundle::entries().iter().filter_map(|entry| Some((entry, entry.source()?))) {
        assert_eq!(entry.listing(), Some((source.cloud_name(), crate::Listing::of(&source))));
    }
}

/// A newer bundle may bring a transform of a new kind, which then needs a rule or a place in this list.
#[test]
fn the_transforms_of_strings_have_rules_but_for_a_known_few() {
    let catalog = Catalog::bundled();
    let mut without_rule = Vec::new();
    for (entry, source) in bundle::entries().iter().filter_map(|entry| Some((entry, entry.source()?))) {
        for pointer in source.property_transform.keys() {
            let mut structs = catalog.get(&TypeName::new(ProviderKind::Awscc, entry.path)).unwrap().structs.clone();
            let Some(found) = Located::by_pointer(&structs, pointer) else { continue };
            if matches!(&found.field(&mut structs).shape, Shape::String(rules) if rules.read_back == ReadBack::Exact) {
                without_rule.push(format!("{} {}", entry.path, found.pattern));
            }
        }
    }
    let known = [
        "autoscaling.AutoScalingGroup launch_configuration_name",
        "codedeploy.DeploymentGroup deployment.description",
        "directconnect.Connection location",
        "directconnect.Lag location",
        "dms.Endpoint extra_connection_attributes",
    ];
    assert_eq!(without_rule, known);
}

/// A fact must fit at least one of the types that its section is for.
struct Check<'a> {
    catalog: &'a Catalog,
    types: Vec<Arc<ResourceType>>,
    wrong: Vec<String>,
}

impl Check<'_> {
    fn stakes(&mut self, facts: &Section) {
        for (_, path, switch) in facts.switches() {
            self.path(path, |_, field| match &field.shape {
                Shape::Bool => switch.is.iter().any(|value| value.parse::<bool>().is_ok()),
                Shape::Enum(choices) => choices.values.iter().any(|choice| switch.is.contains(&choice.api)),
                _ => true,
            });
            for other in switch.unless.iter().chain(&switch.default_unless) {
                self.path(&FieldPath(other.clone()), |_, _| true);
            }
        }
        let amounts = [&facts.sizes, &facts.retentions, &facts.only_rises];
        let others =
            [&facts.shared_with, &facts.applies_to, &facts.ingress_rules, &facts.grants, &facts.access_settings];
        amounts.into_iter().chain(others).flatten().for_each(|path| self.path(path, |_, _| true));
    }

    fn relations(&mut self, facts: &Section) {
        if let Some(other) = &facts.use_instead {
            self.expect(self.types.is_empty() && self.awscc(other).is_some(), other);
        }
        for (whole, attribute) in &facts.part_of {
            self.expect(self.awscc(whole).is_some(), whole);
            self.attribute(attribute);
        }
        for (whole, attribute) in &facts.overwrites {
            let as_aws = format!("aws.{whole}").parse().ok().and_then(|name| crate::Catalog::bundled().get(&name));
            self.expect(as_aws.is_some_and(|ty| ty.attribute(attribute).is_some()), attribute);
        }
        facts.freezes_code_of.iter().for_each(|name| self.attribute(name));
        // An update would not send a place that reads give back, since that has not changed.
        if let Some(copied) = &facts.copies_object {
            for part in [&copied.bucket, &copied.key] {
                self.path(&FieldPath(format!("{}.{part}", copied.attribute)), |ty, _| {
                    ty.write_only.cursor().field(&copied.attribute).field(part).is_covered()
                });
            }
        }
        if let Some(range) = &facts.address_range {
            range.others.iter().chain([&range.range, &range.within]).for_each(|name| self.attribute(name));
        }
        facts.identifying.iter().chain(&facts.unique_within).for_each(|name| self.attribute(name));
        for list in &facts.inline_lists {
            list.usually_separate.iter().for_each(|name| self.name(&FieldName(name.clone())));
            let sibling = self.awscc(&list.sibling);
            let has = |name: &str| sibling.as_ref().is_some_and(|sibling| sibling.attribute(name).is_some());
            self.expect(has(&list.naming), &format!("{}.{}", list.sibling, list.naming));
            self.path(&FieldPath(list.attribute.clone()), |ty, field| match (&field.shape, &list.element) {
                (Shape::List(_), InlineElement::Attribute(name)) => has(name),
                (Shape::List(list), InlineElement::SameFields) => matches!(*list.element, Shape::Struct(id)
                    if ty.structure(id).fields.iter().all(|field| !field.required || has(&field.name))),
                _ => false,
            });
        }
    }

    fn writing(&mut self, facts: &Section) {
        facts.renamed.values().chain(facts.exactly_one_of.iter().flatten()).for_each(|name| self.attribute(name));
        let tables = facts.enums.keys().chain(facts.open_enums.keys()).chain(facts.int_enums.keys());
        let lists = [&facts.regions, &facts.zones, &facts.json_text, &facts.policies, &facts.tag_lists];
        tables.chain(facts.kinds.keys()).chain(lists.into_iter().flatten()).for_each(|name| self.name(name));
    }

    fn reading(&mut self, facts: &Section) {
        for path in &facts.unordered {
            self.path(path, |_, field| matches!(field.shape, Shape::List(_)));
        }
        for (path, additions) in &facts.additions {
            self.path(path, |ty, field| match (&field.shape, additions) {
                (Shape::List(list), Additions::ByKey(key)) => {
                    matches!(*list.element, Shape::Struct(id) if ty.structure(id).field(key).is_some())
                }
                (shape, _) => matches!(shape, Shape::List(_)),
            });
        }
        for path in facts.read_back.keys() {
            self.path(path, |_, field| field.shape.clone().string_mut().is_some());
        }
        for path in &facts.read_in_milliseconds {
            self.path(path, |_, field| matches!(field.shape, Shape::Float(_)));
        }
        let conditions = facts.ignored_unless.iter().map(|(path, condition)| (path, &condition.field));
        for (path, other) in conditions.chain(&facts.read_as) {
            self.path(path, |_, _| true);
            self.name(&FieldName(other.clone()));
        }
        for name in facts.duplicates.iter().flat_map(|pair| [&pair.field, &pair.copy]) {
            self.name(&FieldName(name.clone()));
        }
        if let Some(template) = &facts.arn {
            template.resource.split(['{', '}']).skip(1).step_by(2).for_each(|name| self.attribute(name));
        }
    }

    fn updating(&mut self, facts: &Section) {
        for (path, value) in facts.defaults.iter().chain(&facts.sent_defaults) {
            self.path(path, |ty, field| field.default.as_ref() == Some(value) && is_valid(ty, &field.shape, value));
        }
        for (path, other) in &facts.default_unless {
            self.path(path, |_, field| field.default.is_some());
            self.name(&FieldName(other.clone()));
        }
        for path in facts.default_elements.keys() {
            self.path(path, |ty, field| {
                matches!(&field.shape, Shape::List(list) if !list.default_elements.is_empty()
                    && list.default_elements.iter().all(|element| is_valid(ty, &list.element, element)))
            });
        }
        for path in &facts.sent_only_when_changed {
            self.path(path, |ty, field| {
                !field.required && path.steps().fold(ty.write_only.cursor(), |at, step| at.field(step)).is_covered()
            });
        }
        facts.changed_by_updates.iter().for_each(|name| self.name(name));
    }

    fn importing(&mut self, facts: &Section) {
        for origin in &facts.found_under {
            origin.inputs.keys().chain(origin.each.keys()).for_each(|name| self.attribute(name));
            let parent = origin.parent.as_ref().and_then(|parent| self.awscc(parent));
            for source in origin.inputs.values() {
                self.expect(parent.as_ref().is_some_and(|parent| parent.attribute(source).is_some()), source);
            }
        }
        for path in facts.made_by_aws.iter().chain(facts.secret_when.values()).flat_map(|likeness| likeness.0.keys()) {
            self.attribute(path.steps().next().unwrap());
        }
        for (other, attribute) in &facts.same_as {
            self.expect(self.awscc(other).is_some_and(|other| other.attribute(attribute).is_some()), other);
        }
        facts.secret_when.keys().for_each(|name| self.attribute(name));
        for (path, value) in &facts.usual_values {
            self.path(path, |ty, field| is_valid(ty, &field.shape, value));
        }
        for (path, others) in &facts.implied_by {
            self.path(path, |_, field| !field.required);
            others.iter().for_each(|other| self.name(&FieldName(other.clone())));
        }
    }

    fn attribute(&mut self, name: &str) {
        self.expect(self.types.iter().any(|ty| ty.attribute(name).is_some()), name);
    }

    fn name(&mut self, name: &FieldName) {
        let mut structs = self.types.iter().flat_map(|ty| &ty.structs);
        let found = structs.any(|owner| owner.fields.iter().any(|field| name.matches(&owner.name, &field.name)));
        self.expect(found, &name.0);
    }

    fn path(&mut self, path: &FieldPath, suits: impl Fn(&ResourceType, &Field) -> bool) {
        let fits =
            |ty: &Arc<ResourceType>| fields_at(&mut ty.structs.clone(), path).iter().any(|field| suits(ty, field));
        self.expect(self.types.iter().any(fits), &path.0);
    }

    fn awscc(&self, path: &str) -> Option<Arc<ResourceType>> {
        self.catalog.get(&TypeName::new(ProviderKind::Awscc, path))
    }

    fn expect(&mut self, holds: bool, otherwise: &str) {
        self.wrong.extend((!holds).then(|| otherwise.to_owned()));
    }
}

/// A default is sent to AWS, so it must keep its own field's rules.
fn is_valid(ty: &ResourceType, shape: &Shape, value: &Data) -> bool {
    match (shape, value) {
        (Shape::String(rules), Data::String(text)) => rules.check(text).is_empty(),
        (Shape::Enum(choices), Data::String(text)) => choices.values.iter().any(|choice| choice.api == *text),
        (Shape::Int(rules), Data::Int(number)) => rules.check(*number).is_empty(),
        (Shape::Float(rules), Data::Int(number)) => rules.check(*number as f64).is_empty(),
        (Shape::Bool, Data::Bool(_)) => true,
        (Shape::List(list), Data::List(items)) => items.iter().all(|item| is_valid(ty, &list.element, item)),
        (Shape::Struct(id), Data::Map(values)) => {
            let structure = ty.structure(*id);
            let fits = |(name, value): (&String, &Data)| {
                structure.field(name).is_some_and(|field| is_valid(ty, &field.shape, value))
            };
            values.iter().all(fits)
                && structure.fields.iter().all(|field| !field.required || values.contains_key(&field.name))
        }
        _ => false,
    }
}
