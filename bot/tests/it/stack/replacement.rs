//! Replacing and deleting, and the order of both.

use carina_sandbox::{Action, Effect, Fault};
use serde_json::json;

use super::project::{NETWORK, Project, log_group, steps};

#[test]
fn a_replacement_names_its_cause_and_drags_its_dependents_along() {
    let project = Project::with(NETWORK);
    let plan = project.edit("10.0.0.0/16", "10.0.0.0/17").plan();
    assert_eq!(plan["changes"][0]["forced_by"], json!(["cidr_block"]));
    assert_eq!(plan["changes"][1]["forced_by"], json!(["vpc_id"]));
    let done = steps(&project.apply());
    assert_eq!((done.len(), done[0].as_str(), done[3].as_str()), (4, "Create VPC", "Delete VPC"));
}

#[test]
fn what_only_aws_can_judge_may_need_replacing_and_is_replaced_on_request() {
    let project = Project::with("let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16'  instance_tenancy = default }");
    let plan = project.edit("= default", "= dedicated").plan();
    assert_eq!(plan["changes"][0]["may_need_replacing"], json!(["instance_tenancy"]));
    project.cloud.set_faults([Fault::on(Action::Update, Effect::Fail("NotUpdatable".into()))]).unwrap();
    project.run("apply --auto-approve").fails(&["--replace vpc"]);
    project.writes();
    project.run("apply --auto-approve --replace vcp").fails(&["there is no vcp to replace"]);
    project.run("apply --auto-approve --replace vpc").succeeds();
    assert_eq!(steps(&project.writes()), ["Delete VPC", "Create VPC"]);
}

#[test]
fn prevent_destroy_stops_a_replacement_a_cascade_an_orphan_and_a_destroy() {
    let protected = NETWORK.replace("/24'", "/24'  directives { prevent_destroy = true }");
    let project = Project::with(&protected);
    for edited in [protected.replace("10.0.1.", "10.0.2."), protected.replace("/16", "/17"), String::new()] {
        project.write(&edited).run("apply --auto-approve").fails(&["awscc.ec2.Subnet subnet", "prevent_destroy"]);
    }
    project.write(&protected).run("destroy --auto-approve").fails(&["--force"]);
    assert_eq!(project.writes(), []);
    project.run("destroy --auto-approve --force").succeeds();
    assert_eq!(project.cloud.resources().unwrap(), []);
}

#[test]
fn force_delete_empties_a_bucket_even_after_its_declaration_is_gone() {
    let project =
        Project::with("let data = awscc.s3.Bucket { bucket_name = 'data'  directives { force_delete = true } }");
    project.cloud.put_object("data", "report.csv").unwrap();
    project.write(&log_group("other")).apply();
    assert!(project.existing("AWS::S3::Bucket").is_empty());
}
