//! With no memory of a write, as in an import or an older row, the type's facts explain a read. They explain no edit.

use serde_json::{Value as Json, json};

use crate::model::{Quirks, simulate};
use crate::stack::{NOTHING, Stack, data};

/// A stack that imports `read` as a resource with the attributes in `written`.
fn importing(path: &str, written: &str, read: Json) -> Stack {
    let source = format!("let it = awscc.{path} {{ {written} }}\nimport {{ to = awscc.{path} 'it'  id = 'id' }}");
    let stack = Stack::new(Quirks::default(), &source);
    stack.world.get().cloud.objects.insert((path.into(), "id".into()), data(read).as_map().unwrap().clone());
    stack
}

/// The import changes nothing, and with the edit it changes `attribute`.
fn check(path: &str, written: &str, read: Json, (old, new): (&str, &str), attribute: &str) {
    simulate(0, async {
        let mut stack = importing(path, written, read);
        assert_eq!(stack.changes().await, ["record it:"]);
        let before = stack.source.clone();
        let edited = stack.edit(old, new).changes().await;
        assert!(edited[0].starts_with(&format!("update it: {attribute}")), "{edited:?}");

        stack.source = before;
        stack.converge().await;
        let edited = stack.edit(old, new).changes().await;
        assert!(edited[0].starts_with(&format!("update it: {attribute}")), "{edited:?}");
    });
}

#[test]
fn a_value_that_reads_under_another_name_is_compared_there() {
    let written = "detector_id = 'd'  name = 'few'  finding_criteria = { criterion = { count = { lt = 3 } } }";
    let read =
        json!({"detector_id": "d", "name": "few", "finding_criteria": {"criterion": {"count": {"less_than": 3}}}});
    check("guardduty.Filter", written, read.clone(), ("lt = 3", "lt = 4"), "finding_criteria");
    simulate(0, async {
        let stack = importing("guardduty.Filter", written, read);
        stack.converge().await;
        let raised = data(json!({"criterion": {"count": {"less_than": 9}}}));
        stack.tamper("guardduty.Filter", |held| held.extend([("finding_criteria".into(), raised.clone())]));
        assert!(stack.changes().await[0].starts_with("update it: finding_criteria"));
    });
}

#[test]
fn ports_count_only_for_a_protocol_that_has_them() {
    let written = "group_description = 'web'  security_group_egress = [
      { ip_protocol = '-1'  from_port = 0  to_port = 65535  cidr_ip = '10.0.0.0/8' },
      { ip_protocol = '6'  from_port = 53  to_port = 53  cidr_ip = '10.0.0.0/8' },
    ]";
    let rule =
        |protocol, port| json!({"ip_protocol": protocol, "from_port": port, "to_port": port, "cidr_ip": "10.0.0.0/8"});
    let read = json!({"group_description": "web", "security_group_egress": [rule("tcp", 53), rule("-1", -1)]});
    check("ec2.SecurityGroup", written, read, ("to_port = 53", "to_port = 54"), "security_group_egress");
}

#[test]
fn an_import_leaves_alone_only_the_rules_that_are_usually_separate() {
    let written = "group_description = 'db'  security_group_ingress = [{ ip_protocol = '-1'  cidr_ip = '10.0.0.0/8' }]";
    let with = |other: Json| json!({"group_description": "db", "security_group_ingress": [other, {"ip_protocol": "-1", "cidr_ip": "10.0.0.0/8"}]});
    let from_peer = with(json!({"ip_protocol": "-1", "source_security_group_id": "sg-0123abcd"}));
    check("ec2.SecurityGroup", written, from_peer.clone(), ("/8", "/16"), "security_group_ingress");
    simulate(0, async {
        let open = importing("ec2.SecurityGroup", written, with(json!({"ip_protocol": "-1", "cidr_ip": "0.0.0.0/0"})));
        assert!(open.changes().await[0].starts_with("update it: security_group_ingress"));

        let older =
            Stack::applied(Quirks::default(), &format!("let it = awscc.ec2.SecurityGroup {{ {written} }}")).await;
        older.forget_last_writes();
        older.tamper("ec2.SecurityGroup", |held| held.extend(data(from_peer.clone()).as_map().unwrap().clone()));
        assert!(older.changes().await[0].starts_with("update it: security_group_ingress"));
    });
}

#[test]
fn an_empty_list_asks_for_the_default() {
    let written = "is_logging = true  s3_bucket_name = 'audit'  event_selectors = []";
    let reading = |kind: &str| {
        let selector = json!({"include_management_events": true, "read_write_type": kind, "data_resources": []});
        json!({"is_logging": true, "s3_bucket_name": "audit", "event_selectors": [selector]})
    };
    check("cloudtrail.Trail", written, reading("All"), ("[]", "[{ read_write_type = 'ReadOnly' }]"), "event_selectors");
    simulate(0, async {
        let narrowed = importing("cloudtrail.Trail", written, reading("WriteOnly"));
        assert!(narrowed.changes().await[0].starts_with("update it: event_selectors"));
    });
}

#[test]
fn a_struct_that_is_its_default_may_be_left_out_of_a_read() {
    let written =
        "key_schema = [{ attribute_name = 'k'  key_type = 'HASH' }]  sse_specification = { sse_enabled = false }";
    let read = json!({"key_schema": [{"attribute_name": "k", "key_type": "HASH"}]});
    check("dynamodb.Table", written, read, ("false", "true"), "sse_specification");
}

#[test]
fn seconds_may_read_as_milliseconds() {
    simulate(0, async {
        let read = json!({"function_name": "f", "starting_position_timestamp": 1_900_000_000_000_i64});
        let written = "function_name = 'f'  starting_position_timestamp = 1900000000";
        let mut stack = importing("lambda.EventSourceMapping", written, read);
        assert_eq!(stack.changes().await, ["record it:"]);
        stack.converge().await;
        assert!(stack.edit("1900000000", "1900000001").changes().await[0].starts_with("replace it:"));
    });
}

#[test]
fn an_older_row_tells_an_element_that_left_the_files_from_one_that_aws_added() {
    let template =
        "let it = awscc.elasticbeanstalk.ConfigurationTemplate { application_name = 'shop'  option_settings = [
      { namespace = 'a'  option_name = 'One'  value = '1' },
      { namespace = 'a'  option_name = 'Two'  value = '2' },
    ] }";
    let balancer = "let it = awscc.elasticloadbalancingv2.LoadBalancer { load_balancer_attributes = [
      { key = 'idle_timeout.timeout_seconds'  value = '90' },
      { key = 'deletion_protection.enabled'  value = 'true' },
    ] }";
    let by_aws = json!({"namespace": "b", "option_name": "Other", "value": "x"});
    for (source, attribute, added) in [
        (template, "option_settings", by_aws),
        (balancer, "load_balancer_attributes", json!({"key": "routing.http2.enabled", "value": "true"})),
    ] {
        let adding = Quirks::respelling(move |_, read| {
            let held = read.get(attribute).and_then(|list| list.as_list()).unwrap_or_default();
            let own = held.iter().map(|element| element.to_json()).filter(|element| *element != added);
            let all = data([added.clone()].into_iter().chain(own).collect());
            read.insert(attribute.to_owned(), all);
        });
        simulate(0, async {
            let mut stack = Stack::applied(adding, source).await;
            stack.forget_last_writes();
            assert_eq!(stack.changes().await, NOTHING);
            let changes = stack.edit(source.lines().nth(2).unwrap(), "").changes().await;
            assert!(
                changes.first().is_some_and(|it| it.starts_with(&format!("update it: {attribute}"))),
                "{changes:?}"
            );
        });
    }
}
