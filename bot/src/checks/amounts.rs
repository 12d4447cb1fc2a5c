//! Sizes and retention periods that go down, and what can only go up.

use std::cmp::Ordering;

use carina_core::plan::{Action, Change, PlanValue};
use carina_lang::{AttrPath, Step};

use super::Check;
use super::subject::{Subject, known, values_at};
use crate::inline::inline_text;

pub(super) fn check(subject: &Subject) {
    let (Some(before), stakes) = (subject.before, subject.stakes) else { return };
    let sizes = stakes.sizes.iter().map(|path| (Check::SmallerDatabase, path));
    for (check, name) in sizes.chain(stakes.retentions.iter().map(|path| (Check::ShorterRetention, path))) {
        let Some((path, value)) = values_at(&subject.after, name).pop() else { continue };
        let old = values_at(before, name).pop().and_then(|(_, old)| known(old));
        let was_unlimited = old.is_none() && check == Check::ShorterRetention && stakes.keeps_all_by_default;
        if old.is_none() && !was_unlimited || subject.is_hidden(check, &path, value) {
            continue;
        }
        let new = inline_text(value);
        let from = match old {
            // No backups at all is a finding of its own.
            Some(old) if is_less(&new, &old) && !(check == Check::ShorterRetention && new == "0") => subject.code(old),
            Some(_) => continue,
            None => "no limit".to_owned(),
        };
        subject.report(check, &path, format!("{} goes from {from} to {}", subject.code(name), subject.code(new)));
    }
}

/// The attributes that an update raises, and that AWS never lowers again.
pub fn rises_for_good(change: &Change) -> Vec<AttrPath> {
    let diffs = change.diffs.iter().filter(|_| change.action == Action::Update);
    let raised = diffs.filter(|diff| match (diff.before.as_ref().and_then(known), &diff.after) {
        (Some(old), Some(new)) => known(new).is_none_or(|new| compare_numbers(&new, &old) == Ordering::Greater),
        (None, new) => *new == Some(PlanValue::Bool(true)),
        (_, None) => false,
    });
    let mut paths = Vec::from_iter(raised.map(|diff| diff.path.clone()));
    if !paths.is_empty() {
        let only_rises = change.address.ty.stakes().only_rises;
        let is_at =
            |path: &AttrPath, fact: &str| path.0.iter().cloned().eq(fact.split('.').map(|key| Step::Key(key.into())));
        paths.retain(|path| only_rises.iter().any(|fact| is_at(path, fact)));
    }
    paths
}

/// By the numbers in them, as versions are. `true` is more than `false`.
fn compare_numbers(one: &str, other: &str) -> Ordering {
    let numbers = |text: &str| {
        let digits = text.replace("true", "1");
        Vec::from_iter(digits.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse::<u64>().ok()))
    };
    numbers(one).cmp(&numbers(other))
}

fn is_less(new: &str, old: &str) -> bool {
    match (new.parse::<f64>(), old.parse::<f64>(), InstanceClass::parse(new).zip(InstanceClass::parse(old))) {
        (Ok(new), Ok(old), _) => new < old,
        (.., Some((new, old))) => new.size < old.size || new.size * new.memory < old.size * old.memory,
        _ => (old, new) == ("true", "false"),
    }
}

/// Such as `db.r6g.2xlarge` or `m6g.large.search`.
struct InstanceClass {
    /// AWS's normalisation factor, in which `large` is 4.
    size: f64,
    /// The family's memory for one size, in which `m` is 2.
    memory: f64,
}

impl InstanceClass {
    fn parse(text: &str) -> Option<Self> {
        let parts = Vec::from_iter(text.split('.'));
        let (family, size) = parts.windows(2).find_map(|pair| Some((pair[0], Self::size(pair[1])?)))?;
        let memory = match family.chars().next()? {
            'c' => 1.0,
            'r' | 'i' | 'z' => 4.0,
            'x' => 8.0,
            _ => 2.0,
        };
        Some(Self { size, memory })
    }

    fn size(name: &str) -> Option<f64> {
        Some(match name {
            "nano" => 0.25,
            "micro" => 0.5,
            "small" => 1.0,
            "medium" => 2.0,
            "large" => 4.0,
            "xlarge" | "xlplus" => 8.0,
            _ => 8.0 * f64::from(name.strip_suffix("xlarge")?.parse::<u16>().ok()?),
        })
    }
}
