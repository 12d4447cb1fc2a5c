//! `review`, `history` and `demo`, through the built binary.

use std::process::{Command, Output};

use carina_testkit::github::Edits;
use serde_json::{Value, json};

use super::world::*;

#[track_caller]
fn printed(output: &Output, code: i32) -> String {
    assert_eq!(output.status.code(), Some(code), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout.clone()).unwrap()
}

#[test]
fn review_prints_the_comments_exact_body() {
    let world = World::applied(&network_and_app("10.0.0.0/16"));
    let pull = world.open(&added("network", "b"));
    let checkout = world.checkout();
    let output = world.run(&checkout.path().join("app"), "review --base main --head pull/2");
    assert_eq!(printed(&output, 0), pull.plan());

    let fork = world.repo.open_from_fork("stranger", &added("network", "b"));
    world.deliver();
    world.sandbox().take_calls().unwrap();
    let output = world.run(world.checkout().path(), "review --base main --head pull/3 --offline");
    assert_eq!(printed(&output, 0), fork.plan());
    assert_eq!(world.sandbox().take_calls().unwrap(), []);
}

#[test]
fn review_as_json_has_the_stacks_in_order_and_a_cause_for_each_change() {
    let world = World::applied(&network_and_app("10.0.0.0/16").write("network/a.crn", &parameter("a", "1")));
    world.repo.push("main", "writer", &added("network", "pending"));
    world.drift("a", "edited");
    world.repo.open("writer", &added("network", "mine"));
    let output = world.run(world.checkout().path(), "review --base main --head pull/2 --format json");
    let review: Value = serde_json::from_str(&printed(&output, 0)).unwrap();
    let stacks = review["stacks"].as_array().unwrap();
    assert_eq!(json!([review["format_version"], stacks[0]["path"], stacks[1]["path"]]), json!([1, "network", "app"]));
    let changes = stacks[0]["plan"]["changes"].as_array().unwrap();
    let causes: serde_json::Map<_, _> =
        changes.iter().map(|change| (change["name"].as_str().unwrap().to_owned(), change["cause"].clone())).collect();
    assert_eq!(Value::Object(causes), json!({ "a": "drift", "pending": "base", "mine": "pull_request" }));
}

#[test]
fn review_as_json_has_a_cost_and_a_new_price_holds_up_no_apply() {
    let world = World::unapplied(&set_a("1"));
    let set_price = |dollars: &str| {
        let terms =
            json!({ "OnDemand": { "t": { "priceDimensions": { "d": { "pricePerUnit": { "USD": dollars } } } } } });
        let product = json!({ "productFamily": "Secret", "attributes": { "regionCode": "eu-west-1" } });
        let item = json!({ "serviceCode": "AWSSecretsManager", "product": product, "terms": terms });
        std::fs::write(world.sandbox_dir().join("prices.jsonl"), item.to_string()).unwrap();
    };
    set_price("0.4");
    let pull = world.open(&Edits::new().write("app/secret.crn", "let kept = awscc.secretsmanager.Secret {}\n"));
    set_price("12.5");
    let cost = |flags: &str| {
        let output = world.run(world.checkout().path(), &format!("review --base main --head pull/1 {flags}"));
        serde_json::from_str::<Value>(&printed(&output, 0)).unwrap()["stacks"][0]["cost"].take()
    };
    assert_eq!(cost("--json")["monthly_after"], 12.5);
    assert_eq!(cost("--json --offline"), Value::Null);
    world.merge(&pull);
    assert_says(&pull.last_said(), &["### Carina apply: ", " applied"]);
}

#[test]
fn review_as_json_is_what_the_manual_shows() {
    let world = World::unapplied(&set_a("1"));
    let misspelt = "awscc.sqs.Queue { visibilty_timeout = 30 }\n";
    world.repo.open("writer", &set_a("2").stack("queues", misspelt).write("carina-bot.toml", "bogus = 1\n"));
    let output = world.run(world.checkout().path(), "review --base main --head pull/1 --json");
    crate::manual::assert_json_is_shown("## `review`", &printed(&output, 1));
}

#[test]
fn review_as_json_has_an_error_for_whatever_fails_the_check() {
    let world = World::unapplied(&set_a("1").write("carina-bot.toml", "check_format = true\n"));
    world.repo.open("writer", &Edits::new().write("carina-bot.toml", "\nplan_only = 1\n"));
    world.repo.open("writer", &Edits::new().write("app/b.crn", "let   b = 1\n"));
    world.repo.open("writer", &Edits::new().write("copy/main.crn", &source("app", "")));
    let checkout = world.checkout();
    let review = |pull: u32| {
        let output = world.run(checkout.path(), &format!("review --base main --head pull/{pull} --json"));
        serde_json::from_str::<Value>(&printed(&output, 1)).unwrap()
    };
    let brief = |error: &Value| json!([error["code"], error["location"]]);
    let place = |path: &str, line: u32, column: u32| json!({ "path": path, "line": line, "column": column });
    assert_eq!(brief(&review(1)["errors"][0]), json!(["settings", place("carina-bot.toml", 2, 13)]));
    assert_eq!(brief(&review(2)["errors"][0]), json!(["unformatted", place("app/b.crn", 1, 1)]));
    assert_eq!(brief(&review(3)["stacks"][0]["errors"][0]), json!(["shared-state", null]));
}

#[test]
fn review_fails_clearly() {
    let world = World::unapplied(&set_a("1"));
    world.repo.open("writer", &stack("broken", "let = \n"));
    world.repo.open("writer", &set_a("2"));
    world.repo.push("main", "writer", &set_a("3"));
    let checkout = world.checkout();
    let review = |words: &str| world.run(checkout.path(), &format!("review --base main --head {words}"));
    assert_says(&printed(&review("pull/1"), 1), &["1 stack failed", "broken/main.crn:3"]);
    assert_says(&printed(&review("pull/2"), 1), &["conflicts with its base"]);
    assert_says(&printed(&review("main --format html"), 0), &["<h3>Carina plan: no stack is affected</h3>"]);
    assert_says(&String::from_utf8_lossy(&review("mian").stderr), &["\"mian\" names no commit"]);
    let outside = world.run(&world.sandbox_dir(), "review --base main");
    assert_says(&String::from_utf8_lossy(&outside.stderr), &["runs inside a git repository"]);
}

#[test]
fn history_says_who_applied_what() {
    let world = one_stack();
    let pull = world.open(&set_a("2").write("app/b.crn", &parameter("db_password", "hunter2-hunter2")));
    pull.approve("reviewer");
    world.ask(&pull, "writer", "/carina apply");
    world.repo.push("main", "writer", &Edits::new().stack("unused", ""));
    let checkout = world.checkout();
    let text = printed(&world.run(checkout.path(), "history app"), 0);
    let early =
        format!("applied  acme/infra@{} #2\n  by writer, before the merge; approved by reviewer\n", &pull.head()[..7]);
    assert_says(&text, &[&early, "  update awscc.ssm.Parameter a\n", "#1\n  by maintainer; approved by nobody\n"]);

    let text = printed(&world.run(checkout.path(), "history app --limit 1 --format json"), 0);
    let applies = serde_json::from_str::<Value>(&text).unwrap()["applies"].take();
    assert_eq!(
        json!([applies[0]["pull_requests"], applies[0]["plan"]["summary"]["update"], applies[1]]),
        json!([[2], 1, null])
    );
    assert_omits(&text, &["hunter2"]);
    assert_says(&printed(&world.run(checkout.path(), "history unused"), 0), &["has not applied this stack"]);
}

#[test]
fn the_demo_plays_a_whole_pull_request_in_any_folder() {
    let folder = tempfile::tempdir().unwrap();
    let mut demo = Command::new(env!("CARGO_BIN_EXE_carina-bot"));
    demo.args(["demo", "--out", "page.html"]).current_dir(folder.path());
    // What git prints besides its answer must not be taken for a failure.
    demo.env_clear().env("GIT_TRACE", "1");
    let output = demo.env("PATH", std::env::var_os("PATH").unwrap()).output().unwrap();
    let said = ["**Replaces**", "# orphan", "30 -> 120", "which this merge does first", "2 stacks applied"];
    assert_says(&printed(&output, 0), &said);
    assert_says(&printed(&output, 0), &["stacks/network: no changes\nstacks/app: no changes"]);
    assert_says(
        &std::fs::read_to_string(folder.path().join("page.html")).unwrap(),
        &["<h3>Carina plan", "<h3>Carina apply"],
    );
}
