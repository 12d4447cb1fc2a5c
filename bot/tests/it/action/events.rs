//! Each event that starts the workflow.

use std::time::Duration;

use carina_testkit::aws::MINISTACK_ACCOUNT;
use carina_testkit::github::{Edits, MergeStyle, TokenKind};
use carina_testkit::process::{Ran, signal, wait_until};
use carina_testkit::text::assert_says;
use serde_json::{Value as Json, json};

use crate::service::access::{assumed, assuming, role};
use crate::service::world::{
    LOCK_KEY, PLAN_CHECK, STATE_KEY, World, is_signed_as_itself, log_group, plan_comment, plan_conclusion,
};

#[test]
fn a_pull_request_gets_its_plan_and_its_merge_applies_it() {
    let world = World::new();
    let pull = world.propose("audit");
    world.job("pull_request").exits(0);
    pull.push(&log_group("app", "billing"));
    let step = world.job("pull_request").exits(0);
    assert_says(&plan_comment(&pull), &["2 to add", "Merging applies this plan"]);
    assert_says(&step.summary, &["2 to add"]);
    assert_eq!(plan_conclusion(&pull).as_deref(), Some("success"));
    assert_eq!(step.output(["result", "has-changes", "create", "delete"]), ["success", "true", "2", "0"]);
    let plan: Json = serde_json::from_str(&std::fs::read_to_string(&step.outputs["plan-json-file"]).unwrap()).unwrap();
    assert_eq!(plan["stacks"][0]["plan"]["changes"][0]["name"], "audit");
    assert_eq!(world.creates(), 0);

    pull.merge("writer", MergeStyle::Squash);
    assert_says(&world.job("push").exits(0).summary, &["2 created"]);
    world.assert_applied(&["audit", "billing"]);
    assert_says(&pull.bot_comments()[1].body, &["2 created"]);
}

#[test]
fn modules_come_only_from_the_repositories_that_the_input_names() {
    let world = World::new();
    let pull = world.repo.open("writer", &world.using_a_module());
    world.job("pull_request").exits(1);
    assert_says(&plan_comment(&pull), &["may not take modules from acme/modules", "module-repositories"]);
    let run = |event| world.job(event).with("CARINA_MODULE_REPOSITORIES", "acme/other,\nacme/mod*").exits(0);
    pull.push(&Edits::new().write("README.md", "Again\n"));
    run("pull_request");
    pull.merge("writer", MergeStyle::Squash);
    run("push");
    assert_eq!(world.log_groups(), ["shared"]);
}

#[test]
fn a_merge_whose_run_was_dropped_is_applied_by_the_next() {
    let world = World::new();
    world.job("schedule").exits(0);
    let pulls = ["a", "b"].map(|name| {
        let pull = world.propose(name);
        world.job("pull_request").exits(0);
        pull
    });
    for pull in pulls {
        pull.merge("writer", MergeStyle::Commit);
    }
    world.job("push").exits(0);
    world.assert_applied(&["a", "b"]);
}

#[test]
fn a_command_is_obeyed_and_other_comments_are_not() {
    let world = World::new();
    let pull = world.propose("audit");
    world.job("pull_request").exits(0);
    pull.approve("reviewer");
    pull.comment("writer", "Shall I say /carina apply?");
    assert_eq!(world.job("issue_comment").exits(0).output(["result", "plan-json-file"]), ["skipped", ""]);
    pull.comment("writer", "/carina apply");
    assert_eq!(world.job("issue_comment").exits(0).output(["result"]), ["success"]);
    assert_eq!(world.log_groups(), ["audit"]);
}

#[test]
fn a_job_that_can_apply_plans_as_the_plan_role() {
    let world = World::new();
    let role = format!("arn:aws:iam::{MINISTACK_ACCOUNT}:role/plan");
    // Whether each read of the state was signed with the job's own credentials.
    let run = |event| {
        world.proxy.take_requests();
        world.job(event).with("CARINA_PLAN_ROLE", &role).exits(0);
        let reads =
            world.proxy.take_requests().into_iter().filter(|request| {
                request.method == "GET" && request.path.split('?').next().unwrap().ends_with(STATE_KEY)
            });
        let mut own: Vec<_> = reads.map(|request| is_signed_as_itself(&request)).collect();
        own.dedup();
        own
    };
    let [merged, open] = ["merged", "open"].map(|name| {
        let pull = world.propose(name);
        pull.comment("writer", "/carina plan");
        assert_eq!(run("issue_comment"), [false]);
        pull
    });
    merged.merge("writer", MergeStyle::Squash);
    assert_eq!(run("push"), [true, false], "the apply, and then the other pull request's automatic plan");
    assert!(open.bot_comments().iter().all(|comment| comment.history.is_empty()), "its plan is the same");
    world.assert_applied(&["merged"]);
}

#[test]
fn a_plan_assumes_the_read_only_role_and_asks_what_the_other_may_do() {
    let (world, pair) = (World::new(), format!("{}={}\n", role("deploy"), role("look")));
    let pull = world.repo.open("writer", &assuming("deploy"));
    let job = |event| world.job(event).with("CARINA_PLAN_INSTEAD", &pair).with("CARINA_APPLY_ROLE", &role("apply"));
    job("pull_request").exits(0);
    assert_eq!(assumed(&world), ["look"]);
    pull.comment("writer", "/carina plan");
    job("issue_comment").exits(0);
    let mut forms = world.proxy.take_requests().into_iter().filter_map(|request| String::from_utf8(request.body).ok());
    assert_says(&forms.find(|form| form.contains("SimulatePrincipalPolicy")).unwrap(), &["role%2Fdeploy"]);
    pull.merge("writer", MergeStyle::Commit);
    job("push").exits(0);
    assert_eq!(assumed(&world), ["deploy"]);
    assert_eq!(world.log_groups(), ["audit"]);
}

#[test]
fn a_fork_gets_a_preview_in_the_summary_and_a_passing_job() {
    let world = World::new();
    let pull = world.repo.open_from_fork("stranger", &log_group("app", "audit"));
    let step = world.job_with("pull_request", TokenKind::ReadOnlyWorkflow).exits(0);
    assert_says(&step.summary, &["Carina preview: 1 to add"]);
    assert!(pull.bot_comments().is_empty());
    assert!(world.proxy.take_requests().is_empty());
}

const DEPENDABOT: &str = "dependabot[bot]";

fn trusting(author: &str) -> World {
    let world = World::new();
    let settings = format!("trusted_authors = ['{author}']\n");
    world.repo.push("main", "writer", &Edits::new().write("carina-bot.toml", &settings));
    world
}

#[test]
fn a_trusted_fork_gets_a_preview_from_a_job_with_no_credentials() {
    let world = trusting("friend");
    world.repo.open_from_fork("friend", &log_group("app", "audit"));
    let step = world.job_with("pull_request", TokenKind::ReadOnlyWorkflow).without_credentials().exits(0);
    assert_says(&step.summary, &["Carina preview: 1 to add"]);
    assert!(world.proxy.take_requests().is_empty());
}

#[test]
fn a_job_with_no_credentials_leaves_a_full_plan_of_its_commit_alone() {
    let world = trusting(DEPENDABOT);
    let pull = world.repo.open(DEPENDABOT, &log_group("app", "audit"));
    let run = || world.job("pull_request").without_credentials().exits(0);
    run();
    assert_says(&plan_comment(&pull), &["Carina preview: 1 to add"]);
    pull.comment("writer", "/carina plan");
    world.job("issue_comment").exits(0);
    let shown = || (plan_comment(&pull), pull.check(PLAN_CHECK).unwrap().id);
    let full = shown();
    assert_says(&full.0, &["Carina plan: 1 to add"]);

    pull.set_draft(false);
    assert_says(&run().summary, &["Carina preview: 1 to add"]);
    assert_eq!(shown(), full);

    pull.push(&log_group("app", "billing"));
    run();
    assert_says(&plan_comment(&pull), &["Carina preview: 2 to add"]);
    pull.close();
    assert!(!run().ran.text().contains("credentials"));
}

#[test]
fn a_workflow_that_gives_dependabot_credentials_gets_its_full_plan() {
    let world = trusting(DEPENDABOT);
    let pull = world.repo.open(DEPENDABOT, &log_group("app", "audit"));
    world.job("pull_request").exits(0);
    assert_says(&plan_comment(&pull), &["Carina plan: 1 to add"]);
}

#[test]
fn a_broken_stack_fails_the_job_whatever_started_it() {
    let world = World::new();
    let pull = world.repo.open("writer", &Edits::new().write("app/main.crn", "let = \n"));
    assert_eq!(world.job("pull_request").exits(1).output(["result"]), ["failure"]);
    pull.set_draft(true);
    world.job("pull_request").exits(1);
}

#[test]
fn a_merge_queues_commit_gets_the_check() {
    let world = World::new();
    let commit = world.propose("audit").enqueue("writer");
    assert_eq!(world.job("merge_group").exits(0).output(["create"]), ["1"]);
    assert_eq!(world.repo.check(&commit, PLAN_CHECK).unwrap().conclusion.as_deref(), Some("success"));
}

#[test]
fn a_direct_push_waits_for_a_run_by_hand() {
    let world = World::new();
    world.repo.push("main", "writer", &log_group("app", "audit"));
    let step = world.job("push").exits(0);
    assert_eq!(step.output(["result"]), ["waiting"]);
    assert_says(&step.ran.text(), &["::warning ", "run this workflow by hand"]);
    assert_eq!(world.creates(), 0);
    world.repo.dispatch("writer", json!({ "stacks": "", "allow-destroy": "false" }));
    world.job("workflow_dispatch").exits(0);
    world.assert_applied(&["audit"]);

    world.repo.push("main", "writer", &Edits::new().remove("app/audit.crn"));
    world.job("push").exits(0);
    world.repo.dispatch("writer", json!({ "stacks": "app", "allow-destroy": "false" }));
    assert_eq!(world.job("workflow_dispatch").exits(0).output(["result"]), ["waiting"]);
    world.repo.dispatch("writer", json!({ "stacks": "app", "allow-destroy": "true" }));
    world.job("workflow_dispatch").exits(0);
    world.assert_applied(&[]);
}

#[test]
fn a_pull_requests_text_issues_no_workflow_command() {
    let world = World::new();
    let text =
        "let a = awscc.ssm.Parameter {\n  name = 'a'\n  type = string\n  value = \"##[error]x\\n::error::y\"\n}\n";
    let edits = crate::service::world::stack(Edits::new(), "::error::z", &world.bucket.name, "z.json");
    world
        .repo
        .open("writer", &edits.write("app/main.crn", text).write("::error::z/main.crn", "::error::w ##[error]v\n"));
    let log = world.job("pull_request").exits(1).ran.says(&["[error]x", "::error::w"]).text();
    assert!(!log.contains("##[") && log.lines().all(|line| !line.trim_start().starts_with("::")), "{log}");
}

#[test]
fn a_cancelled_job_unlocks_and_the_next_run_finishes() {
    let world = World::new();
    let pull = world.propose("audit");
    world.job("pull_request").exits(0);
    world.make_operations_take(Duration::from_secs(15));
    pull.merge("writer", MergeStyle::Commit);
    let mut job = world.job("push");
    let process = job.command.spawn().unwrap();
    wait_until(|| world.creates() == 1);
    signal(process.id(), "INT");
    assert_eq!(job.finish(process, 130).output(["result"]), ["interrupted"]);
    assert_eq!(world.bucket.get(LOCK_KEY), None);

    world.job("schedule").exits(0);
    world.assert_applied(&["audit"]);
}

#[test]
fn inputs_reach_the_plan() {
    let world = World::new();
    let records = world.ministack.new_bucket();
    let text = "let named = awscc.logs.LogGroup { log_group_name = env('STAGE') }\n";
    let pull = world.repo.open("writer", &Edits::new().write("app/main.crn", text));
    let job = world.job("pull_request").with("STAGE", "blue").with("CARINA_ALLOWED_ENV", "OTHER,\nSTAGE");
    job.with("CARINA_RECORDS", &format!("s3://{}/ours", records.name)).with("CARINA_APPLY_ROLE", "").exits(0);
    assert_says(&plan_comment(&pull), &["\"blue\""]);
    assert!(records.keys().iter().any(|key| key.starts_with("ours/reviews/")));
}

#[test]
fn a_wrong_input_or_place_is_explained() {
    let world = World::new();
    let with = |name, value| world.job("schedule").with(name, value).exits(1).ran;
    with("CARINA_RECORDS", "bucket").says(&["::error title=carina-bot::the input `records`: expected s3://"]);
    with("CARINA_ALLOWED_ENV", "GITHUB_TOKEN").says(&["one of the bot's own credentials"]);
    with("CARINA_PLAN_ROLE", "plan").says(&["the input `plan-role`: \"plan\" is not a role's ARN"]);
    with("CARINA_PLAN_INSTEAD", "a = b").says(&["the input `plan-instead`: \"a\" is not two roles' ARNs"]);
    with("GITHUB_TOKEN", "").says(&["give the step a `token`"]);
    Ran::of(&mut world.binary(&["action"])).exits(1).says(&["`action` is for a GitHub Actions runner"]);
}
