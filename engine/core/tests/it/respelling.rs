//! AWS returns something else than it was sent. That is no change, and every real one is still seen.

use carina_core::Error;
use carina_core::apply::ApplyOptions;
use carina_core::plan::{PlanValue, ReplaceRequest};
use carina_schema::{Attributes, Data, ResourceType};
use serde_json::{Value as Json, json};

use crate::model::{Quirks, load, rewrite_texts, simulate};
use crate::scenario::literal;
use crate::stack::{NOTHING, Stack, data};

/// No fact says how these read back. The name cannot change in place.
const JOB: &str = "let job = awscc.glue.Job {
  name = 'Nightly'  role = 'Runner'  description = 'Every Night'  command = { name = 'glueetl' }
}";

fn folding_case() -> Quirks {
    Quirks::respelling(|_, read| {
        read.values_mut().for_each(|value| rewrite_texts(value, &mut |text| *text = text.to_lowercase()))
    })
}

/// Types with strings in structs, maps, lists, lists of structs and documents, some of which cannot change in place.
fn declarations() -> [(&'static str, Json); 4] {
    let container = |name: &str| {
        let environment = json!([{ "name": "Mode", "value": "Fast" }, { "name": "Zone", "value": "Near" }]);
        json!({ "name": name, "image": format!("{name}:Latest"), "command": ["Run", "Once"], "environment": environment })
    };
    let statement = |action: &str| json!({ "action": [action, "s3:ListBucket"], "resource": format!("Of{action}") });
    [
        (
            "glue.Job",
            json!({
                "name": "Nightly", "role": "Runner", "command": { "name": "Etl", "script_location": "Bucket/Job" },
                "connections": { "connections": ["First", "Second", "Third"] }, "default_arguments": { "Mode": "Fast" },
            }),
        ),
        (
            "ecs.TaskDefinition",
            json!({ "family": "Web", "container_definitions": [container("App"), container("Proxy")] }),
        ),
        (
            "elasticloadbalancingv2.LoadBalancer",
            json!({ "name": "Front", "load_balancer_attributes": [{ "key": "One", "value": "On" }, { "key": "Two", "value": "Off" }] }),
        ),
        (
            "iam.Role",
            json!({ "path": "/Team/", "assume_role_policy_document": { "statement": [statement("s3:Get"), statement("s3:Put")] } }),
        ),
    ]
}

/// One of 16 ways to misread. It never gives two written values the same spelling.
fn respelling(seed: u64) -> Quirks {
    fn disturb(data: &mut Data, reverses: bool, adds: bool) {
        match data {
            Data::Map(fields) => fields.values_mut().for_each(|field| disturb(field, reverses, adds)),
            Data::List(items) => {
                items.iter_mut().for_each(|item| disturb(item, reverses, adds));
                let mut added = items.first().filter(|_| adds).map(|first| match first {
                    Data::Map(fields) => Data::Map(fields.keys().map(|key| (key.clone(), "by AWS".into())).collect()),
                    _ => "by AWS".into(),
                });
                items.splice(0..0, added.take());
                if reverses {
                    items.reverse();
                }
            }
            _ => {}
        }
    }
    Quirks::respelling(move |ty: &ResourceType, read: &mut Attributes| {
        let (manner, reverses, adds) = (seed % 4, seed & 4 != 0, seed & 8 != 0);
        let written = read.iter_mut().filter(|(name, _)| !ty.read_only.has_attribute(name));
        for (_, value) in written {
            rewrite_texts(value, &mut |text| match manner {
                0 => {}
                1 => *text = text.to_lowercase(),
                2 => *text = format!("arn:aws:x:::thing/{text}"),
                _ => *text = text.chars().rev().collect(),
            });
            disturb(value, reverses, adds);
        }
    })
}

fn source(path: &str, attributes: &Data) -> String {
    format!("let it = awscc.{path} {}", literal(attributes))
}

/// The value with each of its texts changed in turn, and with each element of each list taken out in turn.
fn variants(value: &Data) -> Vec<Data> {
    match value {
        Data::String(text) if text.starts_with('/') => vec![format!("{text}x/").into()],
        Data::String(text) => vec![format!("{text}x").into()],
        Data::Map(fields) => {
            let with =
                |key: &String, field| Data::Map(fields.clone().into_iter().chain([(key.clone(), field)]).collect());
            fields.iter().flat_map(|(key, field)| variants(field).into_iter().map(move |one| with(key, one))).collect()
        }
        Data::List(items) => {
            let with =
                |at: usize, item: Option<Data>| Data::List([&items[..at], item.as_slice(), &items[at + 1..]].concat());
            let each =
                |at: usize| variants(&items[at]).into_iter().map(Some).chain([None]).map(move |item| with(at, item));
            (0..items.len()).flat_map(each).collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn any_change_to_a_written_value_in_the_files_or_in_the_cloud_is_seen() {
    let mut tried = 0;
    for (seed, (path, attributes)) in (0..16).flat_map(|seed| declarations().map(|one| (seed, one))) {
        simulate(seed, async {
            let attributes = data(attributes);
            let start = Stack::applied(respelling(seed), &source(path, &attributes)).await;
            for variant in variants(&attributes) {
                let story = format!("seed {seed}: {}\nbecame {}", start.source, literal(&variant));
                let edited = Stack { source: source(path, &variant), ..start.fork() };
                assert_eq!(edited.changes().await.len(), 1, "in the files, {story}");
                edited.converge().await;

                let drifted = start.fork();
                drifted.tamper(path, |held| held.extend(variant.as_map().unwrap().clone()));
                let (changes, kept) = (drifted.changes().await, drifted.plan().await.kept_drift);
                assert_eq!(changes.len() + kept.len(), 1, "in the cloud, {story}");
                assert!(changes.iter().all(|change| change.starts_with("update")), "{changes:?}, {story}");
                if kept.is_empty() {
                    drifted.converge().await;
                }
                tried += 2;
            }
        });
    }
    println!("{tried} changes were seen");
    assert!(tried > 1000);
}

#[test]
fn a_value_that_equals_the_read_is_recorded_as_written() {
    simulate(0, async {
        let mut stack = Stack::applied(folding_case(), JOB).await;
        assert_eq!(stack.edit("Nightly", "nightly").changes().await, NOTHING);
        assert!(stack.converge().await.results.is_empty());
        assert_eq!(stack.edit("nightly", "NIGHTLY").changes().await, ["replace job: name"]);
        assert!(!stack.state().contains(r#""name": "Nightly""#));
    });
}

#[test]
fn an_edit_of_the_spelling_alone_is_sent_once() {
    simulate(0, async {
        let mut stack = Stack::applied(folding_case(), JOB).await;
        assert_eq!(stack.edit("Every Night", "EVERY NIGHT").changes().await, ["update job: description"]);
        stack.converge().await;
        assert_eq!(stack.held("glue.Job", "description"), "EVERY NIGHT");
    });
}

#[test]
fn reordering_a_list_whose_order_matters_is_an_edit_or_drift() {
    simulate(0, async {
        let job = JOB.replace("command =", "connections = { connections = ['A', 'B'] }  command =");
        let mut stack = Stack::applied(folding_case(), &job).await;
        stack.tamper("glue.Job", |held| {
            held.extend([("connections".into(), data(json!({ "connections": ["B", "A"] })))])
        });
        assert_eq!(stack.changes().await, ["update job: connections.connections"]);
        stack.converge().await;
        assert_eq!(stack.edit("'A', 'B'", "'B', 'A'").changes().await, ["update job: connections.connections"]);
    });
}

#[test]
fn drift_in_a_create_only_value_is_shown_and_replaced_only_on_request() {
    simulate(0, async {
        let vpc = "let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16'  tags = { Team = 'web' } }";
        let mut stack = Stack::applied(Quirks::default(), vpc).await;
        stack.tamper("ec2.Vpc", |held| held.extend([("cidr_block".into(), "10.9.0.0/16".into())]));
        // Neither an apply with nothing to do nor an update beside it makes the drift the new normal.
        for team in ["web", "ops"] {
            stack.edit("web", team).apply().await;
            let plan = stack.plan().await;
            assert!(plan.changes.is_empty());
            let text = |text: &str| Some(PlanValue::String(text.to_owned()));
            let diff = &plan.kept_drift[0].diffs[0];
            assert_eq!((&diff.before, &diff.after), (&text("10.9.0.0/16"), &text("10.0.0.0/16")));
        }
        let mut options = ApplyOptions::new("tester");
        options.plan.replace = vec![ReplaceRequest::new("vpc")];
        stack.world.apply_with(&load(&stack.source), &options).await.unwrap();
        assert_eq!(stack.held("ec2.Vpc", "cidr_block"), "10.0.0.0/16");
        stack.converge().await;
    });
}

#[test]
fn an_older_row_is_replaced_with_a_caution_until_an_apply_has_recorded_what_is_written() {
    simulate(0, async {
        let mut stack = Stack::applied(folding_case(), &JOB.to_lowercase().replace("glue.job", "glue.Job")).await;
        stack.forget_last_writes();
        assert!(stack.edit("nightly", "Nightly").plan().await.changes[0].may_be_respelling);
        stack.edit("Nightly", "nightly").converge().await;
        assert!(!stack.edit("nightly", "other").plan().await.changes[0].may_be_respelling);
    });
}

#[test]
fn an_import_that_would_replace_stops_and_shows_both_values() {
    simulate(0, async {
        let stack =
            Stack::new(folding_case(), &format!("{JOB}\nimport {{ to = awscc.glue.Job 'job'  id = 'nightly' }}"));
        let held = data(json!({ "name": "nightly", "role": "runner" })).as_map().unwrap().clone();
        stack.world.get().cloud.objects.insert(("glue.Job".into(), "nightly".into()), held);
        let Err(Error::Config(errors)) = stack.world.apply(&load(&stack.source)).await else { panic!("it went on") };
        let message = &errors.0[0].message;
        assert!(message.ends_with(r#"name is "nightly" in AWS and "Nightly" in the files"#), "{message}");
        assert_eq!(stack.world.get().cloud.requests().count(), 0);
    });
}

#[test]
fn a_secret_that_aws_respells_is_remembered_as_a_digest_and_survives_a_move() {
    simulate(0, async {
        let mut stack = Stack::applied(folding_case(), &JOB.replace("'Every Night'", "secret('Hunter Two')")).await;
        stack.source += "\nmoved { from = awscc.glue.Job 'job'  to = awscc.glue.Job 'task' }";
        assert_eq!(stack.edit("let job", "let task").changes().await, ["record task:"]);
        stack.converge().await;
        assert!(!stack.state().to_lowercase().contains("hunter"));
        stack.tamper("glue.Job", |held| held.extend([("description".into(), "other".into())]));
        assert_eq!(stack.changes().await, ["update task: description"]);
    });
}

#[test]
fn a_value_that_becomes_secret_leaves_no_copy_in_what_is_remembered() {
    simulate(0, async {
        let mut stack = Stack::applied(folding_case(), JOB).await;
        stack.edit("'Every Night'", "secret('Every Night')").converge().await;
        assert!(!stack.state().to_lowercase().contains("every night"), "{}", stack.state());
    });
}

#[test]
fn an_anonymous_resource_is_known_by_the_spelling_that_was_written() {
    simulate(0, async {
        let jobs = [JOB, &JOB.replace("Nightly", "Weekly")].join("\n").replace("let job = ", "");
        let mut stack = Stack::applied(folding_case(), &jobs).await;
        let changes = stack.edit("Runner", "Walker").changes().await;
        assert!(changes.len() == 2 && changes.iter().all(|change| change.starts_with("update")), "{changes:?}");
    });
}

#[test]
fn the_apply_says_when_aws_stored_something_else_and_not_when_it_only_respelt() {
    simulate(0, async {
        let respell = |_: &ResourceType, read: &mut Attributes| {
            read.extend([("name".into(), "nightly".into()), ("description".into(), "Daily".into())])
        };
        let report = Stack::new(Quirks::respelling(respell), JOB).converge().await;
        let [diff] = report.results[0].stored_otherwise.as_slice() else { panic!("{:?}", report.results) };
        assert_eq!(diff.path.to_string(), "description");
        assert_eq!(diff.after, Some(PlanValue::String("Daily".into())));
    });
}

#[test]
fn a_rule_that_shortens_arns_hides_no_edit() {
    simulate(0, async {
        let shorten =
            |_: &ResourceType, read: &mut Attributes| read.extend([("target_function_arn".into(), "app".into())]);
        let url = "let url = awscc.lambda.Url {
          auth_type = aws_iam  target_function_arn = 'arn:aws:lambda:eu-west-1:111122223333:function:app'
        }";
        let mut stack = Stack::applied(Quirks::respelling(shorten), url).await;
        assert_eq!(stack.edit("111122223333", "444455556666").changes().await, ["replace url: target_function_arn"]);
    });
}

const GROUP: &str = "let group = awscc.ec2.SecurityGroup {
  group_description = 'web'
  security_group_ingress = [{ ip_protocol = tcp  from_port = 80  to_port = 80  cidr_ip = '10.0.0.0/8' }]
}
let ssh = awscc.ec2.SecurityGroupIngress {
  group_id = group.id  ip_protocol = tcp  from_port = 22  to_port = 22  cidr_ip = '10.1.0.0/16'
}";

fn add_rule(stack: &Stack, port: u16) {
    stack.tamper("ec2.SecurityGroup", |held| {
        let Some(Data::List(rules)) = held.get_mut("security_group_ingress") else { panic!("it has rules") };
        rules.push(data(json!({ "ip_protocol": "tcp", "from_port": port, "to_port": port, "cidr_ip": "10.1.0.0/16" })));
    });
}

#[test]
fn what_a_sibling_adds_to_a_list_is_no_drift_and_survives_an_update() {
    simulate(0, async {
        let mut stack = Stack::applied(Quirks::default(), GROUP).await;
        add_rule(&stack, 22);
        assert_eq!(stack.changes().await, NOTHING);
        add_rule(&stack, 23);
        assert_eq!(stack.changes().await, ["update group: security_group_ingress"]);
        stack.edit("= 80", "= 443").converge().await;
        let rules = stack.held("ec2.SecurityGroup", "security_group_ingress");
        let ports: Vec<&Json> = rules.as_array().unwrap().iter().map(|rule| &rule["from_port"]).collect();
        assert_eq!(ports, [443, 22]);

        // The model does not take the rule out of the group when its own resource goes.
        stack.source.truncate(stack.source.find("let ssh").unwrap());
        stack.apply().await;
        assert_eq!(stack.changes().await, ["update group: security_group_ingress"]);
    });
}

#[test]
fn a_sibling_that_is_being_imported_counts_too() {
    simulate(0, async {
        let mut stack = Stack::applied(Quirks::default(), &GROUP[..GROUP.find("let ssh").unwrap()]).await;
        add_rule(&stack, 22);
        let rule = json!({
            "id": "sgr-1", "group_id": stack.held("ec2.SecurityGroup", "id"),
            "ip_protocol": "tcp", "from_port": 22, "to_port": 22, "cidr_ip": "10.1.0.0/16",
        });
        let key = ("ec2.SecurityGroupIngress".into(), "sgr-1".into());
        stack.world.get().cloud.objects.insert(key, data(rule).as_map().unwrap().clone());
        stack.source = format!("{GROUP}\nimport {{ to = awscc.ec2.SecurityGroupIngress 'ssh'  id = 'sgr-1' }}");
        assert_eq!(stack.changes().await, ["record ssh:"]);
    });
}

#[test]
fn an_import_warns_of_the_rules_that_it_takes_for_another_stacks() {
    simulate(0, async {
        let group = &GROUP[..GROUP.find("let ssh").unwrap()];
        let stack = Stack::new(
            Quirks::default(),
            &format!("{group}import {{ to = awscc.ec2.SecurityGroup 'group'  id = 'sg-1' }}"),
        );
        let web = json!({ "ip_protocol": "tcp", "from_port": 80, "to_port": 80, "cidr_ip": "10.0.0.0/8" });
        let peer = json!({ "ip_protocol": "tcp", "from_port": 22, "to_port": 22, "source_security_group_id": "sg-2" });
        let held = data(json!({ "id": "sg-1", "group_description": "web", "security_group_ingress": [web, peer] }));
        stack
            .world
            .get()
            .cloud
            .objects
            .insert(("ec2.SecurityGroup".into(), "sg-1".into()), held.as_map().unwrap().clone());
        assert_eq!(stack.changes().await, ["record group:"]);
        assert!(
            stack.plan().await.warnings[0].message.contains("has security_group_ingress in AWS that the files lack")
        );
        stack.converge().await;
    });
}

#[test]
fn a_policy_that_only_lists_its_roles_in_aws_declares_no_attachment() {
    simulate(0, async {
        let source = "let admin = awscc.iam.ManagedPolicy { policy_document = '{}' }
            let role = awscc.iam.Role { role_name = 'app'  assume_role_policy_document = '{}'  managed_policy_arns = [ARNS] }";
        let arn = "arn:aws:iam::111122223333:policy/admin";
        let list_roles = Quirks::respelling(move |ty, read| {
            if ty.name.path() == "iam.ManagedPolicy" {
                read.extend([("roles".into(), data(json!(["app"]))), ("policy_arn".into(), arn.into())]);
            }
        });
        let mut stack = Stack::applied(list_roles, &source.replace("ARNS", "admin.policy_arn")).await;
        assert_eq!(stack.edit("admin.policy_arn", "").changes().await, ["update role: managed_policy_arns"]);
    });
}

#[test]
fn what_refers_to_a_generated_or_ignored_name_does_not_follow_its_spelling() {
    for name in ["name_prefix = 'Nightly-'", "name = 'Nightly'  directives { ignore_changes = [name] }"] {
        simulate(0, async {
            let user = "let logs = awscc.logs.LogGroup { log_group_name = \"/jobs/${job.name}\" }";
            Stack::applied(folding_case(), &format!("{}\n{user}", JOB.replace("name = 'Nightly'", name))).await;
        });
    }
}

#[test]
fn the_apply_says_when_aws_does_not_show_what_a_create_sent() {
    simulate(0, async {
        let report = Stack::new(Quirks::respelling(|_, read| _ = read.remove("description")), JOB).converge().await;
        let [diff] = report.results[0].stored_otherwise.as_slice() else { panic!("{:?}", report.results) };
        assert_eq!((diff.path.to_string().as_str(), &diff.after), ("description", &None));
    });
}
