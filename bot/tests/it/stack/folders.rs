//! `validate -r`, `plan -r` and `apply -r`.

use std::io::Write;
use std::process::Stdio;

use carina_sandbox::{Action, Effect, Fault};
use carina_testkit::text::{assert_omits, assert_says};
use serde_json::Value as Json;

use super::project::{Project, Ran, log_group, steps};

const READS_NETWORK: &str = "let net = upstream_state { source = '../network' }\n";
const GROUP: &str = "let web = awscc.ec2.SecurityGroup { group_description = 'web'  vpc_id = net.id }\n";

fn write(project: &Project, stack: &str, body: &str) {
    let head = format!(
        "provider awscc {{ region = aws.Region.eu_west_1 }}\nbackend s3 {{ bucket = 'states'  key = '{stack}.json' }}\n"
    );
    project.write_file(&format!("{stack}/main.crn"), &(head + body));
}

fn network(range: &str) -> String {
    format!("let vpc = awscc.ec2.Vpc {{ cidr_block = '{range}' }}\nexports {{ id = vpc.vpc_id }}\n")
}

/// `app` reads `network`, and comes first by name.
fn two_stacks() -> Project {
    let project = Project::new();
    write(&project, "network", &network("10.0.0.0/16"));
    write(&project, "app", &(READS_NETWORK.to_owned() + GROUP));
    project
}

fn run(project: &Project, words: &str) -> Ran {
    Ran::of(project.command(words).current_dir(project.path("")))
}

fn apply(project: &Project) -> Vec<String> {
    project.writes();
    assert_says(&run(project, "apply -r --auto-approve").succeeds(), &["Up to date: "]);
    let writes = steps(&project.writes());
    assert_says(&run(project, "plan -r --detailed-exitcode").succeeds(), &["Changes in 0 of "]);
    writes
}

#[test]
fn stacks_are_planned_against_what_their_upstreams_will_export_and_applied_in_that_order() {
    let project = two_stacks();
    let text = run(&project, "plan -r --detailed-exitcode").exits(2).stdout;
    assert!(text.find("== network ==").unwrap() < text.find("== app (after network) ==").unwrap(), "{text}");
    assert_says(&text, &["Changes in 2 of 2 stacks: 2 to add"]);
    let json: Json = serde_json::from_str(&run(&project, "plan -r --json").succeeds()).unwrap();
    assert_eq!(json["stacks"][1]["plan"]["changes"][0]["unknowns"][0]["waits_for"], "net.id");
    assert_says(&run(&project, "plan -r --format markdown").succeeds(), &["| 2 | `app` | 1 |"]);
    assert_eq!(apply(&project), ["Create VPC", "Create SecurityGroup"]);
}

#[test]
fn the_total_counts_what_changes_only_in_state() {
    let project = two_stacks();
    apply(&project);
    let moved = "moved { from = awscc.ec2.SecurityGroup 'web'  to = awscc.ec2.SecurityGroup 'site' }\n";
    write(&project, "app", &[READS_NETWORK, &GROUP.replace("let web", "let site"), moved].concat());
    assert_says(&run(&project, "plan -r").succeeds(), &["Changes in 1 of 2 stacks", "0 to destroy, 1 to move."]);
}

#[test]
fn a_replaced_network_is_deleted_once_its_reader_has_moved() {
    let project = two_stacks();
    apply(&project);
    write(&project, "network", &network("10.1.0.0/16"));
    assert_says(&run(&project, "plan -r").succeeds(), &["Deleted last, after app: awscc.ec2.Vpc vpc in network."]);
    assert_eq!(apply(&project), ["Create VPC", "Delete SecurityGroup", "Create SecurityGroup", "Delete VPC"]);
}

#[test]
fn a_stack_that_no_longer_reads_another_lets_go_first() {
    for (upstream, reader) in [("network", "app"), ("network", "web")] {
        let project = Project::new();
        write(&project, upstream, &network("10.0.0.0/16"));
        write(&project, reader, &(READS_NETWORK.to_owned() + GROUP));
        apply(&project);
        [upstream, reader].into_iter().for_each(|stack| write(&project, stack, ""));
        assert_eq!(apply(&project), ["Delete SecurityGroup", "Delete VPC"]);
    }
}

#[test]
fn a_failure_stops_its_readers_and_keeps_what_they_use_and_the_next_run_goes_on() {
    let project = two_stacks();
    write(&project, "other", &log_group("logs"));
    let fail = |type_name| [Fault::on(Action::Create, Effect::Fail("InvalidRequest".into())).of_type(type_name)];
    project.cloud.set_faults(fail("AWS::EC2::VPC")).unwrap();
    let ran = run(&project, "apply -r --auto-approve").fails(&["app is not applied: it reads network"]);
    assert_says(&ran.stdout, &["Not finished: network, app."]);
    assert_eq!(project.existing("AWS::Logs::LogGroup").len(), 1);
    project.cloud.set_faults([]).unwrap();
    apply(&project);

    write(&project, "network", &network("10.1.0.0/16"));
    let fault = Fault::on(Action::Delete, Effect::Fail("InvalidRequest".into())).of_type("AWS::EC2::SecurityGroup");
    project.cloud.set_faults([fault]).unwrap();
    run(&project, "apply -r --auto-approve").fails(&["awscc.ec2.Vpc vpc is still in use, and stays"]);
    assert_eq!(steps(&project.writes()), ["Create VPC", "Delete SecurityGroup"]);
    project.cloud.set_faults([]).unwrap();
    assert_eq!(apply(&project), ["Delete SecurityGroup", "Create SecurityGroup", "Delete VPC"]);
}

#[test]
fn one_question_covers_all_stacks() {
    for (answer, writes) in [("no\n", 0), ("yes\n", 2)] {
        let project = two_stacks();
        let mut child = project.command("apply -r ..").stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(answer.as_bytes()).unwrap();
        assert_eq!(Ran::from(child).exits(0).text().matches("Type yes").count(), 1);
        assert_eq!(project.writes().len(), writes);
    }
}

#[test]
fn a_mistake_or_a_conflict_anywhere_applies_nothing() {
    let project = two_stacks();
    write(&project, "old", &log_group("logs"));
    apply(&project);
    write(&project, "network", &network("10.1.0.0/16"));
    let cases = [
        ("let a = awscc.logs.LogGroup { nme = 'a' }\n".to_owned(), "new/main.crn:3"),
        (log_group("logs"), "Two stacks claim one name"),
        (
            log_group("logs") + "import { to = awscc.logs.LogGroup 'logs'  id = 'logs' }\n",
            "Two stacks would manage one object",
        ),
    ];
    for (body, complaint) in cases {
        write(&project, "new", &body);
        run(&project, "plan -r").fails(&[complaint]);
        run(&project, "apply -r --auto-approve").fails(&[complaint, "nothing was applied"]);
        assert_eq!(project.writes(), []);
    }
    write(&project, "old", "removed { from = awscc.logs.LogGroup 'logs' }\n");
    assert_omits(&apply(&project).join(" "), &["LogGroup"]);
}

#[test]
fn stacks_that_share_a_state_or_read_each_other_are_refused() {
    let project = two_stacks();
    project.write_file("copy/main.crn", &std::fs::read_to_string(project.path("app/main.crn")).unwrap());
    run(&project, "validate -r").fails(&["app and copy both keep their state in s3://states/app.json"]);
    run(&project, "apply -r --auto-approve").fails(&["`copy`", "nothing was applied"]);

    std::fs::remove_dir_all(project.path("copy")).unwrap();
    write(&project, "app", &format!("{READS_NETWORK}exports {{ id = net.id }}\n"));
    write(&project, "network", "let app = upstream_state { source = '../app' }\nexports { id = app.id }\n");
    for command in ["validate -r", "plan -r", "apply -r --auto-approve"] {
        run(&project, command).fails(&["cycle"]);
    }
}

#[test]
fn a_modules_mistake_is_told_once_and_what_the_settings_exclude_is_left_out() {
    let project = Project::new();
    let module = |attribute| format!("arguments {{ name: String }}\nawscc.logs.LogGroup {{ {attribute} = name }}\n");
    project.write_file("modules/logs/main.crn", &module("log_group_name"));
    for stack in ["one", "two"] {
        write(
            &project,
            stack,
            &format!("let logs = use {{ source = '../modules/logs' }}\nlogs {{ name = '{stack}' }}\n"),
        );
    }
    write(&project, "sketches/broken", "let = \n");
    project.write_file("carina-bot.toml", "exclude = ['sketches']\n").write_file(".git/HEAD", "");
    assert_says(&run(&project, "validate -r").succeeds(), &["valid: 2 stacks and 1 module."]);
    run(&project, "validate -r sketches").fails(&["sketches/broken/main.crn:3"]);
    run(&project, "plan -r modules").fails(&["there is no stack below modules"]);
    assert_eq!(apply(&project), ["Create LogGroup", "Create LogGroup"]);

    project.write_file("modules/logs/main.crn", &module("log_group_nme"));
    let json: Json = serde_json::from_str(&run(&project, "validate -r --json").exits(1).stdout).unwrap();
    assert_eq!((&json["valid"], json["errors"].as_array().unwrap().len()), (&false.into(), 1), "{json}");
}
