//! The call that gets, puts or deletes each setting. Each is one attempt.

use aws_sdk_s3::Client;
use aws_sdk_s3::error::BuildError;
use aws_sdk_s3::types::{BucketCannedAcl, BucketLoggingStatus, BucketVersioningStatus, VersioningConfiguration};
use carina_core::provider::{CloudError, ErrorKind};
use carina_schema::{Attributes, BucketSetting, Data};

use super::read::{self, Held};
use super::write;
use crate::buckets;
use crate::connector::without_retries;
use crate::errors::{from_sdk, rejected};
use crate::resources::given::Given;
use crate::session::Session;

pub(super) struct Bucket<'a> {
    client: Client,
    name: &'a str,
    /// A name can pass to another account.
    owner: &'a str,
}

/// The SDK's request builders have these methods in common, and no trait for them.
macro_rules! send {
    ($bucket:expr, $operation:ident $(, $setter:ident($value:expr))*) => {{
        let request = $bucket.client.$operation().bucket($bucket.name).expected_bucket_owner($bucket.owner);
        Box::pin(request$(.$setter($value))*.send()).await.map_err(from_sdk).map_err(with_s3_kind)
    }};
}

impl<'a> Bucket<'a> {
    pub async fn new(session: &'a Session, name: &'a str) -> Result<Bucket<'a>, CloudError> {
        // S3 would answer "no such bucket" to an ARN or a path, and that would pass for a vanished setting.
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)) {
            return Err(rejected("UnknownIdentifier", format!("`{name}` is not the name of a bucket")));
        }
        let client = buckets::client(&without_retries(&session.config));
        Ok(Bucket { client, name, owner: &session.caller().await?.account })
    }

    /// `None` if the bucket or its setting does not exist.
    pub async fn get(&self, setting: BucketSetting) -> Result<Option<Held>, CloudError> {
        let held = match setting {
            BucketSetting::Acl => send!(self, get_bucket_acl).map(read::acl),
            BucketSetting::Cors => send!(self, get_bucket_cors).map(read::cors),
            BucketSetting::Encryption => send!(self, get_bucket_encryption).map(read::encryption),
            BucketSetting::Lifecycle => send!(self, get_bucket_lifecycle_configuration).map(read::lifecycle),
            BucketSetting::Logging => send!(self, get_bucket_logging).map(read::logging),
            BucketSetting::Notification => send!(self, get_bucket_notification_configuration).map(read::notification),
            BucketSetting::ObjectLock => send!(self, get_object_lock_configuration).map(read::object_lock),
            BucketSetting::Ownership => send!(self, get_bucket_ownership_controls).map(read::ownership),
            BucketSetting::PublicAccessBlock => send!(self, get_public_access_block).map(read::public_access_block),
            BucketSetting::Replication => send!(self, get_bucket_replication).map(read::replication),
            BucketSetting::Versioning => send!(self, get_bucket_versioning).map(read::versioning),
            BucketSetting::Website => send!(self, get_bucket_website).map(read::website),
        };
        let mut held = match held {
            Err(error) if is_absent(setting, &error) => None,
            held => held?,
        };
        if let Some(held) = &mut held {
            held.attributes.insert("bucket".to_owned(), Data::from(self.name));
        }
        Ok(held)
    }

    pub async fn put(&self, setting: BucketSetting, given: Given<'_>) -> Result<(), CloudError> {
        match setting {
            BucketSetting::Acl => send!(self, put_bucket_acl, set_acl(given.text("acl"))).map(drop),
            BucketSetting::Cors => {
                send!(self, put_bucket_cors, cors_configuration(built(write::cors(given))?)).map(drop)
            }
            BucketSetting::Encryption => {
                // AWS sets this by itself on new buckets, and the type has no attribute for it.
                let blocked = match send!(self, get_bucket_encryption) {
                    Err(error) if is_absent(setting, &error) => None,
                    held => held?.server_side_encryption_configuration,
                };
                let blocked =
                    blocked.and_then(|held| held.rules.into_iter().find_map(|rule| rule.blocked_encryption_types));
                let rules = built(write::encryption(given, blocked.as_ref()))?;
                send!(self, put_bucket_encryption, server_side_encryption_configuration(rules)).map(drop)
            }
            BucketSetting::Lifecycle => {
                // The type has no attribute for this either, and without it S3 would go back to its default.
                let smallest = match send!(self, get_bucket_lifecycle_configuration) {
                    Err(error) if is_absent(setting, &error) => None,
                    held => held?.transition_default_minimum_object_size,
                };
                let rules = built(write::lifecycle(given))?;
                send!(
                    self,
                    put_bucket_lifecycle_configuration,
                    lifecycle_configuration(rules),
                    set_transition_default_minimum_object_size(smallest)
                )
                .map(drop)
            }
            BucketSetting::Logging => {
                send!(self, put_bucket_logging, bucket_logging_status(built(write::logging(given))?)).map(drop)
            }
            BucketSetting::Notification => {
                let targets = built(write::notification(given))?;
                send!(self, put_bucket_notification_configuration, notification_configuration(targets)).map(drop)
            }
            BucketSetting::ObjectLock => {
                send!(self, put_object_lock_configuration, object_lock_configuration(write::object_lock(given)))
                    .map(drop)
            }
            BucketSetting::Ownership => {
                send!(self, put_bucket_ownership_controls, ownership_controls(built(write::ownership(given))?))
                    .map(drop)
            }
            BucketSetting::PublicAccessBlock => {
                let switches = write::public_access_block(given);
                send!(self, put_public_access_block, public_access_block_configuration(switches)).map(drop)
            }
            BucketSetting::Replication => {
                let rules = built(write::replication(given))?;
                send!(self, put_bucket_replication, replication_configuration(rules)).map(drop)
            }
            BucketSetting::Versioning => {
                send!(self, put_bucket_versioning, versioning_configuration(write::versioning(given))).map(drop)
            }
            BucketSetting::Website => {
                send!(self, put_bucket_website, website_configuration(built(write::website(given))?)).map(drop)
            }
        }
    }

    pub async fn delete(&self, setting: BucketSetting) -> Result<(), CloudError> {
        let outcome = match setting {
            BucketSetting::Acl => match send!(self, put_bucket_acl, acl(BucketCannedAcl::Private)) {
                // ACLs are switched off, so this one grants nothing.
                Err(error) if error.code == "AccessControlListNotSupported" => Ok(()),
                outcome => outcome.map(drop),
            },
            BucketSetting::Cors => send!(self, delete_bucket_cors).map(drop),
            BucketSetting::Encryption => send!(self, delete_bucket_encryption).map(drop),
            BucketSetting::Lifecycle => send!(self, delete_bucket_lifecycle).map(drop),
            BucketSetting::Logging => {
                send!(self, put_bucket_logging, bucket_logging_status(BucketLoggingStatus::builder().build())).map(drop)
            }
            BucketSetting::Notification => self.put(setting, Given(&Attributes::new())).await,
            BucketSetting::ObjectLock => Ok(()),
            BucketSetting::Ownership => send!(self, delete_bucket_ownership_controls).map(drop),
            BucketSetting::PublicAccessBlock => send!(self, delete_public_access_block).map(drop),
            BucketSetting::Replication => send!(self, delete_bucket_replication).map(drop),
            BucketSetting::Versioning => self.suspend_versioning().await,
            BucketSetting::Website => send!(self, delete_bucket_website).map(drop),
        };
        outcome.or_else(|error| if is_absent(setting, &error) { Ok(()) } else { Err(error) })
    }

    async fn suspend_versioning(&self) -> Result<(), CloudError> {
        let suspended = VersioningConfiguration::builder().status(BucketVersioningStatus::Suspended).build();
        match send!(self, put_bucket_versioning, versioning_configuration(suspended)) {
            Err(error) if error.code == "InvalidBucketState" && error.message.contains("Object Lock") => Ok(()),
            // Replication needs it, and may be on its way out too.
            Err(error) if error.code == "InvalidBucketState" => Err(CloudError { kind: ErrorKind::InUse, ..error }),
            outcome => outcome.map(drop),
        }
    }
}

fn is_absent(setting: BucketSetting, error: &CloudError) -> bool {
    let code = match setting {
        BucketSetting::Cors => "NoSuchCORSConfiguration",
        BucketSetting::Encryption => "ServerSideEncryptionConfigurationNotFoundError",
        BucketSetting::Lifecycle => "NoSuchLifecycleConfiguration",
        BucketSetting::ObjectLock => "ObjectLockConfigurationNotFoundError",
        BucketSetting::Ownership => "OwnershipControlsNotFoundError",
        BucketSetting::PublicAccessBlock => "NoSuchPublicAccessBlockConfiguration",
        BucketSetting::Replication => "ReplicationConfigurationNotFoundError",
        BucketSetting::Website => "NoSuchWebsiteConfiguration",
        BucketSetting::Acl | BucketSetting::Logging | BucketSetting::Notification | BucketSetting::Versioning => {
            "NoSuchBucket"
        }
    };
    error.code == code || error.code == "NoSuchBucket"
}

fn with_s3_kind(error: CloudError) -> CloudError {
    let kind = match error.code.as_str() {
        // S3 takes one change of a bucket's settings at a time.
        "OperationAborted" => ErrorKind::Busy,
        "InvalidArgument" if error.message.contains("Unable to validate the following destination") => {
            ErrorKind::AccessNotReady
        }
        _ => error.kind,
    };
    CloudError { kind, ..error }
}

fn built<T>(outcome: Result<T, BuildError>) -> Result<T, CloudError> {
    outcome.map_err(|error| rejected("InvalidRequest", error.to_string()))
}
