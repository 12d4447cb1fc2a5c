//! Lambda copies its code from S3 whenever a request gives it a place, and not when the object changes.

use rusqlite::{OptionalExtension, Result, params};
use serde_json::Value as Json;

use super::versions::{Versions, create_tables};
use crate::Resource;
use crate::store::{Failure, Store};

/// The bucket, the key and the version. They are write-only, so a resource has them only if its last request did.
fn place<'a>(type_name: &str, properties: &'a Json) -> Option<(&'a str, &'a str, Option<&'a str>)> {
    let code = match type_name {
        "AWS::Lambda::Function" => &properties["Code"],
        "AWS::Lambda::LayerVersion" => &properties["Content"],
        _ => return None,
    };
    Some((code["S3Bucket"].as_str()?, code["S3Key"].as_str()?, code["S3ObjectVersion"].as_str()))
}

/// A bucket that nothing was ever uploaded to may be filled by a pipeline that the sandbox does not see.
pub(crate) fn missing_code(store: Store, type_name: &str, properties: &Json) -> Result<Option<Failure>> {
    let Some((bucket, key, version)) = place(type_name, properties) else { return Ok(None) };
    let versions = Versions::of(store, bucket)?;
    let is_missing = versions.was_uploaded_to()? && versions.find(key, version)?.is_none();
    let message =
        "Error occurred while GetObject. S3 Error Code: NoSuchKey. S3 Error Message: The specified key does not exist.";
    Ok(is_missing.then(|| Failure::new("InvalidRequest", message)))
}

pub(crate) fn take_code(store: Store, resource: &Resource, properties: &Json) -> Result<()> {
    let Some((bucket, key, version)) = place(&resource.type_name, properties) else { return Ok(()) };
    let body = Versions::of(store, bucket)?.find(key, version)?.map(|found| found.body);
    store.0.execute("INSERT OR REPLACE INTO copied_code VALUES (?, ?)", params![resource.identifier, body]).map(drop)
}

pub(super) fn code_of(store: Store, identifier: &str) -> Result<Option<Vec<u8>>> {
    create_tables(store)?;
    let found = store.0.query_row("SELECT body FROM copied_code WHERE identifier = ?", [identifier], |row| row.get(0));
    Ok(found.optional()?.flatten())
}
