//! Which stacks are planned, against what, and what becomes of the comment and the check.

use carina_bot::workflow::{Job, PLAN_CHECK};
use carina_sandbox::Action;
use carina_testkit::github::{Edits, Effect, TokenKind};

use super::world::*;

#[test]
fn each_push_edits_the_one_comment_and_says_how_the_plan_changed() {
    let world = one_stack();
    let pull = world.open(&set_a("2"));
    assert_says(&pull.plan(), &["1 to change", r#""1" -> "2""#, "Merging applies this plan"]);
    assert_eq!(pull.conclusion(), "success");

    pull.push(&added("app", "b"));
    world.deliver();
    assert_says(
        &pull.plan(),
        &["1 to add, 1 to change", "**The plan has changed**", "now also `awscc.ssm.Parameter b`"],
    );

    pull.push(&Edits::new().write("README.md", "More\n"));
    world.deliver();
    assert_says(&pull.plan(), &["The plan is the same as before the last push"]);
    assert_eq!(pull.bot_comments().len(), 1);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn a_plan_reads_each_resource_once_and_makes_at_most_ten_requests() {
    let many = |value: &str| (0..20).map(|n| parameter(&format!("p{n}"), value)).collect::<String>();
    let world = World::with(&[("app", &many("1"))]);
    world.drift("p3", "edited");
    world.github.take_requests();
    world.open(&stack("app", &many("2")));
    let requests = world.github.take_requests();
    assert!(requests.len() <= 10, "{requests:#?}");
    let calls = world.sandbox().take_calls().unwrap();
    assert_eq!(calls.iter().filter(|call| call.action == Action::Read).count(), 20);
}

#[test]
fn a_changed_module_plans_exactly_its_users_at_any_depth() {
    let inner = |value| format!("arguments {{ name: String }}\n{}", parameter("p", value).replace("'p'", "name"));
    let user =
        |source: &str, name: &str| format!("let m = use {{ source = '{source}' }}\nlet it = m {{ name = {name} }}\n");
    let files = stack("direct", &user("../modules/inner", "'one'"))
        .stack("nested", &user("../modules/outer", "'two'"))
        .stack("other", &parameter("three", "1"))
        .write("modules/inner/main.crn", &inner("1"))
        .write("modules/outer/main.crn", &format!("arguments {{ name: String }}\n{}", user("../inner", "name")));
    let plan = World::applied(&files).open(&Edits::new().write("modules/inner/main.crn", &inner("2"))).plan();
    assert_says(&plan, &["2 to change", "`direct`", "`nested`", "uses `modules/inner`"]);
    assert_omits(&plan, &["`other`"]);
}

#[test]
fn a_deleted_stack_shows_all_its_resources_as_orphans() {
    let world = World::with(&[("app", &(parameter("a", "1") + &parameter("b", "1")))]);
    let plan = world.open(&Edits::new().remove("app")).plan();
    assert_says(
        &plan,
        &["2 to destroy", "**Removes the whole stack** `app`", "Its stack is deleted", "--allow-destroy"],
    );
}

#[test]
fn a_moved_directory_changes_nothing() {
    let plan = one_stack().open(&Edits::new().rename("app", "services/app")).plan();
    assert_says(&plan, &["no changes", "moved from `app`"]);
}

#[test]
fn what_the_base_gained_meanwhile_is_neither_an_orphan_nor_a_change() {
    let world = one_stack();
    let behind = world.open(&added("app", "mine"));
    world.merge(&world.open(&added("app", "theirs").stack("newer", &parameter("c", "1"))));
    behind.push(&added("app", "more"));
    world.deliver();
    assert_says(&behind.plan(), &["### Carina plan: 2 to add\n"]);
    assert_omits(&behind.plan(), &["theirs", "newer"]);
}

#[test]
fn a_conflict_is_told_and_leaves_no_plan_to_apply() {
    let world = one_stack();
    let pull = world.open(&set_a("2"));
    pull.approve("reviewer");
    world.merge(&world.open(&set_a("3")));
    world.writes();
    assert_says(&pull.plan(), &["conflicts with its base", "`app/main.crn`", "Any earlier plan is void"]);
    assert_eq!(pull.conclusion(), "failure");
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["refused", "conflicts with its base"]);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn an_older_run_never_has_the_last_word() {
    // The older run is held up before it looks at the pull request again, and then just as it posts.
    for (method, path) in [("POST", "/check-runs"), ("PATCH", "/issues/comments/")] {
        let world = one_stack();
        let pull = world.open(&set_a("2"));
        pull.push(&set_a("older"));
        let (events, gate) = (world.events(), world.github.pause(method, path));
        std::thread::scope(|scope| {
            scope.spawn(|| world.bot.work_off(events));
            gate.wait_until_reached();
            pull.force_push(&set_a("newest"));
            world.second_node().work_off(world.events());
            drop(gate);
        });
        assert_says(&pull.plan(), &["newest", &pull.head()]);
        world.merge(&pull);
        assert_eq!(world.value("a").as_deref(), Some("newest"));
    }
}

#[test]
fn a_superseded_plan_posts_nothing_and_is_found_by_catching_up() {
    let world = one_stack();
    let pull = world.repo.open("writer", &set_a("2"));
    let opened = world.events().remove(0);
    let job = Job::new(&opened, &world.bot.forge);
    job.superseded.cancel();
    world.bot.run(&job).unwrap();
    assert_eq!((pull.bot_comments().len(), pull.conclusion().as_str()), (0, "cancelled"));

    let number = opened.kind.pull().unwrap();
    let lacks_plan = || world.bot.runtime.block_on(world.bot.workflow.lacks_plan(&world.bot.forge, number)).unwrap();
    assert!(lacks_plan());
    world.bot.handle(&opened).unwrap();
    assert!(!lacks_plan());
}

#[test]
fn a_push_that_reverts_the_change_voids_the_plan() {
    let world = one_stack();
    let pull = world.open(&set_a("2"));
    pull.approve("reviewer");
    pull.push(&set_a("1"));
    world.deliver();
    assert_says(&pull.plan(), &["no stack is affected", "any earlier plan is void", "no longer"]);
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["nothing to apply"]);
    world.merge(&pull);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn another_base_is_planned_and_never_applied() {
    let world = one_stack();
    world.repo.create_branch("release");
    let pull = world.open(&set_a("2"));
    pull.retarget("release");
    world.deliver();
    pull.approve("reviewer");
    assert_says(&pull.plan(), &["1 to change", "on top of `release`", "merging this applies nothing"]);
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["Only a pull request into `main`"]);
    world.merge(&pull);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn a_pull_request_that_comes_back_to_the_default_branch_is_applied() {
    let world = one_stack();
    world.repo.create_branch("release");
    let pull = world.open(&set_a("2"));
    for base in ["release", "main"] {
        pull.retarget(base);
        world.deliver();
    }
    world.merge(&pull);
    assert_eq!(world.writes(), ["update a"]);
}

#[test]
fn no_stack_is_missed_among_thousands_of_changed_files() {
    let noise = (0..3100).fold(Edits::new(), |edits, n| edits.write(&format!("a/{n}.txt"), "text"));
    let plan = one_stack().open(&noise.stack("zzz", &parameter("last", "1"))).plan();
    assert_says(&plan, &["<code>zzz</code>: 1 to add"]);
}

#[test]
fn a_broken_stack_fails_the_check_at_its_line_and_the_others_are_planned() {
    let world = one_stack();
    let pull = world.open(&set_a("2").stack("broken", &computed("b", "\"${}\"")));
    assert_says(&pull.plan(), &["1 stack failed; 1 to change", "broken/main.crn:6"]);
    let check = pull.plan_check();
    assert_eq!(check.conclusion.as_deref(), Some("failure"));
    assert_eq!(
        (&check.annotations[0]["path"], &check.annotations[0]["start_line"]),
        (&"broken/main.crn".into(), &6.into())
    );
}

#[test]
fn a_change_to_no_stack_gets_a_passing_check_and_no_comment() {
    let world = one_stack();
    let pull = world.open(&Edits::new().write("README.md", "Other\n"));
    assert_eq!(pull.conclusion(), "success");
    world.merge(&pull);
    assert!(pull.bot_comments().is_empty());
}

#[test]
fn a_deleted_comment_is_posted_again_and_a_forged_one_is_left_alone() {
    let world = one_stack();
    let pull = world.open(&set_a("2"));
    let ours = pull.bot_comments().remove(0);
    pull.comment("stranger", &ours.body);
    world.repo.delete_comment(ours.id);
    pull.push(&set_a("3"));
    world.deliver();
    assert_says(&pull.plan(), &[r#""1" -> "3""#]);
    assert_eq!(world.repo.comments(pull.number)[0].body, ours.body);
}

#[test]
fn a_post_whose_answer_is_lost_leaves_one_comment() {
    let world = one_stack();
    world.github.inject("POST", "/comments", 1, Effect::LoseResponse);
    let pull = world.open(&set_a("2"));
    assert_eq!(pull.bot_comments().len(), 1);
    world.merge(&pull);
    assert_eq!(world.writes(), ["update a"]);
}

#[test]
fn a_shared_or_changed_state_location_fails_the_check() {
    let world = one_stack();
    let shared = world.open(&Edits::new().write("copy/main.crn", &source("app", "")));
    assert_says(&shared.plan(), &["same state location as `app`"]);
    let moved = world.open(&Edits::new().write("app/main.crn", &source("elsewhere", &parameter("a", "1"))));
    assert_says(&moved.plan(), &["The state's location changes", "s3://state/app.json"]);
    assert_eq!([shared.conclusion(), moved.conclusion()], ["failure", "failure"]);

    world.merge(&moved);
    assert_says(&world.ask(&moved, "writer", "/carina apply"), &["1 stack failed", "The state's location changes"]);
    std::fs::rename(world.in_bucket("app.json"), world.in_bucket("elsewhere.json")).unwrap();
    assert_says(&world.ask(&moved, "writer", "/carina apply"), &["1 stack up to date"]);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn removing_an_export_that_another_stack_reads_fails_the_check() {
    let world = World::applied(&network_and_app("10.0.0.0/16"));
    let pull = world.open(&stack("network", "let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }\n"));
    assert_says(&pull.plan(), &["**Could not plan** `app`", "app/main.crn:7"]);
    assert_eq!(pull.conclusion(), "failure");
}

#[test]
fn settings_come_from_the_default_branch_and_a_mistake_has_its_line() {
    let world = one_stack();
    let hiding = world.open(&set_a("2").write("carina-bot.toml", "exclude = ['app']\n"));
    assert_says(&hiding.plan(), &["1 to change"]);
    let mistaken = world.open(&Edits::new().write("carina-bot.toml", "\nexclud = []\n"));
    assert_says(&mistaken.plan(), &["carina-bot.toml:2: unknown field"]);
    assert_eq!(mistaken.conclusion(), "failure");

    world.configure("exclude = ['app']\n");
    assert!(world.open(&set_a("3")).bot_comments().is_empty());
}

#[test]
fn formatting_is_checked_only_on_request_and_only_in_changed_files() {
    let world = one_stack();
    let untidy = Edits::new().write("app/b.crn", &parameter("b", "1"));
    assert_eq!(world.open(&untidy).conclusion(), "success");
    world.configure("check_format = true\n");
    let pull = world.open(&untidy);
    assert_says(&pull.plan(), &["1 to add; 1 file not formatted", "**Not formatted**: `app/b.crn`."]);
    assert_eq!((pull.conclusion().as_str(), &pull.plan_check().annotations[0]["start_line"]), ("failure", &2.into()));
    pull.push(
        &Edits::new()
            .write("app/b.crn", &parameter("b", "1").replace("name =", "name  =").replace("type =", "type  =")),
    );
    world.deliver();
    assert_eq!(pull.conclusion(), "success");
}

#[test]
fn a_stack_with_local_state_is_previewed_and_never_applied() {
    let world = one_stack();
    let local = format!("provider awscc {{ region = 'eu-west-1' }}\n{}", parameter("b", "1"));
    let pull = world.open(&Edits::new().write("local/main.crn", &local));
    assert_says(&pull.plan(), &["1 to add", "**Preview only.**"]);
    assert_says(&world.ask(&pull, "writer", "/carina apply local"), &["keeps its state in a local file"]);
    world.merge(&pull);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn a_merge_group_gets_the_check() {
    let world = one_stack();
    let group = world.open(&set_a("2")).enqueue("maintainer");
    world.deliver();
    let check = world.repo.check(&group, PLAN_CHECK).unwrap();
    assert_eq!((check.conclusion.as_deref(), check.title.as_str()), (Some("success"), "1 to change"));
}

#[test]
fn forks_and_strangers_get_a_preview_that_reads_nothing() {
    let world = one_stack();
    world.drift("a", "only-in-aws");
    let change = stack("app", &(parameter("a", "2") + &computed("b", "env('PATH')")));
    for pull in [world.repo.open_from_fork("writer", &change), world.repo.open("triager", &change)] {
        world.deliver();
        assert_says(&pull.plan(), &["### Carina preview: 1 to add, 1 to change", r#""1" -> "2""#, "a full plan"]);
        assert_omits(&pull.plan(), &["only-in-aws", "/bin"]);
    }
    assert_eq!(world.sandbox().take_calls().unwrap(), []);

    world.configure("trusted_authors = ['triager']\n");
    let trusted = world.repo.open("triager", &change);
    world.deliver();
    assert_says(&trusted.plan(), &["### Carina plan", "may not read the variable PATH"]);
}

#[test]
fn a_maintainer_gives_a_fork_the_full_plan_of_one_commit() {
    let world = one_stack();
    let pull = world.repo.open_from_fork("stranger", &set_a("2"));
    world.deliver();
    assert_says(&world.ask(&pull, "maintainer", "/carina plan"), &["is up to date"]);
    assert_says(&pull.plan(), &["### Carina plan: 1 to change"]);
    pull.push(&set_a("3"));
    world.deliver();
    assert_says(&pull.plan(), &["### Carina preview"]);
    world.merge(&pull);
    assert_says(&pull.last_said(), &["waiting", "No full plan of this was posted before the merge"]);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn a_fork_cannot_slip_a_commit_in_behind_a_maintainers_command() {
    for is_push_first in [true, false] {
        let world = one_stack();
        let pull = world.repo.open_from_fork("stranger", &set_a("2"));
        world.deliver();
        let command = pull.comment("maintainer", "/carina plan");
        let commanded = world.events();
        pull.push(&set_a("slipped-in"));
        if is_push_first {
            world.deliver();
        }
        world.bot.work_off(commanded);
        assert_says(&pull.answer_to(command), &["refused", "may not be the one that was meant"]);
        assert_says(&pull.plan(), &["### Carina preview", "slipped-in"]);
        assert_eq!(world.sandbox().take_calls().unwrap(), []);
    }
}

#[test]
fn a_run_that_may_not_comment_still_has_its_summary_and_leaves_nothing_reviewed() {
    let world = one_stack();
    let pull = world.repo.open("writer", &set_a("2"));
    let handled = world.action(TokenKind::ReadOnlyWorkflow).handle(&world.events()[0]).unwrap();
    assert_says(&handled.summary, &["1 to change"]);
    assert!(pull.bot_comments().is_empty());
    world.merge(&pull);
    assert_says(&pull.last_said(), &["waiting"]);
    assert_eq!(world.writes(), NOTHING);
}
