//! `moved` and `removed`.

use crate::model::{simulate, simulate_orders};
use crate::stack::{NOTHING, Stack, assert_says};

const AUDIT: &str = "let audit = awscc.logs.LogGroup { log_group_name = 'audit' }";

#[test]
fn a_move_and_an_update_share_a_plan() {
    simulate(0, async {
        let mut stack = Stack::with(AUDIT).await;
        stack.write(
            "moved { from = awscc.logs.LogGroup 'audit'  to = awscc.logs.LogGroup 'trail' }
             let trail = awscc.logs.LogGroup { log_group_name = 'audit'  retention_in_days = 7 }",
        );
        let summary = stack.plan().await.summary();
        assert_eq!((summary.moved, summary.update), (1, 1));
        assert_eq!(stack.steps().await, ["Update LogGroup"]);
    });
}

#[test]
fn renaming_without_a_move_frees_the_name_before_taking_it() {
    simulate_orders(async || {
        let mut stack = Stack::with(AUDIT).await;
        assert_eq!(stack.edit("let audit", "let trail").steps().await, ["Delete LogGroup", "Create LogGroup"]);
    });
}

#[test]
fn moves_are_followed_in_any_order_and_must_end_at_a_declaration() {
    let moved =
        |from: &str, to: &str| format!("moved {{ from = awscc.ec2.Eip '{from}'  to = awscc.ec2.Eip '{to}' }}\n");
    let renamed = "let c = awscc.ec2.Eip {}";
    simulate(0, async {
        let mut stack = Stack::with("let a = awscc.ec2.Eip {}").await;
        assert_says(&stack.write(renamed).append(&moved("a", "cc")).refusal().await, &["cc is not declared"]);
        assert_eq!(stack.write(renamed).append(&moved("b", "c")).append(&moved("a", "b")).steps().await, NOTHING);
    });
}

#[test]
fn removed_forgets_and_leaves_the_resource() {
    simulate(0, async {
        let mut stack = Stack::with(AUDIT).await;
        let block = "removed { from = awscc.logs.LogGroup 'audit' }";
        assert_says(&stack.append(block).refusal().await, &["is still declared"]);
        assert_eq!(stack.write(block).plan().await.summary().forget, 1);
        assert_eq!(stack.steps().await, NOTHING);
        assert_eq!(stack.identifiers("logs.LogGroup"), ["audit"]);
        assert_eq!(stack.addresses().await, NOTHING);
    });
}

#[test]
fn a_removed_block_that_misses_does_not_let_the_delete_pass_in_silence() {
    simulate(0, async {
        let mut stack = Stack::with("let logs = awscc.s3.Bucket { bucket_name = 'acme-logs' }").await;
        let right = "removed { from = awscc.s3.Bucket 'logs' }";
        assert_says(&stack.write("removed { from = awscc.s3.Bucket 'acme-logs' }").refusal().await, &[right]);
        assert_says(&stack.write("removed { from = awscc.s3.Bucket 'lgos' }").warnings().await, &[right]);
        assert_eq!(stack.write(right).steps().await, NOTHING);
        assert_eq!(stack.warnings().await, "");
    });
}

/// A named resource with a secret, a loop, and a resource with no name.
const APP: &str = "arguments { name: String  days: Int = 7 }
    let token = awscc.ssm.Parameter { name = name  type = 'String'  value = secret('hunter2') }
    let ips = for _ in ['a', 'b'] { awscc.ec2.Eip {} }
    awscc.logs.LogGroup { log_group_name = name  retention_in_days = days }";

async fn with_app(calls: &str) -> Stack {
    Stack::with_module("app", APP, &format!("let app = use {{ source = '../app' }}\n{calls}")).await
}

/// Nothing is sent, nothing is warned of, and the blocks can stay.
async fn assert_only_moves(stack: &Stack, count: usize) {
    assert_eq!((stack.plan().await.summary().moved, stack.warnings().await.as_str()), (count, ""));
    assert_eq!(stack.steps().await, NOTHING);
    assert_eq!(stack.warnings().await, "");
}

#[test]
fn a_whole_module_call_moves_and_may_change_meanwhile() {
    simulate(0, async {
        let mut stack = with_app("let old = app { name = 'shop' }").await;
        stack.edit("let old", "let web").append("moved { from = 'old'  to = 'web' }");
        assert_only_moves(&stack, 4).await;
        stack.edit("let web", "let shop").append("moved { from = 'web'  to = 'shop' }");
        assert_eq!(
            stack.edit("'shop' }\nmoved { from = 'old'", "'shop'  days = 30 }\nmoved { from = 'old'").steps().await,
            ["Update LogGroup"]
        );
        assert!(stack.addresses().await.iter().all(|address| address.contains(" shop.")));
    });
}

#[test]
fn a_part_may_go_while_the_rest_moves() {
    simulate(0, async {
        let mut stack = with_app("let old = app { name = 'shop' }").await;
        stack.edit("let old", "let web").append("moved { from = 'old'  to = 'web' }");
        stack.modules[0].1 = APP.replace("['a', 'b']", "['a']");
        assert!(stack.changes().await.contains(&"delete old.ips[1]:".to_owned()));
        for name in ["old", "web"] {
            let mut keeping = stack.fork();
            keeping.append(&format!("removed {{ from = awscc.ec2.Eip '{name}.ips[1]' }}"));
            assert_eq!((keeping.steps().await.len(), keeping.addresses().await.len()), (0, 3));
        }
        assert_eq!(stack.steps().await, ["Delete Eip"]);
    });
}

#[test]
fn a_call_becomes_an_instance_of_a_loop_once() {
    simulate(0, async {
        let mut stack = with_app("let web = app { name = 'a' }").await;
        stack.edit("app { name = 'a' }", "for _, n in { a = 'a' } { app { name = n } }");
        assert_only_moves(stack.append("moved { from = 'web'  to = 'web.a' }"), 4).await;
        assert_eq!(stack.edit("a = 'a'", "a = 'a', b = 'b'").steps().await.len(), 4);
        assert_eq!(stack.edit("a = 'a', ", "").steps().await.len(), 4);
        assert!(stack.addresses().await.iter().all(|address| address.contains(" web.b.")));
    });
}

#[test]
fn a_loop_moves_whole_or_from_indexes_to_keys() {
    simulate(0, async {
        let mut stack = Stack::with("let ip = awscc.ec2.Eip {}  let ips = for _ in [1, 2] { awscc.ec2.Eip {} }").await;
        assert_only_moves(stack.edit("let ips", "let all").append("moved { from = 'ips'  to = 'all' }"), 2).await;
        stack.edit("_ in [1, 2]", "_, _ in { a = 1, 'b-c' = 2 }");
        stack.append(r#"for (i, k) in ['a', 'b-c'] { moved { from = "all[${i}]"  to = "all['${k}']" } }"#);
        assert_only_moves(&stack, 2).await;
    });
}

#[test]
fn a_whole_move_that_would_lose_something_is_refused() {
    simulate(0, async {
        let source = "let a = for _ in [1] { awscc.ec2.Eip {} }\nlet b = for _ in [1] { awscc.ec2.Eip {} }";
        let mut stack = Stack::with(source).await;
        for (rename, block, complaint) in [
            ("let a", "moved { from = 'a'  to = 'c' }", "a is still declared"),
            ("let c", "moved { from = 'a'  to = 'cc' }", "cc is not declared"),
            ("let c", "moved { from = 'a'  to = 'b' }", "state has both awscc.ec2.Eip a[0] and awscc.ec2.Eip b[0]"),
        ] {
            assert_says(&stack.write(source).edit("let a", rename).append(block).refusal().await, &[complaint]);
        }
        for (block, advice) in [
            ("moved { from = 'aa'  to = 'c' }", "state has no aa"),
            ("moved { from = awscc.ec2.Eip 'a'  to = awscc.ec2.Eip 'c' }", "leave out both types"),
        ] {
            assert_says(&stack.write(source).edit("let a", "let c").append(block).warnings().await, &[advice]);
        }
    });
}

#[test]
fn a_module_moves_its_own_resources_in_every_kind_of_call() {
    simulate(0, async {
        let calls =
            "let old = app { name = 'a' }  let s = for n in ['b'] { app { name = n } }  app { name = 'c'  days = 7 }";
        let mut stack = with_app(calls).await;
        stack.modules[0].1 = APP.replace("let token", "let key").replace("let ips", "let addresses")
            + "moved { from = awscc.ssm.Parameter 'token'  to = awscc.ssm.Parameter 'key' }
               moved { from = 'ips'  to = 'addresses' }";
        stack.edit("let old", "let web").edit("days = 7", "days = 30").append("moved { from = 'old'  to = 'web' }");
        assert_eq!(stack.plan().await.summary().moved, 10);
        assert_eq!(stack.steps().await, ["Update LogGroup"]);
        assert_eq!(stack.append("let new = app { name = 'd' }").warnings().await, "");
    });
}

#[test]
fn a_loop_of_unknown_size_moves_when_its_size_is_known() {
    simulate(0, async {
        let mut stack = Stack::with(
            "let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }
             let old = for _ in [vpc.vpc_id] |> distinct() |> sort() {
               awscc.ssm.Parameter { name = 'a'  type = 'String'  value = secret('hunter2') }
             }",
        )
        .await;
        stack.edit("let old", "let new").append("moved { from = 'old'  to = 'new' }");
        assert_only_moves(&stack.fork(), 1).await;
        assert_eq!(stack.edit("10.0.0.0", "10.1.0.0").plan().await.loops[0].existing[0].name, "old[0]");
        assert!(stack.steps().await.iter().all(|step| step.ends_with("Vpc")));
        assert!(stack.addresses().await.contains(&"awscc.ssm.Parameter new[0]".to_owned()));
    });
}

#[test]
fn a_loop_imports_its_instances() {
    simulate(0, async {
        let groups = "let s = for n in ['a', 'b'] { awscc.logs.LogGroup { log_group_name = n } }";
        let mut stack = Stack::with(groups).await;
        let forgetting = r#"for i in range(0, 2) { removed { from = awscc.logs.LogGroup "s[${i}]" } }"#;
        assert_eq!((stack.write(forgetting).steps().await.len(), stack.addresses().await.len()), (0, 0));
        stack.write(groups).edit("= n }", r#"= n }  import { to = awscc.logs.LogGroup "s.${n}"  id = n }"#);
        assert_eq!(stack.plan().await.summary().import, 2);
        assert_eq!(stack.steps().await, NOTHING);
    });
}

#[test]
fn a_modules_block_finds_a_call_that_state_keys_by_value() {
    simulate(0, async {
        let mut stack = with_app("let s = for n in ['dev'] { app { name = n } }").await;
        let whole = "moved { from = 's[0]'  to = 's.dev' }";
        assert_says(&stack.fork().append(whole).refusal().await, &["s[0] is still declared"]);
        let block = "moved { from = awscc.ssm.Parameter 's[0].token'  to = awscc.ssm.Parameter 's.dev.token' }";
        assert_only_moves(stack.append(block), 1).await;
        stack.edit(block, "");
        stack.modules[0].1 = APP.replace("let token", "let key")
            + "moved { from = awscc.ssm.Parameter 'token'  to = awscc.ssm.Parameter 'key' }";
        assert_only_moves(&stack, 1).await;
    });
}

#[test]
fn any_renames_with_their_blocks_send_nothing_whichever_of_them_were_applied() {
    for seed in 0..12 {
        simulate(seed, async {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let mut stack = with_app("let web0 = app { name = 'shop' }").await;
            stack.modules[0].1 = APP.replace("let token", "let token0").replace("let ips", "let ips0")
                + "moved { from = 'token'  to = 'token0' }  moved { from = 'ips'  to = 'ips0' }";
            let mut versions = [0; 3];
            for _ in 0..6 {
                let which = rng.usize(..3);
                let [old, new] =
                    [0, 1].map(|step| format!("{}{}", ["web", "token", "ips"][which], versions[which] + step));
                versions[which] += 1;
                let ty = if which == 1 && rng.bool() { "awscc.ssm.Parameter" } else { "" };
                let file = if which == 0 { &mut stack.source } else { &mut stack.modules[0].1 };
                *file = file.replace(&format!("let {old}"), &format!("let {new}"))
                    + &format!("\nmoved {{ from = {ty} '{old}'  to = {ty} '{new}' }}");
                assert_eq!(stack.warnings().await, "", "{}", stack.source);
                if rng.bool() {
                    assert_eq!(stack.steps().await, NOTHING);
                }
            }
            assert_eq!(stack.steps().await, NOTHING);
        });
    }
}
