//! What a role, a user or a group is newly allowed: everything, or all of a service.

use std::cell::{LazyCell, OnceCell};

use super::Check;
use super::coverage::{fits, had_actions, reaches};
use super::subject::{HOLE, Subject, outline};
use crate::statements::{Effect, Leaf, Policies, Statement};

const ADMINISTRATOR_POLICIES: [&str; 3] = ["AdministratorAccess", "PowerUserAccess", "IAMFullAccess"];
/// Whoever may do one of these to any role or user can take on that one's rights, or add to their own.
const ESCALATING: [&str; 9] = [
    "iam:attachrolepolicy",
    "iam:attachuserpolicy",
    "iam:createaccesskey",
    "iam:createpolicyversion",
    "iam:passrole",
    "iam:putrolepolicy",
    "iam:putuserpolicy",
    "iam:updateassumerolepolicy",
    "sts:assumerole",
];

pub(super) fn check(subject: &Subject, old: &Policies, new: &Policies) {
    if subject.stakes.policy_only_limits {
        return;
    }
    for Leaf { path, value } in &new.unreadable {
        subject.is_hidden(Check::AdminAccess, path, value);
    }
    for statement in &new.statements {
        match statement.effect {
            Effect::Attach => statement.resources.leaves.iter().for_each(|arn| attachment(subject, old, arn)),
            // With a principal, `*` means only the resource that has the policy.
            Effect::Allow if statement.principals.leaves.is_empty() => allowance(subject, old, statement),
            Effect::Allow | Effect::Deny => {}
        }
    }
}

fn attachment(subject: &Subject, old: &Policies, arn: &Leaf) {
    // The partition may not be known yet.
    let name_of = |leaf: &Leaf| Some(outline(&leaf.value).split_once(":iam::aws:policy/")?.1.to_owned());
    let Some(name) = name_of(arn).filter(|name| !name.contains(HOLE)) else {
        subject.is_hidden(Check::AdminAccess, &arn.path, &arn.value);
        return;
    };
    let attached = old.statements.iter().filter(|old| old.effect == Effect::Attach);
    let mut had = attached.flat_map(|old| &old.resources.leaves).filter_map(name_of);
    if had.any(|had| had == name || had == ADMINISTRATOR_POLICIES[0]) {
        return;
    }
    let message = format!("attaches {}", subject.code(&name));
    if ADMINISTRATOR_POLICIES.contains(&name.as_str()) {
        subject.report(Check::AdminAccess, &arn.path, message);
    } else if name.contains("FullAccess") || name.contains("Administrator") {
        subject.report(Check::WildcardGrant, &arn.path, message);
    }
}

fn allowance(subject: &Subject, old: &Policies, statement: &Statement) {
    let Statement { actions, resources, .. } = statement;
    let is_everywhere = resources.all_except || resources.leaves.iter().any(|leaf| is_every(&outline(&leaf.value)));
    let earlier = LazyCell::new(|| {
        Vec::from_iter(old.statements.iter().filter(|old| old.principals.leaves.is_empty() && reaches(old, statement)))
    });
    let is_new = |action: &Leaf| !had_actions(&earlier, statement, std::slice::from_ref(action));
    let doubted = OnceCell::new();
    let grant = |check, action: &Leaf, what: String| {
        if is_everywhere {
            return subject.report(check, &action.path, format!("allows {what} on every resource"));
        }
        doubted.get_or_init(|| {
            // An ARN with a known part is no bare `*`.
            for leaf in resources.leaves.iter().filter(|leaf| outline(&leaf.value).chars().all(|c| c == HOLE)) {
                subject.is_hidden(check, &leaf.path, &leaf.value);
            }
        });
    };
    if actions.all_except {
        if let Some(first) = actions.leaves.first().filter(|first| is_new(first)) {
            let spared = subject.codes(actions.leaves.iter().map(|leaf| outline(&leaf.value)));
            grant(Check::AdminAccess, first, format!("every action but {spared}"));
        }
        return;
    }
    for action in &actions.leaves {
        if subject.is_hidden(Check::AdminAccess, &action.path, &action.value) {
            continue;
        }
        let written = outline(&action.value);
        let pattern = written.to_ascii_lowercase();
        let escalates = || statement.conditions.is_empty() && ESCALATING.iter().any(|one| fits(&pattern, one));
        let check = match pattern.as_str() {
            "*" | "*:*" | "iam:*" => Check::AdminAccess,
            // These are only the channels of Systems Manager's agent, which needs them whole.
            "ec2messages:*" | "ssmmessages:*" => continue,
            _ if pattern.ends_with(":*") || escalates() => Check::WildcardGrant,
            _ => continue,
        };
        if !is_new(action) {
            continue;
        }
        grant(check, action, subject.code(&written));
        if !is_everywhere && pattern.starts_with('*') {
            let message = format!("allows {} on the resources that it names", subject.code(&written));
            subject.report(Check::WildcardGrant, &action.path, message);
        }
    }
}

/// `*`, or an ARN that names nothing narrower than a service or all of IAM's roles or users.
fn is_every(resource: &str) -> bool {
    resource == "*" || matches!(resource.splitn(6, ':').nth(5), Some("*" | "role/*" | "user/*"))
}
