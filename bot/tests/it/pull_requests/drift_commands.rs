//! `/carina keep` and `/carina apply` on a drift issue.

use carina_testkit::github::{Edits, Issue};

use super::fix_command::applied;
use super::world::*;

fn look(world: &World) -> Issue {
    let Bot { runtime, workflow, forge, .. } = &world.bot;
    runtime.block_on(workflow.report_drift(forge, forge, "main")).unwrap();
    issue(world)
}

fn issue(world: &World) -> Issue {
    world.repo.issues().remove(0)
}

fn drifted(settings: &str) -> World {
    let world = one_stack();
    world.configure(settings);
    world.drift("a", "by hand");
    look(&world);
    world
}

fn ask(world: &World, by: &str, command: &str) -> String {
    let number = issue(world).number;
    let marker = format!("<!-- carina-bot:answer {} -->", world.repo.comment(number, by, command));
    world.deliver();
    world.repo.comments(number).into_iter().map(|one| one.body).find(|body| body.starts_with(&marker)).unwrap()
}

#[test]
fn apply_undoes_the_drift_and_closes_the_issue() {
    let world = drifted("");
    assert_says(&ask(&world, "triager", "/carina apply"), &["need write access"]);
    assert_says(&ask(&world, "writer", "/carina plan"), &["is for a pull request"]);
    assert_says(&ask(&world, "writer", "/carina apply"), &["1 stack applied"]);
    assert_eq!((world.writes(), world.value("a").unwrap()), (vec!["update a".to_owned()], "1".to_owned()));
    assert!(!issue(&world).open && world.pending_applies().is_empty());
}

#[test]
fn it_applies_only_what_the_issue_showed_when_it_was_given() {
    let world = drifted("");
    world.drift("a", "by hand again");
    assert_says(&ask(&world, "writer", "/carina apply"), &["was posted after that comment"]);
    assert_says(&issue(&world).body, &["by hand again"]);

    let early = world.repo.comment(issue(&world).number, "writer", "/carina apply");
    world.drift("a", "and again");
    look(&world);
    world.deliver();
    let answer = world.repo.comments(issue(&world).number).pop().unwrap().body;
    assert_says(&answer, &[&early.to_string(), "was posted after that comment"]);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn it_goes_through_the_gate_and_whoever_asks_first_cannot_approve() {
    let world = drifted("[[rule]]\napprovals = 1\n");
    for _ in 0..2 {
        assert_says(&ask(&world, "writer", "/carina apply"), &["needs 1 more approval"]);
    }
    world.catch_up();
    assert_eq!(world.writes(), NOTHING);
    ask(&world, "reviewer", "/carina apply");
    assert_eq!(world.writes(), ["update a"]);

    let frozen =
        drifted("[[freeze]]\nfrom = 2020-01-01T00:00:00Z\nuntil = 2120-01-01T00:00:00Z\noverriders = ['admin']\n");
    assert_says(&ask(&frozen, "writer", "/carina apply --override-freeze"), &["It is frozen"]);
    assert_eq!(frozen.writes(), NOTHING);
    ask(&frozen, "admin", "/carina apply --override-freeze");
    assert_eq!(frozen.writes(), ["update a"]);
}

#[test]
fn it_ships_nothing_that_waits_and_leaves_no_reader_behind() {
    let world = drifted("[[rule]]\napply = 'manual'\n");
    world.merge(&world.open(&added("app", "parked")));
    look(&world);
    assert_says(&ask(&world, "writer", "/carina apply"), &["waits to be applied"]);
    assert_eq!(world.writes(), NOTHING);

    let world = World::applied(&network_and_app("10.0.0.0/16"));
    let vpc = world.sandbox().resources().unwrap().into_iter().find(|one| one.identifier.starts_with("vpc-")).unwrap();
    world.sandbox().vanish("AWS::EC2::VPC", &vpc.identifier).unwrap();
    look(&world);
    assert_says(&ask(&world, "writer", "/carina apply"), &["`/carina plan network`"]);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn a_command_on_any_other_issue_is_ignored() {
    let world = drifted("");
    world.repo.open_issue("writer", "A copy", &issue(&world).body);
    let copy = world.repo.issues()[1].number;
    world.repo.comment(copy, "writer", "/carina apply");
    world.deliver();
    assert_eq!((world.repo.comments(copy).len(), world.writes()), (1, vec![]));
}

#[test]
fn keep_opens_one_pull_request_that_whoever_asked_cannot_approve() {
    let world = drifted("commit_fixes = true\n[[rule]]\napprovals = 1\n");
    world.github.set_app_permission("contents", "write");
    for _ in 0..2 {
        assert_says(&ask(&world, "reviewer", "/carina keep"), &["Opened #2."]);
    }
    world.deliver();
    let pull = world.repo.pull(2);
    assert_says(&pull.plan(), &["### Carina plan", "Merging changes nothing in AWS"]);

    // Something rides along that does need an approval.
    pull.push_as("writer", &added("app", "b"));
    world.deliver();
    pull.approve("reviewer");
    world.merge(&pull);
    assert_says(&pull.last_said(), &["needs 1 more approval"]);
    world.ask(&pull, "second-reviewer", "/carina apply");
    assert_eq!((world.writes(), world.value("a").unwrap()), (vec!["create b".to_owned()], "by hand".to_owned()));
    assert!(!look(&world).open);
}

#[test]
fn keep_answers_with_a_patch_that_git_takes_whatever_the_file_holds() {
    let text = format!("# ```\r\n\r\n\r\n{}", source("app", &parameter("a", "1")));
    let world = World::applied(&Edits::new().write("app/main.crn", text.trim_end()));
    world.drift("a", "by hand");
    look(&world);
    let answer = ask(&world, "writer", "/carina keep").replace("````", "```");
    let kept = std::fs::read_to_string(applied(&world, "main", &answer).path().join("app/main.crn")).unwrap();
    assert_eq!(kept, text.trim_end().replace("value = '1'", "value = 'by hand'"));
}

#[test]
fn only_the_stack_that_changed_gets_an_issue_and_not_its_readers() {
    let world = World::applied(&network_and_app("10.0.0.0/16"));
    let vpc = world.sandbox().resources().unwrap().into_iter().find(|one| one.identifier.starts_with("vpc-")).unwrap();
    world.sandbox().vanish("AWS::EC2::VPC", &vpc.identifier).unwrap();
    assert_says(&look(&world).body, &["1 resource of `network` changed in AWS"]);
    assert_eq!(world.repo.issues().len(), 1);
}

#[test]
fn a_patch_with_a_secret_beside_its_line_is_not_shown() {
    for neighbour in ["description = secret('hunter2-hunter2')", "tags = { password = 'hunter2-hunter2' }"] {
        let world =
            World::with(&[("app", &parameter("a", "1").replace("value =", &format!("{neighbour}\n  value =")))]);
        world.drift("a", "by hand");
        look(&world);
        let answer = ask(&world, "writer", "/carina keep");
        assert_says(&answer, &["has a line with a secret"]);
        assert_omits(&(answer + &issue(&world).body), &["hunter2"]);
    }
}
