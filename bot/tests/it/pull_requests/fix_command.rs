//! `/carina fix`.

use std::io::Write;
use std::process::{Command, Stdio};

use carina_testkit::github::{Edits, Pull, TokenKind};

use super::world::*;

const OPTED_IN: &str = "commit_fixes = true\n";

fn group(binding: &str) -> String {
    format!("let {binding} = awscc.logs.LogGroup {{ log_group_name = 'audit'  retention_in_days = 7 }}\n")
}

/// A pull request that moves a log group to another stack, and so would destroy it.
fn moved(settings: &str) -> (World, Pull) {
    let world = World::with(&[("app", &group("audit")), ("logs", &parameter("a", "1"))]);
    world.configure(settings);
    let pull = world.open(&stack("app", "").write("logs/audit.crn", &group("trail")));
    assert_says(&pull.plan(), &["to destroy"]);
    (world, pull)
}

/// What `git apply` makes of the patch in an answer, on that branch of a clone.
pub fn applied(world: &World, branch: &str, answer: &str) -> tempfile::TempDir {
    let (checkout, patch) = (world.checkout(), answer.split_once("```diff\n").unwrap().1.rsplit_once("```").unwrap().0);
    let git = || {
        let mut git = Command::new("git");
        git.current_dir(checkout.path());
        git
    };
    assert!(git().args(["checkout", "--quiet", branch]).status().unwrap().success());
    let mut apply = git().arg("apply").stdin(Stdio::piped()).spawn().unwrap();
    apply.stdin.take().unwrap().write_all(patch.as_bytes()).unwrap();
    assert!(apply.wait().unwrap().success(), "{patch}");
    checkout
}

#[test]
fn it_commits_the_blocks_and_whoever_asked_cannot_approve() {
    let (world, pull) = moved(&format!("{OPTED_IN}[[rule]]\napprovals = 1\n"));
    world.github.set_app_permission("contents", "write");
    assert_says(&world.ask(&pull, "reviewer", "/carina fix"), &["Committed `", "removed {", "import {"]);
    assert_says(&pull.plan(), &["1 to import", &pull.head()[..7]]);
    assert_omits(&pull.plan(), &["to destroy"]);
    assert_says(&world.ask(&pull, "writer", "/carina fix"), &["nothing that the bot can write"]);

    // The author makes the same files into a commit that does not say who asked.
    pull.rebase();
    world.deliver();
    pull.approve("reviewer");
    world.merge(&pull);
    assert_says(&world.ask(&pull, "reviewer", "/carina apply"), &["needs 1 more approval"]);
    world.ask(&pull, "second-reviewer", "/carina apply");
    assert!(world.pending_applies().is_empty() && world.state("app").rows.is_empty());
    assert_eq!((world.writes(), world.state("logs").rows.len()), (vec![], 2));
}

#[test]
fn without_the_setting_or_the_permission_it_answers_with_the_patch() {
    for (settings, why) in [("", "does not have `commit_fixes = true`"), (OPTED_IN, "not granted to this installation")]
    {
        let (world, pull) = moved(settings);
        let (head, answer) = (pull.head(), world.ask(&pull, "writer", "/carina fix"));
        assert_says(&answer, &["Nothing was committed", why]);
        assert_eq!((pull.head(), world.github.writing_tokens()), (head, 0));
        let checkout = applied(&world, &format!("pull/{}", pull.number), &answer);
        let plan = String::from_utf8(world.run(checkout.path(), "plan -r").stdout).unwrap();
        assert_says(&plan, &["1 to import"]);
    }
}

#[test]
fn the_action_plans_its_own_commit() {
    let (world, pull) = moved(OPTED_IN);
    let action = world.action(TokenKind::Workflow);
    let ask = || {
        let comment = pull.comment("writer", "/carina fix");
        action.work_off(world.events());
        pull.answer_to(comment)
    };
    assert_says(&ask(), &["Nothing was committed", "Resource not accessible"]);
    world.github.let_workflows_write();
    assert_says(&ask(), &["Committed `"]);
    assert_says(&pull.plan_check().title, &["1 to import"]);
}

#[test]
fn it_writes_to_no_fork_and_for_no_outsider() {
    let (world, pull) = moved(OPTED_IN);
    world.github.set_app_permission("contents", "write");
    assert_says(&world.ask(&pull, "triager", "/carina fix"), &["need write access"]);
    assert_says(&world.ask(&pull, "writer", "/carina keep"), &["is for a drift issue"]);
    let fork =
        world.repo.open_from_fork("stranger", &Edits::new().stack("app", "").write("logs/audit.crn", &group("trail")));
    world.deliver();
    assert_says(&world.ask(&fork, "writer", "/carina fix"), &["only a preview"]);
    world.ask(&fork, "writer", "/carina plan");
    assert_says(&world.ask(&fork, "writer", "/carina fix"), &["the branch is in a fork", "```diff"]);
}
