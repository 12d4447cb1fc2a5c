//! `examples/platform`, as a team would use it, on a cloud that misbehaves as AWS does.

use std::path::{Path, PathBuf};

use carina_sandbox::Quirks;
use carina_testkit::github::Edits;

use super::world::*;
use crate::stack::running;

const STAGES: [&str; 3] = ["dev", "staging", "production"];

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/platform")
}

fn read(path: &str) -> String {
    std::fs::read_to_string(root().join(path)).unwrap()
}

fn files_below(dir: &Path) -> Vec<String> {
    let inside = |entry: std::io::Result<std::fs::DirEntry>| match entry.unwrap().path() {
        path if path.is_dir() => files_below(&path),
        path => vec![path.strip_prefix(root()).unwrap().to_str().unwrap().to_owned()],
    };
    std::fs::read_dir(dir).unwrap().flat_map(inside).collect()
}

#[track_caller]
fn edited(path: &str, old: &str, new: &str) -> String {
    assert!(read(path).contains(old), "{path} lacks {old}");
    read(path).replace(old, new)
}

#[test]
fn every_directory_is_formatted_and_valid_with_no_warning() {
    let world = World::unapplied(&Edits::new().write("README.md", ""));
    assert!(world.run(&root(), "fmt --check -r").status.success());
    for dir in files_below(&root()).iter().filter_map(|path| path.strip_suffix("/main.crn")) {
        let output = world.run(&root(), &format!("validate {dir}"));
        assert_eq!((output.status.code(), String::from_utf8(output.stderr).unwrap().as_str()), (Some(0), ""), "{dir}");
    }
}

#[test]
fn only_providers_name_a_region_and_nothing_a_zone_or_an_account() {
    for path in files_below(&root()) {
        for line in read(&path).lines() {
            let is_provider_setting = line.split_whitespace().eq(["region", "=", "'eu-west-1'"]);
            let has_account = line.split(|letter: char| !letter.is_ascii_digit()).any(|digits| digits.len() == 12);
            assert!(!has_account && (is_provider_setting || !line.contains("eu-west")), "{path}: {line}");
        }
    }
}

#[test]
fn the_guide_quotes_the_files_as_they_are() {
    let guide = include_str!("../../../../docs/writing-modules.md");
    let quotes: Vec<&str> = guide.split("```crn\n# ").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    assert!(quotes.len() >= 6);
    for quote in quotes {
        let (path, pieces) = quote.split_once('\n').unwrap();
        let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        pieces.split("# ...").for_each(|piece| assert_says(&words(&read(path)), &[&words(piece)]));
    }
}

#[test]
fn three_environments_are_created_changed_and_refactored_by_pull_requests() {
    let world = World::unapplied(&Edits::new().write("README.md", "Infrastructure\n"));
    world.sandbox().set_quirks(Quirks::all()).unwrap();
    let pull =
        world.open(&files_below(&root()).iter().fold(Edits::new(), |edits, path| edits.write(path, &read(path))));
    assert_says(&pull.plan(), &["Carina plan: 151 to add\n", "Merging applies this plan", "`sns:Publish`"]);
    assert_eq!(pull.conclusion(), "success");
    assert_omits(&pull.plan(), &["[!CAUTION]", "not-checked"]);
    world.merge(&pull);
    assert_omits(&pull.last_said(), &["waiting", "failed"]);

    let resources = world.sandbox().resources().unwrap();
    assert_eq!(resources.len(), 151 - STAGES.len(), "all but the objects");
    let held = |id: &str| &resources.iter().find(|resource| resource.identifier == id).unwrap().properties;
    assert_eq!(held("/ecs/shop-production")["RetentionInDays"], 365);
    assert_eq!(held("/ecs/shop-dev")["RetentionInDays"], 14);
    let of_type = |name: &'static str| resources.iter().filter(move |resource| resource.type_name == name);
    let mut served = Vec::from_iter(of_type("AWS::ElasticLoadBalancingV2::Listener").filter_map(|listener| {
        Some(held(listener.properties["Certificates"][0]["CertificateArn"].as_str()?)["DomainName"].to_string())
    }));
    served.sort();
    assert_eq!(served, ["\"shop.example\"", "\"staging.shop.example\""]);
    let password = of_type("AWS::RDS::DBInstance").next().unwrap().properties["MasterUserPassword"].as_str().unwrap();
    assert!(password.len() >= 32);
    assert_omits(&(pull.plan() + &pull.last_said()), &[password]);
    world.writes();

    let probe = edited("modules/app/probe/index.py", "timeout=10", "timeout=5");
    let pull = world.open(&Edits::new().write("modules/app/probe/index.py", &probe));
    assert_says(&pull.plan(), &["Carina plan: 6 to change\n", "\"index.py\" (changed)"]);
    assert_omits(&pull.plan(), &["/network"]);
    world.merge(&pull);
    assert_eq!(world.writes().len(), 6);
    for stage in STAGES {
        assert_eq!(running(world.sandbox(), &format!("shop-{stage}-probe"), "index.py"), probe);
    }

    let with_image = |edits: Edits, stage: &&str| {
        let path = format!("stacks/{stage}/app/main.crn");
        edits.write(&path, &read(&path).replace("shop:1.5.0", "shop:1.6.0").replace("shop:1.4.2", "shop:1.6.0"))
    };
    let pull = world.open(&STAGES.iter().fold(Edits::new(), with_image));
    assert!(pull.plan().lines().count() < 40, "it must fit on one screen");
    insta::assert_snapshot!("new_image", super::comment::steady(&world, &pull.plan()));
    world.merge(&pull);
    assert_eq!(world.writes().len(), 9);

    let app =
        edited("modules/app/main.crn", "let probe =", "let watcher =") + "moved { from = 'probe'  to = 'watcher' }\n";
    let pull = world.open(&Edits::new().write("modules/app/main.crn", &app));
    assert_says(&pull.plan(), &["Carina plan: 13 to move\n", "| Order | Stack | Move | Planned because |"]);
    assert_says(
        &pull.plan(),
        &["! the same 3 moves as in stacks/dev/app\n! awscc.events.Rule shop.watcher.timer.rule"],
    );
    world.merge(&pull);
    assert_omits(&pull.last_said(), &["waiting", "failed"]);
    assert_eq!(world.writes(), NOTHING);

    let checkout = world.checkout();
    let files = files_below(&root().join("stacks"));
    for stack in files.iter().filter_map(|path| path.strip_suffix("/main.crn")) {
        let output = world.run(checkout.path(), &format!("plan --detailed-exitcode {stack}"));
        assert_eq!(output.status.code(), Some(0), "{output:?}");
        assert_omits(&String::from_utf8(output.stderr).unwrap(), &["warning"]);
    }
}

#[test]
fn the_iam_table_and_the_gate_see_inside_an_encoded_policy() {
    let role = |action: &str| {
        format!(
            "let queue = awscc.sqs.Queue {{}}
             let role = awscc.iam.Role {{
               assume_role_policy_document = json_encode({{
                 Statement = [{{ Effect = 'Allow', Action = '{action}', Principal = {{ AWS = queue.arn }} }}]
               }})
             }}"
        )
    };
    let world = one_stack();
    let pull = world.open(&stack("roles", &role("sts:TagSession")));
    assert_says(&pull.plan(), &["| **Added** | `role` | Allow | `sts:TagSession` |", "queue.arn"]);
    // The bot never shows this push, so the merge holds what nobody has reviewed.
    pull.push(&stack("roles", &role("sts:AssumeRole")));
    world.events();
    world.merge(&pull);
    assert_says(&pull.last_said(), &["`roles`: waiting"]);
    assert_eq!(world.writes(), NOTHING);

    let pull = world.open(&stack("others", &role("sts:AssumeRole")));
    world.merge(&pull);
    assert_eq!(world.writes().len(), 2);
}
