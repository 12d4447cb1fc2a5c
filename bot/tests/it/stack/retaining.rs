//! `on_delete = retain`.

use carina_sandbox::{Action, Effect, Fault};
use carina_testkit::text::assert_says;
use serde_json::json;

use super::project::{LOG_GROUP, NETWORK, Project, steps};

const AUDIT: &str = "let audit = awscc.logs.LogGroup { log_group_name = 'audit'  directives { on_delete = retain } }\n";
const LIST: &str = "sandbox/s3/states/app.json.journal/retained.json";

fn resources_in_state(project: &Project) -> usize {
    project.state()["resources"].as_array().unwrap().len()
}

/// Leaves only the fields that Carina knows.
fn save_as_carina(project: &Project, rename: Option<&str>) {
    let mut state = project.state();
    state.as_object_mut().unwrap().remove("write_id");
    state["serial"] = json!(state["serial"].as_u64().unwrap() + 1);
    for row in state["resources"].as_array_mut().unwrap() {
        row["directives"] = json!({ "force_delete": false, "create_before_destroy": false, "prevent_destroy": false });
        let ours = ["account", "region", "last_write", "creation"];
        row.as_object_mut().unwrap().retain(|field, _| !ours.contains(&field.as_str()));
        if let Some(name) = rename {
            (row["identity"], row["binding"]) = (json!(name), json!(name));
        }
    }
    project.set_state(&state.to_string());
}

#[test]
fn a_removal_and_even_a_forced_destroy_leave_the_object_in_aws() {
    for (source, words) in [("", "apply --auto-approve"), (AUDIT, "destroy --auto-approve --force")] {
        let project = Project::with(AUDIT);
        assert_says(&project.write(source).run(words).succeeds(), &["audit is retained in AWS"]);
        assert_eq!((project.writes(), project.existing(LOG_GROUP).len()), (vec![], 1));
        assert_eq!((resources_in_state(&project), project.path(LIST).exists()), (0, false));
    }
}

#[test]
fn it_holds_after_carina_has_saved_the_state_and_renamed_the_row() {
    let project = Project::with(AUDIT);
    save_as_carina(&project, None);
    assert_eq!(project.changes(), [""; 0]);
    save_as_carina(&project, Some("trail"));
    let plan = project.write("").plan();
    assert_eq!((&plan["changes"][0]["action"], &plan["changes"][0]["retained"]), (&json!("forget"), &json!(true)));
    assert_eq!((project.apply(), project.existing(LOG_GROUP).len()), (vec![], 1));
}

#[test]
fn it_holds_when_a_file_of_carinas_is_pushed_and_when_the_state_moves() {
    let project = Project::with(AUDIT);
    save_as_carina(&project, None);
    project.write_file("theirs.json", &project.state().to_string());
    project.run(&format!("state push --force {}", project.path("theirs.json").display())).succeeds();
    project.write_file("app/backend.crn", "backend s3 { bucket = 'states'  key = 'moved.json' }");
    project.run("state migrate --from s3://states/app.json").succeeds();
    assert!(project.path(&LIST.replace("app.json", "moved.json")).exists());
    assert_eq!(project.edit(AUDIT, "").changes(), ["forget audit"]);
}

#[test]
fn taking_the_directive_away_is_a_change_after_which_the_object_is_deleted() {
    let project = Project::with(AUDIT);
    assert_says(
        &project.edit("= retain", "= delete").run("plan").succeeds(),
        &["on_delete", "\"retain\"", "\"delete\""],
    );
    project.apply();
    save_as_carina(&project, None);
    assert_eq!(steps(&project.write("").apply()), ["Delete LogGroup"]);
}

#[test]
fn a_replacement_makes_the_new_object_and_leaves_the_old() {
    let project = Project::with(AUDIT);
    assert_says(&project.edit("'audit'", "'trail'").run("plan").succeeds(), &["+/-", "audit is retained in AWS"]);
    assert_eq!((steps(&project.apply()), project.existing(LOG_GROUP).len()), (vec!["Create LogGroup".to_owned()], 2));
    assert_eq!((project.changes().len(), project.state()["resources"][0].get("deposed")), (0, None));
}

#[test]
fn a_replacement_that_stops_half_way_can_be_reverted_and_deletes_neither_object() {
    let network = NETWORK.replace("/16'", "/16'  directives { on_delete = retain }");
    let project = Project::with(&network);
    let subnets = Fault {
        type_name: Some("AWS::EC2::Subnet".into()),
        ..Fault::on(Action::Create, Effect::Fail("InvalidRequest".into()))
    };
    project.cloud.set_faults([subnets]).unwrap();
    project.edit("/16", "/17").run("apply --auto-approve").fails(&["subnet"]);
    project.cloud.set_faults([]).unwrap();
    project.writes();
    assert_eq!(project.write(&network).changes(), ["take_back vpc", "create subnet", "forget vpc"]);
    assert_eq!(steps(&project.apply()), ["Create Subnet"]);
    assert_eq!(project.existing("AWS::EC2::VPC").len(), 2);
    assert_eq!(project.changes(), [""; 0]);
}

#[test]
fn what_needs_the_old_objects_name_or_place_is_refused_while_planning() {
    let project = Project::with(AUDIT);
    project.run("plan --replace audit").fails(&[
        "main.crn:",
        "both would have the same name",
        "another log_group_name",
    ]);
    project.edit("let audit", "let trail").run("plan").fails(&["needs the name of", "moved {"]);

    let project = Project::with(&NETWORK.replace("/24'", "/24'  directives { on_delete = retain }"));
    project.run("plan --replace subnet").fails(&["keeps the old one in the way"]);
    assert_eq!(project.edit("10.0.1.", "10.0.2.").changes(), ["replace subnet"]);
}

#[test]
fn deleting_what_a_retained_object_uses_is_a_warning() {
    let project = Project::with(&format!(
        "let key = awscc.kms.Key {{}}\n{}",
        AUDIT.replace("  dir", "  kms_key_id = key.arn  dir")
    ));
    let warnings = project.write("").plan()["warnings"].to_string();
    assert_says(&warnings, &["audit stays in AWS, but awscc.kms.Key key, which it uses, is deleted"]);
}

#[test]
fn it_can_be_chosen_by_a_condition_and_takes_only_its_two_words() {
    let project = Project::with(&AUDIT.replace("= retain", "= if 1 < 2 { retain } else { delete }"));
    assert_eq!(project.write("").changes(), ["forget audit"]);
    for (wrong, said) in [
        ("keep", "cannot be `keep`"),
        ("true", "`retain` or `delete`"),
        ("retain  delete_before_create = true", "deletes what `on_delete = retain` keeps"),
    ] {
        project.write(&AUDIT.replace("retain", wrong)).run("validate").fails(&["main.crn:", said]);
    }
}

#[test]
fn a_bucket_that_loses_its_parts_is_a_warning_and_a_part_cannot_outlive_its_bucket() {
    let files = |bucket: &str, object: &str| {
        format!(
            "awscc.s3.Bucket {{ bucket_name = 'site'  directives {{ {bucket} }} }}
             let page = aws.s3.Object {{ bucket = 'site'  key = 'a'  content = 'a'  directives {{ {object} }} }}"
        )
    };
    let plan = Project::with(&files("on_delete = retain", "")).write("").plan();
    assert_says(&plan["warnings"].to_string(), &["stays in AWS, but loses aws.s3.Object page"]);
    let project = Project::with(&files("force_delete = true", "on_delete = retain"));
    project.run("destroy --auto-approve").fails(&["aws.s3.Object page cannot be retained"]);
    project.run("state refresh").succeeds();
    assert_eq!(project.writes(), []);
}

#[test]
fn it_holds_although_the_update_that_came_with_it_failed() {
    let project = Project::with(&AUDIT.replace("retain", "delete"));
    project.cloud.set_faults([Fault::on(Action::Update, Effect::Fail("InvalidRequest".into()))]).unwrap();
    project
        .write(&AUDIT.replace("  directives", "  retention_in_days = 7  directives"))
        .run("apply --auto-approve")
        .fails(&[]);
    assert_eq!(project.write("").changes(), ["forget audit"]);
}

#[test]
fn going_back_to_a_retained_name_says_how_to_get_the_object_back() {
    let project = Project::with(AUDIT);
    project.edit("'audit'", "'trail'").apply();
    project.write(AUDIT).run("apply --auto-approve").says(&["under another `let`"]);
    let import = "import { to = awscc.logs.LogGroup 'first'  id = 'audit' }";
    assert_eq!(
        project.write(&(AUDIT.replace("let audit", "let first") + import)).changes(),
        ["import first", "forget audit"]
    );
}
