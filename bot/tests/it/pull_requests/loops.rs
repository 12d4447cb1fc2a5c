//! A loop whose size only the apply can tell, under the gate.

use carina_testkit::github::Pull;

use super::world::*;

const VPC: &str = "let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }\n";

/// A loop over `collection`, and `user`, which refers into it.
fn looping(collection: &str, user: &str) -> String {
    format!(
        "let each = for block in {collection} {{\n  awscc.ssm.Parameter {{ type = 'String'  value = block }}\n}}\n{user}\n"
    )
}

#[track_caller]
fn assert_merge_applies(user: &str) {
    assert_applied(user, |_, _| {});
}

/// Merges `user` with a loop over its own stack's values, and again with one over another stack's.
#[track_caller]
fn assert_applied(user: &str, after_merge: impl Fn(&World, &Pull)) {
    let exporting = format!("{VPC}exports {{ blocks = vpc.cidr_block_associations }}\n");
    let reading = format!("let net = upstream_state {{ source = '../network' }}\n{}", looping("net.blocks", user));
    for edits in [
        stack("network", &exporting).stack("app", &reading),
        stack("app", &format!("{VPC}{}", looping("vpc.cidr_block_associations", user))),
    ] {
        let world = one_stack();
        let pull = world.open(&edits.write("app/a.crn", &parameter("a", "1")));
        assert_says(&pull.plan(), &["its size is known with", "Merging applies this plan"]);
        world.merge(&pull);
        after_merge(&world, &pull);
        assert_omits(&pull.last_said(), &["waiting", "failed"]);
        assert_eq!(world.writes().len(), 3);

        let next = world.open(&added("app", "b"));
        assert_says(&next.plan(), &["Carina plan: 1 to add\n"]);
    }
}

#[test]
fn a_named_resource_may_refer_into_it() {
    assert_merge_applies(&computed("user", "each[0].name"));
}

#[test]
fn an_anonymous_resource_may_take_a_value_from_it() {
    assert_merge_applies("awscc.ssm.Parameter { name = 'user'  type = 'String'  value = each[0].name }");
}

#[test]
fn an_anonymous_resource_may_take_its_name_from_it() {
    assert_merge_applies("awscc.logs.LogGroup { log_group_name = \"for-${each[0].name}\" }");
}

#[test]
fn an_anonymous_resource_with_no_name_may_refer_into_it() {
    assert_merge_applies("awscc.sns.Topic { display_name = each[0].name }");
}

/// Expanding the loop changes the name that such a resource is given, and the gate goes by names.
#[test]
fn an_anonymous_resource_that_reads_what_an_instance_writes_waits_to_be_confirmed() {
    for user in [
        "awscc.logs.LogGroup { log_group_name = \"for-${each[0].value}\" }",
        "awscc.sns.Topic { display_name = each[0].value }",
    ] {
        assert_applied(user, |world, pull| {
            assert_says(&pull.last_said(), &["`app`: waiting"]);
            world.ask(pull, "writer", "/carina apply");
        });
    }
}

#[test]
fn a_named_resource_may_read_what_an_instance_writes() {
    assert_merge_applies("let user = awscc.sns.Topic { display_name = each[0].value }");
}
