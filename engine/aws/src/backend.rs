//! A bucket as a backend.

use std::error::Error;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_s3::Client;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::operation::put_object::PutObjectError;
use aws_sdk_s3::primitives::ByteStream;
use aws_sdk_s3::types::{
    BucketVersioningStatus, CreateBucketConfiguration, PublicAccessBlockConfiguration, ServerSideEncryption,
    ServerSideEncryptionByDefault, ServerSideEncryptionConfiguration, ServerSideEncryptionRule,
    VersioningConfiguration,
};
use carina_core::backend::{Backend, BackendError, Condition, Object, Page, Version};
use carina_core::provider::ErrorKind;
use carina_lang::Encryption;

use crate::buckets;
use crate::connector::without_retries;
use crate::encryption::{Headers, Negotiation};
use crate::errors::{from_sdk, from_transport};

/// The SDK's own timeout ends when the headers arrive.
const BODY_TIMEOUT: Duration = Duration::from_secs(120);
/// From the start of a request to its answer's headers. S3 takes a fraction of a second, and a lock's renewal has to
/// get past a dead connection before the lock expires.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// A larger body may take longer than that to send, so it gets the time that any other call to AWS has.
const LARGEST_QUICK_WRITE: usize = 128 << 10;

pub(crate) struct S3Backend {
    /// A conditional write that the SDK repeated would be refused because of its own first attempt.
    client: Client,
    config: SdkConfig,
    bucket: String,
    encryption: Negotiation,
}

impl S3Backend {
    pub fn new(config: &SdkConfig, bucket: &str, encryption: Encryption) -> S3Backend {
        let timeouts = config.timeout_config().map_or_else(TimeoutConfig::builder, TimeoutConfig::to_builder);
        let impatient = config.to_builder().timeout_config(timeouts.read_timeout(ANSWER_TIMEOUT).build()).build();
        S3Backend {
            client: buckets::client(&without_retries(&impatient)),
            config: config.clone(),
            bucket: bucket.to_owned(),
            encryption: Negotiation::new(encryption),
        }
    }

    fn failure<E: ProvideErrorMetadata + Error + 'static>(&self, key: &str, error: SdkError<E>) -> BackendError {
        if is_timeout(&error) {
            let silence = format!("s3://{}/{key}: S3 did not answer in time", self.bucket);
            // Its caller tries again for over a minute.
            tracing::warn!("{silence}");
            return BackendError::Transient(format!("{silence}. Check the network, and any proxy or endpoint setting"));
        }
        let response = error.raw_response();
        let status = response.map(|response| response.status().as_u16());
        let home = response.and_then(|response| response.headers().get("x-amz-bucket-region")).map(str::to_owned);
        let error = from_sdk(error);
        let described = format!("s3://{}/{key}: {error}", self.bucket);
        match (status, error.kind) {
            _ if error.code == "NoSuchBucket" => BackendError::NoBucket(self.bucket.clone()),
            (Some(412), _) => BackendError::ConditionFailed,
            (Some(409), _) | (_, ErrorKind::Transient | ErrorKind::Throttled) => BackendError::Transient(described),
            (_, ErrorKind::AccessDenied) => BackendError::Denied(described),
            _ => match home.filter(|home| self.config.region().is_some_and(|region| region.as_ref() != home)) {
                Some(home) => BackendError::Failed(format!(
                    "the bucket {} is in {home}; set the backend's `region` to that",
                    self.bucket
                )),
                None => BackendError::Failed(described),
            },
        }
    }

    /// A denied write has changed nothing, so it can be sent again with other encryption. Gives the ETag.
    async fn put_as_demanded(
        &self,
        key: &str,
        body: &[u8],
        condition: &Condition,
    ) -> Result<Option<String>, SdkError<PutObjectError>> {
        let first = self.encryption.first_choice();
        let denial = match self.put_with(key, body, condition, &first).await {
            Err(error) if may_want_other_encryption(&error) => error,
            answer => return answer,
        };
        for headers in self.encryption.alternatives(&first, &self.client, &self.bucket).await {
            match self.put_with(key, body, condition, &headers).await {
                Err(error) if may_want_other_encryption(&error) || is_unsupported(&error) => {}
                answer => return answer.inspect(|_| self.encryption.note_accepted_alternative(headers)),
            }
        }
        Err(denial)
    }

    async fn put_with(
        &self,
        key: &str,
        body: &[u8],
        condition: &Condition,
        headers: &Headers,
    ) -> Result<Option<String>, SdkError<PutObjectError>> {
        let patient = (body.len() > LARGEST_QUICK_WRITE).then(|| buckets::client(&without_retries(&self.config)));
        let client = patient.as_ref().unwrap_or(&self.client);
        let request = client.put_object().bucket(&self.bucket).key(key).content_type("application/json");
        let request = request
            .body(ByteStream::from(body.to_vec()))
            .set_server_side_encryption(headers.algorithm.clone())
            .set_ssekms_key_id(headers.kms_key.clone());
        let request = match condition {
            Condition::Absent => request.if_none_match("*"),
            Condition::Matches(version) => request.if_match(&version.0),
        };
        let answer = request.send().await?;
        if answer.server_side_encryption.is_none() {
            self.encryption.note_unencrypted_write();
        }
        Ok(answer.e_tag)
    }

    async fn protect(&self, client: &Client) -> Result<(), BackendError> {
        let bucket = &self.bucket;
        let private = PublicAccessBlockConfiguration::builder().block_public_acls(true).ignore_public_acls(true);
        let private = private.block_public_policy(true).restrict_public_buckets(true).build();
        let request = client.put_public_access_block().bucket(bucket).public_access_block_configuration(private);
        request.send().await.map_err(|error| self.failure("", error))?;

        let versioned = VersioningConfiguration::builder().status(BucketVersioningStatus::Enabled).build();
        let request = client.put_bucket_versioning().bucket(bucket).versioning_configuration(versioned);
        request.send().await.map_err(|error| self.failure("", error))?;

        let by_default =
            ServerSideEncryptionByDefault::builder().sse_algorithm(ServerSideEncryption::Aes256).build().ok();
        let rule = ServerSideEncryptionRule::builder().set_apply_server_side_encryption_by_default(by_default).build();
        let encrypted = ServerSideEncryptionConfiguration::builder().rules(rule).build().ok();
        let request = client.put_bucket_encryption().bucket(bucket).set_server_side_encryption_configuration(encrypted);
        request.send().await.map(drop).map_err(|error| self.failure("", error))
    }

    fn version(&self, key: &str, etag: Option<String>) -> Result<Version, BackendError> {
        let missing = || {
            BackendError::Failed(format!(
                "s3://{}/{key}: the store gave no ETag, so writes cannot be conditional",
                self.bucket
            ))
        };
        etag.map(Version).ok_or_else(missing)
    }
}

fn is_timeout<E>(error: &SdkError<E>) -> bool {
    match error {
        SdkError::DispatchFailure(failure) => failure.is_timeout(),
        other => matches!(other, SdkError::TimeoutError(_)),
    }
}

/// Only S3's own word for it counts: a bare 404 may come from a proxy or a wrong endpoint.
fn is_missing_key<E: ProvideErrorMetadata>(error: &SdkError<E>) -> bool {
    error.code() == Some("NoSuchKey")
}

/// If KMS refuses the caller, another header might get through, but not under the key that the bucket's owner chose.
fn may_want_other_encryption(error: &SdkError<PutObjectError>) -> bool {
    error.code() == Some("AccessDenied") && !is_about_the_key(error)
}

/// Not every store has KMS.
fn is_unsupported(error: &SdkError<PutObjectError>) -> bool {
    matches!(error.code(), Some("InvalidArgument" | "NotImplemented"))
}

fn is_about_the_key<E: ProvideErrorMetadata>(error: &SdkError<E>) -> bool {
    error.message().is_some_and(|message| message.contains("kms:"))
}

#[async_trait]
impl Backend for S3Backend {
    async fn get(&self, key: &str) -> Result<Option<Object>, BackendError> {
        let object = match self.client.get_object().bucket(&self.bucket).key(key).send().await {
            Err(error) if is_missing_key(&error) => return Ok(None),
            Err(error) if error.code() == Some("AccessDenied") && !is_about_the_key(&error) => {
                let hint = "S3 also answers so for an object that does not exist, if the caller lacks s3:ListBucket";
                return Err(BackendError::Denied(format!("s3://{}/{key}: {}. {hint}", self.bucket, from_sdk(error))));
            }
            answer => answer.map_err(|error| self.failure(key, error))?,
        };
        let broken = |cause: &(dyn Error + 'static)| {
            BackendError::Transient(format!("s3://{}/{key}: {}", self.bucket, from_transport(cause)))
        };
        let body = tokio::time::timeout(BODY_TIMEOUT, object.body.collect()).await.map_err(|error| broken(&error))?;
        Ok(Some(Object {
            body: body.map_err(|error| broken(&error))?.to_vec(),
            version: self.version(key, object.e_tag)?,
        }))
    }

    async fn put(&self, key: &str, body: Vec<u8>, condition: Condition) -> Result<Version, BackendError> {
        match self.put_as_demanded(key, &body, &condition).await {
            Ok(etag) => self.version(key, etag),
            Err(error) if is_missing_key(&error) => Err(BackendError::ConditionFailed),
            Err(error) if error.code() == Some("AccessDenied") => {
                let hint = match is_about_the_key(&error) {
                    true => "Writing to this bucket takes kms:GenerateDataKey and kms:Decrypt on its key",
                    false => "If the bucket's policy demands one KMS key, name it in `kms_key_id`",
                };
                Err(BackendError::Denied(format!("s3://{}/{key}: {}. {hint}", self.bucket, from_sdk(error))))
            }
            Err(error) => Err(self.failure(key, error)),
        }
    }

    async fn delete(&self, key: &str, version: Option<&Version>) -> Result<(), BackendError> {
        let request = self
            .client
            .delete_object()
            .bucket(&self.bucket)
            .key(key)
            .set_if_match(version.map(|version| version.0.clone()));
        match request.send().await {
            Err(error) if is_missing_key(&error) => version.map_or(Ok(()), |_| Err(BackendError::ConditionFailed)),
            answer => answer.map(drop).map_err(|error| self.failure(key, error)),
        }
    }

    async fn list(&self, prefix: &str) -> Result<Vec<String>, BackendError> {
        let mut pages = self.client.list_objects_v2().bucket(&self.bucket).prefix(prefix).into_paginator().send();
        let mut keys = Vec::new();
        while let Some(page) = pages.try_next().await.map_err(|error| self.failure(prefix, error))? {
            keys.extend(page.contents.into_iter().flatten().filter_map(|object| object.key));
        }
        keys.sort();
        Ok(keys)
    }

    async fn list_page(&self, prefix: &str, after: &str) -> Result<Page, BackendError> {
        let after = Some(after.to_owned()).filter(|after| !after.is_empty());
        let request = self.client.list_objects_v2().bucket(&self.bucket).prefix(prefix).set_start_after(after);
        let page = request.send().await.map_err(|error| self.failure(prefix, error))?;
        let listed = page.contents.into_iter().flatten().filter_map(|object| Some((object.key?, object.e_tag)));
        let objects = listed.map(|(key, tag)| self.version(&key, tag).map(|version| (key, version)));
        Ok(Page { objects: objects.collect::<Result<_, _>>()?, is_last: page.is_truncated == Some(false) })
    }

    async fn create(&self) -> Result<(), BackendError> {
        // Each of these calls can safely be repeated.
        let (client, bucket) = (buckets::client(&self.config), &self.bucket);
        // The original region is named by naming none.
        let region = self.config.region().map(AsRef::as_ref).filter(|region| *region != "us-east-1");
        let location =
            region.map(|region: &str| CreateBucketConfiguration::builder().location_constraint(region.into()).build());
        match client.create_bucket().bucket(bucket).set_create_bucket_configuration(location).send().await {
            Err(error) if error.code() == Some("BucketAlreadyExists") => {
                return Err(BackendError::Failed(format!(
                    "the bucket name {bucket} belongs to another account; choose another"
                )));
            }
            Err(error) if error.code() != Some("BucketAlreadyOwnedByYou") => return Err(self.failure("", error)),
            _ => {}
        }
        // The next apply finds a bucket, and does not come here again.
        self.protect(&client).await.map_err(|error| {
            BackendError::Failed(format!(
                "the bucket {bucket} was created, but could not be made private, versioned and encrypted. \
                 Do that yourself, or delete it and apply again: {error}"
            ))
        })
    }
}
