//! Which resource in state is which in the files, when names do not say.

use crate::model::simulate;
use crate::stack::{NOTHING, Stack, assert_says, sorted};

const VPC: &str = "let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }\n";

fn subnet(third: u8) -> String {
    format!(
        "awscc.ec2.Subnet {{ vpc_id = vpc.vpc_id  cidr_block = '10.0.{third}.0/24'  tags = {{ Name = 'n{third}' }} }}\n"
    )
}

fn address(name: &str, tier: &str) -> String {
    format!("awscc.ec2.Eip {{ tags = {{ Name = '{name}'  Tier = '{tier}' }} }}\n")
}

fn bare_loop(names: &str) -> String {
    format!("for name in {names} {{ awscc.logs.LogGroup {{ log_group_name = name }} }}\n")
}

async fn actions(stack: &Stack) -> Vec<String> {
    stack.changes().await.iter().map(|change| change.split(' ').next().unwrap().to_owned()).collect()
}

#[test]
fn reordering_a_file_changes_nothing() {
    simulate(0, async {
        let parts = [VPC.to_owned(), subnet(1), subnet(2), address("a", "web"), address("b", "web")];
        let mut stack = Stack::with(&parts.concat()).await;
        assert_eq!(stack.write(&parts.into_iter().rev().collect::<String>()).changes().await, NOTHING);
    });
}

#[test]
fn an_edit_is_an_update_or_a_replacement_of_the_same_resource() {
    simulate(0, async {
        let source = [VPC, &subnet(1), &subnet(2), &address("a", "web"), &address("b", "web")].concat();
        let mut stack = Stack::with(&source).await;
        assert_eq!(actions(stack.edit("'n1'", "'renamed'")).await, ["update"]);
        stack.converge().await;
        assert_eq!(actions(stack.edit("10.0.2.0", "10.0.3.0")).await, ["replace"]);
        stack.converge().await;
        assert_eq!(stack.edit("'web'", "'app'").steps().await, ["Update Eip", "Update Eip"]);
    });
}

#[test]
fn changing_the_only_create_only_value_is_a_replacement() {
    simulate(0, async {
        let mut stack = Stack::with("awscc.logs.LogGroup { log_group_name = 'one' }").await;
        assert_eq!(actions(stack.edit("one", "two")).await, ["replace"]);
    });
}

#[test]
fn gaining_or_losing_a_name_touches_nothing() {
    simulate(0, async {
        let (a, b) = (address("a", "web"), address("b", "web"));
        let mut stack = Stack::with(&[VPC, &subnet(1), &a, &b].concat()).await;
        stack.write(&[VPC, "let net = ", &subnet(1), &a, "let b = ", &b].concat());
        assert_eq!(stack.plan().await.summary().moved, 2);
        assert_eq!(stack.steps().await, NOTHING);
        assert_eq!(stack.edit("let net = ", "").edit("let b = ", "").steps().await, NOTHING);
    });
}

#[test]
fn renaming_what_it_refers_to_touches_nothing() {
    simulate(0, async {
        let mut stack = Stack::with(&[VPC, &subnet(1)].concat()).await;
        stack.edit("let vpc", "moved { from = awscc.ec2.Vpc 'vpc'  to = awscc.ec2.Vpc 'main' }\nlet main");
        assert_eq!(stack.edit("= vpc.", "= main.").steps().await, NOTHING);
    });
}

#[test]
fn a_match_that_could_go_either_way_stops_and_the_block_that_it_suggests_settles_it() {
    simulate(0, async {
        let mut stack = Stack::with(&[address("a", "web"), address("b", "web")].concat()).await;
        let refusal = stack.write(&address("c", "web")).refusal().await;
        assert_says(&refusal, &["cannot tell whether"]);
        let block = refusal.split('`').find(|part| part.starts_with("moved {")).unwrap();
        assert_eq!(sorted(stack.append(block).steps().await), ["Delete Eip", "Update Eip"]);
    });
}

#[test]
fn a_loop_instance_keeps_the_name_that_state_has() {
    simulate(0, async {
        let mut stack = Stack::with(&format!("let groups = {}", bare_loop("['dev', 'prod']"))).await;
        assert_eq!(stack.addresses().await, ["awscc.logs.LogGroup groups[0]", "awscc.logs.LogGroup groups[1]"]);
        stack.set_state(stack.state().replace("groups[0]", "groups.dev").replace("groups[1]", "groups.prod"));
        assert_eq!(stack.edit("['dev', 'prod']", "['prod', 'dev']").changes().await, NOTHING);
    });
}

#[test]
fn loops_with_no_let_can_be_reordered_named_and_dropped() {
    simulate(0, async {
        let [first, second, third] = ["['a', 'b']", "['c', 'd']", "['x']"].map(bare_loop);
        let mut stack = Stack::with(&format!("{first}{second}")).await;
        assert_eq!(stack.write(&format!("{second}{first}")).steps().await, NOTHING);
        assert_eq!(stack.write(&format!("{third}{second}{first}")).steps().await, ["Create LogGroup"]);
        let dropped = stack.write(&format!("{second}{first}")).writes().await;
        let dropped: Vec<_> = dropped.iter().map(|write| (write.step.as_str(), write.identifier.as_deref())).collect();
        assert_eq!(dropped, [("Delete LogGroup", Some("x"))]);
        assert_eq!(stack.write(&format!("let one = {first}let two = {second}")).steps().await, NOTHING);
        assert_eq!(stack.write(&format!("{first}{second}")).steps().await, NOTHING);
    });
}

#[test]
fn a_newcomer_that_is_just_alike_takes_nobodys_row() {
    simulate(0, async {
        let old = "for _ in ['a', 'b'] { awscc.ec2.Eip {} }";
        let mut stack = Stack::with(old).await;
        assert_eq!(stack.write(&format!("let more = awscc.ec2.Eip {{}}\n{old}")).changes().await, ["create more:"]);
    });
}

#[test]
fn what_is_deleted_and_made_again_under_its_own_name_is_pointed_out() {
    simulate(0, async {
        let mut stack = Stack::with(&format!("let old = {}", bare_loop("['a', 'b']"))).await;
        let block = "moved { from = awscc.logs.LogGroup 'old[1]'  to = awscc.logs.LogGroup 'old.b' }";
        assert_says(&stack.edit("'a', ", "").warnings().await, &["old[1] is deleted with all that it holds", block]);
        assert_eq!(stack.append(block).steps().await, ["Delete LogGroup"]);

        let mut stack = Stack::with("let old = awscc.s3.Bucket { bucket_name = 'data' }").await;
        let block = "moved { from = awscc.s3.Bucket 'old'  to = awscc.s3.Bucket 'new' }";
        assert_says(&stack.edit("old", "new").warnings().await, &[block]);
    });
}

#[test]
fn an_anonymous_module_call_keeps_its_resources_when_an_argument_changes() {
    let module = "arguments { name: String  days: Int }
        let group = awscc.logs.LogGroup { log_group_name = name  retention_in_days = days }";
    let source = "let logs = use { source = '../logs' }
        logs { name = 'a'  days = 7 }
        logs { name = 'b'  days = 14 }";
    simulate(0, async {
        let mut stack = Stack::with_module("logs", module, source).await;
        assert_eq!(stack.edit("= 7", "= 30").steps().await, ["Update LogGroup"]);
    });
}

#[test]
fn a_module_call_can_gain_a_name_and_its_module_another() {
    let module =
        format!("arguments {{ team: String }}\n{}{}", VPC.replace(" }", "  tags = { Team = team } }"), subnet(1));
    let source = "let net = use { source = '../net' }\nnet { team = 'a' }";
    simulate(0, async {
        let mut stack = Stack::with_module("net", &module, source).await;
        assert_eq!(stack.edit("net ", "network ").steps().await, NOTHING);
        assert_eq!(stack.edit("network { team", "let main = network { team").steps().await, NOTHING);
    });
}

#[test]
fn module_calls_are_told_apart_by_what_cannot_change() {
    let module = "arguments { name: String  colour: String }
        let b = awscc.s3.Bucket { bucket_name = name  tags = { Colour = colour } }";
    let call = |name: &str, colour: &str| format!("m {{ name = '{name}'  colour = '{colour}' }}\n");
    let source = |calls: &[String]| format!("let m = use {{ source = '../m' }}\n{}", calls.concat());
    simulate(0, async {
        let mut stack =
            Stack::with_module("m", module, &source(&[call("orders", "blue"), call("users", "green")])).await;
        stack.write(&source(&[call("orders", "green"), call("users", "blue")]));
        assert_eq!(stack.steps().await, ["Update Bucket", "Update Bucket"]);
        stack.write(&source(&[call("users", "green")]));
        assert_eq!(sorted(stack.steps().await), ["Delete Bucket", "Update Bucket"]);
    });
}

/// So many equal values that one which differs seldom shows in a SimHash.
fn common_tags() -> String {
    (0..120).map(|n| format!("t{n} = 'v' ")).collect()
}

#[test]
fn calls_that_hash_alike_come_and_go_and_each_keeps_its_own_objects() {
    simulate(0, async {
        let module = "arguments { app: String  shared: map(String) }
                      let topic = awscc.sns.Topic { display_name = app }";
        let calls = |numbers: &[usize]| {
            let call = |n| format!("m {{ app = 'app-{n}'  shared = shared }}\n");
            let calls: String = numbers.iter().map(call).collect();
            format!("let m = use {{ source = '../m' }}\nlet shared = {{ {} }}\n{calls}", common_tags())
        };
        let usual_name = |n: usize| {
            let config = crate::model::load_with_modules(&calls(&[n]), &[("m", module.to_owned())]);
            config.resources[0].address.name.clone()
        };
        let mut seen = std::collections::HashMap::new();
        let (one, twin) = (0..).find_map(|n| Some((seen.insert(usual_name(n), n)?, n))).unwrap();

        let mut stack = Stack::with_module("m", module, &calls(&[one])).await;
        assert_eq!(stack.write(&calls(&[twin, one])).steps().await, ["Create Topic"]);
        assert_eq!(stack.write(&calls(&[one, twin])).steps().await, NOTHING);
        assert_eq!(stack.write(&calls(&[twin])).steps().await, ["Delete Topic"]);
        assert_eq!(stack.held("sns.Topic", "display_name"), format!("app-{twin}"));
    });
}

#[test]
fn anonymous_resources_that_hash_alike_are_all_made() {
    simulate(0, async {
        let topic = |n| format!("awscc.sns.Topic {{ display_name = 'n{n}'  tags = shared }}\n");
        let topics: String = (0..40).map(topic).collect();
        let mut stack = Stack::with(&format!("let shared = {{ {} }}\n{topics}", common_tags())).await;
        assert_eq!(stack.identifiers("sns.Topic").len(), 40);
        assert_eq!(stack.edit(&topic(7), "").steps().await, ["Delete Topic"]);
    });
}

#[test]
fn a_loops_only_declaration_keeps_its_objects_when_another_comes_and_goes_beside_it() {
    simulate(0, async {
        let body = |more: &str| {
            format!("let s = for n in ['a', 'b'] {{ awscc.s3.Bucket {{ tags = {{ N = n }} }}\n{more} }}\n")
        };
        let mut stack = Stack::with(&body("")).await;
        let beside = "awscc.sns.Topic { display_name = n }\nawscc.s3.Bucket { tags = { Copy = \"of ${n}\" } }";
        assert_eq!(
            sorted(actions(stack.write(&body(beside))).await),
            ["create", "create", "create", "create", "record", "record"]
        );
        stack.apply().await;
        assert_eq!(
            sorted(actions(stack.write(&body(""))).await),
            ["delete", "delete", "delete", "delete", "record", "record"]
        );
    });
}
