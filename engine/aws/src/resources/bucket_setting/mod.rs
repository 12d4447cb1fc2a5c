//! The twelve settings of a bucket, through S3's own calls. The bucket's name is the identifier.

mod calls;
mod read;
mod write;

use std::time::Duration;

use async_trait::async_trait;
use carina_core::provider::{ClientToken, CloudError, ErrorKind, Identifier, Progress, RepeatedCreate, Request};
use carina_core::retry::Backoff;
use carina_schema::{Attributes, BucketSetting, Data, ResourceType};

use self::calls::Bucket;
use super::Implementation;
use super::given::Given;
use crate::errors::rejected;
use crate::session::Session;

pub(super) struct Setting;

#[async_trait]
impl Implementation for Setting {
    fn repeated_create(&self) -> RepeatedCreate {
        RepeatedCreate::Harmless
    }

    async fn read(
        &self,
        session: &Session,
        ty: &ResourceType,
        identifier: &Identifier,
        _known: &Attributes,
    ) -> Result<Option<Attributes>, CloudError> {
        let held = Bucket::new(session, &identifier.0).await?.get(setting_of(ty)?).await?;
        Ok(held.map(|held| held.attributes))
    }

    async fn submit(
        &self,
        session: &Session,
        ty: &ResourceType,
        request: &Request,
        _token: &ClientToken,
    ) -> Result<Progress, CloudError> {
        let setting = setting_of(ty)?;
        let name = match request {
            Request::Create { attributes } => Given(attributes).text("bucket").unwrap_or_default(),
            Request::Update { identifier, .. } | Request::Delete { identifier, .. } => identifier.0.as_str(),
        };
        let bucket = Bucket::new(session, name).await?;
        let outcome = match request {
            Request::Create { attributes } => create(&bucket, setting, attributes).await,
            Request::Update { before, after, .. } => update(&bucket, setting, before, after).await,
            Request::Delete { .. } => bucket.delete(setting).await,
        };
        match outcome {
            Ok(()) => Ok(Progress::Succeeded { identifier: Some(Identifier(name.to_owned())) }),
            // S3 itself has judged it, so a change of access a moment ago may be why.
            Err(error) if matches!(error.kind, ErrorKind::Rejected | ErrorKind::AccessDenied) => {
                Ok(Progress::Failed { identifier: None, error })
            }
            Err(error) => Err(error),
        }
    }
}

fn setting_of(ty: &ResourceType) -> Result<BucketSetting, CloudError> {
    BucketSetting::of(&ty.name).ok_or_else(|| rejected("InvalidRequest", format!("{} is no bucket setting", ty.name)))
}

async fn create(bucket: &Bucket<'_>, setting: BucketSetting, attributes: &Attributes) -> Result<(), CloudError> {
    if setting == BucketSetting::ObjectLock
        && !attributes.contains_key("rule")
        && bucket.get(setting).await?.is_some_and(|held| held.attributes.contains_key("rule"))
    {
        let message = "the bucket has a default retention, which this would take away. Write its `rule`, or import it";
        return Err(rejected("ObjectLockRuleExists", message));
    }
    put(bucket, setting, attributes, None).await
}

async fn update(
    bucket: &Bucket<'_>,
    setting: BucketSetting,
    before: &Attributes,
    after: &Attributes,
) -> Result<(), CloudError> {
    if let Some(part) = bucket.get(setting).await?.and_then(|held| held.beyond_schema) {
        let message = format!(
            "the bucket's setting has {part}, which this type cannot express and an update would take away. \
             Take that out in AWS, or manage the setting as `{}` of an `awscc.s3.Bucket`",
            setting.attributes_of_bucket().first().unwrap_or(&"an attribute")
        );
        return Err(rejected("UnsupportedSetting", message));
    }
    put(bucket, setting, after, Some(before)).await
}

/// A bucket and its settings take some seconds to reach all of S3. So a put may be refused for want of what is already
/// there, and a read may show what the put has replaced, which would pass for AWS's answer to it.
async fn put(
    bucket: &Bucket<'_>,
    setting: BucketSetting,
    attributes: &Attributes,
    before: Option<&Attributes>,
) -> Result<(), CloudError> {
    let spreading = || Backoff::new(Duration::from_millis(250), Duration::from_secs(4), 6);
    let is_early = |error: &CloudError| {
        matches!(error.code.as_str(), "NoSuchBucket" | "InvalidBucketState" | "AccessControlListNotSupported")
            || error.code == "InvalidRequest" && error.message.to_ascii_lowercase().contains("versioning")
    };
    spreading().retry(|| bucket.put(setting, Given(attributes)), is_early).await?;
    let mut pauses = spreading();
    // The engine's own read follows, and reports a failure.
    while let Ok(held) = bucket.get(setting).await {
        let is_shown = held.is_some_and(|held| Some(&held.attributes) != before && shows(&held.attributes, attributes));
        if is_shown || !pauses.wait().await {
            break;
        }
    }
    Ok(())
}

fn shows(read: &Attributes, sent: &Attributes) -> bool {
    sent.iter().all(|(name, sent)| read.get(name).map_or_else(|| is_left_out(sent), |read| shows_value(read, sent)))
}

fn shows_value(read: &Data, sent: &Data) -> bool {
    match (read, sent) {
        (Data::Map(read), Data::Map(sent)) => shows(read, sent),
        (Data::List(read), Data::List(sent)) => {
            read.len() == sent.len() && sent.iter().all(|sent| read.iter().any(|read| shows_value(read, sent)))
        }
        _ => read == sent,
    }
}

/// A read leaves such a value out.
fn is_left_out(value: &Data) -> bool {
    match value {
        Data::Map(fields) => fields.values().all(is_left_out),
        other => other.is_blank() || other.as_str() == Some("Disabled"),
    }
}
