//! Checks a free-form value, whose keys are sent as they are written.
//!
//! Most policies are written in snake case and respelt for AWS. Some look the same in their schema and
//! are free-form, and there snake case would reach AWS.

use carina_schema::{PathCursor, Shape};

use super::Conformer;
use crate::term::{Field, Kind, Term};
use crate::{Diagnostic, Step, codes};

/// The parts of a policy or a statement that are one word. Any other has a `_` in snake case.
const POLICY_WORDS: [&str; 9] =
    ["version", "id", "statement", "sid", "effect", "principal", "action", "resource", "condition"];

impl Conformer<'_> {
    /// A list or a map at the top of a free-form value.
    pub(super) fn free_form(&mut self, value: &Term, read_only: PathCursor) -> Term {
        let field = self.path.iter().rev().find_map(|step| if let Step::Key(key) = step { Some(key) } else { None });
        let holds_policy = field.is_some_and(|name| names_policy(name));
        let found = snake_case_in_policy(value, Context { is_policy: holds_policy, is_secret: false })
            .or_else(|| holds_policy.then(|| snake_case_setting(value, false)).flatten());
        if let Some(found) = found {
            let error = self.misspelt(&found, value);
            return self.refuse(error, value);
        }
        self.is_in_free_form = true;
        let conformed = self.value(value, &Shape::Json, read_only);
        self.is_in_free_form = false;
        conformed
    }

    /// Nothing says which unit AWS wants there.
    pub(super) fn free_form_duration(&mut self, value: &Term) -> Term {
        let message = format!("{} is free-form, so this Duration is sent as its number of seconds", self.subject());
        let warning = Diagnostic::warning(codes::TYPE, message).at(&value.span);
        self.report(warning.help("write a plain number, in the unit that AWS documents for it"));
        value.clone()
    }

    fn misspelt(&self, found: &Misspelt, value: &Term) -> Diagnostic {
        let is_secret = found.is_secret || self.secret.is_some();
        let key = if is_secret { "a key in snake case".to_owned() } else { format!("`{}`", found.field.key) };
        let message =
            format!("{} is free-form, so {key} would be sent as it is, which AWS does not take", self.subject());
        let error = Diagnostic::error(codes::UNKNOWN_ATTRIBUTE, message);
        let error = error.at(if is_secret { &value.span } else { &found.field.key_span });
        error.help(match found.part {
            Part::OfIamPolicy => {
                "spell this policy's keys as AWS does, as in `Statement`, `Effect = 'Allow'`, `NotAction`, \
                 `Principal = { AWS = ... }` and `StringEquals`"
            }
            Part::Setting => "spell each key as AWS's documentation of this property does, such as `maxReceiveCount`",
        })
    }
}

struct Misspelt<'a> {
    field: &'a Field,
    part: Part,
    is_secret: bool,
}

enum Part {
    OfIamPolicy,
    Setting,
}

#[derive(Clone, Copy)]
struct Context {
    /// A name above says that this is a policy. Elsewhere `effect` may be anybody's word.
    is_policy: bool,
    is_secret: bool,
}

fn names_policy(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["policy", "policies", "statement"].iter().any(|word| name.contains(word))
}

fn snake_case_in_policy(value: &Term, context: Context) -> Option<Misspelt<'_>> {
    let is_secret = context.is_secret || value.is_secret();
    let value = value.exposed();
    if let Kind::List(items) = &value.kind {
        return items.iter().find_map(|item| snake_case_in_policy(item, Context { is_secret, ..context }));
    }
    let is_document = fields(value).iter().any(|field| {
        let is_one = |member: &Term| is_statement(member) || context.is_policy && has_sid(member);
        field.key.eq_ignore_ascii_case("statement") && members(&field.value).iter().any(is_one)
    });
    let own = if is_document {
        fields(value).iter().find(|field| is_policy_word(&field.key))
    } else {
        (context.is_policy && is_statement(value)).then(|| misspelt_in_statement(value)).flatten()
    };
    own.map(|field| Misspelt { field, part: Part::OfIamPolicy, is_secret }).or_else(|| {
        fields(value).iter().find_map(|field| {
            let is_policy = context.is_policy || names_policy(&field.key);
            snake_case_in_policy(&field.value, Context { is_policy, is_secret })
        })
    })
}

/// A filter on a message's `effect` has a list there.
fn is_statement(value: &Term) -> bool {
    let effect = fields(value).iter().find(|field| field.key.eq_ignore_ascii_case("effect"));
    effect.is_some_and(|effect| match &effect.value.exposed().kind {
        Kind::String(text) | Kind::Enum(text) | Kind::Word(text) => {
            let word = text.rsplit('.').next().unwrap_or_default();
            word.eq_ignore_ascii_case("allow") || word.eq_ignore_ascii_case("deny")
        }
        Kind::Pending(pending) => pending.ty.is_text(),
        _ => false,
    })
}

/// A statement of a data protection policy has no effect.
fn has_sid(value: &Term) -> bool {
    fields(value).iter().any(|field| field.key.eq_ignore_ascii_case("sid"))
}

fn misspelt_in_statement(statement: &Term) -> Option<&Field> {
    fields(statement).iter().find_map(|field| match &*field.key {
        key if is_policy_word(key) => Some(field),
        // Keys below a secret are not to be shown, so that is left to AWS.
        _ if field.value.is_secret() => None,
        "Principal" | "NotPrincipal" | "Condition" => {
            fields(&field.value).iter().find(|inner| is_lower_case(&inner.key))
        }
        _ => None,
    })
}

/// `max_receive_count = 3`. A filter policy has the user's own keys, but never one value under them.
fn snake_case_setting(value: &Term, is_secret: bool) -> Option<Misspelt<'_>> {
    let is_secret = is_secret || value.is_secret();
    if let Kind::List(items) = &value.exposed().kind {
        return items.iter().find_map(|item| snake_case_setting(item, is_secret));
    }
    fields(value).iter().find_map(|field| {
        let is_single = match &field.value.exposed().kind {
            Kind::Pending(pending) => pending.ty.is_text(),
            kind => matches!(kind, Kind::String(_) | Kind::Int(_) | Kind::Float(_) | Kind::Bool(_)),
        };
        let is_setting = is_single && is_lower_case(&field.key) && field.key.contains('_');
        let own = is_setting.then_some(Misspelt { field, part: Part::Setting, is_secret });
        own.or_else(|| snake_case_setting(&field.value, is_secret))
    })
}

fn is_policy_word(key: &str) -> bool {
    POLICY_WORDS.contains(&key.strip_prefix("not_").unwrap_or(key))
}

fn is_lower_case(key: &str) -> bool {
    key.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
}

fn fields(value: &Term) -> &[Field] {
    if let Kind::Map(fields) = &value.exposed().kind { fields } else { &[] }
}

fn members(value: &Term) -> &[Term] {
    if let Kind::List(items) = &value.exposed().kind { items } else { std::slice::from_ref(value) }
}
