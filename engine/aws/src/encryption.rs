//! Which encryption to ask for when writing to a bucket.
//!
//! A header overrides the bucket's default, so none is sent at first. A bucket's policy may demand
//! one all the same, and S3's refusal does not say which.

use aws_sdk_s3::Client;
use aws_sdk_s3::types::ServerSideEncryption;
use carina_lang::Encryption;
use parking_lot::{Mutex, MutexGuard};

/// The encryption headers of a write.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Headers {
    pub algorithm: Option<ServerSideEncryption>,
    pub kms_key: Option<String>,
}

impl Headers {
    fn of(algorithm: ServerSideEncryption) -> Headers {
        Headers { algorithm: Some(algorithm), kms_key: None }
    }
}

pub(crate) struct Negotiation {
    setting: Encryption,
    /// What the writes so far have shown that the next should send.
    learnt: Mutex<Option<Headers>>,
}

impl Negotiation {
    pub fn new(setting: Encryption) -> Negotiation {
        Negotiation { setting, learnt: Mutex::default() }
    }

    pub fn first_choice(&self) -> Headers {
        match &self.setting {
            Encryption::NotRequested => Headers::default(),
            Encryption::AsTheBucketDemands => self.learnt().clone().unwrap_or_default(),
            Encryption::KmsKey(key) => {
                Headers { algorithm: Some(ServerSideEncryption::AwsKms), kms_key: Some(key.clone()) }
            }
        }
    }

    /// What else to try, in order, when a write with `refused` was denied.
    pub async fn alternatives(&self, refused: &Headers, client: &Client, bucket: &str) -> Vec<Headers> {
        if self.setting != Encryption::AsTheBucketDemands {
            return Vec::new();
        }
        let usual = [ServerSideEncryption::Aes256, ServerSideEncryption::AwsKms].map(Headers::of);
        let mut alternatives = Vec::new();
        for headers in [Headers::default()].into_iter().chain(default_of(client, bucket).await).chain(usual) {
            if headers != *refused && !alternatives.contains(&headers) {
                alternatives.push(headers);
            }
        }
        alternatives
    }

    /// S3 encrypts every object, but another store may have to be asked.
    pub fn note_unencrypted_write(&self) {
        self.learnt().get_or_insert(Headers::of(ServerSideEncryption::Aes256));
    }

    pub fn note_accepted_alternative(&self, headers: Headers) {
        *self.learnt() = Some(headers);
    }

    fn learnt(&self) -> MutexGuard<'_, Option<Headers>> {
        self.learnt.lock()
    }
}

/// `None` too if the caller may not ask, since the usual headers may still do.
async fn default_of(client: &Client, bucket: &str) -> Option<Headers> {
    let answer = client.get_bucket_encryption().bucket(bucket).send().await.ok()?;
    let mut rules = answer.server_side_encryption_configuration?.rules.into_iter();
    let default = rules.find_map(|rule| rule.apply_server_side_encryption_by_default)?;
    Some(Headers { algorithm: Some(default.sse_algorithm), kms_key: default.kms_master_key_id })
}
