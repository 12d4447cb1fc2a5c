//! What a merge or a push applies, and what it leaves waiting.

use carina_bot::event::{Confirmation, ConfirmedFrom, EventKind};
use carina_bot::workflow::APPLY_CHECK;
use carina_sandbox::{Action, Effect, Fault};
use carina_testkit::github::{Edits, MergeStyle, TokenKind};

use super::world::*;

fn fail_once(action: Action, type_name: &str) -> [Fault; 1] {
    [Fault::on(action, Effect::Fail("ServiceLimitExceeded".to_owned())).of_type(type_name).times(1)]
}

#[test]
fn the_reviewed_plan_is_found_however_the_pull_request_lands() {
    for has_merge_commit in [true, false] {
        let world = one_stack();
        if !has_merge_commit {
            world.github.omit_merge_commits();
        }
        let styles = [Some(MergeStyle::Commit), Some(MergeStyle::Squash), Some(MergeStyle::Rebase), None];
        for (n, style) in styles.into_iter().enumerate() {
            let pull = world.open(&added("app", &format!("p{n}")));
            pull.push(&added("app", &format!("q{n}")));
            world.deliver();
            let commit = match style {
                Some(style) => pull.merge("maintainer", style),
                None => pull.land("maintainer", vec![pull.enqueue("maintainer")]),
            };
            world.deliver();
            assert_eq!(world.sorted_writes(), [format!("create p{n}"), format!("create q{n}")], "{style:?}");
            assert_says(&pull.last_said(), &["1 stack applied", "2 created"]);
            assert_eq!(pull.bot_comments().len(), 2);
            assert_eq!(world.repo.check(&commit, APPLY_CHECK).unwrap().conclusion.unwrap(), "success");
        }
        assert!(!world.in_bucket("app.json.lock").exists());
        assert_says(
            &world.ask(&world.open(&Edits::new().write("x", "")), "writer", "/carina plan"),
            &["affects no stack"],
        );
    }
}

#[test]
fn stacks_apply_in_order_and_an_upstream_unknown_takes_its_value() {
    let world = World::applied(&network_and_app("10.0.0.0/16"));
    let pull = world.open(&network_and_app("10.1.0.0/16"));
    assert_says(&pull.plan(), &["applying `network`, which this merge does first"]);
    world.merge(&pull);
    assert_eq!(world.writes()[..2], ["create AWS::EC2::VPC", "update vpc"]);
    let value = world.value("vpc").unwrap();
    assert_says(&pull.last_said(), &["2 stacks applied", &format!("| `vpc.value` | `\"{value}\"` |")]);
}

#[test]
fn two_merges_seconds_apart_both_land_once_whichever_events_arrive() {
    for arriving in [&[0, 1, 2, 3][..], &[3, 2, 1, 0], &[2], &[3], &[0], &[]] {
        let world = World::unapplied(&set_a("1"));
        let pulls = [world.open(&added("app", "b")), world.open(&added("app", "c"))];
        pulls.iter().for_each(|pull| drop(pull.merge("maintainer", MergeStyle::Squash)));
        let events = world.events();
        world.bot.work_off(arriving.iter().map(|position| events[*position].clone()).collect());
        if arriving.is_empty() {
            world.catch_up();
        }
        assert_eq!(world.sorted_writes(), ["create a", "create b", "create c"], "{arriving:?}");
        for pull in &pulls {
            assert_says(&pull.last_said(), &["1 stack applied"]);
            assert_eq!(pull.bot_comments().len(), 2);
        }
    }
}

#[test]
fn a_job_that_was_overtaken_does_not_apply_its_older_commit() {
    let world = one_stack();
    let older = world.open(&set_a("2"));
    older.merge("maintainer", MergeStyle::Squash);
    let (events, gate) = (world.events(), world.github.pause("GET", "/reviews"));
    std::thread::scope(|scope| {
        scope.spawn(|| world.bot.work_off(events));
        gate.wait_until_reached();
        let other = world.second_node();
        let newer = world.repo.open("writer", &set_a("3"));
        other.work_off(world.events());
        newer.merge("maintainer", MergeStyle::Squash);
        other.work_off(world.events());
        // The older commit's reviewed change would now fit again.
        world.drift("a", "1");
        world.writes();
        drop(gate);
    });
    assert_eq!(world.writes(), NOTHING);
    assert_says(&older.last_said(), &["1 stack applied"]);
}

#[test]
fn a_confirmation_that_was_overtaken_applies_the_newer_commit() {
    let world = one_stack();
    world.configure("[[rule]]\nappliers = ['maintainer', 'acme/ops']\n");
    world.github.add_to_team("acme/ops", "writer");
    let older = world.repo.open("writer", &set_a("2"));
    world.merge(&older);
    older.comment("writer", "/carina apply");
    let (events, gate) = (world.events(), world.github.pause("GET", "/memberships/"));
    std::thread::scope(|scope| {
        scope.spawn(|| world.bot.work_off(events));
        gate.wait_until_reached();
        let (other, newer) = (world.second_node(), world.repo.open("writer", &set_a("3")));
        other.work_off(world.events());
        world.sandbox().set_faults(fail_once(Action::Update, PARAMETER)).unwrap();
        newer.merge("maintainer", MergeStyle::Squash);
        other.work_off(world.events());
        drop(gate);
    });
    assert_eq!((world.writes().len(), world.value("a").as_deref()), (2, Some("3")));
}

#[test]
fn repeated_events_and_two_installations_make_one_apply() {
    let world = one_stack();
    let pull = world.open(&added("app", "b"));
    pull.merge("maintainer", MergeStyle::Commit);
    let events = world.events();
    std::thread::scope(|scope| {
        scope.spawn(|| world.action(TokenKind::Workflow).work_off(events.clone()));
        world.bot.work_off(events.clone());
    });
    let said = pull.bot_comments().len();
    world.bot.work_off(events);
    assert_eq!(world.writes(), ["create b"]);
    assert_eq!(pull.bot_comments().len(), said);
}

#[test]
fn merges_from_before_the_bot_was_installed_are_left_alone() {
    let world = World::unapplied(&set_a("1"));
    let pull = world.repo.open("writer", &set_a("2"));
    pull.merge("maintainer", MergeStyle::Squash);
    world.events();
    world.catch_up();
    world.catch_up();
    assert!(pull.bot_comments().is_empty());
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn a_stack_that_differs_from_its_review_waits_and_the_others_are_applied() {
    let world = World::with(&[("app", &(parameter("a", "1") + &parameter("b", "1"))), ("other", &parameter("c", "1"))]);
    let pull = world.open(&added("app", "new").stack("other", &parameter("c", "2")));
    world.drift("b", "urgent-fix");
    world.merge(&pull);
    assert_says(
        &pull.last_said(),
        &["1 stack waiting, 1 stack applied", "no longer the one that was reviewed", "urgent-fix"],
    );
    assert_eq!(world.writes(), ["update c"]);

    world.drift("b", "another-fix");
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["1 stack waiting", "another-fix"]);
    assert_eq!(world.writes(), NOTHING);

    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["1 stack applied"]);
    assert_eq!(world.sorted_writes(), ["create new", "update b"]);
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["refused", "nothing to apply"]);
}

#[test]
fn a_command_confirms_no_plan_that_was_posted_after_it() {
    let world = one_stack();
    let pull = world.repo.open("writer", &set_a("2"));
    pull.merge("maintainer", MergeStyle::Squash);
    let command = pull.comment("maintainer", "/carina apply");
    world.deliver();
    assert_says(&pull.answer_to(command), &["waiting", "No full plan of this was posted before the merge"]);
    assert_eq!(world.writes(), NOTHING);
    world.ask(&pull, "maintainer", "/carina apply");
    assert_eq!(world.writes(), ["update a"]);
}

#[test]
fn what_an_automatic_plan_adds_waits_until_a_person_accepts_it() {
    for acceptance in ["none", "approval", "command", "rerun"] {
        let world = one_stack();
        let pull = world.open(&added("app", "b"));
        pull.approve("second-reviewer");
        let other = world.open(&added("app", "c"));
        other.merge("maintainer", MergeStyle::Squash);
        let replans = world.bot.handle(&world.events()[0]).unwrap().follow_ups;
        world.drift("a", "urgent-fix");
        world.bot.work_off(replans.into_iter().map(event).collect());
        assert_says(&pull.plan(), &["**Not accepted yet** in `app`: `a`", "urgent-fix"]);
        world.writes();
        match acceptance {
            "approval" => pull.approve("reviewer"),
            "command" => assert_says(&world.ask(&pull, "writer", "/carina plan"), &["is up to date"]),
            "rerun" => world.repo.rerun(&pull.plan_check(), "writer"),
            _ => pull.approve("stranger"),
        }
        world.deliver();
        world.merge(&pull);
        let expected = if acceptance == "none" { &[][..] } else { &["create b", "update a"] };
        assert_eq!(world.sorted_writes(), expected, "{acceptance}");
    }
}

#[test]
fn an_edited_comment_is_not_the_record() {
    let world = one_stack();
    let pull = world.open(&added("app", "b"));
    let (planned, comment) = (pull.head(), pull.bot_comments().remove(0));
    pull.push(&set_a("unreviewed"));
    world.events();
    world.repo.edit_comment(comment.id, &comment.body.replace(&planned, &pull.head()));
    world.merge(&pull);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn a_changed_secret_is_a_difference_and_a_generated_name_is_not() {
    let world = one_stack();
    let body = |secret: &str| {
        let group = "let logs = awscc.logs.LogGroup { log_group_name_prefix = 'logs-' }\n";
        format!("{group}{}", computed("key", &format!("secret('{secret}')")))
    };
    let pull = world.open(&stack("vault", &body("first-secret")));
    world.merge(&pull);
    assert_eq!((world.writes().len(), world.value("key").as_deref()), (2, Some("first-secret")));

    let pull = world.open(&stack("vault", &body("second-secret")));
    pull.merge("maintainer", MergeStyle::Squash);
    world.repo.push("main", "writer", &stack("vault", &body("third-secret")));
    world.deliver();
    assert_says(&pull.last_said(), &["waiting", "`key.value`"]);
    assert_eq!(world.writes(), NOTHING);
    let everything = format!("{:?}{}", pull.bot_comments(), super::stored_formats::all_records(&world).concat());
    assert_omits(&everything, &["first-secret", "second-secret", "third-secret"]);
}

#[test]
fn a_failure_skips_only_what_depends_on_it_and_is_retried_only_on_request() {
    let world = one_stack();
    let pull = world.open(
        &network_and_app("10.0.0.0/16").stack("solo", &parameter("b", "1")).write("app/a.crn", &parameter("a", "1")),
    );
    world.sandbox().set_faults(fail_once(Action::Create, "AWS::EC2::VPC")).unwrap();
    pull.merge("maintainer", MergeStyle::Squash);
    let events = world.events();
    world.bot.work_off(events.clone());
    assert_says(
        &pull.last_said(),
        &["1 stack failed, 1 stack waiting, 1 stack applied", "ServiceLimitExceeded", "`network` goes first"],
    );
    assert_eq!(world.sorted_writes(), ["create AWS::EC2::VPC", "create b"]);

    world.bot.work_off(events);
    world.catch_up();
    world.repo.push("main", "writer", &Edits::new().write("network/note.crn", "# Only a remark\n"));
    world.deliver();
    assert_eq!(world.writes(), NOTHING);

    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["2 stacks applied"]);
    assert_eq!(world.writes(), ["create AWS::EC2::VPC", "create vpc"]);
    assert_eq!(world.repo.check(&world.repo.tip("main"), APPLY_CHECK).unwrap().conclusion.unwrap(), "success");
}

#[test]
fn a_repeated_command_does_not_retry_a_failure() {
    let world = one_stack();
    let pull = world.open(&set_a("2"));
    world.sandbox().set_faults([Fault::on(Action::Update, Effect::Fail("InvalidRequest".to_owned()))]).unwrap();
    world.merge(&pull);
    pull.comment("writer", "/carina apply");
    let events = world.events();
    world.bot.work_off([events.clone(), events].concat());
    assert_eq!(world.writes(), ["update a", "update a"]);
}

#[test]
fn a_later_merge_finishes_what_an_earlier_one_reviewed() {
    let world = one_stack();
    let (first, second) = (world.open(&added("app", "b")), world.open(&added("app", "c")));
    world.sandbox().set_faults(fail_once(Action::Create, PARAMETER)).unwrap();
    first.merge("maintainer", MergeStyle::Squash);
    world.bot.handle(&world.events()[0]).unwrap();
    world.writes();
    world.merge(&second);
    assert_eq!(world.sorted_writes(), ["create b", "create c"]);
    assert_says(&first.last_said(), &["1 stack applied"]);
}

#[test]
fn losing_data_or_a_stack_waits_for_allow_destroy() {
    let world = World::with(&[("app", &(log_group("audit") + &parameter("a", "1"))), ("old", &parameter("b", "1"))]);
    let pull = world.open(&set_a("1").remove("old"));
    assert_says(&pull.plan(), &["**It holds data**, so it needs `/carina apply --allow-destroy`"]);
    world.merge(&pull);
    assert_says(&world.ask(&pull, "writer", "/carina apply"), &["2 stacks waiting", "needs `--allow-destroy`"]);
    assert_eq!(world.writes(), NOTHING);
    world.ask(&pull, "writer", "/carina apply old --allow-destroy");
    assert_eq!(world.writes(), ["delete b"]);
    world.ask(&pull, "writer", "/carina apply --allow-destroy");
    assert_eq!(world.writes(), ["delete audit"]);
}

#[test]
fn the_last_stack_of_a_bucket_can_be_destroyed_after_later_commits() {
    let world = one_stack();
    let pull = world.open(&Edits::new().remove("app"));
    world.merge(&pull);
    (0..2).for_each(|n| world.configure(&format!("# {n}\n")));
    world.ask(&pull, "writer", "/carina apply --allow-destroy");
    assert_eq!(world.writes(), ["delete a"]);
}

#[test]
fn a_direct_push_waits_for_the_button_which_confirms_every_stack_at_once() {
    let world = World::applied(&network_and_app("10.0.0.0/16"));
    let commit = world.repo.push("main", "writer", &network_and_app("10.1.0.0/16"));
    world.deliver();
    let check = world.repo.check(&commit, APPLY_CHECK).unwrap();
    assert_eq!(check.conclusion.as_deref(), Some("action_required"));
    assert_says(
        &check.summary,
        &["A direct push is never applied by itself", "10.1.0.0/16", "awscc.ssm.Parameter vpc"],
    );
    world.repo.click(&check, "triager");
    world.deliver();
    assert_eq!(world.writes(), NOTHING);

    world.repo.click(&check, "writer");
    world.deliver();
    assert_eq!(world.writes().len(), 3);
    assert_eq!(world.repo.check(&commit, APPLY_CHECK).unwrap().conclusion.unwrap(), "success");
}

#[test]
fn an_old_button_confirms_no_newer_plan() {
    let world = one_stack();
    let commit = world.repo.push("main", "writer", &added("app", "b"));
    world.deliver();
    let check = world.repo.check(&commit, APPLY_CHECK).unwrap();
    world.drift("a", "urgent-fix");
    for _ in 0..2 {
        world.repo.click(&check, "writer");
        world.deliver();
    }
    assert_says(&world.repo.check(&commit, APPLY_CHECK).unwrap().summary, &["urgent-fix"]);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn running_the_workflow_by_hand_confirms_only_what_was_shown_before() {
    let world = one_stack();
    let tip = world.repo.push("main", "writer", &set_a("2")).try_into().unwrap();
    let by = carina_bot::forge::Login::new("writer");
    let confirmation =
        Confirmation { by, seen: ConfirmedFrom::Branch { tip }, stacks: Vec::new(), allow_destroy: false };
    let dispatch =
        || world.action(TokenKind::Workflow).handle(&event(EventKind::Confirmed(confirmation.clone()))).unwrap();
    assert_says(&dispatch().summary, &["waiting", "run this workflow by hand"]);
    assert_eq!(world.writes(), NOTHING);
    assert_says(&dispatch().summary, &["1 stack applied"]);
    assert_eq!(world.writes(), ["update a"]);
    assert_says(&dispatch().summary, &["nothing to apply"]);
}

#[test]
fn a_replacement_on_request_happens_once() {
    let world = one_stack();
    let pull = world.open(&Edits::new().write("README.md", "Replace it\n"));
    assert_says(&world.ask(&pull, "writer", "/carina plan --replace a"), &["name exactly one stack"]);
    world.ask(&pull, "writer", "/carina plan app --replace a");
    assert_says(&pull.plan(), &["1 to replace", "`--replace` asked for it"]);
    world.merge(&pull);
    assert_eq!(world.writes(), ["delete a", "create a"]);
    world.merge(&world.open(&added("app", "b")));
    assert_eq!(world.writes(), ["create b"]);
}
