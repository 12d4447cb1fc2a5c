//! Who is newly let in: everyone, another account, too many OIDC subjects, or just more than before.

use std::cell::OnceCell;
use std::collections::HashMap;

use carina_lang::{AttrPath, Step};

use super::Check;
use super::coverage::{
    had_actions, has_action, lost_conditions, reaches, reaches_but_for_conditions, takes, takes_patterns,
};
use super::subject::{HOLE, Subject, is_everyone, outline, values_at};
use crate::statements::{Condition, Effect, Leaf, Policies, Statement};

/// Endings of the condition keys that name an account or one of its principals.
const ACCOUNT_KEYS: [&str; 6] =
    ["calleraccount", "principalaccount", "principalarn", "sourceaccount", "sourcearn", "sourceowner"];
/// Parts of the other keys that say who is asking, or from where.
const CALLER_KEYS: [&str; 9] = [
    ":principalorg",
    ":principalservicename",
    ":sourceorg",
    ":sourcevpc",
    ":sourceip",
    ":userid",
    ":username",
    ":dataaccesspoint",
    ":accessedviamounttarget",
];

/// AWS's own, from which load balancers in the older regions write their logs. The CDK's `region-info` lists them.
const LOG_DELIVERY_ACCOUNTS: &str = "\
    009996457667 027434742980 033677994240 037604701340 048591011584 054676820928 076674570225 098369216593 \
    114774131450 127311923021 156460612806 190560391635 383597477331 507241528517 582318560864 589379963580 \
    600734575887 635631232127 638102146993 652711504416 718504428378 754344448648 783225319266 797873946194 \
    897822967062 985666609251";

/// A statement that allows something to its principals. It may have thousands, so what holds for all of them is worked
/// out, and reported, for the first that needs it.
struct Admission<'a> {
    subject: &'a Subject<'a>,
    statement: &'a Statement,
    /// A condition or another statement narrows who may call.
    is_narrowed: bool,
    only_puts: bool,
    is_trust: bool,
    is_for_web_identities: bool,
    actions: OnceCell<String>,
    has_hidden_conditions: OnceCell<bool>,
    names_foreign_accounts: OnceCell<bool>,
    has_broad_subjects: OnceCell<bool>,
}

/// The statements that had a principal before.
struct Earlier<'a> {
    statements: Vec<&'a Statement>,
    /// They allowed it all that it is allowed now.
    cover_it: bool,
    /// Whether one of them differs only in its conditions.
    have_its_actions: OnceCell<bool>,
}

pub(super) fn check<'a>(subject: &'a Subject<'a>, old: &'a Policies, new: &'a Policies) {
    for path in &subject.stakes.shared_with {
        let had = Vec::from_iter(subject.before.iter().flat_map(|before| values_at(before, path)));
        for (path, value) in values_at(&subject.after, path) {
            let leaf = Leaf { path, value: value.clone() };
            let is_new = |account: &String| had.iter().all(|(_, old)| account_in(&outline(old)) != Some(account));
            if let Some(account) = foreign_account(subject, &leaf, is_new) {
                let message =
                    format!("{} names the account {}", subject.code(key_of(&leaf.path)), subject.code(account));
                subject.report(Check::ForeignAccount, &leaf.path, message);
            }
        }
    }
    if subject.stakes.policy_only_limits {
        return;
    }
    let (fences, old_fences) = (fences(new), fences(old));
    let allowing = new.statements.iter().filter(|one| one.effect == Effect::Allow && !one.principals.leaves.is_empty());
    for statement in allowing {
        let (is_fenced, was_fenced) = (is_fenced(statement, &fences), is_fenced(statement, &old_fences));
        let admission = Admission::new(subject, statement, is_fenced);
        let mut known: HashMap<Vec<usize>, Earlier> = HashMap::new();
        for principal in &statement.principals.leaves {
            let name = identity(statement, principal);
            let has_it = |old: &Statement| {
                let had = |leaf| match identity(old, leaf).as_str() {
                    "*" => is_fenced || !was_fenced,
                    had => had == name && !name.contains(HOLE) || leaf.value == principal.value,
                };
                old.principals.leaves.iter().any(had)
            };
            let positions = Vec::from_iter((0..old.statements.len()).filter(|at| has_it(&old.statements[*at])));
            let earlier = known.entry(positions).or_insert_with_key(|positions| {
                let statements = Vec::from_iter(positions.iter().map(|at| &old.statements[*at]));
                let reaching = Vec::from_iter(statements.iter().copied().filter(|old| reaches(old, statement)));
                let cover_it = had_actions(&reaching, statement, &statement.actions.leaves);
                Earlier { statements, cover_it, have_its_actions: OnceCell::new() }
            });
            if !earlier.cover_it {
                admission.judge(principal, name == "*", earlier);
            }
        }
    }
}

impl<'a> Admission<'a> {
    fn new(subject: &'a Subject<'a>, statement: &'a Statement, is_fenced: bool) -> Self {
        let Statement { actions, resources, conditions, .. } = statement;
        Self {
            subject,
            statement,
            is_narrowed: is_fenced || conditions.iter().any(|one| is_positive(one) && is_about_the_caller(one)),
            only_puts: !actions.all_except && actions.leaves.iter().all(|leaf| outline(&leaf.value) == "s3:PutObject"),
            is_trust: actions.leaves.iter().any(|leaf| is_assuming(&outline(&leaf.value)))
                || resources.leaves.is_empty() && has_action(actions, "sts:AssumeRole"),
            is_for_web_identities: has_action(actions, "sts:AssumeRoleWithWebIdentity"),
            actions: OnceCell::new(),
            has_hidden_conditions: OnceCell::new(),
            names_foreign_accounts: OnceCell::new(),
            has_broad_subjects: OnceCell::new(),
        }
    }

    /// Only the gravest thing is said of a principal.
    fn judge(&self, principal: &Leaf, is_anyone: bool, earlier: &Earlier) {
        let Self { subject, statement, is_trust, .. } = *self;
        if is_anyone && !self.is_narrowed {
            if !self.has_hidden_conditions(Check::PublicAccess) {
                subject.report(Check::PublicAccess, &principal.path, format!("lets anyone call {}", self.actions()));
            }
            return;
        }
        let by_condition = || {
            let naming = statement.conditions.iter().filter(|one| is_positive(one) && names_accounts(one));
            naming.flat_map(|condition| &condition.values).filter(|leaf| self.reports_foreign_account(leaf)).count() > 0
        };
        let is_by_condition = is_anyone && *self.names_foreign_accounts.get_or_init(by_condition);
        if self.reports_foreign_account(principal) || is_by_condition {
            return;
        }
        // Cognito's `aud` is the identity pool, and its subjects are the app's own users.
        let has_subjects = self.is_for_web_identities
            && key_of(&principal.path).eq_ignore_ascii_case("federated")
            && !outline(&principal.value).starts_with("cognito-identity");
        if has_subjects && *self.has_broad_subjects.get_or_init(|| self.reports_broad_subjects(principal)) {
            return;
        }
        if subject.before.is_some() && (is_trust || is_anyone) {
            let is_known = *earlier.have_its_actions.get_or_init(|| self.reports_lost_conditions(&earlier.statements));
            if is_trust && !is_known {
                self.report_newcomer(principal, |name| format!("now lets {name} call {}", self.actions()));
            }
        }
    }

    fn reports_foreign_account(&self, leaf: &Leaf) -> bool {
        let counts = |account: &String| !(self.only_puts && LOG_DELIVERY_ACCOUNTS.contains(account));
        let Some(account) = foreign_account(self.subject, leaf, counts) else { return false };
        let message = format!("lets the account {} call {}", self.subject.code(account), self.actions());
        self.subject.report(Check::ForeignAccount, &leaf.path, message);
        true
    }

    fn reports_broad_subjects(&self, principal: &Leaf) -> bool {
        let Self { subject, statement, .. } = *self;
        let claims = statement.conditions.iter().filter(|one| {
            is_positive(one)
                && !one.key.ends_with(":aud")
                && !one.key.starts_with("aws:")
                && !one.key.starts_with("sts:")
        });
        let mut broad = Vec::new();
        for claim in claims {
            let wide =
                claim.values.iter().filter(|leaf| takes_patterns(claim) && is_broad(claim, &outline(&leaf.value)));
            let count = broad.len();
            broad.extend(wide.map(|leaf| (claim, leaf)));
            if broad.len() == count {
                let unseen = claim.values.iter().filter(|_| takes_patterns(claim));
                unseen.for_each(|leaf| _ = subject.is_hidden(Check::BroadOidcSubject, &leaf.path, &leaf.value));
                return false;
            }
        }
        if broad.is_empty() && !self.has_hidden_conditions(Check::BroadOidcSubject) {
            let message = "trusts every identity of its provider, since no condition tests `sub`".to_owned();
            subject.report(Check::BroadOidcSubject, &principal.path, message);
        }
        for (claim, leaf) in broad {
            let name = subject.code(claim.key.rsplit(':').next().unwrap_or_default());
            let message = format!("trusts any {name} like {}", subject.code(outline(&leaf.value)));
            subject.report(Check::BroadOidcSubject, &leaf.path, message);
        }
        true
    }

    /// Those of the nearest of `earlier` that has the statement's actions. `false` if none has.
    fn reports_lost_conditions(&self, earlier: &[&Statement]) -> bool {
        let Self { subject, statement, .. } = *self;
        let has_its_actions = |old: &&&Statement| {
            reaches_but_for_conditions(old, statement) && had_actions(&[**old], statement, &statement.actions.leaves)
        };
        let nearest = earlier.iter().filter(has_its_actions).min_by_key(|old| lost_conditions(old, statement).count());
        let Some(old) = nearest else { return false };
        for lost in lost_conditions(old, statement) {
            let key = subject.code(&lost.key);
            let Some(now) = statement.conditions.iter().find(|now| now.key.eq_ignore_ascii_case(&lost.key)) else {
                subject.report(Check::WiderTrust, &statement.path, format!("no longer tests {key}"));
                continue;
            };
            let added = Vec::from_iter(now.values.iter().filter(|leaf| is_positive(now) && !takes(lost, leaf)));
            added.iter().for_each(|leaf| self.report_newcomer(leaf, |value| format!("{key} may now be {value}")));
            if added.is_empty() {
                let message = format!("tests {key} more loosely, with {}", subject.code(&now.operator));
                subject.report(Check::WiderTrust, &statement.path, message);
            }
        }
        true
    }

    /// A role of this very stack widens trust too, but cannot be named yet.
    fn report_newcomer(&self, leaf: &Leaf, message: impl Fn(String) -> String) {
        let (subject, text) = (self.subject, outline(&leaf.value));
        if subject.is_own(&leaf.value) {
            subject.doubt(Check::WiderTrust, &leaf.path, format!("{} is not known yet", subject.code(&leaf.path)));
        } else if !subject.is_hidden(Check::WiderTrust, &leaf.path, &leaf.value) {
            subject.report(Check::WiderTrust, &leaf.path, message(subject.code(text)));
        }
    }

    fn has_hidden_conditions(&self, check: Check) -> bool {
        *self.has_hidden_conditions.get_or_init(|| {
            let blocks = self.statement.conditions.iter().filter(|condition| condition.key.is_empty());
            blocks.flat_map(|block| &block.values).any(|leaf| self.subject.is_hidden(check, &leaf.path, &leaf.value))
        })
    }

    fn actions(&self) -> &str {
        self.actions.get_or_init(|| {
            let actions = &self.statement.actions;
            let named = self.subject.codes(actions.leaves.iter().map(|leaf| outline(&leaf.value)));
            if actions.all_except { format!("all but {named}") } else { named }
        })
    }
}

/// The principal, in one spelling.
fn identity(statement: &Statement, principal: &Leaf) -> String {
    let text = outline(&principal.value);
    match account_in(&text) {
        _ if statement.principals.all_except => "*".to_owned(),
        Some("*") => "*".to_owned(),
        Some(account) if text.ends_with(":root") => account.to_owned(),
        _ => text,
    }
}

/// What stands for the account in an ID or an ARN.
fn account_in(text: &str) -> Option<&str> {
    if text.starts_with("arn:") { text.split(':').nth(4) } else { Some(text) }
}

/// Says so if it cannot tell.
fn foreign_account(subject: &Subject, leaf: &Leaf, counts: impl Fn(&String) -> bool) -> Option<String> {
    let text = outline(&leaf.value);
    let account = account_in(&text)?.to_owned();
    if account.contains(HOLE) && !key_of(&leaf.path).eq_ignore_ascii_case("service") {
        subject.is_hidden(Check::ForeignAccount, &leaf.path, &leaf.value);
    }
    if account.len() != 12 || !account.bytes().all(|digit| digit.is_ascii_digit()) || !counts(&account) {
        return None;
    }
    let Some(own) = &subject.change.target.account else {
        let message = format!("names the account {}, and this plan cannot tell its own", subject.code(&account));
        subject.doubt(Check::ForeignAccount, &leaf.path, message);
        return None;
    };
    (own.0 != account).then_some(account)
}

fn key_of(path: &AttrPath) -> &str {
    let key = path.0.iter().rev().find_map(|step| if let Step::Key(key) = step { Some(key.as_str()) } else { None });
    key.unwrap_or_default()
}

fn is_assuming(action: &str) -> bool {
    action.to_ascii_lowercase().starts_with("sts:assumerole")
}

/// It fails for a request that lacks the key.
fn is_positive(condition: &Condition) -> bool {
    let passes_without = ["not_", "null", "if_exists", "for_all_values"];
    !condition.key.is_empty() && !passes_without.iter().any(|word| condition.operator.contains(word))
}

fn names_accounts(condition: &Condition) -> bool {
    let key = condition.key.to_ascii_lowercase();
    ACCOUNT_KEYS.iter().any(|ending| key.ends_with(ending))
}

fn is_about_the_caller(condition: &Condition) -> bool {
    let key = condition.key.to_ascii_lowercase();
    let is_anyone = |text: String| is_everyone(&text) || text.starts_with("arn:") && text.ends_with(":*:*");
    (names_accounts(condition) || CALLER_KEYS.iter().any(|part| key.contains(part)))
        && !condition.values.iter().map(|leaf| outline(&leaf.value)).any(is_anyone)
}

/// The statements that deny their actions to all but some callers, as a private API's policy does.
fn fences(policies: &Policies) -> Vec<&Statement> {
    let is_fence = |one: &&Statement| {
        one.effect == Effect::Deny
            && one.principals.leaves.iter().any(|leaf| outline(&leaf.value) == "*")
            && one.conditions.iter().any(|one| one.operator.contains("not_") && is_about_the_caller(one))
    };
    policies.statements.iter().filter(is_fence).collect()
}

fn is_fenced(statement: &Statement, fences: &[&Statement]) -> bool {
    let actions = &statement.actions.leaves;
    fences.iter().any(|fence| actions.iter().all(|leaf| has_action(&fence.actions, &outline(&leaf.value))))
}

/// The wildcard comes before the subject has named one repository, project or namespace.
fn is_broad(claim: &Condition, pattern: &str) -> bool {
    let Some((fixed, _)) = pattern.split_once('*') else { return false };
    match claim.key.ends_with(":sub") {
        true => !fixed.contains(HOLE) && fixed.trim_start_matches("system:").matches(':').count() < 2,
        false => fixed.is_empty(),
    }
}
