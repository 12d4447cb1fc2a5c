//! What is written for Terraform or CloudFormation gets the way to write it here.

use crate::harness::*;

#[test]
fn a_name_from_another_tool_gets_its_equivalent() {
    for (input, help) in [
        ("iam.RolePolicyAttachment {}", "`managed_policy_arns` of `awscc.iam.Role`"),
        ("aws.iam.RolePolicyAttachment {}", "`managed_policy_arns` of `awscc.iam.Role`"),
        ("awscc.iam.Policy {}", "`awscc.iam.ManagedPolicy`"),
        ("awscc.iam.AccessKey {}", "outside the stack"),
        ("aws.lambda.Function {}", "use `awscc.lambda.Function`"),
        ("aws_s3_bucket {}", "use `awscc.s3.Bucket`"),
        ("aws_db_instance {}", "use `awscc.rds.DbInstance`"),
        ("aws_codebuild_project {}", "cannot provision awscc.codebuild.Project"),
        ("security_group_rule {}", "`awscc.ec2.SecurityGroupIngress`"),
        ("acm_certificate_validation {}", "`status` of `aws.acm.Certificate`"),
        ("random_password {}", "`generate_secret_string`"),
        ("Custom.S3AutoDeleteObjects {}", "force_delete"),
        ("Custom.Anything {}", "nothing is run during an apply"),
        ("resource \"aws_lb\" \"web\" {}", "use `awscc.elasticloadbalancingv2.LoadBalancer`"),
        ("data \"archive_file\" \"code\" {}", "`archive` of `aws.s3.Object`"),
        ("data aws_region {}", "`read aws.meta.Region`"),
        ("exports { id = data.aws_caller_identity.me.account_id }", "`read aws.sts.CallerIdentity`"),
        ("vpc {}", "bring it in with"),
        ("customer_portal {}", "bring it in with"),
    ] {
        let found: Vec<String> = diagnostics(input).iter().map(summary).collect();
        assert!(found.len() == 1 && found[0].contains(help), "{input}: {found:#?}");
    }
}
