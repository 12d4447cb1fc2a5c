//! `history`'s filters, and the record that the command line leaves.

use std::path::Path;

use serde_json::{Value as Json, json};

use super::stored_formats::files_below;
use super::world::*;

fn applies(world: &World, dir: &Path, words: &str) -> Vec<Json> {
    let output = world.run(dir, &format!("history --json {words}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice::<Json>(&output.stdout).unwrap()["applies"].as_array().unwrap().clone()
}

#[test]
fn it_filters_across_stacks_and_shows_what_changed() {
    let world = World::with(&[("app", &parameter("a", "1")), ("db", &(parameter("b", "1") + &parameter("ab", "1")))]);
    let approved = world.open(&set_a("2"));
    approved.approve("reviewer");
    world.merge(&approved);
    world.merge(&world.open(&stack("db", &(parameter("b", "2") + &parameter("ab", "2")))));
    let checkout = world.checkout();
    let found = |words: &str| {
        let brief = |one: &Json| format!("{}#{}", one["path"].as_str().unwrap(), one["pull_requests"][0]);
        Vec::from_iter(applies(&world, checkout.path(), words).iter().map(brief))
    };

    assert_eq!(found("--limit 2"), ["db#3", "app#2"]);
    assert_eq!(found("--resource a"), ["app#2", "app#1"]);
    assert_eq!(found("db --resource awscc.ssm.Parameter"), ["db#3", "db#1"]);
    assert_eq!(found("--by @Reviewer"), ["app#2"]);
    assert_eq!(found("--resource b --by reviewer"), [""; 0]);
    let second = applies(&world, checkout.path(), "app")[0]["at"].as_str().unwrap().to_owned();
    assert_eq!(found(&format!("--until {second} --resource a")), ["app#1"]);
    assert_eq!(found("--since 1d").len(), 4);
    assert_eq!(found("--until 2020-01-01").len() + found("--since 2999-01-01").len(), 0);

    let text = String::from_utf8(world.run(checkout.path(), "history --resource b --limit 1").stdout).unwrap();
    assert_says(&text, &["#3  db\n", "  update awscc.ssm.Parameter b\n      ~ value = \"1\" -> \"2\"\n"]);
    assert!(!text.contains("Parameter ab"), "{text}");

    let damaged = files_below(&world.in_bucket("carina-bot/stacks"))
        .into_iter()
        .find(|file| file.to_string_lossy().contains("history"));
    std::fs::write(damaged.unwrap(), "{").unwrap();
    let output = world.run(checkout.path(), "history");
    assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stdout).matches(" UTC ").count()), (Some(1), 3));
}

#[test]
fn the_command_line_leaves_a_record_where_it_can() {
    let world = one_stack();
    let checkout = world.checkout();
    let secret = "let p = awscc.ssm.Parameter { name = 'db_password'  type = 'String'  value = 'typed-in-clear' }\n";
    std::fs::write(checkout.path().join("app/more.crn"), secret).unwrap();
    for words in ["apply app --auto-approve", "apply app --auto-approve", "destroy app --auto-approve"] {
        assert!(world.run(checkout.path(), words).status.success());
    }
    let all = applies(&world, checkout.path(), "app");
    assert_eq!(Vec::from_iter(all.iter().map(|one| &one["command_line"])), [true, true, false]);
    assert_eq!([&all[1]["commit"], &all[1]["path"]], [&json!(world.repo.tip("main")), &json!("app")]);
    assert_eq!(all[1]["steps"][0]["identifier"], "db_password");
    let (user, _) = all[0]["appliers"][0].as_str().unwrap().split_once('@').unwrap();
    assert_eq!(applies(&world, checkout.path(), &format!("--by {user}")).len(), 2);
    let histories = files_below(&world.in_bucket("carina-bot/stacks"));
    assert!(histories.iter().all(|file| !std::fs::read_to_string(file).unwrap().contains("typed-in-clear")));

    // A file is in the way of the folder.
    std::fs::write(world.in_bucket("elsewhere"), "").unwrap();
    let output = world.run(checkout.path(), "apply app --auto-approve --records s3://state/elsewhere");
    assert!(output.status.success());
    assert_says(&String::from_utf8_lossy(&output.stderr), &["is saved in state, but is not in the stack's history"]);
}
