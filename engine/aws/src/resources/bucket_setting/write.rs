//! Each setting's attributes, as the SDK takes them.

use aws_sdk_s3::error::BuildError;
use aws_sdk_s3::primitives::{DateTime, DateTimeFormat};
use aws_sdk_s3::types::*;

use crate::resources::given::Given;

type Built<T> = Result<T, BuildError>;

fn each<'a, T>(given: Given<'a>, name: &str, build: impl Fn(Given<'a>) -> Built<T>) -> Built<Option<Vec<T>>> {
    given.parts(name).map(build).collect::<Built<_>>().map(Some)
}

pub(super) fn cors(given: Given) -> Built<CorsConfiguration> {
    let rules = each(given, "cors_rules", |rule| {
        CorsRule::builder()
            .set_id(rule.text("id"))
            .set_allowed_methods(rule.texts("allowed_methods"))
            .set_allowed_origins(rule.texts("allowed_origins"))
            .set_allowed_headers(rule.texts("allowed_headers"))
            .set_expose_headers(rule.texts("expose_headers"))
            .set_max_age_seconds(rule.number("max_age_seconds"))
            .build()
    })?;
    CorsConfiguration::builder().set_cors_rules(rules).build()
}

pub(super) fn encryption(
    given: Given,
    blocked: Option<&BlockedEncryptionTypes>,
) -> Built<ServerSideEncryptionConfiguration> {
    let rules = each(given, "rules", |rule| {
        let by_default = rule.part("apply_server_side_encryption_by_default").map(|by_default| {
            ServerSideEncryptionByDefault::builder()
                .set_sse_algorithm(by_default.text("sse_algorithm"))
                .set_kms_master_key_id(by_default.text("kms_master_key_id"))
                .build()
        });
        Ok(ServerSideEncryptionRule::builder()
            .set_apply_server_side_encryption_by_default(by_default.transpose()?)
            .set_bucket_key_enabled(rule.flag("bucket_key_enabled"))
            .set_blocked_encryption_types(blocked.cloned())
            .build())
    })?;
    ServerSideEncryptionConfiguration::builder().set_rules(rules).build()
}

pub(super) fn lifecycle(given: Given) -> Built<BucketLifecycleConfiguration> {
    BucketLifecycleConfiguration::builder().set_rules(each(given, "rules", lifecycle_rule)?).build()
}

fn lifecycle_rule(rule: Given) -> Built<LifecycleRule> {
    let expiration = rule.part("expiration").map(|expiration| -> Built<_> {
        Ok(LifecycleExpiration::builder()
            .set_days(expiration.number("days"))
            .set_date(date(expiration)?)
            .set_expired_object_delete_marker(expiration.flag("expired_object_delete_marker"))
            .build())
    });
    let transitions = each(rule, "transitions", |transition| {
        Ok(Transition::builder()
            .set_days(transition.number("days"))
            .set_date(date(transition)?)
            .set_storage_class(transition.text("storage_class"))
            .build())
    })?;
    let noncurrent_expiration = rule.part("noncurrent_version_expiration").map(|expiration| {
        NoncurrentVersionExpiration::builder()
            .set_noncurrent_days(expiration.number("noncurrent_days"))
            .set_newer_noncurrent_versions(expiration.number("newer_noncurrent_versions"))
            .build()
    });
    let noncurrent_transitions = each(rule, "noncurrent_version_transitions", |transition| {
        Ok(NoncurrentVersionTransition::builder()
            .set_noncurrent_days(transition.number("noncurrent_days"))
            .set_newer_noncurrent_versions(transition.number("newer_noncurrent_versions"))
            .set_storage_class(transition.text("storage_class"))
            .build())
    })?;
    let abort = rule.part("abort_incomplete_multipart_upload").map(|abort| {
        AbortIncompleteMultipartUpload::builder()
            .set_days_after_initiation(abort.number("days_after_initiation"))
            .build()
    });
    LifecycleRule::builder()
        .set_id(rule.text("id"))
        .set_status(rule.text("status"))
        .filter(lifecycle_filter(rule.part_or_empty("filter"))?)
        .set_expiration(expiration.transpose()?)
        .set_transitions(transitions)
        .set_noncurrent_version_expiration(noncurrent_expiration)
        .set_noncurrent_version_transitions(noncurrent_transitions)
        .set_abort_incomplete_multipart_upload(abort)
        .build()
}

fn date(given: Given) -> Built<Option<DateTime>> {
    let parse = |text| DateTime::from_str(text, DateTimeFormat::DateTimeWithOffset).map_err(BuildError::other);
    given.text("date").map(parse).transpose()
}

fn lifecycle_filter(filter: Given) -> Built<LifecycleRuleFilter> {
    let and = filter.part("and").map(|and| -> Built<_> {
        Ok(LifecycleRuleAndOperator::builder()
            .set_prefix(and.text("prefix"))
            .set_tags(each(and, "tags", tag)?)
            .set_object_size_greater_than(and.number("object_size_greater_than"))
            .set_object_size_less_than(and.number("object_size_less_than"))
            .build())
    });
    Ok(LifecycleRuleFilter::builder()
        .set_prefix(filter.text("prefix"))
        .set_tag(filter.part("tag").map(tag).transpose()?)
        .set_object_size_greater_than(filter.number("object_size_greater_than"))
        .set_object_size_less_than(filter.number("object_size_less_than"))
        .set_and(and.transpose()?)
        .build())
}

fn tag(tag: Given) -> Built<Tag> {
    Tag::builder().set_key(tag.text("key")).set_value(tag.text("value")).build()
}

pub(super) fn logging(given: Given) -> Built<BucketLoggingStatus> {
    let format = given.part("target_object_key_format").map(|format| {
        let partitioned = format.part("partitioned_prefix").map(|prefix| {
            PartitionedPrefix::builder().set_partition_date_source(prefix.text("partition_date_source")).build()
        });
        TargetObjectKeyFormat::builder()
            .set_simple_prefix(format.part("simple_prefix").map(|_| SimplePrefix::builder().build()))
            .set_partitioned_prefix(partitioned)
            .build()
    });
    let enabled = LoggingEnabled::builder()
        .set_target_bucket(given.text("target_bucket"))
        .target_prefix(given.text("target_prefix").unwrap_or(""))
        .set_target_object_key_format(format);
    Ok(BucketLoggingStatus::builder().logging_enabled(enabled.build()?).build())
}

pub(super) fn notification(given: Given) -> Built<NotificationConfiguration> {
    macro_rules! targets {
        ($list:literal, $target:ident, $set_arn:ident, $arn:literal) => {
            each(given, $list, |target| {
                $target::builder()
                    .set_id(target.text("id"))
                    .$set_arn(target.text($arn))
                    .set_events(target.texts("events"))
                    .set_filter(target.part("filter").map(key_filter))
                    .build()
            })?
        };
    }
    let topics = targets!("topic_configurations", TopicConfiguration, set_topic_arn, "topic_arn");
    let queues = targets!("queue_configurations", QueueConfiguration, set_queue_arn, "queue_arn");
    let functions = targets!(
        "lambda_function_configurations",
        LambdaFunctionConfiguration,
        set_lambda_function_arn,
        "lambda_function_arn"
    );
    let event_bridge = given.part("event_bridge_configuration").map(|_| EventBridgeConfiguration::builder().build());
    Ok(NotificationConfiguration::builder()
        .set_topic_configurations(topics)
        .set_queue_configurations(queues)
        .set_lambda_function_configurations(functions)
        .set_event_bridge_configuration(event_bridge)
        .build())
}

fn key_filter(filter: Given) -> NotificationConfigurationFilter {
    let rule = |rule: Given| FilterRule::builder().set_name(rule.text("name")).set_value(rule.text("value")).build();
    let key = S3KeyFilter::builder().set_filter_rules(Some(filter.parts("filter_rules").map(rule).collect()));
    NotificationConfigurationFilter::builder().key(key.build()).build()
}

pub(super) fn object_lock(given: Given) -> ObjectLockConfiguration {
    let rule = given.part_or_empty("rule").part("default_retention").map(|retention| {
        let period = retention.part_or_empty("retention_period");
        let retention = DefaultRetention::builder()
            .set_mode(retention.text("mode"))
            .set_days(period.number("days"))
            .set_years(period.number("years"));
        ObjectLockRule::builder().default_retention(retention.build()).build()
    });
    ObjectLockConfiguration::builder().set_object_lock_enabled(given.text("object_lock_enabled")).set_rule(rule).build()
}

pub(super) fn ownership(given: Given) -> Built<OwnershipControls> {
    let rule = OwnershipControlsRule::builder().set_object_ownership(given.text("object_ownership")).build()?;
    OwnershipControls::builder().rules(rule).build()
}

pub(super) fn public_access_block(given: Given) -> PublicAccessBlockConfiguration {
    let is_on = |name| given.flag(name).unwrap_or(false);
    PublicAccessBlockConfiguration::builder()
        .block_public_acls(is_on("block_public_acls"))
        .block_public_policy(is_on("block_public_policy"))
        .ignore_public_acls(is_on("ignore_public_acls"))
        .restrict_public_buckets(is_on("restrict_public_buckets"))
        .build()
}

pub(super) fn replication(given: Given) -> Built<ReplicationConfiguration> {
    let rules = each(given, "rules", |rule| {
        let destination = rule.part_or_empty("destination");
        let destination = Destination::builder()
            .set_bucket(destination.text("bucket"))
            .set_account(destination.text("account"))
            .set_storage_class(destination.text("storage_class"));
        // A rule with a filter must have both a priority and a word on delete markers.
        let markers = rule.part_or_empty("delete_marker_replication").text("status");
        let markers =
            DeleteMarkerReplication::builder().status(markers.unwrap_or(DeleteMarkerReplicationStatus::Disabled));
        ReplicationRule::builder()
            .set_id(rule.text("id"))
            .priority(rule.number("priority").unwrap_or(0))
            .set_status(rule.text("status"))
            .filter(replication_filter(rule.part_or_empty("filter"))?)
            .delete_marker_replication(markers.build())
            .destination(destination.build()?)
            .build()
    })?;
    ReplicationConfiguration::builder().set_role(given.text("role")).set_rules(rules).build()
}

fn replication_filter(filter: Given) -> Built<ReplicationRuleFilter> {
    let and = filter.part("and").map(|and| -> Built<_> {
        Ok(ReplicationRuleAndOperator::builder()
            .set_prefix(and.text("prefix"))
            .set_tags(each(and, "tags", tag)?)
            .build())
    });
    Ok(ReplicationRuleFilter::builder()
        .set_prefix(filter.text("prefix"))
        .set_tag(filter.part("tag").map(tag).transpose()?)
        .set_and(and.transpose()?)
        .build())
}

pub(super) fn versioning(given: Given) -> VersioningConfiguration {
    VersioningConfiguration::builder().set_status(given.text("status")).set_mfa_delete(given.text("mfa_delete")).build()
}

pub(super) fn website(given: Given) -> Built<WebsiteConfiguration> {
    let index =
        given.part("index_document").map(|page| IndexDocument::builder().set_suffix(page.text("suffix")).build());
    let error = given.part("error_document").map(|page| ErrorDocument::builder().set_key(page.text("key")).build());
    let redirect = given.part("redirect_all_requests_to").map(|to| {
        RedirectAllRequestsTo::builder().set_host_name(to.text("host_name")).set_protocol(to.text("protocol")).build()
    });
    Ok(WebsiteConfiguration::builder()
        .set_index_document(index.transpose()?)
        .set_error_document(error.transpose()?)
        .set_redirect_all_requests_to(redirect.transpose()?)
        .build())
}
