//! What a node's work grows with, and what heavy work leaves room for.

use carina_testkit::github::{Edits, MergeStyle};
use carina_testkit::process::wait_until;
use carina_testkit::text::assert_says;

use super::node::Node;
use super::world::{World, log_group, plan_comment, plan_conclusion, stack};

const NO_TIMERS: (&str, &str) = ("CARINA_CATCH_UP_INTERVAL", "off");

/// Hashing these secrets would take a quarter of an hour.
pub fn heavy_change() -> Edits {
    let secrets = "let all = for i in range(0, 200) { for j in range(0, 200) {
                     awscc.ssm.Parameter { type = string  value = secret('x') } } }";
    Edits::new().write("app/secrets.crn", secrets)
}

pub fn wait_until_planning(world: &World) {
    let is_state = |path: &str| path.ends_with(".json") && !path.contains("carina-bot/");
    wait_until(|| world.proxy.take_requests().iter().any(|request| is_state(&request.path)));
}

#[test]
fn a_push_stops_the_plan_that_a_command_asked_for_and_a_late_webhook_does_not() {
    let world = World::new();
    let node = world.serve_with(&[NO_TIMERS]);
    let pull = world.repo.open("writer", &heavy_change());
    let opened = world.github.take_events().remove(0);
    pull.comment("writer", "/carina plan");
    node.send(&world);
    wait_until_planning(&world);
    world.github.take_requests();
    opened.send(&node.address);
    let mut looks = 0;
    wait_until(|| {
        looks += world.github.take_requests().iter().filter(|request| request.path.ends_with("/pulls/1")).count();
        looks >= 2
    });
    assert_eq!((plan_conclusion(&pull), pull.bot_comments().len()), (None, 0));

    pull.push(&log_group("app", "light").remove("app/secrets.crn"));
    node.deliver(&world);
    assert_says(&pull.bot_comments()[0].body, &["superseded"]);
    assert_says(&pull.bot_comments()[1].body, &["1 to add"]);
}

#[test]
fn a_heavy_plan_holds_up_no_reply_and_stops_when_its_pull_request_is_closed() {
    let world = World::new();
    let node = world.serve_with(&[("TOKIO_WORKER_THREADS", "1"), NO_TIMERS]);
    let pull = world.repo.open("writer", &heavy_change());
    node.send(&world);
    wait_until_planning(&world);
    for answers in 1..=3 {
        pull.comment("writer", "/carina help");
        node.send(&world);
        wait_until(|| pull.bot_comments().len() == answers);
    }
    assert_eq!(plan_conclusion(&pull), None);
    pull.close();
    node.deliver(&world);
    assert_eq!(plan_conclusion(&pull).as_deref(), Some("cancelled"));
}

#[test]
fn other_stacks_states_are_read_again_only_once_they_have_changed() {
    let world = World::new();
    let node = world.serve_with(&[NO_TIMERS]);
    let others = (0..6).fold(log_group("s0", "first"), |edits, number| {
        stack(edits, &format!("s{number}"), &world.bucket.name, &format!("others/{number}.json"))
    });
    let adding = world.repo.open("writer", &others);
    node.deliver(&world);
    adding.merge("maintainer", MergeStyle::Squash);
    node.deliver(&world);
    let reads_for = |name: &str| {
        world.proxy.take_requests();
        let pull = world.propose(name);
        node.deliver(&world);
        let reads = world.proxy.take_requests().into_iter().filter(|request| request.path.contains("/others/"));
        (reads.count(), plan_comment(&pull))
    };
    reads_for("a");
    assert_eq!(reads_for("b").0, 0);

    // Somebody applies from a laptop.
    let laptop = world.path("laptop");
    std::fs::create_dir(&laptop).unwrap();
    world.repo.full_checkout(&laptop);
    world.write("laptop/s0/more.crn", "let taken = awscc.logs.LogGroup { log_group_name = 'taken' }");
    assert!(
        world.binary(&["apply", "--auto-approve"]).current_dir(laptop.join("s0")).output().unwrap().status.success()
    );
    let (reads, comment) = reads_for("taken");
    assert!(reads > 0);
    assert_says(&comment, &["`s0`", "taken"]);
}

#[test]
fn a_merge_starts_git_in_proportion_to_the_merges_that_wait() {
    let processes = |waiting: usize| {
        let world = World::new();
        world.repo.push("main", "admin", &Edits::new().write("carina-bot.toml", "[[rule]]\napprovals = 1\n"));
        let trace = world.write("git.trace", "");
        let node = world.serve_with(&[("GIT_TRACE", trace.to_str().unwrap()), NO_TIMERS]);
        let pulls = Vec::from_iter((0..=waiting).map(|number| world.propose(&format!("g{number}"))));
        node.deliver(&world);
        pulls[1..].iter().for_each(|pull| _ = pull.merge("maintainer", MergeStyle::Squash));
        let last = world.github.take_events().pop().unwrap();
        last.send(&node.address);
        node.wait_until_idle();
        std::fs::write(&trace, "").unwrap();
        pulls[0].merge("maintainer", MergeStyle::Squash);
        node.deliver(&world);
        assert_says(&pulls[0].bot_comments().pop().unwrap().body, &["approval"]);
        std::fs::read_to_string(&trace).unwrap().matches("built-in: git").count()
    };
    let (few, many) = (processes(3), processes(12));
    assert!(many < 4 * few, "{few} and {many}");
}

#[cfg(target_os = "linux")]
#[test]
fn four_plans_at_once_fit_in_a_gibibyte_of_address_space() {
    let world = World::new();
    let (serve, mut limited) = (world.configured("serve"), world.program("sh"));
    limited.args(["-c", r#"ulimit -v 1048576 && exec "$@""#, "sh"]).arg(serve.get_program()).args(serve.get_args());
    let node = Node::start(&world, limited.envs(serve.get_envs().filter_map(|(name, value)| Some((name, value?)))));
    let pulls = ["a", "b", "c", "d"].map(|name| world.propose(name));
    node.deliver(&world);
    pulls.iter().for_each(|pull| assert_says(&plan_comment(pull), &["1 to add"]));
}
