use crate::harness::*;

const AWSCC: &str = "provider awscc { region = aws.Region.eu_west_1 }";
const VALUE: &str = "provider awscc {}  let v = read aws.secretsmanager.SecretValue { secret_id = 'db' }";

#[test]
fn what_a_lookup_lacks_is_said_at_its_line() {
    each_reports(
        AWSCC,
        &[
            (
                "let a = read awscc.eks.Nodegroup { nodegroup_name = 'a' }",
                "at `awscc.eks.Nodegroup`: a `read` of awscc.eks.Nodegroup needs `cluster_name`",
            ),
            ("let a = read awscc.route53.RecordSet { name = 'a' }", "needs `hosted_zone_id`, or `hosted_zone_name`"),
            (
                "let a = read awscc.iam.RolePolicy { role_name = 'a' }",
                "cannot be listed, so a `read` of it needs `policy_name`",
            ),
            ("let a = read awscc.secretsmanager.Secret { secret_string = 'a' }", "`secret_string` is write-only"),
            ("let a = read awscc.lambda.Function { code = { zip_file = 'a' } }", "is write-only"),
            ("let a = read awscc.s3.Bucket { bucket_nam = 'abc' }", "did you mean `bucket_name`"),
            ("let a = read awscc.ec2.Vpc { vpc_id = if false { 'vpc-0123' } }", "anything would match"),
            ("let a = read awscc.ec2.Vpc { tags = { Name = if false { 'a' } } }", "anything would match"),
            ("let a = read aws.ec2.Image { name = 'a*' }", "needs `owners`"),
            ("let a = read aws.ec2.Image { name = 'a*'  owners = [] }", "at least 1 element"),
        ],
    );
}

#[test]
fn a_lookup_takes_outputs_blocks_and_parts_of_structs() {
    for lookup in [
        "awscc.ec2.Vpc {}",
        "awscc.iam.Role { arn = 'arn:aws:iam::123456789012:role/a' }",
        "awscc.ec2.Vpc { tag { key = 'Name'  value = 'a' } }",
        "awscc.ec2.SecurityGroup { security_group_ingress = [{ from_port = 22 }] }",
        "awscc.elasticloadbalancingv2.ListenerRule { listener_arn = 'arn:aws:elasticloadbalancing:eu-west-1:1:listener/a' }",
    ] {
        reports(&format!("{AWSCC}  let a = read {lookup}"), &[]);
    }
}

#[test]
fn an_aws_data_source_needs_only_an_awscc_provider() {
    let me = "let me = read aws.sts.CallerIdentity";
    reports(&format!("{AWSCC}  {me} {{}}"), &[]);
    reports(&format!("let far = provider awscc {{}}  {me} {{ directives {{ provider = far }} }}"), &[]);
    reports(&format!("let far = provider awscc {{}}  {me} {{}}"), &["every `awscc` provider is named"]);
    reports(&format!("{AWSCC}  aws.ec2.Vpc {{ cidr_block = '10.0.0.0/16' }}"), &["needs a `provider aws` block"]);
    assert_eq!(load(&format!("{AWSCC}  provider aws {{}}  {me} {{}}")).resources[0].provider.0, 1);
}

#[test]
fn the_region_is_known_while_loading_wherever_its_provider_stands() {
    let config = load(
        "let size = { 'eu-west-1' = 'small'  'cn-north-1' = 'large' }
         let chosen = size[there.name]
         let tags = { Region = here.name }
         let here = read aws.meta.Region {}
         let there = read aws.meta.Region { directives { provider = china } }
         let q = if here.partition == 'aws' { awscc.sqs.Queue { queue_name_prefix = \"${here.name}-\" } }
         exports { all = [chosen, there.partition, there.url_suffix, here.url_suffix] }
         provider awscc { region = aws.Region.eu_west_1  default_tags = tags }
         let china = provider awscc { region = 'cn-north-1'  default_tags = tags }",
    );
    assert_eq!(World::default().export(&config, "all"), "['large', 'aws-cn', 'amazonaws.com.cn', 'amazonaws.com']");
    assert_eq!(config.resources[2].prefixes["queue_name"], "eu-west-1-");
    reports(
        "let here = read aws.meta.Region {}  provider awscc { region = here.name }",
        &["cannot depend on a resource"],
    );
}

#[test]
fn nothing_is_looked_up_by_a_secret() {
    each_reports(
        VALUE,
        &[
            ("let a = read awscc.ec2.Vpc { tags = { Name = substr(0, 1, v.value) } }", "`tags` is secret"),
            ("let a = read awscc.ssm.Parameter { name = 'a'  value = v.value }", "`value` is secret"),
            ("let a = read aws.ec2.Image { owners = ['self']  name = v.value }", "`name` is secret"),
            ("let a = read aws.secretsmanager.SecretValue { secret_id = v.value }", "`secret_id` is secret"),
        ],
    );
}

#[test]
fn a_dynamic_reference_is_told_our_form() {
    each_reports(
        AWSCC,
        &[
            (
                "exports { a = '{{resolve:secretsmanager:db:SecretString:password}}' }",
                "read aws.secretsmanager.SecretValue",
            ),
            ("exports { a = 'x{{resolve:ssm:/a}}' }", "read awscc.ssm.Parameter"),
            ("exports { a = '{{resolve:ssm-secure:/a}}' }", "use `decrypt`"),
        ],
    );
}
