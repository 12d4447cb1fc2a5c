//! GitHub's limits, and the repositories and accounts that are unlike the usual one.

use carina_bot::forge::{Forge, PullNumber};
use carina_bot::github::{App, AppClient, Host};
use carina_testkit::github::{APP_ID, Edits, INSTALLATION_ID, MergeStyle, Pull, Request, private_key_pem};
use carina_testkit::process::{Ran, wait_until};
use carina_testkit::receiver::Receiver;
use carina_testkit::text::{assert_omits, assert_says};

use super::world::{LOG_GROUP, PLAN_CHECK, World, log_group, plan_comment, plan_conclusion};

fn about<'a>(requests: &'a [Request], pull: &Pull) -> Vec<&'a Request> {
    let parts = [format!("/pulls/{}", pull.number), format!("/issues/{}/", pull.number)];
    requests.iter().filter(|one| parts.iter().any(|part| one.path.contains(part))).collect()
}

#[test]
fn a_merge_costs_one_read_for_each_plan_that_stays_the_same() {
    let world = World::new();
    let node = world.serve();
    let [first, second, same] = ["first", "second", "same"].map(|name| world.propose(name));
    // The first merge does a part of what this one would.
    let both = log_group("app", "first").write("app/own.crn", "awscc.logs.LogGroup { log_group_name = 'own' }\n");
    let overtaken = world.repo.open("writer", &both);
    node.deliver(&world);
    let before = (plan_comment(&same), same.check(PLAN_CHECK).unwrap().id);
    assert_says(&plan_comment(&overtaken), &["2 to add"]);

    for (merged, is_overtaken_again) in [(first, true), (second, false)] {
        world.github.take_requests();
        merged.merge("writer", MergeStyle::Commit);
        node.deliver(&world);
        let requests = world.github.take_requests();
        assert_eq!(about(&requests, &same).len(), 1, "{requests:#?}");
        assert_eq!(about(&requests, &overtaken).len() > 1, is_overtaken_again, "{requests:#?}");
        assert_says(&plan_comment(&overtaken), &["1 to add"]);
        assert_eq!(plan_conclusion(&overtaken).as_deref(), Some("success"));
    }
    assert_eq!((plan_comment(&same), same.check(PLAN_CHECK).unwrap().id), before);
    same.merge("writer", MergeStyle::Commit);
    node.deliver(&world);
    world.assert_applied(&["first", "same", "second"]);
}

#[test]
fn a_comment_that_names_a_hold_is_not_left_as_it_is() {
    let world = World::new();
    let node = world.serve();
    let [holder, other, next] = ["holder", "other", "next"].map(|name| world.propose(name));
    node.deliver(&world);
    holder.approve("reviewer");
    holder.comment("writer", "/carina apply");
    node.deliver(&world);
    assert_says(&plan_comment(&other), &["#1"]);
    for pull in [holder, next] {
        pull.merge("writer", MergeStyle::Commit);
        node.deliver(&world);
    }
    assert_omits(&plan_comment(&other), &["#1"]);
}

#[tokio::test]
async fn a_read_is_free_while_nothing_changes_and_a_full_page_hides_no_later_one() {
    let world = World::new();
    let app = App::new(&APP_ID.to_string(), private_key_pem().as_bytes()).unwrap();
    let client = AppClient::new(&Host::new(Some(world.github.url()), None).unwrap(), app).unwrap();
    let installation = carina_bot::forge::InstallationId(INSTALLATION_ID);
    let github = client.repository(installation, &world.repo.name().to_owned().try_into().unwrap());
    let (pull, mut written) = (world.propose("audit"), 0);
    for (comments, counted) in [(99, 1), (99, 0), (100, 1), (101, 2), (101, 0), (102, 1)] {
        (written..comments).for_each(|_| _ = pull.comment("writer", "Words."));
        written = comments;
        assert_eq!(github.comments(PullNumber(pull.number)).await.unwrap().len(), comments);
        let requests = world.github.take_requests();
        assert_eq!(requests.iter().filter(|one| one.method == "GET" && one.counts()).count(), counted, "at {comments}");
    }
}

/// With no pacing, the 90 writes would pass the minute's limit.
#[test]
fn a_first_install_plans_the_newest_first_and_leaves_room_for_a_command() {
    let world = World::new();
    let pulls = Vec::from_iter((0..30).map(|number| world.propose(&format!("group_{number}"))));
    world.github.take_events();
    world.github.limit_writes();
    let node = world.serve();
    let planned =
        || Vec::from_iter(pulls.iter().filter(|pull| plan_conclusion(pull).is_some()).map(|pull| pull.number));
    wait_until(|| planned().len() >= 20);
    pulls[0].comment("writer", "/carina plan");
    node.send(&world);
    wait_until(|| planned().len() == pulls.len());
    let mut by_start = Vec::from_iter(pulls.iter().map(|pull| (pull.check(PLAN_CHECK).unwrap().id, pull.number)));
    by_start.sort();
    let order = Vec::from_iter(by_start.into_iter().map(|(_, number)| number));
    assert!(order[..12].iter().all(|number| *number > 10), "{order:?}");
    assert!(world.github.take_requests().iter().all(|one| one.status != 403));
    assert!(pulls[1..].iter().all(|pull| pull.bot_comments().len() == 1));
}

#[test]
fn running_all_checks_again_finds_a_forks_pull_request_by_its_head() {
    let world = World::new();
    let node = world.serve();
    let (other, fork) = (world.propose("other"), world.repo.open_from_fork("stranger", &log_group("app", "audit")));
    node.deliver(&world);
    let checks = || [&other, &fork].map(|pull| pull.check(PLAN_CHECK).unwrap().id);
    let before = checks();
    world.repo.rerun_all(&fork.head(), "writer");
    world.repo.rerun_all(&world.repo.tip("main"), "writer");
    node.deliver(&world);
    assert!(checks()[0] == before[0] && checks()[1] > before[1]);
    assert_says(&plan_comment(&fork), &["Carina preview"]);
}

#[test]
fn with_issues_disabled_drift_is_still_told_and_fails_nothing() {
    let (world, hook) = (World::new(), Receiver::webhook(None));
    let pull = world.propose("audit");
    world.job("pull_request").exits(0);
    pull.merge("writer", MergeStyle::Commit);
    world.job("push").exits(0);
    world.repo.disable_issues();
    world.cloud.sandbox.tamper(LOG_GROUP, "audit", |group| group["RetentionInDays"] = 90.into()).unwrap();
    for _ in 0..2 {
        let step = world.job("schedule").with("CARINA_NOTIFY_URL", &hook.url()).exits(0);
        assert_says(&step.summary, &["1 drifted among 1 stack", "`app` has drifted, and issues are disabled"]);
    }
    let [message] = &hook.messages()[..] else { panic!("expected one message") };
    assert_eq!(message.body["event"], "drifted");
}

#[test]
fn an_empty_repository_fails_no_job() {
    let world = World::new();
    let empty = world.github.create_repo("acme/empty", &Edits::new());
    empty.delete_branch("main");
    Ran::of(&mut world.configured("doctor")).exits(0).says(&["warn  acme/empty has no branch main yet"]);
    let node = world.serve_with(&[("CARINA_DRIFT_INTERVAL", "2s")]);
    let is_done = |task: &str| {
        let is_it = |entry: &serde_json::Value| entry["span"]["task"] == task && entry["span"]["repo"] == "acme/empty";
        node.entries().iter().any(|entry| entry["message"] == "done" && is_it(entry))
    };
    wait_until(|| is_done("apply") && is_done("drift"));
    assert_omits(&node.log(), &["trying again"]);
}

#[test]
fn a_personal_account_needs_no_permission_of_an_organisation() {
    let world = World::new();
    world.github.install_on_a_personal_account();
    Ran::of(&mut world.configured("doctor")).exits(0).says(&["installation 77 has the permissions"]);
}
