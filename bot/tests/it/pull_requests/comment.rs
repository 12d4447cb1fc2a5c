//! Each section of the comments, as snapshots. `INSTA_UPDATE=always` rewrites them.

use carina_sandbox::{Action, Conditions, Effect, Fault};
use carina_testkit::github::Edits;
use insta::assert_snapshot;

use super::world::*;

/// Without what differs from run to run: the fake's port, commits and invented identifiers.
pub(super) fn steady(world: &World, comment: &str) -> String {
    // A result's last marker is made of digests, and has its own test.
    let comment = comment.split("\n<!-- applied ").next().unwrap();
    let text = comment.replace(&world.github.url(), "https://github.example");
    let steady_word = |piece: &str| {
        let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        let is_invented = word.len() >= 7 && word.chars().all(|c| c.is_ascii_hexdigit());
        if is_invented { piece.replacen(word, "0a1b2c3", 1) } else { piece.to_owned() }
    };
    text.split_inclusive(|c: char| !c.is_ascii_alphanumeric()).map(steady_word).collect()
}

fn vpc(cidr: &str) -> String {
    format!(
        "let vpc = awscc.ec2.Vpc {{\n  cidr_block = '{cidr}'\n}}\n\
         let routes = awscc.ec2.RouteTable {{ vpc_id = vpc.vpc_id }}\n"
    )
}

fn role(actions: &str) -> String {
    format!(
        "let deploy = awscc.iam.Role {{
  role_name = 'deploy'
  assume_role_policy_document = {{
    version = '2012-10-17'
    statement {{ effect = 'Allow'  principal = {{ service = 'ec2.amazonaws.com' }}  action = 'sts:AssumeRole' }}
  }}
  policies = [{{
    policy_name = 'work'
    policy_document = {{
      version = '2012-10-17'
      statement {{ effect = 'Allow'  action = {actions}  resource = '*' }}
    }}
  }}]
}}\n"
    )
}

fn firewall(source: &str) -> String {
    format!(
        "let ssh = awscc.ec2.SecurityGroup {{
  group_description = 'ssh'
  security_group_ingress = [{{ ip_protocol = 'tcp'  from_port = 22  to_port = 22  cidr_ip = '{source}' }}]
}}\n"
    )
}

#[test]
fn a_small_change_and_its_result() {
    let world = one_stack();
    let pull = world.open(&stack("app", &(parameter("a", "2") + &parameter("b", "1"))));
    assert_snapshot!("small", steady(&world, &pull.plan()));
    world.drift("a", "urgent-fix");
    world.merge(&pull);
    assert_snapshot!("result_waiting", steady(&world, &pull.last_said()));
}

#[test]
fn risks_come_first() {
    let before = stack("network", &(vpc("10.0.0.0/16") + &firewall("10.0.0.0/8")));
    let world = World::applied(&before.stack("app", &(log_group("audit") + &role("['s3:GetObject']"))));
    let after = stack("network", &(vpc("10.1.0.0/16") + &firewall("0.0.0.0/0")));
    let pull = world.open(&after.stack("app", &role("['s3:GetObject', 'iam:PassRole']")));
    assert_snapshot!("dangerous", steady(&world, &pull.plan()));
    let annotations = pull.plan_check().annotations;
    let at_cidr = annotations.iter().find(|note| note["start_line"] == 4).expect("a note at the line that forces it");
    assert_says(at_cidr["message"].as_str().unwrap(), &["`cidr_block` cannot change in place"]);
}

#[test]
fn errors_show_their_source() {
    let world = one_stack();
    let misspelt = "let jobs = awscc.sqs.Queue {\n  visibilty_timeout = 30\n}\n";
    let pull = world.open(&set_a("2").stack("queues", misspelt));
    assert_snapshot!("failing", steady(&world, &pull.plan()));
}

#[test]
fn each_change_has_its_cause_and_each_orphan_a_way_to_keep_it() {
    let names = ["drifted", "removed", "orphaned", "renamed", "moving"];
    let having = |names: &[&str]| names.iter().map(|name| parameter(name, name)).collect::<String>();
    let world = World::with(&[("app", &having(&names)), ("other", &parameter("z", "1"))]);
    world.repo.push("main", "writer", &stack("app", &having(&["drifted", "removed", "renamed", "moving", "pending"])));
    world.drift("drifted", "edited");
    let renamed = parameter("renamed", "renamed")
        .replace("let renamed", "let new_name")
        .replace("value = 'renamed'", "value = 'x'");
    let edits =
        stack("app", &(having(&["drifted", "pending"]) + &renamed)).write("other/moving.crn", &having(&["moving"]));
    let pull = world.open(&edits);
    let plan = pull.plan();
    assert_snapshot!("causes_and_orphans", steady(&world, &plan));

    let blocks = |kinds: &[&str]| {
        let spans = plan.lines().filter(|line| line.starts_with('|')).flat_map(|row| row.split('`'));
        let blocks = spans.filter(|span| kinds.iter().any(|kind| span.starts_with(&format!("{kind} {{"))));
        blocks.collect::<Vec<_>>().join("\n")
    };
    let pasted = Edits::new().write("app/keep.crn", &blocks(&["removed", "moved"]));
    pull.push(&pasted.write("other/keep.crn", &blocks(&["import"])));
    world.deliver();
    world.merge(&pull);
    assert_eq!(world.sorted_writes(), ["create pending", "update drifted", "update renamed"]);
}

#[test]
fn a_resource_that_would_be_made_again_gets_one_moved_block_that_keeps_it() {
    let in_loop = "let each = for name in ['audit'] {\n  awscc.logs.LogGroup { log_group_name = name }\n}\n";
    for renamed in [&log_group("audit").replace("let audit", "let trail"), in_loop] {
        let world = World::with(&[("app", &log_group("audit"))]);
        let pull = world.open(&stack("app", renamed));
        let plan = pull.plan();
        assert_says(&plan, &["is deleted with all that it holds"]);
        let blocks: Vec<_> = plan.split('`').filter(|span| span.starts_with("moved {")).collect();
        assert_eq!(plan.matches("moved { from").count() - plan.matches("removed { from").count(), 1, "{plan}");
        pull.push(&Edits::new().write("app/keep.crn", blocks[0]));
        world.deliver();
        assert_says(&pull.plan(), &["Carina plan: 1 to move\n"]);
    }
}

#[test]
fn unknowns_are_grouped_by_who_fills_them_in() {
    let reading = |name: &str| format!("let net = upstream_state {{ source = '../{name}' }}\n");
    let exporting = vpc("10.0.0.0/16") + "exports {\n  id = vpc.vpc_id\n  blocks = vpc.cidr_block_associations\n}\n";
    let world = World::unapplied(&stack("unapplied", &exporting));
    let looping = "let each = for block in net.blocks {\n  awscc.ssm.Parameter { type = 'String'  value = block }\n}\n";
    let generated = "let logs = awscc.logs.LogGroup { log_group_name_prefix = 'app-' }\n";
    let edits = stack("network", &exporting)
        .stack("app", &[&reading("network"), &computed("vpc", "\"in ${net.id}\""), looping, generated].concat())
        .stack("jobs", &(reading("network") + &computed("jobs", "net.id")))
        .stack("early", &(reading("unapplied") + &computed("early", "net.id")));
    let pull = world.open(&edits);
    assert_snapshot!("unknowns", steady(&world, &pull.plan()));

    world.merge(&pull);
    assert_says(&pull.last_said(), &["1 stack failed, 3 stacks applied", "`each[0]`", "apply that stack first"]);
}

#[test]
fn a_value_that_could_not_be_read_names_the_error() {
    let world = one_stack();
    let pull = world.open(&stack("logs", &log_group("audit")));
    let denied = Fault::on(Action::Read, Effect::AccessDenied).of_type("AWS::Logs::LogGroup");
    world.sandbox().set_faults([denied]).unwrap();
    world.merge(&pull);
    assert_says(&pull.last_said(), &["**Done, but not confirmed**"]);
    let pull = world.open(&Edits::new().write("logs/arn.crn", &computed("arn", "audit.arn")));
    assert_says(
        &pull.plan(),
        &["| `arn.value` | `audit.arn` | the next successful read. The last one failed with", "; allow `"],
    );
}

#[test]
fn a_failed_apply_says_what_was_done_and_what_was_not() {
    let world = one_stack();
    let body = log_group("audit") + &computed("arn", "audit.arn") + &parameter("a", "2");
    let pull = world.open(&stack("app", &body));
    let fault = Fault::on(Action::Create, Effect::Fail("ServiceLimitExceeded".to_owned()));
    world.sandbox().set_faults([fault.times(1)]).unwrap();
    world.merge(&pull);
    assert_snapshot!("result_failed", steady(&world, &pull.last_said()));
    let answer = world.ask(&pull, "writer", "/carina apply");
    assert_snapshot!("result_applied", steady(&world, &answer));
}

#[test]
fn denied_permissions_are_advice() {
    let world = World::with(&[("app", &log_group("audit"))]);
    let denied_actions = ["logs:DeleteLogGroup", "ssm:PutParameter"].map(str::to_owned).into();
    world.sandbox().set_conditions(&Conditions { denied_actions, ..Conditions::default() }).unwrap();
    let pull = world.open(&set_a("1"));
    assert_snapshot!("permissions", steady(&world, &pull.plan()));
    assert_eq!(pull.conclusion(), "success");
}

#[test]
fn what_is_named_like_a_secret_is_masked_even_when_read_back() {
    let function = |password: &str, key: &str| {
        format!(
            "let api = awscc.lambda.Function {{
  function_name = 'api'
  role = 'arn:aws:iam::123456789012:role/api'
  code = {{ s3_bucket = 'builds'  s3_key = '{key}' }}
  environment = {{ variables = {{ DB_PASSWORD = '{password}'  LEVEL = 'info' }} }}
}}\n"
        )
    };
    let world = World::with(&[("app", &(function("old-hush", "v1.zip") + &parameter("api_token", "first-hush")))]);
    world.drift("api_token", "console-hush");
    let pull = world.open(&stack("app", &(function("new-hush", "v2.zip") + &parameter("api_token", "first-hush"))));
    assert_says(&pull.plan(), &["v2.zip", "DB_PASSWORD", "api_token"]);
    world.drift("api_token", "later-hush");
    world.merge(&pull);
    assert_omits(&format!("{:?}{:?}", pull.bot_comments(), pull.plan_check()), &["hush"]);
}

#[test]
fn a_plan_of_two_thousand_resources_keeps_its_totals_and_its_destroys() {
    let world = World::with(&[("app", &(log_group("audit") + &parameter("a", "1")))]);
    let many: String =
        (0..2000).map(|n| parameter(&format!("tenant_{n}"), &format!("setting of tenant {n}"))).collect();
    let pull = world.open(&stack("app", &(parameter("a", "2") + &many)));
    let plan = steady(&world, &pull.plan());
    assert!((60_000..=65_536).contains(&pull.plan().len()));
    assert_says(&plan, &["setting of tenant 0", "tenant_1999"]);
    assert_snapshot!("huge", Vec::from_iter(plan.lines().filter(|line| !line.starts_with('+'))).join("\n"));
    assert_says(&pull.plan_check().text, &["- awscc.logs.LogGroup audit", "tenant_1999"]);

    let whole = world.run(world.checkout().path(), "review --base main --head pull/2 --full").stdout;
    assert_says(&String::from_utf8(whole).unwrap(), &["setting of tenant 0", "setting of tenant 1999"]);
}
