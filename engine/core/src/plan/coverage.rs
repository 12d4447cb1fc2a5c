//! Whether a fresh plan does only what was reviewed.
//!
//! The plan at the merge is seldom the very one on the pull request: an upstream stack has been applied, so an unknown
//! ID is now known. That passes. Another value, another action or another resource does not.

use std::collections::{BTreeSet, HashMap};

use carina_lang::{Address, AttrPath, LoopIndex, Part, Step, Unknown};

use super::model::{Action, AttrDiff, Change, DeleteReason, Import, Plan, ReplaceOrder};
use super::value::{Object, PlanValue};

/// Something in a fresh plan that no reviewed plan has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Uncovered {
    /// Nobody reviewed this action on this object.
    Action {
        address: Address,
    },
    Attribute {
        address: Address,
        path: AttrPath,
    },
    Directive {
        address: Address,
        path: AttrPath,
    },
    Export {
        name: String,
    },
}

/// What `fresh` would do beyond `reviewed`. An Unknown may have become known and a change may have
/// shrunk or vanished; nothing else may differ. Reviews of another state, account or region count for nothing.
pub fn uncovered(fresh: &Plan, reviewed: &[&Plan]) -> Vec<Uncovered> {
    let reviewed: Vec<&Plan> = reviewed.iter().copied().filter(|plan| plan.location == fresh.location).collect();
    let mut by_address: HashMap<&Address, Vec<&Change>> = HashMap::new();
    let mut templates = Vec::new();
    for change in reviewed.iter().flat_map(|plan| &plan.changes) {
        by_address.entry(&change.address).or_default().push(change);
        if let Some(name) = &change.placeholder_for_loop {
            templates.push((name.as_str(), change));
        }
    }

    let templates = LoopIndex::from_iter(templates);

    let mut found = Vec::new();
    for change in &fresh.changes {
        let same_name = by_address.get(&change.address).map_or(&[][..], Vec::as_slice);
        // A loop may have thousands of stand-ins, and each would otherwise be held against all the others.
        if same_name.iter().any(|seen| covers(seen, change)) {
            continue;
        }
        let same_loop = templates.around(&change.address.name).filter(|seen| seen.address.ty == change.address.ty);
        let seen = same_name.iter().chain(same_loop).copied().filter(|seen| seen.target == change.target);
        found.extend(uncovered_in(change, &Vec::from_iter(seen)));
    }
    for (name, export) in fresh.changed_exports() {
        let mut seen = reviewed.iter().filter_map(|plan| plan.exports.get(name));
        if !seen.any(|seen| fits_option(seen.after.as_ref(), export.after.as_ref())) {
            found.push(Uncovered::Export { name: name.clone() });
        }
    }
    found
}

pub(crate) fn covers(seen: &Change, fresh: &Change) -> bool {
    seen.target == fresh.target && uncovered_in(fresh, &[seen]).is_empty()
}

fn uncovered_in(change: &Change, seen: &[&Change]) -> Vec<Uncovered> {
    let address = || change.address.clone();
    let allowing: Vec<&Change> = seen.iter().copied().filter(|seen| allows_action(seen, change)).collect();
    if allowing.is_empty() {
        return vec![Uncovered::Action { address: address() }];
    }
    let mut paths = match change.action {
        // A new object is reviewed whole: one attribute fewer can be the dangerous difference.
        Action::Create { .. } | Action::Replace { .. } => {
            let misfits = allowing.iter().map(|seen| misfits(seen.after.as_ref(), change.after.as_ref()));
            misfits.min_by_key(Vec::len).unwrap_or_default()
        }
        Action::Update => {
            let unseen =
                change.diffs.iter().filter(|diff| !allowing.iter().any(|seen| allows_diff(seen, change, diff)));
            unseen.map(|diff| diff.path.clone()).collect()
        }
        Action::Delete { .. } | Action::Forget | Action::Read | Action::Record => Vec::new(),
    };
    paths.dedup();
    let directives = change.directives.iter().filter(|diff| {
        !seen.iter().flat_map(|seen| &seen.directives).any(|seen| seen.path == diff.path && seen.after == diff.after)
    });
    let attributes = paths.into_iter().map(|path| Uncovered::Attribute { address: address(), path });
    attributes
        .chain(directives.map(|diff| Uncovered::Directive { address: address(), path: diff.path.clone() }))
        .collect()
}

fn allows_action(seen: &Change, fresh: &Change) -> bool {
    let same_object = seen.is_to_same_object(fresh);
    if fresh.imported == Some(Import::StateBucket) && matches!(seen.action, Action::Create { .. }) {
        return matches!(fresh.action, Action::Update | Action::Record);
    }
    if fresh.imported.is_some() && !(seen.imported.is_some() && same_object)
        || fresh.taken_back && !(seen.taken_back && same_object)
        || seen.retained && fresh.destroys()
        || fresh.moved_from.is_some() && seen.moved_from != fresh.moved_from
    {
        return false;
    }
    match (&seen.action, &fresh.action) {
        (Action::Create { .. }, Action::Create { .. }) | (Action::Read, Action::Read) | (_, Action::Record) => true,
        (Action::Create { .. }, Action::Update) => seen.placeholder_for_loop.is_some(),
        (Action::Update, Action::Update) | (Action::Forget, Action::Forget) => same_object,
        (Action::Delete { .. }, Action::Delete { .. }) => same_object,
        (Action::Replace { order: seen_order, .. }, Action::Replace { order, .. }) => {
            same_object && (order == seen_order || *order == ReplaceOrder::CreateFirst { temporary_name: None })
        }
        // What is left of a replacement that was begun.
        (Action::Replace { .. }, Action::Create { .. } | Action::Update) => true,
        (Action::Replace { .. }, Action::Delete { reason: DeleteReason::Deposed }) => same_object,
        (Action::Replace { .. }, Action::Forget) => seen.retained && same_object,
        _ => false,
    }
}

fn allows_diff(seen: &Change, fresh: &Change, diff: &AttrDiff) -> bool {
    let path = &diff.path.0;
    if seen.action != Action::Update {
        return fits_below(written(seen, path), &path[1..], written(fresh, path));
    }
    seen.diffs.iter().any(|seen| {
        let Some(rest) = path.strip_prefix(seen.path.0.as_slice()) else { return false };
        let before = seen.before.as_ref().and_then(|before| before.at(rest));
        before == diff.before.as_ref() && fits_at(seen.after.as_ref(), rest, diff.after.as_ref())
    })
}

/// The top-level attribute in which `path` lies.
fn written<'a>(change: &'a Change, path: &[Step]) -> Option<&'a PlanValue> {
    let Some(Step::Key(name)) = path.first() else { return None };
    change.after.as_ref()?.get(name)
}

/// Compares what two attributes hold at `path`.
fn fits_below(seen: Option<&PlanValue>, path: &[Step], fresh: Option<&PlanValue>) -> bool {
    fits_at(seen, path, fresh.and_then(|fresh| fresh.at(path)))
}

fn fits_at(seen: Option<&PlanValue>, path: &[Step], fresh: Option<&PlanValue>) -> bool {
    match (seen, path.split_first()) {
        (Some(PlanValue::Unknown(_)), Some(_)) => true,
        (_, Some((step, rest))) => fits_at(seen.and_then(|seen| seen.at(std::slice::from_ref(step))), rest, fresh),
        (_, None) => fits_option(seen, fresh),
    }
}

fn misfits(seen: Option<&Object>, fresh: Option<&Object>) -> Vec<AttrPath> {
    let names: BTreeSet<&String> = seen.into_iter().chain(fresh).flat_map(Object::keys).collect();
    let differs = |name: &&String| !fits_option(seen.and_then(|o| o.get(*name)), fresh.and_then(|o| o.get(*name)));
    names.into_iter().filter(differs).map(|name| AttrPath(vec![Step::Key(name.clone())])).collect()
}

fn fits_option(seen: Option<&PlanValue>, fresh: Option<&PlanValue>) -> bool {
    match (seen, fresh) {
        (Some(seen), Some(fresh)) => fits(seen, fresh),
        (None, None) => true,
        _ => false,
    }
}

/// Whether `fresh` is `seen` with none, some or all of its Unknowns filled in.
pub fn fits(seen: &PlanValue, fresh: &PlanValue) -> bool {
    match (seen, fresh) {
        (PlanValue::Unknown(unknown), _) => fills(unknown, fresh),
        (PlanValue::List(seen), PlanValue::List(fresh)) => {
            seen.len() == fresh.len() && seen.iter().zip(fresh).all(|(seen, fresh)| fits(seen, fresh))
        }
        (PlanValue::Map(seen), PlanValue::Map(fresh)) => misfits(Some(seen), Some(fresh)).is_empty(),
        _ => seen == fresh,
    }
}

/// The known parts of a string were reviewed, so they must still be there.
fn fills(unknown: &Unknown, fresh: &PlanValue) -> bool {
    /// Stands for a hole in the fresh string: only a reviewed hole can match it.
    const HOLE: &str = "\0";
    let text = match fresh {
        _ if unknown.parts().iter().all(|part| matches!(part, Part::Hole(_))) => return true,
        PlanValue::String(text) => text.clone(),
        PlanValue::Unknown(fresh) => {
            fresh.parts().iter().map(|part| if let Part::Text(text) = part { text } else { HOLE }).collect()
        }
        _ => return false,
    };
    let mut known = vec![String::new()];
    for part in unknown.parts() {
        match (part, known.last_mut()) {
            (Part::Text(text), Some(last)) => last.push_str(text),
            _ => known.push(String::new()),
        }
    }
    let [first, middle @ .., last] = known.as_slice() else { return false };
    let inner = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    inner.and_then(|inner| middle.iter().try_fold(inner, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}
