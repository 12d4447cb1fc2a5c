//! Every direct call of the bucket settings, the certificate and the queue's policy, against MiniStack and the sandbox.

use carina_aws::{AwsConnector, Transport};
use carina_core::provider::{Connector, ErrorKind, Identifier};
use carina_testkit::aws::{self, MiniStack, unique_name};
use serde_json::{Value as Json, json};

use crate::world::{Client, REGION, World, attributes, ty};

const CERTIFICATE: &str = "aws.acm.Certificate";

/// Each setting with all its attributes, in an order that S3 allows.
fn settings(bucket: &str, other: &str) -> Vec<(String, Json)> {
    let tags = json!([{"key": "a&b", "value": "<é>"}, {"key": "c", "value": "d"}]);
    let settings = json!([
        ["OwnershipControls", {"object_ownership": "ObjectWriter"}],
        ["PublicAccessBlock", {
            "block_public_acls": false, "block_public_policy": true, "ignore_public_acls": false, "restrict_public_buckets": true,
        }],
        ["Acl", {"acl": "public-read"}],
        ["Versioning", {"status": "Enabled"}],
        ["CorsConfiguration", {"cors_rules": [{
            "id": "r", "allowed_methods": ["GET", "PUT"], "allowed_origins": ["https://a.example"],
            "allowed_headers": ["*"], "expose_headers": ["ETag"], "max_age_seconds": 60,
        }]}],
        ["LifecycleConfiguration", {"rules": [
            {"id": "all", "status": "Enabled", "expiration": {"days": 90},
             "transitions": [{"days": 30, "storage_class": "GLACIER"}],
             "noncurrent_version_expiration": {"noncurrent_days": 40, "newer_noncurrent_versions": 2},
             "noncurrent_version_transitions": [{"noncurrent_days": 30, "storage_class": "STANDARD_IA"}],
             "abort_incomplete_multipart_upload": {"days_after_initiation": 7}},
            {"id": "some", "status": "Disabled", "expiration": {"date": "2031-01-01T00:00:00Z"},
             "filter": {"and": {"prefix": "a/", "tags": tags, "object_size_greater_than": 5}}},
        ]}],
        ["Logging", {"target_bucket": other, "target_prefix": "logs/",
                     "target_object_key_format": {"partitioned_prefix": {"partition_date_source": "EventTime"}}}],
        ["NotificationConfiguration", {"event_bridge_configuration": {}}],
        ["ReplicationConfiguration", {"role": "arn:aws:iam::000000000000:role/r", "rules": [{
            "id": "r", "status": "Enabled", "priority": 2, "filter": {"prefix": "a/"},
            "delete_marker_replication": {"status": "Enabled"},
            "destination": {"bucket": format!("arn:aws:s3:::{other}"), "storage_class": "STANDARD_IA"},
        }]}],
        ["ServerSideEncryptionConfiguration", {"rules": [{
            "apply_server_side_encryption_by_default": {"sse_algorithm": "aws:kms", "kms_master_key_id": "alias/k"},
            "bucket_key_enabled": true,
        }]}],
        ["WebsiteConfiguration", {"index_document": {"suffix": "index.html"}, "error_document": {"key": "e.html"}}],
    ]);
    let named = |pair: &Json| {
        let mut given = pair[1].clone();
        given["bucket"] = json!(bucket);
        (format!("aws.s3.Bucket{}", pair[0].as_str().unwrap()), given)
    };
    settings.as_array().unwrap().iter().map(named).collect()
}

/// `other` has versioning on.
async fn each_setting_reads_back_and_is_deleted(aws: &Client, bucket: &str, other: &str) {
    let (settings, mut wrong) = (settings(bucket, other), Vec::new());
    for (name, given) in &settings {
        assert_eq!(aws.create(name, given.clone()).await.unwrap(), bucket);
        let read = aws.read(name, bucket).await.unwrap_or_default();
        wrong.extend((read != *given).then(|| format!("{name} reads as {read}")));
    }
    for (name, given) in settings.iter().rev() {
        aws.delete(name, bucket, given.clone()).await.unwrap();
        let left = aws.read(name, bucket).await;
        let is_undone = match (name.trim_start_matches("aws.s3.Bucket"), &left) {
            ("Acl", Some(left)) => left["acl"] == "private",
            ("Versioning", Some(left)) => left["status"] == "Suspended",
            ("NotificationConfiguration", Some(left)) => *left == json!({"bucket": bucket}),
            ("ServerSideEncryptionConfiguration", Some(left)) => left.to_string().contains("AES256"),
            (_, left) => left.is_none(),
        };
        wrong.extend((!is_undone).then(|| format!("{name} is left as {left:?}")));
        assert_eq!(aws.read(name, "no-such-bucket").await, None);
        aws.delete(name, "no-such-bucket", given.clone()).await.unwrap();
    }
    assert_eq!(wrong, [] as [&str; 0]);

    let name = "aws.s3.BucketObjectLockConfiguration";
    let bare = json!({"bucket": other, "object_lock_enabled": "Enabled"});
    let mut lock = bare.clone();
    lock["rule"] = json!({"default_retention": {"mode": "GOVERNANCE", "retention_period": {"days": 1}}});
    assert_eq!(aws.read(name, other).await, None);
    aws.create(name, lock.clone()).await.unwrap();
    assert_eq!(aws.create(name, bare).await.unwrap_err().code, "ObjectLockRuleExists");
    assert_eq!(aws.read(name, other).await, Some(lock));
}

async fn a_certificate_lives(aws: &Client) {
    let given = json!({
        "domain_name": "m.example", "subject_alternative_names": ["m.example", "z.example", "a.example"],
        "validation_method": "DNS", "tags": {"a": "1", "b": "2"},
    });
    let arn = aws.create(CERTIFICATE, given.clone()).await.unwrap();
    let read = aws.read(CERTIFICATE, &arn).await.unwrap();
    given.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(read[name], *value));
    for (position, domain) in ["m.example", "a.example", "z.example"].into_iter().enumerate() {
        let record = &read["domain_validation_options"][position]["resource_record"];
        assert!(record["type"] == "CNAME" && record["name"].as_str().unwrap().contains(domain), "{read}");
    }
    let known = attributes(json!({"subject_alternative_names": ["z.example", "a.example"]}));
    let as_recorded = aws.0.read(&ty(CERTIFICATE), &Identifier(arn.clone()), &known).await.unwrap().unwrap();
    assert_eq!(as_recorded["subject_alternative_names"], known["subject_alternative_names"]);
    let edit = |certificate: &mut Json| {
        certificate["tags"] = json!({"b": "3"});
        certificate["certificate_transparency_logging_preference"] = json!("DISABLED");
    };
    aws.update(CERTIFICATE, &arn, edit).await.unwrap();
    let read = aws.read(CERTIFICATE, &arn).await.unwrap();
    assert_eq!(read["tags"], json!({"b": "3"}));
    assert_eq!(read["options"]["certificate_transparency_logging_preference"], "DISABLED");
    aws.delete(CERTIFICATE, &arn, read).await.unwrap();
    assert_eq!(aws.read(CERTIFICATE, &arn).await, None);
}

#[tokio::test]
async fn the_sandbox_takes_every_call() {
    let aws = World::new().await;
    for bucket in [json!({"bucket": "one"}), json!({"bucket": "two", "versioning_status": "Enabled"})] {
        aws.aws.create("aws.s3.Bucket", bucket).await.unwrap();
    }
    each_setting_reads_back_and_is_deleted(&aws.aws, "one", "two").await;
    a_certificate_lives(&aws.aws).await;
}

#[tokio::test]
async fn ministack_takes_every_call_on_buckets_and_certificates() {
    let ministack = MiniStack::from_environment();
    let connector = AwsConnector::at_endpoint(ministack.url());
    let aws = Client(connector.provider(&crate::world::settings(aws::REGION)).await.unwrap());
    let [one, two] = [ministack.new_bucket().name, ministack.new_bucket().name];
    aws.create("aws.s3.BucketVersioning", json!({"bucket": two, "status": "Enabled"})).await.unwrap();
    each_setting_reads_back_and_is_deleted(&aws, &one, &two).await;
    a_certificate_lives(&aws).await;
    // Its Cloud Control knows nothing of its S3, so it is `HeadBucket` that finds this.
    let found = aws.query("aws.s3.Bucket", json!({"bucket": one})).await.unwrap();
    assert_eq!(found["arn"], format!("arn:aws:s3:::{one}"));
}

#[tokio::test]
async fn ministack_takes_a_queues_policy() {
    let ministack = MiniStack::from_environment().in_region(REGION);
    let created = ministack.json("sqs", "AmazonSQS.CreateQueue", &json!({"QueueName": unique_name("queue")}));
    let url = created["QueueUrl"].as_str().unwrap().to_owned();
    // Its Cloud Control knows nothing of its SQS, so the read of the queue itself is made up.
    let description = json!({"ResourceDescription": {"Properties": json!({"QueueUrl": url}).to_string()}});
    let transport = Transport::new(move |request| {
        let target = request.headers()["x-amz-target"].to_str().unwrap();
        let answer = match target {
            "CloudApiService.GetResource" => description.clone(),
            _ => ministack.json("sqs", target, &serde_json::from_slice(request.body()).unwrap()),
        };
        std::future::ready(Ok(aws::respond(200, answer.to_string())))
    });
    let aws = Client::of(&AwsConnector::in_process(transport)).await;
    let (queue, identifier) = ("aws.sqs.Queue", "https://sqs.example/queue");
    let policy = json!({"statement": [{"effect": "Allow", "principal": "*", "action": "sqs:SendMessage"}]});
    aws.update(queue, identifier, |queue| queue["policy"] = policy.clone()).await.unwrap();
    assert_eq!(aws.read(queue, identifier).await.unwrap()["policy"], policy);
    aws.update(queue, identifier, |queue| queue["policy"] = Json::Null).await.unwrap();
    assert_eq!(aws.read(queue, identifier).await.unwrap().get("policy"), None);
}

#[tokio::test]
async fn a_lifecycle_update_keeps_the_size_below_which_objects_are_not_moved() {
    const SMALLEST: &str = "x-amz-transition-default-minimum-object-size";
    let world = World::new().await;
    world.aws.create("aws.s3.Bucket", json!({"bucket": "one"})).await.unwrap();
    let request = |method: &str| {
        let signed = http::Request::builder().header("authorization", format!("Credential=k/d/{REGION}/s3/"));
        signed.method(method).uri("/one?lifecycle")
    };
    let rules = "<LifecycleConfiguration><Rule><Filter></Filter><Status>Enabled</Status>\
                 <Expiration><Days>1</Days></Expiration></Rule></LifecycleConfiguration>";
    let put = request("PUT").header("content-md5", "x").header(SMALLEST, "varies_by_storage_class");
    assert!(world.sandbox.call(put.body(rules.into()).unwrap()).await.unwrap().status().is_success());
    let edit = |held: &mut Json| held["rules"][0]["expiration"]["days"] = json!(2);
    world.aws.update("aws.s3.BucketLifecycleConfiguration", "one", edit).await.unwrap();
    let read = world.sandbox.call(request("GET").body(Vec::new()).unwrap()).await.unwrap();
    assert!(String::from_utf8_lossy(read.body()).contains("<Days>2</Days>"));
    assert_eq!(read.headers()[SMALLEST], "varies_by_storage_class");
}

#[tokio::test]
async fn an_update_does_not_drop_what_the_type_cannot_express() {
    let website = "<WebsiteConfiguration><IndexDocument><Suffix>a</Suffix></IndexDocument><RoutingRules><RoutingRule>\
                   <Redirect><HostName>b</HostName></Redirect></RoutingRule></RoutingRules></WebsiteConfiguration>";
    let is_read = |request: &aws::Request| request.method() == "GET";
    let world =
        World::intercepting(move |request| is_read(request).then(|| aws::respond(200, website.to_owned()))).await;
    let edit = |site: &mut Json| site["index_document"]["suffix"] = json!("c");
    let error = world.aws.update("aws.s3.BucketWebsiteConfiguration", "one", edit).await.unwrap_err();
    assert!(error.message.contains("routing rules"), "{error}");
}

#[tokio::test]
async fn what_is_elsewhere_is_an_error_and_not_a_vanished_resource() {
    let world = World::new().await;
    world.sandbox.plant("us-west-2", "AWS::S3::Bucket", json!({"BucketName": "far"})).unwrap();
    for (name, identifier) in [
        ("aws.s3.BucketVersioning", "far"),
        ("aws.s3.BucketVersioning", "arn:aws:s3:::far"),
        (CERTIFICATE, "arn:aws:acm:us-west-2:123456789012:certificate/1"),
    ] {
        let read = world.aws.0.read(&ty(name), &Identifier(identifier.into()), &attributes(json!({}))).await;
        assert_eq!(read.unwrap_err().kind, ErrorKind::Rejected, "{identifier}");
    }
    assert_eq!(world.aws.query("aws.s3.Bucket", json!({"bucket": "far"})).await.unwrap()["region"], "us-west-2");
}
