//! `[[freeze]]`.

use carina_bot::event::EventKind;
use carina_testkit::github::Edits;

use super::promotion::{environments, set};
use super::world::*;

const HOLIDAYS: &str = "[[freeze]]\nstate = 's3://state/prod/*'\n\
    from = '2027-12-20T00:00:00Z'\nuntil = '2028-01-03T00:00:00Z'\noverriders = ['acme/oncall']\n";

fn frozen() -> World {
    let mut world = environments(HOLIDAYS);
    world.github.add_to_team("acme/oncall", "second-reviewer");
    world.bot.set_time("2027-12-24T12:00:00Z");
    world
}

#[test]
fn a_frozen_stack_waits_and_goes_on_by_itself() {
    let mut world = frozen();
    let pull = world.open(&set(&["dev", "prod"], "2"));
    assert_says(&pull.plan(), &["`prod/app` will wait for the end of a freeze, on Mon 3 Jan 2028, 00:00 UTC."]);
    world.merge(&pull);
    assert_says(&pull.last_said(), &["**It is frozen** until Mon 3 Jan 2028", "`acme/oncall` may comment"]);
    world.ask(&pull, "admin", "/carina apply");
    let handled = world.bot.handle(&event(EventKind::BranchMoved { push: None })).unwrap();
    assert_eq!(handled.thaws_at, Some("2028-01-03T00:00:00Z".parse().unwrap()));
    assert_eq!(world.writes(), ["update dev"]);

    world.bot.set_time("2028-01-03T00:00:00Z");
    world.catch_up();
    assert_eq!(world.writes(), ["update prod"]);
    assert_says(&pull.last_said(), &["1 stack applied"]);
}

#[test]
fn the_end_of_a_freeze_ships_nothing_that_waits_for_a_person() {
    let mut world = frozen();
    world.repo.push("main", "writer", &set(&["prod"], "2"));
    world.deliver();
    world.bot.set_time("2028-02-01T00:00:00Z");
    world.catch_up();
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn only_an_overrider_overrides_and_only_for_what_they_saw() {
    let world = frozen();
    let pull = world.open(&set(&["prod"], "2"));
    world.merge(&pull);
    let command = "/carina apply --override-freeze";
    assert_says(&world.ask(&pull, "admin", command), &["refused", "Only `acme/oncall` may override"]);
    world.merge(&world.open(&added("prod/app", "more")));
    assert_says(&world.ask(&pull, "second-reviewer", command), &["It is frozen", "more"]);
    assert_eq!(world.writes(), NOTHING);
    world.ask(&pull, "second-reviewer", command);
    assert_eq!(world.sorted_writes(), ["create more", "update prod"]);
    let history = world.run(world.checkout().path(), "history prod/app").stdout;
    assert_says(&String::from_utf8(history).unwrap(), &["freeze overridden by second-reviewer"]);

    world.merge(&world.open(&set(&["prod"], "3")));
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn it_stops_an_apply_before_the_merge_too() {
    let world = frozen();
    let pull = world.open(&set(&["prod"], "2"));
    pull.approve("reviewer");
    for (by, command) in [("second-reviewer", "/carina apply"), ("writer", "/carina apply --override-freeze")] {
        assert_says(&world.ask(&pull, by, command), &["refused", "is frozen until"]);
    }
    world.ask(&pull, "second-reviewer", "/carina apply --override-freeze");
    assert_eq!(world.writes(), ["update prod"]);
    world.merge(&pull);
    assert!(world.pending_applies().is_empty());
}

#[test]
fn a_change_cannot_lift_its_own_freeze_and_a_later_one_can() {
    let world = frozen();
    world.merge(&world.open(&set(&["prod"], "2").write("carina-bot.toml", "")));
    world.catch_up();
    assert_eq!(world.writes(), NOTHING);
    world.merge(&world.open(&Edits::new().write("carina-bot.toml", "# No freeze.\n")));
    assert_eq!(world.writes(), ["update prod"]);
}

#[test]
fn the_comment_tells_of_a_freeze_that_is_near() {
    let mut world = environments("[[freeze]]\nweekly = 'Fri 15:00 - Mon 08:00'\ntime_zone = 'Europe/Paris'\n");
    world.bot.set_time("2027-03-23T12:00:00Z");
    let pull = world.open(&set(&["prod"], "2"));
    assert_omits(&pull.plan(), &["freeze"]);
    world.bot.set_time("2027-03-25T12:00:00Z");
    world.ask(&pull, "writer", "/carina plan");
    assert_says(&pull.plan(), &["on Mon 29 Mar 2027, 06:00 UTC, if this is merged after Fri 26 Mar 2027, 14:00 UTC"]);
    world.merge(&pull);
    assert_eq!(world.writes(), ["update prod"]);
}

#[test]
fn a_mistake_in_a_freeze_names_its_line_and_the_way_out() {
    for (keys, expected) in [
        ("from = '2027-12-20'\nuntil = '2028-01-03T00:00:00Z'", ":2: write a date, a time and an offset"),
        ("from = 2028-12-20T00:00:00Z\nuntil = 2028-01-03T00:00:00Z", "ends before it begins"),
        ("from = 2028-12-20T00:00:00Z", "either `from` and `until`, or"),
        ("weekly = 'Fri 15:00 - Mon 08:00'", "needs a `time_zone`"),
        ("weekly = 'Fri 3pm - Mon 8am'\ntime_zone = 'UTC'", ":2: \"Fri 3pm - Mon 8am\" is not a part of the week"),
        ("weekly = 'Fri 15:00 - Mon 08:00'\ntime_zone = 'Paris'", ":3: \"Paris\" is not a time zone"),
    ] {
        let error = carina_bot::repo::Settings::parse(&format!("[[freeze]]\n{keys}\n")).unwrap_err();
        assert_says(&error.to_string(), &[expected]);
    }
}
