//! When AWS or the process fails in mid-apply.

use std::process::Command;

use carina_sandbox::{Action, Conditions, Effect, Fault};
use carina_testkit::aws::MiniStack;
use serde_json::{Value as Json, json};

use super::project::{LOCK_KEY, LOG_GROUP, NETWORK, Project, Ran, STATE_KEY, log_group, steps, wait_until};

fn vpcs(count: usize) -> String {
    (0..count).map(|n| format!("let vpc{n} = awscc.ec2.Vpc {{ cidr_block = '10.{n}.0.0/16' }}\n")).collect()
}

#[test]
fn a_failure_skips_its_dependents_and_the_rest_is_kept() {
    let project = Project::new();
    project.write(&(log_group("audit") + NETWORK));
    project
        .cloud
        .set_faults([Fault::on(Action::Create, Effect::Fail("ServiceLimitExceeded".into())).of_type("AWS::EC2::VPC")])
        .unwrap();
    let ran = project
        .run("apply --auto-approve")
        .fails(&["ServiceLimitExceeded", "subnet: skipped creating, because of awscc.ec2.Vpc vpc"]);
    assert!(ran.stdout.contains("1 created, 0 updated, 0 deleted, 1 failed, 1 skipped"), "{}", ran.stdout);
    project.cloud.set_faults([]).unwrap();
    assert_eq!(steps(&project.apply()), ["Create VPC", "Create Subnet"]);
}

#[test]
fn throttling_and_lost_responses_make_nothing_twice() {
    let project = Project::new();
    project.write(&vpcs(6));
    let faults = [
        Fault::on(Action::Create, Effect::LoseResponse).times(2),
        Fault::on(Action::Create, Effect::Throttle).times(3),
        Fault::on(Action::Poll, Effect::ServerError).times(2),
    ];
    project.cloud.set_faults(faults).unwrap();
    project.apply();
    assert_eq!(project.existing("AWS::EC2::VPC").len(), 6);
}

#[test]
fn someone_elses_resource_is_never_adopted() {
    let project = Project::new();
    project.cloud.plant("us-east-1", LOG_GROUP, json!({ "LogGroupName": "audit" })).unwrap();
    let block = "import { to = awscc.logs.LogGroup 'audit'  id = 'audit' }";
    project.write(&log_group("audit")).run("apply --auto-approve").fails(&["AlreadyExists", block]);
    assert_eq!(project.run("state list").succeeds(), "");
    assert_eq!(project.write_file("app/import.crn", block).apply(), []);
}

#[test]
fn what_was_created_and_cannot_be_read_is_neither_created_again_nor_replaced() {
    let project = Project::new();
    project.write(&log_group("audit")).cloud.set_faults([Fault::on(Action::Read, Effect::AccessDenied)]).unwrap();
    project.run("apply --auto-approve").ends(2, &["with a warning"]);
    assert!(project.changes().is_empty());

    project
        .write_file("app/user.crn", "let user = awscc.ssm.Parameter { name = 'u'  type = string  value = audit.arn }");
    assert_eq!(project.plan()["changes"][0]["unknowns"][0]["reason"], "post_create_read_incomplete");
    project.cloud.set_faults([]).unwrap();
    assert_eq!(steps(&project.apply()), ["Create Parameter"]);
    assert!(project.state()["resources"].as_array().unwrap().iter().all(|row| row["partial_read"].is_null()));
}

#[test]
fn a_create_that_fails_after_the_resource_exists_is_recorded() {
    let project = Project::new();
    project
        .write(&vpcs(1))
        .cloud
        .set_faults([Fault::on(Action::Create, Effect::FailAfterwards("AccessDenied".into()))])
        .unwrap();
    project.run("apply --auto-approve").ends(2, &["AccessDenied"]);
    assert_eq!(project.apply(), []);
}

#[test]
fn sigkill_in_mid_apply_loses_nothing() {
    let project = Project::over_http(MiniStack::new_bucket);
    project.write(&vpcs(30));
    let hang = Fault::on(Action::Create, Effect::Hang).after(11).times(4);
    project.set_conditions(Conditions { faults: vec![hang], ..Conditions::default() });
    let mut victim = project.command("apply --auto-approve --parallelism 4").spawn().unwrap();
    wait_until(|| project.existing("AWS::EC2::VPC").len() == 15);
    victim.kill().unwrap();
    victim.wait().unwrap();

    let bucket = &project.remote().bucket;
    let lock: Json = serde_json::from_str(&bucket.get(LOCK_KEY).unwrap()).unwrap();
    let id = lock["id"].as_str().unwrap();
    project.run("apply --auto-approve").fails(&[&format!("force-unlock {id}")]);
    project.run(&format!("force-unlock {id}")).succeeds();
    project.apply();
    assert_eq!(project.existing("AWS::EC2::VPC").len(), 30);
    assert_eq!(bucket.keys_but_history(), [STATE_KEY]);
}

/// Kills an apply whose update AWS has accepted and not answered, and then takes the edit back.
fn killed_in_an_update(faults: &[Fault]) -> Project {
    let project = Project::with(&log_group("audit"));
    let hang = Fault::on(Action::Update, Effect::Hang).times(1);
    project.set_conditions(Conditions {
        operation_ms: 3_000,
        faults: [&[hang], faults].concat(),
        ..Conditions::default()
    });
    project.edit(" }", " tags = { Stray = 'yes' } }");
    let mut victim = project.command("apply --auto-approve --lock=false").spawn().unwrap();
    wait_until(|| !project.writes().is_empty());
    victim.kill().unwrap();
    victim.wait().unwrap();
    project.write(&log_group("audit"));
    project
}

#[test]
fn an_unanswered_update_is_waited_out_before_the_next_plan_reads() {
    let project = killed_in_an_update(&[]);
    assert_eq!(steps(&project.apply()), ["Update LogGroup"]);
    assert!(!project.existing(LOG_GROUP)[0].to_string().contains("Stray"));
}

#[test]
fn a_role_that_may_not_list_requests_is_told_and_not_stuck() {
    let project = killed_in_an_update(&[Fault::on(Action::ListRequests, Effect::AccessDenied)]);
    project.run("apply --auto-approve").ends(0, &["may still be running", "cloudformation:ListResourceRequests"]);
}

#[test]
fn a_signal_saves_and_unlocks_and_the_next_apply_resumes() {
    for signal in ["-INT", "-TERM"] {
        let project = Project::new();
        project.write(NETWORK).cloud.set_faults([Fault::on(Action::Create, Effect::Hang).after(1).times(1)]).unwrap();
        let victim = project.command("apply --auto-approve").spawn().unwrap();
        wait_until(|| project.existing("AWS::EC2::Subnet").len() == 1);
        assert!(Command::new("kill").args([signal, &victim.id().to_string()]).status().unwrap().success());
        Ran::from(victim).ends(130, &["The next apply takes it up"]);
        assert_eq!(project.state()["resources"][0]["identity"], "vpc");
        project.apply();
        assert_eq!(project.cloud.resources().unwrap().len(), 2);
    }
}

#[test]
fn a_request_that_aws_has_forgotten_stops_the_apply_until_it_is_imported_or_discarded() {
    for is_imported in [true, false] {
        let project = Project::new();
        project.write(&vpcs(1)).cloud.set_faults([Fault::on(Action::Create, Effect::Hang).times(1)]).unwrap();
        let mut victim = project.command("apply --auto-approve --lock=false").spawn().unwrap();
        wait_until(|| project.cloud.resources().unwrap().len() == 1);
        victim.kill().unwrap();
        victim.wait().unwrap();
        project.cloud.expire_requests().unwrap();
        let this_year = format!("\"opened\":\"{}", jiff::Timestamp::now().strftime("%Y"));
        for segment in std::fs::read_dir(project.path("sandbox/s3/states/app.json.journal")).unwrap() {
            let path = segment.unwrap().path();
            std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replace(&this_year, "\"opened\":\"2020"))
                .unwrap();
        }

        let refusal = project.run("apply --auto-approve").fails(&["cannot be settled", "import {"]).stderr;
        let id = project.cloud.resources().unwrap().remove(0).identifier;
        let quoted = |start: &str| refusal.split('`').find(|part| part.starts_with(start)).unwrap();
        if is_imported {
            project.write_file("app/import.crn", &quoted("import {").replace("ITS ID", &id));
        } else {
            project.cloud.vanish("AWS::EC2::VPC", &id).unwrap();
            project.run(quoted("carina-bot state discard").trim_start_matches("carina-bot ")).succeeds();
        }
        assert_eq!(project.apply().len(), usize::from(!is_imported));
        assert_eq!(project.cloud.resources().unwrap().len(), 1);
    }
}
