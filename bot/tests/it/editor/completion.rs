//! What is offered where, in files that are half typed.

use serde_json::json;

use super::desk::{Desk, USES};

fn labels(desk: &mut Desk, marked: &str) -> Vec<String> {
    let list = desk.ask("completion", marked);
    list["items"].as_array().unwrap().iter().map(|item| item["label"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn check(desk: &mut Desk, marked: &str, offered: &[&str], withheld: &[&str]) {
    let labels = labels(desk, marked);
    let has = |label: &&str| labels.iter().any(|offered| offered == label);
    assert!(offered.iter().all(has) && !withheld.iter().any(has), "{marked}\n{labels:?}");
}

#[test]
fn providers_backends_and_their_settings() {
    let desk = &mut Desk::new();
    check(desk, "provider ‸", &["awscc", "aws"], &["let"]);
    check(desk, "provider awscc {\n  region = 'eu-west-1'\n  ‸\n", &["default_tags", "assume_role"], &["region"]);
    check(desk, "provider awscc {\n  assume_role = {\n    ro‸", &["role_arn", "external_id"], &["region"]);
    check(desk, "provider awscc {\n  region = aws.Region.eu‸\n}", &["aws.Region.eu_west_1"], &[]);
    check(desk, "backend s3 {\n  ‸\n}", &["bucket", "key"], &["path"]);
    check(desk, "awscc.s3.Bucket {\n  directives { on_delete = ‸ }\n}", &["retain", "delete"], &[]);
}

#[test]
fn types_and_other_declarations() {
    let desk = &mut Desk::new();
    check(desk, "awscc.sqs.‸", &["awscc.sqs.Queue"], &["awscc.ec2.Vpc"]);
    check(desk, "let q = awscc.xray.Gr‸ {\n}", &["awscc.xray.Group"], &[]);
    check(desk, "aws.s3.Obj‸", &["aws.s3.Object"], &[]);
    check(desk, "aws.s3.Object {\n  ‸\n}", &["archive", "source", "cache_control"], &["digest", "manifest"]);
    check(desk, "let me = read aws.sts.‸", &["aws.sts.CallerIdentity"], &[]);
    check(desk, "let z = read aws.ec2.‸", &["aws.ec2.AvailabilityZones", "aws.ec2.Image"], &[]);
    check(desk, "let i = read aws.ec2.Image {\n  ‸\n}", &["owners", "name"], &["image_id"]);
    check(desk, "let v = read awscc.ec2.Vpc {\n  ‸\n}", &["vpc_id", "tags", "cidr_block"], &["ipv4_ipam_pool_id"]);
    check(desk, &format!("{USES}‸"), &["let", "exports", "logs"], &["vpc"]);
    check(desk, "arguments {\n  id: ‸\n}", &["String", "aws.ec2.Vpc.Id"], &[]);
}

#[test]
fn attributes_and_blocks_at_any_depth_but_never_read_only_ones() {
    let desk = &mut Desk::new();
    let vpc = "awscc.ec2.Vpc {\n  cidr_block = '10.0.0.0/16'\n  ‸\n  tags = {}\n}";
    check(desk, vpc, &["enable_dns_support", "directives"], &["vpc_id", "default_network_acl", "cidr_block", "tags"]);
    let bucket = "awscc.s3.Bucket {\n  lifecycle_configuration = {\n    ";
    check(desk, &format!("{bucket}‸"), &["rule", "rules"], &["bucket_name"]);
    check(desk, &format!("{bucket}rule {{\n      transition {{\n        st‸"), &["storage_class"], &["status"]);
    check(desk, &format!("{bucket}rules = [{{ ‸ }}]\n  }}\n}}"), &["status", "expiration_in_days"], &[]);
    check(desk, "awscc.iam.Role {\n  assume_role_policy_document = {\n    statement {\n      ‸", &["effect"], &[]);
    check(desk, "awscc.ec2.Vpc {\n  directives {\n    ‸\n  }\n}", &["prevent_destroy"], &["cidr_block"]);
    assert_eq!(labels(desk, "awscc.ec2.Subnet {\n  ‸\n}")[0], "vpc_id", "what is required comes first");
}

#[test]
fn enum_values_and_functions() {
    let desk = &mut Desk::new();
    assert_eq!(labels(desk, "awscc.ec2.Vpc {\n  instance_tenancy = ‸\n}"), ["default", "dedicated", "host"]);
    check(desk, "awscc.ec2.Vpc {\n  enable_dns_support = ‸\n}", &["true", "false"], &[]);
    check(desk, "fn label(a) { a }\nawscc.sqs.Queue {\n  queue_name = \"${‸}\"", &["label", "join", "vpc"], &[]);
    check(desk, "fn label(stage) { upper(‸) }", &["stage"], &["vpc"]);
    assert_eq!(labels(desk, "# ‸"), [] as [&str; 0]);
    assert_eq!(labels(desk, "let a = 'text ‸'"), [] as [&str; 0]);
}

#[test]
fn references_are_filtered_by_type() {
    let desk = &mut Desk::new();
    let route = "awscc.ec2.Route {\n  route_table_id = ";
    assert_eq!(labels(desk, &format!("{route}‸\n}}")), ["private.route_table_id", "public.route_table_id"]);
    assert_eq!(labels(desk, &format!("{route}public.‸")), ["public.route_table_id"]);
    assert_eq!(labels(desk, &format!("{route}‸vpc.vpc_id\n}}")), ["private.route_table_id", "public.route_table_id"]);
    check(desk, "awscc.ec2.VpcEndpoint {\n  subnet_ids = [‸]\n}", &["subnet.subnet_id"], &["vpc.vpc_id", "vpc"]);
    check(desk, "exports {\n  id = vpc.‸\n}", &["vpc.vpc_id", "vpc.cidr_block"], &[]);
    let repeated = "let q = for n in ['a'] { awscc.sqs.Queue { queue_name = n } }\nexports {\n  arn = q['a'].‸\n}";
    check(desk, repeated, &["q['a'].arn"], &[]);
}

#[test]
fn names_that_cannot_give_the_type_are_left_out() {
    let names = "let count = 3
        let label = 'web'
        let adopted = 'rtb-0123456789abcdef0'
        let given = env('TABLE')
        let alias = public.route_table_id
        let network = vpc.vpc_id
        let edge = provider awscc {}
        let queues = for n in ['a'] { awscc.sqs.Queue { queue_name = n } }
        let tables = for n in ['a'] { awscc.ec2.RouteTable { vpc_id = vpc.vpc_id } }";
    check(
        &mut Desk::new(),
        &format!("{USES}{names}\nawscc.ec2.Route {{\n  route_table_id = ‸\n}}"),
        &["adopted", "given", "alias", "tables", "core", "public.route_table_id"],
        &["count", "label", "network", "edge", "queues", "logs"],
    );
}

#[test]
fn module_arguments_and_attributes_and_upstream_exports() {
    let desk = &mut Desk::new();
    assert_eq!(labels(desk, &format!("{USES}let a = logs {{\n  ‸\n")), ["app", "days"]);
    assert_eq!(labels(desk, &format!("{USES}let a = logs {{ app = 'a' }}\nlet b = a.‸")), ["a.arn"]);
    assert_eq!(labels(desk, &format!("{USES}let b = core.‸")), ["core.owner", "core.zone"]);
}

#[test]
fn an_offer_replaces_what_was_typed_counting_utf_16() {
    let list = Desk::new().ask("completion", "awscc.ec2.Subnet { tags = { a = 'é😀' }  vp‸\n}");
    let range = json!({ "start": { "line": 0, "character": 41 }, "end": { "line": 0, "character": 43 } });
    assert_eq!(list["items"][0]["textEdit"], json!({ "range": range, "newText": "vpc_id = " }));
}

#[test]
fn every_beginning_of_a_file_gets_answers() {
    let text = format!(
        "{USES}let a = logs {{ app = \"é${{core.zone}}\" }}\nlet c = c.d\nfor k, v in {{ a = 1 }} {{\n  awscc.s3.Bucket {{\n    \
         cors_configuration = {{ cors_rule {{ allowed_methods = [get] }} }}\n    bucket_name = <<E\n${{k}}\nE\n  }}\n}}\n"
    );
    let mut desk = Desk::new();
    for (end, _) in text.char_indices() {
        for method in ["completion", "hover", "definition"] {
            desk.ask(method, &format!("{}‸", &text[..end]));
        }
    }
    assert!(desk.editor.quit().success());
}

#[test]
fn loops_as_values_and_state_blocks_in_loops() {
    let desk = &mut Desk::new();
    let queues = "let s = for _ in [1] {\n  let dead = awscc.sqs.Queue {}\n  let live = awscc.sns.Topic {}\n}\n";
    check(desk, &format!("{queues}let a = for one in s {{ one.‸ }}"), &["one.dead", "one.live"], &[]);
    check(desk, &format!("{queues}let a = for one in s {{ one.dead.‸ }}"), &["one.dead.queue_url"], &[]);
    check(desk, "let a = json_‸", &["json_encode", "json_decode"], &[]);
    check(desk, "for name in ['a'] {\n  import {\n    ‸\n  }\n}", &["to", "id"], &["from"]);
    check(desk, "for name in ['a'] {\n  import {\n    id = na‸\n  }\n}", &["name"], &[]);
}
