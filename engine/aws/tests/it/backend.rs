//! The S3 backend, on MiniStack behind a proxy that makes trouble.

use std::sync::Arc;

use carina_aws::AwsConnector;
use carina_core::backend::{Backend, BackendError, Condition, put_confirmed};
use carina_lang::Encryption;
use carina_testkit::aws::{Bucket, EncryptionPolicy, MiniStack, Proxy, REGION, Rule, Trouble, respond};

use crate::world::{intercepting, new_sandbox};

const KEY: &str = "stacks/app/state.json";
const KMS_KEY: &str = "arn:aws:kms:us-east-1:111122223333:key/states";

struct Store {
    backend: Arc<dyn Backend>,
    bucket: Bucket,
    proxy: Proxy,
}

impl Store {
    async fn new() -> Store {
        Store::over(MiniStack::from_environment().new_bucket(), REGION).await
    }

    async fn over(bucket: Bucket, region: &str) -> Store {
        let proxy = Proxy::start(MiniStack::from_environment().url());
        let backend = AwsConnector::at_endpoint(proxy.url())
            .bucket(&bucket.name, Some(region), Encryption::default())
            .await
            .unwrap();
        Store { backend, bucket, proxy }
    }

    async fn with(&self, encryption: Encryption) -> Arc<dyn Backend> {
        AwsConnector::at_endpoint(self.proxy.url()).bucket(&self.bucket.name, None, encryption).await.unwrap()
    }
}

#[track_caller]
fn assert_condition_failed<T: std::fmt::Debug>(result: Result<T, BackendError>) {
    assert!(matches!(result, Err(BackendError::ConditionFailed)), "{result:?}");
}

#[tokio::test]
async fn every_write_is_conditional() {
    let Store { backend, bucket, proxy: _proxy } = Store::new().await;
    assert!(backend.get(KEY).await.unwrap().is_none());
    let first = backend.put(KEY, b"1".into(), Condition::Absent).await.unwrap();
    assert_condition_failed(backend.put(KEY, b"x".into(), Condition::Absent).await);
    let second = backend.put(KEY, b"2".into(), Condition::Matches(first.clone())).await.unwrap();
    assert_condition_failed(backend.put(KEY, b"x".into(), Condition::Matches(first.clone())).await);
    assert_condition_failed(backend.delete(KEY, Some(&first)).await);
    let read = backend.get(KEY).await.unwrap().unwrap();
    assert_eq!((read.body, read.version), (b"2".to_vec(), second.clone()));

    backend.delete(KEY, Some(&second)).await.unwrap();
    assert_condition_failed(backend.put(KEY, b"x".into(), Condition::Matches(second)).await);
    backend.delete(KEY, None).await.unwrap();
    assert_eq!(bucket.get(KEY), None);
}

#[tokio::test]
async fn of_racing_writers_one_wins() {
    let store = Store::new().await;
    let writes = (0..32).map(|n| store.backend.put(KEY, n.to_string().into(), Condition::Absent));
    let results = futures::future::join_all(writes).await;
    let winners: Vec<String> = (0..32).filter(|&n| results[n].is_ok()).map(|n| n.to_string()).collect();
    assert_eq!(winners, [store.bucket.get(KEY).unwrap()]);
}

#[tokio::test]
async fn a_store_that_does_not_encrypt_by_itself_is_asked_to_unless_that_is_off() {
    let store = Store::new().await;
    let plain = store.with(Encryption::NotRequested).await;
    for (backend, key) in [(&store.backend, "a"), (&store.backend, "b"), (&plain, "c"), (&plain, "d")] {
        backend.put(key, b"{}".into(), Condition::Absent).await.unwrap();
    }
    assert_eq!(store.proxy.take_requests()[0].headers["content-type"], "application/json");
    assert_eq!(store.bucket.encryption_of("b").as_deref(), Some("AES256"));
    assert_eq!(store.bucket.encryption_of("d"), None);
}

#[tokio::test]
async fn a_write_gets_the_encryption_that_the_bucket_has_or_demands() {
    for (default, policy, expected) in [
        (Some(KMS_KEY), None, KMS_KEY),
        (Some(KMS_KEY), Some(EncryptionPolicy::AlgorithmIfAny("aws:kms")), KMS_KEY),
        (Some(KMS_KEY), Some(EncryptionPolicy::Algorithm("aws:kms")), KMS_KEY),
        (Some(KMS_KEY), Some(EncryptionPolicy::KmsKey(KMS_KEY)), KMS_KEY),
        (Some(KMS_KEY), Some(EncryptionPolicy::Algorithm("AES256")), "AES256"),
        (None, Some(EncryptionPolicy::Algorithm("AES256")), "AES256"),
    ] {
        let store = Store::new().await;
        default.inspect(|key| store.bucket.encrypt_by_default_with(key));
        store.proxy.set_rules(policy.map(|policy| Rule::on("PUT", "", Trouble::Demand(policy))));
        let first = store.backend.put(KEY, b"1".into(), Condition::Absent).await.unwrap();
        assert_eq!(store.bucket.encryption_of(KEY).as_deref(), Some(expected), "{policy:?}");

        store.proxy.take_requests();
        store.backend.put(KEY, b"2".into(), Condition::Matches(first)).await.unwrap();
        assert_eq!(store.proxy.take_requests().len(), 1, "{policy:?}");
        assert_eq!(store.bucket.encryption_of(KEY).as_deref(), Some(expected), "{policy:?}");
        let another_run = store.with(Encryption::default()).await;
        assert_condition_failed(another_run.put(KEY, b"x".into(), Condition::Absent).await);
    }
}

#[tokio::test]
async fn kms_is_asked_for_even_if_the_buckets_default_cannot_be_read() {
    let (sandbox, _folder) = new_sandbox();
    let connector = intercepting(&sandbox, |request| {
        let mut answer = respond(403, "<Error><Code>AccessDenied</Code></Error>");
        if request.headers().get("x-amz-server-side-encryption").is_some_and(|named| named == "aws:kms") {
            answer = respond(200, "");
            answer.headers_mut().insert("etag", "stored".parse().unwrap());
        }
        Some(answer)
    });
    let backend = connector.bucket("strict", Some(REGION), Encryption::default()).await.unwrap();
    assert_eq!(backend.put(KEY, b"1".into(), Condition::Absent).await.unwrap().0, "stored");
}

#[tokio::test]
async fn a_key_that_only_the_policy_knows_must_be_named() {
    let store = Store::new().await;
    store.proxy.set_rules([Rule::on("PUT", "", Trouble::Demand(EncryptionPolicy::KmsKey(KMS_KEY)))]);
    let error = store.backend.put(KEY, b"1".into(), Condition::Absent).await.unwrap_err().to_string();
    assert!(error.contains("name it in `kms_key_id`"), "{error}");

    let named = store.with(Encryption::KmsKey(KMS_KEY.to_owned())).await;
    named.put(KEY, b"1".into(), Condition::Absent).await.unwrap();
    assert_eq!(store.bucket.encryption_of(KEY).as_deref(), Some(KMS_KEY));
}

#[tokio::test]
async fn a_key_that_the_caller_may_not_use_is_not_got_round() {
    let store = Store::new().await;
    store.bucket.encrypt_by_default_with(KMS_KEY);
    store.proxy.set_rules([Rule::on("PUT", "", Trouble::DenyKey).times(1)]);
    let error = store.backend.put(KEY, b"1".into(), Condition::Absent).await.unwrap_err().to_string();
    assert!(error.contains("takes kms:GenerateDataKey and kms:Decrypt"), "{error}");
    assert_eq!(store.bucket.get(KEY), None);
}

#[tokio::test]
async fn keys_keep_their_spelling_and_are_listed_by_prefix() {
    let store = Store::new().await;
    let keys = ["a/50% + more?.json", "a/b&c.json", "a/é 日本.json", "b.json"];
    for key in keys {
        store.backend.put(key, key.into(), Condition::Absent).await.unwrap();
        assert_eq!(store.bucket.get(key).as_deref(), Some(key));
    }
    assert_eq!(store.backend.list("a/").await.unwrap(), keys[..3]);
}

#[tokio::test]
async fn a_write_whose_answer_was_lost_is_not_repeated() {
    let store = Store::new().await;
    store.proxy.set_rules([Rule::on("PUT", KEY, Trouble::LoseResponse).times(1)]);
    let version = put_confirmed(&*store.backend, KEY, b"mine", &Condition::Absent).await.unwrap();
    let methods: Vec<String> = store.proxy.take_requests().iter().map(|sent| sent.method.to_string()).collect();
    assert_eq!(methods, ["PUT", "GET"]);
    assert_eq!(store.backend.get(KEY).await.unwrap().unwrap().version, version);
}

#[tokio::test]
async fn a_conflict_or_a_busy_store_is_tried_again() {
    for (status, code) in [(409, "ConditionalRequestConflict"), (503, "SlowDown"), (500, "InternalError")] {
        let store = Store::new().await;
        store.proxy.set_rules([Rule::on("PUT", KEY, Trouble::Refuse(status, code)).times(2)]);
        let once = store.backend.put(KEY, b"mine".into(), Condition::Absent).await;
        assert!(matches!(once, Err(BackendError::Transient(_))), "{once:?}");
        put_confirmed(&*store.backend, KEY, b"mine", &Condition::Absent).await.unwrap();
        assert_eq!(store.bucket.get(KEY).unwrap(), "mine");
    }
}

#[tokio::test]
async fn nothing_but_no_such_key_reads_as_no_state() {
    let store = Store::new().await;
    for (trouble, expected) in [
        (Trouble::Refuse(403, "AccessDenied"), "if the caller lacks s3:ListBucket"),
        (Trouble::Refuse(403, "InvalidAccessKeyId"), "access was denied"),
        (Trouble::Refuse(404, "NotFound"), "NotFound"),
        (Trouble::Refuse(404, "NoSuchBucket"), "does not exist"),
        (Trouble::LoseResponse, "NoAnswer"),
    ] {
        store.proxy.set_rules([Rule::on("GET", KEY, trouble)]);
        let error = store.backend.get(KEY).await.unwrap_err().to_string();
        assert!(error.contains(expected) && error.contains(&store.bucket.name), "{error}");
    }
}

#[tokio::test]
async fn a_missing_bucket_is_made_private_versioned_and_encrypted() {
    for region in ["us-east-1", "eu-west-1"] {
        let store = Store::over(MiniStack::from_environment().in_region(region).missing_bucket(), region).await;
        assert!(matches!(store.backend.get(KEY).await, Err(BackendError::NoBucket(_))));
        assert!(!store.bucket.exists());
        store.proxy.take_requests();
        store.backend.create().await.unwrap();
        let asked = String::from_utf8(store.proxy.take_requests().remove(0).body).unwrap();
        assert_eq!(asked.contains(region), region != "us-east-1", "{asked}");
        assert_eq!(store.bucket.setting("publicAccessBlock").matches(">true<").count(), 4);
        assert!(store.bucket.setting("versioning").contains("<Status>Enabled</Status>"));
        assert!(store.bucket.setting("encryption").contains("<SSEAlgorithm>AES256</SSEAlgorithm>"));
        store.backend.create().await.expect("another run may have made it first");
    }
}

#[tokio::test]
async fn a_bucket_that_is_anothers_or_half_made_is_reported() {
    for (skip, trouble, expected) in [
        (0, Trouble::Refuse(409, "BucketAlreadyExists"), "belongs to another account"),
        (2, Trouble::Refuse(403, "AccessDenied"), "was created, but could not be made private, versioned"),
    ] {
        let store = Store::over(MiniStack::from_environment().missing_bucket(), REGION).await;
        store.proxy.set_rules([Rule::on("PUT", "", trouble).after(skip)]);
        let error = store.backend.create().await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn a_bucket_in_another_region_names_that_region() {
    let (sandbox, _folder) = new_sandbox();
    let connector = intercepting(&sandbox, |_| {
        let mut moved = respond(301, "<Error><Code>PermanentRedirect</Code></Error>");
        moved.headers_mut().insert("x-amz-bucket-region", "us-west-2".parse().unwrap());
        Some(moved)
    });
    let error = connector.bucket("far", Some(REGION), Encryption::default()).await.unwrap().get(KEY).await.unwrap_err();
    assert_eq!(error.to_string(), "the bucket far is in us-west-2; set the backend's `region` to that");
}
