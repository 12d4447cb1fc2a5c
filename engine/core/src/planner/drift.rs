//! Finds drift: compares each row with today's read of its object.
//!
//! A plan cannot tell this. It shows a subnet as replaced when only its VPC was deleted, and it shows a value that was
//! changed by hand as an ordinary edit once the files change that value too.

use carina_lang::{Address, AttrPath, Fields, Resource, Step};
use carina_schema::{Attributes, BucketSetting, Data, ResourceType};
use hashbrown::HashMap;

use super::delete::bare_change;
use super::reads::{Answer, ReadKey, ReadSubject};
use super::siblings::SiblingIndex;
use super::{ExecutablePlan, Inputs};
use crate::diff::{Comparison, Sibling, added_elements, compare_with_last, describe, restore};
use crate::plan::{AccountRegion, Action, AttrDiff, Change, Drift, Effect};
use crate::provider::Identifier;
use crate::secrets::{Agreement, SecretHasher, mark_secrets};
use crate::state::{Intents, ResourceState};

/// One object that was read.
struct Subject<'a> {
    ty: &'a ResourceType,
    address: &'a Address,
    target: &'a AccountRegion,
    identifier: &'a Identifier,
    row: &'a ResourceState,
    /// `None` if the files no longer declare it.
    resource: Option<&'a Resource>,
    desired: &'a Fields,
    current: Attributes,
    hasher: SecretHasher<'a>,
}

pub(crate) fn find(inputs: &Inputs, executable: &ExecutablePlan, intents: &Intents) -> Drift {
    let Inputs { config, matching, context, .. } = inputs;
    let declared: HashMap<_, _> =
        matching.addresses.iter().zip(config.resources.iter().zip(&executable.decisions)).collect();
    let mut planned: HashMap<&Address, Vec<&AttrDiff>> = HashMap::new();
    for change in executable.plan.changes.iter().chain(&executable.plan.kept_drift) {
        planned.entry(&change.address).or_default().extend(&change.diffs);
    }
    let (mut drift, mut own, nothing) = (Drift::default(), SiblingIndex::default(), Fields::new());
    let mut anywhere = SiblingIndex::with_other_stacks();
    for (address, row) in &matching.state.rows {
        let stored_as = matching.moves.get(address).unwrap_or(address);
        // State does not say what such an object should be like.
        if row.partial_read.is_some() || row.never_read || intents.values().any(|open| open.address == *stored_as) {
            continue;
        }
        let (Some(identifier), Some(provider), Some(ty)) =
            (&row.identifier, matching.routes.get(address), config.loader.catalog.get(&address.ty))
        else {
            continue;
        };
        let target = &context.targets[provider.0];
        let key =
            ReadKey { target: target.clone(), ty: address.ty.clone(), about: ReadSubject::Object(identifier.clone()) };
        let observed = match inputs.observations.0.get(&key) {
            Some(Answer::Found(observed)) => observed,
            Some(Answer::Gone) => {
                drift.vanished.push(address.clone());
                continue;
            }
            Some(Answer::Unreadable(_)) | None => continue,
        };
        let found = declared.get(address);
        let subject = Subject {
            ty: &ty,
            address,
            target,
            identifier,
            row,
            resource: found.map(|(resource, _)| *resource),
            desired: found.map_or(&nothing, |(_, decision)| &decision.desired),
            current: restore(&ty, observed, row),
            hasher: inputs.digests.for_row(stored_as),
        };
        let mut changed = subject.differences(&subject.last_written(), &own.recorded(inputs, &ty, identifier));
        // Where the files have come to agree with AWS, or ignore the value, there is nothing to keep or undo.
        let still_differs =
            |diff: &AttrDiff| planned.get(address).into_iter().flatten().any(|other| other.path.overlaps(&diff.path));
        changed.retain(|diff| found.is_none() || still_differs(diff));
        drift.changed.extend(subject.change(changed));
        drift.unset.extend(subject.change(subject.unset(inputs, &anywhere.recorded(inputs, &ty, identifier))));
    }
    drift
}

impl Subject<'_> {
    fn was_written(&self, name: &str) -> bool {
        self.row.last_write.written.contains_key(name) || self.row.explicit.child(name).is_some()
    }

    /// Where state does not say what was written, its last read stands in.
    fn last_written(&self) -> Attributes {
        let last_write = &self.row.last_write;
        let mut last = last_write.written.clone();
        if last_write.is_empty() {
            last.clone_from(&self.row.attributes);
            last.retain(|name, _| self.was_written(name) || self.desired.contains_key(name));
        }
        last
    }

    /// From `last` to what AWS has, in the attributes of `last`.
    fn differences(&self, last: &Attributes, siblings: &[Sibling]) -> Vec<AttrDiff> {
        let comparison = compare_with_last(self.ty, last, &self.current, self.row, siblings, self.hasher);
        let comparison = Comparison {
            changed: [comparison.changed, comparison.drifted].concat(),
            drifted: Vec::new(),
            ..comparison
        };
        let (last, current) = (self.marked(last), self.marked(&comparison.shown(&self.current)));
        let diffs = describe(self.ty, &comparison, &last, &current, self.row, self.hasher).into_iter();
        diffs.map(|diff| AttrDiff { before: diff.after, after: diff.before, ..diff }).collect()
    }

    fn unset(&self, inputs: &Inputs, siblings: &[Sibling]) -> Vec<AttrDiff> {
        let is_unset = |name: &&str| !self.was_written(name) && !self.desired.contains_key(*name);
        let stakes = self.address.ty.stakes();
        let mut diffs = Vec::new();
        for name in stakes.grants.into_iter().filter(is_unset) {
            // Each apply records what it reads. So for an object that we made with none, the last read is no measure.
            let before = self.row.attributes.get(name).filter(|_| self.row.creation.is_none()).and_then(Data::as_list);
            let siblings = siblings.iter().filter(|one| one.attribute == name).map(|one| &one.element);
            let known = Vec::from_iter(before.into_iter().flatten().chain(siblings));
            let added = added_elements(self.ty, name, &known, &self.current, self.row, self.hasher);
            diffs.extend((!added.is_empty()).then(|| self.whole(name, None, Some(&Data::List(added)))));
        }
        for name in stakes.access_settings.into_iter().filter(is_unset) {
            let (before, after) = (self.row.attributes.get(name), self.current.get(name));
            let differs = match before {
                Some(before) => {
                    !self.differences(&Attributes::from([(name.to_owned(), before.clone())]), &[]).is_empty()
                }
                None => after.is_some(),
            };
            diffs.extend((differs && !self.is_set_by_another(inputs, name)).then(|| self.whole(name, before, after)));
        }
        diffs
    }

    /// A bucket's public access block may be a resource of its own, in any stack.
    fn is_set_by_another(&self, inputs: &Inputs, name: &str) -> bool {
        let states = inputs.options.users.values().map(|state| &**state).chain([&inputs.matching.state]);
        states.flat_map(|state| &state.rows).any(|(address, row)| {
            BucketSetting::of(&address.ty).is_some_and(|setting| setting.attributes_of_bucket().contains(&name))
                && row.identifier.as_ref() == Some(self.identifier)
        })
    }

    fn whole(&self, name: &str, before: Option<&Data>, after: Option<&Data>) -> AttrDiff {
        let shown = |data: &Data| {
            let marked = self.marked(&Attributes::from([(name.to_owned(), data.clone())]));
            self.hasher.show(name, &marked[name])
        };
        AttrDiff {
            path: AttrPath(vec![Step::Key(name.to_owned())]),
            before: before.map(shown),
            after: after.map(shown),
            effect: Effect::InPlace,
            undoes_drift: false,
            location: None,
        }
    }

    fn marked(&self, attributes: &Attributes) -> Fields {
        mark_secrets(attributes, self.desired, &self.row.attributes, Agreement::Unsure)
    }

    fn change(&self, diffs: Vec<AttrDiff>) -> Option<Change> {
        (!diffs.is_empty()).then(|| Change {
            identifier: Some(self.identifier.clone()),
            before: Some(self.hasher.show_all(&self.marked(&self.row.attributes))),
            after: Some(self.hasher.show_all(&self.marked(&self.current))),
            diffs,
            location: self.resource.map(|resource| resource.span.location()),
            ..bare_change(self.address, Action::Update, self.target.clone())
        })
    }
}
