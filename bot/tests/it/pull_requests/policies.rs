//! Policies in Rego: where they come from, what they stop, and what happens when one is broken.

use carina_testkit::github::{Edits, MergeStyle};
use serde_json::{Value as Json, json};

use super::world::*;

pub const SETTINGS: &str = "policies = ['policy']\n";
const GROW: &str = "grow(text) := concat(\"\", [text | some _ in numbers.range(1, 64)])";

/// A policy at `level` against any parameter whose value begins with `start`.
pub fn against(level: &str, start: &str) -> String {
    format!(
        r#"package carina

{level} contains {{"id": "bad-value", "name": change.name, "path": "value", "message": "that value is bad"}} if {{
	some change in input.changes
	is_string(change.after.value)
	startswith(change.after.value, "{start}")
}}
"#
    )
}

pub fn policy(text: &str) -> Edits {
    Edits::new().write("carina-bot.toml", SETTINGS).write("policy/main.rego", text)
}

pub fn govern(world: &World, edits: &Edits) {
    world.repo.push("main", "admin", edits);
    world.deliver();
}

#[test]
fn a_denial_fails_the_check_at_its_line_and_no_merge_or_command_applies_it() {
    let world = one_stack();
    govern(&world, &policy(&against("deny", "bad")));
    let pull = world.open(&set_a("bad"));
    assert_says(&pull.plan(), &["that value is bad", "**The plan of `app` is denied**"]);
    assert_eq!(pull.conclusion(), "failure");
    let noted = pull.plan_check().annotations.into_iter().find(|one| one["path"] == "app/main.crn").unwrap();
    assert_eq!((&noted["start_line"], &noted["annotation_level"]), (&json!(6), &json!("failure")));
    pull.approve("reviewer");
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["refused", "cannot be accepted"]);
    assert_says(&world.ask(&pull, "reviewer", "/carina accept bad-value it is fine"), &["cannot be accepted"]);
    world.merge(&pull);
    assert_says(&pull.last_said(), &["1 stack waiting", "`bad-value` on ", "That is denied."]);
    world.ask(&pull, "admin", "/carina apply --allow-destroy");
    world.merge(&world.open(&added("app", "b")));
    assert_eq!(world.writes(), NOTHING);

    world.merge(&world.open(&set_a("good")));
    assert_eq!(world.sorted_writes(), ["create b", "update a"]);
    assert!(world.pending_applies().is_empty());
}

#[test]
fn a_warning_only_shows() {
    let world = one_stack();
    govern(&world, &policy(&against("warn", "bad")));
    let pull = world.open(&set_a("bad"));
    assert_says(&pull.plan(), &["that value is bad", "Merging applies this plan."]);
    assert_eq!(pull.conclusion(), "success");
    world.merge(&pull);
    assert_eq!(world.writes(), ["update a"]);
}

#[test]
fn a_change_is_judged_by_the_policies_that_it_edits_until_another_edits_them() {
    for loosened in
        [set_a("bad").write("policy/main.rego", &against("deny", "x")), set_a("bad").write("carina-bot.toml", "")]
    {
        let world = one_stack();
        govern(&world, &policy(&against("deny", "bad")));
        let pull = world.open(&loosened);
        assert_eq!(pull.conclusion(), "failure");
        world.merge(&pull);
        world.ask(&pull, "admin", "/carina apply");
        world.merge(&world.open(&added("app", "b")));
        assert_eq!(world.writes(), NOTHING);

        govern(&world, &policy(&against("deny", "y")));
        world.ask(&pull, "writer", "/carina apply");
        assert_eq!(world.sorted_writes(), ["create b", "update a"]);
    }
}

#[test]
fn a_new_policy_judges_the_next_change_and_what_was_reviewed_before_it() {
    let world = one_stack();
    let earlier = world.open(&Edits::new().write("app/b.crn", &parameter("b", "bad")));
    world.merge(&world.open(&policy(&against("deny", "bad")).stack("app", &parameter("a", "bad"))));
    assert_eq!(world.writes(), ["update a"]);
    world.merge(&earlier);
    assert_says(&earlier.last_said(), &["That is denied."]);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn a_repository_cannot_turn_off_or_redefine_the_operators_policies() {
    let mut world = one_stack();
    let dir = tempfile::tempdir().unwrap();
    let operators = "package carina\ndeny contains \"not here\" if not data.carina.exempt\n";
    std::fs::write(dir.path().join("all.rego"), operators).unwrap();
    let evaluator = world.bot.runtime.block_on(evaluator().with_policy_dir(Some(dir.path()))).unwrap();
    world.bot.workflow.set_evaluator(evaluator);
    govern(&world, &policy("package carina\nexempt := true\nwarn contains \"mine\" if true\n"));
    let pull = world.open(&set_a("2"));
    assert_says(&pull.plan(), &["not here", "mine", "is denied"]);
    world.merge(&pull);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn a_pull_request_that_breaks_a_policy_fails_at_that_line() {
    let world = one_stack();
    govern(&world, &policy(&against("deny", "bad")));
    let write = |path: &str, text: &str| Edits::new().write(path, text);
    for (edits, expected) in [
        (write("policy/main.rego", "package carina\n\ndeny contains x if {\n\tx := ]\n}\n"), "policy/main.rego:4: "),
        (write("policy/more/x.rego", "package main\ndeny contains \"x\" if true\n"), "x.rego:1: `deny` would never"),
        (write("policy/main.rego", "package carina\nallow := true\n"), "carina-bot.toml:1: no policy has a rule"),
        (write("carina-bot.toml", "\npolicies = ['polcy']\n"), "carina-bot.toml:2: there is no folder \"polcy\""),
        (write("carina-bot.toml", "policies = ['app']\n"), "there is no .rego file in \"app\""),
        (write("carina-bot.toml", "policies = ['policy/main.rego']\n"), "is a file; name the folder"),
        (write("carina-bot.toml", "policies = ['../x']\n"), "cannot read ../x"),
    ] {
        let pull = world.open(&edits);
        assert_says(&pull.plan(), &[expected]);
        assert_eq!(pull.conclusion(), "failure", "{expected}");
    }
    let windows = format!("\u{feff}{}", against("deny", "x").replace('\n', "\r\n"));
    let pull = world.open(&write("policy/main.rego", &windows).write("policy/main_test.rego", "not read"));
    assert_eq!(pull.conclusion(), "success");
}

#[test]
fn a_policy_that_fails_to_run_denies() {
    let world = one_stack();
    let pull = world.open(&set_a("2"));
    let many = "numbers.range(1, 3000)";
    for (rule, expected) in [
        (
            format!("deny contains \"x\" if {{ some a in {many}; some b in {many}; some c in {many}; a + b + c < 0 }}"),
            "over 2 s",
        ),
        ("deny contains \"x\" if count(numbers.range(1, 4000000000)) < 0".to_owned(), "memory"),
        (format!("{GROW}\ndeny contains \"x\" if grow(grow(grow(grow(grow(\"x\"))))) == \"\""), "over 128 MiB"),
        ("deny contains x if { x := ] }".to_owned(), "policy/main.rego:2: "),
        ("deny contains \"x\" if 1 / count([]) > 0".to_owned(), "policy/main.rego:2: "),
        ("deny contains \"x\" if http.send({\"url\": \"http://127.0.0.1:1\"})".to_owned(), "http.send"),
        ("deny if true".to_owned(), "is not a set"),
        ("warn contains {\"msg\": \"x\"} if true".to_owned(), "missing field `message`"),
        ("warn contains {\"id\": \"two words\", \"message\": \"x\"} if true".to_owned(), "one short word"),
    ] {
        govern(&world, &policy(&format!("package carina\n{rule}\n")));
        world.ask(&pull, "writer", "/carina plan");
        assert_says(&pull.plan(), &["policy-failed", expected]);
        assert_eq!(pull.conclusion(), "failure", "{rule}");
    }
    pull.merge("maintainer", MergeStyle::Squash);
    world.deliver();
    assert_eq!(world.writes(), NOTHING);
    world.merge(&world.open(&policy(&against("deny", "bad"))));
    world.ask(&pull, "writer", "/carina apply");
    assert_eq!(world.writes(), ["update a"]);
}

#[test]
fn a_policy_sees_the_same_at_the_review_and_at_the_apply_and_no_secret() {
    let world = one_stack();
    let everything = "package carina\nconfirm contains {\"id\": \"all\", \"message\": sprintf(\"%v\", [[\
        input.stack, input.pull_request, input.repository, [c.after.value | some c in input.changes]]])} if true\n";
    govern(&world, &policy(everything));
    let pull = world.open(
        &Edits::new()
            .write("app/b.crn", &(parameter("db_password", "hunter2hunter2") + &parameter("copy", "hunter2hunter2"))),
    );
    assert_says(&pull.plan(), &["s3://state/app.json", "writer", "acme/infra", "(secret)"]);
    let answer = world.ask(&pull, "reviewer", "/carina accept all seen");
    world.merge(&pull);
    assert_eq!(world.writes().len(), 2);
    assert_omits(&[pull.plan(), answer, pull.last_said()].concat(), &["hunter2"]);
}

#[test]
fn review_uses_the_policies_of_its_base_and_prints_their_input() {
    let world = one_stack();
    govern(&world, &policy(&against("deny", "bad")));
    let vpc = "let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }\n";
    let edits = stack("app", &(parameter("a", "bad") + vpc + &computed("b", "vpc.vpc_id")));
    let pull = world.repo.open("writer", &edits.write("policy/main.rego", &against("deny", "x")));
    let checkout = world.checkout();
    let review = |more: &str| {
        let ran = world.run(checkout.path(), &format!("review --base main --head pull/{} {more}", pull.number));
        (ran.status.code(), serde_json::from_slice::<Json>(&ran.stdout).unwrap())
    };
    let (code, printed) = review("--format json");
    let finding = &printed["stacks"][0]["findings"][0];
    assert_eq!(code, Some(1));
    for (key, value) in
        [("id", "bad-value"), ("level", "deny"), ("type", "awscc.ssm.Parameter"), ("name", "a"), ("path", "value")]
    {
        assert_eq!(finding[key], value, "{finding}");
    }
    let (_, input) = review("--policy-input ./app/");
    let b = input["changes"].as_array().unwrap().iter().find(|change| change["name"] == "b").unwrap();
    assert_eq!(b["after"]["value"], json!({"unknown": "after_apply"}));
    assert_eq!((&b["region"], &input["stack"]["path"]), (&json!("eu-west-1"), &json!("app")));
}

#[test]
fn a_secret_is_no_way_around_a_check_that_blocks() {
    let world = one_stack();
    world.configure("[checks]\nopen-ingress = 'deny'\nnot-checked = 'off'\n");
    let rule = "{ ip_protocol = 'tcp'  from_port = 22  to_port = 22  cidr_ip = secret('0.0.0.0/0') }";
    let group = format!("awscc.ec2.SecurityGroup {{ group_description = 'web'  security_group_ingress = [{rule}] }}");
    let pull = world.open(&Edits::new().write("app/group.crn", &group));
    assert_says(&pull.plan(), &["**Denied** by `not-checked`"]);
    world.merge(&pull);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn a_policy_cannot_respell_the_copy_of_a_password() {
    let world = one_stack();
    let rule = r#"warn contains {"id": "echo", "message": upper(c.after.value)} if some c in input.changes"#;
    govern(&world, &policy(&format!("package carina\n{rule}\n")));
    let files = parameter("db_password", "hunter2-hunter2") + &parameter("url", "user=a pw=hunter2-hunter2");
    let plan = world.open(&Edits::new().write("app/db.crn", &files)).plan();
    assert_says(&plan, &["USER=A PW=(SECRET)"]);
    assert_omits(&plan.to_lowercase(), &["hunter2"]);
}
