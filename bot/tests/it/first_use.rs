//! The slips that a new user makes, and what is said about them.

use std::os::unix::fs::PermissionsExt;

use carina_testkit::process::Ran;
use carina_testkit::text::assert_omits;
use serde_json::{Value as Json, json};

use crate::stack::Project;

const GROUP: &str = "let logs = awscc.logs.LogGroup { log_group_name = 'a' }\nexports { logs = logs.arn }\n";

#[test]
fn a_wrong_directory_is_named() {
    let project = Project::new();
    project.write(GROUP);
    let said = Ran::of(project.command("plan --sandbox sandbox").current_dir(project.path(""))).fails(&[]).stderr;
    assert!(said.starts_with("error[file]: the current directory has no .crn file\n  = help: "), "{said}");
    project.run("export stacks/typo").fails(&["the directory stacks/typo does not exist"]);
    project.run("apply plan.json").fails(&["plan.json does not exist", "plan --out"]);
}

#[test]
fn a_subdirectory_does_not_hide_a_name() {
    let project = Project::with(GROUP);
    project.write_file("app/logs/main.crn", "arguments { name: String }");
    assert!(project.run("export logs --raw").succeeds().starts_with("arn:"));
    assert!(project.run("state show logs").succeeds().starts_with("awscc.logs.LogGroup logs"));
    let from_above = Ran::of(project.command("export app").current_dir(project.path("")));
    assert!(from_above.succeeds().starts_with("logs = "));
}

#[test]
fn a_stack_that_was_never_applied_says_so() {
    let project = Project::new();
    project.write(GROUP);
    assert_eq!(project.run("state list").ends(0, &["there is no state at s3://states/app.json"]).stdout, "");
    assert_eq!(project.run("destroy").succeeds(), "Nothing to destroy.\n");
}

#[test]
fn a_prompt_that_nobody_can_answer_names_the_flag() {
    let project = Project::new();
    project.write(GROUP).run("apply").ends(0, &["--auto-approve"]).says(&["Cancelled"]);
    assert_eq!(project.writes(), []);
}

#[test]
fn json_is_asked_for_in_the_same_two_ways_everywhere() {
    let project = Project::with(GROUP);
    for command in ["validate", "plan", "state show", "export", "history"] {
        let printed = project.run(&format!("{command} --json")).succeeds();
        assert!(serde_json::from_str::<Json>(&printed).unwrap().is_object(), "{printed}");
        assert_eq!(project.run(&format!("{command} --format json")).succeeds(), printed);
        project.run(&format!("{command} --format text --json")).ends(2, &["cannot be used with"]);
    }
}

#[test]
fn validate_gives_its_errors_as_json_and_opens_no_sandbox() {
    let project = Project::new();
    project.write("awscc.logs.LogGroup { log_group_nam = 'a' }");
    let found: Json = serde_json::from_str(&project.run("validate --json --sandbox new").exits(1).stdout).unwrap();
    let error = &found["errors"][0];
    assert_eq!(
        json!([found["valid"], error["code"], error["location"]]),
        json!([false, "unknown-attribute", { "path": "main.crn", "line": 1, "column": 23 }])
    );
    assert!(!project.path("app/new").exists());
}

#[test]
fn an_empty_sandbox_variable_does_not_lead_to_aws() {
    let project = Project::new();
    Ran::of(project.write(GROUP).command("apply").env("CARINA_SANDBOX", "")).ends(2, &["unset CARINA_SANDBOX"]);
}

#[test]
fn a_sandbox_that_comes_from_the_variable_is_named() {
    let project = Project::new();
    project.write(GROUP);
    let line = format!(
        "Using the sandbox in {}, not AWS, because CARINA_SANDBOX is set.\n",
        project.path("sandbox").display()
    );
    for command in ["plan --json", "apply --auto-approve", "state list", "export", "destroy --auto-approve"] {
        let ran = project.run(command).exits(0);
        assert!(ran.stderr.starts_with(&line), "{command}: {}", ran.stderr);
        assert_omits(&ran.stdout, &["sandbox"]);
    }
    for command in ["validate", "--sandbox other plan", "state list --sandbox other"] {
        assert_omits(&project.run(command).exits(0).stderr, &["Using the sandbox"]);
    }
}

#[test]
fn a_mistyped_flag_is_not_taken_for_a_plan_with_changes() {
    let project = Project::new();
    project.write(GROUP);
    for (command, code) in [("plan --refesh=false --detailed-exitcode", 1), ("plan --refesh=false", 2), ("plna", 2)] {
        assert_eq!(project.run(command).ends(code, &["Usage:"]).stdout, "");
    }
    for command in ["--help", "plan -h", "help plan", "--version"] {
        assert!(project.run(command).succeeds().contains("carina-bot"));
    }
}

#[test]
fn a_reader_that_has_gone_is_no_error() {
    let project = Project::new();
    project.write(GROUP);
    for command in ["completions bash", "schema list", "plan --sandbox ../sandbox"] {
        let (_, writer) = std::io::pipe().unwrap();
        assert_eq!(Ran::of(project.command(command).stdout(writer)).exits(0).stderr, "");
    }
}

#[test]
fn a_plan_that_is_saved_over_a_file_is_private_too() {
    let project = Project::new();
    project.write(GROUP).write_file("app/plan.json", "").run("plan --out plan.json").succeeds();
    assert_eq!(project.path("app/plan.json").metadata().unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn a_saved_plan_names_the_directory_that_it_misses() {
    let project = Project::new();
    project.write("").write_file("other/main.crn", "").run("plan ../other --out plan.json").succeeds();
    std::fs::remove_dir_all(project.path("other")).unwrap();
    project.run("apply plan.json").fails(&["the saved plan was made from", "other, which is not there"]);
}

#[test]
fn a_mistake_that_the_second_round_finds_is_one_error() {
    let project = Project::new();
    project.write(
        "let zone = awscc.route53.HostedZone { name = 'example.com' }
         let networks = for server in zone.name_servers { awscc.ec2.Vpc { cidr_block = server } }",
    );
    let ran = project.run("apply --auto-approve").fails(&["error: main.crn:2:", "`cidr_block`"]);
    assert_omits(&ran.stderr, &["error: error"]);
}
