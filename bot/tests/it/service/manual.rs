//! The manual names exactly the settings, inputs, outputs and metrics that there are, and its examples are valid.

use std::collections::BTreeSet;

use carina_bot::repo::Settings;
use carina_testkit::process::Ran;

use super::world::World;

const SETTINGS: &str = include_str!("../../../../docs/settings.md");
const PULL_REQUESTS: &str = include_str!("../../../../docs/pull-requests.md");
const OPERATIONS: &str = include_str!("../../../../docs/operations.md");
const ACTION: &str = include_str!("../../../../action.yml");

fn code_spans(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

/// The names in the first column of the table whose header starts so.
fn documented<'a>(page: &'a str, header: &str) -> BTreeSet<&'a str> {
    let rows = page.lines().skip_while(|line| !line.starts_with(&format!("| {header}"))).skip(2);
    rows.map_while(|row| row.split('|').nth(1)).flat_map(code_spans).collect()
}

fn toml_examples(page: &str) -> Vec<&str> {
    page.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect()
}

/// The keys that the error for an unknown one offers.
fn offered(error: &str) -> BTreeSet<&str> {
    code_spans(error.split_once("expected ").unwrap().1).collect()
}

#[test]
fn the_services_settings() {
    let world = World::new();
    let refusal = |text: &str| {
        world.write("service.toml", text);
        Ran::of(world.configured("serve").args(["--settings", "service.toml"])).exits(1).stderr
    };
    let mut settings = documented(SETTINGS, "Setting");
    settings.extend(["access", "notify"]);
    assert_eq!(offered(&refusal("unknown = 1")), settings);
    assert_eq!(offered(&refusal("[[access]]\nunknown = 1")), documented(SETTINGS, "Key"));
    assert_eq!(offered(&refusal("[[notify]]\nunknown = 1")), documented(SETTINGS, "In `[[notify]]`"));

    let help = Ran::of(&mut world.binary(&["serve", "--help"])).succeeds();
    for name in documented(SETTINGS, "Setting") {
        assert!(help.contains(&format!("--{} ", name.replace('_', "-"))), "{name} has no flag");
        assert!(help.contains(&format!("env: CARINA_{}", name.to_uppercase())), "{name} has no variable");
    }
}

#[test]
fn the_service_starts_with_the_examples() {
    let (world, examples) = (World::new(), toml_examples(SETTINGS));
    assert!(!examples.is_empty());
    for example in examples {
        world.write("service.toml", example);
        let node = world.serve_with(&[("CARINA_SETTINGS", "service.toml"), ("CARINA_CATCH_UP_INTERVAL", "off")]);
        assert!(!node.log().contains("no [[access]]"));
    }
}

#[test]
fn the_examples_of_notifications_are_valid() {
    let world = World::new();
    world.write("service.toml", &toml_examples(include_str!("../../../../docs/notifications.md")).concat());
    // Only the settings are read: this ends before any job could use the examples' URLs.
    let mut serve = world.configured("serve");
    Ran::of(serve.env("CARINA_SETTINGS", "service.toml").env("CARINA_QUEUE_URL", "jobs")).fails(&["FIFO"]);
}

#[test]
fn a_repositorys_settings() {
    let [example] = toml_examples(PULL_REQUESTS)[..] else { panic!("expected one example") };
    Settings::parse(example).unwrap().check_types(&carina_schema::Catalog::bundled().names()).unwrap();
    for table in ["", "[data_types]", "[[rule]]"] {
        let error = Settings::parse(&format!("{table}\nunknown = 1")).unwrap_err().message;
        for key in offered(&error) {
            assert!(example.contains(&format!("{key} = ")) || example.contains(&format!("[{key}]")), "{key}");
        }
    }
}

#[test]
fn the_actions_inputs_and_outputs() {
    let declared = |section: &str| -> BTreeSet<&str> {
        let lines = ACTION.lines().skip_while(|line| *line != section).skip(1).take_while(|line| !line.is_empty());
        lines.filter_map(|line| line.trim().strip_suffix(':')).collect()
    };
    assert_eq!(declared("inputs:"), documented(SETTINGS, "Input"));
    assert_eq!(declared("outputs:"), documented(SETTINGS, "Output"));
    let step = World::new().job("schedule").exits(0);
    assert_eq!(declared("outputs:"), step.outputs.keys().map(String::as_str).collect());
}

#[test]
fn the_metrics() {
    let world = World::new();
    let node = world.serve();
    // That one is absent until it has been counted, since a zero would say that nothing has failed.
    carina_testkit::process::wait_until(|| node.metrics().contains("carina_stacks{"));
    let metrics = node.metrics();
    let exposed = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE carina_")?.split(' ').next());
    let names = documented(OPERATIONS, "Metric").into_iter();
    let families = names.map(|name| name.split('{').next().unwrap().trim_end_matches("_total"));
    assert_eq!(exposed.collect::<BTreeSet<_>>(), families.collect());
}
