//! What counts as a change, and what is sent for it.

use carina_sandbox::{Action, Effect, Fault};
use serde_json::{Value as Json, json};

use super::project::{LOG_GROUP, Project};

const NOTHING: [&str; 0] = [];

/// Applies, and gives the one patch that was sent.
#[track_caller]
fn patch(project: &Project) -> Json {
    let writes = project.apply();
    assert_eq!(writes.len(), 1, "{writes:?}");
    writes[0].document.clone().unwrap()
}

#[test]
fn writing_down_what_aws_already_has_changes_nothing() {
    let project = Project::with("let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }");
    let vpc = project.existing("AWS::EC2::VPC")[0]["VpcId"].as_str().unwrap().to_owned();
    project.cloud.tamper("AWS::EC2::VPC", &vpc, |vpc| vpc["InstanceTenancy"] = json!("dedicated")).unwrap();
    assert_eq!(project.changes(), NOTHING);
    for spelling in ["dedicated", "InstanceTenancy.dedicated", "'dedicated'"] {
        project
            .write(&format!("let vpc = awscc.ec2.Vpc {{ cidr_block = '10.0.0.0/16'  instance_tenancy = {spelling} }}"));
        assert_eq!(project.changes(), NOTHING, "{spelling}");
    }
}

#[test]
fn an_attribute_that_is_no_longer_written_is_removed() {
    let project = Project::with("let logs = awscc.logs.LogGroup { log_group_name = 'logs'  retention_in_days = 7 }");
    assert_eq!(patch(project.edit("= 7", "= 14")), json!([{ "op": "add", "path": "/RetentionInDays", "value": 14 }]));
    assert_eq!(
        patch(project.edit("retention_in_days = 14", "")),
        json!([{ "op": "remove", "path": "/RetentionInDays" }])
    );
}

#[test]
fn a_removed_tag_goes_and_the_tags_of_others_stay() {
    let project =
        Project::with("let logs = awscc.logs.LogGroup { log_group_name = 'logs'  tags = { A = '1'  B = '2' } }");
    let theirs = json!({ "Key": "Theirs", "Value": "x" });
    project
        .cloud
        .tamper(LOG_GROUP, "logs", |group| group["Tags"].as_array_mut().unwrap().push(theirs.clone()))
        .unwrap();
    assert_eq!(project.changes(), NOTHING);
    project.edit("B = '2'", "").apply();
    let mut tags = project.existing(LOG_GROUP)[0]["Tags"].as_array().unwrap().clone();
    tags.sort_by_key(ToString::to_string);
    assert_eq!(tags, [json!({ "Key": "A", "Value": "1" }), theirs.clone()]);
    project.edit("tags = { A = '1'   }", "").apply();
    assert_eq!(project.existing(LOG_GROUP)[0]["Tags"], json!([theirs]));
}

#[test]
fn nested_values_that_others_set_survive_an_update_beside_them() {
    let project = Project::with(
        "let site = awscc.s3.Bucket { bucket_name = 'site'  website_configuration = { index_document = 'a.html' } }",
    );
    project
        .cloud
        .tamper("AWS::S3::Bucket", "site", |site| site["WebsiteConfiguration"]["ErrorDocument"] = json!("e.html"))
        .unwrap();
    project.edit("a.html", "b.html").apply();
    assert_eq!(
        project.existing("AWS::S3::Bucket")[0]["WebsiteConfiguration"],
        json!({ "IndexDocument": "b.html", "ErrorDocument": "e.html" })
    );
}

#[test]
fn a_write_only_value_is_compared_with_state_and_sent_again_with_every_update() {
    let project = Project::with(
        "let p = awscc.ssm.Parameter { name = 'p'  type = string  value = 'one'  description = 'first' }",
    );
    project.edit("one", "two").apply();
    assert_eq!(project.existing("AWS::SSM::Parameter")[0]["Description"], "first");
    assert_eq!(project.edit("first", "second").changes(), ["update p"]);
    project.apply();
    assert_eq!(project.existing("AWS::SSM::Parameter")[0]["Description"], "second");
}

#[test]
fn the_order_of_an_unordered_list_is_no_change() {
    let (ssh, web) = (
        "{ ip_protocol = tcp  from_port = 22  to_port = 22  cidr_ip = '10.0.0.0/8' }",
        "{ ip_protocol = all  cidr_ip = '10.1.0.0/16' }",
    );
    let group = |rules: &str| {
        format!("let g = awscc.ec2.SecurityGroup {{ group_description = 'g'  security_group_ingress = [{rules}] }}")
    };
    let project = Project::with(&group(&format!("{ssh}, {web}")));
    assert_eq!(project.write(&group(&format!("{web}, {ssh}"))).changes(), NOTHING);
    assert_eq!(project.write(&group(web)).changes(), ["update g"]);
}

#[test]
fn a_policy_is_compared_by_meaning_and_a_statement_added_in_aws_is_drift() {
    let project = Project::with(
        "let role = awscc.iam.Role {
           role_name = 'role'
           assume_role_policy_document = {
             version = '2012-10-17'
             statement { effect = allow  action = ['sts:AssumeRole']  principal = { aws = '111122223333' } }
           }
         }",
    );
    let set = |statements: Json| {
        project
            .cloud
            .tamper("AWS::IAM::Role", "role", |role| role["AssumeRolePolicyDocument"]["Statement"] = statements)
            .unwrap()
    };
    let respelt = json!({ "Effect": "Allow", "Action": "sts:AssumeRole", "Principal": { "AWS": "arn:aws:iam::111122223333:root" } });
    set(json!([respelt]));
    assert_eq!(project.changes(), NOTHING);
    set(json!([respelt, { "Effect": "Allow", "Action": "sts:AssumeRole", "Principal": "*" }]));
    assert_eq!(project.changes(), ["update role"]);
}

#[test]
fn an_ignored_attribute_is_set_at_creation_and_then_left_to_others() {
    let project = Project::with(
        "let q = awscc.sqs.Queue {
           queue_name = 'q'  visibility_timeout = 30  delay_seconds = 1
           directives { ignore_changes = [visibility_timeout] }
         }",
    );
    let queue = project.existing("AWS::SQS::Queue").remove(0);
    assert_eq!(queue["VisibilityTimeout"], 30);
    project
        .cloud
        .tamper("AWS::SQS::Queue", queue["QueueUrl"].as_str().unwrap(), |queue| queue["VisibilityTimeout"] = json!(99))
        .unwrap();
    assert_eq!(project.changes(), NOTHING);
    assert_eq!(patch(project.edit("= 1", "= 2")), json!([{ "op": "add", "path": "/DelaySeconds", "value": 2 }]));
}

#[test]
fn an_ignored_write_only_value_is_not_sent_again_unless_aws_requires_it() {
    let project = Project::with(
        "let db = awscc.rds.DbInstance {
           db_instance_class = 'small'  master_user_password = 'first-pass'
           directives { ignore_changes = [master_user_password] }
         }
         let worker = awscc.lambda.Function {
           role = 'arn:aws:iam::123456789012:role/worker'  code = { zip_file = 'placeholder' }  memory_size = 256
           directives { ignore_changes = [code] }
         }
         let user = awscc.iam.User {
           login_profile = { password = secret('first-word')  password_reset_required = true }
           directives { ignore_changes = [login_profile.password] }
         }",
    );
    let class = json!([{ "op": "add", "path": "/DBInstanceClass", "value": "large" }]);
    assert_eq!(patch(project.edit("small", "large")), class);
    let sent = patch(project.edit("256", "512")).to_string();
    assert!(sent.contains("/MemorySize") && !sent.contains("placeholder"), "{sent}");
    project.edit("= true", "= false").run("plan").ends(0, &["sends login_profile.password again"]);
    assert!(patch(&project).to_string().contains("first-word"));
}

#[test]
fn an_ignored_secret_that_is_stored_whole_is_neither_removed_nor_a_change() {
    for ignored in ["login_profile", "login_profile.password"] {
        let project = Project::with(&format!(
            "let user = awscc.iam.User {{
               path = '/a/'  login_profile = secret({{ password = 'first-word'  password_reset_required = true }})
               directives {{ ignore_changes = [{ignored}] }}
             }}"
        ));
        assert_eq!(project.changes(), NOTHING);
        let password = json!({ "op": "add", "path": "/LoginProfile/Password", "value": "first-word" });
        assert_eq!(
            patch(project.edit("/a/", "/b/")),
            json!([password, { "op": "add", "path": "/Path", "value": "/b/" }])
        );
    }
}

#[test]
fn an_ignored_part_of_a_write_only_value_is_not_lost_when_the_rest_changes() {
    for (user_data, sent) in [("'first'", "first"), ("secret('first')", "later")] {
        let project = Project::with(&format!(
            "let template = awscc.ec2.LaunchTemplate {{
               launch_template_data = {{ user_data = {user_data}  instance_type = 't3.micro' }}
               directives {{ ignore_changes = [launch_template_data.user_data] }}
             }}"
        ));
        assert_eq!(project.edit("first", "later").changes(), NOTHING);
        project.edit("micro", "small").run("plan").ends(0, &["sends launch_template_data.user_data again"]);
        assert_eq!(patch(&project)[0]["value"], json!({ "InstanceType": "t3.small", "UserData": sent }));
    }
}

fn listener(client_secret: &str, directives: &str) -> Project {
    Project::with(&format!(
        "let listener = awscc.elasticloadbalancingv2.Listener {{
           load_balancer_arn = 'arn:aws:elasticloadbalancing:us-east-1:123456789012:loadbalancer/app/a/b'  port = 443
           default_actions = [{{ type = 'authenticate-oidc'  authenticate_oidc_config = {{
             client_id = 'a'  client_secret = {client_secret}
             issuer = 'i'  token_endpoint = 't'  user_info_endpoint = 'u'  authorization_endpoint = 'e'
           }} }}]
           directives {{ {directives} }}
         }}"
    ))
}

#[test]
fn an_ignored_list_is_not_sent_for_the_write_only_value_in_it() {
    let project = listener("'first-word'", "ignore_changes = [default_actions]");
    assert_eq!(patch(project.edit("443", "444")), json!([{ "op": "add", "path": "/Port", "value": 444 }]));
}

#[test]
fn a_write_only_value_in_a_list_is_sent_again_after_an_update_that_may_have_changed_it() {
    for client_secret in ["'first-word'", "secret('first-word')"] {
        let project = listener(client_secret, "");
        let failure = Effect::FailAfterwards("NotStabilized".into());
        project.cloud.set_faults([Fault::on(Action::Update, failure).times(1)]).unwrap();
        project.edit("first-word", "other-word").run("apply --auto-approve").exits(1);
        project.writes();
        assert!(patch(project.edit("other-word", "first-word")).to_string().contains("first-word"));
        assert_eq!(project.changes(), NOTHING);
    }
}

#[test]
fn a_refused_update_claims_nothing() {
    let project = Project::with("let logs = awscc.logs.LogGroup { log_group_name = 'logs' }");
    project.cloud.tamper(LOG_GROUP, "logs", |group| group["RetentionInDays"] = json!(30)).unwrap();
    project.cloud.set_faults([Fault::on(Action::Update, Effect::AccessDenied)]).unwrap();
    project.edit(" }", " retention_in_days = 7 }").run("apply --auto-approve").exits(1);
    assert_eq!(project.edit("retention_in_days = 7", "").changes(), NOTHING);
}

#[test]
fn a_refresh_keeps_a_removal_pending() {
    let project = Project::with("let logs = awscc.logs.LogGroup { log_group_name = 'logs'  retention_in_days = 7 }");
    project.edit("retention_in_days = 7", "").run("state refresh").succeeds();
    assert_eq!(project.changes(), ["update logs"]);
}

#[test]
fn a_generated_name_is_kept_until_its_prefix_changes() {
    let project = Project::with("let logs = awscc.logs.LogGroup { log_group_name_prefix = 'app-' }");
    let name = || project.existing(LOG_GROUP)[0]["LogGroupName"].as_str().unwrap().to_owned();
    assert!(name().strip_prefix("app-").is_some_and(|ending| ending.len() == 8), "{}", name());
    assert_eq!(project.edit("app-", "web-").changes(), ["replace logs"]);
    project.apply();
    assert!(name().starts_with("web-"));
}
