//! What S3 refuses to put, in its own words.

use std::collections::HashSet;

use carina_schema::BucketSetting;
use roxmltree::Node;

use super::{Bucket, all, text};
use crate::direct::{Stop, refuse};
use crate::queue_policies::{QUEUE, policy_of};

type Checked = Result<(), Stop>;

pub(super) fn malformed() -> Checked {
    refuse(400, "MalformedXML", "The XML you provided was not well-formed or did not validate against our schema")
}

fn well_formed(holds: bool) -> Checked {
    if holds { Ok(()) } else { malformed() }
}

fn require(holds: bool, code: &str, message: &str) -> Checked {
    if holds { Ok(()) } else { refuse(if code == "InvalidBucketState" { 409 } else { 400 }, code, message) }
}

fn has(node: Node, name: &'static str) -> bool {
    all(node, name).next().is_some()
}

fn are_distinct<'a>(mut values: impl Iterator<Item = &'a str>) -> bool {
    let mut seen = HashSet::new();
    values.all(|value| seen.insert(value))
}

fn is_public(acl: &str) -> bool {
    ["public-read", "public-read-write", "authenticated-read"].contains(&acl)
}

pub(super) fn check_acl(bucket: &Bucket, acl: &str) -> Checked {
    require(acl == "private" || is_public(acl), "InvalidArgument", "The sandbox takes only a canned ACL")?;
    let takes_acls = bucket.ownership()? != Some("BucketOwnerEnforced");
    require(takes_acls, "AccessControlListNotSupported", "The bucket does not allow ACLs")?;
    if is_public(acl) && bucket.blocks("BlockPublicAcls")? == Some(true) {
        return refuse(403, "AccessDenied", "Public ACLs are blocked by the BlockPublicAcls setting");
    }
    Ok(())
}

pub(super) fn check(bucket: &Bucket, setting: BucketSetting, root: Node) -> Checked {
    // Two conditions must be joined by `And`.
    well_formed(all(root, "Filter").all(|filter| filter.children().filter(Node::is_element).count() <= 1))?;
    require(
        are_distinct(all(root, "ID").filter_map(|id| id.text())) || setting == BucketSetting::Cors,
        "InvalidArgument",
        "Rule ID must be unique",
    )?;
    match setting {
        BucketSetting::Acl | BucketSetting::PublicAccessBlock => Ok(()),
        BucketSetting::Cors => {
            let is_whole = |rule| has(rule, "AllowedMethod") && has(rule, "AllowedOrigin");
            well_formed(has(root, "CORSRule") && all(root, "CORSRule").all(is_whole))
        }
        BucketSetting::Encryption => {
            well_formed(all(root, "Rule").count() == 1)?;
            let fits = !has(root, "KMSMasterKeyID") || text(root, "SSEAlgorithm") != Some("AES256");
            require(
                fits,
                "InvalidArgument",
                "a KMSMasterKeyID is not applicable if the default sse algorithm is not aws:kms",
            )
        }
        BucketSetting::Lifecycle => well_formed(has(root, "Rule")).and(all(root, "Rule").try_for_each(lifecycle_rule)),
        BucketSetting::Logging => {
            let Some(target) = text(root, "TargetBucket") else { return Ok(()) };
            // A bucket that the sandbox does not know is taken on trust, as something that exists outside it.
            let is_beside = Bucket::find(bucket.store, target)?.is_none_or(|target| target.place() == bucket.place());
            require(is_beside, "CrossLocationLoggingProhibitted", "Cross S3 location logging not allowed")
        }
        BucketSetting::Notification => notification(bucket, root),
        BucketSetting::ObjectLock => {
            well_formed(!has(root, "Rule") || has(root, "Mode") && has(root, "Days") != has(root, "Years"))?;
            let message = "Versioning must be 'Enabled' on the bucket to apply a Object Lock configuration";
            require(bucket.is_locked() || bucket.versioning() == Some("Enabled"), "InvalidBucketState", message)
        }
        BucketSetting::Ownership => {
            let is_shared = bucket.kept(BucketSetting::Acl)?.is_some_and(|acl| is_public(&acl));
            let fits = !is_shared || text(root, "ObjectOwnership") != Some("BucketOwnerEnforced");
            require(fits, "InvalidBucketAclWithObjectOwnership", "Bucket cannot have ACLs set with BucketOwnerEnforced")
        }
        BucketSetting::Replication => replication(bucket, root),
        BucketSetting::Versioning => versioning(bucket, root),
        BucketSetting::Website if has(root, "RedirectAllRequestsTo") => {
            let message = "RedirectAllRequestsTo cannot be provided in conjunction with other Routing Rules.";
            require(root.children().filter(Node::is_element).count() == 1, "InvalidArgument", message)
        }
        BucketSetting::Website => {
            require(has(root, "Suffix"), "InvalidArgument", "A value for IndexDocument Suffix must be provided")
        }
    }
}

fn lifecycle_rule(rule: Node) -> Checked {
    well_formed(has(rule, "Status") && (has(rule, "Filter") || has(rule, "Prefix")))?;
    well_formed(all(rule, "Expiration").all(|when| when.children().filter(Node::is_element).count() == 1))?;
    let actions = [
        "Expiration",
        "Transition",
        "NoncurrentVersionExpiration",
        "NoncurrentVersionTransition",
        "AbortIncompleteMultipartUpload",
    ];
    let acts = actions.into_iter().any(|action| has(rule, action));
    require(acts, "InvalidRequest", "At least one action needs to be specified in a rule")?;
    let is_midnight = all(rule, "Date").all(|date| date.text().is_some_and(|date| date.contains("T00:00:00")));
    require(is_midnight, "InvalidArgument", "'Date' must be at midnight GMT")
}

fn notification(bucket: &Bucket, root: Node) -> Checked {
    let queues = bucket.store.page(bucket.place(), QUEUE, "", u32::MAX)?;
    for arn in all(root, "Queue").filter_map(|arn| arn.text()) {
        if let Some(queue) = queues.iter().find(|queue| queue.resource.properties["Arn"] == arn) {
            let message = "Unable to validate the following destination configurations";
            require(policy_of(bucket.store, queue)?.is_some(), "InvalidArgument", message)?;
        }
    }
    Ok(())
}

fn replication(bucket: &Bucket, root: Node) -> Checked {
    well_formed(has(root, "Role") && has(root, "Rule"))?;
    let message = "Versioning must be 'Enabled' on the bucket to apply a replication configuration";
    require(bucket.versioning() == Some("Enabled"), "InvalidRequest", message)?;
    let priorities = all(root, "Priority").filter_map(|priority| priority.text());
    require(are_distinct(priorities), "InvalidRequest", "Found the same priority in two rules")?;
    for rule in all(root, "Rule") {
        let is_whole = !has(rule, "Filter") || has(rule, "Priority") && has(rule, "DeleteMarkerReplication");
        require(is_whole, "InvalidRequest", "Priority and DeleteMarkerReplication must be specified with a Filter")?;
        let Some((_, name)) = text(rule, "Bucket").and_then(|arn| arn.split_once(":s3:::")) else {
            return refuse(400, "InvalidArgument", "Invalid bucket ARN");
        };
        let is_versioned = Bucket::find(bucket.store, name)?.is_none_or(|to| to.versioning() == Some("Enabled"));
        require(is_versioned, "InvalidRequest", "Destination bucket must have versioning enabled.")?;
    }
    Ok(())
}

fn versioning(bucket: &Bucket, root: Node) -> Checked {
    let message = "Mfa Authentication must be used for this request";
    require(text(root, "MfaDelete") != Some("Enabled"), "InvalidRequest", message)?;
    match text(root, "Status") {
        Some("Enabled") => Ok(()),
        Some("Suspended") => {
            let is_present =
                |what| format!("{what} is present on this bucket, so the versioning state cannot be changed.");
            require(!bucket.is_locked(), "InvalidBucketState", &is_present("An Object Lock configuration"))?;
            let replicates = bucket.kept(BucketSetting::Replication)?.is_some_and(|xml| !xml.is_empty());
            require(!replicates, "InvalidBucketState", &is_present("A replication configuration"))
        }
        _ => malformed(),
    }
}
