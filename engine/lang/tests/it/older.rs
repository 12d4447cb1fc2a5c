//! Older spellings mean what today's do, and their fixes give today's.

use crate::harness::*;

#[track_caller]
fn upgrades(older: &str, modern: &str) {
    let warnings = diagnostics(older);
    assert!(
        !warnings.is_empty() && warnings.iter().all(|found| found.code == carina_lang::OLDER_SPELLING),
        "{warnings:#?}"
    );
    assert_eq!(fixed(older), modern);
    reports(modern, &[]);
    assert_eq!(World::default().resources(&load(older)), World::default().resources(&load(modern)));
}

#[test]
fn type_names() {
    for older in ["awscc.ec2_vpc", "awscc.ec2.vpc"] {
        upgrades(&format!("{older} {{ cidr_block = '10.0.0.0/16' }}"), "awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }");
    }
    upgrades(
        "provider aws {}  let me = read aws.sts.caller_identity {}",
        "provider aws {}  let me = read aws.sts.CallerIdentity {}",
    );
}

#[test]
fn enums_and_regions() {
    upgrades("awscc.ec2.Eip { domain = \"VPC\" }", "awscc.ec2.Eip { domain = vpc }");
    upgrades(
        "provider awscc { region = awscc.Region.us_east_1 }  awscc.ec2.Eip {}",
        "provider awscc { region = aws.Region.us_east_1 }  awscc.ec2.Eip {}",
    );
    upgrades(
        "awscc.s3.Bucket { versioning_configuration = { status = awscc.s3.bucket.VersioningConfigurationStatus.Enabled } }",
        "awscc.s3.Bucket { versioning_configuration = { status = aws.s3.Bucket.VersioningConfiguration.Status.enabled } }",
    );
}

#[test]
fn the_spelling_that_aws_uses_is_not_older() {
    reports(
        "provider awscc { region = 'us-east-1' }
         awscc.elasticloadbalancingv2.TargetGroup { protocol = 'HTTPS' }
         awscc.s3.Bucket { versioning_configuration = { status = 'Enabled' } }
         awscc.iam.Role { assume_role_policy_document = { version = '2012-10-17'  statement { effect = 'Allow' } } }",
        &[],
    );
}

#[test]
fn a_fix_never_changes_the_meaning() {
    upgrades(
        "let vpc = 'standard'  awscc.ec2.Eip { domain = 'VPC' }",
        "let vpc = 'standard'  awscc.ec2.Eip { domain = Domain.vpc }",
    );
    reports("let both = ['VPC']  awscc.ec2.Eip { domain = both[0]  tags = { A = both[0] } }", &[]);
    reports("let c = { status = 'enabled' }  awscc.s3.Bucket { versioning_configuration = c  tags = c }", &[]);
    reports("awscc.ec2.Eip { domain = 'VPC' |> lower() }", &[]);
}

#[test]
fn lifecycle_and_annotations() {
    let older = "awscc.ec2.Eip { lifecycle { prevent_destroy = true } }";
    upgrades(older, "awscc.ec2.Eip { directives { prevent_destroy = true } }");
    assert!(load(older).resources[0].directives.prevent_destroy);
    upgrades(
        "exports { a: list(string) = []  b: cidr = '10.0.0.0/8'  c: ref(awscc.ec2.vpc) = 'vpc-1' }",
        "exports { a: list(String) = []  b: Ipv4Cidr = '10.0.0.0/8'  c: awscc.ec2.Vpc = 'vpc-1' }",
    );
}

#[test]
fn a_block_of_tags() {
    upgrades("awscc.sqs.Queue { tag { A = 'b'  C = 'd' } }", "awscc.sqs.Queue { tags = { A = 'b'  C = 'd' } }");
    declares("let q = awscc.sqs.Queue { tag { A = 'b' }  tag { C = 'd' } }", &["q {tags = {A = 'b', C = 'd'}}"]);
}

#[test]
fn modules() {
    let module = "\n--- m/main.crn\narguments { name: String }  let q = awscc.sqs.Queue { queue_name = name }";
    for older in ["import './m' as m", "let m = import './m'"] {
        upgrades(
            &format!("{older}  let a = m {{ name = 'x' }}{module}"),
            &format!("let m = use {{ source = './m' }}  let a = m {{ name = 'x' }}{module}"),
        );
    }
    let one_file = "let m = use { source = './modules/m.crn' }  let a = m { name = 'x' }  exports { arn = a.arn }
        --- modules/m.crn
        input { name: String }
        let q = awscc.sqs.Queue { queue_name = input.name }
        output { arn: String = q.arn }
        --- modules/other.crn
        not read";
    reports(one_file, &["one file is an older form", "write `arguments`", "write `name`", "write `attributes`"]);
    declares(one_file, &["a.q {queue_name = 'x'}"]);
}

#[test]
fn remote_state() {
    let input = "let net = remote_state { path = '../net/carina.state.json' }  exports { id = net.vpc.vpc_id }";
    reports(input, &["`remote_state` is an older spelling"]);
    let world = World::default().with_exports("net", json(r#"{"vpc": {"vpc_id": "vpc-1"}}"#));
    assert_eq!(world.export(&load(input), "id"), "'vpc-1'");
}
