//! What is merged under `plan_only` is not applied, and waits for a person once that is lifted.

use carina_bot::workflow::APPLY_CHECK;
use carina_testkit::github::Edits;

use super::world::*;

fn settings(text: &str) -> Edits {
    Edits::new().write("carina-bot.toml", text)
}

#[test]
fn what_landed_from_the_start_waits_however_plan_only_is_lifted() {
    let removal = Edits::new().remove("carina-bot.toml");
    for (lifting, is_event_lost) in [(settings("plan_only = false\n"), false), (removal, true)] {
        let world = World::unapplied(&settings("plan_only = true\n").stack("app", "").stack("web", ""));
        let pull = world.open(&added("app", "b"));
        world.merge(&pull);
        let mut pushed = world.repo.push("main", "writer", &added("web", "c"));
        world.deliver();
        assert_says(&world.ask(&pull, "writer", "/carina apply"), &["refused", "plan_only"]);
        assert!(!world.in_bucket("carina-bot").exists());

        if is_event_lost {
            // Pushes in a row have one check, on the last.
            pushed = world.repo.push("main", "admin", &lifting);
            world.events();
            // Its plan is the first thing that is recorded.
            world.open(&added("app", "later"));
            world.catch_up();
        } else {
            world.merge(&world.open(&lifting));
        }
        assert_says(&pull.last_said(), &["1 stack waiting", "awscc.ssm.Parameter b"]);
        assert_eq!(world.repo.check(&pushed, APPLY_CHECK).unwrap().conclusion.unwrap(), "action_required");
        assert_eq!(world.writes(), NOTHING);
        world.ask(&pull, "writer", "/carina apply");
        assert_eq!(world.writes(), ["create b"]);
    }
}

#[test]
fn a_plan_that_was_recorded_before_plan_only_authorizes_no_merge_under_it() {
    let world = one_stack();
    let pull = world.open(&added("app", "b"));
    world.configure("plan_only = true\n");
    world.merge(&pull);
    world.configure("");
    assert_says(&pull.last_said(), &["1 stack waiting"]);
    assert_eq!(world.writes(), NOTHING);
    world.ask(&pull, "writer", "/carina apply");
    assert_eq!(world.writes(), ["create b"]);
}

#[test]
fn a_mistake_in_the_settings_never_lifts_plan_only() {
    let world = World::unapplied(&settings("plan_only = true\n").stack("app", ""));
    let mistakes =
        ["plan_onyl = true\n", "plan_only = true\naprovals = 1\n", "plan_only = 'yes'\n", "plan_only = false\n["];
    for (n, mistake) in mistakes.into_iter().enumerate() {
        world.configure(mistake);
        world.merge(&world.open(&added("app", &format!("p{n}"))));
        assert!(!world.in_bucket("carina-bot").exists(), "{mistake}");
    }
    world.configure("");
    assert_eq!(world.writes(), NOTHING);
    assert_says(&world.repo.pull(1).last_said(), &["1 stack waiting"]);
}
