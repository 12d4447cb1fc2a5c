//! Compares a written list with the one that the cloud holds. A list differs as a whole.
//!
//! Each written element needs a partner. Each element that is left over needs an explanation: AWS added it to
//! the last write, the type says that AWS adds such elements, or another resource of the stack declares it.

use std::collections::HashMap;

use carina_schema::{Additions, Data, PathCursor, Shape};

use super::Sibling;
use super::likeness::resembles;
use super::merge::{Difference, Merged, Merger};
use super::pairing::{best_matching, is_ascending, pair};
use super::place::{Last, Past, Place, Written};
use crate::digest::holds_digest;
use crate::state::Explicit;

#[derive(Clone, Copy)]
pub(super) struct Rules<'a> {
    element: &'a Shape,
    ordered: bool,
    additions: &'a Additions,
    defaults: &'a [Data],
}

impl<'a> Rules<'a> {
    pub fn of(shape: &'a Shape) -> Self {
        let Shape::List(list) = shape else { return Self { ordered: true, ..Self::unordered(&Shape::Json) } };
        let ordered = list.ordered && !matches!(list.additions, Additions::ByKey(_));
        Self { element: &list.element, ordered, additions: &list.additions, defaults: &list.default_elements }
    }

    /// Whether an element that was read is plainly the one that was written.
    fn recognises(&self, written: &Data, read: &Data) -> bool {
        match (self.additions, written, read) {
            (Additions::ByKey(key), Data::Map(written), Data::Map(read)) => written.get(key) == read.get(key),
            _ => resembles(written, read),
        }
    }

    pub fn unordered(element: &'a Shape) -> Self {
        Self { element, ordered: false, additions: &Additions::None, defaults: &[] }
    }
}

/// The last write of the list.
struct History<'a> {
    written: &'a [Data],
    read: &'a [Data],
    /// For each written element, its place in `read`.
    read_at: Vec<Option<usize>>,
}

/// What a current element is that no written one has for its partner.
enum Extra {
    /// The update takes it away.
    Unwanted,
    /// The update puts this in its place.
    Reset(Data),
    /// Whether it is there does not depend on its being sent.
    AddedByAws,
    /// AWS may have added it, or a person. It is no change, but an update leaves it out and shows that.
    Tolerated,
    /// It is somebody else's, and an update that left it out would take it away.
    Kept,
}

/// An element that is unchanged keeps what the cloud added to it. A changed one is sent as written, since a stale
/// default can contradict the new value.
pub(super) fn merge(
    merger: &Merger,
    at: Place,
    rules: Rules,
    desired: &[Data],
    current: &[Data],
    past: Past,
) -> Merged {
    let element = at.element(rules.element);
    let history = past.last.and_then(History::of);
    let written_at = history.as_ref().map_or_else(|| vec![None; desired.len()], |last| pair(desired, last.written));
    let last_of = |a: usize| history.as_ref().zip(written_at[a]).map(|(history, was)| history.element(was));
    let stored = past.stored.and_then(Data::as_list).unwrap_or_default();
    let stored_at = pair(current, stored);
    let is_certain = matches!(past.written, Written::As(_)) && past.last.is_some_and(|last| last.attempted.is_none());

    let mut tried: HashMap<(usize, usize), Merged> = HashMap::new();
    let mut agrees = |a: usize, b: usize| {
        let attempt = || {
            let stored = stored_at[b].map(|index| &stored[index]);
            // The last write knows its elements by value, which holds however AWS has ordered them since.
            let explicit =
                last_of(a).and_then(|last| last.written).filter(|_| is_certain).map(|last| Explicit::of(&last.into()));
            let written = explicit.as_ref().map_or(past.written.element(stored_at[b]), Written::As);
            let past = Past { written, stored, last: last_of(a) };
            merger.value(element, &desired[a], &current[b], past)
        };
        tried.entry((a, b)).or_insert_with(attempt).is_same()
    };
    let in_place = desired.len() == current.len() && (0..desired.len()).all(|index| agrees(index, index));
    let partners = if in_place {
        (0..desired.len()).map(Some).collect()
    } else {
        best_matching(&pair(desired, current), current.len(), &mut agrees)
    };
    let mut owners = vec![None; current.len()];
    for (a, b) in partners.iter().enumerate().filter_map(|(a, b)| Some((a, (*b)?))) {
        owners[b] = Some(a);
    }

    let mut extras = Extras::new(merger, element, rules, desired, history.as_ref(), past);
    let fates: Vec<Option<Extra>> =
        current.iter().zip(&owners).map(|(item, owner)| owner.is_none().then(|| extras.judge(item))).collect();
    let is_as_written = |a: usize| {
        last_of(a)
            .and_then(|last| last.written)
            .is_some_and(|written| merger.is_identical(element, &desired[a], written))
    };
    let was_dropped = |a: usize| last_of(a).is_some_and(|last| last.read.is_none()) && is_as_written(a);
    // Where the first read was in another order, today's order says nothing, and only the files can change it.
    let is_in_order = !rules.ordered
        || is_ascending(&partners)
        || history.as_ref().is_some_and(|history| !is_ascending(&history.read_at) && is_ascending(&written_at));
    // Where AWS has both rewritten elements and added some, which is which is a guess: it may have split one of ours
    // into several. Then the list is the same only while neither side has moved.
    let is_rewritten = |(written, at): (&Data, &Option<usize>)| {
        at.is_some_and(|at| !holds_digest(&current[at]) && !rules.recognises(written, &current[at]))
    };
    let is_in_doubt = history.as_ref().is_some_and(|history| {
        let is_edited = || history.written.len() != desired.len() || !(0..desired.len()).all(is_as_written);
        history.read.len() > history.written.len()
            && desired.iter().zip(&partners).any(is_rewritten)
            && (!extras.added.is_empty() || is_edited())
    });
    let is_same = is_in_order
        && !is_in_doubt
        && (0..desired.len()).all(|a| partners[a].is_some() || was_dropped(a))
        && fates.iter().flatten().all(|fate| matches!(fate, Extra::AddedByAws | Extra::Tolerated | Extra::Kept));

    let (mut items, mut has_drifted) = (Vec::new(), false);
    for (a, partner) in partners.iter().enumerate() {
        let merged = partner.and_then(|b| tried.remove(&(a, b))).unwrap_or_else(|| Merged::same(&desired[a]));
        has_drifted |= merged.differences.iter().any(|(_, difference)| matches!(difference, Difference::Drifted));
        match (is_same, partner) {
            (true, None) => {}
            (true, Some(_)) => items.push(merged.value),
            (false, _) => items.push(in_written_spelling(&desired[a], merged.value, element.create_only)),
        }
    }
    let mut shown = Vec::new();
    for ((item, owner), fate) in current.iter().zip(owners).zip(fates) {
        match fate {
            None => shown.extend(owner.map(|a| desired[a].clone())),
            Some(Extra::Unwanted) => shown.push(item.clone()),
            Some(Extra::Reset(default)) => {
                shown.push(item.clone());
                items.push(default);
            }
            Some(Extra::AddedByAws) if !is_same => {}
            Some(Extra::Tolerated) if !is_same => shown.push(item.clone()),
            Some(Extra::AddedByAws | Extra::Tolerated | Extra::Kept) => items.push(item.clone()),
        }
    }
    let difference = match (is_same, has_drifted) {
        (false, _) => Some(Difference::Changed(Some(Data::List(shown)))),
        (true, true) => Some(Difference::Drifted),
        (true, false) => None,
    };
    let is_unsure = history.is_none() && !is_same && matches!(past.written, Written::As(_)) && extras.has_kept_a_key;
    let differences = difference.into_iter().chain((extras.has_spared || is_unsure).then_some(Difference::Spared));
    Merged { value: Data::List(items), differences: differences.map(|kind| (Vec::new(), kind)).collect() }
}

/// AWS may not take back its own spelling, such as a name where it was sent an ARN. Only a create-only value must go
/// back as it was read, or it would count as changed.
fn in_written_spelling(written: &Data, read: Data, create_only: PathCursor) -> Data {
    match (written, read) {
        (_, read) if create_only.is_covered() => read,
        (Data::Map(written), Data::Map(mut read)) => {
            for (key, written) in written {
                let held = read.remove(key).unwrap_or_else(|| written.clone());
                read.insert(key.clone(), in_written_spelling(written, held, create_only.field(key)));
            }
            Data::Map(read)
        }
        (Data::List(written), Data::List(read)) if written.len() == read.len() => {
            let each = |(written, read)| in_written_spelling(written, read, create_only.element());
            Data::List(written.iter().zip(read).map(each).collect())
        }
        _ => written.clone(),
    }
}

/// A value that stands for a list of one.
pub(super) fn members(data: &Data) -> &[Data] {
    data.as_list().unwrap_or(std::slice::from_ref(data))
}

impl<'a> History<'a> {
    fn of(last: Last<'a>) -> Option<Self> {
        let (written, read) = (members(last.written?), members(last.read?));
        Some(Self { written, read, read_at: pair(written, read) })
    }

    fn element(&self, index: usize) -> Last<'a> {
        let read = self.read_at[index].map(|at| &self.read[at]);
        Last { written: Some(&self.written[index]), read, attempted: None }
    }
}

/// Explains the elements that are left over.
struct Extras<'a> {
    merger: &'a Merger<'a>,
    element: Place<'a>,
    rules: Rules<'a>,
    desired: &'a [Data],
    history: Option<&'a History<'a>>,
    attempted: &'a [Data],
    /// An older row says how many elements were written, though not which. With fewer now, any may be one that went.
    has_shrunk: bool,
    has_spared: bool,
    has_kept_a_key: bool,
    /// What AWS added to the last write, until it is found again.
    added: Vec<&'a Data>,
    siblings: Vec<&'a Sibling>,
}

impl<'a> Extras<'a> {
    fn new(
        merger: &'a Merger<'a>,
        element: Place<'a>,
        rules: Rules<'a>,
        desired: &'a [Data],
        history: Option<&'a History<'a>>,
        past: Past<'a>,
    ) -> Self {
        let added = history.map(|history| {
            let mut read: Vec<Option<&Data>> = history.read.iter().map(Some).collect();
            history.read_at.iter().flatten().for_each(|at| read[*at] = None);
            read.into_iter().flatten().collect()
        });
        let siblings = merger.siblings.iter().filter(|one| element.depth == 1 && one.attribute == element.attribute);
        Self {
            merger,
            element,
            rules,
            desired,
            history,
            attempted: past.last.and_then(|last| last.attempted?.as_list()).unwrap_or_default(),
            has_shrunk: history.is_none()
                && matches!(past.written, Written::As(Explicit::ListElements { elements }) if elements.len() > desired.len()),
            has_spared: false,
            has_kept_a_key: false,
            added: added.unwrap_or_default(),
            siblings: siblings.collect(),
        }
    }

    fn judge(&mut self, item: &Data) -> Extra {
        let (merger, element) = (self.merger, self.element);
        let declares = |sibling: &&Sibling| merger.value(element, &sibling.element, item, Past::NONE).is_same();
        if let Some(sibling) = self.siblings.iter().position(declares).map(|at| self.siblings.swap_remove(at)) {
            return if sibling.is_deleted { Extra::AddedByAws } else { Extra::Kept };
        }
        let is_item = |added: &&Data| merger.value(element, added, item, Past::WHOLE).is_same();
        let was_added = self.added.iter().position(is_item).map(|at| self.added.swap_remove(at)).is_some();
        match self.rules.additions {
            Additions::ByKey(key) => {
                let fate = self.judge_by_key(item, key, was_added);
                self.has_kept_a_key |= matches!(fate, Extra::Kept);
                fate
            }
            Additions::Any if self.history.is_none() && !self.has_shrunk => Extra::Tolerated,
            _ if was_added => Extra::AddedByAws,
            _ if self.is_imported_with_another_owner(item) => {
                self.has_spared = true;
                Extra::Kept
            }
            _ => Extra::Unwanted,
        }
    }

    /// A rule that names another group is mostly a resource of its own, since two groups cannot refer to each other.
    fn is_imported_with_another_owner(&self, item: &Data) -> bool {
        let (row, at) = (self.merger.row, self.element);
        let lists = self.merger.ty.inline_lists.iter().filter(|list| at.depth == 1 && list.attribute == at.attribute);
        let has = |name: &String| item.as_map().is_some_and(|fields| fields.contains_key(name));
        row.attributes.is_empty() && row.last_write.is_empty() && lists.flat_map(|list| &list.usually_separate).any(has)
    }

    /// A load balancer's attributes are such a list. Only the keys that the files set, or did set, are ours.
    fn judge_by_key(&self, item: &Data, key: &str, was_added: bool) -> Extra {
        let its_key = item.as_map().and_then(|fields| fields.get(key));
        let has_its_key = |other: &&Data| other.as_map().and_then(|fields| fields.get(key)) == its_key;
        let has_all_of = |other: &Data| self.merger.value(self.element, other, item, Past::NONE).is_same();
        if self.desired.iter().any(|other| has_its_key(&other)) {
            return Extra::Unwanted;
        }
        let default = self.rules.defaults.iter().find(has_its_key);
        let was_written = self.history.is_some_and(|history| {
            let as_read = history.read_at.iter().flatten().map(|at| &history.read[*at]);
            history.written.iter().chain(as_read).any(|other| has_its_key(&other))
        });
        match default {
            Some(default) if has_all_of(default) => Extra::AddedByAws,
            _ if was_written || self.has_shrunk || !was_added && self.attempted.iter().any(has_all_of) => {
                default.cloned().map_or(Extra::Unwanted, Extra::Reset)
            }
            // AWS takes only so many at once, so one is sent back only if somebody is known to have set it.
            None if was_added => Extra::AddedByAws,
            None if self.history.is_none() => Extra::Tolerated,
            _ => Extra::Kept,
        }
    }
}
