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
