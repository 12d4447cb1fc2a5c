//! What an update sends, and what the read after it must show.

use std::sync::atomic::{AtomicBool, Ordering};

use carina_core::plan::PlanValue;
use carina_core::provider::{ErrorKind, Request};
use carina_schema::{Attributes, Data, ResourceType};
use serde_json::json;

use crate::model::{Quirks, rewrite_texts, simulate};
use crate::stack::{NOTHING, Stack, data};

const LOGS: &str =
    "let logs = awscc.logs.LogGroup { log_group_name = 'logs'  retention_in_days = 7  tags = { A = '1' } }";
const BALANCER: &str = "elasticloadbalancingv2.LoadBalancer";

fn last_update(stack: &Stack) -> Attributes {
    match stack.world.get().cloud.requests().last() {
        Some(Request::Update { after, .. }) => after.clone(),
        _ => panic!("the last request was no update"),
    }
}

#[test]
fn a_change_that_aws_ignores_is_reported_and_stays_pending_while_the_rest_is_recorded() {
    simulate(0, async {
        let quirks = Quirks { ignored_changes: vec!["retention_in_days"], ..Quirks::default() };
        let mut stack = Stack::applied(quirks, LOGS).await;
        stack.edit("= 7", "= 14");
        stack.edit("'1'", "'2'");
        for _ in 0..2 {
            assert!(stack.apply_in_part().await.contains("ignored the change to retention_in_days,"));
            assert_eq!(stack.changes().await, ["update logs: retention_in_days"]);
        }
        stack.world.get().cloud.quirks = Quirks::default();
        stack.converge().await;
    });
}

#[test]
fn a_removal_that_aws_ignores_stays_pending_until_the_value_is_written_again() {
    simulate(0, async {
        let quirks = Quirks { ignored_removals: vec!["retention_in_days"], ..Quirks::default() };
        let mut stack = Stack::applied(quirks, LOGS).await;
        stack.edit("retention_in_days = 7", "");
        for _ in 0..2 {
            assert!(stack.apply_in_part().await.contains("ignored the removal of retention_in_days,"));
            assert_eq!(stack.changes().await, ["update logs: retention_in_days"]);
        }
        assert_eq!(stack.edit("tags", "retention_in_days = 7  tags").changes().await, NOTHING);
    });
}

#[test]
fn an_update_that_could_not_be_read_back_is_not_taken_for_done() {
    simulate(0, async {
        let quirks = Quirks { ignored_changes: vec!["retention_in_days"], ..Quirks::default() };
        let mut stack = Stack::applied(quirks, LOGS).await;
        stack.world.get().cloud.quirks.hidden_after_update = true;
        assert!(stack.edit("= 7", "= 14").apply_in_part().await.contains("does not show it"));
        stack.world.get().cloud.quirks.hidden_after_update = false;
        assert!(stack.apply_in_part().await.contains("ignored the change to retention_in_days,"));
    });
}

#[test]
fn a_removal_sends_the_default_where_it_is_known() {
    simulate(0, async {
        let role = "let role = awscc.iam.Role { max_session_duration = 7200  assume_role_policy_document = '{}' }";
        let quirks = Quirks { ignored_removals: vec!["max_session_duration"], ..Quirks::default() };
        let mut stack = Stack::applied(quirks, role).await;
        stack.edit("max_session_duration = 7200", "").converge().await;
        assert_eq!(stack.held("iam.Role", "max_session_duration"), 3600);
    });
}

#[test]
fn an_update_that_disturbs_another_value_says_so_and_learns_nothing_from_it() {
    simulate(0, async {
        let respell = |_: &ResourceType, read: &mut Attributes| {
            if read["tags"] != data(json!({ "A": "1" })) {
                read.insert("retention_in_days".into(), 1.into());
            }
        };
        let mut stack = Stack::applied(Quirks::respelling(respell), LOGS).await;
        assert!(stack.edit("'1'", "'2'").apply_in_part().await.contains("retention_in_days is no longer as written"));
        assert_eq!(stack.changes().await, ["update logs: retention_in_days"]);
    });
}

/// A balancer that reads back with three attributes, whichever were written.
async fn balancer(attributes: &str) -> Stack {
    let complete = |_: &ResourceType, read: &mut Attributes| {
        let Data::List(items) = read.entry("load_balancer_attributes".into()).or_insert(Data::List(Vec::new())) else {
            return;
        };
        for (key, value) in
            [("deletion_protection.enabled", "false"), ("idle_timeout.timeout_seconds", "60"), ("new", "0")]
        {
            if !items.iter().any(|item| item.to_json()["key"] == key) {
                items.push(data(json!({ "key": key, "value": value })));
            }
        }
    };
    let source =
        format!("let front = awscc.{BALANCER} {{ name = 'front'  load_balancer_attributes = [{attributes}] }}");
    Stack::applied(Quirks::respelling(complete), &source).await
}

const PROTECTED: &str = "{ key = 'deletion_protection.enabled'  value = 'true' }";
const PATIENT: &str = "{ key = 'idle_timeout.timeout_seconds'  value = '120' }";

#[test]
fn a_removed_element_of_a_keyed_list_is_reset_and_those_of_others_are_kept() {
    simulate(0, async {
        let mut stack = balancer(&format!("{PROTECTED}, {PATIENT}")).await;
        stack.tamper(BALANCER, |held| {
            let Some(Data::List(items)) = held.get_mut("load_balancer_attributes") else { panic!("it has some") };
            items.push(data(json!({ "key": "new", "value": "theirs" })));
        });
        assert_eq!(stack.changes().await, NOTHING);
        stack.edit(&format!("{PROTECTED}, "), "").converge().await;
        let sent = last_update(&stack)["load_balancer_attributes"].to_json();
        let mut values: Vec<&str> =
            sent.as_array().unwrap().iter().map(|item| item["value"].as_str().unwrap()).collect();
        values.sort_unstable();
        assert_eq!(values, ["120", "false", "theirs"]);

        stack.edit(&format!("load_balancer_attributes = [{PATIENT}]"), "").converge().await;
        assert!(!stack.held(BALANCER, "load_balancer_attributes").to_string().contains("120"));
    });
}

#[test]
fn an_element_that_a_failed_update_added_is_taken_back_with_the_edit() {
    simulate(0, async {
        let mut stack = balancer(PATIENT).await;
        let both = format!("{PATIENT}, {PROTECTED}");
        stack.world.get().cloud.quirks.refusal = Quirks::refusing(|_, _, _| Some(ErrorKind::Rejected)).refusal;
        stack.edit(PATIENT, &both).apply().await;
        stack.world.get().cloud.quirks.refusal = None;
        assert_eq!(stack.edit(&both, PATIENT).changes().await, NOTHING);
        let landed = last_update(&stack);
        stack.tamper(BALANCER, |held| held.extend(landed.clone()));
        assert_eq!(stack.changes().await, ["update front: load_balancer_attributes"]);
    });
}

#[test]
fn a_value_that_acts_when_it_is_sent_is_sent_only_when_it_changes() {
    simulate(0, async {
        let secret = "let db = awscc.secretsmanager.Secret { description = 'a'  generate_secret_string = { password_length = 32 } }";
        let mut stack = Stack::applied(Quirks::default(), secret).await;
        assert_eq!(stack.edit("'a'", "'b'").plan().await.changes[0].sent_again, []);
        stack.converge().await;
        assert!(!last_update(&stack).contains_key("generate_secret_string"));
        stack.edit("32", "40").converge().await;
        assert_eq!(last_update(&stack)["generate_secret_string"], data(json!({ "password_length": 40 })));
    });
}

#[test]
fn a_data_source_is_read_after_the_update_that_it_depends_on_and_replaces_nothing() {
    simulate(0, async {
        let source = "let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16'  tags = { Release = 'r1' } }
            let seen = read awscc.ec2.Vpc { vpc_id = vpc.vpc_id }
            let subnet = awscc.ec2.Subnet { vpc_id = seen.vpc_id  cidr_block = seen.cidr_block  tags = seen.tags }";
        let mut stack = Stack::applied(Quirks::default(), source).await;
        assert_eq!(
            stack.edit("r1", "r2").changes().await,
            ["update vpc: tags.Release", "read seen:", "update subnet: tags"]
        );
        stack.converge().await;
        assert_eq!(stack.held("ec2.Subnet", "tags"), json!({ "Release": "r2" }));
    });
}

#[test]
fn a_text_that_starts_like_a_digest_is_sent_as_written() {
    simulate(0, async {
        let mut stack = Stack::applied(Quirks::default(), LOGS).await;
        for (old, new) in [("'1'", "'_secret:db'"), ("'_secret:db'", "'_secret:argon2:db'")] {
            stack.edit(old, new).converge().await;
            assert_eq!(stack.held("logs.LogGroup", "tags")["A"], new.trim_matches('\''));
        }
        stack.edit("argon2:db", &format!("argon2:{}", "0".repeat(64)));
        let refused = stack.world.plan(&crate::model::load(&stack.source)).await;
        assert!(matches!(refused, Err(carina_core::Error::Config(errors)) if errors.0[0].code.0 == "digest-as-text"));
    });
}

#[test]
fn an_export_is_read_again_if_a_later_resource_fills_it_in() {
    simulate(0, async {
        let source = "let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }
            let more = awscc.ec2.VpcCidrBlock { vpc_id = vpc.vpc_id  amazon_provided_ipv6_cidr_block = true }
            exports { range = vpc.ipv6_cidr_blocks[0] }";
        let seen = AtomicBool::new(false);
        let quirks = Quirks::respelling(move |ty, read| {
            seen.fetch_or(ty.name.path() == "ec2.VpcCidrBlock", Ordering::Relaxed);
            let ranges = if seen.load(Ordering::Relaxed) { json!(["2001:db8::/56"]) } else { json!([]) };
            read.extend((ty.name.path() == "ec2.Vpc").then(|| ("ipv6_cidr_blocks".into(), data(ranges))));
        });
        assert_eq!(Stack::new(quirks, source).converge().await.exports["range"], "2001:db8::/56".into());
    });
}

#[test]
fn a_setting_that_equals_the_default_can_be_removed_and_is_still_missed_if_aws_loses_it() {
    simulate(0, async {
        let block = "public_access_block_configuration = {
            block_public_acls = true  block_public_policy = true  ignore_public_acls = true  restrict_public_buckets = true
        }";
        let mut stack = Stack::applied(
            Quirks::default(),
            &format!("let site = awscc.s3.Bucket {{ bucket_name = 'site'  {block} }}"),
        )
        .await;
        let drifted = stack.fork();
        drifted.tamper("s3.Bucket", |held| _ = held.remove("public_access_block_configuration"));
        assert_eq!(drifted.changes().await, ["update site: public_access_block_configuration"]);
        assert_eq!(stack.edit(block, "").changes().await, NOTHING);
    });
}

const RULES: &str = "let site = awscc.s3.Bucket {
  lifecycle_configuration = { rules = [{ id = 'old'  status = enabled  prefix = 'a/'  expiration_in_days = 1 }] }
}";

#[test]
fn a_field_of_an_element_that_aws_left_as_it_was_stays_pending() {
    for edit in ["prefix = 'b/'  expiration_in_days = 365", "prefix = 'b/'"] {
        simulate(0, async {
            let keep_expiry = Quirks::respelling(|_, read| {
                let mut lifecycle = read["lifecycle_configuration"].to_json();
                lifecycle["rules"][0]["expiration_in_days"] = 1.into();
                read.insert("lifecycle_configuration".into(), data(lifecycle));
            });
            let mut stack = Stack::applied(keep_expiry, RULES).await;
            assert!(
                stack.edit("prefix = 'a/'  expiration_in_days = 1", edit).apply_in_part().await.contains("ignored")
            );
            assert_eq!(stack.changes().await, ["update site: lifecycle_configuration.rules"]);
        });
    }
}

#[test]
fn an_element_that_was_to_go_and_stayed_is_not_taken_for_one_that_aws_adds() {
    for is_older_row in [false, true] {
        simulate(0, async {
            let job = "let job = awscc.glue.Job { role = 'r'  command = {}  connections = { connections = ['a'] } }";
            let mut stack = Stack::applied(Quirks::default(), job).await;
            if is_older_row {
                stack.forget_last_writes();
            }
            stack.world.get().cloud.quirks = Quirks::respelling(|_, read| {
                let mut held = read["connections"].to_json();
                held["connections"].as_array_mut().unwrap().push("stubborn".into());
                read.insert("connections".into(), data(held));
            });
            assert!(stack.edit("'a'", "'a', 'b'").apply_in_part().await.contains("ignored"));
            assert_eq!(stack.changes().await, ["update job: connections.connections"]);
        });
    }
}

#[test]
fn a_removal_shows_the_default_that_it_sends_and_sends_none_that_is_write_only() {
    simulate(0, async {
        let group = "let cache = awscc.elasticache.ReplicationGroup {
            replication_group_description = 'a'  num_node_groups = 6  snapshot_retention_limit = 30
        }";
        let mut stack = Stack::applied(Quirks::default(), group).await;
        let plan = stack.edit("num_node_groups = 6  snapshot_retention_limit = 30", "").plan().await;
        let sent: Vec<_> = plan.changes[0].diffs.iter().map(|diff| diff.after.clone()).collect();
        assert_eq!(sent, [None, Some(PlanValue::Int(0))]);
    });
}

#[test]
fn a_list_that_aws_rewrites_and_sorts_can_grow_and_shrink() {
    simulate(0, async {
        let scramble = Quirks::respelling(|_, read| {
            let Some(Data::List(items)) = read.get_mut("addresses") else { panic!("it has addresses") };
            items.iter_mut().for_each(|item| rewrite_texts(item, &mut |text| *text = text.replace("::", ":0:0:0:0:0")));
            items.sort_by_key(|item| std::cmp::Reverse(item.to_json().to_string()));
        });
        let set = "let set = awscc.wafv2.IpSet {
            name = 'set'  scope = regional  ip_address_version = ipv6  addresses = ['1:1:1::/48', '1:1:2::/48', '1:1:3::/48']
        }";
        let mut stack = Stack::applied(scramble, set).await;
        stack.edit("]", ", '1:1:4::/48']").converge().await;
        stack.edit("'1:1:1::/48', ", "").converge().await;
        assert_eq!(stack.held("wafv2.IpSet", "addresses"), json!(["1:1:2::/48", "1:1:3::/48", "1:1:4::/48"]));
    });
}
