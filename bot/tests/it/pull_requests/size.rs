//! The limit on a pull request as a whole.

use carina_bot::event::EventKind;
use carina_bot::workflow::Job;
use carina_testkit::github::{Edits, Pull};

use super::world::*;

const REFUSAL: [&str; 3] = ["too large to preview", "limit of 384 MiB", "`/carina plan`"];

fn from_fork(world: &World, edits: &Edits) -> Pull {
    let pull = world.repo.open_from_fork("stranger", edits);
    world.deliver();
    pull
}

#[test]
fn stacks_that_each_fit_are_refused_together() {
    let doubling: String = (1..=20).map(|n| format!("let v{n} = \"${{v{0}}}${{v{0}}}\"\n", n - 1)).collect();
    let groups = "let all = for _ in [1, 2, 3, 4] { awscc.ec2.SecurityGroup { group_description = v20 } }";
    let body = format!("let v0 = '.'\n{doubling}{groups}");
    let stacks = |count| (0..count).fold(Edits::new(), |edits, number| edits.stack(&format!("s{number}"), &body));
    let world = one_stack();
    assert_says(&from_fork(&world, &stacks(1)).plan(), &["4 to add"]);
    let pull = from_fork(&world, &stacks(100));
    assert_says(&pull.plan(), &REFUSAL);
    assert_eq!(pull.conclusion(), "failure");
}

#[test]
fn json_in_a_text_counts_as_what_it_is_parsed_into() {
    let doubling: String = (1..=18).map(|n| format!("let v{n} = \"${{v{0}}},${{v{0}}}\"\n", n - 1)).collect();
    let body = format!("let v0 = '{{}}'\n{doubling}awscc.ec2.SecurityGroup {{ group_description = \"[${{v18}}]\" }}");
    assert_says(&from_fork(&one_stack(), &stack("json", &body)).plan(), &REFUSAL);
}

fn list(count: usize, item: impl Fn(usize) -> String) -> String {
    format!("[{}]", Vec::from_iter((0..count).map(item)).join(", "))
}

fn role(statements: &str) -> String {
    format!("awscc.iam.Role {{ assume_role_policy_document = {{ version = '2012-10-17'  statement = {statements} }} }}")
}

#[test]
fn a_value_counts_with_its_path_and_a_text_with_its_lines() {
    let (key, numbers) = ("k".repeat(40_000), list(2000, |n| n.to_string()));
    let doubling: String = (1..=21).map(|n| format!("let v{n} = \"${{v{0}}}${{v{0}}}\"\n", n - 1)).collect();
    let world = one_stack();
    for body in [
        format!("awscc.events.Rule {{ event_pattern = {{ {key} = {numbers} }} }}"),
        format!("awscc.ec2.SecurityGroup {{ group_description = '{{\"{key}\": {numbers}}}' }}"),
        format!("let v0 = \"\\n\"\n{doubling}awscc.ec2.SecurityGroup {{ group_description = v21 }}"),
    ] {
        assert_says(&from_fork(&world, &stack("long", &body)).plan(), &REFUSAL);
    }
}

#[test]
fn the_pairs_of_actions_that_the_checks_would_compare_count() {
    let statement = |effect: &str| {
        let actions = list(4000, |n| format!("'s3:{effect}{n}'"));
        format!("{{ effect = '{effect}'  principal = '*'  action = {actions} }}")
    };
    let world = one_stack();
    let preview = |statements: String| from_fork(&world, &stack("roles", &role(&statements))).plan();
    assert_says(&preview(format!("[{}]", statement("Allow"))), &["1 to add", "lets anyone call"]);
    assert_says(&preview(format!("[{}, {}]", statement("Allow"), statement("Deny"))), &REFUSAL);
}

/// Going through the actions again for each principal would take a quarter of an hour.
#[test]
fn a_statement_with_very_many_principals_and_actions_is_previewed() {
    let (actions, anyone) = (list(15_000, |n| format!("'s3:Get{n}'")), list(15_000, |_| "'*'".to_owned()));
    let body = role(&format!("[{{ effect = 'Allow'  principal = {{ aws = {anyone} }}  action = {actions} }}]"));
    assert_says(&from_fork(&one_stack(), &stack("roles", &body)).plan(), &["lets anyone call", "and 14995 more"]);
}

/// A copy of the map for each key that changes would take 40 GiB.
#[test]
fn a_map_with_very_many_new_keys_is_previewed() {
    let rule = |keys: usize| {
        let fields = String::from_iter((0..keys).map(|number| format!("k{number} = 1\n")));
        format!("let rule = awscc.events.Rule {{ event_pattern = {{\n{fields}}} }}")
    };
    let world = World::unapplied(&stack("app", &rule(1)));
    assert_says(&from_fork(&world, &stack("app", &rule(20_000))).plan(), &["1 to change", "more lines"]);
}

#[test]
fn a_writer_can_ask_for_the_full_plan_of_what_is_too_large_to_preview() {
    let world = one_stack();
    let pull = from_fork(&world, &set_a("2").write("carina-bot.toml", &"# Padding.\n".repeat(40_000)));
    assert_says(&pull.plan(), &REFUSAL);
    assert_says(&world.ask(&pull, "maintainer", "/carina plan"), &["is up to date"]);
    assert_says(&pull.plan(), &["1 to change"]);
}

#[test]
fn finding_the_stacks_has_the_limit_too_and_a_refusal_leaves_nothing_behind() {
    let world = one_stack();
    let unused = format!("fn unused() {{ [{}] }}", "1,".repeat(2_500_000));
    let pull = from_fork(&world, &set_a("2").write("lib/main.crn", &unused));
    assert_says(&pull.plan(), &REFUSAL);
    pull.push(&Edits::new().remove("lib"));
    world.deliver();
    assert_says(&pull.plan(), &["1 to change"]);
}

#[test]
fn symbolic_links_are_held_to_a_length_and_count_for_more_than_files() {
    let world = one_stack();
    let far = |to: &str, detours| "d/../".repeat(detours) + to;
    let chain = |detours| {
        let edits = Edits::new().write("app/d/keep", "").write("app/real", &parameter("b", "1"));
        edits.symlink("app/b.crn", &far("next", detours)).symlink("app/next", &far("real", detours))
    };
    assert_says(&from_fork(&world, &chain(100)).plan(), &["1 to add"]);
    for detours in [105, 800] {
        assert_says(&from_fork(&world, &chain(detours)).plan(), &["app/b.crn", "over 1024 bytes long together"]);
    }
    let many = (0..25_000).fold(set_a("2"), |edits, number| edits.symlink(&format!("app/{number}"), "main.crn"));
    assert_says(&from_fork(&world, &many).plan(), &REFUSAL);
}

#[test]
fn what_the_base_has_is_not_held_against_a_pull_request() {
    let comment = format!("# {}\n", ".".repeat(1 << 20));
    let large = (0..5).fold(set_a("1"), |edits, number| edits.write(&format!("lib{number}/main.crn"), &comment));
    let world = World::unapplied(&large);
    assert_says(&from_fork(&world, &set_a("2")).plan(), &["1 to change"]);
}

#[test]
fn a_plan_that_a_late_event_has_stopped_is_asked_for_again() {
    let world = one_stack();
    let pull = world.repo.open("writer", &set_a("2"));
    let opened = world.events().remove(0);
    let job = Job::new(&opened, &world.bot.forge);
    job.superseded.cancel();
    let again = EventKind::PullChanged { pull: opened.kind.pull().unwrap() };
    assert_eq!(world.bot.run(&job).unwrap().follow_ups, [again]);
    pull.close();
    assert_eq!(world.bot.run(&job).unwrap().follow_ups, []);
}
