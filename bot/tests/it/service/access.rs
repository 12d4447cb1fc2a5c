//! The operator's map of roles: what a repository's files cannot get around.

use std::collections::BTreeSet;

use carina_testkit::aws::{MINISTACK_ACCOUNT, REGION};
use carina_testkit::github::{Edits, MergeStyle};
use carina_testkit::text::assert_says;

use super::node::Node;
use super::world::{STATE_KEY, World, is_signed_as_itself, log_group, plan_comment, plan_conclusion, stack};

const BILLING_KEY: &str = "billing/state.json";

pub fn role(name: &str) -> String {
    format!("arn:aws:iam::{MINISTACK_ACCOUNT}:role/{name}")
}

/// `acme/infra` has `app.json` and what is under `infra/`. `more` goes in its table.
fn serve_mapped(world: &World, more: &str) -> Node {
    let bucket = &world.bucket.name;
    let settings = format!(
        "[[access]]\nrepositories = ['acme/billing']\nstate = ['s3://{bucket}/billing/*']\nplan_role = '{}'\n\
         allowed_env = ['BILLING_NAME']\n\
         [[access]]\nrepositories = ['acme/infra']\nstate = ['s3://{bucket}/{STATE_KEY}', 's3://{bucket}/infra/*']\n\
         plan_role = '{}'\nallowed_env = ['INFRA_NAME']\n{more}",
        role("billing"),
        role("plan"),
    );
    world.write("service.toml", &settings);
    world.serve_with(&[("CARINA_SETTINGS", "service.toml"), ("INFRA_NAME", "ours"), ("BILLING_NAME", "theirs")])
}

/// The names of the roles assumed since the proxy was last asked, sorted.
pub fn assumed(world: &World) -> Vec<String> {
    let forms = world.proxy.take_requests().into_iter().filter_map(|request| String::from_utf8(request.body).ok());
    let name = |form: String| {
        Some(form.strip_prefix("Action=AssumeRole&")?.split_once("role%2F")?.1.split('&').next()?.to_owned())
    };
    forms.filter_map(name).collect::<BTreeSet<_>>().into_iter().collect()
}

pub fn assuming(name: &str) -> Edits {
    let provider =
        format!("provider awscc {{\n  region = '{REGION}'\n  assume_role = {{ role_arn = '{}' }}\n}}\n", role(name));
    log_group("app", "audit").write("app/provider.crn", &provider)
}

#[test]
fn a_plan_has_the_plan_role_and_only_an_apply_has_the_apply_role() {
    let world = World::new();
    let node = serve_mapped(&world, &format!("apply_role = '{}'", role("apply")));
    let pull = world.propose("audit");
    node.deliver(&world);
    assert_eq!(assumed(&world), ["plan"]);
    assert!(!node.log().contains("no [[access]]"));

    pull.merge("writer", MergeStyle::Commit);
    node.deliver(&world);
    assert_eq!(assumed(&world), ["apply"]);
    world.assert_applied(&["audit"]);
}

#[test]
fn the_service_writes_records_as_itself_and_state_as_the_role() {
    let world = World::new();
    let node = serve_mapped(&world, &format!("apply_role = '{}'", role("apply")));
    let pull = world.propose("audit");
    node.deliver(&world);
    pull.merge("writer", MergeStyle::Commit);
    node.deliver(&world);
    let writes: Vec<_> = world.proxy.take_requests().into_iter().filter(|request| request.method == "PUT").collect();
    assert!(writes.iter().any(|write| write.path.ends_with(STATE_KEY)));
    for write in writes {
        assert_eq!(is_signed_as_itself(&write), write.path.contains("/carina-bot/"), "{}", write.path);
    }
}

#[test]
fn with_no_apply_role_a_merge_changes_nothing() {
    let world = World::new();
    let node = serve_mapped(&world, "");
    let pull = world.propose("audit");
    node.deliver(&world);
    pull.merge("writer", MergeStyle::Commit);
    node.deliver(&world);
    assert_eq!(world.creates(), 0);
    assert_says(&pull.bot_comments().last().unwrap().body, &["is only planned"]);
}

#[test]
fn another_repositorys_state_is_out_of_reach() {
    let world = World::new();
    let node = serve_mapped(&world, "");
    let bucket = &world.bucket.name;
    let reader = "let other = upstream_state { source = '../other' }\n\
                  let leak = awscc.logs.LogGroup { log_group_name = other.name }\n";
    for (key, saying) in [
        (BILLING_KEY, "acme/infra may not use the state at"),
        ("infra/../billing/state.json", "could stand for another place"),
        ("carina-bot/branches/acme/billing/cursor.json", "among the bot's own records"),
    ] {
        let other = stack(Edits::new(), "other", bucket, key).write("other/main.crn", "exports { name = 'x' }\n");
        let pull = world.repo.open("writer", &other.write("app/main.crn", reader));
        node.deliver(&world);
        assert_says(&plan_comment(&pull), &[saying]);
        assert_eq!(plan_conclusion(&pull).as_deref(), Some("failure"));
    }
    let requests = world.proxy.take_requests();
    assert!(requests.iter().all(|request| !request.path.contains("billing")), "{requests:#?}");
}

#[test]
fn an_upstream_that_is_not_planned_cannot_name_that_state_either() {
    let world = World::new();
    let other = stack(Edits::new(), "other", &world.bucket.name, BILLING_KEY);
    world.repo.push("main", "writer", &other.write("other/main.crn", "exports { name = 'x' }\n"));
    world.github.take_events();
    let node = serve_mapped(&world, "");
    let reader = "let other = upstream_state { source = '../other' }\n\
                  let leak = awscc.logs.LogGroup { log_group_name = other.name }\n";
    let pull = world.repo.open("writer", &Edits::new().write("app/main.crn", reader));
    node.deliver(&world);
    assert_says(&plan_comment(&pull), &["acme/infra may not use the state at"]);
    assert!(world.proxy.take_requests().iter().all(|request| !request.path.contains("billing")));
}

#[test]
fn only_listed_roles_are_assumed_and_a_plan_takes_the_read_only_one() {
    let world = World::new();
    let (apply, deploy, look) = (role("apply"), role("deploy"), role("look"));
    let more =
        format!("apply_role = '{apply}'\nassume_roles = ['{deploy}']\nplan_instead = {{ '{deploy}' = '{look}' }}");
    let node = serve_mapped(&world, &more);
    let refused = world.repo.open("writer", &assuming("billing"));
    let allowed = world.repo.open("writer", &assuming("deploy"));
    node.deliver(&world);
    assert_says(&plan_comment(&refused), &["this stack may not assume"]);
    assert_eq!(assumed(&world), ["look", "plan"]);

    allowed.merge("writer", MergeStyle::Commit);
    node.deliver(&world);
    assert_eq!(assumed(&world), ["apply", "deploy"]);
    assert_eq!(world.log_groups(), ["audit"]);
}

#[test]
fn env_reads_only_the_repositorys_own_names() {
    let world = World::new();
    let node = serve_mapped(&world, "");
    let reading = |name: &str| {
        let text = format!("let named = awscc.logs.LogGroup {{ log_group_name = env('{name}') }}\n");
        let pull = world.repo.open("writer", &Edits::new().write("app/main.crn", &text));
        node.deliver(&world);
        plan_comment(&pull)
    };
    assert_says(&reading("INFRA_NAME"), &["\"ours\""]);
    assert_says(&reading("BILLING_NAME"), &["may not read the variable BILLING_NAME"]);
    assert_says(&reading("CARINA_WEBHOOK_SECRET"), &["may not read the variable CARINA_WEBHOOK_SECRET"]);
}

#[test]
fn modules_are_fetched_with_the_installations_token() {
    let world = World::new();
    let node = world.serve_with(&[("CARINA_MODULE_REPOSITORIES", "acme/modules")]);
    let pull = world.repo.open("writer", &world.using_a_module());
    node.deliver(&world);
    pull.merge("writer", MergeStyle::Commit);
    node.deliver(&world);
    assert_eq!(world.log_groups(), ["shared"]);
}

#[test]
fn with_no_map_the_service_warns() {
    assert_says(&World::new().serve().log(), &["the settings have no [[access]]"]);
}
