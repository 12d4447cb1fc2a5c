//! What counts as a change, and what is sent for it.

use std::sync::Arc;
use std::time::Duration;

use carina_core::apply::Locking;
use carina_core::maintenance::Maintenance;
use carina_core::provider::Request;
use serde_json::{Value as Json, json};
use tokio_util::sync::CancellationToken;

use crate::model::{Quirks, simulate, simulate_orders};
use crate::stack::{NOTHING, Stack};

const LOG_GROUP: &str = "logs.LogGroup";
const LOGS: &str = "let logs = awscc.logs.LogGroup { log_group_name = 'logs'  retention_in_days = 7 }";

#[test]
fn writing_down_what_aws_already_has_changes_nothing() {
    simulate(0, async {
        let vpc = |more: &str| format!("let vpc = awscc.ec2.Vpc {{ cidr_block = '10.0.0.0/16'  {more} }}");
        let mut stack = Stack::with(&vpc("")).await;
        stack.set_held("ec2.Vpc", "instance_tenancy", json!("dedicated"));
        assert_eq!(stack.changes().await, NOTHING);
        for spelling in ["dedicated", "InstanceTenancy.dedicated", "'dedicated'"] {
            stack.write(&vpc(&format!("instance_tenancy = {spelling}")));
            assert_eq!(stack.changes().await, NOTHING, "{spelling}");
        }
    });
}

#[test]
fn an_attribute_that_is_no_longer_written_is_removed() {
    simulate(0, async {
        let mut stack = Stack::with(LOGS).await;
        let changed = stack.edit("= 7", "= 14").patch().await;
        assert_eq!(changed, json!([{ "op": "add", "path": "/RetentionInDays", "value": 14 }]));
        let removed = stack.edit("retention_in_days = 14", "").patch().await;
        assert_eq!(removed, json!([{ "op": "remove", "path": "/RetentionInDays" }]));
    });
}

#[test]
fn a_removed_tag_goes_and_the_tags_of_others_stay() {
    simulate(0, async {
        let source = "let logs = awscc.logs.LogGroup { log_group_name = 'logs'  tags = { A = '1'  B = '2' } }";
        let mut stack = Stack::with(source).await;
        stack.set_held(LOG_GROUP, "tags", json!({ "A": "1", "B": "2", "Theirs": "x" }));
        assert_eq!(stack.changes().await, NOTHING);
        stack.edit("B = '2'", "").converge().await;
        assert_eq!(stack.held(LOG_GROUP, "tags"), json!({ "A": "1", "Theirs": "x" }));
        let patch = stack.edit("tags = { A = '1'   }", "").patch().await;
        assert_eq!(patch, json!([{ "op": "add", "path": "/Tags", "value": [{ "Key": "Theirs", "Value": "x" }] }]));
        assert_eq!(stack.held(LOG_GROUP, "tags"), json!({ "Theirs": "x" }));
    });
}

#[test]
fn nested_values_that_others_set_survive_an_update_beside_them() {
    simulate(0, async {
        let mut stack = Stack::with(
            "let site = awscc.s3.Bucket {
               bucket_name = 'site'  website_configuration = { index_document = 'a.html' }
             }",
        )
        .await;
        let website = |index: &str| json!({ "index_document": index, "error_document": "e.html" });
        stack.set_held("s3.Bucket", "website_configuration", website("a.html"));
        let patch = stack.edit("a.html", "b.html").patch().await;
        assert_eq!(patch, json!([{ "op": "add", "path": "/WebsiteConfiguration/IndexDocument", "value": "b.html" }]));
        assert_eq!(stack.held("s3.Bucket", "website_configuration"), website("b.html"));
    });
}

#[test]
fn the_order_of_an_unordered_list_is_no_change() {
    let ssh = "{ ip_protocol = tcp  from_port = 22  to_port = 22  cidr_ip = '10.0.0.0/8' }";
    let web = "{ ip_protocol = all  cidr_ip = '10.1.0.0/16' }";
    let group = |rules: &str| {
        format!("let g = awscc.ec2.SecurityGroup {{ group_description = 'g'  security_group_ingress = [{rules}] }}")
    };
    simulate_orders(async || {
        let mut stack = Stack::with(&group(&format!("{ssh}, {web}"))).await;
        assert_eq!(stack.write(&group(&format!("{web}, {ssh}"))).changes().await, NOTHING);
        assert_eq!(stack.write(&group(web)).changes().await, ["update g: security_group_ingress"]);
    });
}

#[test]
fn a_policy_is_compared_by_meaning_and_a_statement_added_in_aws_is_drift() {
    simulate(0, async {
        let stack = Stack::with(
            "let role = awscc.iam.Role {
               role_name = 'role'
               assume_role_policy_document = {
                 version = '2012-10-17'
                 statement { effect = allow  action = ['sts:AssumeRole']  principal = { aws = '111122223333' } }
               }
             }",
        )
        .await;
        let role = Arc::clone(&stack.config().resources[0].schema);
        let set = |statements: Json| {
            let properties =
                json!({ "AssumeRolePolicyDocument": { "Version": "2012-10-17", "Statement": statements } });
            stack.tamper("iam.Role", |held| held.extend(role.attributes_from(&properties)));
        };
        let allowing =
            |principal: Json| json!({ "Effect": "Allow", "Action": "sts:AssumeRole", "Principal": principal });
        let respelt = allowing(json!({ "AWS": "arn:aws:iam::111122223333:root" }));
        for statements in [json!([respelt]), respelt.clone()] {
            set(statements);
            assert_eq!(stack.changes().await, NOTHING);
        }
        set(json!([respelt, allowing(json!("*"))]));
        assert_eq!(stack.changes().await, ["update role: assume_role_policy_document.statement"]);
    });
}

#[test]
fn an_ignored_attribute_is_set_at_creation_and_then_left_to_others() {
    simulate(0, async {
        // Not 30, which a queue has by default.
        let mut stack = Stack::with(
            "let q = awscc.sqs.Queue {
               queue_name = 'q'  visibility_timeout = 45  delay_seconds = 1
               directives { ignore_changes = [visibility_timeout] }
             }",
        )
        .await;
        assert_eq!(stack.held("sqs.Queue", "visibility_timeout"), 45);
        stack.set_held("sqs.Queue", "visibility_timeout", json!(99));
        assert_eq!(stack.changes().await, NOTHING);
        let patch = stack.edit("= 1", "= 2").patch().await;
        assert_eq!(patch, json!([{ "op": "add", "path": "/DelaySeconds", "value": 2 }]));
    });
}

#[test]
fn a_refused_update_claims_nothing() {
    simulate(0, async {
        let mut stack = Stack::with("let logs = awscc.logs.LogGroup { log_group_name = 'logs' }").await;
        stack.set_held(LOG_GROUP, "retention_in_days", json!(30));
        stack.set_quirks(Quirks::denying(|request| matches!(request, Request::Update { .. })));
        stack.write(LOGS).apply_and_fail().await;
        assert_eq!(stack.edit("retention_in_days = 7", "").changes().await, NOTHING);
    });
}

#[test]
fn a_refresh_keeps_a_removal_pending() {
    simulate(0, async {
        let mut stack = Stack::with(LOGS).await;
        stack.edit("retention_in_days = 7", "");
        let maintenance = Maintenance {
            connector: Arc::new(stack.world.clone()),
            config: stack.config(),
            locking: Locking::On { who: "tester".to_owned(), wait: Duration::ZERO },
            interrupt: CancellationToken::new(),
        };
        maintenance.refresh().await.unwrap();
        assert_eq!(stack.changes().await, ["update logs: retention_in_days"]);
    });
}

#[test]
fn a_generated_name_is_kept_until_its_prefix_changes() {
    simulate(0, async {
        let mut stack = Stack::with("let logs = awscc.logs.LogGroup { log_group_name_prefix = 'app-' }").await;
        let names = stack.identifiers(LOG_GROUP);
        assert!(names[0].strip_prefix("app-").is_some_and(|ending| ending.len() == 8), "{names:?}");
        assert_eq!(stack.edit("app-", "web-").changes().await, ["replace logs: log_group_name"]);
        stack.converge().await;
        let names = stack.identifiers(LOG_GROUP);
        assert!(matches!(&names[..], [name] if name.starts_with("web-")), "{names:?}");
    });
}
