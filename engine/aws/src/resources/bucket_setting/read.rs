//! Each of S3's answers, as the attributes of its setting. `None` is a bucket without that setting.

use aws_sdk_s3::operation::get_bucket_acl::GetBucketAclOutput;
use aws_sdk_s3::operation::get_bucket_cors::GetBucketCorsOutput;
use aws_sdk_s3::operation::get_bucket_encryption::GetBucketEncryptionOutput;
use aws_sdk_s3::operation::get_bucket_lifecycle_configuration::GetBucketLifecycleConfigurationOutput;
use aws_sdk_s3::operation::get_bucket_logging::GetBucketLoggingOutput;
use aws_sdk_s3::operation::get_bucket_notification_configuration::GetBucketNotificationConfigurationOutput;
use aws_sdk_s3::operation::get_bucket_ownership_controls::GetBucketOwnershipControlsOutput;
use aws_sdk_s3::operation::get_bucket_replication::GetBucketReplicationOutput;
use aws_sdk_s3::operation::get_bucket_versioning::GetBucketVersioningOutput;
use aws_sdk_s3::operation::get_bucket_website::GetBucketWebsiteOutput;
use aws_sdk_s3::operation::get_object_lock_configuration::GetObjectLockConfigurationOutput;
use aws_sdk_s3::operation::get_public_access_block::GetPublicAccessBlockOutput;
use aws_sdk_s3::primitives::{DateTime, DateTimeFormat};
use aws_sdk_s3::types::{
    DeleteMarkerReplicationStatus, Grant, LifecycleRule, NotificationConfigurationFilter, ReplicationRule, Tag,
};
use carina_schema::Attributes;
use serde_json::{Value as Json, json};

use crate::resources::given::{attributes_of, list, word};

pub(super) struct Held {
    pub attributes: Attributes,
    /// A part that the type has no attribute for.
    pub beyond_schema: Option<&'static str>,
}

fn held(attributes: Json) -> Option<Held> {
    held_with(attributes, false, "")
}

fn held_with(attributes: Json, has_more: bool, more: &'static str) -> Option<Held> {
    Some(Held { attributes: attributes_of(&attributes), beyond_schema: has_more.then_some(more) })
}

fn texts(items: &[impl AsRef<str>]) -> Json {
    list(items, |item| item.as_ref().into())
}

/// S3 keeps grants, and not the canned ACL that made them. `acl` is unset if none would.
pub(super) fn acl(answer: GetBucketAclOutput) -> Option<Held> {
    let owner = answer.owner().and_then(|owner| owner.id());
    let describe = |grant: &Grant| {
        let grantee = grant.grantee().and_then(|grantee| match grantee.uri() {
            Some(group) => group.rsplit('/').next(),
            None => (grantee.id() == owner).then_some("owner"),
        });
        format!("{} {}", grantee.unwrap_or("other"), grant.permission().map_or("", |permission| permission.as_str()))
    };
    let mut grants: Vec<String> = answer.grants().iter().map(describe).collect();
    grants.sort();
    let acl = match grants.join(", ").as_str() {
        "owner FULL_CONTROL" => Some("private"),
        "AllUsers READ, owner FULL_CONTROL" => Some("public-read"),
        "AllUsers READ, AllUsers WRITE, owner FULL_CONTROL" => Some("public-read-write"),
        "AuthenticatedUsers READ, owner FULL_CONTROL" => Some("authenticated-read"),
        _ => None,
    };
    held(json!({"acl": acl}))
}

pub(super) fn cors(answer: GetBucketCorsOutput) -> Option<Held> {
    held(json!({"cors_rules": list(answer.cors_rules(), |rule| json!({
        "id": rule.id(),
        "allowed_methods": texts(rule.allowed_methods()),
        "allowed_origins": texts(rule.allowed_origins()),
        "allowed_headers": texts(rule.allowed_headers()),
        "expose_headers": texts(rule.expose_headers()),
        "max_age_seconds": rule.max_age_seconds(),
    }))}))
}

pub(super) fn encryption(answer: GetBucketEncryptionOutput) -> Option<Held> {
    held(json!({"rules": list(answer.server_side_encryption_configuration()?.rules(), |rule| json!({
        "apply_server_side_encryption_by_default": rule.apply_server_side_encryption_by_default().map(|by_default| json!({
            "sse_algorithm": by_default.sse_algorithm().as_str(),
            "kms_master_key_id": by_default.kms_master_key_id(),
        })),
        "bucket_key_enabled": rule.bucket_key_enabled(),
    }))}))
}

pub(super) fn lifecycle(answer: GetBucketLifecycleConfigurationOutput) -> Option<Held> {
    held(json!({"rules": list(answer.rules(), lifecycle_rule)}))
}

fn lifecycle_rule(rule: &LifecycleRule) -> Json {
    let date = |date: Option<&DateTime>| date.and_then(|date| date.fmt(DateTimeFormat::DateTime).ok());
    let conditions = rule.filter().map(|filter| {
        json!({
            "prefix": filter.prefix(),
            "tag": filter.tag().map(tag),
            "object_size_greater_than": filter.object_size_greater_than(),
            "object_size_less_than": filter.object_size_less_than(),
            "and": filter.and().map(|and| json!({
                "prefix": and.prefix(),
                "tags": list(and.tags(), tag),
                "object_size_greater_than": and.object_size_greater_than(),
                "object_size_less_than": and.object_size_less_than(),
            })),
        })
    });
    #[expect(deprecated, reason = "old rules still have it")]
    let older_prefix = rule.prefix();
    json!({
        "id": rule.id(),
        "status": rule.status().as_str(),
        "filter": filter(conditions, older_prefix),
        "expiration": rule.expiration().map(|expiration| json!({
            "days": expiration.days(),
            "date": date(expiration.date()),
            "expired_object_delete_marker": expiration.expired_object_delete_marker(),
        })),
        "transitions": list(rule.transitions(), |transition| json!({
            "days": transition.days(),
            "date": date(transition.date()),
            "storage_class": word(transition.storage_class()),
        })),
        "noncurrent_version_expiration": rule.noncurrent_version_expiration().map(|expiration| json!({
            "noncurrent_days": expiration.noncurrent_days(),
            "newer_noncurrent_versions": expiration.newer_noncurrent_versions(),
        })),
        "noncurrent_version_transitions": list(rule.noncurrent_version_transitions(), |transition| json!({
            "noncurrent_days": transition.noncurrent_days(),
            "newer_noncurrent_versions": transition.newer_noncurrent_versions(),
            "storage_class": word(transition.storage_class()),
        })),
        "abort_incomplete_multipart_upload": rule.abort_incomplete_multipart_upload().map(|abort| json!({
            "days_after_initiation": abort.days_after_initiation(),
        })),
    })
}

/// Null for one that lets everything through. An older rule has its prefix outside the filter.
fn filter(conditions: Option<Json>, older_prefix: Option<&str>) -> Option<Json> {
    let conditions = conditions.unwrap_or_else(|| json!({"prefix": older_prefix}));
    let narrows = conditions.as_object()?.values().any(|condition| !condition.is_null() && condition != "");
    narrows.then_some(conditions)
}

fn tag(tag: &Tag) -> Json {
    json!({"key": tag.key(), "value": tag.value()})
}

pub(super) fn logging(answer: GetBucketLoggingOutput) -> Option<Held> {
    let enabled = answer.logging_enabled()?;
    let attributes = json!({
        "target_bucket": enabled.target_bucket(),
        "target_prefix": enabled.target_prefix(),
        "target_object_key_format": enabled.target_object_key_format().map(|format| json!({
            "simple_prefix": format.simple_prefix().map(|_| json!({})),
            "partitioned_prefix": format.partitioned_prefix().map(|prefix| json!({
                "partition_date_source": word(prefix.partition_date_source()),
            })),
        })),
    });
    held_with(attributes, !enabled.target_grants().is_empty(), "target grants")
}

/// Every bucket has one, which may be empty.
pub(super) fn notification(answer: GetBucketNotificationConfigurationOutput) -> Option<Held> {
    macro_rules! targets {
        ($list:ident, $arn:ident) => {
            list(answer.$list(), |target| {
                json!({
                    "id": target.id(),
                    (stringify!($arn)): target.$arn(),
                    "events": texts(target.events()),
                    "filter": target.filter().and_then(key_filter),
                })
            })
        };
    }
    held(json!({
        "topic_configurations": targets!(topic_configurations, topic_arn),
        "queue_configurations": targets!(queue_configurations, queue_arn),
        "lambda_function_configurations": targets!(lambda_function_configurations, lambda_function_arn),
        "event_bridge_configuration": answer.event_bridge_configuration().map(|_| json!({})),
    }))
}

/// S3 takes `prefix`, and gives back `Prefix`.
fn key_filter(filter: &NotificationConfigurationFilter) -> Option<Json> {
    let rules = list(
        filter.key()?.filter_rules(),
        |rule| json!({"name": rule.name().map(|name| name.as_str().to_ascii_lowercase()), "value": rule.value()}),
    );
    Some(json!({"filter_rules": rules}))
}

pub(super) fn object_lock(answer: GetObjectLockConfigurationOutput) -> Option<Held> {
    let lock = answer.object_lock_configuration()?;
    let retention = lock.rule().and_then(|rule| rule.default_retention());
    let attributes = json!({
        "object_lock_enabled": lock.object_lock_enabled()?.as_str(),
        "rule": retention.map(|retention| json!({"default_retention": {
            "mode": word(retention.mode()),
            "retention_period": {"days": retention.days(), "years": retention.years()},
        }})),
    });
    held_with(attributes, retention.is_some_and(|held| held.default_event_hold().is_some()), "a default event hold")
}

pub(super) fn ownership(answer: GetBucketOwnershipControlsOutput) -> Option<Held> {
    held(json!({"object_ownership": answer.ownership_controls()?.rules().first()?.object_ownership().as_str()}))
}

pub(super) fn public_access_block(answer: GetPublicAccessBlockOutput) -> Option<Held> {
    let switches = answer.public_access_block_configuration()?;
    held(json!({
        "block_public_acls": switches.block_public_acls(),
        "block_public_policy": switches.block_public_policy(),
        "ignore_public_acls": switches.ignore_public_acls(),
        "restrict_public_buckets": switches.restrict_public_buckets(),
    }))
}

pub(super) fn replication(answer: GetBucketReplicationOutput) -> Option<Held> {
    let replication = answer.replication_configuration()?;
    let has_more = |rule: &ReplicationRule| {
        rule.source_selection_criteria().is_some()
            || rule.existing_object_replication().is_some()
            || rule.destination().is_some_and(|to| {
                to.access_control_translation().is_some()
                    || to.encryption_configuration().is_some()
                    || to.replication_time().is_some()
                    || to.metrics().is_some()
            })
    };
    held_with(
        json!({"role": replication.role(), "rules": list(replication.rules(), replication_rule)}),
        replication.rules().iter().any(has_more),
        "a rule on sources, owners, keys, times or metrics",
    )
}

/// The defaults that a put sends are left out.
fn replication_rule(rule: &ReplicationRule) -> Json {
    let conditions = rule.filter().map(|filter| {
        let and = filter.and().map(|and| json!({"prefix": and.prefix(), "tags": list(and.tags(), tag)}));
        json!({"prefix": filter.prefix(), "tag": filter.tag().map(tag), "and": and})
    });
    let markers = rule.delete_marker_replication().and_then(|markers| markers.status());
    let markers = markers.filter(|status| **status != DeleteMarkerReplicationStatus::Disabled);
    #[expect(deprecated, reason = "old rules still have it")]
    let older_prefix = rule.prefix();
    json!({
        "id": rule.id(),
        "priority": rule.priority().filter(|priority| *priority != 0),
        "status": rule.status().as_str(),
        "filter": filter(conditions, older_prefix),
        "delete_marker_replication": markers.map(|status| json!({"status": status.as_str()})),
        "destination": rule.destination().map(|to| json!({
            "bucket": to.bucket(),
            "account": to.account(),
            "storage_class": word(to.storage_class()),
        })),
    })
}

pub(super) fn versioning(answer: GetBucketVersioningOutput) -> Option<Held> {
    held(json!({"status": answer.status()?.as_str(), "mfa_delete": word(answer.mfa_delete())}))
}

pub(super) fn website(answer: GetBucketWebsiteOutput) -> Option<Held> {
    let attributes = json!({
        "index_document": answer.index_document().map(|page| json!({"suffix": page.suffix()})),
        "error_document": answer.error_document().map(|page| json!({"key": page.key()})),
        "redirect_all_requests_to": answer.redirect_all_requests_to().map(|to| json!({
            "host_name": to.host_name(),
            "protocol": word(to.protocol()),
        })),
    });
    held_with(attributes, !answer.routing_rules().is_empty(), "routing rules")
}
