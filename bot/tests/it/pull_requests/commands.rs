//! What counts as a command, and who may give one.

use carina_testkit::github::Edits;

use super::world::*;

#[test]
fn a_command_works_however_it_is_typed_and_gets_a_reaction_first() {
    let world = one_stack();
    let pull = world.open(&set_a("2"));
    for text in [
        "/carina plan\r\n",
        "  /carina   plan  ",
        "/Carina PLAN App",
        "`/carina plan`",
        "Again:\r\n/carina plan ./app/",
    ] {
        let id = pull.comment("writer", text);
        let follow_ups = world.bot.handle(&world.events()[0]).unwrap().follow_ups;
        assert!(world.repo.comments(pull.number).last().unwrap().reactions.contains("eyes"), "{text:?}");
        world.bot.work_off(follow_ups.into_iter().map(event).collect());
        assert_says(&pull.answer_to(id), &["is up to date"]);
    }
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn what_only_looks_like_a_command_is_ignored() {
    let world = one_stack();
    let pull = world.open(&set_a("2"));
    pull.approve("reviewer");
    for text in
        ["> /carina apply", "```\n/carina apply\n```", "    /carina apply", "Then run /carina apply", &pull.plan()]
    {
        pull.comment("writer", text);
    }
    world.repo.edit_comment(pull.comment("writer", "Looks good"), "/carina apply");
    pull.comment(carina_testkit::github::APP_LOGIN, "/carina apply");
    assert_eq!(world.events(), []);
}

#[test]
fn a_mistake_gets_a_short_answer_and_does_nothing() {
    let world = one_stack();
    let pull = world.open(&set_a("2"));
    pull.approve("reviewer");
    for (text, answer) in [
        ("/carina aply", "Did you mean `/carina apply`?"),
        ("/carina apply --allow-destory", "Did you mean `--allow-destroy`?"),
        ("/carina apply ap", "`ap` does not name exactly one stack. Choose from `app`."),
        ("/carina plan\n/carina apply", "more than one command"),
        ("/carina help", "| `/carina unlock [STACK...]` |"),
    ] {
        assert_says(&world.ask(&pull, "writer", text), &[answer]);
    }
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn write_access_is_asked_for_when_the_command_is_handled() {
    let world = one_stack();
    let pull = world.open(&set_a("2"));
    pull.approve("reviewer");
    for (who, verb) in [("triager", "apply"), ("stranger", "plan"), ("stranger", "unlock app")] {
        assert_says(&world.ask(&pull, who, &format!("/carina {verb}")), &["Commands need write access"]);
    }
    let command = pull.comment("maintainer", "/carina apply");
    world.repo.set_role("maintainer", "read");
    world.deliver();
    assert_says(&pull.answer_to(command), &["Commands need write access"]);
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn a_named_stack_is_planned_and_applied_though_nothing_in_it_changed() {
    let world = one_stack();
    world.drift("a", "edited");
    let pull = world.open(&Edits::new().write("README.md", "Undo the drift\n"));
    world.ask(&pull, "writer", "/carina plan app");
    pull.push(&Edits::new().write("README.md", "Undo the drift, please\n"));
    world.deliver();
    assert_says(&pull.plan(), &["**Undoes drift** (`undoes-drift`). `awscc.ssm.Parameter` `a`", "asked for"]);
    world.merge(&pull);
    assert_eq!(world.value("a").as_deref(), Some("1"));
    assert_says(&world.ask(&pull, "writer", "/carina plan"), &["is merged"]);
}
