//! Masks values that are named like passwords, tokens or private keys, though nobody marked them secret.

use carina_core::Digest;
use carina_core::plan::{Object, Plan, Planned};
use carina_lang::{Part, Step};
use carina_schema::Data;
use sha2::{Digest as _, Sha256};

/// A name is sensitive if it ends in one of these words, or pairs of words.
const SENSITIVE_ENDINGS: [&str; 28] = [
    "password",
    "passwords",
    "passwd",
    "pwd",
    "pass",
    "passphrase",
    "secret",
    "secrets",
    "token",
    "tokens",
    "credential",
    "credentials",
    "apikey",
    "api_key",
    "private_key",
    "secret_key",
    "access_key",
    "signing_key",
    "shared_key",
    "auth_key",
    "license_key",
    "secret_string",
    "secret_binary",
    "connection_string",
    "key_material",
    "key_base",
    "authorization",
    "privatekey",
];
/// Endings that leave the meaning to the words before them: `private_key_pem`, `password_2`.
const NEUTRAL_ENDINGS: [&str; 7] = ["value", "pem", "base64", "b64", "hash", "plaintext", "data"];
/// Named like secrets, and no secrets.
const HARMLESS: [&str; 3] = ["http_tokens", "creation_token", "client_token"];

pub fn mask(plan: &mut Plan) {
    for change in &mut plan.changes {
        // A parameter's name says what its value is, as a pair's does.
        let object = change.after.as_ref().or(change.before.as_ref());
        let named_secret = object.is_some_and(names_a_secret);
        for diff in &mut change.diffs {
            let keys = diff.path.0.iter().filter_map(|step| if let Step::Key(key) = step { Some(key) } else { None });
            let sensitive = keys.clone().any(|key| is_sensitive(key)) || (named_secret && keys.eq(["value"]));
            for value in diff.before.iter_mut().chain(&mut diff.after) {
                walk(value, sensitive);
            }
        }
        for object in change.before.iter_mut().chain(&mut change.after) {
            walk_fields(object, false);
        }
    }
    for (name, export) in &mut plan.exports {
        for value in export.before.iter_mut().chain(&mut export.after) {
            mask_value(name, value);
        }
    }
}

pub fn mask_value(name: &str, value: &mut Planned) {
    walk(value, is_sensitive(name));
}

fn walk(value: &mut Planned, sensitive: bool) {
    let hidden = match value {
        Planned::Map(fields) => return walk_fields(fields, sensitive),
        Planned::List(items) => return items.iter_mut().for_each(|item| walk(item, sensitive)),
        Planned::String(text) if (sensitive && !is_pointer(text)) || is_plainly_secret(text) => digest(text),
        Planned::String(text) => return mask_inside_json(text),
        Planned::Int(number) if sensitive => digest(&number.to_string()),
        Planned::Unknown(unknown) if sensitive && unknown.parts().iter().any(|part| matches!(part, Part::Text(_))) => {
            unknown.reasons().next().cloned().map(carina_lang::Unknown::new).map(Planned::Unknown)
        }
        _ => None,
    };
    if let Some(hidden) = hidden {
        *value = hidden;
    }
}

fn walk_fields(fields: &mut Object, sensitive: bool) {
    let named_secret = names_a_secret(fields);
    for (name, value) in fields {
        let is_label = is_label(name);
        let is_pair_value =
            named_secret && matches!(words(name).as_str(), "value" | "header_value" | "parameter_value");
        walk(value, (sensitive && !is_label) || is_pair_value || is_sensitive(name));
    }
}

fn is_label(field: &str) -> bool {
    matches!(words(field).as_str(), "name" | "key" | "header_name" | "parameter_name" | "parameter_key" | "option_name")
}

/// `{ name = 'DB_PASSWORD', value = ... }`
fn names_a_secret(fields: &Object) -> bool {
    fields.iter().any(|(field, value)| matches!(value, Planned::String(name) if is_label(field) && is_sensitive(name)))
}

fn mask_inside_json(text: &mut String) {
    let Some(data) =
        text.trim_start().starts_with(['{', '[']).then(|| serde_json::from_str::<Data>(text).ok()).flatten()
    else {
        return;
    };
    let original = Planned::from(&data);
    let mut masked = original.clone();
    walk(&mut masked, false);
    if masked != original {
        *text = serde_json::to_string(&carina_core::plan::Plain(&masked)).unwrap_or_default();
    }
}

fn words(name: &str) -> String {
    carina_schema::snake(name)
}

fn is_sensitive(name: &str) -> bool {
    let name = words(name);
    let mut stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
    while let Some((rest, _)) =
        stem.rsplit_once('_').filter(|(_, last)| NEUTRAL_ENDINGS.contains(last) || *last == "base")
    {
        if ends_sensitively(stem) {
            break;
        }
        stem = rest;
    }
    !HARMLESS.contains(&stem) && ends_sensitively(stem)
}

fn ends_sensitively(stem: &str) -> bool {
    let ends_in = |ending: &&str| stem.strip_suffix(*ending).is_some_and(|rest| rest.is_empty() || rest.ends_with('_'));
    // `PGPASSWORD` has no word boundary.
    SENSITIVE_ENDINGS.iter().any(ends_in) || stem.ends_with("password")
}

/// It says where a secret is, which a reviewer needs to see.
fn is_pointer(text: &str) -> bool {
    text.is_empty() || text.starts_with("arn:") || text.starts_with("{{resolve:")
}

/// A private key, or a URL with a password in it.
fn is_plainly_secret(text: &str) -> bool {
    let has_password = |rest: &str| {
        let authority = rest.split(['/', ' ', '"', '\n']).next().unwrap_or_default();
        authority.rsplit_once('@').is_some_and(|(user, _)| user.contains(':'))
    };
    text.contains("PRIVATE KEY-----") || text.split("://").skip(1).any(has_password)
}

/// Equal values stay equal, so that a changed one still shows as changed. The digest is never shown.
fn digest(text: &str) -> Option<Planned> {
    Digest::parse(&format!("_secret:argon2:{}", hex::encode(Sha256::digest(text)))).map(Planned::Secret)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(name: &str, json: &str) -> String {
        let mut value = Planned::from(&serde_json::from_str::<Data>(json).unwrap());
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
    fn secrets_are_found_in_pairs_json_and_urls() {
        let pairs = r#"[{"name":"API_TOKEN","value":"t"},{"name":"MODE","value":"fast"}]"#;
        assert_eq!(shown("environment", pairs), pairs.replace(r#""t""#, r#""(secret)""#));
        assert_eq!(shown("config", r#""{\"password\":\"p\"}""#), r#""{\"password\":\"(secret)\"}""#);
        assert_eq!(shown("database_url", r#""postgres://app:p@db/app""#), r#""(secret)""#);
        assert_eq!(shown("image", r#""https://registry/app:1@sha256:ab""#), r#""https://registry/app:1@sha256:ab""#);
    }
}
