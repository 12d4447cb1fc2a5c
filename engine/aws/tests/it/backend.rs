//! The S3 backend, on MiniStack behind a proxy that makes trouble.

use std::sync::Arc;

use carina_aws::AwsConnector;
use carina_core::backend::{Backend, BackendError, Condition, put_confirmed};
use carina_testkit::aws::{Bucket, MiniStack, Proxy, REGION, Rule, Trouble, respond};

use crate::world::{intercepting, new_sandbox};

const KEY: &str = "stacks/app/state.json";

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
        let backend = AwsConnector::at_endpoint(proxy.url()).bucket(&bucket.name, Some(region), true).await.unwrap();
        Store { backend, bucket, proxy }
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
async fn objects_are_json_and_encrypted_unless_that_is_off() {
    let store = Store::new().await;
    let plain = AwsConnector::at_endpoint(store.proxy.url()).bucket(&store.bucket.name, None, false).await.unwrap();
    store.backend.put("a", b"{}".into(), Condition::Absent).await.unwrap();
    plain.put("b", b"{}".into(), Condition::Absent).await.unwrap();
    let sent = store.proxy.take_requests();
    assert_eq!(sent[0].headers["content-type"], "application/json");
    assert_eq!(sent[0].headers["x-amz-server-side-encryption"], "AES256");
    assert!(!sent[1].headers.contains_key("x-amz-server-side-encryption"));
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
    let error = connector.bucket("far", Some(REGION), true).await.unwrap().get(KEY).await.unwrap_err();
    assert_eq!(error.to_string(), "the bucket far is in us-west-2; set the backend's `region` to that");
}
