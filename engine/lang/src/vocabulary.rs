//! The names that the language itself gives a meaning, for checks and for completion.

use carina_schema::StringKind;

use crate::ops::Builtin;

pub const PROVIDER_SETTINGS: &[&str] = &[
    "region",
    "default_tags",
    "allowed_account_ids",
    "forbidden_account_ids",
    "assume_role",
    "source",
    "version",
    "revision",
];
pub const ASSUME_ROLE_SETTINGS: &[&str] = &["role_arn", "session_name", "external_id", "duration"];
pub const UPSTREAM_SETTINGS: &[&str] = &["source", "bucket", "key", "region"];
pub const WAIT_SETTINGS: &[&str] = &["until", "timeout", "depends_on"];
pub const DIRECTIVES_BLOCK: &str = "directives";
pub const DIRECTIVES: &[&str] = &[
    "prevent_destroy",
    "create_before_destroy",
    "delete_before_create",
    "force_delete",
    "on_delete",
    "depends_on",
    "provider",
    "ignore_changes",
];
pub const ON_DELETE_WORDS: &[&str] = &["delete", "retain"];
/// Each kind with its settings.
pub const BACKENDS: &[(&str, &[&str])] =
    &[("local", &["path"]), ("s3", &["bucket", "key", "region", "encrypt", "kms_key_id", "auto_create"])];

/// Each built-in function's name and signature.
pub fn functions() -> impl Iterator<Item = (&'static str, &'static str)> {
    Builtin::all().map(|builtin| (builtin.name(), builtin.signature()))
}

/// What an annotation may name, beside resource types and their enums.
pub fn type_names() -> Vec<&'static str> {
    let basic = ["String", "Int", "Float", "Bool", "Duration", "aws.Region", "aws.AvailabilityZone"];
    basic.into_iter().chain(StringKind::all().map(StringKind::name)).collect()
}
