//! The settings of a bucket that the `aws` provider has as resources of their own.

use crate::{ProviderKind, TypeName};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BucketSetting {
    Acl,
    Cors,
    Encryption,
    Lifecycle,
    Logging,
    Notification,
    ObjectLock,
    Ownership,
    PublicAccessBlock,
    Replication,
    Versioning,
    Website,
}

use BucketSetting::*;

/// A setting, its type, and the attributes of either provider's bucket that set the same thing.
pub(super) const SETTINGS: [(BucketSetting, &str, &[&str]); 12] = [
    (Acl, "s3.BucketAcl", &["access_control", "acl"]),
    (Cors, "s3.BucketCorsConfiguration", &["cors_configuration"]),
    (Encryption, "s3.BucketServerSideEncryptionConfiguration", &["bucket_encryption"]),
    (Lifecycle, "s3.BucketLifecycleConfiguration", &["lifecycle_configuration"]),
    (Logging, "s3.BucketLogging", &["logging_configuration"]),
    (Notification, "s3.BucketNotificationConfiguration", &["notification_configuration"]),
    (ObjectLock, "s3.BucketObjectLockConfiguration", &["object_lock_configuration"]),
    (Ownership, "s3.BucketOwnershipControls", &["ownership_controls", "object_ownership"]),
    (PublicAccessBlock, "s3.BucketPublicAccessBlock", &["public_access_block_configuration"]),
    (Replication, "s3.BucketReplicationConfiguration", &["replication_configuration"]),
    (Versioning, "s3.BucketVersioning", &["versioning_configuration", "versioning_status"]),
    (Website, "s3.BucketWebsiteConfiguration", &["website_configuration"]),
];

impl BucketSetting {
    /// An object keeps for good what these were when it was uploaded.
    pub const SHAPING_UPLOADS: &[BucketSetting] = &[Versioning, Encryption, ObjectLock];

    pub fn of(name: &TypeName) -> Option<BucketSetting> {
        let found = SETTINGS.iter().find(|(_, path, _)| name.provider() == ProviderKind::Aws && *path == name.path());
        found.map(|(setting, ..)| *setting)
    }

    /// The attributes of either provider's bucket that set the same thing.
    pub fn attributes_of_bucket(self) -> &'static [&'static str] {
        SETTINGS.iter().find(|(setting, ..)| *setting == self).map_or(&[], |(.., attributes)| attributes)
    }

    /// S3 can refuse it until these are in place.
    pub fn prerequisites(self) -> &'static [BucketSetting] {
        match self {
            Acl => &[Ownership, PublicAccessBlock],
            ObjectLock | Replication => &[Versioning],
            _ => &[],
        }
    }
}
