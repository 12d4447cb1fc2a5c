//! An object in a bucket, by S3's own calls.
//!
//! S3 knows nothing of the files that a zip was made from, and has no client tokens. So each upload puts the digest and
//! the token in the object's metadata, which any other writer's upload replaces.

use std::time::Duration;

use async_trait::async_trait;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_s3::Client;
use aws_sdk_s3::operation::head_object::HeadObjectOutput;
use carina_core::provider::{Body, ClientToken, CloudError, ErrorKind, Identifier, Progress, RepeatedCreate, Request};
use carina_core::retry::retry_cloud_call;
use carina_lang::limits::VALUE_BYTES;
use carina_schema::object::{
    self, ARCHIVE, BUCKET, CACHE_CONTROL, CONTENT_TYPE, DIGEST, ETAG, KEY, MANIFEST, SOURCE, VERSION_ID,
};
use carina_schema::{Attributes, Data, ResourceType};
use sha2::{Digest, Sha256};

use super::Implementation;
use crate::buckets;
use crate::connector::without_retries;
use crate::errors::{classify_response, from_sdk, from_transport, rejected};
use crate::session::Session;

const DIGEST_METADATA: &str = "carina-digest";
const TOKEN_METADATA: &str = "carina-token";
/// In place of the digest, by which a secret could be guessed.
const SECRET: &str = "secret";
/// The digest of bytes that somebody else has written.
const FOREIGN: &str = "unknown";
/// S3's name for the one version of an object in a bucket without versioning. It takes it wherever it takes an ID.
const ONLY_VERSION: &str = "null";
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(15 * 60);

pub(super) struct Object;

#[async_trait]
impl Implementation for Object {
    /// A second put finds the first one's token.
    fn repeated_create(&self) -> RepeatedCreate {
        RepeatedCreate::Harmless
    }

    async fn read(
        &self,
        session: &Session,
        _: &ResourceType,
        identifier: &Identifier,
        known: &Attributes,
    ) -> Result<Option<Attributes>, CloudError> {
        let place = Place::of(session, &identifier.0).await?;
        let Some(head) = place.head().await? else { return Ok(None) };
        let etag = head.e_tag().map(|etag| etag.trim_matches('"'));
        // A writer may have copied our metadata.
        let was_rewritten = text(known, ETAG).is_some_and(|recorded| Some(recorded) != etag);
        // Only then does the engine know to hide the digest. An import knows nothing yet.
        let expects_secret = known.contains_key(DIGEST) && !known.contains_key(ETAG) && !known.contains_key(MANIFEST);
        // An ETag is often the MD5 of the content, so it is given only for content that is known to be no secret.
        let (digest, etag) = match metadata(&head, DIGEST_METADATA) {
            Some(SECRET) if expects_secret => (place.digest_of_content(&head).await?, None),
            Some(SECRET) | None => (FOREIGN.to_owned(), None),
            Some(_) if was_rewritten => (FOREIGN.to_owned(), text(known, ETAG)),
            Some(digest) => (digest.to_owned(), etag),
        };
        let read = [
            (BUCKET, Some(place.bucket)),
            (KEY, Some(place.key)),
            (DIGEST, Some(digest.as_str())),
            (ETAG, etag),
            (VERSION_ID, head.version_id().or(Some(ONLY_VERSION))),
            (CONTENT_TYPE, head.content_type()),
            (CACHE_CONTROL, head.cache_control()),
        ];
        // Only the digest says whether the object is as it should be. These say where it came from.
        let origin = [SOURCE, ARCHIVE, MANIFEST].map(|name| (name, text(known, name)));
        let all = read.into_iter().chain(origin);
        Ok(Some(all.filter_map(|(name, value)| Some((name.to_owned(), Data::from(value?)))).collect()))
    }

    async fn submit(
        &self,
        session: &Session,
        ty: &ResourceType,
        request: &Request,
        token: &ClientToken,
    ) -> Result<Progress, CloudError> {
        let identifier = identifier_of(ty, request)?;
        let place = Place::of(session, &identifier.0).await?;
        match request {
            Request::Delete { .. } => place.delete_every_version().await?,
            // An earlier run's create, whose files have changed since. It can be found, and not sent again.
            Request::Create { .. } if place.was_put_with(token).await? => {}
            _ => return Err(rejected("NotUploaded", "it was not uploaded, and the files no longer have those bytes")),
        }
        Ok(Progress::Succeeded { identifier: Some(identifier) })
    }

    async fn upload(
        &self,
        session: &Session,
        ty: &ResourceType,
        request: &Request,
        body: &Body,
        token: &ClientToken,
    ) -> Result<Progress, CloudError> {
        let identifier = identifier_of(ty, request)?;
        let place = Place::of(session, &identifier.0).await?;
        let is_new = matches!(request, Request::Create { .. });
        match place.put(request.attributes(), body, token, is_new).await {
            Err(error) if error.code == "PreconditionFailed" => {
                if !place.was_put_with(token).await? {
                    let message = format!("{place} exists already, and is left as it is");
                    let error = CloudError::new(ErrorKind::AlreadyExists, "AlreadyExists", message);
                    return Ok(Progress::Failed { identifier: Some(identifier), error });
                }
            }
            // Another conditional write of the key was under way.
            Err(error) if error.code == "ConditionalRequestConflict" => {
                return Err(CloudError { kind: ErrorKind::Transient, ..error });
            }
            put => put?,
        }
        Ok(Progress::Succeeded { identifier: Some(identifier) })
    }
}

fn identifier_of(ty: &ResourceType, request: &Request) -> Result<Identifier, CloudError> {
    match request {
        Request::Create { attributes } => ty
            .identifier_of(attributes)
            .map(Identifier)
            .ok_or_else(|| rejected("InvalidRequest", "an object needs a bucket and a key")),
        Request::Update { identifier, .. } | Request::Delete { identifier, .. } => Ok(identifier.clone()),
    }
}

fn text<'a>(attributes: &'a Attributes, name: &str) -> Option<&'a str> {
    attributes.get(name)?.as_str()
}

fn metadata<'a>(head: &'a HeadObjectOutput, name: &str) -> Option<&'a str> {
    head.metadata()?.get(name).map(String::as_str)
}

/// One key. A bucket's name can pass to another account, so every call names the owner.
struct Place<'a> {
    client: Client,
    owner: &'a str,
    bucket: &'a str,
    key: &'a str,
}

impl<'a> Place<'a> {
    async fn of(session: &'a Session, identifier: &'a str) -> Result<Place<'a>, CloudError> {
        let (bucket, key) = object::split_identifier(identifier).ok_or_else(|| {
            rejected("UnknownIdentifier", format!("`{identifier}` is neither `BUCKET|KEY` nor `s3://BUCKET/KEY`"))
        })?;
        let client = buckets::client(&without_retries(&session.config));
        Ok(Place { client, owner: &session.caller().await?.account, bucket, key })
    }

    /// The answer to a `HEAD` has no body, so its status is all that there is to explain.
    async fn head(&self) -> Result<Option<HeadObjectOutput>, CloudError> {
        let request = self.client.head_object().bucket(self.bucket).key(self.key).expected_bucket_owner(self.owner);
        let error = match request.send().await {
            Ok(head) => return Ok(Some(head)),
            Err(error) => error,
        };
        let (status, message) = match error.raw_response().map(|response| response.status().as_u16()) {
            Some(404) => return Ok(None),
            Some(301) => (301, format!("{} is in another region: give the object a provider for that", self.bucket)),
            Some(403) => (
                403,
                format!(
                    "cannot read {self}. That needs s3:GetObject and s3:ListBucket, on a bucket of account {}",
                    self.owner
                ),
            ),
            _ => return Err(from_sdk(error)),
        };
        // The message holds the user's key, which must not steer a retry.
        Err(CloudError { message, ..classify_response(status, None, None) })
    }

    async fn was_put_with(&self, token: &ClientToken) -> Result<bool, CloudError> {
        // A read that fails leaves it open whether the put arrived, so it must not pass for a refusal of the put.
        let head = self.head().await.map_err(|error| CloudError { kind: ErrorKind::Transient, ..error })?;
        Ok(head.is_some_and(|head| metadata(&head, TOKEN_METADATA) == Some(&token.0)))
    }

    /// The engine keeps it as secret as the content.
    async fn digest_of_content(&self, head: &HeadObjectOutput) -> Result<String, CloudError> {
        let is_text_sized = |length: Option<i64>| length.is_some_and(|length| length <= VALUE_BYTES as i64);
        if !is_text_sized(head.content_length()) {
            return Ok(FOREIGN.to_owned());
        }
        let request = self.client.get_object().bucket(self.bucket).key(self.key).expected_bucket_owner(self.owner);
        let answer = request.send().await.map_err(from_sdk)?;
        if !is_text_sized(answer.content_length()) {
            return Ok(FOREIGN.to_owned());
        }
        let bytes = answer.body.collect().await.map_err(|error| from_transport(&error))?.into_bytes();
        Ok(hex::encode(Sha256::new_with_prefix(object::BEFORE_SECRET).chain_update(bytes).finalize()))
    }

    async fn put(&self, wanted: &Attributes, body: &Body, token: &ClientToken, is_new: bool) -> Result<(), CloudError> {
        let digest = text(wanted, DIGEST).filter(|_| !body.is_secret).unwrap_or(SECRET);
        let request = self
            .client
            .put_object()
            .bucket(self.bucket)
            .key(self.key)
            .expected_bucket_owner(self.owner)
            .set_if_none_match(is_new.then(|| "*".to_owned()))
            .set_content_type(text(wanted, CONTENT_TYPE).map(str::to_owned))
            .set_cache_control(text(wanted, CACHE_CONTROL).map(str::to_owned))
            .metadata(DIGEST_METADATA, digest)
            .metadata(TOKEN_METADATA, &token.0)
            .body(body.bytes.clone().into());
        let timeouts =
            self.client.config().timeout_config().map_or_else(TimeoutConfig::builder, TimeoutConfig::to_builder);
        let patient =
            aws_sdk_s3::Config::builder().timeout_config(timeouts.operation_attempt_timeout(UPLOAD_TIMEOUT).build());
        request.customize().config_override(patient).send().await.map(drop).map_err(from_sdk)
    }

    /// A delete marker, or an older version, would keep the bucket from being deleted.
    async fn delete_every_version(&self) -> Result<(), CloudError> {
        let mut previous = Vec::new();
        loop {
            let versions = self.versions().await?;
            if versions.is_empty() {
                return Ok(());
            }
            if versions == previous {
                return Err(rejected("NotDeleted", format!("{self} is still there after being deleted")));
            }
            // Oldest first, so that a delete which stops halfway does not bring old content back.
            for version in versions.iter().rev() {
                let request = self.client.delete_object().bucket(self.bucket).key(self.key).version_id(version);
                let request = request.expected_bucket_owner(self.owner);
                retry_cloud_call(|| async { request.clone().send().await.map_err(from_sdk) }).await?;
            }
            previous = versions;
        }
    }

    /// Its delete markers, and then its versions from the newest to the oldest.
    async fn versions(&self) -> Result<Vec<String>, CloudError> {
        let list = self.client.list_object_versions().bucket(self.bucket).prefix(self.key);
        let mut list = list.expected_bucket_owner(self.owner);
        let (mut markers, mut versions) = (Vec::new(), Vec::new());
        loop {
            let page = match retry_cloud_call(|| async { list.clone().send().await.map_err(from_sdk) }).await {
                Err(error) if error.code == "NoSuchBucket" => return Ok(Vec::new()),
                page => page?,
            };
            // The prefix also matches longer keys, which come after this one.
            let own = |key: Option<&str>, version: Option<&str>| {
                (key == Some(self.key)).then(|| version.unwrap_or(ONLY_VERSION).to_owned())
            };
            markers.extend(page.delete_markers().iter().filter_map(|it| own(it.key(), it.version_id())));
            versions.extend(page.versions().iter().filter_map(|it| own(it.key(), it.version_id())));
            let has_more = page.is_truncated() == Some(true) && page.next_key_marker() == Some(self.key);
            if !has_more || page.next_version_id_marker == *list.get_version_id_marker() {
                return Ok([markers, versions].concat());
            }
            list = list.key_marker(self.key).set_version_id_marker(page.next_version_id_marker);
        }
    }
}

impl std::fmt::Display for Place<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "s3://{}/{}", self.bucket, self.key)
    }
}
