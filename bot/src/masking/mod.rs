//! Masks values that are named like passwords, tokens or private keys, though nobody marked them secret.
//!
//! Someone writes a database's password as a plain string. It is in the repository already, but a comment is also sent
//! by mail and kept after the commit is gone, so the comment shows `(secret)`.

mod copies;
mod embedded;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use carina_core::Digest;
use carina_core::apply::TaskResult;
use carina_core::plan::{AttrDiff, Change, Drift, Object, Plain, Plan, PlanValue};
use carina_lang::{Part, PartialJson, Step, Unknown, is_sensitive};
use carina_schema::{Data, snake};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use uuid::Uuid;

pub(crate) use embedded::{script_in, sets_a_secret};

pub(crate) const MASK: &str = "(secret)";
/// What Cognito takes for `access_token` and its like.
const TIME_UNITS: [&str; 4] = ["seconds", "minutes", "hours", "days"];

pub fn mask(plan: &mut Plan) {
    Masked::by_name(plan).hide_copies(plan);
}

/// For a plan that is kept to be shown. An export that does not change is never shown, and may repeat a password whose
/// resource is not in the plan.
pub fn drop_unchanged_exports(plan: &mut Plan) {
    plan.exports.retain(|_, export| export.before != export.after);
}

/// Both, for a plan that is not masked yet. An unchanged export is dropped last, since its name may be all that shows a
/// value to be a password.
pub fn mask_to_keep(plan: &mut Plan) {
    let changed = BTreeSet::from_iter(plan.changed_exports().map(|(name, _)| name.clone()));
    mask(plan);
    plan.exports.retain(|name, _| changed.contains(name));
}

/// Masks both, since either may name a value that the other has too.
pub fn mask_drift(drift: &mut Drift, plan: &mut Plan) {
    let mut masked = Masked::by_name(plan);
    drift.changes_mut().for_each(|change| masked.walk_drift(change));
    drift.changes_mut().for_each(|change| masked.hide_copies_in_change(change));
    masked.hide_copies(plan);
}

pub fn mask_value(name: &str, value: &mut PlanValue) {
    let mut masked = Masked::default();
    masked.walk(value, is_sensitive(name));
    masked.hide_copies_in(value);
}

/// Where AWS stored something else than a task sent, fit to be shown.
pub fn stored_otherwise(result: &TaskResult) -> Vec<AttrDiff> {
    let mut diffs = result.stored_otherwise.clone();
    if diffs.is_empty() {
        return diffs;
    }
    let mut masked = Masked::default();
    masked.walk_diffs(&mut diffs, &Vec::from_iter(&result.attributes));
    masked.walk_fields(&mut result.attributes.clone().unwrap_or_default(), false, false);
    for diff in &mut diffs {
        rewrite_both(&mut diff.before, &mut diff.after, |value| masked.hide_copies_in(value));
    }
    diffs
}

/// The values that have been masked.
#[derive(Default)]
pub(crate) struct Masked(copies::Secrets);

impl std::fmt::Debug for Masked {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(MASK)
    }
}

impl Masked {
    pub fn by_name(plan: &mut Plan) -> Self {
        let mut masked = Self::default();
        plan.changes.iter_mut().chain(&mut plan.kept_drift).for_each(|change| masked.walk_change(change));
        for (name, export) in &mut plan.exports {
            masked.walk_both(&mut export.before, &mut export.after, is_sensitive(name));
        }
        for wait in &mut plan.waits {
            masked.walk(&mut wait.expected, is_sensitive_at(None, &wait.path.0));
        }
        masked
    }

    /// What was typed into the console has never been in the repository, so a text that sets a password is taken in too.
    pub fn walk_drift(&mut self, change: &mut Change) {
        self.walk_change(change);
        let mut values = Vec::from_iter(change.diffs.iter().flat_map(|diff| &diff.after));
        while let Some(value) = values.pop() {
            match value {
                PlanValue::Map(fields) => values.extend(fields.values()),
                PlanValue::List(items) => values.extend(items),
                PlanValue::String(text) if sets_a_secret(text) || sets_a_secret(&script_in(text)) => self.track(text),
                _ => {}
            }
        }
    }

    /// Masks what is named like a secret, and takes it in.
    fn walk_change(&mut self, change: &mut Change) {
        // A parameter's name says what its value is, as a pair's does. Either name will do for both values.
        let sides: Vec<_> = change.before.iter().chain(&change.after).collect();
        let named_secret = sides.iter().copied().any(names_a_secret);
        self.walk_diffs(&mut change.diffs, &sides);
        for object in change.before.iter_mut().chain(&mut change.after) {
            self.walk_fields(object, false, named_secret);
        }
    }

    /// Without the address ranges and ARNs.
    pub fn without_addresses(&self) -> Self {
        let is_range = |text: &str| text.split_once('/').is_some_and(|(ip, _)| ip.parse::<std::net::IpAddr>().is_ok());
        let mut rest = Self::default();
        self.0.iter().filter(|text| !is_range(text) && !text.starts_with("arn:")).for_each(|text| rest.track(text));
        rest
    }

    pub fn include(&mut self, other: &Self) {
        self.0.include(&other.0);
    }

    /// Masks these values wherever else the plan has them.
    pub fn hide_copies(&self, plan: &mut Plan) {
        if self.0.is_empty() {
            return;
        }
        plan.changes.iter_mut().chain(&mut plan.kept_drift).for_each(|change| self.hide_copies_in_change(change));
        for export in plan.exports.values_mut() {
            rewrite_both(&mut export.before, &mut export.after, |value| self.hide_copies_in(value));
        }
    }

    pub fn hide_copies_in_change(&self, change: &mut Change) {
        let objects = change.before.iter_mut().chain(&mut change.after).flat_map(Object::values_mut);
        objects.for_each(|value| self.hide_copies_in(value));
        for diff in &mut change.diffs {
            rewrite_both(&mut diff.before, &mut diff.after, |value| self.hide_copies_in(value));
        }
    }

    pub fn redact(&self, text: &str) -> String {
        self.0.replace(text, MASK)
    }

    fn hide_copies_in(&self, value: &mut PlanValue) {
        match value {
            PlanValue::Map(fields) => fields.values_mut().for_each(|field| self.hide_copies_in(field)),
            PlanValue::List(items) => items.iter_mut().for_each(|item| self.hide_copies_in(item)),
            PlanValue::String(text) => {
                let redacted = self.redact(text);
                let whole = (redacted == MASK && text != MASK).then(|| digest(text)).flatten();
                *value = whole.unwrap_or(PlanValue::String(redacted));
            }
            PlanValue::Unknown(unknown) => *unknown = unknown.map_text(|text| self.redact(text)),
            _ => {}
        }
    }

    fn track(&mut self, secret: &str) {
        if secret != MASK {
            self.0.insert(secret);
        }
    }

    /// `sides` are the resource's attributes.
    fn walk_diffs(&mut self, diffs: &mut [AttrDiff], sides: &[&Object]) {
        for diff in diffs {
            let sensitive = sides.iter().any(|side| is_sensitive_at(Some(side), &diff.path.0))
                || is_sensitive_at(None, &diff.path.0);
            self.walk_both(&mut diff.before, &mut diff.after, sensitive);
        }
    }

    fn walk_both(&mut self, before: &mut Option<PlanValue>, after: &mut Option<PlanValue>, sensitive: bool) {
        rewrite_both(before, after, |value| self.walk(value, sensitive));
    }

    fn walk(&mut self, value: &mut PlanValue, sensitive: bool) {
        let hidden = match value {
            PlanValue::Map(fields) => return self.walk_fields(fields, sensitive, false),
            PlanValue::List(items) => return items.iter_mut().for_each(|item| self.walk(item, sensitive)),
            PlanValue::String(text) if sensitive && !is_harmless(text) => {
                self.track(text);
                digest(text)
            }
            PlanValue::String(text) => {
                Some(PlanValue::String(self.in_json(text).unwrap_or_else(|| self.in_text(text))))
            }
            PlanValue::Secret(stored) => digest(stored.as_str()),
            PlanValue::Int(number) if sensitive => digest(&number.to_string()),
            PlanValue::Unknown(unknown)
                if sensitive && unknown.parts().iter().any(|part| matches!(part, Part::Text(_))) =>
            {
                unknown.reasons().next().cloned().map(Unknown::new).map(PlanValue::Unknown)
            }
            PlanValue::Unknown(unknown) => Some(PlanValue::Unknown(self.in_unknown(unknown))),
            _ => None,
        };
        if let Some(hidden) = hidden {
            *value = hidden;
        }
    }

    fn walk_fields(&mut self, fields: &mut Object, sensitive: bool, named_secret: bool) {
        let named_secret = named_secret || names_a_secret(fields);
        for (name, value) in fields {
            let inherits = sensitive && !is_label(name);
            self.walk(value, inherits || (named_secret && is_pair_value(name)) || is_sensitive(name));
        }
    }

    /// `None` unless the text is JSON with something to mask.
    fn in_json(&mut self, text: &str) -> Option<String> {
        let data = text.trim_start().starts_with(['{', '[']).then(|| serde_json::from_str::<Data>(text).ok())??;
        let original = PlanValue::from(&data);
        let mut masked = original.clone();
        self.walk(&mut masked, false);
        (masked != original).then(|| serde_json::to_string(&Plain(&masked)).unwrap_or_default())
    }

    fn in_unknown(&mut self, unknown: &Unknown) -> Unknown {
        let Some((json, masked)) = PartialJson::of(unknown).and_then(|json| {
            let masked = self.in_json(&json.text)?;
            Some((json, masked))
        }) else {
            return unknown.map_text(|text| self.in_text(text));
        };
        // If every hole was in a masked part, one is kept, since the value is still not known.
        let last_resort = || unknown.reasons().next().map(|reason| Unknown::after(&masked, reason.clone()));
        json.restore(&masked).or_else(last_resort).unwrap_or_else(|| unknown.clone())
    }

    /// Leaves the rest of the text, which may be a policy or a script that a reviewer must read.
    fn in_text(&mut self, text: &str) -> String {
        let (mut shown, mut done) = (String::new(), 0);
        for range in embedded::secrets(text) {
            if range.start >= done {
                self.track(&text[range.clone()]);
                shown.push_str(&text[done..range.start]);
                shown.push_str(MASK);
            }
            done = done.max(range.end);
        }
        shown + &text[done..]
    }
}

fn rewrite_both(before: &mut Option<PlanValue>, after: &mut Option<PlanValue>, rewrite: impl FnMut(&mut PlanValue)) {
    let originals = before.clone().zip(after.clone());
    before.iter_mut().chain(after.iter_mut()).for_each(rewrite);
    if let (Some((old, new)), Some(before), Some(after)) = (originals, before, after) {
        mark_changes((&old, &new), before, after);
    }
}

/// Two texts that differ only in what is masked must not look the same.
fn mark_changes(originals: (&PlanValue, &PlanValue), before: &PlanValue, after: &mut PlanValue) {
    match (originals, before, after) {
        ((old, new), PlanValue::String(before), PlanValue::String(after)) if old != new && before == after => {
            *after = after.replace(MASK, "(changed secret)");
        }
        ((PlanValue::Map(old), PlanValue::Map(new)), PlanValue::Map(before), PlanValue::Map(after)) => {
            for (key, after) in after {
                if let (Some(originals), Some(before)) = (old.get(key).zip(new.get(key)), before.get(key)) {
                    mark_changes(originals, before, after);
                }
            }
        }
        ((PlanValue::List(old), PlanValue::List(new)), PlanValue::List(before), PlanValue::List(after)) => {
            for ((originals, before), after) in old.iter().zip(new).zip(before).zip(after) {
                mark_changes(originals, before, after);
            }
        }
        _ => {}
    }
}

/// Whether the keys of a path, or the names beside them in an object, say that it leads to a secret.
fn is_sensitive_at(mut fields: Option<&Object>, path: &[Step]) -> bool {
    for step in path {
        let Step::Key(key) = step else {
            fields = None;
            continue;
        };
        if is_sensitive(key) || (is_pair_value(key) && fields.is_some_and(names_a_secret)) {
            return true;
        }
        fields = match fields.and_then(|fields| fields.get(key)) {
            Some(PlanValue::Map(inner)) => Some(inner),
            _ => None,
        };
    }
    false
}

fn is_label(field: &str) -> bool {
    matches!(snake(field).as_str(), "name" | "key" | "header_name" | "parameter_name" | "parameter_key" | "option_name")
}

fn is_pair_value(field: &str) -> bool {
    matches!(snake(field).as_str(), "value" | "header_value" | "parameter_value")
}

/// `{ name = 'DB_PASSWORD', value = ... }`
fn names_a_secret(fields: &Object) -> bool {
    fields
        .iter()
        .any(|(field, value)| matches!(value, PlanValue::String(name) if is_label(field) && is_sensitive(name)))
}

/// It says where a secret is or how long it lasts, which a reviewer needs to see.
fn is_harmless(text: &str) -> bool {
    text.is_empty() || text.starts_with("arn:") || text.starts_with("{{resolve:") || TIME_UNITS.contains(&text)
}

/// Equal values stay equal, so that a changed one still shows as changed. History keeps these digests for good, so their
/// key ends with the process, and nobody can try a guess against one.
fn digest(text: &str) -> Option<PlanValue> {
    static KEY: LazyLock<Uuid> = LazyLock::new(Uuid::new_v4);
    let hash = Hmac::<Sha256>::new_from_slice(KEY.as_bytes()).ok()?.chain_update(text).finalize().into_bytes();
    Digest::parse(&format!("_secret:argon2:{}", hex::encode(hash))).map(PlanValue::Secret)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(name: &str, json: &str) -> String {
        let mut value = PlanValue::from(&serde_json::from_str::<Data>(json).unwrap());
        mask_value(name, &mut value);
        serde_json::to_string(&carina_core::plan::Plain(&value)).unwrap()
    }

    #[test]
    fn values_named_like_secrets_are_masked() {
        for name in [
            "master_user_password",
            "DB_PASSWORD",
            "PGPASSWORD",
            "authToken",
            "client_secret",
            "private_key_pem",
            "AWS_SECRET_ACCESS_KEY",
            "x-api-key",
            "password2",
            "secret_string",
            "SECRET_KEY_BASE",
            "token_base64",
        ] {
            assert_eq!(shown(name, r#""hunter2""#), r#""(secret)""#, "{name}");
        }
    }

    #[test]
    fn json_with_holes_is_masked_inside() {
        let hole = Part::Hole(carina_lang::Reason::AfterApply { reference: "db.host".to_owned() });
        let text = |text: &str| Part::Text(text.to_owned());
        let parts = vec![text(r#"{"host":""#), hole, text(r#"","password":"abc"}"#)];
        let mut value = PlanValue::Unknown(Unknown::from_parts(parts.clone()));
        mask_value("definition", &mut value);
        let PlanValue::Unknown(masked) = value else { panic!("it is still unknown") };
        assert_eq!(masked.parts(), [parts[0].clone(), parts[1].clone(), text(r#"","password":"(secret)"}"#)]);
    }

    #[test]
    fn what_a_reviewer_needs_is_not() {
        for name in [
            "image_uri",
            "s3_key",
            "key",
            "kms_key_id",
            "key_name",
            "secret_arn",
            "secret_id",
            "http_tokens",
            "token_validity_units",
            "password_length",
            "bypass",
            "partition_key",
            "public_key",
            "user_data",
        ] {
            assert_eq!(shown(name, r#""visible""#), r#""visible""#, "{name}");
        }
        assert_eq!(shown("manage_master_user_password", "true"), "true");
        assert_eq!(shown("db_secret", r#""arn:aws:secretsmanager:x""#), r#""arn:aws:secretsmanager:x""#);
    }

    #[test]
    fn what_aws_stored_otherwise_is_masked_by_the_name_beside_it() {
        let stored = |name: &str| {
            let text = |text: &str| Some(PlanValue::String(text.to_owned()));
            let diff = AttrDiff {
                path: carina_lang::AttrPath(vec![Step::Key("value".into())]),
                before: text("hunter2"),
                after: text("hunter3"),
                effect: carina_core::plan::Effect::InPlace,
                undoes_drift: false,
                location: None,
            };
            let result = TaskResult {
                task: carina_core::apply::Task {
                    address: carina_lang::Address { ty: "awscc.ssm.Parameter".parse().unwrap(), name: "it".into() },
                    operation: carina_core::apply::Operation::Create,
                },
                outcome: carina_core::apply::Outcome::Done,
                identifier: None,
                attributes: Some(Object::from([("name".into(), PlanValue::String(name.into()))])),
                stored_otherwise: vec![diff],
                elapsed: std::time::Duration::ZERO,
            };
            let [AttrDiff { before: Some(sent), after: Some(stored), .. }] = &stored_otherwise(&result)[..] else {
                panic!("it has one difference")
            };
            serde_json::to_string(&[Plain(sent), Plain(stored)]).unwrap()
        };
        assert_eq!(stored("mode"), r#"["hunter2","hunter3"]"#);
        assert_eq!(stored("db_password"), r#"["(secret)","(secret)"]"#);
    }

    #[test]
    fn secrets_are_found_in_pairs_json_and_urls() {
        let pairs = r#"[{"name":"API_TOKEN","value":"t"},{"name":"MODE","value":"fast"}]"#;
        assert_eq!(shown("environment", pairs), pairs.replace(r#""t""#, r#""(secret)""#));
        assert_eq!(shown("config", r#""{\"password\":\"p\"}""#), r#""{\"password\":\"(secret)\"}""#);
        assert_eq!(shown("database_url", r#""postgres://app:p@db/app""#), r#""postgres://app:(secret)@db/app""#);
        assert_eq!(shown("image", r#""https://registry/app:1@sha256:ab""#), r#""https://registry/app:1@sha256:ab""#);
    }
}
