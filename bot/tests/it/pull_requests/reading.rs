//! What a reviewer is spared, and what stays when the comment is too long.

use carina_testkit::github::Edits;

use super::world::*;

/// The lines of a parameter's change.
fn diff_of(old: &str, new: &str) -> Vec<String> {
    let files = |text: &str| stack("app", &computed("a", "file('value')")).write("app/value", text);
    let plan = World::applied(&files(old)).open(&files(new)).plan();
    let lines =
        plan.lines().skip_while(|line| !line.ends_with("Parameter a")).skip(1).take_while(|line| *line != "```");
    lines.map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
}

#[test]
fn json_is_compared_by_path() {
    let document = |word: &str, first: &str| {
        let panel = |n| format!(r#"{{"text": "{}", "limit": null}}"#, if n % 20 == 1 { word } else { "same" });
        let panels = Vec::from_iter((0..40).map(panel)).join(", ");
        format!(
            r#"{{"panels": [{panels}], "users": [{first}{{"name": "bob", "role": "{word}", "since": "the year in which the shop opened"}}]}}"#
        )
    };
    let expected = [
        r#"! value.panels[1].text = "old" -> "new""#,
        r#"! value.panels[21].text = "old" -> "new""#,
        r#"! value.users[1].role = "old" -> "new""#,
        r#"+ value.users[0] = { name = "al" }"#,
    ];
    assert_eq!(diff_of(&document("old", ""), &document("new", r#"{"name": "al"}, "#)), expected);
}

#[test]
fn text_is_compared_by_line() {
    let script = String::from_iter((1..=40).map(|n| format!("step {n}\n")));
    let edited = script.replace("step 3\n", "").replace("step 30\n", "```\n");
    assert_eq!(
        diff_of(&script, &edited),
        [r#"- value:3 = "step 3""#, r#"- value:30 = "step 30""#, r#"+ value:29 = "```""#]
    );
}

#[test]
fn a_caution_is_only_for_what_can_hurt() {
    let task = |image| {
        format!(
            "let task = awscc.ecs.TaskDefinition {{ family = 'web'  container_definition {{ name = 'web'  image = '{image}' }} }}\n"
        )
    };
    let board = |name| {
        format!("let board = awscc.cloudwatch.Dashboard {{ dashboard_name = '{name}'  dashboard_body = '{{}}' }}\n")
    };
    let world = World::with(&[("app", &(task("web:1") + &board("a")))]);
    let routine = world.open(&stack("app", &(task("web:2") + &board("a"))));
    assert_says(&routine.plan(), &["1 to replace", "\nA revert would undo this.\n"]);
    assert_omits(&routine.plan(), &["[!"]);
    assert_eq!(routine.plan_check().annotations.len(), 0);
    let mild = world.open(&stack("app", &(task("web:1") + &board("b")))).plan();
    assert_says(&mild, &["[!WARNING]\n> - **Replaces** `awscc.cloudwatch.Dashboard`"]);
    assert_omits(&mild, &["[!CAUTION]"]);
}

#[test]
fn a_revert_names_what_it_would_not_put_back() {
    let volume = |size| {
        format!("let disk = awscc.ec2.Volume {{ availability_zone = 'eu-west-1a'  size = {size}  encrypted = true }}\n")
    };
    let before = [log_group("audit"), volume(10), parameter("a", "1"), parameter("b", "1"), parameter("c", "1")];
    let world = World::with(&[("app", &(before.concat() + "let address = awscc.ec2.Eip {}\n")), ("other", "")]);
    world.drift("a", "by hand");
    let blocks = "moved { from = awscc.ssm.Parameter 'b'  to = awscc.ssm.Parameter 'd' }\nremoved { from = awscc.ssm.Parameter 'c' }\n";
    let after = [volume(20), parameter("a", "1"), parameter("b", "1").replace("let b", "let d"), blocks.to_owned()];
    let plan = world.open(&stack("app", &after.concat()).stack("other", "# A note.\n")).plan();
    assert_says(
        &plan,
        &[
            "**A revert alone would not undo all of this.** The data in `audit` would not come back. AWS does not lower `disk.size` again. \
         What was set by hand in `a` would not come back. It would make `address` anew",
            "It may destroy and remake `d`, unless it has `moved` blocks the other way. It would need `import` blocks to take back `c`.",
            "| Order | Stack | Change | Destroy | Move | Forget | Planned because |",
            "| `app` | 2 | 2 | 1 | 1 | its files changed |\n\nNo changes in `other`.\n",
        ],
    );
}

#[test]
fn what_several_stacks_share_is_said_once() {
    let module = |source: &str| {
        format!(
            "arguments {{ name: String }}\nlet ssh = awscc.ec2.SecurityGroup {{\n  group_description = name\n  \
             security_group_ingress = [{{ ip_protocol = 'tcp'  from_port = 22  to_port = 22  cidr_ip = '{source}' }}]\n}}\n"
        )
    };
    let call = |name: &str| format!("let host = use {{ source = '../host' }}\nlet one = host {{ name = '{name}' }}\n");
    let stacks = ["a", "b", "c"].iter().fold(Edits::new(), |edits, name| edits.stack(name, &call(name)));
    let world = World::applied(&stacks.write("host/main.crn", &module("10.0.0.0/8")));
    let pull = world.open(&added("c", "extra").write("host/main.crn", &module("0.0.0.0/0")));
    let plan = pull.plan();
    assert_says(
        &plan,
        &[
            "`one.ssh` in `a`, `b` and `c`: lets in `tcp 22`",
            "<summary><code>a</code> and <code>b</code>: each has 1 to change in ",
            "! awscc.ec2.SecurityGroup one.ssh  # as in a\n+ awscc.ssm.Parameter extra\n",
        ],
    );
    assert_eq!((plan.matches("0.0.0.0/0").count(), pull.plan_check().annotations.len()), (2, 1));
}

#[test]
fn a_long_plan_fills_the_comment_and_keeps_the_attributes_of_what_is_risky() {
    let role = |n: usize, policy: &str| {
        format!(
            "let role{n} = awscc.iam.Role {{
               role_name = 'role{n}'
               description = '{}'
               managed_policy_arns = ['arn:aws:iam::aws:policy/{policy}']
               assume_role_policy_document = {{
                 statement {{ effect = 'Allow'  action = 'sts:AssumeRole'  principal = {{ service = 'ec2.amazonaws.com' }} }}
               }}
             }}\n",
            "words ".repeat(20)
        )
    };
    let roles = String::from_iter((0..201).map(|n| role(n, "ReadOnlyAccess"))) + &role(201, "AdministratorAccess");
    let plan = World::unapplied(&stack("app", "")).open(&stack("app", &roles)).plan();
    assert!((62_000..=65_536).contains(&plan.len()), "{} bytes", plan.len());
    assert_says(&plan, &["= \"role201\"", "= \"role0\"", "role200", "more statements"]);
    assert_omits(&plan, &["= \"role200\""]);
}
