//! Values against their schemas.

use crate::harness::*;

#[test]
fn types_and_attributes() {
    each_reports(
        "provider awscc {}  provider aws {}",
        &[
            ("awscc.ec2.Vcp {}", "did you mean `awscc.ec2.Vpc`?"),
            ("awscc.sqs.QueuePolicy {}", "use `awscc.sqs.QueueInlinePolicy`"),
            ("aws.lambda.Function {}", "use `awscc.lambda.Function`"),
            ("awscc.ec2.SecurityGroup {}", "needs `group_description`"),
            ("awscc.ec2.SecurityGroup { group_descripton = 'a' }", "did you mean `group_description`?"),
            ("awscc.sqs.Queue { arn = 'a' }", "`arn` is read-only"),
            ("awscc.ec2.Vpc {}", "exactly one of `cidr_block`, `ipv4_ipam_pool_id`"),
            ("awscc.ec2.Vpc { cidr_block = '10.0.0.0/16'  ipv4_ipam_pool_id = 'ipam-pool-0123abcd' }", "keep one"),
            ("awscc.s3.Bucket { lifecycle_configuration = {} }", "`lifecycle_configuration` needs `rules`"),
        ],
    );
    declares("let q = awscc.sqs.Queue { '_note' = anything }", &["q {}"]);
}

#[test]
fn values() {
    each_reports(
        "",
        &[
            ("awscc.sqs.Queue { fifo_queue = 'true' }", "`fifo_queue` takes a Bool, not a String"),
            ("awscc.sqs.Queue { delay_seconds = 5s }", "write a plain number"),
            ("awscc.sqs.Queue { delay_seconds = 1.5 }", "takes an Int, not a Float"),
            ("awscc.sqs.Queue { tags = { Size = 5 } }", "`tags.Size` takes a String, not an Int"),
            ("awscc.ec2.Vpc { cidr_block = \"10.0.0.0/${30 + 3}\" }", "prefix length up to 32, and is '10.0.0.0/33'"),
            ("awscc.logs.LogGroup { retention_in_days = 2 }", "must be one of 1, 3, 5"),
            ("awscc.logs.LogGroup { log_group_name = 'a b' }", "must match the pattern"),
            ("awscc.kms.Key { pending_window_in_days = 6 }", "must be at least 7"),
            ("awscc.ec2.Subnet { vpc_id = 'subnet-0123abcd' }", "must be an ID of the form vpc-"),
            ("awscc.ecr.Repository { image_tag_mutability_exclusion_filters = [] }", "must have at least 1 element"),
            ("awscc.iam.OidcProvider { client_id_list = 'a' }", "put it in `[` and `]`"),
            (
                "awscc.iam.Group { managed_policy_arns = ['arn:aws:iam::aws:policy/A', 'arn:aws:iam::aws:policy/A'] }",
                "an element twice",
            ),
        ],
    );
}

#[test]
fn enums_take_three_forms_and_give_the_api_value() {
    for word in ["enabled", "Enabled", "Status.enabled", "aws.s3.Bucket.VersioningConfiguration.Status.enabled"] {
        let input = format!("let b = awscc.s3.Bucket {{ versioning_configuration = {{ status = {word} }} }}");
        reports(&input, &[]);
        declares(&input, &["b {versioning_configuration = {status = 'Enabled'}}"]);
    }
    declares(
        "let zone = aws.AvailabilityZone.ZoneName.eu_west_1b
         let s = for z in [eu_west_1a, zone, 'eu-west-1c'] { awscc.ec2.Subnet { vpc_id = 'vpc-0123abcd'  availability_zone = z } }",
        &[
            "s[0] {availability_zone = 'eu-west-1a', vpc_id = 'vpc-0123abcd'}",
            "s[1] {availability_zone = 'eu-west-1b', vpc_id = 'vpc-0123abcd'}",
            "s[2] {availability_zone = 'eu-west-1c', vpc_id = 'vpc-0123abcd'}",
        ],
    );
    each_reports(
        "",
        &[
            ("awscc.ec2.Eip { domain = standrad }", "did you mean `standard`?"),
            ("awscc.ec2.Eip { domain = other }", "the choices are `vpc`, `standard`"),
            ("awscc.ec2.Eip { domain = Effect.vpc }", "`Effect` is another enum"),
            ("awscc.ec2.Eip { domain = 1 }", "takes a value of the enum Domain"),
        ],
    );
}

#[test]
fn a_value_beats_an_enum_word_and_a_declaration_does_not() {
    declares("let standard = 'vpc'  let ip = awscc.ec2.Eip { domain = standard }", &["ip {domain = 'vpc'}"]);
    declares("let vpc = awscc.ec2.Eip { domain = vpc }", &["vpc {domain = 'vpc'}"]);
}

#[test]
fn a_regions_full_word_serves_as_a_string() {
    declares("let q = awscc.sqs.Queue { tags = { In = aws.Region.eu_west_1 } }", &["q {tags = {In = 'eu-west-1'}}"]);
    reports("awscc.sqs.Queue { queue_name = Status.enabled }", &["an enum's word is no text"]);
}

#[test]
fn what_cloud_control_lacks_names_the_awscc_type() {
    let certificate =
        |rest: &str| format!("provider aws {{}}  let cert = aws.acm.Certificate {{ domain_name = 'a.com'  {rest}");
    for rest in ["managed_by = 'CLOUDFRONT' }", "}  let a = cert.managed_by"] {
        reports(&certificate(rest), &["`awscc.certificatemanager.Certificate`"]);
    }
}

#[test]
fn blocks() {
    let rule = "{ ip_protocol = all  cidr_ip = '0.0.0.0/0' }";
    for written in [format!("security_group_ingress {rule}"), format!("security_group_ingress = [{rule}]")] {
        declares(
            &format!("let g = awscc.ec2.SecurityGroup {{ group_description = 'a'  {written} }}"),
            &["g {group_description = 'a', security_group_ingress = [{cidr_ip = '0.0.0.0/0', ip_protocol = '-1'}]}"],
        );
    }
    declares(
        "let b = awscc.s3.Bucket { lifecycle_configuration = { rule { status = enabled }  rule { status = disabled } } }",
        &["b {lifecycle_configuration = {rules = [{status = 'Enabled'}, {status = 'Disabled'}]}}"],
    );
    reports(
        "awscc.s3.Bucket { lifecycle_configuration = { rule { status = enabled }  rules { status = enabled } } }",
        &["`rules` is given under two names"],
    );
    assert_eq!(
        fixed("awscc.s3.Bucket { versioning_configuration { status = enabled } }"),
        "awscc.s3.Bucket { versioning_configuration = { status = enabled } }"
    );
}

#[test]
fn tags_may_be_pairs() {
    for written in ["tags = { A = 'b' }", "tag { key = 'A'  value = 'b' }", "tags = [{ key = 'A', value = 'b' }]"] {
        declares(&format!("let q = awscc.sqs.Queue {{ {written} }}"), &["q {tags = {A = 'b'}}"]);
    }
    let late = load("let a = awscc.sqs.Queue {}  let b = awscc.sqs.Queue { tag { key = a.queue_name  value = 'v' } }");
    assert_eq!(
        World::default().with_resource("a", r#"{"queue_name": "k"}"#).resources(&late)[1],
        "b {tags = {k = 'v'}} after a"
    );
    each_reports(
        "",
        &[
            ("awscc.sqs.Queue { tags = { Key = 'A', Value = 'b' } }", "would be two tags"),
            ("awscc.sqs.Queue { tag { key = 'A' } }", "takes `key` and `value`"),
            (
                "awscc.sqs.Queue { tag { key = 'A'  value = 'b' }  tag { key = 'A'  value = 'c' } }",
                "two tags have this key",
            ),
        ],
    );
}

#[test]
fn policy_documents() {
    let role = |document: &str| format!("let r = awscc.iam.Role {{ assume_role_policy_document = {document} }}");
    declares(
        &role(
            "{ version = Version.2012_10_17
               statement {
                 effect = allow  action = 'sts:AssumeRole'  principal = { aws = ['111122223333'] }
                 condition = { for_any_value_string_like_if_exists = { 'aws:TagKeys' = 'a*' } }
               } }",
        ),
        &["r {assume_role_policy_document = {statement = [{action = 'sts:AssumeRole', condition = \
           {for_any_value_string_like_if_exists = {aws:TagKeys = 'a*'}}, effect = 'Allow', \
           principal = {aws = ['111122223333']}}], version = '2012-10-17'}}"],
    );
    reports(&role("'{\"Statement\": []}'"), &[]);
    for (document, fragment) in [
        ("'{\"Statement\": '", "must be a JSON document"),
        ("{ statement { effect = permit } }", "the choices are `allow`, `deny`"),
        ("{ statement { actions = ['a'] } }", "did you mean `action`?"),
        ("{ statement { principal = { servce = 'a' } } }", "did you mean `service`?"),
        ("{ statement { principal = 1 } }", "takes a String or a map"),
        ("{ statement { condition = { string_equal = {} } } }", "did you mean `string_equals`?"),
    ] {
        reports(&role(document), &[fragment]);
    }
}

#[test]
fn a_policy_in_a_string_is_checked_as_a_policy() {
    let role = |document: &str| format!("let r = awscc.iam.Role {{ assume_role_policy_document = {document} }}");
    let text = |statement: &str| format!(r#"'{{"Version": "2012-10-17", "Statement": {statement}}}'"#);
    for statement in [
        r#"{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": "*"}"#,
        r#"[{"Effect": "Deny", "NotAction": ["a:B"], "Principal": {"AWS": [111122223333]},
             "Condition": {"Bool": {"aws:SecureTransport": false}, "ForAnyValue:StringLike": {"a": ["${aws:userid}"]}}}]"#,
    ] {
        reports(&role(&text(statement)), &[]);
    }
    for (statement, kind, fragment) in [
        (r#"[{"Effect": "Permit"}]"#, "error[invalid-value]", "the choices are `Allow`, `Deny`"),
        (r#"[{}, {"Action": {"a": 1}}]"#, "error[type]", "Statement[1].Action` takes a String"),
        (r#"[{"Principal": ["a"]}]"#, "error[type]", "takes a String or a map"),
        (r#""Allow""#, "error[type]", "Statement` takes a list"),
        (r#"[{"Actions": "a:B"}]"#, "warning[unknown-attribute]", "did you mean `Action`?"),
        (r#"[{"not_action": "a:B"}]"#, "warning[unknown-attribute]", "did you mean `NotAction`?"),
        (r#"[{"Condition": {"StringEqual": {}}}]"#, "warning[unknown-attribute]", "did you mean `StringEquals`?"),
    ] {
        [kind, fragment].into_iter().for_each(|part| reports(&role(&text(statement)), &[part]));
    }
    let found = diagnostics(&role(&format!("secret({})", text(r#"[{"Actions": "a:B"}]"#))));
    assert!(found.len() == 1 && !found[0].render(carina_lang::Colour::Plain).contains("Action"), "{found:?}");
}

#[test]
fn a_reference_must_be_of_the_right_kind() {
    let prelude = "let subnet = awscc.ec2.Subnet { vpc_id = 'vpc-0123abcd' }  let queue = awscc.sqs.Queue {}";
    each_reports(
        prelude,
        &[
            (
                "awscc.ec2.RouteTable { vpc_id = subnet.subnet_id }",
                "takes an aws.ec2.Vpc.Id, and this is an aws.ec2.Subnet.Id",
            ),
            ("awscc.ec2.RouteTable { vpc_id = subnet }", "name one of its attributes"),
            ("awscc.sqs.Queue { queue_name = queue.delay_seconds }", "makes text of it"),
            ("awscc.sqs.Queue { tags = queue.queue_name }", "takes a map"),
        ],
    );
    reports(&format!("{prelude}  awscc.ec2.RouteTable {{ vpc_id = subnet.vpc_id }}"), &[]);
}

#[test]
fn what_becomes_known_later_is_checked_then() {
    let config = load("let q = awscc.sqs.Queue {}  let ip = awscc.ec2.Eip { domain = q.queue_name }");
    let with_name = |name: &str| {
        World::default().with_resource("q", &format!(r#"{{"queue_name": "{name}"}}"#)).resources(&config).remove(1)
    };
    assert_eq!(with_name("VPC"), "ip {domain = 'vpc'} after q");
    assert!(with_name("orders").contains("`domain` does not take 'orders'"));
}

#[test]
fn an_id_from_aws_is_taken_as_it_is() {
    let config = load(
        "let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }  let q = awscc.sqs.Queue {}
         let typed = awscc.ec2.RouteTable { vpc_id = vpc.vpc_id }
         let plain = awscc.ec2.RouteTable { vpc_id = q.queue_name }",
    );
    let world = World::default()
        .with_resource("vpc", r#"{"vpc_id": "vpc-1"}"#)
        .with_resource("q", r#"{"queue_name": "vpc-1"}"#);
    let found = world.resources(&config);
    assert_eq!(found[2], "typed {vpc_id = 'vpc-1'} after vpc");
    assert!(found[3].contains("must be an ID of the form vpc-"));
}

#[test]
fn prefixes() {
    let config = load(
        "let b = awscc.s3.Bucket { bucket_name_prefix = 'logs-' }  let q = awscc.sqs.Queue { queue_name = b.bucket_name }",
    );
    assert_eq!(config.resources[0].prefixes["bucket_name"], "logs-");
    assert!(config.resources[0].attributes.is_empty());
    each_reports(
        "let q = awscc.sqs.Queue {}",
        &[
            ("awscc.s3.Bucket { bucket_name_prefix = '' }", "is empty"),
            ("awscc.s3.Bucket { bucket_name_prefix = 'a'  bucket_name = 'logs' }", "are both given"),
            ("awscc.s3.Bucket { bucket_name_prefix = q.queue_name }", "must be known while loading"),
            ("awscc.logs.LogGroup { log_group_name_prefix = 'a b' }", "with its 8 random characters must match"),
            ("awscc.s3.Bucket { colour_prefix = 'a' }", "no attribute `colour_prefix`"),
        ],
    );
}

#[test]
fn a_typo_comes_with_its_fix() {
    assert_eq!(
        fixed(
            "let name = 'a'  let q = awscc.sqs.Queue { queue_nmae = 'q'  tags = { A = nmae, B = uper('b') } }  exports { a: Strnig = q.queue_ulr }  awscc.ec2.Eip { domain = standrad }  awscc.sqs.Qeueu {}"
        ),
        "let name = 'a'  let q = awscc.sqs.Queue { queue_name = 'q'  tags = { A = name, B = upper('b') } }  exports { a: String = q.queue_url }  awscc.ec2.Eip { domain = standard }  awscc.sqs.Queue {}"
    );
}
