use carina_schema::{Additions, Data, ListShape, Shape, TypeName, Whereabouts, outline, same_in_policy};
use serde_json::json;

use super::{CATALOG, attributes, shape, ty};

fn list(type_name: &str, path: &str) -> ListShape {
    let Shape::List(list) = shape(type_name, path) else { panic!("{path} is no list") };
    list
}

fn name(text: &str) -> TypeName {
    text.parse().unwrap()
}

const FUNCTION: &str = "arn:aws:lambda:eu-west-1:111122223333:function:api";
const TASK: &str = "arn:aws:ecs:eu-west-1:111122223333:task-definition/web:7";
const ROOT: &str = "arn:aws:iam::111122223333:root";

#[test]
fn each_rule_takes_its_respelling_and_no_other_value() {
    // A type, a path, what AWS reads back, a value that it does so for, and values that it does not.
    #[rustfmt::skip]
    let cases: &[(&str, &str, &str, &str, &[&str])] = &[
        ("redshift.Cluster", "cluster_identifier", "sales", "Sales", &["Sales2"]),
        ("elasticache.SubnetGroup", "cache_subnet_group_name", "private", "PRIVATE", &["public"]),
        ("lambda.Url", "target_function_arn", "api", FUNCTION, &["arn:aws:lambda:eu-west-1:111122223333:function:my-api"]),
        ("efs.FileSystem", "kms_key_id", "arn:aws:kms:eu-west-1:111122223333:key/k-1", "k-1", &["k-2", ""]),
        ("ecs.Service", "task_definition", TASK, "web", &["web:6", "eb", "7"]),
        ("ecs.Service", "task_definition", TASK, "web:7", &["web:77"]),
        ("lambda.Permission", "principal", ROOT, "111122223333", &["root", "444455556666"]),
        ("neptune.DbCluster", "engine_version", "1.4.2.0", "1.4", &["1.3", "1.4.3"]),
        ("elasticache.CacheCluster", "engine_version", "1.5", "1.5.16", &["1.6.6", "1.55"]),
        ("imagebuilder.ImageRecipe", "version", "2.0.13", "2.x.x", &["1.x.x", "2.x"]),
        ("ec2.Subnet", "cidr_block", "10.0.1.0/24", "10.0.1.7/24", &["10.0.1.0/25", "10.0.2.7/24"]),
        ("ec2.Route", "destination_ipv6_cidr_block", "2001:db8::/32", "2001:0DB8:0::/32", &["2001:db9::/32"]),
        ("ec2.TransitGatewayPolicyTableEntry", "policy_rule.source_port_range", "80", "80-80", &["80-81"]),
        ("gamelift.Fleet", "anywhere_configuration.cost", "5.0", "5", &["50"]),
        ("synthetics.Canary", "schedule.expression", "rate(2 hours)", "rate(120 minutes)", &["rate(2 minutes)", "rate(18446744073709551615 days)"]),
        ("scheduler.Schedule", "start_date", "2030-01-31T12:00:00.000Z", "2030-01-31T13:00:00+01:00", &["2030-01-31T13:00:00Z"]),
        ("ec2.KeyPair", "public_key_material", "ssh-rsa AAAAB3 deploy\n", "ssh-rsa AAAAB3 me@laptop", &["ssh-rsa AAAAB4 deploy"]),
        ("ec2.KeyPair", "public_key_material", "-----BEGIN PUBLIC KEY----- a", "-----BEGIN PUBLIC KEY----- a", &["-----BEGIN PUBLIC KEY----- b"]),
        ("cognito.UserPool", "schema.name", "custom:tier", "tier", &["ier"]),
        ("ce.AnomalyMonitor", "monitor_specification", r#"{ "b": 1, "a": [] }"#, r#"{"a":[],"b":1}"#, &[r#"{"b":1}"#, "{"]),
        ("ce.CostCategory", "rules", r#"[ {"Type": "REGULAR", "Value": "a"} ]"#, r#"[{"Value":"a"}]"#, &[r#"[{"Value":"a","Type":"INHERITED_VALUE"}]"#]),
    ];
    for (type_name, path, read, written, others) in cases {
        let Shape::String(rules) = shape(&format!("awscc.{type_name}"), path) else { panic!("{path} is no string") };
        assert!(rules.same(written, read), "{type_name} {written}");
        others.iter().for_each(|other| assert!(!rules.same(other, read), "{type_name} {other}"));
    }
}

#[test]
fn a_time_of_day_keeps_its_zone() {
    let rules = carina_schema::StringShape { read_back: carina_schema::ReadBack::TimeOfDay, ..Default::default() };
    let same = ["01:30", "01:30:00+00:00", "01:31", "01:30:00+02:00"].map(|time| rules.same(time, "01:30:00Z"));
    assert_eq!(same, [true, true, false, false]);
}

#[test]
fn a_policy_reads_back_with_accounts_and_api_paths_as_arns() {
    let stage = "arn:aws:execute-api:eu-west-1:111122223333:a1b2c3/prod/*";
    assert!(same_in_policy("111122223333", ROOT) && same_in_policy("execute-api:/prod/*", stage));
    assert!(!same_in_policy("444455556666", ROOT) && !same_in_policy("execute-api:/*", stage));
}

#[test]
fn an_edit_that_no_read_will_show_is_still_sent() {
    let version = |text: &str| attributes(json!({"engine_version": text}));
    assert_eq!(ty("awscc.elasticache.CacheCluster").patch(&version("1.5"), &version("1.5.16")).len(), 1);
}

#[test]
fn an_attribute_list_has_keys_and_their_defaults() {
    let balancer = list("awscc.elasticloadbalancingv2.LoadBalancer", "load_balancer_attributes");
    assert_eq!((balancer.additions, balancer.ordered), (Additions::ByKey("key".to_owned()), false));
    let unprotected = Data::Map(attributes(json!({"key": "deletion_protection.enabled", "value": "false"})));
    assert!(balancer.default_elements.contains(&unprotected));
    assert_eq!(list("awscc.elasticbeanstalk.ConfigurationTemplate", "option_settings").additions, Additions::Any);
}

#[test]
fn a_list_whose_order_matters_stays_ordered() {
    assert!(!list("awscc.dynamodb.Table", "attribute_definitions").ordered);
    assert!(list("awscc.lambda.Function", "layers").ordered);
    assert!(list("awscc.cloudfront.Distribution", "distribution_config.cache_behaviors").ordered);
}

#[test]
fn a_default_gives_way_to_the_setting_that_it_depends_on() {
    let queue = ty("aws.sqs.Queue");
    let default = |json| queue.attribute("sqs_managed_sse_enabled").unwrap().default_beside(&attributes(json)).cloned();
    assert_eq!(default(json!({})), Some(Data::Bool(true)));
    assert_eq!(default(json!({"kms_master_key_id": "alias/queues"})), None);
}

#[test]
fn without_facts_a_type_has_only_the_behaviour_that_its_schema_states() {
    let plain = |text: &str| CATALOG.without_facts().get(&name(text)).unwrap();
    let table = plain("awscc.dynamodb.Table");
    assert!(matches!(&table.attribute("attribute_definitions").unwrap().shape, Shape::List(list) if list.ordered));
    let billing = table.attribute("billing_mode").unwrap();
    assert!(billing.default.is_none() && matches!(billing.shape, Shape::Enum(_)));
    assert!(plain("awscc.ec2.Route").duplicates.is_empty() && !ty("awscc.ec2.Route").duplicates.is_empty());
}

#[test]
fn types_hold_data_under_both_providers() {
    let holding = ["awscc.timestream.InfluxDbCluster", "awscc.aps.Workspace", "awscc.msk.Topic", "aws.s3.Bucket"];
    assert!(holding.iter().all(|text| name(text).holds_data() && ty(text).holds_data));
    assert!(!name("awscc.s3.BucketPolicy").holds_data() && !name("awscc.novel.Thing").holds_data());
}

#[test]
fn the_most_specific_section_wins() {
    assert!(!ty("awscc.ec2.VpcGatewayAttachment").can_coexist);
    assert!(ty("awscc.ec2.TransitGatewayAttachment").can_coexist);
}

#[test]
fn an_omitted_arn_follows_from_the_attributes() {
    let role = ty("awscc.iam.Role");
    let arn = |json| role.omitted_arn(&attributes(json)).map(|arn| arn.complete("aws", "111122223333"));
    assert_eq!(arn(json!({"role_name": "ci"})).unwrap(), "arn:aws:iam::111122223333:role/ci");
    assert_eq!(arn(json!({"role_name": "ci", "path": "/a/"})).unwrap(), "arn:aws:iam::111122223333:role/a/ci");
    assert_eq!([arn(json!({})), arn(json!({"role_name": "ci", "arn": "given"}))], [None, None]);
}

#[test]
fn only_a_resources_own_arn_says_where_it_is() {
    let function = ty("awscc.lambda.Function");
    let place = |attribute, region| function.whereabouts(attribute, FUNCTION, region, Some("111122223333"));
    assert_eq!(place("arn", "eu-west-1"), Whereabouts::Here);
    assert_eq!(place("arn", "us-east-1"), Whereabouts::Elsewhere);
    assert_eq!(place("kms_key_arn", "us-east-1"), Whereabouts::NoSign);
}

#[test]
fn an_outline_gives_the_facts_in_comments() {
    let says = |type_name: &str, start: &str, words: &str| {
        let text = outline(&ty(type_name));
        let line = text.lines().find(|line| line.trim_start().starts_with(start)).unwrap_or_default();
        assert!(line.split_once("# ").is_some_and(|(_, notes)| notes.contains(words)), "{start}: {line}");
    };
    says("awscc.secretsmanager.Secret", "# It holds", "It holds data.");
    says("awscc.secretsmanager.Secret", "secret_string ", "sent only when changed");
    says("awscc.iam.Role", "# Each iam.RolePolicy", "adds to policies");
    says("awscc.iam.Role", "max_session_duration ", "default 3600");
    says("awscc.redshift.Cluster", "cluster_identifier ", "reads back in any case");
    says("awscc.ec2.LaunchTemplate", "latest_version_number ", "changes with every update");
    says("awscc.s3.Bucket", "noncurrent_version_expiration_in_days ", "deprecated");
}
