//! Which row is which resource, when names do not say.

use super::project::{Project, steps};

const VPC: &str = "let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }\n";

fn subnet(third: u8) -> String {
    format!(
        "awscc.ec2.Subnet {{ vpc_id = vpc.vpc_id  cidr_block = '10.0.{third}.0/24'  tags = {{ Name = 'n{third}' }} }}\n"
    )
}

fn address(name: &str, tier: &str) -> String {
    format!("awscc.ec2.Eip {{ tags = {{ Name = '{name}'  Tier = '{tier}' }} }}\n")
}

fn actions(project: &Project) -> Vec<String> {
    project.changes().iter().map(|change| change.split(' ').next().unwrap().to_owned()).collect()
}

#[test]
fn reordering_a_file_changes_nothing() {
    let parts = [VPC.to_owned(), subnet(1), subnet(2), address("a", "web"), address("b", "web")];
    let project = Project::with(&parts.concat());
    assert!(project.write(&parts.into_iter().rev().collect::<String>()).changes().is_empty());
}

#[test]
fn an_edit_is_an_update_or_a_replacement_of_the_same_resource() {
    let project = Project::with(&[VPC, &subnet(1), &subnet(2), &address("a", "web"), &address("b", "web")].concat());
    assert_eq!(actions(project.edit("'n1'", "'renamed'")), ["update"]);
    project.apply();
    assert_eq!(actions(project.edit("10.0.2.0", "10.0.3.0")), ["replace"]);
    project.apply();
    assert_eq!(steps(&project.edit("'web'", "'app'").apply()), ["Update EIP", "Update EIP"]);
}

#[test]
fn changing_the_only_create_only_value_is_a_replacement() {
    let project = Project::with("awscc.logs.LogGroup { log_group_name = 'one' }");
    assert_eq!(actions(project.edit("one", "two")), ["replace"]);
}

#[test]
fn gaining_or_losing_a_name_touches_nothing() {
    let project = Project::with(&[VPC, &subnet(1), &address("a", "web"), &address("b", "web")].concat());
    project.write(&[VPC, "let net = ", &subnet(1), &address("a", "web"), "let b = ", &address("b", "web")].concat());
    assert_eq!(project.plan()["summary"]["move"], 2);
    assert_eq!(project.apply(), []);
    assert_eq!(project.edit("let net = ", "").edit("let b = ", "").apply(), []);
}

#[test]
fn renaming_what_it_refers_to_touches_nothing() {
    let project = Project::with(&[VPC, &subnet(1)].concat());
    project.edit("let vpc", "moved { from = awscc.ec2.Vpc 'vpc'  to = awscc.ec2.Vpc 'main' }\nlet main");
    assert_eq!(project.edit("= vpc.", "= main.").apply(), []);
}

#[test]
fn a_match_that_could_go_either_way_stops_and_the_block_that_it_suggests_settles_it() {
    let project = Project::with(&[address("a", "web"), address("b", "web")].concat());
    let refusal =
        project.write(&address("c", "web")).run("apply --auto-approve").fails(&["cannot tell whether"]).stderr;
    assert_eq!(project.writes(), []);
    let block = refusal.split('`').find(|part| part.starts_with("moved {")).unwrap();
    let mut done = steps(&project.write_file("app/moves.crn", block).apply());
    done.sort();
    assert_eq!(done, ["Delete EIP", "Update EIP"]);
}

#[test]
fn an_anonymous_module_call_keeps_its_resources_when_an_argument_changes() {
    let project = Project::new();
    project.write_file(
        "logs/main.crn",
        "arguments { name: String  days: Int }\nlet group = awscc.logs.LogGroup { log_group_name = name  retention_in_days = days }",
    );
    project
        .write("let logs = use { source = '../logs' }\nlogs { name = 'a'  days = 7 }\nlogs { name = 'b'  days = 14 }")
        .apply();
    assert_eq!(steps(&project.edit("= 7", "= 30").apply()), ["Update LogGroup"]);
}

#[test]
fn a_loop_instance_keeps_the_name_that_state_has() {
    let project =
        Project::with("let groups = for name in ['dev', 'prod'] { awscc.logs.LogGroup { log_group_name = name } }");
    assert_eq!(project.run("state list").succeeds(), "awscc.logs.LogGroup groups[0]\nawscc.logs.LogGroup groups[1]\n");
    project
        .set_state(&project.state().to_string().replace("groups[0]", "groups.dev").replace("groups[1]", "groups.prod"));
    assert!(project.edit("['dev', 'prod']", "['prod', 'dev']").changes().is_empty());
}

fn bare_loop(names: &str) -> String {
    format!("for name in {names} {{ awscc.logs.LogGroup {{ log_group_name = name }} }}\n")
}

#[test]
fn loops_with_no_let_can_be_reordered_named_and_dropped() {
    let [first, second, third] = ["['a', 'b']", "['c', 'd']", "['x']"].map(bare_loop);
    let project = Project::with(&format!("{first}{second}"));
    assert_eq!(project.write(&format!("{second}{first}")).apply(), []);
    assert_eq!(steps(&project.write(&format!("{third}{second}{first}")).apply()), ["Create LogGroup"]);
    let dropped = project.write(&format!("{second}{first}")).apply();
    assert_eq!((steps(&dropped), dropped[0].identifier.as_deref()), (vec!["Delete LogGroup".to_owned()], Some("x")));
    assert_eq!(project.write(&format!("let one = {first}let two = {second}")).apply(), []);
    assert_eq!(project.write(&format!("{first}{second}")).apply(), []);
}

#[test]
fn a_newcomer_that_is_just_alike_takes_nobodys_row() {
    let old = "for _ in ['a', 'b'] { awscc.ec2.Eip {} }";
    let project = Project::with(old);
    assert_eq!(project.write(&format!("let more = awscc.ec2.Eip {{}}\n{old}")).changes(), ["create more"]);
}

#[test]
fn a_module_call_can_gain_a_name_and_its_module_another() {
    let project = Project::new();
    let module =
        format!("arguments {{ team: String }}\n{}{}", VPC.replace(" }", "  tags = { Team = team } }"), subnet(1));
    project
        .write_file("net/main.crn", &module)
        .write("let net = use { source = '../net' }\nnet { team = 'a' }")
        .apply();
    assert_eq!(project.edit("net ", "network ").apply(), []);
    assert_eq!(project.edit("network { team", "let main = network { team").apply(), []);
}

#[test]
fn what_is_deleted_and_made_again_under_its_own_name_is_pointed_out() {
    let project = Project::with(&format!("let old = {}", bare_loop("['a', 'b']")));
    let block = "moved { from = awscc.logs.LogGroup 'old[1]'  to = awscc.logs.LogGroup 'old.b' }";
    project.edit("'a', ", "").run("plan").ends(0, &["old[1] is deleted with all that it holds", block]);
    assert_eq!(steps(&project.write_file("app/moves.crn", block).apply()), ["Delete LogGroup"]);
    let project = Project::with("let old = awscc.s3.Bucket { bucket_name = 'data' }");
    let block = "moved { from = awscc.s3.Bucket 'old'  to = awscc.s3.Bucket 'new' }";
    project.edit("old", "new").run("plan").ends(0, &[block]);
}

#[test]
fn module_calls_are_told_apart_by_what_cannot_change() {
    let call = |name: &str, colour: &str| format!("m {{ name = '{name}'  colour = '{colour}' }}\n");
    let stack = |calls: &[String]| format!("let m = use {{ source = '../m' }}\n{}", calls.concat());
    let project = Project::new();
    let bucket = "let b = awscc.s3.Bucket { bucket_name = name  tags = { Colour = colour } }";
    project.write_file("m/main.crn", &format!("arguments {{ name: String  colour: String }}\n{bucket}"));
    project.write(&stack(&[call("orders", "blue"), call("users", "green")])).apply();
    let swapped = project.write(&stack(&[call("orders", "green"), call("users", "blue")])).apply();
    assert_eq!(steps(&swapped), ["Update Bucket", "Update Bucket"]);
    let mut done = steps(&project.write(&stack(&[call("users", "green")])).apply());
    done.sort();
    assert_eq!(done, ["Delete Bucket", "Update Bucket"]);
}

#[test]
fn a_loop_of_unknown_size_says_what_it_may_lose_and_a_saved_plan_stops_before_that() {
    let project = Project::with(
        "let zone = awscc.route53.HostedZone { name = 'example.com' }
         let logs = for server in zone.name_servers { awscc.logs.LogGroup { log_group_name = server } }",
    );
    project.edit(".com", ".org").run("plan --out saved.json").ends(0, &["may be changed or deleted"]);
    project.run("apply saved.json").ends(2, &["the saved plan does not have"]);
    assert_eq!(steps(&project.writes()), ["Create HostedZone"]);
    project.apply();
}
