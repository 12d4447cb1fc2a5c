//! Flags, output and exit codes.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use super::project::{NETWORK, Project, Ran, log_group, steps};

#[test]
fn a_stack_is_created_in_order_and_destroyed_in_reverse() {
    let project = Project::new();
    assert_eq!(steps(&project.write(NETWORK).apply()), ["Create VPC", "Create Subnet"]);
    assert_eq!(project.run("state list").succeeds(), "awscc.ec2.Subnet subnet\nawscc.ec2.Vpc vpc\n");
    assert!(project.run("destroy --auto-approve").succeeds().ends_with("Done: 0 created, 0 updated, 2 deleted.\n"));
    assert_eq!(steps(&project.writes()), ["Delete Subnet", "Delete VPC"]);
    assert_eq!(project.state()["resources"], json!([]));
}

#[test]
fn the_plan_as_text() {
    let project = Project::with(&format!(
        "{NETWORK}{}let jobs = awscc.sqs.Queue {{ queue_name = 'jobs'  visibility_timeout = 30 }}",
        log_group("audit")
    ));
    project.edit("10.0.1.0/24", "10.0.2.0/24").edit("= 30", "= 90");
    project.edit(
        &log_group("audit"),
        "let where = awscc.ssm.Parameter { name = 'where'  type = string  value = \"in ${subnet.subnet_id}\" }\n",
    );
    insta::assert_snapshot!(project.run("plan").succeeds());
}

#[test]
fn the_plan_as_json() {
    let project = Project::with(&log_group("audit"));
    project.write_file("net/main.crn", "provider awscc { region = 'us-east-1' }\nlet vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }\nexports { vpc_id = vpc.vpc_id }");
    project.write(
        "let network = upstream_state { source = '../net' }
         let web = awscc.ec2.SecurityGroup { group_description = 'web'  vpc_id = network.vpc_id }",
    );
    let plan = project.plan();
    assert_eq!(plan["format_version"], 1);
    assert_eq!(
        plan["summary"],
        json!({ "create": 1, "update": 0, "replace": 0, "delete": 1, "import": 0, "move": 0, "forget": 0 })
    );
    assert_eq!(
        plan["changes"][0],
        json!({ "action": "create", "type": "awscc.ec2.SecurityGroup", "name": "web", "before": null,
                "after": { "group_description": "web" },
                "unknowns": [{ "path": "vpc_id", "reason": "upstream_ref", "waits_for": "network.vpc_id" }] })
    );
    let orphan = &plan["changes"][1];
    assert_eq!((&orphan["orphan"], &orphan["before"]["log_group_name"]), (&json!(true), &json!("audit")));

    project.run("apply --auto-approve").fails(&["network.vpc_id is not known", "apply that stack first"]);
    assert_eq!(project.writes(), []);
    project.run("apply ../net --auto-approve").succeeds();
    project.apply();
    assert_eq!(
        project.existing("AWS::EC2::SecurityGroup")[0]["VpcId"],
        project.run("export vpc_id ../net --raw").succeeds()
    );
}

#[test]
fn markdown_and_html_show_the_same_change() {
    let project = Project::new();
    project.write(&log_group("audit"));
    assert!(project.run("plan --format markdown").succeeds().contains("+ awscc.logs.LogGroup audit"));
    let page = project.run("plan --format html").succeeds();
    assert!(page.contains("<html") && page.contains("awscc.logs.LogGroup audit"), "{page}");
}

#[test]
fn a_change_to_exports_or_directives_alone_is_a_change_and_is_saved() {
    let project = Project::with(&log_group("audit"));
    project.run("plan --detailed-exitcode").succeeds();
    project.write_file("app/exports.crn", "exports { group = audit.log_group_name }");
    project.run("plan --detailed-exitcode").ends(2, &[]);
    assert_eq!(project.apply(), []);
    assert_eq!(project.run("export --json").succeeds(), "{\n  \"group\": \"audit\"\n}\n");

    project.edit("'audit'", "'audit'  directives { prevent_destroy = true }");
    project.run("plan --detailed-exitcode").ends(2, &[]);
    assert_eq!(project.apply(), []);
    assert_eq!(project.state()["resources"][0]["directives"]["prevent_destroy"], true);
}

#[test]
fn only_yes_goes_ahead() {
    let project = Project::new();
    project.write(&log_group("audit"));
    for (answer, writes) in [("", 0), ("y\n", 0), ("yes\n", 1)] {
        let mut child = project.command("apply").stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(answer.as_bytes()).unwrap();
        Ran::from(child).succeeds();
        assert_eq!(project.writes().len(), writes, "after {answer:?}");
    }
}

#[test]
fn a_plan_without_refresh_needs_no_credentials() {
    let project = Project::new();
    project.write_file("app/main.crn", &format!("provider awscc {{ region = 'us-east-1' }}\n{NETWORK}"));
    let mut plan = project.command("plan --refresh=false");
    plan.env_remove("CARINA_SANDBOX").env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    assert!(Ran::from(plan.spawn().unwrap()).succeeds().ends_with("Plan: 2 to add, 0 to change, 0 to destroy.\n"));
    assert_eq!(std::fs::read_dir(project.path("app")).unwrap().count(), 1);
}

#[test]
fn state_show_and_refresh() {
    let project = Project::with(&format!("{}{}", log_group("kept"), log_group("lost")));
    project.cloud.tamper(super::project::LOG_GROUP, "kept", |group| group["RetentionInDays"] = json!(7)).unwrap();
    project.cloud.vanish(super::project::LOG_GROUP, "lost").unwrap();
    assert!(project.run("state refresh").succeeds().ends_with("Refreshed: 1 changed, 1 gone.\n"));
    assert!(project.run("state show kept").succeeds().contains("  retention_in_days = 7\n"));
    project.run("state show lost").fails(&["state has no lost"]);
    assert_eq!(project.changes(), ["create lost"]);
}

#[test]
fn a_loop_over_what_the_apply_finds_out_is_expanded_by_that_apply() {
    let project = Project::new();
    project.write(
        "let zone = awscc.route53.HostedZone { name = 'example.com' }
         let servers = for (i, server) in zone.name_servers {
           awscc.ssm.Parameter { name = \"/servers/${i}\"  type = string  value = server }
         }",
    );
    let plan = project.plan();
    assert_eq!((&plan["summary"]["create"], &plan["loops"][0]["waits_for"]), (&json!(1), &json!("zone.name_servers")));
    project.apply();
    let mut servers = project.existing("AWS::Route53::HostedZone")[0]["NameServers"].as_array().unwrap().clone();
    assert!(!servers.is_empty());
    let mut values: Vec<_> = project.existing("AWS::SSM::Parameter").iter().map(|held| held["Value"].clone()).collect();
    [&mut servers, &mut values].into_iter().for_each(|list| list.sort_by_key(ToString::to_string));
    assert_eq!(values, servers);
}

#[test]
fn a_wait_holds_back_what_reads_through_it() {
    let project = Project::new();
    project.write(
        "let flag = awscc.ssm.Parameter { name = 'flag'  type = string  value = 'down' }
         let up = wait flag { until = flag.value == 'up'  timeout = 1s }
         let later = awscc.logs.LogGroup { log_group_name = up.name }",
    );
    project.run("apply --auto-approve").fails(&["value was not as expected after 1 s", "skipped"]);
    assert_eq!(steps(&project.writes()), ["Create Parameter"]);
    assert_eq!(steps(&project.edit("'down'", "'up'").apply()), ["Update Parameter", "Create LogGroup"]);
}

#[test]
fn check_iam_advises_and_does_not_fail_the_plan() {
    let project = Project::with(&log_group("old"));
    project.write(&log_group("new")).run("plan --check-iam").ends(0, &["IAM allows every action"]);
    let denied_actions = ["logs:DeleteLogGroup", "logs:CreateLogGroup"].map(str::to_owned).to_vec();
    project.set_conditions(carina_sandbox::Conditions { denied_actions, ..Default::default() });
    let sure = "IAM denies logs:DeleteLogGroup for awscc.logs.LogGroup old";
    project
        .run("plan --check-iam")
        .ends(0, &[sure, "whether IAM allows logs:CreateLogGroup for awscc.logs.LogGroup new"]);
}

#[test]
fn record_types_and_validation_methods_are_words() {
    let project = Project::with(
        "awscc.certificatemanager.Certificate { domain_name = 'example.com'  validation_method = dns }
         awscc.route53.RecordSet { hosted_zone_id = 'Z1'  name = 'a.example.com'  type = cname }",
    );
    assert_eq!(project.existing("AWS::CertificateManager::Certificate")[0]["ValidationMethod"], "DNS");
    assert_eq!(project.existing("AWS::Route53::RecordSet")[0]["Type"], "CNAME");
}

#[test]
fn a_record_with_another_name_is_another_record() {
    let project = Project::with(
        "let r = awscc.route53.RecordSet { hosted_zone_id = 'Z1'  name = 'a.example.com'  type = cname }",
    );
    assert_eq!(project.edit("a.example.com", "A.example.com.").changes(), [""; 0]);
    assert_eq!(project.edit("A.example", "b.example").changes(), ["replace r"]);
    project.apply();
    assert!(project.state()["resources"][0]["identifier"].as_str().unwrap().starts_with("b.example.com"));
}
