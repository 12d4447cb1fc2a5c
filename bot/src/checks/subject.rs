//! One change as the checks see it: the whole resource before and after, and a place for what they find.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;

use carina_core::plan::{Action, Change, Object, Plan, PlanValue};
use carina_lang::{AttrPath, Part, Reason, Step};
use carina_schema::{BucketSetting, Stakes};
use sha2::{Digest, Sha256};

use super::Check;
use crate::inline::inline_text;
use crate::masking::Masked;
use crate::statements::below;

/// Stands for what is not known yet, in [`outline`].
pub(super) const HOLE: char = '\0';
const LONGEST_VALUE: usize = 160;
const MAX_NAMED: usize = 5;

/// What a check has found, before the settings give it a level.
#[derive(Clone, Debug)]
pub struct Risk {
    pub check: Check,
    /// For [`Check::NotChecked`], the check that could not be made. Otherwise the same.
    pub on_behalf_of: Check,
    /// Its position in the plan.
    pub change: usize,
    pub path: AttrPath,
    pub message: String,
}

/// What the checks need of the rest of the plan.
pub(super) struct Surroundings<'a> {
    masked: &'a Masked,
    reads: BTreeSet<&'a str>,
    deleted_buckets: Vec<&'a Change>,
}

impl<'a> Surroundings<'a> {
    pub fn of(plan: &'a Plan, masked: &'a Masked) -> Self {
        let reads = plan.changes.iter().filter(|change| change.action == Action::Read);
        let deletes = plan.changes.iter().filter(|change| matches!(change.action, Action::Delete { .. }));
        Self {
            masked,
            reads: reads.map(|change| change.address.name.as_str()).collect(),
            deleted_buckets: deletes.filter(|change| change.address.ty.can_hold_state()).collect(),
        }
    }
}

pub(super) struct Subject<'a> {
    pub change: &'a Change,
    pub stakes: &'a Stakes,
    /// `None` if it is new, or is a rule that is put on something new.
    pub before: Option<&'a Object>,
    /// With all that an update leaves as it is.
    pub after: Cow<'a, Object>,
    position: usize,
    around: &'a Surroundings<'a>,
    risks: RefCell<Vec<Risk>>,
}

/// What a path of the type facts leads to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Held<'a> {
    /// It may be a secret or an Unknown further up the path.
    Value(&'a PlanValue),
    /// The struct that would have it is there.
    LeftOut,
    Absent,
}

impl<'a> Subject<'a> {
    /// `None` if nothing is left to check.
    pub fn new(position: usize, change: &'a Change, stakes: &'a Stakes, around: &'a Surroundings<'a>) -> Option<Self> {
        let after = match change.action {
            Action::Create { .. } | Action::Replace { .. } => Cow::Borrowed(change.after.as_ref()?),
            Action::Update | Action::Record => {
                let mut after = change.before.clone().unwrap_or_default();
                change.diffs.iter().for_each(|diff| set(&mut after, &diff.path.0, diff.after.as_ref()));
                Cow::Owned(after)
            }
            // The bucket goes on without the setting.
            Action::Delete { .. }
                if BucketSetting::of(&change.address.ty).is_some()
                    && !around.deleted_buckets.iter().any(|bucket| bucket.identifier == change.identifier) =>
            {
                Cow::Owned(Object::new())
            }
            Action::Delete { .. } | Action::Forget | Action::Read => return None,
        };
        let stays_put = |before: &&Object| {
            stakes.applies_to.iter().all(|path| {
                let old = values_at(before, path);
                values_at(&after, path).iter().all(|(_, new)| old.iter().any(|(_, old)| old == new))
            })
        };
        let before = change.before.as_ref().filter(stays_put);
        Some(Self { change, stakes, before, after, position, around, risks: RefCell::default() })
    }

    pub fn changed_attributes(&self) -> impl Iterator<Item = (&String, &PlanValue)> {
        self.after.iter().filter(|(name, value)| self.before.and_then(|before| before.get(*name)) != Some(value))
    }

    pub fn report(&self, check: Check, path: &AttrPath, message: String) {
        self.add(check, check, path, message);
    }

    /// Whether `value` is secret or not known yet. That is reported, unless it is [our own](Self::is_own).
    pub fn is_hidden(&self, check: Check, path: &AttrPath, value: &PlanValue) -> bool {
        let why = match value {
            PlanValue::Secret(_) => "secret",
            PlanValue::Unknown(_) => "not known yet",
            _ => return false,
        };
        if !self.is_own(value) && self.held_before(path) != Some(value) {
            self.doubt(check, path, format!("{} is {why}", self.code(path)));
        }
        true
    }

    /// `check` cannot be made, for the reason in `message`.
    pub fn doubt(&self, check: Check, path: &AttrPath, message: String) {
        self.add(Check::NotChecked, check, path, message);
    }

    /// It waits only for names, IDs and addresses that AWS gives to what this apply makes. Those are in this account,
    /// and are no wildcards.
    pub fn is_own(&self, value: &PlanValue) -> bool {
        let is_own = |reason: &Reason| match reason {
            Reason::GeneratedName => true,
            Reason::AfterApply { reference } | Reason::PostCreateReadIncomplete { reference, .. } => {
                let words = reference.rsplit('.').next().unwrap_or_default().split(['_', '[']);
                let is_read = |(dot, _): (usize, &str)| self.around.reads.contains(&reference[..dot]);
                words.into_iter().any(|word| ["arn", "id", "identifier", "name", "cidr", "ip", "owner"].contains(&word))
                    && !reference.match_indices('.').any(is_read)
            }
            Reason::LoopElement { .. } | Reason::UpstreamRef { .. } | Reason::Withheld { .. } => false,
        };
        matches!(value, PlanValue::Unknown(unknown) if unknown.reasons().all(is_own))
    }

    /// A value for a message. Secrets go before it is cut, or the start of one would be left.
    pub fn code(&self, value: impl Display) -> String {
        let mut text = self.around.masked.redact(&value.to_string()).replace('`', "'").replace(HOLE, "…");
        if text.len() > LONGEST_VALUE {
            let rest = text.split_off(text.floor_char_boundary(LONGEST_VALUE));
            text += &format!("… {}", digest(&rest));
        }
        format!("`{text}`")
    }

    /// The first few in alphabetical order, so that AWS's order does not count.
    pub fn codes(&self, values: impl IntoIterator<Item = String>) -> String {
        let codes = Vec::from_iter(BTreeSet::from_iter(values.into_iter().map(|value| self.code(value))));
        match codes.split_at_checked(MAX_NAMED) {
            Some((named, rest @ [_, ..])) => {
                format!("{} and {} more, with the digest `{}`", named.join(", "), rest.len(), digest(&rest.concat()))
            }
            _ => codes.join(", "),
        }
    }

    pub fn into_risks(self) -> Vec<Risk> {
        self.risks.into_inner()
    }

    fn add(&self, check: Check, on_behalf_of: Check, path: &AttrPath, message: String) {
        self.risks.borrow_mut().push(Risk { check, on_behalf_of, change: self.position, path: path.clone(), message });
    }

    fn held_before(&self, path: &AttrPath) -> Option<&PlanValue> {
        let [Step::Key(name), rest @ ..] = path.0.as_slice() else { return None };
        self.before?.get(name)?.at(rest)
    }
}

/// Of what a message leaves out, so that accepting one finding does not accept another that starts the same.
fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..6])
}

fn set(fields: &mut Object, path: &[Step], value: Option<&PlanValue>) {
    match (path, value) {
        ([Step::Key(key)], Some(value)) => _ = fields.insert(key.clone(), value.clone()),
        ([Step::Key(key)], None) => _ = fields.remove(key),
        ([Step::Key(key), rest @ ..], _) => {
            if let PlanValue::Map(inner) = fields.entry(key.clone()).or_insert_with(|| PlanValue::Map(Object::new())) {
                set(inner, rest, value);
            }
        }
        _ => {}
    }
}

/// One entry for each element of the lists on the way, and never none. With a `key`, only the elements that have it count.
pub(super) fn held_at<'a>(object: &'a Object, path: &str, key: Option<&str>) -> Vec<(AttrPath, Held<'a>)> {
    fn in_map<'a>(fields: &'a Object, steps: &[&str], key: Option<&str>, at: &[Step]) -> Vec<(AttrPath, Held<'a>)> {
        let [name, rest @ ..] = steps else { return Vec::new() };
        match fields.get(*name) {
            Some(value) => in_value(value, rest, key, &below(at, Step::Key((*name).to_owned()))),
            None => vec![(onward(at, steps), if rest.is_empty() { Held::LeftOut } else { Held::Absent })],
        }
    }
    fn in_value<'a>(value: &'a PlanValue, steps: &[&str], key: Option<&str>, at: &[Step]) -> Vec<(AttrPath, Held<'a>)> {
        match value {
            PlanValue::Map(fields) if !steps.is_empty() => in_map(fields, steps, key, at),
            PlanValue::List(items) => {
                let has_other_key = |item: &PlanValue| {
                    let own = item.at(&[Step::Key("key".to_owned())]).and_then(known);
                    key.zip(own).is_some_and(|(key, own)| key != own)
                };
                let items = items.iter().enumerate().filter(|(_, item)| !has_other_key(item));
                let inside = |(index, item)| in_value(item, steps, key, &below(at, Step::Index(index)));
                let found = Vec::from_iter(items.flat_map(inside));
                if found.is_empty() { vec![(onward(at, steps), Held::Absent)] } else { found }
            }
            PlanValue::String(text) if text.is_empty() => vec![(onward(at, steps), Held::LeftOut)],
            _ => vec![(AttrPath(at.to_vec()), Held::Value(value))],
        }
    }
    fn onward(at: &[Step], steps: &[&str]) -> AttrPath {
        AttrPath(at.iter().cloned().chain(steps.iter().map(|step| Step::Key((*step).to_owned()))).collect())
    }
    in_map(object, &Vec::from_iter(path.split('.')), key, &[])
}

pub(super) fn values_at<'a>(object: &'a Object, path: &str) -> Vec<(AttrPath, &'a PlanValue)> {
    let value = |(path, held)| if let Held::Value(value) = held { Some((path, value)) } else { None };
    held_at(object, path, None).into_iter().filter_map(value).collect()
}

/// A scalar as text.
pub(super) fn known(value: &PlanValue) -> Option<String> {
    let is_scalar =
        matches!(value, PlanValue::Bool(_) | PlanValue::Int(_) | PlanValue::Float(_) | PlanValue::String(_));
    is_scalar.then(|| inline_text(value))
}

/// The same, with a [`HOLE`] for each part that cannot be seen.
pub(super) fn outline(value: &PlanValue) -> String {
    let part = |part: &Part| if let Part::Text(text) = part { text.clone() } else { HOLE.to_string() };
    match value {
        PlanValue::Unknown(unknown) => unknown.parts().iter().map(part).collect(),
        _ => known(value).unwrap_or_else(|| HOLE.to_string()),
    }
}

/// `*`, or a range that is wider than any private network. Two halves of the internet are as open as all of it.
pub(super) fn is_everyone(text: &str) -> bool {
    let Some((address, bits)) = text.rsplit_once('/') else { return text == "*" };
    let widest_private = if address.contains(':') { 7 } else { 8 };
    address.parse::<std::net::IpAddr>().is_ok() && bits.parse::<u8>().is_ok_and(|bits| bits < widest_private)
}
