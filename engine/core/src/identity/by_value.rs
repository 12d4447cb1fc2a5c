//! Finds the rows of resources that a name does not find: anonymous ones that were edited, and those
//! that gained or lost a `let`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use carina_lang::{
    Address, Alias, Code, Diagnostic, Facts, Fields, Naming, Node, Reason, ResourceId, Step, Suggestion, Unknown,
    UpstreamId, Value,
};
use carina_schema::{TypeName, snake};
use hashbrown::{HashMap, HashSet};

use super::Matcher;
use super::assignment::{Assignment, assign};
use super::profile::{Feature, Profile};
use crate::digest::shows_digest;
use crate::plan::AccountRegion;
use crate::state::ResourceState;

/// Up to this many pairs in a group, all are weighed. Beyond it, only those that share a rare feature.
const MAX_PAIRS: usize = 100_000;
const MAX_ROWS_PER_RARE_FEATURE: usize = 16;
/// Each round lets the dependents of a resource that was both named and edited find their values.
const MAX_ROUNDS: usize = 8;

/// Matches are made only within one type, account, region and module instance.
type GroupKey = (TypeName, AccountRegion, String);

#[derive(Default)]
struct Group {
    seekers: Vec<usize>,
    rows: Vec<Candidate>,
    /// The rows by everything that was written in them.
    exact: HashMap<Vec<Feature>, Vec<usize>>,
    /// The rows by the name that the configuration last gave them.
    named: HashMap<String, usize>,
}

struct Candidate {
    address: Address,
    anonymous: bool,
    /// An anonymous resource has exactly the name that this row was declared under.
    reserved: bool,
    profile: Profile,
}

/// Compared field by field, best last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    exact: bool,
    same_name: bool,
    in_place: bool,
    fixed_equal: usize,
    other_equal: usize,
    dropped: Reverse<usize>,
    shared_dependencies: usize,
}

pub(super) fn match_values(matcher: &mut Matcher) {
    let (groups, group_of) = group_rows(matcher);
    if groups.is_empty() {
        return;
    }
    for round in 1..=MAX_ROUNDS {
        let profiles = profile_seekers(matcher, &groups, &group_of);
        let solved: Vec<Assignment> = groups.iter().map(|group| solve(matcher, group, &profiles)).collect();
        let pairs = groups
            .iter()
            .zip(&solved)
            .flat_map(|(group, solved)| solved.pairs.iter().map(move |&(seeker, row)| (seeker, &group.rows[row])));
        let (bound, anonymous): (Vec<_>, Vec<_>) =
            pairs.partition(|(seeker, _)| naming_of(matcher, *seeker) == Naming::Bound);
        let is_last = bound.is_empty() || round == MAX_ROUNDS;
        bound.into_iter().for_each(|(seeker, row)| adopt(matcher, seeker, row));
        if is_last {
            // Names that are kept go first, so that a new name is chosen with all of them in view.
            let (kept, renamed): (Vec<_>, Vec<_>) = anonymous.into_iter().partition(|(_, row)| row.anonymous);
            kept.into_iter().chain(renamed).for_each(|(seeker, row)| adopt(matcher, seeker, row));
            for (group, solved) in groups.iter().zip(&solved) {
                solved.ties.iter().for_each(|(seeker, rows)| report_tie(matcher, *seeker, group, rows));
            }
            return;
        }
    }
}

fn group_rows(matcher: &Matcher) -> (Vec<Group>, HashMap<usize, usize>) {
    let free = || matcher.matching.state.rows.iter().filter(|(address, _)| matcher.is_orphan(address));
    // A loop's only declaration is called `s[0]`, and each of several is below that name. One may become the other.
    let unmatched = || matcher.matching.addresses.iter().zip(&matcher.matched).filter(|(_, is_matched)| !**is_matched);
    let bodies: HashSet<_> = unmatched().map(|(address, _)| (&address.ty, address.name.scope())).collect();
    let scope_of = |row: &'_ Address| -> String {
        let is_body = bodies.contains(&(&row.ty, row.name.as_str()));
        if is_body { row.name.as_str() } else { row.name.scope() }.to_owned()
    };
    let scopes: HashSet<String> = free().map(|(address, _)| scope_of(address)).collect();
    let mut groups: BTreeMap<GroupKey, Group> = BTreeMap::new();
    for (index, resource) in matcher.config.resources.iter().enumerate().filter(|(index, _)| !matcher.matched[*index]) {
        let own = &matcher.matching.addresses[index];
        let aliases = resource.aliases.iter().filter_map(Alias::by_value);
        let in_module = aliases.filter(|_| !resource.modules.is_empty());
        let around = in_module.chain([&own.name]).map(|name| name.scope());
        if let Some(scope) = [own.name.as_str()].into_iter().chain(around).find(|scope| scopes.contains(*scope)) {
            let key = (own.ty.clone(), matcher.context.targets[resource.provider.0].clone(), scope.to_owned());
            groups.entry(key).or_default().seekers.push(index);
        }
    }
    // A row that a `moved` block has just placed is where the user wants it.
    for (address, row) in free().filter(|(address, _)| !matcher.is_placed(address)) {
        let Some(provider) = matcher.matching.routes.get(address) else { continue };
        let key = (address.ty.clone(), matcher.context.targets[provider.0].clone(), scope_of(address));
        let Some(group) = groups.get_mut(&key) else { continue };
        let profile = Profile::of_row(&matcher.config.resources[group.seekers[0]].schema, row);
        group.exact.entry(profile.written.clone()).or_default().push(group.rows.len());
        group
            .named
            .insert(row.declared_as.as_ref().unwrap_or(&address.name).last_segment().to_owned(), group.rows.len());
        group.rows.push(Candidate {
            address: address.clone(),
            anonymous: is_anonymous(address, row),
            reserved: false,
            profile,
        });
    }
    let mut groups: Vec<Group> = groups.into_values().filter(|group| !group.rows.is_empty()).collect();
    let mut group_of = HashMap::new();
    for (number, group) in groups.iter_mut().enumerate() {
        for &seeker in &group.seekers {
            group_of.insert(seeker, number);
            if let Some(&row) = group.named.get(matcher.matching.addresses[seeker].name.last_segment()) {
                group.rows[row].reserved = true;
            }
        }
    }
    (groups, group_of)
}

/// In dependency order, so that a resource which only gained a name is found before those that refer to it.
fn profile_seekers(
    matcher: &mut Matcher,
    groups: &[Group],
    group_of: &HashMap<usize, usize>,
) -> HashMap<usize, Profile> {
    let config = matcher.config;
    let mut profiles = HashMap::new();
    let mut found_exactly: HashSet<&Address> = HashSet::new();
    for node in &config.order {
        let &Node::Resource(ResourceId(index)) = node else { continue };
        let Some(group) = group_of.get(&index).filter(|_| !matcher.matched[index]).map(|number| &groups[*number])
        else {
            continue;
        };
        let resource = &config.resources[index];
        let profile = profile_of(matcher, index).unwrap_or_default();
        if let (Naming::Bound, Some(&[row])) = (resource.naming, group.exact.get(&profile.written).map(Vec::as_slice)) {
            let candidate = &group.rows[row];
            if found_exactly.contains(&candidate.address) {
                report_tie(matcher, index, group, &[row]);
            } else if candidate.anonymous && !candidate.reserved && matcher.is_free(&candidate.address) {
                found_exactly.insert(&candidate.address);
                adopt(matcher, index, candidate);
            }
        }
        profiles.insert(index, profile);
    }
    profiles
}

/// `None` if it does not resolve, which the planner reports.
pub(super) fn profile_of(matcher: &Matcher, index: usize) -> Option<Profile> {
    let resource = &matcher.config.resources[index];
    let written = resource.resolve(&StoredFacts(matcher)).ok()?;
    Some(Profile::of_resource(&resource.schema, &written, &resource.prefixes))
}

/// The pairs are of a resource and a position in the group's rows.
fn solve(matcher: &Matcher, group: &Group, profiles: &HashMap<usize, Profile>) -> Assignment {
    let mut seekers: Vec<usize> = group.seekers.iter().copied().filter(|seeker| !matcher.matched[*seeker]).collect();
    let mut rows: Vec<usize> = (0..group.rows.len()).filter(|row| matcher.is_free(&group.rows[*row].address)).collect();
    let mut solved = Assignment::default();
    let weigh =
        |(seeker, row): (usize, usize)| Some((score_of(matcher, seeker, &profiles[&seeker], group, row)?, seeker, row));
    for search in [Search::Unchanged, Search::Alike, Search::Alike] {
        let is_small = seekers.len() * rows.len() <= MAX_PAIRS;
        let pairs = match search {
            Search::Unchanged => unchanged_pairs(matcher, group, &seekers, profiles),
            Search::Alike if is_small => seekers.iter().flat_map(|&s| rows.iter().map(move |&row| (s, row))).collect(),
            Search::Alike => promising_pairs(matcher, group, &seekers, &rows, profiles),
        };
        let found = assign(pairs.into_iter().filter_map(weigh).collect());
        let done: HashSet<usize> = found.pairs.iter().map(|pair| pair.0).chain(found.ties.keys().copied()).collect();
        let used: HashSet<usize> = found.pairs.iter().map(|pair| pair.1).collect();
        seekers.retain(|seeker| !done.contains(seeker));
        rows.retain(|row| !used.contains(row));
        solved.pairs.extend(found.pairs);
        solved.ties.extend(found.ties);
        if search == Search::Alike && is_small {
            return solved;
        }
    }
    // Too many are left to weigh, and none has anything of its own in common with a row.
    for seeker in seekers {
        let possible: Vec<usize> = rows.iter().take(3).copied().filter(|&row| weigh((seeker, row)).is_some()).collect();
        if !possible.is_empty() {
            solved.ties.insert(seeker, possible);
        }
    }
    solved
}

/// The common case, and the cheap one: the same name and the same values.
fn unchanged_pairs(
    matcher: &Matcher,
    group: &Group,
    seekers: &[usize],
    profiles: &HashMap<usize, Profile>,
) -> Vec<(usize, usize)> {
    let unchanged = |&seeker: &usize| {
        let row = namesake_of(matcher, seeker, group)?;
        (group.rows[row].profile.written == profiles[&seeker].written).then_some((seeker, row))
    };
    seekers.iter().filter_map(unchanged).collect()
}

fn promising_pairs(
    matcher: &Matcher,
    group: &Group,
    seekers: &[usize],
    rows: &[usize],
    profiles: &HashMap<usize, Profile>,
) -> Vec<(usize, usize)> {
    let mut holders: HashMap<Feature, Vec<usize>> = HashMap::new();
    let mut by_fixed: HashMap<Vec<Feature>, Vec<usize>> = HashMap::new();
    let fixed = |profile: &Profile| profile.written.iter().copied().filter(|feature| feature.fixed).collect::<Vec<_>>();
    for &row in rows {
        let profile = &group.rows[row].profile;
        profile.held.iter().for_each(|feature| holders.entry(*feature).or_default().push(row));
        by_fixed.entry(fixed(profile)).or_default().push(row);
    }
    let open: HashSet<usize> = rows.iter().copied().collect();
    let mut pairs = Vec::new();
    for &seeker in seekers {
        let profile = &profiles[&seeker];
        let lists = profile.written.iter().map(|feature| holders.get(feature));
        let lists = lists.chain([by_fixed.get(&fixed(profile)), group.exact.get(&profile.written)]).flatten();
        let rare = lists.filter(|rows| rows.len() <= MAX_ROWS_PER_RARE_FEATURE).flatten().copied();
        pairs.extend(
            rare.chain(namesake_of(matcher, seeker, group)).filter(|row| open.contains(row)).map(|row| (seeker, row)),
        );
    }
    pairs.sort_unstable();
    pairs.dedup();
    pairs
}

fn namesake_of(matcher: &Matcher, seeker: usize, group: &Group) -> Option<usize> {
    let row = *group.named.get(matcher.matching.addresses[seeker].name.last_segment())?;
    (naming_of(matcher, seeker) == Naming::Anonymous && matcher.is_free(&group.rows[row].address)).then_some(row)
}

/// `None` if the row cannot be this resource.
fn score_of(matcher: &Matcher, seeker: usize, profile: &Profile, group: &Group, row: usize) -> Option<Score> {
    let candidate = &group.rows[row];
    let likeness = profile.likeness(&candidate.profile);
    let same_name = namesake_of(matcher, seeker, group) == Some(row);
    let equal = likeness.fixed_equal + likeness.other_equal;
    let exact = likeness.different == 0 && likeness.dropped == 0;
    let mostly_equal = equal > 0 && equal >= likeness.different.max(likeness.dropped);
    let is_only_edit =
        || group.seekers.len() == 1 && group.rows.len() == 1 && likeness.different.max(likeness.dropped) == 1;
    let possible = match (naming_of(matcher, seeker), candidate.anonymous) {
        // Renaming a binding takes a `moved` block.
        (Naming::Bound, false) => false,
        (Naming::Anonymous, true) => same_name || likeness.in_place || mostly_equal || is_only_edit(),
        _ => likeness.in_place && (exact || likeness.fixed_equal > 0 || mostly_equal),
    };
    let shared_dependencies = || {
        let stored = &matcher.matching.state.rows[&candidate.address].dependency_bindings;
        let is_shared = |node: &&Node| matches!(node, Node::Resource(id) if stored.contains(&matcher.matching.addresses[id.0].name));
        matcher.config.resources[seeker].depends_on.iter().filter(is_shared).count()
    };
    possible.then(|| Score {
        exact,
        same_name,
        in_place: likeness.in_place,
        fixed_equal: likeness.fixed_equal,
        other_equal: likeness.other_equal,
        dropped: Reverse(likeness.dropped),
        shared_dependencies: shared_dependencies(),
    })
}

/// An anonymous resource keeps its row's anonymous name. Gaining or losing a name is a move.
fn adopt(matcher: &mut Matcher, seeker: usize, row: &Candidate) {
    let own = matcher.matching.addresses[seeker].clone();
    let address = match naming_of(matcher, seeker) {
        Naming::Anonymous if row.anonymous => return matcher.claim(seeker, row.address.clone()),
        Naming::Anonymous => matcher.unused(own),
        Naming::Bound => own,
    };
    matcher.rename(&row.address, address.clone());
    matcher.claim(seeker, address);
}

fn report_tie(matcher: &mut Matcher, seeker: usize, group: &Group, rows: &[usize]) {
    let resource = &matcher.config.resources[seeker];
    let options: Vec<&Address> = rows.iter().take(5).map(|row| &group.rows[*row].address).collect();
    let label = |address: &&Address| {
        let identifier = matcher.matching.state.rows.get(address).and_then(|row| row.identifier.as_ref());
        identifier.map_or_else(|| address.name.to_string(), |identifier| format!("{} ({identifier})", address.name))
    };
    let message = format!(
        "cannot tell whether this {} is {} in state, or a new one",
        resource.address.ty,
        options.iter().map(label).collect::<Vec<_>>().join(" or ")
    );
    let block = Suggestion::moved(options[0], &resource.address);
    let help = format!("say which it is, as in `{block}`. If it is new, make this change in two steps");
    let error = Diagnostic::error(Code("ambiguous-identity"), message);
    matcher.errors.push(error.at(&resource.span).help(help).suggest(block));
    matcher.matched[seeker] = true;
}

fn naming_of(matcher: &Matcher, resource: usize) -> Naming {
    matcher.config.resources[resource].naming
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Search {
    Unchanged,
    Alike,
}

/// Answers references with what state holds, since that is what the candidate rows were made from.
struct StoredFacts<'a>(&'a Matcher<'a>);

impl Facts for StoredFacts<'_> {
    fn attribute(&self, resource: ResourceId, path: &[Step]) -> Option<Value> {
        let matching = &self.0.matching;
        let address = &matching.addresses[resource.0];
        let row = matching.state.rows.get(address).filter(|_| self.0.taken.contains(address));
        let stored = match (row, path) {
            (Some(row), [Step::Key(name), rest @ ..]) => {
                row.attributes.get(name).and_then(|data| Value::from(data).at(rest))
            }
            _ => None,
        };
        let unknown = || Value::Unknown(Unknown::new(Reason::AfterApply { reference: address.name.to_string() }));
        Some(stored.filter(|value| !shows_digest(value)).unwrap_or_else(unknown))
    }

    fn exports(&self, upstream: UpstreamId) -> Option<&Fields> {
        self.0.context.upstreams[upstream.0].as_ref()
    }
}

/// Some of Carina's versions give an anonymous row its own name as a binding.
fn is_anonymous(address: &Address, row: &ResourceState) -> bool {
    let stem = address.name.stem_before_hash();
    stem.is_some_and(|stem| row.binding.is_none() || stem.ends_with(&snake(address.ty.path())))
}
