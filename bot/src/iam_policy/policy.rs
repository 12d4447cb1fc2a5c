//! Gathers what is allowed, and fits it into managed policies.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

/// IAM's limit for a managed policy, which does not count white space. A role's inline policies may have 10,240 together.
const MAX_CHARACTERS: usize = 6_144;
/// A role may have this many attached, unless its account's quota has been raised.
const MAX_DOCUMENTS: usize = 10;
/// No action of these is ever merged into a pattern.
const GUARDED_SERVICES: [&str; 5] = ["iam", "kms", "s3", "secretsmanager", "sts"];

/// Where and when an action is allowed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Scope {
    resources: BTreeSet<String>,
    condition: Condition,
}

/// Operator, key and values.
type Condition = BTreeMap<&'static str, BTreeMap<&'static str, BTreeSet<String>>>;

impl Scope {
    pub fn anything() -> Self {
        Self::of(["*"])
    }

    pub fn of(resources: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { resources: resources.into_iter().map(Into::into).collect(), condition: Condition::new() }
    }

    pub fn like(self, key: &'static str, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.when("StringLike", key, values)
    }

    /// For a key that has several values.
    pub fn any_like(self, key: &'static str, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.when("ForAnyValue:StringLike", key, values)
    }

    fn when(
        mut self,
        test: &'static str,
        key: &'static str,
        values: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.condition.entry(test).or_default().insert(key, values.into_iter().map(Into::into).collect());
        self
    }
}

#[derive(Default)]
pub struct Policy {
    /// The resources of each action, under each condition. IAM ignores an action's case, and schemas vary in it.
    allowed: BTreeMap<(Condition, String), (String, BTreeSet<String>)>,
    notes: BTreeSet<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Document {
    version: &'static str,
    statement: Vec<Statement>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Statement {
    effect: &'static str,
    action: Vec<String>,
    resource: Vec<String>,
    #[serde(skip_serializing_if = "Condition::is_empty")]
    condition: Condition,
}

impl Policy {
    pub(super) fn allow(&mut self, actions: impl IntoIterator<Item = impl AsRef<str>>, scope: Scope) {
        for action in actions.into_iter().filter(|_| !scope.resources.is_empty()) {
            let key = (scope.condition.clone(), action.as_ref().to_ascii_lowercase());
            let (_, resources) =
                self.allowed.entry(key).or_insert_with(|| (action.as_ref().to_owned(), BTreeSet::new()));
            resources.extend(scope.resources.iter().cloned());
        }
    }

    pub(super) fn note(&mut self, note: String) {
        self.notes.insert(note);
    }

    pub fn is_empty(&self) -> bool {
        self.allowed.is_empty()
    }

    /// The documents, and what whoever attaches them should know. One document is used if that is enough. Only if ten are
    /// too few are actions merged into patterns, the greatest saving first, since a pattern allows more than is needed.
    pub fn finish(mut self) -> anyhow::Result<(Vec<Document>, BTreeSet<String>)> {
        let (mut statements, mut patterns) = (self.statements(), Vec::new());
        let mut documents = pack(&statements);
        while documents.len() > MAX_DOCUMENTS {
            let pattern = statements.iter_mut().filter(|one| one.resource == ["*"]).find_map(Statement::shorten);
            patterns.push(pattern.ok_or_else(too_large)?);
            documents = pack(&statements);
        }
        if documents.iter().any(|document| size(document) > MAX_CHARACTERS) {
            return Err(too_large());
        }
        if !patterns.is_empty() {
            self.note(format!(
                "to fit into {MAX_DOCUMENTS} policies, actions were merged into {}",
                patterns.join(", ")
            ));
        }
        if documents.len() > 1 {
            let count = documents.len();
            self.note(format!(
                "one managed policy cannot hold it all, so this is a list of {count}. Attach each of them"
            ));
        }
        Ok((documents, self.notes))
    }

    /// Actions with the same scope share a statement.
    fn statements(&self) -> Vec<Statement> {
        let mut by_scope = BTreeMap::<_, Vec<String>>::new();
        for ((condition, lower_case), (action, resources)) in &self.allowed {
            let plain = self.allowed.get(&(Condition::new(), lower_case.clone()));
            if condition.is_empty() || !plain.is_some_and(|(_, resources)| resources.contains("*")) {
                let resources = Vec::from_iter(resources.iter().filter(|one| *one == "*" || !resources.contains("*")));
                by_scope.entry((condition, resources)).or_default().push(action.clone());
            }
        }
        let statement = |((condition, resources), action): ((&Condition, Vec<&String>), _)| Statement {
            effect: "Allow",
            action,
            resource: resources.into_iter().cloned().collect(),
            condition: condition.clone(),
        };
        by_scope.into_iter().map(statement).collect()
    }
}

fn too_large() -> anyhow::Error {
    anyhow::anyhow!(
        "these stacks need more than {MAX_DOCUMENTS} managed policies can hold. Give some of them other roles"
    )
}

fn size(value: &impl Serialize) -> usize {
    serde_json::to_string(value).map_or(0, |text| text.len())
}

fn pack(statements: &[Statement]) -> Vec<Document> {
    let empty = || Document { version: "2012-10-17", statement: Vec::new() };
    let room = MAX_CHARACTERS - size(&empty());
    let mut packed: Vec<(usize, Document)> = Vec::new();
    for part in statements.iter().flat_map(|statement| statement.parts(room - 1)) {
        let needed = size(&part) + 1;
        let place = packed.iter().position(|(used, _)| used + needed <= room).unwrap_or_else(|| {
            packed.push((0, empty()));
            packed.len() - 1
        });
        packed[place].0 += needed;
        packed[place].1.statement.push(part);
    }
    packed.into_iter().map(|(_, document)| document).collect()
}

impl Statement {
    /// Statements that allow the same together. Each fits into `room`, unless one action and one resource do not.
    fn parts(&self, room: usize) -> Vec<Statement> {
        let (actions, resources) = (size(&self.action), size(&self.resource));
        if size(self) <= room || (self.action.len() == 1 && self.resource.len() == 1) {
            return vec![self.clone()];
        }
        let cuts_actions = self.resource.len() == 1 || (self.action.len() > 1 && actions > resources);
        let (list, list_size) = if cuts_actions { (&self.action, actions) } else { (&self.resource, resources) };
        let mut used = size(self) - list_size + 1;
        let fitting = list.iter().take_while(|item| {
            used += size(item) + 1;
            used <= room
        });
        let (first, rest) = list.split_at(Some(fitting.count()).filter(|count| *count > 0).unwrap_or(list.len() / 2));
        let with = |items: &[String]| match cuts_actions {
            true => Statement { action: items.to_vec(), ..self.clone() },
            false => Statement { resource: items.to_vec(), ..self.clone() },
        };
        [with(first).parts(room), with(rest).parts(room)].concat()
    }

    /// Merges the largest group of one service's actions with one verb, and gives its pattern. `Get` can read data.
    fn shorten(&mut self) -> Option<String> {
        let pattern_of = |action: &str| {
            let (service, name) = action.split_once(':').filter(|(service, _)| !GUARDED_SERVICES.contains(service))?;
            let verb = &name[..name.get(1..)?.find(char::is_uppercase)? + 1];
            (!["Get", "Batch", "Admin"].contains(&verb)).then(|| format!("{service}:{verb}*"))
        };
        let mut groups = BTreeMap::<String, (usize, usize)>::new();
        for action in &self.action {
            if let Some((count, length)) = pattern_of(action).map(|pattern| groups.entry(pattern).or_default()) {
                (*count, *length) = (*count + 1, *length + action.len());
            }
        }
        let (pattern, _) =
            groups.into_iter().filter(|(_, (count, _))| *count > 1).max_by_key(|(_, (_, length))| *length)?;
        self.action.retain(|action| pattern_of(action).as_ref() != Some(&pattern));
        self.action.push(pattern.clone());
        self.action.sort_by_key(|action| action.to_ascii_lowercase());
        Some(pattern)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splitting_keeps_within_the_limit_and_allows_exactly_the_same() {
        for seed in 0..20 {
            let (mut random, mut policy, mut wanted) =
                (fastrand::Rng::with_seed(seed), Policy::default(), BTreeSet::new());
            for group in 0..random.usize(1..4) {
                let (actions, resources) = [(300, 1), (2, 300), (40, 40)][random.usize(..3)];
                let mut names = |start: String, most: usize| {
                    Vec::from_iter((0..random.usize(1..=most)).map(|n| format!("{start}{n}{}", "x".repeat(n % 50))))
                };
                let (actions, resources) = (names(format!("s{group}:Do"), actions), names("arn:".into(), resources));
                policy.allow(&actions, Scope::of(&resources));
                wanted.extend(actions.iter().flat_map(|a| resources.iter().map(move |r| (a.clone(), r.clone()))));
            }
            let (documents, _) = policy.finish().unwrap();
            assert!(documents.iter().all(|document| size(document) <= MAX_CHARACTERS), "seed {seed}");
            let statements = documents.iter().flat_map(|document| &document.statement);
            let pairs = statements.flat_map(|one| {
                one.action.iter().flat_map(|a| one.resource.iter().map(move |r| (a.clone(), r.clone())))
            });
            assert_eq!(BTreeSet::from_iter(pairs), wanted, "seed {seed}");
        }
    }

    #[test]
    fn only_what_ten_documents_cannot_hold_is_shortened_and_never_a_guarded_action() {
        let finished = |starts: &[&str]| {
            let mut policy = Policy::default();
            for start in starts {
                policy.allow((0..1_000).map(|n| format!("{start}Thing{n:04}")), Scope::anything());
            }
            let (documents, notes) = policy.finish()?;
            let actions = documents.iter().flat_map(|one| &one.statement).flat_map(|one| &one.action);
            let patterns = Vec::from_iter(actions.filter(|action| action.ends_with('*')).cloned());
            assert!(
                documents.len() <= MAX_DOCUMENTS
                    && patterns.iter().all(|one| notes.iter().any(|note| note.contains(one)))
            );
            anyhow::Ok(patterns)
        };
        assert!(finished(&["ec2:Describe", "ec2:Create"]).unwrap().is_empty());
        assert_eq!(finished(&["ec2:Describe", "ec2:Create", "iam:Disassociate"]).unwrap(), ["ec2:Describe*"]);
        assert!(finished(&["ec2:Get", "iam:Create", "kms:Create", "s3:Put"]).is_err());
    }
}
